"""The Picture of a Report: the state of each size, from the formulas that the check has proved."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from shapesmt.analysis.result import Sizes, size_order
from shapesmt.report import codes
from shapesmt.report.picture import WORDS, Layer, Picture
from shapesmt.report.report import Report
from shapesmt.terms import Bool, conjuncts, variables_of

if TYPE_CHECKING:
    from shapesmt.export.models.records import ModelExport

_FAILED_EXPORT = (
    "The export fails as it is declared, so there is no program for any size. "
    "A size is marked as rejected if it breaks a guard that torch made."
)
_LOG = "A log shows only torch's guards, and not whether the model itself runs."


def picture_of(report: Report) -> Picture | None:
    result, export = report.result, report.model_export
    if report.comparison:
        return _comparison(report, report.comparison.formulas)
    if result.basis is None or result.with_data is None or (report.log and not report.log.guards):
        return None
    variables = {dim.var for dim in report.dims.values()}

    def over_dims(formulas: Iterable[Bool]) -> list[Bool]:
        parts = (part for formula in formulas for part in conjuncts(formula))
        return [part for part in parts if variables.issuperset(variables_of(part))]

    certain = [
        (r, condition)
        for r, condition in result.basis.binding
        if variables.issuperset(variables_of(condition))
    ]
    passes = [condition for _, condition in certain] if result.works is None else [result.works]
    layers = [Layer("undeclared", over_dims([*result.declared, result.with_data]))]
    if report.language == "log":
        layers.append(Layer("rejected", passes))
    else:
        guards = [condition for r, condition in certain if codes.of_message(r.message) == "guard-broken"]
        layers += [Layer("rejected", guards), Layer("crashes", passes)]
    if export:
        layers.append(Layer("rejected", over_dims([export.lets_through])))
    if result.works is None:
        layers.append(Layer("unknown", [result.surely_works]))
    if export:
        layers.append(Layer("unserved", over_dims([export.is_right])))
    spans = result.tightened or {}
    marks = _export_landmarks(export) if export else []
    focus = result.counterexample or next(iter(marks), None)
    marks += [{name: span.min for name, span in spans.items()}]
    marks += [{name: span.max for name, span in spans.items() if span.max is not None}]
    if export and export.falls_short and export.example:
        marks.append(export.example)
    if not spans:  # sizes come closest to working where they fail last
        marks += sorted((finding.counterexample for finding in result.findings), key=size_order)[-2:]
    picture = Picture(report.dims, layers, focus, marks, [(r.origin, condition) for r, condition in certain])
    if report.language == "log":
        picture.words, picture.caption = WORDS | {"works": "passes the guards"}, _LOG
    elif export and export.succeeds is False:
        picture.words, picture.caption = WORDS | {"works": "works and passes the guards"}, _FAILED_EXPORT
    elif report.language != "torch":
        picture.words = WORDS | {"crashes": "fails"}
    return picture


def _comparison(report: Report, formulas: tuple[Bool, Bool, Bool] | None) -> Picture | None:
    variables = {dim.var for dim in report.dims.values()}
    if formulas is None or not variables.issuperset(variables_of(*formulas)):
        return None
    worked, may_work, works = formulas
    layers = [Layer("undeclared", [worked]), Layer("crashes", [may_work]), Layer("unknown", [works])]
    words = WORDS.copy()
    words |= {"works": "still works", "crashes": "lost", "undeclared": "not proved to work before"}
    return Picture(report.dims, layers, report.result.counterexample, words=words)


def _export_landmarks(export: ModelExport) -> list[Sizes]:
    if not export.falls_short:
        return []
    breaks = [guard.first_break for guard in export.guards if guard.first_break]
    lost = [export.share.first_lost] if export.share and export.share.first_lost else []
    return [*lost, *sorted(breaks, key=size_order)[:2]]
