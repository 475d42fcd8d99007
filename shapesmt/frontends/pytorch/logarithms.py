"""Following a model's integers through a logarithm."""

from typing import Any

from shapesmt.frontends.curves import Curve
from shapesmt.rules import calls
from shapesmt.spec.builder import running
from shapesmt.spec.tensor import TensorType


class Logarithms:
    OPS = frozenset(("float", "to", "long", "log", "mul", "div", "add", "__radd__"))

    def __init__(self) -> None:
        self._curves: dict[TensorType, Curve[TensorType]] = {}

    def follow(self, name: str, args: list[Any], result: TensorType) -> TensorType:
        """For an op whose first argument is a tensor. Gives the result, with what is known of its range."""
        x = args[0]
        curve = Curve(x) if x.dtype == "int64" else self._curves.get(x)
        if curve is None or running.get().provenance.is_overwritten([x, curve.source]):
            return result
        if result.dtype in ("float32", "float64"):
            if curve := curve.after(name, args[1:]):
                self._curves[result] = curve
        elif result.dtype == "int64" and name in ("to", "long") and curve.outer:
            return _truncated(result, curve)
        return result


def _truncated(result: TensorType, curve: Curve[TensorType]) -> TensorType:
    """The same values, clamped where that changes nothing."""
    threshold, most = curve.limits()
    result = calls.apply("clamp", [result, None, most], {})
    is_above = calls.apply("ge", [curve.source, threshold], {})
    clamped: TensorType = calls.apply("where", [is_above, calls.apply("clamp", [result, 0], {}), result], {})
    return clamped
