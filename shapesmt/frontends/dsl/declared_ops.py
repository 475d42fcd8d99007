"""Ops that a spec declares with `op`."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lark import Token

from shapesmt.errors import SpecError
from shapesmt.frontends.dsl.expressions import Evaluator
from shapesmt.frontends.dsl.functions import integer
from shapesmt.frontends.dsl.names import Scope, check_names
from shapesmt.frontends.dsl.syntax import Source, Syntax, Tree, kind_of
from shapesmt.rules.calls import call
from shapesmt.rules.registry import Rule
from shapesmt.rules.signatures import describe
from shapesmt.spec import tracing
from shapesmt.spec.builder import Builder
from shapesmt.spec.dtypes import DEFAULT, dtype_named
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Int, Term


@dataclass(frozen=True)
class TypeSyntax:
    """`float32[n, 0..m]`, with or without the dtype."""

    dtype: str | None
    axes: list[Tree]

    @staticmethod
    def of(tree: Tree, source: Source) -> TypeSyntax:
        assert isinstance(tree, Syntax)
        if tree.children[0] == "[":
            return TypeSyntax(None, tree.parts)
        try:
            return TypeSyntax(dtype_named(tree.children[0]), tree.parts[1:])
        except SpecError as error:
            raise error.at(source.origin(tree.children[0])) from None


def span_ends(span: Syntax, evaluate: Evaluator) -> tuple[Int | None, Int | None]:
    dots = next(i for i, child in enumerate(span.children) if child == "..")
    low, high = (
        [size_of(end, evaluate) for end in ends] for ends in (span.children[:dots], span.children[dots + 1 :])
    )
    return low[0] if low else None, high[0] if high else None


def size_of(tree: Tree, evaluate: Evaluator) -> Int:
    try:
        return integer(evaluate(tree))
    except SpecError as error:
        raise error.at(evaluate.source.origin(tree)) from None


class DeclaredOp:
    """A bare name in a parameter's shape binds where it first occurs; everything else must match."""

    def __init__(self, statement: Syntax, builder: Builder, source: Source, scope: Scope) -> None:
        self._builder, self._source = builder, source
        self._name = str(statement.children[1])
        sections = {child.kind: child.parts for child in statement.children if isinstance(child, Syntax)}
        self._results = [TypeSyntax.of(tree, source) for tree in sections["results"]]
        self._requirements = sections.get("requires", [])[1:]
        self._patterns: dict[str, TypeSyntax] = {}
        parameters = [self._parameter(tree, scope) for tree in sections["parameters"]]
        try:
            signature = inspect.Signature(parameters)
        except ValueError as error:
            raise source.error(f"in the parameters of {self._name}: {error}", statement.children[1]) from None
        axes = [axis for pattern in self._patterns.values() for axis in pattern.axes]
        own = [*signature.parameters, *(str(axis) for axis in axes if kind_of(axis) == "NAME")]
        trees = [*axes, *self._requirements, *(axis for result in self._results for axis in result.axes)]
        for tree in trees:
            check_names(tree, source, scope.new_child(dict.fromkeys(own)))
        # Later assignments must not change the op's meaning.
        self._scope = Scope({name: scope[name] for name in _names(trees) if name in scope}, *scope.maps[1:])
        self._rule = Rule(self._run, is_users=True)
        self._rule.signature = signature

    def _parameter(self, tree: Tree, scope: Scope) -> inspect.Parameter:
        assert isinstance(tree, Syntax)
        name, default = str(tree.children[0]), inspect.Parameter.empty
        for mark, value in zip(tree.children[1::2], tree.children[2::2], strict=True):
            if mark == ":":
                self._patterns[name] = TypeSyntax.of(value, self._source)
            else:
                check_names(value, self._source, scope)
                default = Evaluator(self._builder, self._source, scope)(value)
        try:
            return inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default)
        except ValueError:
            raise self._source.error(f"`{name}` cannot name a parameter", tree) from None

    def __call__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return call([self._rule], self._name, args, kwargs)[1]

    def _run(self, *args: Any, **kwargs: Any) -> TensorType | tuple[TensorType, ...]:
        self._builder.on_step()
        bound = self._rule.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        local = dict(bound.arguments)
        # Failures belong to the call, not to the declaration.
        evaluate = Evaluator(self._builder, self._source, self._scope.new_child(local), at_caller=True)
        self._match(local, evaluate)
        for tree in self._requirements:
            shown = {name: local[name] for name in _names([tree]) if isinstance(local.get(name), int | Term)}
            values = ", ".join(f"{name} = {{}}" for name in shown)
            template = "{op} requires {}" + (f", but {values}" if shown else "")
            tracing.require(evaluate.condition(tree), template, self._source.text_of(tree), *shown.values())
        inherited = next((x.dtype for x in bound.arguments.values() if isinstance(x, TensorType)), DEFAULT)
        results = tuple(
            TensorType(
                tuple(_axis(axis, evaluate) for axis in result.axes), result.dtype or inherited, values=None
            )
            for result in self._results
        )
        return results[0] if len(results) == 1 else results

    def _match(self, local: dict[str, Any], evaluate: Evaluator) -> None:
        checks: list[tuple[str, int, Tree]] = []
        for name, pattern in self._patterns.items():
            x = local[name]
            if not isinstance(x, TensorType):
                raise SpecError(f"`{name}` of {self._name} must be a tensor, not {describe(x)}")
            rank = len(pattern.axes)
            tracing.require(x.ndim == rank, "{op} needs `{}` to have {} axes, got {}", name, rank, x.shape)
            tracing.require(
                pattern.dtype in (None, x.dtype),
                "{op} needs `{}` to be {}, got {}",
                name,
                pattern.dtype,
                x.dtype,
            )
            for i, axis in enumerate(pattern.axes):
                if kind_of(axis) == "NAME" and (axis not in local or axis == "_"):
                    local[str(axis)] = x.shape[i]
                else:
                    checks.append((name, i, axis))
        for name, i, axis in checks:
            wanted, size = size_of(axis, evaluate), local[name].shape[i]
            text = "" if kind_of(axis) == "NUMBER" else f"{self._source.text_of(axis)} = "
            tracing.require(
                size == wanted,
                "{op} needs axis {} of `{}` to be {}{}, got {}",
                str(i),
                name,
                text,
                wanted,
                size,
            )


def _axis(tree: Tree, evaluate: Evaluator) -> Int:
    if isinstance(tree, Syntax) and tree.kind == "span":
        low, high = span_ends(tree, evaluate)
        return tracing.between(0 if low is None else low, high)
    return tracing.size(size_of(tree, evaluate))


def _names(trees: Sequence[Tree]) -> list[str]:
    found: list[str] = []
    for tree in trees:
        found += [str(tree)] * (tree.type == "NAME") if isinstance(tree, Token) else _names(tree.children)
    return found
