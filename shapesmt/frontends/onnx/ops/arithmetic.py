"""Elementwise arithmetic. These ops also compute with sizes."""

import operator
from functools import partial
from math import inf
from typing import Any

from shapesmt.frontends.onnx import floats
from shapesmt.frontends.onnx.contents import as_torch, check_divisor
from shapesmt.frontends.onnx.element_types import INTEGER_LIMITS
from shapesmt.frontends.onnx.elementwise import Compute, elementwise, for_dtype
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import ANY_SPAN, Holds, Span, Tensor, span_of
from shapesmt.spec.tracing import require, simplified
from shapesmt.terms import Int, both, either, floordiv, maximum, minimum, product, select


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
        return elementwise((a, b), for_dtype(a.dtype, on_integers, on_floats), holds)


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
    compute = for_dtype(a.dtype, lambda x, y: x - y * divide(x, y), None)
    return elementwise((a, b), compute, as_torch("fmod" if fmod else "remainder", operands=2))


@op("Pow")
def power(a: Tensor, b: Tensor) -> Tensor:
    def compute(x: Any, exponent: Any) -> Any:
        if isinstance(exponent, float) and exponent == 0.5 and a.dtype in floats.PRECISION:
            root = floats.square_root(x, a.dtype)
            return None if isinstance(root, float) and not root.is_integer() else root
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


@op("Sum Mean")
def sum_of(*xs: Tensor) -> Tensor:
    return elementwise(xs, None)


def _signed(name: str, on_integers: Compute, torch_name: str, span: Span = ANY_SPAN) -> None:
    @op(name)
    def signed(x: Tensor) -> Tensor:
        compute = for_dtype(
            x.dtype, lambda n: simplified(on_integers(n)), partial(floats.by_sign, on_integers)
        )
        return elementwise((x,), compute, as_torch(torch_name), span=span)


_signed("Neg", operator.neg, "neg")
_signed("Abs", lambda n: select(n >= 0, n, -n), "abs", (0, inf))
_signed("Relu", lambda n: maximum(n, 0), "relu", (0, inf))


@op("Sign")
def sign(x: Tensor) -> Tensor:
    compute = for_dtype(x.dtype, lambda n: minimum(maximum(n, -1), 1), None)
    return elementwise((x,), compute, as_torch("sign"), span=(-1, 1))


def _rounding(name: str) -> None:
    @op(name)
    def rounding(x: Tensor) -> Tensor:
        compute = for_dtype(x.dtype, None, partial(floats.rounded, mode=name.lower()))
        low, high = (floats.rounded(float(end), name.lower()) for end in span_of(x))
        assert isinstance(low, float) and isinstance(high, float)
        return elementwise((x,), compute, span=(low, high))


for _name in ("Floor", "Ceil", "Round"):
    _rounding(_name)


@op("Sqrt")
def square_root(x: Tensor) -> Tensor:
    return elementwise((x,), for_dtype(x.dtype, None, partial(floats.square_root, dtype=x.dtype)))


@op("Reciprocal")
def reciprocal(x: Tensor) -> Tensor:
    return elementwise((x,), for_dtype(x.dtype, None, partial(floats.combined, "/", 1.0, dtype=x.dtype)))
