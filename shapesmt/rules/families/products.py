"""Matrix products."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from shapesmt.rules.arguments import (
    at_least,
    axes,
    axis,
    needs_dtype,
    needs_rank,
    needs_shape,
    real_axis,
    same_dtype,
    without_axis,
)
from shapesmt.rules.broadcasting import broadcast, broadcast_into, result_dtype, with_rank
from shapesmt.rules.layouts import is_contiguous, layout_of, opaque, packed, pointwise_result, result_of
from shapesmt.rules.matrices import is_nested, row_major
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import INEXACT, NUMBERS, can_cast, promote
from shapesmt.spec.tensor import Shape, TensorType, equal_shapes
from shapesmt.spec.tracing import branch, fail, may_fail_if, require, unknown, unknown_if
from shapesmt.terms import both, either, negate, product, select, total

_INNER = "{op} needs equal inner sizes, got {} and {} in {} and {}"


def product_of(a: TensorType, b: TensorType, shape: Shape) -> TensorType:
    same_dtype(a, b)
    needs_dtype(a.dtype, NUMBERS)
    return TensorType(shape, a.dtype, None if a.layout is None and b.layout is None else packed(shape))


def matmul_shape(a: Shape, b: Shape) -> Shape:
    require(bool(a and b), "{op} cannot take a 0-dim tensor")
    inner = b[-2] if len(b) > 1 else b[0]
    require(a[-1] == inner, _INNER, a[-1], inner, a, b)
    return broadcast(a[:-2], b[:-2]) + a[-2:-1] + (b[-1:] if len(b) > 1 else ())


@rule("matmul linalg.matmul")
def matmul(input: TensorType, other: TensorType) -> TensorType:
    a, b = input.shape, other.shape
    result = product_of(input, other, matmul_shape(a, b))
    # To save memory in the backward pass, torch may compute the transpose instead.
    return row_major(result.shape, result.dtype) if input.requires_grad and len(a) <= 3 <= len(b) else result


@rule("Tensor.__rmatmul__")
def reflected_matmul(input: TensorType, other: TensorType) -> TensorType:
    return matmul(other, input)


@rule()
def mm(input: TensorType, mat2: TensorType) -> TensorType:
    needs_rank(input, 2)
    needs_rank(mat2, 2)
    return matmul(input, mat2)


@rule()
def bmm(input: TensorType, mat2: TensorType) -> TensorType:
    needs_rank(input, 3)
    needs_rank(mat2, 3)
    (batch, *_), (other, *rest) = input.shape, mat2.shape
    require(batch == other, "{op} needs equal batch sizes, got {} and {}", batch, other)
    return matmul(replace(input, requires_grad=False), replace(mat2, shape=(batch, *rest)))


@rule("mm bmm")
def _with_out_dtype(input: TensorType, mat2: TensorType, out_dtype: str) -> TensorType:
    unknown("{op} with out_dtype has no rule, since it does not run on the CPU")


@rule()
def mv(input: TensorType, vec: TensorType) -> TensorType:
    needs_rank(input, 2)
    needs_rank(vec, 1, name="a vector")
    return matmul(input, vec)


@rule()
def dot(input: TensorType, tensor: TensorType) -> TensorType:
    needs_rank(input, 1)
    needs_rank(tensor, 1)
    return matmul(input, tensor)


@rule()
def vdot(input: TensorType, other: TensorType) -> TensorType:
    return dot(input, other)


@rule("linalg.vecdot")
def vecdot(x: TensorType, y: TensorType, *, dim: int = -1) -> TensorType:
    same_dtype(x, y)
    needs_dtype(x.dtype, INEXACT)
    if x.ndim == y.ndim == 1:
        return dot(x, y)
    shape = broadcast(x.shape, y.shape)
    return TensorType(without_axis(shape, axis(dim, len(shape))), x.dtype)


@rule()
def inner(input: TensorType, other: TensorType) -> TensorType:
    a, b = input.shape, other.shape
    if not a or not b:
        return pointwise_result([input, other], a + b, result_dtype([input, other]))
    require(a[-1] == b[-1], _INNER, a[-1], b[-1], a, b)
    return product_of(input, other, a[:-1] + b[:-1])


@rule("outer ger")
def outer(input: TensorType, vec2: TensorType) -> TensorType:
    needs_rank(input, 1)
    needs_rank(vec2, 1)
    is_plain = input.layout is None and vec2.layout is None
    shape = input.shape + vec2.shape
    return (TensorType if is_plain else row_major)(shape, promote(input.dtype, vec2.dtype))


@rule()
def kron(input: TensorType, other: TensorType) -> TensorType:
    rank = max(input.ndim, other.ndim)
    shape = tuple(a * b for a, b in zip(*(with_rank(x.shape, rank) for x in (input, other)), strict=True))
    # The strides of axes of size 1 can reorder the product too.
    in_order = (
        x.layout is None or both(is_nested(x, range(x.ndim)), *(size != 1 for size in x.shape))
        for x in (input, other)
    )
    may_fail_if(negate(both(*in_order)), "{op} may reject operands that are not contiguous")
    return result_of([input, other], shape, promote(input.dtype, other.dtype))


@rule()
def tensordot(a: TensorType, b: TensorType, dims: int | Sequence[Sequence[int]] = 2) -> TensorType:
    if isinstance(dims, int):
        require(
            0 <= dims <= min(a.ndim, b.ndim), "{op} cannot sum {} axes of {} and {}", dims, a.shape, b.shape
        )
        dims = range(-dims, 0), range(dims)
    require(len(dims) == 2 and len(dims[0]) == len(dims[1]), "{op} needs two lists of axes of one length")
    left, right = (axes([real_axis(x, i) for i in own], x.ndim) for x, own in zip((a, b), dims, strict=True))
    for i, j in zip(left, right, strict=True):
        m, n = a.shape[i], b.shape[j]
        require(either(m == n, m == 1, n == 1), _INNER, m, n, a.shape, b.shape)
    needs_dtype(a.dtype, NUMBERS, unsure=("bool",))
    kept = (size for x, own in ((a, left), (b, right)) for i, size in enumerate(x.shape) if i not in own)
    return product_of(a, b, tuple(kept))


@rule("linalg.cross")
def cross_along(input: TensorType, other: TensorType, *, dim: int = -1) -> TensorType:
    a, b = input.shape, other.shape
    require(len(a) == len(b), "{op} needs inputs of one rank, got {} and {}", a, b)
    dim = real_axis(input, dim)
    require(both(a[dim] == 3, b[dim] == 3), "{op} needs axis {} to have size 3 in {} and {}", dim, a, b)
    return product_of(input, other, broadcast(a, b))


@rule()
def cross(input: TensorType, other: TensorType, dim: int | None = None) -> TensorType:
    if dim is None:
        dim = next((i for i, size in enumerate(input.shape) if branch(size == 3)), None)
    if dim is None:
        fail("{op} needs an axis of size 3 in {}", input.shape)
    return cross_along(input, other, dim=dim)


@rule("linalg.multi_dot")
def multi_dot(tensors: Sequence[TensorType]) -> TensorType:
    require(len(tensors) >= 2, "{op} needs at least two tensors")
    for i, x in enumerate(tensors):
        needs_rank(x, *((1, 2) if i in (0, len(tensors) - 1) else (2,)))
    return reduce(matmul, tensors)


@rule()
def chain_matmul(*matrices: TensorType) -> TensorType:
    require(bool(matrices), "{op} needs at least one matrix")
    needs_rank(first := matrices[0], 2)
    return reduce(
        mm, matrices[1:], result_of([first], first.shape, first.dtype) if not matrices[1:] else first
    )


@rule()
def linear(input: TensorType, weight: TensorType, bias: TensorType | None = None) -> TensorType:
    require(input.ndim > 0, "{op} cannot take a 0-dim tensor")
    needs_rank(weight, 1, 2, name="a weight")
    features = weight.shape[-1]
    require(input.shape[-1] == features, "{op} needs {} input features, got {}", features, input.shape[-1])
    result = replace(product_of(input, weight, input.shape[:-1] + weight.shape[:-1]), layout=None)
    if bias is None:
        return result
    if bias.ndim == 1 and weight.ndim == 2 and bias.dtype == input.dtype:
        broadcast_into(bias.shape, result.shape, "the bias")
    elif _fuses_bias(input, bias):
        needs_rank(weight, 2, name="a weight")
        same_dtype(input, bias)
        broadcast_into(bias.shape, (product(input.shape[:-1]), weight.shape[0]), "the bias")
    else:
        require(can_cast(bias.dtype, input.dtype), "{op} cannot add {} to {}", bias.dtype, input.dtype)
        broadcast_into(bias.shape, result.shape, "the bias")
    return result


def _fuses_bias(input: TensorType, bias: TensorType) -> bool:
    """Whether torch flattens the input for one addmm. Otherwise it adds the bias to the product in place."""
    if input.ndim == 2:
        return True
    if not branch(bias.ndim == 1 or total(select(size == 1, 0, 1) for size in bias.shape) == 1):
        return False
    is_known = both(layout_of(input).known, layout_of(bias).known)
    unknown_if(negate(is_known), "{op} with this bias depends on strides that are not known")
    return branch(both(*(either(is_contiguous(x), x.numel() == 0) for x in (input, bias))))


@rule()
def bilinear(
    input1: TensorType, input2: TensorType, weight: TensorType, bias: TensorType | None = None
) -> TensorType:
    a, b = input1.shape, input2.shape
    require(bool(a and b), "{op} cannot take a 0-dim tensor")
    require(equal_shapes(a[:-1], b[:-1]), "{op} needs inputs that differ only in width, got {} and {}", a, b)
    unknown_if(
        both(weight.ndim > 3, weight.numel() * input1.numel() == 0), "{op} has no rule for this weight"
    )
    needs_rank(weight, 3, name="a weight")
    needs_shape(weight, (weight.shape[0], a[-1], b[-1]), "a weight")
    at_least(1, "the number of features", a[-1], b[-1])
    same_dtype(input1, input2, weight, bias)
    needs_dtype(input1.dtype, NUMBERS)
    shape = (*a[:-1], weight.shape[0])
    if bias is None or bias.ndim <= 1:
        needs_shape(bias, shape[-1:], "a bias")
        return TensorType(shape, input1.dtype)
    needs_shape(bias, (shape[-1], *bias.shape[1:]), "a bias")
    return opaque(broadcast(shape, bias.shape), input1.dtype)
