"""Quantization."""

from shapesmt.rules.broadcasting import broadcast
from shapesmt.rules.indices import check_range
from shapesmt.rules.layouts import packed, result_of
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import DTYPES, INTEGER_RANGES, QUANTIZED, REALS, dtype_named
from shapesmt.spec.tensor import TensorType, tensors_in
from shapesmt.spec.tracing import require, unknown
from shapesmt.terms import Int, both


def _like(x: TensorType, dtype: str) -> TensorType:
    return (
        result_of([x], x.shape, dtype)
        if x.ndim >= 4
        else TensorType(x.shape, dtype, x.layout and packed(x.shape))
    )


def _quantized(input: TensorType, zero_point: Int | TensorType, dtype: str) -> TensorType:
    dtype = dtype_named(dtype)
    require(input.dtype == "float32", "{op} needs a float32 tensor, got {}", input.dtype)
    require(dtype in QUANTIZED, "{op} needs a quantized dtype, got {}", dtype)
    low, high = INTEGER_RANGES[dtype.removeprefix("q")]
    if isinstance(zero_point, TensorType):
        check_range(zero_point, low, high, "zero points")
    else:
        outside = "{op} needs a zero_point from {} to {}, got {}"
        require(both(zero_point >= low, zero_point <= high), outside, low, high, zero_point)
    return _like(input, dtype)


def _check_real(*parameters: object) -> None:
    if any(x.dtype not in REALS for x in tensors_in(parameters)):
        unknown("{op} has a rule only for a scale and a zero_point that are real numbers")


@rule("quantize_per_tensor aten.quantize_per_tensor", rare=True, on_host=("scale", "zero_point"))
def quantize_per_tensor(
    input: TensorType, scale: Number | TensorType, zero_point: Int | TensorType, dtype: str
) -> TensorType:
    _check_real(scale, zero_point)
    if isinstance(scale, TensorType) != isinstance(zero_point, TensorType):
        unknown("{op} has a rule only for a scale and a zero_point that are both tensors or both numbers")
    for x in tensors_in([scale, zero_point]):
        require(x.numel() == 1, "{op} needs one scale and one zero_point, got a tensor of shape {}", x.shape)
    return _quantized(input, zero_point, dtype)


@rule("dequantize aten.dequantize", rare=True, aliases=True)
def dequantize(input: TensorType) -> TensorType:
    if input.dtype in QUANTIZED:
        return _like(input, "float32")
    if input.dtype not in DTYPES:
        unknown(f"{{op}} has no rule for {input.dtype}")
    return input if input.dtype == "float32" else result_of([input], input.shape, "float32")


@rule("quantized.add quantized.add_relu", rare=True)
def add(qa: TensorType, qb: TensorType, scale: Number, zero_point: Int) -> TensorType:
    require(qa.dtype in QUANTIZED, "{op} needs quantized tensors, got {}", qa.dtype)
    require(qa.dtype == qb.dtype, "{op} needs one dtype, got {} and {}", qa.dtype, qb.dtype)
    return result_of([qa, qb], broadcast(qa.shape, qb.shape), qa.dtype)


@rule("quantized.add quantized.add_relu", rare=True)
def add_scalar(qa: TensorType, b: Number) -> TensorType:
    require(qa.dtype in QUANTIZED, "{op} needs a quantized tensor, got {}", qa.dtype)
    return result_of([qa], qa.shape, qa.dtype)
