"""Making runs in a forked process, so that a kernel which crashes or hangs ends only that."""

import faulthandler
import linecache
import os
import re
import signal
import sys
import tempfile
import traceback
import warnings
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NoReturn

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.script.surroundings import is_users
from shapesmt.fuzzing.records import Case, Run
from shapesmt.fuzzing.target import Target
from shapesmt.isolation import Died, end_with

TOO_SLOW = "they did not end in time"
# What a custom kernel allocates cannot be told beforehand, and it must not exhaust the machine.
_MAX_NEW_BYTES = 6 << 30
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.MULTILINE)


class Worker:
    """A fork needs no pickling, so it can run a model or a closure that the caller has built."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._child: tuple[int, Connection] | None = None
        self._last_words = tempfile.TemporaryFile()  # noqa: SIM115

    def run(self, case: Case, budget: float, seconds: float) -> Run:
        if not hasattr(os, "fork"):
            return self._target.run(case, budget)
        seconds *= 1 if self._child else 3  # a first run also imports modules, and makes weights or a session
        _, pipe = self._child = self._child or self._fork()
        try:
            pipe.send((case, budget))
            if not pipe.poll(seconds):
                self.restart()
                return Run("skipped", TOO_SLOW)
            answer: Run | Exception = pipe.recv()
        except EOFError, OSError:
            return Run("crashed", f"the process {Died.of(self.restart())}", self._crash_site())
        if isinstance(answer, Exception):
            raise answer
        return answer

    def restart(self) -> int:
        """Ends the process, and gives its status. The next run starts from the caller's state again."""
        if self._child is None:
            return 0
        (pid, pipe), self._child = self._child, None
        os.kill(pid, signal.SIGKILL)
        pipe.close()
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def close(self) -> None:
        self.restart()
        self._last_words.close()

    def _fork(self) -> tuple[int, Connection]:
        ours, theirs = Pipe()
        self._last_words.seek(0)
        self._last_words.truncate()
        parent = os.getpid()
        # The other threads are a suspended script and idle pools, none of which the child waits for.
        with warnings.catch_warnings(action="ignore"):
            pid = os.fork()
        if pid == 0:
            self._serve(theirs, parent)
        theirs.close()
        return pid, ours

    def _serve(self, pipe: Connection, parent: int) -> NoReturn:
        try:
            self._settle(parent)
            while True:
                case, budget = pipe.recv()
                try:
                    pipe.send(self._target.run(case, budget)._replace(error=None))
                except SpecError as error:
                    pipe.send(SpecError(str(error)))
                except Exception:
                    pipe.send(RuntimeError(traceback.format_exc()))
        finally:
            os._exit(1)

    def _settle(self, parent: int) -> None:
        import resource

        end_with(parent)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if sys.platform == "linux":
            pages = int(Path("/proc/self/statm").read_text().split()[5])
            wanted = pages * resource.getpagesize() + _MAX_NEW_BYTES
            now, most = resource.getrlimit(resource.RLIMIT_DATA)
            resource.setrlimit(resource.RLIMIT_DATA, (wanted if now < 0 else min(now, wanted), most))
        faulthandler.enable(self._last_words, all_threads=False, c_stack=False)
        sys.stdout = sys.stderr = sink = open(os.devnull, "w")  # noqa: PTH123, SIM115
        for descriptor in (1, 2):
            os.dup2(sink.fileno(), descriptor)
        self._target.enter_worker()

    def _crash_site(self) -> tuple[Origin, ...]:
        self._last_words.seek(0)
        frames = _FRAME.findall(self._last_words.read().decode(errors="replace"))
        return tuple(
            Origin(self._target.shown_path(file), int(n), source=linecache.getline(file, int(n)).rstrip())
            for file, n in frames
            if is_users(file)
        )
