"""Python's `sys.monitoring` events about a model's code, for a listener in each thread.

A library's function reports its first call and no more, so torch and shapesmt run at full speed.
Debuggers, coverage and profilers have hooks of their own, which stay as they are.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from sys import monitoring
from types import CodeType, FrameType
from typing import Protocol

from shapesmt.errors import LimitError
from shapesmt.frontends.pytorch.source import OURS, owner_of

_EVENTS = monitoring.events
_ALL = _EVENTS.PY_START | _EVENTS.PY_RESUME | _EVENTS.PY_UNWIND | _EVENTS.EXCEPTION_HANDLED
# Python reserves 0, 1, 2 and 5 for debuggers, coverage, profilers and optimizers. Hypothesis takes 3.
_TOOL_IDS = (4, 3, 5, 2)


class Listener(Protocol):
    def on_call(self, frame: FrameType) -> None:
        """A function of the model starts, a generator goes on, or any module's own code starts."""

    def on_exit(self, frame: FrameType) -> None:
        """A frame ends. Only one that was given to `report_exit` is sure to be reported."""

    def on_handler(self, error: BaseException) -> None:
        """The model enters a handler: an `except`, a `finally`, or the end of a `with`."""


class _Thread(threading.local):
    listener: Listener | None = None
    is_heard = False


thread = _Thread()
_lock = threading.Lock()
_listening = 0


def _is_models(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    if file == "<string>":  # a method that `dataclass` or `namedtuple` has written
        home = frame.f_globals.get("__file__") or frame.f_globals.get("__name__")
        return not str(home).startswith((OURS, "namedtuple_"))
    return owner_of(file) != "library"


def _probe() -> None:
    """Its call shows that events arrive."""


def _on_call(code: CodeType, offset: int) -> object:
    frame = sys._getframe(1)
    if code is _probe.__code__:
        thread.is_heard = True
    elif code.co_name != "<module>" and not _is_models(frame):
        return monitoring.DISABLE
    elif listener := thread.listener:
        listener.on_call(frame)
    return None


def _on_exit(code: CodeType, offset: int, result: object) -> None:
    if listener := thread.listener:
        listener.on_exit(sys._getframe(1))


def _on_handler(code: CodeType, offset: int, error: BaseException) -> None:
    if (listener := thread.listener) and _is_models(sys._getframe(1)):
        listener.on_handler(error)


@cache
def _tool() -> int:
    """It is never given back, since its next owner would inherit what is disabled here."""
    tool = next((tool for tool in _TOOL_IDS if monitoring.get_tool(tool) is None), None)
    if tool is None:
        raise LimitError("other tools hold every id of sys.monitoring")
    monitoring.use_tool_id(tool, "shapesmt")
    monitoring.restart_events()  # an earlier owner may have disabled events in the model
    for event, callback in (
        (_EVENTS.PY_START, _on_call),
        (_EVENTS.PY_RESUME, _on_call),
        (_EVENTS.PY_RETURN, _on_exit),
        (_EVENTS.PY_UNWIND, _on_exit),
        (_EVENTS.EXCEPTION_HANDLED, _on_handler),
    ):
        monitoring.register_callback(tool, event, callback)
    return tool


def report_exit(frame: FrameType) -> None:
    monitoring.set_local_events(_tool(), frame.f_code, _EVENTS.PY_RETURN)


def _count_listener(change: int) -> None:
    global _listening
    with _lock:
        monitoring.set_events(_tool(), _ALL if _listening + change else _EVENTS.NO_EVENTS)
        _listening += change


@contextmanager
def events_on() -> Iterator[None]:
    """Each switch has Python look at every function again, so this goes around many runs."""
    _count_listener(1)
    try:
        thread.is_heard = False
        _probe()
        if not thread.is_heard:
            raise LimitError("Python reports no calls at a debugger's prompt; call shapesmt from the program")
        yield
    finally:
        _count_listener(-1)
