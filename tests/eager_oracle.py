"""Holding the report on a model against eager runs of that model."""

import itertools
import math
import random
import warnings

import torch
from torch.utils._pytree import tree_leaves

from shapesmt.frontends.pytorch.state import restored

# How far an axis without a maximum is tried.
UNBOUNDED = 24


def value(expression, point):
    return eval(str(expression), {"math": math}, dict(point))


def ranges(spec):
    extents = {name: dim.extent for name, dim in spec._constraints.dims.items()}
    return {name: range(e.min, (e.max or e.min + UNBOUNDED) + 1) for name, e in extents.items()}


def every_point(spec):
    spans = ranges(spec)
    return [dict(zip(spans, sizes, strict=True)) for sizes in itertools.product(*spans.values())]


def telling_points(spec, report, *, boundaries=4, others=3):
    """The corners, which include size 1; the counterexamples; both sides of boundaries; and random sizes."""
    spans, rng = ranges(spec), random.Random(0)
    corners = itertools.product(*((span[0], span[-1]) for span in spans.values()))
    points = [dict(zip(spans, sizes, strict=True)) for sizes in corners]
    points += [finding["counterexample"] for finding in report.findings]
    points += [{name: rng.choice(span) for name, span in spans.items()} for _ in range(others)]
    for base, (name, span) in itertools.product((points[0], points[-1]), spans.items()):
        line = [base | {name: size} for size in span]
        steps = [
            pair
            for pair in itertools.pairwise(line)
            if value(report.valid, pair[0]) != value(report.valid, pair[1])
        ]
        # A periodic condition has too many to run them all.
        points += itertools.chain(*steps[:boundaries], *steps[-boundaries:])
    return list({tuple(sorted(point.items())): point for point in points}.values())


def run(spec, point):
    """The output tensors, or the error."""
    args, kwargs = spec._call.inputs_at(point)
    try:
        with restored(spec._call.model), torch.no_grad(), warnings.catch_warnings(action="ignore"):
            result = spec._call.model(*args, **kwargs)
    except Exception as error:
        return error
    return [x for x in tree_leaves(result) if isinstance(x, torch.Tensor)]


def disagreements(spec, report, points):
    shapes = spec.shapes() if report.valid else {}
    failures = [finding["counterexample"] for finding in report.findings if not finding["outcomes"]]
    # Where only some data fails, the example's may pass.
    is_exact = report.valid is not None and len(failures) == len(report.findings)
    for point in points:
        outputs = run(spec, point)
        works = value(report.valid or report.result.known_to_work, point)
        if isinstance(outputs, Exception):
            if works:
                yield f"at {point} it is said to work, but torch raises {outputs!r}"
        elif point in failures or (is_exact and not works):
            yield f"at {point} it is said to fail, but torch runs it"
        elif works and shapes:
            yield from _output_disagreements(shapes, outputs, point)


def _output_disagreements(shapes, outputs, point):
    for i, output in enumerate(outputs):
        entry = shapes.get(f"output_{i}", {"shape": None, "dtypes": []})
        cases = [case for case in entry.get("cases", [entry]) if value(case.get("when", True), point)]
        said = [
            [size if size is None else value(size, point) for size in case["shape"]]
            for case in cases
            if case["shape"] is not None
        ]
        fits = not said or any(
            len(shape) == output.ndim
            and all(a in (None, b) for a, b in zip(shape, output.shape, strict=True))
            for shape in said
        )
        if not fits or str(output.dtype).removeprefix("torch.") not in entry["dtypes"]:
            yield f"at {point} output {i} is {output.dtype}{list(output.shape)}, not {entry['dtypes']}{said}"
