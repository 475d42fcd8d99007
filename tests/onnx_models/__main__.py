"""`python -m tests.onnx_models`. An axis is resolved if it is a number, or an expression over the dims."""

import math
import sys
from functools import cache

import onnx
import onnx_ir as ir
import sympy

import shapesmt
from shapesmt.frontends.onnx.preparing import runnable
from shapesmt.frontends.onnx.runtime import Runner

from .peers import onnx_shape_inference, symbolic_shape_infer
from .published import MODELS


@cache
def _parsed(text):
    return sympy.sympify(text, locals={"min": sympy.Min, "max": sympy.Max, "ceil": sympy.ceiling})


def _peers_value(axis, sizes):
    if not isinstance(axis, str):
        return axis
    value = _parsed(axis).subs(sizes)
    return int(value) if value.is_number else None


def _our_value(axis, sizes):
    return eval(axis, {"math": math}, sizes) if isinstance(axis, str) else axis


def _stored(model):
    values = (value for node in model.graph for value in node.outputs if value.shape is not None)
    return {v.name: [n if isinstance(n, int) else n.value for n in v.shape] for v in values}


def _score(shapes, value_of, runs):
    """(resolved axes, those among them that a run contradicts)"""
    resolved, wrong = set(), set()
    for sizes, real in runs:
        for name, actual in real.items():
            shape = shapes.get(name)
            if shape is not None and len(shape) != len(actual):
                wrong.add((name, "rank"))
                continue
            for i, axis in enumerate(shape or ()):
                if (value := value_of(axis, sizes)) is not None:
                    (resolved if value == actual[i] else wrong).add((name, i))
    return len(resolved - wrong), len(wrong)


def _out_of_bounds(tensors, runs):
    return sum(
        not (_our_value(low, sizes) or 0) <= size <= (math.inf if high is None else _our_value(high, sizes))
        for sizes, real in runs
        for name, actual in real.items()
        for (low, high), size in zip(tensors[name].get("bounds", ()), actual, strict=False)
    )


def _check(model):
    path = model.download()
    spec = shapesmt.load(path)
    tensors, report = spec.shapes(), spec.check()
    runner, runs = Runner(runnable(spec._onnx.loaded, tensors)), []
    for sizes in model.points:
        run = runner.run(model.feeds(**sizes))
        assert run.outcome == "runs", run.error
        runs.append((sizes, {name: x.shape for name, x in run.outputs.items()}))
    proto = onnx.load(path)
    theirs = symbolic_shape_infer(proto)
    scores = {
        "shapesmt": _score({name: entry["shape"] for name, entry in tensors.items()}, _our_value, runs),
        "onnx-shape-inference": _score(
            _stored(onnx_shape_inference(ir.from_proto(proto))), _peers_value, runs
        ),
        "symbolic_shape_infer": _score(_stored(ir.from_proto(theirs)) if theirs else {}, _peers_value, runs),
    }
    axes = sum(map(len, runs[0][1].values()))
    print(f"{model.name}: {report.verdict}, counterexample {report.counterexample}; {axes:,} axes")
    for tool, (resolved, wrong) in scores.items():
        print(f"  {tool}: {resolved:,} resolved, {wrong} contradicted")
    return (
        report.counterexample == model.limit
        and (model.limit is None or runner.run(model.feeds(**model.limit)).outcome == "fails")
        and scores["shapesmt"] >= max((resolved, 0) for resolved, _ in scores.values())
        and not scores["shapesmt"][1]
        and not _out_of_bounds(tensors, runs)
    )


sys.exit(0 if all([*map(_check, MODELS)]) else 1)
