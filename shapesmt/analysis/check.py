"""One check of a spec, from its verdict to the declaration to write instead."""

from collections.abc import Iterator
from contextlib import contextmanager

from shapesmt.analysis import notes
from shapesmt.analysis.conflict import ConflictSearch, Statement, declarations, statements
from shapesmt.analysis.describe import Describer
from shapesmt.analysis.failures import Failures
from shapesmt.analysis.outcomes import (
    all_for_every_outcome,
    for_every_outcome,
    sizes_before_data,
    sizes_with_data,
)
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Basis, Progression, Redeclaration, Remark, Result
from shapesmt.errors import LimitError
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.choices import Choice
from shapesmt.spec.constraints import Constraints, Extent, Requirement
from shapesmt.terms import Bool, Facts, Var, negate, show, term_of


def check(constraints: Constraints, solver: Solver) -> Result:
    return _Check(constraints, solver).run()


@contextmanager
def trying(result: Result, goal: str) -> Iterator[None]:
    """A question that stays open is reported, and what was found before it stands."""
    try:
        yield
    except (Undecided, LimitError) as error:
        result.undecided.append(Remark(f"could not {goal}: {error}"))
    except RecursionError:
        result.undecided.append(Remark(f"could not {goal}: the formulas are nested too deeply"))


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

    def run(self) -> Result:
        with trying(self._result, "finish the check"):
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
        result.basis = Basis(failures.binding, self._constraints.gaps)
        result.declared = self._declared.formulas
        result.with_data = sizes_with_data(self._constraints, self._solver)
        open_gaps = failures.open_gaps(result)
        if not result.findings and not result.undecided:
            result.verdict = "proved"
        binding = [condition for _, condition in failures.binding]
        result.notes += notes.rounded_doubles(result.findings, binding)
        if open_gaps or not failures.is_exact or (not result.findings and result.undecided):
            with trying(self._result, "say which sizes are known to work"):
                self._find_known(binding, open_gaps)
            return
        with trying(self._result, "say which sizes work"):
            works = all_for_every_outcome(binding, self._constraints, self._solver)
            working = self._declared.where(works)
            if working.is_empty():
                result.valid, result.works = "False", False
                self._find_conflict([requirement for requirement, _ in failures.binding])
            else:
                self._describe(works, working)
                self._add_notes(works, working)

    def _find_known(self, binding: list[Bool], open_gaps: list[Bool]) -> None:
        if open_gaps and self._failures.is_complete:
            conditions = [*binding, *map(negate, open_gaps)]
            known = all_for_every_outcome(conditions, self._constraints, self._solver)
            if not self._declared.where(known).is_empty():
                self._result.surely_works = known
                describer = Describer(self._declared)
                self._result.known_to_work = describer.text(describer.with_own_spans(known))

    def _find_conflict(self, binding: list[Requirement]) -> None:
        with trying(self._result, "find a minimal conflict"):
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
                declared = sizes_before_data(self._constraints, self._solver)
                return for_every_outcome(condition, self._constraints, declared)

        lines = {(r.origin[:2], r.text) for r in binding}
        chosen = [
            (r, condition) for r, condition in self._failures.certain() if (r.origin[:2], r.text) in lines
        ]
        return statements((r.origin, r.text, over_dims(condition)) for r, condition in chosen)

    def _describe(self, works: Bool, working: Region) -> None:
        result, dims = self._result, self._constraints.dims
        spans: dict[Var, Progression] = {}
        with trying(self._result, "tighten the ranges"):
            for name, dim in dims.items():
                if dim.labels:
                    result.choices[name] = [
                        x for where, x in Choice.of(dim).arms if working.find(where) is not None
                    ]
                else:
                    spans[dim.var] = working.progression(dim.var, unbounded=dim.extent.max is None)
            result.tightened = {v.name: span for v, span in spans.items()}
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
            if dim.labels or dim.is_implicit:
                continue  # it has no `dim` line, so it is left to the assumption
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

    def _add_notes(self, works: Bool, working: Region) -> None:
        constraints, found = self._constraints, self._result.notes
        with trying(self._result, "look for accidental broadcasting"):
            found += notes.accidental_broadcasts(constraints, working, self._facts)
        with trying(self._result, "try size 0"):
            for note, finding in notes.size_zero(constraints, works, self._solver):
                self._result.noted_failures[note] = finding
                found.append(note)
        if (with_data := self._result.with_data) is not None:
            found += notes.sizes_without_data(constraints, with_data, self._solver)
