"""The ops as Python functions: `ops.linear`, `spec.ops.arange`, `ops.fft.rfft`."""

from collections.abc import Sequence
from typing import Any

from shapesmt.errors import SpecError, did_you_mean
from shapesmt.frontends.python.origins import caller
from shapesmt.frontends.python.sizes import (
    Expression,
)
from shapesmt.frontends.python.tensors import Tensor, call
from shapesmt.rules import registry
from shapesmt.spec.builder import Builder, running


def _owner(values: Sequence[Any]) -> Builder | None:
    for value in values:
        if isinstance(value, Tensor):
            return value.owner
        inner = value.context.owner if isinstance(value, Expression) else None
        if inner := inner or (_owner(value) if isinstance(value, tuple | list) else None):
            return inner
    return None


def op_function(name: str, owner: Builder | None = None) -> Any:
    if name in registry.NAMESPACES or name == "signal.windows":
        return Ops(owner, f"{name}.")
    if name.startswith("_") or not registry.is_op(name):
        hint = (
            f"; write `x.{name}(...)`"
            if registry.is_op(name, method=True)
            else did_you_mean(name, registry.op_names())
        )
        raise AttributeError(f"there is no op `{name}`{hint}")

    def function(*args: Any, **kwargs: Any) -> Any:
        builder = owner or _owner([*args, *kwargs.values()]) or running.get(None)
        if builder is None:
            raise SpecError(
                f"ops.{name} is given no tensor of a Spec; call spec.ops.{name} instead", caller()
            )
        return call(builder, name, args, kwargs)

    function.__name__ = name
    return function


class Ops:
    """A namespace of ops. With an `owner`, it serves those such as `arange` that take no tensor."""

    def __init__(self, owner: Builder | None, prefix: str = "") -> None:
        self._owner, self._prefix = owner, prefix

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_owner", "_prefix"):
            raise AttributeError(name)
        return op_function(self._prefix + name, self._owner)

    def __dir__(self) -> list[str]:
        return [
            name.removeprefix(self._prefix) for name in registry.op_names() if name.startswith(self._prefix)
        ]
