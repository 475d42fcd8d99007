"""Claims about memory, on symbolic sizes and strides, against torch and against counting the places."""

import itertools
import random

import pytest
import torch
from brute_force import SWEEP

from shapesmt import Spec
from shapesmt.terms import Evaluator

DECLARED = "dim a, b, c, p, q, r in 0..\ntensor x: [a, b, c]{strides=[p, q, r]}\n"


def places(x):
    return [
        sum(map(int.__mul__, index, x.stride(), strict=False))
        for index in itertools.product(*map(range, x.shape))
    ]


def viewable(x, *shape):
    try:
        return x.view(*shape) is not None
    except RuntimeError:
        return False


CLAIMS = {
    "assert x.is_contiguous()": lambda x: x.is_contiguous(),
    "assert x.has_overlap()": lambda x: len(set(places(x))) < x.numel(),
    "assert x.is_dense()": lambda x: sorted(places(x)) == list(range(x.numel())),
    "assert x.is_expanded(1)": lambda x: x.numel() > 0 and x.shape[1] > 1 and x.stride(1) == 0,
    "for i in range(3):\n  assert x.is_contiguous_at(i)": torch.Tensor.is_contiguous,
    "assert x.dim_order() == (1, 2, 0)": lambda x: x.dim_order() == (1, 2, 0),
    "assert x.mT.stride(1) == 2": lambda x: x.mT.stride(1) == 2,
    "assert x is [?, ?, ?]{order=[0, 2, 1]}": lambda x: x.mT.is_contiguous(),
    "y = x.view(a, b * c)": lambda x: viewable(x, x.shape[0], x.shape[1] * x.shape[2]),
    "y = x.view(c, b, a)": lambda x: viewable(x, *x.shape[::-1]),
}


@pytest.mark.parametrize("claim", CLAIMS)
def test_claim_is_exact_wherever_it_is_decided(claim):
    spec, rng, seen = Spec.from_text(DECLARED + claim)._constraints, random.Random(claim), []
    for _ in range(1500 * SWEEP):
        shape, strides = (
            rng.choices([0, 1, 2, 2, 2, 3, 3, 3], k=3),
            rng.choices([0, 1, 1, 2, 2, 3, 4, 6, 9], k=3),
        )
        value = Evaluator(dict(zip((dim.var for dim in spec.dims.values()), shape + strides, strict=True)))
        if not any(value(gap.condition) for gap in spec.gaps):
            seen.append(all(value(requirement.condition) for requirement in spec.requirements))
            assert seen[-1] == CLAIMS[claim](torch.empty_strided(shape, strides)), (shape, strides)
    assert len(set(seen)) == 2 and len(seen) > 150


@pytest.mark.parametrize(
    ("lines", "valid"),
    [
        ("assert x.permute(0, 2, 3, 1).is_contiguous() and x.is_dense()", "True"),
        ("assert x.is_contiguous(memory_format=channels_last)", "True"),
        ("assert not x[:, :, ::2].has_overlap()", "True"),
        ("assert not x.transpose(0, 3)[1:].has_overlap()", "True"),
        ("assert 1 in x.shape or x.stride() == (h * w * c, 1, w * c, c)", "True"),
        ("assert x.is_contiguous()", "(c == 1 or h == 1) and (c == 1 or w == 1)"),
        ("y = x.view(b, c, -1)", "True"),
        ("y = x.view(b, -1)", "(c == 1 or h == 1) and (c == 1 or w == 1)"),
        ("assert not x[:1].expand(b, c, h, w).has_overlap()", "b == 1"),
    ],
)
def test_claims_are_decided_for_all_sizes(lines, valid):
    declared = "dim b, c, h, w\ntensor x: [b, c, h, w]{strides=channels_last}\n"
    assert Spec.from_text(declared + lines).check().valid == valid


def test_unknown_strides_prove_nothing():
    for line in ("y = x.view(-1)", "assert x.is_contiguous()", "assert not x.is_contiguous()"):
        assert Spec.from_text(f"tensor x: [2, 3]{{strides=?}}\n{line}").check().verdict == "unknown"
