"""Reports as HTML that needs no script and no other file: a whole page, or one report for a notebook."""

from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

from shapesmt.analysis.chains import Chain
from shapesmt.errors import Origin
from shapesmt.report.codes import kinds
from shapesmt.report.digest import Advice, Digest, Item
from shapesmt.report.escaping import Html, html, prose_and_code
from shapesmt.report.page import Page, clipped, place_text
from shapesmt.report.picture_html import figures
from shapesmt.report.wording import counted, sentence

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
# A notebook has its own colours and margins, so these are not in the style sheet.
_PAGE_STYLE = Html(
    ":root{color-scheme:light dark}body{max-width:60rem;margin:2rem auto;padding:0 1rem;"
    "color:light-dark(#1c2128,#e3e7ec);background:light-dark(#fff,#14171c)}"
)
_MAX_OTHERS = 20
_TONES = {"proved": "good", "unknown": "open"}


class Section(NamedTuple):
    file: str
    status: str
    markup: Html


def _style() -> Html:
    return Html(resources.files(__package__).joinpath("style.css").read_text("utf-8"))


def fragment(page: Page) -> str:
    """The other two classes keep a notebook from reading `$` as the start of a formula."""
    classes = "shapesmt tex2jax_ignore mathjax_ignore"
    return html(t'<div class="{classes}"><style>{_style()}</style>{section(page).markup}</div>')


def document(sections: Sequence[Section]) -> str:
    is_one = len(sections) == 1
    title = f"{sections[0].status}: {sections[0].file}" if is_one else counted(len(sections), "file")
    links = [
        html(t'<li>{_badge(item.status)} <a href="#file{i}">{item.file}</a></li>')
        for i, item in enumerate(sections)
    ]
    contents = "" if is_one else html(t"<nav><h1>shapesmt: {title}</h1><ul>{links}</ul></nav>")
    reports = [html(t'<div id="file{i}">{item.markup}</div>\n') for i, item in enumerate(sections)]
    return html(t"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} - shapesmt</title>
<style>{_PAGE_STYLE}{_style()}</style></head>
<body><main class="shapesmt">{contents}
{reports}</main></body></html>
""")


def section(page: Page) -> Section:
    digest, cause = page.digest, page.digest.cause
    headlines = [html(t'<p class="headline">{sentence(text)}</p>') for text in digest.headlines]
    parts = [html(t"<h1>{_badge(digest.status)} {digest.file}</h1>{headlines}")]
    parts += [_cause(cause)] if cause else []
    parts += [*map(_advice, digest.advice), *_sizes(digest)]
    if cause and (chains := cause.chains()):
        tables = [*map(_chain, chains)]
        parts.append(html(t'<h2>How the shapes come about</h2><div class="chains">{tables}</div>'))
    others = [_other(item) for item in digest.by_weight if item is not cause]
    others[_MAX_OTHERS:] = [html(t"<li>and {len(others) - _MAX_OTHERS} more</li>")] * (
        len(others) > _MAX_OTHERS
    )
    parts += [html(t'<h2>Also found</h2><ul class="others">{others}</ul>')] * bool(others)
    text = _lines(str(page).split("\n"))
    parts.append(html(t"<details><summary>The full report, as text</summary><pre>{text}</pre></details>"))
    return Section(digest.file, digest.status, html(t"<article>{parts}</article>"))


def _badge(status: str) -> Html:
    return html(t'<span class="badge {_TONES.get(status, "bad")}">{status}</span>')


def _lines(lines: Sequence[str]) -> list[Html]:
    return [html(t"{line}\n") for line in lines]


def _prose(text: str) -> list[Html]:
    parts = prose_and_code(text)
    return [html(t"<code>{part}</code>" if i % 2 else t"{part}") for i, part in enumerate(parts)]


def _source(origin: Origin) -> Html:
    start = max(origin.column - 1, 0)
    end = start + origin.width * bool(origin.column)
    before, marked, after = origin.source[:start], origin.source[start:end], origin.source[end:]
    before, after = (before.lstrip()[-200:], after) if before else ("", after if marked else after.lstrip())
    mark = html(t"<mark>{clipped(marked, 400)}</mark>") if marked else ""
    number = origin.line or ""
    return html(t'<pre><span class="faint">{number}  </span>{before}{mark}{clipped(after, 400)}</pre>')


def _place(item: Item) -> Html:
    place = html(t" in <code>{place_text(item.origin)}</code>") if item.origin else ""
    return html(t'<code class="code">{item.code}</code>{place}')


def _cause(item: Item) -> Html:
    source = _source(item.origin) if item.origin and item.origin.source.strip() else ""
    details = [html(t"<li>{_prose(detail)}</li>") for detail in item.details]
    return html(t"""<h2>Cause <small>{_place(item)}</small></h2>
<p class="message">{_prose(item.message)}</p>{source}<ul>{details}</ul>
<p class="faint">Usual remedy: {_prose(kinds()[item.code].remedy)}</p>""")


def _other(item: Item) -> Html:
    where = f" ({item.details[0]})" if item.details else ""
    return html(t"<li><b>{item.level}</b> {_place(item)}<br>{_prose(item.message + where)}</li>")


def _advice(advice: Advice) -> Html:
    prose = html(t"<p>{_prose(advice.prose)}</p>") if advice.prose else ""
    code = html(t"<pre>{_lines(advice.code)}</pre>") if advice.code else ""
    return html(t"<h2>{advice.heading} <small>{advice.text}</small></h2>{prose}{code}")


def _sizes(digest: Digest) -> list[Html]:
    facts = [html(t"<dt>{label}</dt><dd><code>{text}</code></dd>") for label, text in digest.facts]
    drawn = figures(picture) if (picture := digest.picture()) else []
    return [html(t"<h2>Sizes</h2><dl>{facts}</dl>{drawn}")] if facts or drawn else []


def _chain(chain: Chain) -> Html:
    rows = [
        html(t"""<tr><td><code>{link.source}</code></td><td><code class="shape">{link.shape}</code></td>
<td><code>{link.formula}</code></td><td class="faint">{place_text(link.origin or "")}</td></tr>""")
        for link in chain.links
    ]
    skipped = html(t'<tr><td colspan="4" class="faint">{counted(chain.skipped, "more step")}</td></tr>')
    rows[1:1] = [skipped] * bool(chain.skipped)
    return html(t"""<table><caption>{chain.operand}</caption>
<tr><th>Step</th><th>Shape here</th><th>At any size</th><th>Place</th></tr>{rows}</table>""")
