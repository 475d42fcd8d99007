"""Which tensors hold the same data, so that `x[x > 0]` has one length however often it is written."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from shapesmt.spec.tensor import TensorType


class Provenance:
    """A tensor's data is identified by its TensorType object."""

    def __init__(self) -> None:
        self._results: dict[object, Any] = {}
        self._constants: set[TensorType] = set()
        # Changes whenever data may have been overwritten.
        self.generation = 0

    def canonical(self, call: object, result: Any) -> Any:
        """The result of the first equal call of a deterministic op."""
        if all(x in self._constants for x in _tensors(call)):
            self._constants.update(_tensors(result))
        return self._results.setdefault((self.generation, _frozen(call)), result)

    def is_constant(self, x: TensorType) -> bool:
        """Whether the sizes alone decide its data, as they do for a causal mask."""
        return x in self._constants


def _tensors(value: object) -> Iterator[TensorType]:
    if isinstance(value, TensorType):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _tensors(item)


def _frozen(value: object) -> object:
    if isinstance(value, slice):
        return slice, value.start, value.stop, value.step
    if isinstance(value, tuple | list):
        return type(value), *map(_frozen, value)
    return (type(value), value) if isinstance(value, int | float) else value  # 1 is not 1.0
