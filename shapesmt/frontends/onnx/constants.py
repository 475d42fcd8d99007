"""Initializers and constants. Only small ones are read here."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import onnx_ir as ir

from shapesmt.errors import SpecError
from shapesmt.frontends.onnx.element_types import INTEGER_LIMITS, name_of
from shapesmt.frontends.onnx.floats import PRECISION
from shapesmt.frontends.onnx.values import MAX_ITEMS, Tensor
from shapesmt.frontends.text import excerpt

# More floats than this are weights, and reading them would only make equal layers look different.
_MOST_ITEMS = {"bool": MAX_ITEMS, **dict.fromkeys(INTEGER_LIMITS, MAX_ITEMS), **dict.fromkeys(PRECISION, 8)}


def array_of(stored: Any) -> Any:
    """The data, or None if it is in a file that cannot be read."""
    try:
        return np.array(stored.numpy())
    except (OSError, ValueError, TypeError, AssertionError) as error:
        if isinstance(stored, ir.ExternalTensor):
            return None
        raise SpecError(f"the data of `{excerpt(stored.name or '')}` does not fit its type") from error


def absence_of(stored: ir.ExternalTensor) -> str:
    name, file = excerpt(stored.name or ""), excerpt(str(stored.location))
    subject = f"`{name}`" if name else "a constant"
    return f"{subject} is stored in the external data file {file}, which is missing or cannot be read"


def listed(values: Sequence[Any], dtype: str, shape: tuple[int, ...]) -> Tensor:
    if len(values) <= _MOST_ITEMS.get(dtype, -1):
        return Tensor(shape, dtype, tuple(values))
    source = ir.tensor(np.array(values, dtype)) if dtype in _MOST_ITEMS else None
    return Tensor(shape, dtype, source=source)


class Constants:
    def __init__(self) -> None:
        self._known: dict[object, Tensor] = {}

    def of(self, stored: Any) -> Tensor:
        """Equal small constants are one object."""
        key: object = stored
        if type(stored) is ir.serde.TensorProtoTensor:
            proto = stored.raw
            code, shape = proto.data_type, tuple(proto.dims[:])
            if prod(shape) <= 8 and (data := proto.raw_data):
                key = code, shape, data
        else:
            code, shape = stored.dtype, tuple(stored.shape)
        if (known := self._known.get(key)) is None:
            known = self._known[key] = _read(stored, name_of(code), shape)
        return known


def _read(stored: Any, dtype: str, shape: tuple[int, ...]) -> Tensor:
    if any(size < 0 for size in shape):
        raise SpecError(f"the constant `{excerpt(stored.name or '')}` has a negative size")
    array = array_of(stored) if prod(shape) <= _MOST_ITEMS.get(dtype, -1) else None
    if array is None:
        return Tensor(shape, dtype, source=stored)
    return Tensor(shape, dtype, tuple(array.ravel().tolist()))
