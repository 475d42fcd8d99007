"""Sizes as users give them, checked against a spec's dims."""

from collections.abc import Mapping
from typing import Any

from shapesmt.errors import SpecError, did_you_mean
from shapesmt.spec.constraints import Constraints
from shapesmt.terms import Var


def point_of(constraints: Constraints, sizes: Mapping[str, Any]) -> dict[Var, int]:
    """A choice of dtype, device or flag is given by its label, or by its position."""
    dims, point = constraints.dims, {}
    for name in sizes:
        if name not in dims:
            raise SpecError(f"there is no dim called `{name}`{did_you_mean(str(name), dims)}")
    for name, dim in dims.items():
        size: Any = sizes.get(name)
        if isinstance(size, str | bool) and size in dim.labels:
            size = dim.labels.index(size)
        if not hasattr(size, "__index__"):
            wanted = f"one of {', '.join(map(str, dim.labels))}" if dim.labels else "an integer size"
            raise SpecError(f"`{name}` needs {wanted}" + f", not {size!r}" * (name in sizes))
        point[dim.var] = int(size)
    return point
