"""Ops that work along axes: reductions, scans, softmax and sorting."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from shapesmt.rules.arguments import Axes, axes, axis, listed, needs_dtype, with_size
from shapesmt.rules.families.pointwise import elementwise
from shapesmt.rules.layouts import result_of
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import FLOATS, REALS, dtype_named
from shapesmt.spec.tensor import Shape, TensorType, Values
from shapesmt.spec.tracing import require, unknown, unknown_if
from shapesmt.terms import Int, product, within


class ValuesAndIndices(NamedTuple):
    values: TensorType
    indices: TensorType


def _chosen(x: TensorType, dim: Axes | None) -> list[int]:
    return axes(dim, x.ndim) if dim is not None and listed(dim) else list(range(x.ndim))


def _reduced(x: TensorType, dim: Axes | None, keepdim: bool, dtype: str) -> TensorType:
    chosen = _chosen(x, dim)
    shape = tuple(1 if i in chosen else size for i, size in enumerate(x.shape) if keepdim or i not in chosen)
    return result_of([x], shape, dtype)


def _extent(x: TensorType, dim: Axes | None) -> Int:
    """How many elements go into each result; an extreme of none does not exist."""
    count = product(x.shape[i] for i in _chosen(x, dim) if x.ndim)
    require(count != 0, "{op} cannot reduce over an empty axis of {}", x.shape)
    return count


def _accumulator(x: TensorType, dtype: str | None) -> str:
    return dtype_named(dtype) if dtype else x.dtype if x.dtype in FLOATS else "int64"


@rule("sum")
def total(
    input: TensorType, dim: Axes | None = None, keepdim: bool = False, *, dtype: str | None = None
) -> TensorType:
    return _reduced(input, dim, keepdim, _accumulator(input, dtype))


@rule()
def prod(
    input: TensorType, dim: int | None = None, keepdim: bool = False, *, dtype: str | None = None
) -> TensorType:
    return total(input, dim, keepdim, dtype=dtype)


@rule()
def mean(
    input: TensorType, dim: Axes | None = None, keepdim: bool = False, *, dtype: str | None = None
) -> TensorType:
    needs_dtype(result := dtype_named(dtype or input.dtype), FLOATS)
    return _reduced(input, dim, keepdim, result)


@rule("var", "std")
def var(
    input: TensorType,
    dim: Axes | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float = 1,
) -> TensorType:
    return mean(input, dim, keepdim)


@rule("any", "all")
def truth(input: TensorType, dim: Axes | None = None, keepdim: bool = False) -> TensorType:
    if dim is not None and not listed(dim):
        unknown("{op} over an empty list of axes has no rule")
    return _reduced(input, dim, keepdim, "uint8" if input.dtype == "uint8" else "bool")


@rule("amax", "amin", keeps="some")
def amax(input: TensorType, dim: Axes | None = None, keepdim: bool = False) -> TensorType:
    _extent(input, dim)
    return _reduced(input, dim, keepdim, input.dtype)


def _positions(like: TensorType, count: Int) -> TensorType:
    return replace(like, dtype="int64", values=Values(0, count - 1))


@rule("argmax", "argmin")
def argmax(input: TensorType, dim: int | None = None, keepdim: bool = False) -> TensorType:
    needs_dtype(input.dtype, REALS)
    return _positions(_reduced(input, dim, keepdim, "int64"), _extent(input, dim))


@rule("max", "min")
def extreme(
    input: TensorType, dim: int | TensorType | None = None, keepdim: bool = False
) -> TensorType | ValuesAndIndices:
    if isinstance(dim, TensorType):
        return elementwise(input, dim)
    values = amax(input, dim, keepdim)
    return values if dim is None else ValuesAndIndices(values, _positions(values, _extent(input, dim)))


def _along(x: TensorType, dim: int) -> tuple[int, Int]:
    dim = axis(dim, x.ndim)
    return dim, x.shape[dim] if x.ndim else 1


def _ranked(x: TensorType, shape: Shape, count: Int) -> ValuesAndIndices:
    values = result_of([x], shape, x.dtype)
    return ValuesAndIndices(values, _positions(values, count))


@rule()
def topk(
    input: TensorType, k: Int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesAndIndices:
    dim, size = _along(input, dim)
    require(within(k, 0, size), "{op} cannot take {} elements from an axis of size {}", k, size)
    needs_dtype(input.dtype, REALS, unsure=("bool",))
    return _ranked(input, with_size(input.shape, dim, k) if input.ndim else (), size)


@rule()
def sort(
    input: TensorType, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> ValuesAndIndices:
    return _ranked(input, input.shape, _along(input, dim)[1])


@rule()
def argsort(
    input: TensorType, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> TensorType:
    return sort(input, dim).indices


@rule("cumsum", "cumprod")
def cumsum(input: TensorType, dim: int, *, dtype: str | None = None) -> TensorType:
    axis(dim, input.ndim)
    needs_dtype(result := _accumulator(input, dtype), REALS, unsure=("bool",))
    return TensorType(input.shape, result)


@rule("softmax", "log_softmax")
def softmax(input: TensorType, dim: int, dtype: str | None = None) -> TensorType:
    axis(dim, input.ndim)
    result = dtype_named(dtype or input.dtype)
    if result not in FLOATS:
        require(input.numel() == 0, "{op} does not support {}", result)
        unknown_if(True, f"{{op}} of an empty {result} tensor has no rule")
    return TensorType(input.shape, result)


@rule("tril", "triu")
def tril(input: TensorType, diagonal: Int = 0) -> TensorType:
    require(input.ndim >= 2, "{op} needs at least 2 axes, got {}", input.shape)
    return result_of([input], input.shape, input.dtype)
