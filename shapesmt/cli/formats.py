"""The choice of format: a piece of output is made for each file, and then the pieces are written."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any, NamedTuple

import click

from shapesmt.analysis.result import Verdict
from shapesmt.report.as_text import compose
from shapesmt.report.escaping import json_text
from shapesmt.report.page import Page
from shapesmt.report.report import Report


class Piece(NamedTuple):
    """One file's part of the output. It is pickled, so it holds plain data."""

    content: Any
    exit_code: int = 0
    # For the summary; None from a command that gives no verdict.
    verdict: Verdict | None = None
    is_error: bool = False
    # Its part of the page that `--html` asks for.
    html: Any = None


def _terminal_columns() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else None


@dataclass(frozen=True)
class Output:
    """`format` and `html` are set by the command's options of those names."""

    format: str = "text"
    html: Path | None = None
    # Read at the start, since a process that checks a file has no terminal.
    columns: int | None = field(default_factory=_terminal_columns)

    @property
    def colour(self) -> bool:
        # click drops the colour when the stream is not a terminal.
        return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def piece(self, report: Report) -> Piece:
        """Runs in the process that checked the file."""
        return self.piece_of(partial(compose, report), report.to_dict, report.exit_code, report.verdict)

    def piece_of(
        self, compose: Callable[[Page], None], data: Callable[[], object], exit_code: int, verdict: Verdict
    ) -> Piece:
        """Any result, in any format. `data` gives its JSON form.

        `compose` writes its text. What it writes with the Page's `verdict`, `item`, `fact` and `advise`
        is what the other formats put first, or on a line of source.
        """
        is_text, page = self.format == "text", Page()
        if self.html or self.format not in ("text", "json"):
            compose(page)
        content: object
        match self.format:
            case "json":
                content = json_text(data())
            case "markdown":
                from shapesmt.report import as_markdown

                content = as_markdown.section(page)
            case "github":
                from shapesmt.report import as_github

                content = as_github.render(page)
            case "sarif":
                from shapesmt.report import as_sarif

                content = as_sarif.results(page.digest)
            case _:
                compose(shown := Page(colour=self.colour, columns=self.columns))
                content = str(shown)
        piece = Piece(content, exit_code, verdict, is_text and verdict == "bad-input")
        if self.html:
            from shapesmt.report import as_html

            return piece._replace(html=as_html.section(page))
        return piece

    def write(self, pieces: Iterable[Piece]) -> None:
        """Runs once, in the main process. The pieces come in the files' order, as they are ready."""
        if not self.html:
            self._print(pieces)
            return
        printed, kept = tee(pieces)
        try:
            self._print(printed)
        except BrokenPipeError:  # `| head` is no reason to go without the page
            _write_page(kept, self.html)
            raise
        _write_page(kept, self.html)

    def _print(self, pieces: Iterable[Piece]) -> None:
        if self.format == "sarif":
            from shapesmt.report import as_sarif

            click.echo(json_text(as_sarif.log(item for piece in pieces for item in piece.content), indent=2))
        elif self.format == "markdown":
            from shapesmt.report import as_markdown

            click.echo(as_markdown.fitted(piece.content for piece in pieces))
        else:
            for number, piece in enumerate(pieces):
                if number and self.format != "json":
                    click.echo()
                click.echo(piece.content, err=piece.is_error)


class _NotWritten(click.ClickException):
    exit_code = 2


def _write_page(pieces: Iterable[Piece], path: Path) -> None:
    from shapesmt.report import as_html

    sections = [piece.html for piece in pieces]
    try:
        path.write_text(as_html.document(sections), "utf-8")
    except OSError as error:
        raise _NotWritten(f"{click.format_filename(path)} cannot be written: {error.strerror}") from None


def _html_path(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path is None:
        return None
    # `--html *.shape` must not cost a spec.
    if path.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("give the name of the page to write, which must end in .html")
    if not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {click.format_filename(path.parent)}")
    return path.absolute()


def report_formats(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options of a command that gives a verdict."""
    format = click.option(
        "--format",
        type=click.Choice(["text", "json", "markdown", "github", "sarif"]),
        default="text",
        help="JSON is one line for each file, markdown suits a pull request, and github annotates its lines.",
    )
    html = click.option(
        "--html",
        type=click.Path(dir_okay=False, writable=True, path_type=Path),
        callback=_html_path,
        metavar="OUT.html",
        help="Also write one self-contained page, with a picture of the sizes.",
    )
    return format(html(command))


text_or_json = click.option(
    "--format", type=click.Choice(["text", "json"]), default="text", help="JSON is one line for each file."
)
