"""Leaving a model, its inputs and the random generators as they were."""

from __future__ import annotations

import gc
import random
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any

import torch

_CONTAINERS = (dict, list, set, deque)
_LEAVES = (torch.Tensor, type, ModuleType, FunctionType, str, int, float, type(None))
# How far plain objects, such as a cache or a config, are followed from the module that holds them.
_DEPTH = 6


class Snapshot:
    """The contents of each container and attribute table that can be reached. No tensor is copied."""

    def __init__(self, *roots: object) -> None:
        self._saved: list[tuple[Any, Any]] = []
        self._empty: list[Any] = []
        seen: set[int] = set()
        pending: list[tuple[Any, int]] = [(root, 0) for root in roots]
        while pending:
            value, depth = pending.pop()
            if isinstance(value, _CONTAINERS) and not value:
                self._empty.append(value)
            elif id(value) not in seen and depth <= _DEPTH:
                seen.add(id(value))
                depth = 0 if isinstance(value, torch.nn.Module) else depth + 1
                if isinstance(value, _CONTAINERS):
                    self._saved.append((value, dict(value) if isinstance(value, dict) else list(value)))
                items = (
                    value.values()
                    if isinstance(value, dict)
                    else value
                    if isinstance(value, (*_CONTAINERS, tuple))
                    else ()
                )
                pending += [(item, depth) for item in items if not isinstance(item, _LEAVES)]
                if type(own := getattr(value, "__dict__", None)) is dict:
                    pending.append((own, depth - 1))
        self._random = random.getstate(), torch.get_rng_state()
        self._numpy = sys.modules["numpy"].random.get_state() if "numpy.random" in sys.modules else None

    def restore(self) -> None:
        for container in self._empty:
            if container:
                container.clear()
        for container, contents in self._saved:
            if isinstance(container, dict):
                if len(container) != len(contents) or any(
                    container.get(k, self) is not v for k, v in contents.items()
                ):
                    container.clear()
                    container.update(contents)
            elif len(container) != len(contents) or any(
                a is not b for a, b in zip(container, contents, strict=True)
            ):
                container.clear()
                (container.update if isinstance(container, set) else container.extend)(contents)
        random.setstate(self._random[0])
        torch.set_rng_state(self._random[1])
        if self._numpy:
            sys.modules["numpy"].random.set_state(self._numpy)


@contextmanager
def restored(*roots: object) -> Iterator[Snapshot]:
    snapshot = Snapshot(*roots)
    try:
        yield snapshot
    finally:
        snapshot.restore()


def function_caches() -> list[Any]:
    """Every `lru_cache` of the user's. One that keeps a stand-in would break a later real run."""
    kind = type(lru_cache(lambda: None))
    caches = [value for value in gc.get_objects() if type(value) is kind]
    return [
        cache
        for cache in caches
        if str(cache.__module__).partition(".")[0] not in ("torch", "shapesmt", "sympy")
    ]
