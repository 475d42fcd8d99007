"""Floats that are computed from sizes, as in `floor(float32(h) * 0.7)`, and the integers that they give.

A number is a Python float, a Ratio, or None if it is not followed.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from shapesmt.spec.tracing import simplified, unknown_if
from shapesmt.terms import Bool, Int, any_of, both, floordiv, maximum, negate, same, select, within
from shapesmt.terms.floats import real, to_float
from shapesmt.terms.floats import rounded as rounded_double

# The significant bits.
PRECISION = {"float32": 24, "float64": 53}
# A constant with more digits than this, such as 0.7, is taken as a simple fraction with an error.
_SHORT = 1 << 12
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_ROUNDINGS: dict[str, Callable[[float], int]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "round": round,
}


@dataclass(frozen=True)
class Ratio:
    """`top / bottom` with a positive bottom, at the sizes where it is `valid`.

    It is exact, or else it is `top / bottom * (1 + error)`, rounded once to `bits` bits.
    """

    top: Int
    bottom: Int
    valid: Bool
    bits: int
    error: Fraction | None = None


type Number = float | Ratio | None


def _stored(value: float, dtype: str) -> float:
    with np.errstate(over="ignore"):
        return float(np.dtype(dtype).type(value))


def _fits(top: Int, bits: int) -> Bool:
    return simplified(within(top, -(1 << bits), 1 << bits))


def of_integer(value: Int, dtype: str) -> Number:
    if isinstance(value, int):
        return float(np.array(value).astype(dtype))
    return Ratio(value, 1, _fits(value, PRECISION[dtype]), PRECISION[dtype])


def converted(x: Number, dtype: str) -> Number:
    if not isinstance(x, Ratio):
        return None if x is None else _stored(x, dtype)
    bits = PRECISION[dtype]
    if x.error is not None:
        return x if bits >= x.bits else None
    return Ratio(x.top, x.bottom, x.valid if bits >= x.bits else both(x.valid, _fits(x.top, bits)), bits)


def _exact(x: Number, bits: int) -> Ratio | None:
    if isinstance(x, Ratio):
        if x.error is None or x.error:
            return None if x.error else replace(x, bits=bits)
        # A quotient is exact where it is whole, as `h * w / 7 / 7` is for whole windows.
        whole = floordiv(x.top, x.bottom, nonzero=True)
        return Ratio(whole, 1, both(x.valid, simplified(whole * x.bottom == x.top)), bits)
    return Ratio(*x.as_integer_ratio(), True, bits) if x is not None and math.isfinite(x) else None


def _is_long(x: Number) -> bool:
    return isinstance(x, float) and 0 < x < 2**31 and min(x.as_integer_ratio()) >= _SHORT


def _fills(x: Number, bits: int) -> bool:
    """Whether a constant has so many digits that it would give exact results only with the smallest sizes."""
    return isinstance(x, float) and min(map(abs, x.as_integer_ratio())) >= _SHORT << (bits - 24)


def _scaled(x: Ratio | None, factor: Fraction) -> Ratio | None:
    simple = factor.limit_denominator(_SHORT)
    if x is None or not simple or abs(error := factor / simple - 1) > Fraction(1, 1 << x.bits):
        return None
    top = x.top * simple.numerator
    valid = both(x.valid, simplified(within(top, 0, 1 << (x.bits - 2))))
    return Ratio(top, x.bottom * simple.denominator, valid, x.bits, error)


def combined(symbol: str, first: Number, second: Number, dtype: str) -> Number:
    """One of `+ - * /`, in this dtype."""
    bits = PRECISION[dtype]
    if isinstance(first, float) and isinstance(second, float):
        is_defined = symbol != "/" or second != 0
        return _stored(_OPERATIONS[symbol](first, second), dtype) if is_defined else None
    if symbol == "*" and _is_long(first):
        first, second = second, first
    if symbol in "*/" and isinstance(second, float) and _is_long(second):
        factor = Fraction(second) ** (1 if symbol == "*" else -1)
        if scaled := _scaled(_exact(first, bits), factor):
            return scaled
    a, b = _exact(first, bits), _exact(second, bits)
    if a is None or b is None or _fills(first, bits) or _fills(second, bits):
        return None
    valid = both(a.valid, b.valid)
    if symbol == "/":
        sign = -1 if isinstance(b.top, int) and b.top < 0 else 1
        top, bottom = sign * a.top * b.bottom, sign * b.top * a.bottom
        if same(bottom, 0):
            return None
        is_exact = isinstance(bottom, int) and bottom.bit_count() == 1
        # With such a top, the rounding is too small to reach an integer or a half.
        valid = both(valid, simplified(bottom > 0), _fits(top, bits if is_exact else bits - 1))
        return Ratio(top, bottom, valid, bits, None if is_exact else Fraction(0))
    if symbol == "*":
        top, bottom = a.top * b.top, a.bottom * b.bottom
        powers_of_two = [x.top for x in (a, b) if isinstance(x.top, int) and abs(x.top).bit_count() == 1]
        return Ratio(top, bottom, valid if powers_of_two else both(valid, _fits(top, bits)), bits)
    left, right, common = _over_one_bottom(a, b)
    top = _OPERATIONS[symbol](left, right)
    return Ratio(top, common, both(valid, _fits(top, bits)), bits)


def _over_one_bottom(a: Ratio, b: Ratio) -> tuple[Int, Int, int]:
    """The bottom of an exact ratio is a power of two."""
    assert isinstance(a.bottom, int) and isinstance(b.bottom, int)
    common = max(a.bottom, b.bottom)
    return a.top * (common // a.bottom), b.top * (common // b.bottom), common


def _misses(whole: Int, x: Ratio) -> Bool:
    """Whether the error, on a result that should be `whole`, outlasts the rounding."""
    assert x.error
    spans = []
    for power in (Fraction(2) ** e for e in range(-1, x.bits - 1)):
        first = math.floor(power / (1 << x.bits) / abs(x.error)) + 1
        if x.error < 0:
            low, high = max(first, math.floor(power) + 1), int(2 * power)
        else:
            low, high = max(first, math.ceil(power)), int(2 * power) - 1
        spans += [(low, high)] * (low <= high)
    return any_of(within(whole, low, high) for low, high in spans)


def _integer(x: Ratio, mode: str) -> Int:
    if mode == "round":
        up = floordiv(2 * x.top + x.bottom, 2 * x.bottom, nonzero=True)
        even = up - up % 2
        # Doubling changes no digit, so a half is missed where its double would be.
        at_half = select(simplified(_misses(2 * up - 1, x)), up - (x.error < 0), even) if x.error else even
        return select(2 * x.top + x.bottom == 2 * x.bottom * up, at_half, up)
    floor = floordiv(x.top, x.bottom, nonzero=True)
    ceil = -floordiv(-x.top, x.bottom, nonzero=True)
    if x.error:
        missed = select(simplified(both(floor * x.bottom == x.top, _misses(floor, x))), 1, 0)
        floor, ceil = (floor - missed, ceil) if x.error < 0 else (floor, ceil + missed)
    return {"floor": floor, "ceil": ceil}.get(mode, select(simplified(x.top >= 0), floor, ceil))


def rounded(x: Number, mode: str) -> Number:
    """Still a float. `mode` is floor, ceil, round or trunc."""
    if not isinstance(x, Ratio):
        return float(_ROUNDINGS[mode](x)) if x is not None and math.isfinite(x) else x
    # A half lies twice as near as an integer does.
    is_clear = not (mode == "round" and x.error) or _fits(x.top, x.bits - 3)
    return Ratio(_integer(x, mode), 1, both(x.valid, is_clear), x.bits)


def _rely_on(x: Ratio) -> None:
    reason = f"{{op}} takes a size through a float of {x.bits} bits, which may round it"
    unknown_if(negate(x.valid), reason)


def to_integer(x: Number, mode: str = "trunc") -> Int | None:
    x = rounded(x, mode)
    if not isinstance(x, Ratio):
        return int(x) if x is not None and abs(x) < 2**63 else None
    _rely_on(x)
    return x.top


def compared(compare: Callable[[Any, Any], Bool], first: Number, second: Number, dtype: str) -> Bool | None:
    if isinstance(first, float) and isinstance(second, float):
        return compare(first, second)
    if any(isinstance(x, Ratio) and x.error is not None for x in (first, second)):
        return None
    a, b = _exact(first, PRECISION[dtype]), _exact(second, PRECISION[dtype])
    if a is None or b is None:
        return None
    _rely_on(a)
    _rely_on(b)
    return compare(a.top * b.bottom, b.top * a.bottom)


def square_root(x: Number, dtype: str) -> Number:
    """The root of a size is stood for by the nearest odd quarter, unless it is whole. Both round alike."""
    if isinstance(x, float):
        return _stored(math.sqrt(x), dtype) if x >= 0 else None
    bits = PRECISION[dtype]
    if (size := _exact(x, bits)) is None or not same(size.bottom, 1):
        return None
    root = rounded_double("floor", real("sqrt", to_float(maximum(size.top, 0))))
    rest = size.top - root * root
    valid = both(size.valid, simplified(within(size.top, 0, 1 << (bits - 4))))
    return Ratio(4 * root + select(rest == 0, 0, select(rest <= root, 1, 3)), 4, valid, bits, Fraction(0))


def chosen(condition: Bool | None, first: Number, second: Number, dtype: str) -> Number:
    if condition is None or isinstance(condition, bool):
        return None if condition is None else first if condition else second
    a, b = (_exact(x, PRECISION[dtype]) for x in (first, second))
    if a is None or b is None:
        return None
    left, right, common = _over_one_bottom(a, b)
    return Ratio(select(condition, left, right), common, both(a.valid, b.valid), a.bits)


def by_sign(function: Any, x: Number) -> Number:
    """For a function, such as `abs`, that commutes with scaling and rounding."""
    if isinstance(x, Ratio):
        return None if x.error else replace(x, top=function(x.top))
    if x is None or not math.isfinite(x):
        return None
    top, bottom = x.as_integer_ratio()
    return float(function(top) / bottom)
