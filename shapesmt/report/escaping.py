"""Keeping users' text as text, in each language that a report is written in."""

import json
import re
from string.templatelib import Template

from shapesmt.errors import printable

_MARKDOWN = re.compile(r"[\\`*\[\]<>&|~#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= |$)")
# GitHub makes mentions, links, emoji and formulas of these even when they are escaped, but not within code.
_ACTIVE = re.compile(r"[@$]|#\d|://|www\.|:[\w+-]+:|GH-\d", re.IGNORECASE)


def inert(line: str) -> str:
    """A line for a CI log. GitHub's runner obeys one that starts with `::`, or has `##[` anywhere."""
    return re.sub(r"^(\s*)::", r"\1\\::", line).replace("##[", "##\\[")


def json_text(data: object, indent: int | None = None) -> str:
    """JSON that is `inert` too, and reads back the same."""
    return json.dumps(data, indent=indent).replace("##[", "##\\u005b")


def markdown_text(text: str) -> str:
    """For a paragraph, a heading or a table's cell."""
    return " ".join(
        markdown_code(word) if _ACTIVE.search(word) and "|" not in word else _markdown_word(word)
        for word in printable(text).split(" ")
    )


def prose_and_code(message: str) -> list[str]:
    """A message quotes code in single backticks. That is every second part."""
    return re.split(r"(?<!`)`([^`]+)`(?!`)", message)


def markdown_message(message: str) -> str:
    parts = prose_and_code(message)
    # Two spans of code that touch are not read as two, and markdown_text makes spans of its own.
    if any(map(_ACTIVE.search, parts[::2])):
        return markdown_text(message)
    return "".join(markdown_code(part) if i % 2 else markdown_text(part) for i, part in enumerate(parts))


def _markdown_word(word: str) -> str:
    if _ACTIVE.search(word):  # a `|` is spelled differently in a table's code, so it is left outside
        return "\\|".join(map(markdown_text, word.split("|")))
    return _MARKDOWN.sub(r"\\\g<0>", word)


def markdown_code(text: str, *, in_table: bool = False) -> str:
    text = printable(text).replace("##[", "##\\[")
    fence, pad = _fence(text, 1), " " * (not text or text[0] in "` " or text[-1] in "` ")
    return fence + pad + (text.replace("|", "\\|") if in_table else text) + pad + fence


def markdown_listing(lines: list[str], language: str = "") -> str:
    text = "\n".join(inert(printable(line)) for line in lines)
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def github_command(name: str, lines: list[str], **properties: object) -> str:
    """A workflow command of GitHub Actions, such as `::error file=a.py::text`. None is left out."""
    stated = ",".join(
        f"{key}={_github_data(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
        if value is not None
    )
    return f"::{name}{' ' * bool(stated)}{stated}::{'%0A'.join(map(_github_data, lines))}"


def _github_data(text: str) -> str:
    return printable(text).replace("%", "%25").replace("##[", "##\\[")


def sarif_text(text: str) -> str:
    """In a message, SARIF reads `{0}` as a placeholder and `[words](target)` as a link."""
    return printable(text).replace("](", "] (").replace("{", "{{").replace("}", "}}")


class Html(str):
    """Markup, as opposed to text."""


def html(template: Template) -> Html:
    """Escapes each value that is not Html. The items of a list are joined."""
    return Html("".join(part if isinstance(part, str) else _markup(part.value) for part in template))


def _markup(value: object) -> str:
    from html import escape

    if isinstance(value, list):
        return "".join(map(_markup, value))
    return value if isinstance(value, Html) else escape(printable(str(value)))
