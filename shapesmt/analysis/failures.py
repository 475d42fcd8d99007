"""Going through the requirements in order, to find those that can be the first to fail."""

from collections.abc import Iterator
from functools import partial

from shapesmt.analysis.chains import Chain, chains
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Finding, Labelled, Remark, Result, Sizes, filled, size_order, sizes_text
from shapesmt.smt import OutOfTime, Solution, Undecided
from shapesmt.spec.constraints import Constraints, Requirement
from shapesmt.spec.display import placement_text
from shapesmt.terms import Bool, Evaluator, Facts, Formula, Var, either, negate, term_of, total, variables_of

_MAX_REMARKS = 20
_FOR_OTHER_ANSWERS = 0.25


def at(constraints: Constraints, point: Solution) -> tuple[Sizes, Evaluator]:
    """The dims' values, and an evaluator. A variable that nothing constrains is 0."""
    whole = dict.fromkeys(constraints.variables(), 0) | point
    sizes = {name: Labelled.of(dim, whole[dim.var]) for name, dim in constraints.dims.items()}
    return sizes, Evaluator(whole)


def _chains_at(
    constraints: Constraints, requirement: Requirement, sizes: Sizes, data: Solution
) -> list[Chain]:
    """From the sizes that a finding has anyway, so that it need not keep a second copy of each dim."""
    point = {constraints.dims[name].var: int(size) for name, size in sizes.items()}
    return chains(constraints, requirement, Evaluator(point | data))


def _step_of(requirement: Requirement) -> object:
    """The same step on another path is the same finding, whichever dtypes its message names there."""
    if requirement.when is True:
        return requirement
    words = tuple(part for part in requirement.message if isinstance(part, str))
    return requirement.origin, words[:1] if any(v.labels for v in variables_of(requirement.when)) else words


class Failures:
    def __init__(self, constraints: Constraints, declared: Region, facts: Facts) -> None:
        self._constraints = constraints
        self._facts = facts
        # The sizes that pass the requirements so far.
        self._passing = declared.where()
        # The requirements that the earlier ones are not known to imply, simplified for the declared sizes.
        self.binding: list[tuple[Requirement, Bool]] = []
        self.is_complete = True
        # Whether the binding requirements are false only where something fails.
        self.is_exact = True

    def certain(self) -> Iterator[tuple[Requirement, Bool]]:
        """Each requirement, with a condition that is false only where it surely fails."""
        doubts: dict[int, list[Bool]] = {}
        for gap in self._constraints.gaps:
            if gap.trusted is not None and self._facts.simplify(gap.condition) is not False:
                doubts.setdefault(gap.trusted, []).append(gap.condition)
        doubted: Bool = False
        for i, requirement in enumerate(self._constraints.requirements):
            if i in doubts:
                doubted = either(doubted, *(gap for gap in doubts[i] if self._is_possible(gap)))
            yield requirement, either(requirement.condition, doubted)

    def _is_possible(self, gap: Bool) -> bool:
        try:
            return self._passing.find(gap, quick=True) is not None
        except Undecided:
            return True

    def search(self, result: Result, *, minimises: bool = True) -> None:
        findings: dict[object, Finding] = {}
        seen: set[Bool] = set()
        for requirement, original in self.certain():
            # Repeated layers repeat their requirements, and only the first can be the first to fail.
            condition = original in seen or self._facts.simplify(original)
            seen.add(original)
            try:
                witness = None if condition is True else self._witness(negate(condition))
                if witness is not None:
                    self._check_outcomes_can_occur(condition)
            except Undecided as error:
                self.is_complete = False
                if isinstance(error, OutOfTime):
                    raise
                if len(result.undecided) < _MAX_REMARKS:
                    result.undecided.append(
                        Remark(f"could not decide a requirement: {error}", requirement.origin)
                    )
            else:
                if witness is None:
                    result.requirements_held += 1
                    continue
                key = _step_of(requirement)
                is_rival = minimises and (key not in findings or self._may_beat(findings[key], condition))
                point = self._smallest(condition, witness, requirement, result) if is_rival else witness
                finding = self._finding(requirement, point)
                earlier = findings.setdefault(key, finding)
                if earlier is not finding:
                    findings[key] = min(earlier, finding, key=lambda f: size_order(f.counterexample))
                result.findings, result.verdict = list(findings.values()), "refuted"
            self.binding.append((requirement, condition))
            self._passing.add(condition)
            if condition is False:
                return

    def _check_outcomes_can_occur(self, condition: Bool) -> None:
        """The counts that matter are those in the condition, and those that limit one that matters."""
        outcomes, used = self._constraints.outcomes, set[Var]()
        bounds = {outcome.var: (outcome.lower, outcome.upper) for outcome in outcomes}
        pending = variables_of(condition)
        while pending:
            if (variable := pending.pop()) in bounds and variable not in used:
                used.add(variable)
                assumed = (a.condition for a in self._constraints.assumptions)
                ties = (c for c in assumed if isinstance(c, Formula) and variable in c.variables)
                pending += variables_of(*bounds[variable], *ties)
        for outcome in reversed(outcomes):
            if outcome.is_loose and outcome.var in used:
                self.is_exact = False
                place = f"line {outcome.origin.line}" if outcome.origin.line else f"`{outcome.origin.source}`"
                raise Undecided(f"it rests on a count from {place}, of which only bounds are known")

    def _witness(self, broken: Bool) -> Solution | None:
        if self._passing.find(broken) is None:
            return None
        return self._passing.member(broken)

    def _may_beat(self, earlier: Finding, condition: Bool) -> bool:
        """A step fails on many paths, and one question shows that most fail only at larger sizes."""
        linked = set(variables_of(condition, *self._passing.around(condition)))
        sizes = [
            term_of(dim.var) if dim.var in linked else int(self._facts.range_of(dim.var)[0])
            for dim in self._constraints.dims.values()
        ]
        is_small = total(sizes) <= sum(earlier.counterexample.values())
        try:
            return self._passing.find(negate(condition), is_small, quick=True) is not None
        except Undecided:
            return True

    def _smallest(
        self, condition: Bool, witness: Solution, requirement: Requirement, result: Result
    ) -> Solution:
        try:
            with self._passing.solver.deadline.sparing(_FOR_OTHER_ANSWERS):
                return self._passing.smallest(negate(condition)) or witness
        except Undecided as error:
            result.undecided.append(
                Remark(f"a smaller counterexample may exist: {error}", requirement.origin)
            )
            return witness

    def _finding(self, requirement: Requirement, point: Solution) -> Finding:
        sizes, value = at(self._constraints, point)
        # The replay uses the requirement as it was written, not as it was simplified.
        if value(requirement.condition):
            raise Undecided(
                f"the failure at {sizes_text(sizes)} did not survive a replay; please report this"
            )
        shapes = [
            (name, f"{x.dtype}{[value(size) for size in x.shape]}{placement_text(x)}")
            for name, x in requirement.operands
        ]
        used = variables_of(requirement.condition)
        outcomes = [
            Remark(f"when {outcome.op} gives size {value(outcome.var)}", outcome.origin)
            for outcome in self._constraints.outcomes
            if outcome.var in used
        ]
        data = {o.var: value(o.var) for o in self._constraints.outcomes}
        return Finding(
            requirement.origin,
            filled(requirement.message, value),
            sizes,
            shapes,
            outcomes,
            requirement.module,
            requirement,
            chains=partial(_chains_at, self._constraints, requirement, sizes, data),
        )

    def open_gaps(self, result: Result) -> list[Bool]:
        """The gaps that matter: those at sizes that are not known to fail anyway."""
        found: list[Bool] = []
        reported: set[tuple[object, str]] = set()
        if self._constraints.gaps and self._passing.is_empty():
            return found
        for gap in self._constraints.gaps:
            condition = not (gap.only_bars_proof and result.findings) and self._facts.simplify(gap.condition)
            point = (
                None if condition is False else self._witness(condition) and self._passing.smallest(condition)
            )
            if point is None:
                continue
            found.append(condition)
            if (gap.origin, gap.reason) not in reported and len(reported) < _MAX_REMARKS:
                reported.add((gap.origin, gap.reason))
                data = "for some data, " * any(v.role == "outcome" for v in variables_of(condition))
                result.first_in_doubt.append(sizes := at(self._constraints, point)[0])
                where = "" if condition is True else f" ({data}first at {sizes_text(sizes)})"
                result.undecided.append(Remark(gap.reason + where, gap.origin))
        return found
