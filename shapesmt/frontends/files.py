"""Choosing a file's front end, and applying the options that every kind of file takes."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.dsl import options, syntax
from shapesmt.frontends.dsl.interpreter import Interpreter
from shapesmt.frontends.dsl.syntax import Source
from shapesmt.frontends.text import check_size, clean, read_text
from shapesmt.smt import Deadline
from shapesmt.spec.constraints import Constraints

if TYPE_CHECKING:
    from shapesmt.frontends.logs.records import ExportLog

Kind = Literal["spec", "saved", "log", "script", "archive", "onnx"]
_MAX_BYTES = {"spec": syntax.MAX_BYTES, "saved": 256 << 20, "log": 512 << 20}


class Loaded(NamedTuple):
    """Where a Spec came from: the kind of its source, and the arguments of `load` that are not defaults."""

    kind: Kind | None = None
    file: str = ""
    options: Mapping[str, object] = {}


def is_script(file: str) -> bool:
    return file.lower().endswith(".py")


def kind_of(file: str) -> Kind:
    name = file.lower()
    if is_script(file):
        return "script"
    if name.endswith(".pt2"):
        return "archive"
    if name.endswith((".onnx", ".onnxtxt")):
        return "onnx"
    return "spec" if name.endswith(".shape") else "saved" if name.endswith(".shape.json") else "log"


def needs_onnx(origin: Origin | None = None) -> None:
    from importlib.util import find_spec

    if not (find_spec("onnx") and find_spec("onnx_ir")):
        raise SpecError("reading ONNX needs the `onnx` extra: pip install onnx onnx-ir onnxruntime", origin)


def text_of(stream: BinaryIO, file: str, kind: Kind) -> str:
    return read_text(stream, file, _MAX_BYTES[kind])


def archive(
    stream: BinaryIO,
    file: str,
    dims: Mapping[str, options.DimRange],
    assumptions: Iterable[str],
    deadline: Deadline,
) -> Constraints:
    from shapesmt.frontends.archive.assemble import read_archive  # spares every other command its start-up

    overrides = options.dim_overrides(dims, deadline)
    constraints = read_archive(stream, file, overrides, deadline)
    options.override_dims(constraints, overrides)
    options.add_assumptions(Interpreter(constraints, {}, deadline), assumptions)
    return constraints


def read(
    text: str,
    file: str,
    kind: Kind,
    dims: Mapping[str, options.DimRange],
    assumptions: Iterable[str],
    deadline: Deadline,
) -> tuple[Constraints, ExportLog | None]:
    check_size(len(text), _MAX_BYTES[kind], file)
    text, log = clean(text), None
    overrides = options.dim_overrides(dims, deadline)
    if kind == "spec":
        constraints = Constraints(file, text=text)
        interpreter = Interpreter(constraints, overrides, deadline)
        if not interpreter.run(Source(text, file)):
            return constraints, None
        if not interpreter.statements_run:
            raise SpecError("this spec is empty, so there is nothing to check", Origin(file))
        options.override_dims(constraints, overrides)
    else:
        if kind == "saved":
            from shapesmt.frontends.saved import from_json

            constraints = from_json(text, file)
        else:
            from shapesmt.frontends.logs.assemble import read_log

            constraints, log = read_log(text, file, deadline)
        options.override_dims(constraints, overrides)
        interpreter = Interpreter(constraints, {}, deadline)
    options.add_assumptions(interpreter, assumptions)
    return constraints, log
