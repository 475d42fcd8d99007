"""What lies around the ops: inputs, stored types, external data, and the copy that `--write` saves."""

from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
from onnx.external_data_helper import _get_all_tensors
from onnx_oracle import assert_agrees, by_rules, model_of

from shapesmt import SpecError, from_onnx
from shapesmt.frontends.onnx.claims import Claims
from shapesmt.smt import OutOfTime

ADD_THREE = "{ c = Constant <value_floats = [1.0, 2.0, 3.0]> () y = Add (x, c) }"
LOCAL = '<domain: "local", opset_import: ["" : 18]%s> f (x) => (y) '


@pytest.mark.parametrize("output", ["float[3] x", "float[k] x", "x"])
def test_an_input_that_is_also_an_output_keeps_its_own_dims(output):
    report = from_onnx(model_of(f"g (float[n] x) => (y, {output}) {ADD_THREE}")).check()
    assert report.valid == "n in (1, 3)"
    assert report.result.findings[0].replay.outcome == "fails"


def test_overloads_of_a_function_do_not_share_results():
    functions = (
        LOCAL % ""
        + "{ y = Shape (x) }"
        + LOCAL % ', overload: "two"'
        + "{ y = Constant <value_ints = [3]> () }"
    )
    body = "a = local.f (x) b = local.f:two (x) z = ConstantOfShape (b) y = Add (x, z)"
    assert by_rules(model_of(f"g (float[n] x) => (y) {{ {body} }}", 18, functions)).valid == "n in (1, 3)"


def test_a_range_can_be_given_for_an_expression():
    model = model_of(f'g (float["a + b"] x) => (y) {ADD_THREE}')
    assert [by_rules(model, {"a + b": size}).verdict for size in (3, 4)] == ["proved", "refuted"]


@pytest.mark.parametrize(("names", "dims"), [("dim-0 dim-1", ["dim_0", "dim_1"]), ("-2 -2", ["x_0", "x_1"])])
def test_a_hyphen_is_not_always_a_minus(names, dims):
    model = model_of('g (float["{}", "{}"] x) => (y) {{ y = Relu (x) }}'.format(*names.split()))
    assert from_onnx(model).shapes()["y"]["shape"] == dims


def test_malformed_inputs_and_initializers_are_refused():
    with pytest.raises(SpecError, match="two inputs named `x`"):
        from_onnx(model_of("g (float[n] x, float[m] x) => (y) { y = Relu (x) }"))
    model = ir.from_proto(model_of("g (float[n] x) => (y) <float[1] w = {1}> { y = Add (x, w) }"))
    model.graph.initializers["w"].const_value = None
    with pytest.raises(SpecError, match="`w` has no tensor"):
        from_onnx(model)


def test_an_optional_input_that_is_read_unchecked_refutes_no_size():
    model = model_of("g (optional(float[n]) o) => (y) { y = OptionalGetElement (o) }")
    assert by_rules(model).verdict == "unknown"


def test_the_caller_can_give_an_optional_input():
    graph = """g (float[n] x, optional(float[k]) o) => (y) {
      has = OptionalHasElement (o)
      y = If (has) <then_branch = t () => (a) { v = OptionalGetElement (o) a = Add (v, x) },
                    else_branch = e () => (b) { b = Relu (x) }>
    }"""
    assert from_onnx(model_of(graph)).check().valid == "k == 1 or n == 1 or k == n"


@pytest.mark.parametrize(
    ("stored", "op", "valid"),
    [
        ("seq(float[n])", "SequenceConstruct", "True"),
        ("seq(float[3])", "SequenceConstruct", "n == 3"),
        ("float[n]", "SequenceConstruct", "False"),
        ("seq(float[n])", "Relu", "False"),
    ],
)
def test_the_stored_type_of_a_sequence_is_a_claim(stored, op, valid):
    assert by_rules(model_of(f"g (float[n] x) => ({stored} y) {{ y = {op} (x) }}")).valid == valid


@pytest.mark.parametrize(("stored", "verdict"), [("a + b*n", "proved"), ("a + b*2", "refuted")])
def test_an_expression_that_was_pasted_without_parentheses_is_understood(stored, verdict):
    graph = f'g (float["a + b", n] x) => (float[1, "{stored}"] y) {{ y = Flatten <axis = 0> (x) }}'
    assert by_rules(model_of(graph)).verdict == verdict


def test_running_out_of_time_among_the_stored_shapes_is_unknown(monkeypatch):
    def record(_):
        raise OutOfTime("the time ran out")

    monkeypatch.setattr(Claims, "record", record)
    assert by_rules(model_of("g (float[n] x) => (float[3] y) { y = Relu (x) }")).verdict == "unknown"


def buckets(rows, exact=8):
    """T5's relative positions."""
    return f"""g (float[n] x) => (y)
      <int64 zero = {{0}}, int64 one = {{1}}, int64 exact = {{{exact}}}, int64 eight = {{8}},
       int64 last = {{15}}, float scale = {{8}}, float base = {{2.77}}, int64[1] rows = {{{rows}}}> {{
      n = Size (x) distance = Range (zero, n, one) is_near = Less (distance, exact)
      a = Cast <to = 1> (distance) b = Div (a, scale) c = Log (b) d = Div (c, base) e = Mul (scale, d)
      f = Cast <to = 7> (e) h = Add (f, eight) far = Min (h, last) bucket = Where (is_near, distance, far)
      table = ConstantOfShape (rows) y = Gather (table, bucket)
    }}"""


def test_logarithmic_buckets_are_known_to_fit_their_table():
    assert by_rules(model_of(buckets(16))).verdict == "proved"
    assert_agrees(buckets(16), {"n": (1, 200)}, data=["ones"])
    # The table is too short, or the logarithm of 0 is used.
    assert {by_rules(model_of(each)).verdict for each in (buckets(15), buckets(16, 0))} == {"unknown"}


def saved_apart(model, folder):
    for tensor in _get_all_tensors(model):
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    options = {"location": "m.data", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, **options)
    return folder / "m.onnx"


WEIGHTS = """g (float[n, 3] x, bool flag) => (y) <float[3] w = {1, 2, 3}> {
  c = Constant <value = float[3] {1, 2, 3}> () s = Sum (x, w, c)
  y = If (flag) <then_branch = t () => (a) <float[3] v = {1, 2, 3}> { a = Add (s, v) },
                 else_branch = e () => (b) { b = Relu (s) }>
}"""


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_replay_finds_or_replaces_the_external_data_of_constants_and_subgraphs(tmp_path, is_cut):
    path = saved_apart(model_of(WEIGHTS), tmp_path)
    if is_cut:
        (tmp_path / "m.data").write_bytes(b"12")
    report = from_onnx(path).check()
    assert (report.verdict, report.result.ran_at) == ("proved", {"n": 1})


def test_a_functions_external_data_is_read_beside_the_model(tmp_path):
    function = LOCAL % "" + "{ c = Constant <value = int64[2] {2, -1}> () y = Reshape (x, c) }"
    model = model_of("g (float[n, 3] x) => (y) { y = local.f (x) }", 18, function)
    assert by_rules(saved_apart(model, tmp_path)).valid == "n % 2 == 0"


@pytest.mark.parametrize("load", [ir.load, lambda path: onnx.load(path, load_external_data=False)])
def test_the_weights_of_a_model_in_memory_are_not_overwritten(tmp_path, load):
    spec = from_onnx(load(saved_apart(model_of(WEIGHTS), tmp_path)))
    with pytest.raises(SpecError, match="write to another one"):
        spec.write_onnx(tmp_path / "m.data")


def written(folder, graph, dims=None, **options):
    from_onnx(model_of(graph), dims, **options).write_onnx(folder / "out.onnx")
    return onnx.load(folder / "out.onnx")


def axes(info):
    return [axis.dim_param or axis.dim_value for axis in info.type.tensor_type.shape.dim]


HEAD = "g (float[n] x) => (y) <int64[1] z = {0}, int64[1] e = {%d}> { a = Slice (x, z, e) y = Shape (a) }"


@pytest.mark.parametrize(
    ("end", "options"), [(1, {}), (3, {"dims": {"n": (3, 9)}}), (3, {"assume": "n >= 3"})]
)
def test_the_copy_computes_the_same_at_sizes_that_were_not_declared(tmp_path, end, options):
    session = onnxruntime.InferenceSession(written(tmp_path, HEAD % end, **options).SerializeToString())
    for n in range(5):
        assert session.run(None, {"x": np.ones(n, np.float32)})[0].tolist() == [min(n, end)]


def test_a_loop_of_no_turns_gets_no_case_of_its_own(tmp_path):
    from_onnx(Path(__file__).parents[1] / "corpus/onnx/loop_cache.onnxtxt").write_onnx(tmp_path / "out.onnx")
    graph = onnx.load(tmp_path / "out.onnx").graph
    [grown] = [info for info in (*graph.value_info, *graph.output) if info.name == "grown"]
    assert axes(grown) == ["past + steps", 4]


def test_a_pinned_dim_is_written_into_the_inputs(tmp_path):
    graph = written(tmp_path, HEAD % 9, {"n": 4}).graph
    assert axes(graph.input[0]) == axes(graph.value_info[0]) == [4]


def test_written_shapes_have_no_cases_for_sizes_that_fail(tmp_path):
    graph = """g (float[n, 6] x) => (y) <int64[1] two = {2}, int64[1] three = {3}> {
      n = Shape <end = 1> (x) sizes = Concat <axis = 0> (two, n, three) y = Reshape (x, sizes) }"""
    assert axes(written(tmp_path, graph).graph.output[0]) == [2, "n", 3]


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[n] x) => (int64[1, n] y) { y = NonZero (x) }",
        """g (float[n] x, bool flag) => (y) {
          y = If (flag) <then_branch = t () => (float[3] a) { a = Relu (x) },
                         else_branch = e () => (b) { b = Relu (x) }> }""",
    ],
)
def test_the_copy_keeps_no_wrong_shape(tmp_path, graph):
    assert [by_rules(m).verdict for m in (model_of(graph), written(tmp_path, graph))] == ["refuted", "proved"]


def test_a_shape_that_is_known_on_only_one_path_is_not_written(tmp_path):
    graph = """g (float[n] x, bool flag) => (y) {
      y = If (flag) <then_branch = t () => (a) { a = local.Foo (x) },
                     else_branch = e () => (b) { b = Relu (x) }>
    }"""
    assert not written(tmp_path, graph).graph.output[0].type.tensor_type.HasField("shape")


def test_nothing_is_written_after_the_time_limit(tmp_path):
    with pytest.raises(SpecError, match="nothing was written"):
        from_onnx(model_of(HEAD % 1)).write_onnx(tmp_path / "out.onnx", timeout=1e-9)
    assert not [*tmp_path.iterdir()]
