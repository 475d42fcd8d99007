"""Which declared sizes work, which fail and where, as formulas over the dims alone."""

from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

from shapesmt.analysis.failures import Failures
from shapesmt.analysis.outcomes import for_every_outcome, mentions_outcome, sizes_before_data
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Result, filled
from shapesmt.errors import LimitError
from shapesmt.smt import OutOfTime, Solver, Undecided
from shapesmt.spec.constraints import TURN_OP, Constraints, Requirement
from shapesmt.terms import Bool, Evaluator, Facts, Point, all_of, any_of, both, negate, variables_of

Status = Literal["undeclared", "works", "fails", "depends", "unknown"]


class Prediction(NamedTuple):
    """What happens at some sizes. `depends`: it fails for some data, and is not known to fail for all."""

    status: Status
    # The first one that can fail there.
    requirement: Requirement | None = None
    # Why it fails, or why that is not known.
    reason: str = ""


class Failing(NamedTuple):
    """A requirement, and where it is the first to fail, for some data."""

    requirement: Requirement
    sizes: Bool
    # Where the requirements before it hold, and where it holds itself, as far as the dims alone decide.
    reached: Bool
    holds: Bool


class Outlook:
    """Every formula but `declared` means something only at declared sizes."""

    def __init__(self, constraints: Constraints, solver: Solver) -> None:
        self._constraints, self._solver = constraints, solver
        self._before_data = sizes_before_data(constraints, solver)
        assumed = [a.condition for a in constraints.assumptions]
        self.declared: list[Bool] = [dim.condition for dim in constraints.dims.values()]
        self.declared += [condition for condition in assumed if not mentions_outcome(condition)]
        self.facts = Facts(*self.declared)
        self._binding: list[tuple[Requirement, Bool]] = []
        self._gaps: list[Bool] = []
        self.result = Result()
        region = Region(solver, constraints.declared())
        if region.is_empty():
            self.declared = [False]
            return
        self.declared.append(self._for_some(all_of(filter(mentions_outcome, assumed))))
        facts = Facts(*region.formulas)
        failures = Failures(constraints, region, facts)
        failures.search(self.result, minimises=False)
        self._binding = failures.binding
        try:
            self._gaps = failures.open_gaps(self.result)
        except OutOfTime:
            raise
        except Undecided:
            self._gaps = [facts.simplify(gap.condition) for gap in constraints.gaps]

    def _for_all(self, formula: Bool) -> Bool:
        return for_every_outcome(formula, self._constraints, self._before_data)

    def _for_some(self, formula: Bool) -> Bool:
        return negate(self._for_all(negate(formula)))

    @cached_property
    def works(self) -> list[Bool]:
        sizes, results = self._before_data.where(), list[Bool]()
        for condition in [*(condition for _, condition in self._binding), *map(negate, self._gaps)]:
            results.append(for_every_outcome(condition, self._constraints, sizes))
            if self._constraints.outcomes:
                sizes.add(results[-1])  # beyond this, the next ones no longer matter
                if sizes.is_empty():
                    return [False]
        return results

    @cached_property
    def failing(self) -> list[Failing]:
        loose = {outcome.var for outcome in self._constraints.outcomes if outcome.is_loose}
        plain: list[Bool] = []
        on_data: list[Bool] = []
        found = []
        for requirement, condition in self._binding:
            broken = both(*on_data, negate(condition))
            try:
                if loose.isdisjoint(variables_of(broken)):
                    sizes = self._for_some(broken)
                else:  # not every outcome within loose bounds can occur, so it has to fail for all of them
                    sizes = self._for_all(broken)
            except OutOfTime:
                raise
            except Undecided:
                sizes = False
            holds = negate(sizes) if mentions_outcome(condition) else condition
            found.append(Failing(requirement, both(*plain, sizes), all_of(plain), holds))
            (on_data if mentions_outcome(condition) else plain).append(condition)
        return found

    @cached_property
    def fails_for_some_data(self) -> Bool:
        if any(mentions_outcome(condition) for _, condition in self._binding):
            return any_of(failing.sizes for failing in self.failing)
        return negate(all_of(condition for _, condition in self._binding))

    @cached_property
    def fails_for_all_data(self) -> Bool:
        conditions = [condition for _, condition in self._binding]
        # A loop takes each of its turns, so one that fails is enough.
        turns = [outcome for outcome in self._constraints.outcomes if outcome.op == TURN_OP]
        loops = replace(self._constraints, outcomes=turns)
        try:
            return self._for_all(negate(for_every_outcome(all_of(conditions), loops, self._before_data)))
        except OutOfTime:
            raise
        except Undecided:
            return negate(all_of(c for c in conditions if not mentions_outcome(c)))

    def predict(self, point: Point) -> Prediction:
        value = Evaluator(point)
        try:
            if not all(map(value, self.declared)):
                return Prediction("undeclared")
            for failing in self.failing:
                if value(failing.sizes):
                    status: Status = "fails" if value(self.fails_for_all_data) else "depends"
                    return Prediction(status, failing.requirement, _reason(failing.requirement, value))
            if all(map(value, self.works)):
                return Prediction("works")
            gaps = (
                g for g in self._constraints.gaps if not mentions_outcome(g.condition) and value(g.condition)
            )
            return Prediction("unknown", None, next((gap.reason for gap in gaps), _ON_DATA))
        except (LimitError, Undecided) as error:
            return Prediction("unknown", None, str(error))


_ON_DATA = "it rests on the data, in a way that is not known"


def _reason(requirement: Requirement, value: Evaluator) -> str:
    # A size that the data decides stays a name.
    parts = [str(p) if any(v.role != "dim" for v in variables_of(p)) else p for p in requirement.message]
    return filled(tuple(parts), value)
