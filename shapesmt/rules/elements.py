"""What is known about the elements that an op reads out of a tensor, or moves to another."""

from shapesmt.rules.masks import is_restricted
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.dtypes import INTEGER_RANGES
from shapesmt.spec.tensor import ANY_VALUES, Shape, TensorType, Values
from shapesmt.spec.tracing import between, may_fail_if, require
from shapesmt.terms import Bool, Int, Term, either, maximum, minimum, negate, same


def some_values(x: TensorType) -> Values | None:
    """The bounds stay, but the elements at them may be gone."""
    return x.values and x.values._replace(attained=False)


def picked_from(x: TensorType, shape: Shape) -> TensorType:
    """A new contiguous tensor that holds elements of `x`."""
    return TensorType(shape, x.dtype, values=some_values(x))


def mixed_values(x: TensorType, source: TensorType | Scalar | complex) -> Values | None:
    """The range of `x`, once some of its elements are replaced from `source`."""
    if isinstance(source, TensorType):
        added = source.values if source.dtype == x.dtype else ANY_VALUES
    elif isinstance(source, bool):
        added = Values(0, 1)
    elif isinstance(source, int | Term) and x.dtype != "uint8":  # where a negative number wraps around
        added = Values(source, source)
    else:
        added = ANY_VALUES
    if x.values is None and added is None:
        return None
    if x.values is None or added is None or x.dtype not in INTEGER_RANGES:
        return ANY_VALUES
    low = None if x.values.low is None or added.low is None else minimum(x.values.low, added.low)
    high = None if x.values.high is None or added.high is None else maximum(x.values.high, added.high)
    return Values(low, high, attained=False)


def is_free(x: TensorType) -> bool:
    """Whether the caller chooses each element at will. A computed range may have holes."""
    return x.values is None and not is_restricted(x)


def bounds_of(x: TensorType) -> tuple[Int, Int]:
    """Bounds on the elements of an integer tensor; at worst, those of its dtype."""
    (low, high, _), (least, most) = x.values or ANY_VALUES, INTEGER_RANGES[x.dtype]
    return least if low is None else low, most if high is None else high


def integer_in(x: TensorType, position: object = ()) -> Int:
    """One element of an integer tensor. An outcome is never negative, so it may take two."""
    low, high = bounds_of(x)
    if same(low, high):
        return low
    above, below = (
        between(
            minimum(maximum(a, 0), maximum(b, 0)), maximum(b, 0), (x, position, sign), is_loose=not is_free(x)
        )
        for sign, a, b in (("+", low, high), ("-", -high, -low))
    )
    return above - below


def count_bounds(x: TensorType, *, unused: Bool = False) -> tuple[Int, Int | None]:
    """Bounds on elements that must not be negative. The caller's own are taken not to be."""
    low, high, attained = x.values or Values(0, None)
    is_valid = either(low is not None and low >= 0, x.numel() == 0, unused)
    if attained and low is not None:
        require(is_valid, "{op} cannot take the negative value {}", low)
    else:
        may_fail_if(negate(is_valid), "the values that {op} is given are computed, and may be negative")
    if high is None and x.dtype != "int64":
        high = INTEGER_RANGES[x.dtype][1]
    low = 0 if low is None else maximum(low, 0)
    return (low, None) if high is None else (minimum(low, maximum(high, 0)), maximum(high, 0))
