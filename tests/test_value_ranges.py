"""The ranges of index tensors and the counts of masks: by idiom, and in random chains against torch."""

import itertools
import os
import random
from contextlib import suppress

import pytest
import torch
from torch_oracle import TORCH

from shapesmt import Spec
from shapesmt.terms import Evaluator

DECLARED = """
dim n in 1..2000
dim past in 0..2000
tensor table: [512, 8]
tensor ids: int64[2, n]
tensor m: bool[2, n]
tensor k: bool[2, n]
tensor x: [2, n]
tensor attended: int64[2, n]{values=0..1}
tensor tokens: int64[2, n]{values=0..past}
"""
OFFSETS = "(arange(n)[:, None] - arange(n)[None, :])"


def checked(*lines):
    return Spec.from_text(DECLARED + "\n".join(lines)).check()


def assert_works_exactly_where(condition, *lines):
    assert checked(f"assume {condition}", *lines).verdict == "proved"
    if condition != "True":
        result = checked(*lines)
        assert result.verdict == "refuted"
        valid = result.valid
        assert checked(f"assert ({valid}) == ({condition})").verdict == "proved", valid


@pytest.mark.parametrize(
    ("index", "condition"),
    [
        ("arange(n) + past", "n + past <= 512"),
        ("arange(600)[None, :n]", "n <= 512"),
        ("arange(512)[None, :n]", "True"),
        ("arange(4000).expand(1, -1)[:, past:past + n]", "n + past <= 512"),
        ("arange(n)[-1]", "n <= 512"),
        ("arange(n)[0]", "True"),
        ("arange(n).flip(0)[:1]", "n <= 512"),
        ("arange(n) * 2", "n <= 256"),
        ("n - 1 - arange(n)", "n <= 512"),
        ("arange(n) // 3", "n <= 1536"),
        ("arange(n) % 7 + 508", "n <= 4"),
        ("(arange(n) + past) % 512", "True"),
        ("arange(n) - arange(n) // 8 * 8 + 504", "True"),
        (f"{OFFSETS} + 255", "n <= 256"),
        (f"{OFFSETS}.abs()", "n <= 512"),
        (f"({OFFSETS} + past).abs()", "n + past <= 512"),
        (f"{OFFSETS}.clamp(-255, 256) + 255", "True"),
        (f"{OFFSETS}.clamp(-256, 256) + 256", "n <= 256"),
        (f"minimum({OFFSETS}.abs(), tensor(511))", "True"),
        (f"maximum({OFFSETS}, tensor(0))", "n <= 512"),
        ("arange(n).int().long()", "n <= 512"),
        ("arange(n).to(uint8).long()", "True"),
        ("arange(n).char().long()", "n <= 128"),
        ("arange(n).add_(2)", "n <= 510"),
        ("arange(n) - arange(n)", "True"),
        ("arange(n) + arange(n).flip(0)", "n <= 512"),
        ("m.long() * 511", "True"),
        ("m.sum(-1)", "n <= 511"),
        ("(m.long().cumsum(-1) - 1).masked_fill(m == 0, 1)", "n <= 512"),
        ("(cumsum(ids.ne(1).int(), 1).type_as(ids.int()) * ids.ne(1).int()).long() + 1", "n <= 510"),
        ("where(m, arange(n), 0)", "n <= 512"),
        ("where(arange(n) < 512, arange(n), 0)", "True"),
        ("cat([arange(n), arange(past)])", "n <= 512 and past <= 512"),
        ("cat([arange(n), arange(past)])[:n]", "n <= 512"),
        ("stack([arange(n), arange(n) + 2]).sum(0)", "n <= 255"),
        ("arange(n).max()", "n <= 512"),
        ("arange(n).min()", "True"),
        ("arange(n).topk(1).values", "n <= 512"),
        ("arange(n).flip(0).sort().values[:1]", "True"),
        ("x.argsort(-1)[:, :1] + 1", "n <= 511"),
        ("full([2], n)", "n <= 511"),
        ("zeros(n, dtype=int64)", "True"),
        ("tensor([3, n, 7])", "n <= 511"),
        ("tensor([[3, 900], [n, 901]])[:, 0]", "n <= 511"),
        ("tensor([3, 900, 7])[[0, 2]]", "True"),
        ("ids[:, 1:].T.int()", "True"),
        ("ids.masked_fill(m, 0)", "True"),
        ("tokens[:, -1]", "past <= 511"),
        ("tokens - tokens", "True"),
        ("tokens.masked_fill(tokens >= 512, 0)", "True"),
        ("(attended.cumsum(-1) - 1).masked_fill_(attended == 0, 1)[:, -1:]", "n <= 512"),
        ("m.sum()", "n <= 255"),
        ("ids.clamp(0, 511)", "True"),
    ],
)
def test_a_lookup_fails_at_exactly_the_right_sizes(index, condition):
    assert_works_exactly_where(condition, f"y = embedding({index}, table)")


@pytest.mark.parametrize("index", ["ids + 1", "x.argsort(-1) + x.argsort(-1).flip(1)"])
def test_a_range_that_may_not_be_attained_refutes_nothing(index):
    assert checked("assume 257 <= n <= 512", f"y = embedding({index}, table)").verdict == "unknown"


def test_positions_from_a_mask_start_at_minus_one():
    assert checked("assume n < 9", "y = embedding(m.cumsum(-1) - 1, table)").verdict == "refuted"


@pytest.mark.parametrize(("spare", "verdict"), [(0, "proved"), (-1, "refuted")])
def test_swin_relative_positions(spare, verdict):
    text = f"""
dim h in 2..16
dim w in 2..16
tensor table: [(2*h - 1) * (2*w - 1) + {spare}, 3]
coords = stack(meshgrid(arange(h), arange(w), indexing="ij")).flatten(1)
offsets = (coords[:, :, None] - coords[:, None, :]).permute(1, 2, 0).contiguous()
index = ((offsets + tensor([h - 1, w - 1])) * tensor([2*w - 1, 1])).sum(-1)
bias = table[index.view(-1)]
"""
    assert Spec.from_text(text).check().verdict == verdict


@pytest.mark.parametrize(
    "claim",
    [
        "x[m].shape[0] + x[~m].shape[0] == 2 * n",
        "x[ids == 1].shape[0] + x[ids != 1].shape[0] == 2 * n",
        "x[x > 0].shape[0] + x[~(x > 0)].shape[0] == 2 * n",
        "x.view(-1)[m.view(-1)].shape[0] == x[m].shape[0]",
        "x.T[(~m).T.clone()].shape[0] == x[m == 0].shape[0]",
        "x[m.long().bool()].shape[0] == nonzero(m.float()).shape[0] == x[m].shape[0]",
        "nonzero(m[..., None].expand(2, n, 3)).shape[0] == 3 * x[m].shape[0]",
        "nonzero(m.repeat(2, 3)).shape[0] == 6 * x[m].shape[0]",
        "m.sum().item() == x[m].shape[0]",
        "x[m & k].shape[0] <= min(x[m].shape[0], x[k].shape[0])",
        "x[m | k].shape[0] >= x[m].shape[0]",
        "x[:, arange(n) < past].shape[1] == min(n, past)",
        "x[:, arange(n) != 0].shape[1] == n - 1",
    ],
)
def test_counts_of_masks(claim):
    assert checked(f"assert {claim}").verdict == "proved"


def test_a_write_changes_only_the_count_of_its_target():
    before, after = "a = x[m]", "assert a.shape[0] == x[m].shape[0]"
    assert checked(before, "z = k.masked_fill_(m, True)", after).verdict == "proved"
    assert checked(before, "z = m.masked_fill_(k, True)", after).verdict != "proved"


@pytest.mark.parametrize("mask", ["m & k", "(ids != 0) & (ids != 1)", "arange(n) < ids[:, 0, None]"])
def test_a_mask_from_data_may_select_nothing(mask):
    assert checked(f"y = x[{mask}].topk(1)").verdict == "refuted"


def test_unrelated_masks_have_unrelated_counts():
    assert checked("assume n > 1", "assert x[m].shape[0] == x[k].shape[0]").verdict == "refuted"
    assert checked("assert x[:, arange(n) % 2 == 0].shape[1] >= 1").verdict == "unknown"


STARTS = [
    "arange(a)", "arange(b, a + b)", "arange(a, -2, -2)", "arange(9)", "tensor([4, b, -1, 2])",
    "full([a], b)", "(arange(a)[:, None] - arange(b))", "arange(a * b).view(a, b)", "m.long()", "m.int()",
    "ids.ne(1).long()", "(m.cumsum(-1) * m)", "(ids > 0).long()", "m.long().argsort(-1)", "arange(a).int()",
]  # fmt: skip
STEPS = [
    "X + b", "X - 2", "a - X", "X * 2", "X * -3", "X * b", "X * 60", "X * X", "X // 2", "X // b", "X % 3",
    "X % b", "-X", "X.abs()", "X.clamp(1, b)", "X.clamp(min=0)", "X.clamp(max=a)", "X.fmod(3)",
    "X.clone().add_(a)", "div(X, 2, rounding_mode='trunc')", "X.char()", "X.byte()", "X.int()", "X.long()",
    "X.bool().long()", "X & 3", "X[..., 1:]", "X[..., :b]", "X[..., -2:]", "X[..., ::2]", "X[..., b:a + 1]",
    "X[-1]", "X[..., 0]", "X[None]", "X[..., None]", "X[[0, -1]]", "X[arange(b) // 2]", "X.flip(-1)",
    "X.roll(1, -1)", "X.transpose(0, -1)", "X.flatten()", "X.reshape(-1, 2)", "X.reshape(b, -1)",
    "X.repeat_interleave(2)", "X.tile(2)", "X.tril()", "X[..., None].expand(*X.shape, b)",
    "X.narrow(-1, -1, 1)", "X.chunk(2, -1)[-1]", "pad(X, (1, b), value=3)", "X.sum(-1)",
    "X.sum(0, keepdim=True)", "X.cumsum(-1)", "X.max()", "X.amin(0)", "X.max(-1).values", "X.sort().values",
    "X.topk(1).values", "X + Y", "X - Y", "X * Y", "X + Y.flip(-1)", "X[..., None] - Y", "maximum(X, Y)",
    "minimum(X, Y)", "cat([X, Y], -1)", "stack([X, Y])", "where(X > 1, Y, 0)", "where(X < b, X, Y)",
    "X.masked_fill(Y == 0, 1)", "(X >= Y).long()", "((X > 0) & ~(Y == 2)).long()",
    "X[..., X > 0]", "X[None, None][0, :, arange(1)]", "X[..., X.argmax(-1).flatten()[0]]",
    "X.movedim(0, -1)",
    "X.gather(-1, zeros_like(X).long())", "X.sum()", "nonzero(X > 1)[:, :0].sum(-1).long().sum() + X",
]  # fmt: skip
INPUTS = """
dim a in 0..9
dim b in 0..9
dim rows in 1..999
tensor m: bool[b, a]
tensor ids: int64[b, a]
tensor table: [rows, 1]
"""
SEEDS = range(int(os.environ.get("SHAPESMT_CHAINS", "3")))
SIZES = [(a, b) for a in (0, 1, 2, 3, 5) for b in (0, 1, 2, 4)]


def random_chain(rng, starts=STARTS, steps=STEPS):
    lines = [f"v{i} = {rng.choice(starts)}" for i in range(2)]
    for i in range(2, rng.randint(3, 6)):
        lines.append(
            f"v{i} = " + rng.choice(steps).replace("X", f"v{i - 1}").replace("Y", f"v{rng.randrange(i)}")
        )
    return [*lines, f"out = v{len(lines) - 1}.long()"]


def real_results(lines, a, b):
    """With data that is the same throughout, and then with some that is not."""
    generator = torch.Generator().manual_seed(0)
    data = [(torch.full((b, a), bit), torch.full((b, a), id)) for bit in (False, True) for id in (0, 1, 2)]
    data += [
        (torch.rand(b, a, generator=generator) < 0.5, torch.randint(3, (b, a), generator=generator))
        for _ in range(4)
    ]
    code = compile("\n".join(lines), "<chain>", "exec")
    for m, ids in data if {"m", "ids"} & set(code.co_names) else data[:1]:
        scope = {name: TORCH[name] for name in code.co_names if name in TORCH} | {
            "a": a,
            "b": b,
            "m": m,
            "ids": ids,
        }
        exec(code, scope)
        yield scope["out"]


def points(spec, sizes):
    """With each count that the data can give."""
    found = [{spec.dims[name].var: size for name, size in sizes.items()}]
    for outcome in spec.outcomes:
        spans = [(point, *map(Evaluator(point), (outcome.lower, outcome.upper))) for point in found]
        found = [point | {outcome.var: n} for point, low, high in spans for n in range(low, high + 1)]
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_random_chains_agree_with_torch(seed):
    rng, decided, lookups = random.Random(seed), 0, 0
    for _ in range(40):
        lines = random_chain(rng)
        text = "\n".join([INPUTS, *lines, "y = table[out.reshape(-1)]"])
        spec = Spec.from_text(text)._constraints
        for a, b in rng.sample(SIZES, 8):
            try:
                results = list(real_results(lines, a, b))
            except RuntimeError, IndexError, ValueError:
                continue
            if results[0].numel():
                verdicts = compare(spec, {"a": a, "b": b}, results, f"at a={a}, b={b} in\n{text}")
                decided, lookups = decided + sum(verdicts), lookups + len(verdicts)
    assert decided > 0.75 * lookups > 100


MASKS = ["m", "k", "(ids == 1)", "(ids > 0)", "(arange(a) < b)", "(arange(a) != 1)", "m[:1]", "m.tril()"]
MASK_STEPS = [
    "~X", "X & Y", "X | Y", "X ^ Y", "X & ~Y", "X.flip(-1)", "X.flatten()", "X.transpose(0, -1)", "X[None]",
    "X[..., None].expand(*X.shape, 2)", "X.tile(2)", "X.long() == 0", "X.int().bool()", "X[..., 1:]",
    "X.roll(1)", "cat([X, Y], -1)",
]  # fmt: skip


@pytest.mark.parametrize("seed", SEEDS)
def test_real_counts_of_random_masks_are_allowed_together(seed):
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    for _ in range(12):
        lines = random_chain(rng, MASKS, MASK_STEPS)[:-1]
        names = [f"c{i}" for i in range(len(lines))]
        lines += [f"{name} = nonzero(v{i})" for i, name in enumerate(names)]
        spec = Spec.from_text("\n".join([INPUTS, "tensor k: bool[b, a]", *lines]))._constraints
        if len(spec.outcomes) > 5:
            continue  # too many to enumerate
        for a, b in [(0, 1), (1, 2), (2, 1)]:
            allowed = {
                tuple(
                    value(x.shape[0]) for name in names for path, x in spec.tensors[name].arms if value(path)
                )
                for value in map(Evaluator, points(spec, {"a": a, "b": b, "rows": 1}))
            }
            for _ in range(4):
                m, k, ids = torch.randint(2, (3, b, a), generator=generator)
                scope = TORCH | {"a": a, "b": b, "m": m.bool(), "k": k.bool(), "ids": ids + k}
                with suppress(RuntimeError, IndexError):
                    exec("\n".join(lines), scope)
                    assert tuple(len(scope[name]) for name in names) in allowed, (a, b, lines)


def compare(spec, sizes, results, where):
    """Whether the lookup is decided, in the least table that fits the real indices and in one row less."""
    least, most = min(int(x.min()) for x in results), max(int(x.max()) for x in results)
    values = [Evaluator(point) for point in points(spec, sizes | {"rows": 1})]
    ranges = [(x.values, value) for value in values for path, x in spec.tensors["out"].arms if value(path)]
    if ranges:
        lows, highs = ([value(known[end]) for known, value in ranges] for end in (0, 1))
        assert None in lows or min(lows) <= least, where
        assert None in highs or max(highs) >= most, where
        if len(results) == len(values) == 1 and ranges[0][0].attained:
            assert (lows[0], highs[0]) == (least, most), where
    decided, needed = [], max(most + 1, -least)
    for rows in {needed, max(needed - 1, 1)}:
        values = [Evaluator(point) for point in points(spec, sizes | {"rows": rows})]
        fails = any(not value(r.condition) for value, r in itertools.product(values, spec.requirements))
        is_open = any(value(gap.condition) for value, gap in itertools.product(values, spec.gaps))
        if fails and rows >= needed and not spec.outcomes and "argsort" not in where:
            assert any(
                value(gap.condition) and gap.trusted is not None for value in values for gap in spec.gaps
            ), f"{rows} rows are refuted {where}"
        assert fails or is_open or rows >= needed, f"{rows} rows are proved {where}"
        decided.append(fails or not is_open)
    return decided
