"""Looking elements up, and writing them, by index."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shapesmt.frontends.onnx import floats
from shapesmt.frontends.onnx.arguments import axis_in, needs_rank, needs_rank_from, needs_shape
from shapesmt.frontends.onnx.contents import any_size, as_torch, check_indices, scalar
from shapesmt.frontends.onnx.element_types import INTEGER_LIMITS
from shapesmt.frontends.onnx.leniency import is_empty, unchecked
from shapesmt.frontends.onnx.ops.slicing import cut
from shapesmt.frontends.onnx.recorder import recorder
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.twins import twin
from shapesmt.frontends.onnx.values import Tensor, derived, like, moved, same_shape
from shapesmt.rules.ranges.table import described
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.spec.tracing import concrete, fail, may_fail_if, require, simplified
from shapesmt.terms import Int, both, either, maximum, product, same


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
    return (
        _written(x, _positions(index) if x.ndim == 1 else None, updates) if reduction == "none" else like(x)
    )


def _written(x: Tensor, positions: Any, updates: Tensor) -> Tensor:
    """The positions are those in a vector, if known. Exporters change one size of a shape in this way."""
    if positions is None or x.items is None or updates.items is None:
        return Tensor(x.shape, x.dtype, holds=lambda y, of: described("among", y, of(0), of(2)) or y)
    items = list(x.items)
    for position, item in zip(positions.flat, updates.items, strict=True):
        items[position] = item
    return Tensor(x.shape, x.dtype, tuple(items))


def _addressed(index: Tensor, shape: Shape, *, skips_empty: bool = False) -> Shape:
    """Checks the rows of `index` as places in `shape`, and gives the axes that remain."""
    needs_rank_from(index, 1, "indices")
    too_deep = "{op} has indices of {} parts for the axes {}"
    require(index.shape[-1] <= len(shape), too_deep, index.shape[-1], shape)
    if (depth := concrete(index.shape[-1], "the length of an index")) > len(shape):
        fail(too_deep, depth, shape)
    unused = skips_empty and is_empty(*shape[depth:])
    # Each layer tends to build the same indices again.
    if index.items is not None or recorder().is_first("indices", twin(index), shape[:depth], unused):
        for part, size in zip(_parts(index, depth), shape, strict=False):
            check_indices(part, size, unused=unused)
    return shape[depth:]


def _parts(index: Tensor, depth: int) -> list[Tensor]:
    """Exporters join one tensor for each axis, and some of those may be the caller's own."""
    joined = [x for x in index.inputs if isinstance(x, Tensor)] if index.op == "Concat" else []
    if len(joined) == depth > 1 and all(same_shape(x.shape, (*index.shape[:-1], 1)) for x in joined):
        return joined
    return [derived(cut(index, {index.ndim - 1: (i, 1, 1)}), index) for i in range(depth)]


@op("GatherND")
def gather_nd(x: Tensor, index: Tensor, *, batch_dims: int = 0) -> Tensor:
    unchecked(batch_dims < min(x.ndim, index.ndim), "an axis besides its batch axes")
    require(0 <= batch_dims < min(x.ndim, index.ndim), "{op} cannot have {} batch axes", batch_dims)
    shape = (*index.shape[:-1], *_addressed(index, x.shape[batch_dims:], skips_empty=True))
    if not same_shape(batch := x.shape[:batch_dims], index.shape[:batch_dims]):
        # onnxruntime only asks that the rows can be shared out evenly.
        rows, count = product(index.shape[:-1]), product(batch)
        fits = either(is_empty(*shape), both(count >= 1, rows % maximum(count, 1) == 0))
        require(simplified(fits), "{op} cannot share {} indices among the batch {}", rows, batch)
    positions = None if batch_dims else _positions(index)
    move = None if positions is None or not positions.size else lambda a: a[*np.moveaxis(positions, -1, 0)]
    return moved(x, shape, move, as_torch("among"))


@op("ScatterND")
def scatter_nd(x: Tensor, index: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    needs_rank_from(x, 1)
    needs_shape(updates, (*index.shape[:-1], *_addressed(index, x.shape)), "updates")
    positions = _positions(index) if x.ndim == 1 and same(index.shape[-1], 1) else None
    return _written(x, positions, updates) if reduction == "none" else like(x)


@op("OneHot")
def one_hot(index: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    needs_rank(depth, 0, 1, name="a depth")
    needs_shape(values, (2,), "values")
    needs_rank_from(index, 1, "indices")
    given = scalar(depth, "depth")
    count: Int | None = given if depth.dtype in INTEGER_LIMITS else floats.to_integer(given)
    if count is None:
        may_fail_if(True, "the depth of {op} is only known at run time, and may not be positive")
        count = any_size(1)
    require(count >= 1, "{op} needs a positive depth, got {}", count)
    axis = axis_in(axis, index.ndim + 1)
    return like(values, (*index.shape[:axis], count, *index.shape[axis:]))
