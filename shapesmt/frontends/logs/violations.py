"""Reading "Constraints violated" errors, in their wordings from torch 2.1 on, and failed run-time checks."""

from __future__ import annotations

import re
from collections.abc import Iterator

from shapesmt.errors import LimitError, Origin, SpecError
from shapesmt.frontends.logs import guards
from shapesmt.frontends.logs.lines import Lines
from shapesmt.frontends.logs.records import Block, Mention, Range, RawGuard
from shapesmt.frontends.logs.sources import SOURCE, is_source

_HEADER = re.compile(r"(onstraints violated|Specializations unexpectedly required)(?: \((?P<names>.*?)\))?!")
_ITEM_STARTS = (
    "Not all values of ", "You marked ", "The values of ", "solving the guards generated", " must be specialized to ",
    "Could not validate ", "please also specify ",
)  # fmt: skip
_RUN_TIME_STARTS = (
    "Guard failed: ",
    "Expected input ",
    " specified dynamic range ",
    " is specialized at ",
    " is not equal to input ",
)
_NEEDLES = (
    "onstraints violated",
    "Specializations unexpectedly",
    "Suggested fixes:",
    "def specify_constraints(",
)
_MAX_WRAPPED_LINES = 100

_NAMED = r"(?:RelaxedUnspecConstraint\((?P<bare>\S+?)\)|(?P<subject>.+?) = (?P<source>\S+) in the specified range ?(?P<range>.*?))"
_OLD = r"Could not validate (?:\(strict\) )?constraint (?:(?P<range>\S+ <= (?P<source>\S+) <= \S+)|\w+\((?P<bare>\S+?)\)) as "
_PAIR = r"The values of (?P<subject>.+?) = (?P<source>\S+) "
_OTHER = r"(?P<other>.+?) = (?P<other_source>\S+)"
# Each wording, and the guard that it amounts to. `{it}` is the axis that the item is about.
_WORDINGS = [
    (rf"Not all values of {_NAMED} ?satisfy the generated guard (?P<guard>.+)", "{guard}"),
    (rf"Not all values of {_NAMED} ?are valid because .+ was inferred to be a constant \((?P<constant>\d+)\)", "{it} == {constant}"),
    (rf"Not all values of {_NAMED} ?are valid because .+ was inferred to be equal to (?P<guard>.+)", "{it} == ({guard})"),
    (r"You marked (?P<subject>.+?) as dynamic but your code specialized it to be a constant \((?P<constant>\d+)\)", "{it} == {constant}"),
    (rf"{_PAIR}and {_OTHER} must always be equal", "{it} == {other}"),
    (rf"{_PAIR}must always be related to the values of {_OTHER} by .+? = (?P<guard>.+)", "{it} == {guard}"),
    (r"solving the guards generated for (?P<subject>.+?) = (?P<source>\S+) resulted in a specialized value of (?P<constant>\d+)\.", "{it} == {constant}"),
    (r"(?P<subject>\S.*?) = (?P<source>\S+) must be specialized to (?P<constant>\d+) because", "{it} == {constant}"),
    (r"(?P<bare>\S+), which was marked dynamic, must be specialized to (?P<constant>\d+)\.", "{it} == {constant}"),
    (rf"{_OLD}we generated a guard on this size variable: (?P<guard>.+?\.)(?: +[A-Z][a-z]+ .*)?$", "{guard}"),
    (rf"{_OLD}\S+ is actually a non-atomic symbolic expression (?P<guard>.+?\.)(?: +[A-Z][a-z]+ .*)?$", "{it} == ({guard})"),
    (rf"{_OLD}we actually inferred the valid range to be \[(?P<low>\w+), (?P<high>\w+)\]", "{low} <= {it} <= {high}"),
    (rf"{_OLD}\S+ was inferred to be constant(?: \((?P<constant>\d+)\))?", "{it} == {constant}"),
    (r"please also specify (?P<guard>\S+ == \S+\.)", "{guard}"),
]  # fmt: skip
_INPUT = r"Expected input (?:at )?(?P<bare>\S+)"
_RUN_TIME = [
    (r"Guard failed: (?P<guard>.+)", "{guard}"),
    (rf"{_INPUT} to be (?P<sign>[<>]=) (?P<guard>\d+), but got", "{it} {sign} {guard}"),
    (rf"{_INPUT} to be equal to (?P<constant>\d+), but got", "{it} == {constant}"),
    (rf"{_INPUT} = \d+ to be of the form (?P<step>\d+)\*s\d+(?P<shift> [+-] \d+)?, where", "({it} - (0{shift})) % {step} == 0"),
    (r"Input (?P<bare>\S+) is outside of specified dynamic range \[(?P<low>\d+), (?P<high>\w+)\]", "{low} <= {it} <= {high}"),
    (r"Input (?P<bare>\S+) is specialized at (?P<constant>\d+)", "{it} == {constant}"),
    (r"Input (?P<bare>\S+) is not equal to input (?P<guard>\S+\])", "{it} == {guard}"),
]  # fmt: skip
_INFERRED_RANGE = re.compile(r"\S+ <= \S+ and \S+ <= (\d+|IntInfinity\(\)|int_oo|oo|math\.inf)")
_FIX_LINE = re.compile(r"[^\W\d][\w\[\]'.() +*-]* = \S.*")


def _bound(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 40 else None


def _range(text: str) -> Range:
    parts = text.strip().split(" <= ")
    return (_bound(parts[0]), _bound(parts[-1])) if len(parts) > 1 else (None, None)


def _is_expression(text: str, origin: Origin) -> bool:
    try:
        guards.parse(SOURCE.sub("x", text), origin)
    except LimitError:
        raise
    except SpecError:
        return False
    return True


def _read_item(text: str, origin: Origin, is_cut_off: bool) -> tuple[list[Mention], RawGuard] | None:
    """None unless the text is a whole item. A guard that lost its end can still look like a guard."""
    text = " ".join(text.split())
    for wording, template in (*_WORDINGS, *_RUN_TIME):
        if (match := re.search(wording, text)) is None:
            continue
        found = {key: value for key, value in match.groupdict().items() if value is not None}
        source = found.get("source") or found.get("bare")
        subject = found.get("subject") or source
        limits = _range(found["range"]) if "range" in found else None
        if guard := found.get("guard"):
            found["guard"] = (
                guard.removesuffix(".").removesuffix("')").removesuffix('")')
                if guard.endswith((".", "')", '")'))
                else guard
            )
            found["guard"] = found["guard"].removesuffix(".")
            ends_early = (
                is_cut_off
                and limits
                and str(limits[1]).startswith(guard.split()[-1])
                and guard.split()[-1] != str(limits[1])
            )
            is_whole = found["guard"] != guard or (_INFERRED_RANGE.fullmatch(guard) and not ends_early)
            if not is_whole and (wording, template) in _WORDINGS:
                return None
        if "{constant}" in template and "constant" not in found:
            return None
        guard_text = template.format(it=subject, **({"shift": ""} | found))
        if not _is_expression(guard_text, origin) or (source and not is_source(source)):
            return None
        mentions = [Mention(subject, source, limits)] if subject else []
        mentions += [Mention(found["other"], found["other_source"])] if "other" in found else []
        alone = subject if template == "{guard}" else None
        return mentions, RawGuard(
            guard_text, origin, alone, specializes="constant" in found and (wording, template) in _WORDINGS
        )
    return None


def _starts_something(text: str) -> bool:
    return any(start in text for start in (*_NEEDLES, *_ITEM_STARTS, "The error above", "Traceback ("))


def _rejoined(lines: Lines, index: int, text: str) -> Iterator[tuple[str, int]]:
    """The item as it stands, and then with more and more lines, for a paste that wrapped it."""
    yield text, index
    spaced = glued = text
    for following in range(index + 1, min(index + _MAX_WRAPPED_LINES, len(lines))):
        more = next(lines.pieces(following), "")
        if not more or _starts_something(more):
            return
        spaced, glued = f"{spaced} {more}", glued + more
        yield spaced, following
        yield _respaced(glued), following


def _respaced(text: str) -> str:
    """A wrap at a fixed column can split a word, or swallow the space between two."""
    text = re.sub(r"(?<=[\])\d])(and|or)\b|\b(and|or)(?=L\[|[(\d])", r" \1\2 ", text)
    for phrase in (" in the specified range ", " satisfy the generated guard ", " = ", " <= "):
        pattern = r"(?<![<>=!])\s*=(?!=)\s*" if phrase == " = " else r"\s*".join(["", *phrase.split(), ""])
        text = re.sub(pattern, phrase, text)
    return text


def _read_fix(lines: Lines, index: int, rest_of_line: list[str], block: Block) -> None:
    block.fix = [piece for piece in rest_of_line if _FIX_LINE.fullmatch(piece)]
    for following in range(index + 1, len(lines)):
        line = lines[following].replace("\\", "")
        if not line and following <= index + 2 * len(block.fix) + 1:
            continue  # some pastes double every line break
        if not _FIX_LINE.fullmatch(line):
            return
        block.fix.append(line)
        block.fix_is_cut_off = lines.is_cut_off(following) and line.count("(") > line.count(")")


def _read_old_fix(lines: Lines, index: int, block: Block) -> None:
    for following in range(index + 1, len(lines)):
        line = lines[following]
        if line in ("]", "```"):
            return
        if "dynamic_dim(" in line:
            block.fix.append(line.removesuffix(","))


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(", ") if name.strip()]


def read_violations(lines: Lines) -> list[Block]:
    blocks: list[Block] = []
    for index in lines.containing(*_NEEDLES, *_ITEM_STARTS, *_RUN_TIME_STARTS):
        origin, pieces = lines.origin(index), list(lines.pieces(index))
        for position, piece in enumerate(pieces):
            is_open = bool(blocks) and blocks[-1].is_error and not blocks[-1].fix
            if header := _HEADER.search(piece):
                if not (
                    is_open
                    and header[1].startswith("Spec")
                    and blocks[-1].guards
                    and index + 1 - blocks[-1].guards[-1].origin.line < 3
                ):
                    blocks.append(Block(origin))
                blocks[-1].announced += _split_names(header["names"] or "")
            elif piece.startswith("Suggested fixes:") and is_open:
                _read_fix(lines, index, pieces[position + 1 :], blocks[-1])
            elif "def specify_constraints(" in piece and is_open:
                _read_old_fix(lines, index, blocks[-1])
            elif any(start in piece for start in (*_ITEM_STARTS, *_RUN_TIME_STARTS)):
                texts = _rejoined(lines, index, piece) if position == len(pieces) - 1 else [(piece, -1)]
                items = (_read_item(text, origin, lines.is_cut_off(last)) for text, last in texts)
                _add_item(blocks, next(filter(None, items), None), piece, origin, is_open)
    return blocks


def _add_item(
    blocks: list[Block],
    item: tuple[list[Mention], RawGuard] | None,
    piece: str,
    origin: Origin,
    is_open: bool,
) -> None:
    at_export = any(start in piece for start in _ITEM_STARTS)
    if item is None:
        # Ordinary output can say "The values of" too, but not about one of torch's sources.
        if (
            at_export
            and is_open
            and (SOURCE.search(piece) or "L[" in piece or origin.line <= _last_line(blocks[-1]) + 1)
        ):
            blocks[-1].unreadable.append((piece, origin))
        elif piece.startswith("Not all values of ") and "L[" in piece:
            blocks.append(Block(origin, unreadable=[(piece, origin)]))
        return
    if not at_export and not SOURCE.search(item[1].text):
        return
    if not at_export or not is_open:
        blocks.append(Block(origin, is_error=at_export))
    blocks[-1].mentions += item[0]
    blocks[-1].guards.append(item[1])


def _last_line(block: Block) -> int:
    return max([block.origin.line, *(guard.origin.line for guard in block.guards[-1:])])
