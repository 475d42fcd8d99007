"""One seeded model of an op, compared with onnxruntime."""

from collections import Counter

import onnx
from onnx_oracle import compare

from shapesmt import SpecError

from . import fused, standard  # noqa: F401
from .nodes import trial


def compared(op, seed, is_damaged=False, on_point=lambda point: None):
    """The tally of outcomes, and the disagreements."""
    model, points = trial(op, seed, is_damaged)
    dims = dict.fromkeys(points[0], (0, 1000))
    announced = (on_point(point) or point for point in points)
    try:
        return compare(model, dims, data=("zeros",), points=announced, runs_unknown=False)
    except SpecError as error:
        return Counter(refused=1), [] if is_damaged else [f"refused: {error}"]


def described(op, seed, is_damaged=False):
    model = trial(op, seed, is_damaged).model
    return f"seed {seed}, opset {model.opset_import[0].version}: " + " ".join(
        onnx.printer.to_text(model.graph).split()
    )
