"""Searching for values, and converting positions."""

from dataclasses import replace
from typing import Literal

from shapesmt.rules.arguments import Ints, at_least, listed, needs_dtype, needs_rank, needs_shape, storable
from shapesmt.rules.broadcasting import result_dtype
from shapesmt.rules.families.gathers import as_flat_view
from shapesmt.rules.indices import check_indices
from shapesmt.rules.layouts import opaque, spans
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.dtypes import INTEGERS, REALS
from shapesmt.spec.tensor import TensorType, Values, equal_shapes
from shapesmt.spec.tracing import require
from shapesmt.terms import either, product


@rule()
def searchsorted(
    sorted_sequence: TensorType,
    input: TensorType,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: TensorType | None = None,
) -> TensorType:
    edges, shape = sorted_sequence.shape, input.shape
    require(not (right and side == "left"), "{op} cannot take both right=True and side='left'")
    require(bool(edges), "{op} cannot search a 0-dim tensor")
    fits = len(edges) == 1 or equal_shapes(edges[:-1], shape[:-1])
    require(fits, "{op} needs equal sizes before the last axis, got {} and {}", edges, shape)
    if sorter is not None:
        needs_shape(sorter, edges, "a sorter")
        require(sorter.dtype == "int64", "{op} needs a sorter of int64, got {}", sorter.dtype)
        check_indices(sorter, edges[-1])
    needs_dtype(result_dtype([sorted_sequence, input]), REALS)
    return TensorType(shape, "int32" if out_int32 else "int64", values=Values(0, edges[-1], attained=False))


def _as_tensor(value: Scalar | complex) -> TensorType:
    return TensorType((), result_dtype([value]))


@rule("searchsorted")
def search_value(
    sorted_sequence: TensorType,
    self: Scalar | complex,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: TensorType | None = None,
) -> TensorType:
    return searchsorted(
        sorted_sequence, _as_tensor(self), out_int32=out_int32, right=right, side=side, sorter=sorter
    )


@rule()
def bucketize(
    input: TensorType, boundaries: TensorType, *, out_int32: bool = False, right: bool = False
) -> TensorType:
    needs_rank(boundaries, 1, name="boundaries")
    return searchsorted(boundaries, input, out_int32=out_int32)


@rule("bucketize")
def bucketize_value(
    self: Scalar | complex, boundaries: TensorType, *, out_int32: bool = False, right: bool = False
) -> TensorType:
    return bucketize(_as_tensor(self), boundaries, out_int32=out_int32)


@rule()
def isin(
    elements: TensorType, test_elements: TensorType, *, assume_unique: bool = False, invert: bool = False
) -> TensorType:
    for x in (elements, test_elements):
        require(x.dtype in REALS, "{op} does not support {}", x.dtype)
    as_flat_view(test_elements)
    return TensorType(elements.shape, "bool")


@rule("isin")
def is_value(
    elements: TensorType, test_element: Scalar, *, assume_unique: bool = False, invert: bool = False
) -> TensorType:
    return isin(elements, _as_tensor(test_element))


@rule("isin")
def value_is_in(
    element: Scalar, test_elements: TensorType, *, assume_unique: bool = False, invert: bool = False
) -> TensorType:
    return isin(_as_tensor(element), test_elements)


@rule()
def unravel_index(indices: TensorType, shape: Ints) -> tuple[TensorType, ...]:
    sizes = listed(shape)
    require(indices.dtype in INTEGERS, "{op} needs integer indices, got {}", indices.dtype)
    at_least(0, "each size", *sizes)
    for span in spans(sizes)[1:]:
        if isinstance(span, int):  # any real size fits
            storable(span, "int64")
    require(
        either(product(sizes) != 0, indices.numel() == 0),
        "{op} has no positions in the empty shape {}",
        sizes,
    )
    return tuple(
        replace(opaque(indices.shape, "int64"), values=Values(0, n - 1, attained=False)) for n in sizes
    )
