"""Doubles that depend on sizes. Nothing is reassociated, since that would change the rounding."""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from shapesmt.errors import SpecError
from shapesmt.terms.division import floordiv
from shapesmt.terms.evaluation import FLOAT_OPERATIONS, OPERATIONS
from shapesmt.terms.intervals import EVERYTHING, Interval
from shapesmt.terms.logic import both, select, within
from shapesmt.terms.nodes import Atom, Bool, Float, Node, Real, atom, intern
from shapesmt.terms.polynomial import Int, Term, checked, term_of

_EXACT = 1 << 53
# A constant such as 0.7 has 52 significant bits, so its products are hardly ever exact.
_SHORT = 1 << 24


def real(op: str, *args: Int | Float) -> Float:
    """`float` and `/` take integers; the other operations take doubles."""
    if any(isinstance(arg, float) and not math.isfinite(arg) for arg in args):
        raise SpecError("an infinite float can be compared, but not computed with")
    if not any(isinstance(arg, Node) for arg in args):
        return float(OPERATIONS[op](*args))
    return intern((op, args), lambda: Real(op, args))


def to_float(value: Int | Float) -> Float:
    return value if isinstance(value, float | Real) else real("float", value)


def rounded(mode: str, value: Int | Float) -> Int:
    if isinstance(value, int | Term):
        return value
    return term_of(atom(mode, value)) if isinstance(value, Real) else checked(OPERATIONS[mode](value))


def opaque(op: str, a: Int, b: Int) -> Int:
    """A power or a bitwise operation, which has no normal form."""
    return (
        checked(OPERATIONS[op](a, b))
        if isinstance(a, int) and isinstance(b, int)
        else term_of(atom(op, a, b))
    )


class _Fraction(NamedTuple):
    numerator: Int
    denominator: Int
    exact_if: Bool


def _dyadic(value: Float) -> _Fraction | None:
    """The double as a fraction over a power of two, with the condition that no step rounds."""
    if not isinstance(value, Real):
        numerator, denominator = value.as_integer_ratio()
        return _Fraction(numerator, denominator, True) if max(abs(numerator), denominator) < _SHORT else None
    if value.op == "float":
        return _Fraction(value.args[0], 1, within(value.args[0], -_EXACT, _EXACT))
    if value.op in ("/", "f/"):
        ratio = _ratio(value) if value.depth <= 16 else None
        if ratio is None or (isinstance(ratio.denominator, int) and ratio.denominator.bit_count() == 1):
            return ratio if ratio and (ratio.denominator > 0) is True else None
        # Any other quotient is exact where it is whole, as `h*w / 7 / 7` is for whole windows.
        whole = floordiv(ratio.numerator, ratio.denominator)
        return _Fraction(whole, 1, both(ratio.exact_if, whole * ratio.denominator == ratio.numerator))
    if value.op not in ("f+", "f-", "f*") or value.depth > 16:
        return None
    a, b = map(_dyadic, value.args)
    if a is None or b is None:
        return None
    if value.op == "f*":
        top = a.numerator * b.numerator
    else:
        top = a.numerator * b.denominator + (1 if value.op == "f+" else -1) * b.numerator * a.denominator
    return _Fraction(
        top, a.denominator * b.denominator, both(a.exact_if, b.exact_if, within(top, -_EXACT, _EXACT))
    )


def _ratio(division: Real) -> _Fraction | None:
    """A division before it is rounded. Below 2**52, its error is too small to reach an integer or a half."""
    a, b = (_Fraction(arg, 1, True) if division.op == "/" else _dyadic(arg) for arg in division.args)
    if a is None or b is None:
        return None
    top, bottom = a.numerator * b.denominator, b.numerator * a.denominator
    small = both(within(top, 1 - _EXACT // 2, _EXACT // 2 - 1), within(bottom, -(_EXACT**4), _EXACT**4))
    return _Fraction(top, bottom, both(a.exact_if, b.exact_if, small))


def exact_form(rounding: Atom) -> tuple[Bool, Int] | None:
    """(condition, term): where the condition holds, this integer term equals the rounded double."""
    value = rounding.args[0]
    fraction = _ratio(value) if value.op in ("/", "f/") else _dyadic(value)
    if fraction is None:
        return None
    top, bottom, condition = fraction
    floor, ceil = floordiv(top, bottom), -floordiv(-top, bottom)
    if rounding.op == "round":
        up = floordiv(2 * top + bottom, 2 * bottom)
        tie = 2 * top + bottom == 2 * bottom * up
        return condition, select(tie, up - up % 2, up)
    return condition, {"floor": floor, "ceil": ceil, "trunc": select(top * bottom >= 0, floor, ceil)}[
        rounding.op
    ]


def enclose_rounding(rounding: Atom, bounds: Callable[[Int], Interval]) -> Interval:
    low, high = _enclose(rounding.args[0], bounds)
    to_int = OPERATIONS[rounding.op]
    return (to_int(low) if abs(low) < 1e100 else -math.inf, to_int(high) if abs(high) < 1e100 else math.inf)


def _enclose(value: Int | Float, bounds: Callable[[Int], Interval]) -> Interval:
    """Correct rounding is monotone, so these operations take their extremes at the corners."""
    if not isinstance(value, Real):
        return bounds(value) if isinstance(value, Term) else (value, value)
    if value.op in ("f**", "log2", "log", "fround") or value.weight > 1000:
        return EVERYTHING
    operands = [_enclose(arg, bounds) for arg in value.args]
    if value.op in ("/", "f/") and operands[1][0] <= 0 <= operands[1][1]:
        return EVERYTHING
    if value.op == "sqrt":
        operands = [(max(operands[0][0], 0), max(operands[0][1], 0))]
    try:
        corners = [FLOAT_OPERATIONS[value.op](*corner) for corner in product(*operands)]
    except OverflowError:
        return EVERYTHING
    return EVERYTHING if any(map(math.isnan, corners)) else (min(corners), max(corners))
