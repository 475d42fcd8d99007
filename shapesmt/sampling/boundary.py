"""The sizes at which something changes: the ends of the ranges, and both sides of each edge and branch."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import cycle, islice
from typing import NamedTuple, Protocol

from shapesmt.analysis.outcomes import mentions_outcome
from shapesmt.errors import LimitError
from shapesmt.sampling.choices import chooser
from shapesmt.sampling.prediction import Outlook
from shapesmt.sampling.space import Point, Space, lowest
from shapesmt.sampling.values import Values
from shapesmt.spec.constraints import Constraints
from shapesmt.terms import MAX_SIZE, Bool, Formula, Var, evaluate, negate, term_of, variables_of, walk
from shapesmt.terms.logic import CHOICES, arms

_MAX_BRANCHES = 200
# Sizes along the edges are added up to a count that the 100 examples of a Hypothesis test still cover.
_ENOUGH, _EDGE_DRAWS = 96, 24
# A range without a maximum has no upper end, and a size this large comes only from the lack of one.
_ENDLESS = 1 << 60


class Subset(Protocol):
    def __call__(self, formulas: Sequence[Bool], *, quick: bool = False) -> Space | None:
        """The declared sizes that satisfy these; None if none is found."""


class Boundary(NamedTuple):
    corners: list[Point]
    # Pairs of neighbours from between the ends of the edges.
    others: list[Point]


class _Side(NamedTuple):
    """One side of an edge, within the sizes `around` it."""

    holds: Bool
    space: Space
    around: Space

    def crossings(self, point: Point) -> Iterator[Point]:
        """The point and its neighbour, wherever the edge runs between them."""
        for variable in variables_of(self.holds):
            below = self.around.near(point | {variable: point[variable] - 1})
            above = self.around.near(point | {variable: point[variable] + 1}, above=variable)
            for other in (below, above):
                with suppress(LimitError):
                    if not evaluate(self.holds, other):
                        yield from (point, other)


def boundary_of(constraints: Constraints, outlook: Outlook, subset: Subset) -> Boundary:
    found: dict[frozenset[tuple[Var, int]], Point] = {}

    def add(points: Iterable[Point]) -> None:
        found.update({frozenset(p.items()): p for p in points if max(p.values(), default=0) < _ENDLESS})

    add(_range_ends(constraints, outlook, subset))
    sides = list(_sides(constraints, outlook, subset))
    for side in sides:
        add([side.space.member(lowest)])
        for corner in _corners(side.space, variables_of(side.holds)):
            add(side.crossings(corner))
    if not found and (declared := subset([])):
        return Boundary([declared.member(lowest)], [])
    corners, choose = len(found), chooser(random.Random(0))
    for side in islice(cycle(sides), _EDGE_DRAWS):
        if len(found) >= _ENOUGH:
            break
        point = side.space.draw(choose)
        for variable in variables_of(side.holds):
            for size in (point[variable], 0, MAX_SIZE):
                add(side.crossings(side.space.near(point | {variable: size})))
    points = list(found.values())
    return Boundary(points[:corners], points[corners : max(corners, _ENOUGH)])


def _range_ends(constraints: Constraints, outlook: Outlook, subset: Subset) -> Iterator[Point]:
    dims = [dim.var for dim in constraints.dims.values()]
    for formulas in dict.fromkeys([(), tuple(outlook.works)]):
        if whole := subset(formulas):
            corners = list(_corners(whole, dims))
            yield from (*corners, *_inside_corners(whole, dims))
            for dim in constraints.dims.values():
                for sign, end in ((-1, dim.extent.min), (1, dim.extent.max or MAX_SIZE)):
                    yield _furthest(corners, dim.var, sign, end, formulas, subset)
    for variable in dims:
        for size in range(len(variable.labels)) or (0, 1):
            has_size = term_of(variable) == size
            if space := subset([*outlook.works, has_size]) or subset([has_size]):
                yield space.member(lowest)
                # A size of 1 hides many a fault unless the other sizes differ from it.
                yield _at(space, dict.fromkeys(dims, 2))


def _furthest(
    known: Sequence[Point], variable: Var, sign: int, end: int, formulas: Sequence[Bool], subset: Subset
) -> Point:
    """Where a dim is least or greatest. That is not at a corner if the other dims must be large for it."""
    best, limit, is_first = max(known, key=lambda point: sign * point[variable]), sign * end, True
    while (reached := sign * best[variable]) < min(limit, _ENDLESS):
        goal = reached + 1 if is_first else (reached + limit + 1) // 2
        if space := subset([*formulas, sign * term_of(variable) >= goal], quick=True):
            best, is_first = _at(space, {variable: min(0, -sign)}), False
        else:
            limit = goal - 1
    return best


def _sides(constraints: Constraints, outlook: Outlook, subset: Subset) -> Iterator[_Side]:
    def both(edge: Bool, reached: list[Bool], preferred: list[Bool], *, quick: bool) -> Iterator[_Side]:
        if isinstance(edge, Formula) and (around := subset(reached)):
            for side in (edge, negate(edge)):
                within = [*reached, side]
                if space := subset([*preferred, *within], quick=quick) or subset(within, quick=quick):
                    yield _Side(side, space, around)

    for failing in outlook.failing:
        yield from both(failing.holds, [failing.reached], [], quick=False)
    # Many of a large model's branches are never taken, and it would be slow to prove that of each.
    for edge in (*outlook.works, *branches(constraints, outlook)):
        yield from both(edge, [], outlook.works, quick=True)


def _at(space: Space, positions: dict[Var, int]) -> Point:
    """Each dim at a position among its values. A negative one counts from the end, and the default is 0."""

    def pick(variable: Var, values: Values) -> int:
        position = positions.get(variable, 0)
        return min(position, values.count - 1) if position >= 0 else max(values.count + position, 0)

    return space.member(pick)


def _corners(space: Space, dims: Sequence[Var]) -> Iterator[Point]:
    yield space.member(lowest)
    yield _at(space, dict.fromkeys(dims, -1))
    for variable in dims:
        yield _at(space, {variable: -1})


def _inside_corners(space: Space, dims: Sequence[Var]) -> Iterator[Point]:
    """Next to the corners, where no two dims need be equal."""
    yield _at(space, {variable: i + 1 for i, variable in enumerate(dims)})
    for variable in dims:
        yield _at(space, {variable: 1})
        yield _at(space, {variable: -2})


def branches(constraints: Constraints, outlook: Outlook) -> list[Formula]:
    """Comparisons that choose a path or a size, and may go both ways. Each stands for its negation too."""
    found: dict[Formula, None] = {}
    for node in walk(_roots(constraints)):
        condition = arms(node)[0][0] if node.op in CHOICES else node  # type: ignore[arg-type]
        if isinstance(condition, Formula) and condition.op in (">=", "==", "!="):
            simple = not mentions_outcome(condition) and outlook.facts.simplify(condition)
            if isinstance(simple, Formula) and negate(simple) not in found:
                found[simple] = None
    return sorted(found, key=lambda formula: formula.weight)[:_MAX_BRANCHES]


def _roots(constraints: Constraints) -> Iterable[object]:
    for requirement in constraints.requirements:
        yield from (requirement.when, requirement.demand)
    for value in constraints.tensors.values():
        for path, x in value.arms:
            yield from (path, *x.shape)
    yield from (hazard.condition for hazard in constraints.hazards)
    yield from (end for outcome in constraints.outcomes for end in (outcome.lower, outcome.upper))
