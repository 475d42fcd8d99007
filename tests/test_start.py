"""Start-up stays short because a job loads only what it needs."""

import subprocess
import sys
from pathlib import Path

import pytest

import shapesmt

ROOT = Path(__file__).parents[1]
HEAVY = {"hypothesis", "multiprocessing", "numpy", "onnx", "onnx_ir", "sympy", "torch", "z3"}
OTHER_JOBS = [
    "export.models", "frontends.archive", "frontends.onnx", "frontends.pytorch", "frontends.saved",
    "frontends.script", "sampling",
]  # fmt: skip


def modules_after(code):
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    done = subprocess.run([sys.executable, "-c", listing + code], cwd=ROOT, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return set(done.stderr.split())


def test_importing_the_package_loads_none_of_its_modules():
    assert not {name for name in modules_after("import shapesmt") if name.startswith("shapesmt.")}


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize(
    ("file", "unused"),
    [("small/unet_skip.shape", ["export", "frontends.logs"]), ("logs/resnet_classifier.log", [])],
)
def test_a_check_loads_nothing_of_other_jobs(file, unused, form):
    arguments = ["shapesmt", "check", f"corpus/{file}", "--format", form]
    loaded = modules_after(f"sys.argv = {arguments}; from shapesmt.cli import main; main()")
    assert "shapesmt.analysis.check" in loaded
    assert not loaded & {*HEAVY, *(f"shapesmt.{name}" for name in OTHER_JOBS + unused)}


def test_each_public_name_resolves():
    assert [name for name in shapesmt.__all__ if not hasattr(shapesmt, name)] == []
    assert not hasattr(shapesmt, "nothing")
