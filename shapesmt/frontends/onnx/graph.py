"""Following a graph node by node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnx_ir as ir

from shapesmt.errors import LimitError, SpecError, did_you_mean
from shapesmt.frontends.onnx import ops  # noqa: F401
from shapesmt.frontends.onnx.bodies import Bodies
from shapesmt.frontends.onnx.constants import Constants
from shapesmt.frontends.onnx.extensions import apply_extension
from shapesmt.frontends.onnx.places import Places, label_of, text_of
from shapesmt.frontends.onnx.recorder import Recorder
from shapesmt.frontends.onnx.registry import OPS
from shapesmt.frontends.onnx.schemas import STANDARD_DOMAINS, Signature, imported_opsets, signature_of
from shapesmt.frontends.onnx.types import Types
from shapesmt.frontends.onnx.values import Plain, Tensor, Value, like
from shapesmt.frontends.text import excerpt
from shapesmt.spec.constraints import Cases
from shapesmt.spec.tracing import fail, unknown

_MAX_DEPTH = 32
_PLAIN_ATTRIBUTES = (int, tuple, float, str)


class UndefinedValue(SpecError):
    """A node reads a value that no node before it gives."""


@dataclass(frozen=True, eq=False)
class _Boxed:
    """An attribute that cannot be hashed, such as a type."""

    value: Any


@dataclass(frozen=True)
class Scope:
    opsets: Mapping[str, int]
    # Inside a function: its attributes, and the labels of the calls that lead to it.
    attributes: Mapping[str, Any] | None = None
    prefix: str = ""
    # The body of a standard op has no places of its own.
    is_hidden: bool = False


@dataclass(frozen=True, eq=False)
class Subgraph:
    """A graph attribute, as a function from its inputs to its outputs."""

    evaluator: Evaluator
    graph: ir.Graph
    scope: Scope

    def __call__(self, *inputs: Plain) -> list[Value]:
        if len(inputs) != len(self.graph.inputs):
            raise SpecError(f"its graph takes {len(self.graph.inputs)} inputs, but is given {len(inputs)}")
        return self.evaluator.call(self.graph, inputs, self.scope)


class Evaluator:
    """A rule runs once for each set of operand types. Later nodes of the kind only get its results."""

    def __init__(self, model: ir.Model, places: Places, recorder: Recorder) -> None:
        self._places, self._recorder = places, recorder
        self._functions, self._bodies, self._constants = model.functions, Bodies(), Constants()
        self._types = Types()
        self.keyed = self._types.keyed
        self._depth = 0
        self.values: dict[ir.Value | None, Any] = {None: None}

    def call(self, graph: ir.Graph, inputs: Sequence[Value | None], scope: Scope) -> list[Value]:
        """Follows a graph inside a node, and leaves the recorder at that node."""
        builder = self._recorder
        if self._depth >= _MAX_DEPTH:
            raise LimitError(
                f"graphs and functions are nested more than {_MAX_DEPTH} deep, or call themselves"
            )
        node, self._depth = builder.node, self._depth + 1
        try:
            with builder.at(builder.origin, builder.text, builder.op, builder.operands):
                given = [*map(self.keyed, inputs), *[None] * (len(graph.inputs) - len(inputs))]
                self.values.update(zip(graph.inputs, given, strict=True))
                return self.run(graph, scope)
        finally:
            builder.node, self._depth = node, self._depth - 1

    def run(self, graph: ir.Graph, scope: Scope) -> list[Value]:
        values, builder, constant = self.values, self._recorder, self._constants.of
        results = builder.results.setdefault((builder.path, scope.opsets.get("")), {})
        for value in graph.initializers.values():
            if value.const_value is None:
                raise SpecError(f"the initializer `{excerpt(value.name or '')}` has no tensor")
            values[value] = self.keyed(constant(value.const_value))
        for node in graph:
            op_type, outputs = node.op_type, node.outputs
            attributes: dict[str, Any] = {}
            for name, attribute in node.attributes.data.items():
                if (
                    type(given := attribute.value) in _PLAIN_ATTRIBUTES
                    or (given := self._attribute(attribute, scope)) is not None
                ):
                    attributes[name] = given
            try:
                inputs = [values[value] for value in node.inputs]
            except KeyError as error:
                raise self._undefined(error.args[0], node) from None
            try:
                key = (
                    op_type,
                    node.domain,
                    node.overload,
                    len(outputs),
                    *attributes.items(),
                    *[x and x.key for x in inputs],
                )
            except AttributeError:  # an input depends on the path
                key = None
            if (known := results.get(key)) is not None:
                for value, x in zip(outputs, known, strict=True):
                    values[value] = x if x.items is not None else x.again(inputs)
                continue
            looks = builder.looks
            found, is_new = self._step(node, inputs, attributes, scope)
            values.update(zip(outputs, found, strict=True))
            if key and is_new and builder.looks == looks:
                results[key] = found
            builder.settle()
        if scope.attributes is None:
            builder.visits.append((builder.path, graph, self._own(graph) if self._depth else values))
        try:
            return [values[value] for value in graph.outputs]
        except KeyError as error:
            raise self._undefined(error.args[0], None) from None

    def _own(self, graph: ir.Graph) -> dict[ir.Value, Any]:
        return {value: self.values[value] for node in graph for value in node.outputs}

    def _undefined(self, value: ir.Value, reader: ir.Node | None) -> UndefinedValue:
        cause = f"`{excerpt(value.name or '')}` is used, but no input, initializer or earlier node gives it"
        return UndefinedValue(cause, None if reader is None else self._places.origin(reader))

    def _attribute(self, attribute: ir.Attr, scope: Scope) -> Any:
        if attribute.ref_attr_name is not None:
            return (scope.attributes or {}).get(attribute.ref_attr_name)
        if attribute.type is ir.AttributeType.TENSOR:
            return self.keyed(self._constants.of(attribute.value))
        if attribute.type is ir.AttributeType.GRAPH:
            return Subgraph(self, attribute.value, scope)
        return (
            attribute.value
            if isinstance(attribute.value, (*_PLAIN_ATTRIBUTES, bytes))
            else _Boxed(attribute.value)
        )

    def _step(
        self, node: ir.Node, inputs: list[Value | None], attributes: dict[str, Any], scope: Scope
    ) -> tuple[list[Any], bool]:
        """The node's outputs, and whether they would serve for another node of the kind."""
        builder, count = self._recorder, len(node.outputs)
        if not scope.is_hidden:
            origin = self._places.origin(node)
            if origin.line or not scope.prefix or not builder.origin.line:
                builder.origin = origin
            builder.text, builder.node = text_of(node), scope.prefix + excerpt(label_of(node))
        builder.op, is_new = excerpt(node.op_type), True

        def run() -> list[Any]:
            nonlocal is_new
            given = [builder.pick(x) if type(x) is Cases else x for x in inputs]
            if not scope.is_hidden:
                builder.operands = [
                    (excerpt(value.name or ""), x.key.arms[0][1])
                    for value, x in zip(node.inputs, given, strict=True)
                    if value and type(x) is Tensor and x.key
                ]
            result = self._apply(node, given, attributes, scope)
            found = list(result[:count]) if isinstance(result, tuple | list) else [result]
            if len(found) < count:
                raise SpecError(f"{node.op_type} gives {len(found)} outputs here, not {count}")
            for x in found:
                if type(x) is Tensor and x.key is None and not x.inputs:
                    self.keyed(x).inputs, x.op = given, node.op_type
                elif type(self.keyed(x)) is not Tensor or x.items is None:
                    is_new = False
            return found

        try:
            cases = builder.explore(run)
        except SpecError as error:
            if error.origin is None and not builder.origin.line:
                error.cause = f"in node `{builder.node}`, {error.cause}"
            raise error.at(builder.origin) from None
        arms = cases.arms
        if len(arms) == 1 and arms[0][0] is True and is_new and not cases.is_partial:
            return arms[0][1], True
        return [
            self._types.joined([(path, xs[i]) for path, xs in arms], cases.is_partial) for i in range(count)
        ], False

    def _apply(self, node: ir.Node, inputs: list[Any], attributes: dict[str, Any], scope: Scope) -> Any:
        op_type, domain = node.op_type, "" if node.domain in STANDARD_DOMAINS else node.domain
        if self._functions and (function := self._functions.get(node.op_identifier())) is not None:
            return self._call_function(function, inputs, attributes, scope, is_hidden=scope.is_hidden)
        version = scope.opsets.get(domain)
        if version is None:
            raise SpecError(f"the model imports no opset for the domain `{excerpt(domain)}`")
        signature = signature_of(op_type, version, domain)
        if signature is None and (rule := OPS.get(f"{domain or 'onnxruntime'}.{op_type}")):
            return apply_extension(rule, inputs, attributes, len(node.outputs))
        if signature is None and not domain and version <= self._bodies.newest_opset:
            hint = did_you_mean(op_type, OPS.keys() - {op_type})
            raise SpecError(f"opset {version} has no op `{excerpt(op_type)}`{hint}")
        if signature is None or (not domain and version > self._bodies.newest_opset):
            unknown(excerpt(f"there is no rule for {domain or f'opset {version}'}'s op {op_type}"))
        _check(signature, node, inputs, attributes)
        rule = OPS.get(f"{domain}.{op_type}" if domain else op_type)
        if rule is None:
            body = self._bodies.of(node, version, inputs, attributes)
            with self._recorder.within(f"inside {op_type}"):
                results = self._call_function(body, inputs, attributes, scope, is_hidden=True)
            # Floats without their past can stand for the results of every such node.
            return [
                like(x) if isinstance(x, Tensor) and x.items is None and "float" in x.dtype else x
                for x in results
            ]
        given = {**attributes, "outputs": len(node.outputs), "version": signature.since}
        return rule.function(*inputs, **{name: given[name] for name in rule.keywords if name in given})

    def _call_function(
        self,
        function: ir.Function,
        inputs: list[Any],
        attributes: dict[str, Any],
        scope: Scope,
        *,
        is_hidden: bool,
    ) -> list[Value]:
        if len(inputs) > len(function.inputs):
            raise SpecError(f"{function.name} takes {len(function.inputs)} inputs, not {len(inputs)}")
        inner = replace(
            scope,
            opsets={**scope.opsets, **imported_opsets(function.opset_imports)},
            prefix=f"{self._recorder.node}/",
            is_hidden=is_hidden,
        )
        defaults = {
            name: self._attribute(a, inner) for name, a in function.attributes.items() if a.value is not None
        }
        return self.call(function.graph, inputs, replace(inner, attributes=defaults | attributes))


def _check(signature: Signature, node: ir.Node, inputs: list[Any], attributes: dict[str, Any]) -> None:
    if problem := signature.malformed(inputs, len(node.outputs), attributes):
        raise SpecError(problem)
    for name, attribute in node.attributes.data.items():
        if (
            signature.attributes.get(name, attribute.type if name.startswith("__") else None)
            != attribute.type
        ):
            has = "is of another type" if name in signature.attributes else f"is not one of {node.op_type}'s"
            if attribute.ref_attr_name is None or name not in signature.attributes:
                raise SpecError(f"the attribute `{excerpt(name)}` {has}")
    if problem := signature.mistyped([x and x.type_name for x in inputs]):
        fail("{}", problem)
