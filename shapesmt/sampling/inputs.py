"""The types of a spec's inputs at given sizes, in plain numbers."""

import random
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from shapesmt.errors import Origin, SpecError
from shapesmt.sampling.budget import can_exist
from shapesmt.sampling.points import point_of
from shapesmt.spec.constraints import Constraints
from shapesmt.spec.supply import Arguments
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Evaluator, variables_of

# For some inputs, the least and the greatest element.
type Ranges = Mapping[str, tuple[Any, Any]]


def limits_of(dtype: str) -> tuple[int, int]:
    """The integers that can be drawn for a dtype. They pass through int64."""
    bits = 1 if dtype == "bool" else int(dtype.rpartition("int")[2])
    return (
        (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if dtype.startswith("int") else (0, 2 ** min(bits, 63) - 1)
    )


def share_of_true(rng: random.Random) -> float:
    """For a mask. It is often 0 or 1, since the ends of a count are where a model fails."""
    return min(max(rng.uniform(-0.25, 1.25), 0.0), 1.0)


class InputType(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    # In elements. None for those of a new contiguous tensor.
    strides: tuple[int, ...] | None
    # The least and the greatest element. Integers always have them.
    values: tuple[Any, Any] | None
    device: str
    requires_grad: bool

    @property
    def span(self) -> int:
        """How many elements its memory holds."""
        if self.strides is None or 0 in self.shape:
            return prod(self.shape)
        return 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))

    def ends(self, rng: random.Random) -> dict[int, Any]:
        """Places in its memory for the ends of its range, since it is those that are predicted to fail."""
        if self.values is None or not self.span:
            return {}
        places = rng.sample(range(prod(self.shape)), min(2, prod(self.shape)))
        return dict(zip(map(self._offset, places), reversed(self.values), strict=False))

    def _offset(self, place: int) -> int:
        if self.strides is None:
            return place
        offset = 0
        for size, stride in zip(self.shape, self.strides, strict=True):
            place, index = divmod(place, size)
            offset += index * stride
        return offset


def input_types(
    constraints: Constraints, sizes: Mapping[str, Any], rng: random.Random, ranges: Ranges | None = None
) -> dict[str, InputType]:
    """Raises SpecError where an input cannot exist, as with a negative size."""
    point = point_of(constraints, sizes)
    value = Evaluator(point)
    arms = {name: constraints.inputs[name].arms for name in constraints.inputs}
    inputs = {x for own in arms.values() for _, x in own}

    def expected(x: TensorType) -> tuple[int, int]:
        """What the ops take the caller's own data to be. 0 is a valid index wherever any is."""
        lows, highs = [0], list[int]()
        for sources, when, least, most in constraints.supply.expectations:
            # Data that was lost track of may be any input's.
            is_about = x in sources or not sources <= inputs
            if is_about and (not point.keys() >= {*variables_of(when)} or value(when)):
                is_known = point.keys() >= {*variables_of(least, most)}
                lows.append(value(least) if is_known else 0)
                highs += [] if most is None else [value(most) if is_known else 0]
        return max(lows), min(highs, default=0)

    def values_of(x: TensorType) -> tuple[int, int] | None:
        if "int" not in x.dtype:
            return None
        low, high = map(value, x.values[:2]) if x.values else expected(x)
        least, most = limits_of(x.dtype)
        low = min(max(min(0, high or 0) if low is None else low, least), most)
        return low, max(low, min(high or 0, most))

    types = {}
    for name, own in arms.items():
        x = next((x for path, x in own if value(path)), None)
        if x is None or not value(can_exist(x)):
            at = ", ".join(f"{dim}={size}" for dim, size in sizes.items())
            raise SpecError(f"the input `{name}` cannot be made at {at}", Origin(constraints.file))
        shape, stated = tuple(map(value, x.shape)), constraints.supply.open_strides.get(x)
        strides = _strides(x, value) if stated is None else _some_strides(shape, [*map(value, stated)], rng)
        values = (ranges or {}).get(name) or values_of(x)
        types[name] = InputType(shape, x.dtype, strides, values, x.device, x.requires_grad)
    return types


def arranged(constraints: Constraints, sizes: Mapping[str, Any], tensors: dict[str, Any]) -> Arguments:
    """`(args, kwargs)` in the model's own structure. Without one, the inputs are keywords."""
    arrange = constraints.supply.arrange
    return arrange(tensors, Evaluator(point_of(constraints, sizes))) if arrange else ((), dict(tensors))


def _strides(x: TensorType, value: Evaluator) -> tuple[int, ...] | None:
    layout = x.layout
    if layout is None or not value(layout.known):
        return None
    cases = layout.exact.cases if layout.exact and value(layout.exact.known) else ()
    return tuple(map(value, next((strides for path, strides in cases if value(path)), layout.strides)))


def _some_strides(shape: Sequence[int], stated: Sequence[int | None], rng: random.Random) -> tuple[int, ...]:
    """The open ones in a random order, around those that are stated. One of them may leave gaps."""
    strides = {axis: stride for axis, stride in enumerate(stated) if stride is not None}
    fixed = sorted(strides, key=strides.__getitem__, reverse=True)
    free = [axis for axis in range(len(shape)) if axis not in strides]
    rng.shuffle(free)
    inner, padded = 1, rng.choice([None, *free])
    for axis in free:
        inner, size = inner + (axis == padded), max(shape[axis], 1)
        while fixed and strides[fixed[-1]] < inner * size:
            other = fixed.pop()
            inner += strides[other] * max(shape[other] - 1, 0)
        strides[axis], inner = inner, inner * size
    return tuple(strides[axis] for axis in range(len(shape)))
