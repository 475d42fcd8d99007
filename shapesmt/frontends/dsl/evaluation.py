"""What every part of evaluating an expression shares: names, places and lists of values."""

from collections.abc import Callable, Sequence
from typing import Any

from lark import Token

from shapesmt.errors import LimitError, Origin, SpecError
from shapesmt.frontends.dsl.functions import (
    MAX_ITEMS,
    Range,
)
from shapesmt.frontends.dsl.names import Scope
from shapesmt.frontends.dsl.syntax import Source, Syntax, Tree, kind_of
from shapesmt.rules.signatures import describe
from shapesmt.spec import arithmetic, tracing
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.builder import Builder
from shapesmt.spec.constraints import Cases
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, Formula, negate

MAX_TUPLE_DEPTH = 8


class BaseEvaluator:
    """A piece of syntax is evaluated by the method that is named after its kind."""

    def __init__(self, builder: Builder, source: Source, scope: Scope, *, at_caller: bool = False) -> None:
        self._at_caller = at_caller
        self.builder = builder
        self.source = source
        self.scope = scope
        # What to do with the condition under which arithmetic is defined.
        self.on_need: Callable[[Bool, str], None] = lambda condition, text: tracing.require(
            condition, "{}", text
        )
        # What a failed assertion can show: the sides of its comparisons, and its tensors.
        self.compared: dict[str, Any] = {}
        self.tensors: dict[str, TensorType] = {}

    def __call__(self, tree: Tree) -> Any:
        try:
            return getattr(self, "_" + kind_of(tree).lower())(tree)
        except SpecError as error:
            raise error.at(self.source.origin(tree)) from None

    def condition(self, tree: Tree, *, strict: bool = False) -> Bool:
        value = self(tree)
        if not isinstance(value, bool | Formula if strict else Scalar):
            raise self.source.error(f"expected a condition on sizes, not {describe(value)}", tree)
        return arithmetic.truth(value)

    def values(self, trees: Sequence[Tree]) -> tuple[Any, ...]:
        result: list[Any] = []
        for tree in trees:
            if isinstance(tree, Syntax) and tree.kind == "starred":
                items = self(tree.children[1])
                items = items.listed() if isinstance(items, Range) else items
                if not isinstance(items, tuple):
                    raise self.source.error(f"`*` needs a tuple, not {describe(items)}", tree)
                result += items
            else:
                result.append(self(tree))
        return limited(tuple(result))

    def _place(self, first: Tree, last: Tree) -> Origin:
        return self.builder.origin if self._at_caller else self.source.origin(first, last)

    def _text(self, first: Tree, last: Tree) -> str:
        return self.source.text_of(first if first is last else Syntax("span", [first, last]))

    def _need(self, first: Tree, last: Tree, condition: Bool, problem: str, *, raises: bool = True) -> None:
        if condition is not True:
            with self.builder.at(self._place(first, last), self.builder.text):
                problem = f"`{self._text(first, last)}` {problem}"
                if raises:
                    self.on_need(condition, problem)
                else:
                    self.builder.gap(negate(condition), problem, "all")

    def _name(self, token: Token) -> Any:
        value = self.scope[token]
        if isinstance(value, Cases):
            value = self.builder.pick(value)
        if isinstance(value, TensorType):
            self.tensors[str(token)] = value = tracing.current(value)
        return value


def limited(items: tuple[Any, ...]) -> tuple[Any, ...]:
    level, count = [items], 0
    for _ in range(MAX_TUPLE_DEPTH):
        count += sum(map(len, level))
        if count > MAX_ITEMS:
            raise LimitError(f"a tuple of more than {MAX_ITEMS:,} items is past the limit")
        level = [item for inner in level for item in inner if isinstance(item, tuple)]
        if not level:
            return items
    raise LimitError(f"tuples can be nested only {MAX_TUPLE_DEPTH} deep")
