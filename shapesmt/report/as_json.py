"""A Report as plain data."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from shapesmt.analysis.result import Remark
from shapesmt.errors import Origin
from shapesmt.report.report import Report
from shapesmt.report.wording import log_limits, redeclaration

if TYPE_CHECKING:
    from shapesmt.export.explain import Explanation
    from shapesmt.frontends.logs.records import ExportLog

SCHEMA = 1


def _remark(remark: Remark) -> dict[str, Any]:
    origin = remark.origin
    return {"file": origin and origin.file, "line": origin and origin.line, "message": remark.text}


def to_dict(report: Report) -> dict[str, Any]:
    result = report.result
    data: dict[str, Any] = {
        "schema": SCHEMA,
        "file": report.file,
        "verdict": report.verdict,
        "counterexample": report.counterexample,
        "valid": report.valid,
        "tightened": report.tightened,
        "choices": report.choices,
        "conflict": report.conflict,
        "findings": report.findings,
        "declare_instead": redeclaration(report) or None,
        "known_to_work": result.known_to_work,
        "ran_at": result.ran_at,
        "undecided": [*map(_remark, result.undecided)],
        "notes": [*map(_remark, [*result.notes, *map(Remark, log_limits(report))])],
    }
    if report.error:
        origin = report.error.origin or Origin(report.file)
        place = {"file": origin.file, "line": origin.line or None, "column": origin.column or None}
        data["error"] = {**place, "message": report.error.cause}
    if report.log:
        from shapesmt.export.explain import Explanation

        # A log cannot be exported again, so no fix from it counts as verified.
        succeeds = None if report.log.ends_in_other_error else not report.log.export_failed
        data["export"] = {"succeeds": succeeds, "fixes": []}
        data["log"] = _log(report.log, report.explanation or Explanation())
    if report.model_export:
        from shapesmt.report.model_export_json import export_object

        data["export"] = export_object(report.model_export)
    if report.comparison:
        data["diff"] = {key: value for key, value in vars(report.comparison).items() if key != "formulas"}
    if report.explanation:
        data["dims"] = _dims(report.explanation)
    return data


def _log(log: ExportLog, explanation: Explanation) -> dict[str, Any]:
    fix = explanation.fix
    return {
        "sources": log.sources,
        "guards": [
            {
                "line": verdict.guard.origin.line,
                "guard": verdict.guard.text,
                "status": verdict.status,
                "first_break": verdict.first_break,
                "essential": verdict.is_essential,
                "meaning": verdict.meaning,
                "code": verdict.guard.code,
            }
            for verdict in explanation.guards
        ],
        "suggested_fix": fix
        and {
            "code": "\n".join(fix.fix.lines),
            "flaw": fix.fix.flaw,
            "enough": None if fix.fix.allows is None else fix.still_breaks is None,
            "still_breaks": fix.still_breaks,
            **(asdict(fix.coverage) if fix.coverage else {}),
        },
        "diagnoses": [
            {"line": item.origin.line, "cause": item.cause, "remedy": item.remedy, "code": item.code}
            for item in log.diagnoses
        ],
    }


def _dims(explanation: Explanation) -> dict[str, Any] | None:
    dims, coverage = explanation.dims, explanation.coverage
    if not explanation.hints:
        return None
    return {
        "code": "\n".join(dims.code) if dims else None,
        "check": dims.check if dims else None,
        "dynamic": "\n".join(explanation.hints),
        **(asdict(coverage) if coverage else {}),
    }
