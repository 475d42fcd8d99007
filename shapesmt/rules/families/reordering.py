"""Flips, rolls and shuffles."""

from collections.abc import Sequence
from dataclasses import replace

from shapesmt.rules.arguments import Axes, Ints, at_least, axes, listed, spread
from shapesmt.rules.families.indexing import part_of
from shapesmt.rules.families.views import transpose
from shapesmt.rules.formats import Format, format_of, is_channels_last, layout_for, shared_format
from shapesmt.rules.layouts import has_outer_channels, pointwise_result
from shapesmt.rules.registry import rule
from shapesmt.spec.tensor import Layout, Shape, TensorType
from shapesmt.spec.tracing import branch, may_fail_if, require, unknown_if
from shapesmt.terms import Int, all_of, both, either, maximum, negate


@rule()
def flip(input: TensorType, dims: Sequence[int]) -> TensorType:
    axes(dims, input.ndim)
    return replace(pointwise_result([input], input.shape, input.dtype), values=input.values)


@rule("Tensor.flip")
def flip_method(input: TensorType, *dims: Axes) -> TensorType:
    return flip(input, spread(dims))


def _needs_axes(x: TensorType, count: int) -> None:
    require(x.ndim >= count, "{op} needs at least {} axes, got {}", count, x.shape)


@rule()
def flipud(input: TensorType) -> TensorType:
    _needs_axes(input, 1)
    return flip(input, [0])


@rule()
def fliplr(input: TensorType) -> TensorType:
    _needs_axes(input, 2)
    return flip(input, [1])


@rule()
def rot90(input: TensorType, k: Int = 1, dims: Sequence[int] = (0, 1)) -> TensorType:
    require(len(dims) == 2, "{op} needs 2 axes, got {}", dims)
    _needs_axes(input, 2)
    flipped = flip(input, dims)
    if branch(k % 2 == 1):
        return replace(transpose(flipped, *dims), values=input.values)
    return flipped if input.layout is None or branch(k % 4 == 2) else replace(flipped, layout=None)


@rule(rare=True)
def roll(input: TensorType, shifts: Ints, dims: Axes = ()) -> TensorType:
    amounts, chosen = listed(shifts), listed(dims)
    require(len(amounts) == max(len(chosen), 1), "{op} needs one shift for each axis")
    in_range = [-input.ndim <= dim < input.ndim for dim in chosen]
    require(
        either(all(in_range), input.numel() == 0), "{op} cannot find the axes {} in {}", chosen, input.shape
    )
    if not chosen or not all(in_range):
        return TensorType(input.shape, input.dtype, values=input.values)
    result = input
    for amount, dim in zip(amounts, chosen, strict=True):
        result = TensorType(
            input.shape, input.dtype, _rolled_layout(result, amount, dim % input.ndim), input.values
        )
    return result


def _rolled_layout(x: TensorType, amount: Int, dim: int) -> Layout | None:
    """torch joins two slices. They can look channels-last where the whole does not, unless one is empty."""
    if x.layout is None or x.ndim not in (4, 5):
        return None
    size = x.shape[dim]
    tail = amount % maximum(size, 1)
    parts = [format_of(part_of(x, dim, length)) for length in (tail, size - tail)]
    whole = format_of(x)
    is_last = either(both(*whole), all_of(part.is_last for part in parts))
    known = either(both(*whole), tail == 0, all_of(part.known for part in parts))
    return layout_for(x.shape, Format(both(tail != 0, is_last), known))


def _shuffled(x: TensorType, shape: Shape) -> TensorType:
    return TensorType(shape, x.dtype, shared_format([x], shape), x.values)


def _shuffled_pixels(x: TensorType, shape: Shape) -> TensorType:
    if x.ndim == 5:
        is_last = is_channels_last(x)
        require(negate(is_last), "{op} cannot take a 5-dim input that is channels-last")
        may_fail_if(negate(either(is_last, has_outer_channels(x))), "{op} rejects 5-dim channels-last inputs")
    return _shuffled(x, shape)


@rule()
def pixel_shuffle(input: TensorType, upscale_factor: Int) -> TensorType:
    _needs_axes(input, 3)
    at_least(1, "the factor", factor := upscale_factor)
    *batch, channels, height, width = input.shape
    area = factor * factor
    require(channels % area == 0, "{op} needs the {} channels to be a multiple of {}", channels, area)
    return _shuffled_pixels(input, (*batch, channels // area, height * factor, width * factor))


@rule()
def pixel_unshuffle(input: TensorType, downscale_factor: Int) -> TensorType:
    _needs_axes(input, 3)
    at_least(1, "the factor", factor := downscale_factor)
    *batch, channels, height, width = input.shape
    for name, size in (("height", height), ("width", width)):
        require(size % factor == 0, "{op} needs the {} to be a multiple of {}, got {}", name, factor, size)
    unknown_if(both(input.numel() == 0, factor != 1), "{op} leaves the shape of an empty tensor as it is")
    return _shuffled_pixels(input, (*batch, channels * factor * factor, height // factor, width // factor))


@rule("channel_shuffle")
def channel_shuffle(input: TensorType, groups: Int) -> TensorType:
    _needs_axes(input, 3)
    at_least(1, "the number of groups", groups)
    channels = input.shape[1]
    require(channels % groups == 0, "{op} needs the {} channels to be a multiple of {}", channels, groups)
    return _shuffled(input, input.shape)
