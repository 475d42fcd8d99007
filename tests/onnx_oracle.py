"""Holding what shapesmt says of an ONNX model against onnxruntime, size by size."""

import itertools
from collections import Counter

import onnx

import shapesmt
from shapesmt.frontends.onnx.preparing import feeds_at, runnable
from shapesmt.frontends.onnx.runtime import Runner
from shapesmt.terms import Evaluator


def model_of(graph, opset=18, functions=""):
    """From ONNX's text form. An output needs no shape: `g (float[n] x) => (y) { y = Relu (x) }`."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>\n'
    return onnx.parser.parse_model(header + graph + "\n" + functions)


def _points(spec, sizes):
    """The sizes with each choice of outcomes, up to a bound."""
    points = [{spec.dims[name].var: size for name, size in sizes.items()}]
    for outcome in spec.outcomes:
        points = [
            {**point, outcome.var: size}
            for point in points[:200]
            for value in [Evaluator(point)]
            for low in [value(outcome.lower)]
            for size in range(
                low, min(low + 64, low + 64 if outcome.upper is None else value(outcome.upper)) + 1
            )
        ]
    return points


def _outcome(spec, value):
    """`works`, `fails` or `unknown`, for one choice of outcomes."""
    gaps = [gap for gap in spec.gaps if value(gap.condition)]
    trusted = min((gap.trusted for gap in gaps if gap.trusted is not None), default=None)
    if not all(value(requirement.condition) for requirement in spec.requirements[:trusted]):
        return "fails"
    return "unknown" if gaps else "works"


def _types(spec, name, value):
    arms = spec.tensors[name].arms if name in spec.tensors else ()
    return {(tuple(map(value, x.shape)), x.dtype) for path, x in arms if value(path)}


def compare(model, dims, data=("ones", "random data"), points=None, runs_unknown=True):
    """Counts the sizes in the box `dims` by outcome, and lists each disagreement.

    Where onnxruntime runs, every value of the main graph must have the predicted shape and dtype.
    """
    followed = shapesmt.from_onnx(model, dims)._onnx
    spec, tally, wrong = followed.constraints, Counter(), []
    del spec.requirements[followed.node_requirements :]  # it runs without the shapes that the file stores
    runner = Runner(runnable(followed.loaded, spec.tensors))
    box = itertools.product(*(range(low, high + 1) for low, high in dims.values()))
    for sizes in points or (dict(zip(dims, each, strict=True)) for each in box):
        values = [Evaluator(point) for point in _points(spec, sizes)]
        outcomes = [_outcome(spec, value) for value in values]
        working = [value for value, outcome in zip(values, outcomes, strict=True) if outcome == "works"]
        predicted = outcomes[0] if len(set(outcomes)) == 1 else "depends on data"
        if predicted == "unknown" and not runs_unknown:  # onnxruntime may crash there
            tally[predicted] += 1
            continue
        for kind in data:
            run = runner.run(
                {name: feed.filled(kind) for name, feed in feeds_at(followed, values[0]).items()}
            )
            tally["impossible" if run.outcome == "impossible" else predicted] += 1
            if (predicted, run.outcome) in (("works", "fails"), ("fails", "runs")):
                wrong.append(
                    f"at {sizes} with {kind}: predicted {predicted}, but it {run.outcome} {run.cause}"
                )
            elif predicted == "works":
                for name, x in run.outputs.items():
                    types = set().union(*(_types(spec, name, value) for value in working))
                    if types and (x.shape, x.dtype.name.replace("object", "string")) not in types:
                        wrong.append(
                            f"at {sizes} with {kind}: {name} is {x.dtype}{x.shape}, not {sorted(types)[:3]}"
                        )
    return tally, wrong


def assert_agrees(graph, dims, opset=18, functions="", **options):
    """Every size must be decided, and rightly."""
    tally, wrong = compare(model_of(graph, opset, functions), dims, **options)
    assert not wrong, wrong[:5]
    assert not tally["unknown"] and not tally["impossible"], tally
    return tally
