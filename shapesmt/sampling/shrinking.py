"""Making a failing case smaller, without leaving its set."""

from collections.abc import Callable

from shapesmt.sampling.space import Point, Space, lowest
from shapesmt.terms import Var

# So many of a dim's lowest values are tried one by one, since a fault need not last as a size grows.
_SCANNED = 8


def shrink(space: Space, start: Point, still_fails: Callable[[Point], bool]) -> Point:
    dims, best = sorted(start, key=lambda v: v.name), start
    passed: set[tuple[int, ...]] = set()

    def order(point: Point) -> tuple[int, ...]:
        return sum(point.values()), *(point[v] for v in dims)

    def improves(point: Point) -> bool:
        nonlocal best
        if order(point) >= order(best) or order(point) in passed:
            return False
        if still_fails(point):
            best = point
            return True
        passed.add(order(point))
        return False

    def lower(moved: list[Var]) -> None:
        def to(size: int) -> Point:
            return space.near(best | dict.fromkeys(moved, size), above=moved[0])

        low = 0
        for _ in range(_SCANNED):
            point = to(low)
            if improves(point) or point[moved[0]] >= best[moved[0]]:
                return
            low = max(low, point[moved[0]]) + 1
        high = best[moved[0]]
        while low < high:
            middle = min((low + high) // 2, 4 * low)
            if improves(space.near(best | dict.fromkeys(moved, middle))):
                high = min(middle, best[moved[0]])
            else:
                low = middle + 1

    before = None
    improves(space.member(lowest))
    while before != best:
        before = best
        for variable in dims:
            lower([variable])
            # A fault may need two sizes to stay equal.
            equal = [v for v in dims if best[v] == best[variable]]
            if len(equal) > 1 and equal[0] is variable:
                lower(equal)
    return best
