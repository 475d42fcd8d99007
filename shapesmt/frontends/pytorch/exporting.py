"""Calling torch.export.export, and recording each guard with its place."""

import inspect
import linecache
import os
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import torch

from shapesmt.errors import Origin, SpecError, did_you_mean
from shapesmt.frontends.exports import Asker, DataQuestion, Ending, Export, TracedGuard, UnknownSize
from shapesmt.frontends.logs.guards import condition_of, size_of
from shapesmt.frontends.pytorch import private, watching
from shapesmt.frontends.pytorch.caches import clear_function_caches
from shapesmt.frontends.pytorch.call import ExportCall, Input
from shapesmt.frontends.pytorch.interrupts import Interrupted, silence, time_limit
from shapesmt.frontends.pytorch.state import restored
from shapesmt.terms import Bool, Int, all_of, show, term_of, variable, within

Stack = list[tuple[str, int, str]]
_OURS, _TORCH = f"{Path(__file__).parents[2]}{os.sep}", f"{Path(torch.__file__).parent}{os.sep}"
_PYTHON = str(Path(inspect.__file__).parent)
_DIRECT: dict[str, Asker] = {"__bool__": "branch", "__index__": "int", "__int__": "int", "__float__": "int"}
_OPS: dict[str, Asker] = {"split": "split", "unbind": "split", "_compute_slice_index": "slice"}
_VIOLATIONS = ("Constraints violated", "Specializations unexpectedly", "conflicts between user-specified")


def export(
    call: ExportCall,
    dynamic_shapes: Any,
    options: Mapping[str, Any],
    example: Mapping[str, int] | None,
    seconds: float,
    is_hopeless: Callable[[list[TracedGuard]], bool] = lambda guards: False,
) -> Export:
    """Exports at these sizes, or at the call's own. It stops early if the guards are hopeless."""
    result = Export()
    args, kwargs = call.inputs_at(example) if example else call.with_inputs(_copy)
    leaves = zip(call.leaves, private.tree_leaves((args, kwargs)), strict=True)
    recorder = _Recorder(call, result, [(given, leaf) for given, leaf in leaves if given], is_hopeless)
    recorder.outermost, recorder.end = sys._getframe(), time.monotonic() + seconds
    with silence(), restored(call.model, call.args, call.kwargs):
        try:
            with watching.watched(recorder), time_limit(seconds):
                program = torch.export.export(
                    call.model, args, kwargs, dynamic_shapes=dynamic_shapes, **{**call.options, **options}
                )
                result.module = program.module()
        except Interrupted:
            result.ending = "cut short" if recorder.has_given_up else "out of time"
        except Exception as error:
            recorder.failed(error)
        else:
            result.accepts, result.question = recorder.accepted_by(program), None
    clear_function_caches()  # they may hold fake tensors now
    return result


def check_options(call: ExportCall) -> None:
    known = inspect.signature(torch.export.export).parameters
    for name in (name for name in call.options if name not in known):
        raise SpecError(f"torch.export.export has no option `{name}`{did_you_mean(name, known)}", call.origin)


def rnn_kinds(call: ExportCall) -> tuple[str, ...]:
    """The RNNs of the model that torch can trace as loops."""
    kinds = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}
    return tuple(
        name for name, kind in kinds.items() if any(isinstance(m, kind) for m in call.model.modules())
    )


@contextmanager
def pasted(code: str, call: ExportCall) -> Iterator[Any]:
    """Gives the `dynamic_shapes` of a fix's code, so that what is verified is what the user will paste."""
    tuples = {}

    def note(value: Any) -> bool:
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            tuples[type(value).__name__] = type(value)
        return False

    private.tree_leaves(call.named_inputs, is_leaf=note)
    scope: dict[str, Any] = {**tuples, "Dim": torch.export.Dim}
    exec(code, scope)
    watching.forget_rnn_kernels()
    try:
        with scope.get("rnn_loops", nullcontext()):
            yield scope["dynamic_shapes"]
    finally:
        watching.forget_rnn_kernels()


def _copy(given: Input) -> Any:
    example = given.example
    if not isinstance(example, torch.Tensor):
        return example
    return example.detach().clone().requires_grad_(example.requires_grad)


def _is_models(file: str) -> bool:
    is_python = file.startswith(_PYTHON) and "site-packages" not in file
    return not is_python and not file.startswith((_OURS, _TORCH, "<eval_with_key", "<frozen"))


class _Recorder:
    def __init__(
        self,
        call: ExportCall,
        result: Export,
        inputs: list[tuple[Input, Any]],
        is_hopeless: Callable[[list[TracedGuard]], bool],
    ) -> None:
        self._call, self._result, self._inputs, self._is_hopeless = call, result, inputs, is_hopeless
        self.outermost, self.end, self.has_given_up = sys._getframe(), 0.0, False
        self._env: int | None = None
        # By the name of torch's symbol: the size that it stands for, and its value in the example.
        self._sizes: dict[str, Int] = {}
        self._values: dict[str, int] = {}
        self._axes: list[tuple[Int, Any]] = []
        self._made: dict[str, Origin] = {}
        self._conditions: dict[Any, Bool] = {}
        self._understood: set[Any] = set()
        self._seen: set[Bool] = {True}

    def _place(self, stack: Stack) -> tuple[Origin, list[tuple[str, str]]]:
        """The model's innermost line, and (file, function) of each call from there into torch."""
        own = [i for i, (file, _, _) in enumerate(stack) if _is_models(file)]
        # torch's generated code is in "<string>", but so may a model be.
        at = next((i for i in own if stack[i][0] != "<string>"), own[0] if own else None)
        inside = [(file, name) for file, _, name in reversed(stack[:at]) if file.startswith(_TORCH)]
        if at is None:
            return self._call.origin, inside
        file, line, _ = stack[at]
        return Origin(
            self._call.shown_path(file), line, source=linecache.getline(file, line).rstrip()
        ), inside

    def _asked(self) -> tuple[Origin, Asker]:
        origin, inside = self._place(watching.stack_within(self.outermost))
        names = [name for _, name in inside]
        if any(Path(file).name == "rnn.py" for file, _ in inside):
            return origin, "rnn"
        if names[:1] == ["step"] and "run_node" not in names:  # dynamo is reading the model's own line
            return origin, "int" if "call_function" in names else "branch"
        if names and names[0] in _DIRECT:
            return origin, _DIRECT[names[0]]
        return origin, next((_OPS[name] for name in names if name in _OPS), "op")

    def on_input(self, env: int, real: Any, sizes: list[Any]) -> None:
        is_tensor = isinstance(real, torch.Tensor)
        matches = {
            id(given): given
            for given, leaf in self._inputs
            if leaf is real or (type(leaf) is int and type(real) is int and leaf == real)
        }
        if len(matches) != 1 or self._env not in (None, env):
            return
        self._env, (given,) = env, matches.values()
        for ours, theirs, value in zip(given.sizes, sizes, real.shape if is_tensor else [real], strict=True):
            self._axes.append((ours, theirs))
            if isinstance(theirs, torch.SymInt):
                name = str(watching.symbol_of(theirs))
                self._sizes[name], self._values[name] = ours, value
            elif not isinstance(ours, int):
                self._add(TracedGuard(ours == theirs, self._call.origin, "example"))

    def on_guard(self, env: int, condition: Any) -> None:
        if time.monotonic() > self.end:
            raise Interrupted
        if env == self._env and (ours := self._condition(condition)) not in self._seen:
            is_on_one_axis = len(condition.free_symbols) == 1 and condition in self._understood
            self._add(TracedGuard(ours, *self._asked(), self._text(condition), is_on_one_axis))
            if self._is_hopeless(self._result.guards):
                self.has_given_up = True
                raise Interrupted

    def _text(self, condition: Any) -> str:
        def ours(name: re.Match[str]) -> str:
            text = show(self._sizes[name[0]]) if name[0] in self._sizes else name[0]
            return text if text.isidentifier() else f"({text})"

        return re.sub(r"\b[a-zA-Z_]\w*", ours, str(condition))

    def _learn_root(self, axis: Any, size: Any) -> None:
        """The root of a derived Dim has a symbol of its own, brought in as `axis == a*root + b`."""
        roots = [root for root in getattr(size, "free_symbols", ()) if str(root) not in self._sizes]
        if len(roots) == 1 and str(axis) in self._sizes and (name := str(roots[0])) not in self._made:
            offset, slope = size.subs(roots[0], 0), size.diff(roots[0])
            if offset.is_Integer and slope.is_Integer and slope > 0:
                self._sizes[name] = (self._sizes[str(axis)] - int(offset)) // int(slope)
                self._values[name] = (self._values[str(axis)] - int(offset)) // int(slope)

    def _add(self, guard: TracedGuard) -> None:
        if guard.condition not in self._seen:
            self._seen.add(guard.condition)
            self._result.guards.append(guard)

    def on_unknown_size(self, symbol: Any) -> None:
        self._made[str(symbol)] = self._place(watching.stack_within(self.outermost))[0]

    def on_undecidable(self, env: int, condition: Any, bounds: Callable[[Any], Any]) -> None:
        origin, asker = self._asked()
        unknowns = []
        for symbol in sorted(condition.free_symbols, key=str):
            if (name := str(symbol)) in self._made and (span := bounds(symbol)) is not None:
                low, high = (int(end) if end.is_Integer else None for end in (span.lower, span.upper))
                unknowns.append(
                    UnknownSize(variable(name, "outcome", signed=True), low, high, self._made[name])
                )
        names = self._sizes | {unknown.var.name: term_of(unknown.var) for unknown in unknowns}
        ours: Bool | None = None
        if all(symbol.is_integer for symbol in condition.free_symbols):
            with suppress(SpecError):
                ours = condition_of(str(condition), origin, names)
        self._result.question = DataQuestion(str(condition), ours, tuple(unknowns), origin, asker)

    def _condition(self, condition: Any) -> Bool:
        """What a guard asks of the dims. One that is not understood holds only at the example's sizes."""
        if condition not in self._conditions:
            names = sorted(map(str, condition.free_symbols))
            ours: Bool = True
            if condition.is_Equality:
                self._learn_root(*condition.args)
                self._learn_root(*reversed(condition.args))
            if all(name in self._sizes for name in names):
                try:
                    ours = condition_of(str(condition), self._call.origin, self._sizes)
                    self._understood.add(condition)
                except SpecError:
                    ours = all_of(self._sizes[name] == self._values[name] for name in names)
            elif not any(name in self._made for name in names):
                ours = all_of(self._sizes[n] == self._values[n] for n in names if n in self._sizes)
            self._conditions[condition] = ours
        return self._conditions[condition]

    def failed(self, error: Exception) -> None:
        result, text = self._result, str(error).partition("The error above occurred when")[0].strip()
        stack = [
            (f.f_code.co_filename, n, f.f_code.co_name) for f, n in traceback.walk_tb(error.__traceback__)
        ]
        ending: Ending = "constraints" if any(words in text for words in _VIOLATIONS) else "error"
        result.ending = "data" if result.question and "data-dependent" in text else ending
        result.question = result.question if result.ending == "data" else None
        result.error, result.error_origin = f"{type(error).__name__}: {text}", self._place(stack[::-1])[0]

    def accepted_by(self, program: Any) -> Bool:
        parts = [*map(self._condition, watching.assertions(program))]
        ranges = {size: (low, high) for size, low, high in watching.input_checks(program)}
        for ours, theirs in self._axes:
            size = watching.expression_of(theirs)
            parts.append(within(ours, *ranges.get(size, (0, None))))
            try:
                parts.append(ours == size_of(str(size), self._call.origin, self._sizes))
            except SpecError:
                parts.append(ours == self._values[str(watching.symbol_of(theirs))])
        return all_of(parts)
