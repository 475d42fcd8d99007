"""Matching a call's arguments with a rule's parameters, whose annotations say what they take."""

import inspect
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from shapesmt.errors import SpecError, did_you_mean
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Formula, Real, Term

_VARIADIC = inspect.Parameter.VAR_POSITIONAL
_KEYWORD_ALIASES = {"axis": "dim", "keepdims": "keepdim", "split_size": "split_size_or_sections"}
_NOUNS = {
    TensorType: "a tensor",
    int: "a constant integer",
    Term: "a size",
    float: "a float",
    complex: "a complex number",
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
# torch often converts a value of the first kind where one of the others is wanted.
_CONVERTIBLE: dict[type, tuple[type, ...]] = {
    TensorType: (int, float, bool),
    Term: (int, float),
    Real: (float,),
    Formula: (bool,),
    bool: (int, float),
    int: (bool,),
    complex: (float,),
}


class NotCovered(SpecError):
    """A call that the rule does not take, although torch may."""


class Misspelt(SpecError):
    """A keyword that is nearly one of the rule's."""


def bind(
    name: str,
    signature: inspect.Signature,
    hints: Mapping[str, Any],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> inspect.BoundArguments:
    """Checks the arguments, after respelling torch's other ways to pass them."""
    parameters, args, kwargs = signature.parameters, list(args), dict(kwargs)
    for keyword in list(kwargs):
        if keyword in parameters:
            if parameters[keyword].kind is _VARIADIC and isinstance(kwargs[keyword], tuple | list):
                args.append(kwargs.pop(keyword))
        elif (alias := _KEYWORD_ALIASES.get(keyword, "")) in parameters and alias not in kwargs:
            kwargs[alias] = kwargs.pop(keyword)
        elif not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            raise _unknown_keyword(name, keyword, list(parameters), is_certain=not hints)
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise SpecError(f"{name}({', '.join(parameters)}): {error}") from None
    for parameter, value in bound.arguments.items():
        hint = hints.get(parameter, Any)
        for item in value if parameters[parameter].kind is _VARIADIC else (value,):
            if _fits(item, hint):
                continue
            if _fits(item, hint, converting=True):
                raise NotCovered(
                    f"the rule for {name} needs `{parameter}` to be {wanted(hint)}, not {describe(item)}"
                )
            raise SpecError(f"`{parameter}` of {name} must be {wanted(hint)}, not {describe(item)}")
    return bound


def _unknown_keyword(name: str, keyword: str, parameters: list[str], *, is_certain: bool) -> SpecError:
    """torch may have arguments that a rule lacks, so only a near miss is taken for a typo."""
    hint, listing = did_you_mean(keyword, parameters, cutoff=0.8), f"; it takes {', '.join(parameters)}"
    if hint or is_certain:
        return Misspelt(f"{name} has no argument `{keyword}`{hint or listing}")
    return NotCovered(f"the rule for {name} does not cover `{keyword}`{listing}")


def _fits(value: object, hint: Any, *, converting: bool = False) -> bool:
    if hint is Any or type(value) is hint:
        return True
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return type(value) in args or any(_fits(value, arg, converting=converting) for arg in args)
    if origin is Sequence:
        return isinstance(value, tuple | list) and all(
            _fits(v, args[0], converting=converting) for v in value
        )
    if origin is Literal:
        return isinstance(value, str) and value in args
    return (hint is float and type(value) is int) or (
        converting and hint in _CONVERTIBLE.get(type(value), ())
    )


def wanted(hint: Any) -> str:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is Sequence:
        return f"a list, each item {wanted(args[0])}"
    if origin is Literal:
        return " or ".join(map(repr, args))
    hidden = {int: Term, Real: float, Formula: bool}
    shown = [wanted(arg) for arg in args if hidden.get(arg) not in args]
    return " or ".join(shown) or _NOUNS.get(hint, "anything")


def describe(value: object) -> str:
    """A value as an error message names it."""
    if isinstance(value, int | float | str):
        return repr(value)[:60]
    if isinstance(value, tuple | list) and value:
        kinds = dict.fromkeys(_NOUNS.get(type(item), "others") for item in value)
        return f"a list that holds {' and '.join(kinds)}"
    return _NOUNS.get(type(value), getattr(value, "noun", f"a {type(value).__name__}"))
