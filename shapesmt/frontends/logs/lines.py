"""Picking a log's relevant lines out from under the wrappers that tools put around them."""

import re
from bisect import bisect_right

from shapesmt.errors import LimitError, Origin

MAX_LINE = 1 << 20
MAX_WRAPPED_LINES = 100
_PAGE = 1 << 16

_PREFIXES = re.compile(
    r"""(?:\s*(?:
        ^(?:[^\t]*\t){2}(?=\ufeff?\d{4}-\d\d-\d\dT)                 # gh run view --log
      | \ufeff?\[?\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\]?                  # CI timestamps, and torch up to 2.2
      | \[\d\d:\d\d:\d\d\]
      | [VIWEF]\d{4}\ [\d:.]+\ \d+\ \S+\]                           # glog
      | \[\d+/\d+(?:_\d+)?\]                                        # dynamo's frame
      | torch(?:\.\w+)+:\ \[[A-Z]+\]
      | \[(?:rank|default)\d+\]:
      | \(\w+\ pid=\d+[^)]*\)                                       # Ray
      | \#\#\[\w+\]
      | \#\d+\ \d+\.\d+                                             # docker build
      | E(?=\s|$)                                                   # pytest
      | [\#>|](?=\s|$)                                              # quoted or commented out
    ))*\s*""",
    re.VERBOSE,
)
_OWN_LINE = ("Suggested fixes:", "Not all values of ", "The values of ", "You marked ")
# A traceback can quote the f-strings from which torch makes its messages.
_QUOTED_SOURCE = re.compile(r"""\bf["'][^"']{0,200}\{[a-z_]|^["'][^"']*["'],?$""")
# torch glues its second header to the item before it, and a paste can join any two lines.
_STARTS = re.compile(
    r"(?=Specializations unexpectedly required|Suggested fixes:|Not all values of |You marked \S+ as dynamic"
    r"|The values of \S.{0,600}? must always|solving the guards generated|The error above occurred)"
)


class Lines:
    """Most of a big log is never looked at, so it is split into lines a page at a time."""

    def __init__(self, text: str, file: str) -> None:
        self._file = file
        self._text = text
        # Where each page starts, as an offset and as a line; and where one more would.
        self._offsets, self._firsts = [0], [0]
        while (start := self._offsets[-1]) <= len(text):
            end = text.find("\n", start + _PAGE)
            end = len(text) if end < 0 else end
            self._offsets.append(end + 1)
            self._firsts.append(self._firsts[-1] + text.count("\n", start, end) + 1)
        self._split: dict[int, list[str]] = {}

    def __len__(self) -> int:
        return self._firsts[-1]

    def _page(self, number: int) -> str:
        return self._text[self._offsets[number] : self._offsets[number + 1] - 1]

    def _lines_on(self, page: int) -> list[str]:
        if page not in self._split:
            self._split[page] = self._page(page).split("\n")
        return self._split[page]

    def _raw(self, index: int) -> str:
        page = bisect_right(self._firsts, index) - 1
        return self._lines_on(page)[index - self._firsts[page]]

    def containing(self, *needles: str) -> list[int]:
        """The indices of the lines that hold any of the needles."""
        indices: set[int] = set()
        for page, first in enumerate(self._firsts[:-1]):
            for needle in filter(self._page(page).__contains__, needles):
                indices.update(i for i, line in enumerate(self._lines_on(page), first) if needle in line)
        return [index for index in sorted(indices) if not _QUOTED_SOURCE.search(self[index])]

    def __getitem__(self, index: int) -> str:
        return self.glued(index, index)

    def glued(self, first: int, last: int) -> str:
        """The lines as one, without its wrappers, for a terminal that broke it at a fixed column."""
        line = "".join(map(self._raw, range(max(first, 0), min(last + 1, len(self)))))
        if len(line) > MAX_LINE:
            raise LimitError(f"this line is longer than the limit of {MAX_LINE >> 20} MB", self.origin(first))
        prefix = _PREFIXES.match(line)
        return line[prefix.end() if prefix else 0 :].rstrip().replace("\xa0", " ")

    def end_of_wrap(self, index: int) -> int:
        """The last line of a run that is as wide as this one, together with the rest that follows it."""
        width, last = len(self._raw(index)), index
        while len(self._raw(last)) == width and last + 1 < len(self) and last - index < MAX_WRAPPED_LINES:
            following = self._raw(last + 1)
            if not 0 < len(following) <= width or following.startswith("  - "):
                break
            if self[last + 1].removeprefix("- ").startswith(_OWN_LINE):
                break
            last += 1
        return last

    def is_cut_off(self, index: int) -> bool:
        """Whether the log ends in this line, with no line break after it."""
        return index == len(self) - 1

    def origin(self, index: int) -> Origin:
        return Origin(self._file, index + 1)


def pieces(line: str) -> list[str]:
    """The messages on a line, which is several if it was glued together or printed through repr()."""
    parts = (piece for part in line.split("\\n") for piece in _STARTS.split(part.replace("\\", "")))
    bare = (part.strip().removesuffix(" -").removeprefix("- ").strip() for part in parts)
    return [piece for piece in bare if piece not in ("", "-")]
