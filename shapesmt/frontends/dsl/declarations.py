"""The statements that declare dims, choices, types, inputs and ops."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from shapesmt.errors import SpecError
from shapesmt.frontends.dsl.declared_ops import DeclaredOp
from shapesmt.frontends.dsl.expressions import Evaluator
from shapesmt.frontends.dsl.frame import Frame, parts_of
from shapesmt.frontends.dsl.functions import integer
from shapesmt.frontends.dsl.syntax import Syntax, Tree
from shapesmt.frontends.dsl.types import TypeSyntax, evaluate_type, span_ends
from shapesmt.lattice.inputs import declare_axes, input_of
from shapesmt.spec.choices import EVERY, Axes, Choice, choice_dim, kind_of, labels_of
from shapesmt.spec.constraints import DimDeclaration, Extent, check_dim_name
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Term, term_of, within


def symbol_of(dim: DimDeclaration) -> Term | Choice:
    return Choice.of(dim) if dim.labels else term_of(dim.var)


def constant(frame: Frame, trees: list[Tree], run: Callable[[Evaluator], Any], noun: str) -> Any:
    arms = frame.explore(trees, run).arms
    if len(arms) != 1 or arms[0][0] is not True:
        raise SpecError(f"{noun} must not depend on a branch, or on an op that has no result")
    return arms[0][1]


def dim(frame: Frame, statement: Syntax) -> None:
    builder, trees = frame.builder, statement.children[3:]
    extent, low, high = constant(frame, trees, partial(_extent, trees), "the range of a dim")
    for name in parts_of(statement.children[1]):
        check_dim_name(str(name), frame.source.origin(name))
        own = DimDeclaration(str(name), extent, builder.origin, builder.text)
        frame.bind(name, term_of(own.var), declares=True)
        size = builder.declare(frame.overrides.get(own.name, own))
        if own.name not in frame.overrides and (low is not None or high is not None):
            builder.assume(within(size, low, high))


def _extent(
    trees: list[Tree], evaluate: Evaluator, least: int = 1
) -> tuple[Extent, Term | None, Term | None]:
    """The constant part of a dim's range, and the ends that depend on other dims."""
    if not trees:
        return Extent(), None, None
    [tree] = trees
    if isinstance(tree, Syntax) and tree.kind == "span":
        low, high = span_ends(tree, evaluate)
        least = least if low is None else low if isinstance(low, int) else 0
        extent = Extent(least, high if isinstance(high, int) else None)
        return extent, low if isinstance(low, Term) else None, high if isinstance(high, Term) else None
    value = evaluate(tree)
    if isinstance(tree, Syntax) and tree.children[0] == "[" and len(value) == 2:
        raise evaluate.source.error("write a range as `1..8`, and a set of sizes as `{1, 8}`", tree)
    sizes = [integer(size) for size in (value if isinstance(value, tuple) else (value,))]
    constants = [size for size in sizes if isinstance(size, int)]
    if len(constants) < len(sizes):
        raise evaluate.source.error("a set of sizes must be constant; use `assume` to relate dims", tree)
    return (
        Extent.of(constants) if isinstance(value, tuple) else Extent(constants[0], constants[0]),
        None,
        None,
    )


def axes(frame: Frame, statement: Syntax) -> None:
    builder, name = frame.builder, statement.children[1]
    extents = [
        constant(frame, trees, partial(_extent, trees, least=0 if i == 0 else 1), "the range of a dim")
        for i, trees in enumerate([statement.children[3:4], statement.children[6:]])
    ]
    if any(end is not None for _, *ends in extents for end in ends):
        raise SpecError("the ranges of a run of axes must be constant; use `assume` to relate dims")
    run = Axes.of(str(name), extents[0][0], extents[1][0], builder.origin, builder.text)
    frame.bind(name, run, declares=True)
    for part in run.dims:
        frame.bind_as(part.name, builder.origin, term_of(part.var), declares=True)
    declare_axes(run, frame.overrides)


def choice(frame: Frame, statement: Syntax) -> None:
    builder, kind, trees = frame.builder, str(statement.children[0]), statement.children[3:]
    values = constant(frame, trees, lambda evaluate: evaluate(trees[0]), "this set") if trees else EVERY[kind]
    labels = labels_of(values if isinstance(values, tuple) else [values])
    if kind_of(labels) != kind:
        raise frame.source.error(f"{labels[0]!r} is not a {kind}", trees[0])
    for name in parts_of(statement.children[1]):
        check_dim_name(str(name), frame.source.origin(name))
        own = choice_dim(str(name), labels, builder.origin, builder.text)
        frame.bind(name, Choice.of(own), declares=True)
        builder.declare(own)


def type_name(frame: Frame, statement: Syntax) -> None:
    tree = statement.children[3]
    frame.bind(statement.children[1], frame.explore([tree], partial(evaluate_type, tree)), declares=True)


def tensor(frame: Frame, statement: Syntax) -> None:
    builder, tree, dims = frame.builder, statement.children[3], frame.builder.constraints.dims

    def run(name: str, evaluate: Evaluator) -> TensorType:
        wanted, syntax = evaluate_type(tree, evaluate), TypeSyntax.of(tree)
        if (
            syntax.axes is None
            and syntax.dtypes
            and wanted.shape.run is ...
            and syntax.dtypes[0] not in frame.declared
            and not frame.is_nested
        ):
            text = frame.source.text_of(tree)
            raise SpecError(
                f"a tensor needs a shape: `{text}[n, 8]`, `{text}[]`, or `{text}[...]` for any rank"
            )
        with builder.at(builder.origin, builder.text, f"`{name}`"):
            return input_of(name, wanted, frame.overrides)

    for name in parts_of(statement.children[1]):
        if name in builder.constraints.inputs and not frame.is_nested:
            raise frame.source.error(f"the tensor `{name}` is declared twice", name)
        known = len(dims)
        value = frame.explore([tree], partial(run, str(name)))
        for added in reversed([*islice(reversed(dims.values()), len(dims) - known)]):
            if frame.is_nested:
                raise SpecError(
                    "inside a block, a tensor's type must leave nothing open; declare its dims outside"
                )
            frame.bind_as(added.name, builder.origin, symbol_of(added), declares=True)
        frame.assign(str(name), frame.source.origin(name), value, is_input=not frame.is_nested)


def op(frame: Frame, statement: Syntax) -> None:
    declared = constant(frame, [], partial(DeclaredOp, statement), "the default of a parameter")
    frame.bind(statement.children[1], declared, declares=True)
