"""An ONNX model in onnxruntime. Each value of its main graph is made an output, so that all are compared."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from math import prod
from typing import Any

import numpy as np

from shapesmt.errors import LimitError
from shapesmt.frontends.onnx import runtime
from shapesmt.frontends.onnx.assemble import Followed
from shapesmt.frontends.onnx.preparing import feeds_at, runnable
from shapesmt.fuzzing.records import TOO_COSTLY, Case, Data, Run, Seen
from shapesmt.fuzzing.target import Target
from shapesmt.spec.display import data_bounds
from shapesmt.spec.dtypes import FULL_FLOATS, INTEGERS
from shapesmt.terms import Bool, Evaluator, variables_of

# What onnxruntime can hand over as a NumPy array.
_PLAIN = frozenset((*FULL_FLOATS, *INTEGERS, "float16", "bool", "uint16", "uint32", "uint64"))
# It cannot be stopped between two nodes, so a run's cost is told beforehand, from the elements that it makes.
_ELEMENT_COST = 500
# An integer input is taken to be valid as an index or a count, so one of these has to do.
_INTEGER_DATA = ("ones", "zeros")


class GraphTarget(Target):
    name = "onnxruntime"
    knows_lines = has_all_outputs = False

    def __init__(self, followed: Followed) -> None:
        import_module("onnxruntime")
        # A shape that the file states is no reason for a run to fail.
        spec = followed.constraints
        super().__init__(replace(spec, requirements=spec.requirements[: followed.node_requirements]))
        self._followed = followed

    def prepare(self, seconds: float) -> None:
        tensors = self.constraints.tensors
        plain = [
            n for n, value in tensors.items() if value.arms and {x.dtype for _, x in value.arms} <= _PLAIN
        ]
        self._runnable = runnable(self._followed.loaded, plain)

    @cached_property
    def _runner(self) -> runtime.Runner:
        return runtime.Runner(self._runnable)

    def run(self, case: Case, budget: float) -> Run:
        value = Evaluator({dim.var: case.sizes[name] for name, dim in self.constraints.dims.items()})
        feeds, work = feeds_at(self._followed, value), _ELEMENT_COST * self._elements(value)
        if feeds is None:
            return Run("skipped", "the type of an input is not known")
        if work > budget:
            return Run("skipped", TOO_COSTLY)
        has_integers = any("int" in feed.dtype for feed in feeds.values())
        # An index that is computed from the integers may be out of range for only one of them.
        seeks_failure = has_integers and self._must_fail(value)
        for integers in _INTEGER_DATA[: 1 + has_integers]:
            rng = np.random.default_rng(case.seed)
            try:
                run = self._runner.run(
                    {n: _filled(feed, case.data, integers, rng) for n, feed in feeds.items()}
                )
            except (TypeError, ValueError, MemoryError) as error:
                return Run("skipped", f"the inputs cannot be made: {error}")
            if run.outcome != ("runs" if seeks_failure else "fails"):
                break
        if run.outcome == "impossible":
            return Run("skipped", f"onnxruntime cannot run the model: {run.cause}")
        if run.outcome == "fails":
            return Run("raised", run.cause, work=work)
        arrays = {name: x for name, x in run.outputs.items() if isinstance(x, np.ndarray)}
        seen = {n: Seen(x.shape, "string" if x.dtype == object else x.dtype.name) for n, x in arrays.items()}
        in_order = {name: seen[name] for name in self.constraints.tensors if name in seen}
        return Run("ran", tensors=in_order, work=work)

    @cached_property
    def _conditions_on_sizes(self) -> list[Bool]:
        conditions = (requirement.condition for requirement in self.constraints.requirements)
        return [c for c in conditions if all(v.role == "dim" for v in variables_of(c))]

    def _must_fail(self, value: Evaluator) -> bool:
        with suppress(LimitError):
            return not all(map(value, self._conditions_on_sizes))
        return False

    @cached_property
    def _least_shapes(self) -> list[tuple[Any, list[Any]]]:
        spec = self.constraints
        return [
            (
                all(v.role == "dim" for v in variables_of(path)) and path,
                [data_bounds(n, spec)[0] for n in x.shape],
            )
            for value in spec.tensors.values()
            for path, x in value.arms
        ]

    def _elements(self, value: Evaluator) -> float:
        with suppress(LimitError):
            return sum(max(prod(map(value, shape)), 0) for path, shape in self._least_shapes if value(path))
        return float("inf")


def _filled(feed: runtime.Feed, data: Data, integers: str, rng: np.random.Generator) -> Any:
    if feed.dtype == "bool" and data != "random":
        return feed.filled("ones" if data == "high" else "zeros")
    if "float" not in feed.dtype:
        return feed.filled("random data" if feed.dtype == "bool" else integers)
    if data in ("random", "example"):
        numbers = rng.standard_normal(feed.shape)
    else:
        numbers = rng.random(feed.shape) + (data != "positive")
        numbers *= {"high": 100, "low": -100, "zeros": 0}.get(data, 1)
    array = np.asarray(numbers, feed.dtype)
    return array if feed.length is None else [array] * feed.length
