"""A traced model in eager torch, and its exported program beside it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from shapesmt import progress
from shapesmt.analysis.result import Sizes
from shapesmt.errors import LimitError, SpecError
from shapesmt.frontends.exports import Export
from shapesmt.frontends.pytorch.call import ExportCall
from shapesmt.frontends.pytorch.comparing import agree
from shapesmt.frontends.pytorch.eager import without_compiler
from shapesmt.frontends.pytorch.state import restored
from shapesmt.fuzzing.records import Case, ProgramRun, Run
from shapesmt.fuzzing.targets.eager import Metered, TorchTarget, seen
from shapesmt.sampling.inputs import arranged
from shapesmt.spec.constraints import Constraints
from shapesmt.spec.supply import Arguments
from shapesmt.terms import both, evaluate


class ModelTarget(TorchTarget):
    name = "the model"
    data = ("example", "random", "high", "random", "example", "zeros", "random", "low")

    def __init__(self, constraints: Constraints, call: ExportCall, real: Any, *, exports: bool) -> None:
        """`real` is called in the model's place."""
        super().__init__(constraints)
        self._call, self._real, self._exports = call, real or call.model, exports
        self._export: Export | None = None
        self.knows_lines = real is None
        weights = [*call.model.parameters(), *call.model.buffers()] if real is None else []
        for x in (x for x in weights if not x.is_cpu):
            raise SpecError(f"the model is on {x.device}, and is fuzzed only on the CPU", call.origin)

    def shown_path(self, file: str) -> str:
        return self._call.shown_path(file)

    def prepare(self, seconds: float) -> None:
        if not self._exports:
            self.arguments += ", export=False"
            return
        from shapesmt.frontends.pytorch.exporting import export

        with progress.step("exporting the model"):
            result = export(self._call, self._call.plain_shapes(), {}, None, seconds)
        if result.ending == "exported":
            self._export, self.name = result, "the model and its exported program"
        else:
            how = "takes too long" if result.ending == "out of time" else "fails"
            self.notes.append(f"The export {how}, so only the model was run; `explain` says why.")

    def program_accepts(self, sizes: Sizes) -> bool:
        assert self._export
        point = {dim.var: sizes[name] for name, dim in self._call.dims.items()}
        with suppress(LimitError):
            return bool(evaluate(both(self._export.accepts, self._export.assumed), point))
        return False

    def attempt(self, case: Case, mode: Metered) -> Run:
        run, wanted = self._outputs(self._real, case, mode)
        if self._export is None or run.ending != "ran":
            return run
        second, got = self._outputs(self._export.module, case, mode.again())
        if second.ending == "raised":
            program = ProgramRun("raises", f"the program passes its guards, and raises {second.text}")
            return run._replace(program=program, error=second.error)
        text = _difference(got, wanted)
        return run._replace(program=ProgramRun("differs" if text else "same", text))

    def _outputs(self, module: Any, case: Case, mode: Metered) -> tuple[Run, list[Any]]:
        """Each run starts from the same buffers, inputs and random state."""
        with self._undone(module):
            return self.called(module, *self._arguments(case), mode)

    @contextmanager
    def _undone(self, module: Any) -> Iterator[None]:
        with restored(module, self._call.args, self._call.kwargs), torch.no_grad(), without_compiler():
            yield

    def _arguments(self, case: Case) -> Arguments:
        if case.data != "example":
            return arranged(self.constraints, case.sizes, self.inputs(case))
        self.input_types(case)  # the example must not be cut to a size that cannot exist
        return self._call.inputs_at(case.sizes)


def _difference(got: list[Any], wanted: list[Any]) -> str:
    if len(got) != len(wanted):
        return f"the program has {len(got)} outputs, and the model {len(wanted)}"
    for i, (ours, theirs) in enumerate(zip(got, wanted, strict=True)):
        if agree(ours, theirs):
            continue
        first, second = (f"{x.dtype}{list(x.shape)}" for x in map(seen, (ours, theirs)))
        if first != second:
            return f"output {i} of the program is {first}, and of the model {second}"
        wide = torch.complex128 if ours.is_complex() else torch.float64
        gap = (ours.to_dense().to(wide) - theirs.to_dense().to(wide)).abs().max()
        return f"output {i} of the program differs from the model's by up to {float(gap):.3g}"
    return ""
