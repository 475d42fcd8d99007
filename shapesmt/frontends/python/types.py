"""Partial tensor types, as Python values."""

import operator
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

from shapesmt.errors import SpecError
from shapesmt.frontends.python.origins import caller
from shapesmt.frontends.python.sizes import Context, lift
from shapesmt.frontends.python.symbols import Axes, Choice
from shapesmt.lattice.conformance import known_type
from shapesmt.lattice.merging import merge
from shapesmt.lattice.stating import stated_type
from shapesmt.lattice.subtyping import demands
from shapesmt.lattice.types import PartialType
from shapesmt.rules.signatures import describe
from shapesmt.smt import Deadline, Solver
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.terms import Bool, negate, variables_of

UNSTATED: Any = object()
_SECONDS = 60


class TensorType:
    """A set of tensors. A property that is None, or left out, is not known; a shape of None has any rank.

    As the type of an input, a property that is left out has its default instead.
    """

    partial: PartialType
    context: Context

    def __init__(
        self,
        shape: Iterable[Any] | None = None,
        dtype: Any = UNSTATED,
        *,
        device: Any = UNSTATED,
        strides: Any = UNSTATED,
        order: Any = UNSTATED,
        requires_grad: Any = UNSTATED,
        values: Any = UNSTATED,
    ) -> None:
        given = {"dtype": dtype, "device": device, "strides": strides, "order": order}
        given |= {"requires_grad": requires_grad, "values": values}
        self.context = Context()
        try:
            if isinstance(shape, str) or not isinstance(shape, Iterable | None):
                raise SpecError(f"a shape must be a list of sizes, not {describe(shape)}")
            axes = [...] if shape is None else [*map(self._bare, shape)]
            self.partial = stated_type(
                axes, {k: self._bare(v) for k, v in given.items() if v is not UNSTATED}
            )
        except SpecError as error:
            raise error.at(caller()) from None

    def _bare(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return [*map(self._bare, value)]
        if isinstance(value, Choice | Axes):
            self.context |= value.context
            return value.cases if isinstance(value, Choice) else value.run
        if (size := lift(value)) is None:
            return value
        if size.value is None:
            raise SpecError("this size comes from an op that has no result; spec.check() says why")
        self.context |= size.context
        return size.value

    @staticmethod
    def _made(partial: PartialType, context: Context) -> TensorType:
        made = TensorType()
        made.partial, made.context = partial, context
        return made

    @staticmethod
    def of(tensor: Any) -> TensorType:
        """All that is known of a torch tensor, a NumPy array, or a tensor of a Spec."""
        if isinstance(tensor, TensorType):
            return tensor
        if hasattr(type(tensor), "has_type"):
            provenance = tensor.owner.provenance
            now = [provenance.current(x) for _, x in tensor.cases.arms]
            types = [PartialType() if x in provenance.retyped else known_type(x) for x in now] or [
                PartialType()
            ]
            context = Context(dict(tensor.owner.constraints.dims), owner=tensor.owner)
            return TensorType._made(reduce(merge, types), context)
        if (
            getattr(tensor, "is_nested", False)
            or not hasattr(tensor, "shape")
            or not hasattr(tensor, "dtype")
        ):
            raise SpecError(
                f"expected a TensorType, or a tensor that has a shape, not {describe(tensor)}", caller()
            )
        shape, strides = [*map(operator.index, tensor.shape)], None
        if hasattr(tensor, "stride") and str(getattr(tensor, "layout", "strided")).endswith("strided"):
            strides = tensor.stride()
        elif hasattr(tensor, "strides"):
            strides = [step // tensor.itemsize for step in tensor.strides]
        device, grad = getattr(tensor, "device", "cpu"), getattr(tensor, "requires_grad", False)
        return TensorType(shape, tensor.dtype, device=device, strides=strides, requires_grad=grad)

    def merge(self, other: TensorType) -> TensorType:
        """The most precise type that covers both."""
        other = TensorType.of(other)
        return TensorType._made(merge(self.partial, other.partial), self.context | other.context)

    def why_not_subtype(self, other: TensorType) -> str | None:
        """None if, whatever their dims are, every tensor of this type has the other."""
        other = TensorType.of(other)
        context = self.context | other.context
        failing = (d for d in demands(self.partial, other.partial) if _can_hold(context, [negate(d.holds)]))
        return next((demand.reason for demand in failing), None)

    def is_subtype(self, other: TensorType) -> bool:
        return self.why_not_subtype(other) is None

    def why_not_match(self, tensor: Any) -> str | None:
        """None if the tensor has this type for some values of its dims."""
        real = TensorType.of(tensor).partial
        if any(end is not None for end in self.partial.values):
            real = self._with_values(real, tensor)
        found = list(demands(real, self.partial))
        for count, demand in enumerate(found, 1):
            if not _can_hold(self.context, [earlier.holds for earlier in found[:count]]):
                dims = [self.context.dims.get(v.name) for v in variables_of(demand.holds)]
                ranges = ", ".join(f"{dim.name} in {dim.extent}" for dim in dims if dim and not dim.labels)
                return demand.reason + f" (with {ranges})" * bool(ranges)
        return None

    def _with_values(self, real: PartialType, tensor: Any) -> PartialType:
        has_data = (
            not isinstance(tensor, TensorType)
            and not hasattr(type(tensor), "has_type")
            and not getattr(tensor, "is_meta", False)
        )
        if not has_data or not isinstance(real.dtype, frozenset) or not real.dtype <= set(INTEGERS):
            return real
        is_empty = 0 in tensor.shape
        return replace(
            real, values=self.partial.values if is_empty else (int(tensor.min()), int(tensor.max()))
        )

    def matches(self, tensor: Any) -> bool:
        return self.why_not_match(tensor) is None

    def __le__(self, other: object) -> bool:
        return self.is_subtype(other) if isinstance(other, TensorType) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return self <= other and other <= self if isinstance(other, TensorType) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.partial.shape.rank)

    def __repr__(self) -> str:
        return str(self.partial)


def _can_hold(context: Context, conditions: list[Bool]) -> bool:
    if all(isinstance(condition, bool) for condition in conditions):
        return all(conditions)
    used = {v.name for v in variables_of(*conditions)}
    ranges = [dim.condition for name, dim in context.dims.items() if name in used]
    return Solver(Deadline(_SECONDS)).find([*ranges, *conditions]) is not None
