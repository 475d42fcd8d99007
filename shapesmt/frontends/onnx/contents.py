"""What a tensor holds, for the few rules that need to know: indices, masks, and sizes that come from data."""

import itertools
from dataclasses import replace
from functools import reduce
from math import isfinite, prod
from typing import Any

from shapesmt.frontends.onnx import floats
from shapesmt.frontends.onnx.constants import array_of
from shapesmt.frontends.onnx.recorder import recorder
from shapesmt.frontends.onnx.sources import absence
from shapesmt.frontends.onnx.twins import cast_integers, twin
from shapesmt.frontends.onnx.values import Holds, Span, Tensor, derived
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
    varies,
)
from shapesmt.rules.ranges.moves import piecewise
from shapesmt.rules.ranges.table import Step, described, tracks
from shapesmt.spec.provenance import Freedom
from shapesmt.spec.tensor import Shape, TensorType, Values
from shapesmt.spec.tracing import may_fail_if, require, simplified, unknown
from shapesmt.terms import Bool, Int, Node, both, either, maximum, minimum, negate, same, select, within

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


def elements(x: Tensor, name: str) -> tuple[Any, ...]:
    """Each element. An integer that the data decides becomes an outcome, and such a float is None."""
    if x.items is not None:
        return x.items
    recorder().looks += 1
    if missing := absence(x):
        unknown(f"a shape depends on the {name} of {{op}}, but {missing}")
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
    if x.dtype in floats.PRECISION and (origin := cast_integers(x)):
        values = (select(n, 1, 0) if origin.dtype == "bool" else n for n in elements(origin, name))
        return tuple(floats.of_integer(value, x.dtype) for value in values)
    return (None,) * count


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
    """The parts of a Concat are checked apart, so that the caller's own stay valid beside computed ones."""
    parts, seen = [x], {x}
    for part in parts:
        if part.items is None and part.op == "Concat":
            recorder().looks += 1
            parts += [y for y in dict.fromkeys(part.inputs) if isinstance(y, Tensor) and y not in seen]
            seen.update(y for y in part.inputs if isinstance(y, Tensor))
        else:
            _check_part(part, size, wraps=wraps, unused=unused)


def _check_part(x: Tensor, size: Int, *, wraps: bool, unused: Bool) -> None:
    if x.items is not None:
        numbers = [item for item in x.items if type(item) is int]
        extremes = (max(numbers), min(numbers)) if numbers else ()
        for item in (*extremes, *(item for item in x.items if type(item) is not int)):
            fits = either(within(item, -size if wraps else 0, size - 1), unused)
            require(fits, "{op} looks up index {} in an axis of size {}", item, size)
    elif missing := absence(x):
        may_fail_if(True, f"the indices of {{op}} cannot be checked: {missing}")
    else:
        indices.check_indices(twin(x), size, wraps=wraps, unused=unused)


def check_lengths(x: Tensor, least: Int, most: Int, name: str) -> None:
    """Like `check_indices`, for integers that are not positions on an axis."""
    if x.items is None:
        indices.check_range(twin(x), least, most, name)
    for item in x.items or ():
        require(within(item, least, most), "{op} needs {} from {} to {}, got {}", name, least, most, item)


def is_input(x: Tensor) -> bool:
    if x.items is None:
        recorder().looks += 1
    return x.source == "input"


def check_divisor(x: Tensor) -> None:
    """The caller's own integers are taken to be valid."""
    indices.expect_range(y := twin(x), 1, None)
    if y.values is None:
        return
    element, is_empty = element_of(y), x.numel() == 0
    for end in element.seen or ():
        require(
            simplified(either(end != 0, is_empty, negate(element.valid))), "{op} divides an integer by zero"
        )
    has_one_sign = both(element.valid, either(element.low >= 1, element.high < 0))
    may_fail_if(negate(simplified(either(has_one_sign, is_empty))), "{op} may divide an integer by zero")


@tracks("among", moves=True)
def _among_elements(step: Step, *xs: TensorType) -> Int:
    """Some of these tensors' elements, wherever they are."""
    lows, highs = zip(*(step.element(x)[1:3] for x in xs), strict=True)
    return read("fixed", step.result.shape, reduce(minimum, lows), reduce(maximum, highs))


@tracks("rows_below")
def _positions_in(step: Step, shape: Shape, axis: int, *, is_free: bool = False) -> Int:
    """Places in a tensor of this shape, with their parts along `axis`. If `is_free`, any place can occur."""
    others = without_axis(step.result.shape, axis)
    index = without_axis(tuple(step.index), axis)
    freedom: Freedom = "anywhere" if is_free else "fixed"
    parts = [at(read(freedom, others, 0, size - 1), index) for size in shape]
    return piecewise(step.index[axis], range(len(shape)), parts)
