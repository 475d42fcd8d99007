"""Clamping, filling and copying elements."""

from math import isnan

from shapesmt.rules.arguments import needs_dtype, needs_rank
from shapesmt.rules.broadcasting import Operand, broadcast, broadcast_into
from shapesmt.rules.families.pointwise import ORDERED, Constant, elementwise, fits, like, select_elements
from shapesmt.rules.mutation import in_place, written
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import HALVES, REALS, category
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require, unknown_if


@rule("clamp clip")
def clamp(input: TensorType, min: Operand | None = None, max: Operand | None = None) -> TensorType:
    limits = [limit for limit in (min, max) if limit is not None]
    require(bool(limits), "{op} needs a min or a max")
    needs_dtype(input.dtype, ORDERED)
    if all(isinstance(limit, TensorType) for limit in limits):
        return elementwise(input, *limits, accepts=ORDERED if len(limits) == 1 else REALS)
    numbers = [_as_number(limit) for limit in limits]
    result = elementwise(input, *numbers, accepts=REALS, with_numbers="kernel")
    if not any(isinstance(limit, float) and isnan(limit) for limit in numbers):
        fits(result.dtype, *numbers)
    return result


def _as_number(limit: Operand) -> Constant:
    """Beside a number, torch reads a tensor as a number of its kind."""
    if not isinstance(limit, TensorType):
        return limit
    is_number = not limit.ndim and not limit.requires_grad
    require(is_number, "{op} needs both limits to be numbers, or both to be tensors")
    samples: tuple[Constant, ...] = (False, 0, 0.0, 0j)
    return samples[category(limit.dtype)]


@rule()
def clamp_min(input: TensorType, min: Operand) -> TensorType:
    return clamp(input, min)


@rule()
def clamp_max(input: TensorType, max: Operand) -> TensorType:
    return clamp(input, max)


in_place("clamp clip clamp_min clamp_max")


@rule("Tensor.where", cpu_scalars=True)
def where(input: TensorType, condition: TensorType, other: Operand) -> TensorType:
    return select_elements(condition, input, other)


def _check_fill(value: Operand, dtype: str) -> None:
    if isinstance(value, TensorType):
        needs_rank(value, 0, name="a value")
    else:
        fits(dtype, value)


@rule(on_host=("value",))
def masked_fill(input: TensorType, mask: TensorType, value: Operand) -> TensorType:
    shape = broadcast(input.shape, mask.shape)
    require(mask.dtype == "bool", "{op} needs a bool mask, got {}", mask.dtype)
    _check_fill(value, input.dtype)
    return TensorType(shape, input.dtype)


@rule("Tensor.masked_fill_", on_host=("value",))
def masked_fill_in_place(input: TensorType, mask: TensorType, value: Operand) -> TensorType:
    return written(input, masked_fill(input, mask, value), allows_overlap=True)


@rule(on_host=("value",))
def fill(input: TensorType, value: Operand) -> TensorType:
    if input.dtype in HALVES and not isinstance(value, TensorType) and not _is_small(value):
        unknown_if(input.numel() == 1, "{op} does not check the range of a single 16-bit float")
    _check_fill(value, input.dtype)
    return like(input)


def _is_small(value: Constant) -> bool:
    return not isinstance(value, int | float) or not 65504 < abs(value) < float("inf")


@rule("fill_", on_host=("value",))
def fill_in_place(input: TensorType, value: Operand) -> TensorType:
    return written(input, fill(input, value), allows_overlap=True)


@rule("zero_")
def zero_in_place(input: TensorType) -> TensorType:
    return fill_in_place(input, 0)


@rule("Tensor.copy_", places=True)
def copy_in_place(input: TensorType, other: Operand, non_blocking: bool = False) -> TensorType:
    if other is input:
        return written(input, input, allows_overlap=True)
    if isinstance(other, TensorType):
        broadcast_into(other.shape, input.shape, "a source")
        has_data = other.device != "meta" or input.device == "meta"
        require(has_data, "{op} cannot copy out of a meta tensor, which has no data")
    return written(input, TensorType(input.shape, input.dtype))
