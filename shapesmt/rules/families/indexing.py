"""Slices of one axis."""

from dataclasses import replace

from shapesmt.rules import exact
from shapesmt.rules.arguments import (
    at_least,
    axis,
    needs_rank,
    needs_shape,
    real_axis,
    with_size,
    without_axis,
)
from shapesmt.rules.elements import integer_in, mixed_values, picked_from
from shapesmt.rules.layouts import layout_of, result_of
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.spec.tensor import Layout, TensorType
from shapesmt.spec.tracing import require, simplified, unknown
from shapesmt.terms import Int, both, ceildiv, either, maximum, minimum, same, select, within


def part_of(x: TensorType, dim: int, length: Int, step: Int = 1) -> TensorType:
    """A view of part of one axis."""
    shape = with_size(x.shape, dim, length)
    strides, known, _ = layout_of(x)
    if same(step, 1) and x.layout is None and (dim == 0 or same(length, x.shape[dim])):
        return TensorType(shape, x.dtype)
    # An expanded axis that is cut down to size 1 keeps its stride 0, which can reorder a later result.
    known = both(known, either(strides[dim] != 0, length != 1, x.shape[dim] == 1)) if x.layout else known
    cases = exact.mapped(x, lambda s: with_size(s, dim, s[dim] * step))
    return TensorType(shape, x.dtype, Layout(with_size(strides, dim, strides[dim] * step), known, cases))


def _position(index: Int | None, size: Int, default: Int) -> Int:
    """Where an end of a slice falls: counted from the back if negative, and clamped to the axis."""
    if index is None:
        return default
    return simplified(select(simplified(index < 0), maximum(index + size, 0), minimum(index, size)))


def slice_length(size: Int, start: Int | None, stop: Int | None, step: Int) -> Int:
    at_least(1, "the step of a slice", step)
    span = _position(stop, size, size) - _position(start, size, 0)
    if start is not None and stop is not None:
        ordered = both(start >= 0, stop >= start)
        span = span if simplified(ordered) is True else simplified(maximum(span, 0))
    return ceildiv(span, step)


def sliced(x: TensorType, dim: int, start: Int | None, stop: Int | None, step: Int = 1) -> TensorType:
    return part_of(x, dim, slice_length(x.shape[dim], start, stop, step), step)


@rule("aten.slice", keeps="some")
def slice_axis(
    input: TensorType, dim: int = 0, start: Int | None = None, end: Int | None = None, step: Int = 1
) -> TensorType:
    return sliced(input, real_axis(input, dim), start, end, step)


@rule("select", keeps="some")
def select_index(input: TensorType, dim: int, index: Int) -> TensorType:
    dim = real_axis(input, dim)
    size = input.shape[dim]
    require(
        within(index, -size, size - 1), "index {} is out of range for axis {} of {}", index, dim, input.shape
    )
    if input.layout is None and dim == 0:
        return TensorType(input.shape[1:], input.dtype)
    strides, known, _ = layout_of(input)
    layout = Layout(without_axis(strides, dim), known, exact.mapped(input, lambda s: without_axis(s, dim)))
    return TensorType(without_axis(input.shape, dim), input.dtype, layout)


@rule(keeps="some")
def narrow(input: TensorType, dim: int, start: Int, length: Int) -> TensorType:
    dim = real_axis(input, dim)
    size = input.shape[dim]
    at_least(0, "the length", length)
    require(within(start, -size, size), "{op} cannot start at {} on an axis of size {}", start, size)
    fits = select(start < 0, start + size, start) + length <= size
    require(fits, "{op} cannot take {} elements from position {} of an axis of size {}", length, start, size)
    return part_of(input, dim, length)


@rule("narrow", keeps="some", on_host=("start",))
def narrow_from_tensor(input: TensorType, dim: int, start: TensorType, length: Int) -> TensorType:
    needs_rank(start, 0, name="a start")
    if start.dtype not in INTEGERS:  # torch.narrow rejects it, but aten.narrow converts it
        unknown(f"{{op}} has no rule for a start of {start.dtype}")
    # The caller's own start is valid if any is.
    return narrow(input, dim, 0 if start.values is None else integer_in(start), length)


@rule()
def narrow_copy(input: TensorType, dim: int, start: Int, length: Int) -> TensorType:
    return picked_from(input, narrow(input, dim, start, length).shape)


@rule("Tensor.unfold", keeps="some")
def windows(input: TensorType, dimension: int, size: Int, step: Int) -> TensorType:
    dim = axis(dimension, input.ndim)
    length = input.shape[dim] if input.ndim else 1
    at_least(0, "the window", size)
    at_least(1, "the step", step)
    require(size <= length, "{op} cannot fit a window of {} in an axis of size {}", size, length)
    if not input.ndim:
        return TensorType((size,), input.dtype)
    strides, known, _ = layout_of(input)
    shape = (*with_size(input.shape, dim, (length - size) // step + 1), size)
    return TensorType(
        shape, input.dtype, Layout((*with_size(strides, dim, strides[dim] * step), strides[dim]), known)
    )


@rule()
def unfold_copy(input: TensorType, dimension: int, size: Int, step: Int) -> TensorType:
    return picked_from(input, windows(input, dimension, size, step).shape)


def _with_part_replaced(x: TensorType, part: TensorType, src: TensorType) -> TensorType:
    needs_shape(src, part.shape, "a source")
    return replace(result_of([x], x.shape, x.dtype), values=mixed_values(x, src))


@rule()
def select_scatter(input: TensorType, src: TensorType, dim: int, index: Int) -> TensorType:
    return _with_part_replaced(input, select_index(input, dim, index), src)


@rule()
def slice_scatter(
    input: TensorType,
    src: TensorType,
    dim: int = 0,
    start: Int | None = None,
    end: Int | None = None,
    step: Int = 1,
) -> TensorType:
    return _with_part_replaced(input, slice_axis(input, dim, start, end, step), src)
