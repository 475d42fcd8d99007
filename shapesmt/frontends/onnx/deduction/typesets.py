"""Sets of ONNX types, as the bits of an int: a row for each kind of container, a column for each dtype."""

from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache

import onnx_ir as ir

from shapesmt.frontends.onnx.element_types import CODES, name_of
from shapesmt.frontends.onnx.stand_ins import SPELLED

type TypeSet = int

_FAMILIES = ("bool", "uint", "int", "float", "bfloat", "complex", "string")


def _bits(dtype: str) -> int:
    return 0 if dtype == "string" else CODES[dtype].bitwidth


def _reading_order(dtype: str) -> tuple[int, int, str]:
    family = dtype.replace("bfloat", "float")
    return next((i for i, start in enumerate(_FAMILIES) if family.startswith(start)), 99), _bits(dtype), dtype


DTYPES = sorted(CODES, key=_reading_order)
# The optional kinds are two rows after what they hold.
KINDS = (
    "{}", "seq({})", "optional({})", "optional(seq({}))", "sparse({})",
    "map(int64,{})", "map(string,{})", "seq(map(int64,{}))", "seq(map(string,{}))",
)  # fmt: skip
_ROW = len(DTYPES)
_NAMES = [kind.format(dtype) for kind in KINDS for dtype in DTYPES] + ["other"]
BY_NAME = {name: 1 << i for i, name in enumerate(_NAMES)}

ANY = (1 << len(_NAMES)) - 1
TENSORS = (1 << _ROW) - 1
TENSORS_AND_SEQUENCES = (1 << 2 * _ROW) - 1
_EVERY_KIND = sum(1 << row * _ROW for row in range(len(KINDS)))


def named(names: Iterable[str]) -> TypeSet:
    """A type that no standard op takes, such as a sequence of sequences, counts as `other`."""
    return sum({BY_NAME.get(name.replace("sparse_", "sparse"), BY_NAME["other"]) for name in names})


def tensor(code: int) -> TypeSet:
    return BY_NAME[name_of(code)]


def of_type(declared: ir.TypeProtocol) -> TypeSet:
    """A type that leaves its dtype undefined stands for each."""
    kind, inner = "{}", declared
    while isinstance(inner, ir.SequenceType | ir.OptionalType):
        kind = kind.format("seq({})" if isinstance(inner, ir.SequenceType) else "optional({})")
        inner = inner.elem_type
    if isinstance(inner, ir.OpaqueType):
        return named([kind.format(inner.name) if inner.domain == SPELLED else "other"])
    if isinstance(inner, ir.SparseTensorType):
        kind = kind.format("sparse({})")
    return named(map(kind.format, [name_of(inner.dtype)] if inner.dtype else DTYPES))


@lru_cache(maxsize=4096)
def names_in(types: TypeSet) -> tuple[str, ...]:
    return tuple(name for name, bit in BY_NAME.items() if types & bit)


def _rows(types: TypeSet) -> list[TypeSet]:
    return [types >> row * _ROW & TENSORS for row in range(len(KINDS))]


@lru_cache(maxsize=4096)
def text_of(types: TypeSet) -> str:
    """Short enough to read: `int32, int64, seq(any)`."""
    if types in (0, ANY):
        return "any type" if types else "none"
    parts = []
    for kind, row in zip(KINDS, _rows(types), strict=True):
        if row == TENSORS:
            parts.append("any tensor" if kind == "{}" else kind.format("any"))
        elif row:
            parts.append(kind.format(", ".join(names_in(row))))
    return ", ".join(parts + ["other"] * bool(types & BY_NAME["other"]))


class Tie(IntEnum):
    """What values have in common. Each implies those after it, which is what makes the solver exact."""

    TYPE = 0
    CONTENT = 1  # the same but for `optional`
    DTYPE = 2
    WIDTH = 3


@lru_cache(maxsize=4096)
def loosest_tie(types: TypeSet) -> tuple[Tie, int]:
    """Two values for which this is equal, and which have the tie that it names, have one type."""
    kinds = [kind for kind, row in enumerate(_rows(types)) if row]
    if len(kinds) == 1 and not types & BY_NAME["other"]:
        return Tie.DTYPE, kinds[0]
    are_optional = {KINDS[kind].startswith("optional") for kind in kinds}
    return (Tie.CONTENT, are_optional.pop()) if len(are_optional) == 1 else (Tie.TYPE, 0)


@lru_cache(maxsize=4096)
def tied_to(types: TypeSet, tie: Tie) -> TypeSet:
    """The types that a value may have if it is tied to one of `types`."""
    if tie == Tie.TYPE:
        return types
    if tie == Tie.CONTENT:
        contents = (types | types >> 2 * _ROW) & TENSORS_AND_SEQUENCES
        return types | contents | contents << 2 * _ROW
    dtypes = 0
    for row in _rows(types):
        dtypes |= row
    if tie == Tie.WIDTH:
        widths = set(map(_bits, names_in(dtypes)))
        dtypes = named(dtype for dtype in DTYPES if _bits(dtype) in widths)
    return types | dtypes * _EVERY_KIND
