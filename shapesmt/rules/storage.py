"""Views that read a tensor's memory in another way. Where a tensor starts in its storage is not modelled."""

import re

from shapesmt.rules.layouts import layout_of
from shapesmt.spec.builder import running
from shapesmt.spec.dtypes import QUANTIZED
from shapesmt.spec.tensor import Layout, Shape, TensorType
from shapesmt.spec.tracing import may_fail_if, require, unknown_if
from shapesmt.terms import Bool, Int, any_of, both, either, implies, negate, same, select, total


def element_bytes(dtype: str) -> int:
    bits = re.search(r"\d+", dtype)
    return int(bits[0]) // 8 if bits else 1


def extent(shape: Shape, strides: Shape) -> Int:
    """How many elements of storage the tensor reaches over."""
    last = total((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return select(any_of(size == 0 for size in shape), 0, last + 1)


def may_be_offset(x: TensorType) -> bool:
    """Whether `x` may be a slice of another tensor. The caller's own are taken to be aligned."""
    return any(not same(other.numel(), x.numel()) for other in running.get().provenance.sharers(x))


def needs_adjacent_elements(x: TensorType) -> None:
    strides, known, _ = layout_of(x)
    is_sure = x.layout is None or both(known, x.shape[-1] > 1)
    may_fail_if(negate(is_sure), "{op} depends on strides that are not known")
    require(implies(is_sure, strides[-1] == 1), "{op} needs stride 1 on the last axis, got {}", strides[-1])


def grouped_strides(x: TensorType, count: int, *, checks_all: bool) -> Shape:
    """The strides of all axes but the last, in groups of `count` elements.

    With `checks_all`, torch looks at those of axes of size 1 too.
    """
    strides, known, _ = layout_of(x)
    may_fail_if(x.numel() == 0, "{op} depends on the strides of an empty tensor")
    for size, stride in zip(x.shape[:-1], strides, strict=False):
        is_unseen: Bool = x.layout is not None and size == 1
        may_fail_if(both(checks_all, is_unseen), "{op} depends on the stride of an axis of size 1")
        is_whole = either(stride % count == 0, is_unseen, negate(known), x.numel() == 0)
        require(is_whole, "{op} needs the strides {} to be multiples of {}", strides[:-1], count)
    return tuple(stride // count for stride in strides[:-1])


def reinterpreted(x: TensorType, dtype: str) -> TensorType:
    unknown_if(x.dtype in QUANTIZED or dtype in QUANTIZED, "{op} has no rule for quantized dtypes")
    old, new = element_bytes(x.dtype), element_bytes(dtype)
    if old == new:
        return TensorType(x.shape, dtype, x.layout)
    require(x.ndim > 0, "{op} cannot turn a 0-dim tensor of {} into {}", x.dtype, dtype)
    needs_adjacent_elements(x)
    if old > new:
        length = x.shape[-1] * (old // new)
        strides = tuple(stride * (old // new) for stride in layout_of(x).strides[:-1])
    else:
        count, length = new // old, x.shape[-1] // (new // old)
        uneven = "{op} needs the last size of {} to be a multiple of {}, to make {}"
        require(x.shape[-1] % count == 0, uneven, x.shape, count, dtype)
        may_fail_if(may_be_offset(x), "{op} depends on where a slice starts in its storage")
        strides = grouped_strides(x, count, checks_all=True)
    return TensorType((*x.shape[:-1], length), dtype, x.layout and Layout((*strides, 1), x.layout.known))
