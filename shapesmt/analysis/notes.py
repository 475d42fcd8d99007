"""Remarks that do not change a verdict, but that its reader would want to know."""

from collections.abc import Iterator
from dataclasses import replace

from shapesmt.analysis.failures import Failures, at
from shapesmt.analysis.outcomes import mentions_outcome, sizes_before_data
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Finding, Remark, Result, filled, sizes_text
from shapesmt.errors import Origin
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.constraints import Constraints, DimDeclaration, Extent
from shapesmt.terms import Bool, Facts, Formula, any_of, maximum, negate, substitute, term_of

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


def sizes_without_data(constraints: Constraints, with_data: Bool, solver: Solver) -> Iterator[Remark]:
    if with_data is True:
        return
    try:
        point = sizes_before_data(constraints, solver).smallest(negate(with_data))
    except Undecided:
        return
    if point:
        where = sizes_text(at(constraints, point)[0])
        text = f"no data satisfies this at {where}, so sizes like that are not declared, and not checked"
        yield Remark(text, next(a.origin for a in constraints.assumptions if mentions_outcome(a.condition)))


def size_zero(constraints: Constraints, works: Bool, solver: Solver) -> Iterator[tuple[Remark, Finding]]:
    """torch enforces no minimum of 1 or 2. A failure that needs a smaller size is not the user's claim."""
    for size in (1, 0):
        lenient = [dim for dim in constraints.dims.values() if dim.admits_zero and dim.extent.min > size]
        if lenient:
            yield from _below_minimum(constraints, lenient, size, works, solver)


def _below_minimum(
    constraints: Constraints, lenient: list[DimDeclaration], size: int, works: Bool, solver: Solver
) -> Iterator[tuple[Remark, Finding]]:
    lowered = {dim.name: replace(dim, extent=Extent(size, dim.extent.max)) for dim in lenient}
    widened, below = replace(constraints, dims=constraints.dims | lowered), Result()
    # Only sizes that work once each dim is raised to its least value count.
    some_lowest = any_of(term_of(dim.var) == size for dim in lenient)
    raised = {dim.var: maximum(term_of(dim.var), dim.extent.min) for dim in lenient}
    region = Region(solver, [*widened.declared(), some_lowest, substitute(works, raised)])
    try:
        if not region.is_empty():
            Failures(widened, region, Facts(*widened.declared())).search(below)
    finally:  # a failure that was found before the time ran out still stands
        for finding in below.findings[:1]:
            sizes = sizes_text(finding.counterexample)
            text = f"torch's Dim also allows size {size}, which fails at {sizes}: {finding.message}"
            yield Remark(text, finding.origin), finding
