"""Sizes and conditions that exist before any Spec does, and carry along what a Spec must know of them."""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, partialmethod
from numbers import Integral
from typing import Any, NamedTuple

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.python.origins import caller
from shapesmt.spec import arithmetic, tracing
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.builder import Builder, running
from shapesmt.spec.constraints import DimDeclaration, Extent, check_dim_name
from shapesmt.terms import Bool, Formula, Node, Term, Var, implies, negate, select, show, term_of


class Need(NamedTuple):
    """The arithmetic is defined only under this condition."""

    condition: Bool
    problem: str
    origin: Origin
    raises: bool


def record_need(builder: Builder, condition: Bool, problem: str, raises: bool) -> None:
    if raises:
        builder.require(condition, (problem,))
    else:
        builder.gap(negate(condition), problem, "all")


class ExampleAxis(NamedTuple):
    example: object
    axis: int


@dataclass(frozen=True)
class Context:
    dims: Mapping[str, DimDeclaration] = field(default_factory=dict)
    needs: tuple[Need, ...] = ()
    axes: Mapping[Var, ExampleAxis] = field(default_factory=dict)
    owner: Builder | None = None

    def __or__(self, other: Context) -> Context:
        if self.owner and other.owner and self.owner is not other.owner:
            raise SpecError("these sizes belong to different Specs", caller())
        for name in self.dims.keys() & other.dims.keys():
            check_same_definition(self.dims[name], other.dims[name])
        needs = tuple(dict.fromkeys(self.needs + other.needs))
        return Context(
            {**other.dims, **self.dims}, needs, {**self.axes, **other.axes}, self.owner or other.owner
        )


def check_same_definition(first: DimDeclaration, second: DimDeclaration) -> None:
    if (first.extent, first.labels) != (second.extent, second.labels):
        definitions = "".join(f"\n  {dim.origin}: {dim.text}" for dim in (first, second))
        raise SpecError(f"the dim `{first.name}` has two different definitions:{definitions}", caller())


class Expression:
    """`value` is None if it comes from an op that has no result, because it fails at every size."""

    def __init__(self, value: Scalar | None, context: Context) -> None:
        self.value = value
        self.context = context

    def __repr__(self) -> str:
        return show(self.value) if self.value is not None else "<no value>"

    def __hash__(self) -> int:
        # With a hash of its own, `n in {1, 2}` would be False without a word.
        if self.value is None or isinstance(self.value, Node):
            raise TypeError(
                f"`{self}` depends on the sizes, so it cannot be looked up in a set or a dict. Write "
                "`(n == 1) | (n == 2)`, or inside a shape function `n in (1, 2)`."
            )
        return hash(self.value)

    def __bool__(self) -> bool:
        if self.value is not None and not isinstance(self.value, Node):
            return bool(self.value)
        if self.value is not None and running.get(None) is not None:
            return tracing.branch(arithmetic.truth(self.value))  # a shape function is run for each answer
        raise TypeError(
            f"`{self}` depends on the sizes, so it is neither True nor False. Pass it to spec.assume() or "
            "spec.prove(). Write `a & b`, `a | b` and `~a` for and, or and not; `n.between(2, 10)` for "
            "`2 <= n <= 10`; and shapesmt.minimum() and maximum() for min() and max()."
        )


def lift(value: object) -> Expression | None:
    if isinstance(value, Expression):
        return value
    if isinstance(value, int | float):
        return Expression(value, Context())
    return Expression(int(value), Context()) if isinstance(value, Integral) else None  # NumPy's integers


def wrap(value: Scalar | None, context: Context) -> Any:
    """A plain Python value if nothing about it depends on sizes."""
    if (
        value is not None
        and not isinstance(value, Node)
        and not (context.dims or context.needs or context.axes)
    ):
        return value
    return Condition(value, context) if isinstance(value, bool | Formula) else Size(value, context)


def combine(operation: Callable[..., Scalar], *operands: object, text: str = "") -> Any:
    """`operation` takes the operands' values, and a `need` callback if there is a `text` to name it by."""
    lifted = [expression for operand in operands if (expression := lift(operand)) is not None]
    if len(lifted) < len(operands):
        return NotImplemented
    context, needs = lifted[0].context, list[Need]()
    for expression in lifted[1:]:
        context |= expression.context
    if any(expression.value is None for expression in lifted):
        return Size(None, context)

    def need(condition: Bool, problem: str, *, raises: bool = True) -> None:
        if condition is not True:
            problem = f"`{text.format(*map(_operand_text, lifted))}` {problem}"
            if builder := running.get(None):
                record_need(builder, condition, problem, raises)
            else:
                needs.append(Need(condition, problem, caller(), raises))

    try:
        value = operation(*(expression.value for expression in lifted), *[need] * bool(text))
    except SpecError as error:
        raise error.at(caller()) from None
    return wrap(value, replace(context, needs=(*context.needs, *needs)) if needs else context)


def _operand_text(expression: Expression) -> str:
    text = repr(expression)
    return f"({text})" if " " in text or "*" in text else text


class Size(Expression):
    """An integer, or a float, that depends on dims."""

    __hash__ = Expression.__hash__

    def _binary(self, symbol: str, other: object, *, reflected: bool = False) -> Any:
        operands = (other, self) if reflected else (self, other)
        return combine(partial(arithmetic.binary, symbol), *operands, text=f"{{}} {symbol} {{}}")

    def _compare(self, symbol: str, other: object) -> Any:
        result = combine(partial(arithmetic.compare, symbol), self, other)
        sides = (self.value, getattr(other, "value", other))
        if isinstance(result, Condition) and all(isinstance(side, int | Term) for side in sides):
            result.sides = sides
        return result

    def _rounded(self, mode: str) -> Any:
        return combine(partial(arithmetic.to_integer, mode), self)

    __add__ = partialmethod(_binary, "+")
    __sub__ = partialmethod(_binary, "-")
    __mul__ = partialmethod(_binary, "*")
    __truediv__ = partialmethod(_binary, "/")
    __floordiv__ = partialmethod(_binary, "//")
    __mod__ = partialmethod(_binary, "%")
    __pow__ = partialmethod(_binary, "**")
    __radd__ = partialmethod(_binary, "+", reflected=True)
    __rsub__ = partialmethod(_binary, "-", reflected=True)
    __rmul__ = partialmethod(_binary, "*", reflected=True)
    __rtruediv__ = partialmethod(_binary, "/", reflected=True)
    __rfloordiv__ = partialmethod(_binary, "//", reflected=True)
    __rmod__ = partialmethod(_binary, "%", reflected=True)
    __rpow__ = partialmethod(_binary, "**", reflected=True)
    __eq__ = partialmethod(_compare, "==")
    __ne__ = partialmethod(_compare, "!=")
    __lt__ = partialmethod(_compare, "<")
    __le__ = partialmethod(_compare, "<=")
    __gt__ = partialmethod(_compare, ">")
    __ge__ = partialmethod(_compare, ">=")
    __floor__ = partialmethod(_rounded, "floor")
    __ceil__ = partialmethod(_rounded, "ceil")
    __trunc__ = partialmethod(_rounded, "trunc")

    def __round__(self, digits: None = None) -> Any:
        if digits is not None:
            raise SpecError("a size can only be rounded to an integer", caller())
        return self._rounded("round")

    def __neg__(self) -> Any:
        return combine(arithmetic.negative, self)

    def __abs__(self) -> Any:
        return combine(arithmetic.absolute, self)

    # A comparison with a missing value is missing too, and must still combine as a condition.
    def __and__(self, other: object) -> Any:
        return self._binary("&", other)

    def __or__(self, other: object) -> Any:
        return self._binary("|", other)

    def __invert__(self) -> Any:
        return -1 - self

    def __index__(self) -> int:
        if isinstance(self.value, int):
            return self.value
        if isinstance(self.value, Term) and running.get(None) is not None:
            tracing.unknown_if(self.value < 0, "a size that is used as a plain int can be negative")
            return tracing.concrete(self.value, "a size that is used as a plain int")
        raise TypeError(
            f"`{self}` depends on the sizes, so it is no plain int. Round a float with math.trunc()."
        )

    def __int__(self) -> int:
        return operator.index(self._rounded("trunc"))

    def between(self, low: object, high: object) -> Any:
        """`low <= self <= high`, which Python cannot chain."""
        return (self >= low) & (self <= high)


def _reached_if(test: Scalar | None, answer: bool, operand: object) -> object:
    """An operand that Python would evaluate only for that answer needs to be defined only then."""
    if not isinstance(operand, Expression) or not isinstance(test, bool | Formula):
        return operand
    reached = test if answer else negate(test)
    needs = tuple(need._replace(condition=implies(reached, need.condition)) for need in operand.context.needs)
    return Expression(operand.value, replace(operand.context, needs=needs))


class Condition(Expression):
    """A statement about sizes. `&` and `|` short-circuit as `and` and `or` do."""

    # What a comparison compares, for the message if it fails.
    sides: tuple[Any, ...] = ()

    def _join(self, symbol: str, other: object) -> Any:
        other = _reached_if(self.value, symbol == "&", other)
        return combine(partial(arithmetic.binary, symbol), self, other, text=f"{{}} {symbol} {{}}")

    __and__ = __rand__ = partialmethod(_join, "&")
    __or__ = __ror__ = partialmethod(_join, "|")

    def __invert__(self) -> Any:
        return combine(negate, self)

    def __eq__(self, other: object) -> Any:
        return combine(partial(arithmetic.compare, "=="), self, other)

    def __ne__(self, other: object) -> Any:
        return combine(partial(arithmetic.compare, "!="), self, other)

    __hash__ = Expression.__hash__


class Dim(Size):
    """A named size in `min..max`, both included, or one of `values`."""

    def __init__(
        self,
        name: str,
        *,
        min: int | None = None,
        max: int | None = None,
        values: Iterable[int] | None = None,
    ) -> None:
        origin = caller()
        check_dim_name(name, origin)
        try:
            if values is not None and (min is not None or max is not None):
                raise SpecError(f"give the dim `{name}` either values, or min and max")
            if not isinstance(values, Iterable | None):
                raise SpecError(f"values must be a set of sizes, not {values!r}")
            extent = Extent(1 if min is None else min, max) if values is None else Extent.of(list(values))
        except SpecError as error:
            raise error.at(origin) from None
        self.name, self.min, self.max = name, extent.min, extent.max
        declaration = DimDeclaration(name, extent, origin, dim_call(name, extent))
        super().__init__(term_of(declaration.var), Context({name: declaration}))


def dim_call(name: str, extent: Extent) -> str:
    if extent.values is not None:
        return f"Dim({name!r}, values={extent})"
    return f"Dim({name!r}, min={extent.min}{'' if extent.max is None else f', max={extent.max}'})"


def dims(
    *names: str, min: int | None = None, max: int | None = None, values: Iterable[int] | None = None
) -> tuple[Dim, ...]:
    """Several Dims with one range."""
    listed = list(values) if isinstance(values, Iterable) else values
    return tuple(Dim(name, min=min, max=max, values=listed) for name in names)


def _applied(operation: Callable[..., Scalar], name: str, *sizes: object) -> Any:
    result = combine(operation, *sizes) if sizes else NotImplemented
    if result is NotImplemented:
        raise SpecError(f"{name} takes sizes; for tensors, use ops.{name}", caller())
    return result


def where(condition: object, a: object, b: object) -> Any:
    """The size `a` where the condition holds, and `b` elsewhere."""

    def choose(test: Scalar, first: Scalar, second: Scalar) -> Scalar:
        if not isinstance(first, int | Term) or not isinstance(second, int | Term):
            raise SpecError("where chooses between two integer sizes")
        return select(arithmetic.truth(test), first, second)

    test = condition.value if isinstance(condition, Expression) else condition is True
    return _applied(choose, "where", condition, _reached_if(test, True, a), _reached_if(test, False, b))


def minimum(*sizes: object) -> Any:
    return _applied(partial(arithmetic.extreme, "min"), "minimum", *sizes)


def maximum(*sizes: object) -> Any:
    return _applied(partial(arithmetic.extreme, "max"), "maximum", *sizes)
