"""Running a model on stand-ins, once for each path, to build its Constraints."""

import sys
import traceback
import warnings
from contextlib import ExitStack, suppress
from functools import partial
from types import FrameType
from typing import Any

import torch
from torch.nn.modules.lazy import LazyModuleMixin

from shapesmt.errors import LimitError
from shapesmt.frontends.python.binding import memory_order
from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.builtins import Patches
from shapesmt.frontends.pytorch.caches import clear_function_caches
from shapesmt.frontends.pytorch.call import ExportCall, Input
from shapesmt.frontends.pytorch.constants import plain_type
from shapesmt.frontends.pytorch.eager import in_plain_python
from shapesmt.frontends.pytorch.explorer import Explorer, Stopped
from shapesmt.frontends.pytorch.merging import merged
from shapesmt.frontends.pytorch.mode import Run
from shapesmt.frontends.pytorch.monitoring import events_on
from shapesmt.frontends.pytorch.numbers import wrap
from shapesmt.frontends.pytorch.session import Findings, Retrace, active
from shapesmt.frontends.pytorch.state import Snapshot, restored
from shapesmt.frontends.pytorch.tensors import Symbolic
from shapesmt.frontends.pytorch.watch import Watch
from shapesmt.rules.exact import exactly
from shapesmt.rules.layouts import unknown_layout
from shapesmt.rules.strides import dense_strides
from shapesmt.smt import Deadline, Solver
from shapesmt.spec import tracing
from shapesmt.spec.builder import PathEnds
from shapesmt.spec.constraints import Cases, Constraints
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.spec.tensor import TensorType, Values
from shapesmt.terms import Bool, any_of, negate

_RANDOM = "the model draws random numbers outside torch, and only one draw was followed"


def trace(call: ExportCall, declared: Constraints, deadline: Deadline) -> Constraints:
    """`declared` holds the dims and the assumptions."""
    findings, patches = Findings(), Patches()
    with ExitStack() as stack:
        snapshot = stack.enter_context(restored(call.model, call.args, call.kwargs))
        for context in (torch.no_grad(), in_plain_python(), warnings.catch_warnings(action="ignore")):
            stack.enter_context(context)
        stack.enter_context(events_on())
        stack.callback(patches.undo)
        while True:
            with suppress(Retrace):
                return _Trace(call, declared, deadline, findings, patches, snapshot).constraints()


class _Trace:
    def __init__(
        self,
        call: ExportCall,
        declared: Constraints,
        deadline: Deadline,
        findings: Findings,
        patches: Patches,
        snapshot: Snapshot,
    ) -> None:
        self._call, self._findings, self._patches, self._snapshot = call, findings, patches, snapshot
        self._watch = Watch(self._prepare, patches.lifted)
        spec = Constraints(declared.file, "torch", dict(declared.dims), list(declared.assumptions))
        self._explorer = Explorer(spec, Solver(deadline), call)
        self._is_lazy = any(
            isinstance(module, LazyModuleMixin) and module.has_uninitialized_params()
            for module in call.model.modules()
        )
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
                unfinished = not stop.keeps_finished or negate(any_of(self._finished))
                explorer.give_up(unfinished, stop.reason, stop.origin or self._call.origin)
        spec.requirements = merged(spec.requirements, explorer.ways)
        for name, known in self._inputs.items():
            explorer.name(name, Cases(((True, known),)), is_input=True)
        for i in range(max((len(leaves) for _, leaves in outputs.arms), default=0)):
            explorer.name(f"output_{i}", outputs.map(partial(_leaf, i)))
        ranges = [
            f"{given.name} in {span[0]}..{span[1]}" if span[0] < span[1] else f"{given.name} always {span[0]}"
            for given in self._call.inputs
            if (span := self._ranges[id(given)])
        ]
        if ranges:
            spec.notes.insert(
                0, f"Integer inputs are taken to hold values within the example's range: {', '.join(ranges)}."
            )
        if not spec.dims:
            spec.notes.insert(0, "No axis is declared dynamic, so only the example's sizes are checked.")
        return spec

    def _prepare(self, frame: FrameType) -> None:
        """A function of the model is about to run for the first time."""
        self._patches.hide_stand_ins(frame)
        self._snapshot.add_globals_of(frame)

    def _input(self, run: Run, given: Input) -> Any:
        if not isinstance(given.example, torch.Tensor):
            return wrap(given.sizes[0])
        example, span, order = plain_type(given.example), self._ranges[id(given)], memory_order(given.example)
        shape = tuple(map(tracing.size, given.sizes))
        layout = None if order == sorted(order) else exactly(dense_strides(shape, order))
        if not given.example.permute(order).is_contiguous():
            layout = unknown_layout(shape)  # a slice does not say what strides it has at other sizes
        self._inputs[given.name] = given.stated or TensorType(
            shape, example.dtype, layout, Values(*span) if span else None, example.device
        )
        tensor = Symbolic(self._inputs[given.name])
        run.set_grad(tensor, given.example.requires_grad)
        return tensor

    def _run(self) -> list[TensorType]:
        explorer = self._explorer
        explorer.start_run()
        explorer.op = "an input"
        run = Run(explorer, self._findings, self._patches, self._watch, self._snapshot)
        token = active.set(run)
        try:
            outputs = self._forward(run)
        except PathEnds:
            self._finished.append(explorer.path)
            raise
        finally:
            active.reset(token)
            if self._snapshot.has_drawn():
                explorer.give_up(explorer.path, _RANDOM, self._call.origin)
            self._snapshot.restore()
            if run.may_be_cached or any(root() is not None for root in run.roots):
                clear_function_caches()
            if changed := self._snapshot.lasting_change():
                reason = f"the model may have changed {changed}, which cannot be put back between runs"
                raise Stopped(reason, None, keeps_finished=False)
        self._finished.append(explorer.path)
        return outputs

    def _forward(self, run: Run) -> list[TensorType]:
        model, watch = self._call.model, self._watch
        watch.ending = None
        if self._is_lazy:
            tracing.unknown("the model has lazy modules; run it once, so that they have their weights")
        inputs = {id(given): self._input(run, given) for given in self._call.inputs}
        try:
            try:
                # Making a cache object, or taking one apart, may call torch too.
                with run, watch.running():
                    args, kwargs = self._call.with_inputs(lambda given: inputs[id(given)])
                    leaves = private.tree_leaves(model(*args, **kwargs))
            except Exception, PathEnds:
                watch.check()
                raise
            watch.check()
            return [run.type_of(x) for x in leaves if isinstance(x, torch.Tensor)]
        except (LimitError, RecursionError) as error:
            tracing.unknown(f"the model cannot be followed: {error}")
        except (Exception, SystemExit) as error:
            self._explorer.raised(error, list(traceback.walk_tb(error.__traceback__))[::-1])
            raise PathEnds(failed=True) from None


def _leaf(index: int, leaves: list[TensorType]) -> TensorType | None:
    return leaves[index] if index < len(leaves) else None


def _value_range(example: Any) -> tuple[int, int] | None:
    has_range = isinstance(example, torch.Tensor) and str(example.dtype).removeprefix("torch.") in INTEGERS
    return (
        (int(example.min()), int(example.max()))
        if has_range and example.numel() and not example.is_meta
        else None
    )
