"""The table of op rules, and the one way in which front ends call them."""

from __future__ import annotations

import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import resources
from typing import Any, Literal, NoReturn, TypeVar

from shapesmt.errors import SpecError, did_you_mean
from shapesmt.spec.builder import running
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import unknown
from shapesmt.terms import Formula, Real, Term

F = TypeVar("F", bound=Callable[..., Any])
# Which elements of the first argument an op passes on unchanged; index ranges follow them.
Keeps = Literal["all", "some"] | None
_METHOD = "Tensor."
_KEYWORD_ALIASES = {"axis": "dim", "keepdims": "keepdim", "split_size": "split_size_or_sections"}


@dataclass
class Rule:
    function: Callable[..., Any]
    keeps: Keeps = None
    is_users: bool = False
    is_random: bool = False

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return {} if self.is_users else typing.get_type_hints(self.function)

    def __call__(self, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
        args, kwargs = list(args), dict(kwargs)
        bound = self._bind(name, args, kwargs)
        result = self.function(*args, **kwargs)
        if self.keeps:
            source = next(iter(bound.values()))
            values = source.values and source.values._replace(
                attained=source.values.attained and self.keeps == "all"
            )
            if isinstance(result, TensorType):
                return result if result is source else replace(result, values=values)
            return tuple(replace(piece, values=values) for piece in result)
        return result

    def _reject_keyword(self, name: str, keyword: str) -> NoReturn:
        """torch may have arguments that the rule lacks, so only a near miss is taken for a typo."""
        parameters = self.signature.parameters
        hint = did_you_mean(keyword, parameters, cutoff=0.8)
        if hint or self.is_users:
            raise SpecError(
                f"{name} has no argument `{keyword}`{hint or '; it takes ' + ', '.join(parameters)}"
            )
        unknown(f"the rule for {name} does not cover `{keyword}`; it takes {', '.join(parameters)}")

    def _bind(self, name: str, args: list[object], kwargs: dict[str, object]) -> dict[str, Any]:
        """Checks the arguments, after respelling torch's other ways to pass them in place."""
        parameters = self.signature.parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        for keyword in list(kwargs):
            if keyword in parameters and parameters[keyword].kind is inspect.Parameter.VAR_POSITIONAL:
                args.append(kwargs.pop(keyword))
            elif keyword not in parameters and _KEYWORD_ALIASES.get(keyword) in parameters:
                kwargs[_KEYWORD_ALIASES[keyword]] = kwargs.pop(keyword)
            elif keyword not in parameters and not takes_any:
                if self.is_users or keyword != "device" or str(kwargs[keyword]) != "cpu":
                    self._reject_keyword(name, keyword)
                del kwargs[keyword]  # every tensor is on the CPU
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise SpecError(f"{name}({', '.join(parameters)}): {error}") from None
        for parameter, value in bound.arguments.items():
            hint = self._hints.get(parameter, Any)
            is_variadic = parameters[parameter].kind is inspect.Parameter.VAR_POSITIONAL
            for item in value if is_variadic else (value,):
                if not _fits(item, hint):
                    raise SpecError(f"`{parameter}` of {name} must be {_wanted(hint)}, not {describe(item)}")
        return bound.arguments


def _fits(value: object, hint: Any) -> bool:
    if hint is Any or type(value) is hint:
        return True
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return type(value) in args or any(_fits(value, arg) for arg in args)
    if origin is Sequence:
        return isinstance(value, tuple | list) and all(_fits(item, args[0]) for item in value)
    if origin is Literal:
        return isinstance(value, str) and value in args
    return hint is float and type(value) is int


_NOUNS = {
    TensorType: "a tensor",
    int: "a constant integer",
    Term: "a size",
    float: "a float",
    Real: "a float that depends on sizes",
    bool: "True or False",
    Formula: "a condition on sizes",
    str: "a string",
    type(None): "None",
    tuple: "a tuple",
    list: "a list",
    slice: "a slice",
    dict: "a module",
}


def _wanted(hint: Any) -> str:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is Sequence:
        return f"a list, each item {_wanted(args[0])}"
    if origin is Literal:
        return " or ".join(map(repr, args))
    hidden = {int: Term, Real: float, Formula: bool}
    return " or ".join(_wanted(a) for a in args if hidden.get(a) not in args) if args else _NOUNS[hint]


def describe(value: object) -> str:
    """A value as an error message names it."""
    if isinstance(value, int | float | str):
        return repr(value)[:60]
    if isinstance(value, tuple | list) and value:
        kinds = dict.fromkeys(_NOUNS.get(type(item), "others") for item in value)
        return f"a list that holds {' and '.join(kinds)}"
    return _NOUNS.get(type(value), f"a {type(value).__name__}")


RULES: dict[str, Rule] = {}


def rule(*names: str, keeps: Keeps = None, is_random: bool = False) -> Callable[[F], F]:
    """Registers a rule under torch's names for it, by default its own. `Tensor.name` is a method only."""

    def register(function: F) -> F:
        RULES.update(dict.fromkeys(names or (function.__name__,), Rule(function, keeps, is_random=is_random)))
        return function

    return register


@cache
def _torch_names() -> frozenset[str]:
    return frozenset(resources.files(__package__).joinpath("torch_names.txt").read_text("ascii").split())


def is_op(name: str, *, method: bool = False) -> bool:
    """Whether torch or a user has such an op, with or without a rule."""
    if name in RULES or _METHOD + name in RULES:
        return method or name in RULES
    return name in _torch_names()


def op_names() -> list[str]:
    return sorted({name.removeprefix(_METHOD) for name in RULES})


def apply(name: str, args: Sequence[object], kwargs: Mapping[str, object], *, method: bool = False) -> Any:
    found = RULES.get(_METHOD + name) if method else None
    found = found or RULES.get(name)
    if found is None:
        unknown(f"there is no rule for {name}; declare it as an op to give it one")
    builder = running.get()
    generation = builder.provenance.generation
    result = found(name, args, kwargs)
    if found.is_users or found.is_random or generation != builder.provenance.generation:
        return result
    return builder.provenance.canonical((name, method, builder.path, args, list(kwargs.items())), result)
