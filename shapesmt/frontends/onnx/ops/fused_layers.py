"""The fused and quantized layers that onnxruntime's optimizers put in a graph."""

from shapesmt.frontends.onnx.arguments import needs_rank, needs_rank_from, needs_shape
from shapesmt.frontends.onnx.leniency import erratic_if_empty, unchecked, unchecked_shape, unsupported
from shapesmt.frontends.onnx.ops.normalization import rms_norm
from shapesmt.frontends.onnx.ops.products import transposed
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import at_least
from shapesmt.rules.families.products import matmul_shape
from shapesmt.spec.tensor import Shape, equal_shapes
from shapesmt.spec.tracing import require
from shapesmt.terms import Bool, Int, ceildiv, either


def needs_floats(first: Tensor, *others: Tensor | None) -> None:
    unsupported(first.dtype not in ("float32", "float16"), first.dtype)
    for x in filter(None, others):
        require(x.dtype == first.dtype, "{op} needs one dtype, got {} and {}", first.dtype, x.dtype)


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
    unsupported(bias is not None and not isinstance(bias.shape[0], int), "a bias whose size is not fixed")
    return like(a, shape)


def _is_table(x: Tensor, rows: int, columns: Int) -> Bool:
    return either(equal_shapes(x.shape, (rows, columns)), equal_shapes(x.shape, (rows * columns,)))
