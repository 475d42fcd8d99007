"""Running the real model at given sizes, within a budget of work, and leaving no trace of it."""

import linecache
import math
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import torch

from shapesmt.errors import Origin
from shapesmt.frontends.python.binding import memory_order
from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.caches import clear_function_caches
from shapesmt.frontends.pytorch.call import ExportCall, Input
from shapesmt.frontends.pytorch.eager import without_compiler
from shapesmt.frontends.pytorch.monitoring import events_on
from shapesmt.frontends.pytorch.real_modes import MAX_ELEMENTS, Guarded, OnMeta, TooCostly
from shapesmt.frontends.pytorch.source import owner_of
from shapesmt.frontends.pytorch.state import restored
from shapesmt.frontends.pytorch.watch import Watch
from shapesmt.smt import Deadline
from shapesmt.terms import evaluate

_MAX_MESSAGE = 400
# Far enough out to pass or fail a threshold, even after a layer or two.
_LARGE = 1e3


class Failure(NamedTuple):
    """What a run raised, and the lines that it was in: the model's first, from the innermost."""

    kind: str
    message: str
    stack: list[Origin]
    # The innermost line that is not in an installed package.
    users_line: Origin | None


class Run(NamedTuple):
    failure: Failure | None
    on_meta: bool


def _lowest(x: Any, example: Any) -> Any:
    return x.fill_(-_LARGE if x.is_floating_point() else example.min())


def _highest(x: Any, example: Any) -> Any:
    return x.fill_(_LARGE if x.is_floating_point() else example.max())


def _zero(x: Any, example: Any) -> Any:
    return x.zero_() if x.is_floating_point() else x


Data = Callable[[Any, Any], Any]
# Other data for the inputs, by what a report calls it. Integers stay within their example's range.
OTHER_DATA: dict[str, Data] = {"high input values": _highest, "low input values": _lowest, "zeros": _zero}


class Replayer:
    def __init__(self, call: ExportCall, deadline: Deadline) -> None:
        self._call, self._deadline = call, deadline

    @cached_property
    def modules(self) -> list[Any]:
        return list(self._call.model.modules())

    @cached_property
    def _tensors(self) -> list[Any]:
        tables = [table for module in self.modules for table in private.tensor_tables(module)]
        return [x for table in tables for x in table.values() if isinstance(x, torch.Tensor)]

    @cached_property
    def _examples(self) -> list[Any]:
        return [given.example for given in self._call.inputs if isinstance(given.example, torch.Tensor)]

    @cached_property
    def is_on_cpu(self) -> bool:
        """Meta tensors have no data, and on a GPU one bad index would break every later call."""
        return all(x.is_cpu for x in (*self._examples, *self._tensors))

    @cached_property
    def has_varied_integers(self) -> bool:
        integers = [x for x in self._examples if not (x.is_floating_point() or x.is_complex() or x.is_meta)]
        return any(x.numel() and bool(x.min() != x.max()) for x in integers)

    def real(self, sizes: Mapping[str, int], budget: float, data: Data | None = None) -> Run | None:
        """None if it cannot be done within `budget`, which counts multiplications."""
        if not self.is_on_cpu:
            return None
        if sum(math.prod(self._shape(x, sizes)) for x in self._call.inputs if _is_tensor(x)) > MAX_ELEMENTS:
            return None
        try:
            with self._undone():
                inputs = self._call.inputs_at(sizes)
                for given, x in zip(self._call.leaves, private.tree_leaves(inputs), strict=False):
                    if data and given and _is_tensor(given) and given.example.numel() and not x.is_complex():
                        data(x, given.example)
                mode = Guarded(budget, self._deadline)
                try:
                    return Run(self._failure(inputs, mode), on_meta=False)
                finally:
                    mode.undo()
        except TooCostly:
            return None

    def on_meta(self, sizes: Mapping[str, int]) -> Run | None:
        """None if the run says nothing, because it stops at something that meta tensors cannot do."""

        def empty(given: Input) -> Any:
            shape, x = self._shape(given, sizes), given.example
            if not _is_tensor(given):
                return shape[0]
            return torch.empty_permuted(shape, memory_order(x), dtype=x.dtype, device="meta")

        try:
            with self._undone():
                for table in (table for module in self.modules for table in private.tensor_tables(module)):
                    table.update({key: _as_meta(x) for key, x in table.items() if torch.is_tensor(x)})
                failure = self._failure(self._call.with_inputs(empty), OnMeta(self._deadline))
        except TooCostly, RuntimeError, TypeError:  # the sizes may be too large even for meta tensors
            return None
        finally:
            # A cache that keeps a meta tensor would break a later real run.
            if not any(x.is_meta for x in self._tensors):
                clear_function_caches()
        is_ours = failure and (failure.kind == "NotImplementedError" or "meta" in failure.message.lower())
        return None if is_ours else Run(failure, on_meta=True)

    def _shape(self, given: Input, sizes: Mapping[str, int]) -> list[int]:
        point = {dim.var: sizes[name] for name, dim in self._call.dims.items()}
        return [int(evaluate(size, point)) for size in given.sizes]

    @contextmanager
    def _undone(self) -> Iterator[None]:
        call = self._call
        # `x.data = y` and `x.unsqueeze_(0)` change a tensor without writing to its memory.
        views = [(x, x.data, x.requires_grad) for x in self._tensors if _is_plain(x)]
        try:
            with (
                restored(call.model, call.args, call.kwargs) as snapshot,
                torch.inference_mode(any(x.is_inference() for x, _, _ in views)),
                torch.no_grad(),
                without_compiler(),
                warnings.catch_warnings(action="ignore"),
                events_on(),
                Watch(snapshot.add_globals_of, is_real=True).running(),
            ):
                yield
        finally:
            for x, view, has_grad in views:
                if not (x.dtype == view.dtype and x.is_set_to(view)):
                    x.data = view
                if x.requires_grad != has_grad:
                    x.requires_grad_(has_grad)

    def _failure(self, inputs: tuple[Any, Any], mode: Any) -> Failure | None:
        try:
            with mode:
                self._call.model(*inputs[0], **inputs[1])
        except MemoryError:
            raise TooCostly from None
        except (Exception, SystemExit) as error:
            mode.check_budget()  # compiled code may have turned TooCostly into an error of its own
            return self._described(error)
        return None

    def _described(self, error: BaseException) -> Failure:
        frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)][::-1]
        frames.sort(key=lambda frame: owner_of(frame[0]) == "library")
        stack = [
            Origin(self._call.shown_path(file), line, source=linecache.getline(file, line).rstrip("\n"))
            for file, line in frames
        ]
        users = (origin for origin, (file, _) in zip(stack, frames, strict=True) if owner_of(file) == "user")
        message = " ".join(str(error).partition("\nException raised from")[0].split())
        return Failure(type(error).__name__, message[:_MAX_MESSAGE], stack, next(users, None))


def _is_tensor(given: Input) -> bool:
    return isinstance(given.example, torch.Tensor)


def _is_plain(x: Any) -> bool:
    return type(x) in (torch.Tensor, torch.nn.Parameter) and x.layout is torch.strided and x.is_cpu


def _as_meta(x: Any) -> Any:
    empty = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")
    return torch.nn.Parameter(empty, requires_grad=False) if isinstance(x, torch.nn.Parameter) else empty
