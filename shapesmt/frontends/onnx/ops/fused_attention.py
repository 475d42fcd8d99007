"""onnxruntime's own ops for attention."""

from shapesmt.frontends.onnx.arguments import needs_rank, needs_shape
from shapesmt.frontends.onnx.contents import check_indices, check_lengths, is_input, scalar
from shapesmt.frontends.onnx.leniency import (
    erratic_if_empty,
    expect_flag,
    unchecked,
    unchecked_shape,
    unsupported,
)
from shapesmt.frontends.onnx.ops.attention import in_heads, needs_equal
from shapesmt.frontends.onnx.ops.fused_layers import needs_dtype, needs_floats
from shapesmt.frontends.onnx.ops.quantization import needs_one
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.sources import depends_on_inputs
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import at_least, with_size
from shapesmt.rules.broadcasting import broadcast_into
from shapesmt.rules.families.products import matmul_shape
from shapesmt.spec.tensor import Shape, equal_shapes
from shapesmt.spec.tracing import may_fail_if, require, simplified, unknown
from shapesmt.terms import Int, all_of, both, either, maximum, within


def _past_length(key: Tensor | None, value: Tensor | None, key_shape: Shape, value_shape: Shape) -> Int:
    require((key is None) == (value is None), "{op} needs both past_key and past_value, or neither")
    if key is None:
        return 0
    needs_rank(key, 4, name="past_key")
    needs_shape(key, with_size(key_shape, 2, key.shape[2]), "past_key")
    needs_shape(value, with_size(value_shape, 2, key.shape[2]), "past_value")
    return key.shape[2]


@op("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    needs_floats(x, cos, sin)
    needs_dtype(positions, "int64", "position_ids")
    unchecked(not is_packed_batching, "a batch that is not packed")
    needs_rank(x, 3, 4)
    needs_rank(cos, 2, name="cos_cache")
    needs_shape(sin, cos.shape, "sin_cache")
    require(num_heads > 0 or not rotary_embedding_dim, "{op} needs num_heads with a rotary_embedding_dim")
    erratic_if_empty(*x.shape, cos.shape[1])
    (limit, half), batch, length, width = cos.shape, x.shape[0], x.shape[-2], x.shape[-1]
    if x.ndim == 3 and not num_heads:
        unchecked(width % (2 * half) == 0, "a width that is a multiple of its caches' head size")
    else:
        _, heads, _, width = in_heads(x, num_heads, "an input")
        is_fit = both(
            2 * half == (rotary_embedding_dim or width), 2 * half <= width, heads == (num_heads or heads)
        )
        unchecked(is_fit, "caches and attributes that fit its heads")
    require(length <= limit, "{op} has a cache of {} positions, but gets {}", limit, length)
    if positions.ndim < 2:
        needs_one(positions, "first position")
        check_lengths(positions, 0, limit - length, "first positions")
    else:
        needs_shape(positions, (batch, length), "position_ids")
        check_indices(positions, limit, wraps=False)
    return like(x)


@op("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    added: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *,
    num_heads: int,
    outputs: int,
    unidirectional: int = 0,
) -> tuple[Tensor, ...]:
    needs_floats(q, k, v, bias, added, past_key, past_value)
    needs_dtype(mask, "int32", "a key_padding_mask")
    needs_rank(q, 3, name="a query")
    needs_rank(v, k.ndim, name="a value")
    erratic_if_empty(*q.shape, *k.shape, *v.shape)
    batch, heads, queries, width = in_heads(q, num_heads, "the query")
    key, value = in_heads(k, num_heads, "the key"), in_heads(v, num_heads, "the value")
    require(
        equal_shapes(key, (batch, heads, key[2], width)),
        "{op} cannot match {} with the key {}",
        q.shape,
        k.shape,
    )
    require(
        equal_shapes(key[:3], value[:3]), "{op} cannot match the key {} with the value {}", k.shape, v.shape
    )
    if k.ndim == 4:
        needs_shape(v, k.shape, "a value")
    unsupported(outputs > 3, "the output qk")
    needs_shape(bias, (heads * (2 * width + value[3]),), "a bias")
    unchecked(
        k.ndim == 3 or (outputs == 1 and past_key is None), "no cache beside a key that is split into heads"
    )
    if past_key is not None or outputs > 1:
        unchecked(both(outputs >= 3, value[3] == width), "both present outputs, with one head size")
    total = key[2] + _past_length(past_key, past_value, key, value)
    if mask is not None:
        unchecked(mask.ndim > 1, "a mask with an element for each key")
        shape = (batch, total) if mask.ndim == 2 else (batch, queries, total)
        needs_shape(mask, shape, "a key_padding_mask")
    scores = batch, heads, queries, total
    if added is not None:
        _check_added(added, scores)
        needs_equal("key counts in the key and attention_bias", total, added.shape[3])
    y = like(q, (batch, queries, heads * value[3]))
    return y, like(q, with_size(key, 2, total)), like(q, with_size(value, 2, total)), like(q, scores)


def _check_added(added: Tensor, scores: Shape) -> None:
    needs_rank(added, 4, name="an attention_bias")
    broadcast_into(added.shape[:2], scores[:2], "the batch and heads of attention_bias")
    needs_equal("query counts in the query and attention_bias", scores[2], added.shape[2])


@op("com.microsoft.GroupQueryAttention")
def group_query_attention(
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    total_length: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    added: Tensor | None = None,
    sinks: Tensor | None = None,
    *,
    do_rotary: int = 0,
    kv_num_heads: int,
    num_heads: int,
    outputs: int,
) -> tuple[Tensor, ...]:
    needs_floats(q, k, v, past_key, past_value, cos, sin, added, sinks)
    needs_dtype(last_positions, "int32", "seqlens_k")
    needs_dtype(total_length, "int32", "total_sequence_length")
    needs_dtype(positions, "int64", "position_ids")
    expect_flag(do_rotary, "do_rotary")
    if outputs != 3:
        unknown("{op} has a rule only for three outputs")
    at_least(1, "each head count", num_heads, kv_num_heads)
    require(num_heads % kv_num_heads == 0, "{op} cannot share {} key heads among {}", kv_num_heads, num_heads)
    require((k is None) == (v is None), "{op} needs both a key and a value, or neither")
    needs_rank(q, 3, name="a query")
    erratic_if_empty(*q.shape)
    # Without a key and a value, the query holds all three.
    parts = num_heads if k else num_heads + 2 * kv_num_heads
    unchecked(q.shape[2] % parts == 0, "a width that is a multiple of its heads")
    batch, length, width = *q.shape[:2], q.shape[2] // parts
    require(width % 8 == 0, "{op} needs a head size that is a multiple of 8, got {}", width)
    if k is not None:
        needs_rank(k, 3, name="a key")
        unchecked(k.shape[1] == length, "as many keys as queries")
    needs_shape(k, (batch, length, kv_num_heads * width), "a key")
    needs_shape(v, (batch, length, kv_num_heads * width), "a value")
    cache = batch, kv_num_heads, length, width
    past = _past_length(past_key, past_value, cache, cache)
    needs_one(total_length, "total_sequence_length")
    at_least(1, "total_sequence_length", total := scalar(total_length, "total_sequence_length"))
    # The cache either grows by the new tokens, or is a buffer with room for them.
    is_consistent = either(total == past + length, within(total, length, past))
    unchecked(
        either(is_consistent, both(past_key is not None, total > past)),
        "a total_sequence_length that fits the query",
    )
    template = "{op} has a past of {} and {} new tokens, but a total_sequence_length of {}"
    require(is_consistent, template, past, length, total)
    is_plain = either(batch == 1, length == 1, length == total)
    require(is_plain, "{op} takes {} tokens after a past only in a batch of 1, not {}", length, batch)
    present = simplified(maximum(total, past))
    _check_last_positions(last_positions, batch, length, total)
    require((cos is None) == (sin is None), "{op} needs both cos_cache and sin_cache, or neither")
    require(cos is not None or not do_rotary, "{op} needs cos_cache and sin_cache to rotate")
    if cos is not None:
        if cos.ndim != 2:
            unknown("{op} has a rule only for caches of rank 2")
        unchecked_shape(sin, cos.shape, "a sin_cache")
        limit, half = cos.shape
        erratic_if_empty(half)
        require(total <= limit, "{op} has a cache of {} positions, but gets {}", limit, total)
        is_fit = both(width % 16 == 0, half % 8 == 0, 2 * half <= width)
        require(is_fit, "{op} cannot rotate {} pairs in a head of {}: it works in blocks of 16", half, width)
    if positions is not None:
        unchecked_shape(positions, (batch, length), "position_ids")
        if cos is not None and do_rotary:
            check_indices(positions, cos.shape[0], wraps=False)
    if added is not None:
        _check_added(added, (batch, num_heads, length, total))
        needs_equal("total lengths in attention_bias and the cache", added.shape[3], total)
    needs_shape(sinks, (num_heads,), "a head_sink")
    return like(q, (batch, length, num_heads * width)), *(like(q, with_size(cache, 2, present)) for _ in "kv")


def _check_last_positions(x: Tensor, batch: Int, length: Int, total: Int) -> None:
    unchecked(x.ndim == 1 or (x.ndim == 2 and x.shape[1] == 1), "a list as its seqlens_k")
    require(x.numel() == batch, "{op} needs seqlens_k for a batch of {}, got shape {}", batch, x.shape)
    if x.items is None:
        _doubt_unless_callers(x, "seqlens_k")
    for item in x.items or ():
        fits = both(within(item, 0, total - 1), either(length == total, item >= length - 1))
        unchecked(fits, "seqlens_k that fit total_sequence_length")


@op("com.microsoft.Attention")
def projected_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    added: Tensor | None = None,
    *,
    num_heads: int,
    outputs: int,
    qkv_hidden_sizes: tuple[int, ...] = (),
    unidirectional: int = 0,
) -> tuple[Tensor, Tensor]:
    needs_floats(x, weights, bias, past, added)
    needs_dtype(mask, "int32", "a mask_index")
    needs_rank(x, 3)
    needs_rank(weights, 2, name="weights")
    erratic_if_empty(*x.shape, *weights.shape)
    batch, length, width = matmul_shape(x.shape, weights.shape)
    needs_shape(bias, (width,), "a bias")
    at_least(1, "num_heads", num_heads)
    parts = qkv_hidden_sizes or (width // 3,) * 3
    unchecked(len(parts) == 3 and both(sum(parts) == width, parts[0] == parts[1]), "weights for Q, K and V")
    unchecked(all_of(both(part >= 1, part % num_heads == 0) for part in parts), "whole heads")
    cache, total = (2, batch, num_heads, length, parts[1] // num_heads), length
    if past is not None or outputs > 1:
        unchecked(both(outputs > 1, parts[1] == parts[2]), "the output present, with one head size")
    if past is not None:
        needs_rank(past, 5, name="a past")
        needs_shape(past, with_size(cache, 3, past.shape[3]), "a past")
        unsupported(added is not None, "both a past and an attention_bias")
        total += past.shape[3]
    if mask is not None:
        _check_mask_index(mask, batch, length, total)
    if added is not None:
        _check_added(added, (batch, num_heads, length, total))
        needs_equal("key counts in the input and attention_bias", total, added.shape[3])
    return like(x, (batch, length, parts[2])), like(x, with_size(cache, 3, total))


def _check_mask_index(mask: Tensor, batch: Int, length: Int, total: Int) -> None:
    unchecked(1 <= mask.ndim <= 3, "a mask_index of rank 1, 2 or 3")
    if mask.ndim == 1:
        # It holds where each sequence ends, and perhaps where it starts.
        unchecked(either(mask.shape[0] == batch, mask.shape[0] == 2 * batch), "a length for each sequence")
        _doubt_unless_callers(mask, "mask_index")
    elif mask.ndim == 2:
        is_dummy = both(either(mask.shape[0] == batch, mask.shape[0] == 1), mask.shape[1] == 1)
        fits = either(equal_shapes(mask.shape, (batch, total)), is_dummy)
        require(fits, "{op} needs a mask_index of shape {}, got {}", (batch, total), mask.shape)
    else:
        needs_shape(mask, (batch, length, total), "a mask_index")


def _doubt_unless_callers(x: Tensor, name: str) -> None:
    """Lengths are the caller's business if they come from its data, as a count of a mask's ones does."""
    is_callers = is_input(x) or depends_on_inputs(x)
    may_fail_if(not is_callers, f"the {name} of {{op}} is computed, and may be out of range")
