"""Keeping torch's own work quiet, and within the time limit."""

import io
import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from types import FrameType

_RETRY, _PATIENCE = 0.01, 300
# Here torch only computes, so an exception leaves none of its modes or patches half set up.
_SAFE_MODULES = ("sympy.", "torch._refs", "torch._meta_registrations", "torch._prims_common")


class Interrupted(BaseException):
    """Not an Exception, so that neither torch nor the model catches it."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raises Interrupted. It works only in the main thread, and leaves a caller's timer alone."""
    has_timer = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    if not has_timer or signal.getitimer(signal.ITIMER_REAL)[0] or signal.getsignal(signal.SIGALRM) is None:
        yield
        return
    tries = 0

    def on_alarm(number: int, frame: FrameType | None) -> None:
        nonlocal tries
        tries += 1
        if tries > _PATIENCE or (frame and str(frame.f_globals.get("__name__")).startswith(_SAFE_MODULES)):
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise Interrupted

    previous = signal.signal(signal.SIGALRM, on_alarm)
    signal.setitimer(signal.ITIMER_REAL, min(max(seconds, _RETRY), 1e8), _RETRY)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@contextmanager
def silence() -> Iterator[None]:
    disabled, sink = logging.root.manager.disable, io.StringIO()
    logging.disable(logging.CRITICAL)
    try:
        with redirect_stdout(sink), redirect_stderr(sink), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
