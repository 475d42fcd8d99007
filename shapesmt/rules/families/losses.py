"""Losses that compare element by element."""

from shapesmt.rules.arguments import needs_dtype, needs_shape, same_dtype, without_axis
from shapesmt.rules.broadcasting import broadcast, broadcast_into, result_dtype
from shapesmt.rules.layouts import result_of
from shapesmt.rules.loss_reduction import Legacy, checked, chosen, reduced
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import COMPLEX, DEFAULT, DTYPES, FLOATS, NUMBERS, REALS, category, promote, real_of
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.spec.tracing import require, unknown
from shapesmt.terms import either, select, total


def combined(*operands: TensorType) -> TensorType:
    """The result of arithmetic on the operands."""
    return result_of(operands, broadcast(*(x.shape for x in operands)), result_dtype(operands))


def difference(a: TensorType, b: TensorType) -> TensorType:
    needs_dtype(a.dtype, NUMBERS)
    needs_dtype(b.dtype, NUMBERS)
    return combined(a, b)


def as_float(x: TensorType) -> TensorType:
    return x if category(x.dtype) >= 2 else _as(x, DEFAULT)


def _as(x: TensorType, dtype: str) -> TensorType:
    return result_of([x], x.shape, dtype)


def _tensor(value: TensorType | Number) -> TensorType:
    if not isinstance(value, TensorType):
        unknown("{op} has no rule for a number in place of a tensor")
    return value


def _scale_in_place(loss: TensorType, factor: TensorType | None, name: str) -> None:
    if factor is not None:
        broadcast_into(factor.shape, loss.shape, name)
        needs_dtype(factor.dtype, ("bool", *REALS))


def _weighted(errors: TensorType, weight: TensorType, input: TensorType, reduction: str) -> TensorType:
    """The mean divides by the sum of the weights."""
    needs_shape(weight, input.shape, "a weight")
    loss = combined(errors, weight)
    if checked(reduction) != "mean":
        return reduced(loss, reduction)
    return as_float(combined(reduced(loss, "sum"), reduced(weight, "sum")))


def _errors(input: TensorType, target: TensorType, *, fused: bool = False) -> TensorType:
    """Both are expanded first, so one that is 0-dim counts in full towards the dtype."""
    dtype = promote(input.dtype, target.dtype)
    needs_dtype(dtype, FLOATS if fused else NUMBERS)
    return _as(combined(input, target) if fused else difference(input, target), dtype)


def _absolute_errors(input: TensorType, target: TensorType) -> TensorType:
    errors = _errors(input, target)
    return _as(errors, real_of(errors.dtype))


def _overridden(reduction: str, size_average: Legacy, reduce: Legacy) -> str:
    return reduction if size_average is None and reduce is None else chosen(reduction, size_average, reduce)


@rule()
def mse_loss(
    input: TensorType,
    target: TensorType,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    weight: TensorType | None = None,
) -> TensorType:
    reduction = _overridden(reduction, size_average, reduce)
    if weight is None:
        return reduced(_errors(input, target, fused=True), chosen(reduction))
    return _weighted(_errors(input, target), weight, input, reduction)


@rule()
def l1_loss(
    input: TensorType,
    target: TensorType,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    weight: TensorType | None = None,
) -> TensorType:
    errors, reduction = _absolute_errors(input, target), _overridden(reduction, size_average, reduce)
    return (
        reduced(errors, chosen(reduction)) if weight is None else _weighted(errors, weight, input, reduction)
    )


@rule()
def smooth_l1_loss(
    input: TensorType,
    target: TensorType,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> TensorType:
    require(beta >= 0, "{op} needs beta to be at least 0, got {}", beta)
    errors = _errors(input, target, fused=True) if beta else _absolute_errors(input, target)
    return reduced(errors, chosen(reduction, size_average, reduce))


@rule()
def huber_loss(
    input: TensorType,
    target: TensorType,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: TensorType | None = None,
) -> TensorType:
    require(delta > 0, "{op} needs a positive delta, got {}", delta)
    needs_dtype(input.dtype, FLOATS, unsure=COMPLEX)
    loss = _as(_errors(input, target, fused=True), input.dtype)
    if weight is None:
        return reduced(loss, chosen(reduction))
    needs_shape(weight, input.shape, "a weight")
    return reduced(combined(loss, weight), checked(reduction))


@rule(rejects_grad=("weight",))
def binary_cross_entropy(
    input: TensorType,
    target: TensorType,
    weight: TensorType | None = None,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> TensorType:
    needs_shape(target, input.shape, "a target")
    same_dtype(input, target)
    needs_dtype(input.dtype, FLOATS)
    _scale_in_place(input, weight, "the weight")
    return reduced(_as(input, input.dtype), chosen(reduction, size_average, reduce))


@rule(rejects_grad=("weight", "pos_weight"))
def binary_cross_entropy_with_logits(
    input: TensorType,
    target: TensorType,
    weight: TensorType | None = None,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    pos_weight: TensorType | None = None,
) -> TensorType:
    needs_shape(target, input.shape, "a target")
    needs_dtype(input.dtype, FLOATS)
    needs_dtype(target.dtype, FLOATS, unsure=COMPLEX)
    _scale_in_place(input, weight, "the weight")
    _scale_in_place(input, pos_weight, "pos_weight")
    if pos_weight is not None:
        needs_dtype(pos_weight.dtype, REALS)
    return reduced(_as(target, target.dtype), chosen(reduction, size_average, reduce))


@rule()
def kl_div(
    input: TensorType,
    target: TensorType,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> TensorType:
    needs_dtype(input.dtype, FLOATS)
    needs_dtype(target.dtype, FLOATS)
    reduction = chosen("sum" if reduction == "batchmean" else reduction, size_average, reduce)
    return reduced(combined(input, target), reduction)


@rule()
def poisson_nll_loss(
    input: TensorType,
    target: TensorType,
    log_input: bool = True,
    full: bool = False,
    size_average: Legacy = None,
    eps: float = 1e-8,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> TensorType:
    if log_input:
        loss = difference(as_float(input), combined(target, input))
    else:
        loss = difference(input, combined(target, as_float(input)))
    if full:
        needs_dtype(target.dtype, REALS)
    return reduced(loss, checked(_overridden(reduction, size_average, reduce)))


@rule()
def gaussian_nll_loss(
    input: TensorType,
    target: TensorType | Number,
    var: TensorType | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> TensorType:
    target = _tensor(target)
    if not isinstance(var, TensorType):
        require(
            isinstance(var, float) and var >= 0, "{op} needs var to be a float of at least 0, got {}", var
        )
        var = as_float(result_of([input], input.shape, input.dtype))
    needs_dtype(var.dtype, FLOATS, unsure=DTYPES)
    if var.ndim == input.ndim:
        # torch adds up the sizes of `var` that differ from the input's.
        pairs = zip(input.shape, var.shape, strict=True)
        fits = either(
            equal_shapes(var.shape, input.shape), total(select(a == b, 0, b) for a, b in pairs) == 1
        )
    else:
        fits = equal_shapes(var.shape, input.shape[:-1])
    wrong = "{op} needs var to have the shape {}, but for a missing last axis or one axis of size 1; got {}"
    require(fits, wrong, input.shape, var.shape)
    var = result_of([var], var.shape + (1,) * (input.ndim - var.ndim), var.dtype)
    return reduced(combined(var, combined(difference(input, target), var)), checked(reduction))


@rule(rejects_grad=("target",))
def soft_margin_loss(
    input: TensorType,
    target: TensorType,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> TensorType:
    needs_dtype(input.dtype, FLOATS, unsure=COMPLEX)
    _scale_in_place(input, target, "the target")
    return reduced(_as(input, input.dtype), chosen(reduction, size_average, reduce))


@rule()
def multilabel_soft_margin_loss(
    input: TensorType,
    target: TensorType | Number,
    weight: TensorType | Number | None = None,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> TensorType:
    require(input.ndim > 0, "{op} cannot take a 0-dim tensor")
    needs_dtype(input.dtype, FLOATS)
    loss = difference(_tensor(target), input)
    loss = loss if weight is None else combined(loss, _tensor(weight))
    loss = result_of([loss], without_axis(loss.shape, input.ndim - 1), loss.dtype)
    return reduced(loss, checked(_overridden(reduction, size_average, reduce)))
