"""Padding."""

from collections.abc import Sequence
from typing import Literal

from shapesmt.rules.arguments import needs_dtype
from shapesmt.rules.families.factories import needs_fill_value
from shapesmt.rules.formats import shared_format
from shapesmt.rules.layouts import layout_of, packed, pointwise_result
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Scalar, compare, number
from shapesmt.spec.dtypes import NUMBERS
from shapesmt.spec.tensor import Layout, Shape, TensorType
from shapesmt.spec.tracing import may_fail_if, require, simplified, unknown_if
from shapesmt.terms import Bool, Int, all_of, any_of, both, either, maximum, minimum, negate, product, select
from shapesmt.terms.floats import to_float

Mode = Literal["constant", "reflect", "replicate", "circular"]
# The size of an axis, and the amounts before and after it.
Side = tuple[Int, Int, Int]


def _sides(x: TensorType, amounts: Sequence[Int]) -> list[Side]:
    """Those of the padded axes, in the order of the shape."""
    count = len(amounts) // 2
    require(len(amounts) % 2 == 0 and count <= x.ndim, "{op} cannot apply {} to {}", amounts, x.shape)
    return [(x.shape[-1 - i], amounts[2 * i], amounts[2 * i + 1]) for i in reversed(range(count))]


def _padded_shape(x: TensorType, sides: Sequence[Side]) -> Shape:
    return (*x.shape[: x.ndim - len(sides)], *(size + before + after for size, before, after in sides))


def _needs(holds: Bool, side: Side, mode: str) -> None:
    size, before, after = side
    too_much = "{op} cannot apply ({}, {}) to an axis of size {} in {} mode"
    require(simplified(holds), too_much, before, after, size, mode)


def _cropped(side: Side) -> Int:
    size, before, after = side
    return size + minimum(before, 0) + minimum(after, 0)


@rule()
def constant_pad_nd(input: TensorType, pad: Sequence[Int], value: Scalar | complex = 0) -> TensorType:
    sides = _sides(input, pad)
    for side in sides:
        _needs(_cropped(side) >= 0, side, "constant")
    shape = _padded_shape(input, sides)
    adds_nothing = simplified(all_of(amount <= 0 for amount in pad))
    needs_fill_value(value, input.dtype, product(shape), unless=adds_nothing)
    return TensorType(shape, input.dtype, _constant_layout(input, pad, shape, adds_nothing))


def _constant_layout(
    x: TensorType, amounts: Sequence[Int], shape: Shape, adds_nothing: Bool
) -> Layout | None:
    """If nothing is added, torch clones a slice, which keeps the order of its axes."""
    if x.layout is None:
        crops = simplified(any_of(amount < 0 for amount in amounts))
        return None if crops is False or adds_nothing is False else packed(shape)
    strides, known, _ = x.layout
    # Cropped to size 1, an expanded axis is still passed over in the ordering.
    is_orderly = all_of(
        either(step != 0, new != 1, old == 1) for step, old, new in zip(strides, x.shape, shape, strict=True)
    )
    cut = TensorType(shape, x.dtype, Layout(strides, both(known, is_orderly)))
    new = shared_format([x], shape)
    if adds_nothing is False:
        return new
    clone, new = layout_of(pointwise_result([cut], shape, x.dtype)), new or packed(shape)
    return Layout(
        tuple(select(adds_nothing, a, b) for a, b in zip(clone.strides, new.strides, strict=True)),
        either(both(adds_nothing, clone.known), both(negate(adds_nothing), new.known)),
    )


def _wrapped(x: TensorType, sides: Sequence[Side]) -> TensorType:
    for side in sides:
        size, before, after = side
        _needs(both(maximum(before, after) <= size, size + before + after >= 0), side, "circular")
        wraps_again = simplified(maximum(maximum(before, after), 0) > _cropped(side))
        may_fail_if(wraps_again, "{op} crops an axis, and may then wrap around it more than once")
    return TensorType(_padded_shape(x, sides), x.dtype)


def _extended(x: TensorType, sides: Sequence[Side], mode: str) -> TensorType:
    needs_dtype(x.dtype, NUMBERS)
    is_filled = product(x.shape[-len(sides) - 1 :]) != 0
    require(is_filled, "{op} in {} mode allows only the batch of {} to be empty", mode, x.shape)
    for side in sides:
        size, before, after = side
        is_erratic = simplified(both(size + before + after < 0, x.numel() == 0))
        unknown_if(is_erratic, "{op} may give an empty batch a negative size")
        _needs(
            both(size + before + after >= 0, mode != "reflect" or maximum(before, after) < size), side, mode
        )
    shape = _padded_shape(x, sides)
    is_left = any_of(size >= 1 for size in shape[-len(sides) :])
    require(simplified(is_left), "{op} in {} mode would crop {} to {}", mode, x.shape, shape)
    return TensorType(shape, x.dtype, shared_format([x], shape))


@rule()
def pad(
    input: TensorType, pad: Sequence[Int], mode: Mode = "constant", value: Scalar | None = None
) -> TensorType:
    if mode == "constant":
        return constant_pad_nd(input, pad, 0 if value is None else to_float(number(value)))
    sides = _sides(input, pad)
    require(value is None or compare("==", value, 0), "{op} takes no value in {} mode", mode)
    is_supported = 1 <= len(sides) <= 3 and input.ndim - len(sides) in (1, 2)
    require(is_supported, "{op} in {} mode cannot pad {} axes of {}", mode, len(sides), input.shape)
    return _wrapped(input, sides) if mode == "circular" else _extended(input, sides, mode)
