"""What one call of torch.export.export showed, as formulas over the dims. It needs no torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

from shapesmt.errors import Origin
from shapesmt.terms import Bool, Var, all_of

# Who asked about a size: the model's own `if`, its own int(), an op of torch's, or the example itself.
Asker = Literal["branch", "int", "rnn", "split", "slice", "op", "example"]
Ending = Literal["exported", "constraints", "data", "error", "cut short", "out of time"]


@dataclass(frozen=True)
class TracedGuard:
    condition: Bool
    origin: Origin
    asker: Asker
    # As torch wrote it, before our normal form.
    text: str = ""
    # Whether it is about one of torch's symbols, and `condition` is exactly what it says.
    is_on_one_axis: bool = False


@dataclass(frozen=True)
class UnknownSize:
    """A number that torch knows only by these bounds, and where it was made."""

    var: Var
    low: int | None
    high: int | None
    origin: Origin


@dataclass(frozen=True)
class DataQuestion:
    """A condition on the data, which torch could not decide. `condition` is None if it is not understood."""

    text: str
    condition: Bool | None
    unknowns: tuple[UnknownSize, ...]
    origin: Origin
    asker: Asker


@dataclass
class Export:
    ending: Ending = "exported"
    error: str = ""
    error_origin: Origin | None = None
    # In the order in which torch met them.
    guards: list[TracedGuard] = field(default_factory=list)
    question: DataQuestion | None = None
    # Where the program's input checks and assertions pass, and the program as a module.
    accepts: Bool = False
    module: Any = None

    @property
    def assumed(self) -> Bool:
        return all_of(guard.condition for guard in self.guards)
