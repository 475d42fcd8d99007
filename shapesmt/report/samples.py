"""Drawn sizes, as text or as JSON lines."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shapesmt.analysis.result import Sizes, shown, sizes_text
from shapesmt.errors import printable
from shapesmt.report.escaping import inert
from shapesmt.sampling import Kind, Prediction

_WORDS = {"depends": "fails for some data", "unknown": "not known"}


class Listing(NamedTuple):
    kind: Kind
    rows: Sequence[tuple[Sizes, Prediction]]
    # Whether it is known that there are no others of the kind.
    is_all: bool
    why_none: str = ""


def as_json(listings: Sequence[Listing]) -> str:
    return "\n".join(json.dumps(_record(listing.kind, *row)) for listing in listings for row in listing.rows)


def _record(kind: Kind, sizes: Sizes, prediction: Prediction) -> dict[str, Any]:
    status, requirement, reason = prediction
    record: dict[str, Any] = {"kind": kind, "sizes": shown(sizes), "status": status}
    if requirement:
        record |= {"file": requirement.origin.file, "line": requirement.origin.line}
    return record | {"message": reason} if reason else record


def as_text(listings: Sequence[Listing]) -> str:
    return "\n\n".join("\n".join(inert(printable(line)) for line in _lines(part)) for part in listings)


def _lines(listing: Listing) -> Iterator[str]:
    kind, rows, is_all, why_none = listing
    if not rows:
        yield from f"{kind}: {why_none}".split("\n")
        return
    yield f"{kind}: {'all ' * is_all}{len(rows)}" if len(rows) > 1 or not is_all else f"{kind}: the only one"
    texts = [sizes_text(sizes) or "(no dims)" for sizes, _ in rows]
    width = max(map(len, texts))
    for text, (_, (status, requirement, reason)) in zip(texts, rows, strict=True):
        place = f" at {requirement.origin}" if requirement else ""
        outcome = f"{_WORDS.get(status, status)}{place}{': ' * bool(reason)}{reason}"
        yield f"    {text}" if kind == "valid" else f"    {text:{width}}  {outcome}"
