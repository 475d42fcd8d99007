"""A set of sizes, compiled so that members are built without the solver."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, product

from shapesmt.analysis.region import Region
from shapesmt.sampling.choices import Choose, Reach, chooser, picker, reaches
from shapesmt.sampling.group import Group, Pick
from shapesmt.sampling.values import Values
from shapesmt.smt import Solver, Undecided
from shapesmt.smt.problem import Problem, connected, flatten, tighten
from shapesmt.terms import MAX_SIZE, Bool, Formula, Var, term_of, variables_of

Point = dict[Var, int]
_PROBES, _ANCHORS, _PATIENCE = 12, 48, 3_000
# A quick look asks the solver only about formulas up to this weight, and otherwise searches a few times.
_LIGHT, _QUICK_SEARCHES = 20, 3


def lowest(variable: Var, values: Values) -> int:
    return 0


class _Part:
    """A group, and members of it that the solver found, for when its search gives up."""

    def __init__(
        self, spans: dict[Var, range], formulas: Sequence[Formula], solver: Solver, *, quick: bool
    ) -> None:
        self._group = Group(spans, formulas)
        self.variables = self._group.variables
        box = Problem({v: (span[0], span[-1]) for v, span in spans.items()}, tuple(formulas))
        self._region = Region(solver, box.constraints())
        self._spans = spans
        self._reaches: list[Reach] = []
        self.members = self._group.members
        first = self._group.search(lowest) or self._first(box, quick)
        self.anchors = [first] if first else []
        self._is_probed = not formulas

    def _first(self, box: Problem, quick: bool) -> list[int] | None:
        """A small set is soon listed, where the solver can take long to show that it is empty."""
        with suppress(Undecided):
            return next(map(list, self.members(_PATIENCE)), None)
        if not quick:
            return self._solved(self._region.smallest())
        if box.linear or box.weight <= _LIGHT:
            return self._solved(self._region.solver.find(self._region.formulas, quick=True))
        choose = chooser(random.Random(0))
        for _ in range(_QUICK_SEARCHES):
            if point := self._group.search(picker(choose, {})):
                return point
        raise Undecided("a quick search found no such size")

    def _solved(self, point: Point | None) -> list[int] | None:
        return None if point is None else [point.get(v, self._spans[v][0]) for v in self.variables]

    def probe(self) -> None:
        """Readies it for random draws, with more anchors if their searches often give up."""
        if self._is_probed:
            return
        self._is_probed, rng = True, random.Random(0)
        self._reaches = reaches(self._group)
        choose, found, misses = chooser(rng), list(self.anchors), 0
        for _ in range(_PROBES):
            point = self._group.search(picker(choose, {}))
            found += [point] if point else []
            misses += point is None
            if misses > 1:
                break
        for i in range(_ANCHORS if misses > 1 else 0):
            variable = self.variables[i % len(self.variables)]
            size, span = term_of(variable), self._spans[variable]
            low = span[choose(span)]
            with suppress(Undecided):
                near = self._region.find(size >= low, size <= 2 * low + 8, quick=True)
                found += [point] if (point := self._solved(near)) else []
        self.anchors = [list(point) for point in sorted(set(map(tuple, found)))]

    def draw(self, choose: Choose) -> list[int]:
        options = self._reaches
        return self.member(picker(choose, options[choose(range(len(options)))] if options else {}))

    def member(self, pick: Pick) -> list[int]:
        if point := self._group.search(pick):
            return point
        anchors = self.anchors
        for i, variable in enumerate(self.variables):
            values = Values([sorted({anchor[i] for anchor in anchors})])
            value = values[pick(variable, values)]
            anchors = [anchor for anchor in anchors if anchor[i] == value]
        return anchors[0]


class Spaces:
    """Compiles sets over the same dims. They share the groups that they have in common."""

    def __init__(self, variables: Sequence[Var], solver: Solver) -> None:
        self._variables, self._solver = variables, solver
        self._parts: dict[object, _Part] = {}

    def of(self, formulas: Iterable[Bool], *, quick: bool = False) -> Space | None:
        """None if the set is empty. Raises Undecided if no member is found, and yet there may be one."""
        parts = flatten(formulas)
        problem = None if parts is None else tighten(parts)
        if problem is None:
            return None
        ends = {v: problem.box.get(v, v.interval) for v in self._variables}
        spans = {v: range(int(low), int(min(high, MAX_SIZE)) + 1) for v, (low, high) in ends.items()}
        if not all(spans.values()):
            return None
        linked = {v: group for group in connected(problem.formulas) for v in variables_of(*group)}
        found: dict[object, _Part] = {}
        for variable in self._variables:
            group = linked.get(variable, [])
            members = set(variables_of(variable, *group))
            own = {v: span for v, span in spans.items() if v in members}
            key = (*own.items(), frozenset(group))
            if key not in self._parts:
                self._parts[key] = _Part(own, group, self._solver, quick=quick)
            found[key] = self._parts[key]
            if not found[key].anchors:
                return None
        return Space(list(found.values()))


class Space:
    """A set that is not empty. Whatever is picked, the result is a member."""

    def __init__(self, parts: list[_Part]) -> None:
        self._parts = parts

    def prepare(self) -> Space:
        """Does what random draws may need of the solver."""
        for part in self._parts:
            part.probe()
        return self

    def member(self, pick: Pick) -> Point:
        point: Point = {}
        for part in self._parts:
            point.update(zip(part.variables, part.member(pick), strict=True))
        return point

    def draw(self, choose: Choose) -> Point:
        point: Point = {}
        for part in self._parts:
            point.update(zip(part.variables, part.draw(choose), strict=True))
        return point

    def first(self, count: int) -> Iterator[Point]:
        """So many members, or else all. Raises Undecided if they cannot be listed."""
        variables = [variable for part in self._parts for variable in part.variables]
        for rows in islice(product(*(islice(part.members(), count) for part in self._parts)), count):
            yield dict(zip(variables, chain.from_iterable(rows), strict=True))

    def near(self, target: Mapping[Var, int], *, above: Var | None = None) -> Point:
        """Each dim takes its greatest value up to the target; `above` takes its least from there on."""

        def pick(variable: Var, values: Values) -> int:
            if variable is above:
                return min(values.up_to(target[variable] - 1), values.count - 1)
            return max(values.up_to(target[variable]) - 1, 0)

        return self.member(pick)
