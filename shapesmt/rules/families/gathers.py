"""Gathering by index tensors, and embeddings."""

from dataclasses import replace
from typing import Any, Literal

from shapesmt.rules.arguments import (
    axis,
    kernel_needs,
    needs_rank,
    needs_shape,
    real_axis,
    same_dtype,
    with_size,
)
from shapesmt.rules.broadcasting import broadcast
from shapesmt.rules.elements import picked_from
from shapesmt.rules.indices import check_indices
from shapesmt.rules.layouts import is_contiguous
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import FLOATS, INEXACT, promote
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import fail, may_fail_if, require, unknown, unknown_if
from shapesmt.terms import Bool, Int, all_of, either, negate, product, within

INDEX_DTYPES = ("int32", "int64")


def needs_index_dtype(index: TensorType, allowed: tuple[str, ...] = INDEX_DTYPES) -> None:
    require(index.dtype in allowed, "{op} needs indices of {}, got {}", " or ".join(allowed), index.dtype)


def axis_size(x: TensorType, dim: int) -> Int:
    """A 0-dim tensor counts as having one element on its axis."""
    return x.shape[dim] if x.ndim else 1


def as_flat_view(x: TensorType) -> TensorType:
    """For an op that flattens with `view`, and so fails on most tensors that are not contiguous."""
    may_fail_if(x.ndim > 1 and negate(is_contiguous(x)), "{op} may need its tensors to be contiguous")
    return TensorType((x.numel(),), x.dtype, values=x.values)


def check_elementwise_index(x: TensorType, dim: int, index: TensorType) -> None:
    """For gather and scatter, whose index names a position on `dim` for each of its own elements."""
    unused = index.numel() == 0
    sizes, wanted = x.shape or (1,), index.shape or (1,)
    require(either(index.dtype in INDEX_DTYPES, unused), "{op} needs integer indices, got {}", index.dtype)
    fits = len(sizes) == len(wanted) and all_of(wanted[i] <= n for i, n in enumerate(sizes) if i != dim)
    require(
        either(fits, unused),
        "{op} along axis {} cannot use an index of shape {} on {}",
        dim,
        index.shape,
        x.shape,
    )
    check_indices(index, sizes[dim])


@rule()
def index_select(input: TensorType, dim: int, index: TensorType) -> TensorType:
    dim = axis(dim, input.ndim)
    needs_rank(index, 0, 1, name="an index")
    needs_index_dtype(index)
    if not input.ndim:
        require(index.numel() == 1, "{op} of a 0-dim tensor needs one index, got {}", index.numel())
    check_indices(index, axis_size(input, dim))
    return picked_from(input, with_size(input.shape, dim, index.numel()) if input.ndim else ())


@rule()
def gather(input: TensorType, dim: int, index: TensorType, *, sparse_grad: bool = False) -> TensorType:
    check_elementwise_index(input, axis(dim, input.ndim), index)
    return picked_from(input, index.shape)


@rule()
def take(input: TensorType, index: TensorType) -> TensorType:
    needs_index_dtype(index, ("int64",))
    check_indices(index, input.numel(), wraps=True)
    return picked_from(input, index.shape)


@rule()
def take_along_dim(input: TensorType, indices: TensorType, dim: int | None = None) -> TensorType:
    if dim is None:
        flat = [as_flat_view(x) for x in (input, indices)]
        return gather(flat[0], 0, flat[1])
    needs_index_dtype(indices, ("int64",))
    require(input.ndim == indices.ndim, "{op} needs equal ranks, got {} and {}", input.shape, indices.shape)
    dim = real_axis(input, dim)
    shape = broadcast(with_size(input.shape, dim, indices.shape[dim]), indices.shape)
    # torch takes each index modulo the size.
    check_indices(indices, input.shape[dim], unused=product(shape) == 0, unread=True)
    return picked_from(input, shape)


def _needs_row(weight: TensorType, row: Int, *, unless: Bool = False) -> None:
    rows = weight.shape[0]
    require(either(within(row, -rows, rows - 1), unless), "{op} has no row {} in {}", row, weight.shape)


def _check_table(weight: TensorType, input: TensorType, max_norm: Number | None, norm_type: Any) -> None:
    needs_rank(weight, 2, name="a table")
    if max_norm is not None:  # or else torch ignores norm_type
        if not isinstance(norm_type, Number):
            unknown("{op} has a rule only for a norm_type that is a number")
        needs_index_dtype(input)
        kernel_needs(weight.dtype in INEXACT, "{op} cannot apply max_norm to {}", weight.dtype)
        unknown_if(weight.shape[1] == 0, "{op} has no rule for the norm of an empty row")


@rule()
def embedding(
    input: TensorType,
    weight: TensorType,
    padding_idx: Int | None = None,
    max_norm: Number | None = None,
    norm_type: Any = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> TensorType:
    _check_table(weight, input, max_norm, norm_type)
    if padding_idx is not None:
        _needs_row(weight, padding_idx, unless=padding_idx == 0)
    needs_index_dtype(input)
    check_indices(input, weight.shape[0])
    return picked_from(weight, (*input.shape, weight.shape[1]))


def _bag_count(input: TensorType, offsets: TensorType | None, include_last_offset: bool) -> Int:
    needs_rank(input, 1, 2)
    if input.ndim == 2:
        require(offsets is None, "{op} takes no offsets with a 2-dim input")
        require(input.shape[1] >= 1, "{op} needs bags of at least one index, got {}", input.shape)
        return input.shape[0]
    if offsets is None:
        fail("{op} needs offsets for a 1-dim input")
    needs_rank(offsets, 1, name="offsets")
    count = offsets.shape[0] - include_last_offset
    require(count >= 0, "{op} needs at least one offset with include_last_offset")
    unknown_if(count == 0, "{op} has no rule for offsets that make no bag")
    may_fail_if(
        offsets.values is not None, "the offsets of {op} are computed, and may not run from 0 to the end"
    )
    return count


@rule()
def embedding_bag(
    input: TensorType,
    weight: TensorType,
    offsets: TensorType | None = None,
    max_norm: Number | None = None,
    norm_type: Any = 2,
    scale_grad_by_freq: bool = False,
    mode: Literal["sum", "mean", "max"] = "mean",
    sparse: bool = False,
    per_sample_weights: TensorType | None = None,
    include_last_offset: bool = False,
    padding_idx: Int | None = None,
) -> TensorType:
    if weight.dtype == "int64" and input.dtype in FLOATS:
        unknown("{op} has no rule for its old order of arguments, with the table first")
    _check_table(weight, input, max_norm, norm_type)
    if padding_idx is not None:
        _needs_row(weight, padding_idx)
    count = _bag_count(input, offsets, include_last_offset)
    needs_index_dtype(replace(input, dtype=promote(input.dtype, (offsets or input).dtype)))
    require(weight.dtype in FLOATS, "{op} needs a table of floats, got {}", weight.dtype)
    require(
        mode != "max" or not (scale_grad_by_freq or sparse),
        "{op} in max mode takes neither scale_grad_by_freq nor sparse",
    )
    require(per_sample_weights is None or mode == "sum", "{op} takes per_sample_weights only in sum mode")
    needs_shape(per_sample_weights, input.shape, "per_sample_weights")
    same_dtype(weight, per_sample_weights)
    unknown_if(weight.shape[1] == 0, "{op} has no rule for a table of empty rows")
    check_indices(input, weight.shape[0])
    return TensorType((count, weight.shape[1]), weight.dtype)
