"""Holds the report on an archive against real runs of the loaded program."""

import itertools
import math
import random

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import shapesmt


def _value(expression, point):
    return eval(str(expression), {"math": math}, point)


def _resized(example, shape):
    order = sorted(range(example.ndim), key=lambda axis: -example.stride(axis))
    result = torch.empty_permuted(
        shape, order if not example.is_contiguous() else sorted(order), dtype=example.dtype
    )
    for axis, size in enumerate(shape):
        example = example.index_select(axis, torch.arange(size) % example.shape[axis])
    return result.copy_(example)


def _points(spec, most):
    """All declared sizes if they are few; else the ends of the ranges, and some between."""
    dims, rng = spec._constraints.dims, random.Random(0)
    spans = [range(d.extent.min, (d.extent.max or d.extent.min + 39) + 1) for d in dims.values()]
    if math.prod(map(len, spans)) <= most:
        points = itertools.product(*spans)
    else:
        points = {tuple(rng.choice(rng.choice([s[:6], s[-2:], s, s])) for s in spans) for _ in range(most)}
    named = (dict(zip(dims, point, strict=True)) for point in sorted(points))
    assumed = [a.text for a in spec._constraints.assumptions if "%" in a.text and not a.origin.line]
    return [point for point in named if all(_value(text, point) for text in assumed)]


def compare(path, dims=None, most=200):
    """Gives the report and the number of runs. Each run must agree with `valid` and with the shapes."""
    spec, program = shapesmt.load(path, dims), torch.export.load(path)
    report, shapes, module = spec.check(), spec.shapes(), program.module()
    examples, structure = tree_flatten(program.example_inputs)
    failing = [finding["counterexample"] for finding in report.to_dict()["findings"]]
    claim, points = report.valid or report.result.known_to_work or "False", [*failing, *_points(spec, most)]
    for point in points:
        names, numbers = iter(spec._constraints.inputs), iter(n for n in point if not n[-1].isdigit())
        leaves = [
            _resized(x, [_value(n, point) for n in shapes[next(names)]["shape"]])
            if isinstance(x, torch.Tensor)
            else point.get(next(numbers, None), x)
            for x in examples
        ]
        args, kwargs = tree_unflatten(leaves, structure)
        try:
            with torch.no_grad(), torch.compiler.set_stance("force_eager"):
                outputs = [x for x in tree_leaves(module(*args, **kwargs)) if isinstance(x, torch.Tensor)]
        except Exception as error:
            assert not _value(claim, point), f"{point} is said to work, but raises {error!r}"
            continue
        assert point not in failing, f"{point} is said to fail, but runs"
        assert report.valid is None or _value(claim, point), f"{point} is not in `valid`, but runs"
        for i, output in enumerate(outputs):
            said = shapes[f"output_{i}"]
            if said["shape"] is not None:
                assert str(output.dtype).removeprefix("torch.") in said["dtypes"]
                for axis, size in zip(said["shape"], output.shape, strict=True):
                    assert axis is None or _value(axis, point) == size, (point, said, output.shape)
    return report, len(points)
