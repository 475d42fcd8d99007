"""Saving a copy of a model with the shapes that were inferred."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.onnx import dimensions
from shapesmt.frontends.onnx.assemble import Followed
from shapesmt.frontends.onnx.element_types import CODES
from shapesmt.frontends.onnx.loading import graphs_in, stored_tensors
from shapesmt.terms import show


def write_model(followed: Followed, tensors: Mapping[str, Mapping[str, Any]], file: str) -> None:
    """The weights that lie in external files stay there, and the copy refers to them."""
    loaded, target = followed.loaded, Path(file)
    proto = loaded.proto()
    external = [t for t in stored_tensors(loaded.model) if isinstance(t, ir.ExternalTensor)]
    inputs = {Path(t.base_dir, t.location) for t in external}
    if isinstance(loaded.source, str | os.PathLike):
        inputs.add(Path(loaded.file))
    if any(
        target.resolve() == path.resolve() or (target.exists() and path.exists() and target.samefile(path))
        for path in inputs
    ):
        raise SpecError("this file is a part of the input; write to another one", Origin(file))
    # A ModelProto does not say where its data is, so there the target's folder is taken for its home.
    if any(target.resolve() == (target.parent / t.location).resolve() for t in external):
        raise SpecError("the model's weights are in a file of this name; write to another one", Origin(file))
    for home in {Path(t.base_dir) for t in external if t.base_dir}:
        if target.parent.resolve() != home.resolve():
            raise SpecError(
                f"the model's weights are in files beside it, so write the copy to {home}", Origin(file)
            )
    _annotate(proto.graph, followed, tensors)
    is_text = file.lower().endswith(".onnxtxt")
    if is_text and external:
        raise SpecError("a model with external data must be written as .onnx", Origin(file))
    try:
        # Another name first, so that a failure leaves what was there.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".shapesmt-") as folder:
            draft = Path(folder, "model")
            draft.write_bytes(onnx.printer.to_text(proto).encode() if is_text else proto.SerializeToString())
            draft.replace(target)
    except OSError as error:
        raise SpecError(f"the file cannot be written: {error.strerror}", Origin(file)) from None


def _forget_shapes(main: onnx.GraphProto, names: set[str]) -> None:
    """Not those of the outputs of the main graph or of a loop's body, which need a rank."""
    for graph in graphs_in(main):
        arms = [a.g for node in graph.node if node.op_type == "If" for a in node.attribute]
        for info in (*graph.value_info, *(output for arm in arms for output in arm.output)):
            kind = info.type.sequence_type.elem_type if info.type.HasField("sequence_type") else info.type
            if info.name in names and kind.HasField("tensor_type"):
                kind.tensor_type.ClearField("shape")


def _annotate(graph: onnx.GraphProto, followed: Followed, tensors: Mapping[str, Mapping[str, Any]]) -> None:
    # A dim that has been renamed gets the file's spelling back, where it stands alone.
    spelling = {
        show(size): text for text, size in reversed(followed.sizes.items()) if not isinstance(size, int)
    }
    described = {info.name: info for info in (*graph.value_info, *graph.output)}
    for value in graph.input:
        axes = tensors.get(value.name, {}).get("shape") or ()
        for stored, axis in zip(value.type.tensor_type.shape.dim, axes, strict=False):
            if isinstance(axis, int):
                stored.dim_value = axis
            elif axis and dimensions.is_nameless(stored.dim_param):
                stored.dim_param = axis
        if value.name in described and value.name in followed.inputs:
            described[value.name].type.CopyFrom(value.type)
    doubted = set(followed.claims.values())
    _forget_shapes(graph, doubted)
    for name in (name for node in graph.node for name in node.output):
        entry = tensors.get(name)
        if entry is None or entry["shape"] is None or len(entry["dtypes"]) != 1:
            continue
        shape = [spelling.get(axis, axis) for axis in entry["shape"]]
        kind = onnx.helper.make_tensor_type_proto(CODES[entry["dtypes"][0]], shape)
        info = described.get(name) or graph.value_info.add(name=name)
        for old, new in zip(info.type.tensor_type.shape.dim, kind.tensor_type.shape.dim, strict=False):
            if old.dim_param and name not in doubted and not new.WhichOneof("value"):
                new.dim_param = old.dim_param
            if old.denotation:
                new.denotation = old.denotation
        info.type.tensor_type.CopyFrom(kind.tensor_type)
