"""`shapesmt smt`."""

from typing import Any

import click

from shapesmt.api.spec import Spec
from shapesmt.cli.formats import Piece
from shapesmt.cli.options import FileCommand, Options, common_options
from shapesmt.cli.running import run
from shapesmt.smt import Deadline


@click.command(cls=FileCommand)
@click.argument("file")
@common_options
def smt(file: str, **settings: Any) -> None:
    """Print the query as SMT-LIB 2."""
    run([file], Options.of(**settings), _job)


def _job(options: Options, file: str, spec: Spec, deadline: Deadline) -> Piece:
    return Piece(spec.to_smtlib().removesuffix("\n"))
