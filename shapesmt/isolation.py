"""Calling a function in a new process, so that a script disturbs neither the report nor the next one."""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from math import inf
from pathlib import Path
from typing import NoReturn

_START = "import sys; sys.path[:] = sys.argv[3:]; from shapesmt.isolation import serve; serve(*sys.argv[1:3])"
_answering = threading.Lock()
_answer_file: Path | None = None


class Died(Exception):
    """The process ended without an answer. The text says how."""

    @staticmethod
    def of(status: int) -> Died:
        return Died(
            f"was killed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
        )


class Overdue(Died):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"was stopped after {seconds:g} s")


class Isolated[T]:
    """A job that runs in a new interpreter. Closing it ends that, and every process that it has started."""

    def __init__(self, job: Callable[[], T]) -> None:
        import subprocess
        import tempfile

        # `python -m` and `python -c` add the current folder, which a script would not see.
        home = str(Path(__file__).parents[1])
        path = [entry for entry in sys.path[not sys.flags.safe_path :] if entry]
        self._folder = tempfile.TemporaryDirectory(prefix="shapesmt-")
        Path(self._folder.name, "job").write_bytes(pickle.dumps(job))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, self._folder.name, str(os.getpid()), home, *path],
            # A prompt would not be seen, so a script must not wait for the keyboard.
            stdin=subprocess.DEVNULL if os.isatty(0) else None,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def answer(self) -> T:
        status, file = self.process.wait(), Path(self._folder.name, "answer")
        if status or not file.exists():
            raise Died.of(status)
        answer: T = pickle.loads(file.read_bytes())
        return answer

    def close(self) -> None:
        kill_group(self.process.pid)
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()


def isolated[T](job: Callable[[], T], seconds: float = inf) -> T:
    from subprocess import TimeoutExpired

    with closing(Isolated(job)) as running:
        try:
            running.process.wait(seconds)
        except TimeoutExpired:
            raise Overdue(seconds) from None
        return running.answer()


def kill_group(leader: int) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def serve(folder: str, parent: str) -> NoReturn:
    global _answer_file
    _answer_file = Path(folder, "answer")
    end_with(int(parent))
    job = pickle.loads(Path(folder, "job").read_bytes())
    del sys.path[0]
    try:
        finish(job())
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)


def finish(answer: object) -> NoReturn:
    """Ends an isolated job with this answer. Any of its threads may call it."""
    assert _answer_file
    with _answering:
        _answer_file.write_bytes(pickle.dumps(answer))
        # An ordinary exit would run the script's finalizers, and wait for its threads.
        os._exit(0)


def end_with(parent: int) -> None:
    """Ends this process and its group once the parent is gone, even if that had no chance to clean up."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        kill_group(os.getpid())
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # On Windows a launcher may stand between the two, and a dead parent keeps its id.
    if sys.platform != "win32":
        threading.Thread(target=watch, daemon=True).start()
