"""Ops that rearrange the axes of one tensor."""

from __future__ import annotations

from collections.abc import Sequence

from shapesmt.rules.arguments import Axes, Ints, at_least, axes, axis, listed, needs_rank, real_axis, spread
from shapesmt.rules.broadcasting import with_rank
from shapesmt.rules.layouts import (
    image_result,
    is_contiguous,
    layout_of,
    packed,
    result_of,
    viewable,
    viewed_strides,
)
from shapesmt.rules.registry import rule
from shapesmt.spec.tensor import Layout, Shape, TensorType
from shapesmt.spec.tracing import branch, may_fail_if, require, simplified, unknown_if
from shapesmt.terms import Int, both, either, floordiv, implies, negate, product, same, select


def _is_placeholder(size: Int) -> bool:
    """A computed size that happens to be -1 is a placeholder too."""
    return branch(simplified(size == -1))


def _resolved(sizes: Shape, count: Int, source: Shape) -> Shape:
    """The sizes with their -1 filled in, so that they hold `count` elements."""
    free = [i for i, size in enumerate(sizes) if _is_placeholder(size)]
    require(len(free) < 2, "{op} can infer only one size of {}", sizes)
    given = [size for i, size in enumerate(sizes) if i not in free]
    for size in given:
        require(simplified(size >= 0), "{op} is given the negative size {}", size)
    rest = product(given)
    if not free:
        require(rest == count, "{op} cannot turn {} ({} elements) into {} ({})", source, count, sizes, rest)
        return sizes
    require(rest != 0, "{op} cannot infer the -1 in {}, because the other sizes hold no elements", sizes)
    inferred = floordiv(count, rest, nonzero=True)
    indivisible = "{op} cannot turn {} into {}: {} elements are not a multiple of {}"
    require(inferred * rest == count, indivisible, source, sizes, count, rest)
    return (*sizes[: free[0]], inferred, *sizes[free[0] + 1 :])


def _reshaped(x: TensorType, shape: Shape, *, may_copy: bool) -> TensorType:
    if x.layout is None or is_contiguous(x) is True:
        return TensorType(shape, x.dtype, x.layout and packed(shape))
    (possible, regardless), known = viewable(x, shape), x.layout.known
    strides = viewed_strides(x, shape)
    if may_copy:
        strides = tuple(select(possible, a, b) for a, b in zip(strides, packed(shape).strides, strict=True))
    else:
        may_fail_if(
            negate(either(known, regardless)), "{op} depends on strides that are not known; use reshape"
        )
        apart = "{op} cannot turn {} with strides {} into {} without a copy; use reshape"
        require(implies(known, possible), apart, x.shape, x.layout.strides, shape)
    return TensorType(shape, x.dtype, Layout(strides, known))


@rule(keeps="all")
def reshape(input: TensorType, *shape: Ints) -> TensorType:
    return _reshaped(input, _resolved(spread(shape), input.numel(), input.shape), may_copy=True)


@rule("Tensor.view", keeps="all")
def view(input: TensorType, *size: Ints) -> TensorType:
    return _reshaped(input, _resolved(spread(size), input.numel(), input.shape), may_copy=False)


@rule("Tensor.view_as", keeps="all")
def view_as(input: TensorType, other: TensorType) -> TensorType:
    return view(input, other.shape)


@rule("Tensor.reshape_as", keeps="all")
def reshape_as(input: TensorType, other: TensorType) -> TensorType:
    return reshape(input, other.shape)


@rule(keeps="all")
def flatten(input: TensorType, start_dim: int = 0, end_dim: int = -1) -> TensorType:
    start, end = axis(start_dim, input.ndim), axis(end_dim, input.ndim) + 1
    require(start < end, "{op} needs start_dim to come before end_dim")
    shape = input.shape
    return _reshaped(input, (*shape[:start], product(shape[start:end]), *shape[end:]), may_copy=True)


@rule(keeps="all")
def unflatten(input: TensorType, dim: int, sizes: Sequence[Int]) -> TensorType:
    dim, shape = real_axis(input, dim), input.shape
    require(bool(sizes), "{op} needs at least one size")
    parts = _resolved(tuple(sizes), shape[dim], shape[dim : dim + 1])
    strides = layout_of(input).strides
    inner = tuple(strides[dim] * step for step in packed(parts).strides)
    layout = input.layout and input.layout._replace(strides=strides[:dim] + inner + strides[dim + 1 :])
    return TensorType(shape[:dim] + parts + shape[dim + 1 :], input.dtype, layout)


def rearranged(x: TensorType, order: Sequence[int | None]) -> TensorType:
    """The axes in this order, with a new axis for each None. Those left out must have size 1."""
    shape = tuple(1 if i is None else x.shape[i] for i in order)
    kept = [i for i in order if i is not None]
    if x.layout is None and kept == sorted(kept):
        return TensorType(shape, x.dtype)
    strides, known = layout_of(x)
    return TensorType(shape, x.dtype, Layout(tuple(1 if i is None else strides[i] for i in order), known))


@rule(keeps="all")
def squeeze(input: TensorType, dim: Axes | None = None) -> TensorType:
    chosen = range(input.ndim) if dim is None else axes(dim, input.ndim)
    return rearranged(
        input, [i for i, size in enumerate(input.shape) if not (i in chosen and branch(size == 1))]
    )


@rule(keeps="all")
def unsqueeze(input: TensorType, dim: int) -> TensorType:
    dim = axis(dim, input.ndim + 1)
    return rearranged(input, [*range(dim), None, *range(dim, input.ndim)])


@rule(keeps="all")
def permute(input: TensorType, *dims: Axes) -> TensorType:
    order = spread(dims)
    require(len(order) == input.ndim, "{op} needs {} axes for {}, got {}", input.ndim, input.shape, order)
    return rearranged(input, axes(order, input.ndim))


@rule("transpose", "swapaxes", "swapdims", keeps="all")
def transpose(input: TensorType, dim0: int, dim1: int) -> TensorType:
    a, b = axis(dim0, input.ndim), axis(dim1, input.ndim)
    return rearranged(input, [{a: b, b: a}.get(i, i) for i in range(input.ndim)])


@rule(keeps="all")
def t(input: TensorType) -> TensorType:
    needs_rank(input, 0, 1, 2)
    return transpose(input, 0, -1)


@rule("Tensor.T", keeps="all")
def reverse_axes(input: TensorType) -> TensorType:
    return rearranged(input, range(input.ndim)[::-1])


@rule("Tensor.mT", keeps="all")
def transpose_matrices(input: TensorType) -> TensorType:
    return transpose(input, -2, -1) if input.ndim else input


@rule("movedim", "moveaxis", keeps="all")
def movedim(input: TensorType, source: Axes, destination: Axes) -> TensorType:
    require(len(listed(source)) == len(listed(destination)), "{op} needs a destination for each source")
    moved = dict(zip(axes(destination, input.ndim), axes(source, input.ndim), strict=True))
    others = iter(i for i in range(input.ndim) if i not in moved.values())
    return rearranged(input, [moved[i] if i in moved else next(others) for i in range(input.ndim)])


@rule("Tensor.contiguous", keeps="all")
def contiguous(input: TensorType) -> TensorType:
    return input if input.layout is None else TensorType(input.shape, input.dtype, packed(input.shape))


@rule("Tensor.expand", "broadcast_to", keeps="all")
def expand(input: TensorType, *size: Ints) -> TensorType:
    sizes = spread(size)
    mismatch = ("{op} cannot stretch {} to {}: only axes of size 1 can grow", input.shape, sizes)
    added = len(sizes) - input.ndim
    require(added >= 0, *mismatch)
    at_least(0, "a new axis", *sizes[:added])
    shape: list[Int] = list(sizes[:added])
    strides: list[Int] = [0] * added
    for old, stride, new in zip(input.shape, layout_of(input).strides, sizes[added:], strict=True):
        new = select(simplified(new == -1), old, new)
        require(either(new == old, both(old == 1, new >= 0)), *mismatch)
        shape.append(new)
        strides.append(stride if same(old, new) else select(old == 1, 0, stride))
    if not added and all(map(same, shape, input.shape)):
        return input
    return TensorType(tuple(shape), input.dtype, Layout(tuple(strides), layout_of(input).known))


@rule("Tensor.expand_as", keeps="all")
def expand_as(input: TensorType, other: TensorType) -> TensorType:
    return expand(input, other.shape)


@rule("Tensor.repeat", keeps="all")
def repeat(input: TensorType, *repeats: Ints) -> TensorType:
    counts = spread(repeats)
    require(len(counts) >= input.ndim, "{op} needs a count for each axis of {}, got {}", input.shape, counts)
    shape = with_rank(input.shape, len(counts))
    result = tuple(size * count for size, count in zip(shape, counts, strict=True))
    at_least(0, "each size", *result)
    return TensorType(result, input.dtype)


@rule(keeps="all")
def tile(input: TensorType, *dims: Ints) -> TensorType:
    counts = spread(dims)
    return repeat(input, with_rank(counts, input.ndim))


@rule(keeps="all")
def flip(input: TensorType, *dims: Axes) -> TensorType:
    axes(spread(dims), input.ndim)
    return result_of([input], input.shape, input.dtype)


@rule(keeps="all")
def roll(input: TensorType, shifts: Ints, dims: Axes = ()) -> TensorType:
    count = len(listed(shifts))
    require(count == max(len(listed(dims)), 1), "{op} needs one shift for each axis")
    for dim in listed(dims):
        in_range = -input.ndim <= dim < input.ndim
        require(either(in_range, input.numel() == 0), "{op} has no axis {} in {}", dim, input.shape)
    return image_result([input], input.shape)


@rule(keeps="all")
def pixel_shuffle(input: TensorType, upscale_factor: Int) -> TensorType:
    require(input.ndim >= 3, "{op} needs at least 3 axes, got {}", input.shape)
    at_least(1, "the factor", upscale_factor)
    *batch, channels, height, width = input.shape
    area = upscale_factor * upscale_factor
    require(channels % area == 0, "{op} needs the {} channels to be a multiple of {}", channels, area)
    return _shuffled(input, (*batch, channels // area, height * upscale_factor, width * upscale_factor))


@rule(keeps="all")
def pixel_unshuffle(input: TensorType, downscale_factor: Int) -> TensorType:
    require(input.ndim >= 3, "{op} needs at least 3 axes, got {}", input.shape)
    at_least(1, "the factor", factor := downscale_factor)
    *batch, channels, height, width = input.shape
    for name, size in (("height", height), ("width", width)):
        require(size % factor == 0, "{op} needs the {} to be a multiple of {}, got {}", name, factor, size)
    unknown_if(input.numel() == 0, "{op} of an empty tensor has no rule")
    return _shuffled(input, (*batch, channels * factor * factor, height // factor, width // factor))


def _shuffled(x: TensorType, shape: Shape) -> TensorType:
    result = image_result([x], shape)
    if x.ndim == 5 and result.layout:
        may_fail_if(negate(result.layout.known), "{op} rejects a 5-dim input that is channels-last")
    return result
