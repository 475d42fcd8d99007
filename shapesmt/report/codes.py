"""The kinds of finding. A code keeps its meaning from one release to the next; remedies are in the TOML."""

import re
from functools import cache
from typing import NamedTuple

from shapesmt.analysis.result import Finding, Remark
from shapesmt.spec.constraints import Message, Requirement

# Rules word alike what fails alike. The first pattern that a message's own words fit decides.
_FAILURES = {
    "guard-broken": r"^the guard `|^the program(?: rejects| expects|'s run-time)",
    "stored-shape": r"^the file says that",
    "model-raises": r"^the model raises|^no data can pass",
    "assertion": r"^the (?:assertion|claim) |^\S+ requires |^`.*` is not ",
    "broadcast": r"cannot broadcast",
    "view-strides": r"with strides|needs stride 1 on|needs the strides",
    "reshape": r"cannot turn \[|infer the -1|infer only one|needs as many elements",
    "not-divisible": r"a multiple of|of odd size|features among|cannot (?:split|cut) .* (?:parts|pieces)",
    "unpacking": r"cannot be unpacked|only \S+ (?:pieces|items)",
    "dtype": r"dtype|does not support|\b(?:u?int\d+|b?float\d+|complex\d*|bool)\b",
    "device": r"device|on the CPU",
    "rank": r"has no axis|\brank|0-dim|too many indices|a scalar|a 1-D|order the axes"
    r"|needs (?:at least )?\S+ axes",
    "index-range": r"out of range|looks up ind|has no position|elements from|cannot start at"
    r"|from \S+ to \S+, (?:got \S+ to|but has) ",
    "too-small": r"cannot fit|empty|negative size|size to be at least|more than one value|of size 0"
    r"|would turn an axis|crop|cannot reflect|in (?:reflect|circular) mode",
    "size-mismatch": r"equal |cannot (?:join|stretch)|does not match|of shape|ends in|to add up"
    r"|needs \S+ (?:input )?(?:channels|features)|but scores for|of one length",
    "arithmetic": r"divides .*by zero|negative (?:exponent|count|number)|outside its domain|^the arithmetic",
}
_NOTES = {
    "accidental-broadcast": "works only by broadcasting",
    "below-minimum": "Dim also allows size",
}
_OPEN = {"no-rule": r"\bno rule\b", "out-of-time": "time limit"}


class Kind(NamedTuple):
    title: str
    remedy: str


@cache
def kinds() -> dict[str, Kind]:
    import tomllib
    from importlib import resources

    table = tomllib.loads(resources.files(__package__).joinpath("codes.toml").read_text("utf-8"))
    return {code: Kind(**entry) for code, entry in table.items()}


def _first_fit(patterns: dict[str, str], text: str, otherwise: str) -> str:
    return next((code for code, pattern in patterns.items() if re.search(pattern, text)), otherwise)


def of_message(message: Message) -> str:
    text = "".join(part if isinstance(part, str) else "0" for part in message)
    # What follows names the user's blocks, and says nothing of the kind.
    return _first_fit(_FAILURES, text[:1000].partition(" (in ")[0], "op-requirement")


def _is_worded_by_user(requirement: Requirement) -> bool:
    """As in `assert n > 1, "too short"`. An op within that line starts its message with other words."""
    start = requirement.message[0] if requirement.message else ""
    is_quoted = isinstance(start, str) and any(quote + start in requirement.text for quote in "'\"")
    return requirement.text.startswith("assert ") and (is_quoted or not isinstance(start, str) or not start)


def of_finding(finding: Finding) -> str:
    requirement = finding.requirement
    if requirement and _is_worded_by_user(requirement):
        return "assertion"
    return of_message(requirement.message if requirement else (finding.message,))


def of_note(note: Remark) -> str:
    return _first_fit(_NOTES, note.text, "remark")


def of_open_question(remark: Remark) -> str:
    return _first_fit(_OPEN, remark.text, "undecided")
