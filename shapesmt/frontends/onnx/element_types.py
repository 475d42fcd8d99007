"""ONNX's element types, under the names that the rest of shapesmt uses."""

import onnx_ir as ir

from shapesmt.errors import SpecError
from shapesmt.spec.dtypes import ALL_DTYPES, ONNX_ONLY

_BY_SPELLING = {dtype.replace("_", ""): dtype for dtype in (*ALL_DTYPES, *ONNX_ONLY)} | {
    "float": "float32",
    "double": "float64",
}
_NAMES = {
    code: _BY_SPELLING.get(code.name.lower(), code.name.lower())
    for code in ir.DataType
    if code != ir.DataType.UNDEFINED
}
CODES = {name: code for code, name in _NAMES.items()}


def name_of(code: int) -> str:
    name = _NAMES.get(code)  # type: ignore[call-overload]
    if name is None:
        raise SpecError(f"{code} is not the number of an ONNX element type")
    return str(name)


def named_in(spelling: str) -> str:
    """The dtype that a schema spells `float` or `float8e5m2`, as in `tensor(float)`."""
    return _BY_SPELLING.get(spelling, spelling)
