"""Running tasks in other processes, where one that crashes or hangs costs only its own result.

The standard pools cannot stop one task, and lose the others when a worker dies.
"""

import gc
import multiprocessing
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any, NamedTuple

from shapesmt.isolation import Died, Isolated, Overdue, end_with, kill_group

_TICK = 0.1
# A forked worker starts with everything imported. Only on Linux is that safe.
_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


class Task[T](NamedTuple):
    work: Callable[[], T]
    seconds: float
    # It runs users' code, so it gets a new interpreter. Other tasks share the workers.
    is_alone: bool = False
    # Started early, so that it does not end up running by itself while the other workers wait.
    seems_long: bool = False


class _Worker:
    """A process that does one task after another."""

    def __init__(self) -> None:
        self.pipe, theirs = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(target=_serve, args=[theirs, os.getpid()])
        self._process.start()
        theirs.close()

    def has_ended(self) -> bool:
        return bool(self.pipe.poll())

    def answer(self) -> Any:
        try:
            return self.pipe.recv()
        except EOFError, OSError:
            self._process.join()
            raise Died.of(self._process.exitcode) from None

    def close(self) -> None:
        kill_group(self._process.pid)
        self._process.kill()
        self._process.join()
        self.pipe.close()


def _serve(pipe: Any, parent: int) -> None:
    if sys.platform != "win32":
        os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    end_with(parent)
    # Spares the collector the parent's objects, whose pages it would otherwise copy.
    gc.freeze()
    with suppress(OSError):  # multiprocessing has put it aside, but a file may be `-`
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(pipe.recv()())


class _Pool[T]:
    def __init__(self, tasks: Sequence[Task[T]], size: int) -> None:
        self._tasks, self._size = tasks, size
        self._waiting = deque(sorted(range(len(tasks)), key=lambda i: size > 1 and not tasks[i].seems_long))
        self._idle: list[_Worker] = []
        # By each task's number: its process, and when its time is up.
        self.running: dict[int, tuple[_Worker | Isolated[T], float]] = {}
        self.answers: dict[int, T | Died] = {}

    def start_more(self) -> None:
        while self._waiting and len(self.running) < self._size:
            task = self._tasks[number := self._waiting.popleft()]
            process = Isolated(task.work) if task.is_alone else self._idle.pop() if self._idle else _Worker()
            self.running[number] = process, time.monotonic() + task.seconds
            if isinstance(process, _Worker):
                with suppress(OSError):  # it has died, as its answer will say
                    process.pipe.send(task.work)

    def collect(self) -> None:
        """Waits for a moment, or until a worker answers."""
        wait([process.pipe for process, _ in self.running.values() if isinstance(process, _Worker)], _TICK)
        for number, (process, end) in list(self.running.items()):
            if process.has_ended():
                try:
                    self.answers[number] = process.answer()
                except Died as death:
                    self.answers[number] = death
            elif time.monotonic() > end:
                self.answers[number] = Overdue(self._tasks[number].seconds)
            else:
                continue
            if isinstance(process, _Worker) and not isinstance(self.answers[number], Died):
                self._idle.append(process)
            else:
                process.close()
            del self.running[number]

    def close(self) -> None:
        for process in [*self._idle, *(process for process, _ in self.running.values())]:
            process.close()


def in_order[T](
    tasks: Sequence[Task[T]], jobs: int, on_progress: Callable[[int, list[int]], None]
) -> Generator[T | Died]:
    """Each task's answer. `on_progress` gets how many are done, and the numbers of those under way."""
    pool = _Pool(tasks, jobs)
    try:
        for number in range(len(tasks)):
            while number not in pool.answers:
                pool.start_more()
                on_progress(number + len(pool.answers), list(pool.running))
                pool.collect()
            pool.start_more()  # so that no worker waits while the answer is written
            yield pool.answers.pop(number)
    finally:
        pool.close()
