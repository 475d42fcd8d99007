"""The functions that a spec can call on sizes. On tensors, the same names are ops."""

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from shapesmt.errors import LimitError, SpecError
from shapesmt.rules.layouts import unknown_layout
from shapesmt.rules.signatures import describe
from shapesmt.rules.strides import CHANNELS_LAST
from shapesmt.spec import arithmetic, tracing
from shapesmt.spec.arithmetic import Need, Scalar
from shapesmt.spec.builder import running
from shapesmt.spec.devices import CPU, device_named
from shapesmt.spec.dtypes import ALL_DTYPES, GROUPS, dtype_named
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Int, Real, Term, ceildiv, maximum
from shapesmt.terms.floats import real, to_float

MAX_ITEMS = 10_000


@dataclass(frozen=True, eq=False)
class Range:
    start: Int
    step: Int
    length: Int

    noun = "a range"

    def __getitem__(self, index: int) -> Int:
        return self.start + index * self.step

    def listed(self) -> tuple[Int, ...]:
        length = tracing.concrete(self.length, "the length of this range")
        if length > MAX_ITEMS:
            raise LimitError(f"a tuple of more than {MAX_ITEMS:,} items is past the limit")
        return tuple(self[i] for i in range(length))


@dataclass(frozen=True)
class Text:
    """An f-string."""

    parts: tuple[str | Int, ...]


@dataclass(frozen=True)
class Function:
    """`run` takes a `Need`, and then the arguments."""

    run: Callable[..., Any]

    def __call__(self, name: str, need: Need, args: Sequence[Any]) -> Any:
        try:
            inspect.signature(self.run).bind(need, *args)
        except TypeError:
            raise SpecError(f"{name} cannot take {len(args)} arguments") from None
        return self.run(need, *args)


def scalar(value: object) -> Scalar:
    if not isinstance(value, Scalar):
        raise SpecError(f"expected a number, not {describe(value)}")
    return value


def integer(value: object) -> Int:
    if not isinstance(value, int | Term) or isinstance(value, bool):
        raise SpecError(f"expected an integer, not {describe(value)}")
    return value


def _items(values: Sequence[object]) -> list[Scalar]:
    """Those of `max(a, b)` and of `max(x.shape)` alike."""
    return [scalar(v) for v in (values[0] if len(values) == 1 and isinstance(values[0], tuple) else values)]


def extreme(op: str, need: Need, first: object, *others: object) -> Scalar:
    items = _items([first, *others])
    if not items:
        tracing.fail(f"{op} needs at least one size")
    return arithmetic.extreme(op, *items)


def fold(op: str, start: int, need: Need, *values: object) -> Scalar:
    total: Scalar = start
    return reduce(lambda a, b: arithmetic.binary(op, a, b, need), _items(values), total)


def rounding(mode: str) -> Function:
    return Function(lambda need, value: arithmetic.to_integer(mode, scalar(value)))


def real_function(name: str) -> Function:
    return Function(lambda need, value: arithmetic.real_function(name, scalar(value), need))


def _length(need: Need, value: object) -> Int:
    if isinstance(value, TensorType):
        tracing.require(value.ndim > 0, "a 0-dim tensor has no length")
        return value.shape[0]
    if isinstance(value, Range):
        return value.length
    if not isinstance(value, tuple):
        raise SpecError(f"len needs a tensor or a tuple, not {describe(value)}")
    return len(value)


def _float(need: Need, value: object) -> Scalar:
    return (
        float(str(value))
        if isinstance(value, str) and value in ("inf", "-inf")
        else to_float(arithmetic.number(scalar(value)))
    )


def _round(need: Need, value: object, digits: object = None) -> Scalar:
    if digits is None:
        return arithmetic.to_integer("round", scalar(value))
    if not isinstance(value, float | Real) or type(digits) is not int or abs(digits) > 300:
        raise SpecError("round with digits needs a float, and a constant number of digits")
    return real("fround", value, float(digits))


def _between(need: Need, lower: object, upper: object, is_loose: object = False) -> Int:
    return tracing.between(
        integer(lower), None if upper is None else integer(upper), is_loose=is_loose is True
    )


def _divmod(need: Need, a: object, b: object) -> tuple[Scalar, ...]:
    return tuple(arithmetic.binary(op, scalar(a), scalar(b), need) for op in ("//", "%"))


def _range(need: Need, first: object, stop: object = None, step: object = 1) -> Range:
    start, end, stride = map(integer, (0, first, step) if stop is None else (first, stop, step))
    need(stride != 0, "has a step of 0")
    sign = 1 if tracing.branch(stride > 0) else -1
    return Range(start, stride, maximum(ceildiv(sign * (end - start), sign * stride), 0))


def complex_arithmetic(symbol: str, a: object, b: object) -> complex:
    operations = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
    is_constant = all(isinstance(value, int | float | complex) for value in (a, b))
    if symbol not in operations or not is_constant or (symbol == "/" and not b):
        raise SpecError(
            "a complex number can only be added to, subtracted from, multiplied or divided by a constant"
        )
    return complex(operations[symbol](a, b))


def _tuple(need: Need, items: object) -> tuple[object, ...]:
    if isinstance(items, Range):
        return items.listed()
    if not isinstance(items, tuple):
        raise SpecError(f"expected a shape or a list, not {describe(items)}")
    return items


def _computed(need: Need, dtype: object, *sizes: object) -> TensorType:
    is_placed = len(sizes) >= 2 and isinstance(sizes[-2], str)
    device, grad = (device_named(sizes[-2]), sizes[-1] is True) if is_placed else (CPU, False)
    shape = tuple(map(integer, sizes[:-2] if is_placed else sizes))
    return TensorType(shape, dtype_named(dtype), unknown_layout(shape), device=device, requires_grad=grad)


def message_of(value: object) -> tuple[str | Int, ...]:
    if not isinstance(value, str | Text):
        raise SpecError(f"expected a string, not {describe(value)}")
    return (value,) if isinstance(value, str) else value.parts


def _unknown_if(need: Need, condition: object, reason: object, doubts_later_lines: object = False) -> None:
    text = "".join(map(str, message_of(reason)))
    running.get().gap(
        arithmetic.truth(scalar(condition)), text, "later" if doubts_later_lines is True else None
    )


def _note_if(need: Need, condition: object, note: object) -> None:
    running.get().hazard(arithmetic.truth(scalar(condition)), message_of(note))


MATH: dict[str, Any] = {
    **{mode: rounding(mode) for mode in ("floor", "ceil", "trunc")},
    **{name: real_function(name) for name in ("sqrt", "log2")},
    "prod": Function(partial(fold, "*", 1)),
    "inf": math.inf,
    "pi": math.pi,
}
NUMERIC: dict[str, Any] = {
    "True": True,
    "False": False,
    "math": MATH,
    **{name: value for name, value in MATH.items() if isinstance(value, Function)},
    "min": Function(partial(extreme, "min")),
    "max": Function(partial(extreme, "max")),
    "abs": Function(lambda need, value: arithmetic.absolute(scalar(value))),
    "int": rounding("trunc"),
    "round": Function(_round),
    "float": Function(_float),
}
BUILTINS: dict[str, Any] = {
    **NUMERIC,
    **{dtype: dtype for dtype in ALL_DTYPES},
    **GROUPS,
    **{name: name for name in ("contiguous", "contiguous_format", "preserve_format", *CHANNELS_LAST)},
    "None": None,
    "sum": Function(partial(fold, "+", 0)),
    "len": Function(_length),
    "divmod": Function(_divmod),
    "tuple": Function(_tuple),
    "list": Function(_tuple),
    "range": Function(_range),
    "reversed": Function(lambda need, items: _tuple(need, items)[::-1]),
    "enumerate": Function(lambda need, items: tuple(enumerate(_tuple(need, items)))),
    "zip": Function(lambda need, *lists: tuple(zip(*(_tuple(need, items) for items in lists), strict=False))),
    "between": Function(_between),
    "computed": Function(_computed),
    "unknown_if": Function(_unknown_if),
    "note_if": Function(_note_if),
}
