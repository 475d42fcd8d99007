"""The strategies under Hypothesis itself, and their inputs in real models."""

import dataclasses
import random
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
import torch
from brute_force import value
from hypothesis import find, given, seed, settings
from hypothesis.database import InMemoryExampleDatabase
from torch.nn import functional

import shapesmt
from shapesmt import Spec, SpecError, strategies

TOKENS = "h % 32 == 0 and w % 32 == 0 and (h // 32) * (w // 32) <= 196"


def spec_of(dims, condition):
    return Spec.from_text(f"dim {dims}\nassert {condition}")


def drawn(strategy, count=30, with_seed=0):
    """With every health check on."""
    found = []

    @seed(with_seed)
    @settings(max_examples=count, database=None, deadline=None, suppress_health_check=[])
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found


def shrunk(strategy, fails, with_seed=0):
    return find(
        strategy, fails, random=random.Random(with_seed), settings=settings(database=None, max_examples=300)
    )


def test_draws_are_valid_and_spread():
    found = drawn(strategies.sizes(spec_of("h, w in 1..2048", TOKENS)), 500)
    assert all(value(TOKENS, dict(sizes)) for sizes in found)
    assert len({(sizes["h"], sizes["w"]) for sizes in found}) >= 250
    assert max(sizes["h"] for sizes in found) > 1800 < max(sizes["w"] for sizes in found)


@pytest.mark.parametrize(
    ("dims", "condition", "kind", "fault", "smallest"),
    [
        ("h, w in 1..2048", TOKENS, "valid", "w > 100", (32, 128)),
        ("h, w in 1..2048", TOKENS, "invalid", "w > 100", (1, 101)),
        ("h, w in 1..", "h % w == 0", "valid", "h > 50", (51, 1)),
        ("h, w in 1..", "h == 2 * w + 1", "valid", "h + w > 77", (53, 26)),
        ("h, w in 1..", "h * w == 360", "valid", "h > 50", (60, 6)),
        ("h, w in 1..", "h <= w", "valid", "h > 10_000", (10_001, 10_001)),
    ],
)
def test_a_failure_shrinks_inside_its_set(dims, condition, kind, fault, smallest):
    def fails(sizes):
        assert value(condition, dict(sizes)) == (kind == "valid")
        return value(fault, dict(sizes))

    strategy = strategies.sizes(spec_of(dims, condition), kind)
    assert {tuple(shrunk(strategy, fails, number).values()) for number in range(2)} == {smallest}


def test_a_default_run_covers_the_whole_boundary():
    spec = spec_of("h, w in 1..2048", TOKENS)
    found = drawn(strategies.sizes(spec, "boundary"), 100)
    assert all(sizes in found for sizes in spec.sampler().boundary())
    assert {"h": 2048, "w": 96} in found and {"h": 1, "w": 1} in found


def test_seeds_and_the_database_replay():
    def strategy():
        return strategies.sizes(spec_of("h, w in 1..2048", TOKENS))

    assert drawn(strategy(), with_seed=1) == drawn(strategy(), with_seed=1) != drawn(strategy(), with_seed=2)
    database, seen = InMemoryExampleDatabase(), []
    for _ in range(2):
        seen.clear()

        @settings(database=database, derandomize=False, deadline=None)
        @given(strategy())
        def narrow(sizes):
            seen.append(sizes)
            assert sizes["w"] <= 100

        with pytest.raises(AssertionError):
            narrow()
    assert seen[0] == {"h": 32, "w": 128}


def test_one_requirement_is_chosen_by_line_or_words():
    spec = Spec.from_text("dim n in 1..5000\nassert n != 4321\nassert n % 2 == 0")
    assert drawn(strategies.sizes(spec, "invalid", requirement=2)) == [{"n": 4321}]
    odd = [sizes["n"] for sizes in drawn(strategies.sizes(spec, "invalid", requirement="% 2"))]
    assert all(n % 2 and n != 4321 for n in odd)
    assert {"n": 4321} in drawn(strategies.sizes(spec, "invalid"))


def test_logs_and_python_specs():
    found = drawn(strategies.sizes(shapesmt.load("corpus/logs/cond_smoother.log")))
    assert all(10 <= sizes["ticks"] <= 250 for sizes in found)
    spec = Spec()
    x = spec.tensor("x", [shapesmt.Dim("n", max=12)])
    spec.prove(x.shape[0] % 4 == 0)
    strategy = strategies.sizes(spec)
    spec.prove(x.shape[0] == 4)  # too late for the strategy
    assert sorted(sizes["n"] for sizes in drawn(strategy)) == [4, 8, 12]


@pytest.mark.parametrize("make", [strategies.arrays, strategies.tensors])
def test_inputs_have_the_stated_types(make):
    spec = Spec.from_text("""
dim b, h, w, vocab in 0..
dim pitch in 1..
assume pitch >= w
tensor image: float16[b, 3, h, w]{strides=channels_last}
tensor rows: float64[h, w]{strides=[pitch, 1]}
tensor loose: ?[b, h, 2]{strides=[?, ?, 1]}
tensor ids: int32[b]{values=1..vocab}
""")
    found = drawn(make(spec, max_elements=2000), 60)
    for inputs in found:
        b, h, w, vocab, pitch = (inputs.sizes[name] for name in ("b", "h", "w", "vocab", "pitch"))
        image, rows, loose, ids = (torch.as_tensor(x) for x in inputs.kwargs.values())
        assert inputs.args == () and sum(x.numel() for x in (image, rows, loose, ids)) <= 2000
        assert (image.shape, image.dtype) == ((b, 3, h, w), torch.float16)
        assert not image.numel() or image.is_contiguous(memory_format=torch.channels_last)
        assert rows.dtype == torch.float64 and (min(h, w) < 2 or rows.stride() == (pitch, 1))
        assert loose.dtype == getattr(torch, inputs.sizes["loose_dtype"])
        assert not loose.numel() or loose.stride(2) == 1
        assert ids.dtype == torch.int32 and (b < 2 or (ids.min(), ids.max()) == (1, vocab))
    assert not all(torch.as_tensor(inputs.named["loose"]).is_contiguous() for inputs in found)
    assert len({inputs.sizes["loose_dtype"] for inputs in found}) > 3


def test_indices_fill_the_range_that_their_lookups_allow():
    spec = Spec.from_text("""
dim b, s, vocab in 1..50
tensor ids: int64[b, s]
tensor kinds: int64[b, s]
tensor step: int64[b, s]
tensor words: float32[vocab, 4]
tensor types: float32[3, 4]
y = embedding(ids.t().flatten(), words)
z = embedding(kinds, words) + embedding(kinds, types)
q = ids // step
""")
    found = drawn(strategies.tensors(spec))
    for inputs in found:
        ids, kinds, step, words, types = inputs.named.values()
        functional.embedding(ids, words), functional.embedding(kinds, words), ids // step
        assert (ids.max(), kinds.max()) == (len(words) - 1, min(len(words), len(types)) - 1)


class Pair(NamedTuple):
    ids: torch.Tensor
    mask: torch.Tensor


@dataclasses.dataclass
class Extras:
    bias: torch.Tensor


torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="test_strategies.Pair")
torch.export.register_dataclass(Extras, serialized_type_name="test_strategies.Extras")


class Nested(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(11, 4)

    def forward(self, batch, scale, count, *, extras):
        ids, mask = batch["pairs"][0]
        x = self.table(ids) * mask[..., None] * scale + extras.bias
        return x.unflatten(1, (-1, 2)).repeat(count, 1, 1, 1)


def nested_call(length):
    ids = torch.arange(24).view(3, 8) % 11
    axes = {0: torch.export.Dim("b", max=8), 1: length}
    args, kwargs = ({"pairs": [Pair(ids, ids > 4)]}, 0.5, 3), {"extras": Extras(torch.ones(4))}
    count = torch.export.Dim.DYNAMIC(min=2, max=5)
    return args, kwargs, ({"pairs": [Pair(axes, axes)]}, None, count, [None])


def test_a_models_inputs_run_it_or_break_it():
    model, (args, kwargs, shapes) = Nested(), nested_call(torch.export.Dim("s", max=40))
    spec = shapesmt.from_torch(model, args, kwargs, dynamic_shapes=shapes)
    state = torch.get_rng_state()
    for inputs in drawn(strategies.tensors(spec), 15):
        assert len(model(*inputs.args, **inputs.kwargs)) == inputs.sizes["b"] * inputs.sizes["count"]
    for inputs in drawn(strategies.tensors(spec, "invalid"), 15):
        with pytest.raises(RuntimeError, match="unflatten"):
            model(*inputs.args, **inputs.kwargs)
    assert torch.equal(state, torch.get_rng_state())
    assert isinstance(drawn(strategies.arrays(spec), 1)[0].kwargs["extras"].bias, np.ndarray)


def test_an_archives_inputs_run_its_program(tmp_path):
    model, (args, kwargs, shapes) = Nested(), nested_call(2 * torch.export.Dim("half", min=2, max=20))
    program = torch.export.export(model, args, kwargs, dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "nested.pt2")
    module = program.module()
    for inputs in drawn(strategies.tensors(shapesmt.load(tmp_path / "nested.pt2")), 15):
        assert torch.equal(module(*inputs.args, **inputs.kwargs), model(*inputs.args, **inputs.kwargs))
        assert inputs.args[0]["pairs"][0].ids.max() == 10


def test_an_onnx_models_inputs_are_its_feeds():
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    model = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["": 21]>
tagger (int64[b, s] "input.ids", int64[b, s] kinds, int64[s] step, string[b] tag,
    float[30, 2] words, float[3, 2] types) => (float[?, ?, 4] y, int64[?, ?] q, string[?] same) {
  flipped = Transpose(kinds)
  rows = Gather(words, "input.ids")
  more = Gather(types, flipped)
  shape = Constant<value_ints = [0, -1, 4]>()
  y = Reshape(rows, shape)
  q = Div(kinds, step)
  same = Identity(tag)
}""")
    spec, session = shapesmt.from_onnx(model), runtime.InferenceSession(model.SerializeToString())
    for inputs in drawn(strategies.arrays(spec, max_elements=500), 15):
        session.run(None, inputs.kwargs)
        assert (inputs.named["input.ids"].max(), inputs.named["kinds"].max()) == (29, 2)
    for inputs in drawn(strategies.arrays(spec, "invalid", max_elements=500), 5):
        with pytest.raises(Exception, match="Reshape"):
            session.run(None, inputs.kwargs)


def test_bound_inputs_keep_their_structure():
    def forward(xs, flag, *, mask): ...

    spec, n = Spec(), shapesmt.Dim("n", max=9)
    shapes = {"xs": [{0: n}, {0: 2 * n}], "flag": None, "mask": None}
    spec.bind(
        ([np.ones(2), np.ones(4)], True), {"mask": np.ones(3, bool)}, dynamic_shapes=shapes, model=forward
    )
    for inputs in drawn(strategies.arrays(spec, values={"xs_0": (0.25, 0.5)}), 10):
        (first, second), flag = inputs.args
        assert 2 * len(first) == len(second) and flag is True and inputs.kwargs["mask"].dtype == bool
        assert 0.25 <= first.min() <= first.max() <= 0.5


def test_inputs_shrink_and_print_briefly():
    spec = Spec.from_text("dim n\ntensor x: float32[n, 8]\nassert n % 4 == 0")
    smallest = shrunk(strategies.arrays(spec), lambda inputs: inputs.named["x"].size > 100)
    assert repr(smallest) == "Inputs(sizes={'n': 16}, seed=0, x=float32[16, 8])"


@pytest.mark.parametrize(
    ("make", "text", "options", "words"),
    [
        (strategies.sizes, "dim n", {"kind": "vaild"}, "did you mean `valid`"),
        (strategies.sizes, "dim n", {"kind": "invalid"}, "no declared size fails"),
        (strategies.sizes, "dim n", {"requirement": 1}, "only for invalid"),
        (strategies.sizes, "dim n", {"max_elements": 0.5}, "positive integer"),
        (strategies.arrays, "dim n", {}, "declares no input tensors"),
        (strategies.arrays, "tensor x: float32[2000, 2000]", {}, "budget of 1048576 elements"),
        (strategies.arrays, "tensor x: bfloat16[2]", {}, "NumPy has no bfloat16"),
        (strategies.tensors, "tensor x: float32[2]{device='cuda:99'}", {}, "no cuda:99 device"),
        (strategies.arrays, "tensor x: int8[2]", {"values": {"y": (0, 1)}}, "not one of the inputs"),
        (strategies.arrays, "tensor x: int8[2]", {"values": {"x": (0, 200)}}, "from -128 to 127"),
        (strategies.arrays, "tensor x: int8[2]", {"values": {"x": (1, 0)}}, "least, greatest"),
    ],
)
def test_a_request_that_cannot_be_met_fails_at_once(make, text, options, words):
    with pytest.raises(SpecError, match=words):
        make(Spec.from_text(text), **options)


def test_hypothesis_is_imported_on_first_use_and_nothing_heavier():
    code = """
import shapesmt, sys
spec = shapesmt.Spec.from_text("dim n")
assert "hypothesis" not in sys.modules
shapesmt.strategies.sizes(spec)
assert "hypothesis" in sys.modules and not {"torch", "numpy"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
