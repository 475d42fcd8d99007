"""Runs the rows, and prints the sections of docs/benchmarks.md."""

import compileall
import importlib
import multiprocessing
import os
import pkgutil
import platform
import re
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import click

from benchmarks import rows
from benchmarks.measure import CPU_CLOCK, ROOT

ROWS = sorted(module.name for module in pkgutil.iter_modules(rows.__path__))
# These are slow, and count what is found instead of timing it, so they run only when they are named.
ON_REQUEST = ["faults"]
PAGE = ROOT / "docs" / "benchmarks.md"


def machine():
    cpus = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    z3, torch = (version(package) for package in ("z3-solver", "torch"))
    return (
        f"The figures are from {os.process_cpu_count()} cores ({model[1] if model else platform.machine()}), "
        f"with Python {platform.python_version()}, Z3 {z3} and torch {torch}."
    )


def section(name):
    """Prints a row's section as its figures come in. Returns it, and whether each target is met."""
    row = importlib.import_module(f"{rows.__name__}.{name}")
    title, _, method = row.__doc__.strip().partition("\n\n")
    method += "\nThese times are CPU times." * bool(os.environ.get(CPU_CLOCK))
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
    page = re.sub(r"(?m)^The figures are from .*", machine(), PAGE.read_text())
    old = re.search(rf"(?ms)^## [^\n]*\(`{name}`\)$.*?(?=\n## |\Z)", page)
    PAGE.write_text(page[: old.start()] + text + page[old.end() :] if old else f"{page}\n{text}")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(ROWS))
@click.option("--cpu", is_flag=True, help="Measure CPU time, for a machine that is busy.")
@click.option("--write", "writes", is_flag=True, help="Put the results in docs/benchmarks.md.")
def main(names, cpu, writes):
    """Times shapesmt beside its peers: the usual rows, or named ones. Exits 1 if a target is missed."""
    if cpu:
        os.environ[CPU_CLOCK] = "1"
    compileall.compile_dir(ROOT / "shapesmt", quiet=1)  # as an install does
    missed = []
    print(machine(), end="\n\n", flush=True)
    for name in names or [row for row in ROWS if row not in ON_REQUEST]:
        start = time.monotonic()
        # A fresh process, so that no row pays for, or gains from, what another has loaded.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            try:
                text, all_met = pool.submit(section, name).result()
            except Exception:  # such as a peer that is not installed; the other rows can still run
                traceback.print_exc()
                text, all_met = "", False
        print(f"{name} took {time.monotonic() - start:.0f} s\n", file=sys.stderr)
        if writes and text:
            write(name, text)
        missed += [] if all_met else [name]
    sys.exit(f"failed, or missed a target: {', '.join(missed)}" if missed else 0)
