"""Tensor types as a spec writes them: `float16 | float32[*batch, n, ?]{device="cuda"}`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

from lark import Token

from shapesmt.errors import SpecError
from shapesmt.frontends.dsl.functions import integer
from shapesmt.frontends.dsl.syntax import Syntax, Tree, kind_of
from shapesmt.lattice.conformance import known_type
from shapesmt.lattice.merging import merge
from shapesmt.lattice.stating import stated_type
from shapesmt.lattice.types import PartialType
from shapesmt.rules.signatures import describe
from shapesmt.spec.choices import Axes, Choice
from shapesmt.spec.dtypes import ALIASES, ALL_DTYPES, GROUPS, dtype_named
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import current
from shapesmt.terms import Int

if TYPE_CHECKING:
    from shapesmt.frontends.dsl.expressions import Evaluator


@dataclass(frozen=True)
class TypeSyntax:
    """`axes` is None if the type has no brackets, as a named one has not."""

    tree: Syntax
    dtypes: list[Token]
    axes: list[Tree] | None
    properties: list[tuple[Token, Tree]]

    @staticmethod
    def of(tree: Tree) -> TypeSyntax:
        assert isinstance(tree, Syntax)
        found: dict[str, Any] = (
            {} if tree.kind == "merged" else {kind_of(part): part for part in tree.children}
        )
        properties = found["properties"].parts if "properties" in found else []
        return TypeSyntax(
            tree,
            found["dtypes"].children[::2] if "dtypes" in found else [],
            found["shape"].parts if "shape" in found else None,
            [(item.children[0], item.children[2]) for item in properties],
        )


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


def is_open(axis: Tree) -> bool:
    return isinstance(axis, Token) and axis == "?"


def open_size(tree: Tree, evaluate: Evaluator) -> Int | None:
    return None if is_open(tree) else size_of(tree, evaluate)


def evaluate_type(
    tree: Tree, evaluate: Evaluator, size: Callable[[Tree, Evaluator], Int | None] = open_size
) -> PartialType:
    syntax = TypeSyntax.of(tree)
    try:
        if syntax.tree.kind == "merged":
            name, *operands = syntax.tree.parts
            if name != "merge":
                raise SpecError(f"`{name}(...)` is not a type; only `merge` makes one from others")
            return reduce(merge, (evaluate_type(operand, evaluate) for operand in operands))
        dtypes = [_dtype(token, evaluate) for token in syntax.dtypes]
        if syntax.axes is None and isinstance(dtypes[0], PartialType | TensorType) and len(dtypes) == 1:
            return known_type(current(dtypes[0])) if isinstance(dtypes[0], TensorType) else dtypes[0]
        properties = {str(name): _property(value, evaluate) for name, value in syntax.properties}
        if len(properties) < len(syntax.properties) or "dtype" in properties:
            raise SpecError("a property is given twice, or the dtype is not before the brackets")
        if dtypes:
            properties["dtype"] = _one_of(dtypes)
        return stated_type([...] if syntax.axes is None else _axes(syntax.axes, evaluate, size), properties)
    except SpecError as error:
        raise error.at(evaluate.source.origin(tree)) from None


def _symbol_or_value(tree: Tree, evaluate: Evaluator) -> Any:
    """A symbolic dtype or run of axes stays symbolic in a type."""
    known = evaluate.scope.get(tree) if isinstance(tree, Token) and tree.type == "NAME" else None
    return known if isinstance(known, Choice | Axes) else None if is_open(tree) else evaluate(tree)


def _dtype(token: Token, evaluate: Evaluator) -> Any:
    if token in GROUPS:
        return GROUPS[token]
    if is_open(token) or (token in evaluate.scope and token not in ALL_DTYPES and token not in ALIASES):
        return _symbol_or_value(token, evaluate)
    try:
        return dtype_named(token)
    except SpecError as error:
        raise error.at(evaluate.source.origin(token)) from None


def _one_of(dtypes: list[Any]) -> Any:
    if len(dtypes) == 1 and isinstance(dtypes[0], Choice | None):
        return dtypes[0]
    names = [name for item in dtypes for name in (item if isinstance(item, tuple) else [item])]
    for name in names:
        if not isinstance(name, str):
            raise SpecError(f"expected a dtype, not {describe(name)}")
    return names


def _property(tree: Tree, evaluate: Evaluator) -> Any:
    if isinstance(tree, Syntax) and tree.kind == "span":
        return span_ends(tree, evaluate)
    if isinstance(tree, Syntax) and tree.kind == "sequence" and any(map(is_open, tree.parts)):
        return [open_size(part, evaluate) for part in tree.parts]
    return _symbol_or_value(tree, evaluate)


def _axes(trees: list[Tree], evaluate: Evaluator, size: Callable[[Tree, Evaluator], Int | None]) -> list[Any]:
    axes: list[Any] = []
    for tree in trees:
        if isinstance(tree, Syntax) and tree.kind == "starred":
            run = _symbol_or_value(tree.children[1], evaluate)
            if isinstance(run, Axes) and not any(isinstance(axis, Axes) or axis is ... for axis in axes):
                axes.append(run)
            else:
                axes += evaluate.values([tree])
        else:
            axes.append(... if kind_of(tree) == "ELLIPSIS" else size(tree, evaluate))
    return axes
