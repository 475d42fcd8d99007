"""What the fuzzer needs of the thing that it runs."""

from abc import ABC, abstractmethod
from pathlib import Path

from shapesmt.analysis.result import Sizes, shown
from shapesmt.frontends.text import short_path
from shapesmt.fuzzing.records import Case, Data, Mismatch, Run
from shapesmt.spec.constraints import Constraints


class Target(ABC):
    # As in "100 runs of the model".
    name: str
    # Taken in turn. The extremes drive data-dependent sizes to their bounds.
    data: tuple[Data, ...] = ("random", "high", "random", "zeros", "random", "low")
    # Whether a run tells at which of the spec's lines it failed.
    knows_lines = True
    # Whether a run gives all of the outputs, so that one too many or too few is a fault.
    has_all_outputs = True

    def __init__(self, constraints: Constraints) -> None:
        self.constraints = constraints
        self.notes: list[str] = []
        # Python that makes the Spec, if it came from a file, and the arguments that chose this target.
        self.loader, self.arguments = "", ""

    def prepare(self, seconds: float) -> None:  # noqa: B027
        """Does what all runs share, before the process for them is forked."""

    def enter_worker(self) -> None:  # noqa: B027
        """Called in the process for the runs, which is not the caller's."""

    @abstractmethod
    def run(self, case: Case, budget: float) -> Run:
        """May crash its process. `budget` is in multiplications."""

    def shown_path(self, file: str) -> str:
        return short_path(file, Path.cwd(), "")

    def program_accepts(self, sizes: Sizes) -> bool:
        return False

    def script(self, case: Case, mismatch: Mismatch) -> str:
        settings = f"{shown(case.sizes)!r}{self.arguments}, data={case.data!r}, seed={case.seed}"
        if not self.loader:
            return f"spec.reproduce({settings})\n"
        return f"import shapesmt\n\nspec = {self.loader}\nspec.reproduce({settings})\n"
