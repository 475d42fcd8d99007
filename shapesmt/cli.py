"""The `shapesmt` command."""

from __future__ import annotations

import json
import os
import shutil
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn

import click

from shapesmt import progress
from shapesmt.api import DEFAULT_TIMEOUT, Spec, load
from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.files import is_script
from shapesmt.isolation import Died, isolated
from shapesmt.report import op_list
from shapesmt.report.as_text import render, render_shapes
from shapesmt.report.report import EXIT_CODES, Report
from shapesmt.smt import Deadline

_EXIT_PRIORITY = (2, 1, 3, 0)


class _Answer(NamedTuple):
    text: str
    exit_code: int = 0
    is_error: bool = False


@dataclass
class _Options:
    dims: dict[str, str]
    assumptions: Sequence[str]
    timeout: float
    call: int
    script_args: Sequence[str] = ()
    format: str = "text"

    def shown(self, report: Report) -> _Answer:
        if self.format == "json":
            return _Answer(json.dumps(report.to_dict()), report.exit_code)
        # click drops the colour when the stream is not a terminal.
        text = render(report, colour=not os.environ.get("NO_COLOR"))
        return _Answer(text, report.exit_code, report.error is not None)

    def answer(self, file: str, command: _Command) -> _Answer:
        deadline = Deadline(self.timeout)
        try:
            with progress.step(file):
                spec = load(
                    file,
                    self.dims,
                    assume=self.assumptions,
                    timeout=deadline,
                    script_args=self.script_args,
                    call=self.call,
                )
                return command(self, file, spec, deadline)
        except SpecError as error:
            return self.shown(Report.of_error(file, error))

    def run(self, files: Sequence[str], command: _Command) -> NoReturn:
        codes = []
        for number, file in enumerate(files):
            if number and self.format == "text":
                click.echo()
            job = partial(self.answer, file, command)
            try:
                answer = isolated(job) if is_script(file) else job()
            except Died as death:
                progress.clear()
                error = SpecError(f"the script's process {death} before there was a report", Origin(file))
                answer = self.shown(Report.of_error(file, error))
            except KeyboardInterrupt:
                progress.clear()
                raise
            click.echo(answer.text, err=answer.is_error)
            codes.append(answer.exit_code)
        sys.exit(min(codes, key=_EXIT_PRIORITY.index))


_Command = Callable[[_Options, str, Spec, Deadline], _Answer]


def _check(options: _Options, file: str, spec: Spec, deadline: Deadline) -> _Answer:
    return options.shown(spec.check(timeout=deadline))


def _explain(options: _Options, file: str, spec: Spec, deadline: Deadline) -> _Answer:
    return options.shown(spec.explain(timeout=deadline))


def _shapes(options: _Options, file: str, spec: Spec, deadline: Deadline) -> _Answer:
    tensors = spec.shapes(timeout=deadline)
    is_json = options.format == "json"
    return _Answer(
        json.dumps({"file": file, "tensors": tensors}) if is_json else render_shapes(file, tensors)
    )


def _smt(options: _Options, file: str, spec: Spec, deadline: Deadline) -> _Answer:
    return _Answer(spec.to_smtlib().removesuffix("\n"))


class _FileCommand(click.Command):
    """After a script, `--` starts the script's own arguments."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        if not any(map(is_script, args[:end])):
            return super().parse_args(ctx, args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["script_args"] = args[end + 1 :]
        return rest


def _dims(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    ranges: dict[str, str] = {}
    for name, equals, extent in (value.partition("=") for value in values):
        if not equals or not name.strip().isidentifier():
            raise click.BadParameter("write it as NAME=MIN..MAX, such as seq=1..4096")
        if name.strip() in ranges:
            raise click.BadParameter(f"{name} is given twice")
        ranges[name.strip()] = extent
    return ranges


def _timeout(context: click.Context, parameter: click.Parameter, seconds: float) -> float:
    if not seconds > 0:
        raise click.BadParameter("it must be a positive number of seconds")
    return min(seconds, 1e9)


def _common(command: Callable[..., Any]) -> Callable[..., Any]:
    options = [
        click.option(
            "--dim",
            "dims",
            multiple=True,
            callback=_dims,
            metavar="NAME=MIN..MAX",
            help="Replace a dim's range. Repeatable.",
        ),
        click.option(
            "--assume",
            "assumptions",
            multiple=True,
            metavar="CONDITION",
            help='Add an assumption, such as "h % 8 == 0". Repeatable.',
        ),
        click.option(
            "--timeout",
            default=DEFAULT_TIMEOUT,
            callback=_timeout,
            metavar="SECONDS",
            show_default=True,
            help="The time limit for each file, apart from the time that a script itself takes.",
        ),
        click.option(
            "--call",
            default=1,
            type=click.IntRange(min=1),
            metavar="N",
            help="Take a script's Nth export call, not its first.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


_files = click.argument("files", nargs=-1, required=True, metavar="FILE...")
_format = click.option(
    "--format", type=click.Choice(["text", "json"]), default="text", help="JSON is one line for each file."
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="shapesmt")
def cli() -> None:
    """Finds out exactly which tensor sizes work, why the others fail, and what to change.

    FILE is a .shape spec, a saved .shape.json, a .pt2 archive, or the log of a torch.export call (any other
    name, or - for standard input).

    FILE can also be a .py script, which is run up to its export call. Its own arguments go after --.

    Exit codes: 0 proved, 1 refuted or conflict, 2 bad input, 3 unknown.
    """


@cli.command(cls=_FileCommand)
@_files
@_common
@_format
def check(files: Sequence[str], **settings: Any) -> None:
    """Prove that every declared size works, or find the smallest that fails."""
    _Options(**settings).run(files, _check)


@cli.command(cls=_FileCommand)
@_files
@_common
@_format
def explain(files: Sequence[str], **settings: Any) -> None:
    """Check, and say why torch.export fails and which Dims to use."""
    _Options(**settings).run(files, _explain)


@cli.command(cls=_FileCommand)
@_files
@_common
@_format
def shapes(files: Sequence[str], **settings: Any) -> None:
    """Show each tensor's symbolic shape and dtype."""
    _Options(**settings).run(files, _shapes)


@cli.command(cls=_FileCommand)
@click.argument("file")
@_common
def smt(file: str, **settings: Any) -> None:
    """Print the query as SMT-LIB 2."""
    _Options(**settings).run([file], _smt)


@cli.command()
@click.argument("name", required=False)
@click.option("--format", type=click.Choice(["text", "json", "markdown"]), default="text")
def ops(name: str | None, format: str) -> None:
    """List the ops that have a rule, or the forms in which one can be called."""
    if name is None:
        width = min(shutil.get_terminal_size().columns, 110)
        texts = {"text": op_list.as_text(width), "json": json.dumps(op_list.families())}
        click.echo(texts.get(format) or op_list.as_markdown())
        return
    try:
        forms = op_list.forms_of(name)
    except SpecError as error:
        raise click.BadParameter(error.cause, param_hint="NAME") from None
    signatures = [op_list.signature_text(shown, rule) for shown, rules in forms.items() for rule in rules]
    if format == "json":
        click.echo(json.dumps({"op": name, "forms": signatures}))
    elif not forms:
        click.echo(
            f"{name} has no rule, so a spec that calls it is `unknown`; declare it as an op to give it one"
        )
    else:
        click.echo(op_list.details(forms) if format == "text" else "\n".join(f"- `{s}`" for s in signatures))
    sys.exit(0 if forms else EXIT_CODES["unknown"])


def main(prog_name: str | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(cli.main(prog_name=prog_name, standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        # click's own exit code for Ctrl-C is 1, which here means "refuted".
        sys.exit(128 + signal.SIGINT)
