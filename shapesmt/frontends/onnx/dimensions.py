"""The names that a file gives to sizes: plain ones, and expressions such as `past + seq`."""

import re
from collections.abc import Mapping
from contextlib import suppress

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.logs.guards import size_of
from shapesmt.spec.constraints import is_reserved
from shapesmt.terms import Int, term_of, variable

_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?![\w.(])")
# Without one of these, a name such as `batch-size` or `height/width` is not taken for arithmetic.
_ARITHMETIC = re.compile(r"[+*%(]|(?<!\w)\d| [-/]+ ")
_HYPHENATED = re.compile(r"\w+(?:-\w+)+")
_NO_NAME = re.compile(r"|\?|-\d+|None|none|null")
_MAX_LENGTH = 1000


def is_nameless(text: str | None) -> bool:
    return text is None or bool(_NO_NAME.fullmatch(text.strip()))


def identifier_for(text: str) -> str:
    name = re.sub(r"\W+", "_", text[:100], flags=re.ASCII).strip("_") if not text.isidentifier() else text
    name = name if name.isidentifier() else f"dim_{name}"
    return f"{name}_" if is_reserved(name) else name


def names_in(text: str) -> list[str]:
    return list(dict.fromkeys(_NAME.findall(text)))


def expression(text: str, sizes: Mapping[str, Int]) -> Int | None:
    """Its value, if it is arithmetic on these names."""
    if len(text) <= _MAX_LENGTH and all(name in sizes for name in names_in(text)):
        with suppress(SpecError, RecursionError):
            return size_of(text.strip(), Origin("dim"), {name: sizes[name] for name in names_in(text)})
    return None


def is_expression(text: str, plain: set[str]) -> bool:
    """`plain` has the names that stand alone on some axis."""
    names = names_in(text)
    is_arithmetic = _ARITHMETIC.search(text) and not _HYPHENATED.fullmatch(text)  # `dim-0` is a name
    if text.isidentifier() or not (is_arithmetic or plain.intersection(names)):
        return False
    return expression(text, {name: term_of(variable(name)) for name in names}) is not None
