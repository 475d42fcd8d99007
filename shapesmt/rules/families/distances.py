"""Distances and similarities."""

from typing import Literal

from shapesmt.rules.arguments import needs_rank, same_dtype
from shapesmt.rules.broadcasting import broadcast, result_dtype
from shapesmt.rules.families.reductions import inexact, reduced
from shapesmt.rules.families.vector_norms import vector_norm
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import FLOATS, FULL_FLOATS, promote_all
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require
from shapesmt.terms import Bool, both, either


def _difference(a: TensorType, b: TensorType) -> TensorType:
    require("bool" not in (a.dtype, b.dtype), "{op} does not support bool")
    return TensorType(broadcast(a.shape, b.shape), result_dtype([a, b]))


@rule(cpu_scalars=True)
def dist(input: TensorType, other: TensorType, p: float = 2) -> TensorType:
    return vector_norm(_difference(input, other), p)


@rule(cpu_scalars=True)
def pairwise_distance(
    x1: TensorType, x2: TensorType, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> TensorType:
    difference = _difference(x1, x2)
    return vector_norm(TensorType(difference.shape, inexact(difference.dtype)), p, -1, keepdim)


@rule()
def cosine_similarity(x1: TensorType, x2: TensorType, dim: int = 1, eps: float = 1e-8) -> TensorType:
    common = result_dtype([x1, x2])
    require(common in FLOATS, "{op} does not support {}", common)
    require(eps >= 0, "{op} needs eps to be at least 0, got {}", eps)
    # Both are expanded first, so a 0-dim float counts in full.
    dtype = promote_all(x.dtype for x in (x1, x2) if x.dtype in FLOATS)
    return reduced(TensorType(broadcast(x1.shape, x2.shape), dtype), dim, False, dtype)


def _check_points(x: TensorType, p: float, *, skips_kernel: Bool) -> None:
    """The kernel that compares points pair by pair lacks the 16-bit floats."""
    require(p >= 0, "{op} needs p to be at least 0, got {}", p)
    is_supported = x.dtype in FULL_FLOATS or both(x.dtype in FLOATS, skips_kernel)
    require(is_supported, "{op} does not support {}", x.dtype)


@rule()
def cdist(
    x1: TensorType,
    x2: TensorType,
    p: float = 2.0,
    compute_mode: Literal[
        "use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"
    ] = "use_mm_for_euclid_dist_if_necessary",
) -> TensorType:
    for x in (x1, x2):
        require(x.ndim >= 2, "{op} needs at least 2 axes, got {}", x.shape)
    (rows, width), (columns, other_width) = x1.shape[-2:], x2.shape[-2:]
    require(width == other_width, "{op} needs points of one size, got {} and {}", width, other_width)
    shape = (*broadcast(x1.shape[:-2], x2.shape[:-2]), rows, columns)
    same_dtype(x1, x2)
    is_large = either(compute_mode == "use_mm_for_euclid_dist", rows > 25, columns > 25)
    uses_matmul = both(p == 2, compute_mode != "donot_use_mm_for_euclid_dist", is_large)
    _check_points(x1, p, skips_kernel=either(uses_matmul, x1.numel() == 0, x2.numel() == 0))
    return TensorType(shape, x1.dtype)


@rule()
def pdist(input: TensorType, p: float = 2) -> TensorType:
    needs_rank(input, 2)
    count, width = input.shape
    _check_points(input, p, skips_kernel=either(count <= 1, width == 0))
    return TensorType((count * (count - 1) // 2,), input.dtype)
