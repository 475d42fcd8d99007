"""Putting dims in order, and working out what each must satisfy so that the later ones have a value."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import product

from shapesmt.errors import LimitError
from shapesmt.sampling.lines import congruence
from shapesmt.sampling.trends import linear, trend
from shapesmt.smt.problem import flatten
from shapesmt.terms import (
    Bool,
    Facts,
    Formula,
    Int,
    Node,
    Term,
    Var,
    all_of,
    any_of,
    floordiv,
    same,
    substitute,
    variables_of,
    walk,
)

_MAX_PAIRS = 16
_MAX_WEIGHT = 2_000


def in_order(
    axes: dict[Var, range], formulas: list[Formula], facts: Facts
) -> list[tuple[Var, list[Formula]]]:
    """Each dim with the formulas in which it comes last. Some are new, and follow from the given ones."""
    pending = set(formulas)
    mentions: dict[Var, dict[Formula, None]] = {variable: {} for variable in axes}
    for formula in formulas:
        for variable in formula.variables:
            mentions[variable][formula] = None
    left = {v: _lateness(v, axes[v], mentions[v]) for v in reversed(axes)}
    ordered = []
    while left:
        last = max(left, key=left.__getitem__)
        del left[last]
        own = [formula for formula in mentions[last] if formula in pending]
        ordered.append((last, own))
        implied: list[Formula] = []
        with suppress(LimitError, RecursionError):
            for condition in _without(last, axes[last], own, facts) if left else ():
                implied += flatten([facts.simplify(condition)]) or []
        pending = pending.difference(own).union(implied)
        for formula in implied:
            for variable in formula.variables:
                mentions[variable][formula] = None
        # Only equalities bear on the order.
        for v in variables_of(*(formula for formula in (*own, *implied) if _equalities(formula))):
            if v in left:
                left[v] = _lateness(v, axes[v], [formula for formula in mentions[v] if formula in pending])
    return ordered[::-1]


@lru_cache(maxsize=1024)
def _equalities(formula: Formula) -> list[Node]:
    """Those within it that link dims."""
    return [node for node in walk([formula]) if node.op == "==" and len(node.variables) > 1]


def _lateness(variable: Var, axis: range, formulas: Iterable[Formula]) -> tuple[bool, int, int, int]:
    """A dim is best drawn late if the equalities can be solved for it, and early if it makes a choice."""
    nodes = {node for formula in formulas for node in _equalities(formula) if variable in node.variables}
    ease = [_ease(node.args[0], variable) for node in nodes]
    if variable.labels or not ease:
        return not variable.labels, 0, 0, 0
    return True, max(ease), min(ease), len(axis)


def _ease(term: Term, variable: Var) -> int:
    if line := linear(term, variable):
        return 1 if isinstance(line[0], Term) else 3 if abs(line[0]) == 1 else 2
    return 1 if congruence(term, variable) else -1


def _without(variable: Var, axis: range, formulas: list[Formula], facts: Facts) -> list[Bool]:
    """Formulas over the other dims that hold wherever this one has a value."""
    lines = [
        (f.op, line[0], line[1])
        for f in formulas
        if f.op in (">=", "==") and (line := linear(f.args[0], variable))
    ]
    for op, slope, rest in lines:
        if op == "==" and isinstance(slope, int):
            value: Int = -rest // slope
            on_axis = [value >= axis[0], value <= axis[-1], (value - axis[0]) % axis.step == 0]
            return [*on_axis, *(substitute(formula, {variable: value}) for formula in formulas)]
    bounds = [(slope, rest) for op, slope, rest in lines if op == ">="]
    lower = [(slope, rest) for slope, rest in bounds if facts.bounds(slope)[0] > 0]
    upper = [(slope, rest) for slope, rest in bounds if facts.bounds(slope)[1] < 0]
    crossing = [a * d - c * b >= 0 for (a, b), (c, d) in product(lower, upper)][:_MAX_PAIRS]
    whole = [rest == slope * floordiv(rest, slope) for op, slope, rest in lines if op == "=="]
    return [
        *crossing,
        *whole,
        *(_relaxed(f, variable, axis, facts) for f in formulas if f.weight <= _MAX_WEIGHT),
    ]


def _relaxed(formula: Formula, variable: Var, axis: range, facts: Facts) -> Bool:
    """The formula with the dim at its best end, in each comparison for itself."""
    if variable not in formula.variables:
        return formula
    if formula.op in ("and", "or"):
        join = all_of if formula.op == "and" else any_of
        return join(_relaxed(part, variable, axis, facts) for part in formula.args)
    if formula.op == "!=":
        return True
    term: Term = formula.args[0]
    if direction := trend(term, variable, facts):
        least, most = (substitute(term, {variable: end}) for end in (axis[0], axis[-1])[::direction])
        return all_of([most >= 0, formula.op == ">=" or least <= 0])
    if formula.op == "==" and (found := congruence(term, variable)) and same(found[1], 0):
        # A positive multiple of the modulus must be within reach.
        slope, _, modulus = found
        if isinstance(slope, int) and axis[0] > 0:
            reach = abs(slope) * axis[-1]
            return all_of([modulus <= reach, modulus >= -reach])
    return True
