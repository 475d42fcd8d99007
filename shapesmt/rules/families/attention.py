"""Attention."""

from itertools import combinations

from shapesmt.rules.arguments import needs_dtype, same_dtype
from shapesmt.rules.broadcasting import broadcast, broadcast_into
from shapesmt.rules.layouts import is_contiguous, layout_of, opaque, packed
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.devices import CPU
from shapesmt.spec.dtypes import FLOATS
from shapesmt.spec.tensor import Layout, Shape, TensorType
from shapesmt.spec.tracing import may_fail_if, require, simplified, unknown, unknown_if
from shapesmt.terms import Bool, all_of, both, either, evaluate, implies, negate, same, select, variables_of

# Any size will do that is not small and has many divisors.
_TYPICAL_SIZE = 720


@rule("scaled_dot_product_attention", is_random=True)
def attention(
    query: TensorType,
    key: TensorType,
    value: TensorType,
    attn_mask: TensorType | None = None,
    dropout_p: float = 0.0,
    is_causal: Bool = False,
    *,
    scale: Number | None = None,
    enable_gqa: bool = False,
) -> TensorType:
    same_dtype(query, key, value)
    q, k, v = query.shape, key.shape, value.shape
    require(min(len(q), len(k), len(v)) >= 2, "{op} needs at least 2 axes in each of {}, {} and {}", q, k, v)
    needs_dtype(query.dtype, FLOATS)
    if attn_mask is not None:
        needs_dtype(attn_mask.dtype, ("bool", "float32", query.dtype))
    # With nothing to compute, torch returns zeros at once and checks no further.
    skipped = simplified(either(q[-2] == 0, value.numel() == 0))
    if dropout_p < 0:
        may_fail_if(True, "{op} has a negative dropout_p, which only its fused kernel rejects")
    require(either(dropout_p <= 1, skipped), "{op} needs a dropout_p of at most 1, got {}", dropout_p)
    # The stride of an axis of size 1 is not modelled, but it decides the kernel too.
    is_decided = all_of(x.layout is None or both(x.layout.known, q[-1] != 1) for x in (query, key, value))
    has_dense_rows = all_of(layout_of(x).strides[-1] == 1 for x in (query, key, value))
    is_eligible = both(dropout_p <= 0, negate(skipped), _fits_fused_kernel(q, k, v, attn_mask, enable_gqa))
    may_fuse = simplified(both(is_eligible, implies(is_decided, has_dense_rows)))
    if enable_gqa:
        k, v = _with_shared_heads(q, k, skipped), _with_shared_heads(q, v, skipped)
    unknown_if(both(skipped, negate(_keeps_batch(q, k, v))), "{op} of these empty tensors has no rule")
    widths = "{op} needs equal query and key widths, got {} and {}"
    require(either(q[-1] == k[-1], skipped), widths, q[-1], k[-1])
    unchecked = "{op} has keys and values of different lengths, which its fused kernel does not check"
    unknown_if(both(may_fuse, k[-2] != v[-2]), unchecked)
    require(either(k[-2] == v[-2], skipped), "{op} needs as many values as keys, got {} and {}", v[-2], k[-2])
    scores = (*broadcast(q[:-2], k[:-2]), q[-2], k[-2])
    if attn_mask is not None:
        unknown_if(both(skipped, attn_mask.requires_grad), "{op} of these empty tensors has no rule")
        _check_mask(attn_mask, scores, is_causal, may_fuse, skipped)
    shape = (*broadcast(scores[:-2], v[:-2]), q[-2], v[-1])
    if query.device != CPU:
        return opaque(shape, query.dtype)
    if may_fuse is False or is_contiguous(query) is True:
        is_plain = all(x.layout is None for x in (query, key, value))
        return TensorType(shape, query.dtype, None if is_plain else packed(shape))
    # The fused kernel orders its result as the query is ordered; the other makes it contiguous.
    dense = _dense_layout(query)
    strides = tuple(select(may_fuse, a, b) for a, b in zip(dense.strides, packed(shape).strides, strict=True))
    known = simplified(implies(may_fuse, both(is_decided, dense.known)))
    return TensorType(shape, query.dtype, Layout(strides, known))


def _fits_fused_kernel(q: Shape, k: Shape, v: Shape, mask: TensorType | None, shares_heads: bool) -> Bool:
    if not len(q) == len(k) == len(v) == 4 or (mask is not None and (mask.requires_grad or mask.ndim == 3)):
        return False
    same_heads = both(k[1] == v[1], shares_heads or q[1] == k[1])
    return both(q[0] == k[0], q[0] == v[0], same_heads, q[3] == v[3], k[2] != 0)


def _keeps_batch(q: Shape, k: Shape, v: Shape) -> Bool:
    """Whether the keys and the values broadcast to the query's batch."""
    pairs = [pair for x in (k, v) for pair in zip(q[-3::-1], x[-3::-1], strict=False)]
    return len(q) >= max(len(k), len(v)) and all_of(either(own == n, own == 1) for n, own in pairs)


def _with_shared_heads(q: Shape, shape: Shape, skipped: Bool) -> Shape:
    if min(len(q), len(shape)) < 3:
        unknown_if(skipped, "{op} of these empty tensors has no rule")
        require(False, "{op} needs an axis of heads for enable_gqa, got {} and {}", q, shape)
    heads, own = q[-3], shape[-3]
    if same(own, 0):
        unknown("{op} without heads has no rule")
    unknown_if(either(own == 0, heads == 0), "{op} without heads has no rule")
    uneven = "{op} needs the {} query heads to be a multiple of {}"
    require(either(heads % own == 0, skipped), uneven, heads, own)
    return (*shape[:-3], heads, *shape[-2:])


def _check_mask(mask: TensorType, scores: Shape, is_causal: Bool, may_fuse: Bool, skipped: Bool) -> None:
    if mask.ndim < 2:
        may_fail_if(len(scores) == 4, "{op} has a mask of less than 2 axes, which its fused kernel rejects")
    broadcast_into(mask.shape, scores, "the mask", unless=skipped)
    both_given = "{op} is given both attn_mask and is_causal"
    require(either(negate(is_causal), may_fuse, skipped), both_given)
    may_fail_if(both(is_causal, may_fuse), f"{both_given}, which only some kernels allow")


def _dense_layout(x: TensorType) -> Layout:
    """The strides without gaps that keep the order of the axes in memory, with the last axis innermost."""
    strides = layout_of(x).strides
    # This is only a guess at the order. The result is known where the guess holds.
    typical = [evaluate(step, dict.fromkeys(variables_of(step), _TYPICAL_SIZE)) for step in strides[:-1]]
    order = [x.ndim - 1, *sorted(range(x.ndim - 1), key=lambda i: (i == 0 and not typical[i], typical[i]))]
    in_order = (
        either(x.shape[i] <= 1, x.shape[j] <= 1, both(strides[i] > 0, _is_outside(x, j, i)))
        for i, j in combinations(order, 2)
    )
    dense = packed([x.shape[i] for i in reversed(order)]).strides[::-1]
    return Layout(tuple(dense[order.index(i)] for i in range(x.ndim)), all_of(in_order))


def _is_outside(x: TensorType, outer: int, inner: int) -> Bool:
    """An expanded first axis stays outermost."""
    strides = layout_of(x).strides
    is_adjacent = same(strides[outer], strides[inner] * x.shape[inner])
    return is_adjacent or either(strides[outer] > strides[inner], outer == 0 and strides[0] == 0)
