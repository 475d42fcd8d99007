"""Ops that slide a window over spatial axes: convolution, pooling and resizing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from shapesmt.rules.arguments import (
    Ints,
    at_least,
    listed,
    needs_dtype,
    needs_rank,
    needs_shape,
    per_axis,
    same_dtype,
)
from shapesmt.rules.layouts import image_result, result_of
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import DTYPES, FLOATS
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.spec.tracing import fail, require, unknown_if
from shapesmt.terms import Int, both, ceildiv, either, minimum, product, same
from shapesmt.terms.floats import real, rounded, to_float


def window_count(
    size: Int, kernel: Int, stride: Int, padding: Int, dilation: Int, ceil_mode: bool = False
) -> Int:
    at_least(1, "the kernel size", kernel)
    at_least(1, "the stride", stride)
    at_least(1, "the dilation", dilation)
    at_least(0, "the padding", padding)
    reach, padded = dilation * (kernel - 1) + 1, size + 2 * padding
    padding_note, shown = ("", ()) if same(padding, 0) else (" with padding {}", (padding,))
    slack = padded - reach + (stride - 1 if ceil_mode else 0)
    require(
        slack >= 0, "{op} cannot fit a window of {} in an axis of size {}" + padding_note, reach, size, *shown
    )
    count = slack // stride + 1
    if not ceil_mode or (reach - padding >= stride) is True:
        return count
    # A last window that would start in the right padding is dropped.
    return minimum(count, ceildiv(size + padding, stride))


def _images(x: TensorType, rank: int) -> tuple[Shape, Int, Shape]:
    """(batch, channels, spatial sizes); the batch axis is optional."""
    needs_rank(x, rank + 1, rank + 2)
    return x.shape[: -rank - 1], x.shape[-rank - 1], x.shape[-rank:]


def _result(inputs: Sequence[TensorType], rank: int, shape: Shape) -> TensorType:
    return (
        image_result(inputs, shape) if len(shape) == rank + 2 else result_of(inputs, shape, inputs[0].dtype)
    )


def _not_empty(x: TensorType, sizes: Shape) -> None:
    require(product(sizes) != 0, "{op} allows only the batch of {} to be empty", x.shape)


def _filters(x: TensorType, weight: TensorType, bias: TensorType | None, rank: int, groups: Int) -> Shape:
    batch, channels, spatial = _images(x, rank)
    needs_rank(weight, rank + 2, name="a weight")
    at_least(1, "groups", groups)
    filters = weight.shape[0]
    require(filters >= groups, "{op} needs at least {} filters, got {}", groups, filters)
    require(filters % groups == 0, "{op} needs the {} filters to be a multiple of {} groups", filters, groups)
    # torch skips the kernel, and most of its checks, for an empty batch.
    skipped = product(batch) * channels == 0
    unknown_if(either(channels == 0, weight.numel() == 0), "{op} without channels or weights has no rule")
    require(either(product(spatial) != 0, skipped), "{op} allows only the batch of {} to be empty", x.shape)
    same_dtype(x, weight, bias)
    needs_dtype(x.dtype, FLOATS, unsure=DTYPES)
    return weight.shape[2:]


def _convolutions(rank: int) -> None:
    @rule(f"conv{rank}d")
    def conv(
        input: TensorType,
        weight: TensorType,
        bias: TensorType | None = None,
        stride: Ints = 1,
        padding: Ints | Literal["same", "valid"] = 0,
        dilation: Ints = 1,
        groups: Int = 1,
    ) -> TensorType:
        kernel = _filters(input, weight, bias, rank, groups)
        batch, channels, spatial = _images(input, rank)
        expected = weight.shape[1] * groups
        require(channels == expected, "{op} needs {} input channels, got {}", expected, channels)
        needs_shape(bias, weight.shape[:1], "a bias")
        strides, dilations = per_axis(stride, rank, "stride"), per_axis(dilation, rank, "dilation")
        for step in dilations:
            unknown_if(
                both(step < 1, product(batch) == 0), "{op} of an empty batch may not check its dilation"
            )
        if isinstance(padding, str) and padding == "same":
            for step in strides:
                require(step == 1, "{op} with padding='same' needs stride 1, got {}", step)
            spatial = tuple(n + d * (k - 1) for n, d, k in zip(spatial, dilations, kernel, strict=True))
        pads = per_axis(0 if isinstance(padding, str) else padding, rank, "padding")
        sizes = map(window_count, spatial, kernel, strides, pads, dilations)
        return _result([input, weight], rank, (*batch, weight.shape[0], *sizes))

    @rule(f"conv_transpose{rank}d")
    def conv_transpose(
        input: TensorType,
        weight: TensorType,
        bias: TensorType | None = None,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: Int = 1,
        dilation: Ints = 1,
    ) -> TensorType:
        kernel = _filters(input, weight, bias, rank, groups)
        batch, channels, spatial = _images(input, rank)
        require(
            channels == weight.shape[0], "{op} needs {} input channels, got {}", weight.shape[0], channels
        )
        needs_shape(bias, [weight.shape[1] * groups], "a bias")
        unknown_if(input.numel() == 0, "{op} of an empty tensor has no rule")
        options = {
            "stride": stride,
            "padding": padding,
            "output_padding": output_padding,
            "dilation": dilation,
        }
        sizes = map(_spread_size, spatial, kernel, *(per_axis(v, rank, name) for name, v in options.items()))
        return _result([input, weight], rank, (*batch, weight.shape[1] * groups, *sizes))


def _spread_size(size: Int, kernel: Int, stride: Int, padding: Int, extra: Int, dilation: Int) -> Int:
    at_least(1, "the stride and the dilation", stride, dilation)
    at_least(0, "the padding", padding, extra)
    require(
        either(extra < stride, extra < dilation), "{op} needs output_padding {} to be below the stride", extra
    )
    result = (size - 1) * stride - 2 * padding + dilation * (kernel - 1) + extra + 1
    require(result >= 1, "{op} would turn an axis of size {} into one of size {}", size, result)
    return result


def _pooled(
    x: TensorType,
    rank: int,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
) -> TensorType:
    batch, channels, spatial = _images(x, rank)
    needs_dtype(x.dtype, FLOATS if rank < 3 else ("float32", "float64"), unsure=DTYPES)
    _not_empty(x, (channels, *spatial))
    kernel, pads = per_axis(kernel_size, rank, "kernel_size"), per_axis(padding, rank, "padding")
    strides = kernel if stride is None or not listed(stride) else per_axis(stride, rank, "stride")
    for size, pad in zip(kernel, pads, strict=True):
        require(2 * pad <= size, "{op} needs padding {} to be at most half of the kernel size {}", pad, size)
    dilations = per_axis(dilation, rank, "dilation")
    sizes = map(window_count, spatial, kernel, strides, pads, dilations, [ceil_mode] * rank)
    return _result([x], rank, (*batch, channels, *sizes))


def _pools(rank: int) -> None:
    @rule(f"max_pool{rank}d")
    def max_pool(
        input: TensorType,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
    ) -> TensorType:
        return _pooled(input, rank, kernel_size, stride, padding, dilation, ceil_mode)

    @rule(f"avg_pool{rank}d")
    def avg_pool(
        input: TensorType,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> TensorType:
        result = _pooled(input, rank, kernel_size, stride, padding, 1, ceil_mode)
        if rank == 3:  # only here does padding not make room for the window
            for size, kernel in zip(input.shape[-3:], per_axis(kernel_size, 3, "kernel_size"), strict=True):
                require(size >= kernel, "{op} cannot fit a window of {} in an axis of size {}", kernel, size)
        return result

    @rule(f"adaptive_avg_pool{rank}d", f"adaptive_max_pool{rank}d")
    def adaptive_pool(input: TensorType, output_size: Int | Sequence[Int | None]) -> TensorType:
        batch, channels, spatial = _images(input, rank)
        wanted = tuple(output_size) if isinstance(output_size, Sequence) else (output_size,) * rank
        require(len(wanted) == rank, "{op} needs {} output sizes, got {}", rank, len(wanted))
        sizes = tuple(old if new is None else new for old, new in zip(spatial, wanted, strict=True))
        at_least(0, "the output size", *sizes)
        needs_dtype(input.dtype, FLOATS, unsure=DTYPES)
        unknown_if(
            channels * product(spatial) * product(sizes) == 0, "{op} of or to an empty image has no rule"
        )
        return _result([input], rank, (*batch, channels, *sizes))


for _rank in (1, 2, 3):
    _convolutions(_rank)
    _pools(_rank)


@rule()
def unfold(
    input: TensorType, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
) -> TensorType:
    batch, channels, spatial = _images(input, 2)
    needs_dtype(input.dtype, (*FLOATS, "bool"))
    _not_empty(input, (channels, *spatial))
    options = {"kernel_size": kernel_size, "stride": stride, "padding": padding, "dilation": dilation}
    kernel, *others = (per_axis(value, 2, name) for name, value in options.items())
    count = product(map(window_count, spatial, kernel, *others))
    return TensorType((*batch, channels * product(kernel), count), input.dtype)


Mode = Literal["nearest", "nearest-exact", "area", "linear", "bilinear", "bicubic", "trilinear"]
_SMOOTH_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


def _scaled(size: Int, factor: float | Int) -> Int:
    if not isinstance(factor, float):
        return size * factor
    if not 0 < factor < 2**32:
        fail("{op} cannot scale by {}", factor)
    numerator, denominator = factor.as_integer_ratio()
    # Such a factor, 0.5 or 1.25 say, multiplies exactly up to 2**45, and no tensor has that many elements.
    if numerator < 256 and denominator <= 256:
        return size * numerator // denominator
    return rounded("trunc", real("f*", to_float(size), factor))


@rule()
def interpolate(
    input: TensorType,
    size: Ints | None = None,
    scale_factor: float | Int | Sequence[float | Int] | None = None,
    mode: Mode = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> TensorType:
    needs_rank(input, *([_SMOOTH_RANKS[mode] + 2] if mode in _SMOOTH_RANKS else [3, 4, 5]))
    require(align_corners is None or mode in _SMOOTH_RANKS, "{op} takes no align_corners in {} mode", mode)
    require(not antialias or mode in ("bilinear", "bicubic"), "{op} cannot antialias in {} mode", mode)
    wanted = scale_factor if size is None else size
    if wanted is None or (size is not None and (scale_factor is not None or recompute_scale_factor)):
        fail("{op} needs either a size or a scale_factor")
    spatial = input.shape[2:]
    values = tuple(wanted) if isinstance(wanted, Sequence) else (wanted,) * len(spatial)
    require(len(values) == len(spatial), "{op} needs {} sizes or factors, got {}", len(spatial), len(values))
    sizes = tuple(map(_scaled, spatial if size is None else (1,) * len(spatial), values))
    needs_dtype(input.dtype, ("float32", "float64") if antialias else FLOATS, unsure=DTYPES)
    shape = (*input.shape[:2], *sizes)
    if mode == "area":
        unknown_if(product(input.shape[1:] + sizes) <= 0, "{op} of or to an empty image has no rule")
        at_least(0, "the output size", *sizes)
    else:
        _not_empty(input, input.shape[1:])
        for old, new in zip(spatial, sizes, strict=True):
            require(new >= 1, "{op} would turn an axis of size {} into one of size {}", old, new)
    return image_result([input], shape)
