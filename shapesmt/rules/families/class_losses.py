"""Losses over classes."""

from collections.abc import Sequence
from dataclasses import replace

from shapesmt.rules.arguments import needs_dtype, needs_rank, needs_shape, same_dtype, without_axis
from shapesmt.rules.broadcasting import result_dtype
from shapesmt.rules.indices import check_range, expect_range
from shapesmt.rules.layouts import result_of
from shapesmt.rules.loss_reduction import Legacy, chosen, numbered, reduced
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import DTYPES, FLOATS, FULL_FLOATS, INTEGERS
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.spec.tracing import may_fail_if, require, unknown
from shapesmt.terms import Bool, Int, both, either, implies, negate, select, total

_IGNORED = -100


def _class_axis(input: TensorType) -> int:
    require(input.ndim > 0, "{op} cannot take a 0-dim tensor")
    return min(input.ndim - 1, 1)


def _check_classes(target: TensorType, classes: Int, ignored: Int) -> None:
    unused = target.numel() == 0
    if target.values is None:
        expect_range(target, 0, classes - 1)
        may_fail_if(both(classes == 0, negate(unused)), "{op} has no classes, so it must ignore every target")
        return
    low, high, attained = target.values
    fits: Bool = False
    if low is not None and high is not None:
        if attained:
            ends = (either(both(end >= 0, end < classes), end == ignored) for end in (low, high))
            outside = "{op} is given targets from {} to {}, but has {} classes"
            require(either(both(*ends), unused), outside, low, high, classes)
        low, high = select(low == ignored, low + 1, low), select(high == ignored, high - 1, high)
        fits = either(both(low >= 0, high < classes), low > high)
    may_fail_if(negate(either(fits, unused)), "the targets of {op} are computed, and may be out of range")


def _loss_of_indices(
    input: TensorType, target: TensorType, weight: TensorType | None, ignored: Int
) -> TensorType:
    dim = _class_axis(input)
    classes, shape = input.shape[dim], without_axis(input.shape, dim)
    # One sample may have its target as a vector.
    needs_shape(target, (1,) if input.ndim == target.ndim == 1 else shape, "a target")
    needs_dtype(input.dtype, FLOATS)
    needs_dtype(target.dtype, ("int64", "uint8") if input.ndim <= 2 else ("int64",))
    if weight is not None:
        require(not weight.requires_grad, "{op} cannot take a `weight` that requires grad")
        if input.ndim > 2 and weight.ndim != 1:
            unknown("{op} has a rule only for a 1-dim weight")
        needs_shape(weight, (classes,), "a weight")
        same_dtype(input, weight)
    _check_classes(target, classes, ignored)
    return TensorType(shape, input.dtype)


@rule()
def nll_loss(
    input: TensorType,
    target: TensorType,
    weight: TensorType | None = None,
    size_average: Legacy = None,
    ignore_index: Int = _IGNORED,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> TensorType:
    return reduced(
        _loss_of_indices(input, target, weight, ignore_index), chosen(reduction, size_average, reduce)
    )


@rule("aten.nll_loss_forward", detached=(1,))
def nll_loss_forward(
    input: TensorType, target: TensorType, weight: TensorType | None, reduction: int, ignore_index: Int
) -> tuple[TensorType, TensorType]:
    needs_rank(input, 1, 2)
    if input.ndim == 2 and not target.ndim:
        unknown("{op} has no rule for a batch with a 0-dim target")
    loss = reduced(_loss_of_indices(input, target, weight, ignore_index), numbered(reduction))
    return loss, TensorType((), input.dtype)


@rule()
def cross_entropy(
    input: TensorType,
    target: TensorType,
    weight: TensorType | None = None,
    size_average: Legacy = None,
    ignore_index: Int = _IGNORED,
    reduce: Legacy = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> TensorType:
    reduction, dim = chosen(reduction, size_average, reduce), _class_axis(input)
    require(label_smoothing <= 1, "{op} needs label_smoothing to be at most 1, got {}", label_smoothing)
    if target.ndim != input.ndim or (input.ndim == 1 and target.dtype in INTEGERS):
        if target.ndim == input.ndim:
            require(input.shape[0] != target.shape[0], "{op} needs float probabilities, got {}", target.dtype)
            may_fail_if(label_smoothing > 0, "{op} smooths a 1-dim target for one sample")
        return reduced(_loss_of_indices(input, target, weight, ignore_index), reduction)
    wrong = "{op} needs class indices of shape {} or probabilities of shape {}, got {}"
    shape = without_axis(input.shape, dim)
    require(equal_shapes(target.shape, input.shape), wrong, shape, input.shape, target.shape)
    require(target.dtype in FLOATS, "{op} needs float probabilities, got {}", target.dtype)
    require(ignore_index < 0, "{op} cannot ignore the index {} among probabilities", ignore_index)
    needs_dtype(input.dtype, FLOATS)
    needs_shape(weight, (input.shape[dim],), "a weight")
    dtype = result_dtype([input, target] if weight is None else [input, target, weight])
    return reduced(result_of([input, target], shape, dtype), reduction)


@rule("aten.cross_entropy_loss")
def cross_entropy_loss(
    input: TensorType,
    target: TensorType,
    weight: TensorType | None = None,
    reduction: int = 1,
    ignore_index: Int = _IGNORED,
    label_smoothing: float = 0.0,
) -> TensorType:
    return cross_entropy(
        input, target, weight, None, ignore_index, None, numbered(reduction), label_smoothing
    )


@rule()
def linear_cross_entropy(
    input: TensorType,
    linear_weight: TensorType,
    target: TensorType,
    *,
    linear_bias: TensorType | None = None,
    weight: TensorType | None = None,
    reduction: str = "mean",
    ignore_index: Int | None = None,
    label_smoothing: float = 0.0,
    options: None = None,
) -> TensorType:
    needs_rank(input, 1, 2)
    require(
        linear_weight.ndim >= 2, "{op} needs a linear_weight of at least 2 axes, got {}", linear_weight.shape
    )
    require(input.ndim == 2 or linear_weight.ndim == 2, "{op} needs a batch for a loss over further axes")
    *outputs, features = linear_weight.shape
    require(input.shape[-1] == features, "{op} needs {} input features, got {}", features, input.shape[-1])
    needs_shape(linear_bias, outputs, "a linear_bias")
    same_dtype(input, linear_weight)
    if linear_bias is not None and linear_bias.dtype != input.dtype:
        unknown("{op} has a rule only for a linear_bias of the input's dtype")
    logits = TensorType((*input.shape[:-1], *outputs), input.dtype)
    if ignore_index is None:
        ignore_index = _IGNORED
    else:
        require(
            negate(equal_shapes(target.shape, logits.shape)),
            "{op} cannot ignore an index among probabilities",
        )
    return cross_entropy(logits, target, weight, None, ignore_index, None, reduction, label_smoothing)


Lengths = TensorType | Sequence[Int]


def _check_lengths(lengths: Lengths, batch: Int, most: Int, name: str) -> None:
    count = lengths.numel() if isinstance(lengths, TensorType) else len(lengths)
    require(count == batch, "{op} needs {} {}, got {}", batch, name, count)
    if isinstance(lengths, TensorType):
        needs_dtype(lengths.dtype, INTEGERS)
        check_range(lengths, 0, most, name)
        return
    for length in lengths:
        require(both(length >= 0, length <= most), "{op} needs {} from 0 to {}, got {}", name, most, length)


def _check_concatenated(targets: TensorType, lengths: Lengths) -> None:
    if not isinstance(lengths, TensorType):
        needs_shape(targets, (total(lengths),), "concatenated targets")
    elif lengths.values is not None:
        low, high, _ = lengths.values
        is_uniform = low is not None and high is not None and low == high
        may_fail_if(negate(is_uniform), "the target_lengths of {op} are computed, and may not add up")
        if low is not None:
            wanted = lengths.numel() * low
            wrong = "{op} needs {} concatenated targets, got {}"
            require(implies(is_uniform, targets.shape[0] == wanted), wrong, wanted, targets.shape[0])


@rule(on_host=("targets", "input_lengths", "target_lengths"), no_grad=("targets",))
def ctc_loss(
    log_probs: TensorType,
    targets: TensorType,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: Int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> TensorType:
    alike = isinstance(input_lengths, TensorType) == isinstance(target_lengths, TensorType)
    if not alike:
        unknown("{op} has a rule only for lengths that are both tensors or both lists")
    needs_rank(log_probs, 2, 3, name="log_probs")
    needs_rank(targets, 1, 2, name="targets")
    require(log_probs.numel() != 0, "{op} cannot take empty log_probs, got {}", log_probs.shape)
    needs_dtype(log_probs.dtype, FULL_FLOATS)
    needs_dtype(targets.dtype, ("int32", "int64"), unsure=DTYPES)
    steps, *batch, classes = log_probs.shape
    require(both(blank >= 0, blank < classes), "{op} has no blank {} among {} classes", blank, classes)
    count = batch[0] if batch else 1
    _check_lengths(input_lengths, count, steps, "input_lengths")
    _check_lengths(target_lengths, count, targets.shape[-1], "target_lengths")
    if targets.ndim == 2:
        needs_shape(targets, (count, targets.shape[1]), "targets")
    else:
        _check_concatenated(targets, target_lengths)
    if targets.values:
        # torch reads past the end without a check, and never reads the padding.
        check_range(
            replace(targets, values=targets.values._replace(attained=False)), 0, classes - 1, "targets"
        )
    return reduced(TensorType(tuple(batch), log_probs.dtype), chosen(reduction))
