"""Where Python objects keep state, besides containers and `__dict__`."""

import gc
import io
import itertools
import operator
import sys
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, MethodWrapperType
from typing import Any, NamedTuple

from shapesmt.frontends.pytorch.source import owner_of

ABSENT = object()
# The free variable in which annotations hold their class's own dict. A write to that can crash Python.
CLASS_TABLE = "__classdict__"
_CONSTANTS = (bytes, complex, range, slice, type(...), type(NotImplemented))
# Their objects hold nothing that one turn of a loop could leave for the next.
_INERT_PACKAGES = frozenset(
    {"shapesmt", "torch", "numpy", "typing", "types", "logging", "re", "pathlib", "operator", "enum"}
    | {"_abc", "dataclasses", "inspect", "_thread", "fractions", "decimal", "datetime"}
)
_MAX_NESTING = 4


class Place(NamedTuple):
    """A slot, or a variable of a closure."""

    descriptor: Any
    owner: object

    def read(self) -> object:
        try:
            return self.descriptor.__get__(self.owner)
        except AttributeError, ValueError:
            return ABSENT

    def put_back(self, value: object) -> None:
        if self.read() is value:
            return
        if value is ABSENT:
            self.descriptor.__delete__(self.owner)
        else:
            self.descriptor.__set__(self.owner, value)


def package_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def is_users(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return owner_of(file) == "user" if file else kind.__module__ not in sys.stdlib_module_names


def is_users_namespace(namespace: dict[str, Any]) -> bool:
    if file := namespace.get("__file__"):
        return owner_of(file) == "user"
    package = str(namespace.get("__name__")).partition(".")[0]
    is_generated = package.startswith("namedtuple_")
    return not (is_generated or package in sys.stdlib_module_names or package in _INERT_PACKAGES)


@lru_cache(maxsize=1024)
def is_machinery(kind: type) -> bool:
    """Such as a logger, a queue or a file, which others may be using."""
    package = package_of(kind)
    is_record = package in ("types", "argparse", "collections")
    return package == "shapesmt" or (
        package in sys.stdlib_module_names and not is_record and not is_users(kind)
    )


@lru_cache(maxsize=1024)
def slots_of(kind: type) -> list[Any]:
    tables = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return [slot for table in tables for slot in table.values() if type(slot) is MemberDescriptorType]


def is_inert(value: object) -> bool:
    kind = type(value)
    is_descriptor = hasattr(kind, "__get__")
    return kind is object or kind in _CONSTANTS or is_descriptor or package_of(kind) in _INERT_PACKAGES


def wrapped_by(value: Any) -> list[Any] | None:
    """What a function or a reference leads to. None for any other value."""
    kind = type(value)
    if kind is FunctionType:
        if owner_of(value.__code__.co_filename) != "user":
            return [getattr(value, "__wrapped__", None)]
        cells = dict(zip(value.__code__.co_freevars, value.__closure__ or (), strict=True))
        cells.pop(CLASS_TABLE, None)
        return [vars(value), value.__defaults__, value.__kwdefaults__, *cells.values()]
    if kind in (MethodType, BuiltinMethodType, MethodWrapperType):
        return [value.__self__, getattr(value, "__func__", None)]
    if kind is partial:
        return [value.func, value.args, value.keywords]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is property:
        return [value.fget, value.fset]
    if kind is cached_property:
        return [value.func]
    return [value()] if kind is weakref.ref else None


def is_iterator(value: object) -> bool:
    return hasattr(type(value), "__next__") and not issubclass(type(value), io.IOBase)


def position_of(iterator: Any, nesting: int = 0) -> object:
    """Changes when the iterator moves, or always if that cannot be seen. Most cannot be moved back."""
    marks: list[object] = [operator.length_hint(iterator, -1)]
    if frame := getattr(iterator, "gi_frame", None):
        marks.append(frame.f_lasti)
    elif type(iterator) in (itertools.count, itertools.repeat):
        marks.append(repr(iterator))
    elif package_of(type(iterator)) == "itertools":
        return object()
    parts = gc.get_referents(iterator)
    with suppress(TypeError):
        marks += _numbers_in(iterator.__reduce__()[1:])
    marks += _numbers_in(tuple(parts))
    inner = [position_of(part, nesting + 1) for part in parts if is_iterator(part) and nesting < _MAX_NESTING]
    return marks, inner, len(parts)


def _numbers_in(parts: tuple[Any, ...]) -> Iterator[str]:
    for part in parts:
        if type(part) is tuple:
            yield from _numbers_in(part)
        elif type(part) in (int, float, bool):
            yield repr(part)


def checksum_of(array: Any) -> Callable[[], object]:
    return lambda: zlib.crc32(
        array if array.flags.c_contiguous and array.dtype.kind in "biufc" else array.tobytes()
    )
