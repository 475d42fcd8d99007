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
_is_silent = False


@contextmanager
def step(text: str) -> Iterator[None]:
    """Names the work inside, such as "exporting with fix 2". The innermost step is the one shown."""
    _steps.append(text)
    try:
        if len(_steps) == 1 and has_terminal():
            with _shown():
                yield
        else:
            yield
    finally:
        _steps.pop()


def silence() -> None:
    """For a process whose parent draws the line."""
    global _is_silent
    _is_silent = True


def show(text: str, start: float, terminal: int = 2) -> None:
    """Draws the line, with the seconds since `start`. It never wraps, for then it could not be removed."""
    text = "".join(filter(str.isprintable, f"[{time.monotonic() - start:.0f} s] {text}"))
    width = (os.get_terminal_size(terminal).columns or 80) - 1
    # Many characters beyond ASCII are two columns wide.
    os.write(terminal, (_CLEAR + text[: width if text.isascii() else width // 2]).encode())


def clear() -> None:
    if has_terminal():
        os.write(2, _CLEAR.encode())


def has_terminal() -> bool:
    is_plain = _is_silent or os.environ.get("TERM") == "dumb"
    return not is_plain and sys.stderr is sys.__stderr__ and os.isatty(2)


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
            show(": ".join(dict.fromkeys([_steps[0], _steps[-1]])), start, terminal)
            done.wait(_INTERVAL)
        os.write(terminal, _CLEAR.encode())
