"""Random numbers."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from shapesmt.rules.arguments import Ints, at_least, needs_dtype, needs_rank, storable
from shapesmt.rules.broadcasting import broadcast, broadcast_into
from shapesmt.rules.families.factories import empty, empty_like
from shapesmt.rules.formats import MemoryFormat
from shapesmt.rules.mutation import always, written
from shapesmt.rules.registry import rule
from shapesmt.spec import dtypes
from shapesmt.spec.arithmetic import Number, compare
from shapesmt.spec.dtypes import FLOATS, INEXACT, INTEGER_RANGES, LARGEST_FLOATS, REALS
from shapesmt.spec.tensor import TensorType, Values
from shapesmt.spec.tracing import may_fail_if, require, unknown_if
from shapesmt.terms import Int, both, either, negate, within

_COUNTABLE = ("bool", *REALS)
_new = {"is_random": True, "is_factory": True}
_in_place = {"is_random": True, "is_view": always}


def _drawn(x: TensorType, allowed: Collection[str]) -> TensorType:
    if x.dtype not in allowed:
        may_fail_if(x.numel() == 0, "{op} may not check the dtype of an empty tensor")
        require(x.numel() == 0, "{op} does not support {}", x.dtype)
    return TensorType(x.shape, x.dtype, x.layout)


def _needs(value: Number, relation: str, limit: int, name: str) -> None:
    require(compare(relation, value, limit), "{op} needs {} {} {}, got {}", name, relation, limit, value)


@rule("rand randn", **_new)
def rand(*size: Ints, dtype: str | None = None) -> TensorType:
    return _drawn(empty(*size, dtype=dtype), INEXACT)


@rule("rand_like randn_like", **_new)
def rand_like(
    input: TensorType, *, dtype: str | None = None, memory_format: MemoryFormat = None
) -> TensorType:
    return _drawn(empty_like(input, dtype=dtype, memory_format=memory_format), INEXACT)


def _integers(x: TensorType, low: Int, high: Int | None) -> TensorType:
    result = _drawn(x, _COUNTABLE)
    if high is not None:
        require(low < high, "{op} needs low to be less than high, got {} and {}", low, high)
    for end in (low,) if high is None else (low, high - 1):
        if x.dtype in ("bool", "uint8"):
            fits = within(end, 0, 1 if x.dtype == "bool" else 255)
            require(fits, "{op} cannot store {} in {}", end, x.dtype)
        else:
            storable(end, x.dtype)
    if x.dtype in dtypes.HALVES:
        exact = 2048 if x.dtype == "float16" else 256
        may_fail_if(either(low >= exact, high is not None and high <= -exact), "{op} rounds its bounds")
    if high is None or x.dtype not in INTEGER_RANGES:
        return result
    return replace(result, values=Values(low, high - 1))


@rule("randint", **_new)
def randint_below(high: Int, size: Sequence[Int], *, dtype: str | None = None) -> TensorType:
    return randint(0, high, size, dtype=dtype)


@rule(**_new)
def randint(low: Int, high: Int, size: Sequence[Int], *, dtype: str | None = None) -> TensorType:
    return _integers(empty(size, dtype=dtype or "int64"), low, high)


@rule("randint_like", **_new)
def randint_like_below(
    input: TensorType, high: Int, *, dtype: str | None = None, memory_format: MemoryFormat = None
) -> TensorType:
    return randint_like(input, 0, high, dtype=dtype, memory_format=memory_format)


@rule(**_new)
def randint_like(
    input: TensorType, low: Int, high: Int, *, dtype: str | None = None, memory_format: MemoryFormat = None
) -> TensorType:
    return _integers(empty_like(input, dtype=dtype, memory_format=memory_format), low, high)


@rule(**_new)
def randperm(n: Int, *, dtype: str | None = None) -> TensorType:
    result = empty(n, dtype=dtype or "int64")
    needs_dtype(result.dtype, REALS)
    if result.dtype in INTEGER_RANGES:
        storable(n - 1, result.dtype)
        return replace(result, values=Values(0, n - 1))
    digits = {"float16": 11, "float32": 24}.get(result.dtype)
    require(not digits or n <= 2**digits + 1, "{op} cannot count to {} in {}", n, result.dtype)
    return result


@rule(is_random=True)
def normal(mean: TensorType, std: TensorType | Number = 1.0) -> TensorType:
    shape = mean.shape
    if isinstance(std, TensorType):
        is_complex = std.dtype in dtypes.COMPLEX
        unknown_if(is_complex and not std.ndim, "{op} may read a 0-dim complex std as a number")
        require(not is_complex, "{op} cannot take a complex std")
        shape = broadcast(shape, std.shape)
    else:
        _needs(std, ">=", 0, "std")
    return _drawn(TensorType(shape, mean.dtype), INEXACT)


@rule("normal", is_random=True)
def normal_around(mean: Number, std: TensorType) -> TensorType:
    return _drawn(TensorType(std.shape, std.dtype), FLOATS)


@rule("normal", **_new)
def new_normal(
    mean: Number, std: Number, size: Sequence[Int], *, dtype: str | None = None, layout: str | None = None
) -> TensorType:
    unknown_if(layout not in (None, "strided"), "{op} has a rule only for the strided layout")
    _needs(std, ">=", 0, "std")
    return rand(size, dtype=dtype)


def _coins(x: TensorType, p: Number) -> TensorType:
    _needs(p, ">=", 0, "p")
    _needs(p, "<=", 1, "p")
    return _integers(x, 0, 2)


@rule("bernoulli poisson", is_random=True)
def at_rates(input: TensorType) -> TensorType:
    return _drawn(TensorType(input.shape, input.dtype), FLOATS)


@rule(is_random=True)
def bernoulli(input: TensorType, p: Number) -> TensorType:
    return _coins(TensorType(input.shape, input.dtype), p)


@rule(is_random=True)
def multinomial(input: TensorType, num_samples: Int, replacement: bool = False) -> TensorType:
    needs_rank(input, 1, 2)
    needs_dtype(input.dtype, FLOATS)
    at_least(1, "num_samples", num_samples)
    *batch, classes = input.shape
    too_many = "{op} cannot draw {} of {} classes without replacement"
    require(replacement or num_samples <= classes, too_many, num_samples, classes)
    require(either(classes >= 1, *(size == 0 for size in batch)), "{op} needs at least one class")
    require(classes <= 2**24, "{op} takes at most 2**24 classes, got {}", classes)
    return TensorType((*batch, num_samples), "int64", values=Values(0, classes - 1))


@rule("Tensor.uniform_", **_in_place)
def uniform_(input: TensorType, start: Number = 0, /, to: Number = 1) -> TensorType:
    is_skipped = input.dtype in dtypes.COMPLEX and input.numel() == 0
    unknown_if(is_skipped, "{op} does not check its bounds for an empty complex tensor")
    require(compare("<=", start, to), "{op} needs its bounds in order, got {} and {}", start, to)
    result = _drawn(input, INEXACT)
    if largest := LARGEST_FLOATS.get(dtypes.real_of(input.dtype)):
        storable(start, input.dtype)
        storable(to, input.dtype)
        if isinstance(start, int | float) and isinstance(to, int | float):
            require(to - start <= largest, "{op} cannot span {} to {} in {}", start, to, input.dtype)
        elif input.dtype == "float16":
            is_narrow = both(compare(">=", start, -(2**14)), compare("<=", to, 2**14))
            may_fail_if(negate(is_narrow), "the range of {op} may overflow float16")
    return written(input, result)


@rule("Tensor.normal_", **_in_place)
def normal_(input: TensorType, mean: Number = 0, std: Number = 1) -> TensorType:
    _needs(std, ">=", 0, "std")
    return written(input, _drawn(input, INEXACT))


@rule("Tensor.log_normal_", **_in_place)
def log_normal_(input: TensorType, mean: Number = 1, std: Number = 2) -> TensorType:
    _needs(std, ">", 0, "std")
    return written(input, _drawn(input, FLOATS))


@rule("Tensor.cauchy_", **_in_place)
def cauchy_(input: TensorType, median: Number = 0, sigma: Number = 1) -> TensorType:
    _needs(sigma, ">", 0, "sigma")
    return written(input, _drawn(input, FLOATS))


@rule("Tensor.exponential_", **_in_place)
def exponential_(input: TensorType, lambd: Number = 1) -> TensorType:
    _needs(lambd, ">", 0, "lambd")
    return written(input, _drawn(input, FLOATS))


@rule("Tensor.geometric_", **_in_place)
def geometric_(input: TensorType, p: Number) -> TensorType:
    _needs(p, ">", 0, "p")
    _needs(p, "<", 1, "p")
    return written(input, _drawn(input, REALS))


@rule("Tensor.bernoulli_", on_host=("p",), **_in_place)
def bernoulli_(input: TensorType, p: TensorType | Number = 0.5) -> TensorType:
    if isinstance(p, TensorType):
        needs_dtype(p.dtype, FLOATS)
        unknown_if(p.requires_grad and input.dtype not in FLOATS, "{op} may make integers require grad")
        unknown_if(input.numel() == 0, "{op} does not check the shape of p for an empty tensor")
        broadcast_into(p.shape, input.shape, "p")
    return written(input, _coins(input, 0 if isinstance(p, TensorType) else p))


@rule("Tensor.random_", **_in_place)
def random_any(input: TensorType) -> TensorType:
    return random_(input, 0, None)


@rule("Tensor.random_", **_in_place)
def random_below(input: TensorType, to: Int) -> TensorType:
    return random_(input, 0, to)


@rule("Tensor.random_", **_in_place)
def random_(input: TensorType, start: Int, /, to: Int | None) -> TensorType:
    return written(input, _integers(input, start, to))
