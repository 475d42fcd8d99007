"""Normalizations."""

from collections.abc import Sequence

from shapesmt.frontends.onnx.arguments import axis_in, needs_rank_from, needs_shape
from shapesmt.frontends.onnx.element_types import name_of
from shapesmt.frontends.onnx.leniency import (
    expect_flag,
    is_empty,
    unchecked,
    unsupported,
)
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import at_least
from shapesmt.rules.broadcasting import broadcast_into
from shapesmt.spec.tracing import require
from shapesmt.terms import negate


@op("LayerNormalization")
def layer_norm(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int = -1, stash_type: int = 1
) -> tuple[Tensor, ...]:
    axis = axis_in(axis, x.ndim)
    require(negate(is_empty(*x.shape[axis:])), "{op} cannot normalize the empty axes of {}", x.shape)
    for each, name in ((scale, "a scale"), (bias, "a bias")):
        if each is not None:
            broadcast_into(each.shape, x.shape, name)
    statistics = (*x.shape[:axis], *[1] * (x.ndim - axis))
    return like(x), Tensor(statistics, name_of(stash_type)), Tensor(statistics, name_of(stash_type))


@op("RMSNormalization")
def rms_norm(x: Tensor, scale: Tensor, *, axis: int = -1, stash_type: int = 1) -> tuple[Tensor, ...]:
    y, _, spread = layer_norm(x, scale, axis=axis, stash_type=stash_type)
    return like(y, dtype=scale.dtype), spread


@op("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    spatial: int = 1,
    training_mode: int = 0,
    outputs: int,
    version: int,
) -> tuple[Tensor, ...]:
    needs_rank_from(x, 1)
    expect_flag(training_mode, "training_mode")
    if version >= 14:
        wanted = 3 if training_mode else 1
        require(outputs == wanted, "{op} has {} outputs with this training_mode, not {}", wanted, outputs)
    shape = (x.shape[1:2] if spatial else x.shape[1:]) or (1,)
    for each, name in ((scale, "a scale"), (bias, "a bias"), (mean, "a mean"), (variance, "a variance")):
        needs_shape(each, shape, name)
    return like(x), *(like(mean) for _ in range(4))


@op("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    needs_rank_from(x, 3)
    needs_shape(scale, x.shape[1:2], "a scale")
    needs_shape(bias, x.shape[1:2], "a bias")
    return like(x)


@op("LpNormalization")
def lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    axis_in(axis, x.ndim)
    require(p in (1, 2), "{op} needs p to be 1 or 2, got {}", p)
    return like(x)


@op("MeanVarianceNormalization")
def mean_variance_norm(x: Tensor, *, axes: Sequence[int] = (0, 2, 3)) -> Tensor:
    unchecked(all(-x.ndim <= axis < x.ndim for axis in axes), "axes that its input has")
    return like(x)


@op("LRN")
def local_response_norm(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75) -> Tensor:
    needs_rank_from(x, 2)
    at_least(1, "its size", size)
    is_usual = x.ndim == 4 and size % 2 == 1 and alpha > 0 and beta > 0
    unsupported(not is_usual, "all but rank 4, an odd size, and a positive alpha and beta")
    return like(x)


@op("LogCumSumExp")
def log_cum_sum_exp(x: Tensor, *, axis: int = 0) -> Tensor:
    """Its function body is a loop, which would hide the shape."""
    axis_in(axis, x.ndim)
    return like(x)
