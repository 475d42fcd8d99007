"""The Python front end."""

import copy
import gc
import inspect
import math
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import shapesmt
from shapesmt import Dim, Spec, SpecError, dims, dynamic_dim, ops
from shapesmt.terms import nodes

pytestmark = pytest.mark.usefixtures("forget_custom_ops")


def example(*shape):
    return SimpleNamespace(shape=shape)


def here():
    return inspect.currentframe().f_back.f_lineno


def test_python_and_the_spec_language_build_the_same_spec():
    spec = Spec()
    h, w = dims("h", "w", min=8, max=64)
    x = spec.tensor("x", [1, 3, h, w], "float32")
    spec.assume(h <= 2 * w)
    spec.prove(ops.max_pool2d(x, 2).shape[2] * 2 == h)
    line, report = here() - 1, spec.check()
    assert (report.verdict, report.counterexample, report.valid) == (
        "refuted",
        {"h": 9, "w": 8},
        "h % 2 == 0",
    )
    assert (report.findings[0]["file"], report.findings[0]["line"]) == (__file__, line)
    assert "spec.assume(h % 2 == 0)" in str(report)
    text = (
        "dim h, w in 8..64\ntensor x: [1, 3, h, w]\nassume h <= 2*w\n"
        "assert max_pool2d(x, 2).shape[2] * 2 == h"
    )
    for other in (Spec.from_text(text), Spec.from_text(spec.to_text()), Spec.from_json(spec.to_json())):
        assert [r.condition for r in other._constraints.requirements] == [
            r.condition for r in spec._constraints.requirements
        ]
        assert (other.check().tightened, other.shapes()) == (report.tightened, spec.shapes())


def test_arithmetic_goes_past_what_torch_allows():
    spec = Spec()
    a, b, c = Dim("a", max=30), Dim("b", max=6), Dim("c", values={128, 256, 512})
    spec.prove((a // b) * b + a % b == a)
    spec.prove((c % 128 == 0) & ~(a * b > 180) & shapesmt.maximum(a, b).between(1, 30))
    spec.prove(math.ceil(a / b) == -(-a // b))
    spec.prove(shapesmt.where(a > b, a, b) == shapesmt.maximum(a, np.int64(1), b))
    assert spec.check().verdict == "proved"
    assert spec.check().tightened["c"] == {"min": 128, "max": 512, "step": 128}


def test_a_zero_divisor_fails_unless_it_is_guarded():
    n, guarded, bare = Dim("n", min=0, max=4), Spec(), Spec()
    guarded.prove((n == 0) | (12 % n == 0))
    guarded.prove(shapesmt.where(n > 0, 12 // n, 3) >= 3)
    bare.prove(0 * (12 // n) == 0)
    assert guarded.check().verdict == "proved"
    assert bare.check().findings[0]["message"] == "`12 // n` divides by zero"


@pytest.mark.parametrize(
    "misuse", [lambda n: bool(n == 2), lambda n: 1 <= n <= 8, lambda n: min(n, 3), lambda n: n > 1 and n]
)
def test_a_formula_has_no_truth_value(misuse):
    with pytest.raises(TypeError, match=r"neither True nor False.*spec\.assume"):
        misuse(Dim("n"))


@pytest.mark.parametrize("lookup", [lambda x: x.shape[0] in {1, 2}, lambda x: {(2, 3): 1}.get(x.shape)])
def test_a_size_cannot_be_looked_up_by_its_hash(lookup):
    with pytest.raises(TypeError, match="set or a dict"):
        lookup(Spec().tensor("x", [Dim("n"), 3]))


def test_any_mention_of_an_axis_makes_it_dynamic():
    x, spec = example(4, 5), Spec()
    spec.bind((x, x), constraints=(claim for claim in [dynamic_dim(x, 0) >= 0, dynamic_dim(x, 1) <= 10]))
    assert copy.deepcopy(spec).ranges() == {"arg0_0": (1, None), "arg0_1": (1, 10)}
    assert spec.equal_axes() == [[("arg0", 0), ("arg1", 0)], [("arg0", 1), ("arg1", 1)]]


def test_two_definitions_of_a_name_show_both():
    first, line = Dim("n", max=8), here()
    second = Dim("n", max=9)
    spec = Spec()
    spec.tensor("x", [first])
    spec.assume(Dim("n", max=8) >= 2)
    for clash in (lambda: first + second, lambda: spec.assume(second > 1)):
        with pytest.raises(SpecError) as caught:
            clash()
        assert f":{line}: Dim('n', min=1, max=8)" in str(caught.value)
        assert f":{line + 1}: Dim('n', min=1, max=9)" in str(caught.value)


def test_an_input_keeps_its_type_when_its_name_is_assigned_again():
    spec = Spec.from_text("dim n in 1..9\ntensor x, y: float32[n]\nx = cat([x, x])")
    for copied in (spec, Spec.from_json(spec.to_json()), Spec.from_text(spec.to_text())):
        assert copied.equal_axes() == [[("x", 0), ("y", 0)]]
        assert copied.shapes()["x"]["shape"] == ["2*n"]


def test_ranges_on_equal_axes_intersect():
    x, y, spec = example(4, 7), example(4, 5), Spec()
    a, b = dynamic_dim(x, 0), dynamic_dim(y, 0)
    inputs = spec.bind(
        kwargs={"x": x, "y": y}, constraints=[a >= 2, a <= 10, b > 2, b < 12, a == b, dynamic_dim(y, -1)]
    )
    assert spec.ranges() == {"x_0": (3, 10), "y_0": (3, 10), "y_1": (1, None)}
    assert spec.equal_axes() == [[("x", 0), ("y", 0)]]
    spec.assume(dynamic_dim(inputs["y"], 1) == dynamic_dim(x, 0))
    assert spec.equal_axes() == [[("x", 0), ("y", 0), ("y", 1)]]


def test_an_empty_intersection_names_both_sources():
    spec = Spec()
    x = spec.tensor("x", [None, 8])
    spec.assume(dynamic_dim(x, 0).between(2, 10))
    spec.assume(dynamic_dim(x, 0) != 5)
    spec.assume(dynamic_dim(x, 0).between(12, 20))
    line, report = here(), spec.check()
    assert (report.verdict, [entry["line"] for entry in report.conflict]) == (
        "conflict",
        [line - 3, line - 1],
    )
    with pytest.raises(SpecError, match=r"(?s)2 <= x_0 <= 10.*12 <= x_0 <= 20"):
        spec.ranges()


@dataclass(frozen=True)
class Batch:
    ids: object
    extra: object


def forward(batch, pair, *rest, scale=1.0, **named):
    raise NotImplementedError


def nested_inputs():
    pair = namedtuple("Pair", "left right")(example(2, 3), [example(8), 5])
    return (
        Batch(torch.zeros(2, 7, dtype=torch.int64), {"mask": np.zeros((2, 7), bool)}),
        pair,
        example(3),
    ), {"bias": example(4)}


@pytest.mark.parametrize("by_name", [True, False])
@pytest.mark.parametrize("make", [Dim, torch.export.Dim])
def test_dynamic_shapes_bind_to_nested_inputs(make, by_name):
    b, n = make("b", min=1, max=4), make("n", min=2, max=9)
    batch = [{0: b, 1: n}, {"mask": (b, torch.export.Dim.AUTO)}]
    if by_name:
        batch = Batch(*batch)
    shapes = {
        "batch": batch,
        "pair": ({1: 3}, [[4 * n + 1], None]),
        "rest": (None,),
        "named": {"bias": {0: torch.export.Dim.STATIC}},
    }
    spec = Spec()
    inputs = spec.bind(
        *nested_inputs(), dynamic_shapes=shapes if by_name else tuple(shapes.values()), model=forward
    )
    assert {name: (*entry["dtypes"], *entry["shape"]) for name, entry in spec.shapes().items()} == {
        "batch_ids": ("int64", "b", "n"),
        "batch_extra_mask": ("bool", "b", "batch_extra_mask_1"),
        "pair_0": ("float32", 2, 3),
        "pair_1_0": ("float32", "4*n + 1"),
        "rest_0": ("float32", 3),
        "named_bias": ("float32", 4),
    }
    assert inputs["pair"].right[1] == 5
    spec.prove(inputs["batch"].ids.numel() < 36)
    assert spec.check().counterexample == {"b": 4, "n": 9, "batch_extra_mask_1": 1}


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ({"x": None}, "dynamic_shapes lacks the key 'extras'"),
        ({"x": None, "extra": None}, "did you mean `extras`"),
        ((None,), "dynamic_shapes has 1 entries, but the inputs there have 2"),
        ((None, {"k": [None]}), "dynamic_shapes[1]['k'] has 1 entries, but the inputs there have 2"),
        ((None, [None]), "dynamic_shapes[1] is a list, but the input there is a dict"),
        ({"x": {2: Dim("n")}, "extras": None}, "dynamic_shapes['x'][2] names no axis"),
        ({"x": {0: 3}, "extras": None}, "is 3, but the example has size 2"),
        ({"x": Dim("n"), "extras": None}, "dynamic_shapes['x'] must be a dict from axis to Dim"),
        ({"x": {0: "n"}, "extras": None}, "must be a Dim, an integer or None"),
        ((None, {"k": [None, {0: Dim("n")}]}), "dynamic_shapes[1]['k'][1] must be None"),
    ],
)
def test_a_mismatch_names_the_path_and_shows_the_expected_structure(shapes, cause):
    spec = Spec()
    with pytest.raises(SpecError) as caught:
        spec.bind(
            (example(2, 3), {"k": [example(4), 0.5]}), dynamic_shapes=shapes, model=lambda x, extras: None
        )
    assert cause in str(caught.value)
    assert "{'x': <axes of [2, 3]>, 'extras': {'k': [<axes of [4]>, None]}}" in str(caught.value)
    assert spec.shapes() == {}


def test_size_zero_of_a_torch_dim_is_a_note_and_not_a_failure():
    spec = Spec()
    x = spec.bind(kwargs={"x": example(3, 2)}, dynamic_shapes={"x": {0: torch.export.Dim("n")}})["x"]
    x.amax(0)
    report = spec.check().to_dict()
    assert (report["verdict"], report["tightened"]["n"]) == ("proved", {"min": 1, "max": None, "step": 1})
    assert "size 0, which fails at n=0" in report["notes"][0]["message"]


def test_bound_functions():
    @shapesmt.op(lower=lambda x: [0, len(x.shape)], dtype=torch.int64)
    def my_nonzero(x):
        return [x.numel(), len(x.shape)]

    spec = Spec()
    full, empty = spec.tensor("full", [5, 10]), spec.tensor("empty", [1, 0])
    for function in (my_nonzero, ops.my_nonzero, ops.nonzero):
        assert repr(function(full)) == "int64[0..50, 2]"
        assert function(empty).shape == (0, 2)
    spec.prove(my_nonzero(full).shape[0] <= 50)
    assert spec.check().verdict == "proved"
    spec.prove(my_nonzero(full).shape[0] <= 49)
    assert spec.check().findings[0]["outcomes"] == ["when my_nonzero gives size 50"]


def test_crossing_bounds_are_reported():
    @shapesmt.op(lower=lambda x: [4])
    def at_least_four(x):
        return x.shape

    spec = Spec()
    spec.prove(at_least_four(spec.tensor("x", [Dim("n", max=9)])).shape[0] >= 4)
    report = spec.check()
    assert (report.valid, report.counterexample) == ("n >= 4", {"n": 1})
    assert "cross" in report.findings[0]["message"]


def test_a_shape_function_is_ordinary_python():
    @shapesmt.op
    def windows(x, size):
        batch, length = x.shape
        shapesmt.require(length >= 3, "the signal is too short")
        assert length != 10
        return ([batch, length // size], [min(length, 5)]) if length % 2 == 0 else ([batch, 1], [1])

    spec = Spec()
    first, second = windows(spec.tensor("x", [2, Dim("n", max=12)]), Dim("k", min=0, max=3))
    spec.prove((second.shape[0] <= 5) & (first.shape[0] == 2))
    report = spec.check()
    works = {(n, k) for n in range(1, 13) for k in range(4) if eval(report.valid, {"n": n, "k": k})}
    assert works == {(n, k) for n in range(3, 13) for k in range(4) if n != 10 and (k or n % 2)}
    assert Spec.from_text("dim n in 3..9\ntensor x: [1, n]\na, b = windows(x, 2)").check().verdict == "proved"


def test_a_rank_or_a_count_that_depends_on_sizes():
    spec = Spec()
    x = spec.tensor("x", [Dim("b", max=4), Dim("n", max=9), 1])
    squeezed = x.squeeze()
    with pytest.raises(SpecError, match="rank of this tensor depends on the sizes"):
        len(squeezed.shape)
    spec.prove(squeezed.shape[1] == x.shape[1])
    q, _, v = x.chunk(3, dim=1).exactly(3)
    spec.prove(q.shape == v.shape)
    assert spec.check().valid == "b >= 2 and n % 3 == 0"


def test_code_goes_on_after_an_op_that_always_fails():
    spec = Spec()
    x = spec.tensor("x", [Dim("n"), 4])
    y = (x @ x.half().T).relu()
    spec.prove((y.shape[0] + 1 > 0) & (y.shape == (1, 2)))
    assert [finding["message"] for finding in spec.check().findings] == [
        "matmul needs one dtype, got float32 and float16"
    ]


def test_an_assumption_about_an_unknown_result_makes_failures_uncertain():
    spec, n = Spec(), Dim("n", max=9)
    spec.assume(spec.tensor("x", [n]).to_sparse().shape[0] < 5)
    spec.prove(n < 5)
    assert spec.check().verdict == "unknown"


def test_a_loaded_spec_can_be_extended():
    spec = Spec.from_text("dim n in 1..9\ntensor x: [n, 2]")
    table = spec.name("table", spec.ops.zeros(6, 2))
    spec.name("y", spec["x"] + ops.embedding(spec.ops.arange(spec["n"]), table))
    assert (spec.check().valid, spec.shapes()["y"]["shape"]) == ("n <= 6", ["n", 2])


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda spec: Dim("a b"), "identifier"),
        (lambda spec: Dim("n", min=-1), "between 0 and"),
        (lambda spec: Dim("n", max=2.5), "must be an integer"),
        (lambda spec: Dim("n", values=[]), "at least one"),
        (lambda spec: spec.prove(Dim("n")), "needs a condition"),
        (lambda spec: spec.tensor("y", [Dim("n") / 2]), "must be an integer"),
        (lambda spec: spec.tensor("x", [1]), "already defined"),
        (lambda spec: spec.tensor("y", [1], "flaot32"), "did you mean"),
        (lambda spec: spec["x"] + Spec().tensor("y", [1]), "another Spec"),
        (lambda spec: ops.arange(3), "spec.ops.arange"),
        (lambda spec: spec["x"].sum("a"), "`dim` of sum must be"),
        (lambda spec: dynamic_dim(spec["x"], 0), "fixed at 3"),
        (lambda spec: spec.assume(dynamic_dim(example(2), 0) > 1), "not an input"),
        (lambda spec: spec.prove(Dim("n") > 1, Dim("m") > 1), "one condition"),
        (lambda spec: spec.tensor("if", [1]), "identifier"),
        (lambda spec: shapesmt.op("name"), "decorates a function"),
        (lambda spec: spec.check(timeout=0), "positive"),
    ],
)
def test_misuse_is_named_at_the_callers_line(misuse, cause):
    spec = Spec()
    spec.tensor("x", [3])
    with pytest.raises(SpecError, match=cause) as caught:
        misuse(spec)
    assert caught.value.origin.file == __file__


def test_threads_agree_and_terms_are_freed():
    def answer(size):
        return (
            Spec.from_text(f"dim a, b in 1..{size}\nassume a % b == 0\nassert (a * 3) % (b * 2) == 0")
            .check()
            .to_dict()
        )

    sizes = [5000 + i for i in range(8)]
    alone = [answer(size) for size in sizes]
    nodes._recent.clear()
    gc.collect()
    before = len(nodes._interned)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer, sizes)) == alone
    answer(77777)
    nodes._recent.clear()
    gc.collect()
    assert len(nodes._interned) <= before
