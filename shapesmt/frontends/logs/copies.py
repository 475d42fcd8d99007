"""Spelling guards with the Dims' names, which shows which errors are copies of one another."""

import re
from collections.abc import Mapping

from shapesmt.frontends.logs.debug_output import SYMBOL
from shapesmt.frontends.logs.records import Block, RawGuard
from shapesmt.frontends.logs.sources import SOURCE, default_name, is_source


def spelled(text: str, subjects: Mapping[str, str] | None = None, otherwise: str | None = None) -> str:
    """The text with a name in place of each source."""

    def name(match: re.Match[str]) -> str:
        subject = (subjects or {}).get(match[0]) or otherwise or default_name(match[0])
        return subject if subject.isidentifier() else f"({subject})"

    return SOURCE.sub(name, text)


def subjects_of(block: Block) -> dict[str, str]:
    """What each source in the block is called."""
    return {mention.source: spelled(mention.subject) for mention in block.mentions if mention.source}


def guard_texts(block: Block) -> list[str]:
    subjects = subjects_of(block)
    return [_guard_text(guard, block, subjects) for guard in block.guards]


def _guard_text(guard: RawGuard, block: Block, subjects: Mapping[str, str]) -> str:
    def meaning(match: re.Match[str]) -> str:
        text = block.symbols.get(match[0], match[0])
        return text if text.isidentifier() or is_source(text) else f"({text})"

    text = SYMBOL.sub(meaning, guard.text)
    # An item's guard has one symbol, whichever of the axes that share it torch prints.
    subject = spelled(guard.subject or "")
    is_alone = len({match[0] for match in SOURCE.finditer(text)}) == 1
    return spelled(text, subjects, subject if is_alone and subject.isidentifier() else None)


def distinct(blocks: list[Block]) -> list[Block]:
    """Drops each copy that says no more than another does; of equal ones, the last stays."""
    kept: list[tuple[Block, set[object]]] = []
    seen: set[frozenset[object]] = set()
    for block in sorted(blocks, key=_completeness, reverse=True):
        content: set[object] = {*guard_texts(block), *((spelled(m.subject), m.range) for m in block.mentions)}
        identity = frozenset([*content, *block.announced, *(piece for piece, _ in block.unreadable)])
        if identity not in seen and not any(_is_copy(block, content, *other) for other in kept[-50:]):
            kept.append((block, content))
        seen.add(identity)
    return sorted((block for block, _ in kept), key=lambda block: block.origin.line)


def _completeness(block: Block) -> tuple[int, bool, bool, int]:
    return len(block.guards), not block.unreadable, bool(block.fix), block.origin.line


def _is_copy(block: Block, content: set[object], other: Block, known: set[object]) -> bool:
    # Strict mode first logs the error with the arguments flattened, which changes the names of unnamed axes.
    if any("flat_args" in mention.subject for mention in block.mentions) and not block.unreadable:
        return _without_sources(block) == _without_sources(other)
    has_room = len(block.guards) + len(block.unreadable) <= len(other.guards) + len(other.unreadable)
    same_dims = set(block.announced) <= set(other.announced)
    # Without a header, nothing shows that an unreadable item belongs to the other error.
    return content <= known and same_dims and has_room and (bool(block.announced) or not block.unreadable)


def _without_sources(block: Block) -> list[str]:
    return [SOURCE.sub("", guard.text) for guard in block.guards]
