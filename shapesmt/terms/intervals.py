"""Closed integer intervals. An end is an int, or an infinite float."""

from math import inf

Interval = tuple[float, float]

EVERYTHING: Interval = (-inf, inf)
# Python cannot mix inf with an int past 2**1024, so larger ends are widened.
_HUGE = 1 << 500


def _times(a: float, b: float) -> float:
    return a * b if a and b else 0


def _widened(low: float, high: float) -> Interval:
    if abs(low) <= _HUGE and abs(high) <= _HUGE:
        return low, high
    return (-inf if low < -_HUGE else min(low, _HUGE), inf if high > _HUGE else max(high, -_HUGE))


def product(a: Interval, b: Interval) -> Interval:
    if a[0] >= 0 and b[0] >= 0:
        return _widened(a[0] * b[0], _times(a[1], b[1]))
    corners = [_times(x, y) for x in a for y in b]
    return _widened(min(corners), max(corners))


def scaled(a: Interval, factor: int) -> Interval:
    if factor > 0:
        return _widened(a[0] * factor, a[1] * factor)
    return _widened(a[1] * factor, a[0] * factor) if factor else (0, 0)


def meet(a: Interval, b: Interval) -> Interval:
    return (a[0] if a[0] >= b[0] else b[0]), (a[1] if a[1] <= b[1] else b[1])


def hull(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1])


def floor_divide(a: float, positive: float) -> float:
    if a in (inf, -inf):
        return a
    if positive == inf:
        return 0 if a >= 0 else -1
    return a // positive


def unscaled(a: Interval, factor: int) -> Interval:
    """The integers whose product with `factor` lies in `a`."""
    low, high = a if factor > 0 else (-a[1], -a[0])
    if factor in (1, -1):
        return low, high
    return -floor_divide(-low, abs(factor)), floor_divide(high, abs(factor))


def quotient(a: Interval, b: Interval) -> Interval:
    """Encloses `a // b`, where a zero divisor gives 0."""
    corners: list[float] = [0] if b[0] <= 0 <= b[1] else []
    if b[1] >= 1:
        corners += [floor_divide(x, y) for x in a for y in (max(b[0], 1), b[1])]
    if b[0] <= -1:
        corners += [floor_divide(-x, y) for x in a for y in (max(-b[1], 1), -b[0])]
    return (min(corners), max(corners)) if corners else EVERYTHING


def of_operation(op: str, args: list[Interval]) -> Interval:
    """Encloses an integer operation, given its integer operands."""
    match op, args:
        case "//", [a, b]:
            return quotient(a, b)
        case "%", [_, b] if b[0] > 0:
            return 0, b[1] - 1
        case "min", [a, b]:
            return min(a[0], b[0]), min(a[1], b[1])
        case "max", [a, b]:
            return max(a[0], b[0]), max(a[1], b[1])
        case "if", [a, b]:
            return hull(a, b)
        case "**", [a, _] if a[0] >= 0:
            return min(a[0], 1), inf
        case "&", [a, b] if a[0] >= 0 and b[0] >= 0:
            return 0, min(a[1], b[1])
        case "|" | "^", [a, b] if a[0] >= 0 and b[0] >= 0:
            return 0, a[1] + b[1]
    return EVERYTHING
