"""Other tools that infer symbolic shapes."""

import contextlib
import io
import logging


def onnx_shape_inference(model):
    from onnx_shape_inference import infer_symbolic_shapes

    logging.getLogger("onnx_shape_inference").setLevel(logging.ERROR)
    return infer_symbolic_shapes(model)


def symbolic_shape_infer(proto):
    """None if it raises."""
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    inference = SymbolicShapeInference(2**31 - 1, auto_merge=True, guess_output_rank=False, verbose=0)
    logging.getLogger(SymbolicShapeInference.__module__).setLevel(logging.ERROR)
    # Its own driver writes a file where the result is incomplete.
    with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
        inference._preprocess(proto)
        while inference.run_:
            inference._infer_impl()
        inference._update_output_from_vi()
        return inference.out_mp_
