"""Diagonals."""

from shapesmt.rules.arguments import axes, needs_rank, needs_shape
from shapesmt.rules.broadcasting import result_dtype
from shapesmt.rules.elements import picked_from
from shapesmt.rules.families.views import ravel
from shapesmt.rules.layouts import layout_of
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import category
from shapesmt.spec.tensor import Layout, TensorType
from shapesmt.spec.tracing import may_fail_if, require
from shapesmt.terms import Int, all_of, both, either, maximum, minimum, total


@rule(keeps="some", rare=True)
def diagonal(input: TensorType, offset: Int = 0, dim1: int = 0, dim2: int = 1) -> TensorType:
    rows, columns = axes((dim1, dim2), input.ndim)
    shape, (strides, known, _) = input.shape, layout_of(input)
    length = maximum(minimum(shape[rows] + minimum(offset, 0), shape[columns] - maximum(offset, 0)), 0)
    others = [i for i in range(input.ndim) if i not in (rows, columns)]
    layout = Layout((*(strides[i] for i in others), strides[rows] + strides[columns]), known)
    return TensorType((*(shape[i] for i in others), length), input.dtype, layout)


@rule("linalg.diagonal", keeps="some", rare=True)
def last_diagonal(A: TensorType, *, offset: Int = 0, dim1: int = -2, dim2: int = -1) -> TensorType:
    return diagonal(A, offset, dim1, dim2)


@rule()
def diag_embed(input: TensorType, offset: Int = 0, dim1: int = -2, dim2: int = -1) -> TensorType:
    require(input.ndim > 0, "{op} cannot take a 0-dim tensor")
    square = axes((dim1, dim2), input.ndim + 1)
    side, batch = input.shape[-1] + maximum(offset, -offset), iter(input.shape)
    return TensorType(tuple(side if i in square else next(batch) for i in range(input.ndim + 1)), input.dtype)


@rule()
def diag(input: TensorType, diagonal: Int = 0) -> TensorType:
    needs_rank(input, 1, 2)
    if input.ndim == 1:
        return diag_embed(input, diagonal)
    return picked_from(input, last_diagonal(input, offset=diagonal).shape)


@rule()
def diagflat(input: TensorType, offset: Int = 0) -> TensorType:
    return diag_embed(ravel(input), offset)


def scattered(x: TensorType, source: TensorType) -> TensorType:
    """A copy of `x` for `source` to be written to. It keeps even the gaps of `x`, unless that is expanded."""
    may_fail_if(
        source.requires_grad and category(x.dtype) < 2, "{op} may not store what requires grad in integers"
    )
    if x.layout is None:
        return TensorType(x.shape, x.dtype)
    strides, known, _ = x.layout
    steps = all_of(either(size == 1, stride != 0) for size, stride in zip(x.shape, strides, strict=True))
    return TensorType(x.shape, x.dtype, Layout(strides, both(known, steps)))


@rule()
def diagonal_scatter(
    input: TensorType, src: TensorType, offset: Int = 0, dim1: int = 0, dim2: int = 1
) -> TensorType:
    needs_shape(src, diagonal(input, offset, dim1, dim2).shape, "a source")
    return scattered(input, src)


@rule()
def block_diag(*tensors: TensorType) -> TensorType:
    if not tensors:
        return TensorType((1, 0), "float32")
    for x in tensors:
        needs_rank(x, 0, 1, 2, name="blocks")
    rows, columns = zip(*((1, 1, *x.shape)[-2:] for x in tensors), strict=True)
    return TensorType((total(rows), total(columns)), result_dtype(tensors))
