"""The parts of a text report that are about torch.export."""

from __future__ import annotations

import textwrap

from shapesmt.analysis.result import Sizes, size_order, sizes_text
from shapesmt.export.explain import Coverage, Explanation, FixVerdict, GuardVerdict
from shapesmt.frontends.logs.records import ExportLog
from shapesmt.report.page import Page, clipped
from shapesmt.report.report import Report
from shapesmt.report.wording import counted

_MAX_LISTED = 8


def _paragraph(page: Page, text: str) -> None:
    page.code(textwrap.wrap(text, 106, break_long_words=False, break_on_hyphens=False))


def diagnoses(page: Page, log: ExportLog) -> None:
    for diagnosis in log.diagnoses[:_MAX_LISTED]:
        page.gap()
        page.labelled("error", diagnosis.cause, place=diagnosis.origin)
        if diagnosis.code:
            page.line(f"    at {diagnosis.code}")
        _paragraph(page, diagnosis.remedy)


def _lines_of(verdicts: list[GuardVerdict]) -> str:
    numbers = sorted({verdict.guard.origin.line for verdict in verdicts})
    if len(numbers) > 4:
        return f"within lines {numbers[0]}-{numbers[-1]}"
    return f"line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _breaks(verdict: GuardVerdict) -> str:
    return f"first broken at {sizes_text(verdict.first_break)}" if verdict.first_break else "never holds"


def guards(page: Page, explanation: Explanation) -> None:
    verdicts = explanation.guards
    if not verdicts:
        return
    is_short = len(verdicts) <= _MAX_LISTED
    page.gap()
    page.heading(counted(len(verdicts), "guard"))
    for verdict in (v for v in verdicts if v.is_essential):
        guard = verdict.guard
        meaning = verdict.meaning if verdict.meaning not in (None, "False") else guard.text
        place = f", from {guard.code}" if guard.code else ""
        page.line(
            f"    line {guard.origin.line}: needs {clipped(meaning or '', 200)}; {_breaks(verdict)}{place}"
        )
        if is_short and meaning != guard.text and not guard.specializes:
            page.line(f"        logged as {clipped(guard.text, 92)}")
    implied = [v for v in verdicts if v.status == "breaks" and not v.is_essential]
    holding, undecided = ([v for v in verdicts if v.status == status] for status in ("holds", "unknown"))
    if is_short:
        for verdict in implied:
            page.line(
                f"    line {verdict.guard.origin.line}: {clipped(verdict.guard.text, 48)} follows from the above; {_breaks(verdict)}"
            )
        for verdict in holding:
            page.line(
                f"    line {verdict.guard.origin.line}: {clipped(verdict.guard.text, 66)} always holds: a false alarm"
            )
    else:
        if implied:
            firsts: list[Sizes] = sorted((v.first_break for v in implied if v.first_break), key=size_order)
            shown = clipped("; ".join(dict.fromkeys(map(sizes_text, firsts))), 44)
            page.line(
                f"    {len(implied)} more follow from those ({_lines_of(implied)}); first broken at {shown}"
            )
        if holding:
            page.line(f"    {len(holding)} always hold, and are false alarms ({_lines_of(holding)})")
    if undecided:
        page.line(f"    {len(undecided)} could not be decided ({_lines_of(undecided)})")
    if not is_short:
        page.line("    --format json lists each guard")


def _keeps(coverage: Coverage | None, verb: str) -> str:
    if coverage is None:
        return ""
    if coverage.first_dropped is None:
        total = f" {coverage.passing:,}" if coverage.passing and coverage.passing > 1 else " the"
        return f"keeps all{total} sizes that {verb}"
    amount = (
        "some of the" if coverage.dropped is None else f"{coverage.dropped:,} of the {coverage.passing:,}"
    )
    return f"drops {amount} sizes that {verb}, starting with {sizes_text(coverage.first_dropped)}"


def _torch_fix(page: Page, verdict: FixVerdict, passes: bool) -> None:
    fix = verdict.fix
    page.gap()
    if fix.allows is None:
        page.heading("torch's suggested fix", f"not checked, because {fix.flaw}")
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
    page.heading("torch's suggested fix", f"cannot be used, because {fix.flaw}" if fix.flaw else summary)
    page.code(fix.lines[: 2 * _MAX_LISTED])


def _specialized(page: Page, explanation: Explanation) -> None:
    constants = dict.fromkeys(
        v.guard.text for v in explanation.guards if v.guard.specializes and v.status == "breaks"
    )
    for text in list(constants)[:_MAX_LISTED]:
        page.gap()
        page.heading(f"torch fixed {text.replace(' == ', ' at ')}")
        if text.endswith((" == 0", " == 1")):
            _paragraph(
                page,
                "It treats an example size of 0 or 1 as a constant. Export with an example size of 2 or more.",
            )
        else:
            _paragraph(
                page,
                "Either the model really needs that size, or the code turned the size into a Python int (a loop over "
                "it, int(), a number of chunks, an RNN), or torch could not solve the guards and kept the example's "
                "size. No choice of Dims lifts that: change the code, or make the axis static.",
            )


def remedies(page: Page, report: Report, explanation: Explanation) -> None:
    log, dims = report.log, explanation.dims
    if explanation.fix:
        _torch_fix(page, explanation.fix, report.valid != "False")
    _specialized(page, explanation)
    is_static = all(span.min == span.max for span in (report.result.tightened or {}).values())
    if dims is None or (log and is_static):
        return
    page.gap()
    if log and report.verdict == "proved":
        if log.export_failed:
            page.heading(
                "Keep the whole range", "torch cannot prove these guards, so let it check them at run time"
            )
            page.code(explanation.hints)
        return
    if log and not log.export_failed:
        page.heading("Before you call the exported program", f"check that {report.valid}")
        return
    page.heading(
        "Better Dims" if log else "As torch Dims",
        f"this {_keeps(explanation.coverage, 'pass' if log else 'work')}",
    )
    page.code(dims.code)
    if dims.check:
        page.line(f"    # Dims cannot say this, so the caller must check it: {dims.check}")
    if log:
        page.line("If torch cannot prove the guards for those, let it check them at run time:")
        page.code(explanation.hints)
