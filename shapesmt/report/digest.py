"""What a reviewer needs first from a report. A Page collects it, for the formats beyond text and JSON."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from shapesmt.errors import Origin

if TYPE_CHECKING:
    from shapesmt.analysis.chains import Chain
    from shapesmt.report.picture import Picture

Level = Literal["error", "warning", "note"]
_LEVELS: list[Level] = ["error", "warning", "note"]


class Item(NamedTuple):
    """One thing that was found. `code` is one of `codes.toml`."""

    code: str
    level: Level
    message: str
    origin: Origin | None = None
    details: Sequence[str] = ()
    # The user's own line, where `origin` lies in a package or in a log.
    caller: Origin | None = None
    chains: Callable[[], list[Chain]] = list


class Advice(NamedTuple):
    heading: str
    text: str = ""
    code: Sequence[str] = ()
    prose: str = ""

    @property
    def lines(self) -> list[str]:
        return [f"{self.heading}: {self.text}".rstrip(), *[self.prose] * bool(self.prose), *self.code]


@dataclass
class Digest:
    file: str = ""
    # The verdict; or, if that alone would mislead, a few words such as "export fails".
    status: str = ""
    headlines: list[str] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    # (label, formula), such as the sizes that work.
    facts: list[tuple[str, str]] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    picture: Callable[[], Picture | None] = lambda: None

    @property
    def by_weight(self) -> list[Item]:
        return sorted(self.items, key=lambda item: _LEVELS.index(item.level))

    @property
    def cause(self) -> Item | None:
        """The item to read first."""
        return next((item for item in self.by_weight if item.level != "note"), None)

    def lines_of(self, item: Item) -> list[str]:
        """For a format that shows each item alone, so that the cause has to bring its fix along."""
        lines = [item.message, *item.details]
        if item is self.cause:
            lines += [f"{label}: {text}" for label, text in self.facts]
            lines += [line for advice in self.advice for line in advice.lines]
        return lines
