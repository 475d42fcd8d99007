"""Ops that join tensors, take one apart, or pad it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from shapesmt.rules.arguments import Ints, at_least, axis, needs_dtype, real_axis, storable, with_size
from shapesmt.rules.families.indexing import part_of, select_index
from shapesmt.rules.families.views import unsqueeze
from shapesmt.rules.layouts import image_result, is_channels_first, packed, result_of
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import REALS, promote_all
from shapesmt.spec.tensor import ANY_VALUES, Shape, TensorType, equal_shapes
from shapesmt.spec.tracing import branch, concrete, require, simplified, unknown_if
from shapesmt.terms import Int, any_of, both, ceildiv, either, maximum, minimum, product, total


def _joined(tensors: Sequence[TensorType], parts: Sequence[TensorType], shape: Shape) -> TensorType:
    # The result is channels-last only if every part is.
    known = len(shape) not in (4, 5) or any_of(map(is_channels_first, parts))
    layout = None if known is True else packed(shape, known)
    values = None if all(x.values is None for x in tensors) else ANY_VALUES
    return TensorType(shape, promote_all(x.dtype for x in tensors), layout, values)


@rule("cat", "concat", "concatenate")
def cat(tensors: Sequence[TensorType], dim: int = 0) -> TensorType:
    require(bool(tensors), "{op} needs at least one tensor")
    require(all(x.ndim for x in tensors), "{op} cannot join 0-dim tensors")
    rank = max(x.ndim for x in tensors)
    # torch skips a tensor of shape [0], whatever the rank of the others.
    parts = [
        x for x in tensors if x.ndim != 1 or (rank == 1 and dim in (0, -1)) or not branch(x.shape[0] == 0)
    ]
    if not parts:
        return _joined(tensors, tensors, (0,))
    first = parts[0]
    dim = axis(dim, first.ndim)
    for other in parts[1:]:
        require(other.ndim == first.ndim, "{op} needs equal ranks, got {} and {}", first.shape, other.shape)
        for i, (a, b) in enumerate(zip(first.shape, other.shape, strict=True)):
            require(i == dim or a == b, "{op} needs equal sizes on axis {}, got {} and {}", str(i), a, b)
    return _joined(tensors, parts, with_size(first.shape, dim, total(x.shape[dim] for x in parts)))


@rule()
def stack(tensors: Sequence[TensorType], dim: int = 0) -> TensorType:
    require(bool(tensors), "{op} needs at least one tensor")
    first = tensors[0]
    for other in tensors[1:]:
        equal = equal_shapes(first.shape, other.shape)
        require(equal, "{op} needs equal shapes, got {} and {}", first.shape, other.shape)
    dim = axis(dim, first.ndim + 1)
    result = _joined(
        tensors, [unsqueeze(x, dim) for x in tensors], (*first.shape[:dim], len(tensors), *first.shape[dim:])
    )
    return replace(result, layout=result_of(tensors, result.shape, result.dtype).layout)


def _pieces(x: TensorType, dim: int, length: Int, count: Int) -> tuple[TensorType, ...]:
    whole = concrete(count, "the number of pieces from {op}") - 1
    return (*[part_of(x, dim, length)] * whole, part_of(x, dim, x.shape[dim] - whole * length))


@rule(keeps="some")
def split(tensor: TensorType, split_size_or_sections: Ints, dim: int = 0) -> tuple[TensorType, ...]:
    dim, sections = real_axis(tensor, dim), split_size_or_sections
    size = tensor.shape[dim]
    if isinstance(sections, Sequence):
        at_least(0, "each section", *sections)
        require(total(sections) == size, "{op} needs sections {} to add up to {}", sections, size)
        return tuple(part_of(tensor, dim, length) for length in sections)
    require(
        either(sections >= 1, both(sections == 0, size == 0)), "{op} needs a positive size, got {}", sections
    )
    return _pieces(tensor, dim, sections, 1 if branch(size == 0) else ceildiv(size, sections))


@rule(keeps="some")
def chunk(input: TensorType, chunks: Int, dim: int = 0) -> tuple[TensorType, ...]:
    dim = real_axis(input, dim)
    at_least(1, "the number of chunks", chunks)
    size = input.shape[dim]
    if branch(size == 0):
        return _pieces(input, dim, 0, chunks)
    length = ceildiv(size, chunks)
    if not isinstance(chunks, int) or chunks > 64:
        return _pieces(input, dim, length, ceildiv(size, length))
    # Rounding the length up can leave fewer chunks than were asked for. This way the test stays linear.
    count = next(n for n in range(chunks, 0, -1) if n == 1 or branch(size > (n - 1) * length))
    return _pieces(input, dim, length, count)


@rule(keeps="some")
def unbind(input: TensorType, dim: int = 0) -> tuple[TensorType, ...]:
    count = concrete(input.shape[real_axis(input, dim)], "the number of pieces from {op}")
    return (select_index(input, dim, 0),) * count if count else ()


PadMode = Literal["constant", "reflect", "replicate", "circular"]


@rule()
def pad(
    input: TensorType, pad: Sequence[Int], mode: PadMode = "constant", value: Number | None = None
) -> TensorType:
    count = len(pad) // 2
    require(len(pad) % 2 == 0 and count <= input.ndim, "{op} cannot apply {} to {}", pad, input.shape)
    if mode != "constant":
        _check_border_mode(input, count, mode, value)
    shape = list(input.shape)
    for i in range(count):
        size, before, after = shape[-1 - i], pad[2 * i], pad[2 * i + 1]
        shape[-1 - i] = size + before + after
        cropped = size + minimum(before, 0) + minimum(after, 0)
        too_much = ("{op} cannot apply ({}, {}) to an axis of size {} in {} mode", before, after, size, mode)
        if mode == "constant":
            require(simplified(cropped >= 0), *too_much)
            continue
        unknown_if(simplified(either(before < 0, after < 0)), f"negative padding in {mode} mode has no rule")
        if mode != "replicate":
            require(simplified(maximum(before, after) <= size - (mode == "reflect")), *too_much)
    if value is not None:
        storable(value, input.dtype)
    result = image_result([input], tuple(shape))
    # Pure cropping clones a slice, whose axes of size 1 keep their old strides.
    may_crop = any((amount >= 0) is not True for amount in pad)
    return replace(result, layout=result.layout or packed(shape)) if may_crop else result


def _check_border_mode(x: TensorType, count: int, mode: str, value: Number | None) -> None:
    require(
        value is None or (isinstance(value, int | float) and not value),
        "{op} takes no value in {} mode",
        mode,
    )
    supported = 1 <= count <= 3 and x.ndim - count in (1, 2)
    require(supported, "{op} in {} mode cannot pad {} axes of {}", mode, count, x.shape)
    if mode != "circular":
        needs_dtype(x.dtype, REALS)
        require(
            product(x.shape[-count - 1 :]) != 0,
            "{op} in {} mode allows only the batch of {} to be empty",
            mode,
            x.shape,
        )
