"""The parameters of an `op` or a `def`, whose types are patterns that the arguments must match."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

from lark import Token

from shapesmt.errors import SpecError
from shapesmt.frontends.dsl.expressions import Evaluator
from shapesmt.frontends.dsl.names import Scope, check_names
from shapesmt.frontends.dsl.syntax import Syntax, Tree, kind_of
from shapesmt.frontends.dsl.types import TypeSyntax, evaluate_type, open_size
from shapesmt.lattice.conformance import require_type
from shapesmt.lattice.stating import stated_type
from shapesmt.rules.signatures import describe
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Int

# Only such a name stands for any dtype or device, so that a misspelt dtype is still an error.
_TYPE_VARIABLE = re.compile(r"[A-Z][0-9]*")
_MISMATCH = "{op} needs `{}` to be {}"


class Parameters:
    """A bare name in a pattern takes its value where it first occurs; everything else must match."""

    def __init__(self, name: Tree, trees: list[Tree], evaluate: Evaluator) -> None:
        self._name, self._source = str(name), evaluate.source
        self._patterns: dict[str, TypeSyntax] = {}
        parameters = [self._parameter(tree, evaluate) for tree in trees]
        try:
            self.signature = inspect.Signature(parameters)
        except ValueError as error:
            raise self._source.error(f"in the parameters of {name}: {error}", name) from None
        self.trees: list[Tree] = [pattern.tree for pattern in self._patterns.values()]

    def _parameter(self, tree: Tree, evaluate: Evaluator) -> inspect.Parameter:
        assert isinstance(tree, Syntax)
        name, default = str(tree.children[0]), inspect.Parameter.empty
        for mark, value in zip(tree.children[1::2], tree.children[2::2], strict=True):
            if mark == ":":
                self._patterns[name] = TypeSyntax.of(value)
            else:
                check_names(value, self._source, evaluate.scope)
                default = evaluate(value)
        try:
            return inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default)
        except ValueError:
            raise self._source.error(f"`{name}` cannot name a parameter", tree) from None

    def check_names(self, others: list[Tree], scope: Scope) -> None:
        """Those in the patterns, and in other parts of the declaration."""
        own = [*self.signature.parameters]
        for pattern in self._patterns.values():
            own += [name for name, _ in _type_variables(pattern)]
            own += [name for axis in pattern.axes or () if (name := _bare_name(axis))]
        for tree in (*self.trees, *others):
            check_names(tree, self._source, scope.new_child(dict.fromkeys(own)))

    def match(self, local: dict[str, Any], evaluate: Evaluator) -> None:
        """Adds what the patterns bind to the arguments in `local`, the top of the evaluator's scope."""
        given = [
            (name, pattern, local[name])
            for name, pattern in self._patterns.items()
            if local[name] is not None or self.signature.parameters[name].default is not None
        ]
        for name, pattern, x in given:
            if not isinstance(x, TensorType):
                raise SpecError(
                    f"`{name}` of {self._name} has a type, so it must be a tensor, not {describe(x)}"
                )
            for variable, part in _type_variables(pattern):
                local.setdefault(variable, getattr(x, part))
            if pattern.axes is not None:
                self._bind_axes(name, pattern, x, local, evaluate)
        for name, pattern, x in given:
            wanted = evaluate_type(pattern.tree, evaluate, _size_or_any)
            require_type(x, wanted, _MISMATCH, name, self._source.text_of(pattern.tree))

    def _bind_axes(
        self, name: str, pattern: TypeSyntax, x: TensorType, local: dict[str, Any], evaluate: Evaluator
    ) -> None:
        slots: list[tuple[str | None, Any]] = []
        for axis in pattern.axes or ():
            free = bare if (bare := _bare_name(axis)) not in local and bare != "_" else None
            if kind_of(axis) == "ELLIPSIS" or (free and kind_of(axis) == "starred"):
                slots.append((free, ...))
            elif kind_of(axis) == "starred":
                slots += [(None, None)] * len(evaluate.values([axis]))
            else:
                slots.append((free, None))
        frame = stated_type([kind for _, kind in slots], {})
        require_type(x, frame, _MISMATCH, name, self._source.text_of(pattern.tree))
        rest = x.shape
        for free, kind in slots:
            width = x.ndim - len(slots) + 1 if kind is ... else 1
            if free:
                local.setdefault(free, rest[:width] if kind is ... else rest[0])
            rest = rest[width:]


def _size_or_any(tree: Tree, evaluate: Evaluator) -> Int | None:
    return None if tree == "_" else open_size(tree, evaluate)


def _bare_name(axis: Tree) -> str | None:
    inner = axis.children[1] if isinstance(axis, Syntax) and axis.kind == "starred" else axis
    return str(inner) if kind_of(inner) == "NAME" else None


def _type_variables(pattern: TypeSyntax) -> Iterator[tuple[str, str]]:
    """(variable, the property that it stands for)."""
    uses: list[tuple[str, Tree]] = [("dtype", token) for token in pattern.dtypes if pattern.axes is not None]
    uses += [(str(name), value) for name, value in pattern.properties if name in ("device", "requires_grad")]
    for part, tree in uses:
        if isinstance(tree, Token) and _TYPE_VARIABLE.fullmatch(tree):
            yield str(tree), part
