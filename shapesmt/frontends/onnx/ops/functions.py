"""Elementwise functions whose values are not followed, and conversions."""

import operator
from math import inf
from typing import Any

from shapesmt.frontends.onnx import floats
from shapesmt.frontends.onnx.arguments import axis_in
from shapesmt.frontends.onnx.contents import as_torch, cast_from_floats
from shapesmt.frontends.onnx.element_types import CODES, INTEGER_LIMITS, name_of
from shapesmt.frontends.onnx.elementwise import elementwise
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import ANY_SPAN, Holds, Plain, Tensor, like, span_of
from shapesmt.rules.broadcasting import broadcast
from shapesmt.spec.tracing import may_fail_if, require, simplified, unknown_if
from shapesmt.terms import Int, negate, select, within


@op("Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Expm1 Log Log1p Sin Sinh Tan Tanh")
@op("Celu Elu Gelu HardSwish LeakyRelu Mish Selu Shrink Softsign Swish ThresholdedRelu")
def unary(x: Tensor) -> Tensor:
    return like(x)


@op("Exp Softplus")
def nonnegative(x: Tensor) -> Tensor:
    return Tensor(x.shape, x.dtype, span=(0, inf))


@op("Sigmoid HardSigmoid")
def squashed(x: Tensor) -> Tensor:
    # onnxruntime's Sigmoid is an approximation, which can round to just above 1.
    return Tensor(x.shape, x.dtype, span=(0, 1 + 2**-20))


@op("Softmax LogSoftmax Hardmax")
def softmax(x: Tensor, *, axis: int | None = None, version: int) -> Tensor:
    axis_in((-1 if version >= 13 else 1) if axis is None else axis, x.ndim)
    return like(x)


@op("IsNaN IsInf RegexFullMatch")
def predicate(x: Tensor) -> Tensor:
    return like(x, dtype="bool")


@op("PRelu StringConcat")
def binary(a: Tensor, b: Tensor) -> Tensor:
    return like(a, broadcast(a.shape, b.shape))


@op("Identity")
def identity(x: Plain) -> Plain:
    return x


@op("Dropout")
def dropout(
    x: Tensor, ratio: Tensor | None = None, is_training: Tensor | None = None, *, version: int
) -> Any:
    for given, name in ((ratio, "ratio"), (is_training, "training_mode")):
        require(given is None or not given.ndim, "{op} needs a scalar as its {}", name)
    if ratio and ratio.items and isinstance(share := ratio.items[0], float):
        require(0 <= share < 1, "{op} needs a ratio from 0 to below 1, got {}", share)
    mask = Tensor(x.shape, "bool" if version >= 10 else x.dtype, source="unknown")
    return like(x), mask


@op("Cast")
def cast(x: Tensor, *, to: int) -> Tensor:
    return _converted(x, name_of(to))


@op("CastLike")
def cast_like(x: Tensor, target: Tensor) -> Tensor:
    return _converted(x, target.dtype)


def _converted(x: Tensor, dtype: str) -> Tensor:
    def compute(item: Any) -> Any:
        if x.dtype == "bool" and dtype != "bool":
            item = select(item, 1, 0)
        if x.dtype in floats.PRECISION:
            if dtype == "bool":
                return floats.compared(operator.ne, item, 0.0, x.dtype)
            if dtype in floats.PRECISION:
                return floats.converted(item, dtype)
            return _whole(item, dtype) if dtype in INTEGER_LIMITS else None
        if dtype == "bool":
            return item if x.dtype == "bool" else simplified(item != 0)
        if dtype in floats.PRECISION:
            return floats.of_integer(item, dtype)
        return item if dtype in INTEGER_LIMITS else None

    if x.dtype == "string" and dtype != "string":
        may_fail_if(True, "{op} fails on a string that is not a number")
    if x.dtype in INTEGER_LIMITS or x.dtype == "bool":
        return elementwise((x,), compute, as_torch("to"), dtype)
    holds: Holds | None = as_torch("to")
    if dtype in INTEGER_LIMITS:
        is_huge = any(isinstance(item, float) and not abs(item) < 2**63 for item in x.items or ())
        holds = None if is_huge else cast_from_floats(span_of(x))
    is_exact = dtype == "float64" or dtype == x.dtype
    return elementwise((x,), compute, holds, dtype, span_of(x) if is_exact else ANY_SPAN)


def _whole(x: floats.Number, dtype: str) -> Int | None:
    value = floats.to_integer(x)
    if value is not None and dtype != "int64":
        fits = simplified(within(value, *INTEGER_LIMITS[dtype]))
        unknown_if(negate(fits), f"{{op}} is undefined on a float outside the range of {dtype}")
    return value


@op("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    dtype = name_of(to)
    is_as_wide = dtype != "string" and CODES[dtype].bitwidth == CODES[x.dtype].bitwidth
    require(is_as_wide, "{op} needs dtypes of one width, got {} and {}", x.dtype, dtype)
    return like(x, dtype=dtype)
