"""Setting the declared sizes, the working sizes and what the exported program accepts side by side."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from shapesmt import progress
from shapesmt.analysis.result import Remark, Result, sizes_text
from shapesmt.errors import LimitError
from shapesmt.export.models.causes import guard_causes
from shapesmt.export.models.data import data_cause
from shapesmt.export.models.plans import DEFERRED
from shapesmt.export.models.records import Fix, ModelExport
from shapesmt.export.models.search import Search
from shapesmt.export.models.serving import Program
from shapesmt.export.models.space import Point, Space, inside, order
from shapesmt.frontends.exports import Export, TracedGuard
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.constraints import Constraints
from shapesmt.terms import Bool, Formula, any_of, both, conjuncts, negate, variables_of

if TYPE_CHECKING:
    from shapesmt.frontends.pytorch.call import ExportCall

# Each guard costs torch more than the last, so an export that is bound to fail is followed only this far.
_ENOUGH_GUARDS = 20
# Shares of the time limit, for what is worth doing even when the time is over.
_OWN_EXPORT_GRACE, _DESCRIBING_GRACE = 0.5, 0.2


def explain_export(call: ExportCall, constraints: Constraints, result: Result, solver: Solver) -> ModelExport:
    found = ModelExport()
    with _trying(found, "export the model"):
        with solver.deadline.extended(_OWN_EXPORT_GRACE):
            explainer = _Explainer(call, constraints, Space(constraints, result, solver), found)
            own = explainer.export_as_declared()
        explainer.run(own)
    return found


@contextmanager
def _trying(found: ModelExport, goal: str) -> Iterator[None]:
    try:
        yield
    except (Undecided, LimitError) as error:
        found.notes.append(Remark(f"could not {goal}: {error}"))


class _Explainer:
    def __init__(self, call: ExportCall, constraints: Constraints, space: Space, found: ModelExport) -> None:
        self._call, self._constraints, self._space, self._found = call, constraints, space, found
        self._example = self._example_sizes()
        self._search = Search(call, space, self._example)

    def _example_sizes(self) -> Point | None:
        """None if the example does not fit its own Dims."""
        pairs = [
            pair
            for given in self._call.inputs
            for pair in zip(given.sizes, getattr(given.example, "shape", [given.example]), strict=True)
        ]
        point = self._space.solver.find(size == value for size, value in pairs)
        return None if point is None else tuple(point[v] for v in self._space.variables)

    def export_as_declared(self) -> Export:
        found, search = self._found, self._search
        with progress.step("exporting the model"):
            own = search.export(search.declared, self._call.plain_shapes(), self._is_hopeless)
        found.error, found.error_origin = own.error, own.error_origin
        if own.ending != "out of time" or self._must_fail(own.guards):
            found.succeeds = own.ending == "exported"
        return own

    def run(self, own: Export) -> None:
        found, search, space, program = self._found, self._search, self._space, None
        with _trying(found, "finish the search for fixes"):
            if found.succeeds and self._example is not None:
                program = search.keep(search.declared, own, self._example)
            search.run()
            found.is_complete = True
        if self._call.exporter != "torch.export.export":
            found.notes.append(
                Remark(f"This is about torch.export.export; {self._call.exporter} was not run.")
            )
        deadline = space.solver.deadline
        with progress.step("describing the fixes"), deadline.extended(_DESCRIBING_GRACE):
            with _trying(found, "describe every fix"):
                self._list_fixes()
            if program:
                with _trying(found, "say what the program accepts"):
                    self._describe_own(program)
            self._give_causes(own)

    def _must_fail(self, guards: list[TracedGuard]) -> bool:
        """torch rejects a guard on one named Dim that a size in its range breaks, unless it may defer it."""
        declared = self._search.declared
        if self._call.options.get(DEFERRED):
            return False
        for condition in (guard.condition for guard in guards if guard.is_on_one_axis):
            if isinstance(condition, Formula) and len(condition.variables) == 1:
                (v,) = condition.variables
                span = declared.spans[v]
                if v not in declared.hints:
                    sizes = range(max(span.min, 2), min(span.max or 4096, span.min + 4096) + 1)
                    if self._space.select(negate(condition), ((n,) * len(declared.spans) for n in sizes)):
                        return True
        return False

    def _is_hopeless(self, guards: list[TracedGuard]) -> bool:
        return len(guards) == _ENOUGH_GUARDS and self._must_fail(guards)

    def _describe_own(self, program: Program) -> None:
        found, space, accepts = self._found, self._space, program.export.accepts
        found.accepts, found.serves = space.text(accepts), space.text(program.serves)
        found.lets_through, found.is_right = accepts, program.serves
        if space.is_known:
            found.share = None if space.works is False else space.share(program.serves)
            failing = space.least(accepts, negate(space.works))
            found.accepts_failing = None if failing is None else space.sizes(failing)
        if program.disagreed:
            found.accepts_wrongly = space.sizes(min(program.disagreed, key=order))

    def _list_fixes(self) -> None:
        space, found = self._space, self._found
        programs = sorted(self._search.programs, key=lambda program: -len(space.select(program.serves)))
        for i, program in enumerate(programs):
            plan, serves = program.plan, program.serves
            fix = Fix(
                plan.code(self._call),
                None if plan.example is None else space.sizes(plan.example),
                space.text(serves),
                space.share(serves),
                space.share(any_of(earlier.serves for earlier in programs[: i + 1])),
                is_declared=plan is self._search.declared,
                ran_at=[*map(space.sizes, program.agreed)],
            )
            found.fixes.append(fix)
            if space.is_known:
                with suppress(Undecided, LimitError):
                    self._add_check(fix, program)
        if tested := [point for program in programs for point in program.only_tested]:
            found.notes.append(
                Remark(
                    f"At {sizes_text(space.sizes(min(tested, key=order)))} the model takes a path that torch "
                    "did not trace. It counts as served, since the program agreed in trial runs."
                )
            )
        if programs and not space.is_known:
            text = (
                "It is not known where the model works, so a fix claims only sizes that were proved or run."
            )
            found.notes.append(Remark(text))

    def _add_check(self, fix: Fix, program: Program) -> None:
        from shapesmt.export.declaration import over_inputs

        space, ranges = self._space, program.plan.ranges
        if space.declared.find(ranges, negate(program.serves)) is None:
            return
        fix.check = space.text(program.serves, ranges)
        fix.assertion = over_inputs(self._call, fix.check)
        fix.is_unguarded = (
            space.declared.find(ranges, program.export.accepts, negate(program.serves)) is not None
        )
        if _relates_dims(space.works) or _relates_dims(program.export.assumed):
            spans = space.box(program.serves)
            box = space.safe_box(program.serves, spans)
            # Ranges that keep next to nothing are of no use to anyone.
            if box and 10 * len(space.select(inside(box))) >= len(space.select(program.serves)):
                steps = any(span.step > 1 for span in box.values())
                fix.safe_ranges = None if steps else {v.name: (span.min, span.max) for v, span in box.items()}

    def _example_problem(self) -> str:
        space, example = self._space, self._example
        if example is None:
            return "The sizes of the example inputs contradict their own Dims."
        sizes = sizes_text(space.sizes(example))
        if not space.holds(self._search.declared.ranges, example):
            return f"The example has {sizes}, which is outside the range of its Dims."
        is_failing = space.holds(both(*space.declared.formulas, negate(space.works)), example)
        # A failure that needs particular data does not stop the trace.
        if is_failing and not self._constraints.outcomes and example:
            return f"The example has {sizes}, at which the model itself fails."
        return ""

    def _give_causes(self, own: Export) -> None:
        from shapesmt.frontends.pytorch.outline import NAME_THE_KEYWORDS, keyword_problem

        found, space = self._found, self._space
        found.example_problem = "" if found.succeeds else self._example_problem()
        found.guards = [] if found.example_problem else guard_causes(own, space)
        if found.guards and not found.succeeds:
            found.lets_through = own.assumed
        found.example = None if self._example is None else space.sizes(self._example)
        if own.ending == "cut short":
            text = (
                f"The export was stopped after {_ENOUGH_GUARDS} guards, since torch is bound to reject them."
            )
            found.notes.append(Remark(text))
        problem = keyword_problem(self._call.model, self._call.named_inputs)
        if problem and own.ending == "error" and not found.fixes:
            found.code_changes = [Remark(f"{problem}. {NAME_THE_KEYWORDS}", self._call.origin)]
            return
        exports = [attempt.export for attempt in self._search.attempts]
        for export in exports:
            question = export.question
            if question and not any(
                g.cause == "data-dependent" and g.origin == question.origin for g in found.guards
            ):
                found.guards.append(data_cause(question, export, self._constraints, space))
        if not space.pool or (found.fixes and found.fixes[-1].together.first_lost is None):
            return
        # A search that was cut off does not show that other Dims cannot help.
        blocking = [
            g for g in found.guards if g.matters and g.remedy and (found.is_complete or g.first_break is None)
        ]
        blocking = [g for g in blocking if g.cause == "data-dependent"] or sorted(
            blocking, key=lambda g: -g.loses
        )
        found.code_changes = [Remark(g.remedy, g.origin) for g in {g.origin: g for g in blocking}.values()]


def _relates_dims(condition: Bool) -> bool:
    return any(len(variables_of(part)) > 1 for part in conjuncts(condition))
