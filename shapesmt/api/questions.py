"""The questions that are not about one Spec."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shapesmt.api.loading import load, traced
from shapesmt.api.spec import DEFAULT_TIMEOUT, Spec, deadline_of
from shapesmt.errors import SpecError
from shapesmt.frontends.python.origins import caller
from shapesmt.report.report import Report
from shapesmt.smt import Deadline, Solver
from shapesmt.spec.constraints import Constraints

if TYPE_CHECKING:
    from shapesmt.fuzzing.report import FuzzReport


def explain(
    model: Any,
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    timeout: float | Deadline = DEFAULT_TIMEOUT,
    **options: Any,
) -> Report:
    """Why `torch.export.export` fails on these arguments, or what its program serves; and fixes."""
    from shapesmt.frontends.pytorch.call import ExportCall, MalformedShapes
    from shapesmt.frontends.pytorch.exporting import check_options

    call = ExportCall(model, args, dict(kwargs or {}), dynamic_shapes, caller(), options)
    check_options(call)
    deadline = deadline_of(timeout)
    try:
        spec = traced(call, {}, (), deadline)
    except MalformedShapes as error:
        return Report.of_error(call.origin.file, error)
    return spec.explain(timeout=deadline)


def diff(
    old: Spec | str | os.PathLike[str],
    new: Spec | str | os.PathLike[str],
    *,
    match: Mapping[str, str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Report:
    """`proved` if `new` takes every size that worked in `old`; else the counterexample is the smallest lost.

    `match` pairs old inputs or dims with new ones, where their names and order do not.
    """
    if not all(isinstance(side, Spec | str | os.PathLike) for side in (old, new)):
        raise SpecError("diff takes Specs or files; for a model, use from_torch or from_onnx", caller())
    a, b = (side if isinstance(side, Spec) else load(side, timeout=timeout) for side in (old, new))
    return compared(a._settled(timeout), b._settled(timeout), match or {}, timeout)


def compared(old: Constraints, new: Constraints, match: Mapping[str, str], timeout: float) -> Report:
    from shapesmt.analysis.diff.compare import compare

    result, comparison = compare(old, new, match, Solver(deadline_of(timeout)))
    return Report(new.file, result, new.language, dict(old.dims), comparison=comparison)


def fuzz_op(
    real: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    rule: Callable[..., Any] | None = None,
    assume: Iterable[object] = (),
    runs: int = 100,
    seed: int = 0,
    max_elements: int = 1 << 18,
    timeout: float = DEFAULT_TIMEOUT,
) -> FuzzReport:
    """Holds a `rule` from `@shapesmt.op`, or else a custom op's fake kernel, against the real op.

    Among the arguments, a TensorType stands for a tensor and a Dim for an integer.
    """
    from shapesmt.fuzzing.campaign import Campaign, Settings
    from shapesmt.fuzzing.choosing import needing

    settings, solver = Settings(runs, seed, max_elements), Solver(deadline_of(timeout))
    with needing("torch", caller()):
        from shapesmt.fuzzing.targets.operators import OperatorTarget

    target = OperatorTarget(real, args, kwargs or {}, assume, caller())
    if rule is None:
        target.predict_by_trace(solver.deadline)
    else:
        target.predict_by_rule(rule)
    return Campaign(target, settings, solver).run()
