"""Running a command's job on each file, in this process or in others."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

import click

from shapesmt import progress
from shapesmt.analysis.result import Remark, Result
from shapesmt.api.spec import Spec
from shapesmt.cli import folders
from shapesmt.cli.formats import Piece
from shapesmt.cli.options import Options
from shapesmt.errors import ForeignFile, Origin, SpecError, printable
from shapesmt.frontends.dsl.options import where_they_apply
from shapesmt.frontends.files import is_script
from shapesmt.isolation import Died, Overdue, finish, isolated
from shapesmt.report.report import EXIT_CODES, Report
from shapesmt.smt import Deadline

_EXIT_PRIORITY = (2, 1, 3, 0)
_LEAST_GRACE = 10.0

# It may run in another process: so it is a module's function, or a partial of one, and prints nothing.
Job = Callable[[Options, str, Spec, Deadline], Piece]


class Answer(NamedTuple):
    # None for a log in a folder that is not about an export.
    piece: Piece | None
    # The options that name what this file lacks; None if it was not loaded.
    skipped_options: set[str] | None = None


def run(files: Sequence[str], options: Options, job: Job) -> NoReturn:
    """Loads each file, gives it to the job, writes the pieces, and exits."""
    if len(files) > 1:
        _run_many(files, options, job)
    piece = _alone(files[0], options, job).piece
    assert piece
    options.output.write([piece])
    sys.exit(piece.exit_code)


def _alone(file: str, options: Options, job: Job) -> Answer:
    work = partial(_answer, file, options, job, is_one_of_many=False)
    if not is_script(file):
        return work()
    try:
        with _ending_cleanly():
            return isolated(work, _hard_limit(file, options))
    except Died as death:
        return Answer(_piece_of_death(file, options, death))
    finally:
        progress.clear()


def _run_many(files: Sequence[str], options: Options, job: Job) -> NoReturn:
    from shapesmt.cli.summary import Summary

    summary = Summary(options.narrowing)

    def pieces(answers: Iterator[Answer]) -> Iterator[Piece]:
        for file, (piece, skipped_options) in zip(files, answers, strict=True):
            if piece is None:
                summary.other_logs += 1
            else:
                summary.add(file, piece, skipped_options)
                yield piece

    with answers_of(files, options, job) as answers:
        options.output.write(pieces(answers))
    # Beside any other format, a file's name could be read as a command to the CI runner.
    is_text = options.output.format == "text"
    if text := summary.text(colour=options.output.colour, with_files=is_text):
        click.echo("\n" * is_text + text, err=not is_text)
    for error in summary.errors:
        click.echo(f"error: {printable(error)}", err=True)
    sys.exit(EXIT_CODES["bad-input"] if summary.errors else gravest(summary.exit_codes))


def gravest(exit_codes: Iterable[int]) -> int:
    return min(exit_codes, key=_EXIT_PRIORITY.index)


@contextmanager
def answers_of(files: Sequence[str], options: Options, job: Job) -> Iterator[Iterator[Answer]]:
    """The answers in the files' order, from other processes. None of those is left at the end."""
    from shapesmt.cli.pool import Task, in_order
    from shapesmt.cli.summary import Progress

    work = partial(_answer, options=options, job=job, is_one_of_many=True)
    long = {*filter(is_script, files), *folders.larger_than_most(files)}
    tasks = [Task(partial(work, f), _hard_limit(f, options), is_script(f), f in long) for f in files]
    line = Progress(files)

    def explained(results: Iterator[Answer | Died]) -> Iterator[Answer]:
        for file, result in zip(files, results, strict=True):
            line.clear()
            yield Answer(_piece_of_death(file, options, result)) if isinstance(result, Died) else result

    with _ending_cleanly(), closing(in_order(tasks, options.jobs, line.update)) as results:
        try:
            yield explained(results)
        finally:
            line.clear()


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """A CI runner cancels a job with SIGTERM, which by default would skip the clean-up."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _hard_limit(file: str, options: Options) -> float:
    """The check heeds its own limit between steps. This is for a step that does not return."""
    if is_script(file):
        # Once to reach the export call, and once more for the export that `explain` cannot interrupt.
        return options.timeout + 2 * max(options.script_seconds, 3 * _LEAST_GRACE)
    return options.timeout + max(options.timeout, _LEAST_GRACE)


def _answer(file: str, options: Options, job: Job, *, is_one_of_many: bool) -> Answer:
    if is_one_of_many:
        progress.silence()
    if is_script(file):
        _limit_script(file, options)
    deadline, skipped_options = Deadline(options.timeout), None
    try:
        if isinstance(file, folders.BareFolder):
            raise folders.nothing_in(file)
        with progress.step(file):
            with where_they_apply() if is_one_of_many else nullcontext() as skipped:
                spec = options.load(file, deadline)
            skipped_options = skipped
            return Answer(job(options, file, spec, deadline), skipped_options)
    except Exception as error:
        if is_one_of_many and isinstance(file, folders.FoundLog) and isinstance(error, ForeignFile):
            return Answer(None)
        return Answer(piece_of_error(file, options, error), skipped_options)


def piece_of_error(file: str, options: Options, error: Exception) -> Piece:
    """Any error but a SpecError is a fault of ours, which leaves the verdict open."""
    if isinstance(error, SpecError):
        return options.output.piece(Report.of_error(str(file), error))
    return _unknown(file, options, Remark(_bug_text(error)))


def _limit_script(file: str, options: Options) -> None:
    """In the script's own process, which can tell where the script has got to."""
    from shapesmt.frontends.script.runner import current_line, has_started

    def watch() -> None:
        has_started.wait()  # the time that torch takes to load is not the script's
        time.sleep(options.script_seconds)
        if line := current_line():
            cause = f"the script had not reached its export call after {options.script_seconds:g} s"
            finish(
                Answer(_unknown(file, options, Remark(f"{cause}; --script-timeout gives it longer", line)))
            )

    threading.Thread(target=watch, daemon=True).start()


def _bug_text(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "the check ran out of memory"
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}"
    return f"shapesmt failed with {type(error).__name__} at {place}: {error}; please report this"


def _piece_of_death(file: str, options: Options, death: Died) -> Piece:
    if isinstance(death, Overdue):
        return _unknown(file, options, Remark(f"the check overran its time limit, and {death}"))
    if not is_script(file):
        return _unknown(file, options, Remark(f"the process that checked this file {death}"))
    error = SpecError(f"the script's process {death} before there was a report", Origin(file))
    return piece_of_error(file, options, error)


def _unknown(file: str, options: Options, reason: Remark) -> Piece:
    return options.output.piece(Report(str(file), Result(undecided=[reason])))
