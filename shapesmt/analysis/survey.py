"""Known points of a set of linked variables.

The ends and the step of one variable are often shown by points that were found for another, or that lie one
move from such a point. That spares a question to the solver, about all of the variables, for each of them.
"""

from collections import ChainMap, deque
from collections.abc import Iterable
from math import gcd, inf

from shapesmt.errors import LimitError
from shapesmt.smt import Solution
from shapesmt.smt.enumeration import nearest_zero
from shapesmt.smt.problem import Problem
from shapesmt.terms import MAX_SIZE, Evaluator, Formula, Point, Var

_KEPT_POINTS = 4


def _holds(formulas: Iterable[Formula], point: Point) -> bool:
    try:
        return all(Evaluator({v: point[v] for v in f.variables})(f) for f in formulas)
    except LimitError:
        return False


class Survey:
    def __init__(self, problem: Problem) -> None:
        self.box = problem.box
        self._mentions: dict[Var, list[Formula]] = {v: [] for v in self.box}
        for formula in problem.formulas:
            for variable in formula.variables:
                self._mentions[variable].append(formula)
        self._values: dict[Var, set[int]] = {v: set() for v in self.box}
        self._points: deque[Solution] = deque(maxlen=_KEPT_POINTS)
        lowest = {v: nearest_zero(interval) for v, interval in self.box.items()}
        highest = {v: max(low, MAX_SIZE + 1) if high == inf else high for v, (low, high) in self.box.items()}
        # The variables that are known to go past the implicit maximum.
        self.endless: set[Var] = set()
        for corner in (lowest, {v: int(size) for v, size in highest.items()}):
            if _holds(problem.formulas, corner):
                if beyond := [v for v, size in corner.items() if size > MAX_SIZE]:
                    self.endless.update(beyond)
                else:
                    self.add(corner)

    def add(self, point: Solution) -> None:
        """It must be a solution, within the implicit maximum."""
        self._points.appendleft(point)
        for variable, values in self._values.items():
            values.add(point[variable])

    def reaches(self, variable: Var, value: float) -> bool:
        """True only if the variable has this value at some solution."""
        return value in self._values[variable] or any(self._moves(p, variable, value) for p in self._points)

    def step(self, variable: Var) -> int:
        """The gcd of the differences of the values that are known, so a multiple of the true step."""
        any(self._moves(p, variable, p[variable] + move) for p in self._points for move in (1, -1))
        first, *others = self._values[variable]
        return gcd(*(value - first for value in others))

    def _moves(self, point: Solution, variable: Var, value: float) -> bool:
        """Whether the point stays a solution if only this variable changes."""
        low, high = self.box[variable]
        if not low <= value <= high or abs(value) > MAX_SIZE:
            return False
        if stays := _holds(self._mentions[variable], ChainMap({variable: int(value)}, point)):
            self._values[variable].add(int(value))
        return stays
