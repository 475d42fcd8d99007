"""Explanations of the export errors that are not guards on the input sizes. The wordings are in the TOML."""

import re
import tomllib
from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any

from shapesmt.errors import Origin, SpecError, did_you_mean
from shapesmt.frontends.logs import guards
from shapesmt.frontends.logs.debug_output import SYMBOL
from shapesmt.frontends.logs.lines import Lines
from shapesmt.frontends.logs.records import Diagnosis
from shapesmt.terms import negate, show, term_of, variable

_FRAME = re.compile(r'File "([^"<]+)", line (\d+), in (\S+)')
_LIBRARY = re.compile(r"(?:site|dist)-packages[/\\]torch[/\\]|[/\\]lib[/\\]python[\d.]+[/\\]\w+\.py")
_TRACEBACK_LINES = 400
_ADVICE_LINES = 12


def _condition(expression: str) -> dict[str, str]:
    names = sorted(set(SYMBOL.findall(expression)))
    kinds = {"s": "the size of an input axis"}
    symbols = " and ".join(f"{n} is {kinds.get(n[0], 'a value or a count from the data')}" for n in names)
    try:
        sizes = {name: term_of(variable(name, signed=True)) for name in names}
        condition = guards.condition_of(expression, Origin(""), sizes)
    except SpecError:
        condition = True
    if isinstance(condition, bool):  # torch's own words say more
        return {"condition": expression, "opposite": f"not ({expression})", "symbols": symbols}
    return {"condition": show(condition), "opposite": show(negate(condition)), "symbols": symbols}


def _keys(wanted_text: str, given_text: str) -> dict[str, str]:
    wanted, given = (re.findall(r"'([^']*)'", names) for names in (wanted_text, given_text))
    missing = [name for name in wanted if name not in given]
    problems = [
        f"`{name}` is not an argument{did_you_mean(name, missing)}" for name in given if name not in wanted
    ]
    return {"problems": "; ".join(problems + [f"`{name}` is missing" for name in missing])}


_DERIVE: dict[str, Callable[..., dict[str, str]]] = {"condition": _condition, "keys": _keys}


@cache
def _errors() -> list[dict[str, Any]]:
    table = resources.files(__package__).joinpath("diagnoses.toml").read_text("utf-8")
    errors: list[dict[str, Any]] = tomllib.loads(table)["error"]
    return errors


def _code_near(lines: Lines, index: int) -> str | None:
    """The user's last frame in the traceback, or else the place that torch blames."""
    for before in range(index - 1, max(index - _TRACEBACK_LINES, -1), -1):
        if lines[before].startswith("Traceback ("):
            break
        if (frame := _FRAME.match(lines[before])) and not _LIBRARY.search(frame[1]):
            is_quoted = before + 1 < index and not lines[before + 1].startswith("File ")
            return f"{frame[1]}:{frame[2]} in {frame[3]}" + f": {lines[before + 1][:200]}" * is_quoted
    for after in range(index, min(index + _ADVICE_LINES, len(lines))):
        if blamed := re.match(r"Caused by: .*?\((\S+:\d+ in [^\s)]+)", lines[after]):
            return blamed[1]
    return None


def read_diagnoses(lines: Lines) -> list[Diagnosis]:
    found: dict[str, tuple[int, str, bool, str]] = {}
    for index in lines.containing(*(error["needle"] for error in _errors())):
        line = lines[index][:5000]
        for error in _errors():
            if error["needle"] in line and (match := re.search(error["pattern"], line)):
                groups = [group for group in match.groups() if group is not None]
                fields = _DERIVE[error["derive"]](*groups) if "derive" in error else {}
                cause, remedy = (error[key].format(*groups, **fields) for key in ("cause", "remedy"))
                found[cause] = index, remedy, error.get("at_run_time", False), error["kind"]
                break
    return [
        Diagnosis(lines.origin(index), cause, remedy, _code_near(lines, index), at_run_time, kind)
        for cause, (index, remedy, at_run_time, kind) in found.items()
    ]
