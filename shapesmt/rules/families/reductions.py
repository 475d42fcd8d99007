"""Reductions.

Their results are contiguous, whatever the strides of the input.
"""

from collections.abc import Collection
from dataclasses import replace

from shapesmt.rules.arguments import Axes, axes, listed, named, needs_dtype, needs_rank
from shapesmt.rules.broadcasting import broadcast, result_dtype
from shapesmt.rules.layouts import pointwise_result
from shapesmt.rules.masks import is_restricted
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import DEFAULT, DTYPES, FLOATS, INEXACT, NUMBERS, RARE, REALS, dtype_named
from shapesmt.spec.tensor import TensorType, Values
from shapesmt.spec.tracing import require
from shapesmt.terms import Int, product

ORDERED = ("bool", *REALS)


def chosen_axes(x: TensorType, dim: Axes | None) -> list[int]:
    """No axes at all stand for every axis."""
    return axes(dim, x.ndim) if dim is not None and listed(dim) else list(range(x.ndim))


def reduced(x: TensorType, dim: Axes | None, keepdim: bool, dtype: str) -> TensorType:
    chosen = chosen_axes(x, dim)
    shape = tuple(1 if i in chosen else size for i, size in enumerate(x.shape) if keepdim or i not in chosen)
    return TensorType(shape, dtype)


def extent(x: TensorType, dim: Axes | None) -> Int:
    """How many elements go into each result."""
    return product(x.shape[i] for i in chosen_axes(x, dim) if x.ndim)


def needs_elements(x: TensorType, dim: Axes | None) -> None:
    require(extent(x, dim) != 0, "{op} cannot reduce over an empty axis of {}", x.shape)


def needs_dtype_along(x: TensorType, dtype: str, allowed: Collection[str]) -> None:
    """For the ops that only copy a 0-dim tensor, and so may never look at its dtype."""
    needs_dtype(dtype, allowed, unsure=() if x.ndim else DTYPES)


def accumulator(x: TensorType, dtype: str | None) -> str:
    return dtype_named(dtype) if dtype else x.dtype if x.dtype in INEXACT else "int64"


def inexact(dtype: str) -> str:
    return dtype if dtype in INEXACT else DEFAULT


def picked_from(x: TensorType, result: TensorType) -> TensorType:
    """The result holds copies of some elements of `x`."""
    return replace(result, values=x.values and x.values._replace(attained=False))


def positions_in(x: TensorType, dim: int | None, like: TensorType) -> TensorType:
    return replace(like, dtype="int64", values=Values(0, extent(x, dim) - 1, attained=not is_restricted(x)))


def with_positions(x: TensorType, dim: int, values: TensorType) -> tuple[TensorType, ...]:
    return named("values indices", values, positions_in(x, dim, values))


def pick(x: TensorType, dim: Axes | None, keepdim: bool) -> TensorType:
    """One element from each slice, such as the largest."""
    needs_elements(x, dim)
    return picked_from(x, reduced(x, dim, keepdim, x.dtype))


@rule("sum")
def total(
    input: TensorType, dim: Axes | None, keepdim: bool = False, *, dtype: str | None = None
) -> TensorType:
    result = reduced(input, dim, keepdim, accumulator(input, dtype))
    is_count = (input.dtype, result.dtype) == ("bool", "int64")
    return replace(result, values=Values(0, extent(input, dim), attained=False)) if is_count else result


@rule("sum")
def total_of_all(input: TensorType, *, dtype: str | None = None) -> TensorType:
    return total(input, None, dtype=dtype)


@rule()
def nansum(
    input: TensorType, dim: Axes | None = None, keepdim: bool = False, *, dtype: str | None = None
) -> TensorType:
    needs_dtype(input.dtype, ORDERED)
    if input.dtype in FLOATS:
        needs_dtype(accumulator(input, dtype), ORDERED)
    return total(input, dim, keepdim, dtype=dtype)


@rule()
def prod(input: TensorType, dim: int, keepdim: bool = False, *, dtype: str | None = None) -> TensorType:
    return reduced(input, dim, keepdim, accumulator(input, dtype))


@rule("prod")
def prod_of_all(input: TensorType, *, dtype: str | None = None) -> TensorType:
    return TensorType((), accumulator(input, dtype))


@rule()
def mean(
    input: TensorType, dim: Axes | None, keepdim: bool = False, *, dtype: str | None = None
) -> TensorType:
    result = dtype_named(dtype or input.dtype)
    require(result in INEXACT, "{op} does not support {}", result)
    return reduced(input, dim, keepdim, result)


@rule("mean")
def mean_of_all(input: TensorType, *, dtype: str | None = None) -> TensorType:
    return mean(input, None, dtype=dtype)


@rule()
def nanmean(
    input: TensorType, dim: Axes | None = None, keepdim: bool = False, *, dtype: str | None = None
) -> TensorType:
    for used in (input.dtype, dtype_named(dtype or input.dtype)):
        needs_dtype(used, FLOATS)
    return mean(input, dim, keepdim, dtype=dtype)


@rule("logsumexp special.logsumexp")
def logsumexp(input: TensorType, dim: Axes, keepdim: bool = False) -> TensorType:
    if not listed(dim) and input.ndim and not keepdim:
        require(input.numel() == 0, "{op} needs at least one axis")
    return reduced(input, dim, keepdim, inexact(input.dtype))


@rule("any all")
def truth(input: TensorType, dim: Axes | None = None, keepdim: bool = False) -> TensorType:
    dtype = "uint8" if input.dtype == "uint8" else "bool"
    if dim is not None and not listed(dim):  # unlike the other reductions, these then reduce nothing
        return TensorType(input.shape, dtype)
    return reduced(input, dim, keepdim, dtype)


@rule("count_nonzero Tensor.count_nonzero")
def count_nonzero(input: TensorType, dim: Axes | None = None) -> TensorType:
    return total(replace(input, dtype="bool"), dim)


@rule("Tensor.count_nonzero")
def count_nonzero_over(input: TensorType, *dim: int) -> TensorType:
    return count_nonzero(input, dim)


@rule("amax amin")
def amax(input: TensorType, dim: Axes | None = (), keepdim: bool = False) -> TensorType:
    result = pick(input, dim, keepdim)
    needs_dtype(input.dtype, ORDERED)
    return result


@rule()
def aminmax(input: TensorType, *, dim: int | None = None, keepdim: bool = False) -> tuple[TensorType, ...]:
    return named("min max", amax(input, dim, keepdim), amax(input, dim, keepdim))


@rule("max min")
def extreme(input: TensorType, dim: int, keepdim: bool = False) -> tuple[TensorType, ...]:
    return with_positions(input, dim, amax(input, dim, keepdim))


@rule("max min", cpu_scalars=True)
def extreme_of_two(input: TensorType, other: TensorType) -> TensorType:
    shape, dtype = broadcast(input.shape, other.shape), result_dtype([input, other])
    require(dtype in ORDERED, "{op} does not support {}", dtype)
    return pointwise_result([input, other], shape, dtype)


@rule("max min")
def extreme_of_all(input: TensorType) -> TensorType:
    return amax(input)


@rule("argmax argmin")
def argmax(input: TensorType, dim: int | None = None, keepdim: bool = False) -> TensorType:
    result = pick(input, dim, keepdim)
    needs_dtype(input.dtype, REALS)
    return positions_in(input, dim, result)


@rule(rare=True)
def hash_tensor(
    input: TensorType, dim: Axes | None = (), *, keepdim: bool = False, mode: int = 0
) -> TensorType:
    needs_elements(input, dim)
    require(mode == 0, "{op} has only the mode 0, got {}", mode)
    needs_dtype(input.dtype, ORDERED, unsure=RARE)
    return reduced(input, dim, keepdim, "uint64")


@rule()
def trace(input: TensorType) -> TensorType:
    needs_rank(input, 2)
    needs_dtype(input.dtype, NUMBERS)
    return TensorType((), accumulator(input, None))
