"""Slices, and lookups by index tensors."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any

from shapesmt.errors import SpecError
from shapesmt.rules.arguments import (
    at_least,
    axis,
    needs_dtype,
    needs_rank,
    real_axis,
    with_size,
    without_axis,
)
from shapesmt.rules.broadcasting import broadcast
from shapesmt.rules.families.views import rearranged
from shapesmt.rules.indices import check_indices
from shapesmt.rules.layouts import layout_of, result_of, unknown_layout
from shapesmt.rules.masks import count_true
from shapesmt.rules.registry import rule
from shapesmt.rules.signatures import describe
from shapesmt.spec.tensor import Layout, Shape, TensorType, Values, equal_shapes
from shapesmt.spec.tracing import require, simplified, unknown
from shapesmt.terms import (
    Int,
    Term,
    both,
    ceildiv,
    either,
    maximum,
    minimum,
    product,
    same,
    select,
    within,
)

_INDEX_DTYPES = ("int32", "int64")


def part_of(x: TensorType, dim: int, length: Int, step: Int = 1) -> TensorType:
    """A view of part of one axis."""
    shape = with_size(x.shape, dim, length)
    strides, known = layout_of(x)
    if same(step, 1) and x.layout is None and (dim == 0 or same(length, x.shape[dim])):
        return TensorType(shape, x.dtype)
    # An expanded axis that is cut down to size 1 keeps its stride 0, which can reorder a later result.
    known = both(known, either(strides[dim] != 0, length != 1, x.shape[dim] == 1)) if x.layout else known
    return TensorType(shape, x.dtype, Layout(with_size(strides, dim, strides[dim] * step), known))


def _position(index: Int | None, size: Int, default: Int) -> Int:
    """Where an end of a slice falls: counted from the back if negative, and clamped to the axis."""
    if index is None:
        return default
    return simplified(select(simplified(index < 0), maximum(index + size, 0), minimum(index, size)))


def _sliced(x: TensorType, dim: int, piece: slice) -> TensorType:
    for end in (piece.start, piece.stop, piece.step):
        if not isinstance(end, int | Term | None) or isinstance(end, bool):
            raise SpecError(f"a slice needs integers, not {describe(end)}")
    size, step = x.shape[dim], 1 if piece.step is None else piece.step
    at_least(1, "the step of a slice", step)
    span = _position(piece.stop, size, size) - _position(piece.start, size, 0)
    if piece.start is not None and piece.stop is not None:
        ordered = both(piece.start >= 0, piece.stop >= piece.start)
        span = span if simplified(ordered) is True else simplified(maximum(span, 0))
    return part_of(x, dim, ceildiv(span, step), step)


@rule("select", keeps="some")
def select_index(input: TensorType, dim: int, index: Int) -> TensorType:
    dim = real_axis(input, dim)
    size = input.shape[dim]
    require(
        within(index, -size, size - 1), "index {} is out of range for axis {} of {}", index, dim, input.shape
    )
    if input.layout is None and dim == 0:
        return TensorType(input.shape[1:], input.dtype)
    strides, known = layout_of(input)
    return TensorType(without_axis(input.shape, dim), input.dtype, Layout(without_axis(strides, dim), known))


@rule(keeps="some")
def narrow(input: TensorType, dim: int, start: Int, length: Int) -> TensorType:
    dim = real_axis(input, dim)
    size = input.shape[dim]
    at_least(0, "the length", length)
    require(within(start, -size, size), "{op} cannot start at {} on an axis of size {}", start, size)
    fits = select(start < 0, start + size, start) + length <= size
    require(fits, "{op} cannot take {} elements from position {} of an axis of size {}", length, start, size)
    return part_of(input, dim, length)


@rule("Tensor.unfold", keeps="some")
def windows(input: TensorType, dimension: int, size: Int, step: Int) -> TensorType:
    dim = axis(dimension, input.ndim)
    length = input.shape[dim] if input.ndim else 1
    at_least(0, "the window", size)
    at_least(1, "the step", step)
    require(size <= length, "{op} cannot fit a window of {} in an axis of size {}", size, length)
    if not input.ndim:
        return TensorType((size,), input.dtype)
    strides, known = layout_of(input)
    shape = (*with_size(input.shape, dim, (length - size) // step + 1), size)
    return TensorType(
        shape, input.dtype, Layout((*with_size(strides, dim, strides[dim] * step), strides[dim]), known)
    )


@rule(keeps="some")
def index_select(input: TensorType, dim: int, index: TensorType) -> TensorType:
    dim = axis(dim, input.ndim)
    needs_rank(index, 0, 1, name="an index")
    needs_dtype(index.dtype, _INDEX_DTYPES)
    if not input.ndim:
        require(index.numel() == 1, "{op} of a 0-dim tensor needs one index, got {}", index.numel())
    check_indices(index, input.shape[dim] if input.ndim else 1)
    return TensorType(with_size(input.shape, dim, index.numel()) if input.ndim else (), input.dtype)


@rule(keeps="some")
def gather(input: TensorType, dim: int, index: TensorType) -> TensorType:
    dim, unused = axis(dim, input.ndim), index.numel() == 0
    source, wanted = input.shape or (1,), index.shape or (1,)
    mismatch = ("{op} along axis {} cannot use an index of shape {} on {}", dim, index.shape, input.shape)
    require(either(index.dtype in _INDEX_DTYPES, unused), "{op} needs integer indices, got {}", index.dtype)
    fits = len(source) == len(wanted) and both(
        *(wanted[i] <= source[i] for i in range(len(source)) if i != dim)
    )
    require(either(fits, unused), *mismatch)
    check_indices(index, source[dim])
    return TensorType(index.shape, input.dtype)


@rule()
def embedding(input: TensorType, weight: TensorType, padding_idx: int | None = None) -> TensorType:
    needs_rank(weight, 2, name="a table")
    needs_dtype(input.dtype, _INDEX_DTYPES)
    rows = weight.shape[0]
    if padding_idx:
        require(within(padding_idx, -rows, rows - 1), "{op} has no row {} in {}", padding_idx, weight.shape)
    check_indices(input, rows)
    return TensorType((*input.shape, weight.shape[1]), weight.dtype)


def _as_index(item: Any) -> Any:
    if isinstance(item, list | tuple) and item and all(type(i) in (int, Term) for i in item):
        return TensorType((len(item),), "int64", values=Values(reduce(minimum, item), reduce(maximum, item)))
    if isinstance(item, bool) or (isinstance(item, TensorType) and item.dtype == "uint8"):
        unknown("indexing by True, False or a uint8 mask has no rule")
    if isinstance(item, TensorType) and not item.ndim:
        unknown("indexing by a 0-dim tensor has no rule")
    if item is None or item is Ellipsis or isinstance(item, int | Term | slice | TensorType):
        return item
    raise SpecError(f"a tensor cannot be indexed by {describe(item)}")


def _axes_used(item: object) -> int:
    if isinstance(item, TensorType):
        return item.ndim if item.dtype == "bool" else 1
    return int(item is not None and item is not Ellipsis)


@rule("Tensor.indexing")
def getitem(input: TensorType, index: Any) -> TensorType:
    items = [_as_index(item) for item in (index if isinstance(index, tuple) else (index,))]
    spare = input.ndim - sum(map(_axes_used, items))
    require(spare >= 0, "too many indices for a tensor of shape {}", input.shape)
    if sum(item is Ellipsis for item in items) > 1:
        raise SpecError("an index can hold only one `...`")
    x, dim = input, 0
    lookups: list[tuple[int, TensorType]] = []
    for item in items:
        if item is None:
            x = rearranged(x, [*range(dim), None, *range(dim, x.ndim)])
        elif isinstance(item, slice):
            x = _sliced(x, dim, item)
        elif isinstance(item, TensorType):
            lookups.append((dim, item))
        elif item is not Ellipsis:
            x = select_index(x, dim, item)
            continue
        dim += spare if item is Ellipsis else _axes_used(item) or 1
    if lookups:
        x = _looked_up(x, lookups)
    # The bounds stay, but the elements at them may be gone.
    keeps_all = all(item is None or item is Ellipsis or _is_whole(item) for item in items)
    return replace(
        x, values=input.values if keeps_all else input.values and input.values._replace(attained=False)
    )


def _is_whole(item: object) -> bool:
    return isinstance(item, slice) and item.start is None and item.stop is None and item.step is None


def _looked_up(x: TensorType, lookups: list[tuple[int, TensorType]]) -> TensorType:
    """The broadcast index shape replaces adjacent indexed axes in place, and otherwise goes first."""
    shapes: list[Shape] = []
    used: list[int] = []
    for dim, index in lookups:
        needs_dtype(index.dtype, ("bool", *_INDEX_DTYPES))
        used += range(dim, dim + _axes_used(index))
        if index.dtype == "bool":
            covered = x.shape[dim : dim + index.ndim]
            equal = equal_shapes(index.shape, covered)
            require(equal, "a mask of shape {} does not match the indexed axes {}", index.shape, covered)
        shapes.append((count_true(index),) if index.dtype == "bool" else index.shape)
    picked = broadcast(*shapes)
    rest = tuple(size for i, size in enumerate(x.shape) if i not in used)
    at = used[0] if used[-1] - used[0] < len(used) else 0
    shape = rest[:at] + picked + rest[at:]
    for dim, index in lookups:
        if index.dtype != "bool":
            check_indices(
                index, x.shape[dim], wraps=True, unused=product(picked) == 0, unread=product(rest) == 0
            )
    if at or len(lookups) > 1:
        return TensorType(shape, x.dtype, unknown_layout(shape))
    return result_of([x, lookups[0][1]], shape, x.dtype)
