"""Trying points one by one. Over a whole finite box that is a proof, and exact for doubles too."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product
from math import inf, lcm, prod

from shapesmt.smt.budget import Deadline
from shapesmt.smt.problem import Problem
from shapesmt.terms import Bool, Formula, Var, substitute, term_of, walk
from shapesmt.terms.evaluation import compile_test
from shapesmt.terms.intervals import Interval

_BATCH = 4096
_COUNTABLE = 20_000_000


def nearest_zero(interval: Interval) -> int:
    return int(min(max(0, interval[0]), interval[1]))


def solutions(problem: Problem, deadline: Deadline) -> Iterator[tuple[int, ...]]:
    """Every solution in a finite box, as values in the box's order."""
    test = compile_test(problem.formulas, list(problem.box))
    points = product(*(range(int(low), int(high) + 1) for low, high in problem.box.values()))
    while batch := list(islice(points, _BATCH)):
        deadline.remaining()
        yield from filter(test, batch)


def count_solutions(problem: Problem, deadline: Deadline) -> int | None:
    if any(high - low == inf for low, high in problem.box.values()):
        return None
    total, free = 1, dict(problem.box)
    for part in problem.parts():
        count = _count_part(part, deadline)
        if count is None:
            return None
        total *= count
        free = {v: interval for v, interval in free.items() if v not in part.box}
    return total * prod(int(high - low + 1) for low, high in free.values())


def _count_part(problem: Problem, deadline: Deadline) -> int | None:
    def count(part: Problem) -> int:
        return sum(1 for _ in solutions(part, deadline))

    if problem.volume * problem.weight <= _COUNTABLE:
        return count(problem)
    (variable, (low, high)), *others = problem.box.items()
    period = period_of(problem.formulas, variable)
    if others or period is None or period * problem.weight > _COUNTABLE:
        return None
    whole, rest = divmod(int(high - low + 1), period)
    in_period, in_rest = (
        count(Problem({variable: (low, low + n - 1)}, problem.formulas)) for n in (period, rest)
    )
    return whole * in_period + in_rest


def period_of(formulas: Sequence[Formula], variable: Var) -> int | None:
    """A step by which the variable can move and give back the very same formulas, in normal form."""
    period = lcm(*divisors(formulas))
    moved = {variable: term_of(variable) + period}
    return period if all(substitute(formula, moved) is formula for formula in formulas) else None


def divisors(formulas: Iterable[Bool]) -> list[int]:
    """The constants that the formulas divide by."""
    return sorted({n.args[1] for n in walk(formulas) if n.op == "//" and isinstance(n.args[1], int)})


def corner(problem: Problem, points: int) -> Problem:
    """The part of the box that is nearest to zero and has about this many points."""
    box: dict[Var, Interval] = {}
    by_width = sorted(problem.box.items(), key=lambda item: item[1][1] - item[1][0])
    for done, (variable, (low, high)) in enumerate(by_width):
        side = max(1, int(points ** (1 / (len(by_width) - done))))
        start = nearest_zero((low, high))
        start = int(max(start - side // 2, low)) if low < 0 else start
        box[variable] = (start, min(start + side - 1, high))
        points //= int(box[variable][1] - start + 1)
    return Problem({v: box[v] for v in problem.box}, problem.formulas)
