"""Max, Min and Clip."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from math import inf, isfinite

from shapesmt.frontends.onnx import floats
from shapesmt.frontends.onnx.elementwise import Compute, elementwise, for_dtype
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, span_of
from shapesmt.rules.broadcasting import broadcast
from shapesmt.rules.ranges.table import described
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require, simplified
from shapesmt.terms import both, maximum, minimum


def _picker(dtype: str, *, is_greatest: bool) -> Compute | None:
    def on_floats(a: floats.Number, b: floats.Number) -> floats.Number:
        is_first = floats.compared(operator.ge if is_greatest else operator.le, a, b, dtype)
        return floats.chosen(is_first, a, b, dtype)

    return for_dtype(dtype, lambda a, b: simplified((maximum if is_greatest else minimum)(a, b)), on_floats)


def _extreme(xs: Sequence[Tensor], *, is_greatest: bool) -> Tensor:
    pair, pick, count = _picker(xs[0].dtype, is_greatest=is_greatest), max if is_greatest else min, len(xs)

    def holds(y: TensorType, operand: Callable[[int], TensorType]) -> TensorType:
        result: TensorType | None = operand(0)
        for other in map(operand, range(1, count)):
            name = "maximum" if is_greatest else "minimum"
            result = result and described(
                name, TensorType(broadcast(result.shape, other.shape), y.dtype), result, other
            )
        return result or y

    lows, highs = zip(*map(span_of, xs), strict=True)
    return elementwise(
        xs, pair and (lambda *items: reduce(pair, items)), holds, span=(pick(lows), pick(highs))
    )


@op("Max")
def greatest(*xs: Tensor) -> Tensor:
    return _extreme(xs, is_greatest=True)


@op("Min")
def least(*xs: Tensor) -> Tensor:
    return _extreme(xs, is_greatest=False)


@op("Clip")
def clip(
    x: Tensor, low: Tensor | None = None, high: Tensor | None = None, *, min: float = -inf, max: float = inf
) -> Tensor:
    """Before opset 11, the limits are attributes."""
    y = x
    for limit, fixed, is_low in ((low, min, True), (high, max, False)):
        if limit is not None:
            require(
                both(limit.ndim <= 1, limit.numel() == 1), "{op} needs scalar limits, got {}", limit.shape
            )
            y = _extreme([y, Tensor((), x.dtype, limit.items, span=limit.span)], is_greatest=is_low)
        elif isfinite(fixed):
            y = _extreme([y, Tensor((), x.dtype, span=(fixed, fixed))], is_greatest=is_low)
    given = low is not None, high is not None

    def holds(z: TensorType, operand: Callable[[int], TensorType]) -> TensorType:
        limits = [operand(i) if is_given else None for i, is_given in enumerate(given, 1)]
        return described("clamp", z, operand(0), *limits) or z

    return Tensor(x.shape, x.dtype, y.items, holds=holds, span=y.span)
