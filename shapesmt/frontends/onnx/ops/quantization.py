"""Quantizing, dequantizing and unpacking."""

from collections.abc import Sequence
from math import prod

from shapesmt.frontends.onnx.arguments import axis_in, needs_rank, needs_shape
from shapesmt.frontends.onnx.contents import among, scalar
from shapesmt.frontends.onnx.element_types import CODES, name_of
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import at_least, with_size
from shapesmt.spec.tracing import branch, fail, require
from shapesmt.terms import Bool, Int, ceildiv, either


def is_one(x: Tensor | None) -> Bool:
    return x is None or (x.ndim <= 1 and x.numel() == 1)


def needs_one(x: Tensor | None, name: str) -> None:
    if x is not None:
        require(is_one(x), "{op} needs a single {}, got shape {}", name, x.shape)


def needs_one_or_each(x: Tensor | None, count: Int, name: str) -> None:
    if x is not None:
        fits = either(is_one(x), x.ndim == 1 and x.shape[0] == count)
        require(fits, "{op} needs a single {} or {} of them, got shape {}", name, count, x.shape)


def _check_scales(x: Tensor, scale: Tensor, zero: Tensor | None, axis: int, block_size: int) -> None:
    """There is one scale, one for each position on an axis, or one for each block along it."""
    at_least(0, "block_size", block_size)
    if branch(is_one(scale)):
        needs_one(zero, "zero point")
        require(not block_size, "{op} needs a scale for each block of {}", block_size)
        return
    axis = axis_in(axis, x.ndim)
    size = x.shape[axis]
    shape = with_size(x.shape, axis, ceildiv(size, block_size)) if block_size else (size,)
    needs_shape(scale, shape, "a scale")
    needs_shape(zero, shape, "a zero point")


@op("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    _check_scales(x, scale, zero, axis, block_size)
    dtype = name_of(output_dtype) if output_dtype else zero.dtype if zero else "uint8"
    if zero is not None:
        require(
            zero.dtype == dtype, "{op} needs a zero point of its output_dtype {}, got {}", dtype, zero.dtype
        )
    return like(x, dtype=dtype)


@op("DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    _check_scales(x, scale, zero, axis, block_size)
    return like(x, dtype=name_of(output_dtype) if output_dtype else scale.dtype)


@op("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor) -> tuple[Tensor, ...]:
    return like(x, dtype="uint8"), Tensor((), "float32"), Tensor((), "uint8")


@op("DequantizePacked")
def dequantize_packed(x: Tensor, *, format: str, shape: Sequence[int], output_dtype: int = 1) -> Tensor:
    from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

    require(format in GGUF_FORMATS, "{op} has no format {}", format)
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[format]]
    at_least(0, "each size", *shape)
    is_whole = bool(shape) and shape[-1] % elements == 0
    require(is_whole, "{op} needs a last size that is a multiple of {}, got {}", elements, shape)
    needs_shape(x, (prod(shape) // elements * size,), "bytes")
    return Tensor(shape, name_of(output_dtype))


@op("Unpack")
def unpack(
    x: Tensor,
    given: Tensor,
    *,
    axis: int = -1,
    bits: int | None = None,
    group_size: int | None = None,
    radix: int | None = None,
) -> Tensor:
    """Its function body would overlook spare words."""
    if bits is not None and radix is None and group_size is None and 1 <= bits <= 8:
        radix, group_size = 2**bits, 1
    elif bits is not None or radix is None or group_size is None:
        fail("{op} needs either bits from 1 to 8, or both radix and group_size")
    is_valid = 2 <= radix <= 256 and 1 <= group_size < 63 and radix**group_size < 2**63
    require(is_valid, "{op} cannot have groups of {} codes of radix {}", group_size, radix)
    axis = axis_in(axis, x.ndim)
    needs_rank(given, 0, name="a count")
    at_least(0, "the count", count := scalar(given, "count"))
    width = (radix**group_size - 1).bit_length()
    words = ceildiv(ceildiv(count, group_size) * width, CODES[x.dtype].bitwidth)
    require(x.shape[axis] == words, "{op} needs {} words for {} codes, got {}", words, count, x.shape[axis])
    return Tensor(with_size(x.shape, axis, count), "uint8", holds=among(0, radix - 1))
