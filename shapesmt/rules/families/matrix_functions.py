"""Inverses, determinants and other functions of matrices."""

import math
from collections.abc import Callable
from typing import Literal

from shapesmt.rules.arguments import at_least, named, needs_dtype, needs_rank
from shapesmt.rules.broadcasting import broadcast
from shapesmt.rules.families.decompositions import Results, status
from shapesmt.rules.layouts import layout_of, result_of
from shapesmt.rules.matrices import (
    LAPACK_DTYPES,
    column_major,
    in_memory_order,
    matrices,
    needs_full_rank,
    row_major,
    square_matrices,
)
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import COMPLEX, DTYPES, INEXACT, INTEGERS, NUMBERS, category, real_of
from shapesmt.spec.tensor import Layout, Shape, TensorType, Values
from shapesmt.spec.tracing import branch, require, unknown_if
from shapesmt.terms import Int, both, either, minimum, product, select

Tolerance = TensorType | Number | None


@rule("linalg.inv")
def inv(A: TensorType) -> TensorType:
    square_matrices(A)
    needs_full_rank(A)
    return column_major(A.shape, A.dtype)


@rule("linalg.inv_ex")
def inv_ex(A: TensorType, *, check_errors: bool = False) -> Results:
    return named("inverse info", inv(A), status(A.shape[:-2]))


@rule()
def inverse(input: TensorType) -> TensorType:
    return inv(input)


@rule()
def cholesky_inverse(input: TensorType, upper: bool = False) -> TensorType:
    return inv(input)


@rule("linalg.tensorinv")
def tensorinv(input: TensorType, ind: int = 2) -> TensorType:
    require(0 < ind <= input.ndim, "{op} cannot split {} after {} axes", input.shape, ind)
    rows, columns = input.shape[:ind], input.shape[ind:]
    require(product(rows) == product(columns), "{op} needs as many elements in {} as in {}", rows, columns)
    needs_dtype(input.dtype, LAPACK_DTYPES)
    needs_full_rank(input, range(input.ndim))
    order = [*range(len(columns), input.ndim), *range(len(columns))]
    return in_memory_order(columns + rows, input.dtype, order)


@rule("linalg.det")
def det(A: TensorType) -> TensorType:
    return result_of([A], square_matrices(A)[0], A.dtype)


@rule("det logdet")
def old_det(input: TensorType) -> TensorType:
    return det(input)


@rule("linalg.slogdet")
def slogdet(A: TensorType) -> Results:
    sign = det(A)
    return named("sign logabsdet", sign, result_of([A], sign.shape, real_of(A.dtype)))


@rule("slogdet")
def old_slogdet(input: TensorType) -> Results:
    return slogdet(input)


@rule("matrix_exp linalg.matrix_exp")
def matrix_exp(input: TensorType) -> TensorType:
    square_matrices(input, INEXACT)
    return result_of([input], input.shape, input.dtype)


@rule("matrix_power linalg.matrix_power")
def matrix_power(input: TensorType, n: Int) -> TensorType:
    square_matrices(input, DTYPES)
    if input.dtype not in LAPACK_DTYPES:
        needs_dtype(input.dtype, LAPACK_DTYPES if branch(n < 0) else NUMBERS if branch(n > 1) else DTYPES)
    if not isinstance(n, int) or n < 0:
        needs_full_rank(input)
    by_rows, by_columns = (
        layout_of(order(input.shape, input.dtype)).strides for order in (row_major, column_major)
    )
    strides = tuple(select(n == -1, a, b) for a, b in zip(by_columns, by_rows, strict=True))
    return TensorType(input.shape, input.dtype, Layout(strides))


def _tolerant_batch(x: TensorType, hermitian: bool, *tolerances: Tolerance) -> Shape:
    """A tensor of tolerances holds one for each matrix, and can add batch axes."""
    batch, m, n = matrices(x)
    require(either(not hermitian, m == n, x.numel() == 0), "{op} needs square matrices, got {}", x.shape)
    tensors = [tolerance for tolerance in tolerances if isinstance(tolerance, TensorType)]
    for tolerance in tensors:
        require(tolerance.dtype not in COMPLEX, "{op} needs real tolerances, got {}", tolerance.dtype)
    if any(tolerance.ndim for tolerance in tensors) and not branch(x.numel() == 0):
        return broadcast(batch, *(tolerance.shape for tolerance in tensors))
    return batch


def _rank(x: TensorType, hermitian: bool, *tolerances: Tolerance) -> TensorType:
    batch = _tolerant_batch(x, hermitian, *tolerances)
    return TensorType(batch, "int64", values=Values(0, minimum(*x.shape[-2:]), attained=False))


def _pseudoinverse(x: TensorType, hermitian: bool, *tolerances: Tolerance) -> TensorType:
    return row_major((*_tolerant_batch(x, hermitian, *tolerances), x.shape[-1], x.shape[-2]), x.dtype)


def _with_tolerances(name: str, function: Callable[..., TensorType], **options: object) -> None:
    """Both tolerances are tensors, or both are floats."""

    @rule(name, **options)
    def floats(
        input: TensorType, *, atol: Number | None = None, rtol: Number | None = None, hermitian: bool = False
    ) -> TensorType:
        return function(input, hermitian)

    @rule(name, **options)
    def tensors(
        input: TensorType,
        *,
        atol: TensorType | None = None,
        rtol: TensorType | None = None,
        hermitian: bool = False,
    ) -> TensorType:
        return function(input, hermitian, atol, rtol)


_with_tolerances("linalg.matrix_rank", _rank)
_with_tolerances("linalg.pinv", _pseudoinverse, rejects_grad=("atol", "rtol"))


@rule("linalg.matrix_rank")
def matrix_rank(input: TensorType, tol: TensorType | Number, hermitian: bool = False) -> TensorType:
    return _rank(input, hermitian, tol)


@rule("linalg.pinv", rejects_grad=("rcond",))
def pinv(input: TensorType, rcond: TensorType | Number, hermitian: bool = False) -> TensorType:
    return _pseudoinverse(input, hermitian, rcond)


@rule()
def pinverse(input: TensorType, rcond: Number = 1e-15) -> TensorType:
    return pinv(input, rcond)


@rule("linalg.cond")
def cond(input: TensorType, p: float | Literal["fro", "nuc"] | None = None) -> TensorType:
    batch, m, n = matrices(input)
    require(p is None or isinstance(p, str) or abs(p) in (1, 2, math.inf), "{op} has no norm {}", p)
    empty = input.numel() == 0
    unknown_if(both(empty, input.requires_grad), "{op} has no rule for an empty input that requires grad")
    if p not in (None, 2, -2):
        require(
            either(m == n, both(empty, not isinstance(p, str))),
            "{op} needs square matrices for this norm, got {}",
            input.shape,
        )
    return row_major(batch, real_of(input.dtype))


def _powers(x: TensorType, count: Int) -> TensorType:
    return result_of([x], (*x.shape, count), x.dtype if category(x.dtype) >= 2 else "int64")


@rule("linalg.vander")
def vander(x: TensorType, *, N: Int | None = None) -> TensorType:
    require(x.dtype in (*INTEGERS, *LAPACK_DTYPES), "{op} does not support {}", x.dtype)
    x = x if x.ndim else TensorType((1,), x.dtype)
    at_least(2, "N", count := x.shape[-1] if N is None else N)
    return _powers(x, count)


@rule("vander")
def old_vander(x: TensorType, N: Int | None = None, increasing: bool = False) -> TensorType:
    needs_rank(x, 1)
    at_least(0, "N", count := x.shape[0] if N is None else N)
    unknown_if(
        both(x.requires_grad, count <= 1), "{op} with one column has no rule for an input that requires grad"
    )
    return _powers(x, count)
