"""Assumptions, requirements and names that Python code adds to a Spec."""

from typing import Any

from shapesmt.errors import SpecError, did_you_mean
from shapesmt.frontends.python.adoption import adopt
from shapesmt.frontends.python.binding import check_tensor_name
from shapesmt.frontends.python.origins import caller
from shapesmt.frontends.python.sizes import Condition, Context, Expression, Size
from shapesmt.frontends.python.symbols import Varying
from shapesmt.frontends.python.tensors import Tensor, run
from shapesmt.spec import tracing
from shapesmt.spec.builder import Builder
from shapesmt.spec.choices import Choice
from shapesmt.terms import Bool, both, show, term_of


def is_condition(value: object) -> bool:
    """Anything but a bare size, which in a list of constraints only marks its axis as dynamic."""
    return not isinstance(value, Size)


def _checked(condition: object, verb: str) -> Expression:
    if isinstance(condition, bool):
        return Expression(condition, Context())
    if isinstance(condition, Condition) or (isinstance(condition, Size) and condition.value is None):
        return condition
    raise SpecError(f"{verb} needs a condition on sizes, such as `n >= 2`, not {condition!r}", caller())


def assume(builder: Builder, condition: object) -> None:
    expression = _checked(condition, "assume")

    def step() -> None:
        needs: list[Bool] = []  # where it divides by zero, an assumption does not hold
        value = adopt(builder, expression, needs.append)
        if value is not None:
            with builder.at(builder.origin, f"assume {_text(value)}"):
                builder.assume(both(*needs, value), is_computed=expression.context.owner is not None)
        elif builder.constraints.gaps:
            builder.gap(True, "this assumption is about a value that is not known", "all")

    run(builder, step)


def prove(builder: Builder, condition: object, message: str | None) -> None:
    expression = _checked(condition, "prove")
    if not isinstance(message, str | None):
        raise SpecError("prove takes one condition and a message; join conditions with &", caller())

    def step() -> None:
        value = adopt(builder, expression)
        if value is not None and value is not True:
            sides = (
                expression.sides if isinstance(expression, Condition) and not expression.context.axes else ()
            )
            with builder.at(builder.origin, f"assert {_text(value)}"):
                if message is None and sides:
                    tracing.require(value, "the claim is false: it compares {} with {}", *sides)
                else:
                    tracing.require(value, "{}", message or f"the claim `{_text(value)}` is false")

    run(builder, step)


def _text(value: Bool) -> str:
    return show(value) if isinstance(value, bool) or value.weight < 200 else "..."


def name_tensor(builder: Builder, name: str, tensor: Tensor) -> Tensor:
    if not isinstance(tensor, Tensor) or tensor.owner is not builder:
        raise SpecError("only a tensor of this Spec can be named", caller())
    check_tensor_name(name)
    if name in builder.constraints.dims or name in builder.constraints.inputs:
        raise SpecError(f"`{name}` is already defined in this Spec", caller())
    builder.name(name, tensor.cases)
    return Tensor(builder, tensor.cases, name)


def look_up(builder: Builder, name: str) -> Any:
    dims, tensors = builder.constraints.dims, builder.constraints.tensors
    if name in dims and dims[name].labels:
        return Varying(Choice.of(dims[name]), Context({name: dims[name]}))
    if name in dims:
        return Size(term_of(dims[name].var), Context({name: dims[name]}))
    if name not in tensors:
        raise KeyError(f"this Spec has no dim or tensor `{name}`{did_you_mean(str(name), [*dims, *tensors])}")
    return Tensor(builder, tensors[name], name)
