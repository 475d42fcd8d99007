"""Histograms."""

import math
from collections.abc import Sequence
from typing import Any

from shapesmt.rules.arguments import at_least, named, needs_dtype, needs_rank, same_dtype
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number, compare
from shapesmt.spec.dtypes import FLOATS, FULL_FLOATS
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.spec.tracing import branch, concrete, require, unknown
from shapesmt.terms import Int

_MAX_COORDINATES = 16


def _check_range(low: Number, high: Number) -> None:
    is_finite = all(math.isfinite(end) for end in (low, high) if isinstance(end, float))
    require(is_finite, "{op} needs a finite range, got {} to {}", low, high)
    require(compare("<=", low, high), "{op} needs a range that ascends, got {} to {}", low, high)


@rule(detached=True)
def histc(input: TensorType, bins: Int = 100, min: Number = 0, max: Number = 0) -> TensorType:
    at_least(1, "bins", bins)
    if not (isinstance(min, float) and isinstance(max, float) and min == max):  # then the data decides
        _check_range(min, max)
    needs_dtype(input.dtype, FLOATS)
    return TensorType((bins,), input.dtype)


def _even_edges(x: TensorType, counts: Sequence[Int], ends: Sequence[Number] | None) -> list[TensorType]:
    at_least(1, "bins", *counts)
    needs_dtype(x.dtype, FULL_FLOATS, unsure=() if ends is None else FLOATS)
    if ends is not None:
        wanted = 2 * len(counts)
        require(len(ends) == wanted, "{op} needs a range of {} numbers, got {}", wanted, len(ends))
        for low, high in zip(ends[::2], ends[1::2], strict=True):
            _check_range(low, high)
    return [TensorType((count + 1,), x.dtype) for count in counts]


def _counts(x: TensorType, edges: Sequence[TensorType], weight: TensorType | None) -> TensorType:
    for row in edges:
        needs_rank(row, 1, name="bin edges")
        at_least(2, "the number of bin edges", row.shape[0])
    same_dtype(x, *edges, weight)
    needs_dtype(x.dtype, FLOATS)
    return TensorType(tuple(row.shape[0] - 1 for row in edges), x.dtype)


@rule()
def histogram(
    input: TensorType,
    bins: Int = 100,
    *,
    range: Sequence[Number] | None = None,
    weight: TensorType | None = None,
    density: bool = False,
) -> tuple[TensorType, ...]:
    return histogram_by_edges(input, _even_edges(input, [bins], range)[0], weight=weight)


@rule("histogram")
def histogram_by_edges(
    input: TensorType, bins: TensorType, *, weight: TensorType | None = None, density: bool = False
) -> tuple[TensorType, ...]:
    if weight:
        fits = weight.numel() == input.numel()
        require(fits, "{op} needs a weight for each element of {}, got {}", input.shape, weight.shape)
    return named("hist bin_edges", _counts(input, [bins], weight), TensorType(bins.shape, bins.dtype))


@rule(aliases=True)
def histogramdd(
    input: TensorType,
    bins: Int | Sequence[Int] | Sequence[TensorType],
    range: Sequence[Number] | None = None,
    weight: TensorType | None = None,
    density: bool = False,
) -> tuple[TensorType, ...]:
    require(input.ndim >= 2, "{op} needs at least 2 axes, got {}", input.shape)
    *points, coordinates = input.shape
    if not isinstance(bins, Sequence):
        if branch(coordinates > _MAX_COORDINATES):
            unknown(f"{{op}} has no rule for points with more than {_MAX_COORDINATES} coordinates")
        bins = [bins] * concrete(coordinates, "the number of coordinates")
    require(coordinates == len(bins), "{op} needs bins for {} coordinates, got {}", coordinates, len(bins))
    given = [row for row in bins if isinstance(row, TensorType)]
    edges: Any = tuple(given or _even_edges(input, [n for n in bins if not isinstance(n, TensorType)], range))
    if weight:
        fits = equal_shapes(weight.shape or (1,), points)
        require(fits, "{op} needs a weight of shape {}, got {}", points, weight.shape)
    return named("hist bin_edges", _counts(input, edges, weight), edges)
