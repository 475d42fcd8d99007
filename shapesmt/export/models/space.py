"""The declared and the working sizes of a model: sampling, counting and describing parts of them."""

import random
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import product
from math import gcd, inf, prod

from shapesmt.analysis.describe import Describer
from shapesmt.analysis.outcomes import mentions_outcome
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Progression, Result, Sizes
from shapesmt.errors import LimitError, Origin, SpecError
from shapesmt.export.models.records import Share
from shapesmt.frontends.logs.guards import condition_of
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.constraints import Constraints
from shapesmt.terms import Bool, Facts, Formula, Var, all_of, both, conjuncts, negate, show, term_of, within
from shapesmt.terms.evaluation import compile_test

# A value for each dim, in the order of their declarations.
Point = tuple[int, ...]
Spans = dict[Var, Progression]
_LISTED, _SAMPLED, _THIN = 20_000, 4_000, 24
# How far an unbounded dim is sampled.
_REACH = 1024


class Space:
    """`pool` holds every working size if there are few, and else a fixed sample. Plans are made on it."""

    def __init__(self, constraints: Constraints, result: Result, solver: Solver) -> None:
        self.solver, self.dims = solver, constraints.dims
        self.variables = [dim.var for dim in self.dims.values()]
        stated = [item.condition for item in constraints.declarations()]
        self.declared = Region(solver, [f for f in stated if not mentions_outcome(f)])
        self.facts = Facts(*self.declared.formulas)
        # If the verdict is open, fixes aim at all declared sizes, but claim only those that are `proved`.
        self.is_known = result.works is not None
        self.works: Bool = True if result.works is None else result.works
        self.proved = self.works if self.is_known else self._parsed(result.known_to_work)
        self.working = self.declared.where(self.works)
        tight = result.tightened or {}
        self.spans = {
            dim.var: tight.get(name) or Progression(dim.extent.min, dim.extent.max, 1)
            for name, dim in self.dims.items()
        }
        outputs = constraints.tensors.get("output_0")
        paths = [path for path, _ in outputs.arms] if outputs else []
        self.paths = list(dict.fromkeys(map(_of_sizes, paths))) or [True]
        self.is_listed = _volume(self.spans) <= _LISTED
        self.pool = self._pool()

    def _parsed(self, text: str | None) -> Bool:
        with suppress(SpecError):
            return condition_of(text or "False", Origin(""), {v.name: term_of(v) for v in self.variables})
        return False

    def _pool(self) -> list[Point]:
        if self.works is False:
            return []
        inside = all_of(self.working.formulas)
        if self.is_listed:
            return self.select(inside, product(*map(_values, self.spans.values())))
        rng = random.Random(0)
        axes = [_values(span) for span in self.spans.values()]
        points = self.select(inside, {tuple(map(rng.choice, axes)): None for _ in range(_SAMPLED)})
        if len(points) < _THIN:  # the dims are tied to each other, so chance finds too few
            for _ in range(_THIN):
                v, axis = rng.choice(list(zip(self.variables, axes, strict=True)))
                with suppress(Undecided):
                    near = self.least(self.works, term_of(v) >= rng.choice(axis), self.typical)
                    points += [near] if near else []
        return sorted(set(points))

    @property
    def typical(self) -> Bool:
        """No dim is 1 that can be more."""
        return all_of(term_of(v) >= 2 for v, span in self.spans.items() if span.max != 1)

    def select(self, condition: Bool, points: Iterable[Point] | None = None) -> list[Point]:
        points = self.pool if points is None else points
        if not isinstance(condition, Formula):
            return list(points) if condition else []
        return list(filter(compile_test(list(conjuncts(condition)), self.variables), points))  # type: ignore[arg-type]

    def holds(self, condition: Bool, point: Point) -> bool:
        return bool(self.select(condition, [point]))

    def sizes(self, point: Point) -> Sizes:
        return dict(zip(self.dims, point, strict=True))

    def at(self, point: Point) -> Bool:
        return all_of(term_of(v) == size for v, size in zip(self.variables, point, strict=True))

    def least(self, *conditions: Bool) -> Point | None:
        """The smallest declared size at which these hold."""
        if self.is_listed and self.works in conditions:
            return min(self.select(all_of(conditions)), key=order, default=None)
        found = self.declared.smallest(*conditions)
        return None if found is None else tuple(found[v] for v in self.variables)

    def least_working(self, condition: Bool) -> Point | None:
        """If the solver cannot tell, the smallest of the pool."""
        try:
            return self.least(self.works, condition)
        except Undecided, LimitError:
            if found := self.select(condition):
                return min(found, key=order)
            raise

    def box(self, condition: Bool) -> Spans:
        """The range and step of each dim, where the model works and the condition holds."""
        if not self.is_listed:
            with suppress(Undecided, LimitError):
                region = self.working.where(condition)
                return {v: region.progression(v, unbounded=s.max is None) for v, s in self.spans.items()}
        columns = zip(*self.select(condition), strict=True)
        return dict(zip(self.variables, map(_progression, columns), strict=False)) or dict(self.spans)

    def text(self, condition: Bool, given: Bool = True) -> str:
        """Short Python that agrees with the condition at the declared sizes where `given` holds."""
        context = self.declared.where(given)
        condition = Facts(*context.formulas).simplify(condition)
        if isinstance(condition, Formula):
            with suppress(Undecided, LimitError):
                condition = _as_bounds(self._without_idle_parts(condition, context), context)
                region = context.where(condition)
                if region.is_empty():
                    return "False"
                involved = [v for v in self.variables if v in getattr(condition, "variables", ())]
                spans = {
                    v: region.progression(v, unbounded=self.dims[v.name].extent.max is None) for v in involved
                }
                describer = Describer(context)
                return describer.text(describer.shorten(condition, spans))
        return show(condition, may_be_zero=lambda divisor: True)

    def _without_idle_parts(self, condition: Formula, context: Region) -> Bool:
        """Most guards follow from a few. Where the declared sizes can be listed, that is quick to see."""
        ranges = {d.var: Progression(d.extent.min, d.extent.max, 1) for d in self.dims.values()}
        parts = sorted((f for f in conjuncts(condition) if isinstance(f, Formula)), key=lambda f: f.weight)
        kept: list[Bool] = []
        if _volume(ranges) > _LISTED:
            for part in parts:
                with suppress(Undecided):
                    if context.where(*kept).implies(part, quick=True):
                        continue
                kept.append(part)
            return all_of(kept)
        points = self.select(all_of(context.formulas), product(*map(_values, ranges.values())))
        for part in parts:
            if len(left := self.select(part, points)) < len(points):
                kept, points = [*kept, part], left
        return all_of(kept)

    def fraction(self, count: int) -> float | None:
        """What part of the working sizes so many of the pool stand for; None if the pool cannot tell."""
        is_fair = self.is_listed or (_volume(self.spans) < inf and len(self.pool) > _THIN)
        return count / len(self.pool) if is_fair and self.pool else None

    def share(self, condition: Bool) -> Share:
        kept, lost = len(self.select(condition)), self.least_working(negate(condition))
        share = Share(
            self.fraction(kept), None, None, None if lost is None else self.sizes(lost), not self.is_known
        )
        if self.is_listed:
            share.kept, share.working = kept, len(self.pool)
        return share

    def safe_box(self, condition: Bool, spans: Spans) -> Spans | None:
        """Ranges within `spans`, as wide as we can find, in which the condition always holds."""
        start = self.least(condition, *(s.holds(term_of(v)) for v, s in spans.items()))
        if start is None:
            return None
        box = {v: Progression(n, n, spans[v].step) for v, n in zip(self.variables, start, strict=True)}
        # All dims grow in turn by ever smaller strides, so that none takes all of the room.
        strides = [2**k for k in range(12)]
        for stride in (*strides, *(s for s in reversed(strides) for _ in range(2))):
            for v, wider in self._widenings(box, spans, stride):
                trial = {**box, v: wider}
                if self.declared.find(inside(trial), negate(condition), quick=True) is None:
                    box[v] = wider
        return box

    def _widenings(self, box: Spans, limits: Spans, stride: int) -> Iterator[tuple[Var, Progression]]:
        for v, limit in limits.items():
            if stride == 1 and box[v].max != limit.max:
                yield v, box[v]._replace(max=limit.max)
            if (high := box[v].max) is not None and high != limit.max:
                high += stride * limit.step
                yield v, box[v]._replace(max=high if limit.max is None else min(high, limit.max))


def inside(spans: Spans) -> Bool:
    return all_of(
        span.holds(term_of(v)) if span.step > 1 else within(term_of(v), span.min, span.max)
        for v, span in spans.items()
    )


def order(point: Point) -> tuple[int, Point]:
    return sum(point), point


def _as_bounds(condition: Bool, context: Region) -> Bool:
    """`n <= 256 and n != 256` is `n <= 255`."""
    region, parts = context.where(condition), list[Bool]()
    for part in conjuncts(condition):
        if isinstance(part, Formula) and part.op == "!=" and len(part.variables) > 1:
            sides = (part.args[0] > 0, part.args[0] < 0)
            with suppress(Undecided):
                part = next((side for side in sides if region.implies(side, quick=True)), part)
        parts.append(part)
    return all_of(parts)


def _of_sizes(path: Bool) -> Bool:
    return both(*(part for part in conjuncts(path) if not mentions_outcome(part)))


def _values(span: Progression) -> range:
    return range(span.min, (span.min + _REACH * span.step if span.max is None else span.max) + 1, span.step)


def _volume(spans: Spans) -> float:
    return prod(inf if span.max is None else len(_values(span)) for span in spans.values())


def _progression(values: tuple[int, ...]) -> Progression:
    low = min(values)
    return Progression(low, max(values), gcd(*(value - low for value in values)) or 1)
