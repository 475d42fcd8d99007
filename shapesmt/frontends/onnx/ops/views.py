"""Ops that rearrange or repeat the elements of one tensor."""

from collections.abc import Sequence

import numpy as np

from shapesmt.frontends.onnx.arguments import axes_in, axis_in, given_axes, needs_rank, needs_rank_from
from shapesmt.frontends.onnx.contents import any_size, as_torch, integers, is_input, scalar
from shapesmt.frontends.onnx.leniency import is_empty
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like, moved
from shapesmt.rules.arguments import at_least
from shapesmt.rules.broadcasting import broadcast
from shapesmt.rules.families.views import resolved
from shapesmt.spec.tensor import Shape
from shapesmt.spec.tracing import branch, may_fail_if, require, simplified
from shapesmt.terms import Int, both, maximum, product, same, select

_RESHAPED, _EXPANDED, _REPEATED = as_torch("reshape"), as_torch("expand"), as_torch("repeat")


def reshaped(x: Tensor, shape: Sequence[Int]) -> Tensor:
    if x.items is not None and all(type(size) is int for size in shape):
        return Tensor(shape, x.dtype, x.items)
    return moved(x, shape, None, _RESHAPED)


@op("Reshape")
def reshape(x: Tensor, target: Tensor, *, allowzero: int = 0) -> Tensor:
    if is_input(target) and target.ndim == 1 and isinstance(rank := target.shape[0], int) and rank <= 64:
        may_fail_if(True, "the shape for {op} is an input's data, and may not fit")
        return like(x, [any_size() for _ in range(rank)])
    sizes = integers(target, "shape")
    if not allowzero:
        sizes = tuple([_copied(size, i, x.shape) for i, size in enumerate(sizes)])
    elif (guess := _beside_zeros(sizes, x)) is not None:
        return reshaped(x, guess)
    return reshaped(x, resolved(sizes, x.numel(), x.shape))


def _beside_zeros(sizes: Shape, x: Tensor) -> Shape | None:
    """With `allowzero`, onnxruntime infers a -1 beside a 0 from the sizes that are not 0."""
    given = [size for size in sizes if not same(size, -1)]
    if len(given) != len(sizes) - 1 or not branch(is_empty(*given)):
        return None
    at_least(0, "each size", *given)
    count, rest = (product(maximum(size, 1) for size in shape) for shape in (x.shape, given))
    require(both(is_empty(*x.shape), count % rest == 0), "{op} cannot turn {} into {}", x.shape, sizes)
    return tuple(count // rest if same(size, -1) else size for size in sizes)


def _copied(size: Int, i: int, source: Shape) -> Int:
    """A 0 stands for the input's size on that axis."""
    if i >= len(source):
        require(simplified(size != 0), "{op} is given a 0 for axis {}, which {} does not have", i, source)
        return size
    return size if same(size, source[i]) else select(simplified(size == 0), source[i], size)


@op("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.ndim else axis_in(axis, x.ndim)
    return reshaped(x, (product(x.shape[:axis]), product(x.shape[axis:])))


@op("Squeeze")
def squeeze(x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] | None = None) -> Tensor:
    axes = given_axes(given, axes)
    if not axes:
        return reshaped(x, [size for size in x.shape if not branch(size == 1)])
    dropped = {axis_in(axis, x.ndim) for axis in axes}
    for i in sorted(dropped):
        require(x.shape[i] == 1, "{op} cannot drop axis {} of {}, whose size is not 1", i, x.shape)
    return reshaped(x, [size for i, size in enumerate(x.shape) if i not in dropped])


@op("Unsqueeze")
def unsqueeze(x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] | None = None) -> Tensor:
    axes, shape = given_axes(given, axes, or_scalar=True) or (), list(x.shape)
    for axis in sorted(axes_in(axes, x.ndim + len(axes))):
        shape.insert(axis, 1)
    return reshaped(x, shape)


@op("Transpose")
def transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    order = list(range(x.ndim))[::-1] if perm is None else list(perm)
    require(sorted(order) == list(range(x.ndim)), "{op} cannot order the axes of {} as {}", x.shape, order)
    return moved(x, [x.shape[i] for i in order], lambda a: a.transpose(order), as_torch("permute", order))


@op("Expand")
def expand(x: Tensor, target: Tensor) -> Tensor:
    sizes = integers(target, "shape", or_scalar=True)
    for size in sizes:
        require(simplified(size >= 0), "{op} is given the negative size {}", size)
    shape = broadcast(x.shape, sizes)
    return moved(x, shape, lambda a: np.broadcast_to(a, shape), _EXPANDED)


@op("Tile")
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    counts = integers(repeats, "list of repeats")
    require(len(counts) == x.ndim, "{op} needs a count for each axis of {}, got {}", x.shape, counts)
    at_least(0, "each count", *counts)
    shape = [size * count for size, count in zip(x.shape, counts, strict=True)]
    is_known = all(type(count) is int for count in counts)
    return moved(x, shape, (lambda a: np.tile(a, counts)) if is_known else None, _REPEATED)


@op("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int) -> Tensor:
    needs_rank(x, 4)
    at_least(1, "the block size", blocksize)
    batch, channels, height, width = x.shape
    area = blocksize**2
    require(channels % area == 0, "{op} needs the {} channels to be a multiple of {}", channels, area)
    return like(x, (batch, channels // area, height * blocksize, width * blocksize))


@op("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int) -> Tensor:
    needs_rank(x, 4)
    at_least(1, "the block size", blocksize)
    batch, channels, height, width = x.shape
    for size in (height, width):
        require(size % blocksize == 0, "{op} needs the size {} to be a multiple of {}", size, blocksize)
    return like(x, (batch, channels * blocksize**2, height // blocksize, width // blocksize))


@op("Trilu")
def trilu(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    needs_rank_from(x, 2)
    if k is not None:
        needs_rank(k, 0, 1, name="k")
        require(k.numel() == 1, "{op} needs one element as its k, got shape {}", k.shape)
        if k.items is None:
            return like(x)
    return Tensor(x.shape, x.dtype, holds=as_torch("triu" if upper else "tril", scalar(k, "k") if k else 0))
