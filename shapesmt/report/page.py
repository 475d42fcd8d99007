"""Lines of a text report, with optional colour."""

from typing import Any

import click

from shapesmt.errors import Origin
from shapesmt.report.escaping import printable

_WIDTH = 110
_STYLES: dict[str, dict[str, Any]] = {
    "proved": {"fg": "green", "bold": True},
    "refuted": {"fg": "red", "bold": True},
    "conflict": {"fg": "red", "bold": True},
    "error": {"fg": "red", "bold": True},
    "unknown": {"fg": "yellow", "bold": True},
    "note": {"fg": "cyan", "bold": True},
    "heading": {"bold": True},
    "margin": {"fg": "blue"},
}


def clipped(text: str, width: int = _WIDTH) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


class Page:
    def __init__(self, *, colour: bool) -> None:
        self._colour = colour
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines).rstrip("\n")

    def _styled(self, text: str, style: str) -> str:
        return click.style(printable(text), **_STYLES[style]) if self._colour else printable(text)

    def line(self, text: str = "") -> None:
        self._lines.append(printable(text).rstrip())

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self.line()

    def labelled(self, label: str, text: str = "", *, place: object = None, style: str | None = None) -> None:
        start = f"{printable(str(place))}: " if place else ""
        self._lines.append(f"{start}{self._styled(label + ':', style or label)} {printable(text)}".rstrip())

    def heading(self, label: str, text: str = "") -> None:
        self.labelled(label, text, style="heading")

    def code(self, lines: list[str]) -> None:
        for line in lines:
            self.line(f"    {line}")

    def quote(self, origin: Origin, margin: int = 4, *, mark: bool = True) -> None:
        """The source line, with the place marked. A long line is shown around that place."""
        if not origin.source.strip():
            return
        start = max(origin.column - 41, 0) if origin.column + origin.width > _WIDTH else 0
        source = clipped(("..." + origin.source[start + 3 :]) if start else origin.source)
        self._lines.append(
            self._styled(f"{origin.line or '':>{margin}} |", "margin") + f" {printable(source)}".rstrip()
        )
        if mark and origin.column:
            indent = origin.column - 1 - start
            carets = "^" * max(min(origin.width, len(source) - indent), 1)
            self._lines.append(
                self._styled(f"{'':>{margin}} |", "margin")
                + " " * (indent + 1)
                + self._styled(carets, "error")
            )
