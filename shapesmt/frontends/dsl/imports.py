"""`import "layers.shape"`, which brings in another file's ops, blocks, types and constants."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.dsl.frame import Frame
from shapesmt.frontends.dsl.functions import BUILTINS
from shapesmt.frontends.dsl.names import Scope
from shapesmt.frontends.dsl.nesting import statements_of
from shapesmt.frontends.dsl.syntax import MAX_BYTES, Source, Syntax
from shapesmt.frontends.text import clean, read_text

_DEFINITIONS = ("op", "block", "type_name", "include", "assignment")


def include(frame: Frame, statement: Syntax) -> None:
    name = frame.evaluator()(statement.children[1])
    if not isinstance(name, str) or not name.lower().endswith(".shape") or "\0" in name:
        raise frame.source.error("only a .shape file can be imported", statement.children[1])
    path = Path(frame.source.file).parent / name
    identity = os.path.realpath(path)
    if identity not in frame.imported:
        frame.imported[identity] = None
        frame.imported[identity] = _definitions(frame, path)
    definitions = frame.imported[identity]
    if definitions is None:
        raise SpecError(f"{name} imports itself, directly or through other files")
    for defined, (origin, value) in definitions.items():
        # Two files may both import a third.
        if frame.declared.get(defined) is not origin:
            frame.bind_as(defined, frame.builder.origin, value, declares=True)
            frame.declared[defined] = origin


def _definitions(importer: Frame, path: Path) -> dict[str, Any]:
    try:
        if not path.is_file():
            raise SpecError(f"there is no file {path}")
        with path.open("rb") as stream:
            source = Source(clean(read_text(stream, str(path), MAX_BYTES)), str(path))
    except OSError as error:
        raise SpecError(f"{path} cannot be read: {error.strerror}") from None
    statements = list(statements_of(source))
    for statement in statements:
        if statement.line.kind not in _DEFINITIONS:
            raise source.error(
                "an imported file can hold only ops, blocks, types and constants", statement.line
            )
    frame = replace(importer, source=source, scope=Scope({}, BUILTINS), declared={}, names_tensors=False)
    frame.execute(frame, statements)
    return {
        name: (frame.declared.get(name) or Origin(source.file), value)
        for name, value in frame.scope.maps[0].items()
    }
