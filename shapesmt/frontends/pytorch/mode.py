"""One run of a model, in which each call of torch goes to a rule."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, redispatch_function

from shapesmt.errors import SpecError
from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.constants import MAX_FOLDED, Constants, plain_type
from shapesmt.frontends.pytorch.explorer import Explorer
from shapesmt.frontends.pytorch.names import Target, target_of
from shapesmt.frontends.pytorch.numbers import Fraction, Size, Truth, bare, wrap
from shapesmt.frontends.pytorch.operands import Operands
from shapesmt.frontends.pytorch.special import ATTRIBUTES, READOUTS, SPECIAL, FakeContext
from shapesmt.frontends.pytorch.tensors import Symbolic, device_of
from shapesmt.rules import calls
from shapesmt.rules.registry import overloads
from shapesmt.spec.builder import Builder, PathEnds
from shapesmt.spec.constraints import Constraints
from shapesmt.spec.tensor import TensorType, tensors_in
from shapesmt.spec.tracing import unknown

_PLAIN = frozenset((int, float, bool, complex, str, type(None), type(...)))
_STAND_INS = frozenset((Size, Fraction, Truth))
_NAMED = (torch.dtype, torch.memory_format, torch.layout)
_PYTHON_DTYPES = {int: "int64", float: "float64", bool: "bool"}
# Keywords that mean nothing to a rule; the first only if they are None.
_IGNORED_IF_NONE, _IGNORED = ("out", "names"), ("_stacklevel", "generator")
FAKE_NOTE = "{} was not followed inside: its fake kernel was trusted, and may omit requirements."


class Retrace(BaseException):
    """The Settings have changed, so the whole trace starts again."""


@dataclass
class Settings:
    """What earlier attempts have found out about the model."""

    namespaces: list[dict[str, Any]] = field(default_factory=list)
    opaque_ops: set[Any] = field(default_factory=set)
    plain_types: dict[int, tuple[Any, TensorType]] = field(default_factory=dict)


class Run(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, explorer: Explorer, settings: Settings) -> None:
        super().__init__()
        self.explorer, self._settings = explorer, settings
        self._constants = Constants(settings.plain_types)
        self.may_be_cached = False
        # Stand-ins that were made from no other. A cache with plain keys can keep these.
        self.roots: list[weakref.ref[Any]] = []

    def wants_symbolic_builtins(self, namespace: dict[str, Any]) -> None:
        is_library = str(namespace.get("__name__")).partition(".")[0] in ("torch", "shapesmt", "numpy")
        if not is_library and not any(known is namespace for known in self._settings.namespaces):
            self._settings.namespaces.append(namespace)
            raise Retrace

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in SPECIAL:
            with self:
                return SPECIAL[func](*args, **kwargs)
        target = target_of(func)
        if target.is_method and target.name in ATTRIBUTES and self._is_real(args[0]):
            return func(*args, **kwargs)
        given: list[Any] = []
        _collect([args, list(kwargs.values())], given)
        if self._can_fold(func, target, given, args, kwargs):
            return self._folded(func, given, args, kwargs)
        self.explorer.on_step()
        if target.is_method and (read := ATTRIBUTES.get(target.name) or READOUTS.get(target.name)):
            subject = self._symbolic(args[0])
            with self:
                return read(subject, *args[1:], **kwargs)
        if target.rule is None:
            return self._without_rule(func, target, types, args, kwargs)
        return self._apply(target, given, args, kwargs)

    def _is_real(self, tensor: Any) -> bool:
        return type(tensor) is not Symbolic and not self._constants.is_changed(tensor) and not tensor.is_meta

    def type_of(self, tensor: Any) -> TensorType:
        known: TensorType = self._symbolic(tensor).known
        return known

    def _symbolic(self, tensor: Any) -> Any:
        return tensor if type(tensor) is Symbolic else Symbolic(self._constants.type_of(tensor))

    def _can_fold(self, func: Any, target: Target, given: list[Any], args: Any, kwargs: Any) -> bool:
        if not all(
            isinstance(x, torch.Tensor) and type(x) is not Symbolic and self._constants.can_read(x)
            for x in given
        ):
            return False
        rules = overloads(target.rule, method=target.is_method) if target.rule else ()
        written = (
            [args[0]] if target.writes or kwargs.get("inplace") else private.tree_leaves(kwargs.get("out"))
        )
        if not rules:
            # Only a method that reads, or a function that takes no tensor, is sure to change nothing.
            return not target.writes and (
                target.name in READOUTS if given else not isinstance(func, private.Operator)
            )
        # These update their running statistics.
        if (
            any(rule.is_random for rule in rules)
            or "_norm" in target.name
            or target.name.startswith("embedding")
        ):
            return False
        return all(x is None or self._constants.can_write(x) for x in written) and self._is_small(
            target, args, kwargs
        )

    def _is_small(self, target: Target, args: Any, kwargs: Any) -> bool:
        """Whether the result is, by a trial of the rule that leaves no trace."""
        bound = 1
        for leaf in private.tree_leaves([args, kwargs]):
            factor = (
                leaf.numel()
                if isinstance(leaf, torch.Tensor)
                else leaf
                if isinstance(leaf, int | float)
                else 1
            )
            bound *= max(abs(factor), 1)
        if bound <= MAX_FOLDED and target.name not in ("eye", "arange", "one_hot", "bincount"):
            return True
        trial = Builder(Constraints(""))
        try:
            with trial.at(trial.origin, ""):
                arms = trial.explore(lambda: self._called(target, args, kwargs, plain_type)).arms
        except SpecError:
            return True  # torch will say what is wrong
        sizes = [x.numel() for _, result in arms for x in tensors_in(result)]
        return all(not isinstance(size, int) or size <= MAX_FOLDED for size in sizes)

    def _folded(self, func: Any, given: list[Any], args: Any, kwargs: Any) -> Any:
        def on_cpu(value: Any) -> Any:
            return "cpu" if isinstance(value, torch.device | str) and str(value) == "meta" else value

        result = func(*map(on_cpu, args), **{key: on_cpu(value) for key, value in kwargs.items()})
        made: list[Any] = []
        _collect([result], made)
        self._constants.note_results(made, given)
        return result

    def _bare(self, value: Any, type_of: Callable[[Any], TensorType]) -> Any:
        kind = type(value)
        if kind is Symbolic:
            if value.run is not self and any(not isinstance(size, int) for size in value.known.shape):
                unknown("the model uses a tensor that it kept from an earlier run")
            return value.known
        if kind in _PLAIN:
            return "cpu" if value == "meta" else value
        if kind in _STAND_INS:
            return bare(value)
        if isinstance(value, tuple | list):
            return (list if kind is list else tuple)([self._bare(item, type_of) for item in value])
        if isinstance(value, torch.Tensor):
            return type_of(value)
        if kind is slice:
            return slice(*self._bare((value.start, value.stop, value.step), type_of))
        if isinstance(value, _NAMED):
            return str(value).removeprefix("torch.")
        if isinstance(value, torch.device):
            return device_of(value)
        if isinstance(value, type) and value in _PYTHON_DTYPES:
            return _PYTHON_DTYPES[value]
        if hasattr(value, "__array__") and getattr(value, "ndim", 0):
            return type_of(torch.tensor(value))
        number = bare(value)
        if number is None and not isinstance(value, str | range):
            unknown(f"{{op}} has no rule for a {kind.__name__}")
        return list(value) if kind is range else value if number is None else number

    def _called(self, target: Target, args: Any, kwargs: Any, type_of: Callable[[Any], TensorType]) -> Any:
        ours = [self._bare(value, type_of) for value in args]
        keywords = {
            key: self._bare(value, type_of)
            for key, value in kwargs.items()
            if key not in _IGNORED and not (value is None and key in _IGNORED_IF_NONE)
        }
        self.explorer.operands = Operands(target, ours, keywords)
        return calls.apply(target.rule or "", ours, keywords, method=target.is_method)

    def _apply(self, target: Target, given: list[Any], args: Any, kwargs: Any) -> Any:
        self.explorer.op, self.explorer.latest_fork = target.name, (True, True)
        if torch.is_autocast_enabled("cpu") or torch.get_default_dtype() is not torch.float32:
            unknown("the rules do not cover autocast, or a default dtype other than float32")
        try:
            result = self._called(target, args, kwargs, self._constants.type_of)
        except SpecError as error:
            unknown(error.cause)
        finally:
            self.explorer.operands = ()
        if target.writes and isinstance(result, TensorType):
            if type(args[0]) is Symbolic:
                args[0].known = result
            else:
                self._constants.update(args[0], result)
            return None if target.rule == "__setitem__" else args[0]
        wrapped = _wrapped(result, as_list=target.name == "tolist")
        if type(wrapped) is Symbolic and all(isinstance(size, int) for size in wrapped.known.shape):
            self.roots.append(weakref.ref(wrapped))
        return wrapped

    def _without_rule(self, func: Any, target: Target, types: Any, args: Any, kwargs: Any) -> Any:
        if isinstance(func, private.HigherOrderOperator) and func.name() == "cond":
            test, if_true, if_false, operands = args
            with self:
                return (if_true if test else if_false)(*operands)
        if isinstance(func, private.Operator):
            return self._custom(func, target, args, kwargs)
        if source := private.scripted_source(func):
            with self:
                return source(*args, **kwargs)
        if inspect.isfunction(func):
            with self:
                return redispatch_function(func, types, args, kwargs)
        unknown(f"there is no rule for {target.name}")

    def _custom(self, op: Any, target: Target, args: Any, kwargs: Any) -> Any:
        body = (
            None if op in self._settings.opaque_ops else private.python_body(op) or private.decomposition(op)
        )
        fake = private.fake_kernel(op)
        if body is not None:
            try:
                with self:
                    return body(*args, **kwargs)
            except PathEnds as end:
                if end.failed or fake is None:
                    raise
                self._settings.opaque_ops.add(op)
                raise Retrace from None
        if fake is None:
            unknown(f"there is no rule for {target.name}; give it one with @shapesmt.op, or a fake kernel")
        notes, note = self.explorer.constraints.notes, FAKE_NOTE.format("::".join(private.operator_name(op)))
        notes += [note] * (note not in notes)
        with self, private.fake_context(FakeContext()):
            return fake(*args, **kwargs)


def _collect(values: Any, found: list[Any]) -> None:
    """The tensors and the stand-ins among some arguments."""
    for value in values:
        kind = type(value)
        if kind in _PLAIN:
            continue
        if kind in _STAND_INS or isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, tuple | list):
            _collect(value, found)
        elif kind is slice:
            _collect((value.start, value.stop, value.step), found)


def _wrapped(result: Any, *, as_list: bool = False) -> Any:
    if isinstance(result, TensorType):
        return Symbolic(result)
    if isinstance(result, tuple | list):
        items = [_wrapped(item, as_list=as_list) for item in result]
        return items if as_list else getattr(result, "_make", type(result))(items)
    return wrap(result)
