"""Names for the tensors that an op is given."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from shapesmt.frontends.pytorch.names import Target
from shapesmt.rules.registry import overloads
from shapesmt.spec.tensor import TensorType, tensors_in

_MAX_OPERANDS = 8
_SIDES = {"input": "the left operand", "other": "the right operand", "mat2": "the right operand"}


@dataclass(eq=False, slots=True)
class Operands:
    """By the op's parameters. That is worked out only for a finding, as most calls never fail."""

    target: Target
    args: list[Any]
    keywords: dict[str, Any]

    def __iter__(self) -> Iterator[tuple[str, TensorType]]:
        named = {name: list(tensors_in(value)) for name, value in self._named().items()}
        is_pair = sum(bool(named.get(name)) for name in _SIDES) == 2
        labelled = [
            (f"{name}[{i}]" if len(tensors) > 1 else _SIDES.get(name, name) if is_pair else name, x)
            for name, tensors in named.items()
            for i, x in enumerate(tensors)
        ]
        return iter(labelled[:_MAX_OPERANDS])

    def _named(self) -> dict[str, Any]:
        for rule in overloads(self.target.rule or "", method=self.target.is_method):
            with suppress(TypeError):
                known = {key: x for key, x in self.keywords.items() if key in rule.signature.parameters}
                bound = rule.signature.bind(*self.args, **known).arguments
                return {"input" if name == "self" else name: x for name, x in bound.items()} | self.keywords
        return {f"argument {i + 1}": value for i, value in enumerate(self.args)} | self.keywords
