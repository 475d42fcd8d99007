"""The strides of results that are channels-last if an input is.

torch decides that from the strides of all axes. Those of axes of size 1 are not modelled, so an input that
has one is never known to be taken for channels-last. One of rank 3 counts as an image of height 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from shapesmt.rules.layouts import has_outer_channels, packed, spans
from shapesmt.spec.tensor import Layout, Shape, TensorType
from shapesmt.spec.tracing import require
from shapesmt.terms import Bool, all_of, any_of, both, either, product, same

MemoryFormat = Literal["preserve_format", "contiguous_format", "channels_last", "channels_last_3d"] | None


def channels_last(shape: Shape, known: Bool = True) -> Layout:
    batch, *spatial, channels = spans((shape[0], *shape[2:], shape[1]))[1:]
    return Layout((batch, channels, *spatial), known)


def is_dense_channels_last(x: TensorType) -> bool:
    """Whether the strides, where they are known, are plainly those of `channels_last`."""
    if x.layout is None or x.ndim not in (4, 5):
        return False
    triples = zip(x.shape, x.layout.strides, channels_last(x.shape).strides, strict=True)
    return all(same(size, 1) or same(a, b) for size, a, b in triples)


def is_channels_last(x: TensorType) -> Bool:
    """Where torch is known to take the tensor for channels-last."""
    if x.layout is None:
        return False
    (strides, known), order = x.layout, (1, *range(x.ndim - 1, 1, -1), 0)
    nested = (strides[outer] >= strides[inner] * x.shape[inner] for inner, outer in pairwise(order))
    return both(known, strides[1] != 0, *(size > 1 for size in x.shape), *nested)


def formatted(inputs: Sequence[TensorType], shape: Shape, *, is_reliable: Bool = True) -> TensorType:
    """Images in the format of the inputs. Unless that `is_reliable`, they may be contiguous anyway."""
    if all(x.layout is None for x in inputs):
        return TensorType(shape, inputs[0].dtype)
    last = both(is_reliable, any_of(map(is_channels_last, inputs)))
    # Choosing one format here, and not in the formula, keeps the strides of a deep network simple.
    is_likely = any(x.layout and same(x.layout.strides[1], 1) for x in inputs)
    if same(shape[1], 1) or same(product(shape[2:]), 1):
        layout = packed(shape)
    elif last is True or (last is not False and is_likely):
        layout = channels_last(shape, last)
    else:
        layout = packed(shape, all_of(map(has_outer_channels, inputs)))
    return TensorType(shape, inputs[0].dtype, layout)


def shared_format(parts: Sequence[TensorType], shape: Shape, *, is_reliable: Bool = True) -> Layout | None:
    """The layout of a result that is channels-last only if all the parts are, and that `is_reliable`."""
    if len(shape) not in (4, 5) or any(x.ndim != len(shape) for x in parts):
        return None
    first = any_of(map(has_outer_channels, parts))
    if first is True:
        return None
    last = both(is_reliable, *map(is_channels_last, parts))
    formats_agree = either(shape[1] == 1, product(shape[2:]) == 1)
    is_likely = all(x.layout and same(x.layout.strides[1], 1) for x in parts)
    if last is True or (last is not False and is_likely):
        return channels_last(shape, either(last, formats_agree))
    return packed(shape, either(first, formats_agree))


def layout_in(shape: Shape, memory_format: MemoryFormat) -> Layout | None:
    """That of a new tensor, which has no format to preserve."""
    require(memory_format != "preserve_format", "{op} cannot take preserve_format")
    if memory_format in (None, "contiguous_format"):
        return None
    rank = 4 if memory_format == "channels_last" else 5
    require(len(shape) == rank, "{op} needs rank {} for {}, got {}", rank, memory_format, shape)
    return channels_last(shape)
