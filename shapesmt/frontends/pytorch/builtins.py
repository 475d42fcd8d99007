"""Versions of `int`, `len`, `range` and the like that keep a size symbolic.

Python's own need a plain number, and so a path for each value. These go into the globals of just those files
that turn out to need them, for as long as the trace runs.
"""

import builtins
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType, SimpleNamespace
from typing import Any

import torch

from shapesmt.frontends.pytorch.numbers import (
    STAND_INS,
    SymbolicBool,
    SymbolicFloat,
    SymbolicInt,
    bare,
    compute,
    need,
    wrap,
)
from shapesmt.frontends.pytorch.session import current_run
from shapesmt.frontends.pytorch.tensors import Symbolic
from shapesmt.frontends.pytorch.watch import unwatched
from shapesmt.spec import arithmetic, tracing
from shapesmt.terms import ceildiv, maximum
from shapesmt.terms.floats import to_float


class _SymbolicBuiltin(type):
    """A class that passes for the built-in one in `original`, except in `is`."""

    original: type

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.original) or type(instance) is cls

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or issubclass(subclass, cls.original)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.original

    def __hash__(cls) -> int:
        return hash(cls.original)

    @property
    def dtype(cls) -> Any:
        """numpy asks this of a class that is given as a dtype."""
        return sys.modules["numpy"].dtype(cls.original)


def _number_in(value: Any) -> Any:
    return value.item() if type(value) is Symbolic else value


class _Int(int, metaclass=_SymbolicBuiltin):
    original = int

    def __new__(cls, value: Any = 0, *base: Any) -> Any:
        value = _number_in(value)
        return math.trunc(value) if type(value) in STAND_INS else int(value, *base)


class _Float(float, metaclass=_SymbolicBuiltin):
    original = float

    def __new__(cls, value: Any = 0.0) -> Any:
        value = _number_in(value)
        return (
            compute(lambda x: to_float(arithmetic.number(x)), value)
            if type(value) in STAND_INS
            else float(value)
        )


class _Type(metaclass=_SymbolicBuiltin):
    original = type

    def __new__(cls, *args: Any, **options: Any) -> Any:
        kind = type(*args, **options)
        kind = _PLAIN_TYPES.get(kind, kind)
        own = sys._getframe(1).f_globals.get(kind.__name__)
        return own if type(own) is _SymbolicBuiltin and own.original is kind else kind


def _isinstance(value: Any, kinds: Any) -> bool:
    if type(value) in STAND_INS:
        value = value.__class__()
    return isinstance(value, kinds)


def _site_of(frame: FrameType) -> tuple[int, int]:
    return id(frame), frame.f_lineno


class _SymbolicRange(metaclass=_SymbolicBuiltin):
    """Each turn asks only whether there is another, so a step of 64 needs a path for every 64 sizes."""

    original = range
    _site: tuple[int, int]

    def __new__(cls, *args: Any) -> Any:
        numbers = [x.item() if type(x) is Symbolic and not x.ndim else x for x in args]
        is_sized = any(type(x) is SymbolicInt for x in numbers) and all(isinstance(x, int) for x in numbers)
        if not is_sized or len(args) > 3:
            return range(*args)
        self = object.__new__(cls)
        self._site = _site_of(sys._getframe(1))
        self._set(*((0, *numbers, 1) if len(args) == 1 else (*numbers, 1)[:3]))
        return self

    @unwatched
    def _set(self, start: Any, stop: Any, step: Any) -> None:
        self.start, self.stop, self.step = start, stop, step
        first, last, stride = map(bare, (start, stop, step))
        tracing.require(stride != 0, "a range cannot have the step 0")
        sign = 1 if tracing.branch(stride > 0) else -1
        self.length = maximum(ceildiv(sign * (last - first), sign * stride), 0)

    @unwatched
    def _has_turn(self, turn: int) -> bool:
        return not tracing.branch(self.length <= turn)

    def __bool__(self) -> bool:
        return self._has_turn(0)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, _SymbolicRange) and [*self] == [*other]

    def __len__(self) -> int:
        count = 0
        while self._has_turn(count):
            count += 1
        return count

    def __iter__(self) -> Iterator[Any]:
        frame = sys._getframe(1)
        turns = current_run().turns(frame if _site_of(frame) == self._site else None, self.length)
        return (self.start + wrap(turn) * self.step for turn in turns)

    def __getitem__(self, index: Any) -> Any:
        return [*self][index]

    def __reversed__(self) -> Iterator[Any]:
        turns: list[Any] = [*self]
        yield from reversed(turns)


def _len(value: Any) -> Any:
    if type(value) is _SymbolicRange:
        return wrap(value.length)
    return value.shape[0] if type(value) is Symbolic and value.ndim else len(value)


def _extreme(name: str, *args: Any, **options: Any) -> Any:
    items = list(args[0]) if len(args) == 1 else args
    is_sizes = any(type(item) is SymbolicInt for item in items) and all(
        type(item) in (int, SymbolicInt) for item in items
    )
    if is_sizes and not options:
        return compute(partial(arithmetic.extreme, name), *items)
    return getattr(builtins, name)(items, **options)


def _real_function(name: str, value: Any, *base: Any) -> Any:
    if name == "log" and len(base) == 1 and {type(value), type(base[0])} & STAND_INS:
        return _real_function(name, value) / _real_function(name, *base)
    if base or type(value) not in STAND_INS:
        return getattr(math, name)(value, *base)
    return compute(lambda x: arithmetic.real_function(name, x, need), value)


def _unrounded(numbers: list[Any]) -> list[Any]:
    """Python's sums of floats round once, and so differ from a chain of `+`. That needs plain numbers."""
    if any(isinstance(x, float) for x in numbers) and all(isinstance(x, int | float) for x in numbers):
        return [x.plain() if type(x) in STAND_INS else x for x in numbers]
    return numbers


def _sum(values: Iterable[Any], /, start: Any = 0) -> Any:
    items = list(values)
    if len(items) + (type(start) is not int or start != 0) > 2:  # one `+` rounds once too
        start, *items = _unrounded([start, *items])
    return sum(items, start)


def _sumprod(first: Iterable[Any], second: Iterable[Any], /) -> Any:
    left = list(first)
    numbers = _unrounded([*left, *second])
    return math.sumprod(numbers[: len(left)], numbers[len(left) :])


_PLAIN_TYPES: dict[type, type] = {
    SymbolicInt: int,
    SymbolicFloat: float,
    SymbolicBool: bool,
    Symbolic: torch.Tensor,
    _SymbolicRange: range,
}
_MATH = {"sumprod": _sumprod, **{name: partial(_real_function, name) for name in ("sqrt", "log2", "log")}}
# By name: what a file must mean by it, and what it gets instead.
_VERSIONS: dict[str, tuple[object, object]] = {
    "int": (int, _Int),
    "float": (float, _Float),
    "range": (range, _SymbolicRange),
    "len": (len, _len),
    "min": (min, partial(_extreme, "min")),
    "max": (max, partial(_extreme, "max")),
    "sum": (sum, _sum),
    "math": (math, SimpleNamespace(**vars(math) | _MATH)),
    **{name: (getattr(math, name), function) for name, function in _MATH.items()},
    "type": (type, _Type),
    "isinstance": (isinstance, _isinstance),
}
# These can make torch refuse a dtype, so only a file that is seen to need them gets them.
_CASTS = ("int", "float")
_TESTS = ("type", "isinstance")


def is_patch(name: str, value: object) -> bool:
    return name in _VERSIONS and _VERSIONS[name][1] is value


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[dict[str, Any], str, bool]] = []

    def _add(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        for name in names:
            original, version = _VERSIONS[name]
            if namespace.get(name, getattr(builtins, name, None)) is original:
                self._made.append((namespace, name, name in namespace))
                namespace[name] = version

    def hide_stand_ins(self, frame: FrameType) -> None:
        """For code that is about to run, and may ask a number for its type."""
        names = frame.f_code.co_names
        if "type" in names:
            self._add(frame.f_globals, ["type"])
        if "isinstance" in names and any(name.startswith("Sym") for name in names):
            self._add(frame.f_globals, ["isinstance"])

    def keep_sizes(self, frame: FrameType) -> bool:
        """For code that has wanted a plain number. Tells whether it may now do without."""
        count, used = len(self._made), [name for name in frame.f_code.co_names if name in _VERSIONS]
        self._add(frame.f_globals, [name for name in used if name not in _TESTS])
        if len(self._made) == count:
            return False
        self._add(frame.f_globals, [name for name in _VERSIONS if name not in _CASTS + _TESTS])
        return True

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """For annotations, which keep their first value for good."""
        made = list(self._made)
        self.undo()
        try:
            yield
        finally:
            for namespace, name, _ in made:
                self._add(namespace, [name])

    def undo(self) -> None:
        while self._made:
            namespace, name, was_there = self._made.pop()
            if was_there:
                namespace[name] = _VERSIONS[name][0]
            else:
                namespace.pop(name, None)
