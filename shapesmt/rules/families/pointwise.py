"""Ops that work element by element."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Literal

from shapesmt.rules.arguments import needs_dtype, needs_rank, storable
from shapesmt.rules.broadcasting import Operand, broadcast, result_dtype
from shapesmt.rules.layouts import pointwise_result, result_of
from shapesmt.rules.mutation import written
from shapesmt.rules.operators import BINARY
from shapesmt.rules.registry import overloads, rule
from shapesmt.spec.arithmetic import Number, compare
from shapesmt.spec.dtypes import (
    ALIASES,
    DEFAULT,
    DTYPES,
    FLOATS,
    INEXACT,
    INTEGER_RANGES,
    INTEGERS,
    NUMBERS,
    REALS,
    dtype_named,
)
from shapesmt.spec.tensor import ANY_VALUES, TensorType, Values
from shapesmt.spec.tracing import may_fail_if, require, unknown
from shapesmt.terms import Int, Term, either, maximum, minimum

_BITS = ("bool", *INTEGERS)
# "float" turns integers into floats; "same" keeps the promoted dtype.
Result = Literal["same", "float", "bool"]


def elementwise(*operands: Operand, accepts: Collection[str] = DTYPES, result: Result = "same") -> TensorType:
    tensors = [x for x in operands if isinstance(x, TensorType)]
    require(bool(tensors), "{op} needs a tensor")
    for scalar in operands:
        if isinstance(scalar, int) and not -(2**63) <= scalar < 2**63:
            unknown("{op} has no rule for an integer beyond 64 bits")
    shape, dtype = broadcast(*(x.shape for x in tensors)), result_dtype(operands)
    needs_dtype(dtype, accepts)
    if result != "same":
        dtype = "bool" if result == "bool" else dtype if dtype in INEXACT else DEFAULT
    return pointwise_result(tensors, shape, dtype)


def _unary(names: str, accepts: Collection[str], result: Result) -> None:
    @rule(*names.split())
    def unary(input: TensorType) -> TensorType:
        return elementwise(input, accepts=accepts, result=result)


def _binary(names: str, accepts: Collection[str], result: Result) -> None:
    @rule(*names.split())
    def binary(input: Operand, other: Operand) -> TensorType:
        return elementwise(input, other, accepts=accepts, result=result)


_unary("sin cos tan tanh sigmoid exp expm1 log log1p log2 sqrt rsqrt reciprocal erf", DTYPES, "float")
_unary("neg", NUMBERS, "same")
_unary("abs floor ceil round trunc", REALS, "same")
_unary("sign", DTYPES, "same")
_unary("isnan isinf isfinite logical_not", DTYPES, "bool")
_unary("bitwise_not", _BITS, "same")
_binary("eq ne lt le gt ge logical_and logical_or logical_xor", DTYPES, "bool")
_binary("bitwise_and bitwise_or bitwise_xor", _BITS, "same")
_binary("bitwise_left_shift bitwise_right_shift", INTEGERS, "same")
_binary("maximum minimum", ("bool", *REALS), "same")


def _written(input: TensorType, result: TensorType, inplace: bool) -> TensorType:
    return written(input, result) if inplace else result


@rule("relu", "relu6")
def relu(input: TensorType, inplace: bool = False) -> TensorType:
    return _written(input, elementwise(input, accepts=REALS), inplace)


@rule("silu", "mish", "selu", "hardswish", "hardsigmoid")
def activation(input: TensorType, inplace: bool = False) -> TensorType:
    return _written(input, elementwise(input, accepts=FLOATS), inplace)


@rule()
def leaky_relu(input: TensorType, negative_slope: float = 0.01, inplace: bool = False) -> TensorType:
    return activation(input, inplace)


@rule()
def elu(input: TensorType, alpha: float = 1.0, inplace: bool = False) -> TensorType:
    return activation(input, inplace)


@rule()
def softplus(input: TensorType, beta: float = 1.0, threshold: float = 20.0) -> TensorType:
    return activation(input)


@rule()
def gelu(input: TensorType, approximate: Literal["none", "tanh"] = "none") -> TensorType:
    # oneDNN may take over, with a layout of its own.
    return result_of([input], input.shape, activation(input).dtype)


@rule(keeps="some", is_random=True)
def dropout(input: TensorType, p: float = 0.5, training: bool = True, inplace: bool = False) -> TensorType:
    require(0 <= p <= 1, "{op} needs a probability between 0 and 1, got {}", p)
    if not training or p == 0:
        return input
    needs_dtype(input.dtype, FLOATS, unsure=DTYPES)
    return _written(input, elementwise(input), inplace)


def _range_of(operand: Operand) -> tuple[Int, Int] | None:
    if isinstance(operand, int | Term):
        return operand, operand
    if isinstance(operand, TensorType) and operand.values:
        low, high, _ = operand.values
        return None if low is None or high is None else (low, high)
    return None


def _shifted(result: TensorType, a: Operand, b: Operand, sign: int) -> TensorType:
    """Keeps track of positions such as `arange(n) + past`."""
    left, right = _range_of(a), _range_of(b)
    if result.dtype != "int64" or left is None or right is None:
        return result
    low, high = right if sign > 0 else (-right[1], -right[0])
    tensors = [x for x in (a, b) if isinstance(x, TensorType)]
    attained = len(tensors) == 1 and bool(tensors[0].values and tensors[0].values.attained)
    return replace(result, values=Values(left[0] + low, left[1] + high, attained))


@rule()
def add(input: Operand, other: Operand) -> TensorType:
    return _shifted(elementwise(input, other), input, other, 1)


@rule()
def sub(input: Operand, other: Operand) -> TensorType:
    require(
        all(result_dtype([x]) != "bool" for x in (input, other)), "{op} does not support bool; use ^ or ~"
    )
    return _shifted(elementwise(input, other), input, other, -1)


@rule()
def mul(input: Operand, other: Operand) -> TensorType:
    return elementwise(input, other)


@rule("div", "true_divide")
def div(
    input: Operand, other: Operand, *, rounding_mode: Literal["floor", "trunc"] | None = None
) -> TensorType:
    return floor_divide(input, other) if rounding_mode else elementwise(input, other, result="float")


@rule("floor_divide", "remainder", "fmod")
def floor_divide(input: Operand, other: Operand) -> TensorType:
    result = elementwise(input, other, accepts=REALS)
    if result.dtype in INTEGERS:
        empty = result.numel() == 0
        if not isinstance(other, TensorType | complex):
            require(either(compare("!=", other, 0), empty), "{op} divides integers by zero")
        elif isinstance(other, TensorType) and other.values is not None:
            known = _range_of(other)
            may_fail_if(
                known is None or known[0] <= 0, "the divisor of {op} is computed, and may hold a zero"
            )
    return result


@rule("pow")
def power(input: Operand, exponent: Operand) -> TensorType:
    result = elementwise(input, exponent)
    needs_dtype(result.dtype, REALS, unsure=("bool",))
    if isinstance(exponent, int | Term) and result.dtype in INTEGERS:
        require(exponent >= 0, "{op} cannot raise integers to the negative power {}", exponent)
    if not isinstance(input, TensorType):
        return TensorType(result.shape, result.dtype)
    return result


@rule(keeps="all")
def positive(input: TensorType) -> TensorType:
    require(input.dtype != "bool", "{op} does not support bool")
    return input


def _reflected(name: str, function: Callable[..., TensorType]) -> None:
    @rule(f"Tensor.{name}", cpu_scalars=True)
    def reflected(input: TensorType, other: Operand) -> TensorType:
        return function(other, input)


for _operator in BINARY.values():
    if _operator.reflected.startswith("__") and _operator.rule != "matmul":
        _reflected(_operator.reflected, overloads(_operator.rule)[0].function)


@rule()
def square(input: TensorType) -> TensorType:
    return elementwise(input, 2)


@rule("clamp", "clip")
def clamp(input: TensorType, min: Number | None = None, max: Number | None = None) -> TensorType:
    limits = [limit for limit in (min, max) if limit is not None]
    require(bool(limits), "{op} needs a min or a max")
    result = elementwise(input, *limits)
    for limit in limits:
        storable(limit, result.dtype)
    if result.dtype != "int64" or not all(isinstance(limit, int | Term) for limit in limits):
        return result
    low, high, attained = input.values or ANY_VALUES
    if isinstance(min, int | Term):
        low, high = min if low is None else maximum(low, min), None if high is None else maximum(high, min)
    if isinstance(max, int | Term):
        low, high = None if low is None else minimum(low, max), max if high is None else minimum(high, max)
    return replace(result, values=Values(low, high, attained))


def select_elements(condition: TensorType, input: Operand, other: Operand) -> TensorType:
    needs_dtype(condition.dtype, ("bool",), unsure=("uint8",))
    tensors = [x for x in (condition, input, other) if isinstance(x, TensorType)]
    dtype = result_dtype([input, other])
    for value in (input, other):
        if isinstance(value, Number) and dtype not in ("float16", "bfloat16"):  # those round to infinity
            storable(value, dtype)
    return pointwise_result(tensors, broadcast(*(x.shape for x in tensors)), dtype)


@rule("Tensor.where")
def where_method(input: TensorType, condition: TensorType, other: Operand) -> TensorType:
    return select_elements(condition, input, other)


@rule()
def masked_fill(input: TensorType, mask: TensorType, value: Number | bool | TensorType) -> TensorType:
    shape = broadcast(input.shape, mask.shape)
    require(mask.dtype == "bool", "{op} needs a bool mask, got {}", mask.dtype)
    if isinstance(value, TensorType):
        needs_rank(value, 0, name="a value")
    else:
        storable(value, input.dtype)
    return TensorType(shape, input.dtype)


@rule("Tensor.to", "Tensor.type")
def to(input: TensorType, dtype: str | TensorType) -> TensorType:
    if dtype == "cpu":
        return input
    target = dtype.dtype if isinstance(dtype, TensorType) else dtype_named(dtype)
    if target == input.dtype:
        return input
    result = pointwise_result([input], input.shape, target)
    return (
        replace(result, values=input.values)
        if target == "int64" and input.dtype in INTEGER_RANGES
        else result
    )


@rule("Tensor.type_as")
def type_as(input: TensorType, other: TensorType) -> TensorType:
    return to(input, other)


def _conversion(name: str, dtype: str) -> None:
    @rule(f"Tensor.{name}")
    def convert(input: TensorType) -> TensorType:
        return to(input, dtype)


for _name, _dtype in {**ALIASES, "bool": "bool", "bfloat16": "bfloat16"}.items():
    _conversion(_name, _dtype)


@rule(keeps="all")
def clone(input: TensorType) -> TensorType:
    return elementwise(input)


@rule("detach", "Tensor.cpu", keeps="all")
def detach(input: TensorType) -> TensorType:
    return input
