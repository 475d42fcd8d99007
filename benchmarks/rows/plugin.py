"""The pytest plugin.

The best of nine runs of pytest on 200 files of one empty test each, with the plugin and without it.
"""

import tempfile
from pathlib import Path

from benchmarks.measure import cost, python, timed


def run():
    with tempfile.TemporaryDirectory() as folder:
        for i in range(200):
            Path(folder, f"test_{i}.py").write_text("def test(): pass\n")
        command = ("-m", "pytest", "--disable-plugin-autoload", "--rootdir", folder, folder)
        best = {("-p", "pytest_shapesmt"): float("inf"), (): float("inf")}
        for _ in range(9):
            for options in best:
                took, done = timed(python, *command, *options)
                assert done.returncode == 0, done.stdout
                best[options] = min(best[options], took)
    yield cost("A run without specs", *best.values(), at_most=1.05)
