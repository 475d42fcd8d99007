"""Noticing that Python is about to change a file or start a program."""

import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from shapesmt.frontends.script.surroundings import is_users

_ACTIONS = {
    "open": "write", "os.truncate": "write", "os.remove": "remove", "shutil.rmtree": "remove",
    "os.rename": "move", "os.system": "run", "subprocess.Popen": "run", "os.exec": "run",
    "os.posix_spawn": "run",
}  # fmt: skip
_watchers: list[Callable[[str], None]] = []


@contextmanager
def watched(on_write: Callable[[str], None]) -> Iterator[None]:
    _install()
    _watchers.append(on_write)
    try:
        yield
    finally:
        _watchers.pop()


@cache
def _install() -> None:
    """An audit hook cannot be removed, so there is only ever one."""
    sys.addaudithook(_audit)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if not _watchers or event not in _ACTIONS:
        return
    if event == "open" and (
        not args[2] & (os.O_WRONLY | os.O_RDWR) or isinstance(args[0], int) or args[0] == os.devnull
    ):
        return
    if not _is_housekeeping():
        _watchers[-1](f"{_ACTIONS[event]} {args[0] if not isinstance(args[0], bytes) else args[0].decode()}")


def _is_housekeeping() -> bool:
    """Whether this is a temporary file, or a part of importing a package."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        if file.startswith("<frozen importlib") or file == tempfile.__file__:
            return True
        if is_users(file):
            break
    return False
