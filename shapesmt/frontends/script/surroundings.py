"""What a script sees of its process. It is put in place while the script's code runs, and only then."""

import ctypes
import importlib
import os
import site
import sys
import sysconfig
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

_TAIL_BYTES, _TAIL_LINES = 2000, 8


@cache
def _installed_roots() -> tuple[str, ...]:
    roots = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    roots += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    return tuple(f"{root}{os.sep}" for root in (*roots, Path(__file__).parents[2]))


def is_users(file: str) -> bool:
    """Whether a source file is no part of Python, of an installed package or of shapesmt."""
    return not file.startswith(("<", *_installed_roots()))


class Surroundings:
    def __init__(self, path: Path, arguments: Sequence[str]) -> None:
        self.main = ModuleType("__main__")
        self.main.__file__ = str(path.absolute())
        # This stays open, as a logger of the script's may hold it.
        self._output = tempfile.TemporaryFile("a+", buffering=1, encoding="utf-8", errors="replace")  # noqa: SIM115
        self._home = path.resolve().parent
        self._siblings = {file.stem for file in self._home.glob("*.py")}
        self._siblings |= {file.parent.name for file in self._home.glob("*/__init__.py")}
        self._sys: dict[str, Any] = {
            "argv": [str(path), *arguments],
            "path": [str(self._home), *sys.path],
            "stdout": sys.stdout if sys.stdout is sys.__stdout__ else self._output,
            "stderr": sys.stderr if sys.stderr is sys.__stderr__ else self._output,
        }
        self._modules = {"__main__": self.main}
        self._folder, self._environment = Path.cwd(), dict(os.environ)
        self._is_entered = False

    @contextmanager
    def entered(self) -> Iterator[None]:
        if self._is_entered:
            yield
            return
        with self._output_captured(), self._own_modules(), warnings.catch_warnings():
            self._swap()
            try:
                yield
            finally:
                self._swap()

    def _swap(self) -> None:
        self._is_entered = not self._is_entered
        _flush()
        for name, value in self._sys.items():
            self._sys[name] = getattr(sys, name)
            setattr(sys, name, value)
        folder, environment = self._folder, self._environment
        self._environment = dict(os.environ)
        for name in self._environment.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        with suppress(OSError):  # the script may have removed its folder
            self._folder = Path.cwd()
        with suppress(OSError):
            os.chdir(folder)

    @contextmanager
    def _own_modules(self) -> Iterator[None]:
        """Another script may have a module of the same name."""
        hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if self._is_shadowed(name)}
        before = dict(sys.modules)
        sys.modules.update(self._modules)
        importlib.invalidate_caches()
        try:
            yield
        finally:
            added = {name: module for name, module in sys.modules.copy().items() if name not in before}
            packages = {name for name, module in added.items() if "." not in name and _is_users(module)}
            self._modules |= {name: added[name] for name in added if name.partition(".")[0] in packages}
            for name in self._modules:
                sys.modules.pop(name, None)
                # A script that was stopped inside an import holds that name's lock for ever.
                getattr(sys.modules["_frozen_importlib"], "_module_locks", {}).pop(name, None)
            sys.modules.update({name: before[name] for name in self._modules if name in before} | hidden)

    def _is_shadowed(self, name: str) -> bool:
        """Whether the caller has imported some other module under the name of one beside the script."""
        if name.partition(".")[0] not in self._siblings or not _is_users(sys.modules[name]):
            return False
        file = getattr(sys.modules[name], "__file__", None)
        return not (file and Path(file).resolve().is_relative_to(self._home))

    @contextmanager
    def _output_captured(self) -> Iterator[None]:
        """By descriptor, since compiled code and child processes do not write through `sys.stdout`."""
        with ExitStack() as stack:
            _flush()
            for descriptor in (1, 2):
                with suppress(OSError):  # it is closed
                    original = os.dup(descriptor)
                    stack.callback(os.close, original)
                    stack.callback(os.dup2, original, descriptor)
                    os.dup2(self._output.fileno(), descriptor)
            yield

    def last_output(self) -> list[str]:
        with open(self._output.fileno(), "rb", closefd=False) as stream:
            stream.seek(max(stream.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            lines = stream.read().decode(errors="replace").splitlines()
        return [line for line in lines if line.strip()][-_TAIL_LINES:]


def _is_users(module: object) -> bool:
    own = getattr(module, "__dict__", {})
    places = [own["__file__"]] if own.get("__file__") else list(own.get("__path__") or ())
    # An extension module cannot be loaded twice.
    return any(is_users(place) and not place.endswith((".so", ".pyd")) for place in map(str, places))


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)
