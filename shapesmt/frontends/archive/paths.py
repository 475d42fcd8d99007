"""Which argument of `forward` each input is, and where inside it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from shapesmt.frontends.archive.schema import Program

Path = tuple[str, ...]
_STEP = re.compile(r"""\[(?:'([^']*)'|(-?\d+))\]|\.(\w+)""")
# Such as L['batch']['ids'].size()[1], or L['count'].
SOURCE = re.compile(
    r"""\bL((?:\[(?:'[^']*'|-?\d+)\]|\.\w+\b(?!\())+)(?:\.(size|stride|storage_offset)\(\)(?:\[(\d{1,3})\])?)?"""
)


def path_in(source: str) -> Path:
    return tuple("".join(step) for step in _STEP.findall(source))


def input_paths(program: Program) -> list[Path]:
    """One for each of the caller's inputs. The graph's own names stand in if the structure is not stored."""
    try:
        args, kwargs = json.loads(program.input_tree)[1]["children_spec"]
        trees = [*args["children_spec"], *kwargs["children_spec"]]
        named = zip(program.argument_names, trees, strict=True)
        paths = [path for name, tree in named for path in _leaves(tree, (name,), program.fields)]
    except LookupError, TypeError, ValueError, RecursionError:
        paths = []
    if len(paths) == len(program.user_inputs):
        return paths
    return [(given.ref.name if given.ref else "",) for given in program.user_inputs]


def _leaves(tree: Any, path: Path, fields: dict[str, list[str]]) -> Iterator[Path]:
    if tree["type"] is None:
        yield path
        return
    children = tree["children_spec"]
    for key, child in zip(keys_of(tree["context"], len(children), fields), children, strict=True):
        yield from _leaves(child, (*path, str(key)), fields)


def keys_of(context: Any, count: int, fields: dict[str, list[str]]) -> Any:
    """A named tuple stores its type, a dict its keys, and a dataclass its fields and those that are None."""
    try:
        keys = fields.get(context) or json.loads(context)
    except TypeError, ValueError:
        keys = None
    keys = keys[0] if isinstance(keys, list) and keys and isinstance(keys[0], list) else keys
    return keys if isinstance(keys, list) and len(keys) == count else range(count)
