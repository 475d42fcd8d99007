"""The arguments and options that the commands share."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import click

from shapesmt.api.loading import load
from shapesmt.api.spec import DEFAULT_TIMEOUT, Spec
from shapesmt.cli.folders import expanded
from shapesmt.cli.formats import Output
from shapesmt.frontends.files import is_script
from shapesmt.smt import Deadline

# In seconds. The system's timers overflow soon after.
_LONGEST = 1e9


@dataclass(frozen=True)
class Options:
    dims: dict[str, str]
    assumptions: Sequence[str]
    timeout: float
    call: int
    script_args: Sequence[str] = ()
    jobs: int = 1
    script_timeout: float | None = None
    output: Output = field(default_factory=Output)

    @staticmethod
    def of(**settings: Any) -> Options:
        """From what click passes to a command. The settings that are fields of Output go there."""
        shown = {part.name: settings.pop(part.name) for part in fields(Output) if part.name in settings}
        return Options(**settings, output=Output(**shown))

    @property
    def script_seconds(self) -> float:
        return self.script_timeout or min(max(10 * self.timeout, 30), _LONGEST)

    @property
    def narrowing(self) -> list[str]:
        """The options that may fit only some of the files, as `where_they_apply` names them."""
        return [*(f"--dim {name}" for name in self.dims), *(f"--assume {text}" for text in self.assumptions)]

    def load(self, file: str, deadline: Deadline) -> Spec:
        return load(
            str(file),
            self.dims,
            assume=self.assumptions,
            timeout=deadline,
            script_args=self.script_args,
            call=self.call,
        )


class FileCommand(click.Command):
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


def _timeout(context: click.Context, parameter: click.Parameter, seconds: float | None) -> float | None:
    if seconds is None:
        return None
    if not seconds > 0:
        raise click.BadParameter("it must be a positive number of seconds")
    return min(seconds, _LONGEST)


def common_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """What every command that loads a file takes."""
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
            "--script-timeout",
            type=float,
            callback=_timeout,
            metavar="SECONDS",
            help="The time for a script to reach its export call.  [default: 10x --timeout, at least 30]",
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


def _jobs(context: click.Context, parameter: click.Parameter, value: str) -> int:
    if value == "auto":
        return os.process_cpu_count() or 1
    if not value.isdecimal() or not 0 < len(value.lstrip("0")) < 10:
        raise click.BadParameter("it must be a number from 1, or `auto`")
    return int(value)


jobs_option = click.option(
    "-j",
    "--jobs",
    default="1",
    callback=_jobs,
    metavar="N",
    help="Work on N files at once; `auto` is one for each processor.",
)


def many_files(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command gets each folder's files in its place."""
    files = click.argument(
        "files", nargs=-1, required=True, metavar="FILE...", callback=lambda _, __, names: expanded(names)
    )
    return files(jobs_option(command))
