"""How long a check may take, and what is raised when a question stays open."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Undecided(Exception):
    """The solver could neither find sizes nor show that there are none. The text says why."""


class OutOfTime(Undecided):
    pass


class Deadline:
    """Wall time is only the backstop. The solver's own limits count work, so that answers repeat."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self._end += time.monotonic() - start

    @contextmanager
    def extended(self, share: float) -> Iterator[None]:
        """Inside, at least this share of the limit is left."""
        end, self._end = self._end, max(self._end, time.monotonic() + share * self.seconds)
        try:
            yield
        finally:
            self._end = end

    @contextmanager
    def sparing(self, share: float) -> Iterator[None]:
        """The work inside ends early enough to leave this share of the time that is left."""
        spared = share * max(self._end - time.monotonic(), 0)
        self._end -= spared
        try:
            yield
        finally:
            self._end += spared

    def remaining(self) -> float:
        """The seconds left; raises if there are none."""
        left = self._end - time.monotonic()
        if left <= 0:
            raise OutOfTime(f"the time limit of {self.seconds:g} s ran out")
        return left
