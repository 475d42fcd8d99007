"""Pooling with a sliding window."""

import math
from dataclasses import replace

from shapesmt.rules.arguments import Ints, listed, needs_dtype, needs_shape, per_axis, same_dtype
from shapesmt.rules.formats import is_channels_first
from shapesmt.rules.indices import check_indices
from shapesmt.rules.layouts import pointwise_result
from shapesmt.rules.registry import rule
from shapesmt.rules.windows import (
    each_axis,
    images,
    not_empty,
    pooled_result,
    window_count,
    with_positions,
)
from shapesmt.spec.dtypes import FLOATS, FULL_FLOATS, REALS
from shapesmt.spec.tensor import ANY_VALUES, Shape, TensorType
from shapesmt.spec.tracing import may_fail_if, require, unknown, unknown_if
from shapesmt.terms import Int, negate, product, same

Pair = tuple[TensorType, TensorType]


def _pooled_shape(
    x: TensorType,
    rank: int,
    kernel_size: Ints,
    stride: Ints | None,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
) -> Shape:
    batch, channels, spatial = images(x, rank)
    not_empty(x, (channels, *spatial))
    kernel, pads = per_axis(kernel_size, rank, "kernel_size"), per_axis(padding, rank, "padding")
    strides = kernel if stride is None or not listed(stride) else per_axis(stride, rank, "stride")
    for size, pad in zip(kernel, pads, strict=True):
        require(2 * pad <= size, "{op} needs padding {} to be at most half of the kernel size {}", pad, size)
    dilations = per_axis(dilation, rank, "dilation")
    return (
        *batch,
        channels,
        *map(window_count, spatial, kernel, strides, pads, dilations, [ceil_mode] * rank, strict=False),
    )


def _maxima_and_positions(
    x: TensorType,
    rank: int,
    kernel: Ints,
    stride: Ints | None,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
) -> Pair:
    shape = _pooled_shape(x, rank, kernel, stride, padding, dilation, ceil_mode)
    needs_dtype(x.dtype, REALS)
    if x.layout is not None and x.dtype in ("uint8", "int8", "int16"):
        may_fail_if(True, f"{{op}} of a channels-last image counts its pixels in {x.dtype}")
    if (rank, x.ndim) == (3, 4):
        may_fail_if(negate(is_channels_first(x)), "{op} may take an input without a batch for channels-last")
    maxima, positions = with_positions(pooled_result(x, rank, shape), x.shape[-rank:])
    # A dilated window can lie wholly in the padding.
    hits_input = all(same(d, 1) for d in listed(dilation)) or all(same(p, 0) for p in listed(padding))
    return maxima, positions if hits_input else replace(positions, values=ANY_VALUES)


def _maxima(
    x: TensorType,
    rank: int,
    kernel: Ints,
    stride: Ints | None,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
) -> TensorType:
    result = _maxima_and_positions(x, rank, kernel, stride, padding, dilation, ceil_mode)[0]
    if rank > 1 or x.requires_grad:
        return result
    # With no positions to keep for a gradient, there is a kernel of its own.
    needs_dtype(x.dtype, FLOATS)
    return TensorType(result.shape, x.dtype)


def _averages(
    x: TensorType,
    rank: int,
    kernel: Ints,
    stride: Ints | None,
    padding: Ints,
    ceil_mode: bool,
    divisor: Int | None = None,
) -> TensorType:
    shape = _pooled_shape(x, rank, kernel, stride, padding, 1, ceil_mode)
    require(divisor is None or divisor != 0, "{op} cannot take a divisor_override of 0")
    needs_dtype(x.dtype, (*(FLOATS if rank < 3 else FULL_FLOATS), "int64"))
    if rank < 3:
        return pooled_result(x, rank, shape)
    # Only here does padding not make room for the window.
    for size, window in zip(x.shape[-3:], per_axis(kernel, 3, "kernel_size"), strict=True):
        require(size >= window, "{op} cannot fit a window of {} in an axis of size {}", window, size)
    return TensorType(shape, x.dtype)


def _register(rank: int) -> None:
    @rule(f"max_pool{rank}d")
    def max_pool(
        input: TensorType,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> TensorType | Pair:
        pool = _maxima_and_positions if return_indices else _maxima
        return pool(input, rank, kernel_size, stride, padding, dilation, ceil_mode)

    @rule(f"max_pool{rank}d_with_indices")
    def max_pool_with_indices(
        input: TensorType,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Pair:
        return _maxima_and_positions(input, rank, kernel_size, stride, padding, dilation, ceil_mode)

    @rule(f"aten.max_pool{rank}d")
    def aten_max_pool(
        input: TensorType,
        kernel_size: Ints,
        stride: Ints = (),
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
    ) -> TensorType:
        return _maxima(input, rank, kernel_size, stride, padding, dilation, ceil_mode)

    @rule(f"aten.max_pool{rank}d_with_indices")
    def aten_max_pool_with_indices(
        input: TensorType,
        kernel_size: Ints,
        stride: Ints = (),
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
    ) -> Pair:
        return _maxima_and_positions(input, rank, kernel_size, stride, padding, dilation, ceil_mode)

    @rule(f"lp_pool{rank}d")
    def lp_pool(
        input: TensorType,
        norm_type: float,
        kernel_size: Ints,
        stride: Ints | None = None,
        ceil_mode: bool = False,
    ) -> TensorType:
        if input.dtype not in FLOATS:
            unknown(f"{{op}} on {input.dtype} has no rule")
        powers = replace(
            pointwise_result([input], input.shape, input.dtype), requires_grad=input.requires_grad
        )
        kernel = each_axis(kernel_size, rank, "kernel_size")
        if math.isinf(norm_type):
            return _maxima(powers, rank, kernel, stride, 0, 1, ceil_mode)
        require(norm_type != 0, "{op} cannot take a norm_type of 0")
        require(
            rank > 1 or not isinstance(kernel_size, tuple | list), "{op} needs one kernel_size, not a list"
        )
        means = _averages(powers, rank, kernel, stride, 0, ceil_mode)
        # Several elementwise ops follow, which choose their own strides for the axes of size 1.
        return replace(means, layout=means.layout and means.layout._replace(exact=None))


def _register_average(rank: int) -> None:
    @rule(f"avg_pool{rank}d aten.avg_pool{rank}d")
    def avg_pool(
        input: TensorType,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: Int | None = None,
    ) -> TensorType:
        return _averages(input, rank, kernel_size, stride, padding, ceil_mode, divisor_override)


for _rank in (1, 2, 3):
    _register(_rank)
for _rank in (2, 3):
    _register_average(_rank)


@rule("avg_pool1d aten.avg_pool1d")
def avg_pool1d(
    input: TensorType,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> TensorType:
    return _averages(input, 1, kernel_size, stride, padding, ceil_mode)


def _check_pooled(x: TensorType, output: TensorType, name: str) -> None:
    is_other_batch = x.ndim == output.ndim == 4 and x.shape[0] != output.shape[0]
    unknown_if(is_other_batch, f"{{op}} may not notice {name} of another batch size")
    needs_shape(x, output.shape, name)


@rule("aten.max_pool2d_with_indices_backward")
def max_pool2d_backward(
    grad_output: TensorType,
    self: TensorType,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
    indices: TensorType,
) -> TensorType:
    output = _maxima(self, 2, kernel_size, stride, padding, dilation, ceil_mode)
    same_dtype(self, grad_output)
    _check_pooled(grad_output, output, "a gradient")
    _check_pooled(indices, output, "indices")
    needs_dtype(self.dtype, FLOATS)
    needs_dtype(indices.dtype, ["int64"])
    # torch does not look at the range of the indices, so a bad one may only corrupt memory.
    unchecked = replace(indices, values=indices.values and indices.values._replace(attained=False))
    check_indices(unchecked, product(self.shape[-2:]))
    return pooled_result(self, 2, self.shape)


@rule("aten.avg_pool2d_backward")
def avg_pool2d_backward(
    grad_output: TensorType,
    self: TensorType,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: Int | None,
) -> TensorType:
    output = _averages(self, 2, kernel_size, stride, padding, ceil_mode, divisor_override)
    same_dtype(self, grad_output)
    _check_pooled(grad_output, output, "a gradient")
    return pooled_result(self, 2, self.shape)
