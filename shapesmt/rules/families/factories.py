"""New tensors."""

from collections.abc import Sequence
from dataclasses import replace

from shapesmt.rules.arguments import Ints, at_least, spread, storable
from shapesmt.rules.broadcasting import result_dtype
from shapesmt.rules.formats import MemoryFormat, layout_in
from shapesmt.rules.layouts import packed_in_order, pointwise_result
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.dtypes import DEFAULT, HALVES, INTEGER_RANGES, QUANTIZED, category, dtype_named, promote
from shapesmt.spec.tensor import Layout, TensorType, Values
from shapesmt.spec.tracing import may_fail_if, require, unknown
from shapesmt.terms import Bool, Int, Term, either, product

Constant = Scalar | complex
Fill = Constant | TensorType


def _plain_dtype(dtype: str) -> str:
    if (dtype := dtype_named(dtype)) in QUANTIZED:
        unknown(f"{{op}} has no rule for {dtype}")
    return dtype


@rule(is_random=True, is_factory=True, rare=True)
def empty(*size: Ints, dtype: str | None = None, memory_format: MemoryFormat = None) -> TensorType:
    shape = spread(size)
    at_least(0, "each size", *shape)
    return TensorType(shape, _plain_dtype(dtype or DEFAULT), layout_in(shape, memory_format))


@rule(is_random=True, is_factory=True, rare=True)
def empty_like(
    input: TensorType, *, dtype: str | None = None, memory_format: MemoryFormat = None
) -> TensorType:
    if memory_format in (None, "preserve_format"):
        return pointwise_result([input], input.shape, _plain_dtype(dtype or input.dtype), "copy")
    return empty(input.shape, dtype=dtype or input.dtype, memory_format=memory_format)


@rule("Tensor.new_empty", is_random=True, is_factory=True, rare=True)
def new_empty(input: TensorType, *size: Ints, dtype: str | None = None) -> TensorType:
    return empty(*size, dtype=dtype or input.dtype)


@rule(is_random=True, is_factory=True, rare=True)
def empty_strided(size: Sequence[Int], stride: Sequence[Int], *, dtype: str | None = None) -> TensorType:
    require(len(size) == len(stride), "{op} needs a stride for each size, got {} and {}", stride, size)
    result = empty(size, dtype=dtype)
    for length, step in zip(size, stride, strict=True):
        is_valid = either(step >= 0, length == 1, product(size) == 0)
        require(is_valid, "{op} cannot take the negative stride {}", step)
    return replace(result, layout=Layout(tuple(stride)))


@rule("Tensor.new_empty_strided", is_random=True, is_factory=True, rare=True)
def new_empty_strided(
    input: TensorType, size: Sequence[Int], stride: Sequence[Int], *, dtype: str | None = None
) -> TensorType:
    return empty_strided(size, stride, dtype=dtype or input.dtype)


@rule(is_random=True, is_factory=True, rare=True)
def empty_permuted(
    size: Sequence[Int], physical_layout: Sequence[int], *, dtype: str | None = None
) -> TensorType:
    is_order = sorted(physical_layout) == list(range(len(size)))
    require(is_order, "{op} needs each axis of {} once, got {}", size, physical_layout)
    return replace(empty(size, dtype=dtype), layout=packed_in_order(size, physical_layout[::-1]))


def needs_fill_value(value: Constant, dtype: str, count: Int, *, unless: Bool = False) -> None:
    """A single 16-bit float is filled by way of a double, so it may overflow."""
    if dtype in HALVES:
        storable(value, "float64", unless=unless)
        unless = either(unless, count == 1)
    storable(value, dtype, unless=unless)


def _holding(x: TensorType, value: Constant) -> TensorType:
    is_exact = x.dtype in INTEGER_RANGES and (x.dtype != "uint8" or (isinstance(value, int) and value >= 0))
    if is_exact and isinstance(value, int | Term):
        return replace(x, values=Values(value + 0, value + 0))
    return x


def _filled(x: TensorType, value: Fill) -> TensorType:
    if isinstance(value, TensorType):
        is_number = not value.ndim and not value.requires_grad
        require(is_number, "{op} takes a tensor as its value only if it is 0-dim and does not require grad")
        may_fail_if(promote(value.dtype, x.dtype) != x.dtype, "the value of {op} may overflow its dtype")
        may_fail_if(
            category(value.dtype) == 1 and x.dtype == "float16", "the value of {op} may overflow float16"
        )
        return x
    needs_fill_value(value, x.dtype, x.numel())
    return _holding(x, value)


@rule(is_factory=True, unread=("fill_value",))
def full(size: Sequence[Int], fill_value: Fill, *, dtype: str | None = None) -> TensorType:
    number = (
        (False, 0, 0.0, 0j)[category(fill_value.dtype)] if isinstance(fill_value, TensorType) else fill_value
    )
    return _filled(empty(size, dtype=dtype or result_dtype([number])), fill_value)


@rule(is_factory=True, unread=("fill_value",))
def full_like(
    input: TensorType, fill_value: Fill, *, dtype: str | None = None, memory_format: MemoryFormat = None
) -> TensorType:
    return _filled(empty_like(input, dtype=dtype, memory_format=memory_format), fill_value)


@rule("Tensor.new_full", is_factory=True, unread=("fill_value",))
def new_full(
    input: TensorType, size: Sequence[Int], fill_value: Fill, *, dtype: str | None = None
) -> TensorType:
    return full(size, fill_value, dtype=dtype or input.dtype)


@rule(is_factory=True)
def scalar_tensor(s: Constant, *, dtype: str | None = None) -> TensorType:
    return full((), s, dtype=dtype or DEFAULT)


def _constants(name: str, value: int) -> None:
    @rule(name, is_factory=True, rare=True)
    def constant(*size: Ints, dtype: str | None = None) -> TensorType:
        return _holding(empty(*size, dtype=dtype), value)

    @rule(f"{name}_like", is_factory=True, rare=True)
    def constant_like(
        input: TensorType, *, dtype: str | None = None, memory_format: MemoryFormat = None
    ) -> TensorType:
        return _holding(empty_like(input, dtype=dtype, memory_format=memory_format), value)

    @rule(f"Tensor.new_{name}", is_factory=True, rare=True)
    def new_constant(input: TensorType, *size: Ints, dtype: str | None = None) -> TensorType:
        return constant(*size, dtype=dtype or input.dtype)


_constants("zeros", 0)
_constants("ones", 1)


@rule("eye", is_factory=True)
def square_eye(n: Int, *, dtype: str | None = None) -> TensorType:
    return eye(n, n, dtype=dtype)


@rule(is_factory=True)
def eye(n: Int, m: Int, *, dtype: str | None = None) -> TensorType:
    result = empty(n, m, dtype=dtype)
    return replace(result, values=Values(0, 1, attained=False)) if result.dtype in INTEGER_RANGES else result
