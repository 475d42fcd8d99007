"""Convolutions and poolings."""

from collections.abc import Sequence
from dataclasses import dataclass

from shapesmt.frontends.onnx.arguments import needs_rank, needs_rank_from, needs_shape
from shapesmt.frontends.onnx.contents import among
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import at_least
from shapesmt.rules.windows import window_count
from shapesmt.spec.tensor import equal_shapes
from shapesmt.spec.tracing import require, simplified
from shapesmt.terms import Int, ceildiv


@dataclass(frozen=True)
class Window:
    """A sliding window on one axis."""

    kernel: Int
    stride: int
    dilation: int
    before: int
    after: int
    keeps_size: bool

    @property
    def reach(self) -> Int:
        return self.dilation * (self.kernel - 1) + 1

    def count(self, size: Int, *, ceil_mode: bool = False) -> Int:
        if self.keeps_size:
            return ceildiv(size, self.stride)
        count = window_count(
            size, self.kernel, self.stride, self.before, self.dilation, ceil_mode, self.after
        )
        return simplified(count)


def windows(
    kernel: Sequence[Int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
    auto_pad: str,
) -> list[Window]:
    rank = len(kernel)
    require(
        auto_pad in ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"), "{op} has no auto_pad {}", auto_pad
    )
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    for values, count, name in (
        (strides, rank, "strides"),
        (dilations, rank, "dilations"),
        (pads, 2 * rank, "pads"),
    ):
        require(len(values) == count, "{op} needs {} {}, got {}", count, name, values)
    at_least(1, "each stride and dilation", *strides, *dilations)
    at_least(0, "the padding", *pads)
    pads = pads if auto_pad in ("NOTSET", "") else [0] * 2 * rank
    return [
        Window(kernel[i], strides[i], dilations[i], pads[i], pads[rank + i], auto_pad.startswith("SAME"))
        for i in range(rank)
    ]


def _kernel_of(x: Tensor, weight: Tensor, kernel_shape: Sequence[int]) -> Sequence[Int]:
    needs_rank_from(x, 3)
    needs_rank(weight, x.ndim, name="a weight")
    kernel = weight.shape[2:]
    if kernel_shape:
        require(
            equal_shapes(kernel, kernel_shape),
            "{op} has kernel_shape {}, but a weight of {}",
            kernel_shape,
            weight.shape,
        )
    return kernel


@op("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    each = windows(_kernel_of(x, weight, kernel_shape), strides, dilations, pads, auto_pad)
    at_least(1, "the group count", group)
    filters, channels = weight.shape[0], weight.shape[1] * group
    require(x.shape[1] == channels, "{op} needs {} input channels, got {}", channels, x.shape[1])
    require(filters % group == 0, "{op} needs the {} filters to be a multiple of {} groups", filters, group)
    needs_shape(bias, (filters,), "a bias")
    return like(x, (x.shape[0], filters, *(w.count(size) for w, size in zip(each, x.shape[2:], strict=True))))


@op("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    each = windows(_kernel_of(x, weight, kernel_shape), strides, dilations, pads, auto_pad)
    at_least(1, "the group count", group)
    require(
        x.shape[1] == weight.shape[0], "{op} needs {} input channels, got {}", weight.shape[0], x.shape[1]
    )
    filters, extras = weight.shape[1] * group, output_padding or [0] * len(each)
    require(len(extras) == len(each), "{op} needs {} output paddings, got {}", len(each), extras)
    needs_shape(bias, (filters,), "a bias")
    sizes: list[Int] = []
    for i, (w, size) in enumerate(zip(each, x.shape[2:], strict=True)):
        full = (size - 1) * w.stride + extras[i] + w.reach
        sizes.append(
            output_shape[i - len(each)]
            if output_shape
            else size * w.stride
            if w.keeps_size
            else full - w.before - w.after
        )
        require(
            simplified(sizes[-1] >= 1),
            "{op} would turn an axis of size {} into one of size {}",
            size,
            sizes[-1],
        )
    return like(x, (x.shape[0], filters, *sizes))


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
    needs_rank(x, len(kernel_shape) + 2)
    each = windows(kernel_shape, strides, dilations, pads, auto_pad)
    sizes = (w.count(size, ceil_mode=bool(ceil_mode)) for w, size in zip(each, x.shape[2:], strict=True))
    y = like(x, (*x.shape[:2], *sizes))
    return y, Tensor(y.shape, "int64", holds=among(0, x.numel() - 1))


@op("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(x: Tensor) -> Tensor:
    needs_rank_from(x, 3)
    return like(x, (*x.shape[:2], *[1] * (x.ndim - 2)))
