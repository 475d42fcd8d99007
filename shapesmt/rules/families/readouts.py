"""Reading a tensor's data as Python numbers."""

from typing import Any

from shapesmt.rules.broadcasting import broadcast
from shapesmt.rules.elements import integer_in, is_free
from shapesmt.rules.masks import count_true
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number, Scalar, compare
from shapesmt.spec.builder import running
from shapesmt.spec.dtypes import FLOATS, INTEGERS
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.spec.tracing import MAX_COUNT, between, require, unknown
from shapesmt.terms import Bool, both, either, product, same
from shapesmt.terms.floats import real


def _element(x: TensorType, position: tuple[int, ...] = ()) -> Scalar:
    """The element at this position, or the only one."""
    position = () if same(x.numel(), 1) else position
    if x.dtype in INTEGERS:
        return integer_in(x, position)
    if x.dtype == "bool":
        return (between(0, 1, (x, position), is_loose=not is_free(x)) if position else count_true(x)) >= 1
    if x.dtype not in FLOATS:
        unknown(f"{{op}} has no rule for {x.dtype}")
    # Every finite double is such a ratio, but the dtype does not hold every ratio.
    above, below, divisor = (between(0, None, (x, position, part), is_loose=True) for part in "+-/")
    return real("/", above - below, divisor + 1)


def _needs_one_element(x: TensorType) -> None:
    require(x.numel() == 1, "{op} needs a tensor of one element, got {}", x.shape)


@rule("Tensor.item")
def item(input: TensorType) -> Scalar:
    _needs_one_element(input)
    return _element(input)


@rule("aten._local_scalar_dense")
def first_element(input: TensorType) -> Scalar:
    require(input.numel() >= 1, "{op} cannot read an empty tensor")
    return _element(input, (0,) * input.ndim)


@rule("Tensor.tolist")
def tolist(input: TensorType) -> Any:
    sizes = [size for size in input.shape if isinstance(size, int)]
    if len(sizes) < input.ndim or (product(max(size, 1) for size in sizes) > MAX_COUNT) is True:
        unknown(f"{{op}} has a rule only for constant shapes of at most {MAX_COUNT} elements")

    def nested(position: tuple[int, ...]) -> Any:
        if len(position) == len(sizes):
            return _element(input, position)
        return tuple(nested((*position, i)) for i in range(sizes[len(position)]))

    return nested(())


@rule()
def is_nonzero(input: TensorType) -> Bool:
    _needs_one_element(input)
    return integer_in(input) != 0 if input.dtype in INTEGERS else count_true(input) >= 1


def _may_agree(a: TensorType, b: TensorType, *, is_loose: bool = False) -> Bool:
    are_unrelated = is_free(a) and is_free(b) and b not in running.get().provenance.sharers(a)
    return between(0, 1, is_loose=is_loose or not are_unrelated) == 1


@rule()
def equal(input: TensorType, other: TensorType) -> Bool:
    return both(equal_shapes(input.shape, other.shape), either(input.numel() == 0, _may_agree(input, other)))


@rule()
def allclose(
    input: TensorType, other: TensorType, rtol: Number = 1e-05, atol: Number = 1e-08, equal_nan: bool = False
) -> Bool:
    require(input.dtype == other.dtype, "{op} needs one dtype, got {} and {}", input.dtype, other.dtype)
    require(both(compare(">=", rtol, 0), compare(">=", atol, 0)), "{op} needs tolerances of at least 0")
    is_empty = product(broadcast(input.shape, other.shape)) == 0
    # A wide tolerance may cover all that an integer dtype holds.
    return either(is_empty, _may_agree(input, other, is_loose=input.dtype not in FLOATS))
