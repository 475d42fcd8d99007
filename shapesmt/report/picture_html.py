"""A Picture as HTML: a strip for each dim, and a map for each pair, of which the reader chooses one."""

from collections import Counter
from collections.abc import Sequence
from itertools import batched, combinations, groupby
from math import ceil

from shapesmt.analysis.result import Sizes, sizes_text
from shapesmt.errors import Origin
from shapesmt.report.escaping import Html, html
from shapesmt.report.page import clipped, place_text
from shapesmt.report.picture import WORDS, Map, Picture, State, Strip, interest

_STRIP, _MAP, _TICKS = 48, 32, 8
# The most sizes that an overview goes through.
_OVERVIEW = 8192


def figures(picture: Picture) -> list[Html]:
    if not picture.axes:
        return []
    drawing = _Drawing(picture)
    strips = [picture.strip(name, _STRIP) for name in picture.axes]
    maps = [picture.map(across, up, _MAP) for across, up in combinations(picture.axes, 2)]
    # Of two views that both show a change, the larger shows more than a few batch sizes do.
    strips.sort(key=lambda strip: (-interest(strip), -len(strip.sizes)))
    maps.sort(key=lambda found: (-interest(*found.rows), -len(found.rows) * len(found.rows[0].sizes)))
    singles = {strip.dim: drawing.strip(strip) for strip in strips}
    pairs = {f"{found.rows[0].dim} by {found.dim}": drawing.map(found) for found in maps}
    if picture.focus and not drawing.has_focus:
        singles["at the counterexample"] = drawing.strip(picture.first_strip(strips[0].dim, _STRIP))
    parts = [_choice(title, views) for title, views in (("One dim", singles), ("Two dims", pairs)) if views]
    caption = [html(t'<p class="faint">{picture.caption}</p>')] * bool(picture.caption)
    return [drawing.legend(), *parts, *caption]


def _choice(title: str, views: dict[str, Html]) -> Html:
    """Radio buttons belong to their form, so many reports can share a page without unique names."""
    if len(views) == 1:
        return next(iter(views.values()))
    tabs = [
        html(t'<label><input type="radio" name="view"{Html(" checked" * (not i))}>{name}</label>{figure}')
        for i, (name, figure) in enumerate(views.items())
    ]
    return html(t'<form class="views"><b>{title}</b>{tabs}</form>')


class _Drawing:
    def __init__(self, picture: Picture) -> None:
        self._picture = picture
        self._states: set[State] = set()
        self.has_focus = False

    def legend(self) -> Html:
        """Of what has been drawn."""
        keys = [
            html(t'<li><i class="{state}"></i>{self._picture.words[state]}</li>')
            for state in WORDS
            if state in self._states
        ]
        if self.has_focus and (focus := self._picture.focus):
            keys.append(html(t'<li><i class="focus"></i>smallest counterexample: {self._text(focus)}</li>'))
        return html(t'<ul class="legend">{keys}</ul>')

    def _text(self, sizes: Sizes) -> str:
        return clipped(sizes_text(self._picture.labelled(sizes)), 200)

    def _label(self, name: str, size: int) -> str:
        return self._text({name: size}).removeprefix(f"{name}=")

    def _span(self, name: str, sizes: Sequence[int]) -> str:
        return self._text({name: sizes[0]}) + f"..{self._label(name, sizes[-1])}" * (len(sizes) > 1)

    def _row(self, strip: Strip, shown: Sizes) -> Html:
        picture, name, runs = self._picture, strip.dim, list[Html]()
        self._states.update(strip.states)

        focus = picture.focus or {}
        focus_size = focus.get(name) if strip.base.items() <= focus.items() else None

        def kind(cell: tuple[int, State, Origin | None]) -> tuple[State, str, bool]:
            size, state, origin = cell
            is_named = origin and state in ("crashes", "rejected")
            return state, f" at {place_text(origin)}" if is_named else "", size == focus_size

        row = zip(strip.sizes, strip.states, picture.places(strip), strict=True)
        for (state, place, is_focus), cells in groupby(row, kind):
            sizes = [size for size, *_ in cells]
            where = ", ".join([self._span(name, sizes), *[self._text(shown)] * bool(shown)])
            title, classes = f"{where}: {picture.words[state]}{place}", state + " focus" * is_focus
            runs.append(html(t'<i class="{classes}" style="--n:{len(sizes)}" title="{title}"></i>'))
            self.has_focus |= is_focus
        return html(t'<div class="row">{runs}</div>')

    def _ticks(self, name: str, sizes: Sequence[int], unit: int = 1) -> list[Html]:
        longest = max(len(self._label(name, size)) for size in (sizes[0], sizes[-1]))
        every = min(unit * max(ceil(len(sizes) / unit / _TICKS), longest // 2 + 1), len(sizes))
        every = 1 if self._picture.dims[name].labels else every
        # A short last group has no room for a label.
        return [
            html(t'<span style="--n:{len(g)}">{self._label(name, g[0]) if len(g) == every else ""}</span>')
            for g in batched(sizes, every, strict=False)
        ]

    def _fixed(self, base: Sizes) -> str:
        return f", at {self._text(base)}" * bool(base)

    def _summary(self, *strips: Strip) -> str:
        counts = Counter(state for strip in strips for state in strip.states)
        return ", ".join(f"{self._picture.words[state]}: {count:,}" for state, count in counts.items())

    def strip(self, strip: Strip) -> Html:
        name, base, sizes, _ = strip
        caption = f"{self._span(name, sizes)}{self._fixed(base)}"
        return html(t"""<figure><figcaption>{caption}. Each square is one size.</figcaption>
<div class="plot" style="--columns:{len(sizes)}" role="img" aria-label="{caption}; {self._summary(strip)}">
{self._row(strip, {})}<div class="ticks">{self._ticks(name, sizes)}</div></div>
{self._overview(strip)}</figure>""")

    def _overview(self, near: Strip) -> Html | str:
        """Each bar has the shares of the states among its sizes, so no pattern is lost to sampling."""
        name, whole = near.dim, self._picture.axes[near.dim]
        if len(whole) == len(near.sizes) or near.sizes[-1] not in whole[:_OVERVIEW]:
            return ""
        strip = self._picture.along(name, near.base, whole[:_OVERVIEW])
        self._states.update(strip.states)
        each, bars = 1 << ((len(strip.sizes) - 1) // _STRIP).bit_length(), list[Html]()
        for start in range(0, len(strip.sizes), each):
            part = Strip(
                name, near.base, strip.sizes[start : start + each], strip.states[start : start + each]
            )
            counts, title = Counter(part.states), f"{self._span(name, part.sizes)}; {self._summary(part)}"
            shares = [html(t'<i class="{s}" style="--n:{counts[s]}"></i>') for s in WORDS if counts[s]]
            bars.append(html(t'<div style="--n:{len(part.sizes)}" title="{title}">{shares}</div>'))
        reach = "The whole range" if len(whole) <= _OVERVIEW else "The start of the range"
        caption = f"{reach}, {self._span(name, strip.sizes)}"
        ticks = self._ticks(name, strip.sizes, each)
        return html(t"""<p>{caption}. Each bar is {each} sizes ({self._summary(strip)}).</p>
<div class="plot" style="--columns:{len(bars)}" role="img" aria-label="{caption}">
<div class="bars">{bars}</div><div class="ticks">{ticks}</div></div>""")

    def map(self, found: Map) -> Html:
        up, sizes, rows = found
        across, columns = rows[0].dim, rows[0].sizes
        base = {name: size for name, size in rows[0].base.items() if name != up}
        caption = f"{self._span(across, columns)} across, {self._span(up, sizes)} upwards{self._fixed(base)}"
        lines = [self._row(row, {up: size}) for size, row in zip(sizes, rows, strict=True)][::-1]
        return html(t"""<figure><figcaption>{caption}</figcaption>
<div class="map" role="img" aria-label="{caption}; {self._summary(*rows)}">
<div class="side">{self._ticks(up, sizes)}</div><div class="plot" style="--columns:{len(columns)}">{lines}
<div class="ticks">{self._ticks(across, columns)}</div></div></div></figure>""")
