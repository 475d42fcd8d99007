"""Gathering a log's "Constraints violated" errors, each with its items and its suggested fix."""

from __future__ import annotations

import re
from collections.abc import Iterator

from shapesmt.frontends.logs.items import EXPORT_STARTS, RUN_TIME_STARTS, Item, read_item
from shapesmt.frontends.logs.lines import Lines
from shapesmt.frontends.logs.records import Block

# A paste often loses the first letter, and pytest's summary cuts the names short.
_HEADER = re.compile(
    r"(?:onstraints violated|(?P<second>Specializations unexpectedly required))"
    r"(?:(?: \((?P<names>.{0,5000}?)\))?!| \([^!]*$)"
)
_FIX, _OLD_FIX = "Suggested fixes:", "def specify_constraints("
_SECTIONS = ("onstraints violated", "Specializations unexpectedly", _FIX, _OLD_FIX)
_FIX_LINE = re.compile(r"[^\W\d][\w\[\]'.()]*(?: ?[+*-] ?\w+)* = \S.*")
_OLD_CONSTANT = re.compile(r"L\['(\w+)'\](\.size\(\)\[\d+\]) was inferred to be constant(?=\.)")
_MAX_WRAPPED_LINES = 100


def read_violations(lines: Lines) -> list[Block]:
    reader = _Reader(lines)
    for index in lines.containing(*_SECTIONS, *EXPORT_STARTS, *RUN_TIME_STARTS):
        reader.read(index)
    return reader.blocks


class _Reader:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self.blocks: list[Block] = []
        # The error that can still take items, and the last line that belonged to it.
        self._open: Block | None = None
        self._last = 0

    def _start(self, index: int, *, is_error: bool = True) -> Block:
        self.blocks.append(block := Block(self._lines.origin(index), is_error=is_error))
        self._open = block if is_error else None
        return block

    def read(self, index: int) -> None:
        pieces = list(self._lines.pieces(index))
        for position, piece in enumerate(pieces):
            if header := _HEADER.search(piece):
                goes_on = self._open if header["second"] and index - self._last < 3 else None
                (goes_on or self._start(index)).announced += filter(None, (header["names"] or "").split(", "))
                self._last = index
            elif self._open and piece.startswith(_FIX):
                self._read_fix(self._open, index, pieces[position + 1 :])
            elif self._open and _OLD_FIX in piece:
                self._read_old_fix(self._open, index)
            elif any(start in piece for start in (*EXPORT_STARTS, *RUN_TIME_STARTS)):
                self._read_item(index, piece, may_go_on=position == len(pieces) - 1)

    def _read_item(self, index: int, piece: str, *, may_go_on: bool) -> None:
        origin, piece = self._lines.origin(index), self._with_old_constant(index, piece)
        for text, last in self._rejoined(index, piece) if may_go_on else [(piece, index)]:
            if item := read_item(text, origin, is_cut_off=may_go_on and self._lines.is_cut_off(last)):
                self._add(item, index)
                self._last = last
                return
        # Ordinary output can say "The values of" too, but not right after an item, or about a source.
        follows = self._open is not None and index <= self._last + 1
        if any(start in piece for start in EXPORT_STARTS) and (follows or "L['" in piece):
            (self._open or self._start(index)).unreadable.append((piece, origin))
            self._last = index

    def _add(self, item: Item, index: int) -> None:
        block = (item.at_export and self._open) or self._start(index, is_error=item.at_export)
        block.mentions += item.mentions
        block.guards.append(item.guard)

    def _following(self, index: int) -> Iterator[tuple[int, str]]:
        for following in range(index + 1, min(index + _MAX_WRAPPED_LINES, len(self._lines))):
            yield following, self._lines[following].replace("\\", "")

    def _rejoined(self, index: int, text: str) -> Iterator[tuple[str, int]]:
        """The item as it stands, and then with more and more lines, for a paste that wrapped it."""
        yield text, index
        spaced = glued = text
        for following, _ in self._following(index):
            more = next(self._lines.pieces(following), "")
            if not more or any(start in more for start in (*_SECTIONS, *EXPORT_STARTS, "Traceback (")):
                return
            spaced, glued = f"{spaced} {more}", glued + more
            yield spaced, following
            yield _respaced(glued), following

    def _with_old_constant(self, index: int, piece: str) -> str:
        """torch 2.1 gives the constant only further down, in the code that it suggests."""
        if constant := _OLD_CONSTANT.search(piece):
            start = f"assert {constant[1]}{constant[2]} == "
            for _, line in self._following(index):
                if line.startswith(start):
                    return f"{piece[: constant.end()]} ({line.removeprefix(start)})."
        return piece

    def _read_fix(self, block: Block, index: int, rest_of_line: list[str]) -> None:
        block.fix = [piece for piece in rest_of_line if _FIX_LINE.fullmatch(piece)]
        self._open = None
        for following, line in self._following(index):
            if not line and following <= index + 2 * len(block.fix) + 1:
                continue  # some pastes double every line break
            if not _FIX_LINE.fullmatch(line):
                return
            block.fix.append(line)
            block.fix_is_cut_off = self._lines.is_cut_off(following) and line.count("(") > line.count(")")

    def _read_old_fix(self, block: Block, index: int) -> None:
        self._open = None
        for _, line in self._following(index):
            if line in ("]", "```"):
                return
            if "dynamic_dim(" in line:
                block.fix.append(line.removesuffix(","))


def _respaced(text: str) -> str:
    """A wrap at a fixed column can split a word, or swallow the space between two."""
    text = re.sub(r"(?<=[\])\d])(and|or)\b|\b(and|or)(?=L\[|[(\d])", r" \1\2 ", text)
    text = re.sub(r" ?(?<![<>=!])(<?=)(?!=) ?", r" \1 ", text)
    for phrase in (" in the specified range ", " satisfy the generated guard ", "Not all values of "):
        text = re.sub(phrase.replace(" ", " ?"), phrase, text)
    return text
