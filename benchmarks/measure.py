"""What rows share: clocks, and the figures that they report."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
CPU_CLOCK = "SHAPESMT_BENCHMARK_CPU"


class Figure(NamedTuple):
    """A line of a row's table."""

    job: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    is_met: bool = True


def clock():
    """Wall time; with `--cpu`, the CPU time of this process and its finished children."""
    if not os.environ.get(CPU_CLOCK):
        return time.perf_counter()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(function, *args, repeat=1, clock=clock):
    """The best time of `repeat` calls, and the last result."""
    best = float("inf")
    for _ in range(repeat):
        start = clock()
        result = function(*args)
        best = min(best, clock() - start)
    return best, result


def peak_megabytes():
    """Of this process. macOS counts it in bytes, and Linux in kilobytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)


def python(*args):
    """Runs a fresh interpreter in the checkout, so that `-m shapesmt` is this checkout's."""
    return subprocess.run([sys.executable, *map(str, args)], cwd=ROOT, capture_output=True, text=True)


def seconds(value):
    if value < 0.1:
        return f"{value * 1000:.{1 if value < 0.01 else 0}f} ms"
    return f"{value:.{2 if value < 1 else 1 if value < 10 else 0}f} s"


def megabytes(value):
    return f"{value:.{1 if value < 10 else 0}f} MB"


def times(ratio):
    return f"{ratio:,.{2 if ratio < 2 else 1 if ratio < 20 else 0}f}x"


def speedup(job, ours, peer, *, at_least=None, peer_name="", show=seconds):
    """How many times faster we are than the peer."""
    ratio, target = peer / ours, f"at least {at_least}x" if at_least else ""
    shown = f"{peer_name} {show(peer)}".strip()
    return Figure(job, show(ours), shown, f"{times(ratio)} faster", target, ratio >= (at_least or 0))


def cost(job, ours, floor, *, at_most=None, peer_name="", show=seconds):
    """How many times the floor we take."""
    ratio, target = ours / floor, f"at most {at_most}x" if at_most else ""
    shown = f"{peer_name} {show(floor)}".strip()
    return Figure(job, show(ours), shown, times(ratio), target, ratio <= (at_most or ratio))
