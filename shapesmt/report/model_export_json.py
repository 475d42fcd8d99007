"""The `export` object of a model's report."""

from dataclasses import asdict
from typing import Any

from shapesmt.analysis.result import Remark
from shapesmt.errors import Origin
from shapesmt.export.models.records import Fix, GuardCause, ModelExport


def _place(origin: Origin | None) -> dict[str, Any]:
    return {"file": origin and origin.file, "line": origin and origin.line}


def _remark(remark: Remark) -> dict[str, Any]:
    return {**_place(remark.origin), "message": remark.text}


def _guard(guard: GuardCause) -> dict[str, Any]:
    return {
        **_place(guard.origin),
        "guard": guard.guard,
        "cause": guard.cause,
        "detail": guard.detail,
        "matters": guard.matters,
        "first_break": guard.first_break,
        "remedy": guard.remedy or None,
    }


def _fix(fix: Fix) -> dict[str, Any]:
    ranges = fix.safe_ranges
    return {
        "code": fix.code,
        **({"example": fix.example} if fix.example else {}),
        "serves": fix.serves,
        "share": asdict(fix.share),
        "together": asdict(fix.together),
        "check": fix.check,
        "safe_ranges": ranges and {name: {"min": low, "max": high} for name, (low, high) in ranges.items()},
        "as_declared": fix.is_declared,
        "ran_at": fix.ran_at,
    }


def export_object(export: ModelExport) -> dict[str, Any]:
    return {
        "succeeds": export.succeeds,
        "error": {**_place(export.error_origin), "message": export.error} if export.error else None,
        "example_problem": export.example_problem or None,
        "accepts": export.accepts,
        "serves": export.serves,
        "share": export.share and asdict(export.share),
        "accepts_failing": export.accepts_failing,
        "accepts_wrongly": export.accepts_wrongly,
        "guards": [*map(_guard, export.guards)],
        "fixes": [*map(_fix, export.fixes)],
        "complete": export.is_complete,
        "code_changes": [*map(_remark, export.code_changes)],
        "notes": [*map(_remark, export.notes)],
    }
