"""Strides and memory."""

from functools import cmp_to_key
from typing import Literal

from shapesmt.rules import exact, strides
from shapesmt.rules.arguments import real_axis
from shapesmt.rules.layouts import layout_of
from shapesmt.rules.registry import rule
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.spec.tracing import between, branch, unknown_if
from shapesmt.terms import Bool, Int, any_of, both, either, negate, select

Format = Literal["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"]


def known_strides(x: TensorType) -> Shape:
    layout = layout_of(x)
    unknown_if(both(negate(layout.known), x.numel() > 1), "{op} depends on strides that are not known")
    return layout.strides


def _exact_strides(x: TensorType, chosen: range) -> Shape:
    is_one = any_of(x.shape[i] == 1 for i in chosen)
    unknown_if(x.numel() == 0, "{op} of an empty tensor is not known")
    unknown_if(both(is_one, negate(exact.is_exact(x))), "{op} of this axis of size 1 is not known")
    steps, own = known_strides(x), exact.exact_of(x)
    return exact.chosen(own.cases) if own else steps


@rule("Tensor.stride", rare=True)
def stride(input: TensorType, dim: int | None = None) -> Int | Shape:
    if dim is None:
        return _exact_strides(input, range(input.ndim))
    dim = real_axis(input, dim)
    return _exact_strides(input, range(dim, dim + 1))[dim]


@rule("Tensor.storage_offset", rare=True)
def storage_offset(input: TensorType) -> Int:
    return between(0, None, (input, "offset"), is_loose=True)


@rule("Tensor.is_contiguous", rare=True)
def is_contiguous(input: TensorType, *, memory_format: Format = "contiguous_format") -> Bool:
    order = strides.CHANNELS_LAST.get(memory_format, tuple(range(input.ndim)))
    if len(order) != input.ndim:
        return False
    if memory_format in strides.CHANNELS_LAST:
        unknown_if(input.numel() == 0, "{op} has no rule for an empty channels-last tensor")
    return strides.has_strides(input.shape, known_strides(input), strides.dense_strides(input.shape, order))


@rule("Tensor.dim_order", rare=True)
def dim_order(input: TensorType) -> tuple[int, ...]:
    shape, steps = input.shape, known_strides(input)
    ties = (steps[i] == steps[j] for j in range(input.ndim) for i in range(j))
    ambiguous = either(any_of(size <= 1 for size in shape), any_of(step == 0 for step in steps), any_of(ties))
    unknown_if(
        input.ndim > 1 and ambiguous, "{op} is ambiguous where an axis has size 1, or two strides are equal"
    )

    def compare(i: int, j: int) -> int:
        return -1 if branch(steps[i] >= steps[j]) else 1

    return tuple(sorted(range(input.ndim), key=cmp_to_key(compare)))


# torch has no such methods.


@rule("Tensor.is_contiguous_at", rare=True)
def is_contiguous_at(input: TensorType, dim: int) -> Bool:
    """Whether a step along this axis lands just past the end of the next axis that is longer than 1."""
    dim, steps = real_axis(input, dim), known_strides(input)
    span: Int = 1
    for size, step in zip(input.shape[:dim:-1], steps[:dim:-1], strict=True):
        span = select(size == 1, span, size * step)
    return either(steps[dim] == span, input.shape[dim] == 1, input.numel() == 0)


@rule("Tensor.is_expanded", rare=True)
def is_expanded(input: TensorType, dim: int | None = None) -> Bool:
    chosen, steps = range(input.ndim) if dim is None else [real_axis(input, dim)], known_strides(input)
    return both(any_of(strides.is_expanded(input.shape[i], steps[i]) for i in chosen), input.numel() != 0)


@rule("Tensor.is_dense", rare=True)
def is_dense(input: TensorType) -> Bool:
    return strides.is_dense(input.shape, known_strides(input))


@rule("Tensor.has_overlap", rare=True)
def has_overlap(input: TensorType) -> Bool:
    steps = known_strides(input)
    apart = strides.surely_apart(input.shape, steps)
    if apart is not True:
        undecided = negate(either(apart, strides.surely_overlaps(input.shape, steps)))
        unknown_if(undecided, "the axes interleave in memory, and {op} cannot tell whether they meet")
    return negate(apart)
