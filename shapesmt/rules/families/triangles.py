"""Triangular parts."""

from shapesmt.rules.mutation import written
from shapesmt.rules.registry import rule
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require
from shapesmt.terms import Int


@rule("tril triu")
def tril(input: TensorType, diagonal: Int = 0) -> TensorType:
    require(input.ndim >= 2, "{op} needs at least 2 axes, got {}", input.shape)
    return TensorType(input.shape, input.dtype)


@rule("Tensor.tril_ Tensor.triu_", aliases=True)
def tril_in_place(input: TensorType, diagonal: Int = 0) -> TensorType:
    return written(input, tril(input), allows_overlap=True)
