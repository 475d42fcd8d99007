"""A seeded slice of the differential sweep. `python -m tests.differential` runs all of it."""

import subprocess
import sys
from pathlib import Path

from differential.entries import all_entries

from shapesmt.rules.registry import RULES


def test_a_slice_of_the_sweep_finds_nothing_wrong():
    # The sweep forks, which is not safe in a process that has used torch's threads.
    command = [
        sys.executable,
        "-m",
        "tests.differential",
        "--share",
        "0.2",
        "--effort",
        "0.25",
        "--jobs",
        "2",
    ]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 0 and "Wrong: 0." in result.stdout, result.stdout + result.stderr


def test_every_rule_has_an_entry():
    assert set(RULES) - {entry.rule for entry in all_entries()} == set()
