"""Linear systems."""

from collections.abc import Sequence
from dataclasses import replace

from shapesmt.rules.arguments import axes, named, needs_dtype, same_dtype
from shapesmt.rules.broadcasting import broadcast
from shapesmt.rules.families.decompositions import Results, check_pivots, status
from shapesmt.rules.layouts import layout_of, opaque
from shapesmt.rules.matrices import (
    LAPACK_DTYPES,
    column_major,
    matrices,
    needs_full_rank,
    row_major,
    square_matrices,
)
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.devices import CPU
from shapesmt.spec.dtypes import category, real_of
from shapesmt.spec.tensor import Layout, Shape, TensorType, Values, equal_shapes
from shapesmt.spec.tracing import between, branch, require, unknown, unknown_if
from shapesmt.terms import both, either, maximum, minimum, product, same

_MISMATCH = "{op} cannot solve {} for a right-hand side of shape {}"


def _solution_shape(a: TensorType, b: Shape, *, left: bool = True) -> Shape:
    """Of X in AX = B, or else in XA = B."""
    batch, n = square_matrices(a)
    require(len(b) >= 2 and b[-2 if left else -1] == n, _MISMATCH, a.shape, b)
    return broadcast(batch, b[:-2]) + b[-2:]


def _solution(a: TensorType, b: TensorType, *, left: bool = True) -> TensorType:
    shape = _solution_shape(a, b.shape, left=left)
    same_dtype(a, b)
    return (column_major if left else row_major)(shape, a.dtype)


def _holds_vectors(a: TensorType, b: TensorType) -> bool:
    return b.ndim == 1 or branch(equal_shapes(a.shape[:-1], b.shape))


@rule("linalg.solve")
def solve(A: TensorType, B: TensorType, *, left: bool = True) -> TensorType:
    needs_full_rank(A)
    if not _holds_vectors(A, B):
        return _solution(A, B, left=left)
    require(left, "{op} needs left=True for the vectors {}", B.shape)
    shape = _solution(A, TensorType((*B.shape, 1), B.dtype)).shape[:-1]
    return column_major(shape, A.dtype)


@rule("linalg.solve_ex")
def solve_ex(A: TensorType, B: TensorType, *, left: bool = True, check_errors: bool = False) -> Results:
    return named("result info", solve(A, B, left=left), status(A.shape[:-2]))


@rule("linalg.solve_triangular")
def solve_triangular(
    input: TensorType, B: TensorType, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> TensorType:
    return opaque(_solution_shape(input, B.shape, left=left), input.dtype)


@rule()
def triangular_solve(
    input: TensorType, A: TensorType, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Results:
    unknown_if(input.dtype != A.dtype, "{op} has a rule only for one dtype")
    solution = _solution(A, input)
    coefficients = column_major(solution.shape[:-2] + A.shape[-2:], A.dtype)
    return named("solution cloned_coefficient", solution, coefficients)


@rule()
def cholesky_solve(input: TensorType, input2: TensorType, upper: bool = False) -> TensorType:
    return _solution(input2, input)


@rule("linalg.lu_solve")
def lu_solve(
    LU: TensorType, pivots: TensorType, B: TensorType, *, left: bool = True, adjoint: bool = False
) -> TensorType:
    solution = _solution(LU, B, left=left)
    check_pivots(pivots, LU.shape[:-1], LU.shape[-1])
    return solution


@rule("lu_solve")
def old_lu_solve(input: TensorType, LU_data: TensorType, LU_pivots: TensorType) -> TensorType:
    return lu_solve(LU_data, LU_pivots, input)


@rule("linalg.ldl_solve")
def ldl_solve(LD: TensorType, pivots: TensorType, B: TensorType, *, hermitian: bool = False) -> TensorType:
    solution = _solution(LD, B)
    is_stretched = LD.ndim > 2 and product(LD.shape[:-2]) != product(solution.shape[:-2])
    unknown_if(is_stretched, "{op} reads past its pivots if it broadcasts a batch of them")
    is_expanded = LD.layout is not None and any(same(stride, 0) for stride in LD.layout.strides[-2:])
    unknown_if(both(is_expanded, LD.shape[-1] == 1), "{op} hands a stride of 0 to LAPACK")
    require(category(pivots.dtype) == 1, "{op} needs integer pivots, got {}", pivots.dtype)
    check_pivots(replace(pivots, dtype="int32"), LD.shape[:-1], LD.shape[-1], signed=True)
    return solution


@rule("linalg.lstsq", detached=(3,))
def lstsq(
    input: TensorType, b: TensorType, rcond: Number | None = None, *, driver: str | None = None
) -> Results:
    batch, m, n = matrices(input)
    require(0 <= input.ndim - b.ndim <= 1, _MISMATCH, input.shape, b.shape)
    same_dtype(input, b)
    drivers = ("gelsy", "gels", "gelsd", "gelss") if input.device == CPU else ("gels",)
    driver = drivers[0] if driver is None else driver.lower()
    require(driver in drivers, "{op} has no driver {} on {}", driver, input.device)
    is_vector = _holds_vectors(input, b)
    if not is_vector and b.ndim < input.ndim:
        unknown("{op} has no rule for right-hand matrices with fewer batch axes")
    if driver == "gels":
        needs_full_rank(input)
    *others, rows, k = (*b.shape, 1) if is_vector else b.shape
    require(rows == m, _MISMATCH, input.shape, b.shape)
    unknown_if(either(input.numel() == 0, b.numel() == 0), "{op} of an empty tensor has no rule")
    common, real = broadcast(batch, tuple(others)), real_of(input.dtype)

    # LAPACK solves in a buffer that holds both the right-hand side and the solution.
    strides, _, _ = layout_of(column_major((*common, maximum(m, n), k), input.dtype))
    shape = (*common, n) if is_vector else (*common, n, k)
    solution = TensorType(shape, input.dtype, Layout(strides[: len(shape)]))
    # The drivers that find the rank give residuals only if every matrix has full rank.
    has_residuals = driver != "gelsy" and branch(m > n) and (driver == "gels" or branch(between(0, 1) == 1))
    residuals = opaque((*common, k) if has_residuals else (0,), real)
    rank = TensorType((0,) if driver == "gels" else batch, "int64", values=Values(0, minimum(m, n), False))
    values = TensorType((*batch, minimum(m, n)) if driver in ("gelsd", "gelss") else (0,), real)
    return named("solution residuals rank singular_values", solution, residuals, rank, values)


@rule("linalg.tensorsolve")
def tensorsolve(input: TensorType, other: TensorType, dims: Sequence[int] | None = None) -> TensorType:
    moved = axes(dims or (), input.ndim)[: input.ndim]
    order = [i for i in range(input.ndim) if i not in moved] + moved
    shape = tuple(input.shape[i] for i in order[other.ndim :])
    count = product(shape)
    require(other.ndim <= input.ndim, _MISMATCH, input.shape, other.shape)
    require(both(other.numel() == count, input.numel() == count * count), _MISMATCH, input.shape, other.shape)
    same_dtype(input, other)
    needs_dtype(input.dtype, LAPACK_DTYPES)
    needs_full_rank(input, range(input.ndim))
    return row_major(shape, input.dtype)
