"""The table of ONNX's ops.

A rule takes a node's inputs by position, with None for one that is left out, and by keyword those attributes
that it names. It may also name `outputs`, their number, and `version`, the opset.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Op(NamedTuple):
    function: Callable[..., Any]
    keywords: frozenset[str]


OPS: dict[str, Op] = {}


def op[F: Callable[..., Any]](names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        code = function.__code__
        keywords = frozenset(code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount])
        OPS.update(dict.fromkeys(names.split(), Op(function, keywords)))
        return function

    return register
