"""Where facts come from: a node in one call of its function, or a statement about a single value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import onnx_ir as ir

from shapesmt.errors import SpecError
from shapesmt.frontends.onnx.deduction.solver import Fact
from shapesmt.frontends.onnx.deduction.typesets import ANY, Tie, TypeSet

type Cause = Site | Statement


@dataclass
class Problem:
    """Each value of each call is a variable, which is its number in `names`."""

    # The path of the scope, and the name within it.
    names: list[tuple[str, str]] = field(default_factory=list)
    facts: list[Fact[Cause]] = field(default_factory=list)
    # The declared types, which are checked but narrow nothing.
    claims: list[Fact[Cause]] = field(default_factory=list)
    gaps: list[tuple[Site, str]] = field(default_factory=list)
    # The attributes of the function in question that stand for a dtype.
    attributes: dict[str, int] = field(default_factory=dict)

    def variable(self, path: str, name: str) -> int:
        self.names.append((path, name))
        return len(self.names) - 1


class Open(NamedTuple):
    """An attribute of the function in question, which its caller chooses."""

    name: str


class Bound(NamedTuple):
    attribute: ir.Attr
    # Where it was written, which is where the names in a graph are looked up.
    scope: Scope


class Scope(NamedTuple):
    """A graph in one call of a function. Its subgraphs share `variables` with it."""

    # The nodes and branches that lead here, each followed by a slash.
    path: str
    function: ir.Function | None
    opsets: Mapping[str, int]
    # None for an input that the call leaves out.
    variables: dict[ir.Value, int | None]
    attributes: Mapping[str, Bound | Open]

    def resolve(self, attribute: ir.Attr) -> Bound | Open | None:
        reference = attribute.ref_attr_name
        return self.attributes.get(reference) if reference else Bound(attribute, self)


@dataclass(eq=False, slots=True)
class Statement:
    kind: Literal["initializer", "declared", "given"]


@dataclass(eq=False, slots=True)
class Site:
    """What an op's rule sees of a node. An input or output that is left out is None."""

    problem: Problem
    node: ir.Node
    scope: Scope
    inputs: list[int | None]
    outputs: list[int | None]

    def input(self, position: int) -> int | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def tie(self, variables: Sequence[int | None], tie: Tie = Tie.TYPE, types: TypeSet = ANY) -> None:
        present = [variable for variable in variables if variable is not None]
        if len(present) > (types == ANY):
            self.problem.facts.append(Fact(self, present, types, tie))

    def allow(self, variable: int | None, types: TypeSet) -> None:
        self.tie([variable], types=types)

    def unknown(self, reason: str) -> None:
        self.problem.gaps.append((self, reason))

    def attribute(self, name: str) -> Bound | Open | None:
        attribute = self.node.attributes.get(name)
        return None if attribute is None else self.scope.resolve(attribute)

    def setting(self, name: str, default: object = None) -> Any:
        """The value of an attribute that a rule must know. An open one gives the default, and a gap."""
        found = self.attribute(name)
        if isinstance(found, Open):
            self.unknown(f"the dtypes of {self.node.op_type} depend on the attribute `{found.name}`")
        return found.attribute.value if isinstance(found, Bound) else default

    def variable_of(self, attribute: Open) -> int:
        known = self.problem.attributes
        if attribute.name not in known:
            known[attribute.name] = self.problem.variable("", f"@{attribute.name}")
        return known[attribute.name]

    def count(self, what: str, found: int, needed: int) -> None:
        if found != needed:
            raise SpecError(f"{self.node.op_type} needs {needed} {what}, and there are {found}")
