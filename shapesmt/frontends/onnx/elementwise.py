"""Applying a function to the listed elements of broadcast operands."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from shapesmt.frontends.onnx import floats
from shapesmt.frontends.onnx.element_types import INTEGER_LIMITS, wrapped
from shapesmt.frontends.onnx.values import ANY_SPAN, Holds, Span, Tensor, is_listable
from shapesmt.rules.broadcasting import broadcast

# Gives None for an element that it cannot follow.
type Compute = Callable[..., Any]


def elementwise(
    operands: Sequence[Tensor],
    compute: Compute | None,
    holds: Holds | None = None,
    dtype: str | None = None,
    span: Span = ANY_SPAN,
) -> Tensor:
    shape, dtype = broadcast(*(x.shape for x in operands)), dtype or operands[0].dtype
    if compute and all(x.items is not None for x in operands) and is_listable(shape):
        items = tuple(map(compute, *(_stretched(x, shape) for x in operands), strict=True))
        if not any(item is None for item in items):
            return Tensor(
                shape, dtype, tuple(wrapped(n, dtype) for n in items) if dtype in INTEGER_LIMITS else items
            )
    return Tensor(shape, dtype, holds=holds, span=span)


def _stretched(x: Tensor, shape: Any) -> Any:
    assert x.items is not None
    if len(x.items) == 1:
        return x.items * prod(shape)
    return x.items if x.shape == shape else np.broadcast_to(x.array, shape).flat


def for_dtype(dtype: str, on_integers: Compute | None, on_floats: Compute | None) -> Compute | None:
    return on_integers if dtype in INTEGER_LIMITS else on_floats if dtype in floats.PRECISION else None
