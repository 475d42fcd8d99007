"""Checks that torch makes on the arguments of many ops."""

import math
from collections import namedtuple
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from shapesmt.spec import dtypes
from shapesmt.spec.arithmetic import Scalar, compare
from shapesmt.spec.builder import running
from shapesmt.spec.tensor import Shape, TensorType, equal_shapes
from shapesmt.spec.tracing import fail, require, unknown, unknown_if
from shapesmt.terms import Bool, Int, Real, any_of, both, either

Ints = Int | Sequence[Int]
Axes = int | Sequence[int]


def axis(dim: int, rank: int) -> int:
    """A 0-dim tensor counts as having one axis."""
    span = max(rank, 1)
    require(-span <= dim < span, "{op} has no axis {} in a tensor of rank {}", dim, rank)
    return dim % span


def real_axis(x: TensorType, dim: int) -> int:
    require(x.ndim > 0, "{op} cannot take a 0-dim tensor")
    return axis(dim, x.ndim)


def axes(dims: Axes, rank: int) -> list[int]:
    result = [axis(dim, rank) for dim in listed(dims)]
    require(len(set(result)) == len(result), "{op} is given an axis twice in {}", listed(dims))
    return result


def listed[T: (int, Int, TensorType)](value: T | Sequence[T]) -> tuple[T, ...]:
    return tuple(value) if isinstance(value, Sequence) else (value,)


def spread[T: (int, Int, TensorType)](values: tuple[T | Sequence[T], ...]) -> tuple[T, ...]:
    """The sizes of `x.view(2, 3)` and of `x.view((2, 3))` alike."""
    if not values or (len(values) != 1 and any(isinstance(value, Sequence) for value in values)):
        fail("{op} takes either one list or separate integers")
    return tuple(item for value in values for item in listed(value))


def per_axis(value: Ints, count: int, name: str) -> Shape:
    values = listed(value)
    require(len(values) in (1, count), "{op} needs 1 or {} values for {}, got {}", count, name, len(values))
    return values * (count // len(values))


def at_least(low: int, name: str, *values: Int) -> None:
    for value in values:
        require(value >= low, "{op} needs {} to be at least {}, got {}", name, low, value)


def needs_rank(x: TensorType, *ranks: int, name: str = "an input") -> None:
    require(x.ndim in ranks, "{op} needs {} of rank {}, got {}", name, " or ".join(map(str, ranks)), x.shape)


def needs_shape(x: TensorType | None, shape: Sequence[Int], name: str) -> None:
    if x is not None:
        require(equal_shapes(x.shape, shape), "{op} needs {} of shape {}, got {}", name, shape, x.shape)


def needs_dtype(dtype: str, allowed: Collection[str], unsure: Collection[str] = ()) -> None:
    """`unsure` dtypes work on some sizes or builds of torch and not on others."""
    if dtype in unsure and dtype not in allowed:
        unknown(f"{{op}} on {dtype} has no rule")
    kernel_needs(dtype in allowed, "{op} does not support {}", dtype)


def kernel_needs(holds: bool, template: str, *args: object) -> None:
    """A check on dtypes, which torch may never reach if there is nothing to compute."""
    if not holds:
        empty = any_of(x.numel() == 0 for x in running.get().arguments)
        unknown_if(empty, "{op} may not check the dtype of an empty tensor")
        fail(template, *args)


def same_dtype(first: TensorType, *others: TensorType | None) -> None:
    for other in others:
        if other is not None:
            kernel_needs(
                other.dtype == first.dtype, "{op} needs one dtype, got {} and {}", first.dtype, other.dtype
            )


@cache
def _result_type(fields: str) -> Any:
    return namedtuple("Results", fields)


def named(fields: str, *results: TensorType) -> tuple[TensorType, ...]:
    """Several results, which torch also offers by name: `named("Q R", q, r)`."""
    made: tuple[TensorType, ...] = _result_type(fields)(*results)
    return made


def storable(value: Scalar | complex, dtype: str, *, unless: Bool = False) -> None:
    """A fill value must not overflow the dtype, as -1e9 does float16."""
    if dtype == "bool":
        return
    if isinstance(value, complex):
        require(
            dtype in dtypes.COMPLEX or not value.imag or unless, "{op} cannot store {} in {}", value, dtype
        )
        storable(value.imag, dtype, unless=unless)
        value = value.real
    dtype = dtypes.real_of(dtype)
    if dtype in dtypes.FLOATS and isinstance(value, float) and not math.isfinite(value):
        return
    largest = dtypes.LARGEST_FLOATS.get(dtype, 0)
    low, high = dtypes.INTEGER_RANGES.get(dtype, (-largest, largest))
    if dtype == "uint8" and not isinstance(value, float | Real):
        low = -high  # a negative integer wraps around
    if high < 2**62 or isinstance(value, int | float):  # any real size fits the wide dtypes
        fits = both(compare(">=", value, low), compare("<=", value, high))
        require(either(fits, unless), "{op} cannot store {} in {} without overflow", value, dtype)


def with_size(shape: Shape, dim: int, size: Int) -> Shape:
    return (*shape[:dim], size, *shape[dim + 1 :])


def without_axis(shape: Shape, dim: int) -> Shape:
    return shape[:dim] + shape[dim + 1 :]
