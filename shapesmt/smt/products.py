"""The greatest product of sizes that have a bounded sum.

Finding the smallest counterexample of `b*h*s*d < 2**31` asks this again and again, and neither Z3 nor
intervals can see that the best split is an even one.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import permutations
from math import inf, prod

from shapesmt.smt.problem import Problem
from shapesmt.terms import Term, Var, product, term_of, walk

_MAX_FACTORS = 8


def budgets(problem: Problem) -> Iterator[tuple[list[Var], int]]:
    """(variables, limit) for each formula that bounds a plain sum of variables from above."""
    for formula in problem.formulas:
        if formula.op in (">=", "==") and not formula.nonlinear:
            term = formula.args[0] if formula.op == ">=" else -formula.args[0]
            if all(c == -1 and isinstance(m[0], Var) and problem.box[m[0]][0] >= 0 for m, c in term.items):
                yield list(term.args), term.constant


def greatest_products(problem: Problem) -> Iterator[tuple[Term, int, dict[Var, int]]]:
    """(monomial, its greatest value, a point that gives it) for the monomials within a bounded sum."""
    monomials = {m: None for node in walk(problem.formulas) if isinstance(node, Term) for m, _ in node.items}
    for variables, limit in budgets(problem):
        for monomial in monomials:
            powers = Counter(factor for factor in monomial if isinstance(factor, Var) and factor in variables)
            if powers.total() == len(monomial) and 1 < len(powers) <= _MAX_FACTORS:
                spare = limit - sum(int(problem.box[v][0]) for v in variables if v not in powers)
                if point := _best_split(powers, spare, problem):
                    term = product(map(term_of, monomial))
                    assert isinstance(term, Term)
                    yield term, prod(point[v] ** power for v, power in powers.items()), point


def _best_split(powers: Counter[Var], limit: int, problem: Problem) -> dict[Var, int] | None:
    """The logarithm of the product is a sum of concave parts, so a split is the best there is once no
    single unit can be moved with a gain. Larger moves come first only to get there quickly."""
    low = {v: max(int(problem.box[v][0]), 1) for v in powers}
    high = {v: limit if problem.box[v][1] == inf else int(problem.box[v][1]) for v in powers}
    if sum(low.values()) > limit or any(low[v] > high[v] for v in powers):
        return None
    point = dict(low)
    for v in powers:
        point[v] = min(high[v], point[v] + limit - sum(point.values()))
    step = 1 << limit.bit_length()
    while step:
        for a, b in permutations(powers, 2):
            more, less = point[a] + step, point[b] - step
            if more <= high[a] and less >= low[b]:
                before = point[a] ** powers[a] * point[b] ** powers[b]
                if more ** powers[a] * less ** powers[b] > before:
                    point[a], point[b] = more, less
                    break
        else:
            step //= 2
    return point
