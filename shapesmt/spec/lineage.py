"""Which op made each tensor, so that a report can show how a shape came about."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from shapesmt.errors import Origin
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import same


class Step(NamedTuple):
    op: str
    sources: Sequence[TensorType]
    origin: Origin


class NamedStep(NamedTuple):
    op: str
    sources: list[str]
    results: list[str]
    origin: Origin


class Lineage:
    def __init__(self) -> None:
        # A graph that names its values need record nothing: it gives its steps when they are wanted.
        self.graph: Callable[[], Iterable[NamedStep]] | None = None
        self._steps: dict[TensorType, Step | TensorType] = {}

    def record(
        self,
        op: str,
        sources: Sequence[TensorType],
        results: Sequence[TensorType],
        place: Callable[[], Origin],
    ) -> None:
        """An op that keeps a shape is no step: its result stands for the first source of that shape."""
        steps = self._steps
        for x in results:
            if x in steps or x in sources:
                continue
            shape = x.shape
            for source in sources:
                if source.shape is shape or (
                    len(source.shape) == len(shape) and all(map(same, source.shape, shape, strict=True))
                ):
                    steps[x] = self.first_of(source)
                    break
            else:
                steps[x] = Step(op, sources, place())

    def first_of(self, x: TensorType) -> TensorType:
        """The tensor from which `x` has its shape unchanged."""
        earlier = self._steps.get(x)
        return earlier if isinstance(earlier, TensorType) else x

    def step_of(self, x: TensorType) -> Step | None:
        step = self._steps.get(self.first_of(x))
        return step if isinstance(step, Step) else None
