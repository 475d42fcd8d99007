"""Gives a model's inputs one assignment of types after another, and asks both onnx and the report."""

import itertools
import math
import re
from functools import cache

import onnx
from onnx import helper

from shapesmt import deduce_dtypes
from shapesmt.frontends.onnx.element_types import CODES, name_of

DTYPES = list(CODES)
CONTAINERS = [
    kind.format(dtype) for kind in ("seq({})", "optional({})", "optional(seq({}))") for dtype in DTYPES
]
# Where no container is allowed, these stand for the rest.
SOME_CONTAINERS = ["seq(float32)", "seq(int64)", "optional(float32)", "optional(seq(float32))"]


@cache
def type_proto(name):
    kind, _, inner = name.removesuffix(")").partition("(")
    if kind == "seq":
        return helper.make_sequence_type_proto(type_proto(inner))
    if kind == "optional":
        return helper.make_optional_type_proto(type_proto(inner))
    if kind == "map":
        key, _, value = inner.partition(",")
        return helper.make_map_type_proto(CODES[key], type_proto(value))
    return helper.make_tensor_type_proto(CODES[name], None)


def type_name(proto):
    """None where onnx has inferred no type."""
    match proto.WhichOneof("value"):
        case "tensor_type" if proto.tensor_type.elem_type:
            return name_of(proto.tensor_type.elem_type)
        case "sequence_type":
            return (inner := type_name(proto.sequence_type.elem_type)) and f"seq({inner})"
        case "optional_type":
            return (inner := type_name(proto.optional_type.elem_type)) and f"optional({inner})"
        case "map_type":
            return f"map({name_of(proto.map_type.key_type)},{type_name(proto.map_type.value_type)})"


def without_types(model):
    """Keeps the shapes of the inputs, which some ops' inference needs."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    graphs = [model.graph]
    for graph in graphs:
        del graph.value_info[:]
        for value in [*graph.output, *(() if graph is graphs[0] else graph.input)]:
            value.ClearField("type")
        graphs += [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    return model


def calling(function, others=(), **attributes):
    """A model that is one call of the function."""
    outputs = [f"result_{i}" for i in range(len(function.output))]
    node = helper.make_node(function.name, function.input, outputs, domain=function.domain)
    node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
    inputs, outputs = ([onnx.ValueInfoProto(name=name) for name in names] for names in (node.input, outputs))
    opsets = {o.domain: o.version for o in function.opset_import} | {function.domain: 1}
    return helper.make_model(
        helper.make_graph([node], "call", inputs, outputs),
        opset_imports=[helper.make_opsetid(*item) for item in opsets.items()],
        functions=[function, *others],
    )


class Checker:
    def __init__(self, model, names):
        self._model = without_types(model)
        self._inputs = [value for value in self._model.graph.input if value.name in names]
        self._shapes = [
            onnx.TensorShapeProto(dim=v.type.tensor_type.shape.dim)
            if v.type.tensor_type.HasField("shape")
            else None
            for v in self._inputs
        ]

    def outputs(self, types):
        """The types of the outputs, or None if onnx refuses these inputs."""
        for value, shape, name in zip(self._inputs, self._shapes, types, strict=True):
            value.type.CopyFrom(type_proto(name))
            if shape is not None and name in CODES:
                value.type.tensor_type.shape.CopyFrom(shape)
        try:
            inferred = onnx.shape_inference.infer_shapes(self._model, check_type=True, strict_mode=True)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
            self.error = str(error)
            return None
        known = {value.name: type_name(value.type) for value in [*inferred.graph.value_info, *self._inputs]}
        return [type_name(value.type) or known.get(value.name) for value in inferred.graph.output]


def _part(same, name):
    if same == "content":
        return re.sub(r"^optional\((.*)\)$", r"\1", name)
    dtype = re.findall(r"\w+", name)[-1]
    return dtype if same == "dtype" else CODES[dtype].bitwidth


def allows(report, pairs):
    """Reads only what the report publishes. `pairs` holds a type variable and a type for each value."""
    chosen = {}
    for variable, name in pairs:
        if name not in report.variables[variable] or chosen.setdefault(variable, name) != name:
            return False
    return report.verdict != "conflict" and all(
        len({_part(same, chosen[v]) for v in variables if v in chosen}) <= 1
        for same, variables in report.relations
    )


def assignments(report, most):
    """All, if no more than `most`. Otherwise allowed ones, and each change of one value or variable."""
    variables = list(report.inputs.values())
    has_containers = any("(" in name for v in variables for name in report.variables[v] or ["("])
    allowed = sorted(
        {name for variable in variables for name in report.variables[variable] if "map(" in name}
    )
    types = DTYPES + (CONTAINERS if has_containers else SOME_CONTAINERS) + allowed[:8]
    if len(types) ** len(variables) <= most:
        return list(itertools.product(types, repeat=len(variables)))
    choices = {v: [name for name in types if name in report.variables[v]] for v in variables}
    stride = math.prod(map(len, choices.values())) // (20 * most) + 1
    picks = itertools.islice(
        itertools.product(*choices.values()), 0, 20 * most * min(stride, 50), min(stride, 50)
    )
    inside = [tuple(dict(zip(choices, pick, strict=True))[v] for v in variables) for pick in picks]
    inside = [each for each in inside if allows(report, zip(variables, each, strict=True))]
    found = inside[:: len(inside) // most + 1]
    groups = [[i] for i in range(len(variables))]
    groups += [[i for i, v in enumerate(variables) if v == variable] for variable in choices]
    for base in inside[:1] + inside[-1:] or [("float32",) * len(variables)]:
        for group, name in itertools.product(groups, types):
            found.append(tuple(name if i in group else old for i, old in enumerate(base)))
    return list(dict.fromkeys(found))


def compare(model, report=None, most=200):
    """How many assignments onnx took and refused, and each on which the report says otherwise."""
    report = report or deduce_dtypes(model)
    checker, counts, wrong = Checker(model, report.inputs), {"taken": 0, "refused": 0}, []
    for types in assignments(report, most):
        pairs = list(zip(report.inputs.values(), types, strict=True))
        outputs = checker.outputs(types)
        counts["refused" if outputs is None else "taken"] += 1
        if outputs is None:
            if allows(report, pairs):
                wrong.append(f"too loose at {types}: {checker.error[-200:].strip()}")
        elif not allows(report, pairs):
            wrong.append(f"too strict at {types}")
        else:
            for variable, name in zip(report.outputs.values(), outputs, strict=True):
                possible = [t for t in report.variables[variable] if allows(report, [*pairs, (variable, t)])]
                if name and possible != [name] and not (report.undecided and name in possible):
                    wrong.append(f"at {types}, onnx gives {name}, not {possible}")
    return counts, wrong
