"""An archive's run-time assertions on data, read as a script's `torch._check` is: the data passes them.

Otherwise one such assertion would leave the old version no size to lose, and cost the new one every size.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from shapesmt.analysis.outcomes import mentions_outcome
from shapesmt.analysis.region import Region
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.constraints import ASSERTION_FAILS, Assumption, Constraints, Requirement
from shapesmt.terms import Bool, Int, Var, same, substitute, term_of, variables_of


def _asserts_on_data(requirement: Requirement) -> bool:
    opening = next(iter(requirement.message), "")
    is_assertion = isinstance(opening, str) and opening.startswith(ASSERTION_FAILS)
    return is_assertion and mentions_outcome(requirement.condition)


def with_promises(version: Constraints, is_promised: Callable[[Bool], bool] = lambda _: True) -> Constraints:
    promised = [r for r in version.requirements if _asserts_on_data(r) and is_promised(r.condition)]
    return replace(
        version,
        assumptions=[*version.assumptions, *(Assumption(r.condition, r.origin, r.text) for r in promised)],
        requirements=[r for r in version.requirements if r not in promised],
    )


def with_shared_promises(
    new: Constraints, old: Constraints, dims: Mapping[Var, Int], solver: Solver
) -> Constraints:
    """An assertion may stand for a real need of an op, so it passes only if the old version has it too."""
    values = dict(dims)
    for ours, theirs in zip(new.outcomes, old.outcomes, strict=False):
        bounds = [(ours.lower, theirs.lower), (ours.upper, theirs.upper)]
        if not all(a is b if a is None or b is None else same(substitute(a, values), b) for a, b in bounds):
            break
        values[ours.var] = term_of(theirs.var)
    on_sizes = [r.condition for r in old.requirements if not mentions_outcome(r.condition)]
    known = Region(solver, [*old.declared(), *on_sizes])

    def is_shared(condition: Bool) -> bool:
        with suppress(Undecided):
            is_paired = all(v in values for v in variables_of(condition))
            return is_paired and known.implies(substitute(condition, values), quick=True)
        return False

    return with_promises(new, is_shared)


def unshared_assertions(new: Constraints, old: Constraints) -> list[Requirement]:
    """Those that may fail only on data that the old version rules out too, in other terms."""
    has_promises = any(mentions_outcome(assumption.condition) for assumption in old.assumptions)
    return [r for r in new.requirements if has_promises and _asserts_on_data(r)]
