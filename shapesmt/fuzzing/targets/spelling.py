"""The lines that a script needs before it can call a user's op."""

import inspect
import sys
import textwrap
from types import FunctionType, ModuleType
from typing import Any

from shapesmt.frontends.pytorch import private


def name_of(real: Any) -> str:
    if operator := private.operator_of(real):
        return "::".join(private.operator_name(operator))
    name = getattr(real, "__name__", "")
    return name if name.isidentifier() else "op"


def spelled(real: Any) -> tuple[list[str], str]:
    """The lines that make the op known, and what it is then called."""
    operator, name = private.operator_of(real), name_of(real)
    function = (operator and private.python_body(operator)) or real
    module, own = getattr(function, "__module__", None) or "", getattr(function, "__name__", "")
    found = getattr(sys.modules.get(module), own, None) if module != "__main__" else None
    if operator is None and found is real:
        return [f"import {module}"] * (module != "torch"), f"{module}.{own}"
    callee = name if operator is None else f"torch.ops.{operator}"
    if name.startswith("aten::"):
        return [], callee
    if operator is not None and found is not None and function is not real:
        return [f"import {module}"], callee
    lines = _definition(function)
    # A kernel that was passed to custom_op, and not decorated, would be defined but not registered.
    is_whole = lines and (operator is None or any("custom_op" in line for line in lines))
    return lines if is_whole else [f"# Define or import {name} here."], callee


def _definition(function: Any) -> list[str]:
    """Its source, if it needs nothing else but modules and plain constants."""
    if not isinstance(function, FunctionType) or not function.__name__.isidentifier():
        return []
    try:
        source, used = textwrap.dedent(inspect.getsource(function)), inspect.getclosurevars(function)
    except OSError, ValueError:
        return []
    lines = []
    for name, value in sorted({**used.globals, **used.nonlocals}.items()):
        if isinstance(value, ModuleType):
            lines += [f"import {value.__name__}" + f" as {name}" * (name != value.__name__)] * (
                name != "torch"
            )
        elif type(value) in (int, bool, str):
            lines.append(f"{name} = {value!r}")
        else:
            return []
    return [*lines, "", "", *source.splitlines(), ""]
