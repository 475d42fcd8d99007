"""Ops that a spec declares with `op`."""

from collections.abc import Mapping, Sequence
from typing import Any

from shapesmt.frontends.dsl.expressions import Evaluator
from shapesmt.frontends.dsl.names import names_in, snapshot
from shapesmt.frontends.dsl.parameters import Parameters
from shapesmt.frontends.dsl.syntax import Syntax, Tree
from shapesmt.frontends.dsl.types import evaluate_type, is_open, size_of, span_ends
from shapesmt.lattice.inputs import result_of_type
from shapesmt.rules.calls import call
from shapesmt.rules.registry import Rule
from shapesmt.spec import tracing
from shapesmt.spec.dtypes import DEFAULT
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Int, Term


def sections_of(statement: Syntax) -> dict[str, list[Tree]]:
    return {child.kind: child.parts for child in statement.children if isinstance(child, Syntax)}


class DeclaredOp:
    noun = "an op"

    def __init__(self, statement: Syntax, evaluate: Evaluator) -> None:
        self._builder, self._source = evaluate.builder, evaluate.source
        self._name = str(statement.children[1])
        sections = sections_of(statement)
        self._results, self._requirements = sections["results"], sections.get("requires", [])[1:]
        self._parameters = Parameters(statement.children[1], sections["parameters"], evaluate)
        self._parameters.check_names([*self._requirements, *self._results], evaluate.scope)
        self._scope = snapshot(evaluate.scope, [statement])
        self._rule = Rule(self._run, is_users=True)
        self._rule.signature = self._parameters.signature

    def __call__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return self._builder.applied(
            self._name, "declared", args, kwargs, lambda: call([self._rule], self._name, args, kwargs)[1]
        )

    def _run(self, *args: Any, **kwargs: Any) -> TensorType | tuple[TensorType, ...]:
        self._builder.on_step()
        bound = self._rule.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        local = dict(bound.arguments)
        # Failures belong to the call, not to the declaration.
        evaluate = Evaluator(self._builder, self._source, self._scope.new_child(local), at_caller=True)
        self._parameters.match(local, evaluate)
        for tree in self._requirements:
            shown = {
                name: local[name] for name in names_in([tree]) if isinstance(local.get(name), int | Term)
            }
            values = ", ".join(f"{name} = {{}}" for name in shown)
            template = "{op} requires {}" + (f", but {values}" if shown else "")
            tracing.require(evaluate.condition(tree), template, self._source.text_of(tree), *shown.values())
        inherited = next((x.dtype for x in bound.arguments.values() if isinstance(x, TensorType)), DEFAULT)
        results = tuple(
            result_of_type(evaluate_type(tree, evaluate, _axis), inherited) for tree in self._results
        )
        return results[0] if len(results) == 1 else results


def _axis(tree: Tree, evaluate: Evaluator) -> Int | None:
    if isinstance(tree, Syntax) and tree.kind == "span":
        low, high = span_ends(tree, evaluate)
        return tracing.between(0 if low is None else low, high)
    return None if is_open(tree) else size_of(tree, evaluate)
