"""Where an item belongs in the repository that a CI job has checked out."""

import os
from pathlib import Path

from shapesmt.errors import Origin
from shapesmt.report.digest import Digest, Item
from shapesmt.report.page import place_text


def in_repository(origin: Origin | None) -> Origin | None:
    """The same place by its path from the root; None if it is elsewhere, installed, or no file."""
    if origin is None or place_text(origin.file) != origin.file or not os.path.isfile(origin.file):  # noqa: PTH113
        return None
    root, path = Path(os.environ.get("GITHUB_WORKSPACE") or ".").resolve(), Path(origin.file).resolve()
    return origin._replace(file=path.relative_to(root).as_posix()) if path.is_relative_to(root) else None


def located(digest: Digest, item: Item) -> tuple[Origin | None, list[str]]:
    """The nearest line that a pull request can show, and the item's text, which names any other place."""
    own, lines = in_repository(item.origin), digest.lines_of(item)
    place = in_repository(item.caller) or own or in_repository(Origin(digest.file))
    if place is None or (item.origin and place != own):
        lines[0] = f"{place_text(item.origin or digest.file)}: {lines[0]}"
    elif item.origin and own != in_repository(Origin(digest.file, *item.origin[1:])):
        lines.insert(1, f"when checking {digest.file}")
    return place, lines
