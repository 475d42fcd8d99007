"""torch's dtypes, and how they combine."""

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
HALVES = ("float16", "bfloat16")
FULL_FLOATS = ("float32", "float64")
FLOATS = (*HALVES, *FULL_FLOATS)
COMPLEX = ("complex64", "complex128")
INEXACT = (*FLOATS, *COMPLEX)
REALS = (*INTEGERS, *FLOATS)
NUMBERS = (*REALS, *COMPLEX)
DTYPES = ("bool", *NUMBERS)
QUANTIZED = ("quint8", "qint8", "qint32")
# Few kernels take these, so only the rules that say so do.
_FLOAT8 = ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
RARE = ("complex32", "uint16", "uint32", "uint64", *_FLOAT8, *QUANTIZED)
ALL_DTYPES = (*DTYPES, *RARE)
ONNX_ONLY = (
    "string", "int2", "uint2", "int4", "uint4", "float4_e2m1", "float6_e2m3", "float6_e3m2", "float8_e8m0",
)  # fmt: skip
EVERY_DTYPE = (*ALL_DTYPES, *ONNX_ONLY)
GROUPS = {"integer": INTEGERS, "floating": FLOATS, "complex": COMPLEX}
DEFAULT = "float32"
ALIASES = {
    "short": "int16", "int": "int32", "long": "int64", "half": "float16", "float": "float32",
    "double": "float64", "chalf": "complex32", "cfloat": "complex64", "cdouble": "complex128",
}  # fmt: skip
_REAL_PARTS = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}


def dtype_named(dtype: object) -> str:
    """Accepts a name, or one of torch's or NumPy's dtype objects."""
    name = (
        dtype.__name__
        if isinstance(dtype, type) and dtype.__module__ == "numpy"
        else str(dtype).removeprefix("torch.")
    )
    name = ALIASES.get(name, name)
    if name not in ALL_DTYPES:
        hint = did_you_mean(name, ALL_DTYPES)
        raise SpecError(f"unknown dtype `{name}`{hint or '; the dtypes are ' + ', '.join(DTYPES)}")
    return name


def category(dtype: str) -> int:
    """0 for bool, 1 for integers, 2 for floats and 3 for complex numbers."""
    return 3 if "complex" in dtype else 2 if "float" in dtype else int(dtype != "bool")


def can_cast(source: str, target: str) -> bool:
    """Whether an op may write a result of one dtype into a tensor of the other."""
    return category(source) <= category(target)


def real_of(dtype: str) -> str:
    return _REAL_PARTS.get(dtype, dtype)


def complex_of(dtype: str) -> str:
    return {"float16": "complex32", "float64": "complex128"}.get(real_of(dtype), "complex64")


def promote(a: str, b: str) -> str:
    pair = {a, b}
    if len(pair) == 1:
        return a
    if pair & _REAL_PARTS.keys():
        return complex_of(promote(real_of(a), real_of(b)))
    if pair == {"uint8", "int8"}:
        return "int16"
    return "float32" if pair == set(HALVES) else max(pair, key=ALL_DTYPES.index)


def promote_all(dtypes: Iterable[str]) -> str:
    return reduce(promote, dtypes)
