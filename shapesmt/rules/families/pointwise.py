"""What all elementwise ops share."""

from collections.abc import Collection, Sequence
from typing import Literal

from shapesmt.rules.arguments import needs_dtype, storable
from shapesmt.rules.broadcasting import Operand, broadcast, result_dtype
from shapesmt.rules.exact import Maker
from shapesmt.rules.layouts import is_contiguous, pointwise_result
from shapesmt.spec.arithmetic import Number, Scalar
from shapesmt.spec.dtypes import DEFAULT, DTYPES, FULL_FLOATS, HALVES, INEXACT, INTEGERS, RARE, REALS
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.spec.tracing import require, unknown
from shapesmt.terms import Formula, same

BITS = ("bool", *INTEGERS)
ORDERED = ("bool", *REALS)
# Many special functions have no kernel for 16 bits.
NO_HALVES = (*BITS, *FULL_FLOATS)
# "float" turns integers into floats; "same" keeps the promoted dtype.
Result = Literal["same", "float", "bool"]
Constant = Scalar | complex


def elementwise(
    *operands: Operand,
    accepts: Collection[str] = DTYPES,
    result: Result = "same",
    with_numbers: Maker = "any",
) -> TensorType:
    """`accepts` lists the dtypes that the operands may be promoted to.

    `with_numbers` is "kernel" for an op that takes a number as a parameter, and "sort" for one that makes a
    0-dim operand of it.
    """
    tensors = [x for x in operands if isinstance(x, TensorType)]
    for scalar in operands:
        if isinstance(scalar, int) and not -(2**63) <= scalar < 2**63:
            unknown("{op} has no rule for an integer beyond 64 bits")
    shape, common = broadcast((), *(x.shape for x in tensors)), result_dtype(operands)
    needs_dtype(common, accepts, unsure=RARE)
    if result == "float" and common not in INEXACT:
        common = DEFAULT
    dtype = "bool" if result == "bool" else common
    if len(tensors) == len(operands) and _are_alike_and_contiguous(tensors):
        return TensorType(shape, dtype)
    maker: Maker = "kernel" if len(tensors) == len(operands) else with_numbers
    if any(x.dtype != common for x in tensors):
        maker = "any"
    return pointwise_result([_promoted(x, common) for x in tensors], shape, dtype, maker)


def _are_alike_and_contiguous(tensors: Sequence[TensorType]) -> bool:
    """Then torch takes a short cut, which resets the strides of axes of size 1."""
    return all(is_contiguous(x) is True and equal_shapes(x.shape, tensors[0].shape) is True for x in tensors)


def _promoted(x: TensorType, dtype: str) -> TensorType:
    """An operand of another dtype is copied first, and so is no longer expanded."""
    is_expanded = x.layout is not None and any(same(stride, 0) for stride in x.layout.strides)
    is_changed = is_expanded or (x.layout is not None and x.layout.exact is not None)
    return pointwise_result([x], x.shape, dtype, "copy") if is_changed and x.dtype != dtype else x


def like(x: TensorType, dtype: str | None = None) -> TensorType:
    """A new tensor with the shape of `x`, and its axes in the same order in memory."""
    return pointwise_result([x], x.shape, dtype or x.dtype)


def computable(dtype: str, *values: Constant) -> None:
    """Parameters that a kernel converts to its working dtype, which for 16-bit floats is float32."""
    fits(DEFAULT if dtype in HALVES else dtype, *values)


def fits(dtype: str, *values: Constant) -> None:
    for value in values:
        if not isinstance(value, Formula):
            storable(value, dtype)


def select_elements(condition: TensorType, input: Operand, other: Operand) -> TensorType:
    require(condition.dtype in ("bool", "uint8"), "{op} needs a bool condition, got {}", condition.dtype)
    dtype = result_dtype([input, other])
    for value in (input, other):
        if isinstance(value, Number) and dtype not in HALVES:  # those round to infinity
            storable(value, dtype)
    choices = [_promoted(x, dtype) for x in (input, other) if isinstance(x, TensorType)]
    tensors = [_promoted(condition, "bool"), *choices]
    maker: Maker = "kernel" if len(choices) == 2 else "sort"
    return pointwise_result(tensors, broadcast(*(x.shape for x in tensors)), dtype, maker)
