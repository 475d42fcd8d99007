"""What is known about a tensor."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shapesmt.errors import LimitError
from shapesmt.spec.devices import CPU
from shapesmt.terms import Bool, Int, all_of, product

MAX_RANK = 64
Shape = tuple[Int, ...]


def equal_shapes(a: Sequence[Int], b: Sequence[Int]) -> Bool:
    return len(a) == len(b) and all_of(x == y for x, y in zip(a, b, strict=True))


Case = tuple[Bool, Shape]


class Exact(NamedTuple):
    """A layout's strides once more, by cases, of which just one holds at any sizes.

    Where they are `known` (and the layout is), they are right for axes of size 1 too. Those do not move any
    element, but torch reads them to choose the format of a result. Each stride is the constant 0, or
    positive. Nothing is claimed of an empty tensor.
    """

    cases: tuple[Case, ...]
    known: Bool = True


class Layout(NamedTuple):
    """The strides, at the sizes where they are `known`. For axes of size 1, only `exact` means anything."""

    strides: Shape
    known: Bool = True
    exact: Exact | None = None


class Values(NamedTuple):
    """The range of an integer tensor's elements, and whether both of its ends can occur."""

    low: Int | None
    high: Int | None
    attained: bool = True


ANY_VALUES = Values(None, None, attained=False)


@dataclass(frozen=True, eq=False, slots=True)
class TensorType:
    """`layout` is None for exactly the strides of a new contiguous tensor.

    `values` is None for the caller's own data, which is taken to be valid wherever it is used as an index.
    """

    shape: Shape
    dtype: str
    layout: Layout | None = None
    values: Values | None = ANY_VALUES
    device: str = CPU
    requires_grad: bool = False

    def __post_init__(self) -> None:
        if len(self.shape) > MAX_RANK:
            raise LimitError(f"a tensor with more than {MAX_RANK} axes is past the limit")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def numel(self) -> Int:
        return product(self.shape)

    @property
    def key(self) -> object:
        """Equal for equal types, whatever their data."""
        return self.shape, self.dtype, self.layout, self.values, self.device, self.requires_grad


def tensors_in(value: object) -> Iterator[TensorType]:
    if isinstance(value, TensorType):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from tensors_in(item)


def map_tensors(function: Callable[[TensorType], TensorType], value: Any) -> Any:
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))([map_tensors(function, item) for item in value])
    return function(value) if isinstance(value, TensorType) else value
