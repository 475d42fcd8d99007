"""The schemas of the ATen ops, which take fewer spellings of a call than torch's Python functions do.

A line of aten_schemas.txt is an op and the parameters of one overload, each as `name:kind`. A leading `*`
marks one that is keyword-only, a trailing `?` one that may be None, and `=` one that has a default.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources
from inspect import Parameter
from typing import Any, NamedTuple

from shapesmt.rules.placement import is_implied
from shapesmt.rules.registry import Rule
from shapesmt.rules.signatures import NotCovered, describe
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Formula, Real, Term

_SCALARS = (bool, int, float, complex, Term, Real, Formula)
KINDS: dict[str, tuple[type, ...]] = {
    "Tensor": (TensorType,),
    "Operand": (TensorType, *_SCALARS),
    "Scalar": _SCALARS,
    "float": (int, float, Term, Real),
    "int": (int, Term),
    "bool": (bool, Formula),
    "str": (str,),
    "Generator": (),
}


class _Argument(NamedTuple):
    name: str
    kind: str
    is_keyword_only: bool
    has_default: bool


@cache
def _lines() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for line in resources.files(__package__).joinpath("aten_schemas.txt").read_text("ascii").splitlines():
        name, _, parameters = line.partition(" ")
        found.setdefault(f"aten.{name}", []).append(parameters)
    return found


@cache
def _schemas(name: str) -> list[list[_Argument]]:
    def parsed(word: str) -> _Argument:
        own, _, kind = word.strip("*=").partition(":")
        return _Argument(own, kind, word.startswith("*"), word.endswith("="))

    return [[parsed(word) for word in line.split()] for line in _lines().get(name, ())]


def _converted(value: object, kind: str) -> object:
    """Raises TypeError for a value of another kind. One integer stands for all those of an `int[2]`."""
    if kind.endswith("?"):
        return None if value is None else _converted(value, kind[:-1])
    item, is_list, length = kind.removesuffix("]").partition("[")
    if is_list and isinstance(value, tuple | list):
        return [_converted(each, item) for each in value]
    if length and item == "int":
        return [_converted(value, item)] * int(length)
    if kind == "bool" and isinstance(value, int | float | Term):
        return value != 0  # so `std(x, 1)` sets `unbiased`, and names no axis
    if is_list or type(value) not in KINDS[item]:
        raise TypeError
    if item == "int" and isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise TypeError
    return value


def _matched(
    schema: list[_Argument], args: Sequence[object], kwargs: Mapping[str, object]
) -> dict[str, object] | None:
    positional = [argument.name for argument in schema if not argument.is_keyword_only]
    given = {**dict(zip(positional, args, strict=False)), **kwargs}
    if len(given) < len(args) + len(kwargs) or any(not a.has_default and a.name not in given for a in schema):
        return None
    try:
        values = {a.name: _converted(given[a.name], a.kind) for a in schema if a.name in given}
    except TypeError:
        return None
    return values if len(values) == len(given) else None


def _is_keyword(rules: Sequence[Rule], name: str, position: int) -> bool:
    """Whether the rules take only by name what a schema has at this position, such as add's alpha."""
    found = [
        (i, parameter.kind is Parameter.KEYWORD_ONLY)
        for rule in rules
        for i, parameter in enumerate(rule.signature.parameters.values())
        if parameter.name == name and parameter.kind is not Parameter.VAR_POSITIONAL
    ]
    return any(is_keyword for _, is_keyword in found) and (position, False) not in found


def _spelled_for(
    rules: Sequence[Rule], schema: list[_Argument], values: dict[str, object]
) -> tuple[list[Any], dict[str, Any]]:
    """By position as far as can be, since a rule may have other names for its parameters."""
    for argument in reversed(schema):
        value = values.get(argument.name)
        if argument.has_default and (value is None or is_implied(argument.name, value)):
            values.pop(argument.name, None)
        elif not argument.is_keyword_only:
            break
    args: list[Any] = []
    for argument in schema:
        is_named = argument.is_keyword_only or (args and _is_keyword(rules, argument.name, len(args)))
        if is_named or argument.name not in values:
            break
        args.append(values.pop(argument.name))
    return args, values


def respelled(
    name: str, rules: Sequence[Rule], args: Sequence[object], kwargs: Mapping[str, object]
) -> tuple[Sequence[object], Mapping[str, object]]:
    """The arguments of an ATen op as its rules take them. Those of any other op stay as they are."""
    if not name.startswith("aten.") or not (schemas := _schemas(name)):
        return args, kwargs
    for schema in schemas:
        if (values := _matched(schema, args, kwargs)) is not None:
            return _spelled_for(rules, schema, values)
    # torch converts some arguments, and has overloads for TorchScript, so the call may yet work.
    given = ", ".join([*map(describe, args), *(f"{key}={describe(value)}" for key, value in kwargs.items())])
    forms = " or ".join(dict.fromkeys(f"({', '.join(a.name for a in schema)})" for schema in schemas))
    raise NotCovered(f"the rule for {name} does not cover ({given}); it takes {forms}")
