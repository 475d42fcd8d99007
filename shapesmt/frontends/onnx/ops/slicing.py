"""Cutting, joining and padding."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from shapesmt.frontends.onnx.arguments import axes_in, axis_in, given_axes, needs_rank_from
from shapesmt.frontends.onnx.contents import as_torch, integers
from shapesmt.frontends.onnx.leniency import is_empty, unchecked
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, is_listable, like, moved, span_of
from shapesmt.rules.arguments import at_least, with_size
from shapesmt.rules.families.indexing import slice_length
from shapesmt.rules.ranges.table import described
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import branch, require, simplified, size, unknown_if
from shapesmt.terms import (
    Bool,
    Int,
    both,
    ceildiv,
    either,
    maximum,
    minimum,
    negate,
    same,
    select,
    total,
)

# onnxruntime reads either one as "to the end", in the direction of the step.
_ENDS = (2**31 - 1, 2**63 - 1)


def _piece(length: Int, start: Int, end: Int, step: Int) -> tuple[Int, Int]:
    """Where a slice begins, and the number of its elements."""
    require(simplified(step != 0), "{op} cannot take steps of 0")
    is_open = type(end) is int and end in _ENDS
    if branch(step > 0):
        return start, slice_length(length, start, None if is_open else end, step)
    first = simplified(minimum(maximum(select(start < 0, start + length, start), 0), length - 1))
    if is_open or (type(end) is int and end <= 1 - 2**63):
        return first, ceildiv(first + 1, -step)
    last = simplified(minimum(maximum(select(end < 0, end + length, end), -1), length - 1))
    return first, simplified(maximum(ceildiv(first - last, -step), 0))


def cut(x: Tensor, pieces: dict[int, tuple[Int, Int, Int]]) -> Tensor:
    """On each of these axes: (start, count, step)."""
    shape = [pieces[i][1] if i in pieces else length for i, length in enumerate(x.shape)]
    index = tuple(
        slice(pieces[i][0], None, pieces[i][2]) if i in pieces else slice(None) for i in range(x.ndim)
    )

    def move(array: Any) -> Any:
        return array[index][tuple(slice(count) for count in shape)]

    is_known = all(type(number) is int for piece in pieces.values() for number in piece)
    return moved(x, shape, move if is_known and x.ndim else None, as_torch("getitem", index))


@op("Slice")
def slice_of(
    x: Tensor,
    firsts: Tensor | None = None,
    lasts: Tensor | None = None,
    chosen: Tensor | None = None,
    strides: Tensor | None = None,
    *,
    starts: Sequence[Int] = (),
    ends: Sequence[Int] = (),
    axes: Sequence[int] | None = None,
) -> Tensor:
    needs_rank_from(x, 1)
    if firsts is not None and lasts is not None:
        starts, ends = integers(firsts, "starts"), integers(lasts, "ends")
    steps = (1,) * len(starts) if strides is None else integers(strides, "steps")
    axes = given_axes(chosen, axes)
    axes = range(len(starts)) if axes is None else axes
    is_even = len(starts) == len(ends) == len(steps) == len(axes)
    require(is_even, "{op} needs as many starts, ends, axes and steps")
    pieces = {
        axis: (*_piece(x.shape[axis], start, end, step), step)
        for axis, start, end, step in zip(axes_in(axes, x.ndim), starts, ends, steps, strict=True)
    }
    return cut(x, pieces)


def split_into(x: Tensor, axis: int, sizes: Sequence[Int]) -> list[Tensor]:
    starts = accumulate(sizes, initial=0)
    return [cut(x, {axis: (start, count, 1)}) for start, count in zip(starts, sizes, strict=False)]


def needs_total(sizes: Sequence[Int], length: Int) -> None:
    at_least(0, "each size", *sizes)
    require(total(sizes) == length, "{op} cannot cut an axis of size {} into pieces of {}", length, sizes)


@op("Split")
def split_of(
    x: Tensor,
    given: Tensor | None = None,
    *,
    axis: int = 0,
    split: Sequence[Int] = (),
    num_outputs: int | None = None,
    outputs: int,
) -> list[Tensor]:
    axis = axis_in(axis, x.ndim)
    length, sizes = x.shape[axis], split if given is None else integers(given, "list of sizes")
    if num_outputs is not None:
        require(given is None, "{op} takes either sizes or num_outputs")
        require(num_outputs == outputs, "{op} has {} outputs, but num_outputs is {}", outputs, num_outputs)
        each = ceildiv(length, outputs)
        sizes = [*[each] * (outputs - 1), length - each * (outputs - 1)]
        require(sizes[-1] >= 0, "{op} cannot cut an axis of size {} into {} pieces", length, outputs)
    elif not sizes:
        unchecked(given is None, "a size for each output")
        require(
            length % outputs == 0, "{op} cannot cut an axis of size {} into {} equal pieces", length, outputs
        )
        sizes = [length // outputs] * outputs
    else:
        require(len(sizes) == outputs, "{op} has {} outputs, but is given the sizes {}", outputs, sizes)
        needs_total(sizes, length)
    return split_into(x, axis, sizes)


def joined_shape(xs: Sequence[Tensor], axis: int | None) -> list[Int]:
    """The sizes that they share, on all but this axis. onnxruntime compares only those that have elements."""
    first = xs[0]
    for x in xs:
        require(x.ndim == first.ndim, "{op} needs equal ranks, got {} and {}", first.shape, x.shape)
    shape = list(first.shape)
    for i in range(first.ndim):
        if i != axis and not all(same(x.shape[i], shape[i]) for x in xs):
            shape[i] = _shared_size(xs, i, axis)
    return shape


def _shared_size(xs: Sequence[Tensor], i: int, axis: int | None) -> Int:
    shared, skipped = xs[0].shape[i], [is_empty(*x.shape) for x in xs]
    are_all_empty = skipped[0]
    for x, is_skipped in zip(xs[1:], skipped[1:], strict=True):
        fits = either(shared == x.shape[i], are_all_empty, is_skipped)
        require(fits, "{op} needs equal sizes on axis {}, got {} and {}", str(i), shared, x.shape[i])
        shared = select(both(are_all_empty, negate(is_skipped)), x.shape[i], shared)
        are_all_empty = both(are_all_empty, is_skipped)
    # onnxruntime compares constant sizes as it loads a model, as far as it can infer them.
    is_static = len({x.shape[i] for x in xs if type(x.shape[i]) is int}) > 1
    for x, is_skipped in zip(xs, skipped, strict=True):
        leaves_a_hole = both(negate(are_all_empty), axis is None or x.shape[axis] >= 1)
        differs = both(is_skipped, x.shape[i] != shared, either(is_static, leaves_a_hole))
        unknown_if(differs, "onnxruntime's {op} is erratic on an empty tensor whose other sizes differ")
    return shared


@op("Concat")
def concat(*xs: Tensor, axis: int) -> Tensor:
    axis, dtype = axis_in(axis, xs[0].ndim), xs[0].dtype
    if all(x.ndim == 1 and x.items is not None for x in xs):
        items = tuple([item for x in xs for item in x.items or ()])
        if is_listable([len(items)]):
            return Tensor((len(items),), dtype, items)
    shape = with_size(tuple(joined_shape(xs, axis)), axis, total(x.shape[axis] for x in xs))
    if all(x.items for x in xs) and is_listable(shape):
        return Tensor(shape, dtype, tuple(np.concatenate([x.array for x in xs], axis).flat))
    count, (lows, highs) = len(xs), zip(*map(span_of, xs), strict=True)

    def holds(y: TensorType, operand: Callable[[int], TensorType]) -> TensorType:
        return described("cat", y, [*map(operand, range(count))], axis) or y

    return Tensor(shape, dtype, holds=holds, span=(min(lows), max(highs)))


@op("Pad")
def pad(
    x: Tensor,
    amounts: Tensor | None = None,
    fill: Tensor | None = None,
    chosen: Tensor | None = None,
    *,
    mode: str = "constant",
    pads: Sequence[Int] = (),
) -> Tensor:
    needs_rank_from(x, 1)
    require(mode in ("constant", "reflect", "edge", "wrap"), "{op} has no mode {}", mode)
    require(fill is None or fill.numel() == 1, "{op} needs one element as its constant")
    pads = pads if amounts is None else integers(amounts, "pads")
    axes = given_axes(chosen, None)
    axes = axes_in(range(x.ndim) if axes is None else axes, x.ndim)
    require(len(pads) == 2 * len(axes), "{op} needs two pads for each of {} axes, got {}", len(axes), pads)
    sides = dict.fromkeys(range(x.ndim), (0, 0)) | dict(
        zip(axes, zip(pads, pads[len(axes) :], strict=False), strict=True)
    )
    shape = [size(simplified(length + sum(sides[i]))) for i, length in enumerate(x.shape)]
    if mode != "constant":
        is_idle = is_empty(*x.shape)
        require(mode != "wrap" or negate(is_idle), "{op} cannot wrap an empty tensor around")
        for i in axes:
            _needs_source(x.shape[i], sides[i][0], sides[i][1], mode, is_idle=is_idle)
        return moved(x, shape, None, as_torch("among"))
    if fill is not None and fill.items is None:
        return like(x, shape)
    value = fill.items[0] if fill and fill.items else 0.0 if "float" in x.dtype else 0
    widths = [sides[i] for i in range(x.ndim)]
    if (
        x.items is not None
        and x.dtype != "bool"
        and is_listable(shape)
        and all(type(n) is int and n >= 0 for n in pads)
    ):
        padded = np.full(np.array(shape), value, np.object_)
        padded[tuple(slice(w[0], w[0] + n) for w, n in zip(widths, x.shape, strict=True))] = x.array
        return Tensor(shape, x.dtype, tuple(padded.flat))
    return Tensor(shape, x.dtype, holds=as_torch("pad", [n for w in widths[::-1] for n in w], value=value))


def _needs_source(length: Int, before: Int, after: Int, mode: str, *, is_idle: Bool) -> None:
    """Negative pads cut first, and the others then copy from what is left. An empty tensor only stays so."""
    left, widest = length + minimum(before, 0) + minimum(after, 0), maximum(before, after)
    has_source = either(left >= 1, both(is_idle, either(length >= 1, before + after == 0)))
    require(simplified(has_source), "{op} has nothing to copy in an axis of size {}", length)
    if mode == "reflect":
        fits = either(is_idle, widest <= 0, widest < left)
        require(simplified(fits), "{op} cannot reflect {} elements in an axis of size {}", widest, left)
