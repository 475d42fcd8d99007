"""How many elements of a mask are set."""

from __future__ import annotations

from shapesmt.spec.builder import running
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import between
from shapesmt.terms import Int, same


def count_true(mask: TensorType) -> Int:
    return between(0, mask.numel(), subject=mask, is_loose=is_restricted(mask))


def is_restricted(x: TensorType) -> bool:
    """Whether the elements cannot be chosen freely: the sizes decide them, or they are repeated."""
    repeats = (
        x.layout is not None and x.layout.known is not False and any(same(s, 0) for s in x.layout.strides)
    )
    return repeats or running.get().provenance.is_constant(x)
