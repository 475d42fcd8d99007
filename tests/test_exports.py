"""`explain` on models. The oracle is torch: each fix is exported again, and run at every declared size."""

import json
import random
from collections import OrderedDict
from itertools import product

import pytest
import torch
from torch import nn
from torch.export import Dim

import shapesmt
from shapesmt.frontends.pytorch.interrupts import Interrupted, time_limit


class One(nn.Module):
    def __init__(self, body, **parts):
        super().__init__()
        self.body = body
        for name, part in parts.items():
            self.register_buffer(name, part) if type(part) is torch.Tensor else setattr(self, name, part)

    def forward(self, x):
        return self.body(self, x)


class Two(One):
    def forward(self, x, y):
        return self.body(self, x, y)


def rows(*sizes):
    return tuple(torch.linspace(-1, 2, 3 * n).view(n, 3) for n in sizes)


def outcome(module, inputs):
    try:
        return module(*inputs)
    except RuntimeError, AssertionError, IndexError:
        return None


def explained(body, example=(5,), ranges=((1, 12),), **parts):
    """The report, and the working sizes that no fix serves. Each fix must be right where it says so."""
    model, names = (One, Two)[len(example) - 1](body, **parts), "nm"[: len(example)]
    shapes = tuple({0: Dim(name, min=low, max=high)} for name, (low, high) in zip(names, ranges, strict=True))
    report = shapesmt.explain(model, rows(*example), dynamic_shapes=shapes)
    points = list(product(*(range(low, high + 1) for low, high in ranges)))
    wanted = {point: outcome(model, rows(*point)) for point in points}
    unserved = {point for point in points if wanted[point] is not None}
    for fix in json.loads(json.dumps(report.to_dict()))["export"]["fixes"]:
        scope = {"Dim": Dim}
        exec(fix["code"], scope)
        inputs = rows(*(fix["example"].values() if "example" in fix else example))
        options = scope.get("options", {})
        program = torch.export.export(
            model, inputs, dynamic_shapes=scope["dynamic_shapes"], **options
        ).module()
        if "rnn_loops" in scope:
            scope["rnn_loops"].close()
        for point in points:
            if eval(fix["serves"], dict(zip(names, point, strict=True))):
                torch.testing.assert_close(program(*rows(*point)), wanted[point])
                unserved.discard(point)
    return report, unserved


def export_of(report):
    return report.to_dict()["export"]


def causes(report):
    return [guard["cause"] for guard in export_of(report)["guards"] if guard["matters"]]


def test_an_export_that_serves_everything_needs_no_fix():
    report, unserved = explained(lambda m, x: x * 2)
    export = export_of(report)
    assert (export["succeeds"], export["accepts"], export["serves"]) == (True, "True", "True")
    assert not unserved and report.exit_code == 0 and "Fix" not in str(report)


def test_a_branch_needs_a_program_for_each_way():
    def body(m, x):
        return x * 2 if x.shape[0] > 6 else x + 1

    report, unserved = explained(body)
    (guard,) = export_of(report)["guards"]
    assert (guard["cause"], guard["line"]) == ("python-branch", body.__code__.co_firstlineno + 1)
    assert guard["first_break"] == {"n": 7} and guard["file"].endswith("test_exports.py")
    assert not unserved and len(export_of(report)["fixes"]) == 2
    assert (report.verdict, report.exit_code) == ("proved", 1)


@pytest.mark.parametrize(
    "body",
    [lambda m, x: x + 1 if x.shape[0] == 1 else x * 2, lambda m, x: x * max(x.shape[0], 2) / x.shape[0]],
)
def test_size_one_is_served_only_if_the_results_agree(body):
    _, unserved = explained(body)
    assert not unserved


def test_a_program_that_is_silently_wrong_at_size_one():
    report, _ = explained(lambda m, x: x + 1 if x.shape[0] == 1 else x * 2)
    export = export_of(report)
    assert (export["succeeds"], export["accepts"], export["serves"]) == (True, "True", "n >= 2")
    assert export["accepts_wrongly"] == {"n": 1} and report.exit_code == 1


def test_a_real_failure_gives_a_derived_dim():
    report, unserved = explained(lambda m, x: x.view(-1, 4, 3).sum(1), (8,), ((8, 40),))
    assert causes(report)[0] == "model-fails" and not unserved
    assert export_of(report)["fixes"][0]["code"].startswith("n = 4 * Dim(")


def test_what_torch_cannot_prove_is_deferred():
    def body(m, x):
        return nn.functional.pad(x, (0, 0, 0, (x.shape[0] + 7) // 8 * 8 - x.shape[0]))[: x.shape[0]]

    report, unserved = explained(body, ranges=((2, 20),))
    (fix,) = export_of(report)["fixes"]
    assert causes(report) == ["unprovable"] and not unserved
    assert "Dim('n', min=2, max=20)" in fix["code"] and "prefer_deferred" in fix["code"]
    assert "dynamic_shapes=dynamic_shapes, **options)" in str(report)


def test_a_fix_adds_no_minimum_of_zero_and_a_sampled_share_is_called_rough():
    shapes = ({0: Dim("n", max=4), 1: Dim("m", min=2, max=90_000)},)
    report = shapesmt.explain(One(lambda m, x: x * 2), rows(1), dynamic_shapes=shapes)
    assert export_of(report)["fixes"][0]["code"].startswith("n = Dim('n', max=4)\n")
    assert "rules out about 7" in str(report)


def test_the_strip_shows_where_sizes_start_to_work_rather_than_the_example():
    def body(m, x):
        return x[59].sum() + x.view(-1, 10, 3).sum()

    report = shapesmt.explain(One(body), rows(800), dynamic_shapes=({0: Dim("n", max=1600)},))
    assert "^ 60\n" in str(report)


def test_an_example_of_one_is_replaced():
    report, unserved = explained(lambda m, x: x * 2, (1,))
    (fix,) = export_of(report)["fixes"]
    assert fix["example"]["n"] > 1 and causes(report) == ["torch-check"] and not unserved


def test_a_loop_over_a_size_points_at_the_code():
    report, unserved = explained(lambda m, x: sum(x[i] for i in range(x.shape[0])), ranges=((2, 11),))
    export = export_of(report)
    assert causes(report) == ["size-to-int"] and (len(export["fixes"]), len(unserved)) == (8, 2)
    assert export["code_changes"][0]["line"] == export["guards"][0]["line"]


def test_an_rnn_is_traced_as_a_loop():
    report, unserved = explained(lambda m, x: m.rnn(x[:, None])[0], rnn=nn.GRU(3, 2).requires_grad_(False))
    assert causes(report) == ["size-to-int"] and not unserved
    assert "gru_while_loop" in export_of(report)["fixes"][0]["code"]


def test_a_relation_is_left_to_the_caller():
    def body(m, x, y):
        return torch.cat([x, y]) + m.table[: x.shape[0] + y.shape[0]]

    report, unserved = explained(body, (3, 4), ((2, 10), (2, 10)), table=torch.ones(12, 3))
    fix = export_of(report)["fixes"][0]
    assert not unserved and "m + n <=" in fix["check"]
    highest = {name: span["max"] for name, span in fix["safe_ranges"].items()}
    assert eval(fix["serves"], dict(highest))
    assert not any(eval(fix["serves"], {**highest, name: highest[name] + 1}) for name in highest)


def test_an_index_that_torch_does_not_guard_is_not_served():
    report, unserved = explained(lambda m, x: x + m.table[torch.arange(x.shape[0])], table=torch.ones(8, 3))
    export = export_of(report)
    assert (export["succeeds"], export["serves"], export["accepts_failing"]) == (True, "n <= 8", {"n": 9})
    assert not unserved and "assert x.shape[0] <= 8" in str(report)


def test_a_branch_on_the_data_that_the_bounds_leave_open():
    def body(m, x):
        kept = x[x[:, 0] > 0]
        if kept.shape[0] == 0:
            return x.sum()
        return kept.sum()

    export = export_of(explained(body)[0])
    (guard,) = export["guards"]
    assert guard["cause"] == "data-dependent" and "allow either answer" in guard["detail"]
    assert "torch._check(kept.shape[0] != 0)" in guard["remedy"] and not export["fixes"]


def test_a_branch_on_the_data_that_the_bounds_settle():
    def body(m, x):
        kept = x[x[:, 0] > 0]
        if kept.shape[0] <= x.shape[0]:
            return kept.sum()
        return x.sum()

    guard = export_of(explained(body)[0])["guards"][0]
    assert "always true" in guard["detail"] and "torch._check(kept.shape[0] <= x.shape[0])" in guard["remedy"]


class Named(nn.Module):
    def forward(self, base, offset, scale):
        return base + offset * scale


class Keywords(nn.Module):
    def forward(self, base, **extras):
        return base + extras["offset"] * extras["scale"]


@pytest.mark.parametrize(("model", "words"), [(Named(), "`scale` has no entry"), (Keywords(), "`**extras`")])
def test_malformed_shapes_show_a_structure_that_fits(model, words):
    n, (base, offset) = Dim("n"), rows(4, 4)
    kwargs = {"offset": offset, "scale": torch.ones(3)}
    report = shapesmt.explain(model, (base,), kwargs, dynamic_shapes={"base": {0: n}, "offset": {0: n}})
    message, scope = report.to_dict()["error"]["message"], {"n": n}
    assert report.exit_code == 2 and words in message
    exec(message.split("\n")[-1], scope)
    program = torch.export.export(Named(), (base,), kwargs, dynamic_shapes=scope["dynamic_shapes"])
    assert len(program.range_constraints) == 1


def test_keywords_cannot_be_marked_even_if_they_are_nested():
    n, (base, offset) = Dim("n"), rows(4, 4)
    shapes = {"base": {0: n}, "extras": {"offset": {0: n}, "scale": None}}
    report = shapesmt.explain(Keywords(), (base,), {"offset": offset, "scale": 2.0}, dynamic_shapes=shapes)
    assert "`**extras`" in export_of(report)["code_changes"][0]["message"]


def test_nested_inputs_integers_and_awkward_names():
    model = Two(lambda m, x, y: x["a"][0] * y if y > 4 else x["a"][0])
    inputs = (OrderedDict(a=[*rows(5)]), 7)
    shapes = (OrderedDict(a=[{0: Dim("options", min=2, max=9)}]), Dim.DYNAMIC(min=2, max=9))
    fixes = export_of(shapesmt.explain(model, inputs, dynamic_shapes=shapes))["fixes"]
    assert [fix["serves"] for fix in fixes] == ["y >= 5", "y <= 4"]
    scope = {"Dim": Dim}
    exec(fixes[1]["code"], scope)
    assert "options" not in scope


def test_strict_export_names_the_line_too():
    def body(m, x):
        return x * 2 if x.shape[0] > 6 else x + 1

    report = shapesmt.explain(One(body), rows(5), dynamic_shapes=({0: Dim("n", max=12)},), strict=True)
    (guard,) = export_of(report)["guards"]
    assert (guard["cause"], guard["line"]) == ("python-branch", body.__code__.co_firstlineno + 1)
    assert export_of(report)["fixes"][-1]["together"]["first_lost"] is None


def test_static_meta_and_unbounded_models():
    assert shapesmt.explain(One(lambda m, x: x * 2), rows(3)).exit_code == 0
    model, example = nn.Linear(3, 2, device="meta"), torch.empty(5, 3, device="meta")
    export = export_of(shapesmt.explain(model, (example,), dynamic_shapes=({0: Dim.AUTO},)))
    assert (export["succeeds"], export["serves"]) == (True, "True")


def test_nothing_is_changed_or_printed(capfd):
    def body(m, x):
        if torch.compiler.is_exporting():
            print("exporting")
        m.steps.add_(1)
        m.calls += 1
        return m.norm(x) * torch.rand(3) if x.shape[0] > 4 else x

    model = One(body, norm=nn.BatchNorm1d(3), steps=torch.zeros(()), calls=0)
    spec = shapesmt.from_torch(model, rows(6), dynamic_shapes=({0: Dim("n", min=2, max=9)},))
    state = {name: x.clone() for name, x in model.state_dict().items()}
    generators = torch.get_rng_state(), random.getstate()
    capfd.readouterr()
    assert len(export_of(spec.explain())["fixes"]) == 2
    torch.testing.assert_close(model.state_dict(), state)
    assert torch.equal(torch.get_rng_state(), generators[0]) and random.getstate() == generators[1]
    assert model.calls == 0 and capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("size", "words"), [(9, "the model itself fails"), (44, "outside the range")])
def test_a_bad_example_is_named_and_replaced(size, words):
    report, unserved = explained(lambda m, x: x.view(-1, 4, 3).sum(1), (size,), ((8, 16),))
    assert words in export_of(report)["example_problem"] and not unserved


def test_an_open_verdict_claims_only_what_was_run():
    model = One(lambda m, x: torch.from_numpy(x.numpy() * 2))
    report = shapesmt.explain(model, rows(5), dynamic_shapes=({0: Dim("n", max=9)},))
    (fix,) = export_of(report)["fixes"]
    assert report.verdict == "unknown" and "'strict': True" in fix["code"]
    assert {n for n in range(1, 10) if eval(fix["serves"], {"n": n})} == {at["n"] for at in fix["ran_at"]}


def test_a_shapes_collection_is_exported_as_declared():
    shapes, (x,) = torch.export.ShapesCollection(), rows(5)
    shapes[x] = {0: Dim("n", max=9)}
    assert export_of(shapesmt.explain(One(lambda m, x: x * 2), (x,), dynamic_shapes=shapes))["succeeds"]


def test_an_unknown_option_is_refused():
    with pytest.raises(shapesmt.SpecError, match="did you mean `strict`"):
        shapesmt.explain(One(lambda m, x: x), rows(2), strikt=True)


def test_work_in_sympy_can_be_interrupted():
    import sympy

    with pytest.raises(Interrupted), time_limit(0.01):
        while True:
            sympy.expand((sympy.Dummy() + 1) ** 9)
