"""Joining and stacking."""

from collections.abc import Sequence
from dataclasses import replace

from shapesmt.rules.arguments import at_least, axis, real_axis, with_size
from shapesmt.rules.families.stretching import with_rank_at_least
from shapesmt.rules.formats import shared_format
from shapesmt.rules.layouts import packed, viewed_exactly
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import QUANTIZED, RARE, promote_all
from shapesmt.spec.tensor import ANY_VALUES, Layout, Shape, TensorType, equal_shapes
from shapesmt.spec.tracing import branch, require, unknown
from shapesmt.terms import ceildiv, product, total


def _joined(tensors: Sequence[TensorType], shape: Shape, layout: Layout | None) -> TensorType:
    dtypes = {x.dtype for x in tensors}
    if dtypes.intersection(RARE if len(dtypes) > 1 else QUANTIZED):
        unknown(f"{{op}} has no rule for {' with '.join(sorted(dtypes))}")
    values = None if all(x.values is None for x in tensors) else ANY_VALUES
    return TensorType(shape, promote_all(x.dtype for x in tensors), layout, values)


@rule("cat concat concatenate", rare=True)
def cat(tensors: Sequence[TensorType], dim: int = 0) -> TensorType:
    require(bool(tensors), "{op} needs at least one tensor")
    require(all(x.ndim for x in tensors), "{op} cannot join 0-dim tensors")
    rank = max(x.ndim for x in tensors)
    # torch skips a tensor of shape [0], whatever the rank of the others.
    parts = [
        x for x in tensors if x.ndim != 1 or (rank == 1 and dim in (0, -1)) or not branch(x.shape[0] == 0)
    ]
    if not parts:
        return _joined(tensors, (0,), None)
    first = parts[0]
    dim = axis(dim, first.ndim)
    for other in parts[1:]:
        require(other.ndim == first.ndim, "{op} needs equal ranks, got {} and {}", first.shape, other.shape)
        for i, (a, b) in enumerate(zip(first.shape, other.shape, strict=True)):
            require(i == dim or a == b, "{op} needs equal sizes on axis {}, got {} and {}", str(i), a, b)
    shape = with_size(first.shape, dim, total(x.shape[dim] for x in parts))
    return _joined(tensors, shape, shared_format(tensors, shape))


@rule(rare=True)
def stack(tensors: Sequence[TensorType], dim: int = 0) -> TensorType:
    require(bool(tensors), "{op} needs at least one tensor")
    old, count = tensors[0].shape, len(tensors)
    for other in tensors[1:]:
        require(equal_shapes(old, other.shape), "{op} needs equal shapes, got {} and {}", old, other.shape)
    dim = axis(dim, len(old) + 1)
    shape = (*old[:dim], count, *old[dim:])
    if dim == len(old):
        # A new last axis has stride 1, so only a tensor of one channel can pass for channels-last.
        is_plain = len(old) not in (3, 4) or (old[1] != 1) is True or any(x.layout is None for x in tensors)
        return _joined(tensors, shape, None if is_plain else packed(shape))
    # torch joins along the next axis, and then splits that in two.
    merged = with_size(old, dim, count * old[dim])
    if layout := shared_format(tensors, merged):
        steps = layout.strides
        cases = viewed_exactly(TensorType(merged, tensors[0].dtype, layout), shape, may_copy=False)
        layout = Layout((*steps[:dim], steps[dim] * old[dim], *steps[dim:]), layout.known, cases)
    return _joined(tensors, shape, layout)


@rule(rare=True)
def hstack(tensors: Sequence[TensorType]) -> TensorType:
    parts = [with_rank_at_least(x, 1) for x in tensors]
    return cat(parts, 1 if parts and parts[0].ndim > 1 else 0)


@rule("vstack row_stack", rare=True)
def vstack(tensors: Sequence[TensorType]) -> TensorType:
    return cat([with_rank_at_least(x, 2) for x in tensors])


@rule(rare=True)
def dstack(tensors: Sequence[TensorType]) -> TensorType:
    return cat([with_rank_at_least(x, 3) for x in tensors], 2)


@rule(rare=True)
def column_stack(tensors: Sequence[TensorType]) -> TensorType:
    return hstack([x if x.ndim > 1 else replace(x, shape=(x.numel(), 1), layout=None) for x in tensors])


@rule("aten._chunk_cat")
def chunk_cat(tensors: Sequence[TensorType], dim: int, num_chunks: int) -> TensorType:
    at_least(1, "the number of chunks", num_chunks)
    require(bool(tensors), "{op} needs at least one tensor")
    first = tensors[0]
    require(dim >= 0 or all(x.ndim == first.ndim for x in tensors), "{op} needs equal ranks for dim={}", dim)
    for x in tensors:
        dim = real_axis(x, dim)
        require(x.dtype == first.dtype, "{op} needs one dtype, got {} and {}", first.dtype, x.dtype)
        require(x.numel() != 0, "{op} cannot take the empty tensor {}", x.shape)
        leading = equal_shapes(x.shape[:dim], first.shape[:dim])
        require(leading, "{op} needs equal sizes before axis {}, got {} and {}", dim, first.shape, x.shape)
    length = total(ceildiv(x.shape[dim], num_chunks) * product(x.shape[dim + 1 :]) for x in tensors)
    shape = (*first.shape[:dim], num_chunks, length)
    is_plain = len(shape) not in (4, 5) or all(x.layout is None for x in tensors)
    return TensorType(shape, first.dtype, None if is_plain else packed(shape, known=False))
