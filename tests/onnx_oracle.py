"""Holding what shapesmt says of an ONNX model against onnxruntime, size by size."""

import itertools
from collections import Counter
from fractions import Fraction
from unittest import mock

import numpy as np
import onnx

import shapesmt
from shapesmt.frontends.onnx.claims import Claims
from shapesmt.frontends.onnx.floats import Ratio
from shapesmt.frontends.onnx.loops import TURN_OP
from shapesmt.frontends.onnx.preparing import feeds_at, runnable
from shapesmt.frontends.onnx.runtime import Runner
from shapesmt.frontends.onnx.twins import twin
from shapesmt.frontends.onnx.values import Tensor
from shapesmt.rules.ranges.elements import LIMITS, at, element_of, reads_in
from shapesmt.spec.constraints import Cases
from shapesmt.terms import Evaluator, variables_of

# An outcome is tried up to so far above its lower bound, and all of them together in so many ways.
_WIDEST, _MOST_POINTS = 64, 300


def model_of(graph, opset=18, functions=""):
    """From ONNX's text form. An output needs no shape: `g (float[n] x) => (y) { y = Relu (x) }`."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>\n'
    return onnx.parser.parse_model(header + graph + "\n" + functions)


def _drop_unused_outcomes(spec, contents):
    """A loop's trial turns leave some behind, and each one multiplies the choices."""
    terms = [each.condition for each in (*spec.requirements, *spec.gaps)]
    terms += [term for cases in spec.tensors.values() for path, x in cases.arms for term in (path, *x.shape)]
    for _, x, element in itertools.chain(*contents.values()):
        terms += [*(element or ())[:4], *((element and element.seen) or ())]
        for item in x.items or ():
            terms += [item.top, item.bottom, item.valid] if isinstance(item, Ratio) else [item]
    used = set(variables_of(*terms))
    for outcome in spec.outcomes[::-1]:
        if outcome.var in used:
            used.update(variables_of(outcome.lower, outcome.upper))
    spec.outcomes = [outcome for outcome in spec.outcomes if outcome.var in used]


def _points(spec, sizes):
    """The sizes with each choice of outcomes, and whether those are all of the choices."""
    points, is_whole = [{spec.dims[name].var: size for name, size in sizes.items()}], True
    for outcome in spec.outcomes:
        extended = []
        for point in points:
            value = Evaluator(point)
            low = value(outcome.lower)
            high = low + _WIDEST + 1 if outcome.upper is None else value(outcome.upper)
            is_whole &= high <= low + _WIDEST
            extended += [{**point, outcome.var: size} for size in range(low, min(high, low + _WIDEST) + 1)]
        is_whole &= len(extended) <= _MOST_POINTS
        points = extended[:: 1 + len(extended) // (_MOST_POINTS + 1)]
    return points, is_whole


def _outcome(spec, value):
    """`works`, `fails` or `unknown`, for one choice of outcomes."""
    gaps = [gap for gap in spec.gaps if value(gap.condition)]
    trusted = min((gap.trusted for gap in gaps if gap.trusted is not None), default=None)
    if not all(value(requirement.condition) for requirement in spec.requirements[:trusted]):
        return "fails"
    return "unknown" if gaps else "works"


def _choices(spec, points):
    """(outcome, evaluator) for each choice that the data can make. A loop has to get through every turn."""
    turns, groups = {outcome.var for outcome in spec.outcomes if outcome.op == TURN_OP}, {}
    for point in points:
        value, key = Evaluator(point), tuple(size for var, size in point.items() if var not in turns)
        groups.setdefault(key, []).append((_outcome(spec, value), value))
    return [min(group, key=lambda choice: choice[0]) for group in groups.values()]


def _follow(model, dims, with_contents):
    """Also gives each value's arms as (path, tensor, element), which only the front end itself can see."""
    contents, record = {}, Claims.record

    def record_contents(claims):
        builder = claims._builder
        builder.op = "contents"
        for value, x in builder.visits[-1][2].items() if with_contents else ():
            arms = x.arms if isinstance(x, Cases) else [(True, x)]
            contents[value and value.name] = [
                (path, y, element_of(twin(y)) if y.dtype in LIMITS and y.items is None else None)
                for path, y in arms
                if isinstance(y, Tensor)
            ]
        record(claims)

    with mock.patch.object(Claims, "record", record_contents):
        return shapesmt.from_onnx(model, dims)._onnx, contents


def _is_item(item, actual, value):
    if not isinstance(item, Ratio):
        return item != item or (item if isinstance(item, float) else value(item)) == actual
    if not value(item.valid):
        return True
    exact = Fraction(value(item.top), value(item.bottom))
    if item.error is None:
        return exact == actual
    # An inexact one is only relied on once it is rounded.
    return abs(exact - Fraction(actual)) <= Fraction(1, 4)


def _content_fault(x, element, array, value):
    actual = array.ravel().tolist()
    if x.items is not None:
        is_right = all(_is_item(*pair, value) for pair in zip(x.items, actual, strict=True))
        return None if is_right else x.items
    if element is None:
        is_right = "float" not in x.dtype or not any(n < x.span[0] or n > x.span[1] for n in actual)
        return None if is_right else x.span
    if not actual or not value(element.valid):
        return None
    if min(actual) < value(element.low) or max(actual) > value(element.high):
        return element.low, element.high
    if reads_in(element.term):
        return None
    if element.seen and not all(value(end) in actual for end in element.seen):
        return element.seen
    places = list(np.ndindex(array.shape))
    places = places[:: 1 + len(places) // 6] + places[-1:]
    return None if all(value(at(element.term, i)) == array[i] for i in places) else element.term


def _fault(spec, contents, outputs, value):
    """The first value of a run that differs from the prediction for this choice of outcomes."""
    for name, array in outputs.items():
        if name not in spec.tensors:
            continue
        arms = spec.tensors[name].arms
        types = [(tuple(map(value, x.shape)), x.dtype) for path, x in arms if value(path)]
        if set(types) != {(array.shape, array.dtype.name.replace("object", "string"))}:
            return f"{name} is {array.dtype}{array.shape}, not {types}"
    for name, array in outputs.items():
        for path, x, element in contents.get(name, ()):
            if value(path) and (said := _content_fault(x, element, array, value)) is not None:
                return f"{name} holds {array.tolist()}, not {said}"
    return None


def _other_data_fails(spec, value, runner, feeds):
    """A range of indices is refuted as soon as some data reaches its end."""
    failed = next(each for each in spec.requirements if not value(each.condition))
    if "looks up indices" not in failed.message[0]:
        return False
    rng = np.random.default_rng(0)
    trials = (
        {name: (rng.standard_normal(feed.shape) + shift).astype(feed.dtype) for name, feed in feeds.items()}
        for shift in rng.standard_normal(200)
    )
    return any(runner.run(trial).outcome == "fails" for trial in trials)


def compare(model, dims, data=("ones", "random data"), points=None, runs_unknown=True, contents=False):
    """Counts the sizes in the box `dims` by outcome, and lists each disagreement.

    Where onnxruntime runs, some one choice of outcomes must give every value of the main graph its shape and
    dtype. With `contents`, the same goes for the elements and ranges that were followed.
    """
    followed, contents = _follow(model, dims, contents)
    spec, tally, wrong = followed.constraints, Counter(), []
    del spec.requirements[followed.node_requirements :]  # it runs without the shapes that the file stores
    del spec.requirements[followed.node_requirements :]  # it runs without the shapes that the file stores
    _drop_unused_outcomes(spec, contents)
    runner = Runner(runnable(followed.loaded, spec.tensors))
    box = itertools.product(*(range(low, high + 1) for low, high in dims.values()))
    for sizes in points or (dict(zip(dims, each, strict=True)) for each in box):
        tried, is_whole = _points(spec, sizes)
        choices = _choices(spec, tried)
        outcomes = {outcome for outcome, _ in choices}
        predicted = choices[0][0] if len(outcomes) == 1 else "depends on data"
        if predicted == "unknown" and not runs_unknown:  # onnxruntime may crash there
            tally[predicted] += 1
            continue
        for kind in data:
            feeds = feeds_at(followed, choices[0][1])
            run = runner.run({name: feed.filled(kind) for name, feed in feeds.items()})
            tally["impossible" if run.outcome == "impossible" else predicted] += 1
            if (predicted, run.outcome) in (("works", "fails"), ("fails", "runs")):
                if is_whole and (
                    predicted == "works" or not _other_data_fails(spec, choices[0][1], runner, feeds)
                ):
                    said = f"predicted {predicted}, but it {run.outcome} {run.cause}"
                    wrong.append(f"at {sizes} with {kind}: {said}")
            elif run.outcome == "runs" and "unknown" not in outcomes:
                working = (value for outcome, value in choices if outcome == "works")
                faults = (_fault(spec, contents, run.outputs, value) for value in working)
                if (first := next(faults)) and all(faults) and is_whole:
                    wrong.append(f"at {sizes} with {kind}: {first}")
    return tally, wrong


def by_rules(model, dims=None, **options):
    """The report without a replay, which could hide a fault of the rules."""
    return shapesmt.Spec(shapesmt.from_onnx(model, dims, **options)._constraints).check()


def assert_agrees(graph, dims, opset=18, functions="", **options):
    """Every size must be decided, and rightly."""
    tally, wrong = compare(model_of(graph, opset, functions), dims, **options)
    assert not wrong, wrong[:5]
    assert not tally["unknown"] and not tally["impossible"], tally
    return tally
