"""Dtype deduction.

The peer is onnxscript's `deduce_type_constraints`, on the scripted torch_lib functions that it takes, and on
a chain of `Add`, `Relu` and `Mul`. Both start from the same function in memory, and the best of three runs
counts. The time of shapesmt includes `to_dict()`, and so every explanation.
"""

import importlib.util
import sys
import tempfile
from pathlib import Path

import onnx
from onnx import helper

from benchmarks.measure import Figure, cost, speedup, timed
from shapesmt import deduce_dtypes


def ours(source):
    return deduce_dtypes(source).to_dict()


def scripted_chain(steps):
    """onnxscript reads a function's source, so it must be in a file."""
    lines = ["from onnxscript import opset18 as op, script", "@script()", "def chain(x, y):"]
    lines += ["    x = op.Mul(op.Relu(op.Add(x, y)), y)"] * steps + ["    return x"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"chain_{steps}.py")
        path.write_text("\n".join(lines))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module.chain


def chain_to_conflict(length):
    """Every node is needed for the conflict, which is the worst case for finding a minimal one."""
    ops = ["Sqrt", *["Identity"] * (length - 2), "Not"]
    nodes = [helper.make_node(op, [f"v{i}"], [f"v{i + 1}"]) for i, op in enumerate(ops)]
    ends = [[onnx.ValueInfoProto(name=f"v{i}")] for i in (0, length)]
    return helper.make_graph(nodes, "chain", *ends)


def beside_peer():
    from onnxscript.function_libs.tools.torch_lib.deduce_type_constraints import deduce_type_constraints

    from tests.dtype_sweep.cases import torch_lib_functions

    def is_taken(function):
        try:
            return bool(deduce_type_constraints(function))
        except NotImplementedError:
            return False

    functions = list(torch_lib_functions().values())
    taken = [*filter(is_taken, functions)]
    proved = sum(ours(function)["verdict"] == "proved" for function in functions)
    job = f"Answered, of the {len(functions)} torch_lib functions"
    yield Figure(job, str(proved), f"onnxscript {len(taken)}", "", "all", proved == len(functions))
    jobs = {f"Those {len(taken)}": taken, "A chain of 150 nodes": [scripted_chain(50)]}
    for job, sources in jobs.items():
        mine, theirs = (
            timed(lambda deduce=deduce, sources=sources: [*map(deduce, sources)], repeat=3)[0]
            for deduce in (ours, deduce_type_constraints)
        )
        yield speedup(job, mine, theirs, at_least=2, peer_name="onnxscript")


def run():
    if importlib.util.find_spec("onnxscript"):
        yield from beside_peer()
    short, long = (timed(ours, chain_to_conflict(length), repeat=3)[0] for length in (2_000, 20_000))
    yield cost("A minimal conflict of 20,000 nodes", long, short, at_most=20, peer_name="of 2,000 nodes,")
