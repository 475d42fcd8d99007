"""torch's ops, unprefixed, on the tensors of a Spec: `ops.max_pool2d(x, 2)`."""

from typing import Any

from shapesmt.frontends.python.namespaces import op_function as _op_function
from shapesmt.rules.registry import op_names as _op_names


def __getattr__(name: str) -> Any:
    return _op_function(name)


def __dir__() -> list[str]:
    return _op_names()
