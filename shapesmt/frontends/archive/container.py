"""The zip file: which programs it holds, and their bytes within limits."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from shapesmt.errors import LimitError, Origin, SpecError

MAX_DIRECTORY_BYTES = 16 << 20
# These hold for all of an archive's JSON together. A parsed item takes far more memory than its text.
MAX_JSON_BYTES = 128 << 20
MAX_JSON_ITEMS = 8_000_000
MAX_PROGRAMS = 64
_RESAVE = "load it with torch.export.load, and save it again with torch 2.8 or later"


class _Capped:
    """zipfile reads a whole directory at once, however long the file says that it is."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.is_capped = True

    def read(self, size: int = -1) -> bytes:
        if self.is_capped and size > MAX_DIRECTORY_BYTES:
            raise LimitError(
                f"the archive's list of files is past the limit of {MAX_DIRECTORY_BYTES >> 20} MB"
            )
        return self._stream.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Container:
    def __init__(self, stream: BinaryIO, file: str) -> None:
        self.origin, self._bytes, self._items = Origin(file), 0, 0
        start, capped = stream.read(64), _Capped(stream)
        if not start.startswith(b"PK"):
            raise self.error(_not_a_zip(start))
        with self._unzipping("its list of files"):
            self._zip = zipfile.ZipFile(cast(BinaryIO, capped))
        capped.is_capped = False
        entries = self._zip.infolist()
        # torch puts everything in one folder, whatever its name.
        marks = [e.filename for e in entries if e.filename.rpartition("/")[2] == "archive_format"]
        root = min(marks, key=len, default="").removesuffix("archive_format")
        self._entries = {e.filename.removeprefix(root): e for e in entries if e.filename.startswith(root)}
        if not marks:
            raise self.error(_foreign({e.filename.rpartition("/")[2] for e in entries}))
        if self.read("archive_format", 16).strip() != b"pt2":
            raise self.error("this archive's format is not pt2; write it with torch.export.save")

    def error(self, cause: str) -> SpecError:
        return SpecError(cause, self.origin)

    @contextmanager
    def _unzipping(self, what: str) -> Iterator[None]:
        try:
            yield
        except SpecError as error:
            raise error.at(self.origin) from None
        except zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, OverflowError:
            raise self.error(f"the archive is damaged or cut short: {what} cannot be read") from None

    def programs(self) -> list[str]:
        names = sorted(m[1] for name in self._entries if (m := re.fullmatch(r"models/([^/]+)\.json", name)))
        if len(names) > MAX_PROGRAMS:
            raise LimitError(
                f"an archive of more than {MAX_PROGRAMS} programs is past the limit", self.origin
            )
        if not names:
            is_compiled = any(name.startswith("data/aotinductor/") for name in self._entries)
            held = "only code that AOTInductor compiled" if is_compiled else "no exported program"
            raise self.error(f"this archive holds {held}; save the program with torch.export.save")
        return names

    def size(self, name: str) -> int:
        """0 if there is no such file."""
        return self._entries[name].file_size if name in self._entries else 0

    def read(self, name: str, limit: int) -> bytes:
        """At most the first `limit` bytes, and none if there is no such file."""
        if (entry := self._entries.get(name)) is None:
            return b""
        # zipfile expands other kinds of compression without a bound.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
            raise self.error(f"{name!r} is encrypted, or compressed in a way that torch cannot read")
        if getattr(entry, "CRC", None) == 0:
            del entry.CRC  # torch can be told to write no checksums
        with self._unzipping(repr(name)), self._zip.open(entry) as stream:
            return stream.read(limit)

    def json(self, name: str) -> Any:
        self._bytes += self.size(name)
        if self._bytes > MAX_JSON_BYTES:
            raise LimitError(
                f"the archive's JSON is past the limit of {MAX_JSON_BYTES >> 20} MB", self.origin
            )
        data = self.read(name, self.size(name))
        self._items += sum(map(data.count, (b",", b"{", b"[")))
        if self._items > MAX_JSON_ITEMS:
            raise LimitError(f"the archive's JSON is past the limit of {MAX_JSON_ITEMS:,} items", self.origin)
        try:
            return json.loads(data)
        except ValueError, RecursionError:
            raise self.error(f"the archive is damaged: {name!r} is not valid JSON") from None


def _not_a_zip(start: bytes) -> str:
    if start.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer, not the archive itself; fetch that with `git lfs pull`"
    return f"this file is {'not a zip file' if start else 'empty'}; write it with torch.export.save"


def _foreign(names: set[str]) -> str:
    if "serialized_exported_program.json" in names:
        return f"this archive has the old format of torch 2.7 and earlier; {_RESAVE}"
    writer = "torch.jit.save" if "constants.pkl" in names else "torch.save" if "data.pkl" in names else None
    found = f"{writer} wrote this file" if writer else "this zip file is not a .pt2 archive"
    return f"{found}, so it holds no exported program; write one with torch.export.save"
