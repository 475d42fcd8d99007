"""Poolings, also of regions, and their inverse."""

from collections.abc import Sequence

from shapesmt.frontends.onnx.arguments import needs_rank, needs_rank_from, needs_shape
from shapesmt.frontends.onnx.contents import among, check_indices, integers, is_input
from shapesmt.frontends.onnx.leniency import (
    erratic_if_empty,
    expect_flag,
    is_empty,
    unchecked,
    unsupported,
)
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.frontends.onnx.windows import Window, windows
from shapesmt.rules.arguments import at_least
from shapesmt.spec.tensor import equal_shapes
from shapesmt.spec.tracing import may_fail_if, require, simplified, unknown_if
from shapesmt.terms import Int, ceildiv, either, maximum, minimum, negate, product, select


def _only_batch_is_empty(x: Tensor) -> None:
    is_filled = negate(is_empty(*x.shape[1:]))
    require(either(is_filled, x.shape[0] == 0), "{op} allows only the batch of {} to be empty", x.shape)


def _pooled(window: Window, size: Int, ceil_mode: int) -> Int:
    """Unlike a convolution, a pooling may overhang a short axis, or have no window at all."""
    stride = window.stride
    if window.keeps_size:
        unknown_if(
            window.dilation > 1, "onnxruntime's {op} departs from ONNX on dilations with auto_pad SAME"
        )
        erratic_if_empty(size)
        is_cropped = window.kernel < stride and (size - 1) % stride >= window.kernel
        unsupported(is_cropped, "auto_pad SAME where the last window ends before the axis does")
        return ceildiv(size, stride)
    slack = size + window.before + window.after - window.reach
    template = "{op} cannot fit a window of {} in an axis of size {}"
    require(simplified(slack > -2 * stride), template, window.reach, size)
    if not ceil_mode:
        # onnxruntime's division rounds toward zero.
        return simplified(maximum(slack // stride + 1, select(simplified(slack > -stride), 1, 0)))
    unknown_if(
        simplified(slack > 2**23),
        "{op} with ceil_mode takes a size through a float of 24 bits, which may round it",
    )
    count = ceildiv(slack, stride) + 1
    if (window.reach - window.after >= stride) is not True:
        # A last window that would start in the padding is dropped.
        count = minimum(count, ceildiv(size + window.before, stride))
    return simplified(count)


def _needs_small_pads(pads: Sequence[int], kernel: Sequence[int]) -> None:
    is_small = all(pad < size for pad, size in zip(pads, [*kernel] * 2, strict=False))
    require(is_small, "{op} needs pads below its kernel {}, got {}", kernel, pads)


@op("MaxPool AveragePool LpPool")
def pool(
    x: Tensor,
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    kernel_shape: Sequence[int],
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> tuple[Tensor, Tensor]:
    needs_rank_from(x, 3)
    needs_rank(x, len(kernel_shape) + 2)
    each = windows(kernel_shape, strides, dilations, pads, auto_pad)
    _needs_small_pads(pads, kernel_shape)
    unsupported(x.ndim > 5, "more than three spatial axes")
    expect_flag(ceil_mode, "ceil_mode")
    _only_batch_is_empty(x)
    y = like(
        x, (*x.shape[:2], *(_pooled(w, size, ceil_mode) for w, size in zip(each, x.shape[2:], strict=True)))
    )
    return y, Tensor(y.shape, "int64", holds=among(0, x.numel() - 1))


@op("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(x: Tensor) -> Tensor:
    needs_rank_from(x, 3)
    unsupported(x.ndim > 5, "more than three spatial axes")
    _only_batch_is_empty(x)
    return like(x, (*x.shape[:2], *[1] * (x.ndim - 2)))


@op("MaxUnpool")
def max_unpool(
    x: Tensor,
    positions: Tensor,
    wanted: Tensor | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    needs_rank_from(x, 3)
    needs_rank(x, len(kernel_shape) + 2)
    needs_shape(positions, x.shape, "indices")
    _needs_small_pads(pads, kernel_shape)
    each = zip(windows(kernel_shape, strides, (), pads), x.shape[2:], strict=True)
    shape = (*x.shape[:2], *((size - 1) * w.stride + w.kernel - w.before - w.after for w, size in each))
    at_least(1, "each unpooled size", *shape[2:])
    if wanted is not None:
        least, shape = shape, integers(wanted, "output_shape")
        require(len(shape) == x.ndim, "{op} needs an output_shape of rank {}, got {}", x.ndim, shape)
        at_least(0, "each size", *shape)
        require(
            equal_shapes(shape[:2], least[:2]),
            "{op} must keep the batch and channels of {}, got {}",
            x.shape,
            shape,
        )
        require(product(shape) >= product(least), "{op} cannot fit {} in the output_shape {}", least, shape)
    check_indices(positions, product(shape), wraps=False)
    return like(x, shape)


@op("MaxRoiPool")
def max_roi_pool(x: Tensor, regions: Tensor, *, pooled_shape: Sequence[int]) -> Tensor:
    needs_rank(x, 4)
    needs_rank(regions, 2, name="rois")
    needs_shape(regions, (regions.shape[0], 5), "rois")
    require(len(pooled_shape) == 2, "{op} needs two pooled sizes, got {}", pooled_shape)
    at_least(1, "each pooled size", *pooled_shape)
    require(either(x.shape[0] >= 1, regions.shape[0] == 0), "{op} cannot take regions of an empty batch")
    may_fail_if(not is_input(regions), "the regions of {op} are computed, and may be outside the batch")
    return like(x, (regions.shape[0], x.shape[1], *pooled_shape))


@op("RoiAlign")
def roi_align(
    x: Tensor,
    regions: Tensor,
    images: Tensor,
    *,
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
) -> Tensor:
    at_least(0, "sampling_ratio", sampling_ratio)
    needs_rank(x, 4)
    needs_rank(images, 1, name="batch_indices")
    needs_shape(regions, (images.shape[0], 4), "rois")
    check_indices(images, x.shape[0], wraps=False)
    unchecked(min(output_height, output_width) >= 1, "positive output sizes")
    erratic_if_empty(*x.shape[2:])
    return like(x, (regions.shape[0], x.shape[1], output_height, output_width))
