"""Ops whose result size depends on the data, with a lower and an upper bound."""

from __future__ import annotations

from functools import reduce

from shapesmt.rules.broadcasting import Operand, broadcast, with_rank
from shapesmt.rules.families.pointwise import select_elements
from shapesmt.rules.layouts import unknown_layout
from shapesmt.rules.masks import count_true, is_restricted
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import INTEGER_RANGES
from shapesmt.spec.tensor import TensorType, Values
from shapesmt.spec.tracing import between, fail, require
from shapesmt.terms import maximum, minimum, product, select


@rule("nonzero", "argwhere")
def nonzero(input: TensorType, *, as_tuple: bool = False) -> TensorType | tuple[TensorType, ...]:
    count = count_true(input)
    if as_tuple:
        sizes = input.shape or (1,)
        return tuple(TensorType((count,), "int64", unknown_layout([count]), Values(0, n - 1)) for n in sizes)
    shape = (count, input.ndim)
    return TensorType(
        shape, "int64", unknown_layout(shape), Values(0, reduce(maximum, input.shape or (1,)) - 1)
    )


@rule()
def where(
    condition: TensorType, input: Operand | None = None, other: Operand | None = None
) -> TensorType | tuple[TensorType, ...]:
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    if input is None or other is None:
        fail("{op} needs both values, or neither")
    return select_elements(condition, input, other)


@rule(keeps="some")
def masked_select(input: TensorType, mask: TensorType) -> TensorType:
    require(mask.dtype == "bool", "{op} needs a bool mask, got {}", mask.dtype)
    shape = broadcast(input.shape, mask.shape)
    own = with_rank(mask.shape, len(shape))
    copies = product(select(size == 1, wanted, 1) for size, wanted in zip(own, shape, strict=True))
    return TensorType((count_true(mask) * copies,), input.dtype)


@rule(keeps="all")
def unique(input: TensorType, sorted: bool = True) -> TensorType:
    low, high = INTEGER_RANGES.get(input.dtype, (0, 1 if input.dtype == "bool" else 2**64))
    most = input.numel() if high > 2**16 else minimum(input.numel(), high - low + 1)
    return TensorType(
        (between(minimum(input.numel(), 1), most, (input, "unique"), is_loose=is_restricted(input)),),
        input.dtype,
    )
