"""Dtype deduction, against onnx's type checker, onnxruntime and brute force."""

import itertools
import json
import random
import subprocess
import sys

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
from click.testing import CliRunner
from dtype_sweep.cases import call_of, single_nodes, torch_lib_functions
from dtype_sweep.oracle import calling, compare, type_proto
from dtype_sweep.random_graphs import random_models
from onnx import helper
from onnxscript import FLOAT, script, values
from onnxscript import opset18 as op

from shapesmt import SpecError, deduce_dtypes
from shapesmt.cli import cli
from shapesmt.errors import LimitError
from shapesmt.frontends.onnx.deduction.conflicts import minimal_conflict
from shapesmt.frontends.onnx.deduction.solver import Fact, Solution
from shapesmt.frontends.onnx.deduction.typesets import ANY, BY_NAME, Tie, named, names_in

FLOATS = ("bfloat16", "float16", "float32", "float64")
OPSETS = 'opset_import: ["": 26, "local": 1, "ai.onnx.ml": 4]'


def model_text(graph, *functions):
    return f"<ir_version: 10, {OPSETS}>\n{graph}" + "".join(
        f'\n<domain: "local", {OPSETS}>\n{f}' for f in functions
    )


def model(graph, *functions):
    return onnx.parser.parse_model(model_text(graph, *functions))


def function(text):
    return model("g () => () {}", text).functions[0]


def agrees(source, report=None, most=200):
    counts, wrong = compare(source, report, most)
    assert not wrong and counts["taken"] and counts["refused"]


def nodes_of(reasons):
    return [reason.node for reason in reasons]


def test_all_scripted_torch_lib_functions():
    functions = torch_lib_functions()
    assert len(functions) >= 47
    for name, scripted in functions.items():
        report = deduce_dtypes(scripted)
        assert report.verdict == "proved", name
        agrees(call_of(scripted), report)


def test_every_version_of_every_op():
    compared = 0
    for name, single in single_nodes(onnx.defs.get_all_schemas_with_history()):
        # These have no required attribute, and still need one.
        if name.startswith(("Constant-", "Optional-")) and not single.graph.input:
            continue
        counts, wrong = compare(single, most=40)
        # Where onnx takes nothing, the made-up attributes or shapes are at fault.
        if counts["taken"]:
            assert not wrong, name
            compared += 1
    assert compared > 700


def test_random_graphs():
    verdicts = set()
    for seed in range(80):
        ours, for_onnx = random_models(random.Random(seed))
        report = deduce_dtypes(ours)
        verdicts.add(report.verdict)
        assert not compare(for_onnx, report, 30)[1], seed
    assert verdicts == {"proved", "conflict"}


PARTS = {
    "int32": ("int32", "int32", 32),
    "float32": ("float32", "float32", 32),
    "bool": ("bool", "bool", 8),
    "seq(int32)": ("seq(int32)", "int32", 32),
    "optional(int32)": ("int32", "int32", 32),
    "optional(seq(int32))": ("seq(int32)", "int32", 32),
}


def solutions(facts):
    return [
        types
        for types in itertools.product(PARTS, repeat=4)
        if all(
            BY_NAME[types[variables[0]]] & allowed
            and len({(types[v], *PARTS[types[v]])[tie] for v in variables}) == 1
            for _, variables, allowed, tie in facts
        )
    ]


def test_the_solver_is_exact_and_its_conflicts_are_minimal():
    conflicts = 0
    for rng in map(random.Random, range(120)):
        facts = [Fact("all", [variable], named(PARTS)) for variable in range(4)]
        for cause in rng.choices(range(7), k=rng.randint(3, 9)):
            if rng.random() < 0.5:
                facts.append(Fact(cause, rng.sample(range(4), 2), ANY, rng.choice(list(Tie))))
            else:
                facts.append(
                    Fact(cause, rng.sample(range(4), rng.randint(1, 2)), named(rng.sample(list(PARTS), 3)))
                )
        expected, solution = solutions(facts), Solution(4, facts)
        assert solution.is_consistent == bool(expected)
        if expected:
            for v in range(4):
                assert set(names_in(solution.types_of(v))) == {types[v] for types in expected}
                assert solution.narrowings(v)[-1][1] == solution.types_of(v)
            for a, b in itertools.combinations(range(4), 2):
                assert solution.class_of(a) != solution.class_of(b) or all(t[a] == t[b] for t in expected)
            continue
        conflicts += 1
        conflict = minimal_conflict(4, facts)
        causes = {fact.cause for fact in conflict}
        assert not solutions(conflict)
        for left_out in causes - {"all"}:
            assert Solution(4, [fact for fact in facts if fact.cause in causes - {left_out}]).is_consistent
    assert conflicts > 20


@pytest.mark.parametrize(
    "body",
    [
        "z = QuantizeLinear(x, y)",
        "z = QuantizeLinear <output_dtype = 3> (x, y)",
        "z = DequantizeLinear(x, y)",
        "z = DequantizeLinear <output_dtype = 10> (x, y)",
        'a, "", z = LayerNormalization <stash_type = 16> (x, y)',
        "a = ConstantOfShape <value = int8[1] {1}> (x)  z = Add(a, y)",
        "a = Multinomial <dtype = 7> (x)  z = Add(a, y)",
        'a = Constant <value_strings = ["a"]> ()  z = Where(x, a, y)',
        "a = Optional <type = seq(int8)> ()  b = OptionalGetElement(a)  z = SequenceAt(b, x)",
        "a = OptionalGetElement(x)  z = Identity(a)",
        "a = SequenceEmpty()  z = SequenceInsert(a, x, y)",
        'z = ai.onnx.ml.LabelEncoder <keys_strings = ["a"], values_floats = [1.0]> (x)',
        "z = ai.onnx.ml.ZipMap <classlabels_int64s = [1]> (x)",
        'z = ai.onnx.ml.CastMap <cast_to = "TO_STRING"> (x)',
    ],
)
def test_dtypes_from_attributes_and_containers(body):
    agrees(model(f"g (x, y) => (z) {{ {body} }}"))


def test_a_loop_carries_values_of_different_dtypes():
    looped = model("""g (n, a, b) => (c, d, all) {
        c, d, all = Loop (n, "", a, b) <body = step (i, go, p, q) => (more, r, s, each) {
            more = Less(i, i)  r = Sqrt(p)  s = BitwiseNot(q)  each = CastLike(i, p)
        }>
    }""")
    report = deduce_dtypes(looped)
    assert report.inputs == {"n": "T0", "a": "T1", "b": "T2"}
    assert report.outputs == {"c": "T1", "d": "T2", "all": "T1"}
    agrees(looped, report)


def test_a_scan_keeps_the_dtype_of_its_state_as_onnxruntime_requires():
    def scan(dtype):
        return model(f"""g ({dtype}[2] s, float[3, 2] xs) => ({dtype}[2] t) {{
            t = Scan (s, xs) <num_scan_inputs = 1, body = b (p, x) => (q) {{ q = Cast <to = 6> (x) }}>
        }}""")

    assert deduce_dtypes(scan("int32")).dtypes_of("s") == ("int32",)
    assert deduce_dtypes(scan("float")).verdict == "refuted"

    def run(dtype, array):
        session = onnxruntime.InferenceSession(scan(dtype).SerializeToString())
        return session.run(None, {"s": np.zeros(2, array), "xs": np.zeros((3, 2), "float32")})

    assert run("int32", "int32")[0].dtype == "int32"
    with pytest.raises(Exception, match=r"(?i)type"):
        run("float", "float32")


def test_each_call_of_a_function_has_its_own_dtypes_and_attributes():
    calls = model(
        "g (x, y) => (a, b) { a = local.outer(x)  b = local.outer <to = 7> (y) }",
        "outer <to: int = 1> (v) => (w) { w = local.inner <code: int = @to> (v) }",
        "inner <code> (v, low) => (w) { c = Cast <to: int = @code> (v)  d = Add(c, v)  w = Clip(d, low) }",
    )
    report = deduce_dtypes(calls, intermediates=True)
    assert [report.dtypes_of(name) for name in "xy"] == [("float32",), ("int64",)]
    assert report.intermediates["b/w/c"] == report.inputs["y"]
    assert nodes_of(step.reason for step in report.narrowings("y")) == ["b/w/c"]
    agrees(calls, report)


def test_an_attribute_of_the_function_is_a_type_variable():
    cast = function("f <to> (x) => (y) { c = Cast <to: int = @to> (x)  y = Sqrt(c) }")
    report = deduce_dtypes(cast)
    assert report.attributes["to"] == report.outputs["y"] != report.inputs["x"]
    assert report.dtypes_of("@to") == FLOATS
    for dtype, code in ("float16", 10), ("int32", 6):
        assert not compare(calling(cast, to=code), deduce_dtypes(cast, {"@to": dtype}))[1]


def test_values_that_differ_and_are_related():
    report = deduce_dtypes(
        function("f <to> (s, i) => (y, z) { y = SequenceAt(s, i)  z = BitCast <to: int = @to> (y) }")
    )
    assert [(same, set(names)) for same, names in report.relations] == [
        ("dtype", {report.inputs["s"], report.outputs["y"]}),
        ("width", {report.inputs["s"], report.outputs["y"], report.outputs["z"]}),
    ]


def test_a_tensor_keeps_its_type_variable_through_a_sequence():
    report = deduce_dtypes(
        model("g (x) => (y) { s = SplitToSequence(x)  y = ConcatFromSequence <axis = 0> (s) }")
    )
    assert report.inputs["x"] == report.outputs["y"] and not report.relations
    assert nodes_of(report.ties("x")) == ["s", "y"]


def test_a_graph_that_is_passed_to_a_function():
    choose = """f <arm> (c, x) => (y) {
        y = If (c) <then_branch: graph = @arm, else_branch = e () => (o) { o = Identity(x) }>
    }"""
    calls = model("g (c, x, v) => (y) { y = local.f <arm = t () => (r) { r = Sqrt(v) }> (c, x) }", choose)
    assert deduce_dtypes(calls).dtypes_of("x") == FLOATS
    assert deduce_dtypes(calls, function="f").verdict == "unknown"


def test_a_narrowing_through_a_sequence_names_the_node_that_caused_it():
    report = deduce_dtypes(model("g (s, i) => (y) { t = SequenceAt(s, i)  u = Abs(t)  y = Sqrt(u) }"))
    assert [(step.reason.op, len(step.leaves)) for step in report.narrowings("s")] == [
        ("SequenceAt", 15),
        ("Abs", 11),
        ("Sqrt", 3),
    ]


def test_a_conflict_holds_only_the_nodes_that_it_needs():
    report = deduce_dtypes(
        model("""g (x, c) => (y, far) {
            a = Abs(x)  b = Neg(a)  far = Relu(b)
            y = If (c) <then_branch = t () => (p) { p = Sqrt(a) }, else_branch = e () => (q) { q = Shape(x) }>
        }""")
    )
    assert report.verdict == "conflict" and report.dtypes_of("y") == () and report.dtypes_of("c") == ("bool",)
    assert nodes_of(report.conflict) == ["y/then_branch/p", "y/else_branch/q", "y"]


def test_declared_types_are_checked_but_initializers_narrow():
    text = """g (%s[2] x, float[2] y) => (float[2] z) <float[2] w = {1, 2}> {
        a = Sqrt(x)  b = Add(y, w)  z = CastLike(a, b)
    }"""
    report = deduce_dtypes(model(text % "double"))
    assert (report.verdict, report.dtypes_of("x"), report.dtypes_of("y")) == ("proved", FLOATS, ("float32",))
    report = deduce_dtypes(model(text % "int32"))
    assert (report.verdict, report.dtypes_of("x")) == ("refuted", FLOATS)
    assert [reason.message for reason in report.conflict] == [
        "`x` is declared as int32",
        "Sqrt limits `x` to bfloat16, float16, float32, float64",
    ]


def test_a_type_written_in_a_subgraph_of_a_function_binds():
    arms = "then_branch = t () => (float[] p) { p = Abs(x) }, else_branch = e () => (q) { q = Neg(x) }"
    choose = function(f"f (c, x) => (y) {{ y = If (c) <{arms}> }}")
    assert deduce_dtypes(choose).dtypes_of("x") == ("float32",)
    agrees(calling(choose), deduce_dtypes(choose))


def test_maps_and_sparse_tensors():
    source = model(
        """g (x, float[2] v) => (p, y) {
            p = ai.onnx.ml.ZipMap <classlabels_strings = ["a"]> (x)  y = Add(v, w)
        }"""
    )
    stored = [helper.make_tensor(name, code, [1], [1]) for name, code in (("w", 1), ("at", 7))]
    source.graph.sparse_initializer.append(helper.make_sparse_tensor(*stored, [2]))
    for key, verdict in ("string", "proved"), ("int64", "refuted"):
        source.graph.output[0].type.CopyFrom(type_proto(f"seq(map({key},float32))"))
        before = source.SerializeToString()
        report = deduce_dtypes(source)
        assert (report.verdict, report.dtypes_of("v")) == (verdict, ("float32",))
        assert source.SerializeToString() == before


@pytest.mark.parametrize(
    "body", ["y = local.Fused(a)", "y = NoSuchOp(a)", "y = ai.onnx.ml.CategoryMapper(x)"]
)
def test_an_op_that_is_not_known_is_never_proved(body):
    report = deduce_dtypes(model(f"g (x) => (y) {{ a = Identity(x)  {body} }}"))
    assert report.verdict == "unknown" and nodes_of(report.undecided) == ["y"]


def test_an_opset_from_the_future_is_never_proved():
    source = model("g (x) => (y) { y = Relu(x) }")
    source.opset_import[0].version = onnx.defs.onnx_opset_version() + 1
    assert deduce_dtypes(source).verdict == "unknown"


@script(values.Opset("local", 1))
def root(x):
    return op.Sqrt(x)


@script(values.Opset("local", 1))
def norm(x: FLOAT[...], y):
    return op.Add(root(x), y)


def test_each_kind_of_source(tmp_path):
    proto = model("g (x, y) => (z) { a = Sqrt(x)  z = Add(a, y) }")
    onnx.save(proto, tmp_path / "m.onnx")
    whole, outer = ir.from_proto(proto), norm.to_function_proto()
    sources = [tmp_path / "m.onnx", proto, proto.graph, whole, whole.graph, norm]
    reports = [*map(deduce_dtypes, sources), deduce_dtypes(outer, functions=[root])]
    reports.append(deduce_dtypes(norm.function_ir, functions=[root.to_function_proto()]))
    for report in reports:
        assert (report.verdict, report.inputs, report.variables) == (
            "proved",
            {"x": "T0", "y": "T0"},
            {"T0": FLOATS},
        )
    assert deduce_dtypes(outer).verdict == "unknown"
    assert deduce_dtypes(proto.graph, opset=12).variables == {"T0": FLOATS[1:]}
    assert deduce_dtypes(norm).narrowings("x")[0].reason.origin[:2] == (
        __file__,
        root.function.__code__.co_firstlineno,
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x)", "node `y`: Add cannot take 1 inputs"),
        ("y = Add(x, nowhere)", "`nowhere` is used, but nothing defines it"),
        ("z = Relu(x)", "`y` is used, but nothing defines it"),
        ("y = Cast(x)", "needs the attribute `to`"),
        ("y = Cast <to = 99> (x)", "99 is not the number"),
        ('y = Cast <to = "float"> (x)', "must be INT, not STRING"),
        ("y = Relu <dtype = 1> (x)", "has no attribute `dtype`"),
        ("y = Constant()", "needs one attribute"),
        ("y = Loop (x, x) <body = b (i) => (i) {}>", "needs 2 inputs in its `body`, and there are 1"),
        ("y = Scan (x) <num_scan_inputs = 3, body = b (i) => (i) {}>", "cannot carry -2"),
        ("y = local.f(x, x)", "has 1 inputs, not 2"),
        ("y = local.f()", "node `y/b`: Relu cannot take|Relu needs its input"),
        ("y = local.again(x)", "`again` calls itself"),
    ],
)
def test_a_malformed_model(body, message):
    functions = "f (a) => (b) { b = Relu(a) }", "again (a) => (b) { b = local.again(a) }"
    with pytest.raises(SpecError, match=message):
        deduce_dtypes(model(f"g (x) => (y) {{ {body} }}", *functions))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtypes": {"inptu": "float32"}}, "did you mean `input`"),
        ({"dtypes": {"input": "flaot32"}}, "did you mean `float32`"),
        ({"dtypes": {"input": 1}}, "1 is not the name of a dtype"),
        ({"dtypes": ["float32"]}, "must be a mapping"),
        ({"function": "f"}, "no function `f`"),
        ({"functions": [1]}, "must hold functions"),
        ({"functions": root}, "must be a list"),
        ({"opset": 13}, "imports opset 26"),
        ({"opset": 0}, "from 1 to"),
    ],
)
def test_a_malformed_call(options, message):
    with pytest.raises(SpecError, match=message):
        deduce_dtypes(model("g (input) => (y) { y = Relu(input) }"), **options)


def test_a_damaged_file(tmp_path):
    source = model("g (x) => (y) { middle = Constant <value = float {1}> ()  y = Add(middle, x) }")
    (tmp_path / "m.onnx").write_bytes(source.SerializeToString().replace(b"middle", b"mid\xffle"))
    with pytest.raises(SpecError, match=r"m\.onnx: the model is damaged"):
        deduce_dtypes(tmp_path / "m.onnx")
    source.graph.node[0].attribute[0].t.data_type = 99
    with pytest.raises(SpecError, match="the tensor in `value` is malformed"):
        deduce_dtypes(source)


def test_what_is_not_a_graph_is_refused():
    from onnxscript.function_libs.torch_lib.ops.core import aten_add

    for source in None, b"bytes", root.function, aten_add:
        with pytest.raises(SpecError, match="expected a path"):
            deduce_dtypes(source)


@pytest.mark.parametrize(
    ("depth", "body"), [(40, "m = local.f{0}(a)  b = local.f{0}(m)"), (1500, "b = local.f{0}(a)")]
)
def test_calls_past_the_limits_are_refused(depth, body):
    functions = [f"f{i} (a) => (b) {{ {body.format(i + 1)} }}" for i in range(depth)]
    with pytest.raises(LimitError):
        deduce_dtypes(model("g (x) => (y) { y = local.f0(x) }", *functions))


def test_the_command(tmp_path):
    def run(*args):
        result = CliRunner().invoke(cli, ["dtypes", *map(str, args)])
        return result.exit_code, result.output

    good, bad = tmp_path / "good.onnxtxt", tmp_path / "bad.onnxtxt"
    text = model_text("g (x) => (y) {\n  y = Sqrt(x)\n}", "f (a) => (b) { b = Not(a) }")
    good.write_text("\ufeff" + text, newline="\r\n", encoding="utf-8")
    bad.write_text("not a model")
    code, output = run(good, "--format", "json")
    data = json.loads(output)
    assert code == 0 and data == deduce_dtypes(good).to_dict()
    assert [(step["node"], step["line"]) for step in data["variables"]["T0"]["narrowings"]] == [("y", 3)]
    assert "T0 = bool" in run(good, "--function", "f")[1]
    assert "T0 = float16\n" in run(good, "--dtype", "x=float16, int8")[1]
    assert run(good, "--dtype", "x=int8")[0] == 1
    assert run(good, "--dtype", "x")[0] == 2
    code, output = run(good, bad, tmp_path / "absent.onnx", "--format", "json")
    assert code == 2
    assert [json.loads(line)["verdict"] for line in output.splitlines()] == [
        "proved",
        "bad-input",
        "bad-input",
    ]


def test_without_the_extra():
    code = """import sys, shapesmt, shapesmt.cli
shapesmt.deduce_dtypes
assert "onnx" not in sys.modules
sys.modules["onnx"] = None
shapesmt.cli.main()"""
    done = subprocess.run([sys.executable, "-c", code, "dtypes", "m.onnx"], capture_output=True, text=True)
    assert done.returncode == 2 and "`onnx` extra" in done.stderr and "Traceback" not in done.stderr
