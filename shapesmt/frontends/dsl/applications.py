"""Calls, attributes and subscripts, which is where a spec reaches the op rules."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from lark import Token

from shapesmt.errors import SpecError, did_you_mean
from shapesmt.frontends.dsl.evaluation import BaseEvaluator
from shapesmt.frontends.dsl.functions import (
    Function,
    integer,
)
from shapesmt.frontends.dsl.names import function_named, op_named
from shapesmt.frontends.dsl.syntax import Syntax, Tree, kind_of
from shapesmt.rules import calls, registry
from shapesmt.rules.operators import PROPERTIES
from shapesmt.rules.signatures import describe
from shapesmt.spec import tracing
from shapesmt.spec.constraints import Operands
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import product


class Applier(BaseEvaluator):
    def _attribute(self, tree: Syntax) -> Any:
        subject, name = tree.children[0], str(tree.children[2])
        owner = self(subject)
        if isinstance(owner, TensorType) and name in PROPERTIES:
            operands = [(self.source.text_of(subject), owner)]
            return self._apply(name, [owner], {}, operands, tree.children[2], tree, method=True)
        if isinstance(owner, TensorType) and registry.is_op(name, method=True):
            raise self.source.error(f"`{name}` is a method; call it as `{name}()`", tree.children[2])
        members = owner if isinstance(owner, dict) else getattr(owner, "_asdict", dict)()
        if name not in members:
            hint = did_you_mean(name, PROPERTIES if isinstance(owner, TensorType) else members)
            raise self.source.error(
                f"`{self.source.text_of(subject)}` has no attribute `{name}`{hint}", tree.children[2]
            )
        return members[name]

    def _index(self, tree: Syntax) -> Any:
        subject, *trees = tree.parts
        owner = self(subject)
        is_single = len(tree.children) == 4
        if isinstance(owner, TensorType):
            index, labelled = self._subscript(tree, owner)
            return self._apply("indexing", [owner, index], {}, labelled, tree.children[1], tree, method=True)
        if not isinstance(owner, tuple) or not is_single:
            raise SpecError(f"{describe(owner)} cannot be indexed like this")
        index = self(trees[0])
        ends = (
            [end for end in (index.start, index.stop, index.step) if end is not None]
            if isinstance(index, slice)
            else [index]
        )
        if not all(isinstance(end, int) for end in ends) or (isinstance(index, slice) and index.step == 0):
            raise self.source.error(
                "a tuple needs constant integers as its index, and a step other than 0", trees[0]
            )
        if isinstance(index, int) and not -len(owner) <= index < len(owner):
            with self.builder.at(
                self._place(tree, tree), self.builder.text, operands=tuple(self.tensors.items())
            ):
                tracing.fail("`{}` has only {} items", self.source.text_of(subject), len(owner))
        return owner[index]

    def _subscript(self, tree: Syntax, owner: TensorType) -> tuple[Any, list[tuple[str, Any]]]:
        subject, *trees = tree.parts
        # Lists and tuples are one type here, but `x[(0, 1)]` is `x[0, 1]` and `x[[0, 1]]` is not.
        items = self.values(trees)
        index = items[0] if len(tree.children) == 4 and kind_of(trees[0]) == "parentheses" else items
        return index, [(self.source.text_of(subject), owner), *self._labelled(trees, items)]

    def _labelled(self, trees: Sequence[Tree], values: Sequence[Any]) -> list[tuple[str, Any]]:
        """Each value with the text that it came from, looking inside a list of tensors."""
        if len(trees) != len(values):
            return [(f"argument {i + 1}", value) for i, value in enumerate(values)]
        result: list[tuple[str, Any]] = []
        for tree, value in zip(trees, values, strict=True):
            if isinstance(value, TensorType):
                result.append((self.source.text_of(tree), value))
            elif (
                isinstance(value, tuple)
                and isinstance(tree, Syntax)
                and tree.kind in ("sequence", "parentheses")
            ):
                result += self._labelled(tree.parts, value)
        return result

    def _call(self, tree: Syntax) -> Any:
        callee, *trees = tree.parts
        if dotted := op_named(callee, self.scope):
            return self._apply(dotted, *self._arguments(trees), tree, tree)
        owner: Any = None
        if isinstance(callee, Syntax) and callee.kind == "attribute":
            owner, name_token = self(callee.children[0]), callee.children[2]
        elif isinstance(callee, Token) and callee.type == "NAME":
            name_token = callee
        else:
            raise self.source.error("only an op, a method or a function can be called", callee)
        name = str(name_token)
        args, kwargs, labelled = self._arguments(trees)
        if isinstance(owner, TensorType):
            assert isinstance(callee, Syntax)
            labelled.insert(0, (self.source.text_of(callee.children[0]), owner))
            return self._apply(name, [owner, *args], kwargs, labelled, name_token, tree, method=True)
        if isinstance(owner, tuple) and name == "numel" and not trees:
            return product(map(integer, owner))
        target = function_named(name, self.scope) if callee is name_token else self(callee)
        if isinstance(target, Function) and not (labelled and registry.is_op(name)):
            if kwargs:
                raise SpecError(f"{name} takes no keyword arguments")
            with self.builder.at(self._place(tree, tree), self.builder.text, name):
                return target(name, partial(self._need, tree, tree), args)
        if callable(target) and not isinstance(target, Function):
            with self.builder.at(self._place(tree, tree), self.builder.text, name, _tensors(labelled)):
                return target(args, kwargs)
        if callee is not name_token:
            raise self.source.error(f"{describe(target)} cannot be called", callee)
        return self._apply(name, args, kwargs, labelled, tree, tree)

    def _arguments(self, trees: Sequence[Tree]) -> tuple[list[Any], dict[str, Any], list[tuple[str, Any]]]:
        keywords = [tree for tree in trees if isinstance(tree, Syntax) and tree.kind == "keyword"]
        positional = trees[: len(trees) - len(keywords)]
        if any(kind_of(tree) == "keyword" for tree in positional):
            raise SpecError("a positional argument cannot follow a keyword argument")
        args = self.values(positional)
        kwargs = {str(tree.children[0]): self(tree.children[2]) for tree in keywords}
        if len(kwargs) < len(keywords):
            raise SpecError("a keyword argument is given twice")
        named = self._labelled([tree.children[2] for tree in keywords], list(kwargs.values()))
        return list(args), kwargs, self._labelled(positional, args) + named

    def _apply(
        self,
        name: str,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        labelled: Sequence[tuple[str, Any]],
        first: Tree,
        last: Tree,
        *,
        method: bool = False,
        op: str = "",
    ) -> Any:
        with self.builder.at(self._place(first, last), self.builder.text, op or name, _tensors(labelled)):
            try:
                rule = partial(calls.apply, name, args, kwargs, method=method)
                return self.builder.applied(name, "method" if method else "function", args, kwargs, rule)
            except SpecError as error:
                raise error.at(self.source.origin(first, last)) from None

    def stored(self, target: Syntax, value: Any, source: Tree) -> Any:
        """The tensor after `tensor[index] = value`."""
        owner = self(target.children[0])
        if not isinstance(owner, TensorType):
            raise self.source.error(f"{describe(owner)} cannot be assigned into", target)
        index, labelled = self._subscript(target, owner)
        labelled.append((self.source.text_of(source), value))
        return self._apply(
            "__setitem__",
            [owner, index, value],
            {},
            labelled,
            target,
            source,
            method=True,
            op="the assignment",
        )


def _tensors(labelled: Sequence[tuple[str, Any]]) -> Operands:
    return tuple((label, value) for label, value in labelled if isinstance(value, TensorType))
