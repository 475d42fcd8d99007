"""`shapesmt fuzz`."""

from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import click

from shapesmt.api.spec import Spec
from shapesmt.cli.formats import Piece, text_or_json
from shapesmt.cli.options import FileCommand, Options, common_options
from shapesmt.cli.running import run
from shapesmt.report.escaping import json_text
from shapesmt.smt import Deadline


@click.command(cls=FileCommand)
@click.argument("file")
@click.option("--runs", default=100, type=click.IntRange(min=1), show_default=True, help="How many runs.")
@click.option("--seed", default=0, type=click.IntRange(min=0), help="Another seed gives other runs.")
@click.option(
    "--max-elements",
    default=1 << 22,
    type=click.IntRange(min=1),
    show_default=True,
    help="How many more elements the inputs may have than at the smallest size.",
)
@click.option(
    "--export/--no-export",
    default=None,
    help="Whether to run a script's exported program beside its model.  [default: if it calls torch.export]",
)
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Write each failure's script there.",
)
@common_options
@text_or_json
def fuzz(file: str, save: Path | None, **settings: Any) -> None:
    """Run the real thing at boundary and random sizes, and compare."""
    own = {name: settings.pop(name) for name in ("runs", "seed", "max_elements", "export")}
    run([file], Options.of(**settings), partial(_job, own, save))


def _job(
    own: dict[str, Any], folder: Path | None, options: Options, file: str, spec: Spec, deadline: Deadline
) -> Piece:
    with deadline.extended(1):
        report = spec.fuzz(**own, timeout=deadline)
    for failure in report.failures if folder else ():
        try:
            report.notes.append(f"Saved {_saved(failure.script, folder or Path(), Path(file).stem)}.")
        except OSError as error:
            report.notes.append(f"No script can be saved in {folder}: {error.strerror}.")
    is_json = options.output.format == "json"
    return Piece(json_text(report.to_dict()) if is_json else str(report), report.exit_code)


def _saved(script: str, folder: Path, stem: str) -> Path:
    """It never replaces a file, since the user may have edited an earlier script."""
    folder.mkdir(parents=True, exist_ok=True)
    path = next(p for n in count(1) if not (p := folder / f"reproduce_{stem}_{n}.py").exists())
    with path.open("x", encoding="utf-8") as stream:
        stream.write(script)
    return path
