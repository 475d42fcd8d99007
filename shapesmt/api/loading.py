"""Making a Spec from a file or a model."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapesmt import progress
from shapesmt.api.spec import DEFAULT_TIMEOUT, Spec, deadline_of
from shapesmt.errors import Origin, SpecError
from shapesmt.frontends import files
from shapesmt.frontends.dsl.interpreter import Interpreter
from shapesmt.frontends.dsl.options import DimRange, add_assumptions, dim_overrides, override_dims
from shapesmt.frontends.python.origins import caller
from shapesmt.smt import Deadline
from shapesmt.spec.constraints import Constraints

if TYPE_CHECKING:
    from shapesmt.frontends.pytorch.call import ExportCall


def load(
    path: str | os.PathLike[str],
    dims: Mapping[str, DimRange] | None = None,
    *,
    assume: Iterable[str] = (),
    timeout: float | Deadline = DEFAULT_TIMEOUT,
    script_args: Sequence[str] = (),
    call: int = 1,
) -> Spec:
    """Reads a `.py` script, a `.pt2` archive, an ONNX model, a spec, a saved spec, or a log (`-` for stdin).

    `dims` replaces ranges, and `assume` adds assumptions that are written in the spec language.
    A script is run with `script_args`, up to its export call number `call`.
    """
    file, assume = os.fspath(path), [assume] if isinstance(assume, str) else list(assume)
    spec = _load(file, dims, assume, timeout, script_args, call)
    options = {"dims": dims, "assume": assume, "script_args": list(script_args), "call": call > 1 and call}
    spec._loaded = files.Loaded(files.kind_of(file), file, {k: v for k, v in options.items() if v})
    return spec


def _load(
    file: str,
    dims: Mapping[str, DimRange] | None,
    assume: list[str],
    timeout: float | Deadline,
    script_args: Sequence[str],
    call: int,
) -> Spec:
    kind = files.kind_of(file)
    if kind == "onnx":
        return from_onnx(file, dims, assume=assume, timeout=timeout)
    if kind == "script":
        from shapesmt.frontends.script.runner import export_call

        deadline = deadline_of(timeout)
        with progress.step("running the script"), deadline.paused():
            caught = export_call(file, script_args, call)
        return traced(caught, dims or {}, assume, deadline)
    try:
        if file == "-":
            file, text = "<stdin>", files.text_of(sys.stdin.buffer, "<stdin>", kind)
        else:
            with Path(file).open("rb") as stream:
                if kind == "archive":
                    return Spec(files.archive(stream, file, dims or {}, assume, deadline_of(timeout)))
                text = files.text_of(stream, file, kind)
    except OSError as error:
        raise SpecError(f"the file cannot be read: {error.strerror}", Origin(file)) from None
    return Spec(*files.read(text, file, kind, dims or {}, assume, deadline_of(timeout)))


def from_onnx(
    model: Any,
    dims: Mapping[str, DimRange] | None = None,
    *,
    assume: Iterable[str] = (),
    timeout: float | Deadline = DEFAULT_TIMEOUT,
) -> Spec:
    """Follows a model that is given as a path, a ModelProto or an `onnx_ir.Model`. It is not changed."""
    files.needs_onnx(Origin(os.fspath(model)) if isinstance(model, str | os.PathLike) else None)
    from shapesmt.frontends.onnx.assemble import read_onnx

    with progress.step("following the graph"):
        followed = read_onnx(
            model, dims or {}, [assume] if isinstance(assume, str) else assume, deadline_of(timeout)
        )
    return Spec(followed.constraints, onnx=followed)


def from_torch(
    model: Any,
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    dims: Mapping[str, DimRange] | None = None,
    assume: Iterable[str] = (),
    timeout: float | Deadline = DEFAULT_TIMEOUT,
) -> Spec:
    """Traces a model over all of its branches. It takes the arguments of `torch.export.export`."""
    from shapesmt.frontends.pytorch.call import ExportCall

    call = ExportCall(model, args, dict(kwargs or {}), dynamic_shapes, caller())
    return traced(call, dims or {}, assume, deadline_of(timeout))


def traced(call: ExportCall, dims: Mapping[str, DimRange], assume: Iterable[str], deadline: Deadline) -> Spec:
    from shapesmt.frontends.pytorch.trace import trace

    with progress.step("tracing the model"), call.entered(deadline):
        declared = Constraints(call.script or call.origin.file, "torch", dict(call.dims))
        override_dims(declared, dim_overrides(dims, deadline))
        add_assumptions(Interpreter(declared, {}, deadline), [assume] if isinstance(assume, str) else assume)
        constraints = trace(call, declared, deadline)
    constraints.gaps += declared.gaps
    constraints.supply.arrange = call.arranged
    return Spec(constraints, call=call)
