"""The ways in which torch spells an input's axis."""

import re

from shapesmt.spec.constraints import is_reserved

_KEY = r"""\.?\[(?:\d+|'[^'\]]*'|"[^"\]]*")\]"""
_STEP = rf"(?:{_KEY}|\.(?!size\(|shape\[|stride\(|storage_offset\()\w+|\.<unknown location>)"
_AXIS = r"\.(?:size\(\)|shape)\[(?P<axis>\d+)\]"
# An axis of a tensor, or an integer input itself.
SOURCE = re.compile(
    rf"(?<![\w.])(?P<path>(?:(?<![\])])\*args\b|[A-Za-z_]\w*){_STEP}*){_AXIS}|(?<![\w.])(?P<whole>L{_STEP}+)(?![\w.\[(])"
)


def is_source(text: str) -> bool:
    return SOURCE.fullmatch(text) is not None


def usable(name: str) -> str:
    return f"{name}_" if is_reserved(name) else name


def default_name(source: str) -> str:
    """`<argument>_<axis>`, the name of a dim that the user did not name."""
    match = SOURCE.fullmatch(source)
    assert match is not None
    path = match["path"] or match["whole"]
    words = re.findall(r"\w+", path.replace("<unknown location>", ""))
    words = words[1:] if words[0] in ("L", "inputs") and len(words) > 1 else words
    if words[0] in ("args", "flat_args") and len(words) > 1:
        # Non-strict export wraps the call as (args, kwargs).
        wrapped = path.startswith("L[") and words[0] == "args" and len(words) > 2 and words[1] in "01"
        words = words[2:] if wrapped else words[1:]
    name = "_".join([*words, *filter(None, [match["axis"]])])
    return usable(name if name.isidentifier() else f"arg{name}")
