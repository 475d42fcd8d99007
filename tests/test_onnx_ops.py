"""Random ONNX graphs against onnxruntime: verdicts, shapes, and the values that are followed."""

from collections import Counter

import pytest
from brute_force import SWEEP
from onnx_graphs import chains
from onnx_graphs.single_ops import DRAWS, single_op
from onnx_oracle import compare

BOX = {"a": (0, 3), "b": (0, 3)}


def tally_of(models, dims=BOX, **options):
    total = Counter()
    for seed, model in models:
        tally, wrong = compare(model, dims, runs_unknown=False, contents=True, **options)
        assert not wrong, (seed, wrong[:3])
        total += tally
    return total


@pytest.mark.parametrize("op", DRAWS)
def test_an_op_agrees_with_onnxruntime(op):
    tally = tally_of(((seed, single_op(op, seed)) for seed in range(5 * SWEEP)), data=["random data"])
    assert tally["unknown"] < 0.75 * tally.total()


@pytest.mark.parametrize(("draw", "count"), [(chains.sizes, 20), (chains.indices, 25), (chains.control, 10)])
def test_a_chain_of_ops_agrees_with_onnxruntime(draw, count):
    tally = tally_of((seed, draw(seed)) for seed in range(count * SWEEP))
    assert tally["works"] > tally["unknown"] and tally["fails"]


@pytest.mark.skipif(SWEEP == 1, reason="exporting takes a minute; set SHAPESMT_SWEEP")
def test_what_torch_exports_is_decided_as_onnxruntime_runs_it():
    from onnx_graphs.exported import EXPORTS, exported

    for function, way in EXPORTS:
        tally = tally_of([((function.__name__, way), exported(function, way))], {"a": (1, 4), "b": (1, 5)})
        assert not tally["unknown"] and not tally["impossible"], (function.__name__, way, tally)
