"""Real runs that confirm or contradict a model's verdict, and the advice in its report."""

import random
from collections import namedtuple

import pytest
import torch
from torch import nn
from torch.export import Dim

from shapesmt import from_torch


class Model(nn.Module):
    def __init__(self, body, **parts):
        super().__init__()
        self.body = body
        for name, part in parts.items():
            self.register_buffer(name, part) if type(part) is torch.Tensor else setattr(self, name, part)

    def forward(self, x):
        return self.body(self, x)


def traced(body, example=None, dim=None, **parts):
    shapes = ({0: dim or Dim("n", min=2, max=20)},)
    example = torch.ones(4) if example is None else example
    return from_torch(Model(body, **parts), (example,), dynamic_shapes=shapes)


def is_real(x):
    return not hasattr(x, "known")


def test_a_finding_quotes_torch_and_names_the_module():
    head = nn.Sequential(nn.ReLU(), nn.Linear(4, 2))
    report = traced(lambda m, x: m.head(x), head=head).check()
    with pytest.raises(RuntimeError) as real:
        head(torch.ones(2))
    (finding,) = report.findings
    assert (finding["module"], finding["replay"]["error"]) == ("head.1", f"RuntimeError: {real.value}")
    assert finding["shapes"] == {"input": "float32[2]", "weight": "float32[2, 4]", "bias": "float32[2]"}
    assert "in module `head.1`" in str(report) and str(real.value) in str(report)


def test_a_failure_in_a_model_of_torchs_own_modules_is_confirmed():
    spec = from_torch(nn.BatchNorm1d(4), (torch.ones(3, 4),), dynamic_shapes=({0: Dim("n", min=1)},))
    (finding,) = spec.check().findings
    assert (finding["file"].endswith("batchnorm.py"), finding["replay"]["outcome"]) == (True, "fails")


def test_a_replay_leaves_no_trace():
    def body(m, x):
        m.norm(x[:, None] * torch.rand(1))
        m.cache[:1].add_(1)
        m.steps = m.steps + 1
        m.seen.append(random.random())
        if is_real(x):
            m.scale.data = m.scale.data * 2
            m.grown.resize_(100).fill_(3)
        return x.view(-1, 2)

    buffers = {name: torch.ones(2) for name in ("cache", "steps", "scale", "grown")}
    model = Model(body, norm=nn.BatchNorm1d(1), seen=[], **buffers)

    def state():
        tensors = {
            name: (id(x), x.data_ptr(), x.tolist()) for name, x in model.state_dict(keep_vars=True).items()
        }
        return tensors | {"grown": model.grown.tolist()}, random.getstate(), torch.get_rng_state().tolist()

    before = state()
    report = from_torch(model, (torch.ones(4),), dynamic_shapes=({0: Dim("n", min=2)},)).check()
    assert report.findings[0]["replay"]["outcome"] == "fails"
    assert (state(), model.seen) == (before, [])


def test_a_costly_failure_is_replayed_on_meta_tensors():
    layer = nn.Linear(1, 1)
    limit = 10**6
    report = traced(
        lambda m, x: m.layer(x[:, None])[:limit] * x + x[:, None], dim=Dim("n", min=2), layer=layer
    ).check()
    replay = report.findings[0]["replay"]
    assert (report.counterexample, replay["outcome"], replay["on_meta"]) == ({"n": limit + 1}, "fails", True)
    assert "on meta tensors" in str(report) and layer.weight.is_cpu


def test_a_clean_meta_run_disproves_nothing():
    table = nn.Embedding(8, 2, device="meta")
    report = traced(lambda m, x: m.table(torch.arange(len(x))), table=table).check()
    assert (report.valid, report.findings[0]["replay"]["outcome"]) == ("n <= 8", "runs")
    assert "not confirmed" in str(report)


def test_a_real_run_that_succeeds_withdraws_the_finding():
    report = traced(lambda m, x: x if is_real(x) else x.view(-1, 2)).check()
    assert (report.verdict, report.findings, report.valid) == ("unknown", [], None)
    assert "a real run at n=3 succeeds" in str(report)


def test_another_finding_stands_beside_a_withdrawn_one():
    def body(m, x):
        _ = x if is_real(x) else x.view(-1, 2)
        return x[:10] + x

    report = traced(body).check()
    assert (report.verdict, report.counterexample, report.valid) == ("refuted", {"n": 12}, None)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_raise_stands_only_if_it_is_confirmed(device):
    def deliberate(m, x):
        if len(x) > 9:
            raise ValueError("too long")

    def artefact(m, x):
        assert is_real(x)

    example = torch.ones(4, device=device)
    assert traced(deliberate, example).check().findings[0]["replay"]["error"] == "ValueError: too long"
    assert traced(artefact, example).check().verdict == "unknown"


def test_a_failure_that_needs_data():
    found = traced(lambda m, x: x[x > 0].max()).check()
    assert found.findings[0]["replay"]["data"] == "low input values"
    ids = traced(lambda m, x: m.table(x), torch.tensor([0, 1, 2, 9]), table=nn.Embedding(8, 2)).check()
    assert ids.findings[0]["replay"]["data"] == "high input values"
    rare = traced(lambda m, x: x[x != 7].max()).check()
    assert (rare.verdict, "needs particular data" in str(rare)) == ("unknown", True)
    assert "when indexing gives size 0" in str(rare)


def test_a_proof_is_withdrawn_if_the_smallest_size_raises():
    assert traced(lambda m, x: x + 1).check().to_dict()["ran_at"] == {"n": 2}
    report = traced(lambda m, x: x.view(7) if is_real(x) else x).check()
    assert (report.verdict, "a real run at n=2 raises RuntimeError" in str(report)) == ("unknown", True)


def test_data_that_fails_the_models_own_check_withdraws_no_proof():
    def body(m, x):
        torch._check(x[x > 5].shape[0] > 0)
        return x[x > 5].max()

    assert traced(body).check().verdict == "proved"


def test_a_check_that_no_tried_data_passes_withdraws_the_proof():
    def body(m, x):
        if x.std().isnan():
            raise ValueError("no spread")

    report = traced(body, dim=Dim("n", min=1)).check()
    assert (report.verdict, "at n=1 raises ValueError" in str(report)) == ("unknown", True)


def test_a_check_on_data_may_share_its_line():
    def body(m, x):
        if x.abs().max() > 100: raise ValueError("too large")  # noqa: E701  # fmt: skip

    assert traced(body).check().verdict == "proved"


def test_size_zero_is_noted_only_if_it_fails():
    assert "size 0" in str(traced(lambda m, x: x.max(), dim=Dim("n")).check())
    assert "size 0" not in str(traced(lambda m, x: x if is_real(x) else x.max(), dim=Dim("n")).check())


def test_an_added_claim_is_not_replayed():
    spec = traced(lambda m, x: x + 1)
    spec.prove(spec["n"] < 9)
    assert spec.check().counterexample == {"n": 9}


class Nested(nn.Module):
    def forward(self, x, extra, flag=False):
        y, z = extra["pair"]
        return x.reshape(x.shape[0], -1, 4).sum() + y[:30] * y, z


@pytest.mark.parametrize("rows", [Dim("rows", max=50), 2 * Dim("half", max=25), Dim.AUTO])
def test_the_dims_to_declare_are_ready_to_paste(rows):
    model = Nested()
    inputs = (torch.ones(2, 8), {"pair": (torch.ones(6), torch.ones(3))}), {"flag": True}
    shapes = {"x": {0: Dim.AUTO, 1: Dim("width", max=64)}, "extra": {"pair": ({0: rows}, None)}, "flag": None}
    report = from_torch(model, *inputs, dynamic_shapes=shapes).check()
    scope = {"Dim": Dim}
    exec("\n".join(report.to_dict()["declare_instead"]), scope)
    again = from_torch(model, *inputs, dynamic_shapes=scope["dynamic_shapes"]).check()
    assert (again.verdict, again.tightened["width4"]["max"], scope["x_0"]) == ("proved", 16, Dim.AUTO)
    assert getattr(scope["dynamic_shapes"]["extra"]["pair"][0][0], "max", None) == 30


def test_the_dims_to_declare_keep_the_structure_of_the_inputs():
    pair, same = namedtuple("Pair", "a b"), torch.ones(4)
    model = Model(lambda m, x: x.a[:9] + x.a)
    report = from_torch(model, (pair(same, same),), dynamic_shapes=(pair({0: Dim("n")}, None),)).check()
    assert report.to_dict()["declare_instead"][-1] == "dynamic_shapes = {'x': Pair({0: n}, None)}"
    assert "No axis is declared dynamic" in str(from_torch(model, (pair(same, same),)).check())


def test_the_check_for_the_caller_is_over_the_inputs():
    shapes = ({0: 2 * Dim("a", max=9) + 1, 1: Dim("b", max=9)},)
    model = Model(lambda m, x: x.flatten()[:20] + x.flatten())
    report = from_torch(model, (torch.ones(3, 2),), dynamic_shapes=shapes).check()
    condition = report.to_dict()["declare_instead"][-1].removeprefix("# assert ")
    for x in (torch.ones(2 * a + 1, b) for a in range(1, 10) for b in range(1, 7)):
        assert eval(condition, {"x": x}) == (x.numel() <= 20)
