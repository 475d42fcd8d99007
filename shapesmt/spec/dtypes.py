"""torch's real dtypes, and how they combine."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from shapesmt.errors import SpecError, did_you_mean

INTEGER_RANGES = {
    "uint8": (0, 2**8 - 1),
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
}
LARGEST_FLOATS = {
    "float16": 65504.0,
    "bfloat16": (2 - 2**-7) * 2.0**127,
    "float32": (2 - 2**-23) * 2.0**127,
    "float64": (2 - 2**-52) * 2.0**1023,
}
INTEGERS = tuple(INTEGER_RANGES)
FLOATS = tuple(LARGEST_FLOATS)
NUMBERS = (*INTEGERS, *FLOATS)
DTYPES = ("bool", *NUMBERS)
DEFAULT = "float32"
ALIASES = {"half": "float16", "float": "float32", "double": "float64", "int": "int32", "long": "int64"}


def dtype_named(dtype: object) -> str:
    """Accepts a name, or one of torch's or NumPy's dtype objects."""
    name = str(dtype).removeprefix("torch.")
    name = ALIASES.get(name, name)
    if name not in DTYPES:
        hint = did_you_mean(name, DTYPES) if not name.startswith(("complex", "uint", "float8")) else ""
        raise SpecError(f"unknown dtype `{name}`{hint or '; the dtypes are ' + ', '.join(DTYPES)}")
    return name


def category(dtype: str) -> int:
    return 2 if dtype in FLOATS else int(dtype != "bool")


def promote(a: str, b: str) -> str:
    pair = {a, b}
    if pair == {"uint8", "int8"}:
        return "int16"
    return "float32" if pair == {"float16", "bfloat16"} else max(pair, key=DTYPES.index)


def promote_all(dtypes: Iterable[str]) -> str:
    return reduce(promote, dtypes)
