"""Vector and matrix norms."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from shapesmt.rules.arguments import Axes, axes, axis, listed, storable
from shapesmt.rules.families.reductions import extent, needs_elements, reduced
from shapesmt.rules.layouts import packed, pointwise_result
from shapesmt.rules.mutation import in_place
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number, compare
from shapesmt.spec.dtypes import HALVES, INEXACT, category, dtype_named, promote, real_of
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require, unknown_if

_MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, inf, -inf)
_BY_SINGULAR_VALUES = ("nuc", 2, -2)
# These orders take a maximum over the rows (0), the columns (1) or both; their negatives take a minimum.
_COMPARED: dict[float, tuple[int, ...]] = {inf: (0,), 1: (1,), 2: (0, 1)}


def _norm_dtype(x: TensorType, dtype: str | None) -> str:
    require(x.dtype in INEXACT, "{op} does not support {}", x.dtype)
    wanted = dtype_named(dtype or x.dtype)
    is_widening = category(wanted) == category(x.dtype) and promote(x.dtype, wanted) == wanted
    require(is_widening, "{op} cannot compute a norm of {} in {}", x.dtype, wanted)
    return real_of(wanted)


@rule("linalg.vector_norm")
def vector_norm(
    input: TensorType,
    ord: float = 2,
    dim: Axes | None = None,
    keepdim: bool = False,
    *,
    dtype: str | None = None,
) -> TensorType:
    if ord < 0 or ord == inf:
        needs_elements(input, dim)
    return reduced(input, dim, keepdim, _norm_dtype(input, dtype))


@rule("linalg.matrix_norm")
def matrix_norm(
    input: TensorType,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: str | None = None,
) -> TensorType:
    require(input.ndim >= 2, "{op} needs at least 2 axes for a matrix norm, got {}", input.shape)
    require(len(dim) == 2, "{op} needs 2 axes for a matrix norm, got {}", dim)
    require(ord in _MATRIX_ORDERS, "{op} has no matrix norm of order {}", ord)
    pair = axes(dim, input.ndim)
    if not isinstance(ord, str) and abs(ord) in _COMPARED:
        compared = [pair[side] for side in _COMPARED[abs(ord)]]
        if ord < 0:
            needs_elements(input, compared)
        elif input.requires_grad:
            unknown_if(extent(input, compared) == 0, "{op} of an empty matrix loses its grad")
    result = reduced(input, dim, keepdim, _norm_dtype(input, dtype))
    if ord not in _BY_SINGULAR_VALUES:
        return result
    require(input.dtype not in HALVES, "{op} of order {} does not support {}", ord, input.dtype)
    return replace(result, layout=packed(result.shape)) if keepdim else result


@rule("linalg.norm")
def linalg_norm(
    input: TensorType,
    ord: float | str | None = None,
    dim: Axes | None = None,
    keepdim: bool = False,
    *,
    dtype: str | None = None,
) -> TensorType:
    chosen = range(input.ndim) if dim is None else listed(dim)
    if dim is not None or ord is not None:
        require(len(chosen) in (1, 2), "{op} needs 1 or 2 axes to reduce, got {}", len(chosen))
    if isinstance(ord, str) or (ord is not None and len(chosen) == 2):
        return matrix_norm(input, ord, tuple(chosen), keepdim, dtype=dtype)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


@rule()
def norm(
    input: TensorType,
    p: float | str | None = "fro",
    dim: Axes | None = None,
    keepdim: bool = False,
    *,
    dtype: str | None = None,
) -> TensorType:
    if p is None or (p == "fro" and (dim is None or len(listed(dim)) <= 2)):
        p = 2
    if not isinstance(p, str):
        return vector_norm(input, p, dim, keepdim, dtype=dtype)
    chosen = tuple(range(input.ndim)) if dim is None else listed(dim)
    return matrix_norm(input, p, chosen, keepdim, dtype=dtype)


@rule("Tensor.norm")
def norm_method(
    input: TensorType,
    p: float | str | None = "fro",
    dim: Axes | None = None,
    keepdim: bool = False,
    dtype: str | None = None,
) -> TensorType:
    return norm(input, p, dim, keepdim, dtype=dtype)


@rule()
def normalize(
    input: TensorType, p: float | str | None = 2.0, dim: Axes | None = 1, eps: Number = 1e-12
) -> TensorType:
    norms = norm(input, p, dim, keepdim=True)
    storable(eps, norms.dtype)
    return pointwise_result([input, norms], input.shape, input.dtype)


@rule()
def renorm(input: TensorType, p: float, dim: int, maxnorm: Number) -> TensorType:
    require(input.ndim >= 2, "{op} needs at least 2 axes, got {}", input.shape)
    require(p > 0, "{op} needs a positive p, got {}", p)
    require(compare(">=", maxnorm, 0), "{op} needs maxnorm to be at least 0, got {}", maxnorm)
    vector_norm(input, p, [i for i in range(input.ndim) if i != axis(dim, input.ndim)])
    return TensorType(input.shape, input.dtype)


in_place("renorm")
