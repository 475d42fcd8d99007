"""`shapesmt diff`."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from shapesmt import progress
from shapesmt.api.questions import compared
from shapesmt.api.spec import Spec
from shapesmt.cli.formats import Piece, report_formats
from shapesmt.cli.options import FileCommand, Options, common_options, jobs_option
from shapesmt.cli.running import answers_of, gravest, piece_of_error
from shapesmt.errors import Origin, SpecError
from shapesmt.report.report import Report
from shapesmt.smt import Deadline


def _matches(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for old, equals, new in (value.partition("=") for value in values):
        if not equals or not old.strip():
            raise click.BadParameter("write it as OLD=NEW, such as x=pixel_values")
        if old.strip() in names:
            raise click.BadParameter(f"{old} is given twice")
        names[old.strip()] = new.strip()
    return names


@click.command(cls=FileCommand)
@click.argument("old")
@click.argument("new")
@click.option(
    "--match",
    multiple=True,
    callback=_matches,
    metavar="OLD=NEW",
    help="Pair an old input or dim with a new one. OLD= leaves an input out. Repeatable.",
)
@jobs_option
@common_options
@report_formats
def diff(old: str, new: str, match: dict[str, str], **settings: Any) -> None:
    """Prove that NEW takes every size that worked in OLD, or find the smallest that it lost."""
    options = Options.of(**settings)
    with answers_of([old, new], options, _job) as coming:
        answers = list(coming)
    loaded = [answer.piece for answer in answers if answer.piece]
    pieces = [piece for piece in loaded if piece.exit_code]
    if not pieces:
        unused = set(options.narrowing).intersection(*(answer.skipped_options or () for answer in answers))
        try:
            with progress.step("comparing the sizes"):
                pieces = [options.output.piece(_compared(loaded, unused, match, options))]
        except Exception as error:
            pieces = [piece_of_error(new, options, error)]
    options.output.write(pieces)
    sys.exit(gravest(piece.exit_code for piece in pieces))


def _job(options: Options, file: str, spec: Spec, deadline: Deadline) -> Piece:
    """Terms cannot be pickled, so they come back from the file's process as a saved spec."""
    from shapesmt.frontends import saved

    return Piece(saved.to_json(spec._settled(deadline)))


def _compared(loaded: list[Piece], unused: set[str], match: dict[str, str], options: Options) -> Report:
    from shapesmt.frontends import saved

    if unused:
        raise SpecError(f"{min(unused)} names a dim that neither file has", Origin(min(unused).split()[0]))
    old, new = (saved.from_json(piece.content, "<version>") for piece in loaded)
    return compared(old, new, match, options.timeout)
