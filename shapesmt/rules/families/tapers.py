"""Window functions."""

from collections.abc import Sequence

from shapesmt.rules.arguments import at_least, needs_dtype
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number, compare
from shapesmt.spec.dtypes import COMPLEX, DEFAULT, FLOATS, FULL_FLOATS, dtype_named
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require
from shapesmt.terms import Int, either


@rule("bartlett_window blackman_window hann_window hamming_window kaiser_window", is_factory=True)
def window(window_length: Int, periodic: bool = True, *, dtype: str | None = None) -> TensorType:
    at_least(0, "the length", window_length)
    dtype = dtype_named(dtype or DEFAULT)
    # The shortest windows are constants, which any kernel can make.
    is_supported = either(dtype in FLOATS, dtype in COMPLEX and window_length <= 1)
    require(is_supported, "{op} does not support {}", dtype)
    return TensorType((window_length,), dtype)


@rule("hamming_window", is_factory=True)
def hamming_with_alpha(
    window_length: Int, periodic: bool, alpha: Number, *, dtype: str | None = None
) -> TensorType:
    return window(window_length, dtype=dtype)


@rule(is_factory=True)
def hamming_window(
    window_length: Int, periodic: bool, alpha: Number, beta: Number, *, dtype: str | None = None
) -> TensorType:
    return window(window_length, dtype=dtype)


@rule(is_factory=True)
def kaiser_window(
    window_length: Int, periodic: bool, beta: Number, *, dtype: str | None = None
) -> TensorType:
    return window(window_length, dtype=dtype)


def _signal(names: str) -> str:
    return " ".join(f"signal.windows.{name}" for name in names.split())


@rule(_signal("bartlett blackman cosine hamming hann nuttall"), is_factory=True)
def signal_window(M: Int, *, sym: bool = True, dtype: str | None = None) -> TensorType:
    needs_dtype(dtype_named(dtype or DEFAULT), FULL_FLOATS)
    return window(M, dtype=dtype)


@rule(_signal("exponential"), is_factory=True)
def exponential(
    M: Int, *, center: Number | None = None, tau: Number = 1.0, sym: bool = True, dtype: str | None = None
) -> TensorType:
    require(compare(">", tau, 0), "{op} needs a positive tau, got {}", tau)
    require(center is None or not sym, "{op} takes a center only with sym=False")
    return signal_window(M, dtype=dtype)


@rule(_signal("gaussian"), is_factory=True)
def gaussian(M: Int, *, std: Number = 1.0, sym: bool = True, dtype: str | None = None) -> TensorType:
    require(compare(">", std, 0), "{op} needs a positive std, got {}", std)
    return signal_window(M, dtype=dtype)


@rule(_signal("kaiser"), is_factory=True)
def kaiser(M: Int, *, beta: Number = 12.0, sym: bool = True, dtype: str | None = None) -> TensorType:
    require(compare(">=", beta, 0), "{op} needs beta to be at least 0, got {}", beta)
    return signal_window(M, dtype=dtype)


@rule(_signal("general_cosine"), is_factory=True)
def general_cosine(
    M: Int, *, a: Sequence[Number] | Number | None, sym: bool = True, dtype: str | None = None
) -> TensorType:
    require(either(isinstance(a, Sequence) and bool(a), M <= 1), "{op} needs a list of coefficients")
    return signal_window(M, dtype=dtype)


@rule(_signal("general_hamming"), is_factory=True)
def general_hamming(
    M: Int, *, alpha: Number = 0.54, sym: bool = True, dtype: str | None = None
) -> TensorType:
    return signal_window(M, dtype=dtype)
