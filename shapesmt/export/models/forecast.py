"""Each export, even one that fails, shows torch's guards along one path. They predict the next one's."""

from dataclasses import dataclass

from shapesmt.export.models.space import Point, Space, order
from shapesmt.frontends.exports import Export, TracedGuard
from shapesmt.terms import Bool, Formula, Var, all_of, both, negate, term_of, variables_of

# An example need be no further than this from the least size of its dim.
_FAR_ENOUGH = 100


@dataclass
class Attempt:
    export: Export
    example: Point | None
    # Whether it was strict, and which RNNs it traced as loops. Another tracer meets other guards.
    tracer: tuple[bool, tuple[str, ...]]
    # torch needs no guard for what the ranges of named Dims imply.
    ranges: Bool


class Forecast:
    """`left` holds at the sizes that no program serves yet."""

    def __init__(self, space: Space, traces: list[Attempt], left: Bool) -> None:
        self._space, self._traces, self._left = space, traces, left

    def next_example(self, own: Point | None, static: set[Var]) -> Point | None:
        """A plain, cheap size among the most sizes that nothing known so far tells apart."""
        space = self._space
        left = space.select(self._left)
        if not left:
            return self._least_but_plain()
        groups = [group for path in space.paths if (group := space.select(path, left))] or [left]
        for attempt in self._traces:
            groups = self._split(groups, attempt)
        if static and not space.is_listed:  # each value needs a program, so take the cheapest
            groups = [min(groups, key=lambda group: min(map(order, group)))]
        group = max(groups, key=len)
        group.sort(key=order)
        if own is not None and min(own, default=2) > 1 and self._is_among(own, group):
            return own
        # Sizes near a bound, even sizes and equal sizes often meet guards of their own.
        columns = zip(space.variables, map(sorted, zip(*group, strict=True)), strict=True)
        aims = [c[0] if v in static else min(c[len(c) // 3], c[0] + _FAR_ENOUGH) for v, c in columns]

        def oddity(point: Point) -> tuple[int, float]:
            distance = sum(abs(n - aim) / aim for n, aim in zip(point, aims, strict=True) if aim)
            repeats = len(point) - len(set(point))
            return sum(n < 2 for n in point), distance + repeats + sum(n % 2 == 0 for n in point) / 2

        return min(group, key=oddity)

    def _least_but_plain(self) -> Point | None:
        """An example of 1 would make its dim static."""
        space, wanted = self._space, self._left
        if space.least_working(wanted) is None:
            return None
        for v in space.variables:
            if space.least_working(both(wanted, term_of(v) >= 2)) is not None:
                wanted = both(wanted, term_of(v) >= 2)
        return space.least_working(wanted)

    def _is_among(self, point: Point, group: list[Point]) -> bool:
        space = self._space
        if not space.holds(both(*space.working.formulas, self._left), point):
            return False
        return point in group or (not space.is_listed and space.holds(self.predicted(point)[0], group[-1]))

    def _split(self, groups: list[list[Point]], attempt: Attempt) -> list[list[Point]]:
        """Two sizes part at the first guard that only one of them passes."""
        passing = self._space.select(attempt.ranges, (point for group in groups for point in group))
        exits: dict[Point, int] = {}
        for i, guard in enumerate(attempt.export.guards):
            still = self._space.select(guard.condition, passing)
            if len(still) < len(passing):
                exits |= dict.fromkeys(set(passing).difference(still), i)
            passing = still
        parts: dict[tuple[int, int], list[Point]] = {}
        for number, group in enumerate(groups):
            for point in group:
                parts.setdefault((number, exits.get(point, -1)), []).append(point)
        return list(parts.values())

    def predicted(self, point: Point) -> tuple[Bool, list[TracedGuard] | None]:
        """The most that an export at this size can serve; and its guards, if they are all known."""
        space, conditions, known = self._space, list[Bool](), None
        is_stuck = False
        for attempt in (attempt for attempt in self._traces if space.holds(attempt.ranges, point)):
            guards = attempt.export.guards
            for guard in guards:
                holds = space.holds(guard.condition, point)
                # Where the example was 1, a larger one has no such guard.
                if holds or guard.asker != "example":
                    conditions.append(guard.condition if holds else negate(guard.condition))
                if not holds:
                    break
            else:
                is_stuck |= attempt.export.ending == "data"
                known = guards if attempt.export.ending in ("exported", "constraints") else known
        if known is None and not is_stuck:
            conditions += [path for path in space.paths if space.holds(path, point)][:1]
        return both(self._left, *conditions), known

    def specialized(self, point: Point) -> set[Var]:
        """The dims that the model turns into ints, which it will do at other sizes as well."""
        asked = [g for a in self._traces for g in a.export.guards if g.asker in ("int", "rnn")]
        pinned = all_of(guard.condition for guard in asked if self._space.holds(guard.condition, point))
        spans = self._space.box(pinned) if isinstance(pinned, Formula) else {}
        return {v for v in variables_of(pinned) if spans[v].min == spans[v].max}
