"""A tensor's *twin* is its TensorType in `rules.ranges`, which describes its element on demand."""

from dataclasses import replace
from typing import Any

import numpy as np

from shapesmt.frontends import stored
from shapesmt.frontends.onnx.constants import array_of
from shapesmt.frontends.onnx.logarithms import curve_of, truncated
from shapesmt.frontends.onnx.recorder import recorder
from shapesmt.frontends.onnx.sources import free_roots
from shapesmt.frontends.onnx.values import Tensor
from shapesmt.rules.ranges.elements import LIMITS, element_of, unknown_element
from shapesmt.rules.ranges.table import described
from shapesmt.spec.provenance import Element, Freedom
from shapesmt.spec.tensor import TensorType

_MAX_DEPTH = 80


def twin(x: Tensor, depth: int = 0) -> TensorType:
    builder = recorder()
    builder.looks += 1
    if x not in builder.twins:
        builder.twins[x] = _new_twin(x, depth)
    return builder.twins[x]


def cast_integers(x: Tensor) -> Tensor | None:
    """The integers or bools that these floats were cast from."""
    origin = x.inputs[0] if x.op in ("Cast", "CastLike") and x.dtype.startswith("float") else None
    return origin if isinstance(origin, Tensor) and origin.dtype in LIMITS else None


def _new_twin(x: Tensor, depth: int) -> TensorType:
    y = TensorType(x.shape, x.dtype)
    if x.dtype not in LIMITS:
        return _float_twin(x, y, depth)
    if x.items is not None:
        return described("tensor", y, x.array.tolist()) or _with_freedom(y, "fixed")
    if x.source == "input":
        return replace(y, values=None)
    if x.source is not None and not isinstance(x.source, str):
        return _stored_twin(y, x.source)
    if x.source == "unknown" or depth > _MAX_DEPTH:
        return _with_freedom(y, "fixed")
    twins = recorder().twins
    # The same op on the same data gives the same data.
    key = x if x.source else (x.template, *(_identity(each, depth + 1) for each in x.inputs))
    if key not in twins:
        twins[key] = _computed_twin(x, y, depth)
    return twins[key]


def _float_twin(x: Tensor, y: TensorType, depth: int) -> TensorType:
    """It tells only whether an element is 0."""
    elements = recorder().provenance.elements
    if integers := cast_integers(x):
        elements[y] = element_of(twin(integers, depth + 1))
    elif x.span[0] > 0 or x.span[1] < 0:
        elements[y] = Element(1, 1, 1)
    else:
        return _with_freedom(y, _freedom_of_mask(x))
    return y


def _identity(x: object, depth: int) -> object:
    if not isinstance(x, Tensor) or (x.items is None and x.dtype not in LIMITS):
        return x
    return twin(x, depth) if x.items is None else (x.shape, x.dtype, x.items)


def _computed_twin(x: Tensor, y: TensorType, depth: int) -> TensorType:
    def operand(i: int) -> TensorType:
        given = x.inputs[i]
        assert isinstance(given, Tensor)
        return twin(given, depth + 1)

    builder = recorder()
    y = x.holds(y, operand) if x.holds else y
    if curve := curve_of(x):
        y = truncated(_with_freedom(y, "fixed"), curve, twin(curve.source, depth + 1))
    builder.constraints.supply.follow(
        (builder.twins[each] for each in x.inputs if each in builder.twins), [y]
    )
    if y in builder.provenance.elements:
        return y
    operands = [each for each in x.inputs if isinstance(each, Tensor)]
    if y.dtype == "bool":
        is_of_floats = all(each.dtype not in LIMITS for each in operands)
        return _with_freedom(y, _freedom_of_mask(x) if is_of_floats else "fixed")
    if y.values and y.values.attained:
        return _with_freedom(y, "anywhere" if x.source or any(map(free_roots, operands[:1])) else "fixed")
    return _with_freedom(y, "opaque" if free_roots(x) else "fixed")


def _freedom_of_mask(x: Tensor) -> Freedom:
    """A second mask on the same floats, such as `x <= 0` after `x > 0`, is tied to the first."""
    roots, masked = free_roots(x), recorder().masked
    is_free = bool(roots) and masked.isdisjoint(roots)
    masked.update(roots)
    return "alone" if is_free else "fixed"


def _with_freedom(y: TensorType, freedom: Freedom) -> TensorType:
    if freedom == "fixed" and y.values is not None:
        y = replace(y, values=y.values._replace(attained=False))
    recorder().provenance.elements[y] = unknown_element(y, freedom)
    return y


def _stored_twin(y: TensorType, source: Any) -> TensorType:
    array = array_of(source)
    if array is None or not array.size:
        return _with_freedom(y, "fixed")
    flat = array.ravel().astype(np.int64)
    low, high = int(flat.min()), int(flat.max())
    return stored.with_data(y, low, high, lambda: bool((np.diff(flat) == 1).all()), array.ravel().tolist)
