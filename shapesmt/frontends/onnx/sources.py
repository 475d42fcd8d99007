"""Where a tensor's data comes from, and how freely the caller can choose it."""

from collections.abc import Iterator, Sequence

import onnx_ir as ir

from shapesmt.frontends.onnx.constants import absence_of, array_of
from shapesmt.frontends.onnx.recorder import recorder
from shapesmt.frontends.onnx.values import Tensor, same_shape, span_of

_MAX_DEPTH = 24
# Learned layers. If the inputs reach one, it is taken to be able to give any result.
_MIXING = frozenset({"Attention", "Conv", "ConvTranspose", "Einsum", "GRU", "Gemm", "LSTM", "MatMul", "RNN"})
# Their results repeat elements, order them, or have constant ones among them.
_TYING = frozenset({
    "ArgMax", "ArgMin", "CumProd", "CumSum", "Expand", "GatherElements", "GatherND", "Hardmax",
    "NonMaxSuppression", "NonZero", "OneHot", "Pad", "Resize", "Scatter", "ScatterElements", "ScatterND",
    "Tile", "TopK", "Trilu", "Unique", "Upsample", "Where",
})  # fmt: skip
_COMPARISONS = frozenset({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
# One operand can decide the result by itself.
_MASKING = frozenset({"And", "Mul", "Or"})
_BROADCASTING = (
    _COMPARISONS | _MASKING | {"Add", "Div", "Max", "Mean", "Min", "Mod", "Pow", "Sub", "Sum", "Xor"}
)


def _sources(x: Tensor) -> Iterator[object]:
    recorder().looks += 1
    seen, pending = {x}, [x]
    while pending:
        x = pending.pop()
        if x.source is not None:
            yield x.source
        elif x.items is None:
            for each in x.inputs:
                if not isinstance(each, Tensor | None):
                    yield "unknown"
                elif each is not None and each not in seen:
                    seen.add(each)
                    pending.append(each)


def depends_on_inputs(x: Tensor) -> bool:
    return any(source in ("input", "random") for source in _sources(x) if isinstance(source, str))


def absence(x: Tensor) -> str | None:
    """The missing file, if that alone keeps this tensor's elements from being known."""
    if depends_on_inputs(x):
        return None
    files = (source for source in _sources(x) if isinstance(source, ir.ExternalTensor))
    return next((absence_of(source) for source in files if array_of(source) is None), None)


def free_roots(x: Tensor) -> frozenset[Tensor]:
    """The inputs or learned layers through which the data can choose each element apart, if it can."""
    recorder().looks += 1
    known: dict[Tensor, frozenset[Tensor]] = {}

    def roots(y: Tensor, depth: int) -> frozenset[Tensor]:
        if y.source is not None or y.items is not None or y.op in _TYING:
            return frozenset([y] if isinstance(y.source, str) and y.source != "unknown" else [])
        if y.op in _MIXING or depth > _MAX_DEPTH:
            return frozenset([y] if depends_on_inputs(y) else [])
        if y not in known:
            operands = [each for each in y.inputs if isinstance(each, Tensor)]
            found = [roots(each, depth + 1) for each in operands]
            known[y] = frozenset().union(*found) if _stays_free(y, operands, found) else frozenset()
        return known[y]

    return roots(x, 0)


def _stays_free(y: Tensor, operands: Sequence[Tensor], roots: Sequence[frozenset[Tensor]]) -> bool:
    if len(set(operands)) < len(operands) and y.op != "Mul":
        return False
    if y.op == "Concat":
        return all(roots)
    if y.op == "Gather":
        return bool(roots[0]) and len(set(items := operands[1].items or ())) == len(items) > 0
    if y.op not in _BROADCASTING:
        return bool(roots and roots[0])
    if y.op in _COMPARISONS and not _can_go_both_ways(y.op, *operands):
        return False
    pairs = list(zip(operands, roots, strict=True))
    if y.op in _MASKING and not all(own or _is_scale(x) for x, own in pairs):
        return False
    return any(own and same_shape(x.shape, y.shape) for x, own in pairs)


def _is_scale(x: Tensor) -> bool:
    if x.items is None:
        return "float" in x.dtype and not isinstance(x.source, str | None)
    return all(type(item) in (int, float) and item for item in x.items)


def _can_go_both_ways(comparison: str, a: Tensor, b: Tensor) -> bool:
    (low, high), (least, most) = map(span_of, (a, b) if comparison in ("Greater", "LessOrEqual") else (b, a))
    return low <= most and (high >= least if comparison == "Equal" else high > least)
