"""Sizes and other attributes."""

from __future__ import annotations

from shapesmt.rules.arguments import axis
from shapesmt.rules.registry import rule
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.spec.tracing import require
from shapesmt.terms import Int


@rule("Tensor.size", "Tensor.shape")
def size(input: TensorType, dim: int | None = None) -> Int | Shape:
    if dim is None:
        return input.shape
    require(input.ndim > 0, "a 0-dim tensor has no axis {}", dim)
    return input.shape[axis(dim, input.ndim)]


@rule("Tensor.dim", "Tensor.ndim")
def rank(input: TensorType) -> int:
    return input.ndim


@rule()
def numel(input: TensorType) -> Int:
    return input.numel()


@rule("Tensor.dtype")
def dtype(input: TensorType) -> str:
    return input.dtype


@rule("Tensor.device")
def device(input: TensorType) -> str:
    return input.device
