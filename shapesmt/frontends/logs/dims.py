"""The dims of a log, with their ranges, gathered over all of its errors."""

import re

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.logs import guards
from shapesmt.frontends.logs.copies import spelled
from shapesmt.frontends.logs.records import Block, Mention, Range
from shapesmt.frontends.logs.sources import SOURCE, default_name, is_source, usable
from shapesmt.spec.constraints import DimDeclaration, Extent
from shapesmt.terms import MAX_SIZE, Int, Term, term_of, variable

UNPRINTED_MINIMUM = 2
_NAME = re.compile(r"[^\W\d]\w*")


def _root(mention: Mention, origin: Origin) -> tuple[str, Range | None] | None:
    """The dim that a mention is about, and its range. A derived Dim, `a*root + b`, gives that of its root."""
    subject = spelled(mention.subject)
    names = _NAME.findall(subject)
    try:
        size = guards.size_of(subject, origin, {name: term_of(variable("root")) for name in names})
    except SpecError:
        return None
    if (
        len(names) != 1
        or not isinstance(size, Term)
        or size.nonlinear
        or size.depth > 1
        or size.items[0][1] < 1
    ):
        return None
    if mention.range is None:
        return names[0], None
    step, (low, high) = size.items[0][1], mention.range
    least = None if low is None else min(max(-((size.constant - low) // step), 1), MAX_SIZE)
    most = None if high is None or high >= MAX_SIZE else max((high - size.constant) // step, 0)
    return names[0], (least, most)


def _agree(known: Range, new: Range) -> bool:
    """An error leaves out a minimum of 2 or less, which the debug output prints."""
    return len({max(low or 0, UNPRINTED_MINIMUM) for low, _ in (known, new)}) == 1 and known[1] == new[1]


class DimTable:
    def __init__(self) -> None:
        self._ranges: dict[str, Range] = {}
        self._origins: dict[str, Origin] = {}
        self.sources: dict[str, list[str]] = {}
        self.notes: list[str] = []
        # An example of size 1 shows that the minimum is no higher.
        self._seen_at_one: set[str] = set()

    def add(self, block: Block, guard_texts: list[str]) -> dict[str, Int]:
        """Takes in a block's dims, and returns what each name in it stands for."""
        ranges: dict[str, Range | None] = {}
        sources: dict[str, list[str]] = {}
        for mention in block.mentions:
            if root := _root(mention, block.origin):
                name, limits = root
                is_root = spelled(mention.subject) == name
                if ranges.get(name) is None or (is_root and limits):
                    ranges[name] = limits
                if source := mention.source or (is_source(mention.subject) and mention.subject):
                    sources.setdefault(name, []).append(
                        source if is_root else f"{source} (as {mention.subject})"
                    )
        used = {name for text in guard_texts for name in _NAME.findall(text)}
        for text in (*(guard.text for guard in block.guards), *block.symbols.values()):
            for match in SOURCE.finditer(text):
                if (name := default_name(match[0])) in used:
                    ranges.setdefault(name, None)
                    sources.setdefault(name, []).append(match[0])
        names = {name: self._dim(usable(name), limits, block.origin) for name, limits in ranges.items()}
        at_one = {spelled(mention.subject) for mention in block.mentions if mention.constant == "1"}
        self._seen_at_one |= {own for name, own in names.items() if name in at_one}
        for name, own in names.items():
            self.sources[own] = list(dict.fromkeys(self.sources.get(own, []) + sources.get(name, [])))
        return {name: term_of(variable(own)) for name, own in names.items()}

    def _dim(self, name: str, limits: Range | None, origin: Origin) -> str:
        """Two errors can use one name for different Dims. Their ranges tell them apart."""
        own, number = name, 1
        while limits is not None and own in self._ranges and not _agree(self._ranges[own], limits):
            number += 1
            own = f"{name}_{number}"
        if number > 1 and own not in self._origins:
            self.notes.append(
                f"on line {origin.line}, `{name}` has another range, and is called `{own}` here"
            )
        if limits is not None:
            self._ranges.setdefault(own, limits)
        self._origins.setdefault(own, origin)
        return own

    def declarations(self) -> dict[str, DimDeclaration]:
        result = {}
        for name, origin in self._origins.items():
            low, high = self._ranges.get(name, (None, None))
            extent = Extent(
                low if low is not None else 1 if name in self._seen_at_one else UNPRINTED_MINIMUM, high
            )
            result[name] = DimDeclaration(name, extent, origin, f"{name} in {extent}")
        return result
