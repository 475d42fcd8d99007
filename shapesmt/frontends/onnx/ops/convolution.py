"""Convolutions."""

from collections.abc import Sequence

from shapesmt.frontends.onnx.arguments import needs_rank, needs_rank_from, needs_shape
from shapesmt.frontends.onnx.contents import integers
from shapesmt.frontends.onnx.leniency import erratic_if_empty, unchecked, unsupported
from shapesmt.frontends.onnx.ops.quantization import is_one, needs_one, needs_one_or_each
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.frontends.onnx.windows import Window, counts, windows
from shapesmt.rules.arguments import at_least
from shapesmt.spec.tensor import Shape, equal_shapes
from shapesmt.spec.tracing import require, simplified, unknown_if
from shapesmt.terms import Int, negate, product

type Ints = Sequence[int]


def _windows(
    x: Tensor, weight: Tensor, kernel_shape: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str
) -> list[Window]:
    needs_rank_from(x, 3)
    needs_rank(weight, x.ndim, name="a weight")
    kernel = weight.shape[2:]
    fits = not kernel_shape or equal_shapes(kernel, kernel_shape)
    require(fits, "{op} has kernel_shape {}, but a weight of {}", kernel_shape, weight.shape)
    erratic_if_empty(*weight.shape)
    require(not pads or auto_pad in ("NOTSET", ""), "{op} cannot have both pads and auto_pad")
    return windows(kernel, strides, dilations, pads, auto_pad)


def _convolved(x: Tensor, weight: Tensor, group: int, each: Sequence[Window]) -> Shape:
    at_least(1, "the group count", group)
    filters, channels = weight.shape[0], weight.shape[1] * group
    require(x.shape[1] == channels, "{op} needs {} input channels, got {}", channels, x.shape[1])
    require(filters % group == 0, "{op} needs the {} filters to be a multiple of {} groups", filters, group)
    unsupported(any(w.keeps_size and w.dilation > 1 for w in each), "dilations with auto_pad SAME")
    return x.shape[0], filters, *counts(each, x.shape[2:])


@op("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    each = _windows(x, weight, kernel_shape, strides, dilations, pads, auto_pad)
    shape = _convolved(x, weight, group, each)
    needs_shape(bias, shape[1:2], "a bias")
    return like(x, shape)


@op("ConvInteger")
def conv_integer(
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    each = _windows(x, weight, kernel_shape, strides, dilations, pads, auto_pad)
    needs_one(x_zero, "x_zero_point")
    needs_one_or_each(weight_zero, weight.shape[0], "w_zero_point")
    unsupported(negate(is_one(weight_zero)), "a zero point for each filter")
    return Tensor(_convolved(x, weight, group, each), "int32")


@op("QLinearConv")
def quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    weight_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    each = _windows(x, weight, kernel_shape, strides, dilations, pads, auto_pad)
    for given in (x_scale, x_zero, y_scale, y_zero):
        needs_one(given, "scale or zero point of x and y")
    for given in (weight_scale, weight_zero):
        needs_one_or_each(given, weight.shape[0], "scale or zero point of w")
    needs_shape(bias, weight.shape[:1], "a bias")
    return Tensor(_convolved(x, weight, group, each), y_zero.dtype)


@op("DeformConv")
def deform_conv(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    each = _windows(x, weight, kernel_shape, strides, dilations, pads, "NOTSET")
    erratic_if_empty(*x.shape)
    for w, size in zip(each, x.shape[2:], strict=True):
        unchecked(size + w.before + w.after >= w.reach, "a kernel that fits in its input")
    batch, filters, *sizes = _convolved(x, weight, group, each)
    unsupported(x.ndim != 4, "other than two spatial axes")
    at_least(1, "offset_group", offset_group)
    template = "{op} needs the {} channels to be a multiple of {} offset groups"
    require(x.shape[1] % offset_group == 0, template, x.shape[1], offset_group)
    taps = offset_group * product(weight.shape[2:])
    needs_shape(offset, (batch, taps * len(each), *sizes), "an offset")
    needs_shape(mask, (batch, taps, *sizes), "a mask")
    needs_shape(bias, (filters,), "a bias")
    return like(x, (batch, filters, *sizes))


@op("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    each = _windows(x, weight, kernel_shape, strides, dilations, pads, auto_pad)
    at_least(1, "the group count", group)
    channels, filters = weight.shape[0], weight.shape[1] * group
    require(x.shape[1] == channels, "{op} needs {} input channels, got {}", channels, x.shape[1])
    require(
        channels % group == 0, "{op} needs the {} channels to be a multiple of {} groups", channels, group
    )
    extras = output_padding or [0] * len(each)
    require(len(extras) == len(each), "{op} needs {} output paddings, got {}", len(each), extras)
    is_full = len(output_shape) == x.ndim
    unsupported(is_full, "an output_shape that includes the batch and channels")
    require(
        is_full or len(output_shape) in (0, len(each)),
        "{op} needs {} output sizes, got {}",
        len(each),
        output_shape,
    )
    needs_shape(bias, (filters,), "a bias")
    wanted: Sequence[int | None] = output_shape[2 * is_full :] or [None] * len(each)
    return like(x, (x.shape[0], filters, *map(_spread, each, x.shape[2:], extras, wanted, strict=True)))


def _spread(window: Window, size: Int, extra: int, wanted: int | None) -> Int:
    limit = max(window.stride, window.dilation)
    require(0 <= extra < limit, "{op} needs an output padding from 0 to {}, got {}", limit - 1, extra)
    unsupported(extra >= window.stride, "an output_padding as large as the stride")
    erratic_if_empty(size)
    full = (size - 1) * window.stride + extra + window.reach
    if wanted is not None:
        result: Int = wanted
        template = "{op} cannot turn an axis of size {} into one of size {}"
        require(wanted < size * window.stride + window.reach, template, size, wanted)
    elif window.keeps_size:
        result = size * window.stride
        unknown_if(full < result, "onnxruntime's {op} departs from ONNX where a stride exceeds its kernel")
    else:
        result = full - window.before - window.after
    require(simplified(result >= 1), "{op} would turn an axis of size {} into one of size {}", size, result)
    return result


@op("Col2Im")
def col2im(
    x: Tensor, image: Tensor, block: Tensor, *, dilations: Ints = (), pads: Ints = (), strides: Ints = ()
) -> Tensor:
    needs_rank(x, 3)
    sizes, kernel = integers(image, "image_shape"), integers(block, "block_shape")
    require(len(sizes) == len(kernel) >= 1, "{op} cannot cut an image of {} into blocks of {}", sizes, kernel)
    at_least(1, "each image size", *sizes)
    blocks, area = product(counts(windows(kernel, strides, dilations, pads), sizes)), product(kernel)
    batch, rows, columns = x.shape
    at_least(1, "the number of rows", rows)
    require(rows % area == 0, "{op} needs its {} rows to be a multiple of the block's size {}", rows, area)
    require(columns == blocks, "{op} needs {} blocks for an image of {}, got {}", blocks, sizes, columns)
    return like(x, (batch, rows // area, *sizes))
