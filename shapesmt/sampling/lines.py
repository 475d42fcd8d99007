"""Solving a formula for one dim, once the others have values.

The answer holds every solution, and may hold more: whoever takes a value from it must test that value.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import isqrt

from shapesmt.sampling.trends import linear, trend
from shapesmt.sampling.values import Runs, between, congruent, united
from shapesmt.terms import Facts, Formula, Int, Term, Var, same, term_of, variables_of
from shapesmt.terms.evaluation import compile_test, compile_values
from shapesmt.terms.polynomial import split_linear

# From the values of all dims, and a run of candidates for one of them, to those that are left.
Narrowing = Callable[[list[int], range], Runs]
# A formula with shared parts can be far larger as a tree, which is how it is followed here.
_MAX_WEIGHT = 2_000
# Divisors are found by trial.
_MAX_DIVIDEND = 1 << 34


def congruence(term: Term, variable: Var) -> tuple[Int, Int, Int] | None:
    """(slope, rest, modulus), if `term == 0` says that the modulus divides `slope*variable + rest`."""
    inner = [a for a in term.args if a is not variable and variable in a.variables]
    if len(inner) != 1 or variable not in term.args or not (split := split_linear(term, inner[0])):
        return None
    modulus, others = split
    line = linear(others, variable) if isinstance(others, Term) else None
    return None if line is None or variable in variables_of(modulus) else (*line, modulus)


def _dividend(term: Term, variable: Var) -> Int | None:
    """What the variable divides, if that is what `term == 0` says."""
    size = term_of(variable)
    for atom in term.args:
        if atom.op == "//" and same(atom.args[1], size) and variable not in variables_of(atom.args[0]):
            remainder = atom.args[0] - size * term_of(atom)
            if same(term, remainder) or same(term, -remainder):
                dividend: Int = atom.args[0]
                return dividend
    return None


class Line:
    def __init__(self, variables: Sequence[Var], variable: Var, facts: Facts) -> None:
        self._variables, self._variable, self._facts = variables, variable, facts

    def all_of(self, formulas: Sequence[Formula]) -> Narrowing:
        steps = [step for formula in formulas if (step := self._narrowing(formula))]

        def narrow(point: list[int], run: range) -> Runs:
            runs = [run]
            for step in steps:
                runs = [part for run in runs for part in step(point, run) if part]
                if len(runs) > 1:
                    runs = united(runs, run)
            return runs

        return narrow

    def _narrowing(self, formula: Formula) -> Narrowing | None:
        if self._variable not in formula.variables:
            holds = compile_test([formula], self._variables)
            return lambda point, run: [run] if holds(point) else []
        if formula.op not in ("and", "or"):
            return self._comparison(formula.op, formula.args[0])
        if formula.weight > _MAX_WEIGHT:
            return None
        if formula.op == "and":
            return self.all_of(formula.args)
        arms = [self.all_of([arm]) for arm in formula.args]
        return lambda point, run: united([part for arm in arms for part in arm(point, run)], run)

    def _comparison(self, op: str, term: Term) -> Narrowing | None:
        if line := linear(term, self._variable):
            parts = compile_values(line, self._variables)
            return lambda point, run: _solve_linear(op, run, *parts(point))
        if direction := trend(term, self._variable, self._facts):
            return self._by_bisection(op, term, direction)
        if op == "==" and (found := congruence(term, self._variable)):
            parts = compile_values(found, self._variables)
            return lambda point, run: _solve_congruence(run, *parts(point))
        if op == "==" and (multiple := _dividend(term, self._variable)) is not None:
            parts = compile_values([multiple], self._variables)
            return lambda point, run: _solve_division(run, *parts(point))
        return None

    def _by_bisection(self, op: str, term: Term, direction: int) -> Narrowing:
        value, place = compile_values([term], self._variables), self._variables.index(self._variable)

        def narrow(point: list[int], run: range) -> Runs:
            def rising(size: int) -> int:
                point[place] = size
                return direction * value(point)[0]

            def first(least: int) -> int:
                # Galloping, since an edge is seldom far out in a range that has no end.
                if rising(run[0]) >= least:
                    return 0
                low, high, end = 0, 16, len(run)
                while high < end and rising(run[high]) < least:
                    low, high = high, high * 16
                return bisect_left(run, least, low, min(high, end), key=rising)

            if op == ">=":
                return [run[first(0) :] if direction > 0 else run[: first(1)]]
            return [run[first(0) : first(1)]] if op == "==" else [run[: first(0)], run[first(1) :]]

        return narrow


def _solve_linear(op: str, run: range, slope: int, rest: int) -> Runs:
    if slope == 0:
        return [run] if (rest >= 0 if op == ">=" else (rest == 0) == (op == "==")) else []
    if op == ">=":
        return [between(run, -(rest // slope), None) if slope > 0 else between(run, None, rest // -slope)]
    root, remainder = divmod(-rest, slope)
    if remainder or root not in run:
        return [] if op == "==" else [run]
    if op == "==":
        return [between(run, root, root)]
    return [between(run, None, root - 1), between(run, root + 1, None)]


def _solve_congruence(run: range, slope: int, rest: int, modulus: int) -> Runs:
    return [congruent(run, slope, rest, modulus)] if modulus else _solve_linear("==", run, slope, rest)


def _solve_division(run: range, dividend: int) -> Runs:
    if not 0 < abs(dividend) <= _MAX_DIVIDEND:
        return [run]
    return [range(size, size + 1) for size in _divisors(abs(dividend)) if size in run]


@lru_cache(maxsize=256)
def _divisors(number: int) -> list[int]:
    small = [size for size in range(1, isqrt(number) + 1) if number % size == 0]
    return sorted({*small, *(number // size for size in small)})
