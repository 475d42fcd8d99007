"""Looking elements up, and writing them, by index."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shapesmt.frontends.onnx import floats
from shapesmt.frontends.onnx.arguments import axis_in, needs_rank, needs_rank_from, needs_shape
from shapesmt.frontends.onnx.contents import any_size, as_torch, check_indices, derived, scalar, twin
from shapesmt.frontends.onnx.element_types import INTEGER_LIMITS
from shapesmt.frontends.onnx.ops.slicing import cut
from shapesmt.frontends.onnx.recorder import recorder
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like, moved
from shapesmt.rules.ranges.table import described
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.spec.tracing import concrete, may_fail_if, require
from shapesmt.terms import Int


def _positions(index: Tensor) -> Any:
    """The indices as an array, if they are plain numbers."""
    if index.items is None or not all(type(item) is int for item in index.items):
        return None
    return np.array(index.items, np.int64).reshape(index.shape)


@op("Gather")
def gather(x: Tensor, index: Tensor, *, axis: int = 0) -> Tensor:
    axis = axis_in(axis, x.ndim)
    check_indices(index, x.shape[axis])
    shape, positions = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]), _positions(index)

    def holds(y: TensorType, operand: Callable[[int], TensorType]) -> TensorType:
        return described("getitem", y, operand(0), (*[slice(None)] * axis, operand(1))) or y

    if positions is not None and x.items is not None and x.ndim == 1:
        return Tensor(shape, x.dtype, tuple([x.items[i] for i in index.items or ()]))
    return moved(x, shape, None if positions is None else lambda a: a.take(positions, axis), holds)


def _needs_to_fit(index: Tensor, x: Tensor, axis: int) -> None:
    require(index.ndim == x.ndim, "{op} needs indices of the rank of {}, got {}", x.shape, index.shape)
    for i, (size, most) in enumerate(zip(index.shape, x.shape, strict=True)):
        require(
            i == axis or size <= most, "{op} has indices of shape {}, which exceeds {}", index.shape, x.shape
        )
    check_indices(index, x.shape[axis])


@op("GatherElements")
def gather_elements(x: Tensor, index: Tensor, *, axis: int = 0) -> Tensor:
    axis = axis_in(axis, x.ndim)
    _needs_to_fit(index, x, axis)

    def holds(y: TensorType, operand: Callable[[int], TensorType]) -> TensorType:
        wrapped = described(
            "remainder", TensorType(y.shape, operand(1).dtype), operand(1), operand(0).shape[axis]
        )
        return (wrapped and described("gather", y, operand(0), axis, wrapped)) or y

    positions = _positions(index) if x.ndim == 1 else None
    return moved(x, index.shape, None if positions is None else lambda a: a.take(positions), holds)


@op("ScatterElements Scatter")
def scatter_elements(
    x: Tensor, index: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    needs_shape(updates, index.shape, "updates")
    _needs_to_fit(index, x, axis_in(axis, x.ndim))
    return _written(x, _positions(index), updates) if x.ndim == 1 and reduction == "none" else like(x)


def _written(x: Tensor, positions: Any, updates: Tensor) -> Tensor:
    """Of a vector. Exporters change one size of a shape in this way."""
    if positions is None or x.items is None or updates.items is None:
        return like(x)
    items = list(x.items)
    for position, item in zip(positions.flat, updates.items, strict=True):
        items[position] = item
    return Tensor(x.shape, x.dtype, tuple(items))


def _addressed(index: Tensor, shape: Shape) -> Shape:
    """Checks the rows of `index` as places in `shape`, and gives the axes that remain."""
    needs_rank_from(index, 1, "indices")
    depth = index.shape[-1]
    require(depth <= len(shape), "{op} has indices of {} parts for the axes {}", depth, shape)
    depth = concrete(depth, "the length of an index")
    # Each layer tends to build the same indices again.
    if index.items is not None or recorder().is_first("indices", twin(index), shape[:depth]):
        for i in range(depth):
            check_indices(derived(cut(index, {index.ndim - 1: (i, 1, 1)}), index), shape[i])
    return shape[depth:]


@op("GatherND")
def gather_nd(x: Tensor, index: Tensor, *, batch_dims: int = 0) -> Tensor:
    require(0 <= batch_dims < min(x.ndim, index.ndim), "{op} cannot have {} batch axes", batch_dims)
    for a, b in zip(x.shape[:batch_dims], index.shape, strict=False):
        require(a == b, "{op} needs equal batch sizes, got {} and {}", a, b)
    shape = (*index.shape[:-1], *_addressed(index, x.shape[batch_dims:]))
    positions = None if batch_dims else _positions(index)
    move = None if positions is None or not positions.size else lambda a: a[*np.moveaxis(positions, -1, 0)]
    return moved(x, shape, move, as_torch("among"))


@op("ScatterND")
def scatter_nd(x: Tensor, index: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    needs_rank_from(x, 1)
    needs_shape(updates, (*index.shape[:-1], *_addressed(index, x.shape)), "updates")
    is_plain = x.ndim == 1 and reduction == "none" and index.shape[-1:] == (1,) if index.items else False
    return _written(x, _positions(index), updates) if is_plain else like(x)


@op("OneHot")
def one_hot(index: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    needs_rank(depth, 0, 1, name="a depth")
    needs_shape(values, (2,), "values")
    given = scalar(depth, "depth")
    count: Int | None = given if depth.dtype in INTEGER_LIMITS else floats.to_integer(given)
    if count is None:
        may_fail_if(True, "the depth of {op} is only known at run time, and may not be positive")
        count = any_size(1)
    require(count >= 1, "{op} needs a positive depth, got {}", count)
    axis = axis_in(axis, index.ndim + 1)
    return like(values, (*index.shape[:axis], count, *index.shape[axis:]))
