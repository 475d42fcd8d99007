"""Following a graph's integers through a logarithm."""

from shapesmt.frontends.curves import Curve
from shapesmt.frontends.onnx.values import Tensor, same_shape
from shapesmt.rules.ranges.table import described
from shapesmt.spec.tensor import TensorType

_STEPS = {"Cast": "to", "CastLike": "to", "Log": "log", "Add": "add", "Mul": "mul", "Div": "div"}
_MAX_STEPS = 8


def curve_of(x: Tensor) -> Curve[Tensor] | None:
    """If these integers are the truncated logarithms of others."""
    is_cast = x.dtype == "int64" and _STEPS.get(x.op) == "to"
    curve = _curve(x.inputs[0], _MAX_STEPS) if is_cast else None
    return curve if curve and curve.outer and same_shape(curve.source.shape, x.shape) else None


def _curve(x: object, steps: int) -> Curve[Tensor] | None:
    if not isinstance(x, Tensor) or not steps:
        return None
    if x.dtype == "int64":
        return Curve(x)
    if x.dtype not in ("float32", "float64") or x.op not in _STEPS:
        return None
    first, *others = x.inputs
    if x.op in ("Add", "Mul") and _number(first) is not None:
        first, others = others[0], [first]
    before = _curve(first, steps - 1)
    return before and before.after(_STEPS[x.op], [*map(_number, others)])


def _number(x: object) -> object:
    return x.items[0] if isinstance(x, Tensor) and x.items and len(x.items) == 1 else None


def truncated(y: TensorType, curve: Curve[Tensor], source: TensorType) -> TensorType:
    """The same values, clamped where that changes nothing."""
    (threshold, most), blank = curve.limits(), TensorType(y.shape, y.dtype)
    y = described("clamp", blank, y, None, most) or y
    is_above = described("ge", TensorType(y.shape, "bool"), source, threshold)
    raised = described("clamp", blank, y, 0)
    return (is_above and raised and described("where", blank, is_above, raised, y)) or y
