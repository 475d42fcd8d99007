"""Attention, rotary embeddings and their caches."""

from shapesmt.frontends.onnx.arguments import axis_in, needs_one_of, needs_rank, needs_shape
from shapesmt.frontends.onnx.contents import check_indices, check_lengths
from shapesmt.frontends.onnx.leniency import is_empty, unchecked, unsupported
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import at_least, with_size
from shapesmt.rules.broadcasting import broadcast_into
from shapesmt.spec.tensor import Shape, equal_shapes
from shapesmt.spec.tracing import require
from shapesmt.terms import MAX_SIZE, Bool, Int, all_of, both, either, negate


def in_heads(x: Tensor, heads: int, name: str) -> Shape:
    """(batch, heads, length, head size), of a tensor that may have its heads side by side."""
    needs_rank(x, 3, 4, name=name)
    if x.ndim == 4:
        return x.shape
    batch, length, width = x.shape
    at_least(1, f"the number of heads of {name}", heads)
    require(width % heads == 0, "{op} cannot split the width {} of {} into {} heads", width, name, heads)
    return batch, heads, length, width // heads


def _doubt(condition: Bool, template: str, *args: object) -> None:
    unchecked(condition, "inputs that fit each other and are not empty")


def needs_equal(what: str, first: Int, second: Int) -> None:
    require(first == second, "{op} needs equal {}, got {} and {}", what, first, second)


@op("Attention")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    outputs: int,
    version: int,
) -> tuple[Tensor, ...]:
    # From opset 25 on, onnxruntime has no kernel and runs ONNX's function body, which broadcasts more.
    insist = require if version < 25 else _doubt
    has_none = is_empty(*q.shape, *k.shape[:-2], *k.shape[-1:], *v.shape[:-2], *v.shape[-1:])
    insist(q.ndim == k.ndim == v.ndim, "{op} needs one rank, got {}, {} and {}", q.shape, k.shape, v.shape)
    insist(negate(has_none), "{op} cannot take the empty {}, {} or {}", q.shape, k.shape, v.shape)
    batch, heads, queries, width = in_heads(q, q_num_heads, "Q")
    key, value = in_heads(k, kv_num_heads, "K"), in_heads(v, kv_num_heads, "V")
    _, groups, total, _ = key
    for other in (key, value):
        insist(batch == other[0], "{op} needs equal batch sizes, got {} and {}", batch, other[0])
    insist(width == key[3], "{op} needs one head size in Q and K, got {} and {}", width, key[3])
    insist(groups == value[1], "{op} needs as many heads in K as in V, got {} and {}", groups, value[1])
    insist(total == value[2], "{op} needs as many keys as values, got {} and {}", total, value[2])
    unsupported(
        version >= 25 and q.ndim == 4 and bool(q_num_heads or kv_num_heads), "head counts for 4-D inputs"
    )
    for stated, actual in ((q_num_heads, heads), (kv_num_heads, groups)):
        insist(stated <= 0 or stated == actual, "{op} is said to have {} heads, but has {}", stated, actual)
    insist(
        heads % groups == 0, "{op} needs its {} query heads to be a multiple of {} key heads", heads, groups
    )
    require((past_key is None) == (past_value is None), "{op} needs both past_key and past_value, or neither")
    if past_key is not None:
        require(lengths is None, "{op} cannot take both a past and nonpad_kv_seqlen")
        needs_rank(past_key, 4, name="past_key")
        for past, new in ((past_key, key), (past_value, value)):
            assert past is not None
            wanted = with_size(new, 2, past_key.shape[2])
            insist(
                equal_shapes(past.shape, wanted), "{op} needs a past of shape {}, got {}", wanted, past.shape
            )
        unsupported(version < 25 and outputs < 3, "a past without the outputs present_key and present_value")
        total += past_key.shape[2]
    insist(total >= 1, "{op} needs at least one key")
    if lengths is not None:
        unsupported(version >= 25 and outputs > 1, "nonpad_kv_seqlen together with more outputs than Y")
        insist(
            equal_shapes(lengths.shape, (batch,)),
            "{op} needs {} nonpad_kv_seqlen, got {}",
            batch,
            lengths.shape,
        )
        if version < 25:
            check_lengths(lengths, 0, total, "nonpad_kv_seqlen")
    scores = batch, heads, queries, total
    if mask is not None:
        _check_mask(mask, scores, version, is_padded=lengths is not None)
    return (
        like(q, (batch, heads, queries, value[3]) if q.ndim == 4 else (batch, queries, heads * value[3])),
        like(k, with_size(key, 2, total)),
        like(v, with_size(value, 2, total)),
        like(q, scores),
    )


def _check_mask(mask: Tensor, scores: Shape, version: int, *, is_padded: bool) -> None:
    if version >= 25:
        pairs = zip(mask.shape[-2::-1], scores[-2::-1], strict=False)
        stretches = all_of(either(size == wanted, size == 1) for size, wanted in pairs)
        unchecked(
            1 <= mask.ndim <= 4 and both(stretches, mask.shape[-1] <= scores[3]),
            "a mask that broadcasts to its scores",
        )
        return
    needs_rank(mask, 2, 3, 4, name="a mask")
    broadcast_into(mask.shape[:-2], scores[:2], "the batch and heads of a mask")
    needs_equal("query counts in Q and the mask", scores[2], mask.shape[-2])
    is_short = is_padded and mask.shape[-1] < scores[3]
    unsupported(is_short, "a mask that leaves out the padding of K")
    fits = either(mask.shape[-1] == scores[3], is_short)
    require(fits, "{op} has {} keys, but a mask for {}", scores[3], mask.shape[-1])


@op("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    batch, _, length, width = in_heads(x, num_heads, "an input")
    turned = rotary_embedding_dim or width
    require(turned <= width, "{op} cannot rotate {} elements of a head of {}", turned, width)
    unchecked(turned % 2 == 0, "an even number of elements to rotate")
    unchecked(x.ndim == 3 or num_heads <= 0 or x.shape[1] == num_heads, "as many heads as num_heads says")
    needs_rank(cos, 2 if positions else 3, name="cos_cache")
    needs_shape(cos, (cos.shape[0], turned // 2) if positions else (batch, length, turned // 2), "cos_cache")
    needs_shape(sin, cos.shape, "sin_cache")
    if positions is not None:
        needs_shape(positions, (batch, length), "position_ids")
        require(length <= cos.shape[0], "{op} has a cache of {} positions, but gets {}", cos.shape[0], length)
        check_indices(positions, cos.shape[0], wraps=False)
    return like(x)


@op("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    needs_one_of(mode, "mode", "linear", "circular")
    axis = axis_in(axis, cache.ndim)
    require(axis > 0, "{op} cannot write along the batch axis")
    needs_rank(update, cache.ndim, name="an update")
    room, length = cache.shape[axis], update.shape[axis]
    needs_shape(update, with_size(cache.shape, axis, length), "an update")
    require(length <= room, "{op} cannot write {} positions into a cache of {}", length, room)
    if starts is not None:
        needs_shape(starts, cache.shape[:1], "write_indices")
        check_lengths(starts, 0, room - length if mode == "linear" else MAX_SIZE, "write_indices")
    return like(cache)
