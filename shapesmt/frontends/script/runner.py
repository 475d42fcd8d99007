"""Running a script on a thread of its own, which waits for ever at the export call.

An exception could not stop the script: it would run `except`, `finally` and `with` blocks on its way out.
"""

import atexit
import ctypes
import linecache
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NoReturn

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.script import writes
from shapesmt.frontends.script.surroundings import Surroundings, is_users
from shapesmt.frontends.text import short_path

if TYPE_CHECKING:
    from shapesmt.frontends.pytorch.call import ExportCall

_SECONDS_TO_END = 2
_CALLS = "torch.export.export or torch.onnx.export"
# The scripts that are on their way to the export call, by their threads.
_under_way: dict[threading.Thread, _Script] = {}
has_started = threading.Event()


def export_call(file: str, arguments: Sequence[str] = (), number: int = 1) -> ExportCall:
    """The script's export call of that number, which is not made."""
    if type(number) is not int or number < 1:
        raise SpecError(f"export calls are counted from 1, so there is no call {number!r}", Origin(file))
    code = _compiled(file)
    try:
        from shapesmt.frontends.pytorch import exporters
    except ImportError as error:
        cause = f"a script needs torch, which cannot be imported ({error})"
        raise SpecError(f"{cause}; install it with: pip install 'shapesmt[torch]'", Origin(file)) from None
    return _Script(file, arguments, number, exporters).run(code)


def current_line() -> Origin | None:
    """Where a script is, if one has started and has not yet reached its export call."""
    for thread, script in _under_way.copy().items():
        if frame := sys._current_frames().get(thread.ident or 0):
            return script._place(list(traceback.walk_stack(frame)))
    return None


def _compiled(file: str) -> CodeType:
    try:
        return compile(Path(file).read_bytes(), Path(file).absolute(), "exec", dont_inherit=True)
    except OSError as error:
        raise SpecError(f"the file cannot be read: {error.strerror}", Origin(file)) from None
    except SyntaxError as error:
        raise _syntax_error(error, file) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise SpecError(f"this is not valid Python: {error}", Origin(file)) from None


def _syntax_error(error: SyntaxError, file: str) -> SpecError:
    origin = Origin(file, error.lineno or 0, max(error.offset or 0, 0), (error.text or "").rstrip("\r\n"))
    return SpecError(f"this is not valid Python: {error.msg}", origin)


@contextmanager
def _replaced(owner: object, name: str, replace: Callable[[Any], Any]) -> Iterator[None]:
    """A module may keep the replacement under a name of its own, so afterwards it acts as the original."""
    original = getattr(owner, name)
    current = replace(original)

    def forward(*args: Any, **kwargs: Any) -> Any:
        return current(*args, **kwargs)

    setattr(owner, name, forward)
    try:
        yield
    finally:
        setattr(owner, name, current := original)


def _without_users_handlers(register: Any) -> Any:
    def filtered(handler: Any, *args: Any, **kwargs: Any) -> Any:
        is_dropped = is_users(sys._getframe(2).f_code.co_filename)
        return handler if is_dropped else register(handler, *args, **kwargs)

    return filtered


class _Script:
    def __init__(self, file: str, arguments: Sequence[str], number: int, exporters: Any) -> None:
        self._file, self._number, self._exporters = file, number, exporters
        self._folder = Path.cwd()
        self._surroundings = Surroundings(Path(file), arguments)
        self._settings = exporters.Settings()
        self._ending: queue.Queue[ExportCall | BaseException] = queue.Queue()
        self._calls = 0
        self._is_exporting = False

    @contextmanager
    def _entered(self) -> Iterator[None]:
        with self._surroundings.entered(), self._settings.entered():
            yield

    def run(self, code: CodeType) -> ExportCall:
        linecache.checkcache()
        with self._entered(), self._exporters.seeded(), ExitStack() as stack:
            for owner, name, replace in self._replacements():
                stack.enter_context(_replaced(owner, name, replace))
            if self._number > 1:
                stack.enter_context(writes.watched(self._on_write))
            ending = self._ending_of(code)
        if isinstance(ending, BaseException):
            raise self._explained(ending) from None
        return ending

    def _ending_of(self, code: CodeType) -> ExportCall | BaseException:
        thread = threading.Thread(target=self._execute, args=[code], name="MainThread", daemon=True)
        _under_way[thread] = self
        try:
            thread.start()
            has_started.set()
            return self._ending.get()
        except BaseException:
            # After Ctrl-C the script must not run on, for its export call would no longer be caught.
            ident = ctypes.c_ulong(thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(KeyboardInterrupt))
            thread.join(_SECONDS_TO_END)
            raise
        finally:
            del _under_way[thread]

    def _replacements(self) -> Iterator[tuple[object, str, Callable[[Any], Any]]]:
        yield atexit, "register", _without_users_handlers
        # Only the main thread may set a handler, and one that saves on Ctrl-C must not run anyway.
        yield signal, "signal", lambda _: lambda signalnum, handler: signal.getsignal(signalnum)
        for exporter in self._exporters.EXPORTERS:
            yield exporter.owner, exporter.name, lambda real, exporter=exporter: self._catcher(exporter, real)  # type: ignore[misc]
        for owner, name in self._exporters.SAVERS if self._number > 1 else ():
            yield owner, name, lambda real: lambda *args, **kw: None if self._calls else real(*args, **kw)

    def _execute(self, code: CodeType) -> None:
        try:
            exec(code, vars(self._surroundings.main))
        except BaseException as error:
            self._ending.put(error)
        else:
            self._ending.put(SpecError(f"the script ends {self._too_soon()}", Origin(self._file)))

    def _catcher(self, exporter: Any, real: Any) -> Any:
        def catch(*args: Any, **kwargs: Any) -> Any:
            if self._is_exporting:
                return real(*args, **kwargs)
            self._calls += 1
            if self._calls >= self._number:
                self._stop(lambda: self._call(exporter, real, args, kwargs))
            self._is_exporting = True
            try:
                return exporter.pass_over(real, args, kwargs)
            finally:
                self._is_exporting = False

        return catch

    def _call(self, exporter: Any, real: Any, args: Any, kwargs: Any) -> ExportCall:
        call: ExportCall = exporter.caught(real, args, kwargs, self._here())
        self._settings.keep_autocast()
        call.script, call.folder, call.surroundings = self._file, self._folder, self._entered
        return call

    def _on_write(self, action: str) -> None:
        if self._calls and not self._is_exporting:
            cause = f"the script would {action} on its way to export call {self._number}, so it was stopped"
            self._stop(lambda: SpecError(cause, self._here()))

    def _stop(self, ending: Callable[[], ExportCall | SpecError]) -> NoReturn:
        self._is_exporting = True
        try:
            self._ending.put(ending())
        except BaseException as error:  # it must not reach the script's handlers
            self._ending.put(error)
        while True:
            threading.Event().wait()

    def _here(self) -> Origin:
        return self._place(list(traceback.walk_stack(sys._getframe())))

    def _place(self, stack: list[tuple[FrameType, int]]) -> Origin:
        """The innermost line of the user's own code."""
        for frame, line in stack:
            if is_users(file := frame.f_code.co_filename) or file == self._surroundings.main.__file__:
                source = linecache.getline(file, line).rstrip("\n")
                return Origin(short_path(file, self._folder, self._file), line, source=source)
        return Origin(self._file)

    def _too_soon(self) -> str:
        if self._calls:
            return f"after {self._calls} export call{'s' * (self._calls > 1)}, before call {self._number}"
        return f"before it calls {_CALLS}"

    def _explained(self, error: BaseException) -> SpecError:
        if isinstance(error, SpecError) and error.origin:
            return error
        if isinstance(error, SyntaxError) and error.filename and is_users(error.filename):
            return _syntax_error(error, short_path(error.filename, self._folder, self._file))
        origin = self._place(list(traceback.walk_tb(error.__traceback__))[::-1])
        if isinstance(error, ModuleNotFoundError) and error.name:
            return SpecError(f"the script needs `{error.name}`, which {sys.executable} cannot find", origin)
        if not isinstance(error, SystemExit):
            lines = "".join(traceback.format_exception_only(error)).strip().splitlines()
            return SpecError("\n".join([f"the script fails {self._too_soon()}:", *lines[:8]]), origin)
        has_status = isinstance(error.code, int | None)
        cause = f"the script exits with status {(error.code or 0) if has_status else 1} {self._too_soon()}"
        said = self._surroundings.last_output() if has_status else str(error.code).splitlines()
        hint = "; its own arguments go after `--`" * any(line.startswith("usage:") for line in said)
        return SpecError("\n".join([cause + hint, *said]), origin)
