"""The strides of results that are channels-last if an input is.

torch decides that from the strides of all axes, so an input with an axis of size 1 needs exact strides.
One of rank 3 counts as an image of height 1.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from shapesmt.rules import exact
from shapesmt.rules.layouts import has_outer_channels, layout_of, packed, spans
from shapesmt.spec.tensor import Layout, Shape, TensorType
from shapesmt.spec.tracing import require
from shapesmt.terms import Bool, all_of, any_of, both, either, implies, negate, same

MemoryFormat = Literal["preserve_format", "contiguous_format", "channels_last", "channels_last_3d"] | None


def channels_last(shape: Shape, known: Bool = True) -> Layout:
    batch, *spatial, channels = spans((shape[0], *shape[2:], shape[1]))[1:]
    return exact.exactly((batch, channels, *spatial), known)


def is_dense_channels_last(x: TensorType) -> bool:
    """Whether the strides, where they are known, are plainly those of `channels_last`."""
    if x.layout is None or x.ndim not in (4, 5):
        return False
    triples = zip(x.shape, x.layout.strides, channels_last(x.shape).strides, strict=True)
    return all(same(size, 1) or same(a, b) for size, a, b in triples)


class Format(NamedTuple):
    """Whether torch takes a tensor for channels-last, at the sizes where that is `known`."""

    is_last: Bool
    known: Bool = True


def _inside_out(rank: int) -> tuple[int, ...]:
    return 1, *range(rank - 1, 1, -1), 0


def looks_last(shape: Shape, strides: Shape) -> Bool:
    """torch's test, for the exact strides of a tensor that is not empty."""
    if same(strides[1], 0) or exact.are_same(strides, packed(shape).strides):
        return False
    order = _inside_out(len(shape))
    nested = (exact.is_at_least(strides[j], strides[i] * shape[i]) for i, j in pairwise(order))
    is_spread = any_of(size != 1 for size in shape[1:])
    return both(
        *nested, is_spread is True or either(is_spread, negate(exact.is_equal(strides[2], strides[1])))
    )


def _is_plainly_last(x: TensorType) -> Bool:
    strides, known, _ = layout_of(x)
    nested = (strides[j] >= strides[i] * x.shape[i] for i, j in pairwise(_inside_out(x.ndim)))
    return both(known, strides[1] != 0, *(size > 1 for size in x.shape), *nested)


def format_of(x: TensorType) -> Format:
    """For a tensor that is not empty."""
    if x.layout is None:
        return Format(False)
    own, is_exact = x.layout.exact, exact.is_exact(x)
    if own is None:
        # Choosing one format here, and not in the formula, keeps the strides of a deep network simple.
        last = _is_plainly_last(x)
        is_likely = last is True or (last is not False and same(x.layout.strides[1], 1))
        return Format(is_likely, last if is_likely else has_outer_channels(x))
    is_last = exact.holds(own, lambda strides: looks_last(x.shape, strides))
    if own.known is True:
        return Format(is_last, is_exact)
    views = [(when, TensorType(x.shape, x.dtype, Layout(strides))) for when, strides in own.cases]
    is_plain = exact.by_case([(w, either(_is_plainly_last(y), has_outer_channels(y))) for w, y in views])
    return Format(is_last, both(x.layout.known, either(own.known, is_plain)))


def is_channels_last(x: TensorType) -> Bool:
    """Where torch is known to take the tensor for channels-last."""
    return both(*format_of(x), x.numel() != 0)


def is_channels_first(x: TensorType) -> Bool:
    """Where torch is known not to take the tensor for channels-last."""
    if x.ndim < 4:
        return x.layout is None
    is_last, known = format_of(x)
    return either(both(known, negate(is_last)), x.layout is not None and has_outer_channels(x))


def layout_for(shape: Shape, format: Format, *, is_reliable: Bool = True) -> Layout | None:
    """That of a new tensor. Unless channels-last `is_reliable`, it may be contiguous anyway."""
    is_last, known = format.is_last, both(format.known, implies(format.is_last, is_reliable))
    if is_last is False and known is True:
        return None
    first, last = packed(shape).strides, channels_last(shape).strides
    cases = exact.split(True, is_last, last, first)
    formats_agree = either(shape[1] == 1, all_of(size == 1 for size in shape[2:]))
    strides = first if formats_agree is True else exact.chosen(cases)
    return Layout(strides, either(known, formats_agree), exact.gathered(cases, known))


def formatted(inputs: Sequence[TensorType], shape: Shape, *, is_reliable: Bool = True) -> TensorType:
    """Images that are channels-last if any input is, and empty if any is."""
    formats = [format_of(x) for x in inputs]
    known = either(all_of(f.known for f in formats), any_of(both(*f) for f in formats))
    format = Format(any_of(f.is_last for f in formats), known)
    return TensorType(shape, inputs[0].dtype, layout_for(shape, format, is_reliable=is_reliable))


def shared_format(parts: Sequence[TensorType], shape: Shape, *, is_reliable: Bool = True) -> Layout | None:
    """The layout of a result that is channels-last only if all the parts are, and that `is_reliable`."""
    if len(shape) not in (4, 5) or any(x.ndim != len(shape) or x.layout is None for x in parts):
        return None
    formats = [format_of(x) for x in parts]
    known = either(
        all_of(f.known for f in formats), any_of(both(f.known, negate(f.is_last)) for f in formats)
    )
    # A size that the result has too may be taken to be positive.
    filled = (n != 0 for x in parts for n in x.shape if not any(same(n, m) for m in shape))
    is_last = both(*(f.is_last for f in formats), *filled)
    return layout_for(shape, Format(is_last, known), is_reliable=is_reliable)


def image_result(inputs: Sequence[TensorType], shape: Shape) -> TensorType:
    """The result of an op that may go channels-last. For one that is sure to, see `formatted`."""
    is_plain = all(x.layout is None for x in inputs)
    layout = None if is_plain else packed(shape, all_of(map(is_channels_first, inputs)))
    return TensorType(shape, inputs[0].dtype, layout)


def layout_in(shape: Shape, memory_format: MemoryFormat) -> Layout | None:
    """That of a new tensor, which has no format to preserve."""
    require(memory_format != "preserve_format", "{op} cannot take preserve_format")
    if memory_format in (None, "contiguous_format"):
        return None
    rank = 4 if memory_format == "channels_last" else 5
    require(len(shape) == rank, "{op} needs rank {} for {}, got {}", rank, memory_format, shape)
    return channels_last(shape)
