"""Elements through factories and elementwise ops."""

import operator
from collections.abc import Callable
from typing import Any

from shapesmt.rules.ranges.bounds import nonempty
from shapesmt.rules.ranges.elements import LIMITS, Untracked, element_of, modulo, read, truth, varies
from shapesmt.rules.ranges.table import Step, tracks
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, Int, Term, both, either, floordiv, maximum, minimum, negate, product, select


@tracks("arange")
def arange(step: Step, /, *bounds: Any, **options: Any) -> Int:
    bounds = tuple(bound for bound in bounds if bound is not None)
    named = {name: options[name] for name in ("start", "end", "step") if options.get(name) is not None}
    names = ("end",) if len(bounds) == 1 and "end" not in named else ("start", "end", "step")
    given = dict(zip(names, bounds, strict=False)) | named
    step.of(given["end"])
    return step.of(given.get("start", 0)) + step.index[0] * step.of(given.get("step", 1))


@tracks("zeros zeros_like new_zeros zero")
def zeros(step: Step, *sizes: Any, **options: Any) -> Int:
    return 0


@tracks("ones ones_like new_ones")
def ones(step: Step, *sizes: Any, **options: Any) -> Int:
    return 1


@tracks("full full_like")
def full(step: Step, size: Any, fill_value: Any, **options: Any) -> Int:
    return step.of(fill_value)


@tracks("new_full")
def new_full(step: Step, input: Any, size: Any, fill_value: Any, *rest: Any, **options: Any) -> Int:
    return step.of(fill_value)


@tracks("fill copy", moves=True)
def fill(step: Step, input: Any, value: Any, non_blocking: bool = False) -> Int:
    return step.of(value)


@tracks("scalar_tensor")
def scalar_tensor(step: Step, s: Any, **options: Any) -> Int:
    return step.of(s)


@tracks("to type type_as _to_copy bool byte char short int long half bfloat16 float double", evenly=True)
@tracks("clone contiguous detach alias cpu cuda positive data", evenly=True)
def cast(step: Step, input: TensorType, *rest: Any, **options: Any) -> Int:
    if input.dtype not in LIMITS and step.result.dtype == "bool":
        element = element_of(input)
        step.valid, step.used = element.valid, [element]
        return element.term
    return step.of(input)


@tracks("add")
def add(step: Step, input: Any, other: Any, *, alpha: Any = 1) -> Int:
    a, b = step.promoted(input, other)
    return a + step.of(alpha) * b


@tracks("sub subtract")
def sub(step: Step, input: Any, other: Any, *, alpha: Any = 1) -> Int:
    a, b = step.promoted(input, other)
    return a - step.of(alpha) * b


@tracks("rsub")
def rsub(step: Step, input: Any, other: Any, *, alpha: Any = 1) -> Int:
    return sub(step, other, input, alpha=alpha)


def _divided(step: Step, input: Any, other: Any, *, truncates: bool) -> tuple[Int, Int]:
    """The quotient and the remainder. A divisor of 0 has already failed."""
    x, y = step.promoted(input, other)
    if varies(y) or not nonempty(step.result.shape).proves(y >= 0) or (isinstance(y, int) and not y):
        raise Untracked
    quotient, remainder = floordiv(x, y), modulo(x, y)
    low = step.known[input].low if isinstance(input, TensorType) else x
    if not truncates or nonempty(step.result.shape).proves(low >= 0):
        return quotient, remainder
    return select(x >= 0, quotient, -floordiv(-x, y)), select(x >= 0, remainder, -modulo(-x, y))


@tracks("floor_divide floordiv")
def floor_divide(step: Step, input: Any, other: Any) -> Int:
    return _divided(step, input, other, truncates=False)[0]


@tracks("div divide")
def div(step: Step, input: Any, other: Any, *, rounding_mode: str | None = None) -> Int:
    return _divided(step, input, other, truncates=rounding_mode == "trunc")[0]


@tracks("remainder mod")
def remainder(step: Step, input: Any, other: Any) -> Int:
    return _divided(step, input, other, truncates=False)[1]


@tracks("fmod")
def fmod(step: Step, input: Any, other: Any) -> Int:
    return _divided(step, input, other, truncates=True)[1]


def _exponent(value: Int, most: int) -> int:
    if isinstance(value, Term) or not 0 <= value <= most:
        raise Untracked
    return value


def _pointwise(names: str, function: Callable[..., Int | Bool], count: int = 2) -> None:
    @tracks(names)
    def pointwise(step: Step, *operands: Any) -> Int | Bool:
        if len(operands) != count:
            raise Untracked
        return function(*step.promoted(*operands))


_pointwise("radd", operator.add)
_pointwise("mul multiply rmul", operator.mul)
_pointwise("maximum fmax", maximum)
_pointwise("minimum fmin", minimum)
_pointwise("pow", lambda x, y: product([x] * _exponent(y, 4)))
_pointwise("bitwise_left_shift lshift", lambda x, y: x * 2 ** _exponent(y, 32))
_pointwise("bitwise_right_shift rshift", lambda x, y: x // 2 ** _exponent(y, 32))
_pointwise("neg negative", operator.neg, 1)
_pointwise("abs absolute", lambda x: select(x >= 0, x, -x), 1)
_pointwise("square", lambda x: x * x, 1)
_pointwise("sign sgn", lambda x: minimum(maximum(x, -1), 1), 1)
_pointwise("eq", operator.eq)
_pointwise("ne not_equal", operator.ne)
_pointwise("lt less", operator.lt)
_pointwise("le less_equal", operator.le)
_pointwise("gt greater", operator.gt)
_pointwise("ge greater_equal", operator.ge)
_pointwise("logical_not", lambda x: negate(truth(x)), 1)


def _differ(a: Bool, b: Bool) -> Bool:
    return either(both(a, negate(b)), both(negate(a), b))


def _logic(name: str, join: Callable[[Bool, Bool], Bool]) -> None:
    _pointwise(f"logical_{name}", lambda a, b: join(truth(a), truth(b)))

    @tracks(f"bitwise_{name} {name} r{name}")
    def bitwise(step: Step, input: Any, other: Any) -> Int | Bool:
        a, b = step.promoted(input, other)
        if step.result.dtype == "bool" or (_is_bit(step, input) and _is_bit(step, other)):
            return join(truth(a), truth(b))
        if name != "and" or not isinstance(b, int) or b < 0:
            raise Untracked
        return read("opaque", step.result.shape, 0, b) if b & (b + 1) else modulo(a, b + 1)


def _is_bit(step: Step, x: Any) -> bool:
    low, high = step.known[x][1:3] if isinstance(x, TensorType) else (step.of(x),) * 2
    return both(low >= 0, high <= 1) is True


_logic("and", both)
_logic("or", either)
_logic("xor", _differ)


@tracks("bitwise_not invert")
def bitwise_not(step: Step, input: TensorType) -> Int | Bool:
    return negate(step.holds(input)) if input.dtype == "bool" else -1 - step.of(input)


@tracks("clamp clip")
def clamp(step: Step, input: Any, min: Any = None, max: Any = None) -> Int:
    x, *limits = step.promoted(input, *(limit for limit in (min, max) if limit is not None))
    x = x if min is None else maximum(x, limits[0])
    return x if max is None else minimum(x, limits[-1])


@tracks("clamp_min")
def clamp_min(step: Step, input: Any, min: Any) -> Int:
    return clamp(step, input, min)


@tracks("clamp_max")
def clamp_max(step: Step, input: Any, max: Any) -> Int:
    return clamp(step, input, None, max)


@tracks("relu")
def relu(step: Step, input: Any, inplace: bool = False) -> Int:
    return clamp(step, input, 0)


@tracks("where", moves=True)
def where(step: Step, condition: Any, input: Any, other: Any) -> Int:
    return select(step.holds(condition), *step.promoted(input, other))


@tracks("Tensor.where", moves=True)
def where_method(step: Step, input: Any, condition: Any, other: Any) -> Int:
    return where(step, condition, input, other)


@tracks("masked_fill", moves=True)
def masked_fill(step: Step, input: Any, mask: Any, value: Any) -> Int:
    return select(step.holds(mask), step.of(value), step.of(input))


def _triangle(name: str, sign: int) -> None:
    @tracks(name, moves=True)
    def triangle(step: Step, input: TensorType, diagonal: Int = 0) -> Int:
        row, column = step.index[-2:]
        return select(sign * (column - row - diagonal) >= 0, step.of(input), 0)


_triangle("triu", 1)
_triangle("tril", -1)
