"""Dims that constrain each other, drawn one after another."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from shapesmt.errors import LimitError
from shapesmt.sampling.lines import Line
from shapesmt.sampling.projection import in_order
from shapesmt.sampling.values import Values, hull
from shapesmt.smt import Undecided
from shapesmt.smt.enumeration import period_of
from shapesmt.smt.problem import Problem
from shapesmt.terms import Facts, Formula, Var, variables_of
from shapesmt.terms.evaluation import compile_test

# Gives the position of the value to try first.
Pick = Callable[[Var, Values], int]
# How many values are tested in advance: of a dim by itself, and of one that depends on earlier dims.
_SIFTED_ONCE, _SIFTED = 4_096, 8
# How many values a search may try in all, and how many of those on each side of the one that was picked.
_TRIES, _NEIGHBOURS = 3_000, 40
_LISTING_TRIES = 50_000
# A search goes one call deeper for each dim.
_MAX_LINKED = 500


def _safe(test: Callable[[Sequence[int]], bool]) -> Callable[[Sequence[int]], bool]:
    def holds(point: Sequence[int]) -> bool:
        try:
            return test(point)
        except LimitError, OverflowError:
            return False

    return holds


def _own_values(variable: Var, span: range, formulas: list[Formula], facts: Facts) -> Sequence[int]:
    """At least the values that the formulas over this dim alone allow."""
    if not formulas:
        return span
    holds = _safe(compile_test(formulas, [variable]))
    try:
        runs = Line([variable], variable, facts).all_of(formulas)([0], span)
    except LimitError, OverflowError:
        runs = [span]
    if sum(map(len, runs)) <= _SIFTED_ONCE:
        return [value for value in Values(runs).listed() if holds((value,))]
    run = runs[0] if len(runs) == 1 else span
    periodic = [(f, period) for f in formulas if (period := period_of([f], variable))]
    for formula, period in periodic:
        if period // run.step <= _SIFTED_ONCE:
            test = _safe(compile_test([formula], [variable]))
            members = hull([value for value in run[: 2 * period] if test((value,))])
            run = range(members.start, run.stop, members.step) if len(members) > 1 else run
    return run


class _Level:
    """One dim, and its values for given values of the dims before it."""

    def __init__(
        self, order: list[Var], place: int, own: Sequence[int], formulas: list[Formula], facts: Facts
    ) -> None:
        self.variable = order[place]
        self.holds = _safe(compile_test(formulas, order))
        self._place, self._width, self._own = place, len(order), own
        self._axis = own if isinstance(own, range) else hull(own)
        self._narrow = Line(order, self.variable, facts).all_of(formulas)
        self._earlier = [order.index(v) for v in variables_of(*formulas) if v is not self.variable]
        self._values_at = lru_cache(maxsize=4096)(self._solve)

    def values(self, point: list[int]) -> Values:
        return self._values_at(*[point[i] for i in self._earlier])

    def _solve(self, *earlier: int) -> Values:
        if not earlier and not isinstance(self._own, range):
            runs: Sequence[Sequence[int]] = [self._own]
        else:
            runs = [self._axis]
        point = [0] * self._width
        for i, value in zip(self._earlier, earlier, strict=True):
            point[i] = value
        if earlier or isinstance(self._own, range):
            try:
                runs = self._narrow(point, self._axis)
            except LimitError, OverflowError:
                runs = [self._axis]
        values = Values(runs, self._axis.step)
        if values.count > (_SIFTED if earlier else _SIFTED_ONCE):
            return values
        kept = []
        for point[self._place] in values.listed():
            if self.holds(point):
                kept.append(point[self._place])
        whole = hull(kept)
        return Values([whole if len(whole) == len(kept) else kept] if kept else [], self._axis.step)


class Group:
    """Each dim is solved for, given those before it. A value that leads nowhere gives way to a neighbour."""

    def __init__(self, spans: dict[Var, range], formulas: Sequence[Formula]) -> None:
        if len(spans) > _MAX_LINKED:
            raise LimitError(f"drawing more than {_MAX_LINKED} dims that limit each other is past the limit")
        facts = Problem({v: (span[0], span[-1]) for v, span in spans.items()}, ()).facts()
        own = {
            v: _own_values(v, span, [f for f in formulas if f.variables == {v}], facts)
            for v, span in spans.items()
        }
        axes = {v: values if isinstance(values, range) else hull(values) for v, values in own.items()}
        ordered = in_order(axes, list(formulas), facts) if all(axes.values()) else []
        self.variables = [v for v, _ in ordered] or list(spans)
        self._levels = [
            _Level(self.variables, i, own[v], needs, facts) for i, (v, needs) in enumerate(ordered)
        ]

    def search(self, pick: Pick) -> list[int] | None:
        """Values for `variables` that satisfy every formula, or None if the search gives up."""
        levels, point, tries = self._levels, [0] * len(self._levels), _TRIES

        def descend(place: int) -> bool:
            nonlocal tries
            level = levels[place]
            values = level.values(point)
            if not values.count:
                return False
            for position in _outwards(pick(level.variable, values), values.count, is_first=not place):
                tries -= 1
                if tries < 0:
                    break
                point[place] = values[position]
                if level.holds(point) and (place + 1 == len(levels) or descend(place + 1)):
                    return True
            return False

        return point if levels and descend(0) else None

    def members(self, patience: int = _LISTING_TRIES) -> Iterator[tuple[int, ...]]:
        """All of them, in order. Raises Undecided if they lie too far apart."""
        levels, point, tries = self._levels, [0] * len(self._levels), 0

        def descend(place: int) -> Iterator[tuple[int, ...]]:
            nonlocal tries
            if place == len(levels):
                tries = 0
                yield tuple(point)
                return
            values, before = levels[place].values(point), None
            for position in range(values.count):
                tries += 1
                if tries > patience:
                    raise Undecided("the sizes lie too far apart to list them")
                point[place] = size = values[position]
                if size != before and levels[place].holds(point):
                    yield from descend(place + 1)
                before = size

        return descend(0) if levels else iter(())


def _outwards(start: int, count: int, *, is_first: bool) -> Iterator[int]:
    """Positions around the start: each of the nearest, and then ever fewer."""
    yield start
    distance, near = 1, _NEIGHBOURS * (8 if is_first else 1)
    while distance <= max(start, count - 1 - start):
        if distance <= start:
            yield start - distance
        if start + distance < count:
            yield start + distance
        distance += 1 if distance < near else distance // 2 + 1
