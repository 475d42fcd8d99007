"""The fused and quantized layers that onnxruntime's optimizers put in a graph."""

from shapesmt.frontends.onnx.arguments import axis_in, needs_rank, needs_rank_from, needs_shape
from shapesmt.frontends.onnx.contents import among, check_indices
from shapesmt.frontends.onnx.leniency import (
    erratic_if_empty,
    expect_fixed,
    unchecked,
    unchecked_shape,
    unsupported,
)
from shapesmt.frontends.onnx.ops.normalization import layer_norm, rms_norm
from shapesmt.frontends.onnx.ops.products import transposed
from shapesmt.frontends.onnx.ops.quantization import is_one
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import at_least, with_size
from shapesmt.rules.families.products import matmul_shape
from shapesmt.spec.tensor import Shape, equal_shapes
from shapesmt.spec.tracing import require
from shapesmt.terms import Bool, Int, both, ceildiv, either


def needs_floats(first: Tensor, *others: Tensor | None) -> None:
    unsupported(first.dtype not in ("float32", "float16"), first.dtype)
    for x in filter(None, others):
        require(x.dtype == first.dtype, "{op} needs one dtype, got {} and {}", first.dtype, x.dtype)


def needs_dtype(x: Tensor | None, dtype: str, name: str) -> None:
    if x is not None:
        require(x.dtype == dtype, "{op} needs {} of {}, got {}", name, dtype, x.dtype)


@op("com.microsoft.Gelu com.microsoft.QuickGelu")
def gelu(x: Tensor) -> Tensor:
    needs_floats(x)
    return like(x)


@op("com.microsoft.FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    needs_floats(x, bias)
    needs_rank_from(x, 1)
    needs_shape(bias, x.shape[-1:], "a bias")
    return like(x)


@op("com.microsoft.BiasGelu")
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return fast_gelu(x, bias)


@op("onnxruntime.LayerNormalization")
def early_layer_norm(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int = -1, stash_type: int = 1
) -> tuple[Tensor, ...]:
    """Before opset 17, where ONNX has none."""
    needs_floats(x, scale, bias)
    return layer_norm(x, scale, bias, axis=axis, stash_type=stash_type)


@op("onnxruntime.SimplifiedLayerNormalization")
def simplified_norm(x: Tensor, scale: Tensor, *, axis: int = -1, stash_type: int = 1) -> tuple[Tensor, ...]:
    needs_floats(x)
    unsupported(scale.dtype != x.dtype, "a scale of another dtype")
    return rms_norm(x, scale, axis=axis, stash_type=stash_type)


@op("com.microsoft.SkipLayerNormalization")
def skip_norm(
    x: Tensor, skip: Tensor, scale: Tensor, shift: Tensor | None = None, bias: Tensor | None = None
) -> tuple[Tensor, ...]:
    needs_floats(x, skip, scale, shift, bias)
    needs_rank(x, 2, 3)
    erratic_if_empty(*x.shape)
    needs_rank(skip, *{2, x.ndim}, name="a skip")
    erratic_if_empty(*skip.shape)
    fits = equal_shapes(skip.shape[-2:], x.shape[-2:])
    require(fits, "{op} cannot add a skip of shape {} to {}", skip.shape, x.shape)
    unchecked(
        skip.ndim == 2 or either(skip.shape[0] == x.shape[0], skip.shape[0] == 1),
        "a skip that fits the batch",
    )
    for each, name in ((scale, "a gamma"), (shift, "a beta"), (bias, "a bias")):
        needs_shape(each, x.shape[-1:], name)
    statistics = (*x.shape[:-1], 1)
    return like(x), Tensor(statistics, "float32"), Tensor(statistics, "float32"), like(x)


@op("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_norm(x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None) -> tuple[Tensor, ...]:
    return skip_norm(x, skip, scale, None, bias)


def _rows_inward(shape: Shape, is_wanted: int) -> Shape:
    """The first axis holds the rows, and the batch follows it."""
    return (*shape[1:-1], shape[0], shape[-1]) if is_wanted else shape


@op("com.microsoft.FusedMatMul")
def fused_matmul(
    a: Tensor, b: Tensor, *, transA: int = 0, transB: int = 0, transBatchA: int = 0, transBatchB: int = 0
) -> Tensor:
    needs_floats(a, b)
    if transBatchA or transBatchB:
        needs_rank_from(a, 3)
        needs_rank(b, a.ndim)
    left = transposed(_rows_inward(a.shape, transBatchA), transA)
    return like(a, matmul_shape(left, transposed(_rows_inward(b.shape, transBatchB), transB)))


@op("com.microsoft.MatMulNBits")
def matmul_n_bits(
    a: Tensor,
    packed: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    bits: int = 4,
    block_size: int,
) -> Tensor:
    needs_floats(a, scales, bias)
    require(packed.dtype == "uint8", "{op} needs weights of uint8, got {}", packed.dtype)
    at_least(1, "K, N and block_size", K, N, block_size)
    unsupported(bits not in (2, 4, 8) or block_size not in (16, 32, 64, 128, 256), "this packing")
    unsupported(groups is not None, "g_idx")
    shape, blocks = matmul_shape(a.shape, (K, N)), ceildiv(K, block_size)
    unchecked_shape(packed, (N, blocks, block_size * bits // 8), "a weight")
    unchecked(_is_table(scales, N, blocks), "a scale for each block")
    if zeros is not None:
        unsupported(zeros.dtype != "uint8" and (zeros.dtype != a.dtype or bits != 4), "these zero points")
        width = ceildiv(blocks * bits, 8) if zeros.dtype == "uint8" else blocks
        unchecked(_is_table(zeros, N, width), "a zero point for each block")
    needs_shape(bias, (N,), "a bias")
    expect_fixed("a bias", *(bias.shape if bias else ()))
    return like(a, shape)


def _is_table(x: Tensor, rows: int, columns: Int) -> Bool:
    return either(equal_shapes(x.shape, (rows, columns)), equal_shapes(x.shape, (rows * columns,)))


@op("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(
    a: Tensor, b: Tensor, scale: Tensor, zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    needs_dtype(a, "float32", "an input")
    return _dequantized_product(a, b, scale, zero, bias)


@op("com.microsoft.MatMulIntegerToFloat")
def matmul_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    scale: Tensor,
    a_zero: Tensor | None = None,
    zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    _needs_bytes(a, a_zero)
    needs_floats(scale, a_scale)
    unchecked(both(is_one(a_scale), is_one(a_zero)), "a single scale and zero point of A")
    return _dequantized_product(a, b, scale, zero, bias)


def _needs_bytes(x: Tensor, zero: Tensor | None) -> None:
    require(x.dtype in ("int8", "uint8"), "{op} needs int8 or uint8, got {}", x.dtype)
    needs_dtype(zero, x.dtype, "a zero point")


def _dequantized_product(
    a: Tensor, b: Tensor, scale: Tensor, zero: Tensor | None, bias: Tensor | None
) -> Tensor:
    _needs_bytes(b, zero)
    needs_floats(scale, bias)
    shape = matmul_shape(a.shape, b.shape)
    erratic_if_empty(*a.shape, *b.shape)
    unchecked(b.ndim == 2, "a matrix as B")
    for x in filter(None, (scale, zero)):
        unchecked(
            either(is_one(x), equal_shapes(x.shape, b.shape[1:])),
            "a single scale and zero point of B, or one for each column",
        )
    unchecked_shape(bias, b.shape[1:], "a bias")
    return like(scale, shape)


@op("com.microsoft.EmbedLayerNormalization")
def embed_and_normalize(
    tokens: Tensor,
    segments: Tensor | None,
    words: Tensor,
    places: Tensor,
    kinds: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    mask_index_type: int = 1,
    outputs: int,
) -> tuple[Tensor, ...]:
    unsupported(outputs < 2, "a node without the output mask_index")
    needs_floats(words, places, kinds, scale, shift)
    for ids in (tokens, segments, mask, positions):
        needs_dtype(ids, "int32", "ids and a mask")
    needs_rank(tokens, 2, name="input_ids")
    needs_rank(words, 2, name="a word_embedding")
    erratic_if_empty(*tokens.shape, *words.shape)
    unchecked(positions is None or positions.ndim == 2, "position_ids of rank 2")
    (batch, length), width = tokens.shape, words.shape[1]
    unchecked((segments is None) == (kinds is None), "both segment_ids and their embedding, or neither")
    for ids, name in ((segments, "segment_ids"), (mask, "a mask")):
        needs_shape(ids, tokens.shape, name)
    for each, name in ((scale, "a gamma"), (shift, "a beta")):
        needs_shape(each, (width,), name)
        expect_fixed(name, *each.shape)
    for ids, table in ((tokens, words), (positions, places), (segments, kinds)):
        if table is not None:
            needs_rank(table, 2, name="an embedding")
            needs_shape(table, (table.shape[0], width), "an embedding")
            expect_fixed("an embedding", table.shape[1])
            if ids is not None:
                check_indices(ids, table.shape[0], wraps=False)
    if positions is None:
        require(length <= places.shape[0], "{op} has {} positions, but gets {}", places.shape[0], length)
    else:
        fits = either(*(equal_shapes(positions.shape, (rows, length)) for rows in (batch, 1)))
        unchecked(fits, "position_ids that fit input_ids")
    y = batch, length, width
    return like(words, y), Tensor((batch,), "int32", holds=among(0, length)), like(words, y)


@op("com.microsoft.GatherBlockQuantized")
def gather_quantized(
    table: Tensor,
    index: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    needs_floats(scales)
    needs_dtype(zeros, table.dtype, "zero points")
    require(index.dtype in ("int32", "int64"), "{op} needs integer indices, got {}", index.dtype)
    axis, blocked = axis_in(gather_axis, table.ndim), axis_in(quantize_axis, table.ndim)
    is_packed = table.dtype == "uint8" and bits in (2, 4, 8) and axis == 0 < blocked == table.ndim - 1
    unchecked(is_packed or (table.dtype in ("int4", "uint4") and bits == 4), "a usual packing")
    unchecked(block_size >= 16 and block_size.bit_count() == 1, "a block_size of 16, 32, 64, ...")
    erratic_if_empty(*table.shape, *index.shape)
    per_byte = 8 // bits if is_packed else 1
    shape = with_size(table.shape, blocked, table.shape[blocked] * per_byte)
    blocks = ceildiv(shape[blocked], block_size)
    unchecked_shape(scales, with_size(shape, blocked, blocks), "a scale")
    unchecked_shape(zeros, with_size(shape, blocked, ceildiv(blocks, per_byte)), "a zero point")
    expect_fixed("a weight", *table.shape, *scales.shape, *(zeros.shape if zeros else ()))
    # An index that is out of range gives zeros.
    return like(scales, (*shape[:axis], *index.shape, *shape[axis + 1 :]))
