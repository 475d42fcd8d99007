"""Integers that pass through a logarithm, as the buckets of relative positions do.

The rules know no range of a float, so here it is kept as a rising function of the integers that it came from.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

# Far more than float32 loses in a few steps.
_SLACK = 1e-3
_MAX_FACTOR = 1e6


@dataclass(frozen=True)
class Curve[T]:
    """`inner * source`, and then `outer * log` of that plus `shift`, if there is an `outer`."""

    source: T
    inner: float = 1.0
    outer: float | None = None
    shift: int = 0

    def after(self, name: str, others: Sequence[object]) -> Curve[T] | None:
        """`name` is torch's for the op, and `others` are its further operands."""
        if name in ("float", "to"):
            return self
        if name == "log":
            return replace(self, outer=1.0) if self.outer is None else None
        number = others[0] if len(others) == 1 else None
        if self.shift or not isinstance(number, int | float) or not number > 0:
            return None
        if name in ("add", "__radd__"):
            return replace(self, shift=math.ceil(number)) if self.outer and number < _MAX_FACTOR else None
        if name not in ("mul", "div"):
            return None
        factor = (self.outer or self.inner) * (number if name == "mul" else 1 / number)
        if not 1 / _MAX_FACTOR < factor < _MAX_FACTOR:
            return None
        return replace(self, outer=factor) if self.outer else replace(self, inner=factor)

    def limits(self) -> tuple[int, int]:
        """The source from which the curve is above -1, and so truncates to 0 or more, and an upper bound."""
        assert self.outer
        threshold = math.ceil(math.exp(-0.5 / self.outer) * (1 + _SLACK) / self.inner)
        most = math.ceil(self.outer * math.log(self.inner * 2.0**64) * (1 + _SLACK)) + self.shift + 1
        return threshold, most
