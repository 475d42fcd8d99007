"""Weights, buffers and constants. Only small tables of integers are read, and only from raw bytes."""

import math
import struct
from typing import Any

from shapesmt.frontends import stored
from shapesmt.frontends.archive.container import Container
from shapesmt.frontends.archive.schema import Stored, TensorMeta, checked, tensor_meta, well_formed
from shapesmt.frontends.text import excerpt
from shapesmt.spec.builder import running
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import unknown

# Elements that are read of one table, and of all of a program's tables together.
MAX_TABLE = 1 << 18
MAX_TABLES = 1 << 22
_CODES = {"bool": "?", "uint8": "B", "int8": "b", "int16": "h", "int32": "i", "int64": "q"}


class Payloads:
    def __init__(self, container: Container, program: str) -> None:
        self._container, self._left = container, MAX_TABLES
        self._order = ">" if container.read("byteorder", 16) == b"big" else "<"
        self._files: dict[str, tuple[str, TensorMeta]] = {}
        self._sharers: dict[str, list[TensorType]] = {}
        for kind in ("weights", "constants"):
            if container.size(name := f"data/{kind}/{program}_{kind}_config.json"):
                with well_formed(name):
                    self._files |= {
                        path: (
                            f"data/{kind}/{checked(entry['path_name'], str)}",
                            tensor_meta(entry["tensor_meta"]),
                        )
                        for path, entry in container.json(name)["config"].items()
                        if not entry["use_pickle"]
                    }

    def type_of(self, tensor: Stored) -> TensorType:
        file, meta = self._files.get(tensor.path, ("", tensor.meta))
        shape = tuple(size for size in meta.sizes if isinstance(size, int))
        if meta.dtype is None or meta.strides is None or len(shape) < len(meta.sizes):
            unknown(f"no rule takes the dtype, layout or shape of {excerpt(tensor.path)}")
        known = TensorType(shape, meta.dtype, stored.layout_with(shape, meta.strides), device=meta.device)
        provenance = running.get().provenance
        provenance.mark_constant(known)
        if meta.dtype in _CODES and all(shape):
            if meta.is_meta:
                known = stored.without_data(known)
            elif data := self._elements(file, known, meta.strides, meta.offset):
                low, high = int(min(data)), int(max(data))
                known = stored.with_data(known, low, high, lambda: data == [*range(low, high + 1)], data.copy)
        if file:
            self._sharers.setdefault(file, []).append(known)
            if len(self._sharers[file]) > 1:
                provenance.share(self._sharers[file][-2:])
        return known

    def _elements(self, file: str, known: TensorType, strides: list[int], offset: int) -> list[Any]:
        """In the tensor's own order; none if they are too many, or not stored."""
        shape: Any = known.shape
        span = offset + 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        cost = max(span, math.prod(shape))
        if cost > min(MAX_TABLE, self._left) or not self._container.size(file):
            return []
        self._left -= cost
        storage = struct.Struct(f"{self._order}{span}{_CODES[known.dtype]}")
        if len(data := self._container.read(file, storage.size)) < storage.size:
            raise self._container.error(f"the archive is damaged: {file!r} is too short for its tensor")
        values, places = storage.unpack(data), [offset]
        for size, stride in zip(shape, strides, strict=True):
            places = [place + i * stride for place in places for i in range(size)]
        return [values[place] for place in places]
