"""Removing data-dependent sizes from a formula that must hold whatever the data is."""

from shapesmt.analysis.region import Region
from shapesmt.errors import LimitError
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.constraints import Constraints, Outcome
from shapesmt.terms import (
    Bool,
    Evaluator,
    Formula,
    Int,
    all_of,
    floordiv,
    implies,
    negate,
    same,
    substitute,
    term_of,
    variables_of,
    walk,
    within,
)
from shapesmt.terms.polynomial import split_linear

_MAX_INSTANCES, _QUICK_INSTANCES = 48, 5


def mentions_outcome(formula: Bool) -> bool:
    return isinstance(formula, Formula) and any(v.role == "outcome" for v in formula.variables)


def sizes_before_data(constraints: Constraints, solver: Solver) -> Region:
    """The declared sizes, before any assumption about an outcome."""
    ranges = [dim.condition for dim in constraints.dims.values()]
    assumed = [a.condition for a in constraints.assumptions if not mentions_outcome(a.condition)]
    return Region(solver, [*ranges, *assumed, *(outcome.condition for outcome in constraints.outcomes)])


def sizes_with_data(constraints: Constraints, solver: Solver) -> Bool | None:
    """Where some outcome satisfies the assumptions about outcomes; None if that is not found quickly."""
    assumed = all_of(a.condition for a in constraints.assumptions if mentions_outcome(a.condition))
    if assumed is True:
        return True
    try:
        sizes = sizes_before_data(constraints, solver)
        return negate(for_every_outcome(negate(assumed), constraints, sizes, quick=True))
    except Undecided, LimitError:
        return None


def for_every_outcome(formula: Bool, constraints: Constraints, sizes: Region, *, quick: bool = False) -> Bool:
    """A formula over dims alone that follows from this one, and within `sizes` is equivalent.

    `sizes` must bound each outcome as it is declared, and in no other way.
    """
    if not mentions_outcome(formula):
        return formula
    assumed = [a.condition for a in constraints.assumptions if mentions_outcome(a.condition)]
    formula = implies(all_of(assumed), formula)
    for outcome in reversed(constraints.outcomes):
        if isinstance(formula, Formula) and outcome.var in formula.variables:
            formula = _eliminate(formula, outcome, sizes, quick)
    return formula


def all_for_every_outcome(conditions: list[Bool], constraints: Constraints, solver: Solver) -> Bool:
    if not constraints.outcomes:
        return all_of(conditions)
    sizes, results = sizes_before_data(constraints, solver), list[Bool]()
    for condition in conditions:
        results.append(for_every_outcome(condition, constraints, sizes))
        sizes.add(results[-1])  # beyond this, the next ones no longer matter
        if sizes.is_empty():
            return False
    return all_of(results)


def _eliminate(formula: Formula, outcome: Outcome, sizes: Region, quick: bool) -> Bool:
    """Collects instances of the formula, at the bounds and its own thresholds, until they imply it."""

    def instance(size: Int) -> Bool:
        return implies(within(size, outcome.lower, outcome.upper), substitute(formula, {outcome.var: size}))

    ends = [end for end in (outcome.upper, outcome.lower) if end is not None]
    at_ends = [substitute(formula, {outcome.var: end}) for end in ends]
    candidates = [
        *at_ends,
        *(instance(root + shift) for root in _roots(formula, outcome) for shift in (0, 1, -1)),
    ]
    chosen: list[Bool] = []
    for _ in range(_QUICK_INSTANCES if quick else _MAX_INSTANCES):
        failure = sizes.find(*chosen, outcome.condition, negate(formula), quick=quick)
        if failure is None:
            return all_of(chosen)
        value = Evaluator(dict.fromkeys(variables_of(formula, *ends), 0) | failure)
        broken = [candidate for candidate in candidates if not value(candidate)]
        if not broken:  # a periodic condition, such as an even count, breaks soon after the lower bound
            offset = sizes.least(
                term_of(outcome.var) - outcome.lower, *chosen, outcome.condition, negate(formula)
            )
            broken = [instance(outcome.lower + (offset or 0))]
        chosen.append(broken[0])
    raise Undecided(f"the sizes that work for every result of {outcome.op} have no short description")


def _roots(formula: Formula, outcome: Outcome) -> list[Int]:
    """Where each comparison that is linear in the outcome changes its answer."""
    roots: list[Int] = []
    for node in walk([formula]):
        if node.op in (">=", "==", "!=") and (split := split_linear(node.args[0], outcome.var)):
            slope, rest = split
            if not same(slope, 0) and outcome.var not in variables_of(slope, rest):
                roots.append(floordiv(-rest, slope))
    return roots
