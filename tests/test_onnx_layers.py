"""ONNX's layers, against onnxruntime and ONNX's own node tests."""

import contextlib
import importlib
import warnings

import onnx
import pytest
from brute_force import SWEEP
from onnx_layers.agreement import compared, described
from onnx_layers.nodes import MAKERS, trial
from onnx_nodes import by_shapesmt, prepared, score
from onnx_oracle import assert_agrees, compare, model_of

import shapesmt
from shapesmt.frontends.onnx import ops  # noqa: F401
from shapesmt.frontends.onnx.registry import OPS
from shapesmt.frontends.onnx.schemas import schema_of


def test_every_standard_op_has_a_rule_or_a_body():
    names = {schema.name for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain}
    lacking = set()
    for opset in range(11, onnx.defs.onnx_opset_version() + 1):
        for schema in filter(None, (schema_of(name, opset) for name in names - OPS.keys())):
            bodies = (*schema.function_opset_versions, *schema.context_dependent_function_opset_versions)
            if not any(since <= opset for since in bodies):
                lacking.add((schema.name, opset))
    assert len(names) > 190
    assert not lacking


@pytest.mark.parametrize("op", sorted(MAKERS))
def test_random_nodes_agree_with_onnxruntime(op):
    for seed in range(2 * SWEEP):
        tally, wrong = compared(op, seed)
        assert tally and not wrong, (described(op, seed), wrong[:3])


def test_invalid_nodes_get_an_answer_or_a_clear_error():
    refuted = 0
    for op in MAKERS:
        for seed in range(4 * SWEEP):
            with contextlib.suppress(shapesmt.SpecError):
                spec = shapesmt.from_onnx(trial(op, seed, is_damaged=True).model)._onnx.constraints
                refuted += any(requirement.condition is False for requirement in spec.requirements)
    assert refuted > len(MAKERS)


# A few families; `python -m tests.onnx_nodes` scores them all.
@pytest.mark.parametrize(
    "family",
    ["gemm", "convtranspose", "col2im", "dft", "gru", "quantizelinear", "rotaryembedding", "center_crop_pad"],
)
def test_node_tests(family):
    from onnx.backend.test.case import node

    before = len(node._NodeTestCases)
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module(f"{node.__name__}.{family}")
    cases = node._NodeTestCases[before:]
    assert cases
    for case in cases:
        outcome, found = score(by_shapesmt, *prepared(case))
        assert outcome == "right", (case.name, found)


@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_a_pooling_may_overhang_or_be_empty(ceil_mode):
    node = f"y = MaxPool <kernel_shape = [5], strides = [2], ceil_mode = {ceil_mode}> (x)"
    tally = assert_agrees(f"g (float[1, 1, n] x) => (y) {{ {node} }}", {"n": (0, 9)})
    assert tally["works"] and tally["fails"]


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_resize_keeps_the_aspect_ratio(policy):
    graph = f"""g (float[1, 1, h, w] x) => (y) <int64[2] sizes = {{7, 10}}> {{
        y = Resize <axes = [2, 3], keep_aspect_ratio_policy = "{policy}"> (x, "", "", sizes)
    }}"""
    assert assert_agrees(graph, {"h": (1, 12), "w": (1, 12)}, data=("ones",))["works"] == 144


def test_attention_with_a_cache_is_decided():
    graph = """g (float[1, s, 8] x, float[1, 2, p, 4] past, bool[s, t] mask) => (y) {
        y, k, v = Attention <q_num_heads = 2, kv_num_heads = 2> (x, x, x, mask, past, past)
    }"""
    tally = assert_agrees(graph, {"s": (0, 2), "p": (0, 2), "t": (0, 5)}, opset=23, data=("ones",))
    assert tally["works"] == 6


def _fused(graph):
    model = model_of(graph)
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


def test_group_query_attention_is_limited_by_its_rotary_cache():
    model = _fused("""
        g (float[1, s, 16] x, float[1, 1, p, 16] past, int64[1, "p + s"] mask, float[5, 8] cos) => (y)
        <int64[1] one = {1}> {
        size = Shape <start = 1> (mask)
        total = Cast <to = 6> (size)
        ones = ReduceSum (mask, one)
        last = Sub (ones, one)
        lasts = Cast <to = 6> (last)
        y, k, v = com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1, do_rotary = 1>
            (x, x, x, past, past, lasts, total, cos, cos)
    }""")
    tally, wrong = compare(model, {"s": (1, 4), "p": (0, 4)}, data=("ones",))
    assert not wrong
    assert tally == {"works": 14, "fails": 6}


@pytest.mark.parametrize(
    "node",
    [
        "FastGelu <newer = 1> (x)",
        "FastGelu (x, x, x)",
        'BiasGelu ("", x)',
        'FusedMatMul <transA = "no"> (x, x)',
    ],
)
def test_an_unfamiliar_form_of_a_fused_op_is_unknown(node):
    result = shapesmt.from_onnx(_fused(f"g (float[n] x) => (y) {{ y = com.microsoft.{node} }}")).check()
    assert result.verdict == "unknown"
    assert "has no rule for" in str(result)


def test_a_body_takes_the_attributes_of_the_function_around_it():
    function = """<domain: "local", opset_import: ["" : 21]> norm <groups> (x, w) => (y) {
        y = GroupNormalization <num_groups: int = @groups> (x, w, w)
    }"""
    graph = "g (float[2, c, 3] x, float[c] w) => (y) { y = local.norm <groups = 3> (x, w) }"
    assert assert_agrees(graph, {"c": (1, 7)}, opset=21, functions=function, data=("ones",))["works"] == 2
