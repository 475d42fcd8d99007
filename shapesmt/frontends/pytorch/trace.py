"""Running a model on stand-ins, once for each path, to build its Constraints."""

from __future__ import annotations

import sys
import traceback
import warnings
from contextlib import suppress
from typing import Any

import torch

from shapesmt.errors import LimitError
from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.builtins import symbolic_builtins
from shapesmt.frontends.pytorch.call import ExportCall, Input, memory_order
from shapesmt.frontends.pytorch.constants import plain_type
from shapesmt.frontends.pytorch.explorer import Explorer, Stopped
from shapesmt.frontends.pytorch.mode import Retrace, Run, Settings
from shapesmt.frontends.pytorch.numbers import active, wrap
from shapesmt.frontends.pytorch.state import Snapshot, function_caches, restored
from shapesmt.frontends.pytorch.tensors import Symbolic
from shapesmt.rules.strides import dense_strides
from shapesmt.smt import Deadline, Solver
from shapesmt.spec import tracing
from shapesmt.spec.builder import PathEnds
from shapesmt.spec.constraints import Cases, Constraints
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.spec.tensor import Layout, TensorType, Values
from shapesmt.terms import Bool, any_of, negate


def trace(call: ExportCall, declared: Constraints, deadline: Deadline) -> Constraints:
    """`declared` holds the dims and the assumptions."""
    settings = Settings()
    with restored(call.model, call.args, call.kwargs) as snapshot, torch.no_grad(), private.eager():
        while True:
            with (
                suppress(Retrace),
                symbolic_builtins(list(settings.namespaces)),
                warnings.catch_warnings(action="ignore"),
            ):
                return _Trace(call, declared, deadline, settings, snapshot).constraints()


class _Trace:
    def __init__(
        self,
        call: ExportCall,
        declared: Constraints,
        deadline: Deadline,
        settings: Settings,
        snapshot: Snapshot,
    ) -> None:
        self._call, self._settings, self._snapshot = call, settings, snapshot
        spec = Constraints(declared.file, "torch", dict(declared.dims), list(declared.assumptions))
        self._explorer = Explorer(spec, Solver(deadline), call)
        self._caches: list[Any] | None = None
        self._finished: list[Bool] = []
        self._ranges = {id(given): _value_range(given.example) for given in call.inputs}
        self._inputs: dict[str, TensorType] = {}

    def constraints(self) -> Constraints:
        explorer, spec = self._explorer, self._explorer.constraints
        explorer.outermost = sys._getframe()
        with explorer.at(self._call.origin, ""):
            try:
                outputs = explorer.explore(self._run)
            except Stopped as stop:
                outputs = Cases((), is_partial=True)
                explorer.give_up(
                    negate(any_of(self._finished)),
                    f"{stop} before every branch was followed",
                    self._call.origin,
                )
        for name, known in self._inputs.items():
            explorer.name(name, Cases(((True, known),)), is_input=True)
        for i in range(max((len(leaves) for _, leaves in outputs.arms), default=0)):
            explorer.name(
                f"output_{i}", outputs.map(lambda leaves, i=i: leaves[i] if i < len(leaves) else None)
            )  # type: ignore[misc]
        ranges = [
            f"{given.name} in {span[0]}..{span[1]}" if span[0] < span[1] else f"{given.name} always {span[0]}"
            for given in self._call.inputs
            if (span := self._ranges[id(given)])
        ]
        if ranges:
            spec.notes.insert(
                0, f"Integer inputs are taken to hold values within the example's range: {', '.join(ranges)}."
            )
        return spec

    def _input(self, given: Input) -> Any:
        if not isinstance(given.example, torch.Tensor):
            return wrap(given.sizes[0])
        example, span, order = plain_type(given.example), self._ranges[id(given)], memory_order(given.example)
        shape = tuple(map(tracing.size, given.sizes))
        layout = None if order == sorted(order) else Layout(dense_strides(shape, order))
        self._inputs[given.name] = TensorType(
            shape, example.dtype, layout, span and Values(*span), example.device
        )
        return Symbolic(self._inputs[given.name])

    def _run(self) -> list[TensorType]:
        explorer = self._explorer
        explorer.start_run()
        explorer.op = "an input"
        run = Run(explorer, self._settings)
        token = active.set(run)
        try:
            outputs = self._forward(run)
        except PathEnds:
            self._finished.append(explorer.path)
            raise
        finally:
            active.reset(token)
            self._snapshot.restore()
            self._clear_caches(run)
        self._finished.append(explorer.path)
        return outputs

    def _forward(self, run: Run) -> list[TensorType]:
        args, kwargs = self._call.with_inputs(self._input)
        try:
            with run:
                result = self._call.model(*args, **kwargs)
            return [run.type_of(x) for x in private.tree_leaves(result) if isinstance(x, torch.Tensor)]
        except (LimitError, RecursionError) as error:
            tracing.unknown(f"the model cannot be followed: {error}")
        except Exception as error:
            self._explorer.raised(error, list(traceback.walk_tb(error.__traceback__))[::-1])
            raise PathEnds(failed=True) from None

    def _clear_caches(self, run: Run) -> None:
        if run.may_be_cached or any(root() is not None for root in run.roots):
            self._caches = function_caches() if self._caches is None else self._caches
            for cache in self._caches:
                cache.cache_clear()


def _value_range(example: Any) -> tuple[int, int] | None:
    has_range = isinstance(example, torch.Tensor) and str(example.dtype).removeprefix("torch.") in INTEGERS
    return (
        (int(example.min()), int(example.max()))
        if has_range and example.numel() and not example.is_meta
        else None
    )
