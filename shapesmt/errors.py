"""Places in users' files, and the errors that point at them."""

from collections.abc import Iterable
from typing import NamedTuple


class Origin(NamedTuple):
    """Where something was written. Lines and columns count from 1; 0 means not known."""

    file: str
    line: int = 0
    column: int = 0
    source: str = ""
    width: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class SpecError(ValueError):
    """A file or a call is malformed."""

    def __init__(self, cause: str, origin: Origin | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.origin = origin

    def __str__(self) -> str:
        if self.origin is None:
            return self.cause
        column = f":{self.origin.column}" if self.origin.column else ""
        return f"{self.origin}{column}: {self.cause}"

    def at(self, origin: Origin) -> SpecError:
        """Supplies the place, unless a more precise one is known."""
        self.origin = self.origin or origin
        return self


class LimitError(SpecError):
    """An input is past one of the stated limits."""


class ForeignFile(SpecError):
    """The file is not broken, but has nothing to do with shapes: a log of some other program, say."""


class UnknownName(SpecError):
    """A name that the spec does not define."""


def printable(text: str) -> str:
    """Users' text must not be able to move the cursor, or start a line of its own."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def did_you_mean(name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str:
    """The end of a message about an unknown name; empty if nothing comes close."""
    from difflib import get_close_matches

    by_lower_case = {candidate.lower(): candidate for candidate in sorted(candidates)}
    close = get_close_matches(name[:100].lower(), by_lower_case, n=1, cutoff=cutoff)
    return f"; did you mean `{by_lower_case[close[0]]}`?" if close else ""
