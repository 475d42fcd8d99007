"""Bringing sizes and types that were made on their own into a Spec."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from shapesmt.errors import SpecError
from shapesmt.frontends.python.sizes import (
    Expression,
    check_same_definition,
    record_need,
)
from shapesmt.frontends.python.types import TensorType as PublicType
from shapesmt.lattice.inputs import declare_axes
from shapesmt.lattice.types import PartialType
from shapesmt.spec import choices
from shapesmt.spec.builder import Builder
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, Term, substitute

# For each Spec: the tensor type of each example that was bound, by the example's id. The example is kept
# alive so that its id stays its own.
bound_examples: WeakKeyDictionary[Builder, dict[int, tuple[object, TensorType]]] = WeakKeyDictionary()


def adopt(builder: Builder, expression: Expression, on_need: Callable[[Bool], None] | None = None) -> Any:
    """Tells the builder of an expression's dims and needs, and returns its bare value."""
    context = expression.context
    if context.owner not in (None, builder):
        raise SpecError("this size belongs to another Spec")
    for name, dim in context.dims.items():
        if name in builder.constraints.dims:
            check_same_definition(builder.constraints.dims[name], dim)
        elif name in builder.constraints.tensors:
            raise SpecError(f"`{name}` names both a dim and a tensor")
        else:
            builder.declare(dim)
    axes = {var: _bound_axis(builder, *axis) for var, axis in context.axes.items()}
    for condition, problem, origin, raises in context.needs:
        condition = substitute(condition, axes) if axes else condition
        if on_need and raises:
            on_need(condition)
        else:
            with builder.at(origin, origin.source.strip() or problem):
                record_need(builder, condition, problem, raises)
    return substitute(expression.value, axes) if axes else expression.value  # type: ignore[type-var]


def _bound_axis(builder: Builder, example: object, axis: int) -> Term:
    _, bound = bound_examples.get(builder, {}).get(id(example), (None, None))
    size = bound.shape[axis] if bound else None
    if not isinstance(size, Term):
        cause = "is static" if bound else "is not an input of this Spec"
        raise SpecError(
            f"dynamic_dim names an example whose axis {axis} {cause}; pass it in spec.bind(constraints=...)"
        )
    return size


def adopt_type(builder: Builder, wanted: PublicType) -> PartialType:
    adopt(builder, Expression(True, wanted.context))
    if isinstance(run := wanted.partial.shape.run, choices.Axes):
        declare_axes(run, {})
    return wanted.partial
