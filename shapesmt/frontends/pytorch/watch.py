"""Seeing which of the model's functions run, and which exceptions pass through them."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import CodeType, FrameType
from typing import Any

from shapesmt.frontends.pytorch.source import owner_of
from shapesmt.spec import tracing
from shapesmt.spec.builder import PathEnds

# From 3.12, each switch has Python instrument all code again, which costs more than it saves.
_PAUSES = sys.version_info < (3, 12)
_OF_STAND_INS = re.compile(r"Symbolic|Sym(Int|Float|Bool)|shapesmt|numpy\.object_|dtype\('O'\)|is read-only")


class Interruption(BaseException):
    """Ends a run. Not an Exception, so that the model does not catch it."""


_ENDINGS = (PathEnds, Interruption)


def blames_stand_in(error: BaseException) -> bool:
    """Whether real tensors and numbers would not have raised this."""
    return isinstance(error, Exception) and bool(_OF_STAND_INS.search(str(error)))


def cannot_follow(error: BaseException) -> str:
    cause = str(error).partition("\n")[0][:200]
    return f"this cannot be followed on symbolic sizes ({type(error).__name__}: {cause})"


class Watch:
    """For `sys.settrace`. `on_new_code` gets the first frame of each function of the model."""

    def __init__(self, on_new_code: Callable[[FrameType], None], *, is_real: bool = False) -> None:
        self._on_new_code, self._is_real = on_new_code, is_real
        # By id: a code object, kept so that the id stays its own, and whether it can catch.
        self._seen: dict[int, tuple[CodeType, bool]] = {}
        self._imports = 0
        self._called: list[CodeType] | None = None
        self.outer = sys.gettrace()
        # What has ended this run, even if the model or C++ has swallowed it.
        self.ending: BaseException | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        before = sys.gettrace()
        sys.settrace(self)
        try:
            yield
        finally:
            sys.settrace(before)

    @contextmanager
    def listing_code(self) -> Iterator[list[CodeType]]:
        """The model's functions that are called inside."""
        self._called = called = list[CodeType]()
        try:
            yield called
        finally:
            self._called = None if self._called is called else self._called

    def check(self) -> None:
        if self.ending is not None:
            raise self.ending

    def __call__(self, frame: FrameType, event: str, arg: Any) -> Any:
        code = frame.f_code
        seen = self._seen.get(id(code))
        if seen is None:
            if code.co_name == "<module>":  # what an import sets up must stay
                self._imports += 1
                frame.f_trace_lines = False
                return self._in_import
            if self._imports:
                return None
            is_models = owner_of(code.co_filename) != "library"
            seen = self._seen[id(code)] = code, is_models and bool(code.co_exceptiontable)
            if is_models:
                self._on_new_code(frame)
        if self._called is not None and owner_of(code.co_filename) != "library":
            self._called.append(code)
        if seen[1] and not self._is_real:
            frame.f_trace_lines = False
            return self._in_handler

    def _in_import(self, frame: FrameType, event: str, arg: Any) -> Any:
        self._imports -= event == "return"
        if event == "return" and not self._imports and owner_of(frame.f_code.co_filename) == "user":
            self._on_new_code(frame)  # the model may go on to change this module
        return self._in_import

    def _in_handler(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "exception" and self.ending is None:
            try:
                if blames_stand_in(arg[1]):
                    tracing.unknown(cannot_follow(arg[1]))
                self.ending = arg[1] if isinstance(arg[1], _ENDINGS) else None
            except PathEnds as end:
                self.ending = end
        return self._in_handler


def unwatched[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """For each way from the model into shapesmt, whose own code runs faster if it is not traced."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        watch = sys.gettrace()
        if type(watch) is not Watch:
            return function(*args, **kwargs)
        if _PAUSES:
            sys.settrace(watch.outer)
        try:
            return function(*args, **kwargs)
        except _ENDINGS as ending:
            if watch.ending is None or isinstance(ending, Interruption):
                watch.ending = ending
            raise
        finally:
            if _PAUSES:
                sys.settrace(watch)

    return call
