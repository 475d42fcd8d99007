"""Leaving a model, its inputs, the user's globals and the random generators as they were."""

import array
import operator
import pickle
import random
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import torch

from shapesmt.frontends.pytorch import objects
from shapesmt.frontends.pytorch.builtins import is_patch
from shapesmt.frontends.pytorch.objects import ABSENT, Place
from shapesmt.frontends.pytorch.source import owner_of

_CONTAINERS = (dict, list, set, deque)
_LEAVES = (torch.Tensor, str, int, float, type(None))
# How far plain objects, such as a cache or a config, are followed from the module that holds them.
_DEPTH = 10
_MAX_ARRAY_BYTES = 1 << 20


class Snapshot:
    """The contents of each container and attribute table that can be reached. No tensor is copied."""

    def __init__(self, *roots: object) -> None:
        self._saved: list[tuple[Any, Any]] = []
        self._empty: list[Any] = []
        self._seen: dict[int, object] = {}
        self._places: list[tuple[Place, object]] = []
        # By id: the globals of a file of the user's, and a copy. Only names that code uses are followed.
        self._namespaces: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}
        self._names: set[str] = set()
        self._inner_code: set[CodeType] = set()
        self._arrays: list[Callable[[], object]] = []
        # What cannot be put back: its name, how to read its state, and the first state.
        self._lasting: list[tuple[str, Callable[[], object], object]] = []
        # Whether nothing was reached whose state is hidden.
        self.is_complete = True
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
        if owner_of(code.co_filename) != "user" or not objects.is_users_namespace(namespace):
            return
        names = {*code.co_names, *(text for text in code.co_consts if type(text) is str)}
        fresh = names - self._names
        self._names |= fresh
        used = [first.get(name) for _, first in self._namespaces.values() for name in fresh]
        imported = [sys.modules.get(name) for name in code.co_names]
        self._save_namespace(namespace)
        self._add([*used, *imported, *map(namespace.get, names)])
        self._inner_code.update(inner for inner in code.co_consts if type(inner) is CodeType)
        count = len(self._lasting)
        self._add(frame.f_locals.get(name) for name in code.co_freevars if name != objects.CLASS_TABLE)
        if code in self._inner_code:
            del self._lasting[count:]  # the run has made these itself

    def _save_namespace(self, namespace: dict[str, Any]) -> None:
        if id(namespace) not in self._namespaces and objects.is_users_namespace(namespace):
            self._namespaces[id(namespace)] = namespace, dict(namespace)

    def _add(self, roots: Iterable[object]) -> None:
        pending: list[tuple[Any, int]] = [(root, 0) for root in roots if not isinstance(root, _LEAVES)]
        while pending:
            value, depth = pending.pop()
            if id(value) in self._seen:
                continue
            if depth > _DEPTH:
                self.is_complete = False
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
        if isinstance(value, tuple | frozenset):
            return value
        if isinstance(value, type):
            if not objects.is_users(value):
                return ()
            self._undo.append(partial(_restore_class, value, dict(vars(value))))
            own = [x for name, x in vars(value).items() if type(x) is FunctionType or name[:2] != "__"]
            return [*own, *value.__bases__]
        if isinstance(value, ModuleType):
            self._save_namespace(vars(value))
            return [*map(vars(value).get, self._names)] if id(vars(value)) in self._namespaces else ()
        if kind is CellType:
            return [self._save_place(Place(vars(CellType)["cell_contents"], value))]
        if (wrapped := objects.wrapped_by(value)) is not None:
            return wrapped
        if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
            self._add_generator(value.getstate, value.setstate)
        elif kind is torch.Generator:
            self._undo.append(partial(value.set_state, value.get_state()))
        elif isinstance(value, bytearray | array.array):
            self._arrays.append(partial(bytes, value))
            self._undo.append(partial(value.__setitem__, slice(None), value[:]))
        elif objects.package_of(kind) == "numpy" and not objects.is_iterator(value):
            self._save_numpy(value)
        else:
            return self._save_object(value)
        return ()

    def _save_object(self, value: Any) -> list[Any]:
        kind: type = type(value)
        own = getattr(value, "__dict__", None)
        if not objects.is_machinery(kind) and (type(own) is dict or hasattr(kind, "__slots__")):
            held = [self._save_place(Place(slot, value)) for slot in objects.slots_of(kind)]
            return [*held, *(self._save(own) if type(own) is dict else ()), kind]
        if objects.is_iterator(value):
            self._add_lasting(f"an iterator ({kind.__name__})", partial(objects.position_of, value))
            self.is_complete = False
        elif not objects.is_inert(value):
            self.is_complete = False
        return [own.get("__wrapped__")] if type(own) is dict else []

    def _save_place(self, place: Place) -> object:
        self._places.append((place, value := place.read()))
        return value

    def _add_lasting(self, name: str, read: Callable[[], object]) -> None:
        self._lasting.append((name, read, read()))

    def _save_numpy(self, value: Any) -> None:
        if isinstance(value, sys.modules["numpy"].ndarray):
            self._save_array(value)
        elif hasattr(value, "get_state"):
            self._add_generator(value.get_state, value.set_state)
        elif source := getattr(value, "bit_generator", None):
            self._add_generator(lambda: source.state, partial(setattr, source, "state"))

    def _save_array(self, value: Any) -> None:
        self.is_complete &= not value.dtype.hasobject
        if value.flags.writeable and value.nbytes <= _MAX_ARRAY_BYTES:
            self._arrays.append(value.tobytes)
            self._undo.append(partial(value.__setitem__, ..., value.copy()))
        elif value.flags.writeable:
            self._add_lasting("a large numpy array", objects.checksum_of(value))

    def contents(self) -> list[object]:
        """All that is held now, to compare by identity."""
        found = [place.read() for place, _ in self._places]
        found += [value for namespace, _ in self._namespaces.values() for value in namespace.values()]
        for container in (*self._empty, *(container for container, _ in self._saved)):
            now = _contents(container)
            found += [container, *now, *(now.values() if isinstance(now, dict) else ())]
        return found

    def data(self) -> list[object]:
        """The rest of the present state, to compare by value."""
        readers = [*self._arrays, *(read for read, _ in self._generators), *(x[1] for x in self._lasting)]
        return [read() for read in readers]

    def lasting_change(self) -> str | None:
        """What has changed that `restore` cannot put back."""
        return next((name for name, read, first in self._lasting if read() != first), None)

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
        for place, value in self._places:
            place.put_back(value)
        for namespace, first in self._namespaces.values():
            _restore_namespace(namespace, first)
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
    return len(now) == len(before) and all(map(operator.is_, now, before, strict=False))


def _restore_namespace(namespace: dict[str, Any], first: dict[str, Any]) -> None:
    """The tracer's own builtins stay, as does what Python adds for an import or a warning."""
    for name in [*namespace.keys() | first.keys()]:
        now, before = namespace.get(name, ABSENT), first.get(name, ABSENT)
        if now is before or is_patch(name, now) or is_patch(name, before):
            continue
        if before is not ABSENT:
            namespace[name] = before
        elif not (isinstance(now, ModuleType) or name.startswith("__")):
            del namespace[name]


def _restore_class(kind: type, before: dict[str, Any]) -> None:
    for name in [name for name in vars(kind) if name not in before]:
        delattr(kind, name)
    for name, value in before.items():
        if vars(kind).get(name, ABSENT) is not value:
            setattr(kind, name, value)


@contextmanager
def restored(*roots: object) -> Iterator[Snapshot]:
    snapshot = Snapshot(*roots)
    try:
        yield snapshot
    finally:
        snapshot.restore()
