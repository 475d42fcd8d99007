"""The plugin, in real pytest runs."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from shapesmt import Spec, SpecError
from shapesmt.testing import assert_works, unmet_expectations

pytest_plugins = ["pytester"]
ROOT = Path(__file__).parents[1]
# Whether or not its entry point is installed, the plugin is loaded once.
PLUGIN = ["-p", "no:shapesmt", "-p", "pytest_shapesmt"]
EVEN = "dim h, w in 1..9\nassert h % 2 == 0\n"


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return lambda *options: pytester.runpytest_inprocess(*PLUGIN, *options)


def test_specs_are_collected_and_judged(pytester, run):
    pytester.makefile(
        ".shape",
        proved="dim n in 1..9\nassert n < 10",
        declared=f"# expect counterexample: h=1, w=1\n{EVEN}",
        undeclared=EVEN,
        malformed="dim n in",
        library="op pairs(x: [n]) -> [n // 2, 2]",
    )
    pytester.makepyfile("def test_fixture(assert_works): assert_works('proved.shape')")
    result = run()
    result.assert_outcomes(passed=4, failed=2)
    result.stdout.fnmatch_lines(
        ["malformed.shape:1:*error*", "*expected verdict: proved, but got refuted", "*2 | assert h % 2 == 0"]
    )
    run("-m", "not shapesmt").assert_outcomes(passed=1, deselected=5)
    run("-o", "shapesmt_files=p*.shape").assert_outcomes(passed=2)


def test_specs_can_be_fuzzed_too(pytester, run, monkeypatch):
    pytester.makefile(
        ".shape",
        rows="dim n in 1..9\ntensor x: [n]\ny = flip(x, [0])",
        none="# expect verdict: conflict\ndim n in 1..9\nassume n > 9",
    )
    run("--shapesmt-fuzz").assert_outcomes(passed=3, skipped=1)
    monkeypatch.setattr(torch, "flip", lambda x, dims: x[:5])
    result = run("--shapesmt-fuzz", "rows.shape")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*at n=6*"])
    assert run("-o", "shapesmt_timeout=soon").ret == pytest.ExitCode.USAGE_ERROR


@pytest.mark.parametrize(
    ("comments", "complaint"),
    [
        ("\ufeff# expect verdict: refuted\r\n# expect counterexample: w=1,h = 1 \r", ""),
        ("# expect valid: h % 2 != 1 and w < 100", ""),
        ("# expect valid: h % 4 == 0", ":1: expected valid: h % 4 == 0, but got h % 2 == 0"),
        ("# expect valid: k > 1", ":1: `k > 1` cannot be compared: unknown name `k`"),
        ("# expect counterexample: h=3, w=1", "but got h=1, w=1"),
        ("# expect conflict: 2", "but got none"),
        ("# expect verdikt: refuted", "did you mean `verdict`"),
        ("# expect verdict: refute", "did you mean `refuted`"),
        ("# expect verdict: refuted\n# expect verdict: proved", "line 1 already says"),
    ],
)
def test_expectations(tmp_path, comments, complaint):
    (path := tmp_path / "a.shape").write_bytes(f"{comments}\n{EVEN}".encode())
    text = unmet_expectations(path)
    assert complaint in text and bool(text) == bool(complaint)


def test_a_failure_that_was_expected_must_occur(tmp_path):
    (path := tmp_path / "a.shape").write_text("# expect valid: n < 10\ndim n in 1..9\nassert n < 10")
    assert "expected verdict: refuted, but got proved" in unmet_expectations(path)


def test_assert_works():
    model, args, n = (
        torch.nn.PixelUnshuffle(2),
        (torch.ones(1, 1, 4, 4),),
        torch.export.Dim("n", min=2, max=9),
    )
    assert assert_works(model, args, dynamic_shapes=({2: 2 * n},)).verdict == "proved"
    assert_works(model, args, dynamic_shapes=({2: n},), assume=["n % 2 == 0"])
    with pytest.raises(AssertionError, match="the smallest size that fails is n=3"):
        assert_works(model, args, dynamic_shapes=({2: n},))
    with pytest.raises(AssertionError, match="unknown"):
        assert_works(Spec.from_text("dim n\nunknown_if(n > 3, 'why')"))
    with pytest.raises(SpecError, match="has its ranges already"):
        assert_works(Spec.from_text(EVEN), dims={"h": 2})


def test_the_plugin_imports_nothing_beyond_pytest():
    code = (
        "import pytest, sys; old = {*sys.modules}; import pytest_shapesmt; print(*sys.modules.keys() - old)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).split() == [b"pytest_shapesmt"]
