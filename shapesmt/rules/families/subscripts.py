"""Reading and writing with `x[...]`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

from shapesmt.errors import SpecError
from shapesmt.rules.arguments import storable
from shapesmt.rules.broadcasting import Operand, broadcast, broadcast_into
from shapesmt.rules.elements import integer_in, mixed_values, some_values
from shapesmt.rules.families.indexing import select_index, sliced
from shapesmt.rules.families.views import rearranged
from shapesmt.rules.indices import check_indices
from shapesmt.rules.layouts import layout_of, opaque, pointwise_result
from shapesmt.rules.masks import count_true
from shapesmt.rules.mutation import always, needs_unexpanded, written
from shapesmt.rules.registry import rule
from shapesmt.rules.signatures import describe
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.devices import CPU
from shapesmt.spec.dtypes import HALVES, INTEGERS
from shapesmt.spec.tensor import ANY_VALUES, Shape, TensorType, Values, equal_shapes
from shapesmt.spec.tracing import current, fail, require, unknown, unknown_if
from shapesmt.terms import (
    Bool,
    Formula,
    Int,
    Term,
    all_of,
    both,
    either,
    maximum,
    minimum,
    negate,
    product,
    select,
    total,
)

_MASKS = ("bool", "uint8")


class _Lookup(NamedTuple):
    """An index tensor and the first axis that it reads. A mask that is written out has a known count."""

    dim: int
    by: TensorType
    count_set: Int | None = None

    @property
    def is_mask(self) -> bool:
        return self.by.dtype in _MASKS


def _items(index: object) -> Sequence[Any]:
    """torch takes a short list for a tuple, if it holds something other than numbers."""
    if isinstance(index, list) and len(index) < 32 and not all(isinstance(i, Scalar) for i in index):
        return index
    return index if isinstance(index, tuple) else (index,)


def _is_position(item: object) -> bool:
    """A 0-dim integer tensor counts as a plain integer."""
    return isinstance(item, TensorType) and not item.ndim and item.dtype in INTEGERS and item.dtype != "uint8"


def _is_view(input: TensorType, index: object) -> bool:
    return isinstance(index, bool) or all(
        _is_position(item) or not isinstance(item, TensorType | list | tuple | bool | Formula)
        for item in _items(index)
    )


def _literal(item: Any) -> tuple[Shape, list[Any]]:
    """The shape and the numbers of a nested list."""
    if not isinstance(item, list | tuple):
        if not isinstance(item, int | Term | Formula):
            unknown(f"indexing by a list that holds {describe(item)} has no rule")
        return (), [item]
    rows = [_literal(row) for row in item]
    inner = rows[0][0] if rows else ()
    if any(shape != inner for shape, _ in rows):
        unknown("indexing by a ragged list has no rule")
    return (len(rows), *inner), [leaf for _, leaves in rows for leaf in leaves]


def _as_index(item: Any) -> Any:
    """Every item that picks elements becomes a _Lookup, whose axis is filled in later."""
    if isinstance(item, TensorType):
        return item if _is_position(item) else _Lookup(0, item)
    if isinstance(item, list | tuple | bool | Formula):
        shape, leaves = _literal(item)
        numbers = [select(leaf, 1, 0) if isinstance(leaf, bool | Formula) else leaf for leaf in leaves]
        if leaves and all(isinstance(leaf, bool | Formula) for leaf in leaves):
            return _Lookup(0, TensorType(shape, "bool"), total(numbers))
        values = Values(reduce(minimum, numbers), reduce(maximum, numbers)) if numbers else None
        return _Lookup(0, TensorType(shape, "int64", values=values))
    if item is None or item is Ellipsis or isinstance(item, int | Term | slice):
        return item
    raise SpecError(f"a tensor cannot be indexed by {describe(item)}")


def _axes_used(item: object) -> int:
    if isinstance(item, _Lookup) and item.is_mask:
        return item.by.ndim
    return int(item is not None and item is not Ellipsis)


def _slice_end(end: object) -> Int | None:
    if isinstance(end, TensorType) and end.dtype in ("bool", *INTEGERS):
        require(end.numel() == 1, "a slice needs tensors of one element, got {}", end.shape)
        return count_true(current(end)) if end.dtype == "bool" else integer_in(current(end))
    if isinstance(end, bool | Formula):
        return select(end, 1, 0)
    if not isinstance(end, int | Term | None):
        raise SpecError(f"a slice needs integers, not {describe(end)}")
    return end


def _without_lookups(x: TensorType, index: object) -> tuple[TensorType, list[_Lookup]]:
    """The view that the integers, slices and Nones leave, and the lookups to make in it."""
    items = [_as_index(item) for item in _items(index)]
    spare = x.ndim - sum(map(_axes_used, items))
    require(spare >= 0, "too many indices for a tensor of shape {}", x.shape)
    if sum(item is Ellipsis for item in items) > 1:
        unknown("an index with more than one `...` has no rule")
    dim, lookups = 0, []
    for item in items:
        if isinstance(item, _Lookup) and item.is_mask and not item.by.ndim:
            # True, False and a 0-dim mask add an axis, and then mask it.
            count = count_true(item.by) if item.count_set is None else item.count_set
            x = rearranged(x, [*range(dim), None, *range(dim, x.ndim)])
            item = _Lookup(dim, TensorType((count,), "int64", values=None))
        if item is None:
            x = rearranged(x, [*range(dim), None, *range(dim, x.ndim)])
        elif isinstance(item, slice):
            start, stop, step = map(_slice_end, (item.start, item.stop, item.step))
            x = sliced(x, dim, start, stop, 1 if step is None else step)
        elif isinstance(item, _Lookup):
            lookups.append(item._replace(dim=dim))
        elif item is not Ellipsis:
            if isinstance(item, TensorType):
                check_indices(item, x.shape[dim], wraps=True)
            x = select_index(x, dim, 0 if isinstance(item, TensorType) else item)
            continue
        dim += spare if item is Ellipsis else _axes_used(item) or 1
    return x, lookups


def _looked_up(x: TensorType, lookups: Sequence[_Lookup]) -> TensorType:
    """The broadcast index shape replaces adjacent indexed axes in place, and otherwise goes first."""
    shapes: list[Shape] = []
    used: list[int] = []
    for lookup in lookups:
        dim, index, count = lookup
        is_allowed = index.dtype in (*_MASKS, "int32", "int64")
        require(is_allowed, "an index tensor must be int64, int32 or bool, not {}", index.dtype)
        used += range(dim, dim + _axes_used(lookup))
        if lookup.is_mask:
            covered = x.shape[dim : dim + index.ndim]
            equal = equal_shapes(index.shape, covered)
            require(equal, "a mask of shape {} does not match the indexed axes {}", index.shape, covered)
        shapes.append((count_true(index) if count is None else count,) if lookup.is_mask else index.shape)
    picked = broadcast(*shapes)
    rest = tuple(size for i, size in enumerate(x.shape) if i not in used)
    at = used[0] if used[-1] - used[0] < len(used) else 0
    shape = rest[:at] + picked + rest[at:]
    indices = [lookup for lookup in lookups if not lookup.is_mask]
    for dim, index, _ in indices:
        check_indices(index, x.shape[dim], wraps=True, unused=product(picked) == 0, unread=product(rest) == 0)
    # The result copies the order in memory of the remaining axes, and of each index's own.
    is_plain = (len(rest) < 2 or _is_ordered(x)) and all(_is_ordered(lookup.by) for lookup in indices)
    return TensorType(shape, x.dtype) if is_plain else opaque(shape, x.dtype)


def _is_ordered(x: TensorType) -> bool:
    """Whether the axes plainly lie in memory in their own order."""
    return x.layout is None or x.ndim < 2


def _is_whole(item: object) -> bool:
    return isinstance(item, slice) and item.start is None and item.stop is None and item.step is None


@rule("Tensor.indexing", is_view=_is_view, on_host=("index",))
def getitem(input: TensorType, index: Any, /) -> TensorType:
    x, lookups = _without_lookups(input, index)
    if lookups:
        x = _looked_up(x, lookups)
    keeps_all = all(item is None or item is Ellipsis or _is_whole(item) for item in _items(index))
    return replace(x, values=input.values if keeps_all else some_values(input))


def _fills_mask(lookups: Sequence[_Lookup], value: TensorType) -> Bool:
    """Where torch hands a write over to masked_fill, which takes one value of any rank and dtype."""
    return len(lookups) == 1 and lookups[0].is_mask and value.device == CPU and value.numel() == 1


def _check_put(
    part: TensorType, lookups: Sequence[_Lookup], value: TensorType, *, accumulate: bool = False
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
    strides, known = layout_of(x)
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
    part, lookups = _without_lookups(input, None if index is True else index)
    if lookups:
        for x in [lookup.by for lookup in lookups if lookup.by.device != CPU] + [source] * bool(source.ndim):
            is_fine = either(x.device == input.device, x is source and _fills_mask(lookups, source))
            require(is_fine, "{op} needs its tensors on one device, got {} and {}", input.device, x.device)
        part = _looked_up(part, lookups)
        _check_put(part, lookups, _without_leading_ones(source, part.ndim))
        checks_sources: Bool = True
    else:
        broadcast_into(_without_leading_ones(source, part.ndim).shape, part.shape, "values")
        needs_unexpanded(part)
        checks_sources = bool(source.ndim) and negate(either(part.numel() <= 1, _has_gaps(part)))
    result = replace(input, values=mixed_values(input, value))
    return written(input, result, allows_overlap=True, checks_sources=checks_sources)


def _lookups_of(x: TensorType, indices: Sequence[TensorType | None]) -> list[_Lookup]:
    dim, lookups = 0, []
    for index in indices:
        if index is not None:
            lookups.append(_Lookup(dim, index))
            if lookups[-1].is_mask and not index.ndim:
                unknown("{op} has no rule for a 0-dim mask")
        dim += 1 if index is None else _axes_used(lookups[-1])
    require(dim <= x.ndim, "too many indices for a tensor of shape {}", x.shape)
    if not lookups:
        unknown("{op} has no rule for an empty list of indices")
    return lookups


def _put(
    x: TensorType, indices: Sequence[TensorType | None], values: TensorType, accumulate: bool
) -> TensorType:
    lookups = _lookups_of(x, indices)
    _check_put(_looked_up(x, lookups), lookups, values, accumulate=accumulate)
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
    return _looked_up(input, _lookups_of(input, indices))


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
    picked = _looked_up(input, _lookups_of(input, _clamped(input, indices)))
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
