"""Distinct values, whose number depends on the data."""

from dataclasses import replace

from shapesmt.rules.arguments import needs_dtype, real_axis, with_size, without_axis
from shapesmt.rules.elements import bounds_of
from shapesmt.rules.layouts import opaque
from shapesmt.rules.masks import is_restricted
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import INTEGERS, REALS
from shapesmt.spec.tensor import ANY_VALUES, TensorType, Values
from shapesmt.spec.tracing import between, require, unknown, unknown_if
from shapesmt.terms import Int, maximum, minimum, product

_Results = tuple[TensorType, TensorType, TensorType]


def _choices(x: TensorType) -> Int | None:
    """How many values an element can take, if that can be fewer than a tensor has elements."""
    if x.dtype not in INTEGERS:
        return 2 if x.dtype == "bool" else None
    low, high = bounds_of(x)
    return None if (high - low >= 2**31) is True else maximum(high - low + 1, 1)


def _distinct(x: TensorType, dim: int | None, *, consecutive: bool = False) -> _Results:
    """The distinct elements or slices, where each of `x` is among them, and how often each occurs."""
    length: Int = x.numel()
    width: Int = 1
    if dim is not None:
        dim = real_axis(x, dim)
        length, width = x.shape[dim], product(without_axis(x.shape, dim))
        require(width != 0, "{op} along axis {} needs the other axes of {} not to be empty", dim, x.shape)
    needs_dtype(x.dtype, ("bool", *REALS))
    most, choices = length, _choices(x)
    # A computed range may have holes, or be a single value.
    is_loose = is_restricted(x) or (x.dtype in INTEGERS and x.values not in (None, ANY_VALUES))
    if choices is not None and not consecutive:
        if isinstance(width, int) and width <= (31 if isinstance(choices, int) else 1):
            most = minimum(length, product([choices] * max(width, 1)))
        else:
            is_loose = is_loose or not isinstance(width, int)
    count = between(minimum(length, 1), most, (x, "unique", dim, consecutive), is_loose=is_loose)
    values = (
        TensorType((count,), x.dtype) if dim is None else TensorType(with_size(x.shape, dim, count), x.dtype)
    )
    return (
        replace(opaque(values.shape, x.dtype) if dim else values, values=x.values),
        TensorType(x.shape if dim is None else (length,), "int64", values=Values(0, count - 1)),
        TensorType((count,), "int64", values=Values(1, length - count + 1, attained=False)),
    )


def _wanted(results: _Results, inverse: bool, counts: bool) -> TensorType | tuple[TensorType, ...]:
    chosen = tuple(x for x, is_wanted in zip(results, (True, inverse, counts), strict=True) if is_wanted)
    return chosen if inverse or counts else chosen[0]


@rule()
def unique(
    input: TensorType,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> TensorType | tuple[TensorType, ...]:
    return _wanted(_distinct(input, dim), return_inverse, return_counts)


@rule()
def unique_consecutive(
    input: TensorType, *, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> TensorType | tuple[TensorType, ...]:
    return _wanted(_distinct(input, dim, consecutive=True), return_inverse, return_counts)


@rule("unique_consecutive")
def with_positional_flags(
    input: TensorType, return_inverse: bool, return_counts: bool = False, dim: int | None = None
) -> TensorType:
    unknown("torch misreads the flags of {op} if they are given by position; use keywords")


@rule("aten._unique2")
def unique_with_counts(
    input: TensorType, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> _Results:
    values, inverse, counts = _distinct(input, None)
    return (
        values,
        inverse if return_inverse else TensorType((0,), "int64"),
        counts if return_counts else TensorType((0,), "int64"),
    )


@rule("aten.unique_consecutive")
def runs(
    input: TensorType, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> _Results:
    values, inverse, counts = _distinct(input, dim, consecutive=True)
    if dim is not None:
        unknown_if(input.ndim == 1 and dim == 0, "{op} has no rule for axis 0 of a 1-dim tensor")
        return values, inverse, counts
    unknown_if(input.numel() == 0, "{op} has no rule for an empty tensor")
    unused = TensorType((0,), "int64")
    return values, inverse if return_inverse else unused, counts if return_counts else unused


@rule("aten._unique")
def unique_with_inverse(
    input: TensorType, sorted: bool = True, return_inverse: bool = False
) -> tuple[TensorType, ...]:
    return unique_with_counts(input, sorted, return_inverse)[:2]


@rule("aten.unique_dim")
def unique_slices(
    input: TensorType,
    dim: int,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> _Results:
    return _distinct(input, dim)
