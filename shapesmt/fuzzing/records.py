"""What a run is given and what it shows. These cross between processes, so they hold plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from shapesmt.analysis.result import Sizes
from shapesmt.errors import Origin

# What the inputs hold. `example` is a model's own example, cut or repeated to size.
type Data = Literal["random", "example", "positive", "high", "low", "zeros"]
type Kind = Literal["crash", "raises", "runs", "place", "shape", "dtype", "strides", "values", "program"]
TOO_COSTLY = "they cost too much"


class Case(NamedTuple):
    sizes: Sizes
    data: Data = "random"
    seed: int = 0


class Seen(NamedTuple):
    """A real tensor, without its data."""

    shape: tuple[int, ...]
    dtype: str
    strides: tuple[int, ...] | None = None
    # The least and the greatest element, for integers.
    values: tuple[int, int] | None = None
    # The line of a spec that named it.
    origin: Origin | None = None


class ProgramRun(NamedTuple):
    """How the exported program fared beside the model."""

    ending: Literal["same", "differs", "raises"]
    text: str = ""


class Run(NamedTuple):
    ending: Literal["ran", "raised", "crashed", "skipped"]
    # The error, how the process died, or why the run was skipped.
    text: str = ""
    # The lines that it was in, the most telling one first.
    stack: tuple[Origin, ...] = ()
    tensors: Mapping[str, Seen] = {}
    program: ProgramRun | None = None
    # In multiplications, roughly. Unlike time, it is the same on every machine.
    work: float = 0
    # The ops that had no real function, so that their rules stood in for them.
    stood_in: frozenset[str] = frozenset()
    # Only in the process that made the run.
    error: BaseException | None = None


class Mismatch(NamedTuple):
    kind: Kind
    predicted: str
    actual: str
    origin: Origin | None = None
    tensor: str = ""
    # What was predicted of the tensor, as Python in which `{x}` stands for it.
    check: str = ""

    @property
    def identity(self) -> object:
        """The same for one fault at any sizes."""
        return self.kind, self.tensor, self.origin and self.origin[:2]


@dataclass
class Failure:
    """A mismatch, at the smallest sizes that were found for it."""

    mismatch: Mismatch
    case: Case
    # The sizes and the number of the run that first showed it, and how many runs did.
    first: Sizes
    first_run: int
    script: str = ""
    count: int = 1

    @property
    def kind(self) -> Kind:
        return self.mismatch.kind

    @property
    def sizes(self) -> Sizes:
        return self.case.sizes


@dataclass
class Coverage:
    """Of the runs that were compared."""

    ranges: dict[str, tuple[int, int]] = field(default_factory=dict)
    # The ways that a declared size can take, each as a condition, and whether a run took it.
    branches: dict[str, bool] = field(default_factory=dict)
    # The requirements that can be the first to fail, and whether a run failed there.
    requirements: list[tuple[Origin, str, bool]] = field(default_factory=list)
