"""Versions of `int`, `len`, `range` and the like that keep a size symbolic.

Python's own need a plain number, and so a path for each value. These go into the globals of just those files
that turn out to need them, for as long as the trace runs.
"""

from __future__ import annotations

import builtins
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

from shapesmt.frontends.pytorch.numbers import Fraction, Size, Truth, bare, compute, need, wrap
from shapesmt.frontends.pytorch.tensors import Symbolic
from shapesmt.spec import arithmetic, tracing
from shapesmt.terms import ceildiv, maximum
from shapesmt.terms.floats import to_float

_STAND_INS = (Size, Fraction, Truth)


class _Impostor(type):
    """A class that passes for a built-in one, except in `is`."""

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.__bases__[0])

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, cls.__bases__[0])

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.__bases__[0]

    def __hash__(cls) -> int:
        return hash(cls.__bases__[0])


def _number_in(value: Any) -> Any:
    return value.item() if type(value) is Symbolic else value


class _Int(int, metaclass=_Impostor):
    def __new__(cls, value: Any = 0, *base: Any) -> Any:
        value = _number_in(value)
        return math.trunc(value) if type(value) in _STAND_INS else int(value, *base)


class _Float(float, metaclass=_Impostor):
    def __new__(cls, value: Any = 0.0) -> Any:
        value = _number_in(value)
        return (
            compute(lambda x: to_float(arithmetic.number(x)), value)
            if type(value) in _STAND_INS
            else float(value)
        )


class _Range:
    """Each turn asks only whether there is another, so a step of 64 needs a path for every 64 sizes."""

    def __init__(self, start: Any, stop: Any, step: Any) -> None:
        self.start, self.stop, self.step = start, stop, step
        first, last, stride = map(bare, (start, stop, step))
        tracing.require(stride != 0, "a range cannot have the step 0")
        sign = 1 if tracing.branch(stride > 0) else -1
        self.length = maximum(ceildiv(sign * (last - first), sign * stride), 0)

    def __len__(self) -> int:
        count = 0
        while tracing.branch(self.length > count):
            count += 1
        return count

    def __iter__(self) -> Iterator[Any]:
        turn = 0
        while not tracing.branch(self.length <= turn):
            yield self.start + turn * self.step
            turn += 1

    def __getitem__(self, index: Any) -> Any:
        return [*self][index]


def _range(*args: Any) -> Any:
    if not any(type(arg) is Size for arg in args) or not all(isinstance(arg, int) for arg in args):
        return range(*args)
    return _Range(*((0, *args, 1) if len(args) == 1 else (*args, 1)[:3]))


def _len(value: Any) -> Any:
    if type(value) is _Range:
        return wrap(value.length)
    return value.shape[0] if type(value) is Symbolic and value.ndim else len(value)


def _extreme(name: str, *args: Any, **options: Any) -> Any:
    items = list(args[0]) if len(args) == 1 else args
    is_sizes = any(type(item) is Size for item in items) and all(type(item) in (int, Size) for item in items)
    if is_sizes and not options:
        return compute(partial(arithmetic.extreme, name), *items)
    return getattr(builtins, name)(items, **options)


def _real_function(name: str, value: Any) -> Any:
    if type(value) not in _STAND_INS:
        return getattr(math, name)(value)
    return compute(lambda x: arithmetic.real_function(name, x, need), value)


_BUILTINS = {"int": _Int, "float": _Float, "range": _range, "len": _len}
_BUILTINS |= {name: partial(_extreme, name) for name in ("min", "max")}
_MATH = SimpleNamespace(**vars(math) | {name: partial(_real_function, name) for name in ("sqrt", "log2")})


@contextmanager
def symbolic_builtins(namespaces: Sequence[dict[str, Any]]) -> Iterator[None]:
    added = [(names, name) for names in namespaces for name in _BUILTINS if name not in names]
    with_math = [names for names in namespaces if names.get("math") is math]
    for names, name in added:
        names[name] = _BUILTINS[name]
    for names in with_math:
        names["math"] = _MATH
    try:
        yield
    finally:
        for names, name in added:
            del names[name]
        for names in with_math:
            names["math"] = math
