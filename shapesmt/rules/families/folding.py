"""Cutting images into blocks, and adding blocks up."""

from collections.abc import Sequence

from shapesmt.rules.arguments import Ints, at_least, needs_dtype
from shapesmt.rules.registry import rule
from shapesmt.rules.windows import each_axis, images, not_empty, window_count
from shapesmt.spec.dtypes import INEXACT
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.spec.tracing import require
from shapesmt.terms import Int, product


def _blocks(
    spatial: Shape, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> tuple[Int, Int]:
    """(the pixels in a block, the number of blocks)."""
    options = {"kernel_size": kernel_size, "stride": stride, "padding": padding, "dilation": dilation}
    kernel, *others = (each_axis(value, 2, name) for name, value in options.items())
    return product(kernel), product(map(window_count, spatial, kernel, *others, strict=False))


@rule()
def unfold(
    input: TensorType, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
) -> TensorType:
    batch, channels, spatial = images(input, 2)
    needs_dtype(input.dtype, (*INEXACT, "bool"))
    not_empty(input, (channels, *spatial))
    area, count = _blocks(spatial, kernel_size, dilation, padding, stride)
    return TensorType((*batch, channels * area, count), input.dtype)


@rule()
def fold(
    input: TensorType,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: Ints = 0,
    stride: Ints = 1,
) -> TensorType:
    batch, rows, (columns,) = images(input, 1)
    needs_dtype(input.dtype, (*INEXACT, "bool"))
    not_empty(input, (rows, columns))
    sizes = each_axis(output_size, 2, "output_size")
    at_least(1, "the output size", *sizes)
    area, count = _blocks(sizes, kernel_size, dilation, padding, stride)
    require(
        rows % area == 0, "{op} needs the {} rows to be a multiple of the {} pixels in a block", rows, area
    )
    require(columns == count, "{op} needs {} blocks for an image of {}, got {}", count, sizes, columns)
    return TensorType((*batch, rows // area, *sizes), input.dtype)


@rule("aten.im2col")
def im2col(input: TensorType, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> TensorType:
    return unfold(input, kernel_size, dilation, padding, stride)


@rule("aten.col2im")
def col2im(
    input: TensorType,
    output_size: Sequence[Int],
    kernel_size: Ints,
    dilation: Ints,
    padding: Ints,
    stride: Ints,
) -> TensorType:
    return fold(input, output_size, kernel_size, dilation, padding, stride)
