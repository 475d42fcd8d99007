"""Stand-ins for the ints, floats and bools that a model computes from sizes.

They derive from torch's symbolic types, which its argument parser lets through. They also pass for the plain
types in `isinstance`, so that the model takes the branches that it takes in eager mode.
"""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from numbers import Integral
from numbers import Real as RealNumber
from types import FrameType
from typing import Any

import torch

from shapesmt.errors import LimitError, SpecError
from shapesmt.frontends.promises import depends_on_data
from shapesmt.frontends.pytorch.nodes import NumberNode
from shapesmt.frontends.pytorch.session import active, current_run
from shapesmt.frontends.pytorch.source import OURS, makes_message, tests_identity
from shapesmt.frontends.pytorch.watch import unwatched
from shapesmt.rules.operators import DUNDERS
from shapesmt.spec import arithmetic, tracing
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.builder import MAX_PATHS
from shapesmt.terms import (
    Bool,
    Formula,
    Node,
    Real,
    Term,
    evaluate,
    negate,
    show,
    term_of,
    variables_of,
)
from shapesmt.terms.floats import to_float

_STALE = "the model uses a value that it kept from an earlier run"


@unwatched
def _branch(condition: Bool) -> bool:
    return tracing.branch(condition)


def wrap(value: Any) -> Any:
    if not isinstance(value, Node):
        return value
    if isinstance(value, Formula):
        # Only a condition on data waits, since `torch._check` makes a promise of it.
        waits = depends_on_data(value) and not tests_identity(caller().f_code)
        return SymbolicBool(value) if waits else _branch(value)
    return SymbolicInt(value) if isinstance(value, Term) else SymbolicFloat(value)


def bare(value: Any) -> Any:
    """The term of a stand-in, a plain number, or None for anything else."""
    if type(value) in STAND_INS:
        if value.run is not current_run():
            tracing.unknown(_STALE)
        return value.value
    if isinstance(value, int | float):
        return float(value) if isinstance(value, float) else value
    return (
        int(value) if isinstance(value, Integral) else float(value) if isinstance(value, RealNumber) else None
    )


def need(condition: Bool, problem: str, *, raises: bool = True) -> None:
    if raises:
        tracing.require(condition, "this {}", problem)
    else:
        tracing.unknown_if(negate(condition), f"this {problem}")


@unwatched
def compute(operation: Callable[..., Scalar], *operands: Any) -> Any:
    values = [*map(bare, operands)]
    if any(value is None for value in values):
        return NotImplemented
    try:
        return wrap(operation(*values))
    except SpecError as error:
        tracing.unknown(error.cause)


def _binary(symbol: str, a: Scalar, b: Scalar) -> Scalar:
    if symbol == "//" and (isinstance(a, float | Real) or isinstance(b, float | Real)):
        return (
            to_float(arithmetic.to_integer("floor", arithmetic.binary("/", a, b, need)))
            if _is_exact(a, b)
            else _plain(a) // _plain(b)
        )
    if symbol == "%" and (isinstance(a, float | Real) or isinstance(b, float | Real)):
        remainder: float = _plain(a) % _plain(b)
        return remainder
    return arithmetic.binary(symbol, a, b, need)


def _is_exact(a: Scalar, b: Scalar) -> bool:
    """Whether Python's floor division of floats is the floor of their quotient."""
    return isinstance(b, int | float) and b > 0 and math.frexp(b)[0] == 0.5


@unwatched
def _plain(value: Scalar) -> Any:
    """The value on this path, with a path for each value that it can take."""
    if isinstance(value, Formula):
        return tracing.branch(value)
    if isinstance(value, Real):
        return evaluate(value, {v: _plain(term_of(v)) for v in variables_of(value)})
    if not isinstance(value, Term):
        return value
    if tracing.branch(value < 0):
        return -_plain(-value)
    return tracing.concrete(value, "a size that is used as a plain number", limit=MAX_PATHS)


def caller() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(OURS):
        frame = frame.f_back
    return frame


def _by_numpy(ufunc: Any, first: Any, *others: Any) -> Any:
    """None for a function that needs plain numbers."""
    name, kinds = ufunc.__name__, {type(x) for x in (first, *others)}
    if name in ("maximum", "minimum") and kinds <= {int, SymbolicInt}:
        return compute(partial(arithmetic.extreme, name[:3]), first, *others)
    if others or SymbolicBool in kinds:
        return None
    if name in ("sqrt", "log2"):
        # Outside the domain numpy gives nan, and does not raise.
        return compute(lambda x: arithmetic.real_function(name, x, partial(need, raises=False)), first)
    if name in ("floor", "ceil", "trunc"):
        # Only newer versions of numpy keep an integer as one.
        is_float = isinstance(ufunc(first.__class__()), float)
        return first._rounded(name) * (1.0 if is_float else 1)
    return None


class _StandIn:
    was_hashed = False

    def __init__(self, value: Any) -> None:
        self.value, self.run = value, active.get()

    @property
    def node(self) -> NumberNode:
        return NumberNode(self)

    @unwatched
    def plain(self) -> Any:
        """Python wants a real number. Where it is the model that asks, its file can do without one."""
        if self.run is None or self.run is not active.get():
            raise TypeError(f"`{self}` is a symbolic size, and shapesmt's run that made it is over")
        self.run.wants_symbolic_builtins(caller())
        return _plain(self.value)

    def _binary(self, symbol: str, other: Any, *, reflected: bool = False) -> Any:
        if isinstance(other, complex):
            return getattr(complex(other), f"__{'' if reflected else 'r'}{DUNDERS[symbol]}__")(self.plain())
        if symbol in ("+", "*") and any(isinstance(x, float) for x in (self, other)):
            self._may_be_inside("sum" if symbol == "+" else "sumprod")
        return compute(partial(_binary, symbol), *((other, self) if reflected else (self, other)))

    def _compare(self, symbol: str, other: Any) -> Any:
        if self.run is not active.get():
            if symbol in ("==", "!=") and self.was_hashed:
                return NotImplemented  # it was left behind, as the key of a cache
            current_run()
        self._may_be_inside("min", "max")
        return compute(partial(arithmetic.compare, symbol), self, other)

    def _may_be_inside(self, *functions: str) -> None:
        """These compiled functions have versions of their own for stand-ins."""
        frame = caller()
        if self.run and self.run is active.get() and any(name in frame.f_code.co_names for name in functions):
            self.run.wants_symbolic_builtins(frame)

    def _rounded(self, mode: str) -> Any:
        return compute(partial(arithmetic.to_integer, mode), self)

    def __round__(self, digits: int | None = None) -> Any:
        return self._rounded("round") if digits is None else round(self.plain(), digits)

    def __divmod__(self, other: Any) -> Any:
        return self._binary("//", other), self._binary("%", other)

    def __rdivmod__(self, other: Any) -> Any:
        return self._binary("//", other, reflected=True), self._binary("%", other, reflected=True)

    def __neg__(self) -> Any:
        return compute(arithmetic.negative, self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return compute(arithmetic.absolute, self)

    def __bool__(self) -> bool:
        return _branch(arithmetic.truth(bare(self)))

    def __int__(self) -> int:
        whole = self._rounded("trunc")
        return int(whole.plain() if isinstance(whole, _StandIn) else whole)

    def __float__(self) -> float:
        return float(self.plain())

    def __hash__(self) -> int:
        if self.run is None or self.run is not active.get():
            return id(self)
        self.run.may_be_cached = self.was_hashed = True
        return hash(_plain(self.value))

    def __format__(self, format_spec: str) -> str:
        if self.run is not None and self.run is active.get() and not makes_message(caller()):
            return format(_plain(self.value), format_spec)
        with suppress(LimitError):
            return show(self.value)
        return "..."

    def __repr__(self) -> str:
        return self.__format__("")

    __str__ = __repr__

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and (result := _by_numpy(ufunc, *inputs)) is not None:
            return result
        plain = [_plain(bare(x)) if type(x) in STAND_INS else x for x in inputs]
        return getattr(ufunc, method)(*plain, **options)

    def __deepcopy__(self, memo: object) -> Any:
        return self

    def __copy__(self) -> Any:
        return self


def _method(function: Callable[..., Any], *bound: Any, **keywords: Any) -> Callable[..., Any]:
    return lambda self, *args: function(self, *bound, *args, **keywords)


for _symbol, _name in DUNDERS.items():
    if _symbol in arithmetic.COMPARISONS:
        setattr(_StandIn, f"__{_name}__", _method(_StandIn._compare, _symbol))
    elif _symbol != "@":
        setattr(_StandIn, f"__{_name}__", _method(_StandIn._binary, _symbol))
        setattr(_StandIn, f"__r{_name}__", _method(_StandIn._binary, _symbol, reflected=True))
for _mode in ("floor", "ceil", "trunc"):
    setattr(_StandIn, f"__{_mode}__", _method(_StandIn._rounded, _mode))


class SymbolicInt(_StandIn, torch.SymInt):  # type: ignore[misc]
    __class__ = property(lambda self: int)

    def __index__(self) -> int:
        return int(self.plain())

    def __invert__(self) -> Any:
        return self._binary("-", -1, reflected=True)

    def bit_length(self) -> int:
        return int(self.plain()).bit_length()

    def is_integer(self) -> bool:
        return True


class SymbolicFloat(_StandIn, torch.SymFloat):  # type: ignore[misc]
    __class__ = property(lambda self: float)

    def is_integer(self) -> Any:
        return self._compare("==", self._rounded("floor"))


class SymbolicBool(_StandIn, torch.SymBool):  # type: ignore[misc]
    __class__ = property(lambda self: bool)

    def __index__(self) -> int:
        return int(bool(self))


STAND_INS = frozenset((SymbolicInt, SymbolicFloat, SymbolicBool))
