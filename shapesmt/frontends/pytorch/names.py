"""Which rule a function of torch has."""

from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

import torch

from shapesmt.frontends.pytorch import private
from shapesmt.rules.operators import BINARY, DUNDERS
from shapesmt.rules.registry import METHOD, RULES, is_in_place, operator_rule, overloads

_SYMBOLS = {"div": "/", **{name: symbol for symbol, name in DUNDERS.items()}}
_METHODS = {
    **{f"__{name}__": BINARY[symbol].rule for name, symbol in _SYMBOLS.items()},
    **{f"__i{name}__": f"{BINARY[symbol].rule}_" for name, symbol in _SYMBOLS.items()},
    "__getitem__": "indexing", "__neg__": "neg", "__pos__": "positive", "__invert__": "bitwise_not",
    "__abs__": "abs", "__rtruediv__": "__rdiv__", "data": "detach",
}  # fmt: skip


class Target(NamedTuple):
    """`rule` is None if there is none."""

    name: str
    rule: str | None
    is_method: bool = False

    @property
    def writes(self) -> bool:
        """Whether it changes its first argument, and returns that."""
        name = self.rule or self.name
        return name == "__setitem__" or is_in_place(name)


@cache
def _functions() -> dict[Any, str]:
    found: dict[Any, str] = {}
    for name in RULES:
        if not name.startswith((METHOD, "aten.", "prim.", "quantized.")):
            plain = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), torch)
            functional = getattr(torch.nn.functional, name, None)
            # Where the two differ, the rule is functional's, and torch's own has ATen's parameters.
            is_other = functional not in (None, plain) and f"aten.{name}" in RULES
            found |= (
                {plain: f"aten.{name}" if is_other else name}
                if callable(plain) and (is_other or functional in (None, plain))
                else {}
            )
            found |= {functional: name} if functional else {}
    return found


@lru_cache(maxsize=4096)
def target_of(func: Any) -> Target:
    if isinstance(func, private.Operator):
        namespace, name = private.operator_name(func)
        return Target(name, operator_rule(namespace, name))
    name = getattr(func, "__name__", None) or str(getattr(func, "name", "this function"))
    if name == "__set__":
        return Target(f"setting {func.__self__.__name__}", None, True)
    name = func.__self__.__name__ if name == "__get__" else name
    if func in _functions():
        return Target(_functions()[func].removeprefix("aten."), _functions()[func])
    if (
        getattr(func, "__qualname__", "").startswith(("Tensor.", "TensorBase.", "getset_descriptor."))
        or getattr(torch.Tensor, name, None) is func
    ):
        rule = _METHODS.get(name, name)
        return Target(rule, rule if overloads(rule, method=True) else None, True)
    is_native = not hasattr(func, "__code__") and f"aten.{name}" in RULES
    return Target(name, f"aten.{name}" if is_native else None)
