"""Matrix products."""

from shapesmt.frontends.onnx.arguments import needs_rank
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.broadcasting import broadcast_into
from shapesmt.rules.families.products import matmul_shape


@op("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return like(a, matmul_shape(a.shape, b.shape))


@op("Gemm")
def gemm(a: Tensor, b: Tensor, c: Tensor | None = None, *, transA: int = 0, transB: int = 0) -> Tensor:
    needs_rank(a, 2)
    needs_rank(b, 2)
    shape = matmul_shape(a.shape[::-1] if transA else a.shape, b.shape[::-1] if transB else b.shape)
    if c is not None:
        broadcast_into(c.shape, shape, "a bias")
    return like(a, shape)
