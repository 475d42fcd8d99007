"""A saved program, as torch loads it."""

from pathlib import Path

import torch

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.pytorch.eager import without_compiler
from shapesmt.frontends.pytorch.interrupts import silence
from shapesmt.frontends.pytorch.state import restored
from shapesmt.fuzzing.records import Case, Run
from shapesmt.fuzzing.targets.eager import Metered, TorchTarget
from shapesmt.sampling.inputs import arranged


class ArchiveTarget(TorchTarget):
    name = "the saved program"
    knows_lines = False

    def prepare(self, seconds: float) -> None:
        try:
            with silence():
                self._module = torch.export.load(Path(self.constraints.file)).module()
        except Exception as error:
            cause = f"torch cannot load this archive: {str(error).partition('\n')[0]}"
            raise SpecError(cause, Origin(self.constraints.file)) from None

    def attempt(self, case: Case, mode: Metered) -> Run:
        args, kwargs = arranged(self.constraints, case.sizes, self.inputs(case))
        with restored(self._module), torch.no_grad(), without_compiler():
            return self.called(self._module, args, kwargs, mode)[0]
