"""A requirement that both sides of a branch on data share does not depend on that data.

Without this, a count of which only bounds are known would keep every later failure from being certain.
"""

from dataclasses import replace

from shapesmt.frontends.promises import depends_on_data
from shapesmt.spec.constraints import Requirement
from shapesmt.terms import Bool, all_of, negate

# The way that a path has taken at each fork.
Ways = tuple[Bool, ...]


def merged(requirements: list[Requirement], ways: dict[Requirement, Ways]) -> list[Requirement]:
    """Each keeps its position. The first of a group stands for all of it."""
    groups: dict[object, dict[Ways, list[int]]] = {}
    for i, requirement in enumerate(requirements):
        if requirement in ways and depends_on_data(requirement.when):
            group = groups.setdefault((requirement.demand, requirement.origin[:2]), {})
            group.setdefault(ways[requirement], []).append(i)
    result = list(requirements)
    for group in groups.values():
        _join_siblings(group)
        for path, (first, *others) in ((path, sorted(members)) for path, members in group.items()):
            if others:
                result[first] = replace(result[first], when=all_of(path))
                for i in others:
                    result[i] = replace(result[i], when=False)
    return result


def _join_siblings(group: dict[Ways, list[int]]) -> None:
    pending = list(group)
    while pending:
        path = pending.pop()
        for i in reversed(range(len(path) if path in group else 0)):
            sibling = (*path[:i], negate(path[i]), *path[i + 1 :])
            if depends_on_data(path[i]) and sibling in group:
                pending.append((*path[:i], *path[i + 1 :]))
                group.setdefault(pending[-1], []).extend([*group.pop(path), *group.pop(sibling)])
                break
