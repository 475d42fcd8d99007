"""Short-time Fourier transforms."""

from shapesmt.rules.arguments import at_least, needs_rank, needs_shape
from shapesmt.rules.families.fourier import spectrum_dtype
from shapesmt.rules.layouts import is_contiguous
from shapesmt.rules.matrices import in_memory_order, row_major
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import COMPLEX, INEXACT, promote, real_of
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import fail, may_fail_if, require, unknown_if
from shapesmt.terms import Int, both, either, floordiv, minimum, negate


def _framing(
    n_fft: Int, hop_length: Int | None, win_length: Int | None, window: TensorType | None
) -> tuple[Int, Int]:
    """(hop, window length)."""
    hop = n_fft // 4 if hop_length is None else hop_length
    width = n_fft if win_length is None else win_length
    at_least(1, "n_fft", n_fft)
    at_least(1, "hop_length", hop)
    at_least(1, "win_length", width)
    require(width <= n_fft, "{op} needs win_length to be at most n_fft, got {} and {}", width, n_fft)
    needs_shape(window, (width,), "a window")
    return hop, width


def _check_padding(length: Int, padding: Int, mode: str) -> None:
    shortest = {"constant": 0, "replicate": 1, "circular": padding, "reflect": padding + 1}
    if mode not in shortest:
        fail("{op} has no pad_mode {}", mode)
    too_short = "{op} needs at least {} samples to pad them in {} mode, got {}"
    require(length >= shortest[mode], too_short, shortest[mode], mode, length)


@rule()
def stft(
    input: TensorType,
    n_fft: Int,
    hop_length: Int | None = None,
    win_length: Int | None = None,
    window: TensorType | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> TensorType:
    needs_rank(input, 1, 2)
    require(input.dtype in INEXACT, "{op} does not support {}", input.dtype)
    hop, width = _framing(n_fft, hop_length, win_length, window)
    signal = input.dtype if window is None else promote(input.dtype, window.dtype)
    dtype, is_complex = spectrum_dtype(signal, input.device), signal in COMPLEX
    require(is_complex or return_complex is not None, "{op} needs return_complex for a real input")
    require(not (is_complex and onesided), "{op} cannot be onesided if the input or the window is complex")
    *batch, length = input.shape
    require(both(*(size != 0 for size in batch)), "{op} cannot take the empty batch {}", input.shape)
    if center:
        require(align_to_window is None, "{op} takes align_to_window only with center=False")
        _check_padding(length, n_fft // 2, pad_mode)
        length += 2 * (n_fft // 2)
    require(length >= n_fft, "{op} needs at least n_fft = {} samples, got {}", n_fft, length)
    spare = length - (width if align_to_window else n_fft)
    steps = floordiv(spare, hop, nonzero=True)
    if align_to_window:
        overruns = both((n_fft - width) % 2 == 1, steps * hop == spare)
        require(negate(overruns), "{op} reads past the signal, since n_fft - win_length is odd")
    shape = (*batch, n_fft if is_complex or onesided is False else n_fft // 2 + 1, steps + 1)
    order = [*range(len(batch)), len(batch) + 1, len(batch)]
    known = either(not batch, is_contiguous(input), both(center, n_fft > 1))
    if return_complex is False:
        return in_memory_order((*shape, 2), real_of(dtype), [*order, len(order)], known)
    return in_memory_order(shape, dtype, order, known)


@rule()
def istft(
    input: TensorType,
    n_fft: Int,
    hop_length: Int | None = None,
    win_length: Int | None = None,
    window: TensorType | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: Int | None = None,
    return_complex: bool = False,
) -> TensorType:
    needs_rank(input, 2, 3)
    require(input.dtype in COMPLEX, "{op} needs a complex input, got {}", input.dtype)
    require(input.numel() != 0, "{op} cannot take the empty tensor {}", input.shape)
    hop, width = _framing(n_fft, hop_length, win_length, window)
    require(hop <= width, "{op} needs hop_length to be at most win_length, got {} and {}", hop, width)
    *batch, bins, frames = input.shape
    require(not (return_complex and onesided), "{op} cannot be onesided with return_complex")
    wanted = n_fft if return_complex or onesided is False else n_fft // 2 + 1
    is_full = both(onesided is None, bins == n_fft)
    require(either(bins == wanted, is_full), "{op} needs {} frequency bins, got {}", wanted, bins)
    dtype = input.dtype if return_complex else real_of(input.dtype)
    if window is not None:
        require(
            return_complex or window.dtype not in COMPLEX, "{op} needs return_complex for a complex window"
        )
        dtype = promote(dtype, window.dtype)

    start, last_frame = n_fft // 2 if center else 0, hop * (frames - 1)
    if length is None:
        require(either(not center, n_fft != 1), "{op} cannot center frames of n_fft = 1")
        length = n_fft + last_frame - 2 * start
    else:
        unknown_if(length < 0, "{op} with a negative length has no rule")
    require(length >= 1, "{op} would give no samples from {}", input.shape)

    # Each sample is divided by the sum of the windows over it, and a short window is padded with zeros.
    first = (n_fft - width) // 2
    stop, covered = minimum(start + length, n_fft + last_frame), first + width + last_frame
    require(both(first <= start, stop <= covered), "{op} has samples that no window covers")
    if window is not None and window.values is not None:
        at_edge = either(first == start, stop == covered, both(hop == width, frames > 1))
        may_fail_if(at_edge, "{op} divides by an end of the window, which is 0 for many, such as hann_window")
    return row_major((*batch, length), dtype)
