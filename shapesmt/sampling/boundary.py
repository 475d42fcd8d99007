"""The sizes at which something changes: the ends of the ranges, and both sides of each edge and branch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from shapesmt.analysis.outcomes import mentions_outcome
from shapesmt.errors import LimitError
from shapesmt.sampling.prediction import Outlook
from shapesmt.sampling.space import Point, Space, lowest
from shapesmt.sampling.values import Values
from shapesmt.spec.constraints import Constraints
from shapesmt.terms import Bool, Formula, Var, evaluate, negate, term_of, variables_of, walk
from shapesmt.terms.logic import CHOICES, arms

# From formulas to the declared sizes that satisfy them; None if none is found.
Subset = Callable[[Sequence[Bool]], Space | None]
_MAX_BRANCHES = 200
# A range without a maximum has no upper end, and a size this large comes only from the lack of one.
_ENDLESS = 1 << 60


def boundary_points(constraints: Constraints, outlook: Outlook, subset: Subset) -> Iterator[Point]:
    for point in _points(constraints, outlook, subset):
        if all(size < _ENDLESS for size in point.values()):
            yield point


def _points(constraints: Constraints, outlook: Outlook, subset: Subset) -> Iterator[Point]:
    dims = [dim.var for dim in constraints.dims.values()]
    declared, valid = subset([]), subset(outlook.works)
    if declared is None:
        return
    for whole in filter(None, (declared, valid)):
        yield from _corners(whole, dims)
        yield from _inside_corners(whole, dims)
    for variable in dims:
        for size in range(len(variable.labels)) or (0, 1):
            has_size = term_of(variable) == size
            if space := subset([*outlook.works, has_size]) or subset([has_size]):
                yield space.member(lowest)
                # A size of 1 hides many a fault unless the other sizes differ from it.
                yield _at(space, dict.fromkeys(dims, 2))
    for failing in outlook.failing:
        yield from _both_sides(failing.holds, [failing.reached], subset)
    yield from (point for part in outlook.works for point in _both_sides(part, [], subset, outlook.works))
    for branch in branches(constraints, outlook):
        yield from _both_sides(branch, [], subset, outlook.works)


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


def _both_sides(
    edge: Bool, reached: list[Bool], subset: Subset, preferred: Sequence[Bool] = ()
) -> Iterator[Point]:
    """The ends of each side, and the pairs of neighbours that the edge runs between."""
    around = isinstance(edge, Formula) and subset(reached)
    if not around:
        return
    dims = variables_of(edge)
    for side in (edge, negate(edge)):
        space = (preferred and subset([*reached, *preferred, side])) or subset([*reached, side])
        if not space:
            continue
        yield space.member(lowest)
        for corner in _corners(space, dims):
            for other in _neighbours(around, corner, dims):
                with suppress(LimitError):
                    if not evaluate(side, other):
                        yield from (corner, other)


def _neighbours(space: Space, point: Point, dims: Sequence[Var]) -> Iterator[Point]:
    for variable in dims:
        yield space.near(point | {variable: point[variable] - 1})
        yield space.near(point | {variable: point[variable] + 1}, above=variable)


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
