"""Building a type from the properties that a user states, in a spec or in Python."""

from collections.abc import Mapping
from typing import Any

from shapesmt.errors import SpecError, did_you_mean
from shapesmt.lattice.types import CHOSEN, CONTIGUOUS, KINDS, Options, Order, PartialType, Pattern, Run, Size
from shapesmt.rules.signatures import describe
from shapesmt.rules.strides import CHANNELS_LAST
from shapesmt.spec.choices import Choice, kind_of, labels_of
from shapesmt.spec.devices import device_named
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.spec.tensor import MAX_RANK
from shapesmt.terms import Term

PROPERTIES = (*CHOSEN, "strides", "order", "values")
_ORDERS = {"contiguous": CONTIGUOUS, "contiguous_format": CONTIGUOUS, **CHANNELS_LAST}
_WANTED = {"dtype": "a dtype", "device": "a device such as 'cuda'", "requires_grad": "True or False"}


def stated_type(axes: list[Any], properties: Mapping[str, Any]) -> PartialType:
    """None stands for what is not known, and a tuple for any one of its items."""
    for name in properties.keys() - set(PROPERTIES):
        hint = did_you_mean(name, PROPERTIES) or f"; the properties are {', '.join(PROPERTIES)}"
        raise SpecError(f"a tensor type has no property `{name}`{hint}")
    if len(axes) > MAX_RANK:
        raise SpecError(f"a tensor with more than {MAX_RANK} axes is past the limit")
    if "strides" in properties and "order" in properties:
        raise SpecError("give either strides or an order, not both")
    shape = Pattern.of([axis if isinstance(axis, Run) else _size(axis, "a size") for axis in axes])
    dtype, device, grad = (_options(name, properties.get(name)) for name in CHOSEN)
    strides, orders = _layout(properties.get("strides"), properties.get("order"))
    stated = {"strides" if name == "order" else name for name in properties}
    values = _values(properties.get("values"), dtype)
    return PartialType(shape, dtype, device, grad, strides, orders, values, frozenset(PROPERTIES) - stated)


def _size(value: object, noun: str) -> Size:
    if isinstance(value, bool) or not isinstance(value, int | Term | None):
        raise SpecError(f"{noun} must be an integer or a dim, not {describe(value)}")
    return value


def _options(name: str, value: Any) -> Options:
    if value is None:
        return None
    if isinstance(value, Choice):
        labels = value.dim.labels
    else:
        items = list(value) if isinstance(value, tuple | list | set | frozenset) else [value]
        if name == "requires_grad" and not all(isinstance(item, bool) for item in items):
            raise SpecError(f"`{name}` must be {_WANTED[name]}, not {describe(value)}")
        labels = labels_of(map(device_named, items) if name == "device" else items)
    if kind_of(labels) != KINDS[name]:
        raise SpecError(f"`{name}` must be {_WANTED[name]}, not {labels[0]!r}")
    if isinstance(value, Choice) and len(labels) > 1:
        return value
    return None if labels == (False, True) else frozenset(labels)


def _layout(strides: Any, order: Any) -> tuple[tuple[Size, ...] | None, frozenset[Order]]:
    if order is not None:
        is_axes = isinstance(order, tuple | list) and all(type(axis) is int for axis in order)
        if not is_axes or sorted(order) != list(range(len(order))):
            raise SpecError("`order` must list each axis once, outermost first, as in [0, 2, 3, 1]")
        return None, frozenset([CONTIGUOUS if list(order) == sorted(order) else tuple(order)])
    if isinstance(strides, tuple | list):
        return tuple(_size(stride, "a stride") for stride in strides), frozenset()
    name = str(strides).removeprefix("torch.")
    if strides is not None and name not in _ORDERS:
        raise SpecError(f"`strides` must be a list, contiguous or channels_last, not {describe(strides)}")
    return None, frozenset([] if strides is None else [_ORDERS[name]])


def _values(values: Any, dtype: Options) -> tuple[Size, Size]:
    if values is None:
        return None, None
    if not isinstance(values, tuple | list) or len(values) != 2:
        raise SpecError("`values` must be a least and a greatest value")
    labels = dtype.dim.labels if isinstance(dtype, Choice) else dtype
    if not labels or not set(labels) <= set(INTEGERS):
        raise SpecError("only a tensor with an integer dtype can have a range of values")
    return _size(values[0], "a value"), _size(values[1], "a value")
