"""Finding the line of the user's code that called us."""

import linecache
import sys
from pathlib import Path
from types import FrameType

from shapesmt.errors import Origin

_PACKAGE = str(Path(__file__).parents[2] / "_")[:-1]


def caller() -> Origin:
    frame: FrameType = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    return Origin(file, line, source=linecache.getline(file, line).rstrip("\n"))
