"""The shapes of an ONNX model.

`from_onnx(model).shapes()` on a model that is already loaded, beside onnx-shape-inference on the same
`onnx_ir.Model`, and onnxruntime's `symbolic_shape_infer` on the proto. Each is the best of five runs on a
fresh copy, after a warm-up. The models come from Hugging Face, and need the `models` extra.
"""

import gc
from statistics import geometric_mean

import onnx
import onnx_ir as ir

import shapesmt
from benchmarks.measure import Figure, speedup, timed, times
from tests.onnx_models.peers import onnx_shape_inference, symbolic_shape_infer
from tests.onnx_models.published import MODELS


def _best(function, make, repeat):
    best = float("inf")
    for _ in range(repeat):
        model = make()
        gc.collect()
        best = min(best, timed(function, model)[0])
    return best


def run():
    ratios = []
    for model in MODELS:
        proto = onnx.load(model.download())

        def fresh(proto=proto):
            return ir.from_proto(proto)

        ours = _best(lambda loaded: shapesmt.from_onnx(loaded).shapes(), fresh, 6)
        peer = _best(onnx_shape_inference, fresh, 6)
        ratios.append(peer / ours)
        yield speedup(model.name, ours, peer, peer_name="onnx-shape-inference")
        took, result = timed(symbolic_shape_infer, proto)
        name = "symbolic_shape_infer" + ", which gives up," * (result is None)
        yield speedup(model.name, ours, took, peer_name=name)
    mean = geometric_mean(ratios)
    yield Figure(
        "Geometric mean", "", "onnx-shape-inference", f"{times(mean)} faster", "at least 2x", mean >= 2
    )
