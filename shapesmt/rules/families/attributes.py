"""Sizes and other attributes."""

from shapesmt.rules.arguments import axis
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import category
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.spec.tracing import require
from shapesmt.terms import Int


@rule("Tensor.size", "Tensor.shape", rare=True)
def size(input: TensorType, dim: int | None = None) -> Int | Shape:
    if dim is None:
        return input.shape
    require(input.ndim > 0, "a 0-dim tensor has no axis {}", dim)
    return input.shape[axis(dim, input.ndim)]


@rule("Tensor.dim", "Tensor.ndim", rare=True)
def rank(input: TensorType) -> int:
    return input.ndim


@rule(rare=True)
def numel(input: TensorType) -> Int:
    return input.numel()


@rule("Tensor.dtype", rare=True)
def dtype(input: TensorType) -> str:
    return input.dtype


@rule("Tensor.requires_grad", rare=True)
def requires_grad(input: TensorType) -> bool:
    return input.requires_grad


@rule("is_floating_point", rare=True)
def is_floating_point(input: TensorType) -> bool:
    return category(input.dtype) == 2


@rule("is_complex", rare=True)
def is_complex(input: TensorType) -> bool:
    return category(input.dtype) == 3


@rule("Tensor.device", rare=True)
def device(input: TensorType) -> str:
    return input.device
