"""The choices that a draw is made of. They come from a seeded generator, or from Hypothesis."""

import random
from collections.abc import Callable, Mapping

from shapesmt.sampling.group import Group, Pick
from shapesmt.sampling.values import Values
from shapesmt.terms import Var

# Gives a position among some numbers. A lower one leads to a lower size.
type Choose = Callable[[range], int]
# For some dims, how many of their lowest values a draw may take.
type Reach = Mapping[Var, int]
# Past this many values, a uniform choice would hardly ever be a size that anyone uses.
_WIDE, _USUAL = 1 << 20, 1 << 12


def chooser(rng: random.Random) -> Choose:
    """Uniform half of the time, and otherwise uniform in the number of digits."""
    uniform = rng.random

    def choose(numbers: range) -> int:
        count = len(numbers)
        if count > _WIDE:
            count = count if uniform() < 0.2 else _USUAL
        if count <= 8 or (count <= _WIDE and uniform() < 0.5):
            return int(uniform() * count)
        scale = min(count, int(2 * (count + 1) ** uniform()))
        return rng.randrange(scale // 2 - 1, scale)

    return choose


def picker(choose: Choose, reach: Reach) -> Pick:
    """One choice for each dim, however often the search comes back to it."""
    positions: dict[Var, int] = {}

    def pick(variable: Var, values: Values) -> int:
        if variable not in positions:
            positions[variable] = choose(values.numbers[: reach[variable]] if reach else values.numbers)
        return positions[variable] % values.count

    return pick


def reaches(group: Group) -> list[Reach]:
    """Where many dims share a limit, the first ones would use it up. So most draws hold them back."""
    variables = group.variables
    if len(variables) < 3:
        return []

    def counts(share: int) -> dict[Var, int]:
        """How many values each dim has left, if those before it take so many."""
        found = dict.fromkeys(variables, 0)

        def pick(variable: Var, values: Values) -> int:
            found[variable] = values.count
            return min(share, values.count) - 1

        group.search(pick)
        return found

    fair, at_most = 2, counts(1)
    while all(count >= min(fair, at_most[v] // 2) for v, count in counts(fair).items()):
        if fair >= min(_WIDE, max(at_most.values())):
            return []
        fair += 1 + fair // 2
    even: list[Reach] = [dict.fromkeys(variables, fair)] * len(variables)
    lopsided: list[Reach] = [dict.fromkeys(variables, 2) | {variable: _WIDE} for variable in variables]
    return [*[{}] * len(variables), *even, *lopsided]
