"""Matrix products in groups, as a mixture of experts makes them."""

from shapesmt.rules.arguments import needs_shape, same_dtype
from shapesmt.rules.layouts import layout_of
from shapesmt.rules.registry import rule
from shapesmt.rules.storage import element_bytes
from shapesmt.spec.devices import CPU
from shapesmt.spec.tensor import Layout, TensorType
from shapesmt.spec.tracing import may_fail_if, require, unknown, unknown_if
from shapesmt.terms import both, ceildiv, either, negate

_ALIGNED_BYTES = 16


def _needs_aligned_strides(x: TensorType, unit: int) -> None:
    (*_, rows, columns), ((*_, down, across), known, _) = x.shape, layout_of(x)
    is_sure = x.layout is None or both(known, rows > 1, columns > 1)
    by_columns = both(down == 1, across >= rows)
    by_rows = both(negate(by_columns), across == 1, down >= columns)
    is_aligned = either(both(by_columns, across % unit == 0), both(by_rows, down % unit == 0))
    may_fail_if(negate(is_sure), "{op} depends on strides that are not known")
    needs = "{op} needs rows or columns that lie a multiple of {} bytes apart, got the strides {}"
    require(either(negate(is_sure), is_aligned), needs, _ALIGNED_BYTES, (down, across))


@rule("aten._grouped_mm")
def grouped_mm(
    input: TensorType,
    mat2: TensorType,
    offs: TensorType | None = None,
    bias: TensorType | None = None,
    out_dtype: str | None = None,
) -> TensorType:
    if (input.ndim, mat2.ndim, input.device) != (2, 3, CPU) or offs is None or bias or out_dtype:
        unknown("{op} has a rule only for a matrix, a stack of matrices and offsets, on the CPU")
    (rows, inner), (groups, depth, columns) = input.shape, mat2.shape
    unknown_if(either(inner == 0, mat2.numel() == 0), "{op} has no rule for empty matrices")
    require(input.dtype in ("float32", "bfloat16", "float16"), "{op} does not support {}", input.dtype)
    same_dtype(input, mat2)
    require(inner == depth, "{op} needs equal inner sizes, got {} and {}", inner, depth)
    require(offs.dtype == "int32", "{op} needs offsets of int32, got {}", offs.dtype)
    needs_shape(offs, (groups,), "offs")
    unit = _ALIGNED_BYTES // element_bytes(input.dtype)
    _needs_aligned_strides(input, unit)
    _needs_aligned_strides(mat2, unit)
    width = ceildiv(columns, unit) * unit
    return TensorType(
        (rows, columns), input.dtype, None if (width == columns) is True else Layout((width, 1))
    )
