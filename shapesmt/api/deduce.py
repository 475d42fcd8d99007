"""`deduce_dtypes`, apart from the rest of the API because it needs none of the shape analysis."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from shapesmt.errors import SpecError
from shapesmt.frontends.files import needs_onnx

if TYPE_CHECKING:
    from shapesmt.report.dtypes import DtypeReport


def deduce_dtypes(
    source: object,
    dtypes: Mapping[str, str | Iterable[str]] | None = None,
    *,
    intermediates: bool = False,
    function: str | None = None,
    functions: Iterable[object] = (),
    opset: int | None = None,
) -> DtypeReport:
    """The loosest dtypes that ONNX's schemas allow for each input and output, and which must be the same.

    `source` is a path, a model, a graph or a function, as a proto or from onnx_ir, or an onnxscript function.
    `dtypes` limits values to a dtype, or to several. `function` picks one of a model's functions, `functions`
    supplies those that the source calls but does not hold, and `opset` is for a GraphProto, which has none.
    """
    needs_onnx()
    if not isinstance(dtypes, Mapping | None):
        raise SpecError(f'dtypes must be a mapping such as {{"x": "float16"}}, not {type(dtypes).__name__}')
    if not isinstance(functions, Iterable):
        raise SpecError(f"functions must be a list, not {type(functions).__name__}")
    from shapesmt.frontends.onnx.deduction.subjects import subject_of
    from shapesmt.report.dtypes import DtypeReport

    subject = subject_of(source, function, functions, opset)
    return DtypeReport(subject, dtypes or {}, intermediates=intermediates)
