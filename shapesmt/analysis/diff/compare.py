"""A size is lost if it worked in the old version, and the new one does not declare it or fails there."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from shapesmt.analysis.check import trying
from shapesmt.analysis.describe import Describer
from shapesmt.analysis.diff.causes import cause_of_loss
from shapesmt.analysis.diff.matching import PROPERTIES, Matching
from shapesmt.analysis.diff.promises import unshared_assertions, with_promises, with_shared_promises
from shapesmt.analysis.diff.version import Working, working
from shapesmt.analysis.failures import at
from shapesmt.analysis.outcomes import for_every_outcome, mentions_outcome
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Remark, Result, sizes_text
from shapesmt.errors import Origin, SpecError
from shapesmt.smt import Solution, Solver, Undecided
from shapesmt.spec.constraints import Constraints
from shapesmt.terms import (
    Bool,
    all_of,
    both,
    conjuncts,
    implies,
    negate,
    show,
    substitute,
    term_of,
    variables_of,
)

_MAX_REMARKS = 10


@dataclass
class Comparison:
    """What a diff finds beyond its Result, whose one finding is the smallest lost size."""

    old: str
    # Each old input's counterpart.
    inputs: dict[str, str] = field(default_factory=dict)
    # Each new size as an expression over the old dims; None if those leave it open.
    dims: dict[str, str | None] = field(default_factory=dict)
    # Among the sizes that are proved to have worked, those that are proved to be lost.
    lost: str | None = None
    lost_count: int | None = None
    worked_count: int | None = None
    # For a picture: where the old version surely works, and where the new one may work, and surely does.
    formulas: tuple[Bool, Bool, Bool] | None = None


def compare(
    old: Constraints, new: Constraints, names: Mapping[str, str], solver: Solver
) -> tuple[Result, Comparison]:
    """Both versions are `settled`."""
    diff = _Diff(with_promises(old), new, Matching(old, new, names), solver)
    with trying(diff.result, "finish the comparison"):
        diff.run()
    return diff.result, diff.comparison


class _Diff:
    def __init__(self, old: Constraints, new: Constraints, matching: Matching, solver: Solver) -> None:
        self._old, self._new, self._matching, self._solver = old, new, matching, solver
        self.result = Result(notes=[*map(Remark, self._notes())])
        self.comparison = Comparison(old.file, matching.inputs)

    def run(self) -> None:
        result, solver = self.result, self._solver
        self.comparison.dims = {
            v.name: None if any(x.role != "dim" for x in variables_of(value)) else show(value)
            for v, value in self._matching.values.items()
            if not v.labels
        }
        old = working(self._old, solver)
        if old.declared is False:
            cause = "no size is declared, so there is nothing to compare; `shapesmt check` shows the conflict"
            raise SpecError(cause, Origin(self._old.file))
        candidates = Region(solver, [old.declared, old.possibly])
        if candidates.is_empty():
            result.notes.append(Remark(f"no size worked in {self._old.file}"))
            result.verdict, self.comparison.lost = "proved", "False"
            return
        self._new = with_shared_promises(self._new, self._old, self._matching.values, solver)
        doubted = unshared_assertions(self._new, self._old)
        new = self._carried_over(working(self._new, solver, doubted), candidates)
        self.comparison.formulas = both(old.declared, old.surely), new.possibly, new.surely
        worked = candidates.where(old.surely)
        lost = not worked.is_empty() and negate(_not_implied(new.possibly, worked))
        if lost is not False and (point := worked.smallest(lost)) is not None:
            sizes, _ = at(self._old, point)
            result.findings = [cause_of_loss(self._old, self._new, self._matching, sizes, solver)]
            result.verdict = "refuted"
            with trying(result, "say which sizes are lost"):
                self._describe(lost, worked)
        if old.surely is not old.possibly or new.surely is not new.possibly:
            at_risk = negate(_not_implied(new.surely, candidates))
            if (point := candidates.smallest(at_risk, negate(both(old.surely, lost)))) is not None:
                self._explain_doubt(point, old, new)
        self._look_for_unseen_dims(candidates)
        if not result.findings and not result.undecided:
            result.verdict, self.comparison.lost = "proved", "False"

    def _carried_over(self, new: Working, old_sizes: Region) -> Working:
        """Over the old dims. A size is surely kept if all values of the free dims work; possibly, if one."""
        values, free = self._matching.values, self._matching.free
        accepted = both(
            *self._matching.fits.values(),
            # A formula takes its dims to be at least 0, which a size that is put in their place may not be.
            *(dim.extent.holds(values[dim.var]) for dim in self._new.dims.values()),
            substitute(new.declared, values),
        )
        surely, possibly = (substitute(formula, values) for formula in (new.surely, new.possibly))
        if not free:
            return Working(accepted, both(accepted, surely), both(accepted, possibly), new.doubts)
        quantified = Constraints(self._new.file, outcomes=free)
        sizes = old_sizes.where(*(outcome.condition for outcome in free))

        def for_some(formula: Bool) -> Bool:
            open_part = all_of(filter(mentions_outcome, conjuncts(formula)))
            rest = (part for part in conjuncts(formula) if not mentions_outcome(part))
            return both(*rest, negate(for_every_outcome(negate(open_part), quantified, sizes)))

        declared = for_some(accepted)
        for_all = for_every_outcome(implies(accepted, surely), quantified, sizes)
        reason = "the old sizes do not say what `{}` is; settle it with --dim, --assume or --match"
        doubts = [Remark(reason.format(outcome.op), outcome.origin) for outcome in free]
        return Working(
            declared, both(declared, for_all), for_some(both(accepted, possibly)), [*new.doubts, *doubts]
        )

    def _describe(self, lost: Bool, worked: Region) -> None:
        region, dims = worked.where(lost), self._old.dims
        spans = {}
        with suppress(Undecided):
            spans = {
                v: region.progression(v, unbounded=dims[v.name].extent.max is None)
                for v in variables_of(lost)
                if not v.labels
            }
        describer = Describer(worked)
        self.comparison.lost = describer.text(describer.shorten(lost, spans))
        if not any(dim.is_implicit and dim.name.endswith("_rank") for dim in dims.values()):
            variables = [dim.var for dim in dims.values()]
            self.comparison.worked_count = self._solver.count(worked.formulas, variables)
            self.comparison.lost_count = self._solver.count(region.formulas, variables)

    def _explain_doubt(self, point: Solution, old: Working, new: Working) -> None:
        sizes, value = at(self._old, point)
        reasons = [
            doubt
            for side in (old, new)
            if value(side.possibly) != value(side.surely)
            for doubt in side.doubts
        ]
        subject = sizes_text(sizes) or "the one size"
        self.result.undecided.append(Remark(f"it is open whether {subject} is lost"))
        self.result.undecided += list(dict.fromkeys(reasons))[:_MAX_REMARKS]

    def _look_for_unseen_dims(self, candidates: Region) -> None:
        for dim in self._matching.unseen[:_MAX_REMARKS]:
            size = term_of(dim.var)
            if not candidates.implies(size == candidates.least(size)):
                reason = f"nothing in {self._new.file} stands for `{dim.name}`"
                remedy = "name its counterpart with --match, or fix its size with --dim"
                self.result.undecided.append(Remark(f"{reason}; {remedy}", dim.origin))

    def _notes(self) -> Iterator[str]:
        old, new, matching = self._old, self._new, self._matching
        for name in matching.dropped_inputs:
            yield f"the input `{name}` has no counterpart in {new.file}"
        for name in matching.added_inputs:
            yield f"the input `{name}` has no counterpart in {old.file}"
        if weights := matching.resized_weights:
            listed = ", ".join(f"`{name}`" for name in weights[:_MAX_REMARKS]) + ", ..." * bool(
                weights[_MAX_REMARKS:]
            )
            yield f"a tensor without dims is taken for a weight, so its new shape is no loss: {listed}"
        for name, pair in matching.pairs.items():
            for part in (part for part in PROPERTIES[:2] if part not in pair.varying):
                values = [getattr(x, part) for side in (pair.old, pair.new) for _, x in side.arms[:1]]
                if len(set(values)) > 1:
                    yield f"`{name}` went from {values[0]} to {values[1]}, but only sizes are compared"
        for name in old.dims:
            if name in new.dims and old.dims[name].origin.file == new.dims[name].origin.file == "--dim":
                yield f"the range of `{name}` is replaced on both sides, so a change to it does not show"
        for file in dict.fromkeys(version.file for version in (old, new) if version.language == "log"):
            yield f"{file} is a log, so a size counts as working there if it passes the logged guards"


def _not_implied(formula: Bool, region: Region) -> Bool:
    """Most parts are the same in both versions, and are much cheaper to rule out one by one."""
    known = set(region.formulas)

    def is_implied(part: Bool) -> bool:
        with suppress(Undecided):
            return part in known or region.implies(part, quick=True)
        return False

    return all_of(part for part in conjuncts(formula) if not is_implied(part))
