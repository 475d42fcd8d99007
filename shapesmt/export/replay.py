"""Holding a model's verdict against real runs. What a run contradicts becomes `unknown`."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

from shapesmt import progress
from shapesmt.analysis.check import check
from shapesmt.analysis.failures import at
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Finding, Remark, Replay, Result, size_order, sizes_text
from shapesmt.errors import Origin
from shapesmt.frontends.pytorch.replay import OTHER_DATA, Failure, Replayer, Run
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.constraints import TURN_OP, Constraints, Gap, Requirement
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.terms import negate, variables_of

if TYPE_CHECKING:
    from shapesmt.frontends.pytorch.call import ExportCall

# In multiplications: for a run that a verdict rests on, and for any other.
_BUDGET, _SMALL_BUDGET = 1e10, 2e9
_MAX_OTHERS = 7
# A run of a larger model costs as much as its trace. Only beside a script's own start-up is that cheap.
_FEW_MODULES = 32
# One line may fail on many paths. So many are withdrawn one by one, in case data reaches another.
_MAX_PATHS_TRIED = 3
_RAISES = "the model raises "


def check_model(constraints: Constraints, traced: int, call: ExportCall, solver: Solver) -> Result:
    """The first `traced` requirements are the model's. A run says nothing about those that were added."""
    return _Replays(constraints, traced, call, solver).result()


def _step(requirement: Requirement) -> object:
    return requirement.origin, [part for part in requirement.message if isinstance(part, str)]


def _is_at(failure: Failure | None, origin: Origin) -> bool:
    return failure is not None and origin[:2] in [frame[:2] for frame in failure.stack]


def _confirms(run: Run | None, finding: Finding) -> bool:
    if run is None or run.failure is None or not _is_at(run.failure, finding.origin):
        return False
    return not finding.message.startswith(_RAISES) or finding.message.startswith(_RAISES + run.failure.kind)


def _error_text(failure: Failure) -> str:
    return failure.kind + f": {failure.message}" * bool(failure.message)


class _Replays:
    def __init__(self, constraints: Constraints, traced: int, call: ExportCall, solver: Solver) -> None:
        self._constraints, self._solver = constraints, solver
        self._traced = {requirement: i for i, requirement in enumerate(constraints.requirements[:traced])}
        self._replayer = Replayer(call, solver.deadline)
        self._has_time = bool(call.script) or len(self._replayer.modules) <= _FEW_MODULES
        self._replays: dict[object, Replay | None] = {}
        self._withdrawn: Counter[Origin] = Counter()
        self._data = {outcome.var for outcome in constraints.outcomes if outcome.op != TURN_OP}

    def result(self) -> Result:
        while True:
            result = check(self._constraints, self._solver)
            with progress.step("running the model"):
                if not (gaps := self._doubts(result.findings)):
                    self._try_size_zero(result)
                    if result.verdict == "proved" and self._has_time:
                        return self._tried(result)
                    return result
            self._constraints = replace(self._constraints, gaps=[*self._constraints.gaps, *gaps])

    def _doubts(self, findings: list[Finding]) -> list[Gap]:
        """Replays the findings, and gives gaps that take the place of those which do not stand."""
        gaps = []
        ordered = sorted(findings, key=lambda finding: size_order(finding.counterexample))
        for i, finding in enumerate(f for f in ordered if f.requirement in self._traced):
            is_needed = i == 0 or finding.message.startswith(_RAISES) or self._rests_on_data(finding)
            if is_needed or (self._has_time and i <= _MAX_OTHERS):
                key = finding.requirement, tuple(finding.counterexample.values())
                if key not in self._replays:
                    self._replays[key] = self._replay(finding, is_needed=is_needed)
                finding.replay = self._replays[key]
            if finding.requirement and (reason := self._objection(finding)):
                step = _step(finding.requirement)
                same = [r for r in self._traced if r.origin == finding.origin and _step(r) == step]
                self._withdrawn[finding.origin] += 1
                if self._rests_on_data(finding) and self._withdrawn[finding.origin] <= _MAX_PATHS_TRIED:
                    same = [finding.requirement]
                gaps += [Gap(negate(r.condition), reason, r.origin, self._traced.pop(r)) for r in same]
            elif finding.replay and finding.message.startswith(_RAISES):
                # The traced message has the names of dims where the real one has sizes.
                finding.message = f"{_RAISES}{finding.replay.error}"
        return gaps

    def _objection(self, finding: Finding) -> str | None:
        """Why a finding does not stand."""
        replay = finding.replay
        if replay and replay.outcome == "fails":
            return None
        has_run = replay is not None and replay.outcome == "runs" and not replay.on_meta
        if self._rests_on_data(finding) or (has_run and self._needs_data(finding)):
            data = " and ".join(remark.text for remark in finding.outcomes) or "for some integer inputs"
            return f"{data}, {finding.message}; this needs particular data, and no real run confirms it"
        if has_run:
            where = f" at {sizes_text(finding.counterexample)}" * bool(finding.counterexample)
            return f"a real run{where} succeeds, although the trace says that {finding.message}"
        if finding.message.startswith(_RAISES):
            doubt = "no real run confirms this, so it may come from the trace's stand-in tensors"
            return f"{finding.message}; {doubt}"
        return None

    def _rests_on_data(self, finding: Finding) -> bool:
        return bool(finding.requirement and self._data & {*variables_of(finding.requirement.condition)})

    def _needs_data(self, finding: Finding) -> bool:
        if self._rests_on_data(finding):
            return True
        operands = finding.requirement.operands if finding.requirement else ()
        has_indices = any(x.dtype in INTEGERS for _, x in operands)
        return has_indices and self._replayer.has_varied_integers

    def _replay(self, finding: Finding, *, is_needed: bool) -> Replay | None:
        sizes, budget, data = finding.counterexample, _BUDGET if is_needed else _SMALL_BUDGET, None
        run, needs_data = self._replayer.real(sizes, budget), self._needs_data(finding)
        if run is None and is_needed:
            run = self._replayer.on_meta(sizes)
            if run is None or (run.failure and not _confirms(run, finding)):
                return Replay("not-run")
        if run is None:
            return None
        if needs_data and not run.on_meta and not _confirms(run, finding):
            for name, other in OTHER_DATA.items():
                if (again := self._replayer.real(sizes, _SMALL_BUDGET, other)) and _confirms(again, finding):
                    run, data = again, name
                    break
        if run.failure is None:
            return Replay("runs", run.on_meta, needs_data=needs_data)
        if _confirms(run, finding):
            caller = run.failure.users_line
            caller = caller if caller and caller[:2] != finding.origin[:2] else None
            return Replay("fails", run.on_meta, _error_text(run.failure), caller, data, bool(data))
        return Replay("fails-elsewhere", False, _error_text(run.failure), run.failure.stack[0])

    def _try_size_zero(self, result: Result) -> None:
        for note, finding in result.noted_failures.items():
            if finding.requirement in self._traced:
                finding.replay = self._replay(finding, is_needed=False) if self._has_time else None
                if self._objection(finding):
                    result.notes.remove(note)

    def _tried(self, proved: Result) -> Result:
        """The result after one run at the smallest size."""
        try:
            point = Region(self._solver, self._constraints.declared()).smallest()
        except Undecided:
            return proved
        sizes = at(self._constraints, point or {})[0]
        run = self._replayer.real(sizes, _SMALL_BUDGET)
        if run is None or run.failure is None:
            proved.ran_at = sizes if run else None
            return proved
        # Data that is cut to size need not pass the model's own checks on it.
        if any(_is_at(run.failure, promise.origin) for promise in self._constraints.assumptions):
            runs = (self._replayer.real(sizes, _SMALL_BUDGET, data) for data in OTHER_DATA.values())
            if any(other and other.failure is None for other in runs):
                proved.ran_at = sizes
                return proved
        where = f" at {sizes_text(sizes)}" * bool(sizes)
        reason = f"the rules find no fault, but a real run{where} raises {_error_text(run.failure)}"
        return Result(undecided=[Remark(reason, run.failure.stack[0])], notes=proved.notes)
