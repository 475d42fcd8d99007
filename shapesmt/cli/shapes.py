"""`shapesmt shapes`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import click

from shapesmt.api.spec import Spec
from shapesmt.cli.formats import Piece, text_or_json
from shapesmt.cli.options import FileCommand, Options, common_options, many_files
from shapesmt.cli.running import run
from shapesmt.frontends.files import kind_of
from shapesmt.report.as_text import render_shapes
from shapesmt.report.escaping import json_text
from shapesmt.smt import Deadline


@click.command(cls=FileCommand)
@many_files
@common_options
@text_or_json
@click.option("--write", metavar="OUT.onnx", help="Also save a copy of an ONNX model with these shapes.")
def shapes(files: Sequence[str], write: str | None, **settings: Any) -> None:
    """Show each tensor's symbolic shape and dtype."""
    if write is not None and (len(files) > 1 or kind_of(files[0]) != "onnx" or kind_of(write) != "onnx"):
        raise click.UsageError("--write takes one ONNX model, and a name that ends in .onnx or .onnxtxt")
    run(files, Options.of(**settings), partial(_job, write))


def _job(write: str | None, options: Options, file: str, spec: Spec, deadline: Deadline) -> Piece:
    if write is not None:
        spec.write_onnx(write, timeout=deadline)
    tensors = spec.shapes(timeout=deadline)
    if options.output.format == "json":
        return Piece(json_text({"file": file, "tensors": tensors}))
    return Piece(render_shapes(file, tensors))
