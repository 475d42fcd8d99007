"""One line on the terminal that says what is going on, once the work has taken two seconds."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

DELAY, _INTERVAL = 2.0, 0.25
_CLEAR = "\r\x1b[K"
_steps: list[str] = []


@contextmanager
def step(text: str) -> Iterator[None]:
    """Names the work inside, such as "exporting with fix 2". The innermost step is the one shown."""
    _steps.append(text)
    try:
        if len(_steps) == 1 and _has_terminal():
            with _shown():
                yield
        else:
            yield
    finally:
        _steps.pop()


def clear() -> None:
    """Removes the line of a process that was cut short."""
    if _has_terminal():
        os.write(2, _CLEAR.encode())


def _has_terminal() -> bool:
    return sys.stderr is sys.__stderr__ and os.isatty(2) and os.environ.get("TERM") != "dumb"


@contextmanager
def _shown() -> Iterator[None]:
    # A descriptor of its own, since 2 is redirected while a script's code runs.
    terminal, done = os.dup(2), threading.Event()
    thread = threading.Thread(target=_draw, args=[terminal, done, time.monotonic()], daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        os.close(terminal)


def _draw(terminal: int, done: threading.Event, start: float) -> None:
    if done.wait(DELAY):
        return
    with suppress(OSError):
        while not done.is_set():
            steps = dict.fromkeys([_steps[0], _steps[-1]])
            text = f"[{time.monotonic() - start:.0f} s] {': '.join(steps)}"
            width = (os.get_terminal_size(terminal).columns or 80) - 1
            os.write(terminal, (_CLEAR + "".join(filter(str.isprintable, text))[:width]).encode())
            done.wait(_INTERVAL)
        os.write(terminal, _CLEAR.encode())
