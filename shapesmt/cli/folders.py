"""Which files a folder stands for."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from shapesmt.errors import Origin, SpecError

# No suffix of a script is here: only a script that is named may run.
_SUFFIXES = (".shape", ".shape.json", ".pt2", ".onnx", ".onnxtxt", ".log")
_OTHERS_FOLDERS = {"__pycache__", "node_modules", "site-packages", "dist-packages"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class FoundLog(str):
    """The name of a log in a folder. It counts only if it turns out to be about an export."""


class BareFolder(str):
    """The name of a folder that is unreadable, or holds nothing of ours. `nothing_in` says which."""


def expanded(names: Sequence[str]) -> list[str]:
    files: list[str] = []
    seen = {Path(name).absolute() for name in names if not _is_folder(name)}
    for name in names:
        found = list(_files_in(name)) if _is_folder(name) else []
        if not found:
            files.append(BareFolder(name) if _is_folder(name) else name)
        for file in found:
            if (place := Path(file).absolute()) not in seen:
                seen.add(place)
                files.append(FoundLog(file) if file.lower().endswith(".log") else file)
    return files


def _is_folder(name: str) -> bool:
    return name != "-" and os.path.isdir(name)  # noqa: PTH112, as Path's raises on a name that is too long


def larger_than_most(files: Sequence[str]) -> list[str]:
    sizes = dict.fromkeys(files, 0)
    for file in sizes:
        with suppress(OSError):
            sizes[file] = Path(file).stat().st_size
    median = sorted(sizes.values())[len(sizes) // 2]
    return [file for file, size in sizes.items() if size > 4 * median]


def nothing_in(folder: str) -> SpecError:
    if not os.access(folder, os.R_OK):
        return SpecError("the folder cannot be read", Origin(folder))
    cause = f"this folder holds no {', '.join(_SUFFIXES[:-1])} or {_SUFFIXES[-1]} file"
    return SpecError(f"{cause}; a .py script is run only if you name it", Origin(folder))


def _files_in(top: str) -> Iterator[str]:
    unreadable: list[OSError] = []
    for folder, inner, names in os.walk(top, onerror=unreadable.append):
        inner[:] = sorted(name for name in inner if _is_users_folder(Path(folder, name)))
        for name in sorted(names):
            if not name.startswith(".") and name.lower().endswith(_SUFFIXES):
                path = Path(folder, name)
                # Reading a pipe or a device might never end. A broken link is worth an error.
                if os.path.isfile(path) or not os.path.exists(path):  # noqa: PTH110, PTH113
                    yield str(path)
    yield from (BareFolder(error.filename) for error in unreadable)


def _is_users_folder(path: Path) -> bool:
    if path.name.startswith(".") or path.name in _OTHERS_FOLDERS:
        return False
    return not any(os.path.lexists(path / mark) for mark in _ENVIRONMENT_MARKS)
