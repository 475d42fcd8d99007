"""A model's checks on its data, which is taken to pass them if any data can."""

from __future__ import annotations

from collections.abc import Sequence

from shapesmt.spec.constraints import Outcome
from shapesmt.terms import (
    Bool,
    Formula,
    Int,
    any_of,
    floordiv,
    maximum,
    minimum,
    substitute,
    variables_of,
    walk,
)
from shapesmt.terms.polynomial import split_linear

DATA_PROMISE = "The data is taken to pass the model's own checks on it, such as the one at {}."


def depends_on_data(condition: object) -> bool:
    return isinstance(condition, Formula) and any(v.role == "outcome" for v in condition.variables)


def _candidates(condition: Bool, outcome: Outcome) -> list[Int]:
    """Values within the outcome's bounds, among which one that satisfies the condition is likely to be."""
    tests = (node.args[0] for node in walk([condition]) if node.op in (">=", "==", "!="))
    splits = (split for term in tests if (split := split_linear(term, outcome.var)))
    roots = [floordiv(-rest, slope) for slope, rest in splits if outcome.var not in variables_of(slope, rest)]
    near = [maximum(root + shift, outcome.lower) for root in (outcome.lower, *roots) for shift in (0, 1)]
    return near if outcome.upper is None else [outcome.upper, *(minimum(n, outcome.upper) for n in near)]


def for_some_data(condition: Bool, outcomes: Sequence[Outcome]) -> Bool:
    """The sizes at which the condition can hold."""
    possible = condition
    for outcome in [o for o in reversed(outcomes) if o.var in variables_of(condition)]:
        possible = any_of(substitute(possible, {outcome.var: n}) for n in _candidates(possible, outcome))
    return possible
