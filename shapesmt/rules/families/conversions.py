"""Conversions of dtype, device and memory format."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from shapesmt.rules import exact
from shapesmt.rules.families.pointwise import Constant
from shapesmt.rules.formats import (
    MemoryFormat,
    format_of,
    is_channels_first,
    is_channels_last,
    layout_in,
    looks_last,
)
from shapesmt.rules.layouts import layout_of, pointwise_result, unknown_layout
from shapesmt.rules.registry import rule
from shapesmt.spec.builder import running
from shapesmt.spec.devices import CPU, device_named, is_device
from shapesmt.spec.dtypes import ALIASES, QUANTIZED, category, dtype_named
from shapesmt.spec.tensor import ANY_VALUES, Layout, TensorType
from shapesmt.spec.tracing import require, unknown
from shapesmt.terms import all_of, both, either, negate

_METHODS = {**ALIASES, "byte": "uint8", "char": "int8", "bool": "bool", "bfloat16": "bfloat16"}
# The names in "torch.FloatTensor" and "torch.cuda.LongTensor".
_CLASSES = {
    "Byte": "uint8", "Char": "int8", "Short": "int16", "Int": "int32", "Long": "int64", "Bool": "bool",
    "Half": "float16", "BFloat16": "bfloat16", "Float": "float32", "Double": "float64",
}  # fmt: skip


def _layout_of_copy(x: TensorType, memory_format: MemoryFormat) -> Layout | None:
    if memory_format in (None, "preserve_format"):
        return pointwise_result([x], x.shape, x.dtype, "copy").layout
    return layout_in(x.shape, memory_format)


def _reformatted(x: TensorType, memory_format: MemoryFormat) -> TensorType:
    """torch copies only if the format differs from the one that it guesses from the strides."""
    layout = _layout_of_copy(x, memory_format)
    looks_first = x.ndim not in (4, 5) or is_channels_first(x)
    if looks_first is True:
        return x if layout is None else replace(x, layout=layout)
    own, known, cases = layout_of(x)
    target = layout_of(replace(x, layout=layout)).strides
    if cases and x.ndim in (4, 5):
        outcomes = [
            outcome
            for when, strides in cases.cases
            for is_last in [looks_last(x.shape, strides)]
            for outcome in exact.split(when, is_last if layout else negate(is_last), strides, target)
        ]
        known = either(
            format_of(x).known, both(known, exact.holds(cases, lambda s: exact.agree(x.shape, s, target)))
        )
        if joined := exact.gathered(outcomes, cases.known):
            return replace(x, layout=Layout(exact.chosen(joined.cases), known, joined))
        return replace(x, layout=unknown_layout(x.shape))
    agrees = all_of(either(n == 1, a == b) for n, a, b in zip(x.shape, own, target, strict=True))
    known = both(known, either(agrees, is_channels_last(x) if layout is None else looks_first))
    return replace(x, layout=unknown_layout(x.shape) if known is False else Layout(target, known))


def _may_be_itself(*args: object, memory_format: MemoryFormat = None, **kwargs: object) -> bool:
    return memory_format is not None


def _conversion_rule[F: Callable[..., Any]](name: str) -> Callable[[F], F]:
    return rule(f"Tensor.{name}", places=True, rare=True, is_view=_may_be_itself)


def converted(
    x: TensorType,
    dtype: str | None,
    device: str | None,
    memory_format: MemoryFormat = None,
    *,
    copy: bool = False,
) -> TensorType:
    dtype, device = dtype or x.dtype, device or x.device
    if x.dtype in QUANTIZED or dtype in QUANTIZED:
        unknown("{op} has no rule for quantized tensors")
    if (dtype, device) == (x.dtype, x.device) and not copy:
        return x if memory_format in (None, "preserve_format") else _reformatted(x, memory_format)
    require(
        x.device != "meta" or device == "meta", "{op} cannot copy out of a meta tensor, which has no data"
    )
    values, grad = x.values if dtype == x.dtype else ANY_VALUES, x.requires_grad and category(dtype) >= 2
    return TensorType(x.shape, dtype, _layout_of_copy(x, memory_format), values, device, grad)


@_conversion_rule("to")
def to(
    input: TensorType,
    target: TensorType | str,
    /,
    non_blocking: bool = False,
    copy: bool = False,
    *,
    memory_format: MemoryFormat = None,
) -> TensorType:
    if isinstance(target, TensorType):
        return converted(input, target.dtype, target.device, memory_format, copy=copy)
    if is_device(target):
        return converted(input, None, device_named(target), memory_format, copy=copy)
    return converted(input, dtype_named(target), None, memory_format, copy=copy)


@_conversion_rule("to")
def to_device(
    input: TensorType,
    device: str | int | None = None,
    dtype: str | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    *,
    memory_format: MemoryFormat = None,
) -> TensorType:
    place = None if device is None else device_named(device)
    return converted(input, dtype and dtype_named(dtype), place, memory_format, copy=copy)


@_conversion_rule("to")
def to_number(
    input: TensorType,
    target: Constant,
    /,
    non_blocking: bool = False,
    copy: bool = False,
    *,
    memory_format: MemoryFormat = None,
) -> TensorType:
    unknown("{op} has no rule for a number in place of a tensor")


@rule("Tensor.type", places=True, rare=True)
def to_type(input: TensorType, dtype: str | None = None, non_blocking: bool = False) -> TensorType | str:
    kind = input.device.partition(":")[0]
    classes = {
        f"torch.{prefix}{name}Tensor": (element, device)
        for prefix, device in (("", CPU), ("cuda.", "cuda"))
        for name, element in _CLASSES.items()
    }
    if dtype is None:
        own = next((name for name, pair in classes.items() if pair == (input.dtype, kind)), None)
        return own or unknown(f"{{op}} has no rule for the class of {input.dtype} on {input.device}")
    if dtype in classes:
        element, device = classes[dtype]
        return converted(input, element, None if device == kind else device)
    if dtype.endswith("Tensor"):
        unknown(f"{{op}} has no rule for {dtype}")
    return converted(input, dtype_named(dtype), None)


@rule("Tensor.type_as", places=True, rare=True)
def type_as(input: TensorType, other: TensorType) -> TensorType:
    return converted(input, other.dtype, other.device)


def _conversion(name: str, dtype: str) -> None:
    @_conversion_rule(name)
    def convert(input: TensorType, *, memory_format: MemoryFormat = None) -> TensorType:
        return converted(input, dtype, None, memory_format)


for _name, _dtype in _METHODS.items():
    _conversion(_name, _dtype)


@_conversion_rule("cpu")
def cpu(input: TensorType, *, memory_format: MemoryFormat = None) -> TensorType:
    return converted(input, None, CPU, memory_format)


@_conversion_rule("cuda")
def cuda(
    input: TensorType,
    device: str | int | None = None,
    non_blocking: bool = False,
    *,
    memory_format: MemoryFormat = None,
) -> TensorType:
    place = device_named("cuda" if device is None else device)
    require(place.startswith("cuda"), "{op} needs a CUDA device, got {}", place)
    return converted(input, None, place, memory_format)


@rule(places=True, rare=True)
def clone(input: TensorType, *, memory_format: MemoryFormat = None) -> TensorType:
    return converted(input, None, None, memory_format, copy=True)


@rule(keeps="all", detached=True, rare=True)
def detach(input: TensorType) -> TensorType:
    return replace(input, requires_grad=False)


@rule("Tensor.requires_grad_", aliases=True, places=True, rare=True)
def set_requires_grad(input: TensorType, requires_grad: bool = True) -> TensorType:
    if requires_grad == input.requires_grad:
        return input
    provenance = running.get().provenance
    if requires_grad:
        require(category(input.dtype) >= 2, "a tensor of {} cannot require grad", input.dtype)
    else:
        require(input not in provenance.derived, "{op} can stop only a leaf from requiring grad; use detach")
    result = replace(input, requires_grad=requires_grad)
    provenance.share([input, result])
    provenance.retyped.add(input)
    provenance.generation += 1  # so that this call is never reused
    return result
