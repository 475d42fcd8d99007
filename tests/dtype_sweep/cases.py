"""Models to compare on, none of them written here."""

import importlib
import pkgutil
import warnings

import onnx
from onnx import AttributeProto, helper

from .oracle import calling

_FILLERS = {
    AttributeProto.INT: 1,
    AttributeProto.INTS: [1],
    AttributeProto.FLOAT: 1.0,
    AttributeProto.FLOATS: [1.0],
    AttributeProto.STRING: "FLOAT",
    AttributeProto.STRINGS: ["a"],
    AttributeProto.TENSOR: helper.make_tensor("t", onnx.TensorProto.DOUBLE, [1], [1.0]),
}


def torch_lib_functions():
    """The scripted ones. The others are traced, and have no graph of their own."""
    import onnxscript
    from onnxscript.function_libs.torch_lib import ops

    modules = [
        importlib.import_module(f"{ops.__name__}.{m.name}") for m in pkgutil.iter_modules(ops.__path__)
    ]
    found = [value for module in modules for value in vars(module).values()]
    return {function.name: function for function in found if isinstance(function, onnxscript.OnnxFunction)}


def call_of(function):
    """Its required attributes get a value of their kind."""
    required = [
        attribute for attribute in function.function_ir.attributes.values() if attribute.value is None
    ]
    return calling(function.to_function_proto(), **{a.name: _FILLERS[a.type] for a in required})


def single_nodes(schemas):
    """Each op with its fewest and its most operands."""
    for schema in schemas:
        required = {name: a.type for name, a in schema.attributes.items() if a.required}
        if schema.deprecated or not all(int(kind) in _FILLERS for kind in required.values()):
            continue
        most = min(schema.max_input, len(schema.inputs) + 1), min(schema.max_output, len(schema.outputs) + 1)
        for counts in dict.fromkeys([(schema.min_input, max(schema.min_output, 1)), most]):
            names = [
                [f"{letter}{i}" for i in range(count)] for letter, count in zip("xy", counts, strict=True)
            ]
            attributes = {name: _FILLERS[int(kind)] for name, kind in required.items()}
            node = helper.make_node(schema.name, *names, domain=schema.domain, **attributes)
            ends = [[onnx.ValueInfoProto(name=name) for name in side] for side in names]
            opsets = [helper.make_opsetid(schema.domain, schema.since_version)]
            model = helper.make_model(helper.make_graph([node], schema.name, *ends), opset_imports=opsets)
            yield f"{schema.name}-{schema.since_version} with {counts[0]} inputs", model


def node_tests():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return [(case.name, case.model) for case in collect_testcases()]
