"""Arithmetic, and Python's reflected operators."""

from collections.abc import Callable
from typing import Literal

from shapesmt.rules.arguments import needs_dtype
from shapesmt.rules.broadcasting import Operand, broadcast, result_dtype
from shapesmt.rules.families.binary import needs_one_dtype, needs_tensor
from shapesmt.rules.families.pointwise import Constant, computable, elementwise, fits, like
from shapesmt.rules.indices import expect_range
from shapesmt.rules.layouts import result_of
from shapesmt.rules.mutation import in_place, written
from shapesmt.rules.registry import overloads, rule
from shapesmt.spec.arithmetic import negative, number
from shapesmt.spec.dtypes import (
    COMPLEX,
    DEFAULT,
    FLOATS,
    INEXACT,
    INTEGER_RANGES,
    INTEGERS,
    NUMBERS,
    REALS,
    can_cast,
)
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import may_fail_if, require
from shapesmt.terms import Term, both, either, negate


@rule(cpu_scalars=True)
def add(input: Operand, other: Operand, *, alpha: Constant = 1) -> TensorType:
    result, kind = elementwise(input, other, with_numbers="sort"), result_dtype([alpha])
    is_apt = result.dtype == "bool" if kind == "bool" else kind == "int64" or can_cast(kind, result.dtype)
    require(is_apt, "{op} cannot scale {} by alpha={}", result.dtype, alpha)
    fits(result.dtype, alpha)
    return result


@rule("sub subtract", cpu_scalars=True)
def sub(input: Operand, other: Operand, *, alpha: Constant = 1) -> TensorType:
    has_bool = any(result_dtype([x]) == "bool" for x in (input, other, alpha))
    require(not has_bool, "{op} does not support bool; use ^ or ~")
    return add(input, other, alpha=-alpha if isinstance(alpha, complex) else negative(alpha))


@rule(cpu_scalars=True)
def rsub(input: TensorType, other: Operand, *, alpha: Constant = 1) -> TensorType:
    return sub(other, input, alpha=alpha)


@rule("rsub", cpu_scalars=True)
def rsub_number(input: TensorType, other: Constant, alpha: Constant, /) -> TensorType:
    return sub(other, input, alpha=alpha)


# torch still takes the old forms, with the factor in second place.
@rule("add", cpu_scalars=True)
def add_scaled(input: TensorType, alpha: Constant, other: Operand, /) -> TensorType:
    return add(input, other, alpha=alpha)


@rule("sub", cpu_scalars=True)
def sub_scaled(input: TensorType, alpha: Constant, other: Operand, /) -> TensorType:
    return sub(input, other, alpha=alpha)


@rule("mul multiply", cpu_scalars=True)
def mul(input: Operand, other: Operand) -> TensorType:
    return elementwise(input, other, with_numbers="sort")


@rule(cpu_scalars=True)
def true_divide(input: Operand, other: Operand) -> TensorType:
    return elementwise(input, other, result="float", with_numbers="sort")


@rule("div divide", cpu_scalars=True)
def div(
    input: Operand, other: Operand, *, rounding_mode: Literal["floor", "trunc"] | None = None
) -> TensorType:
    return floor_divide(input, other) if rounding_mode else true_divide(input, other)


@rule(cpu_scalars=True)
def floor_divide(input: Operand, other: Operand) -> TensorType:
    result = elementwise(input, other, accepts=REALS)
    if result.dtype in INTEGERS:
        _check_divisor(other, result)
    return result


def _check_divisor(divisor: Operand, result: TensorType) -> None:
    """The divisor is cast to the result's dtype first, so 256 is zero in 8 bits."""
    smallest, largest = INTEGER_RANGES[result.dtype]
    period, empty = largest - smallest + 1, result.numel() == 0
    if isinstance(divisor, TensorType):
        expect_range(divisor, 1, None)
        if divisor.values is not None:
            low, high, _ = divisor.values
            is_safe = low is not None and either(low > 0, high is not None and high < 0)
            if not divisor.ndim and result.dtype != "int64" and divisor.dtype != result.dtype:
                is_safe = low is not None and high is not None and both(is_safe, low > -period, high < period)
            may_fail_if(
                negate(either(is_safe, empty)), "the divisor of {op} is computed, and may hold a zero"
            )
    elif not isinstance(divisor, complex) and isinstance(value := number(divisor), int | Term):
        value = value % period if period <= 2**16 or isinstance(value, int) else value
        require(either(value != 0, empty), "{op} divides integers by zero")


@rule(cpu_scalars=True)
def remainder(input: Operand, other: Operand) -> TensorType:
    needs_tensor(input, other)
    return floor_divide(input, other)


@rule(cpu_scalars=True)
def fmod(input: TensorType, other: Operand) -> TensorType:
    return floor_divide(input, other)


@rule("pow", cpu_scalars=True)
def power(input: Operand, exponent: Operand) -> TensorType:
    needs_tensor(input, exponent)
    if isinstance(exponent, TensorType):
        if isinstance(input, TensorType):
            return elementwise(input, exponent, accepts=NUMBERS)
        result = elementwise(input, exponent, with_numbers="kernel")
        needs_dtype(result.dtype, NUMBERS, unsure=("bool",))
        return TensorType(result.shape, result.dtype)
    result = elementwise(input, exponent)
    if isinstance(exponent, int | Term) and result.dtype in INTEGERS:
        require(exponent >= 0, "{op} cannot raise integers to the negative power {}", exponent)
    if result.dtype not in (DEFAULT, *COMPLEX):  # those take the exponent in double precision
        fits(result.dtype, exponent)
    return result


@rule(cpu_scalars=True)
def float_power(input: Operand, exponent: Operand) -> TensorType:
    needs_tensor(input, exponent)
    dtype = "complex128" if result_dtype([input, exponent]) in COMPLEX else "float64"
    base, power_ = (
        like(x, dtype) if isinstance(x, TensorType) and x.dtype != dtype else x for x in (input, exponent)
    )
    return power(base, power_)


@rule("Tensor.float_power_", cpu_scalars=True)
def float_power_in_place(input: TensorType, exponent: Operand) -> TensorType:
    result = float_power(input, exponent)
    require(input.dtype == result.dtype, "{op} needs a base of {}, got {}", result.dtype, input.dtype)
    return written(input, result)


@rule(cpu_scalars=True)
def ldexp(input: TensorType, other: TensorType) -> TensorType:
    if input.dtype in FLOATS and other.dtype not in INEXACT:
        needs_dtype(other.dtype, INTEGERS)
        return result_of([input, other], broadcast(input.shape, other.shape), input.dtype)
    two = TensorType((), input.dtype) if input.dtype in INEXACT and input.dtype != DEFAULT else 2.0
    return mul(input, power(two, other))


@rule()
def addcmul(
    input: TensorType, tensor1: TensorType, tensor2: TensorType, *, value: Constant = 1
) -> TensorType:
    result = elementwise(input, tensor1, tensor2, accepts=NUMBERS)
    computable(result.dtype, value)
    return result


@rule()
def addcdiv(
    input: TensorType, tensor1: TensorType, tensor2: TensorType, *, value: Constant = 1
) -> TensorType:
    require(tensor1.dtype in INEXACT or tensor2.dtype in INEXACT, "{op} cannot divide integers by integers")
    return addcmul(input, tensor1, tensor2, value=value)


@rule("addcmul")
def addcmul_scaled(input: TensorType, value: Constant, a: TensorType, b: TensorType, /) -> TensorType:
    return addcmul(input, a, b, value=value)


@rule("addcdiv")
def addcdiv_scaled(input: TensorType, value: Constant, a: TensorType, b: TensorType, /) -> TensorType:
    return addcdiv(input, a, b, value=value)


@rule()
def lerp(input: TensorType, end: TensorType, weight: Operand) -> TensorType:
    needs_one_dtype(input, end)
    if not isinstance(weight, TensorType):
        computable(input.dtype, weight)
        return elementwise(input, end, accepts=INEXACT)
    if weight.ndim:
        needs_one_dtype(input, weight)
    return elementwise(input, end, weight, accepts=INEXACT)


in_place("add sub subtract mul multiply div divide true_divide floor_divide remainder fmod pow ldexp")
in_place("addcmul addcdiv lerp")


def _reflected(name: str, function: Callable[[TensorType, Operand], TensorType]) -> None:
    @rule(f"Tensor.__r{name}__", cpu_scalars=True)
    def reflected(input: TensorType, other: Operand) -> TensorType:
        return function(input, other)


def _swapped(name: str) -> Callable[[TensorType, Operand], TensorType]:
    function: Callable[[Operand, Operand], TensorType] = overloads(name)[0].function
    return lambda input, other: function(other, input)


# The commutative operators leave the operands as they are, which shows in the strides.
for _name, _rule in {
    "add": "add",
    "mul": "mul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}.items():
    _reflected(_name, overloads(_rule)[0].function)
for _name, _rule in {
    "sub": "sub", "floordiv": "floor_divide", "mod": "remainder", "pow": "pow",
    "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift",
}.items():  # fmt: skip
    _reflected(_name, _swapped(_rule))
_reflected("div", lambda input, other: mul(elementwise(input, result="float"), other))
