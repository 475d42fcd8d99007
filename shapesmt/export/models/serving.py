"""The sizes at which an exported program runs and equals the model."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from math import prod
from typing import TYPE_CHECKING

from shapesmt.errors import LimitError
from shapesmt.export.models.plans import Plan
from shapesmt.export.models.space import Point, Space, order
from shapesmt.frontends.exports import Export
from shapesmt.smt import Undecided
from shapesmt.terms import Bool, Formula, all_of, any_of, both, evaluate, negate

if TYPE_CHECKING:
    from shapesmt.frontends.pytorch.call import ExportCall
    from shapesmt.frontends.pytorch.comparing import Comparison

# A run is cheap while its inputs are no larger than this many times the example's, or than this many numbers.
_GROWTH, _SMALL = 4, 4096
_MAX_CASES = 24


@dataclass
class Program:
    plan: Plan
    export: Export
    serves: Bool = False
    agreed: list[Point] = field(default_factory=list)
    disagreed: list[Point] = field(default_factory=list)
    # Sizes 1 at which the model takes a path that torch did not trace, but the runs agreed.
    only_tested: list[Point] = field(default_factory=list)


def verified(call: ExportCall, space: Space, plan: Plan, export: Export, example: Point) -> Program:
    program = Program(plan, export)
    _Verifier(call, space, program, example).run()
    return program


class _Verifier:
    """torch assumes in silence that sizes are at least 2, so each size 1 is a case apart."""

    def __init__(self, call: ExportCall, space: Space, program: Program, example: Point) -> None:
        self._call, self._space, self._program, self._example = call, space, program, example
        self._results: dict[Point, Comparison] = {}
        self._affordable = max(_SMALL, _GROWTH * self._numbers(example))

    def _numbers(self, point: Point) -> int:
        values = dict(zip(self._space.variables, point, strict=True))
        return sum(prod(evaluate(size, values) for size in given.sizes) for given in self._call.inputs)

    def _run(self, point: Point) -> Comparison:
        from shapesmt.frontends.pytorch.comparing import compare

        if point not in self._results:
            space, program = self._space, self._program
            self._results[point] = result = compare(
                self._call, program.export.module, space.sizes(point), space.solver.deadline
            )
            if result != "no result":
                (program.agreed if result.startswith("same") else program.disagreed).append(point)
        return self._results[point]

    def _fails(self, point: Point) -> bool:
        return self._run(point) in ("differs", "raises")

    def run(self) -> None:
        space, program = self._space, self._program
        export = program.export
        claim = space.facts.simplify(both(program.plan.ranges, export.accepts, export.assumed))
        axes = {
            size: None for given in self._call.inputs for size in given.sizes if not isinstance(size, int)
        }
        values = dict(zip(space.variables, self._example, strict=True))
        ones = [space.facts.simplify(size <= 1) for size in axes if evaluate(size, values) > 1]
        ones = [one for one in ones if one is not False]
        usual = both(claim, *map(negate, ones))
        if any(map(self._fails, self._corners(usual))):
            return
        for one in ones:
            claim = both(claim, negate(self._unserved_ones(one, claim, usual, ones)))
        if len(ones) > 1 and (point := space.least_working(both(claim, any_of(ones)))) and self._fails(point):
            claim = both(claim, negate(all_of(one for one in ones if space.holds(one, point))))
        tested = [point for point in program.agreed if not space.is_known and self._results[point] == "same"]
        program.serves = both(claim, any_of([space.proved, *map(space.at, tested)]))

    def _corners(self, condition: Bool) -> Iterator[Point]:
        """The smallest size, and for each dim the greatest that is cheap to run."""
        space = self._space
        least = space.least_working(condition)
        if least is None:
            return
        yield least
        cheap = [point for point in space.select(condition) if self._numbers(point) <= self._affordable]
        for i in range(len(least) if cheap else 0):
            yield max(cheap, key=lambda point: (point[i], -sum(point)))

    def _unserved_ones(self, one: Bool, claim: Bool, usual: Bool, ones: list[Bool]) -> Bool:
        space, unserved = self._space, list[Bool]()
        alone = all_of(negate(other) for other in ones if other is not one)
        inside = space.select(both(claim, one))
        # A sample can miss a narrow path, so then the solver is asked about each.
        paths = [path for path in space.paths if not space.is_listed or space.select(path, inside)]
        cases = [(path, point) for path in paths if (point := self._first(both(claim, one, path), alone))]
        if len(cases) > _MAX_CASES:
            return one
        for path, point in cases:
            case = both(claim, one, path)
            if not isinstance(path, Formula) or self._is_reached(both(usual, path)):
                others = [p for p in space.select(case, inside) if self._numbers(p) <= self._affordable]
                if not self._run(point).startswith("same") or any(
                    map(self._fails, sorted(others, key=order)[-1:])
                ):
                    unserved.append(both(one, path))
            elif all(self._run(p) == "same" for p in (point, *self._corners(case))):
                self._program.only_tested.append(point)
            else:
                unserved.append(both(one, path))
        return one if unserved and len(unserved) == len(cases) else any_of(unserved)

    def _first(self, case: Bool, preferred: Bool) -> Point | None:
        point = self._space.least_working(case)
        return point and (self._space.least_working(both(case, preferred)) or point)

    def _is_reached(self, condition: Bool) -> bool:
        with suppress(Undecided, LimitError):
            return bool(self._space.select(condition)) or self._space.least_working(condition) is not None
        return False
