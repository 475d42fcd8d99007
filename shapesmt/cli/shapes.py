"""`shapesmt shapes`."""

from collections.abc import Sequence
from typing import Any

import click

from shapesmt.api import Spec
from shapesmt.cli.formats import Piece, text_or_json
from shapesmt.cli.options import FileCommand, Options, common_options, many_files
from shapesmt.cli.running import run
from shapesmt.report.as_text import render_shapes
from shapesmt.report.escaping import json_text
from shapesmt.smt import Deadline


@click.command(cls=FileCommand)
@many_files
@common_options
@text_or_json
def shapes(files: Sequence[str], **settings: Any) -> None:
    """Show each tensor's symbolic shape and dtype."""
    run(files, Options.of(**settings), _job)


def _job(options: Options, file: str, spec: Spec, deadline: Deadline) -> Piece:
    tensors = spec.shapes(timeout=deadline)
    if options.output.format == "json":
        return Piece(json_text({"file": file, "tensors": tensors}))
    return Piece(render_shapes(file, tensors))
