"""Reading a model, without its weights."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError
from onnx_ir.external_data import _all_tensors

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.onnx.stand_ins import readable
from shapesmt.frontends.text import check_size, clean, excerpt, read_text

type Source = str | os.PathLike[str] | onnx.ModelProto | ir.Model

# Its warnings on a malformed graph would only repeat our error.
logging.getLogger("onnx_ir").addHandler(logging.NullHandler())

# Protobuf's own limit.
_MAX_BYTES = 2**31
_MAX_TEXT_BYTES = 256 << 20
_PARSE_ERROR = re.compile(r"line: (\d+) column: (\d+)\)\]\n(?:Error context:.*\n)?((?s:.*))")


class Loaded(NamedTuple):
    model: ir.Model
    file: str
    source: Source
    # The text of a .onnxtxt file.
    text: str = ""

    def proto(self) -> onnx.ModelProto:
        """A copy of the model as it was given, which the caller may change."""
        if isinstance(self.source, ir.Model):
            return ir.serde.serialize_model(self.source)
        if isinstance(self.source, onnx.ModelProto):
            copy = onnx.ModelProto()
            copy.CopyFrom(self.source)
            return copy
        return read_proto(self.file)[0]


def read_model(source: Source) -> Loaded:
    if isinstance(source, ir.Model):
        return Loaded(source, "<model>", source)
    if isinstance(source, onnx.ModelProto):
        return Loaded(_deserialized(source, "<model>"), "<model>", source)
    if not isinstance(source, str | os.PathLike):
        raise SpecError(f"expected a path, a ModelProto or an onnx_ir.Model, not {type(source).__name__}")
    file = os.fspath(source)
    proto, text = read_proto(file)
    model = _deserialized(proto, file)
    for graph in _outer_graphs(model):
        ir.external_data.set_base_dir(graph, Path(file).absolute().parent)
    return Loaded(model, file, source, text)


def _outer_graphs(model: ir.Model) -> list[ir.Graph]:
    return [model.graph, *(function.graph for function in model.functions.values())]


def stored_tensors(model: ir.Model) -> list[ir.TensorProtocol]:
    """The initializers and constants of every graph and function."""
    return [t for graph in _outer_graphs(model) for t in _all_tensors(graph, include_attributes=True)]


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def read_proto(file: str) -> tuple[onnx.ModelProto, str]:
    try:
        if file.lower().endswith(".onnxtxt"):
            with Path(file).open("rb") as stream:
                text = clean(read_text(stream, file, _MAX_TEXT_BYTES))
            return _parsed(text, file), text
        check_size(Path(file).stat().st_size, _MAX_BYTES, file)
        data = Path(file).read_bytes()
    except OSError as error:
        raise SpecError(f"the file cannot be read: {error.strerror}", Origin(file)) from None
    if data.startswith(b"version https://git-lfs"):
        raise SpecError("this is a Git LFS pointer, not the model; run `git lfs pull`", Origin(file))
    try:
        return onnx.load_model_from_string(data), ""
    except DecodeError:
        cause = "this is not an ONNX model, or it is cut short; a model in text form must be named .onnxtxt"
        raise SpecError(cause, Origin(file)) from None


def _parsed(text: str, file: str) -> onnx.ModelProto:
    try:
        return onnx.parser.parse_model(text)
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        said = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        found = _PARSE_ERROR.search(said)
        if found is None:
            raise SpecError(f"this is not ONNX's text form: {excerpt(said)}", Origin(file)) from None
        line, lines = int(found[1]), text.split("\n")
        origin = Origin(file, line, int(found[2]), lines[min(line, len(lines)) - 1], 1)
        odd = [c for c in origin.source.partition("#")[0] if not (c.isascii() or c.isalnum())]
        cause = f"it has the character U+{ord(odd[0]):04X}" if odd else excerpt(found[3].strip())
        raise SpecError(f"this is not ONNX's text form: {cause}", origin) from None


def _deserialized(proto: onnx.ModelProto, file: str) -> ir.Model:
    if not proto.HasField("graph"):
        raise SpecError("this is not an ONNX model: it has no graph", Origin(file))
    try:
        _check_names([proto.graph, *proto.functions])
        model = ir.serde.deserialize_model(proto := readable(proto))
        # onnx_ir gives an input that is also an output the type which is stored for the output.
        for declared, value in zip(proto.graph.input, model.graph.inputs, strict=True):
            if value.is_graph_output():
                ir.serde.deserialize_value_info_proto(declared, value)
        return model
    except SpecError as error:
        raise error.at(Origin(file)) from None
    except (ir.serde.SerdeError, ValueError, IndexError, TypeError) as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise SpecError(f"the model is malformed: {excerpt(str(cause))}", Origin(file)) from None


def _check_names(bodies: list[onnx.GraphProto | onnx.FunctionProto]) -> None:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    for body in bodies:
        names: list[object] = [body.name]
        if isinstance(body, onnx.GraphProto):
            names += [value.name for value in (*body.input, *body.output, *body.initializer)]
        else:
            names += [body.domain, *body.input, *body.output, *body.attribute]
        for node in body.node:
            names += [node.name, node.op_type, node.domain, node.doc_string, *node.input, *node.output]
            for attribute in node.attribute:
                names += attribute.name, attribute.ref_attr_name
                if attribute.HasField("g"):
                    bodies.append(attribute.g)
        if bytes in map(type, names):
            raise SpecError("the model is damaged: a name in it is not UTF-8")
