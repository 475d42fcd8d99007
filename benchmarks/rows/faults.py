"""Seeded faults.

Each fault of `benchmarks/faults.py` gets 100 runs, with each of five seeds. The peer draws each dim uniformly
from its range, and has the same data and the same comparison. A cell says with how many seeds the fault was
found, and the median run that found it. Without its fault, no subject may show a disagreement.
"""

import random
from statistics import median_low
from unittest import mock

from benchmarks.faults import FAULTS
from benchmarks.measure import Figure
from shapesmt.fuzzing.planning import Planner

SEEDS = range(5)


def uniform(seed):
    def sizes(planner, runs):
        rng, dims = random.Random(seed), planner._sampler.constraints.dims
        while True:
            yield {name: rng.randint(dim.extent.min, dim.extent.max) for name, dim in dims.items()}

    return mock.patch.object(Planner, "sizes", sizes)


def finding_run(subject, seed):
    report = subject(True, seed=seed, timeout=600)
    return min((failure.first_run for failure in report.failures), default=None)


def cell(runs):
    found = [run for run in runs if run]
    return f"{len(found)} of {len(runs)}" + (f", run {median_low(found)}" if found else "")


def run():
    ours, theirs = [], []
    for title, subject in FAULTS.items():
        subject(False, timeout=600).assert_agrees()
        ours.append([finding_run(subject, seed) for seed in SEEDS])
        theirs.append([])
        for seed in SEEDS:
            with uniform(seed):
                theirs[-1].append(finding_run(subject, seed))
        yield Figure(title, cell(ours[-1]), cell(theirs[-1]))
    counts = [[sum(map(bool, runs)) for runs in zip(*table, strict=True)] for table in (ours, theirs)]
    texts = [f"{min(found)} to {max(found)}" if len(set(found)) > 1 else str(found[0]) for found in counts]
    is_met = min(counts[0]) >= 0.95 * len(FAULTS)
    yield Figure(f"Found with one seed, of {len(FAULTS)}", *texts, "", "at least 95%", is_met)
