"""Constants, shapes as tensors, and new tensors."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from shapesmt.errors import SpecError
from shapesmt.frontends.onnx import floats
from shapesmt.frontends.onnx.arguments import needs_rank
from shapesmt.frontends.onnx.constants import listed
from shapesmt.frontends.onnx.contents import among, any_size, as_torch, integers, scalar
from shapesmt.frontends.onnx.element_types import INTEGER_LIMITS, name_of
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, is_listable, like, span_of
from shapesmt.rules.arguments import at_least
from shapesmt.spec.tracing import branch, may_fail_if, require, simplified, unknown
from shapesmt.terms import Bool, Int, both, ceildiv, maximum


@op("Constant")
def constant(
    *,
    value: Tensor | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_string: object = None,
    value_strings: Sequence[object] | None = None,
    sparse_value: object = None,
) -> Tensor:
    if value is not None:
        return value
    for dtype, one, many in (
        ("int64", value_int, value_ints),
        ("float32", value_float, value_floats),
        ("string", value_string, value_strings),
    ):
        if one is not None:
            return listed([one], dtype, ())
        if many is not None:
            return listed(many, dtype, (len(many),))
    if sparse_value is not None:
        unknown("a sparse constant is not followed")
    raise SpecError("Constant needs a value")


@op("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    sizes = x.shape[start:end]
    return Tensor((len(sizes),), "int64", sizes)


@op("Size")
def size_of(x: Tensor) -> Tensor:
    return Tensor((), "int64", (x.numel(),))


@op("ConstantOfShape")
def constant_of_shape(sizes: Tensor, *, value: Tensor | None = None) -> Tensor:
    shape = integers(sizes, "shape")
    for size in shape:
        require(simplified(size >= 0), "{op} is given the negative size {}", size)
    value = value or Tensor((1,), "float32", (0.0,))
    require(value.numel() == 1, "{op} needs one element as its value, got shape {}", value.shape)
    if value.items is None:
        return Tensor(shape, value.dtype, source=value.source and "unknown")
    if is_listable(shape):
        return Tensor(shape, value.dtype, value.items * int(np.prod(np.array(shape, int))))
    return Tensor(
        shape, value.dtype, holds=as_torch("full", shape, value.items[0], operands=0), span=span_of(value)
    )


@op("Range")
def range_of(first: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    for x, name in ((first, "start"), (limit, "limit"), (delta, "delta")):
        require(
            both(x.ndim <= 1, x.numel() == 1), "{op} needs a scalar as its {}, got shape {}", name, x.shape
        )
    start, stop, step = scalar(first, "start"), scalar(limit, "limit"), scalar(delta, "delta")
    if first.dtype not in INTEGER_LIMITS:
        return _range_of_floats(start, stop, step, first.dtype)
    require(simplified(step != 0), "{op} cannot take steps of 0")
    span = ceildiv(stop - start, step) if branch(step > 0) else ceildiv(start - stop, -step)
    count = simplified(maximum(span, 0))
    if isinstance(count, int) and is_listable([count]):
        return Tensor((count,), first.dtype, tuple(start + i * step for i in range(count)))
    return Tensor((count,), first.dtype, holds=as_torch("arange", start, stop, step, operands=0))


def _range_of_floats(start: Any, stop: Any, step: Any, dtype: str) -> Tensor:
    count: Int | None = None
    moves: Bool | None = None
    if dtype in floats.PRECISION:
        moves = floats.compared(operator.ne, step, 0.0, dtype)
        require(moves is None or simplified(moves), "{op} cannot take steps of 0")
        # onnxruntime counts in doubles.
        first, last, stride = (floats.converted(x, "float64") for x in (start, stop, step))
        span = floats.combined("-", last, first, "float64")
        count = floats.to_integer(floats.combined("/", span, stride, "float64"), "ceil")
    may_fail_if(moves is None, "the step of {op} is only known at run time, and may be 0")
    return Tensor((any_size() if count is None else simplified(maximum(count, 0)),), dtype)


@op("EyeLike")
def eye_like(x: Tensor, *, dtype: int | None = None) -> Tensor:
    needs_rank(x, 2)
    return Tensor(x.shape, name_of(dtype) if dtype else x.dtype, holds=among(0, 1), source="unknown")


@op("RandomNormal RandomUniform")
def random(*, shape: Sequence[int], dtype: int = 1) -> Tensor:
    at_least(0, "each size", *shape)
    return Tensor(shape, name_of(dtype), source="random")


@op("RandomNormalLike RandomUniformLike")
def random_like(x: Tensor, *, dtype: int | None = None) -> Tensor:
    return Tensor(x.shape, name_of(dtype) if dtype else x.dtype, source="random")


@op("Bernoulli")
def bernoulli(x: Tensor, *, dtype: int | None = None) -> Tensor:
    y = like(x, dtype=name_of(dtype) if dtype else None)
    return Tensor(y.shape, y.dtype, holds=among(0, 1), span=(0, 1), source="random")


@op("Multinomial")
def multinomial(x: Tensor, *, sample_size: int = 1, dtype: int = 6) -> Tensor:
    needs_rank(x, 2)
    at_least(1, "each size", *x.shape, sample_size)
    return Tensor((x.shape[0], sample_size), name_of(dtype), holds=among(0, x.shape[1] - 1), source="random")
