"""Claims that a tensor has a type, on the path that is running."""

from collections.abc import Iterator
from dataclasses import replace

from shapesmt.lattice.subtyping import Demand, demands
from shapesmt.lattice.types import CONTIGUOUS, PartialType
from shapesmt.rules.layouts import layout_of
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import current, require, unknown_if
from shapesmt.terms import Bool, all_of, both, either, negate


def known_type(x: TensorType) -> PartialType:
    """All that is known of a tensor."""
    exact = PartialType.of(x)
    if x.layout is None:
        return replace(exact, orders=frozenset([CONTIGUOUS]))
    return exact if x.layout.known is True else replace(exact, strides=None)


def _demands(
    subject: TensorType | PartialType, wanted: PartialType, *, is_required: bool
) -> Iterator[Demand]:
    if isinstance(subject, PartialType):
        yield from demands(subject, wanted)
        return
    x = current(subject)
    if wanted.orders or wanted.strides:
        is_unknown = both(negate(layout_of(x).known), x.numel() > 1)
        unknown_if(is_unknown, "this type states strides, and those of the tensor are not known")
    for demand in demands(PartialType.of(x), wanted):
        if demand.subject == "values":
            demand = demand._replace(holds=either(demand.holds, x.numel() == 0))
            # That some data lies outside the range refutes a claim, but does not prove its opposite.
            if not (is_required and x.values and x.values.attained):
                unknown_if(
                    negate(demand.holds), "the values of the tensor are not known to lie in this range"
                )
        yield demand


def has_type(subject: TensorType | PartialType, wanted: PartialType) -> Bool:
    return all_of(demand.holds for demand in _demands(subject, wanted, is_required=False))


def require_type(
    subject: TensorType | PartialType, wanted: PartialType, template: str, *args: object
) -> None:
    """Each property is a requirement of its own, whose reason follows the template."""
    for demand in _demands(subject, wanted, is_required=True):
        require(demand.holds, f"{template}: {demand.template}", *args, *demand.args)
