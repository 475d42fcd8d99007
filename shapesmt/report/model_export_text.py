"""The export of a model as text: the sizes side by side, then the causes, then the fixes."""

import math
import textwrap
from collections import Counter

from shapesmt.analysis.result import sizes_text
from shapesmt.export.models.records import Fix, GuardCause, ModelExport, Share
from shapesmt.report.page import Page, clipped
from shapesmt.report.report import Report
from shapesmt.report.wording import counted, place_text

_MAX_PLACES, _FULL_FIXES, _MAX_FORMULA = 5, 3, 200
_FOLDED = {
    "unprovable": "always true",
    "model-fails": "only ruling out sizes at which the model fails",
}


def _paragraph(page: Page, text: str, start: str = "    ") -> None:
    indents = {"initial_indent": start, "subsequent_indent": " " * len(start)}
    for line in textwrap.wrap(text, 110, break_long_words=False, break_on_hyphens=False, **indents):  # type: ignore[arg-type]
        page.line(line)


def _percent(fraction: float) -> str:
    """Never rounded to all or to nothing."""
    return (
        "under 1%" if fraction < 0.01 else "over 99%" if fraction > 0.99 else f"{math.floor(100 * fraction)}%"
    )


def _amount(share: Share) -> str:
    sizes = "declared sizes" if share.of_declared else "sizes that work"
    if share.first_lost is None:
        return "every declared size" if share.of_declared else "every size that works"
    if share.kept is not None:
        return f"{share.kept:,} of the {share.working:,} {sizes}"
    amount = "some" if share.fraction is None else _percent(share.fraction)
    return f"{'about ' * amount[0].isdigit()}{amount} of the {sizes}"


def _formula(text: str) -> str:
    return {"True": "every declared size", "False": "no declared size"}.get(text) or clipped(
        text, _MAX_FORMULA
    )


def headline(export: ModelExport) -> str:
    if export.succeeds is None:
        return "it did not end in time"
    if export.succeeds:
        if export.share is None:
            return "it succeeds"
        return f"it succeeds, {'but' if export.falls_short else 'and'} serves {_amount(export.share)}"
    if not export.fixes and not export.is_complete:
        return "it fails, and no fix was verified in time"
    if not export.fixes:
        return "it fails" + ", and only a code change helps" * bool(export.code_changes)
    count = len(export.fixes)
    subject = "one fix serves" if count == 1 else f"{count} programs together serve"
    return f"it fails; {subject} {_amount(export.fixes[-1].together)}"


def side_by_side(page: Page, report: Report, export: ModelExport) -> None:
    declared = ", ".join(f"{name} in {dim.extent}" for name, dim in report.dims.items())
    rows = {
        "Declared": declared or "only the example's sizes",
        "Model runs at": _formula(report.valid or "not known"),
    }
    if export.accepts is None:
        first = export.error.partition("\n")[0].partition(" For more information")[0]
        rows["Program accepts"] = f"nothing, as torch raises {first}" if first else "not known"
        if not first and export.succeeds is False:
            rows["Program accepts"] = "nothing, as torch rejects the guards"
    else:
        rows["Program accepts"] = _formula(export.accepts)
        if export.serves != export.accepts:
            rows["Program serves"] = _formula(export.serves or "")
    page.gap()
    for label, text in rows.items():
        page.heading(label, " " * (len("Program accepts") - len(label)) + clipped(text, _MAX_FORMULA))
    if export.example_problem:
        page.line(f"    {export.example_problem}")
    if export.accepts_failing:
        page.line(f"    It does not reject {sizes_text(export.accepts_failing)}, where the model fails.")
    if export.accepts_wrongly:
        page.line(f"    At {sizes_text(export.accepts_wrongly)} it crashes, or differs from the model.")


def causes(page: Page, export: ModelExport) -> None:
    if export.succeeds and not export.falls_short:
        return
    places: dict[object, list[GuardCause]] = {}
    for guard in sorted(export.guards, key=_importance):
        if guard.matters:
            places.setdefault((guard.origin, guard.cause), []).append(guard)
    shown = list(places.values())[:_MAX_PLACES]
    for guard, *others in shown:
        page.gap()
        page.labelled(
            "guard", clipped(guard.guard, _MAX_FORMULA), place=place_text(guard.origin), style="error"
        )
        page.quote(guard.origin)
        details = guard.detail
        if guard.first_break:
            details += f"; first broken at {sizes_text(guard.first_break)}"
        if guard.loses:
            details += f"; rules out {_percent(guard.loses)} of the sizes that work"
        _paragraph(page, details, "     = ")
        if others:
            page.line(f"     = also {clipped('; '.join(other.guard for other in others), 96)}")
    if not shown and export.error_origin and not export.example_problem:
        page.gap()
        first, *rest = export.error.split("\n")
        page.labelled("error", clipped(first, 300), place=place_text(export.error_origin))
        page.quote(export.error_origin)
        page.code([clipped(line, 200) for line in rest if line.strip()][:3])
    listed = {id(guard) for group in shown for guard in group}
    kinds = Counter(
        "ruling out fewer sizes" if g.matters else _FOLDED.get(g.cause, "following from the others")
        for g in export.guards
        if id(g) not in listed
    )
    if kinds:
        page.gap()
        summary = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        page.line(f"{counted(kinds.total(), 'more guard')} in --format json: {summary}.")


def _importance(guard: GuardCause) -> tuple[bool, bool, bool, float]:
    return (
        guard.cause != "data-dependent",
        guard.cause != "model-fails",
        guard.cause == "unprovable",
        -guard.loses,
    )


def fixes(page: Page, export: ModelExport) -> None:
    for text, origin in export.code_changes[:_FULL_FIXES]:
        page.gap()
        reach = "To serve the rest" if export.fixes else "No Dims or options help"
        page.heading(f"{reach}, change the code", place_text(origin))
        _paragraph(page, text)
    is_fine = len(export.fixes) == 1 and export.fixes[0].is_declared and not export.falls_short
    if is_fine and export.fixes[0].is_unguarded:
        page.gap()
        page.heading("Before each call, check", clipped(export.fixes[0].check or "", _MAX_FORMULA))
        page.code([f"assert {export.fixes[0].assertion}", *_safe_ranges(export.fixes[0])])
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
        page.heading("Together", f"these programs serve {_amount(together)}{lost}")
        page.code(["--format json has the code of each."] * (len(export.fixes) > _FULL_FIXES))
    page.gap()
    for text, origin in export.notes:
        page.labelled("note", text, place=origin)


def _fix(page: Page, label: str, fix: Fix, *, is_first: bool) -> None:
    lost = fix.share.first_lost
    loses = f"; it loses {sizes_text(lost)}, for one" if lost and is_first else ""
    page.heading(label, f"{'the export as it is ' * fix.is_declared}serves {_amount(fix.share)}{loses}")
    lines = [] if fix.is_declared else fix.code.split("\n")
    if fix.example:
        lines.append(f"# Export with example inputs at {sizes_text(fix.example)}")
    if fix.check:
        reason = (
            "torch does not check all of this, so the caller must" if fix.is_unguarded else "It serves only"
        )
        lines.append(f"# {reason}: {clipped(fix.check, 2 * _MAX_FORMULA)}")
        lines += [f"# assert {fix.assertion}"] * (fix.is_unguarded and len(fix.assertion) <= _MAX_FORMULA)
    page.code(lines + _safe_ranges(fix))


def _safe_ranges(fix: Fix) -> list[str]:
    ranges = [f"{name} in {low}..{high or ''}" for name, (low, high) in (fix.safe_ranges or {}).items()]
    return [f"# These ranges need no check: {', '.join(ranges)}"] * bool(ranges)
