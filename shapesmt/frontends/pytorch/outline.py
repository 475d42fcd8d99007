"""Writing a `dynamic_shapes` with the structure that torch expects for some inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch

from shapesmt.errors import did_you_mean
from shapesmt.frontends.pytorch import private


def outline(value: Any, leaf_code: Callable[[Any], str]) -> str:
    """A registered class is matched by a list of its parts."""
    children = private.custom_children(value)
    value = value if children is None else children
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {outline(child, leaf_code)}" for key, child in value.items()) + "}"
    if not isinstance(value, tuple | list):
        return leaf_code(value)
    inner = ", ".join(outline(child, leaf_code) for child in value)
    if hasattr(value, "_fields"):
        return f"{type(value).__name__}({inner})"
    return f"[{inner}]" if isinstance(value, list) else f"({inner}{',' * (len(value) == 1)})"


def misfit(inputs: dict[str, Any], shapes: Any, complaint: str) -> str:
    """What is wrong with `shapes`, and a structure that fits. It keeps the axes that can be placed."""
    problems = _key_problems(inputs, shapes) if isinstance(shapes, Mapping) else []
    given = (
        _entries(shapes) if isinstance(shapes, Mapping) else dict(zip(inputs, _items(shapes), strict=False))
    )
    own = {id(value): given.get(key) for key, value in _entries(inputs).items()}
    fitting = outline(inputs, lambda leaf: _axes_code(leaf, own.get(id(leaf))))
    return "\n".join(
        [
            f"dynamic_shapes does not fit the inputs: {'; '.join(problems) or complaint}",
            "This structure fits; None is a static input, and {axis: Dim} a dynamic one:",
            f"dynamic_shapes = {fitting}",
        ]
    )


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
            problems.append(
                f"`{key}` reaches forward inside `{holder}`, so its entry belongs under {holder!r}"
            )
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
