"""Tensors from lists of numbers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from shapesmt.errors import SpecError
from shapesmt.rules.arguments import storable
from shapesmt.rules.broadcasting import result_dtype
from shapesmt.rules.layouts import pointwise_result
from shapesmt.rules.registry import rule
from shapesmt.rules.signatures import describe
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.devices import device_named
from shapesmt.spec.dtypes import COMPLEX, DEFAULT, INTEGER_RANGES, category, dtype_named, promote_all
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.spec.tracing import require, unknown


def _shape_of(data: Any) -> Shape:
    """The first item at each depth decides it."""
    return (len(data), *(_shape_of(data[0]) if data else ())) if isinstance(data, list | tuple) else ()


def _items(data: Any, shape: Shape) -> Iterator[Any]:
    if isinstance(data, TensorType) and data.ndim:
        unknown("{op} has no rule for a list of tensors that have axes; use stack")
    if not isinstance(data, list | tuple | TensorType | Scalar | complex):
        raise SpecError(f"a tensor is made from numbers, not from {describe(data)}")
    if not isinstance(data, list | tuple):
        require(not shape, "{op} needs lists of equal depth")
        yield data
        return
    require(bool(shape) and len(data) == shape[0], "{op} needs lists of equal lengths and equal depth")
    for item in data:
        yield from _items(item, shape[1:])


def _from_lists(data: Any, dtype: str | None) -> TensorType:
    shape = _shape_of(data)
    if 0 in shape[1:] and any(_shape_of(item) != shape[1:] for item in data):
        unknown("{op} may not check the lists that follow an empty one")
    items = list(_items(data, shape))
    natural = promote_all(result_dtype([item]) for item in items) if items else DEFAULT
    dtype = dtype_named(dtype or natural)
    if natural in COMPLEX and dtype not in COMPLEX:
        unknown(f"{{op}} has no rule for complex numbers as {dtype}")
    for item in items:
        if isinstance(item, int) and not -(2**63) <= item < 2**63:
            unknown("{op} has no rule for an integer beyond 64 bits")
        if dtype in INTEGER_RANGES and (isinstance(item, TensorType) or category(result_dtype([item])) > 1):
            is_safe = item.dtype == dtype if isinstance(item, TensorType) else _is_small(item)
            if not is_safe:
                unknown(f"{{op}} may overflow {dtype}")
        elif dtype in INTEGER_RANGES:
            storable(item, dtype)
    return TensorType(shape, dtype)


def _is_small(item: object) -> bool:
    """Whether a float fits every integer dtype."""
    return isinstance(item, float) and 0 <= item <= 127


@rule(is_factory=True)
def tensor(data: Any, *, dtype: str | None = None) -> TensorType:
    if isinstance(data, TensorType):
        return pointwise_result([data], data.shape, dtype_named(dtype or data.dtype))
    return _from_lists(data, dtype)


@rule("Tensor.new_tensor", is_factory=True)
def new_tensor(input: TensorType, data: Any, *, dtype: str | None = None) -> TensorType:
    return tensor(data, dtype=dtype or input.dtype)


@rule(aliases=True, places=True)
def as_tensor(data: Any, *, dtype: str | None = None, device: str | int | None = None) -> TensorType:
    """Unlike `tensor`, it copies only if it must, and passes grad on."""
    result = tensor(data, dtype=dtype)
    if isinstance(data, TensorType):
        result = replace(
            result, device=data.device, requires_grad=data.requires_grad and category(result.dtype) >= 2
        )
    result = result if device is None else replace(result, device=device_named(device))
    is_same = isinstance(data, TensorType) and (data.dtype, data.device) == (result.dtype, result.device)
    return data if is_same else result
