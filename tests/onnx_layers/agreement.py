"""One seeded model of an op, compared with onnxruntime."""

import onnx
from onnx_oracle import compare

from . import fused, standard  # noqa: F401
from .nodes import trial


def compared(op, seed, on_point=lambda point: None):
    """The tally of outcomes, and the disagreements."""
    model, points = trial(op, seed)
    dims = dict.fromkeys(points[0], (0, 1000))
    announced = (on_point(point) or point for point in points)
    return compare(model, dims, data=("zeros",), points=announced, runs_unknown=False)


def described(op, seed):
    model = trial(op, seed).model
    return f"seed {seed}, opset {model.opset_import[0].version}: " + " ".join(
        onnx.printer.to_text(model.graph).split()
    )
