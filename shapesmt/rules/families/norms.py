"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence

from shapesmt.rules.arguments import at_least, needs_dtype, needs_shape
from shapesmt.rules.layouts import image_result, result_of
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import DTYPES, FLOATS
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.spec.tracing import require, unknown, unknown_if
from shapesmt.terms import Int, either, product


def _parameters(x: TensorType, *parameters: TensorType | None) -> None:
    """Parameters have the input's dtype, or are all float32 beside a 16-bit input."""
    needs_dtype(x.dtype, FLOATS, unsure=DTYPES)
    used = sorted({p.dtype for p in parameters if p is not None})
    mixed = used == ["float32"] and x.dtype in ("float16", "bfloat16")
    require(
        mixed or used in ([], [x.dtype]), "{op} cannot use {} parameters on {}", " and ".join(used), x.dtype
    )


def _trailing(x: TensorType, shape: Sequence[Int], weight: TensorType | None) -> None:
    fits = bool(shape) and equal_shapes(x.shape[-len(shape) :], shape)
    require(fits, "{op} needs an input that ends in {}, got {}", shape, x.shape)
    needs_shape(weight, shape, "a weight")


@rule()
def layer_norm(
    input: TensorType,
    normalized_shape: Sequence[Int],
    weight: TensorType | None = None,
    bias: TensorType | None = None,
    eps: float = 1e-5,
) -> TensorType:
    _trailing(input, normalized_shape, weight)
    needs_shape(bias, normalized_shape, "a bias")
    _parameters(input, weight, bias)
    return TensorType(input.shape, input.dtype)


@rule()
def rms_norm(
    input: TensorType,
    normalized_shape: Sequence[Int],
    weight: TensorType | None = None,
    eps: float | None = None,
) -> TensorType:
    _trailing(input, normalized_shape, weight)
    needs_dtype(input.dtype, FLOATS)
    return result_of([input, weight], input.shape, input.dtype)


@rule()
def group_norm(
    input: TensorType,
    num_groups: Int,
    weight: TensorType | None = None,
    bias: TensorType | None = None,
    eps: float = 1e-5,
) -> TensorType:
    require(input.ndim >= 2, "{op} needs at least 2 axes, got {}", input.shape)
    at_least(1, "the number of groups", num_groups)
    channels = input.shape[1]
    require(
        channels % num_groups == 0, "{op} needs the {} channels to be a multiple of {}", channels, num_groups
    )
    require(input.numel() != num_groups, "{op} needs more than one value in each group, got {}", input.shape)
    needs_shape(weight, [channels], "a weight")
    needs_shape(bias, [channels], "a bias")
    _parameters(input, weight, bias)
    unknown_if(input.numel() == 0, "{op} of an empty tensor has no rule")
    return image_result([input], input.shape)


@rule()
def batch_norm(
    input: TensorType,
    running_mean: TensorType | None,
    running_var: TensorType | None,
    weight: TensorType | None = None,
    bias: TensorType | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> TensorType:
    require(input.ndim >= 2, "{op} needs at least 2 axes, got {}", input.shape)
    require(eps > 0 if training else eps >= 0, "{op} needs a positive eps, got {}", eps)
    parameters = (running_mean, running_var, weight, bias)
    if (running_mean is None) != (running_var is None) or any(p and p.ndim != 1 for p in parameters):
        unknown("{op} has a rule only for 1-dim parameters, with both running statistics or neither")
    empty = input.numel() == 0
    unknown_if(empty, "{op} of an empty tensor has no rule")
    require(training or running_mean is not None, "{op} needs running statistics unless it is training")
    count = product(input.shape[:1] + input.shape[2:])
    require(
        not training or count != 1, "{op} needs more than one value per channel to train, got {}", input.shape
    )
    for size in (p.shape[0] for p in parameters if p):
        require(either(size == input.shape[1], empty), "{op} needs {} channels, got {}", size, input.shape[1])
    _parameters(input, *parameters)
    return image_result([input], input.shape)
