"""Comparisons, logic, and operations on bits."""

import operator
from functools import partial
from typing import Any

from shapesmt.frontends.onnx import floats
from shapesmt.frontends.onnx.contents import as_torch
from shapesmt.frontends.onnx.element_types import INTEGER_LIMITS
from shapesmt.frontends.onnx.elementwise import Compute, elementwise, for_dtype
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, span_of
from shapesmt.spec.tracing import require, simplified
from shapesmt.terms import Bool, Int, both, either, negate, select


def _comparison(name: str, compare: Compute, torch_name: str) -> None:
    @op(name)
    def comparison(a: Tensor, b: Tensor) -> Tensor:
        compute = for_dtype(
            a.dtype,
            lambda x, y: simplified(compare(x, y)),
            partial(floats.compared, compare, dtype=a.dtype),
        )
        if a.dtype == "bool":
            compute = lambda x, y: negate(_differ(x, y))  # noqa: E731
        holds = None if "float" in a.dtype else as_torch(torch_name, operands=2)
        return elementwise((a, b), compute, holds, "bool")


_comparison("Equal", operator.eq, "eq")
_comparison("Less", operator.lt, "lt")
_comparison("LessOrEqual", operator.le, "le")
_comparison("Greater", operator.gt, "gt")
_comparison("GreaterOrEqual", operator.ge, "ge")


def _differ(a: Bool, b: Bool) -> Bool:
    return either(both(a, negate(b)), both(negate(a), b))


def _concrete(compute: Compute) -> Compute:
    return lambda *items: compute(*items) if all(isinstance(item, int) for item in items) else None


def _plain(name: str, compute: Compute | None, torch_name: str, count: int = 2) -> None:
    holds = as_torch(torch_name, operands=count)
    op(name)(lambda *xs: elementwise(xs, compute, holds))


_plain("And", both, "logical_and")
_plain("Or", either, "logical_or")
_plain("Xor", _differ, "logical_xor")
_plain("Not", negate, "logical_not", 1)
_plain("BitwiseAnd", _concrete(operator.and_), "bitwise_and")
_plain("BitwiseOr", _concrete(operator.or_), "bitwise_or")
_plain("BitwiseXor", _concrete(operator.xor), "bitwise_xor")
_plain("BitwiseNot", lambda x: -1 - x, "bitwise_not", 1)


@op("BitShift")
def bit_shift(a: Tensor, b: Tensor, *, direction: str) -> Tensor:
    def compute(x: Int, bits: Int) -> Int | None:
        if not isinstance(bits, int) or not 0 <= bits < INTEGER_LIMITS[a.dtype][1].bit_length():
            return None
        return x * (1 << bits) if direction == "LEFT" else x // (1 << bits)

    require(direction in ("LEFT", "RIGHT"), "{op} has no direction {}", direction)
    return elementwise((a, b), compute)


@op("Where")
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    def compute(holds: Bool, x: Any, y: Any) -> Any:
        if isinstance(holds, bool):
            return x if holds else y
        if a.dtype == "bool":
            return either(both(holds, x), both(negate(holds), y))
        return select(holds, x, y) if a.dtype in INTEGER_LIMITS else floats.chosen(holds, x, y, a.dtype)

    (a_low, a_high), (b_low, b_high) = span_of(a), span_of(b)
    span = min(a_low, b_low), max(a_high, b_high)
    return elementwise((condition, a, b), compute, as_torch("where", operands=3), a.dtype, span)
