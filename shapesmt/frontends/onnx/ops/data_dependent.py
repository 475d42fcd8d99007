"""Ops whose result has a size that the data decides."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shapesmt.frontends.onnx.arguments import axis_in, needs_rank, needs_rank_from
from shapesmt.frontends.onnx.contents import among, as_torch, is_input, scalar
from shapesmt.frontends.onnx.leniency import is_empty
from shapesmt.frontends.onnx.recorder import recorder
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.sources import depends_on_inputs, free_roots
from shapesmt.frontends.onnx.twins import twin
from shapesmt.frontends.onnx.values import ANY_SPAN, Tensor, is_listable, moved
from shapesmt.rules.arguments import with_size, without_axis
from shapesmt.rules.masks import count_true
from shapesmt.spec.tracing import require, simplified, unknown_if
from shapesmt.terms import Int, maximum, minimum, same, select, term_of, total


def _count(mask: Tensor) -> Int:
    truths = _truths(mask)
    return count_true(twin(mask)) if truths is None else total(select(each, 1, 0) for each in truths)


def _truths(mask: Tensor) -> list[Any] | None:
    if mask.items is None or ("float" in mask.dtype and not all(isinstance(x, float) for x in mask.items)):
        return None
    return [item if mask.dtype == "bool" else item != 0 for item in mask.items]


def _known_truths(mask: Tensor) -> Any:
    truths = _truths(mask)
    if truths is None or not all(isinstance(each, bool) for each in truths):
        return None
    return np.array(truths, bool).reshape(mask.shape or (1,))


@op("NonZero")
def nonzero(x: Tensor) -> Tensor:
    if (known := _known_truths(x)) is not None and is_listable((found := np.array(known.nonzero())).shape):
        return Tensor(found.shape, "int64", tuple(found.ravel().tolist()))
    count = _count(x)
    is_free = any(
        same(term_of(each.var), count) and not each.is_loose and same(each.upper, x.numel())
        for each in recorder().constraints.outcomes
    ) and bool(free_roots(x))
    holds = as_torch("rows_below", x.shape or (1,), 0, operands=0, is_free=is_free)
    return Tensor((max(x.ndim, 1), count), "int64", holds=holds)


@op("Compress")
def compress(x: Tensor, mask: Tensor, *, axis: int | None = None) -> Tensor:
    needs_rank_from(x, 1)
    shape = (x.numel(),) if axis is None else x.shape
    place = axis_in(axis or 0, len(shape))
    if (known := _known_truths(mask)) is not None and isinstance(length := shape[place], int):
        kept = np.flatnonzero(known.ravel()[:length])
        move: Callable[[Any], Any] = lambda a: a.reshape(shape).take(kept, place)  # noqa: E731
        return moved(x, with_size(shape, place, len(kept)), move, as_torch("among"))
    # The part of a condition that lies past the axis is ignored.
    count, excess = _count(mask), simplified(maximum(mask.numel() - shape[place], 0))
    if not same(excess, 0):
        lower, upper = maximum(count - excess, 0), minimum(count, shape[place])
        count = recorder().outcome(lower, upper, (twin(mask), shape[place]), not free_roots(mask))
    return moved(x, with_size(shape, place, count), None, as_torch("among"))


@op("Unique")
def unique(x: Tensor, *, axis: int | None = None) -> tuple[Tensor, ...]:
    shape = (x.numel(),) if axis is None else x.shape
    place = axis_in(axis or 0, len(shape))
    length = shape[place]
    unknown_if(
        is_empty(*without_axis(shape, place)), "onnxruntime's {op} can crash on slices without elements"
    )
    if x.items is not None and all(type(item) in (int, bool, float) and item == item for item in x.items):
        rows = np.moveaxis(x.array.reshape(shape), place, 0)
        count: Int = len({tuple(np.ravel(row).tolist()) for row in rows})
    else:
        # Narrow dtypes and computed values may not have that many values.
        is_wide = x.dtype not in ("bool", "int8", "uint8") and x.span == ANY_SPAN
        is_free = is_wide and (is_input(x) or ("float" in x.dtype and x.op != "Cast" and bool(free_roots(x))))
        count = recorder().outcome(minimum(length, 1), length, (twin(x), axis), not is_free)
    return (
        moved(x, with_size(shape, place, count), None, as_torch("among")),
        Tensor((count,), "int64", holds=among(0, length - 1)),
        Tensor((length,), "int64", holds=among(0, count - 1)),
        Tensor((count,), "int64", holds=among(1, length)),
    )


@op("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    limit: Tensor | None = None,
    overlap: Tensor | None = None,
    least_score: Tensor | None = None,
) -> Tensor:
    needs_rank(boxes, 3, name="boxes")
    needs_rank(scores, 3, name="scores")
    batch, classes, count = scores.shape
    require(boxes.shape[2] == 4, "{op} needs 4 numbers for each box, got {}", boxes.shape[2])
    require(boxes.shape[0] == batch, "{op} needs equal batch sizes, got {} and {}", boxes.shape[0], batch)
    require(boxes.shape[1] == count, "{op} has {} boxes, but scores for {}", boxes.shape[1], count)
    if overlap is not None and overlap.items and isinstance(share := overlap.items[0], float):
        require(0 <= share <= 1, "{op} needs an IoU threshold from 0 to 1, got {}", share)
    most = 0 if limit is None else simplified(minimum(maximum(scalar(limit, "limit"), 0), count))
    # Without a threshold, the best box of each class is always kept.
    lower, upper = batch * classes * minimum(most, int(least_score is None)), batch * classes * most
    # Classes share their boxes, so without a threshold on the scores, their counts go together.
    can_overlap = same(classes, 1) and not (overlap and overlap.items == (1.0,))
    is_free = bool(free_roots(scores)) and depends_on_inputs(boxes) and (bool(least_score) or can_overlap)
    kept = upper if same(lower, upper) else recorder().outcome(lower, upper, is_loose=not is_free)
    return Tensor((kept, 3), "int64", holds=as_torch("rows_below", scores.shape, 1, operands=0))
