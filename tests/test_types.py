"""Partial types: the lattice laws, and their meaning as sets of real tensors."""

import itertools
import random

import numpy
import pytest
import torch
from brute_force import SWEEP
from torch._subclasses import FakeTensorMode
from torch_oracle import TORCH

from shapesmt import Axes, Choice, Dim, Spec, SpecError, TensorType, ops
from shapesmt.spec.dtypes import DTYPES

N, M = Dim("n", max=3), Dim("m", max=3)
T, BATCH = Choice("T", ["float16", "float32"]), Axes("batch", max_rank=2, max=3)


def random_type(rng):
    rank = rng.choice([None, 0, 1, 2, 2, 2, 2, 3])
    sizes = None if rank is None else [rng.choice([None, 1, 2, 2, 3, N, M, 2 * N]) for _ in range(rank)]
    properties = {
        "dtype": rng.choice([None, "float32", "float32", "float16", T, "floating", ["int64", "float32"]]),
        "device": rng.choice([None, "cpu", "cpu", "meta", ["cpu", "meta"]]),
        "requires_grad": rng.choice([None, False, False, True]),
    }
    if rank is not None and rng.random() < 0.1:
        return TensorType([*BATCH, *sizes], **properties, strides=rng.choice([None, "contiguous"]))
    layouts = [{}, {"strides": "contiguous"}]
    if rank:
        layouts += [{"order": rng.sample(range(rank), rank)}]
        layouts += [{"strides": [rng.choice([None, 0, 1, 2, 3, N]) for _ in range(rank)]}]
    return TensorType(sizes, **properties, **rng.choice(layouts))


def random_tensor(rng):
    shape = [rng.randint(1, 4) for _ in range(rng.choice([0, 1, 2, 2, 2, 3]))]
    dtype = rng.choice([torch.float32, torch.float32, torch.float16, torch.int64])
    x = torch.zeros(shape, dtype=dtype, device=rng.choice(["cpu", "cpu", "meta"]))
    x = x.permute(rng.sample(range(x.ndim), x.ndim)) if x.ndim and rng.random() < 0.4 else x
    return x.requires_grad_(dtype.is_floating_point and rng.random() < 0.3)


@pytest.mark.parametrize("seed", range(8 * SWEEP))
def test_lattice_laws(seed):
    rng, strict = random.Random(seed), 0
    for _ in range(100):
        a, b, c = (random_type(rng) for _ in range(3))
        both, context = a.merge(b), (a, b, c)
        assert a <= a and a.merge(a) == a, context
        assert both == b.merge(a), context
        assert both.merge(c) == a.merge(b.merge(c)), context
        assert a <= both and b <= both and both <= both.merge(c) and a <= both.merge(c), context
        assert (a <= b) == (both == b), context
        assert (both <= c) == (a <= c and b <= c), context
        assert (a.why_not_subtype(b) is None) == (a <= b), context
        assert a != b or hash(a) == hash(b), context
        strict += not both <= a
    assert strict > 50


@pytest.mark.parametrize("seed", range(4 * SWEEP))
def test_a_wider_type_matches_whatever_a_narrower_one_does(seed):
    rng, matched = random.Random(seed), 0
    tensors = [random_tensor(rng) for _ in range(30)]
    for _ in range(30):
        a, b = random_type(rng), random_type(rng)
        for x in tensors:
            assert TensorType.of(x).matches(x) and TensorType.of(x).merge(a).matches(x), (a, x)
            if a.matches(x):
                matched += 1
                assert a.merge(b).matches(x), (a, b, x)
    assert matched


def test_merge():
    a, b = TensorType([2, N, 3], "float32", device="cpu"), TensorType([4, N, 3], "float16", device="cpu")
    assert repr(a.merge(b)) == 'float16 | float32[?, n, 3]{device="cpu"}'
    assert a.merge(TensorType([2], "float32")) == TensorType(None, "float32")


@pytest.mark.parametrize(
    ("wide", "reason"),
    [
        (TensorType([None, 3]), None),
        (TensorType([..., 3], "floating", strides="contiguous"), None),
        (TensorType([2, 3]), "axis 0 is n, not 2"),
        (TensorType([N]), "the rank is 2, not 1"),
        (TensorType(None, "int64"), "the dtype is float32, not int64"),
        (TensorType(device="cuda"), 'the device is "cpu", not "cuda"'),
        (TensorType(requires_grad=True), "requires_grad is ?, not True"),
        (TensorType([N, 3], order=[1, 0]), "it does not have order=[1, 0]"),
        (TensorType([N, 3], strides=[4, 1]), "the stride of axis 0 is 3, not 4"),
    ],
)
def test_subtyping_gives_its_reason(wide, reason):
    assert TensorType([N, 3], "float32", device="cpu", strides="contiguous").why_not_subtype(wide) == reason


def test_matches_solves_for_the_dims():
    wanted = TensorType([N, 2 * N + 1], T)
    assert wanted.matches(torch.zeros(2, 5)) and wanted.matches(numpy.zeros((3, 7), "float16"))
    assert wanted.why_not_match(torch.zeros(2, 7)) == "axis 1 is 7, not 2*n + 1 (with n in 1..3)"
    assert not wanted.matches(torch.zeros(4, 9)) and not wanted.matches(torch.zeros(2, 5).double())
    ids = TensorType([None], "int64", values=(0, 9))
    assert ids.matches(torch.arange(10)) and not ids.matches(torch.arange(11))


@pytest.mark.parametrize("shape", list(itertools.product([1, 2], repeat=4)))
def test_matches_agrees_with_torch_on_memory_formats(shape):
    for order in itertools.permutations(range(4)):
        x = torch.empty_permuted(shape, order)
        for name in ("contiguous_format", "channels_last"):
            expected = x.is_contiguous(memory_format=getattr(torch, name))
            assert TensorType([None] * 4, strides=name).merge(TensorType.of(x)).matches(x)
            assert TensorType([None] * 4, strides=name).matches(x) == expected


@pytest.mark.parametrize(
    "make",
    [
        lambda: TensorType([2], strides=[1, 1]),
        lambda: TensorType([2, 2], order=[0, 0]),
        lambda: TensorType([2], "flaot32"),
        lambda: TensorType([2], "float32", values=(0, 1)),
        lambda: TensorType([2], device="gpu"),
        lambda: TensorType([2], "cuda"),
        lambda: TensorType([..., *BATCH]),
        lambda: TensorType([2.5]),
        lambda: TensorType([2]).matches(3),
        lambda: Choice("T", []),
        lambda: Axes("run", min_rank=3, max_rank=2),
    ],
)
def test_a_malformed_type_is_refused(make):
    with pytest.raises(SpecError) as caught:
        make()
    assert caught.value.origin.file == __file__


@pytest.mark.parametrize("first", DTYPES)
def test_promotion_is_that_of_torch(first):
    spec = Spec()
    for i, (second, ranks) in enumerate(itertools.product(DTYPES, [(1, 1), (1, 0), (0, 0)])):
        pairs = list(zip((first, second), ranks, strict=True))
        a, b = (spec.tensor(f"x{i}_{j}", [2] * rank, dtype) for j, (dtype, rank) in enumerate(pairs))
        x, y = (torch.ones([2] * rank, dtype=getattr(torch, dtype)) for dtype, rank in pairs)
        for ours, real in [(b, y), *((scalar, scalar) for scalar in (True, 2, 0.5, 1j))]:
            if (expected := torch.result_type(x, real)) != torch.complex32:
                assert f"torch.{(a * ours).dtype}" == str(expected), (pairs, real)


def test_tensors_of_a_spec_behave_as_those_of_torch():
    spec = Spec()
    x, ids = spec.tensor("x", [2], device="cuda"), spec.tensor("ids", [2], numpy.int64, values=(0, 3))
    assert x.dtype == torch.float32 and x.dtype != torch.int64 and x.device == torch.device("cuda:0")
    view = ids[:]
    ids += 5
    assert not TensorType.of(view) <= TensorType([2], "int64", values=(0, 3))
    assert spec.check().verdict == "proved"
    x.requires_grad = True
    x.add_(1)
    assert spec.check().verdict != "proved"


def test_an_example_keeps_its_order_of_axes():
    spec = Spec()
    spec.bind((torch.zeros(2, 3).t(),))["arg0"].view(6)
    assert spec.check().verdict == "refuted"


def test_symbolic_properties_in_python():
    spec, device = Spec(), Choice("D", ["cpu", "cuda"])
    x = spec.tensor("x", [*BATCH, N, 4], None, device=device)
    w = spec.tensor("w", TensorType([8, 4], T, device="cuda", requires_grad=True))
    y = spec.name("y", ops.linear(x, w))
    spec.prove(y.has_type(TensorType([*BATCH, N, 8], T, requires_grad=True)) & (y.dtype == T))
    report = spec.check()
    assert report.counterexample["D"] == "cpu"
    assert report.choices == {"D": ["cuda"], "T": ["float16", "float32"], "x_dtype": ["float16", "float32"]}
    assert spec.shapes()["x"]["dtypes"] == ["float16", "float32"]
    for copy in (Spec.from_json(spec.to_json()), Spec.from_text(spec.to_text())):
        assert copy.check().choices == report.choices
    spec.assume(x.dtype == T, device != "cpu")
    assert spec.check().verdict == "proved"


@pytest.mark.parametrize(
    "expression",
    [
        "x + y",
        "x * y.sum()",
        "y.sum() - x",
        "x @ y",
        "cat([x, y])",
        "where(x > 0, x, y)",
        "x.view_as(y) + x",
        "x.type_as(y) + y",
        "x.to(y.device) + y",
        "x.gather(0, (y > 0).long())",
        "x + zeros_like(y)",
        "x + y.new_zeros(2)",
        "x + ones(2, device=y.device)",
        "layer_norm(x, [2, 2], y)",
    ],
)
def test_devices_agree_with_fake_tensors(expression):
    for a, b in itertools.product(["cpu", "cuda:0"], repeat=2):
        text = f'tensor x: [2, 2]{{device="{a}"}}\ntensor y: [2, 2]{{device="{b}"}}\nout = {expression}'
        spec = Spec.from_text(text)
        with FakeTensorMode():
            inputs = {"x": torch.empty(2, 2, device=a), "y": torch.empty(2, 2, device=b)}
            try:
                expected = eval(expression, TORCH | inputs).device.type
            except RuntimeError:
                expected = None
        works = spec.check().verdict == "proved"
        assert (spec.shapes()["out"].get("devices", ["cpu"])[0] if works else None) == expected, text
