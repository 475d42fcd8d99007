"""Convolution."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from shapesmt.rules.arguments import (
    Ints,
    at_least,
    needs_dtype,
    needs_rank,
    needs_shape,
    per_axis,
    same_dtype,
)
from shapesmt.rules.families.views import contiguous, rearranged, unsqueeze
from shapesmt.rules.formats import formatted
from shapesmt.rules.layouts import result_of
from shapesmt.rules.registry import rule
from shapesmt.rules.windows import images, loosely_require, not_empty, window_count
from shapesmt.spec.dtypes import COMPLEX, FLOATS, INEXACT, INTEGERS
from shapesmt.spec.tensor import Shape, TensorType, equal_shapes
from shapesmt.spec.tracing import require, unknown, unknown_if
from shapesmt.terms import Bool, Int, all_of, any_of, both, either, negate, product


def _check_filters(
    x: TensorType, weight: TensorType, bias: TensorType | None, rank: int, groups: Int
) -> Bool:
    """Returns whether the batch is empty; torch then skips the kernel, and the checks in it."""
    batch, channels, spatial = images(x, rank)
    if weight.ndim != rank + 2 and x.dtype in COMPLEX:
        unknown("{op} of complex numbers has no rule for a weight of this rank")
    needs_rank(weight, rank + 2, name="a weight")
    at_least(1, "groups", groups)
    filters = weight.shape[0]
    require(filters >= groups, "{op} needs at least {} filters, got {}", groups, filters)
    require(filters % groups == 0, "{op} needs the {} filters to be a multiple of {} groups", filters, groups)
    unknown_if(either(channels == 0, weight.numel() == 0), "{op} without channels or weights has no rule")
    skipped = product(batch) == 0
    not_empty(x, spatial, unless=skipped)
    same_dtype(x, weight, bias)
    needs_dtype(x.dtype, (*INEXACT, "int64"), unsure=INTEGERS)
    return skipped


def _doubt_other_dtype(x: TensorType, bias: TensorType | None) -> None:
    if bias is not None and bias.dtype != x.dtype:
        unknown("{op} converts a bias of another dtype at some sizes only")


def _result(x: TensorType, weight: TensorType, shape: Shape, groups: Int, *, is_usual: Bool) -> TensorType:
    """oneDNN keeps a channels-last format. It takes float32 calls that are `usual`; the fallbacks vary."""
    rank = weight.ndim - 2
    if x.layout is None and weight.layout is None:
        return TensorType(shape, x.dtype)
    if x.dtype in COMPLEX:
        return result_of([x, weight], shape, x.dtype)
    is_batched = x.ndim == weight.ndim
    if not is_batched:
        x, shape = unsqueeze(x, 0), (1, *shape)
    if rank == 1:
        x = contiguous(x)
    fallback_keeps = both(rank < 3, groups == 1)
    is_taken = both(x.dtype == "float32", is_usual, either(shape[0] > 1, groups > 1))
    result = formatted([x, weight], shape, is_reliable=either(fallback_keeps, is_taken))
    return result if is_batched else rearranged(result, range(1, len(shape)))


def _convolved(
    x: TensorType,
    weight: TensorType,
    bias: TensorType | None,
    rank: int,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: Int,
) -> TensorType:
    is_same = isinstance(padding, str) and padding == "same"
    if isinstance(padding, str):
        _doubt_other_dtype(x, bias)
    skipped = _check_filters(x, weight, bias, rank, groups)
    (batch, channels, spatial), kernel = images(x, rank), weight.shape[2:]
    expected = weight.shape[1] * groups
    require(channels == expected, "{op} needs {} input channels, got {}", expected, channels)
    needs_shape(bias, weight.shape[:1], "a bias")
    strides, dilations = per_axis(stride, rank, "stride"), per_axis(dilation, rank, "dilation")
    for step in dilations:
        loosely_require(skipped, step >= 1, "{op} needs the dilation to be at least 1, got {}", step)
    if is_same:
        for step in strides:
            require(step == 1, "{op} with padding='same' needs stride 1, got {}", step)
        # Uneven padding makes a padded copy first.
        is_even = all_of(d * (k - 1) % 2 == 0 for d, k in zip(dilations, kernel, strict=True))
        if x.layout is not None:
            x = replace(x, layout=x.layout._replace(known=both(x.layout.known, is_even)))
        spatial = tuple(n + d * (k - 1) for n, d, k in zip(spatial, dilations, kernel, strict=True))
    pads = per_axis(0 if isinstance(padding, str) else padding, rank, "padding")
    shape = (
        *batch,
        weight.shape[0],
        *map(window_count, spatial, kernel, strides, pads, dilations, strict=False),
    )
    return _result(x, weight, shape, groups, is_usual=product(kernel[-2:]) != 1)


def _transposed(
    x: TensorType,
    weight: TensorType,
    bias: TensorType | None,
    rank: int,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    dilation: Ints,
    groups: Int,
) -> TensorType:
    _doubt_other_dtype(x, bias)
    skipped = _check_filters(x, weight, bias, rank, groups)
    (batch, channels, spatial), kernel = images(x, rank), weight.shape[2:]
    require(channels == weight.shape[0], "{op} needs {} input channels, got {}", weight.shape[0], channels)
    needs_shape(bias, [weight.shape[1] * groups], "a bias")
    strides, pads = per_axis(stride, rank, "stride"), per_axis(padding, rank, "padding")
    extras, dilations = per_axis(output_padding, rank, "output_padding"), per_axis(dilation, rank, "dilation")
    sizes = map(
        _spread_size, spatial, kernel, strides, pads, extras, dilations, [skipped] * rank, strict=False
    )
    shape = (*batch, weight.shape[1] * groups, *sizes)
    is_usual = both(product(kernel[-2:]) != 1, *(a < b for a, b in zip(extras, strides, strict=True)))
    return _result(x, weight, shape, groups, is_usual=is_usual)


def _spread_size(
    size: Int, kernel: Int, stride: Int, padding: Int, extra: Int, dilation: Int, skipped: Bool
) -> Int:
    at_least(1, "the stride", stride)
    at_least(0, "the padding", padding, extra)
    loosely_require(skipped, dilation >= 1, "{op} needs the dilation to be at least 1, got {}", dilation)
    fits = either(extra < stride, extra < dilation)
    loosely_require(skipped, fits, "{op} needs output_padding {} to be below the stride", extra)
    result = (size - 1) * stride - 2 * padding + dilation * (kernel - 1) + extra + 1
    unknown_if(result == 0, "{op} gives an empty image at some sizes, and fails at others")
    loosely_require(
        skipped, result >= 1, "{op} would turn an axis of size {} into one of size {}", size, result
    )
    return result


def _register(rank: int) -> None:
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
        return _convolved(input, weight, bias, rank, stride, padding, dilation, groups)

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
        return _transposed(input, weight, bias, rank, stride, padding, output_padding, dilation, groups)


def _register_aten(rank: int) -> None:
    """These take only lists."""

    @rule(f"aten.conv{rank}d")
    def conv(
        input: TensorType,
        weight: TensorType,
        bias: TensorType | None = None,
        stride: Sequence[Int] = (1,),
        padding: Sequence[Int] | Literal["same", "valid"] = (0,),
        dilation: Sequence[Int] = (1,),
        groups: Int = 1,
    ) -> TensorType:
        return _convolved(input, weight, bias, rank, stride, padding, dilation, groups)

    @rule(f"aten.conv_transpose{rank}d")
    def conv_transpose(
        input: TensorType,
        weight: TensorType,
        bias: TensorType | None = None,
        stride: Sequence[Int] = (1,),
        padding: Sequence[Int] = (0,),
        output_padding: Sequence[Int] = (0,),
        groups: Int = 1,
        dilation: Sequence[Int] = (1,),
    ) -> TensorType:
        return _transposed(input, weight, bias, rank, stride, padding, output_padding, dilation, groups)


for _rank in (1, 2, 3):
    _register(_rank)
    _register_aten(_rank)


@rule("convolution aten.convolution")
def convolution(
    input: TensorType,
    weight: TensorType,
    bias: TensorType | None,
    stride: Sequence[Int],
    padding: Sequence[Int],
    dilation: Sequence[Int],
    transposed: bool,
    output_padding: Sequence[Int],
    groups: Int,
) -> TensorType:
    rank = weight.ndim - 2
    require(rank > 0, "{op} needs a weight of at least 3 axes, got {}", weight.shape)
    needs_rank(input, weight.ndim)
    if rank > 3:
        unknown("{op} has a rule for at most 3 spatial axes")
    needs_dtype(input.dtype, (*FLOATS, "int64"), unsure=INTEGERS)
    _doubt_other_dtype(input, bias)
    if transposed:
        return _transposed(input, weight, bias, rank, stride, padding, output_padding, dilation, groups)
    at_least(0, "the output padding", *per_axis(output_padding, rank, "output_padding"))
    return _convolved(input, weight, bias, rank, stride, padding, dilation, groups)


@rule("aten._convolution")
def convolution_with_flags(
    input: TensorType,
    weight: TensorType,
    bias: TensorType | None,
    stride: Sequence[Int],
    padding: Sequence[Int],
    dilation: Sequence[Int],
    transposed: bool,
    output_padding: Sequence[Int],
    groups: Int,
    benchmark: bool,
    deterministic: bool,
    cudnn_enabled: bool,
    allow_tf32: bool = True,
) -> TensorType:
    return convolution(input, weight, bias, stride, padding, dilation, transposed, output_padding, groups)


@rule("aten.convolution_backward")
def convolution_backward(
    grad_output: TensorType,
    input: TensorType,
    weight: TensorType,
    bias_sizes: Sequence[Int] | None,
    stride: Sequence[Int],
    padding: Sequence[Int],
    dilation: Sequence[Int],
    transposed: bool,
    output_padding: Sequence[Int],
    groups: Int,
    output_mask: Sequence[bool],
) -> tuple[TensorType | None, ...]:
    unknown_if(any_of(x.numel() == 0 for x in (input, weight)), "{op} of an empty tensor has no rule")
    if (
        len(output_mask) != 3
        or input.dtype not in FLOATS
        or len({grad_output.dtype, input.dtype, weight.dtype}) > 1
    ):
        unknown("{op} has a rule only for floats of one dtype, and a mask of three flags")
    unknown_if(any_of(step < 1 for step in dilation), "{op} may not check its dilation")
    output = convolution(input, weight, None, stride, padding, dilation, transposed, output_padding, groups)
    if output_mask[2] and not output_mask[1]:
        unknown("{op} may give the weight's gradient with the bias's, though it is not asked for")
    require(
        transposed or all_of(n == 0 for n in output_padding), "{op} takes output_padding only if transposed"
    )
    unchecked = (
        transposed or not output_mask[0] or negate(equal_shapes(grad_output.shape[:2], output.shape[:2]))
    )
    fits = equal_shapes(grad_output.shape, output.shape)
    loosely_require(
        unchecked, fits, "{op} needs a gradient of shape {}, got {}", output.shape, grad_output.shape
    )
    shapes = (input.shape, weight.shape, output.shape[1:2])
    return tuple(
        result_of([grad_output, input, weight], shape, input.dtype) if is_wanted else None
        for shape, is_wanted in zip(shapes, output_mask, strict=True)
    )
