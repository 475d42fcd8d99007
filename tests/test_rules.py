"""Each op rule against eager torch: the same shape, dtype and strides, and a failure just where it raises."""

import itertools
import random
import re

import pytest
import torch
from brute_force import SWEEP
from torch_oracle import Program, Tally

from shapesmt.spec.dtypes import DTYPES

UNARY = """
sin cos tan tanh sigmoid exp expm1 log log1p log2 sqrt rsqrt reciprocal erf abs neg floor ceil round trunc
sign isnan isinf isfinite logical_not bitwise_not relu relu6 silu mish selu hardswish hardsigmoid leaky_relu
elu softplus gelu square clone detach t tril triu nonzero argwhere unique empty_like zeros_like ones_like
sum prod mean var std any all amax amin argmax argmin max min argsort flatten squeeze
"""
BINARY = """
eq ne lt le gt ge logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor maximum minimum add
sub mul div true_divide pow matmul mm max
"""
ALONG = "sum prod mean var any amax argmax cumsum cumprod softmax log_softmax argsort squeeze unsqueeze"
CONVERSIONS = ["half", "float", "double", "int", "long", "bool", "bfloat16", "cpu"]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "&", "<"]

# "inputs | expression". An input is name[sizes], float32 unless a dtype precedes the bracket.
CALLS = [
    *(f"x[a, b] | {op}(x)" for op in UNARY.split()),
    *(f"x[] | {op}(x)" for op in UNARY.split()),
    *(f"x[a, b] y[c, d] | {op}(x, y)" for op in BINARY.split()),
    *(f"x[{s}] | {op}(x, {dim})" for op in ALONG.split() for s in ("", "a, b") for dim in (0, -1, 2)),
    *(f"x[a] | x.{method}()" for method in CONVERSIONS),
    *(f"x[a] | x {op} {y}" for op in OPERATORS for y in ("2", "0.5", "True", "b")),
    *(f"x[a] | {y} {op} x" for op in ["+", "-", "*", "/", "**"] for y in ("2", "0.5")),
    *(f"x[a] | {op}(x, 3)" for op in ("floor_divide", "remainder", "fmod")),
    *(f"x[a, b] | {op}(x, 1, keepdim=True)[{i}]" for op in ("max", "min") for i in (0, 1)),
    *(f"x[a, b, c] | x[{index}]" for index in [
        "d", "-d", ":d", "d:", "-d:", ":-d", "d:e", "-d:e", "d:d + e", "::d", "1::2", "..., d", "None",
        ":, None, d:", "d, :, e", ":, d:e:2", "0, 0, 0, 0", "[0, 2]", ":, [1], [0, 1]", "[0], :, [1]",
        "0, :, [1]", "arange(d)", ":, arange(d) + e", "arange(d), arange(e)",
    ]),
    *"""
x[a] y[] | x + y
x[a, b] | -x
x[a, b] | ~x
x[a] | div(x, 2, rounding_mode="floor")
x[a] | x ** -1
x[a] | clamp(x, 0, b)
x[a] | arange(a).clamp(b, c)
x[a] | x[arange(b).clamp(max=c)]
x[a] | x[arange(b, dtype=int32, device=x.device)]
x[a] | x[[0, b]]
x[a, 1] | relu(x.expand(a, b), inplace=True)
x[a, b] | silu(x[:, ::2], inplace=True)
x[1] | dropout(x.expand(a), 0.5, inplace=True)
x[a, b] m:bool[c, d] | masked_select(x, m)
x[a, b, c] | x.any((0, 2))
x[a] | clip(x, max=0.5)
x[a] | clamp(x, min=-1e9)
x[a] | clamp(x, 0, 1000)
x[a] | dropout(x, 0.1)
x[a] | dropout(x, 0.1, training=False)
x[a] | x.to(float16)
x[a] y[b] | x.type_as(y)
x[a] | x.type(int64)
m:bool[a, b] x[c] y[d] | where(m, x, y)
m:bool[a] x[b] | x.where(m, 0.5)
m:bool[a] x[a] | where(m, x, -1e9)
m:bool[a] x[a] | where(m, 300, x)
m:bool[a, b] | where(m)[1]
x[a, b] m:bool[c, d] | x.masked_fill(m, 0)
x[a] m:bool[a] | x.masked_fill(m, -1e9)
x[a] m:bool[a] | x.masked_fill(m, float("-inf"))
x[a] m:bool[a] | x.masked_fill(m, -3)
x[a] m[a] | x.masked_fill(m, 0)
x[a, b] m:bool[c] | masked_select(x, m)
x[a, b] m:bool[c] | x[m]
x[a, b] m:bool[c] | x[:, m]
x[a, b] m:bool[a, b] | x[m] + x[m]
x[a, b] i:int64[c, d] | x[i]
x[a, b] i:int64[c] j:int64[d] | x[i, j]
x[a, b] | x.reshape(c, d)
x[a, b] | x.reshape(c, -1)
x[a, b] | reshape(x, (c - 1, d))
x[a, b] | x.view(-1, c, -1)
x[a, b] y[c] | x.view_as(y)
x[a, b] y[c] | x.T.reshape_as(y)
x[a, b, c] | x.transpose(0, 1).view(d, -1)
x[a, b, c] | x.transpose(1, 2).view(d, e, -1)
x[a, b, c] | x.permute(2, 0, 1).reshape(d, -1)
x[a, b, c] | x[:, :d].view(e, -1)
x[a, 1, c] | x.expand(a, b, c).view(d, -1)
x[a, b, c] | x.mT.flatten(1)
x[a, b, c] | flatten(x, 2, 1)
x[a, b] | x.T.unflatten(1, (c, -1))
x[a, b] | unflatten(x, 0, (c, d))
x[a, b, c] | x.squeeze((0, 2))
x[a, b, c] | x.permute(0, 0, 1)
x[a, b, c] | swapaxes(x, 0, 2).contiguous()
x[a, b, c] | swapdims(x, 0, 3)
x[a, b, c] | movedim(x, (0, 1), (2, 0))
x[a, b, c] | moveaxis(x, -1, 0)
x[a, b] | x.expand(c, d - 1, e)
x[a, b] | x.expand(c - 1, -1, b)
x[a, b] | broadcast_to(x, (c, d))
x[a, b] y[c, d] | x.expand_as(y)
x[a, b] | x.repeat(c, d, e - 1)
x[a, b] | x.repeat(c)
x[a, b] | tile(x, (c,))
x[a, b] | x.repeat_interleave(c, 1)
x[a, b] | repeat_interleave(x, c - 1)
x[a, b] | flip(x, (0, -1))
x[a, b] | roll(x, (c, -1), (0, 1))
x[a, b] | roll(x, c)
x[a, b] | roll(x, 1, 2)
x[a, b, c, d] | pixel_shuffle(x, e)
x[a, b, c] | pixel_unshuffle(x, d)
x[a, b] | narrow(x, 1, c - 2, d)
x[a, b] | select(x, 1, c - 2)
x[a, b] | x.unfold(1, c, d)
x[] | x.unfold(0, a, b)
x[a, b] i:int64[c] | index_select(x, 1, i)
x[a, b] i:int64[c] | index_select(x, 0, i)
x[a, b] | index_select(x, 0, arange(c, d))
x[a, b] i:int64[c, d] | gather(x, 1, i)
x[a, b] i:int64[c] | gather(x, 0, i)
w[a, b] i:int64[c, d] | embedding(i, w)
w[a, 2] | embedding(arange(b) + c - 1, w, padding_idx=2)
x[a, b] y[c, d] | cat([x, y], dim=1)
x[a, b] y[c] | concat([x, y, x])
x[a] y[b] | concatenate([x, y], 1)
x[a, b] y[c, d] | stack([x, y], dim=-1)
x[a, b] | x.split(c, dim=1)[-1]
x[a, b] | x.split(c, dim=1)[2]
x[a, b] | split(x, [c, d])[1]
x[a + b + c] | x.chunk(3)[2]
x[a + b + c] | cat(x.chunk(4)[1:])
x[a, b] | chunk(x, c, 1)[-1]
x[a, b] | x.unbind(1)[2]
x[a, b] | pad(x, (c - 2, d - 2))
x[a, b] | pad(x, (1, 0, c, d), value=1000)
x[a] | pad(x, (1, 1, 1, 1))
x[a, b, c] | pad(x, (d, e), mode="reflect")
x[a, b, c] | pad(x, (d, 0, 0, e), mode="replicate")
x[a, b] | pad(x, (c, d), mode="replicate")
x[a, b, c, d] | pad(x, (e, 1, 0, 2), mode="circular")
x[a, b, c, d] | pad(x, (1, 1), mode="reflect")
x[a, b] | topk(x, c).values
x[] | topk(x, a).indices
x[a, b] | sort(x, 0).indices
x[a, b, c] | x.sum((0, 2), keepdim=True)
x[a, b] | x.mean((0, 0))
x[a, b] | x.sum(dtype=float64)
x[a, b, c] y[d, e] | x @ y
x[a] y[b, c, d] | x @ y
x[a, b, 2, 3] y[c, 3, d] | x @ y
x[a] y[b] | x @ y
x[a, b, c] y[d, e, 2] | bmm(x, y)
x[a, b] w[c, d] z[e] | linear(x, w, z)
x[2, a, b] w[c, b] z[e] | linear(x, w, z)
x[a] w[b] | linear(x, w)
x[a, b] y[c, d] | einsum("ij,jk->ik", x, y)
x[a, b, c] y[d, e] | einsum("...ij,ji", x, y)
x[a, b] | einsum("ii->i", x)
q[a, 2, b, c] k[d, 2, 3, e] | scaled_dot_product_attention(q, k, k, is_causal=True)
q[1, 2, a, 4] k[1, 2, b, 4] v[1, 2, c, d] | scaled_dot_product_attention(q, k, v)
q[1, 2, a, 4] k[1, 2, b, 4] m:bool[c, d, e] | scaled_dot_product_attention(q, k, k, attn_mask=m)
q[a, 2, 3, 4] k[b, 2, 3, 4] m[c, d, 3, 3] | scaled_dot_product_attention(q, k, k, attn_mask=m)
q[1, a, 2, 4] k[1, b, 3, 4] v[1, c, 3, 4] | scaled_dot_product_attention(q, k, v, enable_gqa=True)
x[a, b, c] w[d, 2, e] | conv1d(x, w)
x[a, b] w[2, 2, c] | conv1d(x, w, stride=d, padding=e)
x[1, a, 5] w[b, c, 2] z[d] | conv1d(x, w, z, groups=e)
x[a, 2, b] w[2, 2, c] | conv1d(x, w, padding=d, dilation=e)
x[a, 2, b, c] w[2, 2, d, 2] | conv2d(x, w, padding="same", dilation=e)
x[a, 2, b, c] w[2, 2, 3, 2] | conv2d(x, w, stride=(d, 2), padding=(1, e))
x[1, 2, a, b, c] w[2, 2, 2, 1, 3] | conv3d(x, w, stride=2, padding="valid")
x[1, 2, a] w[2, 3, b] | conv_transpose1d(x, w, stride=c, padding=d, output_padding=e)
x[a, b, 2, 3] w[c, 2, 2, 2] z[d] | conv_transpose2d(x, w, z, stride=2, groups=e)
x[2, a, b, 2] w[2, 1, 2, 2, c] | conv_transpose3d(x, w, padding=1, dilation=d, output_padding=e)
x[1, a] | max_pool1d(x, b, c, d, e)
x[1, 2, a] | max_pool1d(x, b, c, d, e, ceil_mode=True)
x[1, 2, a, 3] | max_pool2d(x, (b, 1), (c, 1), (d, 0), e, ceil_mode=True)
x[a, b, c, d] | max_pool2d(x, 2)
x[a, b, c] | max_pool1d(x, 2)
x[a, b, c, d, 2] | max_pool3d(x, 2, padding=e)
x[a, 1, b] | avg_pool1d(x, c, d, e, ceil_mode=True)
x[a, b, c] | avg_pool2d(x, d, padding=e)
x[1, a, b, 3] | avg_pool3d(x, c, d, e)
x[a, b, c] | adaptive_avg_pool1d(x, d)
x[a, b, c, d] | adaptive_avg_pool2d(x, (e, None))
x[a, b, c, d] | adaptive_avg_pool2d(x, 1)
x[a, b, c, 2] | adaptive_avg_pool3d(x, d)
x[a, b, c] | adaptive_max_pool1d(x, d)
x[a, b, c, d] | adaptive_max_pool2d(x, e)
x[a, b, c, 2] | adaptive_max_pool3d(x, d)
x[a, b, c, 3] | unfold(x, d, stride=2, padding=e)
x[a, b, c] | interpolate(x, size=d)
x[a, b, c, d] | interpolate(x, scale_factor=0.5, mode="bilinear")
x[1, 1, 10 * a + b] | interpolate(x, scale_factor=0.7, mode="linear", align_corners=True)
x[1, 1, a, b] | interpolate(x, scale_factor=(1.3, 2), mode="bicubic", antialias=True)
x[a, b, c, d] | interpolate(x, size=(e, 2), mode="area")
x[a, 1, b, c, 2] | interpolate(x, scale_factor=2.0, mode="trilinear", recompute_scale_factor=True)
x[a, b, c] | interpolate(x, scale_factor=2, mode="bilinear")
x[a, b] w[c] z[d] | layer_norm(x, [e], w, z)
x[a, b] | layer_norm(x, (c, d))
x[a, b] w[c] | rms_norm(x, [d], w)
x[a, b, c] w[d] | group_norm(x, e, w)
x[a, b, c] m[d] v[e] | batch_norm(x, m, v)
x[a, b, c] | batch_norm(x, None, None, training=True)
x[a, b] m[b] | batch_norm(x, m, m, eps=0.0)
x[a, b] m[b] | batch_norm(x, m, m, eps=-1.0)
x[a, b] m[b] | batch_norm(x, m, m, training=True, eps=0.0)
x[a, b] | layer_norm(x, [b], eps=-1.0)
x[a] | zeros(a, b - 1, dtype=x.dtype)
x[a] | ones((a, 2)) + empty(b) * rand(c) * randn(1)
x[a] | full((a,), 300, dtype=x.dtype)
x[a] | full((a,), b)
x[a] | full_like(x, -1)
x[a] | x.new_zeros(b) + x.new_ones((c, 1))
x[a] | arange(b, c, d - 2)
x[a] | arange()
x[a] | arange(start=a)
x[a] | arange(end=a)
x[a] | arange(a, end=b)
x[a] | arange(a, start=b)
x[a] | arange(a, step=b)
x[a] | arange(end=a, step=b)
x[a] | arange(start=a, end=b, step=c)
x[a] | arange(a, b, c, d)
x[a] | arange(a, dtype=x.dtype)
x[a, b] | zeros(x.size(1), x.numel(), x.dim(), x.ndim, len(x), *x.shape)
""".strip().split("\n"),
]  # fmt: skip


def program(call, dtypes=None):
    inputs, expression = call.split(" | ", 1)
    found = re.findall(r"(\w)(?::(\w+))?\[(.*?)\]", inputs)
    chosen = iter(dtypes or ())
    tensors = {name: (dtype or next(chosen, "float32"), sizes) for name, dtype, sizes in found}
    dims = sorted(set(re.findall(r"(?<![\w\"])[a-e](?![\w\"])", call)))
    return Program(dims, tensors, [f"out = {expression}"])


def points(dims, rng, count):
    everything = list(itertools.product(range(5), repeat=len(dims)))
    diagonal = [(size,) * len(dims) for size in range(5)]
    return [
        dict(zip(dims, point, strict=True))
        for point in diagonal + rng.sample(everything, min(count, len(everything)))
    ]


@pytest.mark.parametrize("call", CALLS)
def test_rule_agrees_with_torch_at_every_size(call):
    torch.manual_seed(0)
    subject, tally = program(call), Tally()
    for sizes in points(subject.dims, random.Random(call), 300 * SWEEP):
        subject.compare(sizes, tally)
    assert tally.works + tally.fails > 0


@pytest.mark.parametrize("call", CALLS)
def test_rule_agrees_with_torch_on_every_dtype(call):
    rng, tally = random.Random(call), Tally()
    count = len(re.findall(r"\w\[", call.split(" | ")[0]))
    mixed = [[rng.choice(DTYPES) for _ in range(count)] for _ in range(8 * SWEEP * (count > 1))]
    for dtypes in [[dtype] * count for dtype in DTYPES] + mixed:
        subject = program(call, dtypes)
        # torch skips its dtype checks for some empty tensors; the rules report such a dtype all the same.
        for sizes in points(subject.dims, rng, 6 * SWEEP):
            if all(sizes.values()):
                subject.compare(sizes, tally)
    assert tally.works + tally.fails > 0


STEPS = [
    "x.transpose(0, -1)",
    "x.transpose(1, 2)",
    "x.movedim(1, -1)",
    "x.movedim(-1, 1)",
    "x.contiguous()",
    "x.unsqueeze(1)",
    "x.squeeze(1)",
    "x[:, :d]",
    "x[..., ::2]",
    "x[:, 0]",
    "x[None].expand(d, *x.shape)",
    "x.flatten(1, 2)",
    "x.reshape(-1, *x.shape[2:])",
    "x.reshape(x.shape[0], d, -1, 1)",
    "x.view(x.shape[0], -1)",
    "x.view(-1, x.shape[-1])",
    "x.view(d, -1, *x.shape[-1:])",
    "x * 2",
    "x + ones(x.shape[-1])",
    "ones(x.shape) + x",
    "x + x.mean(0)",
    "x.clone()",
    "x.double().float()",
    "gelu(x)",
    "softmax(x, -1)",
    "layer_norm(x, x.shape[-1:])",
    "x.cumsum(0)",
    "x.sum(-1, keepdim=True)",
    "x.masked_fill(x > 0, 0)",
    "cat([x, x], 1)",
    "cat([x[..., ::2], x[..., 1::2]], -1)",
    "x + ones(d, 1, 1)",
    "x.transpose(0, 1) + ones(d)",
    "stack([x, x], 1)",
    "pad(x, (1, 1))",
    "roll(x, 1, 1)",
    "x.repeat(*[1] * x.ndim)",
    "x @ ones(x.shape[-1], 2)",
    "linear(x, ones(2, x.shape[-1]), ones(2))",
    "conv2d(x, ones(2, x.shape[1], 1, 1), padding=1)",
    "max_pool2d(x, 1)",
    "interpolate(x, scale_factor=2)",
    "batch_norm(x, ones(x.shape[1]), ones(x.shape[1]))",
    "group_norm(x, 1)",
    "pixel_shuffle(x, 1)",
    "x.index_select(1, arange(1))",
    "x[arange(1)]",
    "x.unfold(-1, 1, 1)",
    "x.repeat_interleave(2, 1)",
    "x.chunk(2, 1)[0]",
    "zeros_like(x)",
]


@pytest.mark.parametrize("seed", range(10 * SWEEP))
def test_strides_agree_with_torch_through_chains_of_ops(seed):
    rng, tally = random.Random(seed), Tally()
    for _ in range(40):
        lines = [f"x = {step}" for step in rng.choices(STEPS, k=rng.randint(2, 5))]
        subject = Program(
            "abcd",
            {"x": ("float32", rng.choice(["a, b, c, 2", "2, a, b, c", "a, b, c"]))},
            [*lines, "out = x"],
        )
        for _ in range(20):
            subject.compare({name: rng.choice([1, 1, 2, 3]) for name in "abcd"}, tally)
    assert tally.works > 100
