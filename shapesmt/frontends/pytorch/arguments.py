"""Turning the arguments of a torch function into a rule's, and the rule's results back."""

from collections.abc import Callable
from contextlib import suppress
from itertools import combinations
from typing import Any

import torch

from shapesmt.errors import SpecError
from shapesmt.frontends.pytorch.names import Target
from shapesmt.frontends.pytorch.numbers import STAND_INS, bare, wrap
from shapesmt.frontends.pytorch.session import active
from shapesmt.frontends.pytorch.tensors import Symbolic, device_of
from shapesmt.rules import calls
from shapesmt.rules.registry import overloads
from shapesmt.rules.signatures import NotCovered
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.spec.tensor import TensorType, map_tensors, tensors_in
from shapesmt.spec.tracing import unknown

TypeOf = Callable[[Any], TensorType]
_PLAIN = frozenset((int, float, bool, complex, str, type(None), type(...)))
_NAMED = (torch.dtype, torch.memory_format, torch.layout)
_PYTHON_DTYPES = {int: "int64", float: "float64", bool: "bool"}
# Keywords that mean nothing to a rule; the first only if they are None.
_IGNORED_IF_NONE, _IGNORED = ("out", "names"), ("_stacklevel", "generator", "requires_grad")


def collect(values: Any, found: list[Any]) -> list[Any]:
    """Adds the tensors and the stand-ins among some arguments."""
    for value in values:
        kind = type(value)
        if kind in _PLAIN:
            continue
        if kind is Symbolic or kind in STAND_INS or isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, tuple | list):
            collect(value, found)
        elif kind is slice:
            collect((value.start, value.stop, value.step), found)
    return found


def for_rule(args: Any, kwargs: Any, type_of: TypeOf) -> tuple[list[Any], dict[str, Any]]:
    keywords = {
        key: _bare(value, type_of)
        for key, value in kwargs.items()
        if key not in _IGNORED and not (value is None and key in _IGNORED_IF_NONE)
    }
    return [_bare(value, type_of) for value in args], keywords


def _bare(value: Any, type_of: TypeOf) -> Any:
    kind = type(value)
    if kind is Symbolic:
        if value.run is not active.get() and any(type(size) is not int for size in value.known.shape):
            unknown("the model uses a tensor that it kept from an earlier run")
        return value.known
    if kind in _PLAIN:
        return "cpu" if value == "meta" else value
    if kind in STAND_INS:
        return bare(value)
    if isinstance(value, tuple | list):
        return (list if kind is list else tuple)([_bare(item, type_of) for item in value])
    if isinstance(value, torch.Tensor):
        return type_of(value)
    if kind is slice:
        return slice(*map_tensors(_as_size, _bare((value.start, value.stop, value.step), type_of)))
    if isinstance(value, _NAMED):
        return str(value).removeprefix("torch.")
    if isinstance(value, torch.device):
        return device_of(value)
    if isinstance(value, type) and value in _PYTHON_DTYPES:
        return _PYTHON_DTYPES[value]
    if hasattr(value, "__array__") and getattr(value, "shape", ()) != ():
        return _bare(value.tolist(), type_of) if value.dtype == object else type_of(torch.tensor(value))
    number = bare(value)
    if number is None and not isinstance(value, str | range):
        unknown(f"{{op}} has no rule for a {kind.__name__}")
    return list(value) if kind is range else value if number is None else number


def can_be_size(x: TensorType) -> bool:
    return not x.shape and x.dtype in INTEGERS


def _as_size(x: TensorType) -> Any:
    return calls.apply("item", [x], {}, method=True) if can_be_size(x) else x


def with_sizes(target: Target, args: list[Any], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """torch reads a 0-dim integer tensor where it wants a number. As few as need to be are read here."""
    name, given = target.rule or "", dict[int | str, Any]([*enumerate(args), *kwargs.items()])
    rules = overloads(name, method=target.is_method)
    try:
        calls.resolve(rules, name, args, kwargs)
    except NotCovered:
        places = [key for key, value in given.items() if any(map(can_be_size, tensors_in(value)))]
        for chosen in (some for count in range(len(places)) for some in combinations(places, count + 1)):
            read = given | {key: map_tensors(_as_size, given[key]) for key in chosen}
            attempt = [read[i] for i in range(len(args))], {key: read[key] for key in kwargs}
            with suppress(SpecError):
                calls.resolve(rules, name, *attempt)
                return attempt
    except SpecError:
        pass  # the call may yet fit, once it is respelled
    return args, kwargs


def for_model(result: Any) -> Any:
    if isinstance(result, TensorType):
        return Symbolic(result)
    if isinstance(result, tuple | list):
        items = [for_model(item) for item in result]
        return getattr(result, "_make", type(result))(items)
    return wrap(result)
