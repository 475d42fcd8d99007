"""Elementwise arithmetic, comparisons and logic. These ops also compute with sizes."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from math import inf, prod
from typing import Any

import numpy as np

from shapesmt.frontends.onnx import floats
from shapesmt.frontends.onnx.contents import as_torch, check_divisor
from shapesmt.frontends.onnx.element_types import INTEGER_LIMITS, wrapped
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import ANY_SPAN, Holds, Span, Tensor, is_listable, span_of
from shapesmt.rules.broadcasting import broadcast
from shapesmt.rules.ranges.table import described
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require, simplified
from shapesmt.terms import Bool, Int, both, either, floordiv, maximum, minimum, negate, product, select

# Gives None for an element that it cannot follow.
type Compute = Callable[..., Any]


def elementwise(
    operands: tuple[Tensor, ...],
    compute: Compute | None,
    holds: Holds | None = None,
    dtype: str | None = None,
    span: Span = ANY_SPAN,
) -> Tensor:
    shape, dtype = broadcast(*(x.shape for x in operands)), dtype or operands[0].dtype
    if compute and all(x.items is not None for x in operands) and is_listable(shape):
        items = tuple(map(compute, *(_stretched(x, shape) for x in operands), strict=True))
        if not any(item is None for item in items):
            return Tensor(
                shape, dtype, tuple(wrapped(n, dtype) for n in items) if dtype in INTEGER_LIMITS else items
            )
    return Tensor(shape, dtype, holds=holds, span=span)


def _stretched(x: Tensor, shape: Any) -> Any:
    assert x.items is not None
    if len(x.items) == 1:
        return x.items * prod(shape)
    return x.items if x.shape == shape else np.broadcast_to(x.array, shape).flat


def _for_dtype(dtype: str, on_integers: Compute | None, on_floats: Compute | None) -> Compute | None:
    return on_integers if dtype in INTEGER_LIMITS else on_floats if dtype in floats.PRECISION else None


def _truncated(a: Int, b: Int) -> Int:
    has_one_sign = simplified(either(both(a >= 0, b >= 0), both(a <= 0, b <= 0)))
    if has_one_sign is True:
        return floordiv(a, b, nonzero=True)
    return select(has_one_sign, floordiv(a, b, nonzero=True), -floordiv(-a, b, nonzero=True))


def _arithmetic(name: str, symbol: str, on_integers: Compute, holds: Holds) -> None:
    @op(name)
    def arithmetic(a: Tensor, b: Tensor) -> Tensor:
        if symbol == "/":
            _needs_divisor(a, b)
        on_floats = partial(floats.combined, symbol, dtype=a.dtype)
        return elementwise((a, b), _for_dtype(a.dtype, on_integers, on_floats), holds)


def _needs_divisor(a: Tensor, b: Tensor) -> None:
    if a.dtype in INTEGER_LIMITS:
        for item in b.items or ():
            require(simplified(item != 0), "{op} divides an integer by zero")
        if b.items is None:
            check_divisor(b)


_arithmetic("Add", "+", operator.add, as_torch("add", operands=2))
_arithmetic("Sub", "-", operator.sub, as_torch("sub", operands=2))
_arithmetic("Mul", "*", operator.mul, as_torch("mul", operands=2))
_arithmetic("Div", "/", _truncated, as_torch("div", operands=2, rounding_mode="trunc"))


@op("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int = 0, version: int) -> Tensor:
    require(bool(fmod) or a.dtype in INTEGER_LIMITS or version >= 28, "{op} needs fmod=1 for floats")
    _needs_divisor(a, b)
    divide = _truncated if fmod else partial(floordiv, nonzero=True)
    compute = _for_dtype(a.dtype, lambda x, y: x - y * divide(x, y), None)
    return elementwise((a, b), compute, as_torch("fmod" if fmod else "remainder", operands=2))


@op("Pow")
def power(a: Tensor, b: Tensor) -> Tensor:
    def compute(x: Any, exponent: Any) -> Any:
        if isinstance(exponent, float) and exponent == 0.5 and a.dtype in floats.PRECISION:
            root = floats.square_root(x, a.dtype)
            return root if isinstance(root, float) and root.is_integer() else None
        if not isinstance(exponent, int | float):
            return None
        if a.dtype in floats.PRECISION:
            return floats.combined("*", x, x, a.dtype) if exponent == 2 else None
        # Higher powers go through doubles.
        is_small = isinstance(x, int) and 0 <= exponent < 53 and abs(x) ** int(exponent) < 2**53
        return (
            product([x] * int(exponent)) if exponent in (2, 3) or (is_small and exponent % 1 == 0) else None
        )

    return elementwise((a, b), compute, as_torch("pow", operands=2) if a.dtype == b.dtype else None)


def _folded(torch_name: str, count: int) -> Holds:
    def holds(y: TensorType, operand: Callable[[int], TensorType]) -> TensorType:
        result = operand(0)
        for i in range(1, count):
            shape = broadcast(result.shape, operand(i).shape)
            found = described(torch_name, TensorType(shape, y.dtype), result, operand(i))
            if found is None:
                return y
            result = found
        return result

    return holds


def _extreme_float(is_greatest: bool, dtype: str, a: floats.Number, b: floats.Number) -> floats.Number:
    return floats.chosen(
        floats.compared(operator.ge if is_greatest else operator.le, a, b, dtype), a, b, dtype
    )


def _extreme(name: str, pick: Compute, torch_name: str) -> None:
    is_greatest = pick is maximum

    @op(name)
    def extreme(*xs: Tensor) -> Tensor:
        dtype = xs[0].dtype
        pair = _for_dtype(
            dtype, lambda a, b: simplified(pick(a, b)), partial(_extreme_float, is_greatest, dtype)
        )
        lows, highs = zip(*map(span_of, xs), strict=True)
        span = (max(lows), max(highs)) if is_greatest else (min(lows), min(highs))
        return elementwise(
            xs, pair and (lambda *items: reduce(pair, items)), _folded(torch_name, len(xs)), span=span
        )


_extreme("Max", maximum, "maximum")
_extreme("Min", minimum, "minimum")


@op("Clip")
def clip(
    x: Tensor, low: Tensor | None = None, high: Tensor | None = None, *, min: float = -inf, max: float = inf
) -> Tensor:
    limits = [limit for limit in (low, high) if limit is not None]
    for limit in limits:
        require(both(limit.ndim <= 1, limit.numel() == 1), "{op} needs scalar limits, got {}", limit.shape)
    lows, highs = span_of(low) if low else (min, min), span_of(high) if high else (max, max)
    span = _clipped(span_of(x), lows, highs)
    items = None
    if x.items is not None and all(limit.items for limit in limits) and (min, max) == (-inf, inf):
        items = x.items
        for end, is_low in ((low, True), (high, False)):
            pick = maximum if is_low else minimum
            pair = _for_dtype(x.dtype, pick, partial(_extreme_float, is_low, x.dtype))
            if end and end.items and pair:
                items = tuple(pair(item, end.items[0]) for item in items)
    if items is not None and not any(item is None for item in items):
        return Tensor(x.shape, x.dtype, items)

    def holds(y: TensorType, operand: Callable[[int], TensorType]) -> TensorType:
        return (
            described(
                "clamp", y, operand(0), operand(1) if has_low else None, operand(2) if has_high else None
            )
            or y
        )

    has_low, has_high = low is not None, high is not None
    return Tensor(x.shape, x.dtype, holds=holds, span=span)


def _clipped(span: Span, lows: Span, highs: Span) -> Span:
    return min(max(span[0], lows[0]), highs[0]), min(max(span[1], lows[1]), highs[1])


def _comparison(name: str, compare: Compute, torch_name: str) -> None:
    @op(name)
    def comparison(a: Tensor, b: Tensor) -> Tensor:
        compute = _for_dtype(
            a.dtype,
            lambda x, y: simplified(compare(x, y)),
            partial(floats.compared, compare, dtype=a.dtype),
        )
        if a.dtype == "bool":
            compute = lambda x, y: negate(_differ(x, y))  # noqa: E731
        holds = None if "float" in a.dtype else as_torch(torch_name, operands=2)
        return elementwise((a, b), compute, holds, "bool")


_comparison("Equal", operator.eq, "eq")
_comparison("Less", operator.lt, "lt")
_comparison("LessOrEqual", operator.le, "le")
_comparison("Greater", operator.gt, "gt")
_comparison("GreaterOrEqual", operator.ge, "ge")


def _differ(a: Bool, b: Bool) -> Bool:
    return either(both(a, negate(b)), both(negate(a), b))


def _concrete(compute: Compute) -> Compute:
    return lambda *items: compute(*items) if all(isinstance(item, int) for item in items) else None


def _plain(name: str, compute: Compute | None, torch_name: str, count: int = 2) -> None:
    holds = as_torch(torch_name, operands=count)
    op(name)(lambda *xs: elementwise(xs, compute, holds))


_plain("And", both, "logical_and")
_plain("Or", either, "logical_or")
_plain("Xor", _differ, "logical_xor")
_plain("Not", negate, "logical_not", 1)
_plain("BitwiseAnd", _concrete(operator.and_), "bitwise_and")
_plain("BitwiseOr", _concrete(operator.or_), "bitwise_or")
_plain("BitwiseXor", _concrete(operator.xor), "bitwise_xor")
_plain("BitwiseNot", lambda x: -1 - x, "bitwise_not", 1)


@op("BitShift")
def bit_shift(a: Tensor, b: Tensor, *, direction: str) -> Tensor:
    def compute(x: Int, bits: Int) -> Int | None:
        if not isinstance(bits, int) or not 0 <= bits < INTEGER_LIMITS[a.dtype][1].bit_length():
            return None
        return x * (1 << bits) if direction == "LEFT" else x // (1 << bits)

    require(direction in ("LEFT", "RIGHT"), "{op} has no direction {}", direction)
    return elementwise((a, b), compute)


@op("Sum Mean")
def sum_of(*xs: Tensor) -> Tensor:
    return elementwise(xs, None)


@op("Where")
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    def compute(holds: Bool, x: Any, y: Any) -> Any:
        if isinstance(holds, bool):
            return x if holds else y
        if a.dtype == "bool":
            return either(both(holds, x), both(negate(holds), y))
        return select(holds, x, y) if a.dtype in INTEGER_LIMITS else floats.chosen(holds, x, y, a.dtype)

    (a_low, a_high), (b_low, b_high) = span_of(a), span_of(b)
    span = min(a_low, b_low), max(a_high, b_high)
    return elementwise((condition, a, b), compute, as_torch("where", operands=3), a.dtype, span)


def _signed(name: str, on_integers: Compute, torch_name: str, span: Span = ANY_SPAN) -> None:
    @op(name)
    def signed(x: Tensor) -> Tensor:
        compute = _for_dtype(
            x.dtype, lambda n: simplified(on_integers(n)), partial(floats.by_sign, on_integers)
        )
        return elementwise((x,), compute, as_torch(torch_name), span=span)


_signed("Neg", operator.neg, "neg")
_signed("Abs", lambda n: select(n >= 0, n, -n), "abs", (0, inf))
_signed("Relu", lambda n: maximum(n, 0), "relu", (0, inf))


@op("Sign")
def sign(x: Tensor) -> Tensor:
    compute = _for_dtype(x.dtype, lambda n: minimum(maximum(n, -1), 1), None)
    return elementwise((x,), compute, as_torch("sign"), span=(-1, 1))


def _rounding(name: str) -> None:
    @op(name)
    def rounding(x: Tensor) -> Tensor:
        compute = _for_dtype(x.dtype, None, partial(floats.rounded, mode=name.lower()))
        low, high = (floats.rounded(float(end), name.lower()) for end in span_of(x))
        assert isinstance(low, float) and isinstance(high, float)
        return elementwise((x,), compute, span=(low, high))


for _name in ("Floor", "Ceil", "Round"):
    _rounding(_name)


@op("Sqrt")
def square_root(x: Tensor) -> Tensor:
    return elementwise((x,), _for_dtype(x.dtype, None, partial(floats.square_root, dtype=x.dtype)))


@op("Reciprocal")
def reciprocal(x: Tensor) -> Tensor:
    return elementwise((x,), _for_dtype(x.dtype, None, partial(floats.combined, "/", 1.0, dtype=x.dtype)))
