"""Python's arithmetic on sizes, doubles and truth values, for the front ends that take users' expressions.

Where Python would raise, an operation calls `need` with the condition under which it does not.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, Protocol

from shapesmt.errors import LimitError, SpecError
from shapesmt.terms import (
    Bool,
    Float,
    Formula,
    Int,
    Real,
    Term,
    both,
    either,
    maximum,
    minimum,
    negate,
    select,
)
from shapesmt.terms.floats import opaque, real, rounded, to_float
from shapesmt.terms.polynomial import MAX_BITS, MAX_DEGREE, checked, product

Number = int | Term | float | Real
Scalar = Number | bool | Formula


class Need(Protocol):
    def __call__(self, condition: Bool, problem: str, /, *, raises: bool = True) -> None:
        """Unless the condition holds, Python `raises`, or else gives a value that is not modelled."""


COMPARISONS: dict[str, Callable[[Any, Any], Bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_RING: dict[str, Callable[[Any, Any], Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def number(value: Scalar) -> Number:
    if isinstance(value, bool | Formula):
        return select(value, 1, 0)
    return checked(value) if isinstance(value, int) else value


def truth(value: Scalar) -> Bool:
    return value if isinstance(value, bool | Formula) else compare("!=", value, 0)


def compare(op: str, left: Scalar, right: Scalar) -> Bool:
    a, b = number(left), number(right)
    if (isinstance(a, int | Term) and isinstance(b, int | Term)) or (
        isinstance(a, int | float) and isinstance(b, int | float)
    ):
        return COMPARISONS[op](a, b)
    if isinstance(b, float) and math.isinf(b):
        return bool(COMPARISONS[op](0, b))
    if isinstance(a, int | Term) or (isinstance(a, float) and math.isinf(a)):
        return compare(_MIRRORED.get(op, op), b, a)
    if not isinstance(b, int | Term):
        # The difference of two doubles is zero only if they are equal.
        a, b = real("f-", a, b), 0
    # Python compares a double with an integer exactly, and so do the double's floor and ceiling.
    floor, ceil = rounded("floor", a), rounded("ceil", a)
    if op in ("==", "!="):
        equal = both(floor == b, ceil == b)
        return equal if op == "==" else negate(equal)
    return COMPARISONS[op](floor if op in ("<", ">=") else ceil, b)


def binary(op: str, left: Scalar, right: Scalar, need: Need) -> Scalar:
    if op in ("&", "|", "^") and isinstance(left, bool | Formula) and isinstance(right, bool | Formula):
        return compare("!=", left, right) if op == "^" else (both if op == "&" else either)(left, right)
    a, b = number(left), number(right)
    if op in ("/", "//", "%"):
        need(compare("!=", b, 0), "divides by zero")
    if isinstance(a, int | Term) and isinstance(b, int | Term):
        return number(_on_integers(op, a, b, need))
    if op in ("+", "-", "*", "/"):
        return real(f"f{op}", to_float(a), to_float(b))
    if op == "**":
        if not isinstance(b, int):
            need(compare(">=", a, 0), "takes a fractional power of a negative number")
        need(either(compare("!=", a, 0), compare(">=", b, 0)), "divides by zero")
        return real("f**", to_float(a), to_float(b))
    raise SpecError(f"`{op}` needs integers; convert the float with int(), math.floor() or math.ceil()")


def _on_integers(op: str, a: Int, b: Int, need: Need) -> Number:
    match op:
        case "+" | "-" | "*":
            result: Int = _RING[op](a, b)
            return result
        case "//" | "%" if isinstance(b, int) and not b:
            return 0  # `need` has been told
        case "//":
            return a // b
        case "%":
            return a % b
        case "/":
            return real("/", a, b)
        case "**":
            return _power(a, b, need)
        case "<<" | ">>":
            need(b >= 0, "shifts by a negative count")
            scale = opaque("**", 2, b) if isinstance(b, Term) else _integer_power(2, max(b, 0))
            return a * scale if op == "<<" else a // scale
        case "&" | "|" | "^":
            return opaque(op, a, b)
    raise SpecError(f"`{op}` needs tensors, not numbers")


def _power(base: Int, exponent: Int, need: Need) -> Number:
    if isinstance(exponent, Term):
        need(exponent >= 0, "is a float where the exponent is negative", raises=False)
        return opaque("**", base, exponent)
    if exponent < 0:
        need(base != 0, "divides by zero")
        return real("f**", to_float(base), to_float(exponent))
    return _integer_power(base, exponent)


def _integer_power(base: Int, exponent: int) -> Int:
    if isinstance(base, int):
        if (abs(base).bit_length() - 1) * exponent > MAX_BITS:
            raise LimitError(f"a number of more than {MAX_BITS} bits is past the limit")
        return int(base**exponent)
    return product([base] * min(exponent, MAX_DEGREE + 1))


def negative(value: Scalar) -> Number:
    a = number(value)
    return real("f*", -1.0, a) if isinstance(a, Real) else -a


def extreme(op: str, *values: Scalar) -> Number:
    """`min` or `max`."""

    def pair(a: Number, b: Number) -> Number:
        if isinstance(a, int | Term) and isinstance(b, int | Term):
            return (minimum if op == "min" else maximum)(a, b)
        for limit, other in ((a, b), (b, a)):
            if isinstance(limit, float) and math.isinf(limit):
                return other if (limit > 0) == (op == "min") else limit
        return real(f"f{op}", to_float(a), to_float(b))

    return reduce(pair, map(number, values))


def absolute(value: Scalar) -> Number:
    return extreme("max", value, negative(value))


def to_integer(mode: str, value: Scalar) -> Int:
    a = number(value)
    if isinstance(a, float) and not math.isfinite(a):
        raise SpecError(f"{a} cannot be turned into an integer")
    return rounded(mode, a)


def real_function(name: str, value: Scalar, need: Need) -> Float:
    """`sqrt`, `log2` or `log`."""
    need(compare(">=" if name == "sqrt" else ">", value, 0), f"takes {name} outside its domain")
    return real(name, to_float(number(value)))
