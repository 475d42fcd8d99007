"""A set of sizes, given by formulas, and the questions that can be asked of it."""

from collections.abc import Iterable
from math import gcd

from shapesmt.analysis.result import Progression
from shapesmt.smt import Solution, Solver
from shapesmt.smt.problem import connected, flatten, tighten
from shapesmt.terms import (
    MAX_SIZE,
    Bool,
    Formula,
    Int,
    Node,
    Var,
    conjuncts,
    evaluate,
    negate,
    term_of,
    total,
    variables_of,
)


class Region:
    """Most questions touch a few dims, so they get only the formulas that are linked to those.

    That is exact as long as the rest can hold, which is to say that the region is not empty.
    """

    def __init__(self, solver: Solver, formulas: Iterable[Bool]) -> None:
        self.solver = solver
        self.formulas: list[Bool] = []
        self._mentions: dict[Var, list[int]] = {}
        self.add(*formulas)

    def add(self, *formulas: Bool) -> None:
        for part in (part for formula in formulas for part in conjuncts(formula)):
            for variable in part.variables if isinstance(part, Formula) else ():
                self._mentions.setdefault(variable, []).append(len(self.formulas))
            self.formulas.append(part)

    def where(self, *formulas: Bool) -> Region:
        return Region(self.solver, [*self.formulas, *formulas])

    def around(self, *subjects: object) -> list[Bool]:
        pending = variables_of(*subjects)
        seen, chosen = set(pending), set[int]()
        while pending:
            for index in self._mentions.get(pending.pop(), ()):
                formula = self.formulas[index]
                if index not in chosen and isinstance(formula, Node):
                    chosen.add(index)
                    pending += formula.variables - seen
                    seen |= formula.variables
        return [self.formulas[index] for index in sorted(chosen)]

    def is_empty(self) -> bool:
        return self.solver.find(self.formulas) is None

    def find(self, *formulas: Bool, quick: bool = False, capped: bool = True) -> Solution | None:
        return self.solver.find([*self.around(*formulas), *formulas], quick=quick, capped=capped)

    def implies(self, claim: Bool, *, quick: bool = False) -> bool:
        return self.find(negate(claim), quick=quick) is None

    def smallest(self, *formulas: Bool) -> Solution | None:
        """The point with the least sum of dims; ties go to the lesser tuple in name order."""
        parts = flatten([*self.formulas, *formulas])
        if parts is None or self.solver.find(parts) is None:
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
            for objective in objectives:
                point = self._least(fixed, objective, point)
                fixed.append(objective == evaluate(objective, point))
            self.solver.minima[key] = point
        return self.solver.minima[key]

    def _least(self, formulas: list[Bool], objective: Int, point: Solution) -> Solution:
        """Bounded searches that close in from both ends; Z3's own optimiser gives up on nonlinear queries."""
        problem = tighten(flatten(formulas) or [])
        assert problem is not None
        best = evaluate(objective, point)
        floor = int(max(problem.facts().bounds(objective)[0], min(-MAX_SIZE, best)))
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
        nearby = [*self.around(objective, *formulas), *formulas]
        point = self.solver.find(nearby)
        if point is None:
            return None
        point = dict.fromkeys(variables_of(objective), 0) | point
        return int(evaluate(objective, self._least(nearby, objective, point)))

    def progression(self, variable: Var, *, unbounded: bool) -> Progression:
        """The least value, the greatest, and the gcd of the differences. `unbounded`: has no maximum."""
        size = term_of(variable)
        low = self.least(size)
        assert low is not None
        high = None
        # Going past the implicit maximum shows that nothing else bounds the dim.
        if not unbounded or self.find(size > MAX_SIZE, capped=False) is None:
            high = -(self.least(-size) or 0)
        step = 0 if high is None else high - low
        while step != 1 and low != high:
            other = self.find((size - low) % step != 0 if step else size > low)
            if other is None:
                break
            step = gcd(step, other[variable] - low)
            # A near neighbour brings the step down at once, where a huge modulus would be slow.
            near = self.find(size > low, size <= low + 64, (size - low) % step != 0) if step > 64 else None
            step = gcd(step, near[variable] - low) if near else step
        return Progression(low, high, step or 1)
