"""The names that statements see and bind: those of a file, of one call of a block, or of a branch."""

import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.dsl.expressions import Evaluator
from shapesmt.frontends.dsl.names import Scope, check_names
from shapesmt.frontends.dsl.nesting import Statement
from shapesmt.frontends.dsl.syntax import Source, Syntax, Tree
from shapesmt.spec.builder import Builder
from shapesmt.spec.constraints import Cases, DimDeclaration


@dataclass
class Frame:
    builder: Builder
    source: Source
    scope: Scope
    # Runs statements in a frame.
    execute: Callable[[Frame, Sequence[Statement]], None]
    # These replace the declarations of the dims that they name.
    overrides: Mapping[str, DimDeclaration]
    declared: dict[str, Origin] = field(default_factory=dict)
    # Whether its tensors appear in `shapes`, and whether its statements are indented.
    names_tensors: bool = True
    is_nested: bool = False
    # Names that only some ways through an `if` or a `for` have assigned.
    partly_defined: set[str] = field(default_factory=set)
    # The names of each file that has been imported, or None while it is being read.
    imported: dict[str, dict[str, Any] | None] = field(default_factory=dict)

    def evaluator(self) -> Evaluator:
        return Evaluator(self.builder, self.source, self.scope)

    def child(self) -> Frame:
        """A frame whose assignments stay its own."""
        return replace(self, scope=self.scope.new_child(), names_tensors=False, is_nested=True)

    def explore(self, trees: Sequence[Tree], run: Callable[[Evaluator], Any]) -> Cases[Any]:
        for tree in trees:
            check_names(tree, self.source, self.scope, self.partly_defined)
        return self.builder.explore(partial(run, self.evaluator()))

    def bind(self, name: Tree, value: Any, *, declares: bool = False) -> None:
        """A declared name keeps its meaning. A tensor's name may be reused, as in `x = relu(x)`."""
        self.bind_as(str(name), self.source.origin(name), value, declares=declares)

    def bind_as(self, name: str, origin: Origin, value: Any, *, declares: bool = False) -> None:
        if name in self.declared or (declares and name in self.scope.maps[0]):
            earlier = self.declared.get(name)
            place = (
                ""
                if earlier is None
                else f"on line {earlier.line}"
                if earlier.file == origin.file
                else f"at {earlier}"
            )
            where = f" {place}: {earlier.source.strip()}" if earlier else ""
            raise SpecError(f"`{name}` is already defined{where}", origin)
        if keyword.iskeyword(name):
            raise SpecError(f"`{name}` is a reserved word", origin)
        is_plain = type(value) is Cases and len(value.arms) == 1 and value.arms[0][0] is True
        self.scope[name] = value.arms[0][1] if is_plain else value
        if declares:
            self.declared[name] = origin

    def assign(self, name: str, origin: Origin, value: Cases[Any], *, is_input: bool = False) -> None:
        value = self.builder.joined(value)
        self.bind_as(name, origin, value)
        if self.names_tensors:
            self.builder.name(name, value, is_input=is_input)


def parts_of(tree: Tree) -> list[Tree]:
    assert isinstance(tree, Syntax)
    return tree.parts
