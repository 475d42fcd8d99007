"""One item of a "Constraints violated" error, or a failed run-time check, as worded since torch 2.1."""

import re
from functools import lru_cache
from typing import NamedTuple

from shapesmt.errors import LimitError, Origin, SpecError
from shapesmt.frontends.logs import guards
from shapesmt.frontends.logs.records import Mention, Range, RawGuard
from shapesmt.frontends.logs.sources import SOURCE, is_source

EXPORT_STARTS = (
    "Not all values of ",
    "You marked ",
    "The values of ",
    "solving the guards generated",
    " must be specialized to ",
    "Could not validate ",
    "please also specify ",
)
RUN_TIME_STARTS = (
    "Guard failed: ",
    "Expected input ",
    " specified dynamic range ",
    " is specialized at ",
    " is not equal to input ",
)

_SOURCE = r"(?:'[^']*'|<unknown location>|[^\s'])+"
_AXIS = rf"(?P<subject>[\w*].{{0,200}}?) = (?P<source>{_SOURCE})"
_OTHER = rf"(?P<other>.{{1,200}}?) = (?P<other_source>{_SOURCE})"
_RANGED = rf"{_AXIS} in the specified range ?(?P<range>.{{0,600}}?) ?"
_NOT_ALL = rf"Not all values of (?:RelaxedUnspecConstraint\((?P<bare>\S+?)\) |{_RANGED})"
_OLD_RANGED = r"(?P<range>\S+ <= (?P<source>\S+) <= \S+)"
_OLD = rf"Could not validate (?:\(strict\) )?constraint (?:{_OLD_RANGED}|\w+\((?P<bare>\S+?)\)) as "
_OLD_GUARD = r"(?P<guard>.+?\.)(?: [A-Z][a-z]+ .*)?$"
_INPUT = rf"(?:Expected input (?:at )?|Input )(?P<bare>{_SOURCE})"
_CONSTANT = r"(?P<constant>\d+)"

# The guard that an item amounts to, with `{it}` for its axis, and the wordings that say so.
_AT_EXPORT = {
    "{guard}": [
        rf"{_NOT_ALL}satisfy the generated guard (?P<guard>.+)",
        rf"{_OLD}we generated a guard on this size variable: {_OLD_GUARD}",
        r"please also specify (?P<guard>\S+ == \S+\.)",
    ],
    "{it} == {constant}": [
        rf"{_NOT_ALL}are valid because .+ was inferred to be a constant \({_CONSTANT}\)",
        rf"You marked (?P<subject>.{{1,200}}?) as dynamic but your code specialized it .*?\({_CONSTANT}\)",
        rf"solving the guards generated for {_AXIS} resulted in a specialized value of {_CONSTANT}\.",
        rf"^(?:\d+\. )?{_AXIS} must be specialized to {_CONSTANT} because",
        rf"(?P<bare>L\[\S+), which was marked dynamic, must be specialized to {_CONSTANT}\.",
        rf"{_OLD}\S+ was inferred to be constant \({_CONSTANT}\)",
    ],
    "{it} == {guard}": [
        rf"{_NOT_ALL}are valid because .+ was inferred to be equal to (?P<guard>.+)",
        rf"The values of {_AXIS} must always be related to the values of {_OTHER} by .+? = (?P<guard>.+)",
        rf"{_OLD}\S+ is actually a non-atomic symbolic expression {_OLD_GUARD}",
    ],
    "{it} == {other}": [rf"The values of {_AXIS} and {_OTHER} must always be equal"],
    "{low} <= {it} <= {high}": [
        rf"{_OLD}we actually inferred the valid range to be \[(?P<low>\w+), (?P<high>\w+)\]"
    ],
}
_AT_RUN_TIME = {
    "{test}": [r"Guard failed: (?P<test>.+)"],
    "{it} {sign} {size}": [rf"{_INPUT} to be (?P<sign>[<>]=) (?P<size>\d+), but got"],
    "{it} == {size}": [
        rf"{_INPUT} to be equal to (?P<size>\d+), but got",
        rf"{_INPUT} is specialized at (?P<size>\d+)",
        rf"{_INPUT} is not equal to input (?P<size>\S+\])",
    ],
    "({it} - (0{shift})) % {step} == 0": [
        rf"{_INPUT} = \d+ to be of the form (?P<step>\d+)\*s\d+(?P<shift>| [+-] \d+), where"
    ],
    "{low} <= {it} <= {high}": [
        rf"{_INPUT} is outside of specified dynamic range \[(?P<low>\d+), (?P<high>\w+)\]"
    ],
}
# The one guard that torch does not end with a dot.
_INFERRED_RANGE = re.compile(rf"(?P<low>\d+) <= {_SOURCE} and (?P<upper>{_SOURCE} <= (?P<high>[\w.()]+))")


class Item(NamedTuple):
    mentions: list[Mention]
    guard: RawGuard
    at_export: bool


def read_item(text: str, origin: Origin, *, is_cut_off: bool) -> Item | None:
    """None unless the text is a whole item."""
    text = " ".join(text.split())
    at_export = any(start in text for start in EXPORT_STARTS)
    for template, wordings in (_AT_EXPORT if at_export else _AT_RUN_TIME).items():
        for match in filter(None, (re.search(wording, text) for wording in wordings)):
            found = {key: value for key, value in match.groupdict().items() if value is not None}
            return _item(template, found, origin, at_export, is_cut_off)
    return None


def _item(
    template: str, found: dict[str, str], origin: Origin, at_export: bool, is_cut_off: bool
) -> Item | None:
    source = found.get("source") or found.get("bare")
    subject = found.get("subject") or source
    limits = _range(found["range"], subject or "") if "range" in found else None
    if "range" in found and limits is None:
        return None
    if "guard" in found:
        if (guard := _whole_guard(found["guard"], source or "", limits, is_cut_off)) is None:
            return None
        found["guard"] = guard
    text = template.format(it=subject, **found)
    if (source and not is_source(source)) or not (at_export or SOURCE.search(text)):
        return None
    try:
        if not all(_is_expression(SOURCE.sub("x", part)) for part in (text, subject or "x")):
            return None
    except LimitError as error:
        raise LimitError(error.cause, origin) from None
    mentions = [Mention(subject, source, limits, "other" in found, found.get("constant"))] if subject else []
    mentions += [Mention(found["other"], found["other_source"])] if "other" in found else []
    raw = RawGuard(text, origin, subject if template == "{guard}" else None, specializes="constant" in found)
    return Item(mentions, raw, at_export)


def _whole_guard(guard: str, source: str, limits: Range | None, is_cut_off: bool) -> str | None:
    """A guard that has lost its end can still look like a guard, so its end has to be seen."""
    guard = re.sub(r"""['"]\)?$""", "", guard)  # the end of a repr()
    if guard.endswith("."):
        # Sources have dots of their own.
        last = [*SOURCE.finditer(guard[:-1])][-1:]
        stops_in_source = last and last[0].end() == len(guard) - 1 and source.startswith(last[0][0] + ".")
        return None if stops_in_source else guard[:-1]
    inferred = _INFERRED_RANGE.fullmatch(guard)
    if inferred is None:
        return None
    declared = str(limits[1]) if limits else ""
    if is_cut_off and declared != inferred["high"] and declared.startswith(inferred["high"]):
        return None
    # torch traces as if every size were at least 2, and does not hold a Dim to that.
    return inferred["upper"] if inferred["low"] == "2" else guard


def _range(text: str, subject: str) -> Range | None:
    match = re.fullmatch(
        rf"(?:(?:(\d{{1,40}}) <= )?{re.escape(subject)}(?: <= (?:(\d{{1,40}})|oo|int_oo))?)?", text
    )
    if match is None:
        return None
    low, high = (None if end is None else int(end) for end in match.groups())
    return low, high


@lru_cache(maxsize=256)  # an error is printed several times
def _is_expression(text: str) -> bool:
    try:
        guards.parse(text, Origin(""))
    except LimitError:
        raise
    except SpecError:
        return False
    return True
