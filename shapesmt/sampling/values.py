"""Sets of values for one dim, as unions of arithmetic progressions."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import gcd

Runs = list[range]
_MAX_RUNS, _MAX_POINTS = 64, 8_192
_LISTED = 64


def between(run: range, low: int | None, high: int | None) -> range:
    start = 0 if low is None else max(0, -((run.start - low) // run.step))
    return run[start : None if high is None else max(0, (high - run.start) // run.step + 1)]


def congruent(run: range, slope: int, rest: int, modulus: int) -> range:
    """The members x for which the modulus divides `slope*x + rest`."""
    per_step, at_start = slope * run.step, slope * run.start + rest
    shared = gcd(per_step, modulus)
    if at_start % shared:
        return run[:0]
    period = abs(modulus) // shared
    return run[-at_start // shared * pow(per_step // shared, -1, period) % period :: period]


def hull(values: Sequence[int]) -> range:
    """The shortest progression that holds these ascending values."""
    if not values:
        return range(0)
    return range(values[0], values[-1] + 1, gcd(*(value - values[0] for value in values)) or 1)


def united(runs: Runs, whole: range) -> Runs:
    """At least these runs, which all lie in `whole`, as few runs."""
    merged: Runs = []
    for run in sorted(filter(None, runs), key=lambda run: (run.start, run.step)):
        last = merged[-1] if merged else None
        if last and run.step % last.step == 0 and run[0] in last and run[-1] in last:
            continue
        if (
            last
            and run.step == last.step
            and run[0] in range(last.start, last[-1] + last.step + 1, last.step)
        ):
            merged[-1] = range(last.start, run.stop, last.step)
        else:
            merged.append(run)
    is_few = len(merged) <= _MAX_RUNS or sum(map(len, merged)) <= 2 * len(merged) <= _MAX_POINTS
    return merged if is_few else [whole]


class Values:
    """Ascending values, by position. Where runs overlap, a value can have several positions."""

    def __init__(self, runs: Sequence[Sequence[int]], unit: int = 1) -> None:
        """`unit` is the step of the dim's values, whatever the other dims are."""
        self.count = sum(map(len, runs))
        if len(runs) > 1 and self.count <= max(_LISTED, 2 * len(runs)):
            runs = [sorted({value for run in runs for value in run})]
            self.count = len(runs[0])
        self._runs = runs
        # A number for each position. A value keeps its number when an earlier dim shrinks and so moves the
        # start or the step, which lets a failure that needs this value survive.
        first = runs[0][0] // unit if self.count else 0
        is_progression = len(runs) == 1 and isinstance(runs[0], range) and self.count > 1
        step = (runs[0][1] - runs[0][0]) // unit if is_progression else 1
        self.numbers = range(first, first + self.count * step, step)

    def __getitem__(self, position: int) -> int:
        runs = self._runs
        if len(runs) == 1:
            return runs[0][position]
        span = range(min(run[0] for run in runs), max(run[-1] for run in runs) + 1)
        return span[bisect_left(span, position + 1, key=self.up_to)]

    def up_to(self, value: int) -> int:
        """How many are at most this value."""
        return sum(
            len(between(run, None, value)) if isinstance(run, range) else bisect_right(run, value)
            for run in self._runs
        )

    def listed(self) -> list[int]:
        return sorted({value for run in self._runs for value in run})
