"""Many checks in one process.

10,000 seeded specs, all with names and numbers of their own, so that nothing is reused: layers, conflicts,
data-dependent sizes, products, and some that need Z3. Memory is the process's peak at the end, beside its
peak after the first 4,000, which fill the bounded cache of terms. Garbage is collected every 1,000 checks,
since Python's own full collections are too far apart to tell it from a leak. Then four threads check the same
specs again, and each report is compared.
"""

import gc
import random
from concurrent.futures import ThreadPoolExecutor

import shapesmt
from benchmarks.measure import Figure, cost, megabytes, peak_megabytes, seconds, timed

CHECKS, SETTLED, THREADS = 10_000, 4_000, 4
# Each kind of spec, and its share.
KINDS = {
    "dim {a} in 1..{n}\ntensor x: [{a}, {k}]\ny = relu(x).view(-1, {k}).T\nassert y.shape[1] <= {n}": 8,
    "dim {a} in {k}..{n}\nassume {a} < {k}": 6,
    "dim {a} in 1..{n}\ntensor x: [{a}]\nassert x[x > 0].shape[0] <= {a}": 3,
    "dim {a}, {b} in 1..{n}\nassume {a} % {k} == 0\nassert ({a} * {b}) % {k} == 0": 3,
    "dim {a} in 1..{n}\ntensor x: [1, 1, {a}]\ny = x.view(-1, {k})": 2,
    "dim {a}, {b} in 1..\nassume {k} * {a} + 7 * {b} == {n}\nassert {a} + {b} <= {n} // 7": 1,
}


def answer(seed):
    """Only a hash of the report is kept, so that the benchmark's own memory stays flat."""
    if seed % 1000 == 0:
        gc.collect()
    rng = random.Random(seed)
    [kind] = rng.choices(list(KINDS), KINDS.values())
    text = kind.format(a=f"a{seed}", b=f"b{seed}", k=rng.randint(8, 13), n=rng.randint(1000, 90_000))
    report = shapesmt.Spec.from_text(text).check()
    assert not report.result.undecided, text
    return hash(str(report.to_dict()))


def run():
    early, first = timed(list, map(answer, range(SETTLED)))
    settled = peak_megabytes()
    late, rest = timed(list, map(answer, range(SETTLED, CHECKS)))
    yield cost("A later check, beside an early one", late / (CHECKS - SETTLED), early / SETTLED, at_most=1.2)
    yield cost(f"Memory after {CHECKS:,} checks", peak_megabytes(), settled, at_most=1.1, show=megabytes)
    with ThreadPoolExecutor(THREADS) as pool:
        took, again = timed(lambda: list(pool.map(answer, range(CHECKS), buffersize=4 * THREADS)))
    alike = sum(a == b for a, b in zip(first + rest, again, strict=True))
    result = f"{alike:,} in {seconds(took)}"
    peer = f"one thread {seconds(early + late)}"
    yield Figure(f"The same reports from {THREADS} threads", result, peer, "", "all", alike == CHECKS)
