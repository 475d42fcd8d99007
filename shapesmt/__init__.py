"""An SMT-backed verifier of tensor shape constraints."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shapesmt import ops, strategies
    from shapesmt.api.deduce import deduce_dtypes
    from shapesmt.api.loading import from_onnx, from_torch, load
    from shapesmt.api.questions import diff, explain, fuzz_op
    from shapesmt.api.spec import Spec
    from shapesmt.errors import SpecError
    from shapesmt.frontends.python.binding import dynamic_dim
    from shapesmt.frontends.python.custom_ops import op, require
    from shapesmt.frontends.python.sizes import Dim, dims, maximum, minimum, where
    from shapesmt.frontends.python.symbols import Axes, Choice
    from shapesmt.frontends.python.tensors import Tensor
    from shapesmt.frontends.python.types import TensorType
    from shapesmt.report.report import Report
    from shapesmt.smt import Undecided

__all__ = [
    "Axes", "Choice", "Dim", "Report", "Spec", "SpecError", "Tensor", "TensorType", "Undecided",
    "deduce_dtypes", "diff", "dims", "dynamic_dim", "explain", "from_onnx",
    "from_torch", "fuzz_op", "load", "maximum",
    "minimum", "op", "ops", "require", "strategies", "where",
]  # fmt: skip

# Each name is imported on first use. One that is not listed here is a module of this package.
_NAMES_IN = {
    "api.loading": "from_onnx from_torch load",
    "api.questions": "diff explain fuzz_op",
    "api.spec": "Spec",
    "api.deduce": "deduce_dtypes",
    "errors": "SpecError",
    "frontends.python.binding": "dynamic_dim",
    "frontends.python.custom_ops": "op require",
    "frontends.python.sizes": "Dim dims maximum minimum where",
    "frontends.python.symbols": "Axes Choice",
    "frontends.python.tensors": "Tensor",
    "frontends.python.types": "TensorType",
    "report.report": "Report",
    "smt": "Undecided",
}
_HOMES = {name: home for home, names in _NAMES_IN.items() for name in names.split()}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        # Threads that entered the packages at different modules could deadlock, or see half of one.
        import_module(f"{__name__}.api")
        module = import_module(f"{__name__}.{_HOMES.get(name, name)}")
        return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)


def __dir__() -> list[str]:
    return __all__
