"""ONNX's own definitions of its ops, and whether a node fits one."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import onnx
import onnx_ir as ir
from onnx.defs import OpSchema

from shapesmt.frontends.onnx.element_types import named_in

STANDARD_DOMAINS = ("", "ai.onnx")
_OPTION = OpSchema.FormalParameterOption


class Parameter(NamedTuple):
    name: str
    # A type variable such as "T", or a type such as "tensor(int64)".
    variable: str
    # As `spelled` gives them.
    types: frozenset[str]
    is_optional: bool
    is_homogeneous: bool


@lru_cache(maxsize=4096)
def schema_of(op_type: str, version: int, domain: str = "") -> OpSchema | None:
    """The definition in force at an opset."""
    try:
        return onnx.defs.get_schema(op_type, version, "" if domain in STANDARD_DOMAINS else domain)
    except onnx.defs.SchemaError, TypeError:
        return None


def imported_opsets(imports: Mapping[str, int]) -> dict[str, int]:
    return {"" if domain in STANDARD_DOMAINS else domain: version for domain, version in imports.items()}


def spelled(schema_type: str) -> str:
    """`tensor(float)` is `float32`, and `seq(tensor(float))` is `seq(float32)`."""
    outer, found, rest = schema_type.partition("tensor(")
    element, _, closing = rest.partition(")")
    return outer + named_in(element) + closing if found else schema_type


class Signature:
    """A schema in plain Python values, which are far quicker to read."""

    def __init__(self, schema: OpSchema) -> None:
        self.name, self.since = schema.name, schema.since_version
        self._inputs = [
            Parameter(
                p.name,
                p.type_str,
                frozenset(map(spelled, p.types)),
                p.option == _OPTION.Optional,
                p.is_homogeneous,
            )
            for p in schema.inputs
        ]
        self._input_counts = range(schema.min_input, schema.max_input + 1)
        self._output_counts = range(schema.min_output, schema.max_output + 1)
        self.attributes = {
            name: ir.AttributeType[str(a.type).rpartition(".")[2]] for name, a in schema.attributes.items()
        }
        self._required = [name for name, a in schema.attributes.items() if a.required]

    def malformed(self, inputs: Sequence[object], outputs: int, attributes: Collection[str]) -> str | None:
        """Why no runtime would load such a node. An input that is left out is None."""
        if len(inputs) not in self._input_counts:
            return f"{self.name} cannot take {len(inputs)} inputs"
        if outputs not in self._output_counts:
            return f"{self.name} cannot have {outputs} outputs"
        for i, given in enumerate(inputs):
            if given is None and not (parameter := self._inputs[min(i, len(self._inputs) - 1)]).is_optional:
                return f"{self.name} needs its input `{parameter.name}`"
        for name in self._required:
            if name not in attributes:
                return f"{self.name} needs the attribute `{name}`"
        return None

    def mistyped(self, types: Sequence[str | None]) -> str | None:
        """Why inputs of these types do not fit."""
        bound: dict[str, str] = {}
        for i, given in enumerate(types):
            parameter = self._inputs[min(i, len(self._inputs) - 1)]
            if given is None:
                continue
            if given not in parameter.types:
                return f"{self.name} does not take {given} as `{parameter.name}`"
            if parameter.is_homogeneous and bound.setdefault(parameter.variable, given) != given:
                return f"{self.name} needs one dtype, got {bound[parameter.variable]} and {given}"
        return None


@cache
def signature_of(op_type: str, version: int, domain: str = "") -> Signature | None:
    schema = schema_of(op_type, version, domain)
    return None if schema is None else Signature(schema)
