"""`shapesmt dtypes`."""

import re
import sys
from collections.abc import Iterator, Sequence

import click

from shapesmt.api.deduce import deduce_dtypes
from shapesmt.cli.formats import Output, Piece, text_or_json
from shapesmt.cli.running import gravest
from shapesmt.errors import SpecError
from shapesmt.report.escaping import json_text
from shapesmt.report.report import EXIT_CODES, Report


def _given(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, list[str]]:
    given: dict[str, list[str]] = {}
    for name, _, choices in (value.rpartition("=") for value in values):
        if not name.strip() or not choices.strip():
            raise click.BadParameter("write it as NAME=DTYPE, such as x=float16 or x=int32,int64")
        if name.strip() in given:
            raise click.BadParameter(f"{name} is given twice")
        # The comma in `map(int64,float32)` separates nothing.
        given[name.strip()] = re.split(r",(?![^(]*\))", choices.replace(" ", ""))
    return given


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--explain", is_flag=True, help="Show the nodes that narrow and tie each type variable.")
@click.option("--intermediates", is_flag=True, help="Show every value, not only the inputs and outputs.")
@click.option("--function", metavar="NAME", help="Take one of the model's functions, not its graph.")
@click.option(
    "--dtype",
    "given",
    multiple=True,
    callback=_given,
    metavar="NAME=DTYPE",
    help="Fix a value's dtype. Repeatable.",
)
@text_or_json
def dtypes(
    files: Sequence[str],
    explain: bool,
    intermediates: bool,
    function: str | None,
    given: dict[str, list[str]],
    format: str,
) -> None:
    """Deduce the loosest dtypes that an ONNX model's ops allow."""
    output, codes = Output(format), []

    def answer(file: str) -> Piece:
        try:
            report = deduce_dtypes(file, given, intermediates=intermediates, function=function)
        except SpecError as error:
            return output.piece(Report.of_error(file, error))
        is_json = format == "json"
        shown = json_text(report.to_dict()) if is_json else report.text(explain=explain, colour=output.colour)
        return Piece(shown, EXIT_CODES[report.verdict], report.verdict)

    def pieces() -> Iterator[Piece]:
        for piece in map(answer, files):
            codes.append(piece.exit_code)
            yield piece

    output.write(pieces())
    sys.exit(gravest(codes))
