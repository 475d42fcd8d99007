"""In sympy's guard language `/` is exact, where in Python's it gives a double."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from shapesmt.frontends.dsl.expressions import Evaluator, Spanned
from shapesmt.frontends.dsl.functions import scalar
from shapesmt.frontends.dsl.syntax import Syntax, Tree
from shapesmt.spec import arithmetic
from shapesmt.spec.arithmetic import Need
from shapesmt.terms import Bool, Int, Term, select


@dataclass(frozen=True, eq=False)
class Ratio:
    """The denominator is positive wherever the ratio is defined."""

    top: Int
    bottom: Int


def _ratio(value: object) -> Ratio | None:
    return value if isinstance(value, Ratio) else Ratio(value, 1) if isinstance(value, int | Term) else None


def as_scalar(value: object, need: Need) -> arithmetic.Scalar:
    """A ratio that meets a double becomes one."""
    return (
        arithmetic.binary("/", value.top, value.bottom, need) if isinstance(value, Ratio) else scalar(value)
    )


def binary(symbol: str, left: object, right: object, need: Need, *, exact: bool = False) -> Any:
    a, b = _ratio(left), _ratio(right)
    if a and b and (isinstance(left, Ratio) or isinstance(right, Ratio) or (exact and symbol == "/")):
        x, y, shared = a.top * b.bottom, b.top * a.bottom, a.bottom * b.bottom
        if symbol == "/":
            need(y != 0, "divides by zero")
            return Ratio(select(y >= 0, x, -x), select(y >= 0, y, -y))
        if symbol == "*":
            return Ratio(a.top * b.top, shared)
        if symbol in ("+", "-", "%", "//"):
            result: Any = arithmetic.binary(symbol, x, y, need)
            return result if symbol == "//" else Ratio(result, shared)
    return arithmetic.binary(symbol, as_scalar(left, need), as_scalar(right, need), need)


def compare(symbol: str, left: object, right: object, need: Need) -> Bool:
    a, b = _ratio(left), _ratio(right)
    if a and b:
        return arithmetic.compare(symbol, a.top * b.bottom, b.top * a.bottom)
    return arithmetic.compare(symbol, as_scalar(left, need), as_scalar(right, need))


def rounded(mode: str, need: Need, value: object) -> Any:
    if isinstance(value, Ratio):
        top = value.top if mode == "floor" else value.top + value.bottom - 1
        return arithmetic.binary("//", top, value.bottom, need)
    return arithmetic.to_integer(mode, scalar(value))


class ExactEvaluator(Evaluator):
    def _combine(self, symbol: str, left: Spanned, right: Spanned) -> Any:
        return binary(symbol, left[0], right[0], partial(self._need, left[1], right[2]), exact=True)

    def _negative(self, value: Any) -> Any:
        return Ratio(-value.top, value.bottom) if isinstance(value, Ratio) else super()._negative(value)

    def _compare(self, symbol: Tree, a: Any, b: Any) -> Bool:
        if isinstance(symbol, Syntax) or symbol not in arithmetic.COMPARISONS:
            return super()._compare(symbol, a, b)
        return compare(str(symbol), a, b, partial(self._need, symbol, symbol))
