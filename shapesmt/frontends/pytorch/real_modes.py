"""Watching each op of a real run: to stop it before it costs too much, and to undo what it writes."""

import math
from functools import cache
from itertools import zip_longest
from typing import Any

import torch

from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.watch import unwatched
from shapesmt.smt import Deadline, OutOfTime

# The most elements that a new tensor may have.
MAX_ELEMENTS = 1 << 26
# In multiplications: reading one element, and calling one op.
_ELEMENT_COST, _OP_COST = 8, 100_000
_MAX_META_OPS = 20_000


class TooCostly(BaseException):
    """Not an Exception, so that the model does not catch it."""


def _tensors(*values: Any) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, (tuple, list)):
            found += _tensors(*value)
        elif isinstance(value, torch.Tensor):
            found.append(value)
    return found


def _result_elements(func: Any, name: str, args: Any, tensors: list[Any]) -> float:
    """The size of the result, for the ops whose result can be far larger than their arguments."""
    if not tensors or name.startswith("new_"):
        shapes = [arg for arg in args if isinstance(arg, list)]
        if name in ("arange", "eye", "linspace", "randperm"):
            return max((abs(n) for n in args if isinstance(n, int | float)), default=0) ** (
                1 + (name == "eye")
            )
        return math.prod(shapes[0]) if shapes else 0
    if name in ("mm", "addmm", "bmm", "baddbmm"):
        return math.prod((*tensors[-2].shape[:-1], *tensors[-1].shape[-1:]))
    if name == "repeat":
        return int(args[0].numel() * math.prod(args[1]))
    if name == "embedding":
        return math.prod((*args[1].shape, *args[0].shape[1:]))
    if torch.Tag.pointwise in func.tags or name in ("clone", "_to_copy"):
        return int(math.prod(map(max, zip_longest(*[x.shape[::-1] for x in tensors], fillvalue=0))))
    return 0


def _multiplications(name: str, args: Any, tensors: list[Any]) -> float:
    if name in ("mm", "addmm", "bmm", "baddbmm"):
        return math.prod((*tensors[-2].shape, *tensors[-1].shape[-1:]))
    if name == "convolution":
        positions = args[0].numel() / max(math.prod(args[0].shape[1:2]), 1)
        return float(positions * args[1].numel() / (1 if args[6] else max(math.prod(args[3]), 1)))
    if "attention" in name and len(tensors) > 1:
        return 2 * math.prod((*tensors[0].shape, *tensors[1].shape[-2:-1]))
    if "rnn" in name or "transformer" in name:
        return math.prod(tensors[0].shape[:-1]) * sum(int(x.numel()) for x in tensors[1:])
    return 0


@cache
def _facts(func: Any) -> tuple[str, bool, list[tuple[int, str]]]:
    """Its name, whether it is passed on unexamined, as a view is, and the arguments that it may write to."""
    if isinstance(func, private.HigherOrderOperator):
        return func.name(), True, []  # it may not write, and its cost is not known
    # A custom op may share its name with one of torch's, and take other arguments.
    namespace, name = private.operator_name(func)
    return name * (namespace == "aten"), func.is_view, private.written_arguments(func)


class _Budgeted(private.DispatchMode):
    supports_higher_order_operators = True

    def __init__(self, budget: float, deadline: Deadline) -> None:
        super().__init__()
        self._budget, self._deadline = budget, deadline

    def check_budget(self, cost: float = 0) -> None:
        self._budget -= cost
        try:
            self._deadline.remaining()
        except OutOfTime:
            raise TooCostly from None
        if self._budget < 0:
            raise TooCostly


class Guarded(_Budgeted):
    """Memory that is older than the run is copied just before its first write, and no other is."""

    def __init__(self, budget: float, deadline: Deadline) -> None:
        super().__init__(budget, deadline)
        self._safe: set[int] = set()
        self._copies: list[tuple[Any, Any]] = []
        self._generators: list[tuple[Any, Any]] = []

    @unwatched
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, is_view, written = _facts(func)
        if is_view:
            self.check_budget(_OP_COST)
            return func(*args, **kwargs)
        tensors = [x for x in _tensors(*args, *kwargs.values()) if not x.is_nested]
        made = _result_elements(func, name, args, tensors)
        read = 0 if name == "embedding" else sum(x.numel() for x in tensors)
        cost = _OP_COST + _ELEMENT_COST * (read + made) + _multiplications(name, args, tensors)
        self.check_budget(math.inf if made > MAX_ELEMENTS else cost)
        for x in _tensors(*[args[i] if i < len(args) else kwargs.get(key) for i, key in written]):
            if x.layout is torch.strided and (storage := private.storage_of(x)) not in self._safe:
                self._safe.add(storage)
                self._copies.append((x.untyped_storage(), x.untyped_storage().clone()))
        if (generator := kwargs.get("generator")) is not None:
            self._generators.append((generator, generator.get_state()))
        result = func(*args, **kwargs)
        self._safe |= _storages(_tensors(result)) - _storages(tensors)
        return result

    def undo(self) -> None:
        for storage, copy in self._copies:
            if storage.size() != copy.size():
                storage.resize_(copy.size())
            storage.copy_(copy)
        for generator, state in reversed(self._generators):
            generator.set_state(state)


def _storages(tensors: Any) -> set[int]:
    return {private.storage_of(x) for x in tensors if x.layout is torch.strided}


class OnMeta(_Budgeted):
    """Every op gets meta tensors, so none can write to a real one."""

    def __init__(self, deadline: Deadline) -> None:
        super().__init__(_MAX_META_OPS, deadline)

    @unwatched
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.check_budget(1)
        if _facts(func)[0] == "_local_scalar_dense":
            # Any value will do: only an error at the predicted line is taken from this run.
            return func(torch.ones((), dtype=args[0].dtype) if args[0].is_meta else args[0])
        kwargs = {key: "meta" if key == "device" else value for key, value in (kwargs or {}).items()}
        flat, structure = private.tree_flatten((args, kwargs))
        args, kwargs = private.tree_unflatten(
            [x.to("meta") if torch.is_tensor(x) else x for x in flat], structure
        )
        return func(*args, **kwargs)
