"""Explanations of the export errors that are not guards on the input sizes."""

from __future__ import annotations

import re
from collections.abc import Callable

from shapesmt.errors import Origin, SpecError, did_you_mean
from shapesmt.frontends.logs import guards
from shapesmt.frontends.logs.debug_output import SYMBOL
from shapesmt.frontends.logs.lines import Lines
from shapesmt.frontends.logs.records import Diagnosis
from shapesmt.terms import Bool, negate, show, term_of, variable

Advice = Callable[[re.Match[str]], tuple[str, str]]
_NEARBY = 12


def _fixed(cause: str, remedy: str) -> Advice:
    return lambda match: (match.expand(cause), match.expand(remedy))


def _readable(expression: str) -> Bool | None:
    names = {name: term_of(variable(name, signed=True)) for name in SYMBOL.findall(expression)}
    try:
        return guards.condition_of(expression, Origin(""), names)
    except SpecError:
        return None


def _meaning(expression: str) -> str:
    names = sorted(set(SYMBOL.findall(expression)))
    kinds = [
        f"{n} is {'the size of an input axis' if n[0] == 's' else 'a value or a count that the data decides'}"
        for n in names
    ]
    return f" ({'; '.join(kinds)})" if kinds else ""


def _data_dependent(match: re.Match[str]) -> tuple[str, str]:
    expression, condition = match[1], _readable(match[1])
    text, opposite = (
        (expression, f"not ({expression})")
        if condition is None
        else (show(condition), show(negate(condition)))
    )
    return (
        f"the code needs to know whether `{text}`, and that depends on the data in a tensor{_meaning(expression)}",
        f"If the answer is always the same, say so just before that line: `torch._check({opposite})` or "
        f"`torch._check({text})`, written with your own variables. If both can happen, use torch.cond, or "
        "ops that work for either answer, such as torch.where or a mask. No change to the Dims helps.",
    )


def _argument_names(match: re.Match[str]) -> tuple[str, str]:
    wanted, given = (re.findall(r"'([^']*)'", names) for names in match.groups())
    missing, extra = [n for n in wanted if n not in given], [n for n in given if n not in wanted]
    problems = [f"`{name}` is not an argument{did_you_mean(name, missing)}" for name in extra]
    problems += [f"`{name}` is missing" for name in missing]
    return (
        f"the keys of dynamic_shapes are not the argument names of forward(): {'; '.join(problems)}",
        f"Use exactly the keys {wanted}, with None for a static input. Inputs that forward() takes as *args or "
        "**kwargs go inside the entry that has that parameter's name. Or pass a tuple with one entry for each input.",
    )


_STRUCTURE = (
    "Give dynamic_shapes the same nesting as the inputs: one entry for each input, None for a static one, and "
    "for each tensor a dict from axis to Dim."
)
_EXAMPLE = "The example input must itself satisfy the Dims. "
_ADVICE: list[tuple[str, str, Advice]] = [
    ("Could not guard on data-dependent", r"Could not guard on data-dependent expression .*?\(unhinted: (.+?)\)\.(?:\s|$)", _data_dependent),
    ("Could not guard on data-dependent", r"Could not guard on data-dependent expression (\S+\(.*?\)|.+?)\.(?:\s|$)", _data_dependent),
    ("trying to get a value out of symbolic", r"The expression we were trying to evaluate is .*?\(unhinted: (.+?)\)\.", _data_dependent),
    ("Could not extract specialized integer", r"specialized integer from data-dependent expression .*?\(unhinted: (.+?)\)\.", _fixed(
        r"the code needs `\1` as a plain Python int, but the data in a tensor decides it",
        "Keep it symbolic: do not pass it to int(), range() or a list. Use tensor ops such as torch.narrow or "
        "torch.arange, with `torch._check` for its bounds. No change to the Dims helps.")),
    ("top-level keys must be the arg names", r"must be the arg names (\[.*?\]) of .*? but here they are (\[.*?\])", _argument_names),
    ("Detected mismatch between the structure", r"Detected mismatch between the structure of `inputs` and `dynamic_shapes`: (.+)", _fixed(
        r"dynamic_shapes does not have the structure of the inputs: \1", _STRUCTURE)),
    *((needle, rf"({needle}.+)", _fixed(r"dynamic_shapes is malformed: \1", _STRUCTURE)) for needle in (
        "Unexpected dimension ", "Unexpected input tensor shape ", "Expected dynamic shape spec ", "Cannot associate shape ")),
    (" not in range [", r"(\d+) not in range \[(\d+), (\w+)\]", _fixed(
        r"an example input has size \1 on an axis whose Dim allows only \2 to \3",
        _EXAMPLE + r"Export with an example in that range, or widen the Dim to include \1.")),
    (" to be of the form ", r"Expected shape\[(\d+)\] = (\d+) of input Tensor to be of the form (.+?), where", _fixed(
        r"an example input has size \2 on axis \1, which the derived Dim `\3` cannot equal",
        _EXAMPLE + r"Export with an example size of the form \3.")),
    (" is not equal to ", r"(\S+\]) = (\d+) is not equal to (\S+\]) = (\d+)", _fixed(
        r"\1 and \3 share one Dim, but their example sizes are \2 and \4",
        _EXAMPLE + "Make the two sizes equal, or give each axis a Dim of its own.")),
    (" to be equal to ", r"Expected input (\S+) to be equal to (.+?), where (.+?), but got (\d+)", _fixed(
        r"\1 must equal `\2`, where \3, but it is \4",
        "Pass sizes that keep this relation. If it is not meant, give each axis a Dim of its own.")),
    ("Invalid ranges [", r"Invalid ranges \[(\w+):(\w+)\]", _fixed(
        r"the ranges of one size do not overlap: it must be at least \1 and at most \2",
        "Look for two axes that must be equal but have disjoint ranges, or a torch._check outside its Dim's range.")),
    ("0/1 specialized due to hint", r"0/1 specialized due to hint of (\d+) for dimension (\S+?)\.?$", _fixed(
        r"\2 is marked dynamic, but its example size is \1, and torch treats sizes 0 and 1 as constants",
        "Export with an example size of 2 or more on that axis.")),
    ("tracing inferred a static shape", r"tracing inferred a static shape of (\d+) for dimension (\S+?)\.?$", _fixed(
        r"\2 is marked dynamic, but the code fixes it at \1",
        "Find where it meets a constant size, or is turned into a Python int. If that is meant, make the axis static.")),
    ("conflicting with the inferred min/max", r"min/max range of (\[.*?\]), conflicting with the inferred min/max range of (\[.*?\]),? for (\S+?)\.?$", _fixed(
        r"\3 is declared in \1, but the traced code only accepts \2", r"Declare a range within \2.")),
    ("Attempted to ", r"(Attempted to (?:add|subtract|multiply|negate) .+?)(?:, where|\. \(Only)", _fixed(
        r"torch's Dims can only be `a*dim + b`, with integers a > 0 and b: \1",
        "Use Dim.DYNAMIC for that axis, and let torch infer the relation.")),
    ("Cannot create Dim with inconsistent", r"Cannot create Dim with inconsistent min=(\w+), max=(\w+)", _fixed(
        r"a Dim has min=\1 and max=\2, but torch needs max to be greater than min",
        "Correct the range. For a single size, write the integer instead of a Dim.")),
    ("Expected derived min value", r"Expected derived min value of (.+?) to be >= 0", _fixed(
        r"the derived Dim `\1` is negative at its root's minimum", "Raise the min of the root Dim.")),
    ("Found different definitions", r"Found different definitions (.+?) and (.+?) for the same symbolic dimension", _fixed(
        r"one Dim name has two definitions, \1 and \2", "Make one Dim object and use it for both axes, or rename one.")),
    ("Runtime assertion failed for expression", r"Runtime assertion failed for expression (.+?) on node", lambda match: (
        f"the exported program was called with inputs that break `{match[1] if (c := _readable(match[1])) is None else show(c)}`{_meaning(match[1])}",
        "The export recorded this condition from its example, and checks it at run time. The log does not say "
        "which axes these are: print the exported program to see them. Pass inputs that satisfy it, or change "
        "the code that needs it.")),
]  # fmt: skip


def _code_near(lines: Lines, index: int) -> str | None:
    """The user's last frame in the traceback, or else the place that torch blames."""
    for before in range(index - 1, max(index - 200, -1), -1):
        line = lines[before]
        frame = re.match(r'File "([^"<]+)", line (\d+), in (\S+)', line)
        if frame and not re.search(
            r"[/\\](site|dist)-packages[/\\]torch[/\\]|[/\\]lib[/\\]python[\d.]+[/\\]\w+\.py", frame[1]
        ):
            source = lines[before + 1]
            return f"{frame[1]}:{frame[2]} in {frame[3]}" + (
                "" if source.startswith("File ") or before + 1 == index else f": {source}"
            )
        if line.startswith("Traceback ("):
            break
    for after in range(index, min(index + _NEARBY, len(lines))):
        if blamed := re.search(r"Caused by: .*?(\S+:\d+ in [^\s)]+)", lines[after]):
            return blamed[1].lstrip("(")
    return None


def read_diagnoses(lines: Lines) -> list[Diagnosis]:
    found: dict[str, Diagnosis] = {}
    for index in lines.containing(*{needle for needle, _, _ in _ADVICE}):
        line = lines[index][:5000]
        # A traceback quotes torch's own source, where the same words stand in an f-string.
        if re.match(r"""(raise |f?["'])""", line):
            continue
        for needle, wording, advice in _ADVICE:
            if needle in line and (match := re.search(wording, line)):
                cause, remedy = advice(match)
                found[cause] = Diagnosis(lines.origin(index), cause, remedy, _code_near(lines, index))
                break
    return list(found.values())
