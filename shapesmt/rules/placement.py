"""Devices and requires_grad, which nearly all ops treat alike."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shapesmt.errors import SpecError
from shapesmt.rules.registry import Rule
from shapesmt.rules.signatures import describe
from shapesmt.spec.devices import CPU, device_named
from shapesmt.spec.dtypes import category
from shapesmt.spec.tensor import TensorType, map_tensors, tensors_in
from shapesmt.spec.tracing import require, unknown, unknown_if

_FACTORY_KEYWORDS = ("device", "requires_grad")


def is_implied(keyword: str, value: object) -> bool:
    """Whether an option only says what holds of every tensor here."""
    if keyword == "layout":
        return value is None or (isinstance(value, str) and value == "strided")
    return keyword == "pin_memory" and (value is None or value is False)


def own_keywords(rule: Rule, kwargs: Mapping[str, object]) -> Mapping[str, object]:
    """Those that the rule's function is to get."""
    if not rule.is_factory:
        return kwargs
    return {k: v for k, v in kwargs.items() if k not in _FACTORY_KEYWORDS and not is_implied(k, v)}


def common_device(rule: Rule, arguments: Mapping[str, Any]) -> str:
    """Requires one device of the tensors that the op reads, and returns it."""
    read = [
        (name, x) for name, value in arguments.items() if name not in rule.unread for x in tensors_in(value)
    ]
    deciding = [x for name, x in read if name not in rule.on_host] or [x for _, x in read]
    device = next((x.device for x in deciding if x.device != CPU), CPU)
    if rule.is_users or rule.places:
        return deciding[0].device if deciding else CPU
    for name, x in read:
        if x.device == device or (x.device == CPU and name in rule.on_host):
            continue
        if x.device == CPU and not x.ndim:
            unknown_if(not rule.cpu_scalars, f"{{op}} has no rule for a 0-dim CPU tensor among {device} ones")
        else:
            require(False, "{op} needs its tensors on one device, got {} and {}", device, x.device)
    return device


def tracks_grad(rule: Rule, arguments: Mapping[str, Any]) -> bool:
    tracked = [name for name, value in arguments.items() if any(x.requires_grad for x in tensors_in(value))]
    for name in tracked:
        require(name not in rule.rejects_grad, "{op} cannot take a `{}` that requires grad", name)
    return any(name not in rule.unread + rule.no_grad for name in tracked)


def placed(rule: Rule, result: Any, arguments: Mapping[str, Any], device: str, has_grad: bool) -> Any:
    """The results on their device. One that is an argument itself stays as it is."""
    if rule.places:
        return result
    given, position = set(tensors_in(list(arguments.values()))), -1

    def place(x: TensorType) -> TensorType:
        nonlocal position
        position += 1
        is_detached = rule.detached is True or position in (rule.detached or ())
        grad = has_grad and not is_detached and category(x.dtype) >= 2
        is_right = x in given or (x.device, x.requires_grad) == (device, grad)
        return x if is_right else replace(x, device=device, requires_grad=grad)

    return map_tensors(place, result)


def made(result: Any, options: Mapping[str, Any], inherited: str) -> Any:
    """A factory's result, with the `device=` and `requires_grad=` that it was given."""
    wanted, grad = options.get("device"), options.get("requires_grad", False)
    if not isinstance(wanted, str | int | None):
        raise SpecError(f"`device` must be a name such as 'cuda', not {describe(wanted)}")
    if not isinstance(grad, bool):
        unknown("{op} has a rule only for requires_grad=True or False")
    device = inherited if wanted is None else device_named(wanted)

    def place(x: TensorType) -> TensorType:
        require(not grad or category(x.dtype) >= 2, "a tensor of {} cannot require grad", x.dtype)
        return replace(x, device=device, requires_grad=grad)

    return map_tensors(place, result)
