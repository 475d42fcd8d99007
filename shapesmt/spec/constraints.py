"""What every front end produces, and every analysis reads.

No formula here has been simplified by a dim's range or by an assumption. Either can therefore be dropped or
widened afterwards, which finding a minimal conflict relies on.
"""

import keyword
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from shapesmt.errors import Origin, SpecError
from shapesmt.spec.lineage import Lineage
from shapesmt.spec.supply import Supply
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import MAX_SIZE, Bool, Int, Label, Var, any_of, both, implies, term_of, variable, within

# Words, with sizes among them that are filled in at a counterexample.
Message = tuple[str | Int, ...]
Operands = Iterable[tuple[str, TensorType]]
Language = Literal["spec", "python", "log", "torch", "onnx"]
# The op of the outcome that is the number of a loop's turn.
TURN_OP = "range"
# How the message of an archive's assertion starts.
ASSERTION_FAILS = "the program's run-time assertion fails: "


def check_dim_name(name: object, origin: Origin | None = None) -> None:
    """Reports are Python expressions over the dims, so a dim needs a name that Python can use."""
    if not isinstance(name, str) or not name.isidentifier():
        raise SpecError(f"the name of a dim must be an identifier, not {name!r}", origin)
    if is_reserved(name):
        raise SpecError(f"`{name}` is a reserved word, and cannot name a dim", origin)


def is_reserved(name: str) -> bool:
    return keyword.iskeyword(name) or name in ("min", "max", "abs", "int", "round", "math")


@dataclass(frozen=True)
class Extent:
    """The sizes that a dim is declared to take."""

    min: int = 1
    max: int | None = None
    values: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        for size in (self.min, self.max, *(self.values or ())):
            if size is not None and (isinstance(size, bool) or not isinstance(size, int)):
                raise SpecError(f"a size must be an integer, not {size!r}")
            if size is not None and not 0 <= size <= MAX_SIZE + 1:
                raise SpecError(f"a size must lie between 0 and 2**63 - 2, and {size} does not")
        if self.max is not None and self.max >= MAX_SIZE:
            object.__setattr__(self, "max", None)

    @staticmethod
    def of(values: list[int]) -> Extent:
        if not values:
            raise SpecError("a set of sizes needs at least one size")
        Extent(values=tuple(values))
        return Extent(min(values), max(values), tuple(sorted(set(values))))

    def holds(self, size: Int) -> Bool:
        listed = self.values is None or any_of(size == value for value in self.values)
        return both(within(size, self.min, self.max), listed)

    def __str__(self) -> str:
        if self.values is not None:
            return "{" + ", ".join(map(str, self.values)) + "}"
        return f"{self.min}..{'' if self.max is None else self.max}"


@dataclass(frozen=True)
class DimDeclaration:
    """`admits_zero` marks a torch dim that lets in the sizes below its minimum of 1 or 2."""

    name: str
    extent: Extent
    origin: Origin
    text: str
    admits_zero: bool = False
    # What each value stands for, if the dim is a choice of dtype, device or flag.
    labels: tuple[Label, ...] = ()
    # It has no declaration of its own: it is a part of a tensor's type that was left open.
    is_implicit: bool = False

    @cached_property
    def var(self) -> Var:
        return variable(self.name, labels=self.labels)

    @cached_property
    def condition(self) -> Bool:
        return self.extent.holds(term_of(self.var))


@dataclass(frozen=True, eq=False)
class Assumption:
    condition: Bool
    origin: Origin
    text: str


@dataclass(frozen=True, eq=False)
class Outcome:
    """A size that the data decides. `lower <= upper` at every size, so that no proof is vacuous."""

    var: Var
    lower: Int
    upper: Int | None
    op: str
    origin: Origin
    # Not every size within the bounds can occur, so they can prove a requirement but not refute it.
    is_loose: bool = False

    @property
    def condition(self) -> Bool:
        return within(term_of(self.var), self.lower, self.upper)


@dataclass(frozen=True, eq=False)
class Requirement:
    """Must hold on the path `when`. It means something only where the requirements before it hold."""

    demand: Bool
    when: Bool
    message: Message
    origin: Origin
    text: str
    operands: Operands = ()
    # The path of the model's submodule, such as "layers.3.attention".
    module: str = ""

    @property
    def condition(self) -> Bool:
        return implies(self.when, self.demand)


@dataclass(frozen=True, eq=False)
class Hazard:
    """Sizes that may work, but probably not as the author meant."""

    condition: Bool
    message: Message
    origin: Origin


@dataclass(frozen=True, eq=False)
class Gap:
    """Sizes about which something is not known.

    There, a failure is certain only for the first `trusted` requirements, or for all of them if None.
    """

    condition: Bool
    reason: str
    origin: Origin
    trusted: int | None = None
    # A sign that something fails which no requirement shows. Once one does fail, it is of no interest.
    only_bars_proof: bool = False


@dataclass(frozen=True, eq=False)
class Cases[T]:
    """A value that depends on the path taken.

    Where no condition holds, a requirement has failed; or, if the value `is_partial`, it is just not known.
    """

    arms: tuple[tuple[Bool, T], ...]
    is_partial: bool = False

    def map[U](self, function: Callable[[T], U]) -> Cases[U]:
        return Cases(tuple((path, function(value)) for path, value in self.arms), self.is_partial)


@dataclass
class Constraints:
    file: str
    language: Language = "spec"
    dims: dict[str, DimDeclaration] = field(default_factory=dict)
    assumptions: list[Assumption] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    requirements: list[Requirement] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    tensors: dict[str, Cases[TensorType]] = field(default_factory=dict)
    # As they were declared. `tensors` has each name's last value, which after `x = f(x)` is another.
    inputs: dict[str, Cases[TensorType]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    supply: Supply = field(default_factory=Supply, compare=False)
    # The lines of a spec, for running them on real tensors.
    text: str = field(default="", compare=False, repr=False)
    lineage: Lineage = field(default_factory=Lineage, compare=False)

    def variables(self) -> list[Var]:
        return [dim.var for dim in self.dims.values()] + [outcome.var for outcome in self.outcomes]

    def declarations(self) -> list[DimDeclaration | Assumption]:
        return [*self.dims.values(), *self.assumptions]

    def declared(self) -> list[Bool]:
        """Holds at the declared sizes, with any outcome that can occur there."""
        return [item.condition for item in self.declarations()] + [item.condition for item in self.outcomes]
