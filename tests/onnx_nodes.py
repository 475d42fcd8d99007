"""`python -m tests.onnx_nodes [NAME ...]` scores shape inference on ONNX's own node tests.

The output shapes are stripped, and integer inputs of up to 16 elements become initializers. A case is `right`
if every axis of every output is inferred as the number that the test expects. It is `wrong` if a rank or a
number contradicts the test, or if shapesmt refuses or refutes the model, and otherwise `partial`.
"""

import argparse
import logging
import sys
import warnings
from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir

import shapesmt
from shapesmt.frontends.onnx.element_types import CODES

_MOST_STORED = 16


def _array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def prepared(case):
    """The model and the expected shapes, or None unless each output is a tensor."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph, (inputs, outputs) = model.graph, case.data_sets[0]
    if not all(output.type.HasField("tensor_type") for output in graph.output):
        return None
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")
    for declared, given in zip(graph.input, map(_array, inputs), strict=False):
        if (
            isinstance(given, np.ndarray | np.generic)
            and given.dtype.kind in "iu"
            and given.size <= _MOST_STORED
        ):
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(given), declared.name))
    return model, [np.shape(_array(output)) for output in outputs]


def by_shapesmt(model):
    """Each output's shape or None, with None for an axis that is not a number."""
    followed = shapesmt.from_onnx(model)
    spec = followed._onnx.constraints
    if spec.requirements and (report := followed.check()).verdict in ("refuted", "conflict"):
        raise shapesmt.SpecError(str(report))
    shapes = []
    for output in model.graph.output:
        cases = spec.tensors.get(output.name)
        found = {
            tuple(n if type(n) is int else None for n in x.shape) for _, x in (cases.arms if cases else ())
        }
        shapes.append(found.pop() if len(found) == 1 and not cases.is_partial else None)
        for _, x in cases.arms if cases else ():
            if CODES[x.dtype] != output.type.tensor_type.elem_type:
                raise shapesmt.SpecError(f"{output.name} is not of the dtype {x.dtype}")
    return shapes


def _stored_shapes(model):
    return [
        None if x.shape is None else tuple(n if isinstance(n, int) else None for n in x.shape)
        for x in model.graph.outputs
    ]


def by_onnx(model):
    return _stored_shapes(ir.from_proto(onnx.shape_inference.infer_shapes(model, data_prop=True)))


def by_onnx_shape_inference(model):
    from onnx_shape_inference import infer_symbolic_shapes

    return _stored_shapes(infer_symbolic_shapes(ir.from_proto(model), warn_on_missing=False))


TOOLS = {"shapesmt": by_shapesmt, "onnx": by_onnx, "onnx-shape-inference": by_onnx_shape_inference}


def score(infer, model, expected):
    """`right`, `partial`, `wrong`, or `error` for a peer's exception; and what was inferred."""
    try:
        shapes = infer(model)
    except Exception as error:
        return "wrong" if infer is by_shapesmt else "error", repr(error)
    for shape, wanted in zip(shapes, expected, strict=True):
        if shape is not None and (
            len(shape) != len(wanted) or any(n not in (None, m) for n, m in zip(shape, wanted, strict=True))
        ):
            return "wrong", shapes
    return "right" if shapes == expected else "partial", shapes


def main():
    from onnx.backend.test.case.node import collect_testcases

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""], help="only cases whose name holds one of these")
    parser.add_argument("--alone", action="store_true", help="leave out the other tools")
    parser.add_argument("--partial", action="store_true", help="also list shapesmt's partial cases")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    tallies = {tool: Counter() for tool in (["shapesmt"] if options.alone else TOOLS)}
    for case in collect_testcases():
        if any(name in case.name for name in options.names) and (ready := prepared(case)):
            for tool, tally in tallies.items():
                outcome, found = score(TOOLS[tool], *ready)
                tally[outcome] += 1
                if tool == "shapesmt" and (outcome == "wrong" or (outcome == "partial" and options.partial)):
                    print(f"{outcome} {case.name}: {found}, expected {ready[1]}", flush=True)
    for tool, tally in tallies.items():
        counts = ", ".join(
            f"{tally[outcome]} {outcome}" for outcome in ("right", "partial", "wrong", "error")
        )
        print(f"{tool}: of {tally.total()} cases, {counts}")
    return bool(tallies["shapesmt"]["wrong"])


if __name__ == "__main__":
    sys.exit(main())
