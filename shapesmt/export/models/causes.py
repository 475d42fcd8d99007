"""Why torch made each guard, and which of them matter."""

import re
from contextlib import suppress

from shapesmt.errors import LimitError
from shapesmt.export.models.records import Cause, GuardCause
from shapesmt.export.models.space import Point, Space, order
from shapesmt.frontends.exports import Asker, Export, TracedGuard
from shapesmt.smt import Undecided
from shapesmt.terms import Bool, Formula, both, negate, show

_MAX_DESCRIBED = 12
_MODEL_FAILS = "the model itself fails at the sizes that this rules out"
_LOOP = "Keep the size symbolic: replace the Python loop, int() or len() by tensor ops or torch.while_loop."
_CAUSES: dict[Asker, tuple[Cause, str]] = {
    "branch": ("python-branch", "a Python branch on a size, of which torch keeps only the example's side"),
    "int": ("size-to-int", "a size is turned into a Python int, which fixes it at the example's value"),
    "rnn": ("size-to-int", "the RNN turns its length into an int"),
    "split": ("size-to-int", "the number of pieces is turned into an int"),
    "slice": ("torch-check", "a check inside torch, of whether the slice ends within the tensor"),
    "op": (
        "torch-check",
        "a check inside one of torch's ops, such as for an axis of size 1 or a memory layout",
    ),
    "example": (
        "torch-check",
        "a size-1 check inside torch: it takes a 0 or 1 in the example for a constant",
    ),
}
_REMEDIES: dict[Cause, str] = {
    "python-branch": "To keep both ways in one program, use torch.cond, or write the line without a branch.",
    "size-to-int": _LOOP,
}


def guard_causes(export: Export, space: Space) -> list[GuardCause]:
    """Each guard is judged at the sizes that pass the guards before it, since only those reach it."""
    causes, passing, before = list[GuardCause](), space.pool, list[Bool]()
    for guard in export.guards:
        condition = space.facts.simplify(guard.condition)
        lost = sorted(space.select(negate(condition), passing), key=order)
        cause = GuardCause(guard.origin, show(guard.condition), *_asked_by(guard), matters=bool(lost))
        cause.loses, cause.is_estimate = space.fraction(len(lost)) or 0.0, not space.is_listed
        first: Point | None = lost[0] if lost else None
        with suppress(Undecided, LimitError):
            if (lost or not space.is_listed) and _is_possible(space, space.works, *before, negate(condition)):
                first = space.least(space.works, *before, negate(condition))
            elif _is_possible(space, *before, negate(condition)):
                first = space.least(*before, negate(condition))
                cause.cause, cause.detail = "model-fails", _MODEL_FAILS
            elif not _is_possible(space, negate(condition)):
                cause.cause, cause.detail = "unprovable", "always true, but torch cannot prove it"
            elif not _is_possible(space, space.works, negate(condition)):
                cause.cause, cause.detail = "model-fails", _MODEL_FAILS
        if first is not None:
            cause.matters, cause.first_break = True, space.sizes(first)
            if len(before) < _MAX_DESCRIBED:
                cause.guard = min(space.text(condition), cause.guard, key=len)
            before.append(condition)
            passing = space.select(condition, passing)
        elif cause.cause == "unprovable":
            cause.guard = cause.guard if re.search(r"[A-Z]\w*\(", guard.text) else guard.text or cause.guard
            cause.matters = export.ending == "constraints" and _is_blamed(guard, export)
        cause.remedy = _REMEDIES.get(cause.cause, "") if guard.asker != "rnn" else ""
        causes.append(cause)
    return causes


def _is_possible(space: Space, *conditions: Bool) -> bool:
    return space.declared.find(both(*conditions), quick=True) is not None


def _is_blamed(guard: TracedGuard, export: Export) -> bool:
    """torch's error starts with the Dims that it objects to."""
    named = export.error.partition("(")[2].partition(")")[0]
    variables = guard.condition.variables if isinstance(guard.condition, Formula) else ()
    return len(variables) == 1 and any(v.name in named for v in variables)


def _asked_by(guard: TracedGuard) -> tuple[Cause, str]:
    fixes_size = getattr(guard.condition, "op", "") == "=="
    return _CAUSES[guard.asker if fixes_size or guard.asker not in ("rnn", "split") else "op"]
