"""Calling a function in a new process, so that a script disturbs neither the report nor the next one."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

_START = "import sys; sys.path[:] = sys.argv[2:]; from shapesmt.isolation import serve; serve(sys.argv[1])"


class Died(Exception):
    """The process ended without an answer. The text says how."""


def isolated[T](job: Callable[[], T]) -> T:
    # `python -m` and `python -c` add the current folder, which a script would not see.
    home = str(Path(__file__).parents[1])
    path = [entry for entry in sys.path[not sys.flags.safe_path :] if entry]
    with tempfile.TemporaryDirectory(prefix="shapesmt-") as folder:
        Path(folder, "job").write_bytes(pickle.dumps(job))
        # A prompt would not be seen, so a script must not wait for the keyboard.
        stdin = subprocess.DEVNULL if os.isatty(0) else None
        command = [sys.executable, "-P", "-c", _START, folder, home, *path]
        status = subprocess.run(command, stdin=stdin, stdout=subprocess.DEVNULL, check=False).returncode
        if status == -signal.SIGINT:
            raise KeyboardInterrupt
        if not Path(folder, "answer").exists():
            raise Died(
                f"was killed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
            )
        answer: T = pickle.loads(Path(folder, "answer").read_bytes())
        return answer


def serve(folder: str) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    job = pickle.loads(Path(folder, "job").read_bytes())
    del sys.path[0]
    try:
        Path(folder, "answer").write_bytes(pickle.dumps(job()))
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    # An ordinary exit would run the script's finalizers, and wait for its threads.
    os._exit(0)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
