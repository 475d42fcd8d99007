"""Running a graph's nodes through the op rules. The shapes that torch stored on the nodes are not used."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

from shapesmt.errors import SpecError
from shapesmt.frontends.archive import control, scalars
from shapesmt.frontends.archive.places import module_of, origin_of
from shapesmt.frontends.archive.recorder import Recorder
from shapesmt.frontends.archive.schema import Graph, Node, Opaque, Ref, refs_in
from shapesmt.frontends.text import excerpt
from shapesmt.rules import calls
from shapesmt.rules.registry import operator_rule
from shapesmt.spec.constraints import Cases
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.spec.tensor import TensorType, tensors_in
from shapesmt.spec.tracing import fail, unknown

Values = dict[Ref, Cases[Any]]
_READS_DATA = ("item", "_local_scalar_dense")
_MAX_OPERANDS = 8


def _known(value: Any) -> Cases[Any]:
    return Cases(((True, value),))


def _split(target: str) -> tuple[str, str]:
    """The namespace and the name of `torch.ops.aten.add.Tensor`; or no namespace, for a function."""
    parts = target.split(".")
    return (parts[2], parts[3]) if parts[:2] == ["torch", "ops"] and len(parts) > 3 else ("", parts[-1])


class Runner:
    def __init__(self, recorder: Recorder, module_prefix: str) -> None:
        self._recorder, self._module_prefix = recorder, module_prefix

    def run(self, graph: Graph, values: Values) -> None:
        """Adds each node's results to `values`, which holds the graph's inputs."""
        for node in graph.nodes:
            namespace, name = _split(node.target)
            with self._at(node, name):
                if inner := namespace == "higher_order" and control.wrapped(name, node):
                    results = self._inlined(inner[0], [self._cases(arg, values) for arg in inner[1]])
                    values.update(
                        (ref, x) for ref, x in zip(node.outputs, results, strict=True) if isinstance(ref, Ref)
                    )
                    continue
                step = self._recorder.explore(partial(self._step, node, values))
            for i, ref in enumerate(refs_in(node.outputs)):
                values[ref] = self._recorder.joined(step.map(lambda results, i=i: results[i]))  # type: ignore[misc]

    @contextmanager
    def _at(self, node: Node, op: str) -> Iterator[None]:
        """A node without a place of its own has that of the node which called its graph."""
        recorder, outer = self._recorder, self._recorder.module
        origin, op = origin_of(node.stack_trace) or recorder.origin, excerpt(op)
        recorder.module = ".".join(filter(None, (self._module_prefix, module_of(node.module_stack))))
        try:
            with recorder.at(origin, origin.source.strip() or op, op):
                yield
        finally:
            recorder.module = outer

    def _cases(self, argument: Any, values: Values) -> Cases[Any]:
        if isinstance(argument, Ref) and argument in values:
            return values[argument]
        return self._recorder.explore(lambda: self._value(argument, values))

    def _inlined(self, graph: Graph, args: list[Cases[Any]]) -> list[Cases[Any]]:
        values = {ref: arg for ref, arg in zip(graph.inputs, args, strict=True) if isinstance(ref, Ref)}
        self.run(graph, values)
        return [self._cases(output, values) for output in graph.outputs]

    def _call(self, graph: Graph, args: list[Any]) -> list[Any]:
        return [self._recorder.pick(result) for result in self._inlined(graph, [*map(_known, args)])]

    def _value(self, argument: Any, values: Values) -> Any:
        if isinstance(argument, Ref):
            # Only an input that is no data is missing: a token that orders effects, or a script object.
            return self._recorder.pick(values[argument]) if argument in values else argument
        if isinstance(argument, list):
            return [self._value(item, values) for item in argument]
        if isinstance(argument, Opaque):
            unknown(f"{{op}} has no rule for {excerpt(argument.what)}")
        return argument

    def _step(self, node: Node, values: Values) -> list[Any]:
        """One result for each of the node's named outputs."""
        args = self._value(node.args, values)
        kwargs = {key: self._value(value, values) for key, value in node.kwargs.items()}
        refs = refs_in([node.args, list(node.kwargs.values())])
        given = zip(
            refs, _leaves([node.args, [*node.kwargs.values()]], [args, [*kwargs.values()]]), strict=True
        )
        operands = {excerpt(ref.name): x for ref, x in given if isinstance(x, TensorType)}
        self._recorder.operands = tuple(operands.items())[:_MAX_OPERANDS]
        try:
            result = self._apply(node.target, args, kwargs)
            # A lone result is wrapped in a list only if the op calls a subgraph.
            is_single = len(node.outputs) == 1 and _split(node.target)[0] != "higher_order"
            return _leaves(node.outputs, [result] if is_single else result)
        except SpecError as error:
            unknown(excerpt(error.cause))
        except TypeError, ValueError, AttributeError, LookupError, ArithmeticError:
            unknown("{op} has no rule for these arguments or results")

    def _apply(self, target: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        recorder, (namespace, name) = self._recorder, _split(target)
        if scalars.is_function(target):
            return scalars.compute(target, args)
        if namespace == "aten" and name in scalars.WITHOUT_RESULT:
            return scalars.WITHOUT_RESULT[name](recorder, *args, **kwargs)
        if namespace == "higher_order" and name in control.CONTROL:
            return control.CONTROL[name](self._call, *args)
        if namespace == "higher_order" and name == "with_effects":
            result = self._apply(args[1], args[2:], kwargs)
            return [args[0], *(result if isinstance(result, tuple) else [result])]
        if (rule := operator_rule(namespace, name)) is None:
            self._without_rule(target, args, kwargs)
        drawn = len(recorder.constraints.outcomes)
        result = calls.apply(rule, args, kwargs)
        if name in _READS_DATA and (args[0].values is None or args[0].dtype not in INTEGERS):
            recorder.callers_data.update(outcome.var for outcome in recorder.constraints.outcomes[drawn:])
        return result

    def _without_rule(self, target: str, args: list[Any], kwargs: dict[str, Any]) -> NoReturn:
        namespace, name = _split(target)
        if name.startswith("auto_functionalized") and args:
            namespace, name = _split(str(args[0]))
        elif namespace != "aten" or name.endswith("_"):
            for x in tensors_in([args, list(kwargs.values())]):
                self._recorder.provenance.overwrite(x)  # it may write to any of them
        if name == "wrap_with_autocast":
            unknown("the rules do not cover autocast")
        hint = "; give it one with @shapesmt.op" * (namespace not in ("", "higher_order"))
        unknown(f"there is no rule for {excerpt(f'{namespace}::{name}' if namespace else target)}{hint}")


def _leaves(pattern: Any, value: Any) -> list[Any]:
    """The parts of `value` at which `pattern` has a Ref. The program ignores any further results."""
    if not isinstance(pattern, list):
        return [value] if isinstance(pattern, Ref) else []
    if not any(refs_in(pattern)):
        return []
    if len(value) < len(pattern):
        fail("{op} gives {} results, but the program takes {}", len(value), len(pattern))
    return [leaf for part, item in zip(pattern, value, strict=False) for leaf in _leaves(part, item)]
