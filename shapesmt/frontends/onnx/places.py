"""Naming a node, and finding where it was written."""

import re
from functools import cached_property

import onnx_ir as ir

from shapesmt.errors import Origin
from shapesmt.frontends.archive.places import origin_of
from shapesmt.frontends.text import excerpt

_STACK_TRACE = "pkg.torch.onnx.stack_trace"
# The TorchScript exporter writes its frames into the doc string, innermost first.
_SCRIPTED_FRAME = re.compile(r"^(.+\.py)\((\d{1,9})\): ", re.MULTILINE)
_DEFINITION = re.compile(
    r'^[ \t]*(?:\[[^\]\n]*\]\s*)?"?([^\s",=<(#]+)"?[^=<(#\n]*=\s*([\w.]+)\s*[<(:]', re.MULTILINE
)


def label_of(node: ir.Node) -> str:
    """The node's name, or else that of its first output."""
    return node.name or next((value.name for value in node.outputs if value.name), node.op_type)


def text_of(node: ir.Node) -> str:
    """As in ONNX's text form, without the attributes."""
    outputs = ", ".join([value.name or "" for value in node.outputs])
    inputs = ", ".join([(value and value.name) or '""' for value in node.inputs])
    return excerpt(f"{outputs} = {node.op_type}({inputs})")


class Places:
    def __init__(self, file: str, text: str = "") -> None:
        """`text` is that of a model in text form."""
        self.file, self._text = file, text

    def origin(self, node: ir.Node) -> Origin:
        """The line that an exporter stored, or that of the text form, or else only the file and the node."""
        if (trace := node.metadata_props.get(_STACK_TRACE) or node.doc_string) and (
            stored := origin_of(trace) or _scripted_origin(trace)
        ):
            return stored
        if self._text and node.outputs and (found := self._lines.get((node.outputs[0].name, node.op_type))):
            return found
        return Origin(self.file, source=text_of(node))

    @cached_property
    def _lines(self) -> dict[tuple[str | None, str], Origin | None]:
        """ONNX's parser keeps no positions. A definition that two graphs share gets no line."""
        lines, found = self._text.split("\n"), dict[tuple[str | None, str], Origin | None]()
        number, position = 1, 0
        for match in _DEFINITION.finditer(self._text):
            number, position = number + self._text.count("\n", position, match.start()), match.start()
            key = match[1], match[2].rpartition(".")[2]
            found[key] = None if key in found else Origin(self.file, number, source=lines[number - 1])
        return found


def _scripted_origin(doc_string: str) -> Origin | None:
    frames = [frame for frame in _SCRIPTED_FRAME.findall(doc_string) if "-packages/torch/" not in frame[0]]
    return Origin(excerpt(frames[0][0]), int(frames[0][1])) if frames else None
