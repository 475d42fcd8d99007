"""A set of sizes, given by formulas, and the questions that can be asked of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from shapesmt.analysis.result import Progression
from shapesmt.analysis.survey import Survey
from shapesmt.smt import Solution, Solver
from shapesmt.smt.problem import Problem, connected, flatten
from shapesmt.terms import (
    MAX_SIZE,
    Bool,
    Formula,
    Int,
    Var,
    conjuncts,
    evaluate,
    negate,
    term_of,
    total,
    variables_of,
)


@dataclass
class _KeptPoint:
    """A point of the region, except in the variables that are linked to newer formulas."""

    values: Solution = field(default_factory=dict)
    stale: set[Var] = field(default_factory=set)
    formulas_seen: int = 0


class Region:
    """Most questions touch a few dims, so they get only the formulas that are linked to those.

    That is exact as long as the rest can hold, which is to say that the region is not empty.
    """

    def __init__(self, solver: Solver, formulas: Iterable[Bool]) -> None:
        self.solver = solver
        self.formulas: list[Bool] = []
        self._mentions: dict[Var, list[int]] = {}
        self._links: dict[Var, set[frozenset[Var]]] = {}
        self._is_false = False
        self._member, self._minimum = _KeptPoint(), _KeptPoint()
        self._surveys: dict[Var, Survey] = {}
        self.add(*formulas)

    def add(self, *formulas: Bool) -> None:
        for part in (part for formula in formulas for part in conjuncts(formula)):
            variables = part.variables if isinstance(part, Formula) else frozenset()
            for variable in variables:
                self._mentions.setdefault(variable, []).append(len(self.formulas))
                if len(variables) > 1:
                    self._links.setdefault(variable, set()).add(variables)
            self.formulas.append(part)
            self._is_false |= part is False
        self._surveys.clear()

    def where(self, *formulas: Bool) -> Region:
        return Region(self.solver, [*self.formulas, *formulas])

    def around(self, *subjects: object) -> list[Bool]:
        pending = variables_of(*subjects) if self.formulas else []
        seen, chosen, linked = set(pending), set[int](), set[frozenset[Var]]()
        while pending:
            variable = pending.pop()
            chosen.update(self._mentions.get(variable, ()))
            for variables in self._links.get(variable, ()):
                if variables not in linked:
                    linked.add(variables)
                    pending += variables - seen
                    seen |= variables
        return [self.formulas[index] for index in sorted(chosen)]

    def is_empty(self) -> bool:
        return self.member() is None

    def find(self, *formulas: Bool, quick: bool = False, capped: bool = True) -> Solution | None:
        return self.solver.find([*self.around(*formulas), *formulas], quick=quick, capped=capped)

    def implies(self, claim: Bool, *, quick: bool = False) -> bool:
        return self.find(negate(claim), quick=quick) is None

    def smallest(self, *formulas: Bool) -> Solution | None:
        """The point with the least sum of dims; ties go to the lesser tuple in name order."""
        return self._whole_point(formulas, self._minimum, self._smallest_of)

    def member(self, *formulas: Bool) -> Solution | None:
        """Like `find`, but a value for each of the region's variables. The region may be empty."""
        return self._whole_point(formulas, self._member, self.solver.find)

    def _whole_point(
        self, formulas: Iterable[Bool], kept: _KeptPoint, solve: Callable[[list[Formula]], Solution | None]
    ) -> Solution | None:
        """Solves only what the formulas are linked to, and what has been added since the last time."""
        kept.stale.update(variables_of(*self.formulas[kept.formulas_seen :]))
        kept.formulas_seen = len(self.formulas)
        touched = set(variables_of(*self.around(*formulas), *formulas))
        parts = flatten([not self._is_false, *self.around(*kept.stale, *formulas), *formulas])
        found = None if parts is None else solve(parts)
        if found is None:
            return None
        kept.values |= {v: size for v, size in found.items() if v not in touched}
        kept.stale &= touched
        return kept.values | found

    def _smallest_of(self, parts: list[Formula]) -> Solution | None:
        if self.solver.find(parts) is None:
            return None
        point: Solution = {}
        for group in connected(parts):
            point |= self._smallest_connected(group)
        return point

    def _smallest_connected(self, group: list[Formula]) -> Solution:
        key = frozenset(group)
        if key not in self.solver.minima:
            variables, fixed = variables_of(*group), list[Bool](group)
            dims = [term_of(v) for v in variables if v.role == "dim"]
            # Outcomes are made least as well, so that no part of a report is left to Z3's choice.
            objectives = [total(dims), *dims[:-1], *(term_of(v) for v in variables if v.role != "dim")]
            point = self.solver.find(group)
            assert point is not None
            facts = self._narrowed(group).facts()
            for objective in objectives:
                if evaluate(objective, point) > facts.bounds(objective)[0]:
                    point = self._least(fixed, objective, point)
                fixed.append(objective == evaluate(objective, point))
            self.solver.minima[key] = point
        return self.solver.minima[key]

    def _narrowed(self, formulas: Iterable[Bool]) -> Problem:
        """The formulas must have a solution."""
        problem = self.solver.narrowed(formulas)
        assert problem is not None
        return problem

    def _least(self, formulas: list[Bool], objective: Int, point: Solution) -> Solution:
        """Bounded searches that close in from both ends; Z3's own optimiser gives up on nonlinear queries."""
        best = evaluate(objective, point)
        floor = int(max(self._narrowed(formulas).facts().bounds(objective)[0], min(-MAX_SIZE, best)))
        stride, from_below = 1, True
        while floor < best:
            middle = (floor + best - 1) // 2
            limit = min(floor + stride - 1, middle) if from_below else max(best - stride, middle)
            found = self.solver.find([*formulas, objective <= limit])
            if found is None:
                floor = limit + 1
            else:
                point = point | found
                best = evaluate(objective, point)
            stride, from_below = stride if from_below else 4 * stride, not from_below
        return point

    def least(self, objective: Int, *formulas: Bool) -> int | None:
        point = self._least_point(objective, *formulas)
        return None if point is None else int(evaluate(objective, point))

    def _least_point(self, objective: Int, *formulas: Bool) -> Solution | None:
        nearby = [*self.around(objective, *formulas), *formulas]
        point = self.solver.find(nearby)
        if point is None:
            return None
        return self._least(nearby, objective, dict.fromkeys(variables_of(objective), 0) | point)

    def _survey(self, variable: Var) -> Survey:
        if variable not in self._surveys:
            problem = self._narrowed(self.around(variable))
            survey = Survey(Problem({variable: variable.interval} | problem.box, problem.formulas))
            self._surveys |= dict.fromkeys([variable, *problem.box], survey)
        return self._surveys[variable]

    def progression(self, variable: Var, *, unbounded: bool) -> Progression:
        """The least value, the greatest, and the gcd of the differences. `unbounded`: has no maximum."""
        self.solver.deadline.remaining()  # the survey may answer without the solver
        size, survey = term_of(variable), self._survey(variable)
        floor, ceiling = survey.box[variable]

        def end(bound: float, objective: Int) -> int:
            if survey.reaches(variable, bound):
                return int(bound)
            point = self._least_point(objective)
            assert point is not None
            survey.add(point)
            return point[variable]

        low, high = end(floor, size), None
        # Going past the implicit maximum shows that nothing else bounds the dim.
        if not unbounded or ceiling <= MAX_SIZE or not self._passes_maximum(variable, survey):
            high = end(ceiling, -size)
        step = survey.step(variable)
        while step != 1 and low != high:
            other = self.find((size - low) % step != 0 if step else size > low)
            if other is None:
                break
            survey.add(other)
            step = survey.step(variable)
            # A near neighbour brings the step down at once, where a huge modulus would be slow.
            if step > 64 and (near := self.find(size > low, size <= low + 64, (size - low) % step != 0)):
                survey.add(near)
                step = survey.step(variable)
        return Progression(low, high, step or 1)

    def _passes_maximum(self, variable: Var, survey: Survey) -> bool:
        return variable in survey.endless or self.find(term_of(variable) > MAX_SIZE, capped=False) is not None
