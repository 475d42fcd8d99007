"""The parts of a text report that are about torch.export."""

import re

from shapesmt.analysis.result import size_order, sizes_text
from shapesmt.errors import Origin
from shapesmt.export.explain import Coverage, Explanation, FixVerdict, GuardGroup, GuardVerdict
from shapesmt.frontends.logs.records import ExportLog
from shapesmt.report.digest import Advice, Item, Level
from shapesmt.report.page import Page, clipped
from shapesmt.report.report import Report
from shapesmt.report.wording import counted

_MAX_LISTED = 8
_OPEN = "could not be decided"
_EXAMPLE_OF_ONE = (
    "It treats an example size of 0 or 1 as a constant. Export with an example size of 2 or more."
)
_REASONS_TO_SPECIALIZE = [
    "- The model needs that size: make the axis static.",
    "- The code turns the size into a Python int (a loop over it, int(), an RNN): change that code.",
    "- torch could not solve the other guards, and kept the example's size: try Dim.DYNAMIC.",
]


def _source_line(code: str | None) -> Origin | None:
    """The line of the model that a log names, as in `model.py:16 in forward`."""
    found = re.match(r"(.+?):(\d{1,9})\b", code or "")
    return Origin(found[1], int(found[2])) if found else None


def diagnoses(page: Page, log: ExportLog) -> None:
    for diagnosis in log.diagnoses[:_MAX_LISTED]:
        page.gap()
        details = [f"at {diagnosis.code}"] * bool(diagnosis.code)
        # The line of the log is torch's message, which the cause has just put more plainly.
        place = diagnosis.origin._replace(source="")
        page.item(
            Item(diagnosis.kind, "error", diagnosis.cause, place, details, _source_line(diagnosis.code))
        )
        page.gap()
        page.advise(Advice("What to do", prose=diagnosis.remedy))


def _lines_of(verdicts: list[GuardVerdict]) -> str:
    numbers = sorted({verdict.guard.origin.line for verdict in verdicts})
    if len(numbers) > 4:
        return f"within lines {numbers[0]}-{numbers[-1]}"
    return f"line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _breaks(verdict: GuardVerdict) -> str:
    return f"first broken at {sizes_text(verdict.first_break)}" if verdict.first_break else "never holds"


def guards(page: Page, log: ExportLog, explanation: Explanation) -> None:
    verdicts = explanation.guards
    if not verdicts:
        return
    page.gap()
    gloss = "a condition" if len(verdicts) == 1 else "conditions"
    page.heading(f"The log has {counted(len(verdicts), 'guard')} ({gloss} that torch puts on the sizes)")
    alarm = ": a false alarm" if log.export_failed else ""
    page.listing(_listed(verdicts, alarm) if len(verdicts) <= _MAX_LISTED else _folded(explanation, alarm))
    breaking = [verdict for verdict in verdicts if verdict.status == "breaks"]
    needs = [(v, _meaning(v)) for v in [v for v in breaking if v.is_essential] or breaking]
    if len(verdicts) > _MAX_LISTED and explanation.groups:
        needs = [(_first_broken(group), group.meaning) for group in explanation.groups]
    for verdict, meaning in sorted(needs, key=lambda need: size_order(need[0].first_break or {})):
        need = f"torch needs {clipped(_meaning(verdict) if meaning == 'False' else meaning, 200)}"
        page.digest.items.append(_item(verdict, _code(verdict), "error", need, _breaks(verdict)))
    if log.export_failed and not breaking:
        for verdict in [verdict for verdict in verdicts if verdict.status == "holds"][:_MAX_LISTED]:
            alarm = f"torch cannot prove {clipped(verdict.guard.text, 200)}, although it always holds"
            page.digest.items.append(_item(verdict, "guard-unprovable", "warning", alarm))


def _item(verdict: GuardVerdict, code: str, level: Level, message: str, *details: str) -> Item:
    guard = verdict.guard
    details += (f"from {guard.code}",) * bool(guard.code)
    return Item(code, level, message, guard.origin._replace(source=""), details, _source_line(guard.code))


def _first_broken(group: GuardGroup) -> GuardVerdict:
    """Of those that break first, one that fixes the size says the most."""
    return min(group.verdicts, key=lambda v: (size_order(v.first_break or {}), not v.guard.specializes))


def _code(verdict: GuardVerdict) -> str:
    return "guard-specialized" if verdict.guard.specializes else "guard-broken"


def _meaning(verdict: GuardVerdict) -> str:
    return verdict.guard.text if verdict.meaning in (None, "False") else verdict.meaning or ""


def _listed(verdicts: list[GuardVerdict], alarm: str) -> list[str]:
    lines: list[str] = []
    for verdict in sorted(verdicts, key=lambda v: (not v.is_essential, v.status != "breaks")):
        guard = verdict.guard
        start, text = f"line {guard.origin.line}:", clipped(guard.text, 64)
        if verdict.is_essential:
            meaning = _meaning(verdict)
            lines.append(f"{start} needs {clipped(meaning, 200)}; {_breaks(verdict)}  [{_code(verdict)}]")
            lines += [f"    logged as {clipped(guard.text, 92)}"] * (meaning != guard.text)
            lines += [f"    from {guard.code}"] * bool(guard.code)
        elif verdict.status == "breaks":
            lines.append(f"{start} {text} adds nothing to the above")
        else:
            lines.append(f"{start} {text} {f'always holds{alarm}' if verdict.status == 'holds' else _OPEN}")
    return lines


def _folded(explanation: Explanation, alarm: str) -> list[str]:
    lines: list[str] = []
    for group in explanation.groups[: 2 * _MAX_LISTED]:
        first = _first_broken(group)
        verb = "needs" if len(group.verdicts) == 1 else "together need"
        need = "can never hold" if group.meaning == "False" else f"{verb} {clipped(group.meaning, 200)}"
        lines.append(f"{len(group.verdicts)} {need}; {_breaks(first)} ({_lines_of(group.verdicts)})")
        places = dict.fromkeys(v.guard.code for v in group.verdicts if v.is_essential and v.guard.code)
        lines += [f"    from {place}" for place in list(places)[:3]]
    for status, words in (("holds", f"can never break{alarm}"), ("unknown", _OPEN)):
        if chosen := [verdict for verdict in explanation.guards if verdict.status == status]:
            lines.append(f"{len(chosen)} {words} ({_lines_of(chosen)})")
    return [*lines, "--format json gives each guard, with the first size that breaks it"]


def _keeps(coverage: Coverage | None, verb: str) -> str:
    if coverage is None:
        return ""
    if coverage.first_dropped is None:
        if coverage.passing == 1:
            return f"keeps the one size that {verb}{'es' if verb == 'pass' else 's'}"
        total = f" {coverage.passing:,}" if coverage.passing else " the"
        return f"keeps all{total} sizes that {verb}"
    amount = (
        "some of the" if coverage.dropped is None else f"{coverage.dropped:,} of the {coverage.passing:,}"
    )
    return f"drops {amount} sizes that {verb}, starting with {sizes_text(coverage.first_dropped)}"


def _torch_fix(page: Page, verdict: FixVerdict, passes: bool) -> None:
    fix = verdict.fix
    page.gap()
    if fix.allows is None:
        page.fact("torch's suggested fix", f"not checked, because {fix.flaw}")
        return
    keeps = _keeps(verdict.coverage, "pass") if passes else ""
    if verdict.still_breaks is not None:
        summary = f"not enough, since {sizes_text(verdict.still_breaks)} still breaks a guard"
        summary += f"; it also {keeps}" * keeps.startswith("drops")
    else:
        summary = (
            "satisfies the guards"
            + f", {'but' if keeps.startswith('drops') else 'and'} {keeps}" * bool(keeps)
        )
    page.fact("torch's suggested fix", f"cannot be used, because {fix.flaw}" if fix.flaw else summary)
    page.code(fix.lines[: 2 * _MAX_LISTED])


def _specialized(page: Page, explanation: Explanation) -> None:
    constants = dict.fromkeys(
        v.guard.text for v in explanation.guards if v.guard.specializes and v.status == "breaks"
    )
    for text in list(constants)[:_MAX_LISTED]:
        page.gap()
        heading = f"torch fixed {text.replace(' == ', ' at ')}"
        if text.endswith((" == 0", " == 1")):
            page.advise(Advice(heading, prose=_EXAMPLE_OF_ONE))
        else:
            doubt = "the log does not say why, but it is one of these"
            page.heading(heading, doubt)
            page.listing(_REASONS_TO_SPECIALIZE)
            page.digest.advice.append(
                Advice(heading, doubt, prose=" ".join(line[2:] for line in _REASONS_TO_SPECIALIZE))
            )
    if constants and explanation.unspecialized:
        page.line(f"    Without that, the other guards would allow {explanation.unspecialized}")


def remedies(page: Page, report: Report, explanation: Explanation) -> None:
    log, dims = report.log, explanation.dims
    if explanation.fix:
        _torch_fix(page, explanation.fix, report.valid != "False")
    _specialized(page, explanation)
    is_static = all(span.min == span.max for span in (report.result.tightened or {}).values())
    if not explanation.hints or (log and is_static):
        return
    page.gap()
    if log and not log.export_failed:
        if report.verdict != "proved":
            page.advise(Advice("Before you call the exported program", f"check that {report.valid}"))
        return
    if dims:
        keeps = _keeps(explanation.coverage, "pass" if log else "work")
        check = [f"# Dims cannot say this, so the caller must check it: {dims.check}"] * bool(dims.check)
        page.advise(Advice("Dims to use" if log else "As torch Dims", f"this {keeps}", [*dims.code, *check]))
    if log and dims:
        drops = explanation.coverage and explanation.coverage.first_dropped
        goal = "to keep all of them," if drops else "if torch still cannot prove the guards,"
        page.line(f"Or, {goal} let {'torch check the guards' if drops else 'it check them'} at run time:")
        page.code(explanation.hints)
    elif log:
        reason = "torch cannot prove these guards, so let it check them at run time"
        page.advise(Advice("Dims to use", reason, explanation.hints))
