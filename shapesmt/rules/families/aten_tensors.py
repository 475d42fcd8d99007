"""ATen's forms of copies, products and transforms."""

from collections.abc import Sequence
from dataclasses import replace

from shapesmt.rules.arguments import with_size
from shapesmt.rules.broadcasting import Operand, broadcast_into
from shapesmt.rules.families import data_dependent, einsum, products, spectrograms
from shapesmt.rules.families.conversions import converted
from shapesmt.rules.families.fourier import spectrum_dtype
from shapesmt.rules.formats import MemoryFormat
from shapesmt.rules.layouts import opaque, result_of
from shapesmt.rules.mutation import needs_unexpanded, written
from shapesmt.rules.registry import RULES, rule
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.builder import running
from shapesmt.spec.devices import device_named
from shapesmt.spec.dtypes import COMPLEX, FULL_FLOATS, dtype_named, real_of
from shapesmt.spec.tensor import TensorType, Values, equal_shapes
from shapesmt.spec.tracing import may_fail_if, require, unknown, unknown_if
from shapesmt.terms import Formula, Int, Term, both, negate


@rule("aten.alias", keeps="all", rare=True)
def alias(input: TensorType) -> TensorType:
    return replace(input)


@rule("aten.lift_fresh", rare=True)
def lift_fresh(input: TensorType) -> TensorType:
    return input


@rule("aten.detach_", rare=True)
def detach_in_place(input: TensorType) -> TensorType:
    if input.requires_grad:
        unknown("{op} has no rule for a tensor that requires grad")
    may_fail_if(len(running.get().provenance.sharers(input)) > 1, "{op} cannot take a view")
    return input


@rule("aten.lift_fresh_copy", places=True, rare=True)
def lift_fresh_copy(input: TensorType) -> TensorType:
    return converted(input, None, None, "contiguous_format", copy=True)


@rule("aten._to_copy", places=True, rare=True)
def to_copy(
    input: TensorType,
    *,
    dtype: str | None = None,
    device: str | None = None,
    non_blocking: bool = False,
    memory_format: MemoryFormat = None,
) -> TensorType:
    place = None if device is None else device_named(device)
    return converted(input, dtype and dtype_named(dtype), place, memory_format, copy=True)


@rule("aten.copy", on_host=("src",))
def copy(input: TensorType, src: Operand, non_blocking: bool = False) -> TensorType:
    if isinstance(src, TensorType):
        broadcast_into(src.shape, input.shape, "a source")
    # It copies the whole storage, and keeps the strides.
    unknown_if(input.layout is not None and input.layout.known is False, "{op} needs the strides")
    if input.layout is not None:
        unknown_if(not isinstance(src, TensorType) or not src.ndim, "{op} may fill a view from one number")
        needs_unexpanded(input)
    return result_of([input], input.shape, input.dtype)


@rule("aten._shape_as_tensor", places=True, rare=True)
def shape_as_tensor(input: TensorType) -> TensorType:
    return TensorType((input.ndim,), "int64")


@rule("prim.NumToTensor")
def number_as_tensor(a: Scalar | complex) -> TensorType:
    if isinstance(a, bool | Formula):
        return TensorType((), "bool")
    if isinstance(a, int | Term):
        return TensorType((), "int64", values=Values(a, a))
    return TensorType((), "complex128" if isinstance(a, complex) else "float64")


@rule("aten.atan2", aliases=True)
def atan2_into(input: TensorType, other: TensorType, *, out: TensorType) -> TensorType:
    result = RULES["atan2"][0].function(input, other)
    unknown_if(negate(equal_shapes(result.shape, out.shape)), "{op} has no rule for resizing `out`")
    require(not any(x.requires_grad for x in (input, other, out)), "{op} with `out` cannot record a gradient")
    return written(out, result)


@rule("aten.nonzero_numpy")
def nonzero_numpy(input: TensorType) -> object:
    return data_dependent.nonzero(input, as_tuple=True)


@rule("aten.tensordot")
def tensordot(
    input: TensorType, other: TensorType, dims_self: Sequence[int], dims_other: Sequence[int]
) -> TensorType:
    return products.tensordot(input, other, [dims_self, dims_other])


@rule("aten.einsum", aliases=True)
def einsum_by_path(equation: str, tensors: Sequence[TensorType], *, path: Sequence[int]) -> TensorType:
    """Each step takes two operands off the list, and appends their product."""
    steps = list(zip(path[::2], path[1::2], strict=False))
    is_valid = len(path) == max(2 * len(tensors) - 2, 1) and all(
        i != j and min(i, j) >= 0 and max(i, j) < len(tensors) - done for done, (i, j) in enumerate(steps)
    )
    if not is_valid:
        unknown("{op} has a rule only for a path that joins two operands at each step")
    result = einsum.einsum(equation, tensors)
    return opaque(result.shape, result.dtype)


@rule("aten.stft")
def stft(
    input: TensorType,
    n_fft: Int,
    hop_length: Int | None = None,
    win_length: Int | None = None,
    window: TensorType | None = None,
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> TensorType:
    options = (normalized, onesided, return_complex, align_to_window)
    return spectrograms.stft(input, n_fft, hop_length, win_length, window, False, "constant", *options)


def _check_transform(x: TensorType, dims: Sequence[int], normalization: int, dtypes: Sequence[str]) -> None:
    """The kernels leave the checks to `torch.fft`."""
    are_axes = 0 < len(set(dims)) == len(dims) <= 7 and all(0 <= dim < x.ndim for dim in dims)
    if not are_axes or normalization not in range(3) or x.dtype not in dtypes:
        unknown(f"{{op}} has a rule only for {' and '.join(dtypes)}, with distinct axes that count from 0")
    unknown_if(x.numel() == 0, "{op} has no rule for an empty tensor")


@rule("aten._fft_c2c")
def complex_transform(input: TensorType, dim: Sequence[int], normalization: int, forward: bool) -> TensorType:
    _check_transform(input, dim, normalization, COMPLEX)
    return opaque(input.shape, input.dtype)


@rule("aten._fft_r2c")
def real_transform(input: TensorType, dim: Sequence[int], normalization: int, onesided: bool) -> TensorType:
    _check_transform(input, dim, normalization, FULL_FLOATS)
    length = input.shape[dim[-1]]
    shape = with_size(input.shape, dim[-1], length // 2 + 1 if onesided else length)
    return opaque(shape, spectrum_dtype(input.dtype, input.device))


@rule("aten._fft_c2r")
def inverse_real_transform(
    input: TensorType, dim: Sequence[int], normalization: int, last_dim_size: Int
) -> TensorType:
    _check_transform(input, dim, normalization, COMPLEX)
    is_half = both(last_dim_size >= 1, input.shape[dim[-1]] == last_dim_size // 2 + 1)
    unknown_if(negate(is_half), "{op} has a rule only for a last axis of last_dim_size // 2 + 1")
    return opaque(with_size(input.shape, dim[-1], last_dim_size), real_of(input.dtype))
