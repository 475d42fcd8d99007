"""Choosing the sizes to run: the boundary first, and then random ones of each kind."""

import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import cycle

from shapesmt.analysis.result import Sizes, size_order
from shapesmt.sampling import Kind, Sampler
from shapesmt.sampling.choices import chooser
from shapesmt.smt import Undecided

_BOUNDARY_SHARE = 0.6
# So many draws look for sizes that have not been run.
_TRIES = 12
# A draw goes no further than this many values above a dim's least. The reach follows what runs cost.
_FIRST_REACH, _LEAST_REACH, _MOST_REACH = 4096, 4, 1 << 16
_CHEAP_WORK = 3e9


def or_declared(sampler: Sampler, kind: Kind) -> Kind:
    """The kind, if any size is known to be of it."""
    with suppress(Undecided):
        return kind if sampler.has(kind) else "declared"
    return "declared"


class Planner:
    """`features` tells what a run at some sizes would cover."""

    def __init__(
        self, sampler: Sampler, features: Callable[[Sizes], set[object]], rng: random.Random
    ) -> None:
        self._sampler, self._features, self._rng = sampler, features, rng
        self._reach: float = _FIRST_REACH
        self._least_work = 0.0
        self._given: set[tuple[int, ...]] = set()

    def sizes(self, runs: int) -> Iterator[Sizes]:
        """It never ends, so once a small set is used up, its sizes come again."""
        chosen = self._boundary(max(int(runs * _BOUNDARY_SHARE), 1))
        self._given = {tuple(sizes.values()) for sizes in chosen}
        # The smallest case of each requirement is what `check` reports, so none must be left for last.
        firsts = {self._sampler.predict(sizes).requirement: sizes for sizes in reversed(chosen)}
        chosen.sort(key=lambda sizes: sizes not in firsts.values())
        # The large ones wait for random ones between them, since the time may run out there.
        small, large = chosen[: len(chosen) * 2 // 3], chosen[len(chosen) * 2 // 3 :]
        yield from small
        draws = self._draws()
        for sizes in large:
            yield sizes
            yield next(draws)
        yield from draws

    def spent(self, sizes: Sizes, work: float, *, has_ended: bool) -> None:
        """Hears what a run cost. Some models are costly at any size, so the cheapest run sets the scale."""
        if has_ended:
            self._least_work = min(self._least_work or work, work)
        if work > max(_CHEAP_WORK, 2 * self._least_work):
            reach = min(self._reach, max(sizes.values(), default=0)) / 2
        else:
            reach = self._reach * 1.15
        self._reach = min(max(reach, _LEAST_REACH), _MOST_REACH)

    def _boundary(self, count: int) -> list[Sizes]:
        """If there are too many, those come first that cover something new, or are a dim's extreme."""
        points = self._sampler.boundary()
        names = points[0] if points else ()
        ends = {(name, end(sizes[name] for sizes in points)) for name in names for end in (min, max)}
        covered: set[object] = set()
        needed, others = list[Sizes](), list[Sizes]()
        for sizes in points:
            status = self._sampler.predict(sizes).status
            own = self._features(sizes) | {(status, end) for end in ends & sizes.items()}
            (others if own <= covered else needed).append(sizes)
            covered |= own
        self._rng.shuffle(others)
        return sorted([*needed, *others][:count], key=size_order)

    def _draws(self) -> Iterator[Sizes]:
        wanted: tuple[Kind, ...] = ("valid", "invalid", "valid", "declared", "valid")
        kinds: list[Kind] = [or_declared(self._sampler, kind) for kind in wanted]
        choose = chooser(self._rng)

        def within_reach(numbers: range) -> int:
            return choose(numbers[: int(self._reach)])

        for number, kind in enumerate(cycle(kinds)):
            for _ in range(_TRIES):
                sizes = self._sampler.source(kind)(within_reach)
                sizes = self._special(sizes) if number % 2 else sizes
                if tuple(sizes.values()) not in self._given:
                    break
            self._given.add(tuple(sizes.values()))
            yield sizes

    def _special(self, sizes: Sizes) -> Sizes:
        """Kernels change their ways at powers of two, and code confuses equal sizes. No spec shows either."""
        moved = dict(sizes)
        names = [name for name, size in sizes.items() if type(size) is int and size > 2]
        for name in self._rng.sample(names, min(len(names), self._rng.randint(1, 2))):
            lesser = [moved[other] for other in names if moved[other] < moved[name]]
            if lesser and self._rng.random() < 0.3:
                size = self._rng.choice(lesser)
            else:
                size = (1 << moved[name].bit_length() - 1) + self._rng.choice((-1, 0, 0, 1))
            if self._sampler.predict(moved | {name: size}).status != "undeclared":
                moved[name] = size
        return moved
