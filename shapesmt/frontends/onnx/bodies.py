"""The function bodies by which ONNX defines some of its ops."""

from collections.abc import Sequence
from typing import Any

import onnx
import onnx_ir as ir

from shapesmt.frontends.onnx.element_types import CODES
from shapesmt.frontends.onnx.schemas import schema_of
from shapesmt.frontends.onnx.values import Plain, Tensor, TensorSequence
from shapesmt.spec.tracing import fail, unknown


class Bodies:
    def __init__(self) -> None:
        self.newest_opset = onnx.defs.onnx_opset_version()
        self._known: dict[object, ir.Function] = {}

    def of(
        self, node: ir.Node, version: int, inputs: Sequence[Plain | None], attributes: dict[str, Any]
    ) -> ir.Function:
        types = [_type_proto(x).SerializeToString() for x in inputs]
        used = tuple(bool(value.name) for value in node.outputs)
        key = node.op_identifier(), version, used, *types, *attributes.items()
        if key not in self._known:
            self._known[key] = _body(node, version, types, attributes)
        return self._known[key]


def _type_proto(x: Plain | None) -> onnx.TypeProto:
    if isinstance(x, Tensor):
        sizes = [size if isinstance(size, int) else None for size in x.shape]
        return onnx.helper.make_tensor_type_proto(CODES[x.dtype], sizes)
    if isinstance(x, TensorSequence):
        return onnx.helper.make_sequence_type_proto(onnx.helper.make_tensor_type_proto(CODES[x.dtype], None))
    return onnx.TypeProto()


def _body(node: ir.Node, version: int, types: list[bytes], attributes: dict[str, Any]) -> ir.Function:
    schema: Any = schema_of(node.op_type, version, node.domain)
    fitting = [v for v in schema.context_dependent_function_opset_versions if v <= version]
    if fitting:
        proto = ir.serde.serialize_node(node)
        for attribute in [a for a in proto.attribute if a.ref_attr_name]:
            proto.attribute.remove(attribute)
            if attribute.name in attributes:
                value = attributes[attribute.name]
                proto.attribute.append(
                    onnx.helper.make_attribute(attribute.name, value, attr_type=attribute.type)
                )
        try:
            data = schema.get_context_dependent_function_with_opset_version(
                max(fitting), proto.SerializeToString(), types
            )
        except onnx.shape_inference.InferenceError, RuntimeError, ValueError:
            data = b""
        if not data:
            fail("{op} is not defined for these attributes and inputs")
    elif fitting := [v for v in schema.function_opset_versions if v <= version]:
        data = schema.get_function_with_opset_version(max(fitting))
    else:
        unknown("there is no rule for {op}")
    body = onnx.FunctionProto.FromString(data)
    body.ClearField("attribute")
    # A body lists even the optional outputs that it does not compute.
    made = {name for each in body.node for name in each.output}
    while body.output[-1] not in made:
        body.output.pop()
    body.attribute_proto.extend(a.default_value for a in schema.attributes.values() if a.default_value.name)
    return ir.serde.deserialize_function(body)
