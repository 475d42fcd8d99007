"""onnx_ir reads neither map types nor sparse tensors. So others stand in for them."""

from math import prod

import numpy as np
import onnx

from shapesmt.frontends.onnx.element_types import name_of

# An opaque type of this domain is named after the type that it stands for.
SPELLED = "shapesmt.spelled"
_MAX_DENSE = 1 << 20


def readable(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model itself if its graph has neither, and otherwise a copy."""
    if not (model.graph.sparse_initializer or _maps(model.graph) or _sparse_constants(model.graph)):
        return model
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.graph.initializer.extend(map(_dense, copy.graph.sparse_initializer))
    del copy.graph.sparse_initializer[:]
    for value, spelled in _maps(copy.graph):
        value.type.CopyFrom(onnx.TypeProto(opaque_type={"domain": SPELLED, "name": spelled}))
    for attribute in _sparse_constants(copy.graph):
        attribute.CopyFrom(onnx.helper.make_attribute("value", _dense(attribute.sparse_tensor)))
    return copy


def _dense(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    """A large one gets its type and no data."""
    name, shape = sparse.values.name, tuple(sparse.dims)
    if not 0 < prod(shape) <= _MAX_DENSE:
        return onnx.TensorProto(name=name, data_type=sparse.values.data_type, dims=shape)
    values, places = map(onnx.numpy_helper.to_array, (sparse.values, sparse.indices))
    array = np.full(shape, "" if values.dtype == object else 0, values.dtype)
    np.put(array, np.ravel_multi_index(tuple(places.T), shape) if places.ndim == 2 else places, values)
    return onnx.numpy_helper.from_array(array, name)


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
