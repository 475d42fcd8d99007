"""A condition on the data that stops an export: whether the bounds settle it, and what to add."""

import ast
import re
from contextlib import suppress

from shapesmt.analysis.region import Region
from shapesmt.errors import LimitError
from shapesmt.export.models.records import GuardCause
from shapesmt.export.models.space import Space
from shapesmt.frontends.exports import DataQuestion, Export, UnknownSize
from shapesmt.smt import Undecided
from shapesmt.spec.constraints import Constraints
from shapesmt.terms import Bool, Int, negate, show, substitute, term_of, variables_of

_OPPOSITES: dict[type, type] = {ast.Eq: ast.NotEq, ast.Lt: ast.GtE, ast.Gt: ast.LtE}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
# A count that is larger than any that a model is likely to test for.
_MANY = 2**20


def data_cause(question: DataQuestion, export: Export, constraints: Constraints, space: Space) -> GuardCause:
    condition = question.condition
    bounds = {unknown: _bounds(unknown, constraints) for unknown in question.unknowns}
    sources = [
        f"{u.var.name}, from line {u.origin.line}"
        + (f" of {u.origin.file}" if u.origin.file != question.origin.file else "")
        + f", {_range_text(*ends)}"
        for u, ends in bounds.items()
    ]
    cause = GuardCause(
        question.origin, question.text if condition is None else show(condition), "data-dependent"
    )
    answer = None if condition is None else _settled(condition, bounds, export, space)
    verdict = "and the bounds allow either answer"
    if answer is not None:
        verdict = f"but the bounds settle it: it is always {str(answer).lower()}"
    cause.detail = f"it depends on the data, {verdict}" + "".join(f"; {text}" for text in sources)
    if answer is not None:
        cause.remedy = f"Add {_check(question, export, answer)} before this line."
    elif condition is None or all((unknown.low, unknown.high) == (0, 1) for unknown in bounds):
        cause.remedy = "Use torch.cond or torch.where, so that the program keeps both ways."
    else:
        usual = substitute(condition, {u.var: _MANY for u in bounds}) is not False
        cause.remedy = (
            f"If your data always allows it, add {_check(question, export, usual)} before this line; "
            "the program then raises for other data. Otherwise use torch.cond, or ops that need no branch."
        )
    return cause


def _bounds(unknown: UnknownSize, constraints: Constraints) -> tuple[Int | None, Int | None]:
    """Our own trace knows a count's bounds in terms of the dims, where torch has only numbers."""
    same_line = {(o.lower, o.upper) for o in constraints.outcomes if o.origin[:2] == unknown.origin[:2]}
    if len(same_line) == 1 and unknown.low is not None and unknown.low >= 0 and unknown.high != 1:
        ((low, high),) = same_line
        if all(v.role == "dim" for v in variables_of(low, high)):
            return low, unknown.high if high is None else high
    return unknown.low, unknown.high


def _range_text(low: Int | None, high: Int | None) -> str:
    if low is None and high is None:
        return "can be any number"
    if high is None:
        return f"is at least {show(low or 0)}"
    return f"is at most {show(high)}" if low is None else f"lies in {show(low)}..{show(high)}"


def _settled(
    condition: Bool,
    bounds: dict[UnknownSize, tuple[Int | None, Int | None]],
    export: Export,
    space: Space,
) -> bool | None:
    known = [*space.working.formulas, export.assumed]
    for unknown, (low, high) in bounds.items():
        size = term_of(unknown.var)
        known += [low is None or size >= low, high is None or size <= high]
    region = Region(space.solver, known)
    with suppress(Undecided, LimitError):
        if not region.is_empty():
            return True if region.implies(condition) else False if region.implies(negate(condition)) else None
    return None


def _check(question: DataQuestion, export: Export, answer: bool) -> str:
    """In the model's own words where we have them, and else over torch's symbols."""
    if question.asker == "branch" and (test := _only_comparison(question.origin.source)):
        if not answer:
            test.ops = [_OPPOSITES[type(test.ops[0])]()]
        return f"torch._check({ast.unparse(test)})"
    # torch suggests the condition first, and then its opposite.
    suggested = re.findall(r"^\s*\d\. (torch\._check\(.*\))$", export.error, re.MULTILINE)
    if len(suggested) == 2:
        return str(suggested[not answer])
    assert question.condition is not None
    names = " and ".join(unknown.var.name for unknown in question.unknowns)
    condition = show(question.condition if answer else negate(question.condition))
    return f"torch._check({condition}), with your own name for {names},"


def _only_comparison(line: str) -> ast.Compare | None:
    statement = re.sub(r"^elif\b", "if", line.strip())
    for source in (statement, f"{statement}\n pass"):
        with suppress(SyntaxError, ValueError):
            tests = [node.test for node in ast.walk(ast.parse(source)) if hasattr(node, "test")]
            test = tests[0] if len(tests) == 1 else None
            if isinstance(test, ast.Compare) and len(test.ops) == 1 and type(test.ops[0]) in _OPPOSITES:
                return test
    return None
