"""Fuzzing, on subjects whose faults are known."""

import ctypes
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from click.testing import CliRunner

import shapesmt
from shapesmt import Dim, Spec, SpecError, TensorType, fuzz_op, ops
from shapesmt.cli import cli
from shapesmt.fuzzing import campaign

ROOT = Path(__file__).parents[1]
N = Dim("n", max=300)
VECTOR = (TensorType([N]),)
pytestmark = pytest.mark.usefixtures("forget_custom_ops")


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def traced(model, example=None):
    model = model if isinstance(model, torch.nn.Module) else Model(model)
    example = torch.randn(5, 3) if example is None else example
    return shapesmt.from_torch(model, (example,), dynamic_shapes=({0: torch.export.Dim("n", min=1, max=99)},))


def found(report):
    return [(failure.kind, failure.sizes) for failure in report.failures]


@pytest.mark.parametrize(
    "text",
    [
        "dim n in 0..20; tensor x: [n, 6]; y = x[1:, [0, 2]].mT.to(float16).reshape(-1, 4).max(1).values",
        "dim n in 1..9; tensor x: [n]; for i in range(n):;  x = cat([x, x[:1]]); if n > 4:;  x = x[None]",
        "dim n in 1..9; def f(a: [k]):;  tensor w: [3, k];  return w @ a; tensor x: [n]; y = f(x); y[0] += 1",
        "dim n in 1..9; tensor x: [n]; kept = x[x > 0]; assume len(kept) > 0; y = topk(kept, 2)[0]",
        "dim n in 1..9; tensor i: int64[4]{values=0..n}; tensor t: [6, 2]; y = embedding(i, t)",
        "dtype T in {int32, float32}; dim b[0..2] in 1..4; tensor x: T[*b, 2]; y = softmax(x, -1)",
        "dim n in 1..6; tensor x: [n, n]; y = linalg.inv(x); assert y is [n, n] and y.dtype == float32",
        "dim n in 1..6; tensor x: [n, 2, 3, 3]{order=[0, 2, 3, 1]}; y = group_norm(x, 2)",
    ],
)
def test_specs_agree_with_torch(text):
    report = Spec.from_text(text.replace("; ", "\n")).fuzz(runs=20)
    report.assert_agrees()
    assert report.agreed["worked"] >= 5 and not report.skipped


def test_a_declared_op_is_held_against_its_function():
    spec = Spec.from_text("op half(x: [n]) -> [n // 2]\ndim n in 2..50\ntensor x: [n]\ny = half(x)")
    assert "stood in for the real ops: half" in str(spec.fuzz(runs=3))
    real = {"half": lambda x: x[::2].clone()}
    [failure] = spec.fuzz(real, runs=20).failures
    assert (failure.kind, failure.sizes, failure.mismatch.origin.line) == ("shape", {"n": 3}, 4)
    with pytest.raises(AssertionError, match=r"(?s)float32\[1\].*float32\[2\]"):
        exec(failure.script, {"spec": spec, "real": real})
    with pytest.raises(SpecError, match="did you mean `half`"):
        spec.fuzz({"halfs": len})


def test_a_spec_calls_nothing_that_has_no_rule(tmp_path):
    spec = Spec.from_text(f"dim n in 1..4\ny = from_file({str(tmp_path / 'made')!r}, True, n)")
    assert spec.fuzz(runs=3).verdict == "unknown"
    assert not list(tmp_path.iterdir())


def test_a_time_limit_that_is_too_short_gives_unknown():
    report = shapesmt.load(ROOT / "corpus" / "unet.shape").fuzz(timeout=1e-6)
    assert report.exit_code == 3 and "time limit" in str(report)


def test_coverage_names_what_was_missed():
    spec = Spec.from_text("dim n in 1..9000\ntensor x: [n]\nif n > 5000:\n  x = x[:9]\nassert n != 7000")
    whole, part = (spec.fuzz(runs=20, max_elements=most).to_dict() for most in (10_000, 1000))
    assert all(item["covered"] for item in whole["branches"] + whole["requirements"])
    assert whole["ranges"] == {"n": {"min": 1, "max": 9000}} and part["ranges"]["n"]["max"] == 1001
    assert [(item["line"], item["covered"]) for item in part["requirements"]] == [(5, False)]
    assert any("500" in item["condition"] and not item["covered"] for item in part["branches"])


@pytest.mark.parametrize(
    ("real", "upper", "lower", "kind", "size"),
    [
        (lambda x: x.view(-1, 2).flatten(), lambda x: x.shape, None, "raises", 1),
        (lambda x: x[:], lambda x: shapesmt.require(x.shape[0] != 77) or x.shape, None, "runs", 77),
        (lambda x: F.pad(x, (0, len(x) % 50 == 0)), lambda x: x.shape, None, "shape", 50),
        (lambda x: x[x > 0], lambda x: [min(x.shape[0], 40)], lambda x: [0], "shape", 41),
        (lambda x: x[x > 0], lambda x: x.shape, lambda x: [1], "shape", 1),
        (lambda x: x.double(), lambda x: x.shape, None, "dtype", 1),
        (lambda x: x.repeat(2)[::2], lambda x: x.shape, None, "strides", 2),
        (lambda x: (x, x), lambda x: x.shape, None, "shape", 1),
    ],
)
def test_a_wrong_rule_is_found_and_its_script_fails(real, upper, lower, kind, size):
    report = fuzz_op(real, VECTOR, rule=shapesmt.op(upper, lower=lower, name="mine"), runs=30)
    assert found(report) == [(kind, {"n": size})] and report.exit_code == 1
    with pytest.raises(RuntimeError if kind == "raises" else AssertionError):
        exec(report.failures[0].script, {"op": real})


def test_arguments_of_each_kind():
    k = Dim("k", min=0, max=9)
    fuzz_op(torch.topk, (TensorType([N]), k), {"dim": 0}, rule=ops.topk, runs=20).assert_agrees()
    fuzz_op(torch.cat, ([TensorType([N, k]), TensorType([2, 3])],), runs=20).assert_agrees()
    report = fuzz_op(lambda x, k: x.narrow(0, 0, k), (*VECTOR, k + 1), assume=[k < N], runs=20)
    assert report.agreed == {"worked": 20}


def test_a_fake_kernel_is_judged_and_not_the_body():
    @torch.library.custom_op("fuzzing::pairs", mutates_args=())
    def pairs(x: torch.Tensor, width: int) -> torch.Tensor:
        return x.reshape(-1, width).clone()

    pairs.register_fake(lambda x, width: x.new_empty(x.shape[0] // width, width))
    report = fuzz_op(pairs, (*VECTOR, Dim("width", max=8)), runs=20)
    assert found(report) == [("raises", {"n": 1, "width": 2})]
    width = Dim("width", max=8)
    fuzz_op(torch.ops.fuzzing.pairs, (*VECTOR, width), assume=[N % width == 0], runs=10).assert_agrees()
    assert "def pairs" in report.failures[0].script
    with pytest.raises(RuntimeError, match="invalid for input of size 1"):
        exec(report.failures[0].script, {})


def test_a_custom_op_may_share_the_name_of_torchs():
    op = torch.library.custom_op(
        "fuzzing::embedding", lambda x, k: x * k, mutates_args=(), schema="(Tensor x, int k) -> Tensor"
    )
    op.register_fake(lambda x, k: torch.empty_like(x))
    fuzz_op(op, (*VECTOR, 2), runs=3).assert_agrees()


def test_a_crash_is_reported_and_the_runs_go_on():
    def kernel(x):
        if len(x) > 20:
            ctypes.string_at(0)
        return x.clone()

    report = fuzz_op(kernel, VECTOR, rule=ops.clone, runs=20)
    assert found(report) == [("crash", {"n": 21})] and report.runs == 20 and report.agreed["worked"] > 2
    assert "Segmentation fault" in str(report) and "ctypes.string_at(0)" in str(report)
    assert "status 7" in str(fuzz_op(lambda x: os._exit(7), VECTOR, rule=ops.clone, runs=1))


def test_a_run_that_hangs_is_ended(monkeypatch):
    monkeypatch.setattr(campaign, "_RUN_SHARE", 0)
    monkeypatch.setattr(campaign, "_LEAST_SECONDS", 1)
    report = fuzz_op(lambda x: time.sleep(99 * (len(x) == 300)) or x, VECTOR, rule=ops.clone, runs=12)
    assert report.verdict == "agrees" and "did not end in time" in str(report)


def test_the_model_and_the_callers_state_stay_as_they_were():
    model = torch.nn.BatchNorm1d(3).train()
    spec, state = traced(model), torch.get_rng_state()
    first, second = (spec.fuzz(runs=15, export=False, seed=4).to_dict() for _ in range(2))
    spec.reproduce({"n": 4}, export=False)
    assert first == second and (first["verdict"], first["worked"] > 0, first["failed"] > 0) == (
        "agrees",
        1,
        1,
    )
    assert not model.running_mean.any() and torch.equal(state, torch.get_rng_state())


def test_a_failure_for_some_data_is_no_disagreement():
    table = torch.nn.Embedding(8, 2)
    report = traced(lambda x: table(x + len(x) // 50), torch.tensor([0, 7, 3])).fuzz(runs=20, export=False)
    assert report.verdict == "agrees" and report.agreed["failed"]
    traced(lambda x: F.binary_cross_entropy(x, x), torch.rand(5, 3)).fuzz(
        runs=9, export=False
    ).assert_agrees()


def test_the_program_is_compared_by_value():
    report = traced(lambda x: F.dropout(x) * (3 if x.shape[0] == 1 else 2)).fuzz(runs=15)
    assert found(report) == [("program", {"n": 1})] and report.program["equal"] > 5


def test_a_spec_from_python_runs_its_function():
    spec = Spec()
    x = spec.tensor("x", [N, 4])
    spec.name("pooled", x[::2])
    spec.fuzz(lambda x, n: {"pooled": x[:n:2]}, runs=10).assert_agrees()
    assert found(spec.fuzz(lambda x: {"pooled": x[1::2]}, runs=10)) == [("shape", {"n": 1})]


def test_an_archive_runs_only_if_the_caller_loads_it(tmp_path):
    shapes = ({0: torch.export.Dim("n", max=40)},)
    table = torch.nn.Embedding(16, 3)
    model = Model(lambda x: x + table(torch.arange(x.shape[0])))
    model.table = table
    torch.export.save(
        torch.export.export(model, (torch.randn(5, 3),), dynamic_shapes=shapes), tmp_path / "m.pt2"
    )
    spec = shapesmt.load(tmp_path / "m.pt2")
    with pytest.raises(shapesmt.SpecError, match="load it yourself"):
        spec.fuzz()
    report = spec.fuzz(torch.export.load(tmp_path / "m.pt2").module(), runs=15)
    assert report.verdict == "agrees" and report.agreed["worked"] and report.agreed["failed"]


def test_the_command_saves_a_script_that_fails(tmp_path):
    (tmp_path / "it's.py").write_text(
        "import torch\n"
        "class M(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        print('noise')\n"
        "        return x if hasattr(x.shape[0], 'node') else x.view(-1, 2)[:9].flatten()\n"
        "torch.export.export(M(), (torch.ones(4),), dynamic_shapes=({0: torch.export.Dim('n', max=5)},))\n"
    )

    def python(*args):
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        return subprocess.run(
            [sys.executable, *args], cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    options = ["--dim", "n=6..30", "--runs", "12", "--no-export", "--save", "out", "--format", "json"]
    done = python("-m", "shapesmt", "fuzz", "it's.py", *options)
    failures = json.loads(done.stdout)["failures"]
    assert done.returncode == 1 and not done.stderr
    assert [(f["kind"], f["sizes"]["n"], f["line"]) for f in failures] == [
        ("raises", 7, 5),
        ("shape", 20, None),
    ]
    again = python("out/reproduce_it's_1.py")
    assert again.returncode == 1 and re.search("(?s)line 5, in forward.*predicted: it works", again.stderr)


@pytest.mark.parametrize(
    ("file", "code", "words"),
    [
        ("logs/cond_smoother.log", 2, "nothing to run"),
        ("small/divisibility_clash.shape", 1, "no size is declared"),
        ("small/unet_skip.shape", 0, "all 5 runs of torch's ops are as predicted"),
    ],
)
def test_exit_codes(file, code, words):
    result = CliRunner().invoke(cli, ["fuzz", str(ROOT / "corpus" / file), "--runs", "5"])
    assert result.exit_code == code and words in result.output


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fuzz_op(torch.relu, (torch.ones(3),)), "give its type"),
        (lambda: fuzz_op(torch.relu, VECTOR[0]), "must be a tuple"),
        (lambda: fuzz_op(torch.relu, VECTOR, rule=lambda x: x.shape), "@shapesmt.op"),
        (lambda: fuzz_op(torch.relu, VECTOR, runs=0), "runs must be"),
        (lambda: Spec().fuzz(), "pass the function"),
        (lambda: Spec.from_text("dim n in 1..3").reproduce({"n": 9}), "not a declared size"),
        (lambda: traced(torch.nn.Linear(3, 3, device="meta"), torch.ones(5, 3, device="meta")).fuzz(), "CPU"),
    ],
)
def test_misuse(call, words):
    with pytest.raises(SpecError, match=words):
        call()


GRAPH = """<ir_version: 10, opset_import: ["" : 21]>
g (float[n, 4] x, int64[n] ids) => (float[?] y) <int64[2] pairs = {-1, 8}> {
    rows = Gather(x, ids)
    wide = Reshape(rows, pairs)
    found = NonZero(wide)
    y = Cast <to = 1> (found)
}"""


def test_onnxruntime(tmp_path):
    (path := tmp_path / "g.onnxtxt").write_text(GRAPH.replace("[?]", "[2, ?]"))
    spec = shapesmt.load(path, {"n": (1, 40)})
    report = spec.fuzz(runs=20)
    assert report.verdict == "agrees" and report.agreed["worked"] and report.agreed["failed"]
    tensors = spec._constraints.tensors
    tensors["wide"] = tensors["rows"]
    assert found(spec.fuzz(runs=20)) == [("shape", {"n": 2})]
    with pytest.raises(AssertionError, match=r"`wide` is float32\[2, 4\]"):
        spec.reproduce({"n": 2})


def test_a_place_in_an_installed_package_is_named_from_the_package_on(tmp_path):
    (folder := tmp_path / "site-packages" / "nets").mkdir(parents=True)
    (path := folder / "rare.shape").write_text(
        "dim n in 1..9\ntensor x: float32[n]\nassert n > 1\nassert n < 9\n"
    )
    text = str(shapesmt.load(path).fuzz(runs=1))
    assert "missed: nets/rare.shape:" in text
