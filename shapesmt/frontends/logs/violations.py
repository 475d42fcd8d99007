"""Gathering a log's "Constraints violated" errors, each with its items and its suggested fix."""

import re
from collections.abc import Iterator

from shapesmt.frontends.logs.items import EXPORT_STARTS, RUN_TIME_STARTS, Item, read_item
from shapesmt.frontends.logs.lines import MAX_WRAPPED_LINES, Lines, pieces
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
        self._consumed = -1

    def _start(self, index: int, *, is_error: bool = True) -> Block:
        self.blocks.append(block := Block(self._lines.origin(index), is_error=is_error))
        self._open = block if is_error else None
        return block

    def read(self, index: int) -> None:
        pending = pieces(self._lines[index]) if index > self._consumed else []
        while pending:
            piece = pending.pop(0)
            if header := _HEADER.search(piece):
                goes_on = self._open if header["second"] and index - self._last < 4 else None
                (goes_on or self._start(index)).announced += filter(None, (header["names"] or "").split(", "))
                self._last = max(index, self._last)
                if not pending and index > self._consumed:
                    self._check_next_item(index)
            elif self._open and piece.startswith(_FIX):
                self._read_fix(self._open, index, pending)
            elif self._open and _OLD_FIX in piece:
                self._read_old_fix(self._open, index)
            elif any(start in piece for start in (*EXPORT_STARTS, *RUN_TIME_STARTS)):
                pending += self._read_item(index, piece, may_go_on=not pending)
                index = max(index, self._consumed)  # what is pending is on the line where the item ended

    def _read_item(self, index: int, piece: str, *, may_go_on: bool) -> list[str]:
        """Returns what follows the item, if that turned out to end on a later line."""
        origin, piece = self._lines.origin(index), self._with_old_constant(index, piece)
        for (text, *rest), last in self._rejoined(index, piece) if may_go_on else [([piece], index)]:
            if item := read_item(
                text, origin, is_cut_off=may_go_on and not rest and self._lines.is_cut_off(last)
            ):
                self._add(item, index)
                self._last = self._consumed = last
                self._check_next_item(last)
                return rest
        # Ordinary output can say "The values of" too, but not right after an item, or about a source.
        follows = self._open is not None and index <= self._last + 1
        if any(start in piece for start in EXPORT_STARTS) and (follows or "L['" in piece):
            (self._open or self._start(index)).unreadable.append((piece, origin))
            self._last = index
        return []

    def _next(self, index: int) -> str:
        return self._lines[index + 1] if index + 1 < len(self._lines) else ""

    def _check_next_item(self, index: int) -> None:
        """An item that none of the known wordings finds must not go unnoticed."""
        line = self._next(index)
        if (
            self._open
            and re.match(r"(-|\d+\.)( |$)", line)
            and not any(start in line for start in EXPORT_STARTS)
        ):
            self._open.unreadable.append((line, self._lines.origin(index + 1)))

    def _add(self, item: Item, index: int) -> None:
        block = (item.at_export and self._open) or self._start(index, is_error=item.at_export)
        block.mentions += item.mentions
        block.guards.append(item.guard)

    def _following(self, index: int) -> Iterator[tuple[int, str]]:
        for following in range(index + 1, min(index + MAX_WRAPPED_LINES, len(self._lines))):
            yield following, self._lines[following].replace("\\", "")

    def _rejoined(self, index: int, text: str) -> Iterator[tuple[list[str], int]]:
        """The item as it stands, and then with more and more lines, for a paste that wrapped it."""
        spaced, position = text, len(pieces(self._lines[index])) - 1
        # A piece of a guard can look whole, so a break at a fixed column is mended first.
        if (last := self._lines.end_of_wrap(index)) > index:
            yield pieces(self._lines.glued(index, last))[position:] or [text], last
        yield [text], index
        for following, line in self._following(index):
            if not line or line.removeprefix("- ").startswith(("Traceback (", *_SECTIONS, *EXPORT_STARTS)):
                return
            spaced = f"{spaced} {line}"
            yield pieces(spaced) or [text], following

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
