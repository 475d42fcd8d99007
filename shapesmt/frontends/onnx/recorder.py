"""The Builder of an ONNX graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from shapesmt.frontends.onnx.values import Plain, Value
from shapesmt.smt import Deadline
from shapesmt.spec.builder import OUTSIDE, Builder, Doubts, running
from shapesmt.spec.constraints import Cases, Constraints, DimDeclaration, Message
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, Facts, Formula, Int, Term, conjuncts, maximum, variables_of, within


class Recorder(Builder):
    """Its axioms also hold that a dim is not 0, and the bounds that earlier nodes have required.

    Exporters compute with sizes at every step, and these facts keep the results short.
    """

    def __init__(self, constraints: Constraints, deadline: Deadline) -> None:
        super().__init__(constraints, deadline.remaining)
        self.node = ""
        # Counts the times that a rule has looked at data, which its operands' types do not show.
        self.looks = 0
        self.twins: dict[object, TensorType] = {}
        # The free data of which a mask has been made.
        self.masked: set[object] = set()
        # For each path: the results of the nodes so far, by their op and their operands' types.
        self.results: dict[object, dict[object, Any]] = {}
        # The graphs that have been followed: (path, graph, its values).
        self.visits: list[Any] = []
        # The axioms that rest on no requirement.
        self._always = Facts()
        # What the running node has shown, for `settle`.
        self._required: list[Bool] = []
        self._bounds: list[Bool] = []

    def declare(self, dim: DimDeclaration) -> Term:
        size = super().declare(dim)
        if dim.extent.min >= 1:
            self.gap(size == 0, OUTSIDE, "later")
            self.axioms.learn(size >= 1)
            self._always.learn(size >= 1)
        return size

    def require(self, demand: Bool, message: Message) -> None:
        requirements = self.constraints.requirements
        count = len(requirements)
        try:
            super().require(demand, message)
        finally:
            if len(requirements) > count:
                requirements[-1] = replace(requirements[-1], module=self.node)
        if self.path is True:
            self._required += [
                part
                for part in conjuncts(demand)
                if isinstance(part, Formula)
                and part.op == ">="
                and all(var.role == "dim" for var in variables_of(part))
            ]

    def gap(self, condition: Bool, reason: str, doubts: Doubts = None) -> None:
        if condition is not False:
            is_placed = self.origin.line or not self.node or reason is OUTSIDE
            super().gap(condition, reason if is_placed else f"in node `{self.node}`, {reason}", doubts)

    def outcome(self, lower: Int, upper: Int | None, subject: object = None, is_loose: bool = False) -> Term:
        self.looks += 1
        outcomes, count = self.constraints.outcomes, len(self.constraints.outcomes)
        lower, stated = maximum(lower, 0), upper
        # Bounds that cross where an earlier requirement fails would rule those sizes out, and so hide them.
        if upper is not None and not self._always.proves(lower <= upper):
            upper = maximum(lower, upper)
        size = super().outcome(lower, upper, subject, is_loose)
        # Twins are kept, so a rerun skips their outcomes. The others must still get the same numbers.
        self.outcomes_drawn -= subject is not None
        if len(outcomes) > count:
            self._always.learn(outcomes[-1].condition)
            is_ordered = stated is not None and self.axioms.proves(lower <= stated)
            self._bounds.append(within(size, lower, stated) if is_ordered else outcomes[-1].condition)
        return size

    def is_first(self, *check: object) -> bool:
        """Whether this check is new on this path. A rerun may skip one, as long as it does not fork."""
        return self._is_new(self.path, *check)

    def settle(self) -> None:
        """Learns from the node that has just ended. Within one, each rerun must meet the same forks."""
        if (self._required or self._bounds) and not self._nesting:
            for fact in (*self._bounds, *self._required):
                if not self.axioms.proves(fact):
                    self.axioms.learn(fact)
            self._required.clear()
            self._bounds.clear()
            self._path_facts.clear()

    def _facts_here(self) -> tuple[Facts, Facts]:
        path = self.path
        if path is not True and path not in self._path_facts:
            self._path_facts[path] = self.axioms.assuming(path), self._declared.assuming(path)
        return super()._facts_here()

    def simplified_here[T: (Int, Bool)](self, value: T) -> T:
        """Also uses the condition of the path."""
        return self._facts_here()[0].simplify(value)

    def plain(self, value: Value) -> Plain:
        """The value on this path."""
        return self.pick(value) if isinstance(value, Cases) else value

    @contextmanager
    def dry_run(self) -> Iterator[None]:
        """Nothing that is required or doubted inside is kept."""
        spec = self.constraints
        lists: list[list[Any]] = [spec.requirements, spec.gaps, spec.hazards, self.visits, self._required]
        lengths, recorded, results = [*map(len, lists)], set(self._recorded), self.results
        self.results = {}
        try:
            yield
        finally:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            self._recorded, self.results = recorded, results


def recorder() -> Recorder:
    current = running.get()
    assert isinstance(current, Recorder)
    return current
