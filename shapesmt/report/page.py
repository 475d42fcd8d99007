"""Lines of a text report, with optional colour. Its main parts are kept in a Digest too."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import click

from shapesmt.errors import Origin, printable
from shapesmt.report.digest import Advice, Digest, Item
from shapesmt.report.escaping import inert

WIDTH = 110
_LEAST_WIDTH = 30
_STYLES: dict[str, dict[str, Any]] = {
    "proved": {"fg": "green", "bold": True},
    "refuted": {"fg": "red", "bold": True},
    "conflict": {"fg": "red", "bold": True},
    "error": {"fg": "red", "bold": True},
    "guard": {"fg": "red", "bold": True},
    "unknown": {"fg": "yellow", "bold": True},
    "note": {"fg": "cyan", "bold": True},
    "heading": {"bold": True},
    "margin": {"fg": "blue"},
    "works": {"fg": "green"},
    "crashes": {"fg": "red"},
    "rejected": {"fg": "yellow"},
}
_HANGING = re.compile(r" *(?:[=-] )?")


def clipped(text: str, width: int = WIDTH) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def place_text(place: object) -> str:
    """A file of an installed package is named from the package on."""
    return re.sub(r"^.*[/\\](?:site|dist)-packages[/\\]", "", str(place))


class Page:
    def __init__(self, *, colour: bool = False, columns: int | None = None) -> None:
        """`columns` is a terminal's width. Without one, a message stays on one line, for tools to find."""
        self._colour, self._is_folded = colour, columns is not None
        self._columns = max(columns or WIDTH, _LEAST_WIDTH)
        self.width = min(self._columns, WIDTH)
        self.digest = Digest()
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(map(inert, self._lines)).rstrip("\n")

    def _styled(self, text: str, style: str) -> str:
        is_plain = not self._colour or style not in _STYLES
        return printable(text) if is_plain else click.style(printable(text), **_STYLES[style])

    def _wrapped(self, text: str, width: int) -> list[str]:
        start = _HANGING.match(text)[0]  # type: ignore[index]
        indent = " " * (len(start) or 4)
        return textwrap.wrap(
            text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )

    def _fitted(self, text: str) -> list[str]:
        text = printable(text).rstrip()
        return self._wrapped(text, self._columns) if self._is_folded and text else [text]

    def line(self, text: str = "") -> None:
        self._lines += self._fitted(text)

    def paragraph(self, text: str, start: str = "    ") -> None:
        self._lines += self._wrapped(start + printable(text), self.width)

    def spans(self, *parts: tuple[str, str]) -> None:
        """One line of (text, style), which is never folded."""
        self._lines.append("".join(self._styled(*part) for part in parts).rstrip())

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self.line()

    def labelled(self, label: str, text: str = "", *, place: object = None, style: str | None = None) -> None:
        start = f"{printable(str(place))}: " if place else ""
        lines, tag = self._fitted(f"{start}{label}: {text}"), printable(f"{label}:")
        if lines[0].startswith(start + tag):
            lines[0] = start + self._styled(tag, style or label) + lines[0].removeprefix(start + tag)
        elif len(lines) > 1:
            lines[1] = lines[1].replace(tag, self._styled(tag, style or label), 1)
        self._lines += lines

    def heading(self, label: str, text: str = "") -> None:
        self.labelled(label, text, style="heading")

    def code(self, lines: Sequence[str]) -> None:
        """These are there to be copied, so they are never folded."""
        self._lines += [f"    {printable(line)}".rstrip() for line in lines]

    def listing(self, lines: Sequence[str]) -> None:
        for line in lines:
            self.line(f"    {line}")

    def quote(self, origin: Origin, margin: int = 4, *, mark: bool = True) -> None:
        """The source line, with the place marked. A long line is shown around that place."""
        if not origin.source.strip():
            return
        room = min(self._columns - margin - 3, WIDTH) if self._is_folded else WIDTH
        start = max(origin.column - 1 - room * 4 // 11, 0) if origin.column + origin.width > room else 0
        text = origin.source.lstrip() if len(origin.source) > room and not origin.column else origin.source
        source = clipped(("..." + text[start + 3 :]) if start else text, room)
        self.spans((f"{origin.line or '':>{margin}} |", "margin"), (f" {source}", ""))
        if mark and origin.column:
            indent = origin.column - 1 - start
            carets = "^" * max(min(origin.width, len(source) - indent), 1)
            self.spans((f"{'':>{margin}} |", "margin"), (" " * (indent + 1), ""), (carets, "error"))

    def verdict(self, file: str, label: str, text: str, *, style: str | None = None) -> None:
        """A first line of the report."""
        self.labelled(label, text, place=file, style=style)
        self.digest.file, self.digest.status = file, self.digest.status or label
        self.digest.headlines.append(text)

    def item(self, item: Item, label: str | None = None) -> None:
        self.digest.items.append(item)
        place = item.origin and place_text(item.origin)
        self.labelled(
            label or item.level, item.message + f"  [{item.code}]" * (item.code != "remark"), place=place
        )
        if item.origin:
            self.quote(item.origin)
        for detail in item.details:
            self.line(f"     = {detail}")

    def fact(self, label: str, text: str, column: int = 0) -> None:
        self.digest.facts.append((label, text))
        self.heading(label, " " * (column - len(label)) + text)

    def advise(self, advice: Advice, *, is_main: bool = True) -> None:
        self.digest.advice += [advice] * is_main
        self.heading(advice.heading, advice.text)
        if advice.prose:
            self.paragraph(advice.prose)
        self.code(advice.code)
