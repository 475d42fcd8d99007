"""The sliding windows of convolutions and poolings."""

from collections.abc import Sequence
from dataclasses import dataclass

from shapesmt.frontends.onnx.arguments import needs_one_of
from shapesmt.frontends.onnx.leniency import unchecked
from shapesmt.rules.arguments import at_least
from shapesmt.rules.windows import window_count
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

    def count(self, size: Int) -> Int:
        if self.keeps_size:
            at_least(1, "each spatial size", size)
            return ceildiv(size, self.stride)
        return simplified(
            window_count(size, self.kernel, self.stride, self.before, self.dilation, after=self.after)
        )


def windows(
    kernel: Sequence[Int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
) -> list[Window]:
    rank = len(kernel)
    needs_one_of(auto_pad or "NOTSET", "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    for values, count, name in (
        (strides, rank, "strides"),
        (dilations, rank, "dilations"),
        (pads, 2 * rank, "pads"),
    ):
        unchecked(len(values) <= count, f"no more than {count} {name}")
        require(len(values) == count, "{op} needs {} {}, got {}", count, name, values)
    at_least(1, "the kernel size", *kernel)
    at_least(1, "each stride and dilation", *strides, *dilations)
    unchecked(min(pads, default=0) >= 0, "pads that are not negative")
    pads = pads if auto_pad in ("NOTSET", "") else [0] * 2 * rank
    return [
        Window(kernel[i], strides[i], dilations[i], pads[i], pads[rank + i], auto_pad.startswith("SAME"))
        for i in range(rank)
    ]


def counts(each: Sequence[Window], sizes: Sequence[Int]) -> tuple[Int, ...]:
    return tuple(window.count(size) for window, size in zip(each, sizes, strict=True))
