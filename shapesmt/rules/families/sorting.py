"""Sorting, top-k, medians and quantiles."""

from dataclasses import replace
from typing import Literal

from shapesmt.rules.arguments import axis, named, needs_dtype, needs_rank, with_size
from shapesmt.rules.families.reductions import (
    ORDERED,
    extent,
    needs_dtype_along,
    pick,
    picked_from,
    reduced,
    with_positions,
)
from shapesmt.rules.layouts import opaque, pointwise_result
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number, compare
from shapesmt.spec.dtypes import FULL_FLOATS, REALS
from shapesmt.spec.tensor import TensorType, Values
from shapesmt.spec.tracing import require, unknown_if
from shapesmt.terms import Int, both, within

_MAX_QUANTILE_POINTS = 2**24


@rule()
def sort(input: TensorType, dim: int = -1, descending: bool = False) -> tuple[TensorType, ...]:
    size = extent(input, dim)
    require(input.dtype in ORDERED, "{op} does not support {}", input.dtype)
    values = replace(pointwise_result([input], input.shape, input.dtype), values=input.values)
    return named("values indices", values, replace(values, dtype="int64", values=Values(0, size - 1)))


@rule("sort")
def stable_sort(
    input: TensorType, *, stable: bool | None, dim: int = -1, descending: bool = False
) -> tuple[TensorType, ...]:
    return sort(input, dim)


@rule()
def argsort(input: TensorType, dim: int = -1, descending: bool = False) -> TensorType:
    return sort(input, dim)[1]


@rule("argsort")
def stable_argsort(input: TensorType, *, stable: bool, dim: int = -1, descending: bool = False) -> TensorType:
    return argsort(input, dim)


@rule()
def msort(input: TensorType) -> TensorType:
    return sort(input, 0)[0]


@rule()
def topk(
    input: TensorType, k: Int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[TensorType, ...]:
    size = extent(input, dim)
    require(within(k, 0, size), "{op} cannot take {} elements from an axis of size {}", k, size)
    needs_dtype(input.dtype, REALS)
    shape = with_size(input.shape, axis(dim, input.ndim), k) if input.ndim else ()
    return with_positions(input, dim, picked_from(input, TensorType(shape, input.dtype)))


@rule()
def kthvalue(input: TensorType, k: Int, dim: int = -1, keepdim: bool = False) -> tuple[TensorType, ...]:
    size = extent(input, dim)
    require(within(k, 1, size), "{op} needs k to be between 1 and {}, got {}", size, k)
    needs_dtype_along(input, input.dtype, REALS)
    return with_positions(input, dim, pick(input, dim, keepdim))


@rule()
def mode(input: TensorType, dim: int = -1, keepdim: bool = False) -> tuple[TensorType, ...]:
    values = pick(input, dim, keepdim)
    needs_dtype_along(input, input.dtype, ORDERED)
    return with_positions(input, dim, values)


@rule("median nanmedian")
def median(input: TensorType, dim: int, keepdim: bool = False) -> tuple[TensorType, ...]:
    values = pick(input, dim, keepdim)
    needs_dtype(input.dtype, REALS)
    return with_positions(input, dim, values)


@rule("median nanmedian")
def median_of_all(input: TensorType) -> TensorType:
    needs_dtype(input.dtype, REALS)
    return TensorType((), input.dtype)


@rule("quantile nanquantile")
def quantile(
    input: TensorType,
    q: Number | TensorType,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Literal["linear", "lower", "higher", "midpoint", "nearest"] = "linear",
) -> TensorType:
    require(input.numel() != 0, "{op} cannot take the empty tensor {}", input.shape)
    require(input.dtype in FULL_FLOATS, "{op} does not support {}", input.dtype)
    count = extent(input, dim)
    require(count <= _MAX_QUANTILE_POINTS, "{op} can rank at most 2**24 elements, got {}", count)
    result = reduced(input, dim, keepdim, input.dtype)
    if not isinstance(q, TensorType):
        require(both(compare(">=", q, 0), compare("<=", q, 1)), "{op} needs q between 0 and 1, got {}", q)
        return result
    needs_rank(q, 0, 1, name="a q")
    require(q.dtype == input.dtype, "{op} needs one dtype, got {} and {}", input.dtype, q.dtype)
    if q.requires_grad and not input.requires_grad:
        unknown_if(interpolation != "linear", "{op} passes on the grad of q only if it interpolates linearly")
    return opaque(q.shape + result.shape, input.dtype) if q.ndim else result
