"""Where in the model's source a node came from, by its metadata. No source file is opened."""

import re
from functools import lru_cache

from shapesmt.errors import Origin
from shapesmt.frontends.text import excerpt

_FRAME = re.compile(r'^ *File "([^"\n]*)", line (\d{1,9}), in .*(?:\n {4}(.*))?', re.MULTILINE)
_NOT_THE_MODEL = re.compile(
    r"-packages[/\\]torch[/\\]|[/\\]torch[/\\](nn|_\w+|fx|export)[/\\]|^<eval_with_key>"
)


@lru_cache(maxsize=4096)
def origin_of(stack_trace: str) -> Origin | None:
    """The innermost line of the model's own code."""
    frames = _FRAME.findall(stack_trace)
    own = [frame for frame in frames if not _NOT_THE_MODEL.search(frame[0])] or frames
    if not own:
        return None
    file, line, source = own[-1]
    return Origin(excerpt(file), int(line), source=excerpt(source))


def module_of(module_stack: str) -> str:
    """Each entry of the stack is `key,path,class`."""
    return excerpt(module_stack.rpartition(";")[2].partition(",")[2].rpartition(",")[0])
