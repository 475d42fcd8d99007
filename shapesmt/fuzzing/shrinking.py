"""Making a failure's sizes smaller."""

from collections.abc import Callable, Iterable

from shapesmt.analysis.result import Labelled, Sizes
from shapesmt.sampling import Sampler

_SCANNED = 128


def shrink(sampler: Sampler, start: Sizes, still_fails: Callable[[Sizes], bool]) -> None:
    """Each call of `still_fails` that returns True is at smaller sizes than the last."""
    best, status = sampler.shrink(start, still_fails), sampler.predict(start).status
    # Bisection takes a fault to last as a size grows. One that comes and goes needs a search from below.
    for values in (_divisors, _lowest):
        for name in (name for name, size in best.items() if not isinstance(size, Labelled)):
            for size in values(best[name], sampler.constraints.dims[name].extent.min):
                sizes = best | {name: type(best[name])(size)}
                if sampler.predict(sizes).status == status and still_fails(sizes):
                    best = sizes
                    break


def _divisors(size: int, least: int) -> Iterable[int]:
    return (size // n for n in range(min(size // max(least, 1), 4096), 1, -1) if size % n == 0)


def _lowest(size: int, least: int) -> Iterable[int]:
    return range(least, min(size, least + _SCANNED))
