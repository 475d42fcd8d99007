"""Each named tensor's shape and dtypes, simplified for the declared sizes."""

from contextlib import suppress
from copy import deepcopy
from functools import cache
from typing import Any

from shapesmt.analysis.describe import Describer
from shapesmt.analysis.failures import Failures
from shapesmt.analysis.region import Region
from shapesmt.errors import LimitError
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.constraints import Cases, Constraints
from shapesmt.spec.devices import CPU
from shapesmt.spec.display import data_bounds, depends_on_data
from shapesmt.spec.dtypes import DTYPES, EVERY_DTYPE
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.terms import Bool, Facts, Int, any_of, same, select, show


def tensor_shapes(constraints: Constraints, solver: Solver) -> dict[str, dict[str, Any]]:
    read = cache(_Reader(constraints, solver).entry)  # a graph's tensors share few types
    return {name: _copied(read(value)) for name, value in constraints.tensors.items()}


def _copied(entry: dict[str, Any]) -> dict[str, Any]:
    if entry["shape"] is None:
        return deepcopy(entry)
    copy = {key: items.copy() for key, items in entry.items()}
    if "bounds" in copy:
        copy["bounds"] = [*map(list, copy["bounds"])]
    return copy


class _Reader:
    def __init__(self, constraints: Constraints, solver: Solver) -> None:
        self._constraints = constraints
        self._declared = Region(solver, constraints.declared())
        self._facts = Facts(*constraints.declared())
        self._working = self._declared
        self._axis, self._bounds = cache(self._axis_of), cache(self._bounds_of)
        if any(dim.labels for dim in constraints.dims.values()):
            self._narrow()

    def _narrow(self) -> None:
        """A dtype or a device with which nothing works is not one that a tensor can have."""
        certain = Failures(self._constraints, self._declared, self._facts).certain()
        working = self._declared.where(*(self._facts.simplify(condition) for _, condition in certain))
        with suppress(Undecided):
            self._working = self._declared if working.is_empty() else working

    def _possible(self, arms: list[tuple[Bool, TensorType]], part: str) -> list[Any]:
        paths: dict[Any, list[Bool]] = {}
        for path, x in arms:
            paths.setdefault(getattr(x, part), []).append(path)
        return [
            label
            for label in paths
            if len(paths) == 1 or self._is_possible(any_of(paths[label]), self._working)
        ] or [*paths]

    def _is_possible(self, path: Bool, region: Region) -> bool:
        with suppress(Undecided):
            return path is True or region.find(path, quick=True) is not None
        return True

    def _axis_of(self, size: Int | None) -> int | str | None:
        with suppress(LimitError):
            size = None if size is None else self._facts.simplify(size)
            if size is not None and not depends_on_data(size):
                return size if isinstance(size, int) else show(size)
        return None

    def _type(self, shape: list[Int]) -> dict[str, Any]:
        shape = [self._facts.simplify(size) for size in shape]
        entry: dict[str, Any] = {"shape": [*map(self._axis, shape)]}
        if any(map(depends_on_data, shape)):
            entry["bounds"] = [list(self._bounds(size)) for size in shape]
        return entry

    def _bounds_of(self, size: Int) -> list[int | str | None]:
        return [*map(self._axis, data_bounds(size, self._constraints, self._facts))]

    def entry(self, value: Cases[TensorType]) -> dict[str, Any]:
        arms = [(path, x) for path, x in value.arms if self._is_possible(path, self._declared)]
        properties = {"dtypes": sorted(self._possible(arms, "dtype"), key=EVERY_DTYPE.index) or list(DTYPES)}
        for key, part, default in (("devices", "device", CPU), ("requires_grad", "requires_grad", False)):
            if any(getattr(x, part) != default for _, x in arms):
                properties[key] = sorted(self._possible(arms, part))
        shapes: dict[Shape, list[Bool]] = {}
        for path, x in arms:
            shapes.setdefault(x.shape, []).append(path)
        return {**self._shape([(any_of(paths), shape) for shape, paths in shapes.items()]), **properties}

    def _shape(self, arms: list[tuple[Bool, Shape]]) -> dict[str, Any]:
        if len({len(shape) for _, shape in arms}) == 1:
            sizes = list(arms[-1][1])
            for path, shape in arms[-2::-1]:
                sizes = [a if same(a, b) else select(path, a, b) for a, b in zip(shape, sizes, strict=True)]
            return self._type(sizes)
        entry: dict[str, Any] = {"shape": None}
        if arms:
            describer = Describer(self._declared)
            entry["cases"] = [
                {"when": describer.text(describer.shorten(path, {})), **self._type(list(shape))}
                for path, shape in arms
            ]
        return entry
