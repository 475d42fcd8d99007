"""Runs the rows, and prints the sections of docs/benchmarks.md."""

import compileall
import importlib
import multiprocessing
import os
import pkgutil
import re
import sys
from concurrent.futures import ProcessPoolExecutor

import click

from benchmarks import rows
from benchmarks.measure import CPU_CLOCK, ROOT

ROWS = sorted(module.name for module in pkgutil.iter_modules(rows.__path__))
PAGE = ROOT / "docs" / "benchmarks.md"


def section(name):
    """Prints a row's section as its figures come in. Returns it, and whether each target is met."""
    row = importlib.import_module(f"{rows.__name__}.{name}")
    title, _, method = row.__doc__.strip().partition("\n\n")
    lines = [
        f"## {title.removesuffix('.')} (`{name}`)\n\n{method}\n",
        "| Job | shapesmt | Peer or floor | Ratio | Target |\n|---|---|---|---|---|",
    ]
    print(*lines, sep="\n", flush=True)
    all_met = True
    for *cells, target, is_met in row.run():
        all_met &= is_met
        lines.append(f"| {' | '.join(cells)} | {target}{'' if is_met else ': **missed**'} |")
        print(lines[-1], flush=True)
    print(flush=True)
    return "\n".join(lines) + "\n", all_met


def write(name, text):
    page = PAGE.read_text()
    old = re.search(rf"(?ms)^## [^\n]*\(`{name}`\)$.*?(?=\n## |\Z)", page)
    PAGE.write_text(page[: old.start()] + text + page[old.end() :] if old else f"{page}\n{text}")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(ROWS))
@click.option("--cpu", is_flag=True, help="Measure CPU time, for a machine that is busy.")
@click.option("--write", "writes", is_flag=True, help="Put the results in docs/benchmarks.md.")
def main(names, cpu, writes):
    """Times shapesmt beside its peers: all rows, or the named ones. Exits 1 if a target is missed."""
    if cpu:
        os.environ[CPU_CLOCK] = "1"
    compileall.compile_dir(ROOT / "shapesmt", quiet=1)  # as an install does
    missed = []
    for name in names or ROWS:
        # A fresh process, so that no row pays for, or gains from, what another has loaded.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            text, all_met = pool.submit(section, name).result()
        if writes:
            write(name, text)
        missed += [] if all_met else [name]
    sys.exit(f"missed a target: {', '.join(missed)}" if missed else 0)
