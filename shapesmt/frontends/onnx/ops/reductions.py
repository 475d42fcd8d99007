"""Reductions, running totals and choices along an axis."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from shapesmt.frontends.onnx.arguments import axis_in, given_axes, needs_rank, needs_shape
from shapesmt.frontends.onnx.contents import among, as_torch, fixed, scalar
from shapesmt.frontends.onnx.element_types import INTEGER_LIMITS, wrapped
from shapesmt.frontends.onnx.leniency import is_empty, unsupported
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import ANY_SPAN, Tensor, like, span_of
from shapesmt.rules.arguments import with_size
from shapesmt.rules.ranges.table import described
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require, simplified
from shapesmt.terms import Int, both, either, maximum, minimum, negate, product, total


def _reduced(x: Tensor, axes: set[int], keepdims: int) -> list[Int]:
    return [1 if i in axes else size for i, size in enumerate(x.shape) if keepdims or i not in axes]


def _reduction(names: str, fold: Callable[[Any], Int] | None = None, torch_name: str = "") -> None:
    is_extreme = torch_name in ("amax", "amin")

    @op(names)
    def reduction(
        x: Tensor,
        given: Tensor | None = None,
        *,
        axes: Sequence[int] | None = None,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        axes = given_axes(given, axes, or_scalar=True)
        if not axes and noop_with_empty_axes:
            return x if fold else like(x)
        chosen = {axis_in(axis, x.ndim) for axis in axes or range(x.ndim)}
        shape = _reduced(x, chosen, keepdims)
        if fold and x.items and x.dtype in INTEGER_LIMITS:
            rows = np.moveaxis(x.array, sorted(chosen), range(-len(chosen), 0)).reshape(product(shape), -1)
            return Tensor(shape, x.dtype, tuple(wrapped(fold(row.tolist()), x.dtype) for row in rows))
        # The extreme of nothing is the far end of the dtype.
        if is_extreme and (has_none := is_empty(*(x.shape[i] for i in chosen))) is not False:
            if x.dtype == "bool":
                unsupported(both(has_none, negate(is_empty(*shape))), "an empty axis of bools")
            return like(x, shape)
        holds = as_torch(torch_name, sorted(chosen), bool(keepdims)) if torch_name else None
        return Tensor(shape, x.dtype, holds=holds, span=span_of(x) if is_extreme else ANY_SPAN)


_reduction("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceSumSquare")
_reduction("ReduceSum", total, "sum")
_reduction("ReduceProd", product)
_reduction("ReduceMax", lambda row: reduce(maximum, row), "amax")
_reduction("ReduceMin", lambda row: reduce(minimum, row), "amin")


@op("ArgMax ArgMin")
def position_of_extreme(x: Tensor, *, axis: int = 0, keepdims: int = 1) -> Tensor:
    axis = axis_in(axis, x.ndim)
    shape = _reduced(x, {axis}, keepdims)
    require(either(x.shape[axis] >= 1, is_empty(*shape)), "{op} cannot choose from an axis of size 0")
    return Tensor(shape, "int64", holds=among(0, x.shape[axis] - 1, attained=True))


@op("TopK")
def top_k(x: Tensor, given: Tensor | None = None, *, axis: int = -1, k: Int = 0) -> tuple[Tensor, Tensor]:
    axis = axis_in(axis, x.ndim)
    if given is not None:
        needs_shape(given, (1,), "k")
        k = scalar(given, "k")
    require(simplified(k >= 0), "{op} cannot take {} elements", k)
    require(k <= x.shape[axis], "{op} cannot take {} elements from an axis of size {}", k, x.shape[axis])
    shape = with_size(x.shape, axis, k)
    positions = Tensor(shape, "int64", holds=among(0, x.shape[axis] - 1, attained=True))
    return Tensor(shape, x.dtype, holds=as_torch("among"), span=span_of(x)), positions


def _running_axis(x: Tensor, given: Tensor) -> int | None:
    needs_rank(given, 0, 1, name="an axis")
    require(x.ndim >= 1, "{op} cannot take a scalar")
    if given.items is None:
        require(given.numel() == 1, "{op} needs one element as its axis, got shape {}", given.shape)
        return None  # the caller's own, and taken to be valid
    (axis,) = fixed((scalar(given, "axis"),), "axis")
    if -x.ndim <= axis < x.ndim:
        return axis % x.ndim
    require(is_empty(*x.shape), "{op} has no axis {} in a tensor of rank {}", axis, x.ndim)
    return None


@op("CumSum")
def running_sum(x: Tensor, given: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    axis = _running_axis(x, given)
    if axis is None:
        return like(x)
    if x.items is not None and x.ndim == 1 and x.dtype in INTEGER_LIMITS:
        way = -1 if reverse else 1
        sums = [wrapped(n, x.dtype) for n in accumulate(x.items[::way], initial=0)]
        return Tensor(x.shape, x.dtype, tuple(sums[:-1] if exclusive else sums[1:])[::way])

    def holds(y: TensorType, operand: Callable[[int], TensorType]) -> TensorType:
        def turned(z: TensorType | None) -> TensorType | None:
            return described("flip", y, z, axis) if z and reverse else z

        ordered = turned(operand(0))
        sums = turned(ordered and described("cumsum", y, ordered, axis))
        return (described("sub", y, sums, operand(0)) if sums and exclusive else sums) or y

    return Tensor(x.shape, x.dtype, holds=holds)


@op("CumProd")
def running_product(x: Tensor, given: Tensor) -> Tensor:
    _running_axis(x, given)
    return like(x)
