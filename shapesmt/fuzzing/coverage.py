"""Which branches and requirements the runs have reached."""

from contextlib import suppress

from shapesmt.analysis.result import Sizes
from shapesmt.errors import LimitError
from shapesmt.fuzzing.records import Coverage, Run
from shapesmt.sampling import Kind, Sampler
from shapesmt.smt import Undecided
from shapesmt.spec.constraints import Requirement
from shapesmt.terms import Bool, Evaluator, negate, show


class Tally:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._branches = sampler.branches()
        self._sizes: list[Sizes] = []
        self._broken: set[Requirement] = set()
        # The ways of the runs that came to their end, and of the others.
        self._finished: set[Bool] = set()
        self._begun: set[Bool] = set()

    def features(self, sizes: Sizes) -> set[object]:
        status, requirement, _ = self._sampler.predict(sizes)
        return {requirement, *((status, way) for way in self._ways(sizes))}

    def add(self, sizes: Sizes, run: Run) -> None:
        self._sizes.append(sizes)
        (self._finished if run.ending == "ran" else self._begun).update(self._ways(sizes))
        if run.ending == "raised" and (requirement := self._sampler.predict(sizes).requirement):
            self._broken.add(requirement)

    def coverage(self) -> Coverage:
        dims, found = self._sampler.constraints.dims, Coverage()
        for name in (name for name, dim in dims.items() if self._sizes and not dim.labels):
            values = [int(sizes[name]) for sizes in self._sizes]
            found.ranges[name] = min(values), max(values)
        for way in (way for branch in self._branches for way in (branch, negate(branch))):
            if way in self._finished or (way in self._begun and not self._has(way, "valid")):
                found.branches[show(way)] = True
            elif self._has(way, "declared"):
                found.branches[show(way)] = False
        found.requirements = [(r.origin, r.text, r in self._broken) for r in self._sampler.requirements()]
        return found

    def _ways(self, sizes: Sizes) -> list[Bool]:
        value = Evaluator({dim.var: int(sizes[n]) for n, dim in self._sampler.constraints.dims.items()})
        with suppress(LimitError):
            return [branch if value(branch) else negate(branch) for branch in self._branches]
        return []

    def _has(self, way: Bool, kind: Kind) -> bool:
        with suppress(Undecided):
            return self._sampler.where(way).has(kind)
        return True
