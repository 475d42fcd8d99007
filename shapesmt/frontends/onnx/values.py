"""What is known about the values that flow through a graph."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import inf, isfinite, prod
from typing import Any

import numpy as np

from shapesmt.spec.constraints import Cases
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.terms import Bool, Int, product, same, total

# A tensor up to this size may have its elements listed.
MAX_ITEMS = 64
type Span = tuple[float, float]
ANY_SPAN: Span = (-inf, inf)
# From the result's type, and a way to ask what operand number i holds, to what the result holds.
type Holds = Callable[[TensorType, Callable[[int], TensorType]], TensorType]


class Tensor:
    """One object stands for one tensor's data.

    `items` lists the elements, where the sizes decide them: Ints, Bools, or the numbers of `floats.py`.
    Otherwise `holds` can describe integers on demand, and `span` bounds floats.
    """

    __slots__ = ("dtype", "holds", "inputs", "items", "key", "op", "shape", "source", "span", "template")

    def __init__(
        self,
        shape: Iterable[Int],
        dtype: str,
        items: tuple[Any, ...] | None = None,
        *,
        holds: Holds | None = None,
        span: Span = ANY_SPAN,
        source: object = None,
    ) -> None:
        self.shape: Shape = tuple(shape)
        self.dtype, self.items, self.holds, self.span = dtype, items, holds, span
        # Where data enters the graph: "input", "random", "unknown", or the stored tensor.
        self.source = source
        # The evaluator fills in the rest. `key` is shared by the tensors that no rule can tell apart.
        self.key: Cases[TensorType] | None = None
        self.inputs: Sequence[Value | None] = ()
        self.template, self.op = self, ""

    def again(self, inputs: Sequence[Value | None]) -> Tensor:
        """The result of the same op on other data of the same types."""
        x = object.__new__(Tensor)
        x.shape, x.dtype, x.items, x.holds, x.span = self.shape, self.dtype, None, self.holds, self.span
        x.source, x.key, x.inputs, x.template, x.op = self.source, self.key, inputs, self, self.op
        return x

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def numel(self) -> Int:
        return product(self.shape)

    @property
    def type_name(self) -> str:
        return self.dtype

    @property
    def array(self) -> Any:
        assert self.items is not None
        return np.fromiter(self.items, object, len(self.items)).reshape(self.shape)


@dataclass(frozen=True, eq=False)
class Run:
    """Neighbours in a sequence that have one type."""

    count: Int
    element: Tensor


@dataclass(eq=False)
class TensorSequence:
    dtype: str
    runs: tuple[Run, ...]

    @property
    def key(self) -> object:
        return self

    @property
    def length(self) -> Int:
        return total(run.count for run in self.runs)

    @property
    def type_name(self) -> str:
        return f"seq({self.dtype})"


@dataclass(eq=False)
class Maybe:
    """An optional value."""

    is_present: Bool
    content: Tensor | TensorSequence | None
    content_type: str

    @property
    def key(self) -> object:
        return self

    @property
    def type_name(self) -> str:
        return f"optional({self.content_type})"


type Plain = Tensor | TensorSequence | Maybe
# A value that depends on the path, or is not known, is a Cases.
type Value = Plain | Cases[Plain]
UNKNOWN: Cases[Plain] = Cases((), is_partial=True)


def is_listable(shape: Sequence[Any]) -> bool:
    return all(type(size) is int and size >= 0 for size in shape) and prod(shape) <= MAX_ITEMS


def span_of(x: Tensor) -> Span:
    """Bounds on a tensor of floats."""
    if x.items and all(isinstance(item, float) and isfinite(item) for item in x.items):
        return min(x.items), max(x.items)
    return x.span


def derived(y: Tensor, *inputs: Tensor) -> Tensor:
    """For a tensor that a rule makes and uses itself, or puts in a sequence."""
    y.inputs = inputs
    return y


def like(x: Tensor, shape: Iterable[Int] | None = None, dtype: str | None = None) -> Tensor:
    """A result of which only the type is known."""
    return Tensor(x.shape if shape is None else shape, dtype or x.dtype)


def forgotten(x: Tensor, shape: Iterable[Int] | None = None) -> Tensor:
    """A tensor of this type, whose data may be any that a computation gives."""
    return Tensor(x.shape if shape is None else shape, x.dtype, source="unknown")


def moved(x: Tensor, shape: Iterable[Int], move: Callable[[Any], Any] | None, holds: Holds | None) -> Tensor:
    """A result that only picks among the elements of `x`, as `move` does on a NumPy array."""
    shape = tuple(shape)
    if x.items is not None and move is not None and is_listable(shape):
        return Tensor(shape, x.dtype, tuple(np.asarray(move(x.array), object).flat))
    return Tensor(shape, x.dtype, holds=holds, span=x.span)


def same_shape(a: Sequence[Int], b: Sequence[Int]) -> bool:
    return len(a) == len(b) and all(map(same, a, b, strict=True))
