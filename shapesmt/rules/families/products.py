"""Matrix products."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from shapesmt.errors import SpecError
from shapesmt.rules.arguments import needs_dtype, needs_rank, same_dtype, spread
from shapesmt.rules.broadcasting import broadcast, broadcast_into
from shapesmt.rules.layouts import packed, unknown_layout
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import DTYPES, FLOATS, REALS
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.spec.tracing import require, unknown

_INNER = "{op} needs equal inner sizes, got {} and {} in {} and {}"


def _product(a: TensorType, b: TensorType, shape: Shape) -> TensorType:
    same_dtype(a, b)
    needs_dtype(a.dtype, REALS, unsure=DTYPES)
    return TensorType(shape, a.dtype, None if a.layout is None and b.layout is None else packed(shape))


@rule()
def matmul(input: TensorType, other: TensorType) -> TensorType:
    a, b = input.shape, other.shape
    require(bool(a and b), "{op} cannot take a 0-dim tensor")
    inner = b[-2] if len(b) > 1 else b[0]
    require(a[-1] == inner, _INNER, a[-1], inner, a, b)
    return _product(input, other, broadcast(a[:-2], b[:-2]) + a[-2:-1] + (b[-1:] if len(b) > 1 else ()))


@rule()
def mm(input: TensorType, mat2: TensorType) -> TensorType:
    needs_rank(input, 2)
    needs_rank(mat2, 2)
    return matmul(input, mat2)


@rule()
def bmm(input: TensorType, mat2: TensorType) -> TensorType:
    needs_rank(input, 3)
    needs_rank(mat2, 3)
    (batch, *_), (other, *rest) = input.shape, mat2.shape
    require(batch == other, "{op} needs equal batch sizes, got {} and {}", batch, other)
    return matmul(input, TensorType((batch, *rest), mat2.dtype, mat2.layout))


@rule()
def linear(input: TensorType, weight: TensorType, bias: TensorType | None = None) -> TensorType:
    require(input.ndim > 0, "{op} cannot take a 0-dim tensor")
    needs_rank(weight, 1, 2, name="a weight")
    features = weight.shape[-1]
    require(input.shape[-1] == features, "{op} needs {} input features, got {}", features, input.shape[-1])
    result = replace(_product(input, weight, input.shape[:-1] + weight.shape[:-1]), layout=None)
    if bias is not None:
        # Beyond the usual bias, what torch accepts depends on the kernel that it picks.
        if bias.ndim != 1 or weight.ndim != 2 or bias.dtype != input.dtype:
            unknown("{op} has a rule only for a 1-dim bias of the input's dtype")
        broadcast_into(bias.shape, result.shape, "the bias")
    return result


@rule()
def einsum(equation: str, *operands: TensorType | Sequence[TensorType]) -> TensorType:
    tensors, labels = spread(operands), r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if not all(re.fullmatch(labels, term) for term in (*terms, right)):
        raise SpecError(f"{equation!r} is not an einsum equation")
    require(len(terms) == len(tensors), "{op} names {} operands, but is given {}", len(terms), len(tensors))
    sizes: dict[str, Shape] = {".": ()}
    for term, x in zip(terms, tensors, strict=True):
        for label, shape in _labelled(term.replace("...", "."), x).items():
            sizes[label] = broadcast(sizes.get(label, ()), shape)
    if not arrow:
        right = "..." + "".join(sorted(label for label in sizes if left.count(label) == 1))
    output = right.replace("...", ".")
    require(len(set(output)) == len(output) and set(output) <= set(sizes), "{op} cannot output {}", right)
    if len({x.dtype for x in tensors}) > 1 or tensors[0].dtype not in FLOATS:
        unknown("{op} has a rule only for operands of one float dtype")
    shape = tuple(size for label in output for size in sizes[label])
    return TensorType(shape, tensors[0].dtype, unknown_layout(shape))


def _labelled(term: str, x: TensorType) -> dict[str, Shape]:
    spare = x.ndim - len(term.replace(".", ""))
    require(
        spare >= 0 if "." in term else spare == 0,
        "{op} cannot label {} with {}",
        x.shape,
        term.replace(".", "..."),
    )
    result: dict[str, Shape] = {}
    rest = x.shape
    for label in term:
        width = spare if label == "." else 1
        shape, rest = rest[:width], rest[width:]
        if label in result:
            require(result[label][0] == shape[0], "{op} needs equal sizes for {} in {}", label, x.shape)
        result[label] = shape
    return result
