"""The loop: run, compare, and shrink what disagrees."""

import random
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import get_args

from shapesmt import progress
from shapesmt.analysis.result import Labelled, Sizes, sizes_text
from shapesmt.errors import SpecError
from shapesmt.fuzzing.coverage import Tally
from shapesmt.fuzzing.judging import Judge
from shapesmt.fuzzing.planning import Planner, or_declared
from shapesmt.fuzzing.records import TOO_COSTLY, Case, Data, Failure, Mismatch, Run
from shapesmt.fuzzing.report import FuzzReport
from shapesmt.fuzzing.shrinking import shrink
from shapesmt.fuzzing.target import Target
from shapesmt.fuzzing.worker import TOO_SLOW, Worker
from shapesmt.sampling import NoSizes, Prediction, Sampler
from shapesmt.sampling.inputs import input_types
from shapesmt.sampling.points import point_of
from shapesmt.smt import OutOfTime, Solver, Undecided

# In multiplications, for one run.
_BUDGET = 1e11
_MAX_FAILURES, _MAX_SHRINKING_RUNS = 5, 200
# Shares of the time limit: for one run, and for shrinking one failure once the time is over.
_RUN_SHARE, _SHRINKING_SHARE = 1 / 6, 0.1
_LEAST_SECONDS = 5
_MAX_REPEATS = 40
_GENTLE_DATA: tuple[Data, ...] = ("example", "positive", "high")
_ENDS: tuple[Data, ...] = ("high", "low", "random")
_EXTREMES: tuple[Data, ...] = ("high", "low", "zeros")
_BAD_DATA = "no data was found that passes the checks on it"


class Exhausted(Exception):
    """No more runs are to be spent on shrinking a failure."""


@dataclass(frozen=True)
class Settings:
    runs: int
    seed: int
    # How many more elements the inputs may have than at the smallest size.
    max_elements: int

    def __post_init__(self) -> None:
        for name, least in (("runs", 1), ("seed", 0), ("max_elements", 1)):
            if type(value := getattr(self, name)) is not int or value < least:
                raise SpecError(f"{name} must be an integer from {least}, not {value!r}")


class Campaign:
    def __init__(self, target: Target, settings: Settings, solver: Solver) -> None:
        self._constraints = constraints = target.constraints
        self._target, self._settings = target, settings
        self._deadline, self._seconds = solver.deadline, solver.deadline.seconds
        self._solver, self._judge = solver, Judge(target, solver)
        self._rng = random.Random(settings.seed)
        self._report = FuzzReport(constraints.file, settings.seed)
        self._has_integers = any(x.values for value in constraints.inputs.values() for _, x in value.arms)
        self._stood_in: set[str] = set()
        self._work = 0.0
        self._too_large: list[Sizes] = []

    def run(self) -> FuzzReport:
        report, target = self._report, self._target
        try:
            # The limit is for the runs; what comes before them has a limit of its own.
            with self._deadline.paused(), self._deadline.extended(1):
                with progress.step("choosing sizes"):
                    self._sampler = Sampler(self._constraints, self._solver)
                    tally = Tally(self._sampler)
                    planner = Planner(self._affordable(), tally.features, self._rng)
                target.prepare(self._seconds)
            with closing(Worker(target)) as self._worker:
                self._loop(planner, tally)
            with self._deadline.extended(_RUN_SHARE):
                report.coverage = tally.coverage()
        except NoSizes as error:
            report.has_conflict = error.is_certain and not self._sampler.has("declared")
            report.notes.append(f"Nothing was run: {error.cause}.")
        except Undecided as error:
            report.notes.append(f"The sizes could not be worked out: {error}.")
        if self._stood_in:
            names = ", ".join(sorted(self._stood_in))
            report.notes.append(f"Not tested, since their rules stood in for the real ops: {names}.")
        report.target, report.notes = target.name, [*target.notes, *report.notes]
        return report

    def _affordable(self) -> Sampler:
        """A spec's weights are inputs too, so the budget counts from the smallest size, and grows with it."""
        sampler = self._sampler
        smallest = sampler.source(or_declared(sampler, "valid"))(lambda numbers: 0)
        fixed = 0
        with suppress(SpecError):
            fixed = sum(max(x.span, 1) for x in input_types(self._constraints, smallest, self._rng).values())
        limited = sampler.limited(fixed + fixed // 8 + self._settings.max_elements)
        limited.source("declared")
        limited.boundary()
        return limited

    def _loop(self, planner: Planner, tally: Tally) -> None:
        report, kinds = self._report, self._target.data
        tried: set[object] = set()
        repeats = 0
        try:
            for turn, sizes in enumerate(planner.sizes(self._settings.runs)):
                case = Case(sizes, kinds[turn % len(kinds)], self._rng.randrange(10_000))
                key = tuple(sizes.values()), case.data
                repeats = repeats + 1 if key in tried else 0
                if report.runs >= self._settings.runs or repeats > _MAX_REPEATS:
                    return
                if not repeats:
                    tried.add(key)
                    self._deadline.remaining()
                    with progress.step(f"run {report.runs + 1}, at {sizes_text(sizes)}"):
                        self._try(case, planner, tally)
        except OutOfTime as error:
            report.notes.append(f"It stopped early, since {error}.")

    def _try(self, case: Case, planner: Planner, tally: Tally) -> None:
        report, prediction = self._report, self._sampler.predict(case.sizes)
        case, run = self._with_fitting_data(case, prediction)
        report.runs += 1
        self._stood_in |= run.stood_in
        work = inf if run.text in (TOO_COSTLY, TOO_SLOW) else run.work
        planner.spent(case.sizes, work, has_ended=run.ending == "ran")
        if mismatch := self._judge.mismatch(case.sizes, prediction, run):
            self._found(case, mismatch)
        elif run.ending == "skipped":
            report.skipped[run.text] += 1
            return
        elif prediction.status == "unknown":
            report.skipped[f"nothing is predicted there, since {prediction.reason}"] += 1
            return
        else:
            report.agreed["worked" if run.ending == "ran" else "failed"] += 1
            if run.program:
                report.program["equal" if run.program.ending == "same" else "rejected"] += 1
        tally.add(case.sizes, run)

    def _with_fitting_data(self, case: Case, prediction: Prediction) -> tuple[Case, Run]:
        """A prediction is about valid data, and an index that is said to fail may do so only at its ends."""
        for data in dict.fromkeys((case.data, *_GENTLE_DATA)):
            if not self._judge.blames_data(run := self._run(case := case._replace(data=data))):
                break
        else:
            return case, Run("skipped", _BAD_DATA)
        if run.ending == "ran" and prediction.status == "fails" and self._has_integers:
            for other in (case._replace(data=data) for data in _ENDS if data != case.data):
                if (again := self._run(other)).ending != "ran" and not self._judge.blames_data(again):
                    return other, again
        return case, run

    def _run(self, case: Case) -> Run:
        sizes = case.sizes
        is_hopeless = any(all(sizes[name] >= large[name] for name in sizes) for large in self._too_large)
        if is_hopeless and self._sampler.predict(sizes).status == "works":
            return Run("skipped", TOO_COSTLY)
        run = self._worker.run(case, _BUDGET, max(self._seconds * _RUN_SHARE, _LEAST_SECONDS))
        if run.text in (TOO_COSTLY, TOO_SLOW):
            self._too_large.append(sizes)
        self._work += run.work
        return run

    def _mismatch(self, case: Case) -> Mismatch | None:
        prediction = self._sampler.predict(case.sizes)
        return self._judge.mismatch(case.sizes, prediction, self._with_fitting_data(case, prediction)[1])

    def _found(self, case: Case, mismatch: Mismatch) -> None:
        report = self._report
        report.disagreed += 1
        for failure in report.failures:
            if failure.mismatch.identity == mismatch.identity:
                failure.count += 1
                return
        if len(report.failures) < _MAX_FAILURES:
            failure = Failure(mismatch, case, case.sizes, report.runs)
            report.failures.append(failure)
            with progress.step("shrinking a failure"), self._deadline.extended(_SHRINKING_SHARE):
                self._shrink(failure)
            failure.script = self._target.script(failure.case, failure.mismatch)

    def _shrink(self, failure: Failure) -> None:
        tried: set[object] = set()
        most_work = self._work + _BUDGET

        def still_fails(data: Data, sizes: Sizes) -> bool:
            self._deadline.remaining()
            if len(tried) >= _MAX_SHRINKING_RUNS or self._work > most_work:
                raise Exhausted
            if (key := (data, *sizes.values())) in tried:
                return False
            tried.add(key)
            mismatch = self._mismatch(case := failure.case._replace(sizes=sizes, data=data))
            if mismatch is None or mismatch.identity != failure.mismatch.identity:
                return False
            failure.case, failure.mismatch = case, mismatch
            return True

        with suppress(Undecided, Exhausted):
            # Extreme data reaches a bound at smaller sizes than random data does.
            extremes = _EXTREMES if self._constraints.outcomes and failure.case.data not in _EXTREMES else ()
            data = next((data for data in extremes if still_fails(data, failure.sizes)), failure.case.data)
            shrink(self._sampler, failure.sizes, partial(still_fails, data))
        self._worker.restart()
        if self._mismatch(failure.case) is None:
            where = sizes_text(failure.sizes) or "these sizes"
            cause = "it is random, or rests on what earlier runs left behind"
            self._report.notes.append(f"The failure at {where} did not recur in a fresh process: {cause}.")


def reproduce(target: Target, case: Case, solver: Solver) -> None:
    """One run in this process, where a debugger can see it."""
    __tracebackhide__ = True
    if case.data not in (kinds := get_args(Data.__value__)):
        raise SpecError(f"the data must be one of {', '.join(kinds)}, not {case.data!r}")
    prediction = Sampler(target.constraints, solver).predict(case.sizes)
    if prediction.status == "undeclared":
        raise SpecError(f"{sizes_text(case.sizes)} is not a declared size")
    point, dims = point_of(target.constraints, case.sizes), target.constraints.dims
    case = case._replace(sizes={name: Labelled.of(dim, point[dim.var]) for name, dim in dims.items()})
    target.prepare(solver.deadline.seconds)
    run = target.run(case, inf)
    if run.ending == "skipped":
        raise SpecError(f"runs at {sizes_text(case.sizes)} cannot be made: {run.text}")
    if mismatch := Judge(target, solver).mismatch(case.sizes, prediction, run):
        text = f"at {sizes_text(case.sizes)}\n  predicted: {mismatch.predicted}\n  actual: {mismatch.actual}"
        raise AssertionError(text) from run.error
