"""Seeing which of the model's functions run, and which exceptions pass through them."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import wraps
from types import CodeType, FrameType

from shapesmt.frontends.pytorch.monitoring import report_exit, thread
from shapesmt.frontends.pytorch.source import owner_of
from shapesmt.spec import tracing
from shapesmt.spec.builder import PathEnds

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
    """It needs `monitoring.events_on`. `on_new_code` gets the first frame of each function of the model.

    Python evaluates annotations when they are first read, and does so within `around_annotations`.
    """

    def __init__(
        self,
        on_new_code: Callable[[FrameType], None],
        around_annotations: Callable[[], AbstractContextManager[None]] = nullcontext,
        *,
        is_real: bool = False,
    ) -> None:
        self._on_new_code, self._around_annotations, self._is_real = on_new_code, around_annotations, is_real
        # By id, since equal code in two files has other globals. It is kept so that the id stays its own.
        self._seen: dict[int, CodeType] = {}
        # A running import or annotation, whose calls are not watched; and what is to be done after it.
        self._aside: FrameType | None = None
        self._after = ExitStack()
        self._called: list[CodeType] | None = None
        # What has ended this run, even if the model or C++ has swallowed it.
        self.ending: BaseException | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        before, thread.listener = thread.listener, self
        try:
            yield
        finally:
            thread.listener = before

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

    def on_call(self, frame: FrameType) -> None:
        code = frame.f_code
        if self._aside is not None:
            return
        if id(code) not in self._seen:
            if _is_import(code):  # what it sets up must stay
                self._set_aside(frame)
                if owner_of(code.co_filename) == "user":
                    self._after.callback(self._on_new_code, frame)  # the model may go on to change it
                return
            if code.co_name == "__annotate__":
                self._set_aside(frame)
                self._after.enter_context(self._around_annotations())
                return
            self._seen[id(code)] = code
            self._on_new_code(frame)
        if self._called is not None:
            self._called.append(code)

    def _set_aside(self, frame: FrameType) -> None:
        self._aside = frame
        report_exit(frame)

    def on_exit(self, frame: FrameType) -> None:
        if frame is self._aside:
            self._aside = None
            self._after.close()

    def on_handler(self, error: BaseException) -> None:
        if self._is_real or self.ending is not None or self._aside is not None:
            return
        try:
            if blames_stand_in(error):
                tracing.unknown(cannot_follow(error))
            self.ending = error if isinstance(error, _ENDINGS) else None
        except PathEnds as end:
            self.ending = end


def _is_import(code: CodeType) -> bool:
    """Text that is given to `exec` or `eval` has the same name."""
    return code.co_name == "<module>" and code.co_filename != "<string>"


def unwatched[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """For each way from the model into shapesmt. What that calls in its turn is no part of the model."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        watch = thread.listener
        if type(watch) is not Watch:
            return function(*args, **kwargs)
        thread.listener = None
        try:
            return function(*args, **kwargs)
        except _ENDINGS as ending:
            if watch.ending is None or isinstance(ending, Interruption):
                watch.ending = ending
            raise
        finally:
            thread.listener = watch

    return call
