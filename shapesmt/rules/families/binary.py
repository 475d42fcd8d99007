"""Comparisons, logic and other elementwise functions of two tensors."""

from collections.abc import Collection
from typing import Literal

from shapesmt.rules.arguments import needs_dtype
from shapesmt.rules.broadcasting import Operand
from shapesmt.rules.families.pointwise import BITS, ORDERED, Result, elementwise
from shapesmt.rules.mutation import in_place, written
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import DTYPES, FLOATS, INEXACT, INTEGERS
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require, unknown_if

# Which operand may be a Python number.
Numbers = Literal["neither", "second", "either"]


def needs_tensor(*operands: Operand) -> None:
    require(any(isinstance(x, TensorType) for x in operands), "{op} needs a tensor")


def needs_one_dtype(a: TensorType, b: TensorType) -> None:
    require(a.dtype == b.dtype, "{op} needs one dtype, got {} and {}", a.dtype, b.dtype)


def binary(
    names: str, accepts: Collection[str], result: Result, numbers: Numbers, *, cpu_scalars: bool = False
) -> None:
    def with_either(input: Operand, other: Operand) -> TensorType:
        needs_tensor(input, other)
        return elementwise(input, other, accepts=accepts, result=result, with_numbers="sort")

    def with_second(input: TensorType, other: Operand) -> TensorType:
        return with_either(input, other)

    def with_neither(input: TensorType, other: TensorType) -> TensorType:
        return with_either(input, other)

    forms = {"either": with_either, "second": with_second, "neither": with_neither}
    rule(names, cpu_scalars=cpu_scalars)(forms[numbers])


_WITH_IN_PLACE: list[tuple[str, Collection[str], Result, Numbers]] = [
    ("eq ne not_equal", DTYPES, "bool", "second"),
    ("lt le gt ge less less_equal greater greater_equal", ORDERED, "bool", "second"),
    ("bitwise_and bitwise_or bitwise_xor", BITS, "same", "either"),
    ("bitwise_left_shift bitwise_right_shift", INTEGERS, "same", "either"),
    ("atan2 arctan2", ORDERED, "float", "neither"),
    ("copysign", ORDERED, "float", "second"),
    ("xlogy", ORDERED, "float", "either"),
    ("hypot", FLOATS, "same", "neither"),
]
for _row in _WITH_IN_PLACE:
    binary(*_row, cpu_scalars=True)
    in_place(_row[0])
binary("logical_and logical_or logical_xor", DTYPES, "bool", "neither", cpu_scalars=True)
binary("maximum minimum fmax fmin", ORDERED, "same", "neither", cpu_scalars=True)
binary("nextafter igamma igammac logaddexp2", FLOATS, "same", "neither")
binary("logaddexp", INEXACT, "same", "neither")
binary("gcd lcm", INTEGERS, "same", "neither")


@rule()
def heaviside(input: TensorType, values: TensorType) -> TensorType:
    needs_one_dtype(input, values)
    needs_dtype(input.dtype, ORDERED)
    return elementwise(input, values)


@rule(cpu_scalars=True)
def isclose(
    input: TensorType, other: TensorType, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> TensorType:
    needs_one_dtype(input, other)
    require(rtol >= 0 and atol >= 0, "{op} needs tolerances of at least 0, got {} and {}", rtol, atol)
    return elementwise(input, other, result="bool")


def _stored_truth(*operands: TensorType) -> TensorType:
    unknown_if(any(x.requires_grad for x in operands), "{op} has no rule for a tensor that requires grad")
    return written(operands[0], elementwise(*operands, result="bool"))


@rule("Tensor.logical_and_ Tensor.logical_or_ Tensor.logical_xor_")
def logical_in_place(input: TensorType, other: TensorType) -> TensorType:
    return _stored_truth(input, other)


@rule("Tensor.logical_not_")
def logical_not_in_place(input: TensorType) -> TensorType:
    return _stored_truth(input)


in_place("nextafter igamma igammac gcd lcm heaviside")
