"""Matrix decompositions."""

from typing import Literal

from shapesmt.rules.arguments import at_least, named, needs_shape, same_dtype
from shapesmt.rules.broadcasting import broadcast_into
from shapesmt.rules.layouts import opaque
from shapesmt.rules.matrices import column_major, matrices, needs_full_rank, row_major, square_matrices
from shapesmt.rules.registry import rule
from shapesmt.spec.devices import CPU
from shapesmt.spec.dtypes import COMPLEX, DTYPES, complex_of, real_of
from shapesmt.spec.tensor import Shape, TensorType, Values, equal_shapes
from shapesmt.spec.tracing import branch, may_fail_if, require, unknown, unknown_if
from shapesmt.terms import Int, both, either, minimum, negate

Results = tuple[TensorType, ...]
Triangle = Literal["L", "U", "l", "u"]


def status(batch: Shape) -> TensorType:
    """LAPACK's error code for each matrix."""
    return TensorType(batch, "int32")


def check_pivots(pivots: TensorType, shape: Shape, rows: Int, *, signed: bool = False) -> None:
    """The caller's own pivots are taken to be valid. Computed ones must come from a factorization."""
    require(pivots.dtype == "int32", "{op} needs pivots of int32, got {}", pivots.dtype)
    needs_shape(pivots, shape, "pivots")
    if pivots.values is not None:
        low, high, attained = pivots.values
        lowest = -rows if signed and not attained else 1
        fits = low is not None and high is not None and both(low >= lowest, high <= rows)
        may_fail_if(negate(fits), "the pivots of {op} are computed, and may be out of range")


@rule("linalg.cholesky")
def cholesky(input: TensorType, *, upper: bool = False) -> TensorType:
    needs_full_rank(input)
    return cholesky_ex(input)[0]


@rule("linalg.cholesky_ex")
def cholesky_ex(input: TensorType, *, upper: bool = False, check_errors: bool = False) -> Results:
    batch, _ = square_matrices(input)
    if check_errors:
        needs_full_rank(input)
    return named("L info", column_major(input.shape, input.dtype), status(batch))


@rule("cholesky")
def old_cholesky(input: TensorType, upper: bool = False) -> TensorType:
    return TensorType(input.shape, input.dtype) if branch(input.numel() == 0) else cholesky(input)


@rule("linalg.eig")
def eig(input: TensorType) -> Results:
    vectors = column_major(input.shape, complex_of(input.dtype))
    return named("eigenvalues eigenvectors", eigvals(input), vectors)


@rule("linalg.eigvals")
def eigvals(input: TensorType) -> TensorType:
    batch, n = square_matrices(input)
    return TensorType((*batch, n), complex_of(input.dtype))


@rule("linalg.eigh")
def eigh(input: TensorType, UPLO: Triangle = "L") -> Results:
    return named("eigenvalues eigenvectors", eigvalsh(input), column_major(input.shape, input.dtype))


@rule("linalg.eigvalsh")
def eigvalsh(input: TensorType, UPLO: Triangle = "L") -> TensorType:
    batch, n = square_matrices(input)
    return TensorType((*batch, n), real_of(input.dtype))


@rule("linalg.ldl_factor_ex")
def ldl_factor_ex(input: TensorType, *, hermitian: bool = False, check_errors: bool = False) -> Results:
    batch, n = square_matrices(input)
    if check_errors:
        needs_full_rank(input)
    pivots = TensorType((*batch, n), "int32", values=Values(-n, n, attained=False))
    return named("LD pivots info", column_major(input.shape, input.dtype), pivots, status(batch))


@rule("linalg.ldl_factor")
def ldl_factor(input: TensorType, *, hermitian: bool = False) -> Results:
    return named("LD pivots", *ldl_factor_ex(input, check_errors=True)[:2])


@rule("linalg.lu_factor_ex")
def lu_factor_ex(A: TensorType, *, pivot: bool = True, check_errors: bool = False) -> Results:
    batch, m, n = matrices(A)
    if not pivot:
        if A.device != CPU:
            unknown("{op} without pivoting has no rule")
        require(A.numel() == 0, "{op} needs pivot=True on the CPU")
    if check_errors:
        needs_full_rank(A)
    pivots = TensorType((*batch, minimum(m, n)), "int32", values=Values(1, m, attained=False))
    return named("LU pivots info", column_major(A.shape, A.dtype), pivots, status(batch))


@rule("linalg.lu_factor")
def lu_factor(A: TensorType, *, pivot: bool = True) -> Results:
    return named("LU pivots", *lu_factor_ex(A, pivot=pivot, check_errors=True)[:2])


@rule("lu")
def old_lu(A: TensorType, pivot: bool = True, get_infos: bool = False) -> Results:
    results = lu_factor_ex(A, pivot=pivot)
    return results if get_infos else results[:2]


@rule("linalg.lu", detached=(0,))
def lu(A: TensorType, *, pivot: bool = True) -> Results:
    factors, pivots, _ = lu_factor_ex(A, pivot=pivot)
    return lu_unpack(factors, pivots, unpack_pivots=pivot)


@rule(detached=(0,))
def lu_unpack(
    LU_data: TensorType, LU_pivots: TensorType, unpack_data: bool = True, unpack_pivots: bool = True
) -> Results:
    batch, m, n = matrices(LU_data, DTYPES)
    k = minimum(m, n)
    if unpack_pivots:
        # torch reads the first k pivots of each matrix, whether or not they are there.
        shape = LU_pivots.shape
        is_safe = len(shape) == len(batch) + 1 and either(
            k == 0, both(equal_shapes(shape[:-1], batch), shape[-1] >= k)
        )
        unknown_if(negate(is_safe), "{op} does not check the shape of its pivots")
        check_pivots(LU_pivots, shape, m)
    shapes = ((m, m), unpack_pivots), ((m, k), unpack_data), ((k, n), unpack_data)
    return named(
        "P L U", *(TensorType((*batch, *own) if kept else (0,), LU_data.dtype) for own, kept in shapes)
    )


@rule("linalg.qr")
def qr(A: TensorType, mode: Literal["reduced", "complete", "r"] = "reduced") -> Results:
    batch, m, n = matrices(A)
    k = m if mode == "complete" else minimum(m, n)
    q = column_major((0,) if mode == "r" else (*batch, m, k), A.dtype)
    return named("Q R", q, column_major((*batch, k, n), A.dtype))


@rule("qr")
def old_qr(input: TensorType, some: bool = True) -> Results:
    return qr(input, "reduced" if some else "complete")


@rule()
def geqrf(input: TensorType) -> Results:
    batch, m, n = matrices(input)
    require(
        not (input.requires_grad and input.dtype in COMPLEX), "{op} cannot track the grad of {}", input.dtype
    )
    return named(
        "a tau", column_major(input.shape, input.dtype), TensorType((*batch, minimum(m, n)), input.dtype)
    )


@rule("linalg.householder_product")
def householder_product(input: TensorType, tau: TensorType) -> TensorType:
    batch, m, n = matrices(input)
    require(m >= n, "{op} needs at least as many rows as columns, got {}", input.shape)
    count = tau.shape[-1] if tau.ndim else n
    needs_shape(tau, (*batch, count), "a tau")
    require(count <= n, "{op} needs at most {} reflectors, got {}", n, count)
    same_dtype(input, tau)
    return column_major(input.shape, input.dtype)


@rule()
def orgqr(input: TensorType, input2: TensorType) -> TensorType:
    return householder_product(input, input2)


@rule()
def ormqr(
    input: TensorType, input2: TensorType, input3: TensorType, left: bool = True, transpose: bool = False
) -> TensorType:
    (batch, m, n), (_, rows, columns) = matrices(input), matrices(input3)
    needs_shape(input3, (*batch, m, columns) if left else (*batch, rows, m), "a matrix")
    needs_shape(input2, (*batch, minimum(m, n)), "a tau")
    same_dtype(input, input2, input3)
    return column_major(input3.shape, input.dtype)


@rule("linalg.svdvals")
def svdvals(A: TensorType, *, driver: str | None = None) -> TensorType:
    batch, m, n = matrices(A)
    if driver is not None:
        unknown_if(either(A.device != CPU, A.numel() == 0), "{op} with a driver has no rule")
        require(False, "{op} takes no driver on the CPU")
    return TensorType((*batch, minimum(m, n)), real_of(A.dtype))


@rule("linalg.svd")
def svd(A: TensorType, full_matrices: bool = True, *, driver: str | None = None) -> Results:
    values = svdvals(A, driver=driver)
    *batch, m, n = A.shape
    left, right = (m, n) if full_matrices else values.shape[-1:] * 2
    u, vh = column_major((*batch, m, left), A.dtype), column_major((*batch, right, n), A.dtype)
    return named("U S Vh", u, values, vh)


@rule("svd")
def old_svd(input: TensorType, some: bool = True, compute_uv: bool = True) -> Results:
    u, values, vh = svd(input, not (some and compute_uv))
    v_shape = (*vh.shape[:-2], vh.shape[-1], vh.shape[-2])
    if compute_uv:
        return named("U S V", u, values, row_major(v_shape, input.dtype))
    unknown_if(input.requires_grad, "{op} with compute_uv=False has no rule for an input that requires grad")
    return named("U S V", TensorType(u.shape, input.dtype), values, column_major(v_shape, input.dtype))


@rule(is_random=True)
def svd_lowrank(
    A: TensorType, q: Int | None = 6, niter: int | None = 2, M: TensorType | None = None
) -> Results:
    batch, m, n = matrices(A)
    q = 6 if q is None else q
    at_least(0, "q", q)
    if M is not None:
        same_dtype(A, M)
        broadcast_into(M.shape, A.shape, "M")
    k = minimum(q, minimum(m, n))
    return (
        opaque((*batch, m, k), A.dtype),
        TensorType((*batch, k), real_of(A.dtype)),
        opaque((*batch, n, k), A.dtype),
    )


@rule(is_random=True)
def pca_lowrank(A: TensorType, q: Int | None = None, center: bool = True, niter: int = 2) -> Results:
    _, m, n = matrices(A)
    if q is not None:
        require(both(q <= m, q <= n), "{op} cannot find {} components of {}", q, A.shape)
    at_least(0, "niter", niter)
    return svd_lowrank(A, q)
