"""Margin and embedding losses."""

from shapesmt.rules.arguments import needs_dtype, needs_rank, needs_shape, same_dtype
from shapesmt.rules.families.losses import as_float, combined, difference
from shapesmt.rules.indices import check_indices, check_range
from shapesmt.rules.layouts import result_of
from shapesmt.rules.loss_reduction import Legacy, checked, chosen, reduced
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import FULL_FLOATS, REALS, real_of
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require
from shapesmt.terms import Int


def _same_rank(*tensors: TensorType) -> None:
    ranks = [x.ndim for x in tensors]
    require(len(set(ranks)) == 1, "{op} needs tensors of one rank, got the ranks {}", ranks)


@rule(no_grad=("target",))
def hinge_embedding_loss(
    input: TensorType,
    target: TensorType,
    margin: float = 1.0,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> TensorType:
    needs_dtype(input.dtype, REALS)
    loss = result_of([input, target], combined(input, target).shape, input.dtype)
    return reduced(loss, chosen(reduction, size_average, reduce))


@rule()
def margin_ranking_loss(
    input1: TensorType,
    input2: TensorType,
    target: TensorType,
    margin: float = 0,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> TensorType:
    _same_rank(input1, input2, target)
    loss = as_float(difference(target, difference(input1, input2)))
    needs_dtype(loss.dtype, REALS)
    return reduced(loss, chosen(reduction, size_average, reduce))


@rule(no_grad=("target",))
def cosine_embedding_loss(
    input1: TensorType,
    input2: TensorType,
    target: TensorType,
    margin: float = 0,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> TensorType:
    needs_rank(target, 0, 1, name="a target")
    needs_rank(input1, target.ndim + 1)
    needs_rank(input2, target.ndim + 1)
    needs_dtype(combined(input1, input2).dtype, ("bool", *REALS))
    products = combined(as_float(input1), as_float(input2))
    cosines = result_of([products], products.shape[:-1], products.dtype)
    loss = result_of([cosines, target], combined(cosines, target).shape, cosines.dtype)
    return reduced(loss, chosen(reduction, size_average, reduce))


def _distances(a: TensorType, b: TensorType, p: float) -> TensorType:
    offsets = as_float(difference(a, b))
    if offsets.ndim and (p < 0 or p == float("inf")):
        require(offsets.shape[-1] != 0, "{op} cannot take the {}-norm of an empty axis", p)
    return result_of([offsets], offsets.shape[:-1], real_of(offsets.dtype))


def _triplet_loss(tensors: tuple[TensorType, ...], margin: float, p: float, swap: bool) -> TensorType:
    require(margin > 0, "{op} needs a positive margin, got {}", margin)
    _same_rank(*tensors)
    anchor, positive, negative = tensors
    pairs = [(anchor, positive), (anchor, negative), (positive, negative)]
    return combined(*(_distances(a, b, p) for a, b in pairs[: 2 + swap]))


@rule()
def triplet_margin_loss(
    anchor: TensorType,
    positive: TensorType,
    negative: TensorType,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> TensorType:
    loss = _triplet_loss((anchor, positive, negative), margin, p, swap)
    return reduced(loss, chosen(reduction, size_average, reduce))


@rule()
def triplet_margin_with_distance_loss(
    anchor: TensorType,
    positive: TensorType,
    negative: TensorType,
    *,
    distance_function: None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> TensorType:
    return reduced(_triplet_loss((anchor, positive, negative), margin, 2, swap), checked(reduction))


def _samples_and_classes(input: TensorType, target: TensorType) -> tuple[Int, Int]:
    needs_rank(input, 0, 1, 2)
    samples, classes = (1, 1, *input.shape)[-2:]
    require(classes != 0, "{op} needs at least one class, got an input of shape {}", input.shape)
    needs_dtype(input.dtype, FULL_FLOATS)
    needs_dtype(target.dtype, ("int64",))
    return samples, classes


def _needs_vector(x: TensorType, size: Int, name: str) -> None:
    require(x.ndim <= 1 and x.numel() == size, "{op} needs {} of shape [{}], got {}", name, size, x.shape)


@rule(rejects_grad=("weight",))
def multi_margin_loss(
    input: TensorType,
    target: TensorType,
    p: int = 1,
    margin: float = 1.0,
    weight: TensorType | None = None,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> TensorType:
    require(p in (1, 2), "{op} needs p to be 1 or 2, got {}", p)
    samples, classes = _samples_and_classes(input, target)
    _needs_vector(target, samples, "a target")
    if weight is not None:
        needs_shape(weight, (classes,), "a weight")
        same_dtype(input, weight)
    check_indices(target, classes)
    return reduced(TensorType(target.shape, input.dtype), chosen(reduction, size_average, reduce))


@rule()
def multilabel_margin_loss(
    input: TensorType,
    target: TensorType,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> TensorType:
    _, classes = _samples_and_classes(input, target)
    if input.ndim == 2:
        needs_shape(target, input.shape, "a target")
    else:
        _needs_vector(target, classes, "a target")
    # -1 ends a sample's list of classes.
    check_range(target, -1, classes - 1, "targets")
    return reduced(TensorType(input.shape[:-1], input.dtype), chosen(reduction, size_average, reduce))
