"""A Report as text for a person: the verdict, then the cause and its place, then what to write instead."""

from typing import Any

from shapesmt.analysis.result import Finding, Progression, size_order, sizes_text
from shapesmt.errors import Origin
from shapesmt.lattice.types import options_text
from shapesmt.report.page import Page, clipped
from shapesmt.report.report import Report
from shapesmt.report.wording import (
    counted,
    log_limits,
    place_text,
    redeclaration,
    replay_lines,
    with_short_places,
)
from shapesmt.spec.choices import label_text

_MAX_PLACES = 5
_MAX_DIMS = 12


def render(report: Report, *, colour: bool = False) -> str:
    page, result = Page(colour=colour), report.result
    if report.error:
        origin = report.error.origin or Origin(report.file)
        first, *rest = report.error.cause.split("\n")
        page.labelled("error", first, place=f"{origin}:{origin.column}" if origin.column else origin)
        page.code(rest)
        page.quote(origin)
        return str(page)
    if comparison := report.comparison:
        from shapesmt.report import diff_text

        page.labelled(report.verdict, diff_text.headline(report, comparison), place=report.file)
        _findings(page, result.findings)
        diff_text.sizes(page, report, comparison)
        _remarks(page, report)
        return str(page)
    page.labelled(report.verdict, _headline(report), place=report.file)
    if export := report.model_export:
        from shapesmt.report import model_export_text

        page.labelled("export", model_export_text.headline(export), place=report.file, style="heading")
        model_export_text.side_by_side(page, report, export)
        _findings(page, result.findings)
        _conflict(page, report)
        model_export_text.causes(page, export)
        model_export_text.fixes(page, export)
        _remarks(page, report)
        return str(page)
    if report.log or report.explanation:
        from shapesmt.report import export_text
    if report.log:
        export_text.diagnoses(page, report.log)
    if report.log and report.explanation:
        export_text.guards(page, report.log, report.explanation)
    else:
        _findings(page, result.findings)
    _conflict(page, report)
    _sizes(page, report)
    if lines := redeclaration(report):
        page.gap()
        is_only_check = all(line.startswith("#") for line in lines)
        page.heading("Keep the Dims, and add a check" if is_only_check else "Declare instead")
        page.code(lines)
    if report.explanation:
        export_text.remedies(page, report, report.explanation)
    _remarks(page, report)
    return str(page)


def _headline(report: Report) -> str:
    result = report.result
    if report.verdict == "conflict":
        return "no size is declared"
    if report.verdict == "unknown":
        if report.log and report.log.diagnoses:
            return "the log shows why the call failed, but not which sizes pass"
        proved = f" ({result.requirements_held:,} of {counted(result.requirements, 'requirement')} proved)"
        return "no failure was found, but the check is not complete" + proved * bool(result.requirements)
    if report.verdict == "proved":
        if report.log:
            alarm = ", so the error is a false alarm" if report.log.export_failed else ""
            return f"every logged guard holds at every declared size{alarm}"
        return "every declared size works"
    sizes = sizes_text(result.counterexample or {})
    if result.valid == "False":
        return "no declared size passes the guards" if report.log else "no declared size works"
    return f"the smallest size that {'breaks a guard' if report.log else 'fails'} is {clipped(sizes)}"


def _findings(page: Page, findings: list[Finding]) -> None:
    by_place: dict[Origin, list[Finding]] = {}
    for finding in sorted(findings, key=lambda finding: size_order(finding.counterexample)):
        by_place.setdefault(finding.origin, []).append(finding)
    for finding, *others in list(by_place.values())[:_MAX_PLACES]:
        page.gap()
        page.labelled("error", clipped(finding.message, 300), place=place_text(finding.origin))
        page.quote(finding.origin)
        where = [f"at {sizes_text(finding.counterexample)}"] * bool(finding.counterexample)
        where += [f"{text} (line {origin and origin.line})" for text, origin in finding.outcomes]
        where += [f"in module `{finding.module}`"] * bool(finding.module)
        details = [", ".join(where)] * bool(where)
        details += [f"{clipped(name, 60)} is {shape}" for name, shape in dict(finding.shapes).items()][
            :_MAX_DIMS
        ]
        details += replay_lines(finding)
        details += [f"also at {sizes_text(f.counterexample)}: {f.message}" for f in others[:_MAX_PLACES]]
        for detail in details:
            page.line(f"     = {clipped(detail, 500)}")
    if hidden := list(by_place)[_MAX_PLACES:]:
        lines = clipped(", ".join(map(str, sorted({origin.line for origin in hidden}))), 40)
        page.gap()
        page.line(f"{counted(len(hidden), 'more place')} can fail (line {lines}); --format json lists them.")


def _conflict(page: Page, report: Report) -> None:
    entries = report.result.conflict
    if (
        not entries
        or (len(entries) == 1 and report.verdict == "refuted")
        or (report.log and report.verdict == "refuted")
    ):
        return
    page.gap()
    several = "These cannot hold together; without any one of them, the rest can"
    page.heading("This can never hold" if len(entries) == 1 else several)
    width = max(len(str(entry.origin)) for entry in entries)
    for origin, text in entries:
        page.line(f"    {origin!s:<{width}}  {clipped(text)}")


def _span_text(name: str, span: Progression) -> str:
    if span.min == span.max:
        return f"{name} = {span.min}"
    return f"{name} in {span.min}..{'' if span.max is None else span.max}" + f" step {span.step}" * (
        span.step > 1
    )


def _sizes(page: Page, report: Report) -> None:
    result = report.result
    verb = "pass" if report.log else "work"
    page.gap()
    if result.valid not in (None, "True", "False"):
        page.heading(f"Sizes that {verb}", result.valid or "")
    if result.known_to_work:
        page.heading(f"Sizes that are proved to {verb}", result.known_to_work)
    if result.tightened or result.choices:
        spans = [_span_text(name, span) for name, span in (result.tightened or {}).items()]
        spans += [
            f"{name} in {{{', '.join(map(label_text, labels))}}}" for name, labels in result.choices.items()
        ]
        more = [f"and {len(spans) - _MAX_DIMS} more"] * (len(spans) > _MAX_DIMS)
        page.heading(
            "Ranges" if report.verdict == "proved" else "Tightest ranges", ", ".join(spans[:_MAX_DIMS] + more)
        )
    if result.ran_at:
        page.heading("Also run in torch at", sizes_text(result.ran_at))


def _remarks(page: Page, report: Report) -> None:
    page.gap()
    explained = {diagnosis.origin for diagnosis in report.log.diagnoses} if report.log else set()
    for label, remarks in (("unknown", report.result.undecided), ("note", report.result.notes)):
        for text, origin in dict.fromkeys(remarks):
            if origin not in explained:
                page.labelled(
                    label, text if origin else with_short_places(text), place=origin and place_text(origin)
                )
                if origin:
                    page.quote(origin)
    if limits := log_limits(report):
        page.gap()
        page.heading("What the log cannot tell")
        page.code(limits)


def render_shapes(file: str, tensors: dict[str, dict[str, Any]]) -> str:
    page = Page(colour=False)
    page.line(f"{file}:" if tensors else f"{file}: no tensors")
    width = min(max(map(len, tensors), default=0), 30)
    for name, entry in tensors.items():
        dtypes = entry["dtypes"]
        cases = [f"{_shape_text(dtypes, case)} if {case['when']}" for case in entry.get("cases", ())]
        text = "; ".join(cases) or ("not known" if entry["shape"] is None else _shape_text(dtypes, entry))
        stated = [
            f"{part}={' | '.join(map(label_text, entry[key]))}"
            for part, key in (("device", "devices"), ("requires_grad", "requires_grad"))
            if key in entry
        ]
        page.line(f"  {name:<{width}}  {text}" + ("{" + ", ".join(stated) + "}") * bool(stated))
    return str(page)


def _shape_text(dtypes: list[str], entry: dict[str, Any]) -> str:
    bounds = entry.get("bounds") or [None] * len(entry["shape"])
    axes = [
        str(axis)
        if axis is not None
        else "?"
        if ends is None
        else "..".join("" if e is None else str(e) for e in ends)
        for axis, ends in zip(entry["shape"], bounds, strict=True)
    ]
    return f"{options_text(frozenset(dtypes))}[{', '.join(axes)}]"
