"""Matrix products added to a tensor."""

from collections.abc import Callable
from dataclasses import replace

from shapesmt.rules.arguments import same_dtype, storable
from shapesmt.rules.broadcasting import broadcast_into
from shapesmt.rules.families.products import bmm, mm, mv, outer
from shapesmt.rules.layouts import result_of
from shapesmt.rules.matrices import is_nested
from shapesmt.rules.mutation import always, in_place, written
from shapesmt.rules.registry import METHOD, rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.builder import running
from shapesmt.spec.dtypes import COMPLEX, FLOATS, category, promote
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.spec.tracing import may_fail_if, require, unknown, unknown_if
from shapesmt.terms import Real, any_of, both, negate

Factor = Number | bool | complex
Added = Callable[..., TensorType]


def _factors_by_position(
    first: TensorType | Factor,
    second: TensorType | Factor,
    third: TensorType | Factor,
    a: TensorType,
    /,
    *b: TensorType,
) -> TensorType:
    unknown("{op} has a rule only for `beta` and `alpha` as keywords")


def _with_old_spellings(function: Added) -> Added:
    """torch still takes the factors by position, as in `distances.addmm_(1, -2, x, y)`."""
    name = function.__name__
    rule(name, METHOD + name)(function)

    @rule(METHOD + name)
    def scaling_both(
        input: TensorType, beta: Factor, alpha: Factor, a: TensorType, b: TensorType, /
    ) -> TensorType:
        return function(input, a, b, beta=beta, alpha=alpha)

    @rule(METHOD + name)
    def scaling_input(input: TensorType, beta: Factor, a: TensorType, b: TensorType, /) -> TensorType:
        return function(input, a, b, beta=beta)

    rule(name)(_factors_by_position)
    return function


def _check_factors(dtype: str, *factors: Factor) -> None:
    for factor in factors:
        is_small = isinstance(factor, int) and 0 <= factor < 128
        if not (is_small or dtype in COMPLEX or (dtype in FLOATS and not isinstance(factor, complex))):
            is_empty = any_of(x.numel() == 0 for x in running.get().arguments)
            unknown_if(is_empty, "{op} has no rule for such a factor with an empty tensor")
            storable(factor, dtype)


def _added(input: TensorType, product: TensorType, *factors: Factor) -> TensorType:
    same_dtype(input, product)
    broadcast_into(input.shape, product.shape, "the input")
    _check_factors(input.dtype, *factors)
    return replace(product, layout=None)


@_with_old_spellings
def addmm(
    input: TensorType, mat1: TensorType, mat2: TensorType, *, beta: Factor = 1, alpha: Factor = 1
) -> TensorType:
    return _added(input, mm(mat1, mat2), beta, alpha)


@_with_old_spellings
def addmv(
    input: TensorType, mat: TensorType, vec: TensorType, *, beta: Factor = 1, alpha: Factor = 1
) -> TensorType:
    product = mv(mat, vec)
    unknown_if(
        both(mat.numel() == 0, input.ndim == 0 or input.shape[0] != mat.shape[0]),
        "{op} may not broadcast its input if the matrix is empty",
    )
    return _added(input, product, beta, alpha)


@_with_old_spellings
def baddbmm(
    input: TensorType, batch1: TensorType, batch2: TensorType, *, beta: Factor = 1, alpha: Factor = 1
) -> TensorType:
    return _added(input, bmm(batch1, batch2), beta, alpha)


@_with_old_spellings
def addbmm(
    input: TensorType, batch1: TensorType, batch2: TensorType, *, beta: Factor = 1, alpha: Factor = 1
) -> TensorType:
    products = bmm(batch1, batch2)
    return _added(input, TensorType(products.shape[1:], products.dtype), beta, alpha)


@_with_old_spellings
def addr(
    input: TensorType, vec1: TensorType, vec2: TensorType, *, beta: Factor = 1, alpha: Factor = 1
) -> TensorType:
    product = outer(vec1, vec2)
    broadcast_into(input.shape, product.shape, "the input")
    dtype = promote(input.dtype, product.dtype)
    for factor in (beta, alpha):
        is_inexact = isinstance(factor, float | Real | complex)
        fits = dtype == "bool" if isinstance(factor, bool) else category(dtype) >= 2 or not is_inexact
        require(fits, "{op} cannot scale {} by a factor of this type", dtype)
    _check_factors(dtype, beta, alpha)
    return result_of([input, product], product.shape, dtype)


in_place("addmm baddbmm addr")


@rule("Tensor.addmv_", is_view=always)
def addmv_in_place(
    input: TensorType, mat: TensorType, vec: TensorType, *, beta: Factor = 1, alpha: Factor = 1
) -> TensorType:
    result = addmv(input, mat, vec, beta=beta, alpha=alpha)
    may_fail_if(negate(is_nested(input, range(input.ndim))), "{op} may reject an expanded input")
    return written(input, result, allows_overlap=True)


@rule("Tensor.addbmm_", is_view=always)
def addbmm_in_place(
    input: TensorType, batch1: TensorType, batch2: TensorType, *, beta: Factor = 1, alpha: Factor = 1
) -> TensorType:
    result = addbmm(input, batch1, batch2, beta=beta, alpha=alpha)
    unknown_if(negate(equal_shapes(input.shape, result.shape)), "{op} resizes an input that it broadcasts")
    return written(input, result)


rule("Tensor.addmv_ Tensor.addbmm_")(_factors_by_position)
