"""`.pt2` archives, against real runs of the programs that torch loads from them."""

import json
import os
import random
import subprocess
import sys
import zipfile
from collections import namedtuple
from pathlib import Path

import pytest
import torch
from archive_oracle import compare
from click.testing import CliRunner
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.export import Dim
from torch.export.pt2_archive._package import package_pt2
from torch.utils._pytree import _register_namedtuple

import shapesmt
from shapesmt.cli import cli
from shapesmt.errors import SpecError
from shapesmt.frontends.archive import container

pytestmark = pytest.mark.filterwarnings("ignore")
TINY = Path(__file__).parent / "data" / "positions.pt2"
PROGRAM = "models/model.json"
N, AUTO = Dim("n", min=1, max=12), Dim.AUTO
Pair = namedtuple("Pair", "left right")
_register_namedtuple(Pair, serialized_type_name="test_archives.Pair")


class Model(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            (self.register_buffer if isinstance(part, torch.Tensor) else self.add_module)(name, part)

    def forward(self, x, y=None):
        return self.function(self, x, y)


def exported(function, shapes=({0: N},), args=None, **parts):
    return torch.export.export(Model(function, **parts), args or (torch.randn(4, 6),), dynamic_shapes=shapes)


@pytest.fixture
def saved(tmp_path):
    def save(program):
        torch.export.save(program, tmp_path / "model.pt2")
        return tmp_path / "model.pt2"

    return save


def rewritten(tmp_path, change, compression=zipfile.ZIP_STORED):
    """The tiny archive, once `change` has edited its files."""
    with zipfile.ZipFile(TINY) as source:
        files = {name.partition("/")[2]: source.read(name) for name in source.namelist()}
    change(files)
    with zipfile.ZipFile(tmp_path / "edited.pt2", "w", compression) as target:
        for name, data in files.items():
            target.writestr(f"root/{name}", data)
    return tmp_path / "edited.pt2"


def in_program(change):
    def edit(files):
        program = json.loads(files[PROGRAM])
        change(program)
        files[PROGRAM] = json.dumps(program)

    return edit


def without_grad(m, x, y):
    with torch.no_grad():
        return m.table(torch.arange(x.shape[0])) + x


def in_place(m, x, y):
    index = torch.zeros(x.shape[0], dtype=torch.long)
    index.add_(torch.arange(x.shape[0]))
    m.total.add_(1)
    return x.clone().unsqueeze_(0).relu_()[0] + m.table(index)


def looping(m, x, y):
    return while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x.sin()), (torch.tensor(0), x))[1]


def checked_count(m, x, y):
    count = y.item()
    torch._check(count >= 3)
    torch._check(count <= x.shape[0])
    return x.narrow(0, 0, count)


TABLE = {"table": nn.Embedding(9, 6)}
RANGED = ({0: Dim.AUTO(min=2, max=12)},)
CASES = {
    "table": (lambda m, x, y: m.table(torch.arange(x.shape[0])) + x, TABLE, "x_0 <= 9"),
    "no_grad": (without_grad, TABLE, "x_0 <= 9"),
    "stored run": (
        lambda m, x, y: m.table(m.slots[0, : x.shape[0]]),
        {**TABLE, "slots": torch.arange(40)[None] + 2},
        "x_0 <= 7",
    ),
    "stored list": (
        lambda m, x, y: m.table(m.slots[: x.shape[0]]),
        {**TABLE, "slots": torch.tensor([0, 5, 3, 8, 1, 2, 9, *[0] * 9])},
        "x_0 <= 6",
    ),
    "stored view": (
        lambda m, x, y: m.table(m.slots[: x.shape[0]]),
        {**TABLE, "slots": torch.tensor([99, 3, 99, 8] * 20)[1::2]},
        "True",
    ),
    "constant": (lambda m, x, y: x[torch.tensor([0, 3, 1])], {}, "x_0 >= 4"),
    "squeeze": (lambda m, x, y: x.sum(1, keepdim=True).squeeze().transpose(0, 0)[0], {}, "x_0 >= 2"),
    "several results": (lambda m, x, y: (*x.max(1), *x.split(2, 1), x.shape[0] * 2), {}, "True"),
    "cond": (
        lambda m, x, y: torch.cond(
            x.shape[0] % 2 == 0, lambda x: m.table(torch.arange(x.shape[0])), lambda x: x.cos(), (x,)
        ),
        TABLE,
        "x_0 <= 11 and x_0 != 10",
    ),
    "cond on data": (lambda m, x, y: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), {}, "True"),
    "mask": (lambda m, x, y: x[x[:, 0] > 0].sum(0) + x.nonzero().shape[0], {}, "True"),
    "map": (lambda m, x, y: map_rows(lambda row: row.sum() * 2, x), {}, "True"),
    "scan": (lambda m, x, y: scan(lambda c, row: (c + row, c * row), torch.zeros(6), x), {}, "True"),
    "while": (looping, {}, "True"),
    "cast": (lambda m, x, y: x.to(torch.float64).float().masked_fill(x > 0, float("-inf")), {}, "True"),
}


@pytest.mark.parametrize("name", CASES)
def test_valid_sizes_are_those_that_run(name, saved):
    function, parts, valid = CASES[name]
    assert compare(saved(exported(function, **parts)))[0].valid == valid


@pytest.mark.parametrize("name", ["table", "cond", "several results"])
def test_decomposed_programs(name, saved):
    function, parts, valid = CASES[name]
    assert compare(saved(exported(function, **parts).run_decompositions()))[0].valid == valid


def test_writes_in_place(saved):
    program = exported(in_place, total=torch.zeros(()), **TABLE)
    for form in (program, program.run_decompositions()):
        assert compare(saved(form))[0].valid == "x_0 <= 9"
        assert list(shapesmt.load(saved(form)).shapes()) == ["x", "output_0"]


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x, y: x.reshape(-1, 4),
        lambda m, x, y: x * 2 if x.shape[0] % 3 == 1 or x.shape[0] > 9 else x,
        lambda m, x, y: torch.stack(x.chunk(2)),
        lambda m, x, y: nn.functional.interpolate(x.T[None], scale_factor=0.7)[..., 1],
    ],
)
def test_guards(function, saved):
    report, _ = compare(saved(exported(function, ({0: AUTO},))))
    assert report.verdict == "refuted" and report.valid != "False"


def test_a_minimum_of_two(saved):
    function = CASES["squeeze"][0]
    assert compare(saved(exported(function, ({0: AUTO},))))[0].counterexample == {"x_0": 1}
    path = saved(exported(function, ({0: Dim("n", min=2, max=12)},)))
    report, _ = compare(path)
    assert report.verdict == "proved" and "also allows size 1, which fails" in str(report)


@pytest.mark.parametrize(("least", "valid"), [(2, "x_0 <= 8"), (3, "3 <= x_0 <= 8")])
def test_the_ranges_that_torch_enforces(least, valid, saved):
    path = saved(exported(lambda m, x, y: x + 1, ({0: Dim("n", min=least, max=8)},)))
    assert compare(path, {"x_0": (0, 12)})[0].valid == valid


def test_derived_dims_and_equal_axes(saved):
    n, k = Dim("n", min=2, max=6), Dim("k", min=2, max=5)
    args = (torch.randn(7, 4), torch.randn(3, 4, 3))
    path = saved(
        exported(lambda m, x, y: x.sum() + y, ({0: 2 * n + 1, 1: 2 * k}, {0: n, 1: 2 * k, 2: n}), args)
    )
    assert compare(path)[0].tightened == {
        "y_0": {"min": 2, "max": 6, "step": 1},
        "x_1": {"min": 4, "max": 10, "step": 2},
    }
    assert shapesmt.load(path).shapes()["x"]["shape"] == ["2*y_0 + 1", "x_1"]
    assert compare(path, {"y_0": (1, 7), "x_1": (1, 12)})[0].verdict == "refuted"


@pytest.mark.parametrize("strict", [False, True])
def test_nested_inputs(strict, saved):
    torch.serialization.add_safe_globals([Pair])

    class Nested(nn.Module):
        def forward(self, batch, *rest, scale, Last):
            return torch.cat([batch["Ids"], batch["pair"].right, rest[0], Last]).view(2, -1) * scale

    x, free = torch.ones(4), {0: Dim.AUTO(max=4)}
    args = ({"Ids": x + 1, "pair": Pair(None, x + 2)}, x + 3)
    shapes = {"batch": {"Ids": free, "pair": Pair(None, free)}, "rest": (free,), "scale": None, "Last": free}
    program = torch.export.export(
        Nested(), args, {"scale": 0.5, "Last": x + 4}, dynamic_shapes=shapes, strict=strict
    )
    report, _ = compare(saved(program))
    assert set(report.counterexample) == {"batch_Ids_0", "batch_pair_right_0", "rest_0_0", "Last_0"}
    assert sum(report.counterexample.values()) == 9 and not report.result.undecided


def test_an_integer_input(saved):
    args = (torch.randn(4, 6), 3)
    path = saved(exported(lambda m, x, y: m.table(torch.arange(y)), (None, Dim.DYNAMIC), args, **TABLE))
    assert compare(path)[0].valid == "2 <= y <= 9"


def test_the_layout_of_the_example(saved):
    args = (torch.randn(6, 4).T,)
    assert compare(saved(exported(lambda m, x, y: x.T.view(-1), args=args)))[0].verdict == "proved"


def test_assertions_on_data(saved):
    path = saved(exported(checked_count, (*RANGED, None), (torch.randn(4, 6), torch.tensor(3))))
    report, _ = compare(path, {"x_0": (1, 12)})
    assert report.valid == "x_0 >= 3" and "The data is taken to pass" in str(report)
    path = saved(exported(lambda m, x, y: x[x > 0].topk(2).values))
    assert "run-time assertion fails" in str(shapesmt.load(path).check())
    with pytest.raises(RuntimeError, match="Runtime assertion"):
        torch.export.load(path).module()(-torch.ones(4, 6))


def test_checks_that_no_data_passes_together(saved):
    def pieces(m, x, y):
        first, second = y.tolist()
        torch._check(first >= 2)
        torch._check(second >= 3)
        torch._check(first + second <= x.shape[0])
        return x.narrow(0, 0, first), x.narrow(0, 0, second)

    path = saved(exported(pieces, (*RANGED, None), (torch.randn(8, 6), torch.tensor([2, 3]))))
    assert compare(path, {"x_0": (1, 12)})[0].valid == "x_0 >= 5"


def test_guards_that_are_left_to_run_time(saved):
    model, options = (
        Model(lambda m, x, y: x.reshape(-1, 4)),
        {"prefer_deferred_runtime_asserts_over_guards": True},
    )
    program = torch.export.export(model, (torch.randn(4, 6),), dynamic_shapes=RANGED, **options)
    assert compare(saved(program))[0].valid == "x_0 % 2 == 0"


def test_guards_need_example_inputs(saved):
    program = exported(lambda m, x, y: x * 2 if x.shape[0] != 7 else x, RANGED)
    program.example_inputs = None
    path = saved(program)
    torch.export.load(path).module()(torch.ones(7, 6))
    report = shapesmt.load(path).check()
    assert report.verdict == "unknown" and "skips its guard x_0 != 7" in str(report)


def test_fewer_results_than_the_program_takes(saved):
    program = exported(lambda m, x, y: x.chunk(4)[0], RANGED, (torch.randn(8, 6),))
    program.example_inputs = None
    path = saved(program)
    assert "chunk gives 2 results, but the program takes 4" in str(shapesmt.load(path).check())
    with pytest.raises(IndexError):
        torch.export.load(path).module()(torch.ones(2, 6))


@torch.library.custom_op("archives::halve", mutates_args=())
def halve(x: torch.Tensor) -> torch.Tensor:
    return x.view(-1, 12).clone()


halve.register_fake(lambda x: x.new_empty(x.shape[0] // 2, 12))


def test_ops_without_a_rule(saved):
    report = shapesmt.load(saved(exported(lambda m, x, y: halve(x), RANGED)), {"x_0": (4, 12)}).check()
    assert report.verdict == "unknown" and "no rule for archives::halve" in str(report)
    path = saved(exported(lambda m, x, y: (halve(x), m.table(torch.arange(x.shape[0]))), RANGED, **TABLE))
    assert shapesmt.load(path, {"x_0": (4, 12)}).check().counterexample == {"x_0": 10}


@pytest.mark.usefixtures("forget_custom_ops")
def test_a_custom_op_with_a_rule(saved):
    path = saved(exported(lambda m, x, y: halve(x), RANGED))

    @shapesmt.op(name="halve")
    def rule(x):
        shapesmt.require(x.shape[0] % 2 == 0, "the length must be even")
        return [x.shape[0] // 2, 12]

    assert compare(path, {"x_0": (4, 12)})[0].valid == "x_0 % 2 == 0"


def test_several_programs(tmp_path):
    programs = {"good": exported(lambda m, x, y: x + 1), "bad": exported(CASES["table"][0], **TABLE)}
    package_pt2(str(tmp_path / "two.pt2"), exported_programs=programs)
    spec = shapesmt.load(tmp_path / "two.pt2")
    assert spec.check().counterexample == {"bad_x_0": 10, "good_x_0": 1}
    assert set(spec.shapes()) == {"bad_x", "bad_output_0", "good_x", "good_output_0"}


def test_a_finding_has_its_place():
    (finding,) = shapesmt.load(TINY).check().result.findings
    assert (finding.origin.file, finding.origin.line, finding.module) == ("positions.py", 14, "places")
    assert "self.places(" in finding.origin.source
    assert compare(TINY)[0].valid == "ids_1 <= 16"


def test_no_torch_and_no_pickle():
    code = f"""
import pickle, sys
pickle.load = pickle.loads = pickle.Unpickler = None
import shapesmt
spec = shapesmt.load({str(TINY)!r})
print(spec.explain().verdict, *spec.shapes(), "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=TINY.parents[2], capture_output=True, text=True)
    assert done.stdout == "refuted ids output_0 False\n", done.stderr


def test_commands_and_options():
    def run(*words):
        return CliRunner().invoke(cli, [words[0], str(TINY), *words[1:]])

    assert [run(command).exit_code for command in ("check", "explain", "shapes", "smt")] == [1, 1, 0, 0]
    assert run("check", "--dim", "ids_1=1..16").exit_code == 0
    assert run("check", "--assume", "ids_0 * ids_1 <= 16").exit_code == 0
    assert "has no dim `seq`" in run("check", "--dim", "seq=1..4").output
    assert shapesmt.Spec.from_json(shapesmt.load(TINY).to_json()).check().valid == "ids_1 <= 16"


def test_stored_shapes_are_not_believed(tmp_path):
    def forget(program):
        graph = program["graph_module"]["graph"]
        for node in graph["nodes"]:
            graph["tensor_values"].pop(node["name"], None)

    assert shapesmt.load(rewritten(tmp_path, in_program(forget))).shapes() == shapesmt.load(TINY).shapes()


def test_guards_are_never_run(tmp_path):
    guard = f"open({str(tmp_path / 'ran')!r}, 'w') is None"
    path = rewritten(tmp_path, in_program(lambda program: program["guards_code"].append(guard)))
    report = shapesmt.load(path, {"ids_1": (1, 16)}).check()
    assert report.verdict == "unknown" and "is not understood" in str(report)
    assert not (tmp_path / "ran").exists()


def many_ranges(program):
    symbol, bounds = next(iter(program["range_constraints"].items()))
    return {f"{symbol} + {i}": bounds for i in range(5000)}


def only(name):
    return lambda files: (files.clear(), files.update({name: b""}))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (only("notes.txt"), "not a .pt2 archive"),
        (only("data.pkl"), "torch.save wrote this file"),
        (only("serialized_exported_program.json"), "old format"),
        (lambda files: files.pop(PROGRAM), "no exported program"),
        (lambda files: files.update({"data/aotinductor/m/m.so": files.pop(PROGRAM)}), "AOTInductor"),
        (lambda files: files.update({PROGRAM: files[PROGRAM][:-9]}), "not valid JSON"),
        (lambda files: files.update({PROGRAM: b"[" * 100_000}), "not valid JSON"),
        (lambda files: files.update({PROGRAM: b"[" + b"0," * container.MAX_JSON_ITEMS}), "items"),
        (lambda files: files.update({f"models/{i}.json": b"" for i in range(65)}), "64 programs"),
        (lambda files: files.update({name: b"1" for name in files if "weight_" in name}), "too short"),
        (in_program(lambda program: program.pop("graph_module")), "'graph_module' is missing"),
        (in_program(lambda p: p["range_constraints"].update(many_ranges(p))), "2048 dynamic axes"),
        (in_program(lambda program: program["schema_version"].update(major=9)), "version 9"),
        (
            in_program(lambda program: program["graph_module"]["graph"]["nodes"].reverse()),
            "before it is made",
        ),
    ],
)
def test_bad_archives(change, cause, tmp_path):
    path = rewritten(tmp_path, change)
    with pytest.raises(SpecError, match=cause) as caught:
        shapesmt.load(path)
    assert caught.value.origin.file == str(path)


def test_bad_zip_files(tmp_path, monkeypatch):
    data, path = TINY.read_bytes(), tmp_path / "bad.pt2"
    for content, cause in [
        (b"", "empty"),
        (b"hello", "not a zip file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (data[: len(data) // 2], "cut short"),
        (data.replace(b"graph_module", b"graph_modulo"), "damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(SpecError, match=cause):
            shapesmt.load(path)
    with pytest.raises(SpecError, match="compressed in a way"):
        shapesmt.load(rewritten(tmp_path, len, zipfile.ZIP_BZIP2))
    monkeypatch.setattr(container, "MAX_JSON_BYTES", 1 << 20)
    padded = rewritten(
        tmp_path, lambda files: files.update({PROGRAM: b" " * (2 << 20)}), zipfile.ZIP_DEFLATED
    )
    with pytest.raises(SpecError, match="past the limit of 1 MB"):
        shapesmt.load(padded)
    monkeypatch.setattr(container, "MAX_DIRECTORY_BYTES", 200)
    with pytest.raises(SpecError, match="list of files is past the limit"):
        shapesmt.load(TINY)


def test_random_damage_gives_a_report_or_an_error(tmp_path):
    rng, junk = random.Random(0), [None, -1, 0, 2**70, 1.5, "", "(", [], {}, [[]], True, {"as_int": 3}]

    def slots(value):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from slots(value[key])

    def damage(program):
        holder, key = rng.choice(list(slots(program)))
        holder[key] = rng.choice(junk)

    codes = set()
    for _ in range(int(os.environ.get("SHAPESMT_SWEEP", 1)) * 100):
        result = CliRunner().invoke(
            cli, ["check", str(rewritten(tmp_path, in_program(damage)))], catch_exceptions=False
        )
        codes.add(result.exit_code)
    assert {1, 2} <= codes


def test_a_deferred_guard_is_told_in_the_dims_of_the_report(saved):
    model = Model(lambda m, x, y: x + x[::2].repeat_interleave(2, 0))
    options = {"dynamic_shapes": ({0: N},), "prefer_deferred_runtime_asserts_over_guards": True}
    report = shapesmt.load(saved(torch.export.export(model, (torch.randn(8, 6),), **options))).check()
    messages = [finding["message"] for finding in report.findings if "assertion" in finding["message"]]
    assert messages and all("x_0" in message and "Eq(" not in message for message in messages)
