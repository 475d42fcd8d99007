"""Matrix products, Einstein summation and determinants."""

from shapesmt.frontends.onnx.arguments import needs_rank, needs_rank_from, needs_shape
from shapesmt.frontends.onnx.contents import check_indices
from shapesmt.frontends.onnx.leniency import erratic_if_empty, unsupported
from shapesmt.frontends.onnx.ops.quantization import is_one, needs_one
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import with_size
from shapesmt.rules.broadcasting import broadcast_into
from shapesmt.rules.families.einsum import einsum_shape
from shapesmt.rules.families.products import matmul_shape
from shapesmt.spec.tensor import Shape, equal_shapes
from shapesmt.spec.tracing import require
from shapesmt.terms import either


@op("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return like(a, matmul_shape(a.shape, b.shape))


def check_per_column(given: Tensor | None, b: Tensor, name: str) -> None:
    """A scale or zero point of the right operand: one, or one for each column."""
    if given is None:
        return
    columns = b.shape[-1:] if b.ndim == 2 and given.ndim == 1 else with_size(b.shape, b.ndim - 2, 1)
    fits = either(is_one(given), b.ndim >= 2 and equal_shapes(given.shape, columns))
    require(fits, "{op} needs a single {} or one for each column of {}, got {}", name, b.shape, given.shape)


@op("MatMulInteger")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    shape = matmul_shape(a.shape, b.shape)
    erratic_if_empty(*(b.shape if b_zero else ()))
    needs_one(a_zero, "a_zero_point")
    check_per_column(b_zero, b, "b_zero_point")
    return Tensor(shape, "int32")


@op("QLinearMatMul")
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    shape = matmul_shape(a.shape, b.shape)
    erratic_if_empty(*b.shape)
    for given in (a_scale, a_zero, y_scale, y_zero):
        needs_one(given, "scale or zero point of a and y")
    for given in (b_scale, b_zero):
        check_per_column(given, b, "scale or zero point of b")
    return Tensor(shape, y_zero.dtype)


def transposed(shape: Shape, is_wanted: int) -> Shape:
    return (*shape[:-2], *shape[:-3:-1]) if is_wanted else shape


@op("Gemm")
def gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None, *, transA: int = 0, transB: int = 0, version: int
) -> Tensor:
    if version < 29:
        needs_rank(a, 2)
    needs_rank(b, 2)
    shape = matmul_shape(transposed(a.shape, transA), transposed(b.shape, transB))
    if c is not None:
        broadcast_into(c.shape, shape, "a bias")
    return like(a, shape)


@op("GroupedMatMul")
def grouped_matmul(
    x: Tensor, weights: Tensor, groups: Tensor, bias: Tensor | None = None, *, transB: int = 0
) -> Tensor:
    needs_rank(x, 2)
    needs_rank(weights, 3, name="weights")
    needs_rank(groups, 2, name="group_indices")
    count, rows, columns = matmul_shape(x.shape, transposed(weights.shape, transB))
    needs_shape(groups, (rows, groups.shape[1]), "group_indices")
    needs_shape(bias, (count, columns), "a bias")
    check_indices(groups, count, wraps=False)
    return like(x, (*groups.shape, columns))


@op("Einsum")
def einsum(*xs: Tensor, equation: str) -> Tensor:
    erratic_if_empty(*(size for x in xs for size in x.shape))
    unsupported("->" not in equation and equation != equation.lower(), "capitals in an equation without `->`")
    shape = einsum_shape(equation, [x.shape for x in xs])
    left, arrow, right = equation.replace(" ", "").partition("->")
    spares = {x.ndim - len(term) + 3 for x, term in zip(xs, left.split(","), strict=True) if "." in term}
    unsupported(len(spares) > 1, "ellipses that stand for different numbers of axes")
    unsupported(any(spares) and bool(arrow) and "." not in right, "an ellipsis that the output lacks")
    return like(xs[0], shape)


@op("Det")
def determinant(x: Tensor) -> Tensor:
    needs_rank_from(x, 2)
    require(x.shape[-2] == x.shape[-1], "{op} needs square matrices, got {}", x.shape)
    return like(x, x.shape[:-2])
