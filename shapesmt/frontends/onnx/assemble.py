"""From a model to its Constraints."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import onnx_ir as ir

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.dsl import options
from shapesmt.frontends.dsl.interpreter import Interpreter
from shapesmt.frontends.onnx.claims import Claims
from shapesmt.frontends.onnx.graph import Evaluator, Scope, UndefinedValue
from shapesmt.frontends.onnx.inputs import Inputs, fed_inputs
from shapesmt.frontends.onnx.loading import Loaded, Source, read_model
from shapesmt.frontends.onnx.places import Places
from shapesmt.frontends.onnx.recorder import Recorder
from shapesmt.frontends.onnx.schemas import imported_opsets
from shapesmt.frontends.onnx.values import Maybe, Tensor, Value
from shapesmt.smt import Deadline, OutOfTime
from shapesmt.spec.constraints import Cases, Constraints, DimDeclaration, Requirement
from shapesmt.spec.lineage import NamedStep
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Int

_OLDEST_OPSET = 7


class Followed(NamedTuple):
    """A model, with what a replay needs to know of its Constraints."""

    loaded: Loaded
    constraints: Constraints
    inputs: dict[str, Value]
    # The requirements of the nodes come first, and there are so many.
    node_requirements: int
    # Each claim of the file's, and the value that it is about.
    claims: dict[Requirement, str]
    # The sizes that the inputs name, by the file's own spelling.
    sizes: dict[str, Int]


def read_onnx(
    source: Source, dims: Mapping[str, options.DimRange], assumptions: Iterable[str], deadline: Deadline
) -> Followed:
    with deadline.paused():
        loaded = read_model(source)
    overrides = options.dim_overrides(dims, deadline)
    try:
        try:
            followed = _follow(loaded, overrides, deadline)
        except UndefinedValue as error:
            # onnxruntime takes the nodes in any order.
            followed = _follow(loaded._replace(model=_sorted(loaded, error)), overrides, deadline)
    except SpecError as error:
        raise error.at(Origin(loaded.file)) from None
    constraints = followed.constraints
    options.override_dims(constraints, {n: dim for n, dim in overrides.items() if n not in followed.sizes})
    if assumptions := list(assumptions):
        options.add_assumptions(Interpreter(constraints, {}, deadline), assumptions)
    return followed


def followed_again(followed: Followed, dims: Mapping[str, DimDeclaration], deadline: Deadline) -> Followed:
    """With other ranges, and without the assumptions that the caller gave."""
    return _follow(followed.loaded, dims, deadline)


def _sorted(loaded: Loaded, error: UndefinedValue) -> ir.Model:
    model = loaded.model
    if model is loaded.source:  # the caller's own; `clone` refuses nodes that are out of order
        model = ir.from_proto(loaded.proto())
        for name, value in model.graph.initializers.items():
            value.const_value = loaded.model.graph.initializers[name].const_value
    try:
        for graph in (model.graph, *(function.graph for function in model.functions.values())):
            graph.sort()
    except ValueError:
        raise error from None
    return model


def _follow(loaded: Loaded, overrides: Mapping[str, DimDeclaration], deadline: Deadline) -> Followed:
    model, constraints = loaded.model, Constraints(loaded.file, "onnx")
    opsets = imported_opsets(model.opset_imports)
    builder, places = Recorder(constraints, deadline), Places(loaded.file, loaded.text)
    evaluator, inputs = Evaluator(model, places, builder), Inputs(model.graph, builder, overrides)
    fed = fed_inputs(model.graph)
    claims = Claims(builder, places, inputs.sizes, model.graph)
    with builder.at(Origin(loaded.file), ""):
        if opsets.get("", _OLDEST_OPSET) < _OLDEST_OPSET:
            builder.gap(True, f"ops before opset {_OLDEST_OPSET} are not followed; convert the model", "all")
        evaluator.values |= {value: evaluator.keyed(inputs.declare(value)) for value in fed}
        try:
            evaluator.run(model.graph, Scope(opsets))
        except OutOfTime as error:
            builder.node = ""
            builder.gap(True, f"{error} before the whole graph was followed")
        node_requirements = len(constraints.requirements)
        try:
            with deadline.extended(1):
                claims.record()
        except OutOfTime as error:
            builder.node = ""
            builder.gap(True, f"{error} before all of the stored shapes were checked")
    _name_tensors(constraints, evaluator.values, model.graph)
    constraints.lineage.graph = partial(_steps, model.graph, places)
    given = {value.name or "": evaluator.values[value] for value in fed}
    constraints.inputs = {name: constraints.tensors[name] for name in given if name in constraints.tensors}
    _describe_supply(constraints, given, builder)
    return Followed(loaded, constraints, given, node_requirements, claims.values, inputs.sizes)


def _steps(graph: ir.Graph, places: Places) -> Iterator[NamedStep]:
    for node in graph:
        sources, results = ([x.name for x in xs if x and x.name] for xs in (node.inputs, node.outputs))
        yield NamedStep(node.op_type, sources, results, places.origin(node))


def _describe_supply(constraints: Constraints, given: Mapping[str, Value], builder: Recorder) -> None:
    for name, x in given.items():
        if name in constraints.inputs and x in builder.twins:
            # Lookups have noted their ranges on the twin.
            constraints.inputs[name] = Cases(((True, builder.twins[x]),))
        elif name not in constraints.inputs and not isinstance(x, Maybe):
            constraints.supply.others.append(name)


def _name_tensors(constraints: Constraints, values: Mapping[ir.Value | None, Value], graph: ir.Graph) -> None:
    tensors = constraints.tensors
    for value in (*fed_inputs(graph), *(value for node in graph for value in node.outputs), *graph.outputs):
        if not (name := value.name):
            continue
        x = values.get(value)
        if type(x) is Tensor and x.source != "input":
            assert x.key is not None
            tensors[name] = x.key
        elif type(x) is Tensor:
            tensors[name] = Cases(((True, TensorType(x.shape, x.dtype, values=None)),))
        elif x is None or type(x) is Cases:
            arms = tuple(
                (path, TensorType(y.shape, y.dtype)) for path, y in (x.arms if x else ()) if type(y) is Tensor
            )
            if arms or x is None or not x.arms:
                tensors[name] = Cases(arms, x is None or x.is_partial)
