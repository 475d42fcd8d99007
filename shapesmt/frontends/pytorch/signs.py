"""The signs that a float mask can hold. Models mark padding by a negative number, and then test for it."""

from typing import Any

from shapesmt.rules import calls
from shapesmt.rules.ranges.elements import element_of
from shapesmt.spec.builder import running
from shapesmt.spec.dtypes import FLOATS
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import same

# Of 1 and -1, those that may occur.
Possible = frozenset[int]
_TESTS = {"gt": 1, "lt": -1}
# For each op, the positions of the arguments that its result's elements come from.
_SOURCES = {"where": (1, 2), "masked_fill": (0, 2), "__setitem__": (0, 2), "indexing": (0,), "to": (0,)}


class Signs:
    OPS = frozenset((*_TESTS, *_SOURCES))

    def __init__(self, scalars: dict[TensorType, float]) -> None:
        """`scalars` has the values of the real tensors of one element."""
        self._scalars = scalars
        self._possible: dict[TensorType, Possible] = {}

    def _of(self, x: Any) -> Possible | None:
        if isinstance(x, TensorType):
            if x not in self._possible and x not in self._scalars:
                return None
            if running.get().provenance.is_overwritten(x):
                return None
            return self._possible[x] if x in self._possible else self._of(self._scalars[x])
        return frozenset(sign for sign in (1, -1) if sign * x > 0) if type(x) in (int, float) else None

    def before(self, name: str, args: list[Any], is_method: bool) -> Possible | None:
        """The signs of what the op will give or test. It must not have written yet."""
        places = _SOURCES.get(name, (0,))
        if len(args) <= places[-1] or (name == "where" and is_method):
            return None
        if name == "__setitem__" and _selects_nothing(args[1]):
            places = (0,)
        found = [signs for place in places if (signs := self._of(args[place])) is not None]
        return frozenset[int]().union(*found) if len(found) == len(places) else None

    def after(self, name: str, args: list[Any], result: TensorType, signs: Possible) -> Any:
        if name in _SOURCES and result.dtype in FLOATS:
            self._possible[result] = signs
        elif name in _TESTS and len(args) == 2 and same(args[1], 0) and _TESTS[name] not in signs:
            return calls.apply("zeros_like", [result], {})
        return result


def _selects_nothing(index: Any) -> bool:
    is_mask = isinstance(index, TensorType) and index.dtype == "bool"
    return is_mask and same(element_of(running.get().provenance.current(index)).term, 0)
