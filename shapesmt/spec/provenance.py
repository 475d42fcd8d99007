"""Which tensors hold the same data, so that `x[x > 0]` has one length however often it is written."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from shapesmt.spec.tensor import ANY_VALUES, Shape, TensorType, tensors_in
from shapesmt.terms import Bool, Int, Var

# What unknown data can hold within its range.
Freedom = Literal[
    "free",  # anything, whatever other data holds
    "alone",  # anything, but it may depend on other data
    "anywhere",  # either end at any one place, as the result of argsort can
    "whole",  # either end at some place
    "opaque",  # not known, but comparisons of it can go either way
    "fixed",  # not known, and perhaps decided by the sizes
]


class Source(NamedTuple):
    freedom: Freedom
    shape: Shape
    low: Int
    high: Int


class Element(NamedTuple):
    """What a tensor holds at each position; see `rules.ranges`. Of a float, it tells only whether it is 0."""

    term: Int
    low: Int
    high: Int
    # The sizes at which nothing has overflowed. At others, the rest means nothing.
    valid: Bool = True
    # The least and the greatest value that are known to occur.
    seen: tuple[Int, Int] | None = None


class Mask(NamedTuple):
    condition: Bool
    shape: Shape


class Provenance:
    """A tensor's data is identified by its TensorType object."""

    def __init__(self) -> None:
        self._results: dict[object, Any] = {}
        self._constants: set[TensorType] = set()
        self._sharing: dict[TensorType, set[TensorType]] = {}
        self._overwritten: dict[TensorType, TensorType] = {}
        # The type that these had may no longer be theirs.
        self.retyped: set[TensorType] = set()
        # Those that require grad because an op's input did. Any other that does is a leaf.
        self.derived: set[TensorType] = set()
        # Results in memory of their own, which are therefore neither views nor expanded.
        self.fresh: set[TensorType] = set()
        self.conjugated: set[TensorType] = set()
        # Vectors that are known to be sorted, largest first.
        self.descending: set[TensorType] = set()
        self.elements: dict[TensorType, Element] = {}
        self.sources: dict[Var, Source] = {}
        # The mask that each is a rearranged copy of, if any; and whether its count is loose, once it has one.
        self.masks: dict[Mask, Mask | None] = {}
        self.counted: dict[Mask, bool] = {}
        # Changes whenever data may have been overwritten.
        self.generation = 0

    def canonical(self, call: object, result: Any) -> Any:
        """The result of the first equal call of a deterministic op."""
        if all(x in self._constants for x in tensors_in(call)):
            self._constants.update(tensors_in(result))
        key = self.dated(call), frozen(result, by_type=True)
        if key not in self._results or self.is_overwritten(self._results[key]):
            self._results[key] = result
        return self._results[key]

    def is_overwritten(self, value: object) -> bool:
        return any(x in self._overwritten for x in tensors_in(value))

    def dated(self, value: object) -> object:
        """A key for the value, which changes if the data of a tensor in it may have."""
        return frozen(value), self.generation if self.is_overwritten(value) else None

    def is_constant(self, x: TensorType) -> bool:
        """Whether the sizes alone may decide its data, as they do for a causal mask."""
        return x in self._constants

    def mark_constant(self, x: TensorType) -> None:
        self._constants.add(x)

    def copy_of(self, x: TensorType) -> TensorType:
        """The same data in memory of its own."""
        copy = replace(x)
        self._constants.update([copy] * (x in self._constants))
        self.elements.update({copy: self.elements[x]} if x in self.elements else {})
        return copy

    def share(self, tensors: Iterable[TensorType]) -> None:
        """These may be views of one storage."""
        largest, *others = sorted((self._sharing.setdefault(x, {x}) for x in tensors), key=len, reverse=True)
        for group in others:
            if group is not largest:
                largest |= group
                self._sharing.update(dict.fromkeys(group, largest))

    def one_of(self, tensors: Sequence[TensorType]) -> TensorType:
        """Stands for whichever of these tensors, of one type, a path has."""
        if len(set(tensors)) == 1:
            return tensors[0]
        joined = replace(tensors[0])
        has_ends = joined.values is not None and joined.values.attained
        if joined.dtype == "bool" or has_ends or any(x in self._constants for x in tensors):
            self._constants.add(joined)  # it hides which data it is, so a count or a slice may not refute
        self.share([joined, *tensors])
        for marked in (self.derived, self.retyped, self.conjugated):
            marked.update([joined] * any(x in marked for x in tensors))
        self.fresh.update([joined] * all(x in self.fresh for x in tensors))
        if any(x in self._overwritten for x in tensors):
            self._make_stale(joined)
        return joined

    def sharers(self, x: TensorType) -> set[TensorType]:
        return self._sharing.get(x) or {x}

    def overwrite(self, x: TensorType, *, retypes: bool = False) -> None:
        """An op writes to `x`. If it `retypes`, it changes the shape, the strides or requires_grad too."""
        self.generation += 1
        stale = [other for other in self.sharers(x) if other not in self._overwritten]
        for other in self.sharers(x):
            self.elements.pop(other, None)
        if retypes:
            self.retyped |= self.sharers(x)
        for other in stale:
            self._make_stale(other)

    def _make_stale(self, x: TensorType) -> None:
        now = x if x.values is ANY_VALUES else replace(x, values=ANY_VALUES)
        self._overwritten[x] = self._overwritten[now] = now
        self._constants.add(now)
        self.share([x, now])
        for marked in (self.derived, self.fresh, self.conjugated):
            marked.update([now] * (x in marked))

    def current(self, x: TensorType) -> TensorType:
        """`x` without the range of values that it had before it was overwritten."""
        return self._overwritten.get(x, x)


def frozen(value: object, *, by_type: bool = False) -> object:
    """Arguments as a key. Tensors count as equal if they hold the same data, or else `by_type`."""
    if isinstance(value, TensorType):
        return value.key if by_type else value
    if isinstance(value, slice):
        return slice, value.start, value.stop, value.step
    if isinstance(value, tuple | list):
        return type(value), *[frozen(item, by_type=by_type) for item in value]
    if isinstance(value, dict):
        return id(value)
    return (type(value), value) if isinstance(value, int | float | complex) else value  # 1 is not 1.0
