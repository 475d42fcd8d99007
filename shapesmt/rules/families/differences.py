"""Differences, gradients and the trapezoid rule."""

from collections.abc import Sequence

from shapesmt.rules.arguments import (
    Axes,
    at_least,
    axes,
    needs_dtype,
    needs_rank,
    real_axis,
    with_size,
    without_axis,
)
from shapesmt.rules.broadcasting import broadcast, result_dtype, with_rank
from shapesmt.rules.families.reductions import inexact
from shapesmt.rules.layouts import result_of
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import NUMBERS, promote, promote_all
from shapesmt.spec.tensor import Shape, TensorType, equal_shapes
from shapesmt.spec.tracing import branch, require, unknown_if
from shapesmt.terms import Int, maximum, total


def _shortened(shape: Shape, dim: int, by: Int = 1) -> Shape:
    return with_size(shape, dim, maximum(shape[dim] - by, 0))


@rule()
def diff(
    input: TensorType,
    n: Int = 1,
    dim: int = -1,
    prepend: TensorType | None = None,
    append: TensorType | None = None,
) -> TensorType:
    if not -input.ndim <= dim < input.ndim:
        unknown_if(n == 0, "{op} with n=0 may not check its axis")
    dim = real_axis(input, dim)
    at_least(0, "n", n)
    ends = [x for x in (prepend, append) if x is not None]
    for end in ends:
        fits = end.ndim == input.ndim and equal_shapes(
            without_axis(end.shape, dim), without_axis(input.shape, dim)
        )
        require(fits, "{op} cannot join {} to {} along axis {}", end.shape, input.shape, dim)
    if ends and branch(n == 0):
        unknown_if(any(x.requires_grad for x in ends), "{op} with n=0 ignores a tensor that requires grad")
        ends = []
    parts = [input, *ends]
    joined = with_size(input.shape, dim, total(x.shape[dim] for x in parts))
    return result_of(parts, _shortened(joined, dim, n), promote_all(x.dtype for x in parts))


@rule()
def gradient(
    input: TensorType,
    *,
    spacing: Number | complex | Sequence[Number | complex] | Sequence[TensorType] | None = None,
    dim: Axes | None = None,
    edge_order: int = 1,
) -> tuple[TensorType, ...]:
    chosen = list(range(input.ndim)) if dim is None else axes(dim, input.ndim)
    steps = spacing if isinstance(spacing, Sequence) else [1 if spacing is None else spacing] * len(chosen)
    require(len(steps) == len(chosen), "{op} needs {} spacings, got {}", len(chosen), len(steps))
    require(edge_order in (1, 2), "{op} needs an edge_order of 1 or 2, got {}", edge_order)
    require(input.dtype != "uint8", "{op} does not support uint8")
    tracked = {x.requires_grad for x in steps if isinstance(x, TensorType)}
    unknown_if(
        len(tracked) > 1 and not input.requires_grad, "{op} has no rule if only some spacings require grad"
    )
    return tuple(_slopes(input, i, step, edge_order) for i, step in zip(chosen, steps, strict=True))


def _slopes(x: TensorType, dim: int, step: Number | complex | TensorType, edge_order: int) -> TensorType:
    size = x.shape[real_axis(x, dim)]
    at_least(edge_order + 1, f"axis {dim}", size)
    needs_dtype(x.dtype, NUMBERS)
    if not isinstance(step, TensorType):
        return result_of([x], x.shape, inexact(result_dtype([x, step])))
    needs_rank(step, 1, name="coordinates")
    unknown_if(step.shape[0] <= edge_order, "{op} has no rule for too few coordinates")
    unknown_if(step.dtype == "bool", "{op} has no rule for bool coordinates")
    # torch does not compare the lengths, but only broadcasts the inner points.
    (inner,) = broadcast((size - 2,), (step.shape[0] - 2,))
    return result_of([x, step], with_size(x.shape, dim, inner + 2), promote(x.dtype, inexact(step.dtype)))


def _areas(y: TensorType, x: TensorType | None, dim: int) -> TensorType:
    """One trapezoid between each two neighbouring points."""
    for points in (y, x or y):
        require(points.dtype != "bool", "{op} does not support bool")
    if x is None:
        return TensorType(_shortened(y.shape, dim), inexact(y.dtype))
    shape = with_rank(x.shape, y.ndim)
    if x.ndim == 1:
        count = y.shape[dim]
        require(x.shape[0] == count, "{op} needs an x for each of the {} points, got {}", count, x.shape[0])
        shape = with_size((1,) * y.ndim, dim, count)
    return TensorType(
        broadcast(_shortened(y.shape, dim), _shortened(shape, dim)), inexact(promote(y.dtype, x.dtype))
    )


def _integral(y: TensorType, x: TensorType | None, dim: int) -> TensorType:
    dim = real_axis(y, dim)
    if branch(y.shape[dim] == 0):  # torch returns new zeros, and checks nothing
        unknown_if(y.requires_grad or (x or y).requires_grad, "{op} over an empty axis loses its grad")
        return TensorType(without_axis(y.shape, dim), y.dtype)
    areas = _areas(y, x, dim)
    return result_of([y, x], without_axis(areas.shape, dim), areas.dtype)


@rule("trapezoid trapz")
def trapezoid(y: TensorType, x: TensorType, *, dim: int = -1) -> TensorType:
    return _integral(y, x, dim)


@rule("trapezoid trapz")
def even_trapezoid(y: TensorType, *, dx: Number = 1, dim: int = -1) -> TensorType:
    return _integral(y, None, dim)


@rule()
def cumulative_trapezoid(y: TensorType, x: TensorType, *, dim: int = -1) -> TensorType:
    return _areas(y, x, real_axis(y, dim))


@rule("cumulative_trapezoid")
def even_cumulative_trapezoid(y: TensorType, *, dx: Number = 1, dim: int = -1) -> TensorType:
    return _areas(y, None, real_axis(y, dim))
