"""`shapesmt check`."""

from collections.abc import Sequence
from typing import Any

import click

from shapesmt.api.spec import Spec
from shapesmt.cli.formats import Piece, report_formats
from shapesmt.cli.options import FileCommand, Options, common_options, many_files
from shapesmt.cli.running import run
from shapesmt.smt import Deadline


@click.command(cls=FileCommand)
@many_files
@common_options
@report_formats
def check(files: Sequence[str], **settings: Any) -> None:
    """Prove that every declared size works, or find the smallest that fails."""
    run(files, Options.of(**settings), _job)


def _job(options: Options, file: str, spec: Spec, deadline: Deadline) -> Piece:
    return options.output.piece(spec.check(timeout=deadline))
