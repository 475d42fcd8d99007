"""Many files at once.

`shapesmt check` on a folder of 100 files: the corpus's specs and logs, in a seeded random order. The best
wall time of five runs of the whole process, with `--jobs 2` beside `--jobs 1`. It needs two idle cores, and
`--cpu` does not apply.
"""

import random
import shutil
import tempfile
import time
from pathlib import Path

from benchmarks.measure import ROOT, python, speedup, timed

FILES = 100


def run():
    corpus = sorted(path for suffix in ("shape", "log") for path in ROOT.glob(f"corpus/**/*.{suffix}"))
    best, outputs = {1: float("inf"), 2: float("inf")}, set()
    with tempfile.TemporaryDirectory() as folder:
        for number, path in enumerate(random.Random(0).sample(corpus, FILES)):
            shutil.copy(path, Path(folder, f"{number:03}_{path.name}"))
        for _ in range(5):  # in turns, so that a slow spell of the machine falls on both alike
            for jobs in best:
                command = ("-m", "shapesmt", "check", folder, "--jobs", jobs)
                took, done = timed(python, *command, clock=time.perf_counter)
                assert f"\n{FILES} files: " in done.stdout, done.stderr
                best[jobs] = min(best[jobs], took)
                outputs.add(done.stdout)
    assert len(outputs) == 1, "the output depends on --jobs"
    yield speedup(f"`--jobs 2` on {FILES} files", best[2], best[1], at_least=1.7, peer_name="`--jobs 1`")
