"""Writing with `x[...] = v`, and the ops that take a list of indices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shapesmt.rules.arguments import storable
from shapesmt.rules.broadcasting import Operand, broadcast, broadcast_into
from shapesmt.rules.elements import mixed_values
from shapesmt.rules.families.subscripts import Lookup, axes_used, looked_up, without_lookups
from shapesmt.rules.layouts import layout_of, opaque, pointwise_result
from shapesmt.rules.mutation import always, needs_unexpanded, written
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.devices import CPU
from shapesmt.spec.dtypes import HALVES
from shapesmt.spec.tensor import ANY_VALUES, TensorType
from shapesmt.spec.tracing import fail, require, unknown, unknown_if
from shapesmt.terms import (
    Bool,
    all_of,
    both,
    either,
    negate,
    total,
)


def _fills_mask(lookups: Sequence[Lookup], value: TensorType) -> Bool:
    """Where torch hands a write over to masked_fill, which takes one value of any rank and dtype."""
    return len(lookups) == 1 and lookups[0].is_mask and value.device == CPU and value.numel() == 1


def _check_put(
    part: TensorType, lookups: Sequence[Lookup], value: TensorType, *, accumulate: bool = False
) -> None:
    fills = not accumulate and _fills_mask(lookups, value)
    require(either(negate(fills), lookups[0].by.dtype == "bool"), "{op} needs a bool mask to fill, got uint8")
    broadcast_into(value.shape, part.shape, "values", unless=fills)
    require(
        either(value.dtype == part.dtype, fills), "{op} cannot put {} values in {}", value.dtype, part.dtype
    )


def _without_leading_ones(value: TensorType, rank: int) -> TensorType:
    extra = max(value.ndim - rank, 0)
    are_ones = all_of(size == 1 for size in value.shape[:extra])
    require(are_ones, "{op} cannot write values of shape {} to {} axes", value.shape, rank)
    return replace(value, shape=value.shape[extra:], layout=None)


def _has_gaps(x: TensorType) -> Bool:
    """Where the elements are known to lie apart. torch does not look for overlaps with such a tensor."""
    strides, known, _ = layout_of(x)
    span = total((size - 1) * stride for size, stride in zip(x.shape, strides, strict=True)) + 1
    return x.layout is not None and both(known, span > x.numel())


@rule("Tensor.__setitem__", is_view=always, places=True)
def setitem(input: TensorType, index: Any, value: Operand, /) -> TensorType:
    if isinstance(value, TensorType):
        source = value
    else:
        source = TensorType((), input.dtype)
        if input.dtype not in HALVES:  # those round to infinity
            storable(value, input.dtype)
    if index is False:
        return input
    part, lookups = without_lookups(input, None if index is True else index)
    if lookups:
        for x in [lookup.by for lookup in lookups if lookup.by.device != CPU] + [source] * bool(source.ndim):
            is_fine = either(x.device == input.device, x is source and _fills_mask(lookups, source))
            require(is_fine, "{op} needs its tensors on one device, got {} and {}", input.device, x.device)
        part = looked_up(part, lookups)
        _check_put(part, lookups, _without_leading_ones(source, part.ndim))
        checks_sources: Bool = True
    else:
        broadcast_into(_without_leading_ones(source, part.ndim).shape, part.shape, "values")
        needs_unexpanded(part)
        checks_sources = bool(source.ndim) and negate(either(part.numel() <= 1, _has_gaps(part)))
    result = replace(input, values=mixed_values(input, value))
    return written(input, result, allows_overlap=True, checks_sources=checks_sources)


def _lookups_of(x: TensorType, indices: Sequence[TensorType | None]) -> list[Lookup]:
    dim, lookups = 0, []
    for index in indices:
        if index is not None:
            lookups.append(Lookup(dim, index))
            if lookups[-1].is_mask and not index.ndim:
                unknown("{op} has no rule for a 0-dim mask")
        dim += 1 if index is None else axes_used(lookups[-1])
    require(dim <= x.ndim, "too many indices for a tensor of shape {}", x.shape)
    if not lookups:
        unknown("{op} has no rule for an empty list of indices")
    return lookups


def _put(
    x: TensorType, indices: Sequence[TensorType | None], values: TensorType, accumulate: bool
) -> TensorType:
    lookups = _lookups_of(x, indices)
    _check_put(looked_up(x, lookups), lookups, values, accumulate=accumulate)
    result = pointwise_result([x], x.shape, x.dtype)
    return replace(result, values=ANY_VALUES if accumulate else mixed_values(x, values))


@rule(on_host=("indices",), cpu_scalars=True)
def index_put(
    input: TensorType, indices: Sequence[TensorType], values: TensorType, accumulate: bool = False
) -> TensorType:
    return _put(input, indices, values, accumulate)


@rule("index_put_", is_view=always, on_host=("indices",), cpu_scalars=True)
def index_put_in_place(
    input: TensorType, indices: Sequence[TensorType], values: TensorType, accumulate: bool = False
) -> TensorType:
    return written(input, _put(input, indices, values, accumulate), allows_overlap=True)


@rule("aten.index", on_host=("indices",))
def look_up(input: TensorType, indices: Sequence[TensorType | None]) -> TensorType:
    return looked_up(input, _lookups_of(input, indices))


@rule("aten.index_put", on_host=("indices",), cpu_scalars=True)
def put_with_gaps(
    input: TensorType, indices: Sequence[TensorType | None], values: TensorType, accumulate: bool = False
) -> TensorType:
    return _put(input, indices, values, accumulate)


@rule("aten.index_put_", is_view=always, on_host=("indices",), cpu_scalars=True)
def put_with_gaps_in_place(
    input: TensorType, indices: Sequence[TensorType | None], values: TensorType, accumulate: bool = False
) -> TensorType:
    return written(input, _put(input, indices, values, accumulate), allows_overlap=True)


def _clamped(x: TensorType, indices: Sequence[TensorType | None]) -> list[TensorType | None]:
    """The masked ops clamp each index to its axis, so any value will do."""
    unknown_if(x.numel() == 0, "{op} has no rule for an empty input")
    for index in indices:
        if index is not None and index.dtype not in ("int32", "int64"):
            fail("{op} needs int64 or int32 indices, got {}", index.dtype)
    return [index and replace(index, values=None) for index in indices]


@rule("aten._unsafe_masked_index")
def masked_index(
    input: TensorType, mask: TensorType, indices: Sequence[TensorType | None], fill: Scalar | complex
) -> TensorType:
    picked = looked_up(input, _lookups_of(input, _clamped(input, indices)))
    storable(fill, input.dtype)
    return opaque(broadcast(picked.shape, mask.shape), input.dtype)


@rule("aten._unsafe_masked_index_put_accumulate")
def masked_index_put(
    input: TensorType, mask: TensorType, indices: Sequence[TensorType | None], values: TensorType
) -> TensorType:
    clamped = _clamped(input, indices)
    return _put(
        input, clamped, TensorType(broadcast(values.shape, mask.shape), values.dtype), accumulate=True
    )
