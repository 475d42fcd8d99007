"""Walking a graph for its facts. Each call of a function is walked anew, since it may have other dtypes."""

import onnx
import onnx_ir as ir

from shapesmt.errors import LimitError, Origin, SpecError
from shapesmt.frontends.onnx.deduction.control import CONTROL_RULES, Ends
from shapesmt.frontends.onnx.deduction.rules import RULES
from shapesmt.frontends.onnx.deduction.sites import Bound, Open, Problem, Scope, Site, Statement
from shapesmt.frontends.onnx.deduction.solver import Fact
from shapesmt.frontends.onnx.deduction.subjects import Subject, full_name_of, opsets_of
from shapesmt.frontends.onnx.deduction.templates import groups_of
from shapesmt.frontends.onnx.deduction.typesets import of_type, tensor
from shapesmt.frontends.onnx.places import label_of
from shapesmt.frontends.onnx.schemas import Signature, signature_of

MAX_NODES = 1_000_000
_NEWEST = {domain: last for domain, (_, last) in onnx.defs.C.schema_version_map().items()}


class Collector:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._sizes: dict[ir.Graph, int | None] = {}
        self._nodes_left = MAX_NODES
        self.problem = Problem()

    def collect(self) -> Ends:
        body, origin = self._subject.body, Origin(self._subject.places.file)
        function, graph = (body, body.graph) if isinstance(body, ir.Function) else (None, body)
        attributes = {} if function is None else {name: Open(name) for name in function.attributes}
        try:
            if self._subject.functions:
                self._check_size(self._size(graph))
            return self._graph(graph, Scope("", function, self._subject.opsets, {}, attributes))
        except RecursionError:
            raise LimitError("the functions and subgraphs are nested too deeply", origin) from None
        except SpecError as error:
            raise error.at(origin) from None

    def _size(self, graph: ir.Graph) -> int:
        """The number of nodes, with each call expanded."""
        if (size := self._sizes.get(graph)) is None:
            self._sizes[graph], size = None, 0
            for node in graph:
                size += 1 + sum(
                    self._size(attribute.value)
                    for attribute in node.attributes.values()
                    if isinstance(attribute.value, ir.Graph)
                )
                if (callee := self._subject.functions.get(node.op_identifier())) is not None:
                    if self._sizes.get(callee.graph, 0) is None:
                        cause = f"the function `{callee.name}` calls itself, which ONNX does not allow"
                        raise SpecError(cause, self._subject.places.origin(node))
                    size += self._size(callee.graph)
            self._sizes[graph] = size
        return size

    def _check_size(self, nodes: int) -> None:
        if nodes > self._nodes_left:
            cause = f"there are more than {MAX_NODES:,} nodes, counting each call of a function"
            raise LimitError(cause, Origin(self._subject.places.file))

    def _graph(self, graph: ir.Graph, scope: Scope, *, is_called: bool = False) -> Ends:
        # The count beforehand misses graphs that are passed to a function.
        self._check_size(len(graph))
        self._nodes_left -= len(graph)
        problem, variables = self.problem, scope.variables
        defined = [*graph.initializers.values()] + ([] if is_called else [*graph.inputs])
        for value in dict.fromkeys(defined):
            variables[value] = problem.variable(scope.path, value.name or "")
        for value in graph.initializers.values():
            if value.const_value is not None and (variable := variables[value]) is not None:
                problem.facts.append(
                    Fact(Statement("initializer"), [variable], tensor(value.const_value.dtype))
                )
        for node in graph:
            try:
                self._node(node, scope)
            except SpecError as error:
                if error.origin is None:
                    error.cause = f"node `{scope.path}{label_of(node)}`: {error.cause}"
                raise error.at(self._subject.places.origin(node)) from None
        ends = Ends(
            [variables[value] for value in graph.inputs], [self._use(v, scope) for v in graph.outputs]
        )
        if not is_called:
            # A caller can change no type that is written in a subgraph of a function.
            facts = problem.facts if scope.function is not None and scope.path else problem.claims
            for value in [*graph.inputs, *(value for node in graph for value in node.outputs)]:
                if value.type is not None and (variable := variables.get(value)) is not None:
                    facts.append(Fact(Statement("declared"), [variable], of_type(value.type)))
        return ends

    def _use(self, value: ir.Value | None, scope: Scope) -> int | None:
        if value is None:
            return None
        if value not in scope.variables:
            if value.producer() is None:
                raise SpecError(f"`{value.name}` is used, but nothing defines it")
            scope.variables[value] = self.problem.variable(scope.path, value.name or "")
        return scope.variables[value]

    def _node(self, node: ir.Node, scope: Scope) -> None:
        site = Site(self.problem, node, scope, [self._use(value, scope) for value in node.inputs], [])
        domain, op_type = node.domain, node.op_type
        version = scope.opsets.get(domain)
        signature = None if version is None else signature_of(op_type, version, domain)
        if signature is None and (callee := self._subject.functions.get(node.op_identifier())) is not None:
            return self._call(site, callee)
        site.outputs = [
            None if value.name == "" and not value.uses() else self._use(value, scope)
            for value in node.outputs
        ]
        given = {name: found for name in node.attributes if (found := site.attribute(name))}
        graphs = {
            name: self._subgraph(site, name, found)
            for name, found in given.items()
            if isinstance(found, Bound) and found.attribute.type == ir.AttributeType.GRAPH
        }
        if version is None and domain in _NEWEST:
            raise SpecError(f"no opset is imported for the domain `{domain or 'ai.onnx'}`")
        if version is None or signature is None:
            name, opset = full_name_of(*node.op_identifier()), f" at opset {version}" * (domain in _NEWEST)
            return site.unknown(f"{name} has no schema{opset}, and no function defines it")
        if version > _NEWEST.get(domain, version):
            return site.unknown(
                f"opset {version} is newer than the installed onnx, which ends at {_NEWEST[domain]}"
            )
        _check_form(site, signature, given)
        for name, found in given.items():
            if isinstance(found, Open) and signature.attributes.get(name) == ir.AttributeType.GRAPH:
                return site.unknown(f"the graph `{found.name}` is for the caller to give")
        self._apply(site, version, graphs)

    def _apply(self, site: Site, version: int, graphs: dict[str, Ends]) -> None:
        node, values, facts = site.node, site.inputs + site.outputs, self.problem.facts
        is_settled = True
        for positions, types in groups_of(
            node.op_type, version, node.domain, len(site.inputs), len(site.outputs)
        ):
            if variables := [variable for i in positions if (variable := values[i]) is not None]:
                facts.append(Fact(site, variables, types))
                if variables[0] not in site.inputs and types.bit_count() > 1:
                    is_settled = False
        key = node.domain, node.op_type
        if rule := RULES.get(key):
            rule(site)
        elif control := CONTROL_RULES.get(key):
            control(site, graphs)
        elif not is_settled or graphs:
            site.unknown(f"the schema of {node.op_type} does not say which dtype it gives")

    def _subgraph(self, site: Site, name: str, bound: Bound) -> Ends:
        scope = bound.scope._replace(path=f"{site.scope.path}{label_of(site.node)}/{name}/")
        if bound.scope is not site.scope:
            # A graph that is passed to a function may be used there twice, with different dtypes.
            scope = scope._replace(variables=dict(scope.variables))
        return self._graph(bound.attribute.as_graph(), scope)

    def _call(self, site: Site, callee: ir.Function) -> None:
        node, caller = site.node, site.scope
        for what, given, most in (
            ("inputs", node.inputs, callee.inputs),
            ("outputs", node.outputs, callee.outputs),
        ):
            if len(given) > len(most):
                raise SpecError(f"the function `{callee.name}` has {len(most)} {what}, not {len(given)}")
        attributes: dict[str, Bound | Open] = {}
        variables = {value: site.input(i) for i, value in enumerate(callee.inputs)}
        path = f"{caller.path}{label_of(node)}/"
        scope = Scope(path, callee, opsets_of(callee, caller.opsets), variables, attributes)
        attributes |= {name: Bound(a, scope) for name, a in callee.attributes.items() if a.value is not None}
        attributes |= {name: found for name in node.attributes if (found := site.attribute(name))}
        results = self._graph(callee.graph, scope, is_called=True).outputs
        site.outputs = [self._use(value, caller) if value.name != "" else None for value in node.outputs]
        for pair in zip(results, site.outputs, strict=False):
            site.tie(pair)


def _check_form(site: Site, signature: Signature, given: dict[str, Bound | Open]) -> None:
    if flaw := signature.malformed(site.inputs, len(site.outputs), given):
        raise SpecError(flaw)
    for name, found in given.items():
        if name not in signature.attributes:
            if not name.startswith("__"):  # ONNX leaves these to runtimes
                raise SpecError(f"{signature.name} has no attribute `{name}` at this opset")
        elif isinstance(found, Bound) and found.attribute.type != signature.attributes[name]:
            needed, actual = ir.AttributeType(signature.attributes[name]).name, found.attribute.type.name
            raise SpecError(f"the attribute `{name}` of {signature.name} must be {needed}, not {actual}")
