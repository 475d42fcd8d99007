"""Fourier transforms and their windows."""

from shapesmt.frontends.onnx.arguments import needs_rank
from shapesmt.frontends.onnx.contents import scalar
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.windows import window_count
from shapesmt.spec.tracing import fail, require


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
    if window is not None:
        needs_rank(window, 1, name="a window")
    if length is not None:
        size = scalar(length, "frame length")
        require(
            window is None or window.shape[0] == size, "{op} needs a window of the frame's length {}", size
        )
    elif window is not None:
        size = window.shape[0]
    else:
        fail("{op} needs a window or a frame length")
    frames = window_count(signal.shape[1], size, scalar(step, "frame step"), 0, 1)
    return like(signal, (signal.shape[0], frames, size // 2 + 1 if onesided else size, 2))
