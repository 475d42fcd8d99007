"""The table of op rules."""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from typing import Any, Literal

METHOD = "Tensor."
NAMESPACES = ("aten", "fft", "linalg", "masked", "prim", "quantized", "signal", "special")


@dataclass(eq=False)
class Rule:
    """A function from an op's arguments to its results, and what `calls.apply` is to do around it."""

    function: Callable[..., Any]
    # Which elements of the first argument the results hold, perhaps as a view of it.
    keeps: Literal["all", "some"] | None = None
    # A result may be a view of any tensor argument.
    aliases: bool = False
    # Tells from the arguments whether the result is a view of the first one, and of no other.
    is_view: Callable[..., bool] | None = None
    is_random: bool = False
    # It asks where its arguments came from, so calls on equal types may differ.
    reads_provenance: bool = False
    # It takes `device=` and `requires_grad=`, and reads only the types of its tensors.
    is_factory: bool = False
    # It sets the device and requires_grad of its results itself.
    places: bool = False
    # It covers the dtypes in `dtypes.RARE`.
    rare: bool = False
    # A 0-dim tensor on the CPU can go with tensors on another device.
    cpu_scalars: bool = False
    # The positions of the results that never require grad, or True for all.
    detached: bool | tuple[int, ...] = False
    # Parameters that: may stay on the CPU; give only their type; pass no grad on; must not require grad.
    on_host: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    no_grad: tuple[str, ...] = ()
    rejects_grad: tuple[str, ...] = ()
    is_users: bool = False

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def hints(self) -> dict[str, Any]:
        return {} if self.is_users else typing.get_type_hints(self.function)

    @property
    def family(self) -> str:
        return self.function.__module__.rpartition(".")[2]


# An op's overloads, in the order in which they are tried.
RULES: dict[str, tuple[Rule, ...]] = {}


def rule[F: Callable[..., Any]](*names: str, **options: Any) -> Callable[[F], F]:
    """Registers a rule under torch's names for it, by default its own. `Tensor.name` is a method only.

    `options` are the fields of Rule. A second rule of one name, in the same file, is an overload.
    """

    def register(function: F) -> F:
        added = Rule(function, **options)
        for name in " ".join(names).split() or [function.__name__]:
            earlier = RULES.get(name, ())
            if earlier and earlier[0].family != added.family:
                raise ValueError(f"{name} already has a rule in {earlier[0].family}")
            RULES[name] = (*earlier, added)
        return function

    return register


def overloads(name: str, *, method: bool = False) -> tuple[Rule, ...]:
    return (RULES.get(METHOD + name) if method else None) or RULES.get(name, ())


def operator_rule(namespace: str, name: str) -> str | None:
    """The name of the rule for `torch.ops.<namespace>.<name>`, if it has one."""
    is_users = name in RULES and RULES[name][0].is_users
    rules = [name] * (is_users or namespace == "torchvision") + [f"{namespace}.{name}"]
    return next((rule for rule in rules if rule in RULES), None)


@cache
def _torch_names() -> frozenset[str]:
    return frozenset(resources.files(__package__).joinpath("torch_names.txt").read_text("ascii").split())


def is_op(name: str, *, method: bool = False) -> bool:
    """Whether torch or a user has such an op, with or without a rule."""
    if name in RULES or METHOD + name in RULES:
        return method or name in RULES
    return name in _torch_names()


def is_in_place(name: str) -> bool:
    """Whether a method of this name writes to its tensor, and returns it."""
    return name.endswith("_") and not name.endswith("__")


def op_names() -> list[str]:
    return sorted({name.removeprefix(METHOD) for name in RULES})
