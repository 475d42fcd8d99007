"""Layers that carry a state between calls, and gates. Their function bodies check less than ONNX asks for."""

from shapesmt.frontends.onnx.arguments import needs_one_of, needs_rank
from shapesmt.frontends.onnx.leniency import erratic_if_empty, unchecked, unchecked_shape
from shapesmt.frontends.onnx.ops.attention import in_heads
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import at_least
from shapesmt.rules.broadcasting import broadcast
from shapesmt.spec.tensor import equal_shapes
from shapesmt.spec.tracing import require
from shapesmt.terms import either


@op("SwiGLU GeGLU")
def gated(gate: Tensor, x: Tensor) -> Tensor:
    broadcast(gate.shape, x.shape)
    unchecked(equal_shapes(gate.shape, x.shape), "two inputs of one shape")
    return like(x)


@op("CausalConvWithState")
def causal_conv(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, past: Tensor | None = None, *, dilation: int = 1
) -> tuple[Tensor, Tensor]:
    needs_rank(x, 3)
    needs_rank(weight, 3, name="a weight")
    at_least(1, "the dilation", dilation)
    (batch, channels, _), kernel = x.shape, weight.shape[2]
    erratic_if_empty(*x.shape, kernel)
    state = batch, channels, (kernel - 1) * dilation
    unchecked_shape(weight, (channels, 1, kernel), "a weight")
    unchecked_shape(bias, (channels,), "a bias")
    unchecked_shape(past, state, "a past_state")
    return like(x), like(x, state)


@op("LinearAttention")
def linear_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    rate: Tensor | None = None,
    *,
    kv_num_heads: int,
    q_num_heads: int,
    update_rule: str = "gated_delta",
    v_num_heads: int = 0,
) -> tuple[Tensor, ...]:
    for x, name in ((q, "a query"), (k, "a key"), (v, "a value"), (decay, "a decay"), (rate, "a beta")):
        if x is not None:
            needs_rank(x, 3, name=name)
    needs_one_of(update_rule, "update_rule", "linear", "gated", "delta", "gated_delta")
    is_complete = (decay is not None, rate is not None) == ("gated" in update_rule, "delta" in update_rule)
    require(is_complete, "{op} needs a decay for the gated rules only, and a beta for the delta rules only")
    erratic_if_empty(*q.shape, *k.shape, *v.shape)
    at_least(1, "kv_num_heads", kv_num_heads)
    heads, most = v_num_heads or kv_num_heads, v_num_heads or q_num_heads
    is_grouped = most % kv_num_heads == 0 and (not v_num_heads or q_num_heads == kv_num_heads)
    require(
        is_grouped, "{op} cannot group {} query, {} key and {} value heads", q_num_heads, kv_num_heads, heads
    )
    batch, _, length, width = in_heads(q, q_num_heads, "the query")
    state = batch, heads, width, in_heads(v, heads, "the value")[3]
    unchecked_shape(k, (batch, length, kv_num_heads * width), "a key")
    unchecked_shape(v, (batch, length, v.shape[2]), "a value")
    unchecked_shape(past, state, "a past_state")
    for x, other, name in ((decay, heads * width, "a decay"), (rate, 1, "a beta")):
        if x is not None:
            unchecked_shape(x, (batch, length, x.shape[2]), name)
            unchecked(either(x.shape[2] == heads, x.shape[2] == other), f"{name} for each head")
    kept = past or q
    return (
        like(q, (batch, length, most * state[3])),
        like(kept, state),
        like(kept, (batch, length, *state[1:])),
    )
