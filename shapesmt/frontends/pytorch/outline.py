"""Writing a `dynamic_shapes` with the structure that torch expects for some inputs."""

import inspect
from collections import OrderedDict, namedtuple
from collections.abc import Callable, Mapping
from typing import Any

import torch

from shapesmt.errors import did_you_mean
from shapesmt.frontends.pytorch import private

NAME_THE_KEYWORDS = "Give forward a parameter for each, or wrap the model in one that has them."


def outline(value: Any, leaf_code: Callable[[Any], str]) -> str:
    """Visits the leaves in pytree order. Any other container than Python's own takes a list."""
    children, structure = private.tree_flatten(value, is_leaf=lambda child: child is not value)
    if structure.is_leaf():
        return leaf_code(value)
    inner, kind = [outline(child, leaf_code) for child in children], type(value)
    if kind in (dict, OrderedDict):
        entries = ", ".join(f"{key!r}: {text}" for key, text in zip(value, inner, strict=True))
        return f"{{{entries}}}" if kind is dict else f"OrderedDict({{{entries}}})"
    if kind is tuple:
        return f"({', '.join(inner)}{',' * (len(inner) == 1)})"
    return f"{kind.__name__}({', '.join(inner)})" if structure.type is namedtuple else f"[{', '.join(inner)}]"


def misfit(model: Any, inputs: dict[str, Any], shapes: Any, complaint: str) -> str:
    """What is wrong with `shapes`, and a structure that fits. It keeps the axes that can be placed."""
    advice = "This structure fits"
    problems = []
    if name := _catch_all(model, inputs):
        problems = [keyword_problem(model, inputs)]
        advice = f"{NAME_THE_KEYWORDS}\nThen this structure fits"
        inputs = {key: value for key, value in inputs.items() if key != name} | inputs[name]
    if isinstance(shapes, Mapping):
        problems += _key_problems(inputs, shapes)
    given = (
        _entries(shapes) if isinstance(shapes, Mapping) else dict(zip(inputs, _items(shapes), strict=False))
    )
    own = {id(value): given.get(key) for key, value in _entries(inputs).items()}
    fitting = outline(inputs, lambda leaf: _axes_code(leaf, own.get(id(leaf))))
    cause = "; ".join(problems) or complaint
    advice += "; None is a static input, and {axis: Dim} a dynamic one:"
    return f"dynamic_shapes does not fit the inputs: {cause}\n{advice}\ndynamic_shapes = {fitting}"


def _catch_all(model: Any, inputs: dict[str, Any]) -> str | None:
    parameters = inspect.signature(model.forward).parameters
    return next((name for name in inputs if parameters[name].kind is inspect.Parameter.VAR_KEYWORD), None)


def keyword_problem(model: Any, inputs: dict[str, Any]) -> str:
    """One of torch's checks wants such inputs nested and another wants them flat, so nothing passes both."""
    name = _catch_all(model, inputs)
    if name is None:
        return ""
    keys = ", ".join(f"`{key}`" for key in inputs[name])
    return f"forward takes {keys} through `**{name}`, and for such inputs torch accepts no dynamic_shapes"


def _items(shapes: Any) -> list[Any]:
    return list(shapes) if isinstance(shapes, tuple | list) else []


def _entries(tree: Mapping[Any, Any]) -> dict[Any, Any]:
    """The named entries at any depth, so that one at the wrong depth is still found."""
    nested = [_entries(value) for value in tree.values() if isinstance(value, Mapping)]
    return {key: value for part in (*nested, tree) for key, value in part.items() if isinstance(key, str)}


def _key_problems(inputs: dict[str, Any], shapes: Mapping[Any, Any]) -> list[str]:
    problems, missing = list[str](), [name for name in inputs if name not in shapes]
    for key in (key for key in shapes if key not in inputs):
        holder = next((n for n, value in inputs.items() if isinstance(value, dict) and key in value), None)
        if holder:
            problems.append(f"`{key}` is an entry of `{holder}`, so its entry belongs under {holder!r}")
            missing = [name for name in missing if name != holder]
        else:
            problems.append(f"`{key}` is not among the inputs{did_you_mean(str(key), missing)}")
    return problems + [f"`{name}` has no entry" for name in missing]


def _axes_code(leaf: Any, shape: Any) -> str:
    if not isinstance(leaf, torch.Tensor):
        return "None"
    pairs = shape.items() if isinstance(shape, Mapping) else enumerate(_items(shape))
    marks = [
        f"{axis}: {name}"
        for axis, mark in pairs
        if type(axis) is int and -leaf.ndim <= axis < leaf.ndim and (name := _mark_code(mark))
    ]
    return "{" + ", ".join(marks) + "}" if marks else "None"


def _mark_code(mark: Any) -> str | None:
    if isinstance(mark, torch.export.Dim):
        return str(mark.__name__)
    kind = getattr(getattr(mark, "type", None), "name", None)
    return kind and f"Dim.{kind}"
