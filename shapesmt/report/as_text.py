"""A Report as text for a person: the verdict, then the cause and its place, then what to write instead."""

from functools import partial
from typing import TYPE_CHECKING, Any

from shapesmt.analysis.result import Finding, size_order, sizes_text
from shapesmt.errors import Origin, SpecError
from shapesmt.lattice.types import options_text
from shapesmt.report import codes
from shapesmt.report.digest import Advice, Item
from shapesmt.report.page import Page, clipped, place_text
from shapesmt.report.report import Report
from shapesmt.report.wording import (
    counted,
    log_limits,
    range_text,
    redeclaration,
    replay_lines,
    with_short_places,
)
from shapesmt.spec.choices import label_text

if TYPE_CHECKING:
    from shapesmt.report.picture import Picture

_FULL_PLACES, _MAX_PLACES = 2, 5
_MAX_DIMS = 12
_HUGE = 1 << 20


def compose(report: Report, page: Page) -> None:
    if report.error:
        _bad_input(page, report.file, report.error)
        return
    result = report.result
    if comparison := report.comparison:
        from shapesmt.report import diff_text

        page.verdict(report.file, report.verdict, diff_text.headline(report, comparison))
        _findings(page, report)
        diff_text.sizes(page, report, comparison)
        _strip(page, report)
        _remarks(page, report)
        return
    page.verdict(report.file, report.verdict, _headline(report))
    if export := report.model_export:
        from shapesmt.report import model_export_text

        model_export_text.headline(page, report, export)
        model_export_text.side_by_side(page, report, export)
        _strip(page, report)
        _findings(page, report)
        _conflict(page, report)
        model_export_text.causes(page, report, export)
        model_export_text.fixes(page, export)
        _remarks(page, report)
        return
    if report.log or report.explanation:
        from shapesmt.report import export_text
    if report.log:
        export_text.diagnoses(page, report.log)
    if report.log and report.explanation:
        export_text.guards(page, report.log, report.explanation)
    else:
        _findings(page, report)
    _conflict(page, report)
    _sizes(page, report)
    _strip(page, report)
    if lines := redeclaration(report):
        page.gap()
        page.advise(Advice(_redeclaration_heading(report, lines), code=lines))
    elif result.valid == "False" and result.findings and not report.log:
        page.gap()
        remedy = codes.kinds()[page.digest.items[0].code].remedy
        page.advise(Advice("The usual remedy", prose=remedy), is_main=False)
    if report.explanation:
        export_text.remedies(page, report, report.explanation)
    _remarks(page, report)


def _redeclaration_heading(report: Report, lines: list[str]) -> str:
    if report.language == "onnx":
        return "If callers keep to the sizes that work, say so with these options"
    is_only_check = all(line.startswith("#") for line in lines)
    return "Keep the Dims, and add a check" if is_only_check else "Declare instead"


def _bad_input(page: Page, file: str, error: SpecError) -> None:
    origin = error.origin or Origin(file)
    first, *rest = error.cause.split("\n")
    page.labelled("error", first, place=f"{origin}:{origin.column}" if origin.column else origin)
    page.code(rest)
    page.quote(origin)
    digest = page.digest
    digest.file, digest.status, digest.headlines = file, "bad-input", ["the file could not be checked"]
    code = "dynamic-shapes" if first.startswith("dynamic_shapes") else "bad-input"
    digest.items.append(Item(code, "error", first, origin, rest))


def _strip(page: Page, report: Report) -> None:
    page.digest.picture = partial(_picture, report)
    if report.exit_code:
        from shapesmt.report.strip_text import strip

        strip(page, _picture(report))


def _picture(report: Report) -> Picture | None:
    from shapesmt.report.states import picture_of

    return picture_of(report)


def _headline(report: Report) -> str:
    result = report.result
    if report.verdict == "conflict":
        return "no size is declared, since the ranges and assumptions contradict each other"
    if report.verdict == "unknown":
        if report.log and report.log.diagnoses:
            return "the log shows why the call failed, but not which sizes pass"
        proved = f" ({result.requirements_held:,} of {counted(result.requirements, 'requirement')} proved)"
        return "no failure was found, but the check is not complete" + proved * bool(result.requirements)
    if report.verdict == "proved":
        if report.log:
            alarm = ", so the error is a false alarm" if report.log.export_failed else ""
            return f"every logged guard holds at every declared size{alarm}"
        return "the model runs at every declared size" if report.model_export else "every declared size works"
    sizes = sizes_text(result.counterexample or {})
    if result.valid == "False":
        return "no declared size passes the guards" if report.log else "no declared size works"
    return f"the smallest size that {'breaks a guard' if report.log else 'fails'} is {clipped(sizes)}"


def _findings(page: Page, report: Report) -> None:
    by_place: dict[tuple[Origin, bool], list[Finding]] = {}
    for finding in sorted(report.result.findings, key=lambda finding: size_order(finding.counterexample)):
        # A wrong stored shape is often harmless, so it must not hide a crash at the same line.
        by_place.setdefault((finding.origin, report.code_of(finding) == "stored-shape"), []).append(finding)
    shown, folded = list[str](), list[Item]()
    for finding, *others in by_place.values():
        item = _item(report, finding, others)
        # More of a kind that has been seen teaches little.
        if len(shown) < (_FULL_PLACES if item.code in shown else _MAX_PLACES):
            page.gap()
            page.item(item)
            shown.append(item.code)
        else:
            folded.append(item)
    if folded:
        page.digest.items += folded
        page.gap()
        page.heading(f"{counted(len(folded), 'more place')} can fail")
        page.listing(
            [
                clipped(f"{place_text(item.origin)}, {', '.join(item.details[:1])}: {item.message}", 300)
                for item in folded[:_MAX_PLACES]
            ]
        )
        page.listing(["--format json lists the rest"] * (len(folded) > _MAX_PLACES))


def _item(report: Report, finding: Finding, others: list[Finding]) -> Item:
    where = [f"at {sizes_text(finding.counterexample)}"] * bool(finding.counterexample)
    where += [f"{text} (line {at.line})" if at and at.line else text for text, at in finding.outcomes]
    part = "node" if report.language == "onnx" else "module"
    where += [f"in {part} `{finding.module}`"] * bool(finding.module)
    details = [", ".join(where)] * bool(where)
    details += [f"{clipped(name, 60)} is {shape}" for name, shape in dict(finding.shapes).items()][:_MAX_DIMS]
    details += replay_lines(finding)
    details += [f"also at {sizes_text(f.counterexample)}: {f.message}" for f in others[:_MAX_PLACES]]
    replay = finding.replay
    return Item(
        report.code_of(finding),
        "error",
        clipped(finding.message, 300),
        finding.origin,
        [clipped(detail, 500) for detail in details],
        replay.origin if replay and replay.outcome == "fails" else None,
        finding.chains,
    )


def _conflict(page: Page, report: Report) -> None:
    entries = report.result.conflict
    if report.verdict == "refuted" and (len(entries) <= 1 or report.log):
        return
    if not entries:
        page.digest.items += [Item("conflict", "error", _headline(report))] * (report.verdict == "conflict")
        return
    page.gap()
    several = "These cannot hold together; without any one of them, the rest can"
    heading = "This can never hold" if len(entries) == 1 else several
    width = max(len(str(entry.origin)) for entry in entries)
    lines = [f"{origin!s:<{width}}  {clipped(text)}" for origin, text in entries]
    page.heading(heading)
    page.listing(lines)
    page.digest.items.append(Item("conflict", "error", heading, entries[-1].origin, lines))


def _sizes(page: Page, report: Report) -> None:
    result = report.result
    verb = "pass" if report.log else "work"
    page.gap()
    if result.valid not in (None, "True", "False"):
        page.fact(f"Sizes that {verb}", result.valid or "")
    if result.known_to_work:
        page.fact(f"Sizes that are proved to {verb}", result.known_to_work)
    if result.tightened or result.choices:
        spans = [range_text(name, *span) for name, span in (result.tightened or {}).items()]
        spans += [
            f"{name} in {{{', '.join(map(label_text, labels))}}}" for name, labels in result.choices.items()
        ]
        more = [f"and {len(spans) - _MAX_DIMS} more"] * (len(spans) > _MAX_DIMS)
        page.fact(
            "Ranges" if report.verdict == "proved" else "Tightest ranges", ", ".join(spans[:_MAX_DIMS] + more)
        )
    if result.ran_at:
        page.heading(
            f"Also run in {'onnxruntime' if report.language == 'onnx' else 'torch'} at",
            sizes_text(result.ran_at),
        )


def _remarks(page: Page, report: Report) -> None:
    page.gap()
    result = report.result
    explained = {diagnosis.origin for diagnosis in report.log.diagnoses} if report.log else set()
    for is_open, remarks in ((True, result.undecided), (False, result.notes)):
        for remark in dict.fromkeys(remarks):
            text, origin = remark
            if origin not in explained:
                text = text if origin else with_short_places(text)
                if is_open:
                    page.item(Item(codes.of_open_question(remark), "warning", text, origin), "unknown")
                else:
                    page.item(Item(codes.of_note(remark), "note", text, origin))
    if options := _maximums(report):
        page.gap()
        heading = "Only huge sizes are in doubt, so give the dims a maximum, such as"
        page.advise(Advice(heading, code=options), is_main=False)
    if limits := log_limits(report):
        page.gap()
        page.heading("What the log cannot tell")
        page.listing(limits)


def _maximums(report: Report) -> list[str]:
    """An ONNX file has no ranges, so sizes that overflow an int32 or a float32 count as declared."""
    firsts = report.result.first_in_doubt
    if report.language != "onnx" or not firsts or any(max(s.values(), default=0) < _HUGE for s in firsts):
        return []
    unbounded = [dim for dim in report.dims.values() if dim.extent.max is None][:_MAX_DIMS]
    return [f"--dim {dim.name}={dim.extent.min}..{dim.extent.min * 4096 or 4096}" for dim in unbounded]


def render_shapes(file: str, tensors: dict[str, dict[str, Any]]) -> str:
    page = Page()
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
