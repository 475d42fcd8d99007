"""What is said about a run over many files: its progress, and its summary."""

import time
from collections import Counter
from collections.abc import Sequence

import click

from shapesmt import progress
from shapesmt.cli.formats import Piece
from shapesmt.report.page import Page
from shapesmt.report.wording import counted

_SECONDS_BETWEEN_DRAWINGS, _SECONDS_BETWEEN_LINES = 0.1, 30.0
_MAX_LISTED = 20
_LABELS = ("proved", "done", "refuted", "conflict", "export falls short", "bad-input", "unknown")


class Progress:
    """A line that is redrawn on a terminal. A CI log gets a plain one now and then."""

    def __init__(self, files: Sequence[str]) -> None:
        self._files, self._start = files, time.monotonic()
        self._has_terminal, self._is_drawn = progress.has_terminal(), False
        self._next = self._start + (progress.DELAY if self._has_terminal else _SECONDS_BETWEEN_LINES)

    def update(self, done: int, running: list[int]) -> None:
        if (now := time.monotonic()) < self._next:
            return
        text = f"{done:,} of {len(self._files):,} files done"
        if self._has_terminal:
            progress.show(f"{text}: {', '.join(self._files[number] for number in running)}", self._start)
            self._next, self._is_drawn = now + _SECONDS_BETWEEN_DRAWINGS, True
        else:
            click.echo(text, err=True)
            self._next = now + _SECONDS_BETWEEN_LINES

    def clear(self) -> None:
        if self._is_drawn:
            progress.clear()
            self._next, self._is_drawn = 0, False


class Summary:
    """`options` are the `--dim` and `--assume` options, each of which some file must take."""

    def __init__(self, options: Sequence[str]) -> None:
        self.exit_codes: set[int] = set()
        self.other_logs = 0
        self._labels: Counter[str] = Counter()
        self._troubled: list[tuple[str, str]] = []
        self._loaded = 0
        self._uses = dict.fromkeys(options, 0)

    def add(self, file: str, piece: Piece, skipped_options: set[str] | None) -> None:
        """`skipped_options` is None if the file could not be loaded."""
        falls_short = piece.exit_code == 1 and piece.verdict in ("proved", "unknown")
        label = "export falls short" if falls_short else piece.verdict or "done"
        self.exit_codes.add(piece.exit_code)
        self._labels[label] += 1
        if piece.exit_code:
            self._troubled.append((label, file))
        if skipped_options is not None:
            self._loaded += 1
            for option in self._uses.keys() - skipped_options:
                self._uses[option] += 1

    @property
    def errors(self) -> list[str]:
        if not self._labels:
            return ["there is nothing to check: no log that was found is about torch.export"]
        unused = [option for option, count in self._uses.items() if self._loaded and not count]
        return [f"{option} fits no file: it names a dim that none of them has" for option in unused]

    def text(self, *, colour: bool, with_files: bool) -> str:
        page = Page(colour=colour)
        counts = [f"{self._labels[label]:,} {label}" for label in _LABELS if self._labels[label]]
        if counts:
            page.heading(counted(self._labels.total(), "file"), ", ".join(counts))
        troubled = sorted(self._troubled, key=lambda entry: _LABELS.index(entry[0])) * with_files
        page.code([f"{label}: {file}" for label, file in troubled[:_MAX_LISTED]])
        page.code([f"and {len(troubled) - _MAX_LISTED:,} more"] * (len(troubled) > _MAX_LISTED))
        for option, count in self._uses.items():
            if 0 < count < self._loaded:
                page.labelled(
                    "note", f"{option} applies to {counted(count, 'file')}; the others lack its dims"
                )
        if self.other_logs and counts:
            page.labelled("note", f"skipped {counted(self.other_logs, 'log')} with nothing from torch.export")
        return str(page)
