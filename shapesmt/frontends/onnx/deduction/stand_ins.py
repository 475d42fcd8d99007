"""onnx_ir reads neither map types nor sparse tensors. Only their types matter here, so others stand in."""

import onnx

from shapesmt.frontends.onnx.element_types import name_of

# An opaque type of this domain is named after the type that it stands for.
SPELLED = "shapesmt.spelled"


def readable(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model itself if its graph has neither, and otherwise a copy."""
    if not (model.graph.sparse_initializer or _maps(model.graph) or _sparse_constants(model.graph)):
        return model
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.graph.initializer.extend(sparse.values for sparse in copy.graph.sparse_initializer)
    del copy.graph.sparse_initializer[:]
    for value, spelled in _maps(copy.graph):
        value.type.CopyFrom(onnx.TypeProto(opaque_type={"domain": SPELLED, "name": spelled}))
    for attribute in _sparse_constants(copy.graph):
        attribute.CopyFrom(onnx.helper.make_attribute("value", attribute.sparse_tensor.values))
    return copy


def _maps(graph: onnx.GraphProto) -> list[tuple[onnx.ValueInfoProto, str]]:
    found = []
    for value in (*graph.input, *graph.output, *graph.value_info):
        is_sequence = value.type.HasField("sequence_type")
        inner = value.type.sequence_type.elem_type if is_sequence else value.type
        if inner.HasField("map_type"):
            held = inner.map_type.value_type.tensor_type.elem_type
            spelled = f"map({name_of(inner.map_type.key_type)},{name_of(held) if held else 'other'})"
            found.append((value, f"seq({spelled})" if is_sequence else spelled))
    return found


def _sparse_constants(graph: onnx.GraphProto) -> list[onnx.AttributeProto]:
    constants = [node for node in graph.node if node.op_type == "Constant"]
    return [
        attribute for node in constants for attribute in node.attribute if attribute.name == "sparse_value"
    ]
