"""Choosing exports, one after another, until their programs serve all working sizes."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from shapesmt import progress
from shapesmt.errors import LimitError
from shapesmt.export.dims import affine_form
from shapesmt.export.models.forecast import Attempt, Forecast
from shapesmt.export.models.plans import DEFERRED, Plan, declared_plan
from shapesmt.export.models.serving import Program, verified
from shapesmt.export.models.space import Point, Space, Spans, inside
from shapesmt.frontends.exports import Export, TracedGuard
from shapesmt.smt import OutOfTime, Undecided
from shapesmt.terms import Bool, Formula, Int, Var, both, negate, walk

if TYPE_CHECKING:
    from shapesmt.frontends.pytorch.call import ExportCall

MAX_FIXES = 8
_MAX_DEAD_ENDS, _MAX_TRIES = 2, 4
# After this many rejections of named Dims, hints are used, which torch does not reject.
_MAX_REJECTIONS = 2
# The part of the remaining time that an export may take; the rest is for verifying and describing it.
_TIME_SHARE = 0.9


class Search:
    def __init__(self, call: ExportCall, space: Space, example: Point | None) -> None:
        self._call, self._space, self._example = call, space, example
        self.declared = declared_plan(call)
        self.attempts: list[Attempt] = []
        self.programs: list[Program] = []
        self._left: Bool = True
        self._dead_ends = 0
        # What earlier fixes turned out to need.
        self._options: dict[str, Any] = {}
        self._needs_hints = self._has_switched_tracer = False
        self._loops: tuple[str, ...] = ()
        self._has_tried_loops = False
        self._static: set[Var] = set()
        self._quickest = 0.0

    def export(
        self, plan: Plan, shapes: Any, is_hopeless: Callable[[list[TracedGuard]], bool] = lambda guards: False
    ) -> Export:
        from shapesmt.frontends.pytorch.exporting import export

        start, seconds = time.monotonic(), self._space.solver.deadline.remaining() * _TIME_SHARE
        if seconds < self._quickest:
            raise OutOfTime("another export would not end within the time limit; raise --timeout")
        sizes = None if plan.example is None else self._space.sizes(plan.example)
        result = export(self._call, shapes, plan.options, sizes, seconds, is_hopeless)
        if result.ending == "exported":
            self._quickest = min(self._quickest or seconds, time.monotonic() - start)
        named = inside(
            {v: span for v, span in plan.spans.items() if v not in plan.hints or span.min == span.max}
        )
        self._needs_hints |= result.ending == "cut short"  # a second try would cost too much
        self.attempts.append(
            Attempt(result, plan.example or self._example, (self._is_strict(plan.options), plan.loops), named)
        )
        return result

    def _is_strict(self, options: dict[str, Any]) -> bool:
        return bool({**self._call.options, **options}.get("strict"))

    def keep(self, plan: Plan, export: Export, example: Point) -> Program:
        program = verified(self._call, self._space, plan, export, example)
        if self._space.least_working(both(program.serves, self._left)) is not None:
            self.programs.append(program)
        # With an open verdict, a program serves only what was tested; another would add nothing to that.
        reached = program.serves if self._space.is_known else both(export.accepts, export.assumed)
        self._left = both(self._left, negate(reached))
        return program

    def run(self) -> None:
        while len(self.programs) < MAX_FIXES and self._dead_ends < _MAX_DEAD_ENDS:
            point = self._forecast().next_example(self._example, self._static)
            if point is None:
                return
            with progress.step(f"exporting with fix {len(self.programs) + 1}"):
                self._serve(point)
            if self._space.holds(self._left, point):
                self._dead_ends += 1
                self._left = both(self._left, negate(self._forecast().predicted(point)[0]))

    def _traces(self) -> list[Attempt]:
        tracer = self._is_strict(self._options), self._loops
        return [
            attempt for attempt in self.attempts if attempt.tracer == tracer and attempt.example is not None
        ]

    def _forecast(self) -> Forecast:
        return Forecast(self._space, self._traces(), self._left)

    def _plan(self, point: Point) -> Plan:
        space = self._space
        region, guards = self._forecast().predicted(point)
        spans = space.box(region)
        for v, size in zip(space.variables, point, strict=True):
            span, whole = spans[v], space.spans[v]
            if size < 2 or v in self._static or not span.min <= size <= (span.max or size):
                spans[v] = span._replace(min=size, max=size, step=1)
            elif span.min == 2 != span.max and span.step == 1 and whole.min == 1 and not self.programs:
                spans[v] = span._replace(min=1)  # torch treats the two alike, and this one is the user's
        hints = dict(self.declared.hints)
        plan = Plan(
            spans,
            None if point == self._example else point,
            hints,
            options=dict(self._options),
            loops=self._loops,
        )
        if self._needs_hints:
            return self._with_hints(plan)
        plan.derived = self._derived(region, {v: span for v, span in spans.items() if v not in hints})
        if guards is not None:
            plan.options.pop(DEFERRED, None)
            if self._needs_deferring(guards, plan) and not self._call.options.get(DEFERRED):
                plan.options[DEFERRED] = True
        return plan

    def _with_hints(self, plan: Plan) -> Plan:
        options = {name: value for name, value in plan.options.items() if name != DEFERRED}
        hints = {v: self.declared.hints.get(v, "DYNAMIC") for v in plan.spans}
        return replace(plan, hints=hints, derived={}, options=options)

    def _derived(self, region: Bool, spans: Spans) -> dict[Var, Int]:
        derived: dict[Var, Int] = {}
        passing, by_step = self._space.working.where(region), sorted(spans, key=lambda v: spans[v].step)
        for i, v in enumerate(by_step):
            for root in (root for root in by_step[:i] if root not in derived and v not in derived):
                with suppress(Undecided, LimitError):
                    if (form := affine_form(passing, v, root, spans)) is not None:
                        derived[v] = form
        return derived

    def _needs_deferring(self, guards: list[TracedGuard], plan: Plan) -> bool:
        """torch must prove each guard on one named Dim from its range and step, and is poor at quotients."""
        ranges = self._space.declared.where(inside(plan.spans))
        for condition in (guard.condition for guard in guards):
            if not isinstance(condition, Formula) or len(condition.variables) != 1:
                continue
            (v,) = condition.variables
            if v in plan.hints or plan.spans[v].min == plan.spans[v].max:
                continue
            is_plain = all(node.op not in ("//", "min", "max") for node in walk([condition]))
            if condition.inexact or not (is_plain or plan.spans[v].step > 1):
                return True
            with suppress(Undecided):
                if not ranges.implies(condition, quick=True):
                    return True
        return False

    def _serve(self, point: Point) -> None:
        from shapesmt.frontends.pytorch.exporting import pasted

        tried: list[str] = []
        latest = next((a.export for a in reversed(self._traces()) if a.example == point), None)
        plan: Plan | None = self._plan(point)
        has_broken_down = latest is not None and latest.ending in ("data", "error")
        own = self.attempts[0].export
        if latest is not None or (len(self.attempts) == 1 and any(g.asker == "rnn" for g in own.guards)):
            plan = self._after(latest or own, point, tried)
        while plan is not None and len(tried) < _MAX_TRIES:
            tried.append(plan.code(self._call))
            with pasted(tried[-1], self._call) as shapes:
                export = self.export(plan, shapes)
            if export.ending == "out of time":
                raise OutOfTime("an export did not end within the time limit; raise --timeout")
            if export.ending == "exported":
                self._options = plan.options
                rejected = [a for a in self.attempts[1:] if a.export.ending == "constraints"]
                self._needs_hints |= len(rejected) >= _MAX_REJECTIONS
                self._static |= self._forecast().specialized(point)
                if has_broken_down and all(span.min == span.max for span in plan.spans.values()):
                    self._static |= plan.spans.keys()
                self.keep(plan, export, point)
                return
            has_broken_down |= export.ending in ("data", "error")
            plan = self._after(export, point, tried)

    def _after(self, failed: Export, point: Point, tried: list[str]) -> Plan | None:
        """The next remedy. Named Dims come before hints, and fewer options before more."""
        from shapesmt.frontends.pytorch.exporting import rnn_kinds

        if not self._has_tried_loops and any(guard.asker == "rnn" for guard in failed.guards):
            self._has_tried_loops, self._loops = True, rnn_kinds(self._call)
            return self._plan(point)
        if failed.ending in ("data", "error") and self._loops and not self.programs:
            self._loops = ()
            return self._plan(point)
        if failed.ending == "error" and not self.programs:
            if not self._has_switched_tracer:  # each tracer handles code that the other cannot
                self._has_switched_tracer, self._options = True, {"strict": not self._is_strict({})}
                return self._plan(point)
            self._options = {}
        fresh = self._plan(point)
        if failed.ending in ("data", "error"):
            sizes = zip(fresh.spans.items(), point, strict=True)
            static = {v: span._replace(min=n, max=n, step=1) for (v, span), n in sizes}
            remedies = [] if self._dead_ends else [replace(fresh, spans=static, derived={})]
        else:
            deferring = replace(fresh, options={**fresh.options, DEFERRED: True})
            is_named = not self._needs_hints and len(tried) < _MAX_TRIES - 1
            remedies = [fresh, deferring] * is_named + [self._with_hints(fresh)]
        tried = [*tried, self.declared.code(self._call)] if point == self._example else tried
        return next((plan for plan in remedies if plan.code(self._call) not in tried), None)
