"""The `reduction` argument of the losses."""

from shapesmt.rules.arguments import needs_dtype
from shapesmt.spec.dtypes import INEXACT, category
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require, unknown

REDUCTIONS = ("none", "mean", "sum")
# The deprecated `size_average` and `reduce`.
Legacy = bool | None


def chosen(reduction: str, size_average: Legacy = None, reduce: Legacy = None) -> str:
    """Either of the deprecated arguments overrides `reduction`."""
    if size_average is None and reduce is None:
        return checked("mean" if reduction == "elementwise_mean" else reduction)
    return "none" if reduce is False else "sum" if size_average is False else "mean"


def checked(reduction: str) -> str:
    require(reduction in REDUCTIONS, "{op} needs the reduction 'none', 'mean' or 'sum', got '{}'", reduction)
    return reduction


def numbered(reduction: int) -> str:
    """ATen's way to name one."""
    if not 0 <= reduction < len(REDUCTIONS):
        unknown("{op} has a rule only for the reductions 0, 1 and 2")
    return REDUCTIONS[reduction]


def reduced(loss: TensorType, reduction: str) -> TensorType:
    if reduction == "none":
        return loss
    if reduction == "mean":
        needs_dtype(loss.dtype, INEXACT)
    return TensorType((), loss.dtype if category(loss.dtype) >= 2 else "int64")
