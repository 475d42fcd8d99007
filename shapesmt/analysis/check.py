"""One check of a spec, from its verdict to the declaration to write instead."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from shapesmt.analysis.conflict import ConflictSearch, Statement, declarations, statements
from shapesmt.analysis.describe import Describer
from shapesmt.analysis.failures import Failures
from shapesmt.analysis.outcomes import for_every_outcome, mentions_outcome
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Progression, Redeclaration, Remark, Result, filled, sizes_text
from shapesmt.errors import LimitError, Origin
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.constraints import Constraints, Extent, Requirement
from shapesmt.terms import Bool, Facts, Var, all_of, any_of, maximum, negate, show, substitute, term_of

_MAX_NOTES = 8
_EXACT_DOUBLES = 2**52


def check(constraints: Constraints, solver: Solver) -> Result:
    return _Check(constraints, solver).run()


class _Check:
    def __init__(self, constraints: Constraints, solver: Solver) -> None:
        self._constraints = constraints
        self._solver = solver
        self._result = Result(
            requirements=len(constraints.requirements), notes=[*map(Remark, constraints.notes)]
        )
        self._declared = Region(solver, constraints.declared())
        self._facts = Facts(*self._declared.formulas)
        self._failures = Failures(constraints, self._declared, self._facts)
        self._outcome_bounds = [outcome.condition for outcome in constraints.outcomes]

    @contextmanager
    def _trying(self, goal: str, origin: Origin | None = None) -> Iterator[None]:
        """A question that stays open is reported, and what was found before it stands."""
        try:
            yield
        except (Undecided, LimitError) as error:
            self._result.undecided.append(Remark(f"could not {goal}: {error}", origin))
        except RecursionError:
            self._result.undecided.append(
                Remark(f"could not {goal}: the formulas are nested too deeply", origin)
            )

    def run(self) -> Result:
        with self._trying("finish the check"):
            if self._declared.is_empty():
                self._result.verdict = "conflict"
                self._result.valid, self._result.works = "False", False
                self._find_conflict([])
            else:
                self._judge()
        if self._result.verdict == "unknown":
            self._report_gaps_unseen()
        return self._result

    def _report_gaps_unseen(self) -> None:
        """With no time left for the solver, a gap that covers every size can still be named."""
        remarks = [Remark(gap.reason, gap.origin) for gap in self._constraints.gaps if gap.condition is True]
        self._result.undecided[:0] = [remark for remark in remarks if remark not in self._result.undecided]

    def _judge(self) -> None:
        result, failures = self._result, self._failures
        failures.search(result)
        open_gaps = failures.open_gaps(result)
        if not result.findings and not result.undecided:
            result.verdict = "proved"
        self._note_huge_sizes()
        if open_gaps or not failures.is_exact or (not result.findings and result.undecided):
            with self._trying("say which sizes are known to work"):
                self._find_known(open_gaps)
            return
        with self._trying("say which sizes work"):
            works = self._for_every_outcome([condition for _, condition in failures.binding], self._sizes())
            working = self._declared.where(works)
            if working.is_empty():
                result.valid, result.works = "False", False
                self._find_conflict([requirement for requirement, _ in failures.binding])
            else:
                self._describe(works, working)
                self._note_hazards(working)
                self._note_size_zero(works)
                self._note_sizes_without_data()

    def _sizes(self) -> Region:
        """The declared sizes, before any assumption about an outcome."""
        assumed = [a.condition for a in self._constraints.assumptions if not mentions_outcome(a.condition)]
        ranges = [dim.condition for dim in self._constraints.dims.values()]
        return Region(self._solver, [*ranges, *assumed, *self._outcome_bounds])

    def _for_every_outcome(self, conditions: list[Bool], sizes: Region) -> Bool:
        results: list[Bool] = []
        for condition in conditions:
            results.append(for_every_outcome(condition, self._constraints, sizes))
            if self._constraints.outcomes:
                sizes.add(results[-1])  # beyond this, the next ones no longer matter
                if sizes.is_empty():
                    return False
        return all_of(results)

    def _find_known(self, open_gaps: list[Bool]) -> None:
        conditions = [*(condition for _, condition in self._failures.binding), *map(negate, open_gaps)]
        if open_gaps and self._failures.is_complete:
            known = self._for_every_outcome(conditions, self._sizes())
            if not self._declared.where(known).is_empty():
                describer = Describer(self._declared)
                self._result.known_to_work = describer.text(describer.shorten(known, {}))

    def _find_conflict(self, binding: list[Requirement]) -> None:
        with self._trying("find a minimal conflict"):
            search = ConflictSearch(self._solver, self._outcome_bounds)
            candidates = declarations(self._constraints) + self._requirement_statements(binding, search)
            self._result.conflict = sorted(search.minimal(candidates), key=lambda entry: entry.origin[:2])
            if not search.is_minimal:
                raise Undecided("some of the lines shown may not be needed")

    def _requirement_statements(self, binding: list[Requirement], search: ConflictSearch) -> list[Statement]:
        def over_dims(condition: Bool) -> Bool:
            try:
                any_size = Region(self._solver, self._outcome_bounds)
                return for_every_outcome(condition, self._constraints, any_size, quick=True)
            except Undecided:
                search.is_minimal = False  # outside the declared sizes, this may say less than the line does
                return for_every_outcome(condition, self._constraints, self._sizes())

        lines = {(r.origin[:2], r.text) for r in binding}
        chosen = [
            (r, condition) for r, condition in self._failures.certain() if (r.origin[:2], r.text) in lines
        ]
        return statements((r.origin, r.text, over_dims(condition)) for r, condition in chosen)

    def _describe(self, works: Bool, working: Region) -> None:
        result, dims = self._result, self._constraints.dims
        spans: dict[Var, Progression] = {}
        with self._trying("tighten the ranges"):
            for dim in dims.values():
                spans[dim.var] = working.progression(dim.var, unbounded=dim.extent.max is None)
            result.tightened = {name: spans[dim.var] for name, dim in dims.items()}
        describer = Describer(self._declared)
        result.works = describer.shorten(self._facts.simplify(works), spans)
        result.valid = describer.text(result.works)
        if result.findings and result.tightened is not None:
            result.redeclaration = self._redeclaration(result.works, result.tightened, working)

    def _redeclaration(
        self, works: Bool, tightened: dict[str, Progression], working: Region
    ) -> Redeclaration:
        extents: dict[str, Extent] = {}
        involved = getattr(works, "variables", ())
        for name, dim in self._constraints.dims.items():
            span, size = tightened[name], term_of(dim.var)
            extent = Extent(span.min, span.max)
            if dim.extent.values and dim.var in involved:
                extent = Extent.of([value for value in dim.extent.values if working.find(size == value)])
            if dim.var in involved and extent != dim.extent:
                extents[name] = extent
        narrowed = self._declared.where(
            *(e.holds(term_of(self._constraints.dims[n].var)) for n, e in extents.items())
        )
        describer = Describer(narrowed)
        rest = describer.shorten(works, {})
        if rest is True:
            return Redeclaration(extents, None, None)
        return Redeclaration(extents, describer.text(rest), show(rest, overloaded=True))

    def _note_hazards(self, working: Region) -> None:
        noted: set[Origin] = set()
        with self._trying("look for accidental broadcasting"):
            for hazard in self._constraints.hazards:
                condition = self._facts.simplify(hazard.condition)
                # If it happens at every declared size, it is meant.
                if isinstance(condition, bool) or hazard.origin in noted or len(noted) >= _MAX_NOTES:
                    continue
                if working.find(condition) and (point := working.smallest(condition)):
                    sizes, value = self._failures.at(point)
                    cause = filled(hazard.message, value)
                    text = f"{sizes_text(sizes) or 'this'} works only by broadcasting: {cause}"
                    self._result.notes.append(Remark(text, hazard.origin))
                    noted.add(hazard.origin)

    def _note_huge_sizes(self) -> None:
        for finding in self._result.findings:
            huge = [name for name, size in finding.counterexample.items() if size >= _EXACT_DOUBLES]
            if huge and any(getattr(condition, "inexact", False) for _, condition in self._failures.binding):
                text = (
                    f"doubles round sizes this large; a maximum for `{huge[0]}`, or `//` for `/`, avoids that"
                )
                self._result.notes.append(Remark(text, finding.origin))
                return

    def _note_sizes_without_data(self) -> None:
        assumed = [a for a in self._constraints.assumptions if mentions_outcome(a.condition)]
        with suppress(Undecided):
            impossible = negate(all_of(a.condition for a in assumed))
            never = for_every_outcome(impossible, self._constraints, self._sizes(), quick=True)
            if assumed and (point := self._sizes().smallest(never)):
                sizes = sizes_text(self._failures.at(point)[0])
                text = (
                    f"no data satisfies this at {sizes}, so sizes like that are not declared, and not checked"
                )
                self._result.notes.append(Remark(text, assumed[0].origin))

    def _note_size_zero(self, works: Bool) -> None:
        """torch stores a missing minimum as 0. A failure that needs that size is not the user's claim."""
        constraints = self._constraints
        lenient = {
            name: replace(dim, extent=Extent(0, dim.extent.max))
            for name, dim in constraints.dims.items()
            if dim.admits_zero
        }
        if not lenient:
            return
        widened = replace(constraints, dims=constraints.dims | lenient)
        facts, at_zero = Facts(*widened.declared()), Result()
        # Only sizes that work once each zero is raised to its dim's least value count.
        some_zero = any_of(term_of(dim.var) == 0 for dim in lenient.values())
        raised = {dim.var: maximum(term_of(dim.var), 1) for dim in lenient.values()}
        region = Region(self._solver, [*widened.declared(), some_zero, substitute(works, raised)])
        with self._trying("try size 0"):
            if not region.is_empty():
                Failures(widened, region, facts).search(at_zero)
        for finding in at_zero.findings[:1]:
            sizes = sizes_text(finding.counterexample)
            text = f"torch's Dim also allows size 0, which fails at {sizes}: {finding.message}"
            self._result.notes.append(Remark(text, finding.origin))
