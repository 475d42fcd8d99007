"""Normalizations."""

from shapesmt.frontends.onnx.arguments import axis_in
from shapesmt.frontends.onnx.element_types import name_of
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.broadcasting import broadcast_into


@op("LayerNormalization")
def layer_norm(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int = -1, stash_type: int = 1
) -> tuple[Tensor, ...]:
    axis = axis_in(axis, x.ndim)
    for each, name in ((scale, "a scale"), (bias, "a bias")):
        if each is not None:
            broadcast_into(each.shape, x.shape, name)
    statistics = (*x.shape[:axis], *[1] * (x.ndim - axis))
    return like(x), Tensor(statistics, name_of(stash_type)), Tensor(statistics, name_of(stash_type))
