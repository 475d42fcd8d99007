"""Broadcasts, grids and repeats."""

from collections.abc import Sequence
from dataclasses import replace
from math import factorial
from typing import Literal

from shapesmt.rules.arguments import Ints, at_least, listed, needs_rank, spread
from shapesmt.rules.broadcasting import broadcast, with_rank
from shapesmt.rules.elements import picked_from
from shapesmt.rules.families.views import expand, rearranged
from shapesmt.rules.layouts import layout_of, result_of
from shapesmt.rules.mutation import always
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import category
from shapesmt.spec.tensor import ANY_VALUES, Layout, Shape, TensorType, equal_shapes
from shapesmt.spec.tracing import branch, require
from shapesmt.terms import Int, either, product

Tensors = TensorType | Sequence[TensorType]


def _view_of(x: TensorType, view: TensorType) -> TensorType:
    """For an op that gives a view of each of several tensors."""
    return replace(x, shape=view.shape, layout=view.layout)


def _unpacked(tensors: tuple[Tensors, ...]) -> tuple[TensorType, ...]:
    return spread(tensors) if tensors else ()


def with_rank_at_least(x: TensorType, rank: int) -> TensorType:
    if x.ndim >= rank:
        return x
    matrix = [None] * (min(rank, 2) - x.ndim) + [*range(x.ndim)]
    return _view_of(x, rearranged(x, matrix + [None] * (rank == 3)))


def _at_least(rank: int) -> None:
    @rule(f"atleast_{rank}d", aliases=True, places=True, rare=True)
    def raise_rank(*tensors: Tensors) -> Tensors:
        results = tuple(with_rank_at_least(x, rank) for x in _unpacked(tensors))
        return results[0] if len(tensors) == 1 and isinstance(tensors[0], TensorType) else results


for _rank in (1, 2, 3):
    _at_least(_rank)


@rule()
def broadcast_shapes(*shapes: Ints) -> Shape:
    for shape in shapes:
        at_least(0, "each size", *listed(shape))
    return broadcast((), *map(listed, shapes))


@rule(aliases=True, places=True, rare=True)
def broadcast_tensors(*tensors: TensorType) -> tuple[TensorType, ...]:
    shape = broadcast((), *(x.shape for x in tensors))
    return tuple(_view_of(x, expand(x, shape)) for x in tensors)


@rule(aliases=True, places=True, rare=True)
def meshgrid(*tensors: Tensors, indexing: Literal["ij", "xy"] | None = None) -> tuple[TensorType, ...]:
    vectors = _unpacked(tensors)
    require(bool(vectors), "{op} needs at least one tensor")
    for x in vectors:
        needs_rank(x, 0, 1, name="tensors")
        for what, a, b in (("dtype", vectors[0].dtype, x.dtype), ("device", vectors[0].device, x.device)):
            require(a == b, "{op} needs one {}, got {} and {}", what, a, b)
    order = list(range(len(vectors)))
    if indexing == "xy":
        order[:2] = order[1::-1]
    shape = tuple(vectors[i].numel() for i in order)

    def grid(x: TensorType, dim: int) -> TensorType:
        strides, known, _ = layout_of(with_rank_at_least(x, 1))
        return replace(
            x, shape=shape, layout=Layout(tuple(strides[0] * (i == dim) for i in range(len(shape))), known)
        )

    return tuple(map(grid, vectors, order, strict=False))


@rule(aliases=True)
def cartesian_prod(*tensors: TensorType) -> TensorType:
    for x in tensors:
        needs_rank(x, 1, name="tensors")
    grid, *others = meshgrid(tensors)
    if not others:
        return tensors[0]
    values = None if all(x.values is None for x in tensors) else ANY_VALUES
    return TensorType((grid.numel(), len(tensors)), grid.dtype, values=values)


@rule(places=True)
def combinations(input: TensorType, r: int = 2, with_replacement: bool = False) -> TensorType:
    needs_rank(input, 1)
    at_least(0, "r", r)
    if not r:
        return TensorType((0,), input.dtype, device=input.device)
    steps = range(r) if with_replacement else range(0, -r, -1)
    count = product(input.shape[0] + step for step in steps) // factorial(r)
    return replace(picked_from(input, (count, r)), device=input.device, requires_grad=input.requires_grad)


@rule("Tensor.repeat", rare=True)
def repeat(input: TensorType, *repeats: Ints) -> TensorType:
    counts = spread(repeats)
    require(len(counts) >= input.ndim, "{op} needs a count for each axis of {}, got {}", input.shape, counts)
    shape = with_rank(input.shape, len(counts))
    result = tuple(size * count for size, count in zip(shape, counts, strict=True))
    at_least(0, "each size", *result)
    return TensorType(result, input.dtype, values=input.values)


@rule(rare=True)
def tile(input: TensorType, dims: Sequence[Int]) -> TensorType:
    return repeat(input, with_rank(tuple(dims), input.ndim))


@rule("Tensor.tile", rare=True)
def tile_method(input: TensorType, *dims: Ints) -> TensorType:
    return tile(input, spread(dims))


@rule("Tensor.sum_to_size", is_view=always)
def sum_to_size(input: TensorType, *size: Ints) -> TensorType:
    shape = spread(size)
    mismatch = ("{op} needs a size that broadcasts to {}, got {}", input.shape, shape)
    require(len(shape) <= input.ndim, *mismatch)
    for new, old in zip(reversed(shape), reversed(input.shape), strict=False):
        require(either(new == old, new == 1), *mismatch)
    # With nothing to sum it is the input itself, and integers stay as narrow as they are.
    is_itself = bool(shape) and equal_shapes(shape, input.shape)
    is_narrow = category(input.dtype) < 2 and input.dtype != "int64"
    if is_itself is True or (is_narrow and branch(is_itself)):
        return input
    return result_of([input], shape, "int64" if is_narrow else input.dtype)
