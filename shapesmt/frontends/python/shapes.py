"""The shape of a tensor, as the Python front end shows it."""

from functools import partial
from typing import Any

from shapesmt.frontends.python.sizes import (
    combine,
)
from shapesmt.spec import arithmetic
from shapesmt.terms import Bool, all_of


class Shape(tuple[Any, ...]):
    """A tuple of sizes whose `==` builds a condition."""

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, tuple | list):
            return NotImplemented

        def equal(*sizes: Any) -> Bool:
            return all_of(
                map(partial(arithmetic.compare, "=="), sizes[: len(self)], sizes[len(self) :], strict=False)
            )

        return len(self) == len(other) and (not self or combine(equal, *self, *other))

    def __ne__(self, other: object) -> Any:
        equal = self == other
        return not equal if isinstance(equal, bool) else ~equal

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return Shape(item) if isinstance(index, slice) else item

    def __add__(self, other: Any) -> Shape:
        return Shape((*self, *other))

    def __radd__(self, other: Any) -> Shape:
        return Shape((*other, *self))

    __hash__ = tuple.__hash__
