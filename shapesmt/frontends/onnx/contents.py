"""What a tensor holds, for the few rules that need to know: indices, masks, and sizes that come from data.

A tensor's *twin* is its TensorType in `rules.ranges`, which describes its element. Twins are made on demand.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from math import isfinite, prod
from typing import Any

import numpy as np
import onnx_ir as ir

from shapesmt.frontends import stored
from shapesmt.frontends.onnx import floats
from shapesmt.frontends.onnx.constants import absence_of, array_of
from shapesmt.frontends.onnx.recorder import recorder
from shapesmt.frontends.onnx.values import Holds, Span, Tensor
from shapesmt.rules import indices
from shapesmt.rules.arguments import without_axis
from shapesmt.rules.ranges.elements import (
    LIMITS,
    at,
    element_of,
    is_bit,
    outside_reads,
    read,
    rewritten,
    source_of,
    truth,
    unknown_element,
    varies,
)
from shapesmt.rules.ranges.moves import piecewise
from shapesmt.rules.ranges.table import Step, described, tracks
from shapesmt.spec.provenance import Freedom
from shapesmt.spec.tensor import Shape, TensorType, Values
from shapesmt.spec.tracing import may_fail_if, require, simplified, unknown
from shapesmt.terms import Bool, Int, Node, either, negate, same, within

_MAX_DEPTH = 80
_MAX_READ = 4096
# A float that is made an integer is taken to be finite, and smaller than this.
_LARGEST_CAST = 2**39


def as_torch(name: str, *args: Any, operands: int = 1, **options: Any) -> Holds:
    """The result holds what this torch op gives on the first operands, followed by `args`."""
    return lambda y, operand: described(name, y, *map(operand, range(operands)), *args, **options) or y


def among(low: Int, high: Int, *, attained: bool = False) -> Holds:
    """The data chooses each element between these bounds, which occur only if they are `attained`."""
    return lambda y, _: replace(y, values=Values(low, high, attained))


def cast_from_floats(span: Span) -> Holds:
    low, high = (int(max(min(end, _LARGEST_CAST), -_LARGEST_CAST)) for end in span)

    def holds(y: TensorType, _: object) -> TensorType:
        fits = LIMITS[y.dtype][0] <= low and high <= LIMITS[y.dtype][1]
        if not fits and y.dtype == "int32" and not isfinite(span[1]) and low >= 0:
            return replace(y, values=Values(low, LIMITS["int32"][1], attained=False))
        return replace(y, values=Values(low, high, attained=False)) if fits else y

    return holds


def twin(x: Tensor, depth: int = 0) -> TensorType:
    builder = recorder()
    builder.looks += 1
    if x not in builder.twins:
        builder.twins[x] = _new_twin(x, depth)
    return builder.twins[x]


def _new_twin(x: Tensor, depth: int) -> TensorType:
    y = TensorType(x.shape, x.dtype)
    if x.dtype not in LIMITS:
        return _with_freedom(y, "alone" if depends_on_inputs(x) else "fixed")
    if x.items is not None:
        return described("tensor", y, x.array.tolist()) or _with_freedom(y, "fixed")
    if x.source == "input":
        return replace(y, values=None)
    if x.source is not None and not isinstance(x.source, str):
        return _stored_twin(y, x.source)
    if x.source == "unknown" or depth > _MAX_DEPTH:
        return _with_freedom(y, "fixed")
    twins = recorder().twins
    # The same op on the same data gives the same data.
    key = x if x.source else (x.template, *(_identity(each, depth + 1) for each in x.inputs))
    if key not in twins:
        twins[key] = _computed_twin(x, y, depth)
    return twins[key]


def _identity(x: object, depth: int) -> object:
    if not isinstance(x, Tensor) or (x.items is None and x.dtype not in LIMITS):
        return x
    return twin(x, depth) if x.items is None else (x.shape, x.dtype, x.items)


def _computed_twin(x: Tensor, y: TensorType, depth: int) -> TensorType:
    def operand(i: int) -> TensorType:
        given = x.inputs[i]
        assert isinstance(given, Tensor)
        return twin(given, depth + 1)

    y = x.holds(y, operand) if x.holds else y
    twins = recorder().twins
    recorder().constraints.supply.follow((twins[each] for each in x.inputs if each in twins), [y])
    if y in recorder().provenance.elements:
        return y
    if not depends_on_inputs(x):
        return _with_freedom(y, "fixed")
    if y.values is None or y.dtype == "bool":
        is_of_floats = all(isinstance(each, Tensor) and each.dtype not in LIMITS for each in x.inputs)
        return _with_freedom(y, "alone" if is_of_floats or y.values is None else "fixed")
    return _with_freedom(y, "anywhere" if y.values.attained else "opaque")


def _with_freedom(y: TensorType, freedom: Freedom) -> TensorType:
    if freedom == "fixed" and y.values is not None:
        y = replace(y, values=y.values._replace(attained=False))
    recorder().provenance.elements[y] = unknown_element(y, freedom)
    return y


def _stored_twin(y: TensorType, source: Any) -> TensorType:
    array = array_of(source)
    if array is None or not array.size:
        return _with_freedom(y, "fixed")
    flat = array.ravel().astype(np.int64)
    low, high = int(flat.min()), int(flat.max())
    return stored.with_data(y, low, high, lambda: bool((np.diff(flat) == 1).all()), array.ravel().tolist)


def _sources(x: Tensor) -> Iterator[object]:
    """Where the data that goes into this tensor comes from."""
    seen, pending = {x}, [x]
    while pending:
        x = pending.pop()
        if x.source is not None:
            yield x.source
        elif x.items is None:
            for each in x.inputs:
                if not isinstance(each, Tensor | None):
                    yield "unknown"
                elif each is not None and each not in seen:
                    seen.add(each)
                    pending.append(each)


def depends_on_inputs(x: Tensor) -> bool:
    return any(source in ("input", "random") for source in _sources(x) if isinstance(source, str))


def _absence(x: Tensor) -> str | None:
    """The missing file, if that alone keeps this tensor's elements from being known."""
    if depends_on_inputs(x):
        return None
    files = (source for source in _sources(x) if isinstance(source, ir.ExternalTensor))
    return next((absence_of(source) for source in files if array_of(source) is None), None)


def elements(x: Tensor, name: str) -> tuple[Any, ...]:
    """Each element. An integer that the data decides becomes an outcome, and such a float is None."""
    if x.items is not None:
        return x.items
    recorder().looks += 1
    if absence := _absence(x):
        unknown(f"a shape depends on the {name} of {{op}}, but {absence}")
    sizes = [size for size in x.shape if isinstance(size, int)]
    if len(sizes) < x.ndim or prod(sizes) > _MAX_READ:
        unknown(f"the {name} of {{op}} has no fixed, small number of elements")
    if x.source is not None and not isinstance(x.source, str):
        return tuple(array_of(x.source).ravel().tolist())
    if x.dtype not in LIMITS:
        return _floats(x, name, prod(sizes))
    element = element_of(twin(x))
    may_fail_if(negate(element.valid), f"the {name} of {{op}} may have overflowed")
    terms = (at(element.term, index) for index in itertools.product(*map(range, sizes)))
    return tuple(truth(_drawn(term)) if x.dtype == "bool" else _drawn(term) for term in terms)


def _floats(x: Tensor, name: str, count: int) -> tuple[floats.Number, ...]:
    if x.holds is CAST_FROM_INTEGERS and isinstance(integers := x.inputs[0], Tensor):
        return tuple(floats.of_integer(value, x.dtype) for value in elements(integers, name))
    return (None,) * count


CAST_FROM_INTEGERS: Holds = as_torch("to")


def _drawn(term: Int) -> Int:
    """The term with an outcome in the place of each read of data."""
    reads = [node for node in outside_reads(term) if node.op == "read"]
    return rewritten(term, {node: _outcome_for(node) for node in reads}) if reads else term


def _outcome_for(datum: Node) -> Int:
    builder = recorder()
    low, high = (_drawn(end) for end in datum.args[1:3])
    assert not varies(low) and not varies(high)
    is_loose = not (is_bit(datum) and source_of(datum).freedom in ("free", "alone"))
    if isinstance(low, int) and low < -_LARGEST_CAST:
        return builder.outcome(0, None, (datum, "+"), True) - builder.outcome(0, None, (datum, "-"), True)
    if simplified(low >= 0) is True:
        return builder.outcome(low, high, datum, is_loose)
    return low + builder.outcome(0, high - low, datum, is_loose)


def integers(x: Tensor, name: str, *, or_scalar: bool = False) -> tuple[Int, ...]:
    """A list of integers, such as a shape."""
    require(x.ndim == 1 or (or_scalar and not x.ndim), "{op} needs a 1-D {}, got shape {}", name, x.shape)
    return elements(x, name)


def scalar(x: Tensor, name: str) -> Any:
    require(x.numel() == 1, "{op} needs one element as its {}, got shape {}", name, x.shape)
    if x.items is None and not all(same(size, 1) for size in x.shape):
        # Its one element is at the start, whatever its sizes are called.
        x = derived(Tensor((), x.dtype, holds=as_torch("reshape")), x)
    return elements(x, name)[0]


def fixed(values: tuple[Any, ...], name: str) -> tuple[int, ...]:
    """Integers, such as axes, without which not even the rank of a result is known."""
    if not all(type(value) is int for value in values):
        unknown(f"the {name} of {{op}} are only known at run time")
    return values


def any_size(low: Int = 0, high: Int | None = None) -> Int:
    """A size of which nothing more is known."""
    return low if same(low, high) else recorder().outcome(low, high, is_loose=True)


def check_indices(x: Tensor, size: Int, *, wraps: bool = True, unused: Bool = False) -> None:
    if x.items is not None:
        numbers = [item for item in x.items if type(item) is int]
        extremes = (max(numbers), min(numbers)) if numbers else ()
        for item in (*extremes, *(item for item in x.items if type(item) is not int)):
            fits = either(within(item, -size if wraps else 0, size - 1), unused)
            require(fits, "{op} looks up index {} in an axis of size {}", item, size)
    elif absence := _absence(x):
        may_fail_if(True, f"the indices of {{op}} cannot be checked: {absence}")
    else:
        indices.check_indices(twin(x), size, wraps=wraps, unused=unused)


def check_lengths(x: Tensor, least: Int, most: Int, name: str) -> None:
    """Like `check_indices`, for integers that are not positions on an axis."""
    if x.items is None:
        indices.check_range(twin(x), least, most, name)
    for item in x.items or ():
        require(within(item, least, most), "{op} needs {} from {} to {}, got {}", name, least, most, item)


def span_of(x: Tensor) -> Span:
    """Bounds on a tensor of floats."""
    if x.items and all(isinstance(item, float) and isfinite(item) for item in x.items):
        return min(x.items), max(x.items)
    return x.span


def derived(y: Tensor, *inputs: Tensor) -> Tensor:
    """For a tensor that a rule makes and uses itself, or puts in a sequence."""
    y.inputs = inputs
    return y


def is_input(x: Tensor) -> bool:
    if x.items is None:
        recorder().looks += 1
    return x.source == "input"


def check_divisor(x: Tensor) -> None:
    """The caller's own integers are taken to be valid."""
    indices.expect_range(twin(x), 1, None)
    values = twin(x).values
    if values is not None:
        is_positive, is_negative = (
            values.low is not None and values.low >= 1,
            values.high is not None and values.high < 0,
        )
        may_fail_if(
            negate(either(is_positive, is_negative, x.numel() == 0)), "{op} may divide an integer by zero"
        )


@tracks("among", moves=True)
def _among_elements(step: Step, x: TensorType) -> Int:
    """Some of a tensor's elements, wherever they are."""
    _, low, high, *_ = step.element(x)
    return read("opaque", step.result.shape, low, high)


@tracks("rows_below")
def _positions_in(step: Step, shape: Shape, axis: int) -> Int:
    """Places in a tensor of this shape, with their parts along `axis`."""
    others = without_axis(step.result.shape, axis)
    parts = [at(read("opaque", others, 0, size - 1), without_axis(tuple(step.index), axis)) for size in shape]
    return piecewise(step.index[axis], range(len(shape)), parts)
