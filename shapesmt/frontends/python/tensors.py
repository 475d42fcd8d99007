"""Tensors of the Python front end, and the bridge between its values and those of the rules."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, partialmethod
from operator import index as as_int
from operator import itemgetter
from typing import Any, NoReturn

from shapesmt.errors import SpecError, did_you_mean
from shapesmt.frontends.python.adoption import adopt, adopt_type
from shapesmt.frontends.python.origins import caller
from shapesmt.frontends.python.shapes import Shape
from shapesmt.frontends.python.sizes import (
    Context,
    Expression,
    Size,
    lift,
    wrap,
)
from shapesmt.frontends.python.symbols import Axes, Name, Varying
from shapesmt.frontends.python.types import TensorType as PublicType
from shapesmt.lattice.conformance import has_type
from shapesmt.lattice.inputs import declare_axes
from shapesmt.rules import calls, registry
from shapesmt.rules.operators import BINARY, DUNDERS, PROPERTIES
from shapesmt.spec import arithmetic, tracing
from shapesmt.spec.builder import Builder, missing, running
from shapesmt.spec.constraints import Cases
from shapesmt.spec.devices import is_device
from shapesmt.spec.display import type_text
from shapesmt.spec.dtypes import ALL_DTYPES
from shapesmt.spec.tensor import TensorType, equal_shapes, tensors_in
from shapesmt.terms import Formula, Node, Real, Term, any_of, both, select


def unwrap(builder: Builder, value: Any) -> Any:
    if isinstance(value, Tensor):
        if value.owner is not builder:
            raise SpecError("this tensor belongs to another Spec")
        return tracing.current(builder.pick(value.cases))
    if isinstance(value, _VaryingShape):
        return unwrap(builder, value.tensor).shape
    if isinstance(value, Varying):
        adopt(builder, Expression(True, value.context))
        return builder.pick(value.cases)
    if isinstance(value, Axes):
        adopt(builder, Expression(True, value.context))
        declare_axes(value.run, {})
        return builder.pick(value.run)
    if isinstance(value, tuple | list):
        items = [
            x
            for item in value
            for x in (unwrap(builder, item) if isinstance(item, Axes) else [unwrap(builder, item)])
        ]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, slice):
        return slice(*unwrap(builder, (value.start, value.stop, value.step)))
    if (expression := lift(value)) is not None:
        return (
            builder.pick(Cases((), is_partial=True))
            if expression.value is None
            else adopt(builder, expression)
        )
    is_named = type(value).__name__ in ("dtype", "device", "memory_format", "layout", "Name")
    return str(value).removeprefix("torch.") if is_named else value


def rewrap(builder: Builder, cases: Cases[Any]) -> Any:
    """One value for the user, out of an op's result on each path."""
    if not cases.arms:
        return Tensor(builder, cases)
    values = [value for _, value in cases.arms]
    first = values[0]
    if all(isinstance(value, TensorType) for value in values):
        return Tensor(builder, builder.joined(cases))
    if isinstance(first, tuple | list):
        if any(not isinstance(value, tuple | list) or len(value) != len(first) for value in values):
            return Pieces(builder, cases)
        items = [rewrap(builder, cases.map(itemgetter(i))) for i in range(len(first))]
        is_shape = not any(isinstance(item, Tensor) for item in items)
        return (
            type(first)(*items) if hasattr(first, "_fields") else Shape(items) if is_shape else tuple(items)
        )
    if isinstance(first, bool | Formula):
        return wrap(any_of(both(path, value) for path, value in cases.arms), Context(owner=builder))
    merged = values[-1]
    if isinstance(first, int | Term):
        for path, value in cases.arms[-2::-1]:
            merged = select(path, value, merged)
    elif isinstance(first, str) and len(set(values)) > 1:
        return Varying(cases, Context(owner=builder))
    elif len(values) > 1 and any(isinstance(value, Node) or value != first for value in values):
        raise SpecError("this value differs from one path to another, and cannot be read as one")
    if isinstance(merged, str) and (merged in ALL_DTYPES or is_device(merged)):
        return Name(merged)
    return wrap(merged, Context(owner=builder)) if isinstance(merged, Term | Real) else merged


def run(builder: Builder, step: Callable[[], Any], op: str = "", operands: Sequence[Any] = ()) -> Any:
    """Runs a step at the caller's line, once for each path."""
    if running.get(None) is builder:  # inside a shape function, which is being explored already
        with builder.at(builder.origin, builder.text, op or builder.op, builder.operands):
            return rewrap(builder, Cases(((True, step()),)))
    origin = caller()

    def with_operands() -> Any:
        tensors = [x for value in operands for x in (value if type(value) in (list, tuple) else [value])]
        shown = [x for x in tensors if isinstance(x, Tensor) and x.owner is builder]
        labelled = tuple((x.name or f"operand {i + 1}", builder.pick(x.cases)) for i, x in enumerate(shown))
        with builder.at(origin, origin.source.strip() or op, op, labelled):
            return step()

    try:
        with builder.at(origin, origin.source.strip() or op):
            cases = builder.explore(with_operands)
            if cases.arms:  # sizes that are read from this result are made up where it is missing
                builder.gap(missing(cases), "this result is not known", "all")
            return rewrap(builder, cases)
    except SpecError as error:
        raise error.at(origin) from None


def call(
    builder: Builder,
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    method: bool = False,
    op: str = "",
) -> Any:
    def step() -> Any:
        keywords = {key: unwrap(builder, value) for key, value in kwargs.items()}
        return calls.apply(name, unwrap(builder, tuple(args)), keywords, method=method)

    return run(builder, step, op or name, [*args, *kwargs.values()])


class _VaryingShape:
    """The shape of a tensor whose rank depends on the sizes, or that no size produces."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def _read(self, step: Callable[[tuple[Any, ...]], Any]) -> Any:
        builder = self.tensor.owner
        if not self.tensor.cases.arms:
            return wrap(None, Context(owner=builder))
        result = run(builder, lambda: step(unwrap(builder, self)), "shape", [self.tensor])
        return wrap(None, Context(owner=builder)) if isinstance(result, Tensor) else result

    def __getitem__(self, index: Any) -> Any:
        def item(shape: tuple[Any, ...]) -> Any:
            tracing.require(
                isinstance(index, slice) or -len(shape) <= index < len(shape),
                "{} has no axis {}",
                shape,
                index,
            )
            return shape[index]

        return self._read(item)

    def __eq__(self, other: object) -> Any:
        return self._read(lambda shape: equal_shapes(shape, unwrap(self.tensor.owner, other)))

    def __ne__(self, other: object) -> Any:
        equal = self == other
        return not equal if isinstance(equal, bool) else ~equal

    def __iter__(self) -> NoReturn:
        cause = "depends on the sizes" if self.tensor.cases.arms else "is not known; spec.check() says why"
        raise SpecError(f"the rank of this tensor {cause}. Read single axes, as in x.shape[0]", caller())

    __len__ = __iter__
    __hash__ = None  # type: ignore[assignment]


class Pieces:
    """The results of an op, such as chunk, whose number depends on the sizes."""

    def __init__(self, owner: Builder, cases: Cases[Any]) -> None:
        self._owner, self._cases = owner, cases

    def __getitem__(self, index: int) -> Any:
        def item() -> Any:
            pieces = self._owner.pick(self._cases)
            tracing.require(-len(pieces) <= index < len(pieces), "there are only {} pieces", len(pieces))
            return pieces[index]

        return run(self._owner, item)

    def exactly(self, count: int) -> tuple[Any, ...]:
        """Requires this many pieces, as unpacking does in Python."""

        def items() -> Any:
            pieces = self._owner.pick(self._cases)
            tracing.require(
                len(pieces) == count,
                "the result has {} part(s), and cannot be unpacked into {}",
                len(pieces),
                count,
            )
            return pieces

        result = run(self._owner, items)
        return (result,) * count if isinstance(result, Tensor) else tuple(result)

    def __iter__(self) -> Iterator[Any]:
        if not any(tensors_in([value for _, value in self._cases.arms])):
            raise SpecError(
                "the number of these sizes varies; write `*batch` for them, or use flatten()", caller()
            )
        raise SpecError(
            "the number of pieces depends on the sizes; unpack `pieces.exactly(3)`, or index them", caller()
        )


class Tensor:
    """A tensor's type in a Spec. It has torch's operators and methods."""

    def __init__(self, owner: Builder, cases: Cases[TensorType], name: str = "") -> None:
        self.owner, self.cases, self.name = owner, cases, name
        # The tensor and the index that it was taken from.
        self.part_of: tuple[object, object] = (None, None)

    @property
    def shape(self) -> Any:
        is_retyped = any(x in self.owner.provenance.retyped for _, x in self.cases.arms)
        if is_retyped or len({x.ndim for _, x in self.cases.arms}) != 1:
            return _VaryingShape(self)
        return rewrap(self.owner, self.cases.map(lambda x: x.shape))

    def has_type(self, wanted: PublicType) -> Any:
        """A condition, for `Spec.prove` or `Spec.assume`."""
        if not isinstance(wanted, PublicType):
            raise SpecError(f"has_type needs a shapesmt.TensorType, not {wanted!r}", caller())
        owner = self.owner
        holds = run(
            owner, lambda: has_type(unwrap(owner, self), adopt_type(owner, wanted)), "has_type", [self]
        )
        return Size(None, Context(owner=owner)) if isinstance(holds, Tensor) else holds

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not registry.is_op(name, method=True):
            raise AttributeError(f"tensors have no method `{name}`{did_you_mean(name, registry.op_names())}")
        if not self.cases.arms and name in ("size", "dim", "ndim", "numel"):
            nothing = Size(None, Context(owner=self.owner))
            if name == "ndim":
                return nothing
            return lambda *axis: self.shape if name == "size" and not axis else nothing
        if name in PROPERTIES:
            return call(self.owner, name, [self], {}, method=True)
        return partial(self._method, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "requires_grad":
            self._method("requires_grad_", value)
        elif name in ("owner", "cases", "name", "part_of"):
            super().__setattr__(name, value)
        else:
            raise SpecError(f"`{name}` of a tensor in a Spec cannot be set", caller())

    def _method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        result = call(self.owner, name, [self, *args], kwargs, method=True)
        if not registry.is_in_place(name) or not isinstance(result, Tensor):
            return result
        self.cases = result.cases
        return self

    def __getitem__(self, index: object) -> Any:
        part = call(self.owner, "indexing", [self, index], {}, method=True)
        part.part_of = (self, index)
        return part

    def __setitem__(self, index: object, value: object) -> None:
        if isinstance(value, Tensor) and value.part_of[0] is self and value.part_of[1] is index:
            value = Tensor(self.owner, value.cases.map(replace))  # `x[i] += v` copies a part onto itself
        self.cases = call(
            self.owner, "__setitem__", [self, index, value], {}, method=True, op="the assignment"
        ).cases

    def _update(self, symbol: str, other: object) -> Any:
        updated = call(
            self.owner, f"{BINARY[symbol].rule}_", [self, other], {}, method=True, op=f"`{symbol}=`"
        )
        updated.part_of = self.part_of
        return updated

    def _binary(self, symbol: str, other: object, *, reflected: bool = False) -> Any:
        operator = BINARY[symbol]
        name = operator.reflected if reflected else operator.rule
        return call(self.owner, name, [self, other], {}, method=True, op=operator.rule)

    def __neg__(self) -> Any:
        return self.neg()

    def __invert__(self) -> Any:
        return self.bitwise_not()

    def __len__(self) -> int:
        return as_int(self.size(0))

    def __bool__(self) -> NoReturn:
        raise TypeError("a tensor in a Spec has no data, so it is neither True nor False; compare its .shape")

    def __iter__(self) -> NoReturn:
        cause = "use unbind()" if self.cases.arms else "this op has no result, and spec.check() says why"
        raise SpecError(f"a tensor cannot be unpacked; {cause}", caller())

    def __repr__(self) -> str:
        return " or ".join(type_text(x, self.owner.constraints) for _, x in self.cases.arms) or "<no tensor>"


for _symbol, _name in DUNDERS.items():
    setattr(Tensor, f"__{_name}__", partialmethod(Tensor._binary, _symbol))
    if _symbol not in arithmetic.COMPARISONS:
        setattr(Tensor, f"__r{_name}__", partialmethod(Tensor._binary, _symbol, reflected=True))
        if _symbol != "@":
            setattr(Tensor, f"__i{_name}__", partialmethod(Tensor._update, _symbol))
