"""Normalisation with running statistics."""

from dataclasses import replace

from shapesmt.rules import exact
from shapesmt.rules.families.norms import Triple, statistics_dtype
from shapesmt.rules.formats import (
    Format,
    channels_last,
    format_of,
    formatted,
    is_dense_channels_last,
    layout_for,
)
from shapesmt.rules.layouts import is_contiguous, packed
from shapesmt.rules.registry import rule
from shapesmt.rules.windows import loosely_require
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.builder import running
from shapesmt.spec.dtypes import FLOATS
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require, unknown, unknown_if
from shapesmt.terms import Bool, all_of, both, either, implies, negate, product

_STATISTICS = ("running_mean", "running_var")


def _checked_dtype(
    x: TensorType,
    weight: TensorType | None,
    bias: TensorType | None,
    mean: TensorType | None,
    var: TensorType | None,
    training: bool,
    unchecked: Bool,
) -> str:
    """Checks the parameters, and returns the dtype of the statistics."""
    loosely_require(unchecked, x.ndim >= 2, "{op} needs at least 2 axes, got {}", x.shape)
    given = [p for p in (mean, var, weight, bias) if p is not None]
    if any(p.ndim != 1 for p in given) or (var is not None and var.dtype not in FLOATS):
        unknown("{op} has a rule only for parameters that are 1-dim floats")
    loosely_require(
        unchecked, (mean is None) == (var is None), "{op} needs both running statistics or neither"
    )
    loosely_require(
        unchecked, training or mean is not None, "{op} needs running statistics unless it is training"
    )
    for (size,) in (p.shape for p in given):
        loosely_require(unchecked, size == x.shape[1], "{op} needs {} channels, got {}", size, x.shape[1])
    is_tracked = any(p is not None and p.requires_grad for p in (mean, var))
    loosely_require(unchecked, not is_tracked, "{op} cannot take running statistics that require grad")
    if training and any(p is not None and p.layout is not None for p in (mean, var)):
        unknown("{op} has no rule for updating running statistics that are views")
    for statistic in (mean, var):
        if training and statistic is not None:
            running.get().provenance.overwrite(statistic)
    return statistics_dtype(x, *given)


def _check_affine(x: TensorType, *parameters: TensorType | None) -> None:
    """For an empty input, torch only applies the first weight and the first bias."""
    for parameter in parameters:
        if parameter is not None and parameter.ndim == 1:
            require(
                either(x.numel() != 0, parameter.shape[0] != 0), "{op} cannot take an empty weight or bias"
            )


def _normalized(x: TensorType, *parameters: TensorType | None) -> TensorType:
    if x.layout is None or x.ndim not in (4, 5):
        return TensorType(x.shape, x.dtype)
    # For dense tensors with contiguous parameters, torch ignores the strides of axes of size 1.
    is_direct = all_of(p is None or is_contiguous(p) for p in parameters)
    if is_direct is True and is_contiguous(x) is True:
        return TensorType(x.shape, x.dtype)
    if not (own := x.layout.exact):
        is_kept = is_direct is True and is_dense_channels_last(x)
        return TensorType(x.shape, x.dtype, x.layout) if is_kept else formatted([x], x.shape)
    first, last = packed(x.shape).strides, channels_last(x.shape).strides
    is_first = exact.holds(own, lambda strides: exact.agree(x.shape, strides, first))
    is_dense = exact.holds(own, lambda strides: exact.agree(x.shape, strides, last))
    looks_last, known = format_of(x)
    is_last = both(negate(is_first), either(is_dense, looks_last))
    is_usual = both(known, implies(is_last, looks_last), implies(looks_last, is_last))
    known = either(known, both(x.layout.known, either(is_first, is_dense)))
    return TensorType(
        x.shape, x.dtype, layout_for(x.shape, Format(is_last, both(known, either(is_direct, is_usual))))
    )


@rule("aten.batch_norm", no_grad=_STATISTICS)
def aten_batch_norm(
    input: TensorType,
    weight: TensorType | None,
    bias: TensorType | None,
    running_mean: TensorType | None,
    running_var: TensorType | None,
    training: bool,
    momentum: Number,
    eps: Number,
    cudnn_enabled: bool,
) -> TensorType:
    empty = input.numel() == 0
    require(either(input.ndim >= 2, empty), "{op} needs at least 2 axes, got {}", input.shape)
    _check_affine(input, weight, bias)
    if input.ndim == 1 and weight is None and bias is None:
        return TensorType(input.shape, input.dtype)
    _checked_dtype(input, weight, bias, running_mean, running_var, training, empty)
    return _normalized(input, weight, bias, running_mean, running_var)


@rule(no_grad=_STATISTICS)
def batch_norm(
    input: TensorType,
    running_mean: TensorType | None,
    running_var: TensorType | None,
    weight: TensorType | None = None,
    bias: TensorType | None = None,
    training: bool = False,
    momentum: Number = 0.1,
    eps: float = 1e-5,
) -> TensorType:
    require(eps > 0 if training else eps >= 0, "{op} needs a positive eps, got {}", eps)
    count = product(input.shape[:1] + input.shape[2:])
    require(
        not training or count != 1, "{op} needs more than one value per channel to train, got {}", input.shape
    )
    return aten_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps, False)


def _converted(statistic: TensorType | None, dtype: str) -> TensorType | None:
    if statistic is not None and (
        statistic.dtype not in FLOATS or statistic.layout or statistic.requires_grad
    ):
        unknown("{op} has a rule only for running statistics that are plain floats")
    return statistic and replace(statistic, dtype=dtype)


@rule()
def instance_norm(
    input: TensorType,
    running_mean: TensorType | None = None,
    running_var: TensorType | None = None,
    weight: TensorType | None = None,
    bias: TensorType | None = None,
    use_input_stats: bool = True,
    momentum: Number = 0.1,
    eps: Number = 1e-5,
) -> TensorType:
    has_spread = not use_input_stats or product(input.shape[2:]) != 1
    require(has_spread, "{op} needs more than one value per channel of a sample, got {}", input.shape)
    return aten_instance_norm(
        input, weight, bias, running_mean, running_var, use_input_stats, momentum, eps, False
    )


@rule("aten.instance_norm")
def aten_instance_norm(
    input: TensorType,
    weight: TensorType | None,
    bias: TensorType | None,
    running_mean: TensorType | None,
    running_var: TensorType | None,
    use_input_stats: bool,
    momentum: Number,
    eps: Number,
    cudnn_enabled: bool,
) -> TensorType:
    require(input.ndim >= 2, "{op} needs at least 2 axes, got {}", input.shape)
    if running_mean is not None and running_var is not None and running_mean.dtype != running_var.dtype:
        unknown("{op} has no rule for running statistics of two dtypes")
    dtype = input.dtype if weight is None else weight.dtype
    mean, var = (_converted(statistic, dtype) for statistic in (running_mean, running_var))
    _checked_dtype(input, weight, bias, mean, var, use_input_stats, input.numel() == 0)
    _check_affine(input, weight, bias)
    if weight is not None or bias is not None:
        require(input.shape[0] != 0, "{op} with a weight or a bias cannot take an empty batch")
    if mean is not None:
        unknown_if(input.numel() == 0, "{op} of an empty tensor has no rule with running statistics")
    return TensorType(input.shape, input.dtype)


@rule("native_batch_norm aten.native_batch_norm", detached=(1, 2))
def native_batch_norm(
    input: TensorType,
    weight: TensorType | None,
    bias: TensorType | None,
    running_mean: TensorType | None,
    running_var: TensorType | None,
    training: bool,
    momentum: Number,
    eps: Number,
) -> Triple:
    dtype = _checked_dtype(input, weight, bias, running_mean, running_var, training, True)
    require(not training or input.numel() != 0, "{op} cannot train on an empty tensor")
    saved = (input.shape[1] if training else 0,)
    result = _normalized(input, weight, bias, running_mean, running_var)
    return result, TensorType(saved, dtype), TensorType(saved, dtype)


@rule("aten._native_batch_norm_legit", detached=(1, 2))
def with_statistics(
    input: TensorType,
    weight: TensorType | None,
    bias: TensorType | None,
    running_mean: TensorType,
    running_var: TensorType,
    training: bool,
    momentum: Number,
    eps: Number,
) -> Triple:
    return native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps)


@rule("aten._native_batch_norm_legit", detached=(1, 2))
def without_statistics(
    input: TensorType,
    weight: TensorType | None,
    bias: TensorType | None,
    training: bool,
    momentum: Number,
    eps: Number,
) -> Triple:
    return native_batch_norm(input, weight, bias, None, None, training, momentum, eps)


@rule("aten._native_batch_norm_legit_no_training", detached=(1, 2))
def without_training(
    input: TensorType,
    weight: TensorType | None,
    bias: TensorType | None,
    running_mean: TensorType,
    running_var: TensorType,
    momentum: Number,
    eps: Number,
) -> Triple:
    return native_batch_norm(input, weight, bias, running_mean, running_var, False, momentum, eps)


@rule("aten._batch_norm_with_update", detached=(1, 2))
def with_update(
    input: TensorType,
    weight: TensorType | None,
    bias: TensorType | None,
    running_mean: TensorType,
    running_var: TensorType,
    momentum: Number,
    eps: Number,
) -> tuple[TensorType, ...]:
    results = native_batch_norm(input, weight, bias, running_mean, running_var, True, momentum, eps)
    return *results, TensorType((0,), "uint8")
