"""Emptying the model's `lru_cache`s. One that keeps a stand-in would break a later real run."""

import gc
import sys
import weakref
from functools import lru_cache
from typing import Any

from shapesmt.frontends.pytorch.source import owner_of

_CACHE = type(lru_cache(lambda: None))


class _Census:
    """Searching the heap takes a tenth of a second, so it is done only when there are new caches."""

    def __init__(self) -> None:
        self._found: weakref.WeakSet[Any] = weakref.WeakSet()
        self._other_references = -1

    def _unexplained_references(self) -> int:
        """Each cache holds one to its class."""
        return sys.getrefcount(_CACHE) - len(self._found)

    def caches(self) -> list[Any]:
        # A free-threaded Python does not count these references.
        if "t" in getattr(sys, "abiflags", "") or self._unexplained_references() != self._other_references:
            self._found.update(value for value in gc.get_referrers(_CACHE) if type(value) is _CACHE)
            self._other_references = self._unexplained_references()
        return list(self._found)


_census = _Census()


def clear_function_caches() -> None:
    for cache in _census.caches():
        code = getattr(getattr(cache, "__wrapped__", None), "__code__", None)
        if code is None or owner_of(code.co_filename) != "library":
            cache.cache_clear()
