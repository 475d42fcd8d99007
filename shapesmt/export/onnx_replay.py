"""Holding an ONNX model's verdict against onnxruntime. What a run contradicts becomes `unknown`."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from math import prod
from typing import Final

from shapesmt import progress
from shapesmt.analysis.check import check
from shapesmt.analysis.failures import at
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Finding, Remark, Replay, Result, Sizes, size_order, sizes_text
from shapesmt.errors import LimitError
from shapesmt.frontends.onnx.assemble import Followed
from shapesmt.frontends.onnx.loops import TURN_OP
from shapesmt.frontends.onnx.preparing import feeds_at, runnable, weight_bytes
from shapesmt.frontends.onnx.runtime import DATA, Run, Trial, run_trials
from shapesmt.frontends.text import excerpt
from shapesmt.isolation import Died, Overdue, isolated
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.constraints import Gap
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.terms import Evaluator, negate, variables_of

_RUNTIME: Final = "onnxruntime"
_MAX_FINDINGS = 8
_MAX_WEIGHT_BYTES, _MAX_INPUT_ELEMENTS, _MAX_SECONDS = 1 << 30, 1 << 27, 30.0


def check_onnx(followed: Followed, solver: Solver) -> Result:
    return _Replays(followed, solver).result()


class _Replays:
    def __init__(self, followed: Followed, solver: Solver) -> None:
        self._followed, self._solver = followed, solver
        self._constraints = spec = followed.constraints
        self._places = {
            r: i
            for i, r in enumerate(spec.requirements)
            if i < followed.node_requirements or r in followed.claims
        }
        self._data = {outcome.var for outcome in spec.outcomes if outcome.op != TURN_OP}
        self._runs: dict[object, tuple[Run, str]] = {}

    def result(self) -> Result:
        while True:
            result = check(self._constraints, self._solver)
            with progress.step("running the model"):
                if result.verdict == "proved":
                    return self._tried(result)
                if not (gaps := self._doubts(result)):
                    result.notes += self._apart_from_claims(result)
                    return result
            self._constraints = replace(self._constraints, gaps=[*self._constraints.gaps, *gaps])

    def _apart_from_claims(self, result: Result) -> list[Remark]:
        """onnxruntime often runs a model whose stored shapes are wrong."""
        spec, claims = self._constraints, self._followed.claims
        if not any(finding.requirement in claims for finding in result.findings):
            return []
        nodes = check(
            replace(spec, requirements=[r for r in spec.requirements if r not in claims]), self._solver
        )
        where = {"True": "at every declared size", "False": "at no size"}.get(
            nodes.valid or "", f"where {nodes.valid}"
        )
        said = f"the nodes themselves work {where}; " * (nodes.valid is not None)
        return [Remark(f"{said}`shapesmt shapes --write` saves a copy with the right shapes")]

    def _at(self, sizes: Sizes) -> Evaluator:
        spec = self._constraints
        return at(spec, {spec.dims[name].var: n for name, n in sizes.items()})[1]

    def _trial(self, sizes: Sizes, wanted: str, node: str = "", *, varies_data: bool = True) -> Trial | None:
        feeds = feeds_at(self._followed, self._at(sizes))
        if (
            feeds is None
            or sum(prod(f.shape) * (f.length or 1) for f in feeds.values()) > _MAX_INPUT_ELEMENTS
        ):
            return None
        return Trial(feeds, wanted, node, varies_data)

    def _run(self, trials: list[Trial | None], exposed: list[str]) -> list[tuple[Run, str]]:
        def impossible(reason: str) -> list[tuple[Run, str]]:
            return [(Run("impossible", reason), DATA[0])] * len(trials)

        possible, loaded = [trial for trial in trials if trial], self._followed.loaded
        if not find_spec(_RUNTIME):
            return impossible("it is not installed")
        if weight_bytes(loaded) > _MAX_WEIGHT_BYTES:
            return impossible(f"the weights exceed {_MAX_WEIGHT_BYTES >> 30} GB")
        too_large = impossible("the inputs are too large, or their types are not known")
        if not possible:
            return too_large
        try:
            seconds = min(self._solver.deadline.remaining(), _MAX_SECONDS)
            with self._solver.deadline.paused():
                runs = isolated(partial(run_trials, runnable(loaded, exposed), possible), seconds)
        except Overdue, Undecided:
            return impossible("it ran out of time")
        except Died as error:
            if "killed" not in str(error):
                return impossible(f"its process {error}")
            if len(possible) > 1:
                return [self._run([trial], exposed)[0] for trial in trials]
            return [(Run("fails", f"a crash: its process {error}"), DATA[0])] * len(trials)
        remaining = iter(runs)
        return [next(remaining) if trial else too_large[0] for trial in trials]

    def _rests_on_data(self, finding: Finding) -> bool:
        return bool(finding.requirement and self._data & {*variables_of(finding.requirement.condition)})

    def _trial_for(self, finding: Finding) -> Trial | None:
        if finding.requirement in self._followed.claims:
            return self._trial(finding.counterexample, "runs")
        trial = self._trial(finding.counterexample, "fails", finding.module)
        rivals = (*self._failing_nodes(finding.counterexample), *self._same_indices(finding.module))
        return trial and trial._replace(rivals=rivals)

    def _same_indices(self, name: str) -> list[str]:
        """The nodes that share integers with this one. A demand that repeats its own is not recorded."""
        own = (node for node in self._followed.loaded.model.graph.all_nodes() if name and node.name == name)
        types = self._constraints.tensors
        return [
            other.name
            for node in own
            for value in node.inputs
            if value and value.name in types and any(x.dtype in INTEGERS for _, x in types[value.name].arms)
            for other in value.consumers()
            if other.name
        ]

    def _failing_nodes(self, sizes: Sizes) -> tuple[str, ...]:
        nodes, value = list[str](), self._at(sizes)
        for r in self._constraints.requirements[: self._followed.node_requirements]:
            with suppress(LimitError):  # past the first failure, sizes can be anything
                if r.module and self._data.isdisjoint(variables_of(r.condition)) and not value(r.condition):
                    nodes.append(r.module)
        return tuple(nodes)

    def _doubts(self, result: Result) -> list[Gap]:
        """Replays the findings, and gives gaps that take the place of those which do not stand."""
        own = [finding for finding in result.findings if finding.requirement in self._places]
        findings = sorted(own, key=lambda finding: size_order(finding.counterexample))[:_MAX_FINDINGS]
        keys = [(finding.requirement, *finding.counterexample.values()) for finding in findings]
        if new := {key: f for key, f in zip(keys, findings, strict=True) if key not in self._runs}:
            claims = self._followed.claims
            exposed = [claims[f.requirement] for f in new.values() if f.requirement in claims]
            self._runs |= zip(new, self._run([*map(self._trial_for, new.values())], exposed), strict=True)
        gaps = []
        for key, finding in zip(keys, findings, strict=True):
            if finding.requirement and (reason := self._objection(finding, *self._runs[key], result)):
                place = self._places.pop(finding.requirement)
                gaps.append(Gap(negate(finding.requirement.condition), reason, finding.origin, place))
        return gaps

    def _objection(self, finding: Finding, run: Run, data: str, result: Result) -> str | None:
        """Why the finding does not stand. Otherwise, it gets its replay."""
        trial, claimed = self._trial_for(finding), self._followed.claims.get(finding.requirement)  # type: ignore[arg-type]
        used = None if data == DATA[0] else data
        if trial is None or run.outcome == "impossible":
            note = Remark(f"not replayed in onnxruntime: {excerpt(run.cause)}")
            result.notes += [note] * (note not in result.notes)
        elif claimed is not None:
            if claimed in run.outputs and not self._rests_on_data(finding):
                shape, dtype = run.outputs[claimed]
                finding.replay = Replay("runs", error=f"{dtype}{list(shape)}", data=used, runtime=_RUNTIME)
        elif run.outcome == "fails" and (trial.is_met_by(run) or not self._rests_on_data(finding)):
            replay = Replay(
                "fails", error=excerpt(run.cause), data=used, needs_data=bool(used), runtime=_RUNTIME
            )
            finding.replay = replay if trial.is_met_by(run) else replay._replace(outcome="fails-elsewhere")
        elif self._rests_on_data(finding):
            outcomes = " and ".join(remark.text for remark in finding.outcomes)
            return f"{outcomes}, {finding.message}; this needs particular data, and no real run confirms it"
        else:
            where = f" at {sizes_text(finding.counterexample)}" * bool(finding.counterexample)
            return f"onnxruntime runs the model{where}, although the rules say that {finding.message}"
        return None

    def _tried(self, proved: Result) -> Result:
        """The result after one run at the smallest size."""
        try:
            point = Region(self._solver, self._constraints.declared()).smallest()
        except Undecided:
            return proved
        sizes = at(self._constraints, point or {})[0]
        [(run, _)] = self._run([self._trial(sizes, "runs")], [])
        if run.outcome != "fails":
            proved.ran_at = sizes if run.outcome == "runs" else None
            return proved
        where = f" at {sizes_text(sizes)}" * bool(sizes)
        reason = f"the rules find no fault, but onnxruntime fails{where}: {excerpt(run.cause)}"
        return Result(undecided=[Remark(reason)], notes=proved.notes)
