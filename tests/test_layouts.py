"""`view` after the ops of real models fails exactly where torch's does, at sizes from 1."""

import random

import pytest
from brute_force import SWEEP
from torch_oracle import Program, Tally

from shapesmt import Spec

C = "x.shape[1]"
STARTS = [
    ("a, 4, b, c", "x"),
    ("a, 4, b, c", "x.contiguous(memory_format=channels_last)"),
    ("a, b, c, 4", "x.permute(0, 3, 1, 2)"),
    ("a, b, c, d", "x.permute(0, 3, 1, 2)"),
    ("a, b * c, 4", "x.transpose(1, 2).reshape(a, 4, b, c)"),
]
STEPS = [
    f"conv2d(x, ones(4, {C}, 3, 3), padding=1)",
    f"conv2d(x, ones({C}, 1, 3, 3), padding=1, groups={C})",
    f"conv2d(x, ones(4, {C}, 1, 1).contiguous(memory_format=channels_last), stride=2)",
    f"conv_transpose2d(x, ones({C}, 4, 2, 2), stride=2)",
    f"conv1d(x.flatten(2), ones(4, {C}, 3), padding=1).unsqueeze(2)",
    f"x + conv2d(x, ones({C}, {C}, 3, 3), padding=1)",
    f"pixel_shuffle(conv2d(x, ones(8, {C}, 1, 1)), 2)",
    f"batch_norm(x, ones({C}), ones({C}))",
    f"layer_norm(x.permute(0, 2, 3, 1), [{C}]).permute(0, 3, 1, 2)",
    f"ones({C}, 1, 1) * x",
    "group_norm(x, 1)",
    "max_pool2d(x, 3, 2, 1)",
    "adaptive_avg_pool2d(x, 1)",
    "interpolate(x, size=(c, d), mode='bicubic')",
    "pad(x, (1, 1, 1, 1))",
    "cat([x, relu(x)], 1)",
    "roll(x, (1, 1), (2, 3))",
    "x * sigmoid(x.mean((2, 3), keepdim=True))",
    "x.to(memory_format=channels_last)",
    "x.transpose(2, 3)",
    "x[:, :, ::2, ::2]",
    "x[:1].expand(d, -1, -1, -1)",
    "x.contiguous()",
    "x.clone()",
    "x * 2",
    "x + ones(x.shape)",
    "gelu(x)",
]
VIEWS = [
    "x.view(x.shape[0], -1)",
    "x.view(-1, *x.shape[2:])",
    f"x.permute(0, 2, 3, 1).view(-1, {C})",
    "x.flatten(2).transpose(1, 2).view(-1)",
]


@pytest.mark.parametrize("seed", range(4 * SWEEP))
def test_views_are_decided_after_chains_of_layers(seed):
    rng, tally = random.Random(seed), Tally()
    for _ in range(30):
        shape, start = rng.choice(STARTS)
        steps = [start, *rng.choices(STEPS, k=rng.randint(1, 5)), rng.choice(VIEWS)]
        lines = [f"x = {step}" for step in steps]
        for length in (len(lines) - 1, len(lines)):
            subject = Program("abcd", {"x": ("float32", shape)}, [*lines[:length], "out = x"])
            for _ in range(6):
                subject.compare({name: rng.choice([1, 1, 2, 3]) for name in "abcd"}, tally)
    assert tally.fails > 10 and tally.unknown < 0.05 * tally.works


TOKENS = """
tensor x: [b, h * w, 8]
y = conv2d(x.transpose(1, 2).reshape(b, 8, h, w), ones(8, 8, 3, 3), padding=1)
z = y.flatten(2).transpose(1, 2)
"""
POSITIONS = """
tensor pos: [1, 16, 8]
grid = interpolate(pos.reshape(1, 4, 4, 8).permute(0, 3, 1, 2), size=(h, w), mode="bicubic")
out = grid.permute(0, 2, 3, 1).view(1, -1, 8).view(-1)
"""


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (POSITIONS, "proved"),
        (TOKENS + "out = z.view(b, h, w, 8)", "proved"),
        (TOKENS + "assume b > 1\nout = z.view(b, -1)", "proved"),
        # reshape gives a batch of 1 a small stride, so conv2d no longer takes it for channels-last.
        (TOKENS + "out = z.view(b, -1)", "refuted"),
        ("tensor x: [b, h, 8]\nassert x.transpose(1, 2).unsqueeze(1).stride() == (8 * h, 8, 1, 8)", "proved"),
    ],
)
def test_verdicts_that_depend_on_axes_of_size_one(text, verdict):
    assert Spec.from_text(f"dim b, h, w in 1..64\n{text}").check().verdict == verdict


def test_an_axis_of_size_one_and_stride_zero_can_keep_two_others_apart():
    lines = ["y = x[:, None].expand(-1, a, -1)[:, None]", "out = y.permute(3, 1, 2, 0) + z"]
    subject = Program("ab", {"x": ("float32", "2, b"), "z": ("float32", "b, 1, a, 2")}, lines)
    for a, b in [(1, 1), (1, 2), (2, 1), (2, 2)]:
        subject.compare({"a": a, "b": b}, Tally())
