"""Reading with `x[...]`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

from shapesmt.errors import SpecError
from shapesmt.rules.broadcasting import broadcast
from shapesmt.rules.elements import integer_in, some_values
from shapesmt.rules.families.indexing import select_index, sliced
from shapesmt.rules.families.views import rearranged
from shapesmt.rules.indices import check_indices
from shapesmt.rules.layouts import opaque
from shapesmt.rules.masks import count_true
from shapesmt.rules.registry import rule
from shapesmt.rules.signatures import describe
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.spec.tensor import Shape, TensorType, Values, equal_shapes
from shapesmt.spec.tracing import current, require, unknown
from shapesmt.terms import (
    Formula,
    Int,
    Term,
    maximum,
    minimum,
    product,
    select,
    total,
)

_MASKS = ("bool", "uint8")


class Lookup(NamedTuple):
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
    """Every item that picks elements becomes a Lookup, whose axis is filled in later."""
    if isinstance(item, TensorType):
        return item if _is_position(item) else Lookup(0, item)
    if isinstance(item, list | tuple | bool | Formula):
        shape, leaves = _literal(item)
        numbers = [select(leaf, 1, 0) if isinstance(leaf, bool | Formula) else leaf for leaf in leaves]
        if leaves and all(isinstance(leaf, bool | Formula) for leaf in leaves):
            return Lookup(0, TensorType(shape, "bool"), total(numbers))
        values = Values(reduce(minimum, numbers), reduce(maximum, numbers)) if numbers else None
        return Lookup(0, TensorType(shape, "int64", values=values))
    if item is None or item is Ellipsis or isinstance(item, int | Term | slice):
        return item
    raise SpecError(f"a tensor cannot be indexed by {describe(item)}")


def axes_used(item: object) -> int:
    if isinstance(item, Lookup) and item.is_mask:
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


def without_lookups(x: TensorType, index: object) -> tuple[TensorType, list[Lookup]]:
    """The view that the integers, slices and Nones leave, and the lookups to make in it."""
    items = [_as_index(item) for item in _items(index)]
    spare = x.ndim - sum(map(axes_used, items))
    require(spare >= 0, "too many indices for a tensor of shape {}", x.shape)
    if sum(item is Ellipsis for item in items) > 1:
        unknown("an index with more than one `...` has no rule")
    dim, lookups = 0, []
    for item in items:
        if isinstance(item, Lookup) and item.is_mask and not item.by.ndim:
            # True, False and a 0-dim mask add an axis, and then mask it.
            count = count_true(item.by) if item.count_set is None else item.count_set
            x = rearranged(x, [*range(dim), None, *range(dim, x.ndim)])
            item = Lookup(dim, TensorType((count,), "int64", values=None))
        if item is None:
            x = rearranged(x, [*range(dim), None, *range(dim, x.ndim)])
        elif isinstance(item, slice):
            start, stop, step = map(_slice_end, (item.start, item.stop, item.step))
            x = sliced(x, dim, start, stop, 1 if step is None else step)
        elif isinstance(item, Lookup):
            lookups.append(item._replace(dim=dim))
        elif item is not Ellipsis:
            if isinstance(item, TensorType):
                check_indices(item, x.shape[dim], wraps=True)
            x = select_index(x, dim, 0 if isinstance(item, TensorType) else item)
            continue
        dim += spare if item is Ellipsis else axes_used(item) or 1
    return x, lookups


def looked_up(x: TensorType, lookups: Sequence[Lookup]) -> TensorType:
    """The broadcast index shape replaces adjacent indexed axes in place, and otherwise goes first."""
    shapes: list[Shape] = []
    used: list[int] = []
    for lookup in lookups:
        dim, index, count = lookup
        is_allowed = index.dtype in (*_MASKS, "int32", "int64")
        require(is_allowed, "an index tensor must be int64, int32 or bool, not {}", index.dtype)
        used += range(dim, dim + axes_used(lookup))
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
    x, lookups = without_lookups(input, index)
    if lookups:
        x = looked_up(x, lookups)
    keeps_all = all(item is None or item is Ellipsis or _is_whole(item) for item in _items(index))
    return replace(x, values=input.values if keeps_all else some_values(input))
