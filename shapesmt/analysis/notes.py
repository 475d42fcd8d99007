"""Remarks that do not change a verdict, but that its reader would want to know."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from shapesmt.analysis.failures import Failures, at
from shapesmt.analysis.outcomes import for_every_outcome, mentions_outcome, sizes_before_data
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Finding, Remark, Result, filled, sizes_text
from shapesmt.errors import Origin
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.constraints import Constraints, Extent
from shapesmt.terms import Bool, Facts, Formula, all_of, any_of, maximum, negate, substitute, term_of

_MAX_HAZARDS = 8
_EXACT_DOUBLES = 2**52


def accidental_broadcasts(constraints: Constraints, working: Region, facts: Facts) -> Iterator[Remark]:
    noted: set[Origin] = set()
    for hazard in constraints.hazards:
        condition = facts.simplify(hazard.condition)
        # If it happens at every declared size, it is meant.
        if isinstance(condition, bool) or hazard.origin in noted or len(noted) >= _MAX_HAZARDS:
            continue
        if working.find(condition) and (point := working.smallest(condition)):
            sizes, value = at(constraints, point)
            cause = filled(hazard.message, value)
            yield Remark(f"{sizes_text(sizes) or 'this'} works only by broadcasting: {cause}", hazard.origin)
            noted.add(hazard.origin)


def rounded_doubles(findings: list[Finding], conditions: list[Bool]) -> Iterator[Remark]:
    if not any(isinstance(condition, Formula) and condition.inexact for condition in conditions):
        return
    for finding in findings:
        if huge := [name for name, size in finding.counterexample.items() if size >= _EXACT_DOUBLES]:
            text = f"doubles round sizes this large; a maximum for `{huge[0]}`, or `//` for `/`, avoids that"
            yield Remark(text, finding.origin)
            return


def sizes_without_data(constraints: Constraints, solver: Solver) -> Iterator[Remark]:
    assumed = [a for a in constraints.assumptions if mentions_outcome(a.condition)]
    if not assumed:
        return
    sizes, impossible = sizes_before_data(constraints, solver), negate(all_of(a.condition for a in assumed))
    try:
        point = sizes.smallest(for_every_outcome(impossible, constraints, sizes, quick=True))
    except Undecided:
        return
    if point:
        where = sizes_text(at(constraints, point)[0])
        text = f"no data satisfies this at {where}, so sizes like that are not declared, and not checked"
        yield Remark(text, assumed[0].origin)


def size_zero(constraints: Constraints, works: Bool, solver: Solver) -> Iterator[Remark]:
    """torch stores a missing minimum as 0. A failure that needs that size is not the user's claim."""
    lenient = {
        name: replace(dim, extent=Extent(0, dim.extent.max))
        for name, dim in constraints.dims.items()
        if dim.admits_zero
    }
    if not lenient:
        return
    widened, at_zero = replace(constraints, dims=constraints.dims | lenient), Result()
    # Only sizes that work once each zero is raised to its dim's least value count.
    some_zero = any_of(term_of(dim.var) == 0 for dim in lenient.values())
    raised = {dim.var: maximum(term_of(dim.var), 1) for dim in lenient.values()}
    region = Region(solver, [*widened.declared(), some_zero, substitute(works, raised)])
    try:
        if not region.is_empty():
            Failures(widened, region, Facts(*widened.declared())).search(at_zero)
    finally:  # a failure that was found before the time ran out still stands
        for finding in at_zero.findings[:1]:
            sizes = sizes_text(finding.counterexample)
            text = f"torch's Dim also allows size 0, which fails at {sizes}: {finding.message}"
            yield Remark(text, finding.origin)
