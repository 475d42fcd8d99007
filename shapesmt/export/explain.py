"""Setting an export's guards and torch's suggested fix beside the sizes that pass."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from shapesmt.analysis.describe import Describer
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Labelled, Remark, Result, Sizes
from shapesmt.errors import LimitError
from shapesmt.export.dims import BetterDims, better_dims, dynamic_hints
from shapesmt.frontends.logs.records import ExportLog, Guard, SuggestedFix
from shapesmt.smt import Solution, Solver, Undecided
from shapesmt.spec.constraints import Constraints
from shapesmt.terms import Bool, Facts, Formula, all_of, negate, variables_of


@dataclass
class GuardVerdict:
    guard: Guard
    status: Literal["holds", "breaks", "unknown"] = "unknown"
    # The least sizes that break it, of the dims that it is about.
    first_break: Sizes | None = None
    meaning: str | None = None
    # Whether it rules out a size that the other essential guards allow.
    is_essential: bool = False


@dataclass
class GuardGroup:
    """The breaking guards that are about the same dims, and what they say together."""

    verdicts: list[GuardVerdict]
    meaning: str


@dataclass
class Coverage:
    """How many of the passing sizes a declaration keeps. A count is None if unbounded or too large."""

    passing: int | None
    dropped: int | None
    first_dropped: Sizes | None


@dataclass
class FixVerdict:
    fix: SuggestedFix
    still_breaks: Sizes | None = None
    coverage: Coverage | None = None


@dataclass
class Explanation:
    guards: list[GuardVerdict] = field(default_factory=list)
    groups: list[GuardGroup] = field(default_factory=list)
    # What the guards allow, apart from those that fix a dim at a constant.
    unspecialized: str | None = None
    fix: FixVerdict | None = None
    dims: BetterDims | None = None
    coverage: Coverage | None = None
    # The same ranges as Dim.DYNAMIC, which leaves the guards to run time.
    hints: list[str] = field(default_factory=list)


def explain(constraints: Constraints, log: ExportLog | None, result: Result, solver: Solver) -> Explanation:
    explainer = _Explainer(constraints, result, solver)
    explanation = Explanation([GuardVerdict(guard) for guard in log.guards] if log else [])
    if result.verdict == "conflict":
        return explanation
    try:
        for verdict in explanation.guards:
            with suppress(Undecided):
                explainer.judge_guard(verdict)
        breaking = [verdict for verdict in explanation.guards if verdict.status == "breaks"]
        explainer.mark_essential(breaking)
        explanation.groups = explainer.groups(breaking)
        others = [verdict.guard.condition for verdict in breaking if not verdict.guard.specializes]
        if 0 < len(others) < len(breaking):
            explanation.unspecialized = explainer.meaning(all_of(others))
        if log and log.fix:
            explanation.fix = explainer.judge_fix(log.fix, all_of(guard.condition for guard in log.guards))
        explainer.suggest(explanation, from_log=log is not None)
    except (Undecided, LimitError) as error:
        result.undecided.append(Remark(f"could not finish the explanation: {error}"))
    return explanation


class _Explainer:
    def __init__(self, constraints: Constraints, result: Result, solver: Solver) -> None:
        self._constraints, self._result, self._solver = constraints, result, solver
        self._declared = Region(solver, constraints.declared())
        self._facts = Facts(*self._declared.formulas)

    def _sizes(self, point: Solution | None, about: Bool | None = None) -> Sizes | None:
        shown = variables_of(about) if isinstance(about, Formula) else None
        dims = [dim for dim in self._constraints.dims.values() if shown is None or dim.var in shown]
        return None if point is None else {dim.name: Labelled.of(dim, point.get(dim.var, 0)) for dim in dims}

    def judge_guard(self, verdict: GuardVerdict) -> None:
        condition = verdict.guard.condition
        point = self._declared.smallest(negate(self._facts.simplify(condition)))
        verdict.status = "holds" if point is None else "breaks"
        verdict.first_break = self._sizes(point, condition)

    def mark_essential(self, breaking: list[GuardVerdict]) -> None:
        """Keeps the fewest and plainest guards that say all that the breaking ones say."""
        conditions = {id(v): self._facts.simplify(v.guard.condition) for v in breaking}
        kept = sorted(breaking, key=lambda v: (v.guard.specializes, -len(v.guard.text)))
        for verdict in list(kept):
            others = [conditions[id(v)] for v in kept if v is not verdict]
            with suppress(Undecided):
                if self._declared.find(*others, negate(conditions[id(verdict)]), quick=True) is None:
                    kept = [v for v in kept if v is not verdict]
        for verdict in kept:
            verdict.is_essential = True
            with suppress(Undecided, LimitError):
                verdict.meaning = self.meaning(conditions[id(verdict)])

    def groups(self, breaking: list[GuardVerdict]) -> list[GuardGroup]:
        by_dims: dict[object, list[GuardVerdict]] = {}
        for verdict in breaking:
            by_dims.setdefault(tuple(variables_of(verdict.guard.condition)), []).append(verdict)
        return [
            GuardGroup(verdicts, self.meaning(all_of(verdict.guard.condition for verdict in verdicts)))
            for verdicts in by_dims.values()
        ]

    def meaning(self, condition: Bool) -> str:
        condition = self._facts.simplify(condition)
        if self._declared.find(condition) is None:
            return "False"
        region, dims = self._declared.where(condition), self._constraints.dims
        spans = {
            v: region.progression(v, unbounded=dims[v.name].extent.max is None)
            for v in variables_of(condition)
        }
        describer = Describer(self._declared)
        return describer.text(describer.shorten(condition, spans))

    def _coverage(self, allows: Bool) -> Coverage | None:
        works = self._result.works
        if works is None:
            return None
        dims = [dim.var for dim in self._constraints.dims.values()]
        lost = self._declared.smallest(works, negate(allows))
        if self._constraints.outcomes:
            return Coverage(None, None if lost else 0, self._sizes(lost))
        passing = self._solver.count([*self._declared.formulas, works], dims)
        kept = self._solver.count([*self._declared.formulas, works, allows], dims) if lost else passing
        dropped = 0 if lost is None else None if passing is None or kept is None else passing - kept
        return Coverage(passing, dropped, self._sizes(lost))

    def judge_fix(self, fix: SuggestedFix, guards: Bool) -> FixVerdict:
        if fix.allows is None:
            return FixVerdict(fix)
        broken = self._declared.smallest(fix.allows, negate(self._facts.simplify(guards)))
        return FixVerdict(fix, self._sizes(broken), self._coverage(fix.allows))

    def suggest(self, explanation: Explanation, *, from_log: bool) -> None:
        works, tightened = self._result.works, self._result.tightened
        if works is None or not tightened:
            return
        spans = {self._constraints.dims[name].var: span for name, span in tightened.items()}
        assumed = [a.condition for a in self._constraints.assumptions]
        plain = [f for f in assumed if all(v.role == "dim" for v in variables_of(f))]
        ranges = Region(self._solver, [dim.condition for dim in self._constraints.dims.values()])
        explanation.hints = dynamic_hints(spans)
        dims = better_dims(ranges, all_of([works, *plain]), spans)
        # torch has just rejected the declared Dims, and it rejects any equation that named Dims do not state.
        is_rejected = from_log and (self._result.verdict == "proved" or " == " in (dims.check or ""))
        if dims.code and not is_rejected:
            explanation.dims, explanation.coverage = dims, self._coverage(dims.allows)
