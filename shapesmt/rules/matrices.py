"""Batches of matrices, and the memory orders that LAPACK, BLAS and FFT kernels leave behind."""

from collections.abc import Collection, Sequence
from itertools import combinations

from shapesmt.rules.arguments import needs_dtype
from shapesmt.rules.layouts import layout_of, packed
from shapesmt.spec.dtypes import COMPLEX, FULL_FLOATS
from shapesmt.spec.tensor import Layout, Shape, TensorType
from shapesmt.spec.tracing import may_fail_if, require
from shapesmt.terms import Bool, Int, all_of, any_of, both, either

LAPACK_DTYPES = (*FULL_FLOATS, *COMPLEX)


def matrices(x: TensorType, dtypes: Collection[str] = LAPACK_DTYPES) -> tuple[Shape, Int, Int]:
    """(batch, rows, columns)."""
    require(x.ndim >= 2, "{op} needs a matrix or a batch of them, got {}", x.shape)
    needs_dtype(x.dtype, dtypes)
    return x.shape[:-2], x.shape[-2], x.shape[-1]


def square_matrices(x: TensorType, dtypes: Collection[str] = LAPACK_DTYPES) -> tuple[Shape, Int]:
    batch, rows, columns = matrices(x, dtypes)
    require(rows == columns, "{op} needs square matrices, got {}", x.shape)
    return batch, rows


def needs_full_rank(x: TensorType, axes: Sequence[int] = (-2, -1)) -> None:
    """The data is taken to be valid, but no data gives full rank to a matrix that repeats a row."""
    if x.layout is not None and x.ndim >= 2:
        strides, known, _ = x.layout
        repeats = any_of(both(x.shape[i] > 1, strides[i] == 0) for i in axes)
        may_fail_if(
            both(known, repeats, x.numel() != 0), "{op} is given an expanded matrix, which is singular"
        )


def row_major(shape: Shape, dtype: str) -> TensorType:
    """Contiguous, with no claim about the strides of axes of size 1."""
    return TensorType(shape, dtype, packed(shape) if shape else None)


def column_major(shape: Shape, dtype: str) -> TensorType:
    axes = list(range(len(shape)))
    return in_memory_order(shape, dtype, axes[:-2] + axes[-2:][::-1])


def in_memory_order(shape: Shape, dtype: str, order: Sequence[int], known: Bool = True) -> TensorType:
    """A dense tensor. `order` lists its axes from the outermost to the innermost."""
    strides = packed([shape[i] for i in order]).strides
    layout = Layout(tuple(strides[order.index(i)] for i in range(len(shape))), known)
    return TensorType(shape, dtype, layout if shape else None)


def is_nested(x: TensorType, axes: Sequence[int]) -> Bool:
    """Where each of these axes is known to lie outside the next in memory, and none is expanded."""
    if x.layout is None:
        return all_of(either(x.shape[i] == 1, x.shape[j] == 1) for i, j in combinations(axes, 2) if i > j)
    strides, known, _ = layout_of(x)
    steps = [(x.shape[i], strides[i]) for i in axes]
    descending = (either(m == 1, n == 1, a > b) for (m, a), (n, b) in combinations(steps, 2))
    return both(known, *descending, *(either(size == 1, stride > 0) for size, stride in steps))
