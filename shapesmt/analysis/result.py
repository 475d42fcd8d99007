"""What a check finds out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from shapesmt.analysis.chains import Chain
from shapesmt.errors import Origin
from shapesmt.spec.constraints import DimDeclaration, Extent, Gap, Message, Requirement
from shapesmt.terms import Bool, Evaluator, Int, Label, both, within

Verdict = Literal["proved", "refuted", "conflict", "bad-input", "unknown"]
Sizes = dict[str, int]


class Rank(int):
    """The number of axes in a run."""


class Labelled(int):
    """The value of a choice. It is ordered by its position, and shown by its label."""

    label: Label

    @staticmethod
    def of(dim: DimDeclaration, value: int) -> int:
        if not dim.labels:
            return Rank(value) if dim.is_implicit and dim.name.endswith("_rank") else value
        labelled = Labelled(value)
        labelled.label = dim.labels[value]
        return labelled


def shown(sizes: Sizes) -> dict[str, int | Label]:
    return {name: size.label if isinstance(size, Labelled) else int(size) for name, size in sizes.items()}


class Progression(NamedTuple):
    min: int
    max: int | None
    step: int

    def holds(self, size: Int) -> Bool:
        return both(within(size, self.min, self.max), (size - self.min) % self.step == 0)


class Entry(NamedTuple):
    """A declaration or a statement, as a conflict names it."""

    origin: Origin
    text: str


class Remark(NamedTuple):
    text: str
    origin: Origin | None = None


class Replay(NamedTuple):
    """How the real model fared at a finding's counterexample."""

    outcome: Literal["fails", "fails-elsewhere", "runs", "not-run"]
    on_meta: bool = False
    error: str | None = None
    # Where it failed, if not at the finding's line; or else, if that is in a package, the user's call.
    origin: Origin | None = None
    # The data that it took, if the example's did not fail.
    data: str | None = None
    needs_data: bool = False
    runtime: Literal["torch", "onnxruntime"] = "torch"


@dataclass
class Finding:
    origin: Origin
    message: str
    counterexample: Sizes
    # (name, type) of each tensor involved, and what the data-dependent ops gave, at the counterexample.
    shapes: list[tuple[str, str]]
    outcomes: list[Remark]
    module: str = ""
    requirement: Requirement | None = None
    replay: Replay | None = None
    # Most reports do not show these, so they are worked out on demand.
    chains: Callable[[], list[Chain]] = list


class Redeclaration(NamedTuple):
    """New ranges for some dims, and an assumption, that together leave exactly the working sizes."""

    extents: dict[str, Extent]
    assumption: str | None
    # The same, with the operators of the Python front end.
    python_assumption: str | None


class Basis(NamedTuple):
    """A declared size works where these conditions hold, unless it is in a gap, and fails elsewhere."""

    binding: list[tuple[Requirement, Bool]]
    gaps: list[Gap]


@dataclass
class Result:
    verdict: Verdict = "unknown"
    findings: list[Finding] = field(default_factory=list)
    conflict: list[Entry] = field(default_factory=list)
    valid: str | None = None
    # `valid` as a formula.
    works: Bool | None = None
    # None unless every requirement has been looked at.
    basis: Basis | None = None
    tightened: dict[str, Progression] | None = None
    # For each choice of dtype, device or flag: the values at which some size works.
    choices: dict[str, list[Label]] = field(default_factory=dict)
    redeclaration: Redeclaration | None = None
    # Where some sizes stay open: those that are proved to work all the same.
    known_to_work: str | None = None
    # The smallest size that each open gap leaves in doubt.
    first_in_doubt: list[Sizes] = field(default_factory=list)
    # The notes on sizes below a Dim's minimum, and what fails there.
    noted_failures: dict[Remark, Finding] = field(default_factory=dict)
    # The sizes at which a proved model was run for real.
    ran_at: Sizes | None = None
    # For a picture: where sizes are declared, where some data suits the assumptions (None if that is not
    # known), and where they work even if `works` is not known.
    declared: list[Bool] = field(default_factory=list)
    with_data: Bool | None = None
    surely_works: Bool = False
    requirements: int = 0
    requirements_held: int = 0
    undecided: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)

    @property
    def counterexample(self) -> Sizes | None:
        return min((f.counterexample for f in self.findings), key=size_order, default=None)


def size_order(sizes: Sizes) -> tuple[int, list[int]]:
    """Smaller means a lesser sum, and then the lesser tuple in name order."""
    return sum(sizes.values()), [sizes[name] for name in sorted(sizes)]


def sizes_text(sizes: Sizes) -> str:
    """Leaves out the sizes of a run of axes that lie beyond its rank."""
    places = {name: name.rpartition("_") for name in sizes}
    unused = {
        name
        for name, (run, _, i) in places.items()
        if i.isdigit() and isinstance(rank := sizes.get(f"{run}_rank"), Rank) and int(i) >= rank
    }
    return ", ".join(f"{name}={size}" for name, size in shown(sizes).items() if name not in unused)


def filled(message: Message, value: Evaluator) -> str:
    return "".join(str(value(part)) for part in message)
