"""Describing a tensor whose data is at hand: a weight, a buffer or a constant."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from shapesmt.rules import calls
from shapesmt.rules.exact import as_given
from shapesmt.spec.builder import running
from shapesmt.spec.tensor import ANY_VALUES, Layout, TensorType, Values

# A table up to this size is followed element by element, and a larger one by its range.
_MAX_LISTED = 32
META_NOTE = "Integer buffers on the meta device have no data, and are taken to be valid as indices."


def layout_with(shape: Sequence[int], strides: Sequence[int]) -> Layout | None:
    is_plain, span = True, 1
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        is_plain, span = is_plain and stride == span, span * max(size, 1)
    return None if is_plain else as_given(tuple(strides))


def without_data(known: TensorType) -> TensorType:
    """Integers or truth values on the meta device."""
    notes = running.get().constraints.notes
    if known.dtype != "bool" and META_NOTE not in notes:
        notes.append(META_NOTE)
    return replace(known, values=None)


def with_data(
    known: TensorType, low: int, high: int, counts_up: Callable[[], bool], elements: Callable[[], list[Any]]
) -> TensorType:
    """Integers or truth values. Where an op can say exactly where each value is, they become its result."""
    provenance, count = running.get().provenance, known.numel()
    options, is_short = {"dtype": known.dtype, "device": known.device}, bool(count <= _MAX_LISTED)
    made = None
    if known.layout is None or is_short:
        if low == high:
            made = calls.apply("full", [known.shape, bool(low) if known.dtype == "bool" else low], options)
        elif known.dtype != "bool" and high - low + 1 == count and counts_up():
            made = calls.apply(
                "view", [calls.apply("arange", [low, high + 1], options), known.shape], {}, method=True
            )
        elif is_short:
            made = calls.apply("tensor", [_nested(elements(), known.shape)], options)
    if made is not None and (made.shape, made.dtype, made.layout) == (known.shape, known.dtype, known.layout):
        return provenance.copy_of(made)
    result = replace(known, values=ANY_VALUES if known.dtype == "bool" else Values(low, high, low == high))
    provenance.mark_constant(result)
    return result


def _nested(flat: list[Any], shape: Sequence[Any]) -> Any:
    for size in reversed(shape):
        flat = [flat[i : i + size] for i in range(0, len(flat), size)]
    return flat[0]
