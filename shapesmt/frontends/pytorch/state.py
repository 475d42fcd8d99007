"""Leaving a model, its inputs, the user's globals and the random generators as they were."""

from __future__ import annotations

import dis
import gc
import operator
import pickle
import random
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from shapesmt.frontends.pytorch.source import owner_of

_CONTAINERS = (dict, list, set, deque)
_LEAVES = (torch.Tensor, ModuleType, FunctionType, MethodType, str, int, float, type(None))
# How far plain objects, such as a cache or a config, are followed from the module that holds them.
_DEPTH = 6
_MAX_ARRAY_BYTES = 1 << 20
_ABSENT = object()


def _owner(kind: type) -> str:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return owner_of(file) if file else "library" if kind.__module__ in sys.stdlib_module_names else "user"


def _is_machinery(kind: type) -> bool:
    """Such as a logger, a queue or a file, which others may be using."""
    package = str(kind.__module__).partition(".")[0]
    is_record = package in ("types", "argparse", "collections")
    return package == "shapesmt" or (
        package in sys.stdlib_module_names and not is_record and _owner(kind) != "user"
    )


class Snapshot:
    """The contents of each container and attribute table that can be reached. No tensor is copied."""

    def __init__(self, *roots: object) -> None:
        self._saved: list[tuple[Any, Any]] = []
        self._empty: list[Any] = []
        self._seen: dict[int, object] = {}
        self._kinds: dict[type, bool] = {}
        self._bindings: dict[tuple[int, str], tuple[dict[str, Any], object]] = {}
        self._undo: list[Callable[[], object]] = [
            partial(torch.set_rng_state, torch.get_rng_state()),
            partial(torch.set_default_dtype, torch.get_default_dtype()),
        ]
        # For each generator of Python or numpy: how to read its state, and the first state.
        self._generators: list[tuple[Callable[[], object], object]] = []
        self._add_generator(random.getstate, random.setstate)
        if numpy := sys.modules.get("numpy.random"):
            self._add_generator(numpy.get_state, numpy.set_state)
        self._add(roots)

    def _add_generator(self, read: Callable[[], Any], write: Callable[[Any], object]) -> None:
        def comparable() -> object:
            return pickle.dumps(read())

        self._generators.append((comparable, comparable()))
        self._undo.append(partial(write, read()))

    def add_globals_of(self, frame: FrameType) -> None:
        """What a function that is about to run can reach, besides its arguments."""
        code, namespace = frame.f_code, frame.f_globals
        if owner_of(code.co_filename) != "user":
            return
        for step in dis.get_instructions(code):
            if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
                before = namespace, namespace.get(step.argval, _ABSENT)
                self._bindings.setdefault((id(namespace), step.argval), before)
        self._add([*map(namespace.get, code.co_names), *map(frame.f_locals.get, code.co_freevars)])

    def _add(self, roots: Iterable[object]) -> None:
        pending: list[tuple[Any, int]] = [(root, 0) for root in roots if not isinstance(root, _LEAVES)]
        while pending:
            value, depth = pending.pop()
            if id(value) in self._seen or depth > _DEPTH:
                continue
            self._seen[id(value)] = value
            depth = 0 if isinstance(value, torch.nn.Module) else depth + 1
            for item in self._save(value):
                if type(item) in (dict, OrderedDict, set) and not item:
                    self._empty.append(item)  # a module has a dozen empty tables of hooks
                elif not isinstance(item, _LEAVES):
                    pending.append((item, depth))

    def _save(self, value: Any) -> Iterable[Any]:
        """Gives what the value holds."""
        kind = type(value)
        if isinstance(value, _CONTAINERS):
            contents = _contents(value)
            self._saved.append((value, contents))
            return contents.values() if isinstance(contents, dict) else contents
        if isinstance(value, tuple):
            return value
        if isinstance(value, type):
            if _owner(value) != "user":
                return ()
            self._undo.append(partial(_restore_class, value, dict(vars(value))))
            return [item for name, item in vars(value).items() if not name.startswith("__")]
        if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
            self._add_generator(value.getstate, value.setstate)
        elif str(kind.__module__).startswith("numpy"):
            self._save_numpy(value)
        elif type(own := getattr(value, "__dict__", None)) is dict:
            if kind not in self._kinds:
                self._kinds[kind] = _is_machinery(kind)
            if not self._kinds[kind]:
                return [*self._save(own), kind]
        return ()

    def _save_numpy(self, value: Any) -> None:
        if hasattr(value, "get_state"):
            self._add_generator(value.get_state, value.set_state)
        elif source := getattr(value, "bit_generator", None):
            self._add_generator(lambda: source.state, partial(setattr, source, "state"))
        elif getattr(value, "ndim", 0) and value.flags.writeable and value.nbytes <= _MAX_ARRAY_BYTES:
            self._undo.append(partial(value.__setitem__, ..., value.copy()))

    def contents(self) -> list[object]:
        """All that the containers hold now."""
        found: list[object] = []
        for container in (*self._empty, *(container for container, _ in self._saved)):
            now = _contents(container)
            found += [container, *now, *(now.values() if isinstance(now, dict) else ())]
        return found

    def has_drawn(self) -> bool:
        """Whether a random number was drawn outside torch."""
        return any(read() != first for read, first in self._generators)

    def restore(self) -> None:
        for container in self._empty:
            if container:
                container.clear()
        for container, contents in self._saved:
            if isinstance(container, dict):
                if (
                    not _is_same(dict.values(container), contents.values())
                    or dict.keys(container) != contents.keys()
                ):
                    _refill(container, contents)
            elif not _is_same(container, contents):
                container.clear()
                (container.update if isinstance(container, set) else container.extend)(contents)
        for (_, name), (namespace, value) in self._bindings.items():
            namespace[name] = value
            if value is _ABSENT:
                del namespace[name]
        for undo in self._undo:
            undo()


def _contents(container: Any) -> Any:
    """A subclass of dict may compute its items, or forbid changes, so its own methods are passed by."""
    if isinstance(container, dict):
        return dict((OrderedDict if isinstance(container, OrderedDict) else dict).items(container))
    return list(container)


def _refill(container: Any, contents: dict[Any, Any]) -> None:
    base: Any = OrderedDict if isinstance(container, OrderedDict) else dict
    base.clear(container)
    for key, item in contents.items():
        base.__setitem__(container, key, item)


def _is_same(now: Any, before: Any) -> bool:
    return len(now) == len(before) and all(map(operator.is_, now, before))


def _restore_class(kind: type, before: dict[str, Any]) -> None:
    for name in [name for name in vars(kind) if name not in before]:
        delattr(kind, name)
    for name, value in before.items():
        if vars(kind).get(name, _ABSENT) is not value:
            setattr(kind, name, value)


@contextmanager
def restored(*roots: object) -> Iterator[Snapshot]:
    snapshot = Snapshot(*roots)
    try:
        yield snapshot
    finally:
        snapshot.restore()


def function_caches() -> list[Any]:
    """Every `lru_cache` of the model's. One that keeps a stand-in would break a later real run."""
    kind = type(lru_cache(lambda: None))
    caches = [value for value in gc.get_objects() if type(value) is kind]
    codes = [getattr(getattr(cache, "__wrapped__", None), "__code__", None) for cache in caches]
    return [
        cache
        for cache, code in zip(caches, codes, strict=True)
        if code is None or owner_of(code.co_filename) != "library"
    ]
