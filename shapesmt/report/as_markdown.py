"""A report as Markdown, for a pull request or a job summary: the essentials, and the rest folded."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shapesmt.analysis.chains import Chain
from shapesmt.report.codes import kinds
from shapesmt.report.digest import Advice, Digest, Item
from shapesmt.report.escaping import markdown_code, markdown_listing, markdown_message, markdown_text
from shapesmt.report.page import Page, clipped, place_text
from shapesmt.report.wording import counted, sentence

# GitHub refuses a comment of more than 65,536 characters. Past each of these, files get less room.
_ROOM_FOR_DETAILS, _ROOM_FOR_CAUSES, _ROOM_FOR_NAMES = 40_000, 55_000, 64_000
_MAX_DETAILS = 6


class Section(NamedTuple):
    """One file's report, at three lengths."""

    full: str
    unfolded: str
    brief: str
    needs_attention: bool


def section(page: Page) -> Section:
    digest = page.digest
    name, status = markdown_code(digest.file), markdown_text(digest.status)
    headline = " ".join(sentence(markdown_text(text)) for text in digest.headlines)
    brief = f"**{status}** {name}: {headline}"
    parts = [f"### {status}: {name}", headline, *_essentials(digest)]
    folded = ["<details><summary>Details</summary>", *_details(page), "</details>"]
    is_plain = digest.status == "proved" and not digest.items and not digest.advice
    if is_plain:
        facts = " ".join(f"{markdown_text(label)}: {markdown_code(text)}" for label, text in digest.facts)
        return Section(f"{brief} {facts}".rstrip(), brief, brief, False)
    return Section("\n\n".join(parts + folded), "\n\n".join(parts), brief, digest.status != "proved")


def fitted(sections: Iterable[Section]) -> str:
    """As one comment. The files that need attention come first, and are the last to lose their room."""
    parts, used, left_out = list[str](), 0, 0
    for item in sorted(sections, key=lambda item: not item.needs_attention):
        rooms = zip(item[:3], (_ROOM_FOR_DETAILS, _ROOM_FOR_CAUSES, _ROOM_FOR_NAMES), strict=True)
        if text := next((str(text) for text, room in rooms if used + len(str(text)) < room), None):
            parts.append(text)
            used += len(text) + 2
        else:
            left_out += 1
    return "\n\n".join(parts + [f"There is no room for {counted(left_out, 'more file')}."] * bool(left_out))


def _essentials(digest: Digest) -> Iterator[str]:
    if cause := digest.cause:
        yield from _cause(cause)
    if digest.facts:
        yield "\n".join(f"- {markdown_text(label)}: {markdown_code(text)}" for label, text in digest.facts)
    for advice in digest.advice:
        yield from _advice(advice)
    if cause and not digest.advice:
        yield f"**Usual remedy:** {kinds()[cause.code].remedy}"


def _cause(item: Item) -> Iterator[str]:
    place = f" at {markdown_code(place_text(item.origin))}" * bool(item.origin)
    yield f"**Cause**{place} (`{item.code}`): {markdown_message(item.message)}"
    source = [clipped(item.origin.source.strip(), 200)] if item.origin and item.origin.source.strip() else []
    details = list(item.details[:_MAX_DETAILS])
    if source:
        yield markdown_listing(source + [f"# {detail}" for detail in details], "python")
    elif details:
        yield markdown_listing(details, "text")


def _advice(advice: Advice) -> Iterator[str]:
    words = [markdown_message(text) for text in (advice.text, advice.prose) if text]
    yield f"**{markdown_text(advice.heading)}:** {'. '.join(words)}".rstrip()
    if advice.code:
        yield markdown_listing(list(advice.code), "python")


def _details(page: Page) -> Iterator[str]:
    if cause := page.digest.cause:
        for chain in cause.chains():
            yield f"How {markdown_code(chain.operand)} gets its shape:"
            yield _table(chain)
        if page.digest.advice:
            yield f"Usual remedy for `{cause.code}`: {kinds()[cause.code].remedy}"
    yield markdown_listing(str(page).split("\n"), "text")


def _table(chain: Chain) -> str:
    rows = [
        [
            markdown_code(cell, in_table=True) if cell else ""
            for cell in (link.source, link.shape, link.formula, place_text(link.origin or ""))
        ]
        for link in chain.links
    ]
    rows[1:1] = [[counted(chain.skipped, "more step"), "", "", ""]] * bool(chain.skipped)
    head = [["Step", "Shape here", "At any size", "Place"], ["---"] * 4]
    return "\n".join(f"| {' | '.join(row)} |" for row in head + rows)
