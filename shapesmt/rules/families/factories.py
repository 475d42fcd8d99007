"""Ops that make a tensor from sizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from shapesmt.rules.arguments import Ints, at_least, needs_dtype, spread, storable
from shapesmt.rules.broadcasting import result_dtype
from shapesmt.rules.layouts import pointwise_result
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import DEFAULT, FLOATS, INTEGER_RANGES, REALS, dtype_named
from shapesmt.spec.tensor import ANY_VALUES, TensorType, Values
from shapesmt.spec.tracing import branch, require, unknown_if
from shapesmt.terms import Int, Term, both, ceildiv, negate, within


@rule(is_random=True, is_factory=True)
def empty(*size: Ints, dtype: str = DEFAULT) -> TensorType:
    shape = spread(size)
    at_least(0, "each size", *shape)
    return TensorType(shape, dtype_named(dtype))


@rule("rand", "randn", is_random=True, is_factory=True)
def rand(*size: Ints, dtype: str = DEFAULT) -> TensorType:
    needs_dtype(dtype_named(dtype), FLOATS, unsure=("bool", *REALS))
    return empty(*size, dtype=dtype)


def _filled(x: TensorType, value: Number | bool) -> TensorType:
    storable(value, x.dtype)
    is_index = x.dtype in ("int32", "int64") and isinstance(value, int | Term)
    return replace(x, values=Values(value, value) if is_index else ANY_VALUES)  # type: ignore[arg-type]


@rule(is_factory=True)
def full(size: Sequence[Int], fill_value: Number | bool, *, dtype: str | None = None) -> TensorType:
    return _filled(empty(size, dtype=dtype or result_dtype([fill_value])), fill_value)


@rule(is_random=True, is_factory=True)
def empty_like(input: TensorType, *, dtype: str | None = None) -> TensorType:
    return pointwise_result([input], input.shape, dtype_named(dtype or input.dtype))


@rule(is_factory=True)
def full_like(input: TensorType, fill_value: Number | bool, *, dtype: str | None = None) -> TensorType:
    return _filled(empty_like(input, dtype=dtype), fill_value)


def _constants(name: str, value: int) -> None:
    @rule(name, is_factory=True)
    def constant(*size: Ints, dtype: str = DEFAULT) -> TensorType:
        return _filled(empty(*size, dtype=dtype), value)

    @rule(f"{name}_like", is_factory=True)
    def constant_like(input: TensorType, *, dtype: str | None = None) -> TensorType:
        return full_like(input, value, dtype=dtype)

    @rule(f"Tensor.new_{name}", is_factory=True)
    def new_constant(input: TensorType, *size: Ints, dtype: str | None = None) -> TensorType:
        return constant(*size, dtype=dtype or input.dtype)


_constants("zeros", 0)
_constants("ones", 1)


@rule(is_factory=True)
def arange(
    *bounds: Int,
    start: Int | None = None,
    end: Int | None = None,
    step: Int | None = None,
    dtype: str = "int64",
) -> TensorType:
    named = [(name, n) for name, n in (("start", start), ("end", end), ("step", step)) if n is not None]
    names = ("end",) if len(bounds) == 1 and not named else ("start", "end", "step")
    given = dict([*zip(names, bounds, strict=False), *named])
    is_known_form = given.keys() == {"end"} or given.keys() >= {"start", "end"}
    is_each_once = len(given) == len(bounds) + len(named)
    require(is_known_form and is_each_once, "{op} takes an end alone, or a start, an end and perhaps a step")
    start, end, step = given.get("start", 0), given["end"], given.get("step", 1)
    needs_dtype(dtype := dtype_named(dtype), REALS)
    require(step != 0, "{op} needs a step other than 0")
    sign = 1 if branch(step > 0) else -1
    require(sign * (end - start) >= 0, "{op} cannot go from {} to {} in steps of {}", start, end, step)
    count = ceildiv(sign * (end - start), sign * step)
    low, high = (start, start + (count - 1) * step)[::sign]
    if dtype == "int32":
        unknown_if(
            negate(both(*(within(n, *INTEGER_RANGES[dtype]) for n in (start, end)))),
            "{op} may overflow int32",
        )
    if dtype in ("int32", "int64"):
        return TensorType((count,), dtype, values=Values(low, high))
    if dtype in INTEGER_RANGES:
        unknown_if(negate(within(start, *INTEGER_RANGES[dtype])), f"{{op}} may overflow {dtype}")
    return TensorType((count,), dtype)
