"""Fourier transforms."""

from collections.abc import Sequence
from typing import Literal

from shapesmt.rules.arguments import Axes, Ints, at_least, axes, listed, needs_dtype, real_axis
from shapesmt.rules.formats import image_result
from shapesmt.rules.layouts import result_of
from shapesmt.rules.matrices import LAPACK_DTYPES, in_memory_order, is_nested
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.devices import CPU
from shapesmt.spec.dtypes import COMPLEX, DEFAULT, FLOATS, category, complex_of, dtype_named, real_of
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require, simplified, unknown, unknown_if
from shapesmt.terms import Int, both, same, select

Norm = Literal["forward", "backward", "ortho"] | None
# Which side of the transform holds only half of the last axis, since the other side is real.
Half = Literal["input", "output"] | None
_MAX_AXES = 7


def spectrum_dtype(dtype: str, device: str) -> str:
    if device != CPU and dtype == "float16":
        unknown("{op} on float16 has no rule")
    needs_dtype(dtype, LAPACK_DTYPES)
    return complex_of(dtype)


def _transformed(
    x: TensorType, lengths: Sequence[Int | None], dims: Sequence[int], half: Half, *, in_steps: bool
) -> TensorType:
    """A length of None is the default. `in_steps`: the last axis has a pass of its own, before the others."""
    dtype = spectrum_dtype(x.dtype if category(x.dtype) >= 2 else DEFAULT, x.device)
    require(half != "output" or x.dtype not in COMPLEX, "{op} needs a real input, got {}", x.dtype)
    require(bool(dims) or not half, "{op} needs at least one axis to transform")
    if len(dims) > _MAX_AXES:
        unknown(f"{{op}} of more than {_MAX_AXES} axes has no rule")
    shape = list(x.shape)
    for dim, length in zip(dims, lengths, strict=True):
        is_last = dim == dims[-1]
        if length is None:
            length = 2 * (shape[dim] - 1) if is_last and half == "input" else shape[dim]
        at_least(1, "the length of a transform", length)
        shape[dim] = length // 2 + 1 if is_last and half == "output" else length
    if not dims:
        return result_of([x], x.shape, dtype)
    batch = [i for i in range(x.ndim) if i not in dims]
    require(both(*(shape[i] != 0 for i in batch)), "{op} cannot take the empty batch {}", x.shape)
    # The kernel puts the batch axes outermost, and keeps the input's order within both groups.
    groups = [batch, sorted(dims)] if not half else [batch, sorted(dims[:-1]), [dims[-1]]]
    if in_steps:
        groups[1:] = groups[:0:-1]
    is_resized = any(
        n is not None and not same(n, x.shape[dim]) for dim, n in zip(dims, lengths, strict=True)
    )
    known = x.layout is None or (not is_resized and both(*(is_nested(x, group) for group in groups)))
    dtype = real_of(dtype) if half == "input" else dtype
    return in_memory_order(tuple(shape), dtype, [i for group in groups for i in group], known)


def _register(name: str, half: Half, *, in_steps: bool = False) -> None:
    @rule(f"fft.{name}")
    def one_axis(input: TensorType, n: Int | None = None, dim: int = -1, norm: Norm = None) -> TensorType:
        return _transformed(input, [n], [real_axis(input, dim)], half, in_steps=in_steps)

    @rule(f"fft.{name}2")
    def two_axes(
        input: TensorType, s: Ints | None = None, dim: Axes = (-2, -1), norm: Norm = None
    ) -> TensorType:
        return any_axes(input, s, dim, norm)

    @rule(f"fft.{name}n")
    def any_axes(
        input: TensorType, s: Ints | None = None, dim: Axes | None = None, norm: Norm = None
    ) -> TensorType:
        if dim is None:
            dim = range(-(input.ndim if s is None else len(listed(s))), 0)
        dims = axes([real_axis(input, i) for i in listed(dim)], input.ndim)
        lengths: list[Int | None] = [None] * len(dims)
        if s is not None:
            require(
                len(listed(s)) == len(dims),
                "{op} needs a length for each of {} axes, got {}",
                len(dims),
                listed(s),
            )
            for i, (own, length) in enumerate(zip(dims, listed(s), strict=True)):
                size = input.shape[own]
                default = 2 * (size - 1) if half == "input" and own == dims[-1] else size
                lengths[i] = select(simplified(length == -1), default, length)
        return _transformed(input, lengths, dims, half, in_steps=in_steps)


_register("fft", None)
_register("ifft", None)
_register("rfft", "output")
_register("ihfft", "output", in_steps=True)
_register("irfft", "input")
_register("hfft", "input")


@rule("fft.fftshift fft.ifftshift", keeps="all")
def fftshift(input: TensorType, dim: Axes | None = None) -> TensorType:
    dims = [real_axis(input, i) for i in (range(input.ndim) if dim is None else listed(dim))]
    require(bool(dims), "{op} needs at least one axis to shift")
    return image_result([input], input.shape)


def _frequencies(count: Int, dtype: str | None) -> TensorType:
    dtype = dtype_named(dtype or DEFAULT)
    needs_dtype(dtype, FLOATS, unsure=COMPLEX)
    return TensorType((count,), dtype)


@rule("fft.fftfreq", is_factory=True)
def fftfreq(n: Int, d: Number = 1.0, *, dtype: str | None = None) -> TensorType:
    at_least(0, "n", n)
    return _frequencies(n, dtype)


@rule("fft.rfftfreq", is_factory=True)
def rfftfreq(n: Int, d: Number = 1.0, *, dtype: str | None = None) -> TensorType:
    unknown_if(n < 0, "{op} of a negative length has no rule")
    return _frequencies(n // 2 + 1, dtype)
