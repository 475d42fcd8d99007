"""Cumulative sums, products and extremes."""

from collections.abc import Collection

from shapesmt.rules.arguments import axis
from shapesmt.rules.families.reductions import (
    ORDERED,
    accumulator,
    needs_dtype_along,
    picked_from,
    with_positions,
)
from shapesmt.rules.mutation import written
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import INEXACT, NUMBERS, dtype_named
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require, unknown_if


def _scanned(x: TensorType, dim: int, dtype: str, allowed: Collection[str]) -> TensorType:
    axis(dim, x.ndim)
    needs_dtype_along(x, dtype, allowed)
    return TensorType(x.shape, dtype)


@rule("cumsum cumprod")
def cumsum(input: TensorType, dim: int, *, dtype: str | None = None) -> TensorType:
    return _scanned(input, dim, accumulator(input, dtype), NUMBERS)


@rule("Tensor.cumsum_ Tensor.cumprod_", aliases=True)
def cumsum_in_place(input: TensorType, dim: int, *, dtype: str | None = None) -> TensorType:
    wanted = dtype_named(dtype or input.dtype)
    require(wanted == input.dtype, "{op} cannot write {} in place to {}", wanted, input.dtype)
    return written(input, cumsum(input, dim, dtype=wanted))


@rule("cummax cummin")
def cummax(input: TensorType, dim: int) -> tuple[TensorType, ...]:
    if not -input.ndim <= dim < input.ndim:
        unknown_if(input.numel() == 0, "{op} may not check the axis of an empty tensor")
    return with_positions(input, dim, picked_from(input, _scanned(input, dim, input.dtype, ORDERED)))


@rule()
def logcumsumexp(input: TensorType, dim: int) -> TensorType:
    return _scanned(input, dim, input.dtype, INEXACT)
