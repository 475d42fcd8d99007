"""Assertions for users' test suites, and the results that a spec file states for itself."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from shapesmt.analysis.result import sizes_text
from shapesmt.api.loading import from_torch, load
from shapesmt.api.spec import DEFAULT_TIMEOUT, Spec
from shapesmt.errors import Origin, SpecError, did_you_mean
from shapesmt.frontends.dsl.options import DimRange
from shapesmt.frontends.logs.guards import condition_of
from shapesmt.frontends.python.origins import caller
from shapesmt.frontends.text import clean, decode
from shapesmt.report.report import EXIT_CODES, Report
from shapesmt.smt import Deadline, Solver, Undecided
from shapesmt.terms import both, either, negate, term_of

_EXPECT = re.compile(r"\s*#\s*expect\s+(\w+)\s*:\s*(.*?)\s*")
_KEYS = ("verdict", "counterexample", "valid", "conflict")


def assert_works(
    subject: Any,
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    dims: Mapping[str, DimRange] | None = None,
    assume: Iterable[str] = (),
    timeout: float = DEFAULT_TIMEOUT,
) -> Report:
    """Raises AssertionError, with the report, unless every declared size is proved to work.

    `subject` is a model with the arguments of `torch.export.export`, a Spec, or a file that `load` reads.
    """
    __tracebackhide__ = True
    if not isinstance(subject, Spec | str | os.PathLike):
        spec = from_torch(
            subject, args, kwargs, dynamic_shapes=dynamic_shapes, dims=dims, assume=assume, timeout=timeout
        )
    elif args or kwargs or dynamic_shapes:
        raise SpecError("only a model takes example inputs and dynamic_shapes", caller())
    elif not isinstance(subject, Spec):
        spec = load(subject, dims, assume=assume, timeout=timeout)
    elif dims or assume:
        raise SpecError("a Spec has its ranges already; narrow it with spec.assume()", caller())
    else:
        spec = subject
    report = spec.check(timeout=timeout)
    if report.verdict != "proved":
        raise AssertionError(str(report))
    return report


def unmet_expectations(path: str | os.PathLike[str], *, timeout: float = DEFAULT_TIMEOUT) -> str:
    """How a spec's result differs from its `# expect` comments, with the report; empty if it does not."""
    file, spec = os.fspath(path), None
    try:
        expected = _expectations(file)
    except SpecError as error:
        return str(Report.of_error(file, error))
    try:
        spec = load(file, timeout=timeout)
        report = spec.check(timeout=timeout)
    except SpecError as error:
        report = Report.of_error(file, error)
    actual = {
        "verdict": report.verdict,
        "counterexample": sizes_text(report.result.counterexample or {}),
        "valid": report.valid or "",
        "conflict": ", ".join(str(entry["line"]) for entry in report.conflict),
    }
    lines = []
    for key, (wanted, origin) in expected.items():
        try:
            is_met = _parts(wanted) == _parts(actual[key]) if key != "valid" else wanted == actual[key]
            if not is_met and key == "valid" and spec:
                is_met = _is_valid_set(wanted, origin, spec, report, timeout)
        except (SpecError, Undecided) as error:
            lines.append(f"{origin}: `{wanted}` cannot be compared: {getattr(error, 'cause', error)}")
            continue
        if not is_met:
            lines.append(f"{origin}: expected {key}: {wanted}, but got {actual[key] or 'none'}")
    return "\n".join([*lines, "", str(report)]) if lines else ""


def _parts(text: str) -> set[str]:
    return {"".join(part.split()) for part in text.split(",")}


def _expectations(file: str) -> dict[str, tuple[str, Origin]]:
    try:
        text = clean(decode(Path(file).read_bytes(), file))
    except OSError as error:
        raise SpecError(f"the file cannot be read: {error.strerror}", Origin(file)) from None
    found: dict[str, tuple[str, Origin]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if match := _EXPECT.fullmatch(line):
            (key, value), origin = match.groups(), Origin(file, number, source=line)
            if key not in _KEYS:
                hint = did_you_mean(key, _KEYS) or f"; write one of {', '.join(_KEYS)}"
                raise SpecError(f"`{key}` cannot be expected{hint}", origin)
            if key in found:
                raise SpecError(f"line {found[key][1].line} already says which {key} to expect", origin)
            if key == "verdict" and value not in EXIT_CODES:
                raise SpecError(f"`{value}` is no verdict{did_you_mean(value, EXIT_CODES)}", origin)
            found[key] = value, origin
    # A counterexample or a conflict says by itself that the spec is not proved.
    if not found.keys() & {"verdict", "counterexample", "conflict"}:
        is_refuted = "valid" in found and found["valid"][0] != "True"
        found["verdict"] = "refuted" if is_refuted else "proved", Origin(file)
    return found


def _is_valid_set(text: str, origin: Origin, spec: Spec, report: Report, timeout: float) -> bool:
    """The sizes are compared, so that a test does not depend on how a release words them."""
    constraints, works = spec._constraints, report.result.works
    if works is None:
        return False
    stated = condition_of(text, origin, {name: term_of(dim.var) for name, dim in constraints.dims.items()})
    differs = either(both(stated, negate(works)), both(negate(stated), works))
    return Solver(Deadline(timeout)).find([*constraints.declared(), differs]) is None
