"""If, Loop, Scan, sequences, optionals and functions. onnxruntime must agree with each answer."""

import pytest
from onnx_oracle import by_rules, compare, model_of

import shapesmt
from shapesmt.terms import walk

CONSTANTS = """
    zero = Constant <value = int64 {0}> ()  one = Constant <value = int64 {1}> ()
    two = Constant <value = int64 {2}> ()  yes = Constant <value = bool {1}> ()
    endless = Constant <value = int64 {9223372036854775807}> ()  nought = Constant <value = float {0}> ()
    first = Constant <value = int64[1] {0}> ()  second = Constant <value = int64[1] {1}> ()
    a = Size (x)  b = Size (y)
"""


def graph_of(nodes, functions="", inputs=""):
    return model_of(f"g (float[a] x, float[b] y{inputs}) => (z) {{ {CONSTANTS} {nodes} }}", 18, functions)


def assert_answers(model, verdict, works=None):
    """`works` gives the sizes that work whatever the data is."""
    tally, wrong = compare(model, {"a": (1, 5), "b": (1, 5)}, contents=True, runs_unknown=False)
    assert not wrong and not tally["impossible"], (wrong[:3], tally)
    result = by_rules(model)
    assert result.verdict == verdict, result
    if works is not None:
        for a in range(1, 25):
            for b in range(1, 25):
                assert eval(result.valid, {"a": a, "b": b}) == works(a, b), (result.valid, a, b)


def loop(head, body, carried="float[?] v", results="w"):
    return f"{head} <body = turn (int64 i, bool on, {carried}) => (more, {results}) {{ {body} }}>"


GROWS = "more = Identity (on) w = Concat <axis = 0> (v, y)"
SUM = "s = ReduceSum <keepdims = 0> ({}) {} = Greater (s, nought)"
COUNTS = "w = Add (v, {}) more = {} (w, a) item = Gather (y, v)"
LOOKS_UP = "more = Identity (on) item = Gather (y, i) w = Add (v, item)"
ARMS = "z = If (c) <then_branch = t () => (p) {{ p = {} }}, else_branch = e () => (q) {{ q = {} }}>"
CASES = {
    "if on sizes": (
        "c = Less (a, b) " + ARMS.format("Gather (y, a)", "Gather (x, two)"),
        "refuted",
        lambda a, b: a < b or a > 2,
    ),
    "if on data": (
        SUM.format("x", "c") + ARMS.format("Gather (y, one)", "Gather (x, two)"),
        "refuted",
        lambda a, b: a > 2 and b > 1,
    ),
    "if twice on the same data": (
        SUM.format("x", "c")
        + ARMS.format("Identity (x)", "Identity (y)").replace("z =", "u =")
        + ARMS.format("Neg (x)", "Neg (y)").replace("z =", "v =")
        + "z = Add (u, v)",
        "proved",
    ),
    "if that changes the rank": (
        "c = Equal (a, one) "
        + ARMS.format("Squeeze (x, first)", "Identity (x)").replace("z =", "u =")
        + "z = Concat <axis = 0> (u, y)",
        "refuted",
        lambda a, b: a > 1,
    ),
    "for with a lookup": (loop("z = Loop (a, yes, x)", LOOKS_UP), "refuted", lambda a, b: a <= b),
    "for with many turns": (
        "n = Constant <value = int64 {20}> () " + loop("z = Loop (n, yes, x)", LOOKS_UP),
        "refuted",
        lambda a, b: b >= 20,
    ),
    "for that may take no turn": (
        "n = Sub (a, two) "
        + loop("u = Loop (n, yes, x)", GROWS)
        + "k = Constant <value = int64 {9}> () z = Gather (u, k)",
        "refuted",
        lambda a, b: a + max(a - 2, 0) * b > 9,
    ),
    "while less": (
        loop("z = Loop (endless, yes, zero)", COUNTS.format("two", "Less"), "int64 v"),
        "refuted",
        lambda a, b: (a - 1) // 2 * 2 < b,
    ),
    "while not equal": (
        loop(
            'z = Loop ("", yes, zero)',
            "w = Add (v, one) stop = Equal (w, a) more = Not (stop) item = Gather (y, v)",
            "int64 v",
        ),
        "refuted",
        lambda a, b: a <= b,
    ),
    "while on a size that stays": (
        loop("z = Loop (a, yes, x)", "more = Greater (b, two) item = Gather (y, i) w = Add (v, item)"),
        "refuted",
        lambda a, b: a <= b or b <= 2,
    ),
    "while on data": (
        loop("u = Loop (a, yes, x)", SUM.format("v", "more") + " item = Gather (x, i) w = Add (v, item)")
        + "z = Add (u, x)",
        "proved",
    ),
    "while on data, with a lookup that may fail": (
        loop("z = Loop (a, yes, x)", SUM.format("v", "more") + " item = Gather (y, i) w = Add (v, item)"),
        "unknown",
    ),
    "doubling": (
        loop("u = Loop (a, yes, x)", "more = Identity (on) w = Concat <axis = 0> (v, v)") + "z = Add (u, y)",
        "unknown",
    ),
    "nested": (
        loop(
            "u = Loop (a, yes, x)",
            "more = Identity (on) w = Loop (b, yes, v) <body = inner (int64 j, bool c, float[?] p) => (d, q)"
            " { d = Identity (c) q = Concat <axis = 0> (p, x) }>",
        )
        + "k = Constant <value = int64 {40}> () z = Gather (u, k)",
        "refuted",
        lambda a, b: a + a * b * a > 40,
    ),
    "stacked": (
        loop("u, rows = Loop (b, yes, x)", "more = Identity (on) w = Neg (v) row = Abs (v)", results="w, row")
        + "z = MatMul (rows, y)",
        "refuted",
        lambda a, b: a == b,
    ),
    "stacked while it grows": (
        loop("u, z = Loop (a, yes, x)", GROWS + " row = Abs (v)", results="w, row"),
        "refuted",
        lambda a, b: a == 1,
    ),
    "tokens that are fed back": (
        "start = ArgMax (y) "
        + loop(
            "z = Loop (a, yes, start)",
            "more = Identity (on) e = Gather (y, v) s = Add (y, e) w = ArgMax (s)",
            "int64[1] v",
        ),
        "proved",
    ),
    "a list that grows": (
        "none = SequenceEmpty () "
        + loop(
            "xs = Loop (a, yes, none)", "more = Identity (on) w = SequenceInsert (v, y)", "seq(float[?]) v"
        )
        + "u = ConcatFromSequence <axis = 0, new_axis = 1> (xs) v2 = MatMul (x, u) z = SequenceAt (xs, two)",
        "refuted",
        lambda a, b: a > 2,
    ),
    "a list that only some turns add to": (
        "none = SequenceEmpty () "
        + loop(
            "xs = Loop (a, yes, none)",
            "more = Identity (on) e = Gather (x, i) c = Greater (e, nought) "
            + ARMS.format("SequenceInsert (v, y)", "Identity (v)").replace("z =", "w ="),
            "seq(float[?]) v",
        )
        + "ys = SequenceInsert (xs, y) u = ConcatFromSequence <axis = 0, new_axis = 1> (ys) z = Add (u, y)",
        "proved",
    ),
    "a list of more and more shapes": (
        "none = SequenceEmpty () "
        + loop(
            "xs = Loop (a, yes, none)",
            "more = Identity (on) r = Range (zero, i, one) f = Cast <to = 1> (r) w = SequenceInsert (v, f)",
            "seq(float[?]) v",
        )
        + "z = ConcatFromSequence <axis = 0> (xs)",
        "unknown",
    ),
    "a state that gains an axis in each turn": (
        loop("z = Loop (a, yes, x)", "more = Identity (on) w = Unsqueeze (v, first)", "float[] v"),
        "unknown",
    ),
    "a list that is used up": (
        "xs = SplitToSequence (y) "
        + loop("rest = Loop (a, yes, xs)", "more = Identity (on) w = SequenceErase (v)", "seq(float[?]) v")
        + "z = SequenceLength (rest)",
        "refuted",
        lambda a, b: a <= b,
    ),
    "scan": (
        """u, z = Scan (y, x, y) <num_scan_inputs = 2, scan_output_axes = [-1], body =
           turn (float[?] v, float p, float q) => (w, row) { w = Add (v, p) row = Mul (v, q) }>""",
        "refuted",
        lambda a, b: a == b,
    ),
    "scan over indices": (
        """r = Range (zero, a, one) z = Scan (r) <num_scan_inputs = 1, body =
           turn (int64 i) => (item) { item = Gather (x, i) }>""",
        "proved",
    ),
    "scan whose state grows": (
        """z = Scan (y, x) <num_scan_inputs = 1, body =
           turn (float[?] v, float p) => (w) { w = Concat <axis = 0> (v, y) }>""",
        "refuted",
        lambda a, b: False,
    ),
    "scan whose rows differ with the data": (
        """z = Scan (x) <num_scan_inputs = 1, body = turn (float p) => (row) {
               m = Greater (p, nought) k = Unsqueeze (m, first) row = Compress (y, k) }>""",
        "unknown",
    ),
    "map": (
        """xs = SplitToSequence (x) ys = SequenceMap (xs, y) <body =
           each (float[?] p, float[?] q) => (float[?] r) { r = Concat <axis = 0> (p, q) }>
           u = ConcatFromSequence <axis = 0> (ys) k = Constant <value = int64 {9}> () z = Gather (u, k)""",
        "refuted",
        lambda a, b: a * (b + 1) > 9,
    ),
    "optional": (
        "c = Less (a, b) "
        + ARMS.format("Optional (x)", "Optional <type = float[?]> ()").replace("z =", "o =")
        + "has = OptionalHasElement (o) z = OptionalGetElement (o)",
        "refuted",
        lambda a, b: a < b,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_control_flow(name):
    nodes, *expected = CASES[name]
    assert_answers(graph_of(nodes), *expected)


def test_functions_pass_on_attributes_and_use_defaults():
    functions = """
        <domain: "local", opset_import: ["" : 18]>
        pick <at: int = 1> (v) => (w) { i = Constant <value_int: int = @at> () w = Gather (v, i) }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        outer <place> (v) => (w) { w = local.pick <at: int = @place> (v) }
    """
    model = graph_of("p = local.outer (x) q = local.outer <place = 3> (y) z = Add (p, q)", functions)
    assert_answers(model, "refuted", lambda a, b: a > 1 and b > 3)


def count_terms(model):
    spec = shapesmt.from_onnx(model)._onnx.constraints
    sizes = [size for cases in spec.tensors.values() for _, x in cases.arms for size in x.shape]
    return len([*walk([*sizes, *(r.condition for r in spec.requirements)])]) + len(spec.requirements)


@pytest.mark.parametrize("kind", ["If", "Loop"])
def test_the_work_grows_in_step_with_the_number_of_choices(kind):
    def chain(count):
        nodes = "u0 = Identity (x)"
        for k in range(count):
            nodes += f" k{k} = Constant <value = int64 {{{k}}}> ()"
            nodes += f" n{k} = Sub (b, k{k}) c{k} = Greater (n{k}, one) "
            if kind == "Loop":
                nodes += loop(f"u{k + 1} = Loop (n{k}, yes, u{k})", GROWS)
            else:
                arms = ARMS.format(f"Concat <axis = 0> (u{k}, x)", f"Neg (u{k})")
                nodes += arms.replace("z = If (c)", f"u{k + 1} = If (c{k})")
        return graph_of(f"{nodes} z = Gather (u{count}, b)")

    assert count_terms(chain(40)) < 3 * count_terms(chain(20))
