"""Activations."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Literal

from shapesmt.rules.arguments import needs_dtype, needs_rank, real_axis, with_size
from shapesmt.rules.families.arithmetic import sub
from shapesmt.rules.families.binary import needs_one_dtype
from shapesmt.rules.families.pointwise import computable, elementwise, fits, like
from shapesmt.rules.layouts import pointwise_result
from shapesmt.rules.mutation import written
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number, compare
from shapesmt.spec.dtypes import COMPLEX, FLOATS, INEXACT, INTEGERS, NUMBERS, REALS
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require
from shapesmt.terms import either


def stored_if(inplace: bool, input: TensorType, result: TensorType) -> TensorType:
    return written(input, result) if inplace else result


def _activation(
    input: TensorType, *parameters: Number, inplace: bool = False, accepts: Collection[str] = FLOATS
) -> TensorType:
    result = elementwise(input, accepts=accepts)
    computable(input.dtype, *parameters)
    return stored_if(inplace, input, result)


@rule()
def relu(input: TensorType, inplace: bool = False) -> TensorType:
    return _activation(input, inplace=inplace, accepts=REALS)


@rule()
def relu_(input: TensorType) -> TensorType:
    return relu(input, inplace=True)


@rule()
def silu(input: TensorType, inplace: bool = False) -> TensorType:
    require(input.dtype not in COMPLEX or not input.requires_grad, "{op} has no gradient for complex numbers")
    return _activation(input, inplace=inplace, accepts=INEXACT)


@rule("mish selu hardswish hardsigmoid")
def smooth(input: TensorType, inplace: bool = False) -> TensorType:
    return _activation(input, inplace=inplace)


@rule()
def leaky_relu(input: TensorType, negative_slope: Number = 0.01, inplace: bool = False) -> TensorType:
    return _activation(input, negative_slope, inplace=inplace)


@rule()
def leaky_relu_(input: TensorType, negative_slope: Number = 0.01) -> TensorType:
    return leaky_relu(input, negative_slope, inplace=True)


@rule()
def elu(input: TensorType, alpha: Number = 1.0, inplace: bool = False) -> TensorType:
    return _activation(input, alpha, inplace=inplace)


@rule()
def celu(input: TensorType, alpha: Number = 1.0, inplace: bool = False) -> TensorType:
    require(compare("!=", alpha, 0), "{op} needs an alpha other than 0")
    return elu(input, alpha, inplace)


@rule()
def softplus(input: TensorType, beta: Number = 1.0, threshold: Number = 20.0) -> TensorType:
    return _activation(input, beta, threshold)


@rule()
def gelu(input: TensorType, *, approximate: Literal["none", "tanh"] = "none") -> TensorType:
    return _activation(input)


@rule()
def threshold(input: TensorType, threshold: Number, value: Number, inplace: bool = False) -> TensorType:
    result = _activation(input, threshold, accepts=REALS)
    fits(input.dtype, value)
    # Unlike other kernels, this one may write to an expanded tensor.
    return written(input, result, allows_overlap=True) if inplace else result


@rule()
def hardtanh(
    input: TensorType, min_val: Number = -1.0, max_val: Number = 1.0, inplace: bool = False
) -> TensorType:
    require(
        compare("<=", min_val, max_val), "{op} needs min_val {} to be at most max_val {}", min_val, max_val
    )
    needs_dtype(input.dtype, REALS)
    if input.dtype == "uint8":
        require(compare(">", min_val, -1), "{op} cannot take a negative limit for uint8")
    is_whole = input.dtype in INTEGERS  # then torch drops the fraction of each limit
    fits(
        input.dtype,
        *(
            math.trunc(n) if is_whole and isinstance(n, float) and math.isfinite(n) else n
            for n in (min_val, max_val)
        ),
    )
    return stored_if(inplace, input, pointwise_result([input], input.shape, input.dtype, "copy"))


@rule()
def relu6(input: TensorType, inplace: bool = False) -> TensorType:
    return hardtanh(input, 0, 6, inplace)


@rule()
def hardshrink(input: TensorType, lambd: Number = 0.5) -> TensorType:
    fits(input.dtype, lambd)
    return _activation(input)


@rule()
def softshrink(input: TensorType, lambd: Number = 0.5) -> TensorType:
    require(compare(">=", lambd, 0), "{op} needs lambd to be at least 0, got {}", lambd)
    return hardshrink(input, lambd)


@rule()
def logsigmoid(input: TensorType) -> TensorType:
    needs_dtype(input.dtype, FLOATS)
    return TensorType(input.shape, input.dtype)


@rule()
def softsign(input: TensorType) -> TensorType:
    return elementwise(input, like(input), accepts=NUMBERS, result="float")


@rule()
def tanhshrink(input: TensorType) -> TensorType:
    return sub(input, elementwise(input, result="float"))


@rule(is_random=True)
def rrelu(
    input: TensorType,
    lower: Number = 1 / 8,
    upper: Number = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> TensorType:
    require(compare("<=", lower, upper), "{op} needs lower {} to be at most upper {}", lower, upper)
    needs_dtype(input.dtype, [dtype for dtype in FLOATS if not training or dtype != "float16"])
    return stored_if(inplace, input, TensorType(input.shape, input.dtype))


@rule()
def prelu(input: TensorType, weight: TensorType) -> TensorType:
    needs_one_dtype(input, weight)
    needs_rank(weight, 0, 1, name="a weight")
    count, channels = weight.numel(), input.shape[1] if input.ndim > 1 else 1
    require(either(count == 1, count == channels), "{op} has {} weights for {} channels", count, channels)
    needs_dtype(input.dtype, FLOATS)
    # The weights lie along one axis, but they matter to an expanded input.
    slopes = TensorType(tuple(count if axis == 1 else 1 for axis in range(input.ndim)), input.dtype)
    return pointwise_result([input, slopes], input.shape, input.dtype)


@rule()
def glu(input: TensorType, dim: int = -1) -> TensorType:
    dim = real_axis(input, dim)
    require(input.shape[dim] % 2 == 0, "{op} cannot halve an axis of odd size {}", input.shape[dim])
    return _activation(replace(input, shape=with_size(input.shape, dim, input.shape[dim] // 2)))
