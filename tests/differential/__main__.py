"""Runs the sweep: python -m tests.differential [PATTERN...]"""

import multiprocessing
import random
import re
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatchcase
from functools import partial

import click
import torch

from shapesmt.rules.registry import METHOD, RULES

from .entries import all_entries
from .trials import score

STAGES = ("sample", "rare", "error", "varied", "symbolic")


def _score(seed, effort, index):
    entry = all_entries()[index]
    # An alias or an in-place form shares most of its code with an entry that gets the full effort.
    return score(entry, seed, effort / 4 if ">" in entry.label else effort)


def _matches(entry, pattern):
    families = [f"family:{rule.family}" for rule in RULES.get(entry.rule, ())]
    names = [entry.label, entry.rule, entry.rule.removeprefix(METHOD), *families]
    return any(fnmatchcase(name, pattern) for name in names)


def _show(entry, result, examples):
    state = "WRONG" if result.wrong else "covered" if result.is_covered else "not covered"
    shares = ", ".join(f"{stage} {result.decided(stage):.0%}" for stage in ("sample", "varied", "symbolic"))
    print(f"{entry.label}: {state}" + (f" (decided: {shares})" if result.counts else ""))
    kinds = {}
    for stage, call, why in sorted(result.wrong, key=lambda wrong: len(wrong[1])):
        kinds.setdefault(
            re.sub(r"\[.*?\]|\(.*?\)|-?\d+|'\w+'|\w*(int|float|complex|bool)\w*", "", why)[:70], []
        ).append((stage, call, why))
    for (stage, call, why), *others in list(kinds.values())[:examples]:
        print(f"    {stage} {call[:260]}\n        {why}" + f" (and {len(others)} like it)" * bool(others))
    if not result.wrong:
        for reason, count in result.reasons.most_common(2):
            print(f"    unknown {count}x: {reason}")


@click.command(help="Compares the rules with torch. A PATTERN is a glob for an op, or family:NAME.")
@click.argument("patterns", nargs=-1)
@click.option("--seed", default=0)
@click.option("--effort", default=1.0, help="Scales the number of trials for each entry.")
@click.option("--share", default=1.0, help="Runs only this fraction of the entries, chosen by the seed.")
@click.option("--jobs", default=1)
@click.option("--examples", default=4, help="How many kinds of disagreement to show for each entry.")
@click.option("--verbose", is_flag=True, help="Lists the covered entries too.")
def main(patterns, seed, effort, share, jobs, examples, verbose):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    entries = all_entries()
    for pattern in patterns:
        if not any(_matches(entry, pattern) for entry in entries):
            print(f"no entry matches {pattern}")
    chosen = [
        i for i, entry in enumerate(entries) if not patterns or any(_matches(entry, p) for p in patterns)
    ]
    chosen = sorted(random.Random(seed).sample(chosen, round(share * len(chosen))))
    counts, tally = Counter(), Counter()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        for index, result in zip(chosen, pool.map(partial(_score, seed, effort), chosen), strict=True):
            entry = entries[index]
            if verbose or result.wrong or (not result.is_covered and ">" not in entry.label):
                _show(entry, result, examples)
            counts += result.counts
            tally.update({(entry.is_opinfo, "all"): 1, (entry.is_opinfo, "covered"): result.is_covered})
            tally["whole"] += entry.is_opinfo and result.is_covered and result.decided("sample") == 1
            tally["wrong"] += bool(result.wrong)
    for stage in STAGES:
        print(
            f"{stage}: "
            + ", ".join(f"{counts[stage, o]:,} {o}" for o in ("works", "fails", "unknown", "wrong"))
        )
    print(
        f"OpInfo entries: {tally[True, 'covered']} of {tally[True, 'all']} covered, "
        f"{tally['whole']} with every sample decided. "
        f"Other entries: {tally[False, 'covered']} of {tally[False, 'all']} covered. Wrong: {tally['wrong']}."
    )
    sys.exit(bool(tally["wrong"]))


main()
