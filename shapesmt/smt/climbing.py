"""Whether a rising polynomial reaches a limit while the sum of its variables stays bounded.

The smallest counterexample of a memory budget, such as `b*c*(h + 2)*(w // 2) < 2**31`, asks this. The top is
so flat that intervals would have to visit nearly each point of it; a bound from the slopes does not.
"""

from collections.abc import Sequence
from fractions import Fraction
from math import lcm, prod
from typing import Any

from shapesmt.smt.budget import Deadline, Undecided
from shapesmt.smt.problem import Problem
from shapesmt.smt.products import budgets
from shapesmt.terms import Atom, Int, Term, Var, evaluate
from shapesmt.terms.evaluation import compile_test, compile_values
from shapesmt.terms.polynomial import expand, from_coefficients, without

_MAX_BOXES = 60_000
_MAX_VARIABLES = 6
_MAX_EXPANSION = 1024


def _is_rising(subject: Atom) -> bool:
    """A variable, or a positive sum of variables over a constant."""
    if subject.op != "//" or not isinstance(subject.args[1], int):
        return isinstance(subject, Var)
    x = subject.args[0]
    return x.depth == 1 and not x.nonlinear and all(coefficient > 0 for _, coefficient in x.items)


def _envelope(term: Term, lowest: dict[Var, int]) -> Term | None:
    """A multiple of the term without its floors, over each variable's distance from its lowest value.

    It is never below that multiple of the term, and only its constant can be negative. None if that fails.
    """
    if not all(map(_is_rising, term.args)):
        return None
    if sum(prod(len(a.variables) + 1 for a in monomial) for monomial, _ in term.items) > _MAX_EXPANSION:
        return None
    shifted = from_coefficients(expand(term, lambda a: {(a,): 1, (): evaluate(a, lowest)}))
    if not isinstance(shifted, Term) or any(coefficient < 0 for _, coefficient in shifted.items):
        return None

    def unfloored(subject: Atom) -> dict[Any, Any]:
        if isinstance(subject, Var):
            return {(subject,): 1}
        x, divisor = subject.args
        return {m: Fraction(c, divisor) for m, c in [*x.items, ((), evaluate(x, lowest) % divisor)]}

    parts = expand(shifted, unfloored)
    scale = lcm(*(coefficient.denominator for coefficient in parts.values()))
    envelope = from_coefficients({monomial: int(c * scale) for monomial, c in parts.items()})
    return envelope if isinstance(envelope, Term) else None


def _slope(term: Term, variable: Var) -> Int:
    return from_coefficients(
        {rest: c * m.count(variable) for m, c in term.items if (rest := without(m, (variable,))) is not None}
    )


class Climb:
    """Branch and bound. The envelope only rules boxes out; a solution is tested against all formulas."""

    def __init__(self, problem: Problem, envelope: Term, lowest: dict[Var, int], spare: int) -> None:
        self._lowest, self._spare = lowest, spare
        self._widths = [int(min(problem.box[v][1] - low, spare)) for v, low in lowest.items()]
        self._height = compile_values([envelope], list(lowest))
        self._slopes = compile_values([_slope(envelope, v) for v in lowest], list(lowest))
        self._holds = compile_test(problem.formulas, list(lowest))

    @staticmethod
    def of(problem: Problem) -> Climb | None:
        for variables, limit in budgets(problem):
            if len(variables) == len(problem.box) <= _MAX_VARIABLES:
                lowest = {v: int(problem.box[v][0]) for v in variables}
                spare = limit - sum(lowest.values())
                for formula in problem.formulas:
                    is_goal = formula.op == ">=" and formula.nonlinear and spare >= 0
                    envelope = _envelope(formula.args[0], lowest) if is_goal else None
                    if envelope is not None:
                        return Climb(problem, envelope, lowest, spare)
        return None

    def _summit(self, low: Sequence[int], high: Sequence[int]) -> tuple[int, list[int]]:
        """A bound on the envelope in the box and within the budget, and the point where that is likely.

        With no negative coefficient, what the tangent at the centre misses is greatest at the top corner.
        """
        [bound], point, excess = self._height(high), list(high), sum(high) - self._spare
        slopes = self._slopes([(a + b) // 2 for a, b in zip(low, high, strict=True)])
        for i in sorted(range(len(point)), key=slopes.__getitem__):
            if excess <= 0:
                break
            cut = min(excess, high[i] - low[i])
            point[i] -= cut
            bound -= cut * slopes[i]
            excess -= cut
        return bound, point

    def search(self, deadline: Deadline) -> dict[Var, int] | None:
        pending = [([0] * len(self._widths), self._widths)]
        for visited in range(_MAX_BOXES):
            if not pending:
                return None
            if visited % 1024 == 0:
                deadline.remaining()
            low, high = pending.pop()
            if (left := self._spare - sum(low)) < 0:
                continue
            widths = [min(b - a, left) for a, b in zip(low, high, strict=True)]
            high = [a + width for a, width in zip(low, widths, strict=True)]
            bound, point = self._summit(low, high)
            if bound < 0:
                continue
            if self._holds(sizes := [*map(sum, zip(point, self._lowest.values(), strict=True))]):
                return dict(zip(self._lowest, sizes, strict=True))
            if widest := max(widths):
                i = widths.index(widest)
                middle = low[i] + widest // 2
                halves = [
                    (low, [*high[:i], middle, *high[i + 1 :]]),
                    ([*low[:i], middle + 1, *low[i + 1 :]], high),
                ]
                pending += halves if point[i] > middle else halves[::-1]
        raise Undecided("the arithmetic is too hard for the solver")
