"""The types of a spec's inputs at given sizes, in plain numbers."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from shapesmt.analysis.result import sizes_text
from shapesmt.errors import Origin, SpecError
from shapesmt.spec.constraints import Constraints
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Evaluator


class InputType(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    # In elements. None for those of a new contiguous tensor.
    strides: tuple[int, ...] | None
    # The least and the greatest element, for integers.
    values: tuple[int, int]
    device: str
    requires_grad: bool

    @property
    def span(self) -> int:
        """How many elements its memory holds."""
        if self.strides is None or 0 in self.shape:
            return prod(self.shape)
        return 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))


def input_types(constraints: Constraints, sizes: Mapping[str, int]) -> dict[str, InputType]:
    """Raises SpecError where an input cannot exist, as with a negative size."""
    value = Evaluator({dim.var: int(sizes[name]) for name, dim in constraints.dims.items()})
    types = {}
    for name in constraints.inputs:
        x = next((x for path, x in constraints.inputs[name].arms if value(path)), None)
        if x is None or any(value(size) < 0 for size in x.shape):
            cause = f"the input `{name}` cannot be made at {sizes_text(dict(sizes))}"
            raise SpecError(cause, Origin(constraints.file))
        shape = tuple(map(value, x.shape))
        types[name] = InputType(
            shape, x.dtype, _strides(x, value), _values(x, value), x.device, x.requires_grad
        )
    return types


def _strides(x: TensorType, value: Evaluator) -> tuple[int, ...] | None:
    layout = x.layout
    if layout is None or not value(layout.known):
        return None
    cases = layout.exact.cases if layout.exact and value(layout.exact.known) else ()
    return tuple(map(value, next((strides for path, strides in cases if value(path)), layout.strides)))


def _values(x: TensorType, value: Evaluator) -> tuple[int, int]:
    """Without a stated range the data must be valid as indices, and 0 is so wherever any index is."""
    low, high = (value(end) for end in x.values[:2]) if x.values else (None, None)
    low = min(0, high or 0) if low is None else low
    return low, max(low, high or 0)
