"""Lazy conjugates, which only carry a flag, so that their memory cannot be read as another dtype."""

from collections.abc import Sequence

from shapesmt.spec.builder import running
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import may_fail_if

_MAKERS = (
    "conj", "H", "mH", "adjoint", "svd", "svd_lowrank", "pca_lowrank", "linalg_lu_solve", "linalg_solve",
    "linalg_solve_ex", "matrix_H", "fft_ifft", "fft_ihfft", "fft_ihfft2", "fft_ihfftn",
)  # fmt: skip
_RESOLVERS = ("resolve_conj", "resolve_neg")
_READERS = (
    "view_as_real",
    "view_as_real_copy",
    "view_as_complex",
    "view_as_complex_copy",
    "view",
    "view_copy",
)


def follow(name: str, tensors: Sequence[TensorType], results: Sequence[TensorType], *, is_view: bool) -> None:
    """Notes which results may be lazy. Only complex tensors are, and views of their parts."""
    lazy, name = running.get().provenance.conjugated, name.removeprefix("aten.").replace(".", "_")
    takes_lazy = any(x in lazy for x in tensors)
    if takes_lazy and name in _READERS and results[0].dtype != tensors[0].dtype:
        may_fail_if(True, "{op} cannot take a lazy conjugate; call resolve_conj() first")
    if takes_lazy and is_view and name not in _RESOLVERS:
        lazy.update(results)
    elif name in _MAKERS:
        lazy.update(x for x in results if x.dtype.startswith("complex"))
