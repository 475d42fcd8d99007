"""Turning a file's bytes into clean text."""

import os
import re
from pathlib import Path
from typing import BinaryIO

from shapesmt.errors import LimitError, Origin, SpecError, printable

_MAX_EXCERPT = 300
# CI log viewers often show the escape character as ^[ or drop it into a replacement character.
_COLOUR = re.compile(r"(?:\x1b|\^\[|\u241b|\ufffd)\[[0-9;]*[A-Za-z]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_COLOUR_STARTS = ("\x1b", "\u241b", "\ufffd", "^[")


def read_text(stream: BinaryIO, file: str, limit: int) -> str:
    if stream.seekable():
        start = stream.tell()
        check_size(stream.seek(0, 2) - start, limit, file)
        stream.seek(start)
    data = stream.read(limit + 1)
    check_size(len(data), limit, file)
    return decode(data, file)


def decode(data: bytes, file: str) -> str:
    """A byte that is not UTF-8 becomes U+FFFD, which matters only if a parser has to read it."""
    if b"\0" in data[:4096]:
        raise SpecError("this is binary or UTF-16, not UTF-8 text; save it as UTF-8", Origin(file))
    return data.decode("utf-8-sig", errors="replace")


def clean(text: str) -> str:
    text = text.removeprefix("\ufeff")
    # On a big log, plain searches are many times faster than the pattern.
    if any(mark in text for mark in _COLOUR_STARTS):
        text = _COLOUR.sub("", text)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def excerpt(text: str) -> str:
    """A name or a line from a binary file, fit for a message."""
    return printable(text[:_MAX_EXCERPT])


def short_path(file: str, folder: Path, script: str = "") -> str:
    """A source file as a report names it: from the script as that was given, or else from `folder`."""
    path = Path(file)
    if not path.is_absolute():
        return file
    if script and path.is_relative_to(home := (folder / script).parent):
        beside = Path(script).parent / path.relative_to(home)
        return script if beside == Path(script) else os.fspath(beside)
    return os.fspath(path.relative_to(folder)) if path.is_relative_to(folder) else file


def check_size(size: int, limit: int, file: str) -> None:
    if size > limit:
        raise LimitError(f"the file is larger than the limit of {limit >> 20} MB", Origin(file))
