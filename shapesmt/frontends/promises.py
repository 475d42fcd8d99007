"""A model's checks on its data, which is taken to pass them if any data can."""

from collections.abc import Sequence
from contextlib import suppress

from shapesmt.smt import Solver, Undecided
from shapesmt.spec.constraints import Constraints, Outcome
from shapesmt.terms import (
    MAX_SIZE,
    Bool,
    Formula,
    Int,
    Var,
    any_of,
    both,
    floordiv,
    implies,
    maximum,
    minimum,
    negate,
    substitute,
    term_of,
    variables_of,
    walk,
    within,
)
from shapesmt.terms.polynomial import split_linear

DATA_PROMISE = "The data is taken to pass the model's own checks on it, such as the one at {}."
NO_DATA_FOUND = "no data was found that passes this check"
_MAX_WAYS = 8


def depends_on_data(condition: object) -> bool:
    return isinstance(condition, Formula) and any(v.role == "outcome" for v in condition.variables)


def _candidates(condition: Bool, outcome: Outcome) -> list[Int]:
    """Values within the outcome's bounds, among which one that satisfies the condition is likely to be."""
    tests = (node.args[0] for node in walk([condition]) if node.op in (">=", "==", "!="))
    splits = (split for term in tests if (split := split_linear(term, outcome.var)))
    roots = [floordiv(-rest, slope) for slope, rest in splits if outcome.var not in variables_of(slope, rest)]
    near = [maximum(root + shift, outcome.lower) for root in (outcome.lower, *roots) for shift in (0, 1)]
    upper = outcome.upper
    if upper is not None and not (isinstance(upper, int) and upper >= MAX_SIZE):
        near = [*(minimum(n, upper) for n in near), upper]
    return list(dict.fromkeys(near))


def _outcomes_in(*conditions: Bool) -> set[Var]:
    return {v for v in variables_of(*conditions) if v.role == "outcome"}


class Promises:
    """The same data must pass all checks, or a size at which none can would just not be declared."""

    def __init__(self, constraints: Constraints, solver: Solver) -> None:
        self._constraints, self._solver = constraints, solver
        self._answers: dict[Bool, tuple[Bool, bool]] = {}

    def add(self, condition: Bool, path: Bool) -> tuple[Bool, bool]:
        """Sizes at which some data passes this check too, and whether they are shown to be all of those."""
        check = implies(path, condition)
        if check not in self._answers:
            self._answers[check] = self._for_some_data(self._with_earlier_checks(check))
        return self._answers[check]

    def _with_earlier_checks(self, joint: Bool) -> Bool:
        earlier = list(self._answers)
        while linked := [check for check in earlier if _outcomes_in(check) & _outcomes_in(joint)]:
            joint, earlier = both(joint, *linked), [check for check in earlier if check not in linked]
        return joint

    def _for_some_data(self, joint: Bool) -> tuple[Bool, bool]:
        outcomes = self._constraints.outcomes
        ways: Sequence[Bool] = [joint]
        for outcome in reversed(outcomes):
            if outcome.var in _outcomes_in(*ways):
                tried = (substitute(way, {outcome.var: n}) for way in ways for n in _candidates(way, outcome))
                # Each outcome would multiply the formula, so only the simplest few ways are kept.
                open_ways = dict.fromkeys(way for way in tried if way is not False)
                ways = sorted(open_ways, key=lambda way: len(variables_of(way)))[:_MAX_WAYS]
        possible, bounds = any_of(ways), [outcome.condition for outcome in outcomes]
        sizes = [within(term_of(dim.var), 0, MAX_SIZE) for dim in self._constraints.dims.values()]
        with suppress(Undecided):
            return possible, self._solver.find([joint, negate(possible), *bounds, *sizes], quick=True) is None
        return possible, False
