"""ONNX's element types, under the names that the rest of shapesmt uses."""

import onnx_ir as ir

from shapesmt.errors import SpecError
from shapesmt.rules.ranges.table import fits_in
from shapesmt.spec.dtypes import EVERY_DTYPE
from shapesmt.spec.tracing import simplified, unknown_if
from shapesmt.terms import Int, negate, within

_BY_SPELLING = {dtype.replace("_", ""): dtype for dtype in EVERY_DTYPE} | {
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


INTEGER_LIMITS = {
    **{f"int{bits}": (-(1 << bits - 1), (1 << bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (0, (1 << bits) - 1) for bits in (8, 16, 32, 64)},
}


# Ordinary sizes overflow a dtype that ends below this, so the wrap-around is followed.
_NARROW = 2**16


def wrapped(value: Int, dtype: str) -> Int:
    """The result of integer arithmetic, as this dtype stores it."""
    low, high = INTEGER_LIMITS[dtype]
    if isinstance(value, int) or (high < _NARROW and simplified(within(value, low, high)) is not True):
        return (value - low) % (high - low + 1) + low
    fits = fits_in(value, value, dtype) if dtype == "int64" else within(value, low, high)
    unknown_if(negate(simplified(fits)), f"{{op}} overflows {dtype} as it computes with a size")
    return value
