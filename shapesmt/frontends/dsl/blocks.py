"""Blocks that a spec defines with `def`. Their lines are run at each call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from shapesmt.errors import SpecError
from shapesmt.frontends.dsl.declarations import constant
from shapesmt.frontends.dsl.declared_ops import sections_of
from shapesmt.frontends.dsl.expressions import Evaluator
from shapesmt.frontends.dsl.frame import Frame
from shapesmt.frontends.dsl.names import check_names, snapshot
from shapesmt.frontends.dsl.nesting import Statement, lines_of
from shapesmt.frontends.dsl.parameters import Parameters
from shapesmt.frontends.dsl.statements import unpacked, value_of
from shapesmt.frontends.dsl.types import evaluate_type
from shapesmt.lattice.conformance import require_type
from shapesmt.rules.signatures import bind, describe
from shapesmt.spec.tensor import TensorType


def define(frame: Frame, statement: Statement) -> None:
    block = constant(frame, [], partial(Block, frame, statement), "the default of a parameter")
    frame.bind(statement.line.children[1], block, declares=True)


class Block:
    noun = "a block"

    def __init__(self, frame: Frame, statement: Statement, evaluate: Evaluator) -> None:
        name, sections = statement.line.children[1], sections_of(statement.line)
        self._name, self._results = str(name), sections.get("results", [])
        self._parameters = Parameters(name, sections["parameters"], evaluate)
        self._parameters.check_names(self._results, frame.scope)
        self._frame = replace(frame, scope=snapshot(frame.scope, list(lines_of([statement]))))
        *others, last = statement.body
        self._return = last.line if last.line.kind == "result" else None
        self._body = others if self._return else statement.body
        if self._results and not self._return:
            raise frame.source.error(f"{name} has a result type, so it must end in `return`", name)

    def __call__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        frame = replace(self._frame.child(), declared={})
        builder, source = frame.builder, frame.source
        bound = bind(self._name, self._parameters.signature, {}, args, kwargs)
        bound.apply_defaults()
        local: Any = frame.scope.maps[0]
        local.update(bound.arguments)
        self._parameters.match(local, Evaluator(builder, source, frame.scope, at_caller=True))
        promised = [evaluate_type(tree, frame.evaluator()) for tree in self._results]
        caller = builder.origin
        place = f"on line {caller.line}" if caller.file == source.file else f"at {caller}"
        with builder.within(f"in {self._name}, called {place}"):
            frame.execute(frame, self._body)
            if self._return is None:
                return None
            with builder.at(source.origin(self._return), source.text_of(self._return), self._name):
                check_names(self._return.children[1], source, frame.scope)
                value = value_of(self._return.children[1], frame.evaluator())
                results = [value] if len(promised) < 2 else unpacked(value, len(promised), [])
                for x, wanted, tree in zip(results, promised, self._results, strict=False):
                    if not isinstance(x, TensorType):
                        raise SpecError(
                            f"{self._name} must return a tensor, not {describe(x)}", builder.origin
                        )
                    require_type(x, wanted, "{op} does not return {}", source.text_of(tree))
                return value
