"""Complex numbers and their parts."""

from shapesmt.rules.arguments import needs_dtype
from shapesmt.rules.broadcasting import broadcast
from shapesmt.rules.families.binary import needs_one_dtype
from shapesmt.rules.families.pointwise import elementwise, like
from shapesmt.rules.layouts import layout_of, pointwise_result
from shapesmt.rules.mutation import written
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import COMPLEX, FULL_FLOATS, complex_of, real_of
from shapesmt.spec.tensor import Layout, TensorType
from shapesmt.spec.tracing import require
from shapesmt.terms import all_of, both, either


@rule("complex", rare=True)
def from_parts(real: TensorType, imag: TensorType) -> TensorType:
    needs_one_dtype(real, imag)
    needs_dtype(real.dtype, ("float16", *FULL_FLOATS))
    return pointwise_result([real, imag], broadcast(real.shape, imag.shape), complex_of(real.dtype))


@rule()
def polar(abs: TensorType, angle: TensorType) -> TensorType:
    needs_dtype(abs.dtype, FULL_FLOATS)
    return from_parts(abs, angle)


@rule(keeps="some")
def imag(input: TensorType) -> TensorType:
    require(input.dtype in COMPLEX, "{op} needs a complex tensor, got {}", input.dtype)
    strides, known, _ = layout_of(input)
    layout = Layout(tuple(2 * stride for stride in strides), known) if input.ndim else None
    return TensorType(input.shape, real_of(input.dtype), layout)


@rule(keeps="some")
def real(input: TensorType) -> TensorType:
    return imag(input) if input.dtype in COMPLEX else input


@rule()
def angle(input: TensorType) -> TensorType:
    if input.dtype in COMPLEX:
        return TensorType(input.shape, real_of(input.dtype))
    return elementwise(input, result="float")


@rule(keeps="all")
def conj(input: TensorType) -> TensorType:
    return TensorType(input.shape, input.dtype, input.layout) if input.dtype in COMPLEX else input


@rule("resolve_conj resolve_neg", keeps="all")
def resolve(input: TensorType) -> TensorType:
    """The tensor itself, or a copy if it is a lazy conjugate. Their strides differ only if it has gaps."""
    if input.layout is None or (input.dtype not in COMPLEX and input.dtype not in FULL_FLOATS):
        return input
    strides, known, _ = layout_of(like(input))
    pairs = zip(input.shape, strides, input.layout.strides, strict=True)
    agree = all_of(either(size == 1, a == b) for size, a, b in pairs)
    return TensorType(input.shape, input.dtype, Layout(strides, both(known, agree)))


@rule()
def conj_physical(input: TensorType) -> TensorType:
    return like(input) if input.dtype in COMPLEX else input


@rule("Tensor.conj_physical_")
def conj_physical_in_place(input: TensorType) -> TensorType:
    return written(input, input, allows_overlap=input.dtype not in COMPLEX)
