"""Integers that pass through a logarithm, as the buckets of relative positions do.

The rules know no range of a float, so here it is kept as a rising function of the integers that it came from.
"""

import math
from typing import Any, NamedTuple

from shapesmt.rules import calls
from shapesmt.spec.builder import running
from shapesmt.spec.tensor import TensorType

# Far more than float32 loses in a few steps.
_SLACK = 1e-3
_MAX_FACTOR = 1e6


class _Curve(NamedTuple):
    """`inner * source`, and then `outer * log` of that plus `shift`, if there is an `outer`."""

    source: TensorType
    inner: float = 1.0
    outer: float | None = None
    shift: int = 0


class Logarithms:
    OPS = frozenset(("float", "to", "long", "log", "mul", "div", "add", "__radd__"))

    def __init__(self) -> None:
        self._curves: dict[TensorType, _Curve] = {}

    def follow(self, name: str, args: list[Any], result: TensorType) -> TensorType:
        """For an op whose first argument is a tensor. Gives the result, with what is known of its range."""
        x = args[0]
        curve = _Curve(x) if x.dtype == "int64" else self._curves.get(x)
        if curve is None or running.get().provenance.is_overwritten([x, curve.source]):
            return result
        if result.dtype in ("float32", "float64"):
            if curve := _after(curve, name, args[1:]):
                self._curves[result] = curve
        elif result.dtype == "int64" and name in ("to", "long") and curve.outer:
            return _truncated(result, curve.source, curve.inner, curve.outer, curve.shift)
        return result


def _after(curve: _Curve, name: str, others: list[Any]) -> _Curve | None:
    if name in ("float", "to"):
        return curve
    if name == "log":
        return curve._replace(outer=1.0) if curve.outer is None else None
    if curve.shift or len(others) != 1 or type(others[0]) not in (int, float) or not others[0] > 0:
        return None
    if name in ("add", "__radd__"):
        return curve._replace(shift=math.ceil(others[0])) if curve.outer and others[0] < _MAX_FACTOR else None
    if name not in ("mul", "div"):
        return None
    factor = (curve.outer or curve.inner) * (others[0] if name == "mul" else 1 / others[0])
    if not 1 / _MAX_FACTOR < factor < _MAX_FACTOR:
        return None
    return curve._replace(outer=factor) if curve.outer else curve._replace(inner=factor)


def _truncated(result: TensorType, source: TensorType, inner: float, outer: float, shift: int) -> TensorType:
    """The same values, clamped where that changes nothing. Anything above -1 is truncated to at least 0."""
    threshold = math.ceil(math.exp(-0.5 / outer) * (1 + _SLACK) / inner)
    most = math.ceil(outer * math.log(inner * 2.0**64) * (1 + _SLACK)) + shift + 1
    result = calls.apply("clamp", [result, None, most], {})
    is_above = calls.apply("ge", [source, threshold], {})
    clamped: TensorType = calls.apply("where", [is_above, calls.apply("clamp", [result, 0], {}), result], {})
    return clamped
