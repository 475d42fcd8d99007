"""An input of a partial type. Each part that is not known becomes a dim, so a proof covers all of it."""

from collections.abc import Mapping
from typing import Any

from shapesmt.errors import SpecError
from shapesmt.lattice.types import CONTIGUOUS, KINDS, Options, PartialType, Pattern
from shapesmt.rules.exact import as_given, exactly
from shapesmt.rules.layouts import unknown_layout
from shapesmt.rules.strides import dense_strides
from shapesmt.spec.builder import running
from shapesmt.spec.choices import EVERY, Axes, Choice, choice_dim, labels_of
from shapesmt.spec.constraints import DimDeclaration, Extent
from shapesmt.spec.devices import CPU
from shapesmt.spec.dtypes import DEFAULT, INTEGER_RANGES, category
from shapesmt.spec.tensor import Layout, Shape, TensorType, Values
from shapesmt.spec.tracing import between, require, size
from shapesmt.terms import Int, either, negate, product, same, term_of, within

_DEFAULTS = {"dtype": DEFAULT, "device": CPU, "requires_grad": False}


Overrides = Mapping[str, DimDeclaration]


def input_of(name: str, wanted: PartialType, overrides: Overrides) -> TensorType:
    """The tensor on the path that is running. `overrides` replace the dims that it would make."""
    shape = _shape(name, wanted.shape, overrides)
    dtype, device = (_chosen(name, wanted, part) for part in ("dtype", "device"))
    grad = (category(dtype) >= 2 or wanted.requires_grad is not None) and _chosen(
        name, wanted, "requires_grad"
    )
    require(category(dtype) >= 2 or not grad, "a tensor of {} cannot require grad", dtype)
    x = TensorType(shape, dtype, _layout(wanted, shape), _values(wanted, shape, dtype), device, grad)
    if x.layout and x.layout.known is False:
        running.get().constraints.supply.open_strides[x] = wanted.strides or [None] * x.ndim
    return x


def result_of_type(wanted: PartialType, inherited: str) -> TensorType:
    """The result of a declared op. A size that is left open can be anything, and so refutes nothing."""
    builder, (front, run, back) = running.get(), wanted.shape
    dtypes = wanted.dtype or frozenset([inherited] if "dtype" in wanted.unstated else [])
    if run is ... or (isinstance(dtypes, frozenset) and len(dtypes) != 1):
        raise SpecError("the result of an op needs a rank and one dtype")
    if not wanted.unstated >= {"device", "requires_grad"}:
        raise SpecError("the result of an op has the device and requires_grad of its inputs")
    dtype = str(builder.pick(dtypes) if isinstance(dtypes, Choice) else min(dtypes))
    sizes = (*front, *(builder.pick(run) if run else ()), *back)
    shape = tuple(between(0, None, is_loose=True) if n is None else size(n) for n in sizes)
    return TensorType(shape, dtype, _layout(wanted, shape), _values(wanted, shape, dtype))


def _declare(dim: DimDeclaration, overrides: Overrides) -> Int:
    builder = running.get()
    earlier = builder.constraints.dims.get(dim.name)
    if earlier is None:
        if dim.name in builder.constraints.tensors:
            raise SpecError(f"this needs a dim called `{dim.name}`, which already names a tensor")
        builder.declare(overrides.get(dim.name, dim))
    elif dim.name not in overrides and (not earlier.is_implicit or earlier.origin[:2] != dim.origin[:2]):
        raise SpecError(f"this needs a dim called `{dim.name}`, which {earlier.origin} defines")
    return term_of(dim.var)


def declare_axes(axes: Axes, overrides: Overrides) -> None:
    for dim in axes.dims:
        _declare(dim, overrides)
    fewest, most = len(axes.arms[0][1]), len(axes.arms[-1][1])
    reason = f"`{axes.name}` was followed only with {fewest} to {most} axes; limit `{axes.name}_rank` to that"
    running.get().gap(negate(within(axes.rank, fewest, most)), reason)


def _shape(name: str, pattern: Pattern, overrides: Overrides) -> Shape:
    builder, run = running.get(), pattern.run
    if run is ...:
        run = Axes.of(f"{name}_axes", Extent(0), Extent(), builder.origin, builder.text)
        declare_axes(run, overrides)

    def axis(stated: Int | None, place: str) -> Int:
        if stated is not None:
            return size(stated)
        fresh = DimDeclaration(f"{name}_{place}", Extent(), builder.origin, builder.text, is_implicit=True)
        return _declare(fresh, overrides)

    front = [axis(n, str(i)) for i, n in enumerate(pattern.front)]
    back = [axis(n, f"last_{len(pattern.back) - i}") for i, n in enumerate(pattern.back)]
    return (*front, *(builder.pick(run) if run else ()), *back)


def _chosen(name: str, wanted: PartialType, part: str) -> Any:
    builder = running.get()
    options: Options = getattr(wanted, part)
    if isinstance(options, Choice):
        return builder.pick(options)
    labels = labels_of(options or ([_DEFAULTS[part]] if part in wanted.unstated else EVERY[KINDS[part]]))
    if len(labels) == 1:
        return labels[0]
    dim = choice_dim(f"{name}_{part}", labels, builder.origin, builder.text, is_implicit=True)
    _declare(dim, {})
    return builder.pick(Choice.of(dim))


def _layout(wanted: PartialType, shape: Shape) -> Layout | None:
    if "strides" in wanted.unstated or CONTIGUOUS in wanted.orders:
        return None
    if wanted.orders:
        return exactly(dense_strides(shape, min(wanted.orders)))
    pairs = zip(shape, wanted.strides or [None] * len(shape), strict=True)
    strides = [1 if stride is None and same(n, 1) else stride for n, stride in pairs]
    known = [stride for stride in strides if stride is not None]
    for stride in known:
        require(stride >= 0, "{op} would have the negative stride {}", stride)
    if len(known) < len(shape):
        return unknown_layout(shape)
    is_stated = all(stride is not None for stride in wanted.strides or [None])
    return as_given(tuple(known), shape) if is_stated else Layout(tuple(known))


def _values(wanted: PartialType, shape: Shape, dtype: str) -> Values | None:
    low, high = wanted.values
    if low is None and high is None:
        return None
    least, most = INTEGER_RANGES[dtype]
    low, high = least if low is None else low, most if high is None else high
    require(either(low <= high, product(shape) == 0), "{op} can hold no value from {} to {}", low, high)
    if dtype != "int64":
        require(within(low, least, most), "{op} cannot hold {} in {}", low, dtype)
        require(within(high, least, most), "{op} cannot hold {} in {}", high, dtype)
    return Values(low, high)
