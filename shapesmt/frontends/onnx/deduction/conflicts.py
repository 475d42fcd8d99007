"""Few facts that explain a result: a minimal conflict, or the chain that ties two values."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from shapesmt.frontends.onnx.deduction.solver import Classes, Fact
from shapesmt.frontends.onnx.deduction.typesets import ANY, Tie


def minimal_conflict[Cause](count: int, facts: Sequence[Fact[Cause]]) -> list[Fact[Cause]]:
    """Facts that cannot hold together, but can without any one cause. Empty if all can hold."""
    by_cause = defaultdict[Cause, list[Fact[Cause]]](list)
    for fact in facts:
        by_cause[fact.cause].append(fact)
    groups = list(by_cause.values())
    classes = Classes(count, {fact.tie for fact in facts})
    last = next((i for i, group in enumerate(groups) if not classes.add(group)), None)
    if last is None:
        return []
    classes.undo(0)
    needed = _needed(classes, _nearest_first(groups[: last + 1]))
    # A node says many things. Only those that matter here are worth reading.
    parts = [[part] for group in needed for fact in group for part in _parts(fact)]
    places = {cause: i for i, cause in enumerate(by_cause)}
    return sorted((part for (part,) in _needed(classes, parts)), key=lambda fact: places[fact.cause])


def _parts[Cause](fact: Fact[Cause]) -> list[Fact[Cause]]:
    if fact.types == ANY or len(fact.variables) == 1:
        return [fact]
    alone = [Fact(fact.cause, (variable,), fact.types) for variable in fact.variables]
    return [*alone, fact._replace(types=ANY)]


def _nearest_first[Cause](groups: list[list[Fact[Cause]]]) -> list[list[Fact[Cause]]]:
    """Those that are connected to the last one, by their distance from it."""
    users = defaultdict[int, list[int]](list)
    for i, group in enumerate(groups):
        for fact in group:
            for variable in fact.variables:
                users[variable].append(i)
    order = [len(groups) - 1]
    seen = set(order)
    for i in order:
        for fact in groups[i]:
            for variable in fact.variables:
                for user in users.pop(variable, ()):
                    if user not in seen:
                        seen.add(user)
                        order.append(user)
    return [groups[i] for i in order]


def _needed[Cause](classes: Classes, groups: list[list[Fact[Cause]]]) -> list[list[Fact[Cause]]]:
    """QuickXplain, preferring earlier groups. Facts are added and taken back, so n groups cost n*log(n).

    `classes` must be consistent, and conflict with all of `groups`. It is left as it was.
    """
    if len(groups) == 1:
        return groups

    def beside(kept: list[list[Fact[Cause]]], rest: list[list[Fact[Cause]]]) -> list[list[Fact[Cause]]]:
        start = len(classes.trail)
        needed = _needed(classes, rest) if all(map(classes.add, kept)) else []
        classes.undo(start)
        return needed

    first, second = groups[: len(groups) // 2], groups[len(groups) // 2 :]
    from_second = beside(first, second)
    return beside(from_second, first) + from_second


class Chains[Cause]:
    def __init__(self, facts: Sequence[Fact[Cause]]) -> None:
        self._facts = facts
        self._users = defaultdict[int, list[int]](list)
        for number, fact in enumerate(facts):
            if len(fact.variables) > 1:
                for variable in fact.variables:
                    self._users[variable].append(number)

    def between(self, start: int, ends: Collection[int], loosest: Tie) -> list[Fact[Cause]]:
        """The facts on shortest chains from `start` to each of `ends`, which must be tied to it."""
        came_by: dict[int, tuple[int, int]] = {}
        queue, seen = [start], set[int]()
        for variable in queue:
            for number in self._users[variable]:
                if number not in seen and self._facts[number].tie <= loosest:
                    seen.add(number)
                    for other in self._facts[number].variables:
                        if other != start and other not in came_by:
                            came_by[other] = variable, number
                            queue.append(other)
        used = set()
        for variable in ends:
            while variable in came_by:
                variable, number = came_by.pop(variable)
                used.add(number)
        return [self._facts[number] for number in sorted(used)]
