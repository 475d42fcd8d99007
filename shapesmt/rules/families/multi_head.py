"""Multi-head attention with its projections."""

from shapesmt.rules.arguments import at_least, needs_dtype, needs_rank, needs_shape, same_dtype
from shapesmt.rules.broadcasting import with_rank
from shapesmt.rules.layouts import packed
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import FLOATS
from shapesmt.spec.tensor import Shape, TensorType, equal_shapes, tensors_in
from shapesmt.spec.tracing import fail, may_fail_if, require, unknown, unknown_if
from shapesmt.terms import Int, any_of, both, either

Optional = TensorType | None


@rule("multi_head_attention_forward", is_random=True, places=True)
def multi_head_attention(
    query: TensorType,
    key: TensorType,
    value: TensorType,
    embed_dim_to_check: Int,
    num_heads: Int,
    in_proj_weight: Optional,
    in_proj_bias: Optional,
    bias_k: Optional,
    bias_v: Optional,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: TensorType,
    out_proj_bias: Optional,
    training: bool = True,
    key_padding_mask: Optional = None,
    need_weights: bool = True,
    attn_mask: Optional = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Optional = None,
    k_proj_weight: Optional = None,
    v_proj_weight: Optional = None,
    static_k: Optional = None,
    static_v: Optional = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[TensorType, Optional]:
    needs_rank(query, 2, 3, name="a query")
    needs_rank(key, query.ndim, name="a key")
    needs_rank(value, query.ndim, name="a value")
    length, *batch, width = query.shape
    require(width == embed_dim_to_check, "{op} needs {} features, got {}", embed_dim_to_check, width)
    unknown_if(num_heads < 0, "{op} has no rule for a negative number of heads")
    at_least(1, "num_heads", num_heads)
    require(width % num_heads == 0, "{op} cannot split {} features among {} heads", width, num_heads)
    rows = num_heads * (batch[0] if batch else 1)
    matched = -1 if use_separate_proj_weight else None
    mismatch = ("{op} needs a value for each key, got {} and {}", value.shape, key.shape)
    require(equal_shapes(key.shape[:matched], value.shape[:matched]), *mismatch)
    unknown_if(any_of(x.numel() == 0 for x in (query, key, value)), "{op} of an empty tensor has no rule")

    separate = (q_proj_weight, k_proj_weight, v_proj_weight)
    weights = separate if use_separate_proj_weight else (in_proj_weight,)
    _check_projections((query, key, value), weights, in_proj_bias, out_proj_weight, out_proj_bias)
    for given, static in ((key, static_k), (value, static_v)):
        if static is None:
            needs_shape(given, (given.shape[0], *batch, given.shape[-1]), "a key and a value")

    require((bias_k is None) == (bias_v is None), "{op} needs both bias_k and bias_v, or neither")
    added = (bias_k is not None) + add_zero_attn
    source = _source_length(key, (bias_k, bias_v), (static_k, static_v), rows, width, num_heads)
    require(attn_mask is not None or not is_causal, "{op} needs an attn_mask with is_causal")
    if attn_mask is not None:
        needs_rank(attn_mask, 2, 3, name="an attn_mask")
        if is_causal and key_padding_mask is None and not need_weights:
            if attn_mask.ndim == 3 and not batch:
                needs_shape(attn_mask, (rows, length, key.shape[0]), "an attn_mask")
            attn_mask = None  # torch trusts the hint
        else:
            needs_shape(attn_mask, (rows, length, key.shape[0])[-attn_mask.ndim :], "an attn_mask")
            unknown_if(source != key.shape[0], "{op} has no rule for a mask with static_k of another length")
    needs_shape(key_padding_mask, (*batch, source), "a key_padding_mask")
    _check_mask_dtypes(query.dtype, attn_mask, key_padding_mask)
    require(not training or dropout_p <= 1, "{op} needs a dropout_p of at most 1, got {}", dropout_p)
    may_fail_if(training and dropout_p < 0 and not need_weights, "{op} has a negative dropout_p")

    keys, values = (static_k or key, bias_k), (static_v or value, bias_v)
    scoring = [
        query,
        keys,
        attn_mask,
        key_padding_mask,
        in_proj_bias,
        weights[:1],
        not static_k and weights[1:2],
    ]
    others = [values, not static_v and weights[2:], out_proj_weight, out_proj_bias]
    output = _result((length, *batch, out_proj_weight.shape[0]), query, [scoring, others])
    if not need_weights:
        return output, None
    heads = () if average_attn_weights else (num_heads,)
    return output, _result((*batch, *heads, length, source + added), query, scoring)


def _result(shape: Shape, query: TensorType, inputs: object) -> TensorType:
    tensors = list(tensors_in(inputs))
    for x in tensors:
        apart = "{op} needs its tensors on one device, got {} and {}"
        require(x.device == query.device, apart, query.device, x.device)
    has_grad = any(x.requires_grad for x in tensors)
    return TensorType(shape, query.dtype, packed(shape), device=query.device, requires_grad=has_grad)


def _check_projections(
    inputs: tuple[TensorType, ...],
    weights: tuple[Optional, ...],
    bias: Optional,
    out_weight: TensorType,
    out_bias: Optional,
) -> None:
    """`weights` holds one for each input, or one for all three."""
    width = inputs[0].shape[-1]
    if any(weight is None for weight in weights):
        fail("{op} needs in_proj_weight, or all three separate weights with use_separate_proj_weight")
    if any(x is not None and (x.ndim != 1 or x.dtype != inputs[0].dtype) for x in (bias, out_bias)):
        unknown("{op} has a rule only for 1-dim biases of the query's dtype")
    if bias is not None:
        # The third that a projection gets may be a single number.
        size = bias.shape[0]
        is_stretched = both(size != 3 * width, either(size == 1, size == 3, size == 2 * width + 1))
        unknown_if(is_stretched, "{op} has no rule for a bias that is stretched")
    needs_shape(bias, (3 * width,), "an in_proj_bias")
    for x, weight in zip(inputs, weights * (3 // len(weights)), strict=True):
        needs_shape(weight, (width * (3 // len(weights)), x.shape[-1]), "a projection weight")
    needs_rank(out_weight, 2, name="an out_proj_weight")
    needs_shape(out_weight, (out_weight.shape[0], width), "an out_proj_weight")
    if out_bias is not None:
        fits = either(out_bias.shape[0] == out_weight.shape[0], out_bias.shape[0] == 1)
        require(fits, "{op} needs an out_proj_bias of shape {}, got {}", out_weight.shape[:1], out_bias.shape)
    same_dtype(*inputs, *weights, out_weight)
    needs_dtype(inputs[0].dtype, FLOATS)


def _source_length(
    key: TensorType,
    biases: tuple[Optional, Optional],
    statics: tuple[Optional, Optional],
    rows: Int,
    width: Int,
    heads: Int,
) -> Int:
    """The number of keys, before a bias or zeros are appended."""
    for bias in tensors_in(biases):
        require(statics == (None, None), "{op} cannot add bias_k and bias_v to static_k or static_v")
        if bias.dtype != key.dtype:
            unknown("{op} has a rule only for a bias_k and a bias_v of the key's dtype")
        shape = with_rank(bias.shape, 3)
        unknown_if(shape[0] != 1, "{op} has a rule only for a bias_k and a bias_v of one step")
        wrong = "{op} needs a bias_k and a bias_v of shape {}, got {}"
        require(equal_shapes(shape, (1, 1, width)), wrong, (1, 1, width), bias.shape)
    for static in tensors_in(statics):
        if static.ndim != 3 or static.dtype != key.dtype:
            unknown("{op} has a rule only for a 3-dim static_k and static_v of the key's dtype")
        needs_shape(static, (rows, static.shape[1], width // heads), "a static_k and a static_v")
        unknown_if(static.shape[1] == 0, "{op} of an empty tensor has no rule")
    keys, values = (key.shape[0] if static is None else static.shape[1] for static in statics)
    unknown_if(keys != values, "{op} has keys and values of different lengths, which it may not check")
    return keys


def _check_mask_dtypes(dtype: str, *masks: Optional) -> None:
    for mask in tensors_in(masks):
        needs_dtype(mask.dtype, ("bool", dtype), unsure=FLOATS)
