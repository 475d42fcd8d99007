"""Ranges of numbers."""

import math
from dataclasses import replace

from shapesmt.rules.arguments import at_least, needs_dtype, needs_rank, storable
from shapesmt.rules.elements import integer_in
from shapesmt.rules.families.factories import empty, needs_fill_value
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number, Scalar, compare, number, to_integer
from shapesmt.spec.dtypes import (
    COMPLEX,
    DEFAULT,
    INTEGER_RANGES,
    INTEGERS,
    LARGEST_FLOATS,
    REALS,
    category,
    dtype_named,
    real_of,
)
from shapesmt.spec.tensor import TensorType, Values
from shapesmt.spec.tracing import branch, may_fail_if, require, unknown, unknown_if
from shapesmt.terms import Int, Real, Term, both, ceildiv, maximum, negate, within
from shapesmt.terms.floats import real, to_float

Bound = Scalar | TensorType
End = Scalar | complex | TensorType


def _read(bound: Bound) -> Number:
    if not isinstance(bound, TensorType):
        return number(bound)
    if bound.ndim or bound.dtype not in INTEGERS:
        unknown("{op} has a rule for a tensor as a bound only if it is a 0-dim integer")
    return integer_in(bound)


def _simplest(value: Number) -> Number:
    """A whole float as an integer, which keeps the length of a range linear."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value.args[0] if isinstance(value, Real) and value.op == "float" else value


@rule(is_factory=True, unread=("bounds", "start", "end", "step"))
def arange(
    *bounds: Bound,
    start: Bound | None = None,
    end: Bound | None = None,
    step: Bound | None = None,
    dtype: str | None = None,
) -> TensorType:
    named = [(name, n) for name, n in (("start", start), ("end", end), ("step", step)) if n is not None]
    names = ("end",) if len(bounds) == 1 and not named else ("start", "end", "step")
    given = dict([*zip(names, bounds, strict=False), *named])
    is_known_form = given.keys() == {"end"} or given.keys() >= {"start", "end"}
    is_each_once = len(given) == len(bounds) + len(named)
    require(is_known_form and is_each_once, "{op} takes an end alone, or a start, an end and perhaps a step")
    numbers = [_read(given.get(name, default)) for name, default in (("start", 0), ("end", 0), ("step", 1))]
    is_whole = all(isinstance(n, int | Term) for n in numbers)
    return _range(*map(_simplest, numbers), dtype=dtype_named(dtype or ("int64" if is_whole else DEFAULT)))


def _range(start: Number, end: Number, step: Number, *, dtype: str) -> TensorType:
    needs_dtype(dtype, REALS)
    for bound in (start, end):
        require(not isinstance(bound, float) or math.isfinite(bound), "{op} needs finite bounds")
    if isinstance(step, float) and not math.isfinite(step):
        unknown("{op} has no rule for an infinite step")
    require(compare("!=", step, 0), "{op} needs a step other than 0")
    sign = 1 if branch(compare(">", step, 0)) else -1
    is_reachable = compare(">=" if sign > 0 else "<=", end, start)
    require(is_reachable, "{op} cannot go from {} to {} in steps of {}", start, end, step)
    if dtype == "int64":
        # For this dtype alone, torch drops the fractions before it counts.
        start, end, step = (to_integer("trunc", n) for n in (start, end, step))
        require(step != 0, "{op} in int64 needs a step of at least 1, either way")
    if not (isinstance(start, int | Term) and isinstance(end, int | Term) and isinstance(step, int | Term)):
        span = (
            to_float(end)
            if isinstance(start, int) and start == 0
            else real("f-", to_float(end), to_float(start))
        )
        return TensorType((to_integer("ceil", real("f/", span, to_float(step))),), dtype)
    count = ceildiv(sign * (end - start), sign * step)
    low, high = (start, start + (count - 1) * step)[::sign]
    if dtype == "int32":
        fits = both(*(within(n, *INTEGER_RANGES[dtype]) for n in (start, end)))
        unknown_if(negate(fits), "{op} may overflow int32")
    result = TensorType((count,), dtype)
    return replace(result, values=Values(low, high)) if dtype in ("int32", "int64") else result


def _spaced(start: End, end: End, steps: Int, dtype: str | None) -> TensorType:
    """With fewer than two steps torch runs no kernel, and checks less."""
    at_least(0, "steps", steps)
    is_complex = False
    for value in (start, end):
        if isinstance(value, TensorType):
            needs_rank(value, 0, name="ends")
            unknown_if(value.requires_grad, "{op} has no rule for ends that require grad")
        is_complex |= (
            category(value.dtype) == 3 if isinstance(value, TensorType) else isinstance(value, complex)
        )
    result = empty(steps, dtype=dtype or ("complex64" if is_complex else DEFAULT))
    require(
        not is_complex or result.dtype in COMPLEX, "{op} cannot store complex numbers in {}", result.dtype
    )
    require(result.dtype != "bool" or steps < 2, "{op} does not support bool")
    for value in (start, end):
        if not isinstance(value, TensorType):
            storable(value, result.dtype, unless=steps < 2)
    return result


@rule(is_factory=True, unread=("start", "end"))
def linspace(start: End, end: End, steps: Int, *, dtype: str | None = None) -> TensorType:
    result = _spaced(start, end, steps, dtype)
    if not isinstance(start, TensorType):
        needs_fill_value(start, result.dtype, 1, unless=steps != 1)
    return result


@rule(is_factory=True, unread=("start", "end"))
def logspace(start: End, end: End, steps: Int, base: float = 10.0, *, dtype: str | None = None) -> TensorType:
    result = _spaced(start, end, steps, dtype)
    if isinstance(start, TensorType) and start.values is None:
        return result
    if isinstance(start, int | float) and base > 0 and abs(start * math.log2(base)) < 1000:
        needs_fill_value(float(base) ** start, result.dtype, 1, unless=steps != 1)
    else:
        is_small = isinstance(start, Term) and within(start, 0, _largest_exponent(base, result.dtype))
        may_fail_if(both(steps == 1, negate(is_small)), "the only element of {op} may overflow its dtype")
    return result


def _largest_exponent(base: float, dtype: str) -> int | None:
    """Up to it, powers of the base are sure to fit."""
    if base < 0 or not math.isfinite(base):
        return 0
    if base <= 1 or dtype == "bool":
        return None
    largest = INTEGER_RANGES[dtype][1] if dtype in INTEGER_RANGES else LARGEST_FLOATS[real_of(dtype)]
    return math.floor(0.999 * math.log(largest, base))


def _lower_count(rows: Int, columns: Int, offset: Int) -> Int:
    """How many elements lie on or below a diagonal: a triangle, less the parts outside the matrix."""

    def triangle(side: Int) -> Int:
        side = maximum(side, 0)
        return side * (side + 1)

    side = rows + offset
    return (triangle(side) - triangle(offset) - triangle(side - columns) + triangle(offset - columns)) // 2


def _positions(rows: Int, columns: Int, count: Int, dtype: str | None) -> TensorType:
    at_least(0, "each size", rows, columns)
    needs_dtype(dtype := dtype_named(dtype or "int64"), ("int32", "int64"))
    return TensorType((2, count), dtype, values=Values(0, maximum(rows, columns) - 1, attained=False))


@rule(is_factory=True)
def tril_indices(row: Int, col: Int, offset: Int = 0, *, dtype: str | None = None) -> TensorType:
    return _positions(row, col, _lower_count(row, col, offset), dtype)


@rule(is_factory=True)
def triu_indices(row: Int, col: Int, offset: Int = 0, *, dtype: str | None = None) -> TensorType:
    return _positions(row, col, _lower_count(col, row, -offset), dtype)
