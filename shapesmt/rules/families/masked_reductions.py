"""The ops of torch.masked.

Each one puts a neutral element where the mask is not set, and then runs the plain op.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from math import inf

from shapesmt.rules.arguments import Axes, axis, listed, needs_dtype, storable
from shapesmt.rules.broadcasting import broadcast, broadcast_into, result_dtype
from shapesmt.rules.families import reductions, scans, softmax, sorting
from shapesmt.rules.families.reductions import accumulator, inexact, reduced
from shapesmt.rules.families.vector_norms import vector_norm
from shapesmt.rules.layouts import result_of
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import DEFAULT, DTYPES, FLOATS, INEXACT, NUMBERS, REALS, dtype_named, promote
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require, unknown, unknown_if

_MASK = ("mask",)


def _filled(x: TensorType, mask: TensorType | None, neutral_in: Collection[str] = DTYPES) -> TensorType:
    """`neutral_in` are the dtypes for which torch knows the op's neutral element."""
    if mask is not None:
        broadcast_into(mask.shape, x.shape, "a mask")
        require(x.dtype in neutral_in, "{op} cannot mask a tensor of {}", x.dtype)
    return result_of([x, mask], x.shape, x.dtype)


def _cast(result: TensorType, x: TensorType, dtype: str | None) -> TensorType:
    return TensorType(result.shape, dtype_named(dtype or x.dtype), result.layout)


def _single_axis(dim: Axes | None) -> int:
    """torch takes a list too, and then ignores all but one axis."""
    if not isinstance(dim, int):
        unknown("{op} has a rule only for a single axis")
    return dim


def _reduction(
    names: str,
    reduce: Callable[[TensorType, Axes | None, bool, str | None], TensorType],
    neutral_in: Collection[str] = DTYPES,
    *,
    aliases: bool = False,
) -> None:
    @rule(names, no_grad=_MASK, aliases=aliases)
    def masked(
        input: TensorType,
        dim: Axes | None = None,
        *,
        keepdim: bool | None = False,
        dtype: str | None = None,
        mask: TensorType | None = None,
    ) -> TensorType:
        return reduce(_filled(input, mask, neutral_in), dim, bool(keepdim), dtype)


def _sum(x: TensorType, dim: Axes | None, keepdim: bool, dtype: str | None) -> TensorType:
    return reduced(x, dim, keepdim, accumulator(x, dtype))


def _prod(x: TensorType, dim: Axes | None, keepdim: bool, dtype: str | None) -> TensorType:
    """torch converts first, and then takes a plain product along each axis of a list that it half checks."""
    if dim is not None:
        repeats = len({axis(i, x.ndim) for i in listed(dim)}) < len(listed(dim))
        unknown_if(repeats or dim == [], "{op} has no rule for an empty list of axes, or one with repeats")
    converted = TensorType(x.shape, accumulator(x, dtype))
    has_no_axes = not x.ndim and dim in (None, ())
    return converted if has_no_axes else _sum(converted, dim, keepdim, None)


def _mean(x: TensorType, dim: Axes | None, keepdim: bool, dtype: str | None) -> TensorType:
    return reductions.mean(x, dim, keepdim, dtype=dtype)


def _amax(x: TensorType, dim: Axes | None, keepdim: bool, dtype: str | None) -> TensorType:
    return _cast(reductions.amax(x, dim, keepdim), x, dtype)


def _logsumexp(x: TensorType, dim: Axes | None, keepdim: bool, dtype: str | None) -> TensorType:
    chosen = tuple(range(x.ndim)) if dim is None or dim == () else dim
    return _cast(reductions.logsumexp(x, chosen, keepdim), x, dtype)


_reduction("masked.sum", _sum)
_reduction("masked.prod", _prod, aliases=True)
_reduction("masked.mean", _mean)
_reduction("masked.amax masked.amin", _amax, REALS)
_reduction("masked.logsumexp", _logsumexp, NUMBERS)


@rule("masked.argmax masked.argmin", detached=True)
def argmax(
    input: TensorType,
    dim: int | None = None,
    *,
    keepdim: bool | None = False,
    dtype: str | None = None,
    mask: TensorType | None = None,
) -> TensorType:
    return _cast(reductions.argmax(_filled(input, mask, REALS), dim, bool(keepdim)), input, dtype)


@rule("masked.median", no_grad=_MASK)
def median(
    input: TensorType,
    dim: Axes | None = -1,
    *,
    keepdim: bool = False,
    dtype: str | None = None,
    mask: TensorType | None = None,
) -> TensorType:
    floats = input if input.dtype in FLOATS else replace(input, dtype=DEFAULT)
    values = sorting.median(_filled(floats, mask), _single_axis(dim), keepdim)[0]
    return values if floats is input else _cast(values, input, dtype)


def _variance(name: str, final_dtype: Callable[[str], str]) -> None:
    @rule(name, no_grad=_MASK)
    def masked(
        input: TensorType,
        dim: Axes | None = None,
        unbiased: bool | None = None,
        *,
        correction: Number | None = None,
        keepdim: bool | None = False,
        dtype: str | None = None,
        mask: TensorType | None = None,
    ) -> TensorType:
        require(unbiased is None or correction is None, "{op} takes either unbiased or correction")
        require(input.dtype != "bool", "{op} does not support bool")
        wanted = dtype_named(dtype or inexact(input.dtype))
        unknown_if(wanted not in INEXACT and input.requires_grad, f"{{op}} in {wanted} loses its grad")
        return reduced(_filled(input, mask), dim, bool(keepdim), final_dtype(wanted))


_variance("masked.var", lambda dtype: dtype)
_variance("masked.std", inexact)


def _along_axis(
    names: str, run: Callable[[TensorType, int, str], TensorType], neutral_in: Collection[str]
) -> None:
    @rule(names, no_grad=_MASK)
    def masked(
        input: TensorType, dim: Axes | None, *, dtype: str | None = None, mask: TensorType | None = None
    ) -> TensorType:
        return run(_filled(input, mask, neutral_in), _single_axis(dim), dtype or input.dtype)


_along_axis("masked.cumsum masked.cumprod", lambda x, dim, dtype: scans.cumsum(x, dim, dtype=dtype), DTYPES)
_along_axis("masked.softmax masked.log_softmax", softmax.softmax, REALS)
_along_axis("masked.softmin", lambda x, dim, dtype: softmax.softmin(x, dim, dtype=dtype), REALS)


@rule("masked.norm", no_grad=_MASK)
def norm(
    input: TensorType,
    ord: float = 2.0,
    dim: Axes | None = None,
    *,
    keepdim: bool | None = False,
    dtype: str | None = None,
    mask: TensorType | None = None,
) -> TensorType:
    filled = _filled(input, mask, FLOATS if ord == -inf else DTYPES)
    return vector_norm(filled, ord, dim, bool(keepdim), dtype=dtype)


@rule("masked.normalize", no_grad=_MASK)
def normalize(
    input: TensorType,
    ord: float,
    dim: Axes | None,
    *,
    eps: Number = 1e-12,
    dtype: str | None = None,
    mask: TensorType | None = None,
) -> TensorType:
    norms = norm(input, ord, dim, dtype=dtype, mask=mask)
    storable(eps, norms.dtype)
    return result_of([input, mask], input.shape, promote(input.dtype, norms.dtype))


@rule("masked.logaddexp", no_grad=("input_mask", "other_mask"))
def logaddexp(
    input: TensorType,
    other: TensorType,
    *,
    dtype: str | None = None,
    input_mask: TensorType | None = None,
    other_mask: TensorType | None = None,
) -> TensorType:
    operands = [_filled(input, input_mask, REALS), _filled(other, other_mask, REALS)]
    needs_dtype(result_dtype(operands), INEXACT)
    return result_of(operands, broadcast(input.shape, other.shape), dtype_named(dtype or input.dtype))
