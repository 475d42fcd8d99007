"""Putting a program's inputs back into the containers that its `forward` takes."""

import json
import sys
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from shapesmt.frontends.archive.paths import keys_of
from shapesmt.frontends.archive.schema import Program, well_formed
from shapesmt.spec.supply import Arguments

_SEQUENCES = {"builtins.tuple": tuple, "builtins.list": list}
_MAPPINGS = {"builtins.dict": dict, "collections.OrderedDict": OrderedDict}
# torch reads this one by importing the module that the archive names.
_NEVER_BUILT = "collections.defaultdict"


def nested(program: Program, leaves: list[Any]) -> Arguments:
    if not program.input_tree:
        return tuple(leaves), {}
    with well_formed("in_spec"):
        args, kwargs = _built(json.loads(program.input_tree)[1], iter(leaves), program.fields)
        return tuple(args), dict(kwargs)


def _built(tree: Any, leaves: Iterator[Any], fields: dict[str, list[str]]) -> Any:
    """A container of a type that this process does not know becomes a dict of its fields."""
    kind = tree["type"]
    if kind is None:
        return next(leaves, None)
    children = [_built(child, leaves, fields) for child in tree["children_spec"]]
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](children)
    if kind not in (*_MAPPINGS, _NEVER_BUILT) and "torch" in sys.modules:
        from shapesmt.frontends.pytorch.private import registered_container

        if (container := registered_container(kind, tree["context"], children)) is not None:
            return container
    keys = keys_of(tree["context"], len(children), fields)
    return _MAPPINGS.get(kind, dict)(zip(keys, children, strict=True))
