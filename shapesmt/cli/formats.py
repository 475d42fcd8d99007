"""The choice of format: a piece of output is made for each file, and then the pieces are written."""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import click

from shapesmt.analysis.result import Verdict
from shapesmt.report.as_text import render
from shapesmt.report.report import Report


class Piece(NamedTuple):
    """One file's part of the output. It is pickled, so it holds plain data."""

    content: Any
    exit_code: int = 0
    # For the summary; None from a command that gives no verdict.
    verdict: Verdict | None = None
    is_error: bool = False


@dataclass(frozen=True)
class Output:
    """Each field is set by the command's option of the same name."""

    format: str = "text"

    @property
    def colour(self) -> bool:
        # click drops the colour when the stream is not a terminal.
        return not os.environ.get("NO_COLOR")

    def piece(self, report: Report) -> Piece:
        """Runs in the process that checked the file."""
        if self.format == "json":
            return Piece(json.dumps(report.to_dict()), report.exit_code, report.verdict)
        text = render(report, colour=self.colour)
        return Piece(text, report.exit_code, report.verdict, report.error is not None)

    def write(self, pieces: Iterable[Piece]) -> None:
        """Runs once, in the main process. The pieces come in the files' order, as they are ready."""
        for number, piece in enumerate(pieces):
            if number and self.format == "text":
                click.echo()
            click.echo(piece.content, err=piece.is_error)


def report_formats(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options of a command that gives a verdict."""
    return text_or_json(command)


text_or_json = click.option(
    "--format", type=click.Choice(["text", "json"]), default="text", help="JSON is one line for each file."
)
