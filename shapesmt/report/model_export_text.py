"""The export of a model as text: the sizes side by side, then the causes, then the fixes."""

import math
from collections import Counter

from shapesmt.analysis.result import sizes_text
from shapesmt.export.models.records import Cause, Fix, GuardCause, ModelExport, Share
from shapesmt.report.digest import Advice, Item
from shapesmt.report.page import Page, clipped, place_text
from shapesmt.report.report import Report
from shapesmt.report.wording import counted, declared_text, range_text

_MAX_PLACES, _FULL_FIXES, _MAX_FORMULA = 5, 3, 200
_CODES: dict[Cause, str] = {
    "model-fails": "guard-model-fails",
    "python-branch": "guard-branch",
    "size-to-int": "guard-specialized",
    "torch-check": "guard-internal",
    "unprovable": "guard-unprovable",
    "data-dependent": "data-dependent",
}
_VERBS: dict[Cause, str] = {"unprovable": "cannot prove", "data-dependent": "must know whether"}
_FOLDED = {
    "unprovable": "always true",
    "model-fails": "false only where the model fails",
}


def _percent(fraction: float, *, is_estimate: bool) -> str:
    """Never rounded to all or to nothing."""
    if not 0.01 <= fraction <= 0.99:
        return "under 1%" if fraction < 0.01 else "over 99%"
    return f"{'about ' * is_estimate}{math.floor(100 * fraction)}%"


def _amount(share: Share) -> str:
    sizes = "declared sizes" if share.of_declared else "sizes that work"
    if share.first_lost is None:
        return "every declared size" if share.of_declared else "every size that works"
    if share.kept is not None:
        return f"{share.kept:,} of the {share.working:,} {sizes}"
    amount = "some" if share.fraction is None else _percent(share.fraction, is_estimate=True)
    return f"{amount} of the {sizes}"


def _formula(text: str) -> str:
    return {"True": "every declared size", "False": "no declared size"}.get(text) or clipped(
        text, _MAX_FORMULA
    )


def headline(page: Page, report: Report, export: ModelExport) -> None:
    page.verdict(report.file, "export", _outcome(export), style="heading")
    if export.falls_short:
        page.digest.status = "export falls short" if export.succeeds else "export fails"


def _outcome(export: ModelExport) -> str:
    if export.succeeds is None:
        return "torch.export did not end in time"
    if export.succeeds:
        if export.share is None:
            return "torch.export succeeds"
        return (
            f"torch.export succeeds, {'but' if export.falls_short else 'and'} serves {_amount(export.share)}"
        )
    if not export.fixes and not export.is_complete:
        return "torch.export fails, and no fix was verified in time"
    if not export.fixes:
        return "torch.export fails" + ", and only a code change helps" * bool(export.code_changes)
    count = len(export.fixes)
    subject = "one fix serves" if count == 1 else f"{count} exports together serve"
    return f"torch.export fails; {subject} {_amount(export.fixes[-1].together)}"


def side_by_side(page: Page, report: Report, export: ModelExport) -> None:
    declared = declared_text(report)
    rows = {
        "Declared": declared or "only the example's sizes",
        "Model runs at": _formula(report.valid or "not known"),
    }
    if export.accepts is None:
        first = (
            export.error.partition("\n")[0].partition(" For more information")[0].partition(" (unhinted")[0]
        )
        rows["Export accepts"] = f"nothing, as torch raises {first}" if first else "not known"
        if not first and export.succeeds is False:
            rows["Export accepts"] = "nothing, as torch rejects the guards"
    else:
        rows["Export accepts"] = _formula(export.accepts)
        if export.serves != export.accepts:
            rows["Export works at"] = _formula(export.serves or "")
    page.gap()
    for label, text in rows.items():
        page.fact(label, clipped(text, _MAX_FORMULA), max(map(len, rows)))
    if export.example_problem:
        page.line(f"    {export.example_problem}  [bad-example]")
        page.digest.items.append(Item("bad-example", "error", export.example_problem, export.error_origin))
    if export.accepts_failing:
        page.line(
            f"    It lets {sizes_text(export.accepts_failing)} through, although the model fails there."
        )
    if export.accepts_wrongly:
        text = f"At {sizes_text(export.accepts_wrongly)} the export crashes, or differs from the model."
        page.line(f"    {text}  [export-differs]")
        page.digest.items.append(Item("export-differs", "error" if export.falls_short else "warning", text))


def causes(page: Page, report: Report, export: ModelExport) -> None:
    if export.succeeds and not export.falls_short:
        return
    places: dict[object, list[GuardCause]] = {}
    for guard in sorted(export.guards, key=_importance):
        if guard.matters:
            places.setdefault((guard.origin, guard.cause), []).append(guard)
    shown = list(places.values())[:_MAX_PLACES]
    for guard, *others in shown:
        page.gap()
        page.item(_guard(export, guard, others), "guard")
    if not shown and export.error_origin and not export.example_problem:
        page.gap()
        page.item(_error(report, export))
    if export.falls_short and not any(item.level == "error" for item in page.digest.items):
        page.digest.items.append(
            Item("export-narrow" if export.succeeds else "export-error", "error", _outcome(export))
        )
    listed = {id(guard) for group in shown for guard in group}
    kinds = Counter(
        "ruling out fewer sizes" if g.matters else _FOLDED.get(g.cause, "implied by the others")
        for g in export.guards
        if id(g) not in listed
    )
    if kinds:
        page.gap()
        summary = ", ".join(f"{count} " * (len(kinds) > 1) + kind for kind, count in kinds.most_common())
        page.line(f"--format json lists {counted(kinds.total(), 'more guard')} ({summary}).")


def _error(report: Report, export: ModelExport) -> Item:
    """torch's own words, where no guard could be held to blame."""
    first, *rest = export.error.partition("\nSuggested fixes:")[0].split("\n")
    details = [clipped(line.strip().removeprefix("- "), 300) for line in rest if line.strip()][:3]
    serves_all = report.verdict == "proved" and export.fixes and export.fixes[0].share.first_lost is None
    if serves_all and "satisfy the generated guard" in export.error:
        message = "torch cannot prove one of its guards, although every declared size can be exported"
        return Item("guard-unprovable", "error", message, export.error_origin, details)
    return Item("export-error", "error", clipped(first, 300), export.error_origin, details)


def _guard(export: ModelExport, guard: GuardCause, others: list[GuardCause]) -> Item:
    effects = [f"first broken at {sizes_text(guard.first_break or {})}"] * bool(guard.first_break)
    share = _percent(guard.loses, is_estimate=guard.is_estimate)
    effects += [f"rules out {share} of the sizes that work"] * bool(guard.loses)
    details = [guard.detail, *["; ".join(effects)] * bool(effects)]
    details += [f"also {clipped('; '.join(other.guard for other in others), 96)}"] * bool(others)
    # A search that was cut short proposes no change of code, although that is often what helps.
    details += [guard.remedy] * bool(guard.remedy and not export.is_complete and not export.code_changes)
    message = f"torch {_VERBS.get(guard.cause, 'needs')} {clipped(guard.guard, _MAX_FORMULA)}"
    return Item(_CODES[guard.cause], "error", message, guard.origin, details)


def _importance(guard: GuardCause) -> tuple[bool, bool, bool, float]:
    return (
        guard.cause != "data-dependent",
        guard.cause != "model-fails",
        guard.cause == "unprovable",
        -guard.loses,
    )


def fixes(page: Page, export: ModelExport) -> None:
    for i, (text, origin) in enumerate(export.code_changes[:_FULL_FIXES]):
        page.gap()
        reach = "To serve the rest," if export.fixes else "No Dims or options help, so"
        page.advise(Advice(f"{reach} change the code", place_text(origin), prose=text), is_main=not i)
    is_fine = len(export.fixes) == 1 and export.fixes[0].is_declared and not export.falls_short
    if is_fine and export.fixes[0].is_unguarded:
        page.gap()
        own = export.fixes[0]
        code = [f"assert {own.assertion}", *_safe_ranges(own)]
        page.advise(Advice("Before each call, check", clipped(own.check or "", _MAX_FORMULA), code))
    for number, fix in enumerate([] if is_fine else export.fixes, 1):
        if number <= _FULL_FIXES + 1:
            page.gap()
        label = f"Fix {number}" if len(export.fixes) > 1 else "Fix"
        if number <= _FULL_FIXES:
            _fix(page, label, fix, is_first=number == 1)
        else:
            page.heading(label, f"serves {_formula(fix.serves)}")
    if len(export.fixes) > 1:
        page.gap()
        together = export.fixes[-1].together
        lost = (
            f"; the first that none serves is {sizes_text(together.first_lost)}"
            if together.first_lost
            else ""
        )
        page.heading("Together", f"these exports serve {_amount(together)}{lost}")
        page.code(["--format json has the code of each."] * (len(export.fixes) > _FULL_FIXES))
    page.gap()
    for text, origin in export.notes:
        page.item(Item("remark", "note", text, origin))


def _fix(page: Page, label: str, fix: Fix, *, is_first: bool) -> None:
    lost = fix.share.first_lost
    loses = f"; the smallest that it leaves out is {sizes_text(lost)}" if lost and is_first else ""
    reach = f"{'the export as it is ' * fix.is_declared}serves {_amount(fix.share)}{loses}"
    lines = [] if fix.is_declared else fix.code.split("\n")
    if any(line.startswith("options = ") for line in lines):
        lines.append("# Call torch.export.export(..., dynamic_shapes=dynamic_shapes, **options)")
    if fix.example:
        lines.append(f"# Export with example inputs at {sizes_text(fix.example)}")
    if fix.check:
        reason = (
            "torch does not check all of this, so the caller must"
            if fix.is_unguarded
            else "This export works only where"
        )
        lines.append(f"# {reason}: {clipped(fix.check, 2 * _MAX_FORMULA)}")
        lines += [f"# assert {fix.assertion}"] * (fix.is_unguarded and len(fix.assertion) <= _MAX_FORMULA)
    page.advise(Advice(label, reach, lines + _safe_ranges(fix)), is_main=is_first)


def _safe_ranges(fix: Fix) -> list[str]:
    ranges = [range_text(name, *ends) for name, ends in (fix.safe_ranges or {}).items()]
    return [f"# These ranges need no check: {', '.join(ranges)}"] * bool(ranges)
