"""Each corpus file against the result that it states, and the real architectures against eager torch."""

import json
import re
from pathlib import Path

import pytest
import torch
from brute_force import value
from torch_oracle import TORCH

from shapesmt import Spec, load
from shapesmt.analysis.result import sizes_text

ROOT = Path(__file__).parents[1]
CORPUS = ROOT / "corpus"
LOGS = json.loads((CORPUS / "logs" / "expected.json").read_text())
PROOFS = [line for line in (ROOT / "tests/data/proofs.txt").read_text().splitlines() if line[0] != "#"]


@pytest.mark.parametrize("path", sorted(CORPUS.rglob("*.shape")), ids=lambda path: path.stem)
def test_spec_has_its_expected_result(path):
    expected = dict(re.findall(r"# expect (\w+): (.*)", path.read_text()))
    spec = load(path)
    report = spec.check()
    actual = {
        "verdict": report.verdict,
        "counterexample": sizes_text(report.counterexample or {}),
        "valid": report.valid,
        "conflict": ", ".join(str(entry["line"]) for entry in report.conflict),
    }
    assert "verdict" in expected
    assert {key: actual[key] for key in expected} == expected
    assert not report.result.undecided
    assert Spec.from_json(spec.to_json()).check().to_dict() == report.to_dict()
    written = Spec.from_text(spec.to_text())
    again = written.check()
    assert (again.verdict, again.counterexample, again.tightened) == (
        report.verdict,
        report.counterexample,
        report.tightened,
    )
    assert written.shapes().keys() == {
        name for name, value in spec._constraints.tensors.items() if value.arms
    }


def test_every_log_has_an_expected_result():
    assert set(LOGS) == {path.name for path in (CORPUS / "logs").glob("*.log")}


@pytest.mark.parametrize("name", LOGS)
def test_log_has_its_expected_result(name):
    report = load(CORPUS / "logs" / name).explain().to_dict()
    assert {key: report[key] for key in LOGS[name]} == LOGS[name]


@pytest.mark.parametrize("line", PROOFS)
def test_nonlinear_claim_is_decided(line):
    verdict, dims, assumptions, claim = (part.strip() for part in line.split("|"))
    lines = [f"dim {dims}", *(f"assume {text}" for text in assumptions.split(";") if text), f"assert {claim}"]
    report = Spec.from_text("\n".join(lines)).check()
    assert (report.verdict, report.result.undecided) == (verdict, [])
    assert verdict == "proved" or not value(claim, report.counterexample)


def runs_in_torch(path, sizes):
    """The statements of these specs are PyTorch as they stand. Meta tensors keep the real sizes cheap."""

    def embedding(indices, table):
        if indices.device.type == "cpu" and indices.max() >= len(table):
            raise IndexError
        return torch.embedding(table, indices.to("meta"))

    def declare(match):
        return "; ".join(f"{name} = empty({match[3]}, dtype={match[2]})" for name in match[1].split(", "))

    text = re.sub(r"(?m)^dim .*", "", re.sub(r"(?m)^tensor (.+): (\w+)(\[.*\])", declare, path.read_text()))
    # Positions need real values, since no meta kernel checks an index.
    text = text.replace("embedding(arange(seq)", "embedding(arange(seq, device='cpu')")
    try:
        with torch.device("meta"):
            exec(text, TORCH | {"embedding": embedding} | sizes)
    except RuntimeError, IndexError, AssertionError:
        return False
    return True


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("bert_base", [(1, 1), (64, 512), (2, 514)]),
        ("vit_b16", [(1, 224, 224), (2, 112, 463), (1, 224, 240)]),
        ("swin_t", [(1, 224, 224), (2, 451, 672), (1, 336, 224), (1, 224, 452)]),
        ("unet", [(1, 64, 64), (8, 1024, 80), (1, 72, 64)]),
        ("llama_decode", [(1, 0, 1), (2, 8191, 7), (1, 8000, 192), (1, 8000, 193), (1, 8192, 1)]),
        ("wav2vec2", [(1, 399), (1, 400), (8, 480000)]),
    ],
)
def test_architecture_agrees_with_torch(name, points):
    path = CORPUS / f"{name}.shape"
    report = load(path).check()
    assert not runs_in_torch(path, report.counterexample)
    for point in points:
        sizes = dict(zip(report.counterexample, point, strict=True))
        assert runs_in_torch(path, sizes) == value(report.valid, sizes), sizes
