"""An SMT-backed verifier of tensor shape constraints."""

from shapesmt import ops
from shapesmt.api import Spec, explain, from_torch, load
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
    "Axes", "Choice", "Dim", "Report", "Spec", "SpecError", "Tensor", "TensorType", "Undecided", "dims",
    "dynamic_dim", "explain", "from_torch", "load", "maximum", "minimum", "op", "ops", "require", "where",
]  # fmt: skip
