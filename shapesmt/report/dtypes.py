"""Deduced dtypes as text and as plain data."""

import textwrap
from itertools import pairwise
from typing import Any

from shapesmt.frontends.onnx.deduction.deduce import Deduction
from shapesmt.frontends.onnx.deduction.reasons import Reason, listed
from shapesmt.frontends.onnx.deduction.typesets import named, text_of
from shapesmt.report.page import Page, place_text

_SCHEMA = 1
_WIDTH = 110
_HEADLINES = {
    "proved": "{} works with these dtypes",
    "unknown": "{} works with no other dtypes, but may not work with all of these",
    "refuted": "{} works with these dtypes, but not with those that it declares",
    "conflict": "{} works with no dtypes",
}
_RELATIONS = {
    "content": "are the same, apart from being optional",
    "dtype": "hold the same dtype",
    "width": "have dtypes of the same width",
}


class DtypeReport(Deduction):
    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": _SCHEMA,
            "file": self.file,
            "name": self.name,
            "verdict": self.verdict,
            **{section: dict(values) for section, values in self._sections().items()},
            "variables": {
                name: {
                    "dtypes": list(dtypes),
                    "narrowings": [_plain(r) | {"leaves": list(left)} for r, left in self.narrowings(name)],
                    "ties": [*map(_plain, self.ties(name))],
                }
                for name, dtypes in self.variables.items()
            },
            "relations": [{"same": same, "variables": list(names)} for same, names in self.relations],
            "conflict": [*map(_plain, self.conflict)],
            "undecided": [*map(_plain, self.undecided)],
        }

    def text(self, *, explain: bool = False, colour: bool = False) -> str:
        page = Page(colour=colour)
        is_asked = self.verdict == "conflict" and self.has_given_dtypes
        headline = "{} does not work with the given dtypes" if is_asked else _HEADLINES[self.verdict]
        headline = headline.format(f"`{self.name}`" if self.name else "the graph")
        page.labelled(self.verdict, headline, place=place_text(self.file))
        for section, values in self._sections().items():
            if values:
                page.gap()
                page.heading(section.capitalize())
                page.code([f"{name}: {variable}" for name, variable in values.items()])
        page.gap()
        if self.variables:
            page.heading("Where")
        for name, dtypes in self.variables.items():
            _wrapped(page, f"{name} = {text_of(named(dtypes))}", 4)
            if explain:
                self._explain(page, name)
        for same, names in self.relations:
            _wrapped(page, f"{', '.join(names[:-1])} and {names[-1]} {_RELATIONS[same]}", 4)
        if self.conflict:
            page.gap()
            page.heading("These cannot all hold, and without any one the rest can")
            for reason in self.conflict:
                _wrapped(page, f"{_place(reason)}{reason.message}", 4)
        if self.undecided:
            page.gap()
            page.heading("Not known")
        for message, nodes in _by_message(self.undecided).items():
            _wrapped(page, f"{message} ({listed(nodes)})", 4)
        return str(page)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<DtypeReport {self.verdict}: {self.name or self.file}>"

    def _sections(self) -> dict[str, dict[str, str]]:
        return {
            "inputs": self.inputs,
            "attributes": self.attributes,
            "outputs": self.outputs,
            "intermediates": self.intermediates,
        }

    def _explain(self, page: Page, name: str) -> None:
        steps = self.narrowings(name)
        for reason, _ in steps[:1]:
            _wrapped(page, f"{_place(reason)}{reason.message}", 8)
        for (_, before), (reason, after) in pairwise(steps):
            lost, left = text_of(named(before) & ~named(after)), text_of(named(after))
            change = f"rules out {lost}" if len(lost) <= len(left) else f"leaves {left}"
            _wrapped(page, f"{_place(reason)}{reason.op or reason.message} {change}", 8)
        if ties := self.ties(name):
            _wrapped(page, f"shared through {listed([f'{reason.node} ({reason.op})' for reason in ties])}", 8)


def _plain(reason: Reason) -> dict[str, Any]:
    place = {"file": reason.origin.file, "line": reason.origin.line or None}
    return {"node": reason.node, "op": reason.op, **place, "message": reason.message}


def _place(reason: Reason) -> str:
    if reason.node is None:
        return ""
    return f"node {reason.node}{f' ({place_text(reason.origin)})' if reason.origin.line else ''}: "


def _by_message(reasons: list[Reason]) -> dict[str, list[str]]:
    nodes: dict[str, list[str]] = {}
    for reason in reasons:
        nodes.setdefault(reason.message, []).append(_place(reason).removesuffix(": "))
    return nodes


def _wrapped(page: Page, text: str, indent: int) -> None:
    lines = textwrap.wrap(text, _WIDTH - indent - 2, break_long_words=False, break_on_hyphens=False)
    for number, line in enumerate(lines):
        page.line(" " * (indent + 2 * bool(number)) + line)
