"""Ops whose result size depends on the data."""

from collections.abc import Sequence
from functools import reduce

from shapesmt.rules.arguments import (
    at_least,
    needs_dtype,
    needs_rank,
    needs_shape,
    real_axis,
    same_dtype,
    with_size,
)
from shapesmt.rules.broadcasting import Operand, broadcast, with_rank
from shapesmt.rules.elements import count_bounds, is_free, picked_from
from shapesmt.rules.families.pointwise import select_elements
from shapesmt.rules.indices import check_indices
from shapesmt.rules.masks import count_true, is_restricted
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number, compare
from shapesmt.spec.dtypes import FLOATS, FULL_FLOATS, INTEGERS
from shapesmt.spec.tensor import Layout, Shape, TensorType, Values, equal_shapes
from shapesmt.spec.tracing import between, branch, may_fail_if, require, simplified, unknown_if
from shapesmt.terms import Bool, Int, both, either, maximum, minimum, product, select, within


def count_in(mask: TensorType, shape: Shape) -> Int:
    """How many elements are set, once the mask is broadcast to this shape."""
    own = with_rank(mask.shape, len(shape))
    return count_true(mask) * product(
        select(size == 1, wanted, 1) for size, wanted in zip(own, shape, strict=True)
    )


def _last_position(x: TensorType) -> Int:
    return reduce(maximum, x.shape or (1,)) - 1


@rule()
def argwhere(input: TensorType) -> TensorType:
    count, values = count_true(input), Values(0, _last_position(input), not is_restricted(input))
    return TensorType((count, input.ndim), "int64", Layout((1, count)), values)


@rule("where")
def positions(condition: TensorType) -> tuple[TensorType, ...]:
    count, attained = count_true(condition), not is_restricted(condition)
    return tuple(
        TensorType((count,), "int64", values=Values(0, n - 1, attained)) for n in condition.shape or (1,)
    )


@rule(cpu_scalars=True)
def where(condition: TensorType, input: Operand, other: Operand) -> TensorType:
    return select_elements(condition, input, other)


@rule()
def nonzero(input: TensorType, *, as_tuple: bool = False) -> TensorType | tuple[TensorType, ...]:
    return positions(input) if as_tuple else argwhere(input)


@rule()
def nonzero_static(input: TensorType, *, size: Int, fill_value: Int = -1) -> TensorType:
    at_least(0, "the size", size)
    values = Values(minimum(fill_value, 0), maximum(fill_value, _last_position(input)), attained=False)
    return TensorType((size, input.ndim), "int64", values=values)


@rule()
def masked_select(input: TensorType, mask: TensorType) -> TensorType:
    require(mask.dtype == "bool", "{op} needs a bool mask, got {}", mask.dtype)
    return picked_from(input, (count_in(mask, broadcast(input.shape, mask.shape)),))


def _class_count(x: TensorType) -> Int:
    """One more than the largest element, if there is any."""
    low, high = count_bounds(x)
    return between(low + 1, None if high is None else high + 1, (x, "classes"), is_loose=not is_free(x))


@rule()
def one_hot(tensor: TensorType, num_classes: Int = -1) -> TensorType:
    require(tensor.dtype == "int64", "{op} needs classes of int64, got {}", tensor.dtype)
    if branch(simplified(num_classes == -1)):
        require(tensor.numel() >= 1, "{op} cannot infer the number of classes from an empty tensor")
        num_classes = _class_count(tensor)
    else:
        at_least(1, "the number of classes", num_classes)
        check_indices(tensor, num_classes)
    return TensorType((*tensor.shape, num_classes), "int64", values=Values(0, 1, attained=False))


@rule()
def bincount(input: TensorType, weights: TensorType | None = None, minlength: Int = 0) -> TensorType:
    needs_rank(input, 1)
    require(input.dtype in INTEGERS, "{op} needs integers, got {}", input.dtype)
    at_least(0, "minlength", minlength)
    length = input.shape[0]
    # Without elements, torch does not look at the weights.
    if weights is None or branch(length == 0):
        bins = select(length == 0, minlength, maximum(_class_count(input), minlength))
        return TensorType((bins,), "int64", values=Values(0, length, attained=False))
    needs_shape(weights, input.shape, "weights")
    dtype = "float32" if weights.dtype == "float32" else "float64"
    return TensorType((maximum(_class_count(input), minlength),), dtype)


def _repeated_length(repeats: TensorType, length: Int, output_size: Int | None) -> Int:
    """The total for `length` elements, each with a count of its own or all with the same."""
    needs_rank(repeats, 0, 1, name="repeats")
    require(
        repeats.dtype in ("int32", "int64"), "{op} needs repeats of int32 or int64, got {}", repeats.dtype
    )
    given = repeats.numel()
    require(either(given == 1, given == length), "{op} needs 1 or {} repeats, got {}", length, given)
    low, high = count_bounds(repeats, unused=length == 0)
    copies = select(given == length, 1, length)
    least, most = given * low, None if high is None else given * high
    if output_size is None:
        made = between(least, most, (repeats, "sum"), is_loose=not is_free(repeats)) * copies
        return select(length == 0, 0, made) if most is None else made
    # The caller's own repeats are taken to add up, if any can.
    can_add_up = both(
        within(output_size, least * copies, None if most is None else most * copies),
        output_size % maximum(copies, 1) == 0,
    )
    require(either(can_add_up, length == 0), "{op} cannot repeat {} elements to make {}", length, output_size)
    if not is_free(repeats):
        may_fail_if(
            most is None or least != most,
            "the repeats of {op} are computed, and may not add up to output_size",
        )
    return select(length == 0, 0, output_size)


@rule("repeat_interleave")
def repeat_elements(
    input: TensorType, repeats: Int | TensorType, dim: int | None = None, *, output_size: Int | None = None
) -> TensorType:
    shape, dim = ((input.numel(),), 0) if dim is None else (input.shape, real_axis(input, dim))
    if isinstance(repeats, TensorType):
        return picked_from(input, with_size(shape, dim, _repeated_length(repeats, shape[dim], output_size)))
    at_least(0, "repeats", repeats)
    length = shape[dim] * repeats
    if output_size is not None:
        require(length == output_size, "{op} makes {} elements, not {}", length, output_size)
    return TensorType(with_size(shape, dim, length), input.dtype, values=input.values)


@rule("repeat_interleave")
def repeat_positions(repeats: TensorType, *, output_size: Int | None = None) -> TensorType:
    needs_rank(repeats, 1, name="repeats")
    length = repeats.shape[0]
    values = Values(0, length - 1, attained=is_free(repeats))
    return TensorType((_repeated_length(repeats, length, output_size),), repeats.dtype, values=values)


def _kept_boxes(
    boxes: TensorType, others: Sequence[TensorType], threshold: Number, *, unchecked: Bool = False
) -> TensorType:
    """`others` holds the scores, and then any classes."""
    is_table = boxes.ndim == 2 and boxes.shape[1] == 4
    require(either(is_table, unchecked), "{op} needs boxes of shape [n, 4], got {}", boxes.shape)
    for x in others:
        fits = equal_shapes(x.shape, boxes.shape[:1])
        require(
            either(fits, unchecked), "{op} needs one value for each box, got {} for {}", x.shape, boxes.shape
        )
    same_dtype(boxes, others[0])
    needs_dtype(boxes.dtype, FULL_FLOATS, unsure=FLOATS)
    # Only within these thresholds can any box both drop another and spare it.
    is_usual = both(compare(">=", threshold, 0), compare("<", threshold, 1)) is True
    is_loose = not is_usual or any(map(is_restricted, (boxes, *others)))
    count = select(unchecked, 0, boxes.shape[0])
    kept = between(minimum(count, 1), count, is_loose=is_loose)
    return TensorType((kept,), "int64", values=Values(0, count - 1, attained=not is_loose))


@rule()
def nms(boxes: TensorType, scores: TensorType, iou_threshold: Number) -> TensorType:
    return _kept_boxes(boxes, [scores], iou_threshold)


@rule()
def batched_nms(boxes: TensorType, scores: TensorType, idxs: TensorType, iou_threshold: Number) -> TensorType:
    is_one_class = idxs.ndim == 1 and both(idxs.shape[0] == 1, scores.numel() > 1)
    unknown_if(is_one_class, "{op} broadcasts a single class only if there are few boxes")
    return _kept_boxes(boxes, [scores, idxs], iou_threshold, unchecked=boxes.numel() == 0)
