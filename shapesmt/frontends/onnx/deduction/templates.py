"""What an op's schema says of a node's dtypes."""

from functools import cache, lru_cache
from typing import NamedTuple

from shapesmt.frontends.onnx.deduction.typesets import TypeSet, named
from shapesmt.frontends.onnx.schemas import schema_of, spelled


class Group(NamedTuple):
    """Values that share a type."""

    # In the node's inputs, followed by its outputs.
    positions: list[int]
    types: TypeSet


@cache
def _types(spellings: frozenset[str]) -> TypeSet:
    return named(map(spelled, spellings))


@lru_cache(maxsize=4096)
def groups_of(op_type: str, version: int, domain: str, inputs: int, outputs: int) -> list[Group]:
    """For a node with these numbers of inputs and outputs, which its schema must allow."""
    schema = schema_of(op_type, version, domain)
    assert schema
    variables = {constraint.type_param_str for constraint in schema.type_constraints}
    groups: dict[str | int, Group] = {}
    for parameters, start, count in (schema.inputs, 0, inputs), (schema.outputs, inputs, outputs):
        for i in range(count):
            parameter = parameters[min(i, len(parameters) - 1)]
            is_shared = parameter.is_homogeneous and parameter.type_str in variables
            key = parameter.type_str if is_shared else start + i
            if key not in groups:
                groups[key] = Group([], _types(frozenset(parameter.types)))
            groups[key].positions.append(start + i)
    return list(groups.values())
