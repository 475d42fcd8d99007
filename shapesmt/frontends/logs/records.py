"""What is read from a log: first as text, and then as formulas."""

from dataclasses import dataclass, field
from typing import NamedTuple

from shapesmt.errors import Origin
from shapesmt.terms import Bool

Range = tuple[int | None, int | None]


class Mention(NamedTuple):
    """torch's name for an axis, which may be an expression such as `4*n`, or the source again."""

    subject: str
    source: str | None
    range: Range | None = None
    # Whether the item says that this axis must be related to another, and is not declared so.
    is_unrelated: bool = False
    constant: str | None = None


class RawGuard(NamedTuple):
    """`subject` is what a source that no item names stands for. `code` is where the guard arose."""

    text: str
    origin: Origin
    subject: str | None = None
    code: str | None = None
    specializes: bool = False


@dataclass
class Block:
    """One error message, or the debug output of one export."""

    origin: Origin
    announced: list[str] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    guards: list[RawGuard] = field(default_factory=list)
    unreadable: list[tuple[str, Origin]] = field(default_factory=list)
    fix: list[str] = field(default_factory=list)
    fix_is_cut_off: bool = False
    # torch's symbols, such as s0, as expressions over subjects and sources.
    symbols: dict[str, str] = field(default_factory=dict)
    is_error: bool = True


class Guard(NamedTuple):
    condition: Bool
    text: str
    origin: Origin
    code: str | None
    specializes: bool


class SuggestedFix(NamedTuple):
    """`allows` is None if the fix cannot be read. `flaw` says why that is, or why torch would reject it."""

    lines: list[str]
    allows: Bool | None
    flaw: str | None


class Diagnosis(NamedTuple):
    """An error that is not a guard on the input sizes."""

    origin: Origin
    cause: str
    remedy: str
    code: str | None
    at_run_time: bool
    kind: str


@dataclass
class ExportLog:
    guards: list[Guard] = field(default_factory=list)
    fix: SuggestedFix | None = None
    diagnoses: list[Diagnosis] = field(default_factory=list)
    # The input axes that each dim stands for.
    sources: dict[str, list[str]] = field(default_factory=dict)
    export_failed: bool = False
    # Debug output that is followed by a traceback of some other kind.
    ends_in_other_error: bool = False
    has_debug_output: bool = False
