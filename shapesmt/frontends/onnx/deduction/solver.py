"""Solving facts about types: a union-find for each kind of tie, with a set of types at each root.

The ties are nested equivalences, so their classes form a tree. A class allows what all those below it
allow, and a value may have what all those above it allow. No search is needed, and the answer is exact.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from shapesmt.frontends.onnx.deduction.typesets import ANY, Tie, TypeSet, loosest_tie, tied_to


class Fact[Cause](NamedTuple):
    """The variables are tied, and the first has one of the types."""

    cause: Cause
    variables: Sequence[int]
    types: TypeSet = ANY
    tie: Tie = Tie.TYPE


class Classes:
    """Takes facts one by one, and can take them back. Under the ith tie, v has the cell `v + i*count`."""

    def __init__(self, count: int, ties: Iterable[Tie]) -> None:
        self.ties = sorted({Tie.TYPE, *ties})
        self._layers = [(tie, i * count) for i, tie in enumerate(self.ties)]
        cells = count * len(self.ties)
        # A root holds its size, negated. Paths are never shortened, so that a union can be undone.
        self._parents = [-1] * cells
        self.types = [ANY] * cells
        # Each change: the list, the cell, and what it held.
        self.trail: list[tuple[list[int], int, int]] = []

    def root(self, cell: int) -> int:
        parents = self._parents
        while parents[cell] >= 0:
            cell = parents[cell]
        return cell

    def roots(self, variable: int) -> list[int]:
        """Its class under each of `ties`."""
        return [self.root(variable + offset) for _, offset in self._layers]

    def join(self, variables: Sequence[int], tie: Tie) -> None:
        """Must be followed by `narrow` of one of them, unless nothing has been narrowed yet."""
        parents, types, trail = self._parents, self.types, self.trail
        for layer, offset in self._layers:
            if layer < tie:
                continue
            kept = self.root(variables[0] + offset)
            for variable in variables[1:]:
                if (joined := self.root(variable + offset)) == kept:
                    continue
                if parents[joined] < parents[kept]:
                    kept, joined = joined, kept
                trail += (parents, kept, parents[kept]), (parents, joined, parents[joined])
                parents[kept] += parents[joined]
                parents[joined] = kept
                if types[joined] != ANY:
                    trail.append((types, kept, types[kept]))
                    types[kept] &= types[joined]

    def narrow(self, variable: int, allowed: TypeSet) -> bool:
        """False if no type is left."""
        types = self.types
        for tie, offset in self._layers:
            root = self.root(variable + offset)
            allowed = types[root] & (tied_to(allowed, tie) if offset else allowed)
            if allowed != types[root]:
                self.trail.append((types, root, types[root]))
                types[root] = allowed
        return allowed != 0

    def add[Cause](self, facts: Iterable[Fact[Cause]]) -> bool:
        """False, at once, if they conflict with those so far."""
        for _, variables, types, tie in facts:
            self.join(variables, tie)
            if not self.narrow(variables[0], types):
                return False
        return True

    def undo(self, length: int) -> None:
        """Back to when the trail had this length."""
        while len(self.trail) > length:
            cells, cell, held = self.trail.pop()
            cells[cell] = held


class Solution[Cause]:
    def __init__(self, count: int, facts: Sequence[Fact[Cause]]) -> None:
        self.facts = facts
        self.classes = classes = Classes(count, {fact.tie for fact in facts})
        # With all ties first, each narrowing is recorded at the class that it concerns in the end.
        for _, variables, _, tie in facts:
            if len(variables) > 1:
                classes.join(variables, tie)
                classes.trail.clear()
        self._history: dict[int, list[tuple[int, TypeSet]]] = {}
        self.is_consistent = True
        for number, (_, variables, types, _) in enumerate(facts):
            self.is_consistent &= classes.narrow(variables[0], types)
            while classes.trail:
                root = classes.trail.pop()[1]
                self._history.setdefault(root, []).append((number, classes.types[root]))

    def allows(self, facts: Iterable[Fact[Cause]]) -> bool:
        """Whether these could hold too."""
        holds = self.classes.add(facts)
        self.classes.undo(0)
        return holds

    def types_of(self, variable: int) -> TypeSet:
        types = ANY
        for root in self.classes.roots(variable):
            types &= self.classes.types[root]
        return types

    def class_of(self, variable: int) -> tuple[int, int]:
        """Equal for variables that must have one type, like a tensor put in a sequence and one taken out."""
        loosest, kind = loosest_tie(self.types_of(variable))
        layer = bisect_right(self.classes.ties, loosest) - 1
        return self.classes.roots(variable)[layer], kind if layer else 0

    def narrowings(self, variable: int) -> list[tuple[Fact[Cause], TypeSet]]:
        """For each cause that took types from the variable, its last fact to do so, and the types left."""
        left, steps = ANY, dict[Cause, tuple[Fact[Cause], TypeSet]]()
        events = [event for root in self.classes.roots(variable) for event in self._history.get(root, ())]
        for number, types in sorted(events):
            if left & ~types:
                left &= types
                steps[self.facts[number].cause] = self.facts[number], left
        return list(steps.values())
