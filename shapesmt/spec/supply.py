"""What it takes to make real inputs, beyond their types. No verdict rests on it, and it is not saved."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, Evaluator, Int

type Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Expectation(NamedTuple):
    """On the path `when`, an op takes integers that come from `sources` to lie in this range."""

    sources: frozenset[TensorType]
    when: Bool
    least: Int
    most: Int | None


@dataclass
class Supply:
    # From the input tensors by name, and the sizes. None if the model takes its inputs by those names.
    arrange: Callable[[Mapping[str, Any], Evaluator], Arguments] | None = None
    # For an input that leaves strides open: those that it does state.
    open_strides: dict[TensorType, Sequence[Int | None]] = field(default_factory=dict)
    # The inputs that a call needs, but that are not tensors of a known rank.
    others: list[str] = field(default_factory=list)
    expectations: dict[Expectation, None] = field(default_factory=dict)
    _sources: dict[TensorType, frozenset[TensorType]] = field(default_factory=dict)

    def _sources_of(self, x: TensorType) -> frozenset[TensorType]:
        return self._sources.get(x) or frozenset([x])

    def follow(self, operands: Iterable[TensorType], results: Iterable[TensorType]) -> None:
        """A result that is still the caller's own data holds elements of such operands."""
        own = [x for x in operands if x.values is None and x.dtype != "bool"]
        for result in results:
            if own and result.values is None and result not in own:
                self._sources[result] = frozenset().union(*map(self._sources_of, own))

    def expect(self, x: TensorType, when: Bool, least: Int, most: Int | None) -> None:
        self.expectations[Expectation(self._sources_of(x), when, least, most)] = None
