"""Elementwise functions of one tensor."""

from collections.abc import Collection

from shapesmt.rules.arguments import named, needs_dtype
from shapesmt.rules.families.pointwise import BITS, ORDERED, Result, computable, elementwise, like
from shapesmt.rules.mutation import always, in_place, written
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import COMPLEX, DEFAULT, DTYPES, FLOATS, INEXACT, NUMBERS, REALS, real_of
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require


def unary(names: str, accepts: Collection[str], result: Result, *, detached: bool = False) -> None:
    @rule(names, detached=detached)
    def function(input: TensorType) -> TensorType:
        return elementwise(input, accepts=accepts, result=result)


_WITH_IN_PLACE: list[tuple[str, Collection[str], Result]] = [
    ("sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh", DTYPES, "float"),
    ("arcsin arccos arctan arcsinh arccosh arctanh", DTYPES, "float"),
    ("exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sigmoid sinc", DTYPES, "float"),
    ("erf erfc erfinv lgamma digamma i0", ORDERED, "float"),
    ("neg negative", NUMBERS, "same"),
    ("floor ceil trunc fix", REALS, "same"),
    ("frac", FLOATS, "same"),
    ("sign", ORDERED, "same"),
    ("sgn", DTYPES, "same"),
    ("bitwise_not", BITS, "same"),
]
for _row in _WITH_IN_PLACE:
    unary(*_row)
    in_place(_row[0])
unary("isnan logical_not", DTYPES, "bool")
unary("signbit isposinf isneginf", ORDERED, "bool")


@rule("isinf isfinite isreal")
def classify(input: TensorType) -> TensorType:
    return like(input, "bool")


@rule(keeps="all")
def positive(input: TensorType) -> TensorType:
    require(input.dtype != "bool", "{op} does not support bool")
    return input


@rule("abs absolute")
def absolute(input: TensorType) -> TensorType:
    if input.dtype in COMPLEX:
        return like(input, real_of(input.dtype))
    return elementwise(input, accepts=REALS)


@rule("Tensor.abs_ Tensor.absolute_")
def absolute_in_place(input: TensorType) -> TensorType:
    return written(input, elementwise(input, accepts=REALS))


@rule()
def square(input: TensorType) -> TensorType:
    return elementwise(input, 2)


@rule("round")
def rounded(input: TensorType) -> TensorType:
    return elementwise(input, accepts=REALS)


@rule("round")
def rounded_to(input: TensorType, *, decimals: int) -> TensorType:
    return elementwise(input, accepts=FLOATS)


@rule("deg2rad rad2deg")
def convert_angle(input: TensorType) -> TensorType:
    needs_dtype(input.dtype, ORDERED)
    return like(input, input.dtype if input.dtype in INEXACT else DEFAULT)


@rule("logit special.logit")
def logit(input: TensorType, eps: float | None = None) -> TensorType:
    result = elementwise(input, accepts=ORDERED, result="float")
    computable(result.dtype, eps or 0)
    return result


@rule()
def nan_to_num(
    input: TensorType, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> TensorType:
    return like(input)


@rule()
def frexp(input: TensorType) -> tuple[TensorType, ...]:
    needs_dtype(input.dtype, FLOATS)
    return named("mantissa exponent", like(input), like(input, "int32"))


@rule("Tensor.nan_to_num_", is_view=always)
def nan_to_num_in_place(
    input: TensorType, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> TensorType:
    """Integers are left as they are, so an expanded tensor of them passes."""
    return written(input, like(input), allows_overlap=input.dtype not in INEXACT)


in_place("square round deg2rad rad2deg logit")
