"""Each named tensor's shape and dtypes, simplified for the declared sizes."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from shapesmt.analysis.describe import Describer
from shapesmt.analysis.region import Region
from shapesmt.errors import LimitError
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.constraints import Cases, Constraints
from shapesmt.spec.display import data_bounds, depends_on_data
from shapesmt.spec.dtypes import DTYPES
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, Facts, Int, same, select, show


def tensor_shapes(constraints: Constraints, solver: Solver) -> dict[str, dict[str, Any]]:
    reader = _Reader(constraints, solver)
    return {name: reader.entry(value) for name, value in constraints.tensors.items()}


class _Reader:
    def __init__(self, constraints: Constraints, solver: Solver) -> None:
        self._constraints = constraints
        self._declared = Region(solver, constraints.declared())
        self._facts = Facts(*constraints.declared())

    def _is_possible(self, path: Bool) -> bool:
        with suppress(Undecided):
            return path is True or self._declared.find(path, quick=True) is not None
        return True

    def _axis(self, size: Int | None) -> int | str | None:
        with suppress(LimitError):
            size = None if size is None else self._facts.simplify(size)
            if size is not None and not depends_on_data(size):
                return size if isinstance(size, int) else show(size)
        return None

    def _type(self, shape: list[Int]) -> dict[str, Any]:
        shape = [self._facts.simplify(size) for size in shape]
        entry: dict[str, Any] = {"shape": [*map(self._axis, shape)]}
        if any(map(depends_on_data, shape)):
            entry["bounds"] = [[*map(self._axis, data_bounds(size, self._constraints))] for size in shape]
        return entry

    def entry(self, value: Cases[TensorType]) -> dict[str, Any]:
        arms = [(path, x) for path, x in value.arms if self._is_possible(path)]
        dtypes = sorted({x.dtype for _, x in arms}, key=DTYPES.index) or list(DTYPES)
        if len({x.ndim for _, x in arms}) == 1:
            shape = list(arms[-1][1].shape)
            for path, x in arms[-2::-1]:
                shape = [a if same(a, b) else select(path, a, b) for a, b in zip(x.shape, shape, strict=True)]
            return {**self._type(shape), "dtypes": dtypes}
        entry: dict[str, Any] = {"shape": None, "dtypes": dtypes}
        if arms:
            describer = Describer(self._declared)
            entry["cases"] = [
                {"when": describer.text(describer.shorten(path, {})), **self._type(list(x.shape))}
                for path, x in arms
            ]
        return entry
