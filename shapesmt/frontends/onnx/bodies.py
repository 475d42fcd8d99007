"""The function bodies by which ONNX defines some of its ops."""

from collections.abc import Sequence
from typing import Any

import onnx
import onnx_ir as ir

from shapesmt.frontends.onnx.element_types import CODES
from shapesmt.frontends.onnx.schemas import schema_of
from shapesmt.frontends.onnx.values import Plain, Tensor, TensorSequence
from shapesmt.frontends.text import excerpt
from shapesmt.spec.tracing import fail, may_fail_if, unknown


class Bodies:
    def __init__(self) -> None:
        self.newest_opset = onnx.defs.onnx_opset_version()
        self._known: dict[object, tuple[ir.Function, str | None]] = {}

    def of(
        self, node: ir.Node, version: int, inputs: Sequence[Plain | None], attributes: dict[str, Any]
    ) -> ir.Function:
        types = [_type_proto(x).SerializeToString() for x in inputs]
        used = tuple(bool(value.name) for value in node.outputs)
        key = node.op_identifier(), version, used, *types, *attributes.items()
        if key not in self._known:
            schema, proto = schema_of(node.op_type, version, node.domain), _resolved(node, attributes)
            self._known[key] = _body(schema, proto, version, types), _objection(schema, proto, types)
        body, objection = self._known[key]
        if objection:
            may_fail_if(True, f"ONNX's own check of {{op}} fails, and so may a runtime: {objection}")
        return body


def _type_proto(x: Plain | None) -> onnx.TypeProto:
    if isinstance(x, Tensor):
        sizes = [size if isinstance(size, int) else None for size in x.shape]
        return onnx.helper.make_tensor_type_proto(CODES[x.dtype], sizes)
    if isinstance(x, TensorSequence):
        return onnx.helper.make_sequence_type_proto(onnx.helper.make_tensor_type_proto(CODES[x.dtype], None))
    return onnx.TypeProto()


def _resolved(node: ir.Node, attributes: dict[str, Any]) -> onnx.NodeProto:
    """With values in the place of references to a function's attributes."""
    proto = ir.serde.serialize_node(node)
    for attribute in [a for a in proto.attribute if a.ref_attr_name]:
        proto.attribute.remove(attribute)
        if isinstance(value := attributes.get(attribute.name), int | float | str | tuple):
            proto.attribute.append(
                onnx.helper.make_attribute(attribute.name, value, attr_type=attribute.type)
            )
    return proto


def _objection(schema: Any, proto: onnx.NodeProto, types: list[bytes]) -> str | None:
    """A body often accepts more than its op does. A graph attribute would need its outer scope."""
    if any(attribute.HasField("g") for attribute in proto.attribute):
        return None
    named = {
        name: onnx.TypeProto.FromString(data) for name, data in zip(proto.input, types, strict=True) if name
    }
    try:
        onnx.shape_inference.infer_node_outputs(schema, proto, named)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        return excerpt(str(error).rpartition("Error] ")[2].strip())
    return None


def _body(schema: Any, proto: onnx.NodeProto, version: int, types: list[bytes]) -> ir.Function:
    fitting = [v for v in schema.context_dependent_function_opset_versions if v <= version]
    if fitting:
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
    # onnxruntime inlines a body at the model's own opset.
    for imported in body.opset_import:
        if imported.domain == schema.domain:
            imported.version = version
    body.ClearField("attribute")
    # A body lists even the optional outputs that it does not compute.
    made = {name for each in body.node for name in each.output}
    while body.output[-1] not in made:
        body.output.pop()
    body.attribute_proto.extend(a.default_value for a in schema.attributes.values() if a.default_value.name)
    return ir.serde.deserialize_function(body)
