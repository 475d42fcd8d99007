"""Running a command's job on each file."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NoReturn

from shapesmt import progress
from shapesmt.api import Spec
from shapesmt.cli.formats import Piece
from shapesmt.cli.options import Options
from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.files import is_script
from shapesmt.isolation import Died, isolated
from shapesmt.report.report import Report
from shapesmt.smt import Deadline

_EXIT_PRIORITY = (2, 1, 3, 0)

# It may run in another process: so it is a module's function, or a partial of one, and prints nothing.
Job = Callable[[Options, str, Spec, Deadline], Piece]


def run(files: Sequence[str], options: Options, job: Job) -> NoReturn:
    """Loads each file, gives it to the job, writes the pieces, and exits."""
    codes = []

    def pieces() -> Iterator[Piece]:
        for file in files:
            piece = _piece(file, options, job)
            codes.append(piece.exit_code)
            yield piece

    options.output.write(pieces())
    sys.exit(min(codes, key=_EXIT_PRIORITY.index))


def _piece(file: str, options: Options, job: Job) -> Piece:
    work = partial(_answer, file, options, job)
    try:
        return isolated(work) if is_script(file) else work()
    except Died as death:
        progress.clear()
        error = SpecError(f"the script's process {death} before there was a report", Origin(file))
        return options.output.piece(Report.of_error(file, error))
    except KeyboardInterrupt:
        progress.clear()
        raise


def _answer(file: str, options: Options, job: Job) -> Piece:
    deadline = Deadline(options.timeout)
    try:
        with progress.step(file):
            return job(options, file, options.load(file, deadline), deadline)
    except SpecError as error:
        return options.output.piece(Report.of_error(file, error))
