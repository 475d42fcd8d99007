"""Scattering by index tensors and masks."""

from dataclasses import replace
from typing import Literal

from shapesmt.rules.arguments import (
    axis,
    needs_dtype,
    needs_rank,
    real_axis,
    storable,
    with_size,
    without_axis,
)
from shapesmt.rules.broadcasting import Operand, broadcast
from shapesmt.rules.elements import is_free, mixed_values
from shapesmt.rules.families.data_dependent import count_in
from shapesmt.rules.families.gathers import axis_size, check_elementwise_index, needs_index_dtype
from shapesmt.rules.indices import check_indices
from shapesmt.rules.layouts import pointwise_result
from shapesmt.rules.mutation import always, in_place, written
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.dtypes import COMPLEX, DTYPES, FLOATS, HALVES, INEXACT, NUMBERS, REALS
from shapesmt.spec.tensor import ANY_VALUES, TensorType, equal_shapes
from shapesmt.spec.tracing import fail, may_fail_if, require, unknown, unknown_if
from shapesmt.terms import Int, all_of, either, negate, product

_Legacy = Literal["add", "multiply"]
_REDUCIBLE = {"sum": DTYPES, "prod": DTYPES, "mean": NUMBERS} | dict.fromkeys(
    ("amax", "amin", "max", "min"), ("bool", *REALS)
)


def _needs_source_dtype(x: TensorType, source: TensorType) -> None:
    require(source.dtype == x.dtype, "{op} cannot put {} values in {}", source.dtype, x.dtype)


def _check_scatter(x: TensorType, dim: int, index: TensorType, src: TensorType) -> None:
    _needs_source_dtype(x, src)
    sizes, wanted = src.shape or (1,), index.shape or (1,)
    fits = len(sizes) == len(wanted) and all_of(a <= b for a, b in zip(wanted, sizes, strict=True))
    too_small = "{op} needs a source that covers the index, got {} for {}"
    require(either(fits, index.numel() == 0), too_small, src.shape, index.shape)
    check_elementwise_index(x, axis(dim, x.ndim), index)


@rule()
def scatter(input: TensorType, dim: int, index: TensorType, src: TensorType) -> TensorType:
    _check_scatter(input, dim, index, src)
    return TensorType(input.shape, input.dtype, values=mixed_values(input, src))


@rule("scatter")
def scatter_value(input: TensorType, dim: int, index: TensorType, value: Scalar | complex) -> TensorType:
    check_elementwise_index(input, axis(dim, input.ndim), index)
    storable(value, input.dtype, unless=index.numel() == 0)
    return TensorType(input.shape, input.dtype, values=mixed_values(input, value))


@rule("scatter")
def combine(
    input: TensorType, dim: int, index: TensorType, src: TensorType, *, reduce: _Legacy
) -> TensorType:
    return scatter_add(input, dim, index, src)


@rule("scatter")
def combine_value(
    input: TensorType, dim: int, index: TensorType, value: Scalar | complex, *, reduce: _Legacy
) -> TensorType:
    return replace(scatter_value(input, dim, index, value), values=ANY_VALUES)


@rule()
def scatter_add(input: TensorType, dim: int, index: TensorType, src: TensorType) -> TensorType:
    _check_scatter(input, dim, index, src)
    return TensorType(input.shape, input.dtype)


@rule()
def scatter_reduce(
    input: TensorType,
    dim: int,
    index: TensorType,
    src: TensorType,
    reduce: Literal["sum", "prod", "mean", "amax", "amin", "max", "min"],
    *,
    include_self: bool = True,
) -> TensorType:
    needs_dtype(input.dtype, _REDUCIBLE[reduce])
    return scatter_add(input, dim, index, src)


def _check_slices(x: TensorType, dim: int, index: TensorType, source: TensorType) -> None:
    """`source` holds one slice of `x` for each index."""
    needs_rank(index, 0, 1, name="an index")
    _needs_source_dtype(x, source)
    count = index.numel()
    fits = source.ndim == x.ndim and equal_shapes(without_axis(source.shape, dim), without_axis(x.shape, dim))
    require(fits, "{op} along axis {} cannot use a source of shape {} on {}", dim, source.shape, x.shape)
    require(
        axis_size(source, dim) == count,
        "{op} needs a source with {} slices on axis {}, got {}",
        count,
        dim,
        source.shape,
    )


def _slice_size(x: TensorType, dim: int) -> Int:
    return product(without_axis(x.shape, dim))


@rule()
def index_add(
    input: TensorType, dim: int, index: TensorType, source: TensorType, *, alpha: Scalar | complex = 1
) -> TensorType:
    dim = axis(dim, input.ndim)
    needs_index_dtype(index)
    _check_slices(input, dim, index, source)
    unused = input.ndim > 1 and input.numel() == 0
    check_indices(index, axis_size(input, dim), unused=unused)
    storable(alpha, input.dtype, unless=input.ndim > 1 and either(unused, index.numel() == 0))
    return TensorType(input.shape, input.dtype)


@rule()
def index_reduce(
    input: TensorType,
    dim: int,
    index: TensorType,
    source: TensorType,
    reduce: Literal["prod", "mean", "amax", "amin"],
    *,
    include_self: bool = True,
) -> TensorType:
    needs_dtype(input.dtype, REALS, unsure=DTYPES)
    dim = axis(dim, input.ndim)
    needs_index_dtype(index)
    _check_slices(input, dim, index, source)
    check_indices(index, axis_size(input, dim))
    if input.dtype in HALVES and reduce == "prod" and input.ndim > 1:
        is_uniform = source.layout is not None or _slice_size(input, dim) == 1
        may_fail_if(is_uniform, "{op} fails in half precision if a slice repeats one element")
    return TensorType(input.shape, input.dtype)


@rule()
def index_copy(input: TensorType, dim: int, index: TensorType, source: TensorType) -> TensorType:
    dim = axis(dim, input.ndim)
    needs_index_dtype(index, ("int64",))
    target, slices = (x if x.ndim else replace(x, shape=(1,), layout=None) for x in (input, source))
    _check_slices(target, dim, index, slices)
    check_indices(index, target.shape[dim], unused=_slice_size(target, dim) == 0)
    return TensorType(input.shape, input.dtype, values=mixed_values(input, source))


@rule(cpu_scalars=True)
def index_fill(input: TensorType, dim: int, index: TensorType, value: Operand) -> TensorType:
    dim = axis(dim, input.ndim)
    needs_index_dtype(index, ("int64",))
    needs_rank(index, 0, 1, name="an index")
    if isinstance(value, TensorType):
        needs_rank(value, 0, name="a value")
        may_fail_if(
            value.requires_grad and input.dtype not in INEXACT,
            "{op} puts a value that requires grad in integers",
        )
    else:
        storable(value, input.dtype)
    is_complex = value.dtype in COMPLEX if isinstance(value, TensorType) else isinstance(value, complex)
    require(not is_complex or input.dtype in COMPLEX, "{op} cannot put a complex value in {}", input.dtype)
    check_indices(index, axis_size(input, dim), wraps=True, unused=_slice_size(input, dim) == 0)
    return replace(pointwise_result([input], input.shape, input.dtype), values=mixed_values(input, value))


@rule("Tensor.index_fill_", is_view=always, cpu_scalars=True)
def index_fill_in_place(input: TensorType, dim: int, index: TensorType, value: Operand) -> TensorType:
    return written(input, index_fill(input, dim, index, value), allows_overlap=True)


@rule()
def put(input: TensorType, index: TensorType, source: TensorType, accumulate: bool = False) -> TensorType:
    needs_index_dtype(index, ("int64",))
    _needs_source_dtype(input, source)
    require(
        source.numel() == index.numel(),
        "{op} needs one value for each index, got {} for {}",
        source.shape,
        index.shape,
    )
    check_indices(index, input.numel(), wraps=True)
    result = pointwise_result([input], input.shape, input.dtype)
    return replace(result, values=ANY_VALUES if accumulate else mixed_values(input, source))


@rule()
def masked_scatter(input: TensorType, mask: TensorType, source: TensorType) -> TensorType:
    shape = broadcast(input.shape, mask.shape)
    require(mask.dtype == "bool", "{op} needs a bool mask, got {}", mask.dtype)
    _needs_source_dtype(input, source)
    # The caller's own mask is taken to suit the source, as its indices are to suit an axis.
    if mask.values is not None:
        count = count_in(mask, shape)
        require(count <= source.numel(), "{op} needs {} values for its mask, got {}", count, source.shape)
    return TensorType(shape, input.dtype, values=mixed_values(input, source))


in_place("scatter scatter_add scatter_reduce index_add index_reduce index_copy put masked_scatter")


@rule("segment_reduce aten._segment_reduce")
def segment_reduce(
    data: TensorType,
    reduce: Literal["sum", "prod", "mean", "amax", "amin", "max", "min"],
    *,
    lengths: TensorType | None = None,
    indices: TensorType | None = None,
    offsets: TensorType | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: Scalar | None = None,
) -> TensorType:
    segments = offsets or lengths
    if segments is None or indices is not None:
        fail("{op} needs lengths or offsets, and takes no indices")
    dim = real_axis(data, axis)
    require(
        segments.ndim == dim + 1,
        "{op} along axis {} needs segments of rank {}, got {}",
        dim,
        dim + 1,
        segments.shape,
    )
    is_odd = either(segments.numel() == 0, negate(equal_shapes(segments.shape[:-1], data.shape[:dim])))
    unknown_if(is_odd, "{op} has no rule for segments that are empty or do not match the leading axes")
    unknown_if(segments.layout is not None and segments.ndim > 1, "{op} misreads segments that are a view")
    needs_index_dtype(segments)
    needs_dtype(data.dtype, FLOATS)
    if not is_free(segments):
        unknown("the segments of {op} are computed, and may not cover the axis")
    return TensorType(with_size(data.shape, dim, segments.shape[-1] - (offsets is not None)), data.dtype)
