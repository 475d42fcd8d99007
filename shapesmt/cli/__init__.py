"""The `shapesmt` command."""

import gc
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import click

_EXIT_ON_CLOSED_PIPE = 141

# Each is the function of that name, in the module of that name in this package.
_COMMANDS = [
    "check",
    "diff",
    "dtypes",
    "explain",
    "fuzz",
    "ops",
    "sample",
    "shapes",
    "smt",
]


class _Commands(Mapping[str, click.Command]):
    """Imports a command on demand. `--help` asks for all, so heavy imports go inside their functions."""

    def __getitem__(self, name: str) -> click.Command:
        if name not in _COMMANDS:
            raise KeyError(name)
        command: click.Command = getattr(import_module(f"{__name__}.{name}"), name)
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMANDS)

    def __len__(self) -> int:
        return len(_COMMANDS)


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Python would complain when it flushes at exit, and click would exit with 1, which is "refuted".
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            sys.exit(_EXIT_ON_CLOSED_PIPE)


@click.group(cls=_Group, commands=_Commands(), context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="shapesmt")
def cli() -> None:
    """Finds out exactly which tensor sizes work, why the others fail, and what to change.

    FILE is a .shape spec, a saved .shape.json, a .pt2 archive, an .onnx or
    .onnxtxt model, or the log of a torch.export call (any other
    name, or - for standard input).

    FILE can also be a .py script, which is run up to its export call. Its own arguments go after --.

    A folder stands for the specs, archives, models and export logs in it, but never for a script.

    Exit codes: 0 proved, 1 refuted or conflict, 2 bad input, 3 unknown.
    """


def main(prog_name: str | None = None) -> None:
    # Nearly all that start-up allocates lives to the end, so collecting at Python's usual pace is wasted.
    gc.set_threshold(50_000)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(cli.main(prog_name=prog_name, standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        # click's own exit code for Ctrl-C is 1, which here means "refuted".
        sys.exit(128 + signal.SIGINT)
    finally:
        gc.freeze()  # spares the collections at exit
