"""Running a spec's statements, to build its Constraints."""

from __future__ import annotations

import keyword
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from lark import Token

from shapesmt.errors import LimitError, Origin, SpecError
from shapesmt.frontends.dsl.declared_ops import DeclaredOp, TypeSyntax, size_of, span_ends
from shapesmt.frontends.dsl.expressions import Evaluator
from shapesmt.frontends.dsl.functions import BUILTINS, integer, message_of
from shapesmt.frontends.dsl.names import Scope, check_names
from shapesmt.frontends.dsl.syntax import Source, Syntax, Tree, kind_of, parse_spec
from shapesmt.rules.signatures import describe
from shapesmt.smt import Deadline, OutOfTime
from shapesmt.spec import tracing
from shapesmt.spec.builder import Builder, missing
from shapesmt.spec.constraints import Cases, Constraints, DimDeclaration, Extent, Message, check_dim_name
from shapesmt.spec.dtypes import DEFAULT
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, Term, implies, term_of, within

MAX_BYTES = 16 << 20


class Interpreter:
    """`overrides` replace the declarations of the dims that they name."""

    def __init__(
        self, constraints: Constraints, overrides: Mapping[str, DimDeclaration], deadline: Deadline
    ) -> None:
        self._builder = Builder(constraints, on_step=deadline.remaining)
        self._overrides = overrides
        self.statements_run = 0
        known = {name: term_of(dim.var) for name, dim in constraints.dims.items()}
        self._scope = Scope({**constraints.tensors, **known}, BUILTINS)
        self._declared: dict[str, Origin] = {name: dim.origin for name, dim in constraints.dims.items()}

    def run(self, source: Source) -> bool:
        """Whether there was time for all of the statements."""
        for statement in parse_spec(source):
            origin = source.origin(statement)
            self.statements_run += 1
            with self._builder.at(origin, source.text_of(statement)):
                try:
                    self._builder.on_step()
                    getattr(self, f"_{statement.kind}")(
                        statement, Evaluator(self._builder, source, self._scope)
                    )
                except SpecError as error:
                    raise error.at(origin) from None
                except RecursionError:
                    raise LimitError("this is nested too deeply", origin) from None
                except OutOfTime as error:
                    self._builder.gap(True, f"{error} before this line", "all")
                    return False
        return True

    def _explore(self, trees: Sequence[Tree], evaluate: Evaluator, run: Callable[[], Any]) -> Cases[Any]:
        for tree in trees:
            check_names(tree, evaluate.source, self._scope)
        return self._builder.explore(run)

    def _bind(self, name: Tree, value: Any, source: Source, *, declares: bool = False) -> None:
        """A declared name keeps its meaning. A tensor's name may be reused, as in `x = relu(x)`."""
        if name in self._declared or (declares and name in self._scope.maps[0]):
            earlier = self._declared.get(str(name))
            where = f" on line {earlier.line}: {earlier.source.strip()}" if earlier else ""
            raise source.error(f"`{name}` is already defined{where}", name)
        if keyword.iskeyword(str(name)):
            raise source.error(f"`{name}` is a reserved word", name)
        is_plain = isinstance(value, Cases) and len(value.arms) == 1 and value.arms[0][0] is True
        self._scope[str(name)] = value.arms[0][1] if is_plain else value
        if declares:
            self._declared[str(name)] = source.origin(name)

    def _dim(self, statement: Syntax, evaluate: Evaluator) -> None:
        names, source = _parts(statement.children[1]), evaluate.source
        extents = self._explore(statement.children[3:], evaluate, partial(_extent, statement, evaluate)).arms
        if len(extents) != 1 or extents[0][0] is not True:
            raise SpecError("the range of a dim must not depend on a branch, or on an op that has no result")
        extent, low, high = extents[0][1]
        for name in names:
            check_dim_name(str(name), source.origin(name))
            own = DimDeclaration(str(name), extent, self._builder.origin, self._builder.text)
            self._bind(name, term_of(own.var), source, declares=True)
            size = self._builder.declare(self._overrides.get(own.name, own))
            if own.name not in self._overrides and (low is not None or high is not None):
                self._builder.assume(within(size, low, high))

    def _assume(self, statement: Syntax, evaluate: Evaluator) -> None:
        builder = self._builder

        def assume(condition: Bool, problem: str = "") -> None:
            builder.assume(implies(builder.path, condition))

        evaluate.on_need = assume  # where it divides by zero, an assumption does not hold
        test = statement.children[1]
        cases = self._explore([test], evaluate, lambda: assume(evaluate.condition(test)))
        builder.gap(missing(cases), "this assumption is about a value that is not known", "all")

    def _assertion(self, statement: Syntax, evaluate: Evaluator) -> None:
        test, *own = statement.children[1::2]

        def run() -> None:
            evaluate.compared.clear()
            condition = evaluate.condition(test)
            if condition is not True:
                text = message_of(evaluate(own[0])) if own else _false_because(evaluate.compared)
                origin = evaluate.source.origin(test)
                with self._builder.at(origin, self._builder.text, operands=tuple(evaluate.tensors.items())):
                    self._builder.require(condition, text)

        self._explore([test], evaluate, run)

    def _tensor(self, statement: Syntax, evaluate: Evaluator) -> None:
        declared = TypeSyntax.of(statement.children[3], evaluate.source)

        def run(name: Tree) -> TensorType:
            with self._builder.at(self._builder.origin, self._builder.text, f"`{name}`"):
                shape = tuple(tracing.size(size_of(axis, evaluate)) for axis in declared.axes)
            return TensorType(shape, declared.dtype or DEFAULT, values=None)

        for name in _parts(statement.children[1]):
            if name in self._builder.constraints.inputs:
                raise evaluate.source.error(f"the tensor `{name}` is declared twice", name)
            value = self._explore(declared.axes, evaluate, partial(run, name))
            self._bind(name, value, evaluate.source)
            self._builder.name(str(name), value, is_input=True)

    def _op(self, statement: Syntax, evaluate: Evaluator) -> None:
        declared = self._builder.explore(
            lambda: DeclaredOp(statement, self._builder, evaluate.source, self._scope)
        )
        if len(declared.arms) != 1:
            raise SpecError("the default of a parameter must be a plain value")
        self._bind(statement.children[1], declared.arms[0][1], evaluate.source, declares=True)

    def _evaluation(self, statement: Syntax, evaluate: Evaluator) -> None:
        [tree] = statement.children
        if kind_of(tree) not in ("call", "index", "operation"):
            raise SpecError("this line does nothing; did you mean to start it with `assert` or `assume`?")
        self._explore([tree], evaluate, partial(evaluate, tree))

    def _assignment(self, statement: Syntax, evaluate: Evaluator) -> None:
        left, _, right = statement.children
        targets = _parts(left) if isinstance(left, Syntax) else [left.update(type="NAME")]
        stars = [i for i, target in enumerate(targets) if kind_of(target) == "starred"]
        names = [_parts(target)[1] if i in stars else target for i, target in enumerate(targets)]
        for name in names:
            if kind_of(name) != "NAME" or len(stars) > 1:
                raise evaluate.source.error("only names, and one starred name, can be assigned to", name)

        def run() -> Sequence[Any]:
            value = evaluate.values(_parts(right)) if _is_tuple(right) else evaluate(_parts(right)[0])
            return _unpacked(value, len(names), stars) if _is_tuple(left) else [value]

        cases = self._explore([right], evaluate, run)
        for i, name in enumerate(names):
            value = cases.map(itemgetter(i))
            self._bind(name, value, evaluate.source)
            self._builder.name(str(name), value)


def _parts(tree: Tree) -> list[Tree]:
    assert isinstance(tree, Syntax)
    return tree.parts


def _is_tuple(values: Tree) -> bool:
    return not isinstance(values, Token) and (
        len(values.children) > 1 or kind_of(values.children[0]) == "starred"
    )


def _unpacked(value: Any, count: int, stars: list[int]) -> Sequence[Any]:
    if not isinstance(value, tuple):
        raise SpecError(f"{describe(value)} cannot be unpacked into several names")
    spare = len(value) - count + len(stars)
    tracing.require(
        spare >= 0 if stars else spare == 0,
        "the result has {} part(s), and cannot be unpacked into {}",
        len(value),
        count,
    )
    return (
        (*value[: stars[0]], value[stars[0] : stars[0] + spare], *value[stars[0] + spare :])
        if stars
        else value
    )


def _extent(statement: Syntax, evaluate: Evaluator) -> tuple[Extent, Term | None, Term | None]:
    """The constant part of a dim's range, and the ends that depend on other dims."""
    if len(statement.children) == 2:
        return Extent(), None, None
    tree = statement.children[3]
    if isinstance(tree, Syntax) and tree.kind == "span":
        low, high = span_ends(tree, evaluate)
        least = 1 if low is None else low if isinstance(low, int) else 0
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


def _false_because(compared: Mapping[str, Any]) -> Message:
    def is_size(value: Any) -> bool:
        return type(value) in (int, Term)

    shown = [
        (text, value)
        for text, value in compared.items()
        if (
            is_size(value)
            or isinstance(value, str)
            or (isinstance(value, tuple) and all(map(is_size, value)))
        )
        and text.strip("()[]{} ,-0123456789") not in ("", value if isinstance(value, str) else "")
    ]
    template = "the assertion is false" + (": " if shown else "") + ", ".join(["{} is {}"] * len(shown))
    return tracing.message(template, *(part for pair in shown for part in pair))
