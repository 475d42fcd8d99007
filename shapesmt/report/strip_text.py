"""A strip of sizes as text, with one mark for each size."""

from itertools import groupby

from shapesmt.analysis.result import sizes_text
from shapesmt.report.page import Page, clipped
from shapesmt.report.picture import Picture, State

_MARKS: dict[State, str] = {
    "works": ".",
    "crashes": "x",
    "rejected": "r",
    "unserved": "!",
    "unknown": "?",
    "undeclared": "_",
}
_MOST, _LEAST, _ROOM_FOR_LABELS = 40, 8, 12


def strip(page: Page, picture: Picture | None) -> None:
    """Nothing is shown if all sizes are alike."""
    if picture is None or not picture.axes:
        return
    room = page.width - _ROOM_FOR_LABELS - 2 * max(map(len, picture.axes))
    found = picture.telling_strip(max(min(room, _MOST), _LEAST))
    if found is None:
        return
    name, base, sizes, states = found
    start = f"    {name}={sizes[0]} "
    marks = [(_MARKS[state] * len(list(run)), state) for state, run in groupby(states)]
    page.gap()
    legend = ", ".join(f"{mark} {picture.words[state]}" for state, mark in _MARKS.items() if state in states)
    where = f" at {clipped(sizes_text(picture.labelled(base)), 60)}" * bool(base)
    page.heading(f"Size by size{where} ({legend})")
    page.spans((start, ""), *marks, (f" {sizes[-1]}", ""))
    declared = [i for i, state in enumerate(states) if state != "undeclared"]
    change = next(i for i in declared if states[i] != states[declared[0]])
    page.spans((f"{'':{len(start) + change}}^ {sizes[change]}", ""))
