"""Fourier transforms and their windows."""

from math import ceil

from shapesmt.frontends.onnx.arguments import axis_in, needs_rank, needs_rank_from
from shapesmt.frontends.onnx.contents import fixed, scalar
from shapesmt.frontends.onnx.element_types import name_of
from shapesmt.frontends.onnx.leniency import (
    erratic_if_empty,
    unchecked,
    unsupported,
)
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import at_least, with_size
from shapesmt.rules.windows import window_count
from shapesmt.spec.tracing import require
from shapesmt.terms import both, negate, within


def _needs_parts(x: Tensor) -> None:
    """The last axis holds a real number, or the two parts of a complex one."""
    require(within(x.shape[-1], 1, 2), "{op} needs a last axis of size 1 or 2, got {}", x.shape)


@op("DFT")
def dft(
    x: Tensor,
    length: Tensor | None = None,
    given_axis: Tensor | None = None,
    *,
    axis: int | None = None,
    inverse: int = 0,
    onesided: int = 0,
    version: int,
) -> Tensor:
    needs_rank_from(x, 2)
    if given_axis is not None:
        (axis,) = fixed((scalar(given_axis, "axis"),), "axes")
    axis = axis_in((-2 if version >= 20 else 1) if axis is None else axis, x.ndim)
    require(axis < x.ndim - 1, "{op} cannot transform the last axis, which holds the parts of a number")
    erratic_if_empty(x.shape[axis])
    is_to_real = bool(inverse and onesided)
    _needs_parts(x)
    if onesided:
        unchecked(
            x.shape[-1] == 1 + is_to_real,
            "real numbers for a one-sided transform, and complex ones for its inverse",
        )
    size = 2 * (x.shape[axis] - 1) if is_to_real else x.shape[axis]
    if length is not None:
        needs_rank(length, 0, name="a dft_length")
        at_least(1, "dft_length", size := scalar(length, "dft_length"))
    erratic_if_empty(size)
    size = size // 2 + 1 if onesided and not inverse else size
    return like(x, (*with_size(x.shape[:-1], axis, size), 1 if is_to_real else 2))


@op("STFT")
def stft(
    signal: Tensor,
    step: Tensor,
    window: Tensor | None = None,
    length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    needs_rank(signal, 2, 3)
    if signal.ndim == 3:
        _needs_parts(signal)
        unchecked(not onesided or signal.shape[2] == 1, "real numbers for a one-sided transform")
    if window is not None:
        unchecked(window.ndim == 1, "a window of rank 1")
    if length is not None:
        size = scalar(length, "frame length")
        require(
            window is None or window.shape[0] == size, "{op} needs a window of the frame's length {}", size
        )
    elif window is not None:
        size = window.shape[0]
    else:
        size = signal.shape[1]
        unsupported(True, "a node with neither a window nor a frame length")
    erratic_if_empty(size)
    frames = window_count(signal.shape[1], size, scalar(step, "frame step"), 0, 1)
    return like(signal, (signal.shape[0], frames, size // 2 + 1 if onesided else size, 2))


@op("BlackmanWindow HammingWindow HannWindow")
def taper(length: Tensor, *, output_datatype: int = 1) -> Tensor:
    unchecked(length.ndim == 0, "a scalar as its size")
    at_least(0, "its size", size := scalar(length, "size"))
    unchecked(size >= 1, "a positive size")
    return Tensor((size,), name_of(output_datatype))


@op("MelWeightMatrix")
def mel_weights(
    bands: Tensor, length: Tensor, rate: Tensor, lowest: Tensor, highest: Tensor, *, output_datatype: int = 1
) -> Tensor:
    count, size = scalar(bands, "num_mel_bins"), scalar(length, "dft_length")
    unchecked(both(count >= 1, size >= 1), "a positive num_mel_bins and dft_length")
    at_least(1, "sample_rate", per_second := scalar(rate, "sample_rate"))
    for edge in (scalar(lowest, "lower_edge_hertz"), scalar(highest, "upper_edge_hertz")):
        # The edge's bin must exist. onnxruntime finds it in floats, so this leaves some room for rounding.
        is_inside = (
            isinstance(edge, float)
            and 0 <= edge < 2**24
            and both(
                size < 2**20, (size + 1) * ceil(edge) * (2**22 + 1) < (size // 2 + 1) * per_second * 2**22
            )
        )
        unsupported(negate(is_inside), "an edge at or past the end of the spectrum")
    return Tensor((size // 2 + 1, count), name_of(output_datatype))
