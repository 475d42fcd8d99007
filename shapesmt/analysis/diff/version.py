"""One side of a comparison: what its check established, as bounds on the sizes that work."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from shapesmt.analysis.outcomes import (
    all_for_every_outcome,
    for_every_outcome,
    mentions_outcome,
    sizes_before_data,
)
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Remark, Result
from shapesmt.errors import Origin
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.constraints import Constraints, Gap, Requirement
from shapesmt.terms import Bool, Facts, all_of, both, negate


def settled(constraints: Constraints, result: Result) -> Constraints:
    """Only what decides which sizes work. Unlike the input, it is right for its declared sizes alone.

    It comes from the result, since a real run may have withdrawn a failure, or a proof.
    """
    if result.basis is None:
        reason, origin = next(iter(result.undecided), Remark("the check did not finish"))
        requirements, gaps = [], [Gap(True, reason, origin or Origin(constraints.file))]
    else:
        requirements = [replace(r, demand=condition, when=True) for r, condition in result.basis.binding]
        gaps = [replace(gap, trusted=None) for gap in result.basis.gaps]
    return replace(constraints, requirements=requirements, gaps=gaps, hazards=[], tensors={})


class Working(NamedTuple):
    """Formulas over the dims alone. The last two say nothing about sizes that are not `declared`."""

    declared: Bool
    surely: Bool
    possibly: Bool
    # Why the two may differ.
    doubts: list[Remark]


def working(version: Constraints, solver: Solver, doubted: Sequence[Requirement] = ()) -> Working:
    """`version` is `settled`. The data that breaks a `doubted` requirement may not count."""
    declared = _declared(version, solver)
    if Region(solver, [declared]).is_empty():
        return Working(False, False, False, [])
    conditions = [requirement.condition for requirement in version.requirements]
    gaps = _open_gaps(version, conditions, solver)
    doubts = [Remark(gap.reason, gap.origin) for gap in gaps]
    certain = conditions
    if doubted:
        certain = [condition for condition in conditions if not mentions_outcome(condition)]
        doubts += [
            Remark("the old version's checks on its data may imply this one", r.origin) for r in doubted
        ]
    # Where only the bounds of a count are known, the count that would fail may never occur.
    if loose := [outcome for outcome in version.outcomes if outcome.is_loose]:
        certain = [condition for condition in conditions if not mentions_outcome(condition)]
        if len(certain) < len(conditions):
            doubts.append(Remark("only bounds are known of the size that this gives", loose[0].origin))
    possibly = surely = all_for_every_outcome(certain, version, solver)
    if doubts:
        surely = all_for_every_outcome([*conditions, *(negate(g.condition) for g in gaps)], version, solver)
    return Working(declared, surely, possibly, list(dict.fromkeys(doubts)))


def _declared(version: Constraints, solver: Solver) -> Bool:
    """Some data must pass the assumptions that are about data."""
    conditions = [item.condition for item in version.declarations()]
    broken = negate(all_of(filter(mentions_outcome, conditions)))
    never_passes = for_every_outcome(broken, version, sizes_before_data(version, solver))
    return both(*(c for c in conditions if not mentions_outcome(c)), negate(never_passes))


def _open_gaps(version: Constraints, conditions: list[Bool], solver: Solver) -> list[Gap]:
    facts, passing = Facts(*version.declared()), Region(solver, [*version.declared(), *conditions])

    def is_open(gap: Gap) -> bool:
        with suppress(Undecided):
            return gap.condition is not False and passing.find(gap.condition, quick=True) is not None
        return True

    return [*filter(is_open, (replace(gap, condition=facts.simplify(gap.condition)) for gap in version.gaps))]
