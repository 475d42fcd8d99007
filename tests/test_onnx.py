"""The ONNX front end as a whole: files, dim names, claims, functions, external data, replay and writing."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from click.testing import CliRunner
from onnx_oracle import assert_agrees, by_rules, model_of

import shapesmt
from shapesmt import Spec, SpecError, from_onnx
from shapesmt.cli import cli

TABLE = """g (float[batch, seq, 8] x) => (float[batch, seq, 8] y) {
  sizes = Constant <value_ints = [16, 8]> ()
  table = ConstantOfShape (sizes)
  n = Shape <start = 1, end = 2> (x)
  zero = Constant <value_ints = [0]> ()
  pos = Slice (table, zero, n)
  y = Add (x, pos)
}"""


def run(*args):
    return CliRunner().invoke(cli, [*map(str, args)])


def text_file(folder, graph):
    path = folder / "model.onnxtxt"
    path.write_text('<ir_version: 10, opset_import: ["" : 18]>\n' + graph)
    return path


def test_a_path_a_proto_and_an_ir_model_give_one_answer_and_are_not_changed(tmp_path):
    proto = model_of(TABLE)
    onnx.save(proto, tmp_path / "m.onnx")
    model, before = ir.from_proto(proto), proto.SerializeToString()
    for source in (proto, model, tmp_path / "m.onnx", text_file(tmp_path, TABLE)):
        assert by_rules(source).valid == "seq <= 16"
    assert proto.SerializeToString() == before
    assert ir.to_proto(model) == ir.to_proto(ir.from_proto(proto))


def test_a_finding_names_its_node_and_line_and_is_replayed(tmp_path):
    report = json.loads(run("check", text_file(tmp_path, TABLE), "--format", "json").output)
    [finding] = report["findings"]
    assert (finding["line"], finding["module"], finding["counterexample"]) == (
        8,
        "y",
        {"batch": 1, "seq": 17},
    )
    assert (finding["replay"]["outcome"], finding["replay"]["runtime"]) == ("fails", "onnxruntime")


@pytest.mark.parametrize(
    ("key", "trace"),
    [
        ("metadata", 'File "net.py", line 41, in forward\n    return x + pos'),
        (
            "doc_string",
            "/lib/site-packages/torch/nn/functional.py(7): add\nnet.py(41): forward\nrun.py(2): <module>",
        ),
    ],
)
def test_the_line_that_an_exporter_stored_is_used(key, trace):
    proto = model_of(TABLE)
    if key == "metadata":
        proto.graph.node[-1].metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
    else:
        proto.graph.node[-1].doc_string = trace
    assert by_rules(proto).result.findings[0].origin[:2] == ("net.py", 41)


def test_a_proved_model_is_run_once():
    report = from_onnx(model_of(TABLE), {"seq": (3, 16)}).check()
    assert (report.verdict, report.result.ran_at) == ("proved", {"batch": 1, "seq": 3})


def test_a_run_that_contradicts_the_rules_leaves_the_verdict_open(monkeypatch):
    from shapesmt.frontends.onnx.registry import OPS, Op
    from shapesmt.frontends.onnx.values import like
    from shapesmt.spec.tracing import require

    monkeypatch.setitem(OPS, "Add", Op(lambda a, b: like(a), frozenset()))
    assert from_onnx(model_of(TABLE), {"seq": (17, 20)}).check().verdict == "unknown"
    strict = Op(lambda a, b: require(a.shape[0] == 1, "no batches") or like(a), frozenset())
    monkeypatch.setitem(OPS, "Add", strict)
    assert from_onnx(model_of(TABLE), {"seq": (1, 16)}).check().verdict == "unknown"


def test_a_dim_name_may_be_an_expression():
    graph = """g (float[past, 4] cache, float[seq, 4] x, float["past + seq", 1] mask)
    => (float["seq+past", 4] y) {
      keys = Concat <axis = 0> (cache, x)
      y = Mul (keys, mask)
    }"""
    report = by_rules(model_of(graph))
    assert (report.verdict, list(report.dims)) == ("proved", ["past", "seq"])
    assert by_rules(model_of(graph.replace("past + seq", "past + 1"))).counterexample == {"past": 1, "seq": 2}


@pytest.mark.parametrize(
    ("axes", "names"),
    [
        ('"batch size", "batch-size", batch_size', ["batch_size_", "batch_size__", "batch_size"]),
        ('?, "None", -1', ["x_0", "x_1", "x_2"]),
        ('"4*rows", "floor(n/2)", "in"', ["rows", "n", "in_"]),
        ('"p2o.Dim.0", "__import__(1)", "7up"', ["p2o_Dim_0", "import___1", "dim_7up"]),
    ],
)
def test_dims_get_names_that_python_can_use(axes, names):
    assert list(from_onnx(model_of(f"g (float[{axes}] x) => (y) {{ y = Relu (x) }}")).ranges()) == names


def test_a_range_may_use_the_files_spelling_and_must_name_a_dim():
    model = model_of('g (float["batch size"] x) => (y) { y = Relu (x) }')
    for name in ("batch size", "batch_size"):
        assert from_onnx(model, {name: (2, 5)}).ranges() == {"batch_size": (2, 5)}
    with pytest.raises(SpecError, match="did you mean `batch_size`"):
        from_onnx(model, {"batch_sise": (2, 5)})


@pytest.mark.parametrize(
    ("stored", "valid"),
    [
        ('float["2*n", 4]', "True"),
        ("float[other, ?]", "True"),
        ("float[6, 4]", "n == 3"),
        ("float[n, 4]", "False"),
        ("float[same, same]", "n == 2"),
        ("float[?]", "False"),
        ("double[?, 4]", "False"),
    ],
)
def test_a_stored_shape_is_a_claim(stored, valid):
    graph = f"g (float[n, 4] x) => (y) <{stored} both> {{ both = Concat <axis = 0> (x, x) y = Relu (both) }}"
    spec = from_onnx(model_of(graph))
    report = Spec(spec._constraints).check()
    assert report.valid == valid
    assert all("the file says that `both`" in finding.message for finding in report.result.findings)
    assert spec.shapes()["y"] == {"shape": ["2*n", 4], "dtypes": ["float32"]}


def test_a_wrong_claim_hides_no_failure_and_is_shown_beside_the_real_shape():
    report = from_onnx(model_of(TABLE.replace("(float[batch, seq, 8] y)", "(float[batch, 8] y)"))).check()
    failure, claim = report.result.findings
    assert failure.counterexample["seq"] == 17
    assert claim.replay.error == "float32[1, 1, 8]"
    assert "the nodes themselves work where seq <= 16" in report.result.notes[-1].text


@pytest.mark.parametrize(("limit", "valid"), [(8, "True"), (5, "n not in (6, 7)")])
def test_a_claim_in_a_branch_counts_only_where_that_runs(limit, valid):
    graph = f"""g (float[n] x) => (y)
    <int64 limit = {{{limit}}}, int64[1] from = {{8}}, int64[1] to = {{1000}}> {{
      count = Size (x)
      long = Greater (count, limit)
      y = If (long) <
        then_branch = a () => (float["n - 8"] tail) {{ tail = Slice (x, from, to) }},
        else_branch = b () => (float[n] whole) {{ whole = Identity (x) }}>
    }}"""
    assert by_rules(model_of(graph), {"n": (1, 99)}).valid == valid


def test_local_functions_nest_and_pass_attributes_on():
    functions = """
    <domain: "local", opset_import: ["" : 18, "local" : 1]>
    outer <where> (a, b) => (c) { c = local.join <along : int = @where> (a, b) }
    <domain: "local", opset_import: ["" : 18]>
    join <along : int = 0> (a, b) => (c) { c = Concat <axis : int = @along> (a, b) }
    """
    graph = """g (float[n, m] x, float[2, 3] w) => (y, z) {
      y = local.outer <where = 1> (x, w)
      z = local.outer (x, w)
    }"""
    assert assert_agrees(graph, {"n": (1, 3), "m": (1, 4)}, functions=functions)["works"]
    assert [f.module for f in by_rules(model_of(graph, 18, functions)).result.findings] == ["y/c/c", "z/c/c"]


def test_a_sparse_initializer_has_its_whole_shape_and_values():
    model, tensor = (
        model_of("g (float[n, 6] x) => (y) { y = Reshape (x, sizes) }"),
        onnx.numpy_helper.from_array,
    )
    sparse = onnx.helper.make_sparse_tensor(tensor(np.array([2, 3]), "sizes"), tensor(np.array([1, 2])), [3])
    model.graph.sparse_initializer.append(sparse)
    spec = from_onnx(model)
    assert (spec.shapes()["y"]["shape"], spec.check().result.ran_at) == (["n", 2, 3], {"n": 1})


def test_nodes_may_come_in_any_order():
    model = ir.from_proto(model_of("g (float[n] x) => (y) { y = Concat <axis = 0> (a, a) a = Relu (x) }"))
    assert from_onnx(model).shapes()["y"]["shape"] == ["2*n"]
    assert [node.op_type for node in model.graph] == ["Concat", "Relu"]


def test_an_op_without_a_rule_is_named_and_the_rest_is_checked():
    graph = "g (float[n] x, float[3] w) => (y, z) { a = local.Mystery (x) y = Relu (a) z = Add (x, w) }"
    report = by_rules(model_of(graph))
    assert report.counterexample == {"n": 2}
    assert by_rules(model_of(graph), {"n": 3}).verdict == "unknown"
    assert "Mystery" in report.result.undecided[0].text


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Add (x, nowhere)", "`nowhere` is used"),
        ("y = Relu (z) z = Relu (y)", "is used"),
        ("y = Add (x)", "cannot take 1 inputs"),
        ("y = Concat (x, x)", "needs the attribute `axis`"),
        ("y = Concat <axis = 1.0> (x, x)", "of another type"),
        ("y = Relu <slope = 1> (x)", "not one of Relu's"),
        ("y = Rellu (x)", "did you mean `Relu`"),
        ("y = Cast <to = 99> (x)", "not the number"),
        ("y = other.Op (x)", "imports no opset"),
        ("y = Add (x x)", "model.onnxtxt:2:"),
    ],
)
def test_a_malformed_model_is_bad_input(tmp_path, body, cause):
    done = run("check", text_file(tmp_path, f"g (float[n] x) => (y) {{ {body} }}"))
    assert done.exit_code == 2
    assert cause in done.output


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no graph"),
        (model_of(TABLE).SerializeToString()[:60], "cut short"),
        (model_of(TABLE).SerializeToString().replace(b"table", b"tab\xff\xfe"), "not UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
    ],
)
def test_a_damaged_file_is_bad_input(tmp_path, data, cause):
    (tmp_path / "m.onnx").write_bytes(data)
    done = run("check", tmp_path / "m.onnx")
    assert (done.exit_code, cause in done.output) == (2, True)


def test_a_function_that_calls_itself_is_refused():
    function = '<domain: "local", opset_import: ["local" : 1]> f (a) => (b) { b = local.f (a) }'
    with pytest.raises(SpecError, match="call themselves"):
        from_onnx(model_of("g (float[n] x) => (y) { y = local.f (x) }", 18, function))


def test_operands_of_two_dtypes_fail_at_every_size():
    report = by_rules(model_of("g (float[n] x, int64[n] i) => (y) { y = Add (x, i) }"))
    assert (report.valid, report.result.findings[0].message) == (
        "False",
        "Add needs one dtype, got float32 and int64",
    )


def with_external_data(folder, *, shape_too):
    model = model_of("g (float[n, k] x) => (float[?, ?] y) { a = MatMul (x, w) y = Reshape (a, sizes) }")
    for name, array in (("w", np.ones((20, 30), np.float32)), ("sizes", np.array([-1, 4]))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    path = folder / "m.onnx"
    onnx.save(
        model, path, save_as_external_data=True, location="m.data", size_threshold=0 if shape_too else 500
    )
    return path


def test_weights_are_not_needed_even_for_a_replay(tmp_path):
    path = with_external_data(tmp_path, shape_too=False)
    (tmp_path / "m.data").unlink()
    report = shapesmt.load(path).check()
    assert report.valid == "k == 20 and n % 2 == 0"
    assert [finding.replay.outcome for finding in report.result.findings] == ["fails", "fails"]


def test_a_shape_in_an_external_file_is_read_or_else_the_file_is_named(tmp_path):
    path = with_external_data(tmp_path, shape_too=True)
    assert by_rules(path, {"k": 20}).valid == "n % 2 == 0"
    (tmp_path / "m.data").unlink()
    report = by_rules(path, {"k": 20})
    assert report.verdict == "unknown"
    assert "`sizes` is stored in the external data file m.data" in report.result.undecided[0].text


@pytest.mark.parametrize("name", ["out.onnx", "out.onnxtxt"])
def test_written_shapes_pass_both_checkers(tmp_path, name):
    graph = (
        'g (float["batch size", ?] x) => (float[1, 1] y) { a = Concat <axis = 1> (x, x) y = Transpose (a) }'
    )
    assert run("shapes", text_file(tmp_path, graph), "--write", tmp_path / name).exit_code == 0
    written = shapesmt.load(tmp_path / name)
    assert Spec(written._constraints).check().verdict == "proved"
    proto = written._onnx.loaded.proto()
    onnx.checker.check_model(proto, full_check=True)
    assert [axis.dim_param for axis in proto.graph.output[0].type.tensor_type.shape.dim] == [
        "2*x_1",
        "batch size",
    ]


def test_writing_never_touches_the_input(tmp_path):
    path = with_external_data(tmp_path, shape_too=True)
    (tmp_path / "link.onnx").symlink_to(path)
    (tmp_path / "data.onnx").hardlink_to(tmp_path / "m.data")
    (tmp_path / "elsewhere").mkdir()
    before = {file: file.read_bytes() for file in (path, tmp_path / "m.data")}
    for target in ("m.onnx", "link.onnx", "data.onnx", "elsewhere/out.onnx", "m.data"):
        assert run("shapes", path, "--write", tmp_path / target).exit_code == 2
    (tmp_path / "data.onnx").unlink()  # onnx refuses data that has two names
    assert run("shapes", path, "--write", tmp_path / "out.onnx").exit_code == 0
    assert before == {file: file.read_bytes() for file in before}
    assert onnx.numpy_helper.to_array(onnx.load(tmp_path / "out.onnx").graph.initializer[0]).sum() == 600


def test_a_models_spec_can_be_saved_and_written_as_text():
    spec = from_onnx(model_of(TABLE.replace("x) =>", 'x, string[2] "text.1") =>')))
    assert Spec.from_json(spec.to_json()).check().valid == "seq <= 16"
    assert Spec.from_text(from_onnx(model_of(TABLE)).to_text()).check().valid == "seq <= 16"


def test_a_long_graph_stops_at_the_time_limit():
    body = " ".join(f"x{i + 1} = Concat <axis = 0> (x{i}, x0)" for i in range(3000))
    spec = from_onnx(model_of(f"g (float[n] x0) => (x3000) {{ {body} }}"), timeout=1e-3)
    assert "time limit" in Spec(spec._constraints).check().result.undecided[0].text


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("corpus/onnx/*")), ids=lambda path: path.stem
)
def test_corpus_model_has_its_expected_result(path):
    expected = dict(
        line[9:].split(": ") for line in path.read_text().splitlines() if line.startswith("# expect ")
    )
    dims = dict.fromkeys(shapesmt.load(path).ranges(), (1, 4096))
    report = by_rules(path, dims)
    assert {"verdict": report.verdict, "valid": report.valid} == expected


# Positions count the tokens that are not padding, as in RoBERTa. Ones are padding, and run at any length.
POSITIONS = """g (int64[seq] ids) => (float[seq] first, float[seq] second) {
  one = Constant <value_int = 1> ()
  axis = Constant <value_int = 0> ()
  table = Constant <value_floats = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]> ()
  is_padding = Equal (ids, one)
  is_token = Not (is_padding)
  mask = Cast <to = 7> (is_token)
  count = CumSum (mask, axis)
  kept = Mul (count, mask)
  positions = Add (kept, one)
  [a] first = GatherElements (table, positions)
  [b] second = Gather (table, positions)
}"""


@pytest.mark.parametrize("swapped", [False, True])
def test_a_failure_stands_if_onnxruntime_gets_to_another_failing_node_first(swapped):
    pytest.importorskip("onnxruntime")
    *head, a, b, end = POSITIONS.split("\n")
    lines = [*head, *([b, a] if swapped else [a, b]), end]
    spec = from_onnx(model_of("\n".join(lines)), {"seq": (1, 12)})
    assert spec.check().valid == "seq <= 6"
    spec.fuzz(runs=12).assert_agrees()


def test_sizes_that_are_proved_to_work_read_as_plainly_as_an_exact_answer():
    report = by_rules(
        model_of(
            POSITIONS.replace("<to = 7> (is_token)", "<to = 6> (is_token)").replace(
                "positions = Add (kept, one)", "wide = Cast <to = 7> (kept)\n  positions = Add (wide, one)"
            )
        )
    )
    assert report.to_dict()["known_to_work"] == "seq <= 6"
    assert "--dim seq=1..4096" in str(report)


def test_a_wrong_stored_shape_does_not_hide_a_crash_at_its_line():
    model = model_of("g (float[n] x, float[m] z) => (float[n] y) { y = Add (x, z) }")
    text = str(from_onnx(model).check())
    assert "[stored-shape]" in text and "[broadcast]" in text
