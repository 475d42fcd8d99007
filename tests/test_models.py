"""Small models, traced and held against eager runs at every declared size."""

import contextlib
import functools
import itertools
import math
import random
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from eager_oracle import disagreements, every_point, value
from torch import nn
from torch.export import Dim
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.checkpoint import checkpoint

import shapesmt

B, N = Dim("b", min=1, max=3), Dim("n", min=1, max=8)
CASES = {}


class Model(nn.Module):
    """Runs `body(self, *inputs)`, with these modules and buffers."""

    def __init__(self, body, **parts):
        super().__init__()
        self.body = body
        for name, part in parts.items():
            if type(part) is torch.Tensor:
                self.register_buffer(name, part)
            else:
                setattr(self, name, part)

    def forward(self, *inputs):
        return self.body(self, *inputs)


def traced(model, inputs=None, shapes=None, **options):
    """By default the one input is float32[b, n, 4]."""
    inputs, shapes = inputs or (torch.randn(2, 5, 4),), shapes or ({0: B, 1: N},)
    return shapesmt.from_torch(model, inputs, dynamic_shapes=(shapes,), **options)


def case(expected, inputs=None, shapes=None, training=False, **parts):
    """`expected` is "proved", "refuted", or a part of the reason for `unknown`."""

    def register(body):
        CASES[body.__name__] = expected, Model(body, **parts).train(training), inputs, shapes
        return body

    return register


def needs_six(x):
    """Fails unless n is 6."""
    return x @ torch.ones(4, 4) + torch.ones(6, 4).view(x.shape[1], 4)


# Sizes and branches


@case("refuted")
def squeeze_at_size_one(m, x):
    return x.mean(2).squeeze().transpose(0, 1)


@case("refuted", table=nn.Embedding(6, 4))
def position_table(m, x):
    return x + m.table(torch.arange(x.size(1)))


@case("refuted", table=torch.zeros(5, 4))
def sliced_table(m, x):
    return x + m.table[: x.shape[1]]


@case("refuted", cell=nn.GRUCell(4, 4), scale=torch.ones(6))
def loop_over_a_size(m, x):
    states = [torch.zeros(len(x), 4)]
    for t in range(x.shape[1]):
        states.append(m.cell(x[:, t], states[-1]) * m.scale[t])
    return torch.stack(states)


@case("proved")
def loops_of_other_kinds(m, x):
    rows, n = [row.sum(0) for row in x], x.shape[1]
    while n > 1:
        n //= 2
        rows.append(x[0, n])
    steps = range(0, x.shape[1], 3)
    assert isinstance(steps, range) and steps
    return torch.stack(rows + [x[0, i] for i in reversed(steps)])


@case("refuted")
def builtins_on_sizes(m, x):
    side = int(math.sqrt(x.shape[1]))
    return x.view(-1, side, side, 4)[:, : min(side, 2), : max(1, round(side * 0.7))]


@case("refuted")
def tensors_as_sizes(m, x):
    pairs = torch.div(x.size(1), 2, rounding_mode="trunc")
    assert len(range(pairs)) == pairs
    return x.view(x.size(0), pairs, 2, 4)[:, : pairs - 1], torch.zeros(pairs, 2), x.narrow(1, 0, pairs)


@case("refuted")
def numpy_on_sizes(m, x):
    side = int(np.sqrt(x.shape[1]))
    return (
        x.view(-1, int(np.prod(x.shape[1:]))),
        x.view(len(x), side, side, 4),
        x[:, : int(np.ceil(side / 2))],
    )


@case("proved")
def numpy_arrays_of_sizes(m, x):
    return x + torch.from_numpy(np.arange(x.shape[1]).astype(int))[:, None]


@case("refuted", inputs=(torch.randn(2, 5, 4), 2, 2), shapes=({1: N}, Dim.DYNAMIC(min=1, max=9), None))
def dynamic_integer(m, x, k, fixed):
    return x.topk(k, dim=1).values.repeat(fixed, 1, 1)


@case("refuted", shapes=({0: Dim.AUTO, 1: Dim.DYNAMIC(max=9)},))
def hints(m, x):
    return x.unflatten(1, (-1, 3))


@case("proved", inputs=(torch.randn(2, 6, 4), torch.randn(4)), shapes=({1: 2 * N}, {0: N + 1}))
def derived_dims(m, x, y):
    return x[:, ::2] + y[1:, None]


@case("refuted", inputs=(torch.ones(3),) * 2, shapes=({0: B}, {0: N}))
def one_example_for_two_inputs(m, x, y):
    return x + y


# Loops that are too long for a path for each length

LONG = ({1: Dim("n", min=1, max=30)},)


@case("refuted", shapes=LONG, cell=nn.LSTMCell(4, 4), scale=torch.ones(27))
def recurrence(m, x):
    state, outputs, doubled = None, [], []
    for t in range(x.shape[1]):
        step = x[:, t] * m.scale[t]
        state = m.cell(step, state)
        outputs.append(state[0])
        doubled.append(torch.cat(state, 0) + (doubled[-1] if t > 0 else 0))
    outputs = torch.stack(outputs, dim=1)
    return outputs + x, torch.cat(doubled)


@case("refuted", shapes=LONG, table=torch.ones(12))
def failure_in_the_middle_turns(m, x):
    y = torch.zeros_like(x)
    for t in range(1, x.shape[1], 2):
        y[:, t] += m.table[min(t, x.shape[1] - t)]
    return y


@case("refuted", shapes=LONG, table=torch.ones(27))
def comprehensions(m, x):
    rows = torch.stack([x[:, t] * m.table[t] for t in range(x.shape[1])], dim=1)
    return rows + x, torch.cat([x[0, :t] for t in range(x.shape[1])])


@case("proved", shapes=LONG)
def comprehension_of_constants(m, x):
    return x + torch.stack([torch.ones(4) for _ in range(x.shape[1])])


def fails_in_one_turn(body):
    """Each of these hides a count from a proof by induction."""
    return case("refuted", shapes=LONG, table=torch.ones(9), seen={})(body)


@fails_in_one_turn
def counter_in_a_variable(m, x):
    k = 0
    for _ in range(x.shape[1]):
        x, k = x * m.table[k], k + 1
    return x


@fails_in_one_turn
def counter_in_a_table(m, x):
    for _ in range(x.shape[1]):
        m.seen["k"] = m.seen.get("k", 0) + 1
        x = x * m.table[m.seen["k"]]
    return x


@fails_in_one_turn
def counter_in_a_closure(m, x):
    count = itertools.count()
    for _ in range(x.shape[1]):
        x = x * m.table[(lambda: next(count))()]
    return x


@fails_in_one_turn
def counter_in_a_tensor(m, x):
    k = torch.zeros((), dtype=torch.long)
    for _ in range(x.shape[1]):
        x = x * m.table[k.add_(1)]
    return x


@fails_in_one_turn
def growing_tensor(m, x):
    y = x[0, 0, :0]
    for t in range(x.shape[1]):
        y = torch.cat([y, x[0, t, :1]])
    return y + m.table[: len(y)]


@fails_in_one_turn
def length_of_the_list(m, x):
    rows = []
    for t in range(x.shape[1]):
        rows.append(x[:, t])
    return m.table[len(rows)]


@fails_in_one_turn
def check_of_the_index(m, x):
    for t in range(x.shape[1]):
        torch._check(t != 7)
    return x


@fails_in_one_turn
def branch_on_the_index(m, x):
    for t in range(x.shape[1]):
        if t == 7:
            raise ValueError
    return x


# Layers


@case("refuted", lstm=nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True))
def rnn_with_a_fixed_state(m, x):
    return m.lstm(x, (torch.zeros(4, 2, 3), torch.zeros(4, 2, 3)))


@case("proved", gru=nn.GRU(4, 3, batch_first=True))
def packed_rnn(m, x):
    lengths = torch.full((x.shape[0],), x.shape[1])
    packed, state = m.gru(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
    return pad_packed_sequence(packed, batch_first=True)[0] + x[..., :3], state


@case(
    "proved", inputs=(torch.randn(2, 5, 4), torch.tensor([3, 5])), shapes=({0: B}, {0: B}), lstm=nn.LSTM(4, 3)
)
def packed_by_lengths(m, x, lengths):
    packed = m.lstm(pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False))[0]
    return pad_packed_sequence(packed, batch_first=True, total_length=5)[0] + x[..., :3]


@case("proved", net=nn.Transformer(4, 2, 1, 1, 8, batch_first=True))
def transformer(m, x):
    mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1])
    return m.net(x, x, tgt_mask=mask, src_key_padding_mask=torch.zeros(x.shape[:2], dtype=torch.bool))


@case("refuted", attention=nn.MultiheadAttention(4, 2, batch_first=True))
def attention_with_a_fixed_mask(m, x):
    return m.attention(x, x, x, attn_mask=torch.zeros(5, 5))


@case("refuted", training=True, net=nn.Sequential(nn.BatchNorm1d(4, momentum=None), nn.Dropout()))
def training_mode(m, x):
    return m.net(x.transpose(1, 2))


@case("proved", layer=nn.Linear(4, 4))
def module_is_cast_in_forward(m, x):
    return m.layer.to(x.dtype)(x)


@case("lazy", layer=nn.LazyLinear(3))
def lazy_module(m, x):
    return m.layer(x)


@case("proved", table=nn.Embedding(4, 1))
def logarithmic_buckets(m, x):
    positions = torch.arange(x.shape[1])
    distance = (positions - positions[:, None]).abs()
    far = 2 + (torch.log(distance.float() / 2) / math.log(3) * 8).to(torch.long)
    return m.table(torch.where(distance < 2, distance, far.clamp(max=3)))


@case("proved", inputs=(torch.randn(2, 5, 4), torch.ones(2, 5, dtype=torch.long)), shapes=({1: N}, {1: N}))
def sign_of_a_float_mask(m, x, mask):
    bias = torch.where(nn.functional.pad(mask, (0, 1)) > 0, torch.tensor(0.0), -1e9)[:, :-1]
    bias[mask == 2] = 1e9
    return needs_six(x) if (bias > 0).any() else x + bias[..., None]


@case("only bounds are known")
def sign_of_a_changed_mask(m, x):
    bias = torch.where(x > 0, 0.0, -1.0)
    bias.view(-1).add_(2)
    return needs_six(x) if (bias > 0).any() else x


@dataclass
class Cache:
    keys: torch.Tensor


torch.export.register_dataclass(Cache)


@case(
    "refuted",
    inputs=(torch.randn(2, 5, 4), Cache(torch.randn(2, 3, 4))),
    shapes=({1: N}, [{1: Dim("past", min=1, max=6)}]),
    table=nn.Embedding(10, 4),
)
def cache_object(m, x, cache):
    past = cache.keys.shape[1]
    cache.keys = torch.cat([cache.keys, x + m.table(torch.arange(past, past + x.shape[1]))], 1)
    return cache


# Data


@case("proved")
def boolean_mask(m, x):
    kept = x[x[..., 0] > 0]
    return kept + x[x[..., 0] > 0]


@case("proved")
def mask_that_is_tested_first(m, x):
    mask = x > 0
    return x[mask].max() if mask.flatten().any() and not mask.all() else x.max()


@case("refuted")
def mask_that_may_be_empty(m, x):
    return x[x > -9].max()


@case("proved")
def checked_item(m, x):
    count = (x[0, :, 0] > -9).sum().item()
    torch._check(count >= 1)
    return x[:, count - 1]


@case("refuted")
def checked_size(m, x):
    torch._check(x.shape[1] % 2 == 0, lambda: f"odd length {x.shape[1]}")
    return x


@case("refuted", table=nn.Embedding(6, 4))
def failure_after_a_branch_on_data(m, x):
    y = x.exp() if x.abs().max().item() > 100 else x
    return y + m.table(torch.arange(x.shape[1]))


@case("proved", experts=nn.ModuleList(nn.Linear(4, 4) for _ in range(4)))
def mixture_of_experts(m, x):
    tokens = x.flatten(0, 1)
    result, choice = torch.zeros_like(tokens), tokens.argmax(1)
    for i, expert in enumerate(m.experts):
        if (chosen := choice == i).any():
            result[chosen] += expert(tokens[chosen])
    return result.view_as(x)


@case("too many ways")
def loop_over_data(m, x):
    while (x > 1).any():
        x = x / 2
    return x


@case("refuted")
def cond_on_a_size(m, x):
    return torch.cond(x.shape[1] > 4, needs_six, lambda x: x + 1, (x,))


# Code that is wrapped or compiled


@torch.library.custom_op("test_models::pairs", mutates_args=())
def pairs(x: torch.Tensor) -> torch.Tensor:
    return x.reshape(x.shape[0], x.shape[1] // 2, 8).clone()


@torch.library.custom_op("test_models::in_numpy", mutates_args=())
def in_numpy(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.numpy()[:, 1:].copy())


pairs.register_fake(lambda x: x.new_empty(x.shape[0], x.shape[1] // 2, 8))
in_numpy.register_fake(lambda x: x.new_empty(x.shape[0], x.shape[1] - 1, 4))


@case("refuted")
def fake_kernel_omits_a_requirement(m, x):
    return pairs(x)


@case("refuted")
def only_the_fake_kernel_can_be_followed(m, x):
    return in_numpy(x)[:, 1]


class Halved(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.view(len(x), x.shape[1] // 2, 8) * 2


@case("refuted")
def autograd_function(m, x):
    return Halved.apply(x)


@case("refuted")
def checkpointed(m, x):
    return checkpoint(needs_six, checkpoint(torch.relu, x + 1, use_reentrant=True), use_reentrant=False)


@torch.jit.script
def scripted_third(x: torch.Tensor) -> torch.Tensor:
    return x[:, 2]


class Third(nn.Module):
    def forward(self, x):
        return x[:, 2]


@case("refuted")
def scripted_function(m, x):
    return scripted_third(x)


@case("TorchScript", part=torch.jit.script(Third()))
def scripted_module(m, x):
    return m.part(x)


@case("vmap")
def vmapped(m, x):
    return torch.vmap(lambda row: row[2])(x)


@case("autocast")
def autocast(m, x):
    with torch.autocast("cpu"):
        return x @ x.mT


# Ways to tell a stand-in from the real thing


@case("refuted")
def type_of_a_size(m, x):
    n = int(x.shape[1])
    return needs_six(x) if type(n) is int and int is int and type(x) is torch.Tensor else x


@case("refuted")
def size_is_not_symbolic(m, x):
    return x if isinstance(x.shape[1], torch.SymInt) else needs_six(x)


@case("refuted", heads=nn.ModuleDict({"2": nn.Identity(), "4": nn.Identity()}))
def size_as_a_key(m, x):
    return m.heads[f"{x.shape[1]}"](x)


@case("refuted")
def size_as_text(m, x):
    return needs_six(x) if str(x.shape[1]) in ("3", "6") else x


@case("refuted", layer=nn.Linear(4, 4))
def tensor_attributes(m, x):
    y = m.layer(x)
    is_plain = m.layer.weight.requires_grad and not (y.requires_grad or y.is_meta or y.is_cuda)
    return needs_six(x) if is_plain and y.requires_grad_().requires_grad else x


@case("requires grad", layer=nn.Linear(4, 4))
def grad_is_enabled(m, x):
    with torch.enable_grad():
        return needs_six(x) if m.layer(x).requires_grad else x


@case("refuted")
def identity_of_tensors(m, x):
    return needs_six(x) if x.float() is x and x.contiguous() is x and x.relu_() is x and x + 0 is not x else x


@case("refuted")
def identity_of_a_bool(m, x):
    return needs_six(x) if (x > -9).any().item() is True else x


@case("refuted")
def write_through_numpy(m, x):
    array = np.zeros(1, dtype=np.int64)
    index = torch.from_numpy(array)
    first = x[:, index]
    array[0] = 3
    return first + x[:, index]


@case("inference mode")
def write_after_inference_mode(m, x):
    with torch.inference_mode():
        y = x + 1
    return y.add_(1)


@case("refuted")
def older_spellings(m, x):
    with torch.profiler.record_function("step"):
        noise = torch.distributions.Normal(x.new(x.shape[1], 4).zero_(), 1.0).sample()
    return (x + noise)[:, torch.arange(x.shape[1]).tolist()[2]]


@case("random numbers")
def python_random(m, x):
    return x if random.random() < 2 else needs_six(x)


@case("proved")
def failure_is_caught(m, x):
    try:
        return x.view(len(x), x.shape[1] // 2, 8)
    except RuntimeError:
        return x


@case("refuted")
def handler_fails_too(m, x):
    with contextlib.suppress(Exception):
        return x[:, 4]
    return x[:, 1]


@case("inside a `try`")
def failure_may_be_caught(m, x):
    try:
        return x[:, 4]
    except RuntimeError:
        return x


@case("reads this tensor's memory")
def everything_is_swallowed(m, x):
    try:
        x.numpy()
    except BaseException:
        return x
    return needs_six(x)


@case("cannot be followed")
def error_of_a_stand_in_is_swallowed(m, x):
    try:
        int.__add__(x.shape[1], 1)
    except TypeError:
        return x
    return needs_six(x)


# State


@functools.cache
def causal_mask(n):
    return torch.ones(n, n).tril()


@functools.cache
def noise():
    return torch.randn(4)


MASKS = {}


@case("proved")
def function_caches(m, x):
    return causal_mask(x.shape[1]) @ x + noise()


@case("refuted")
def global_cache(m, x):
    if x.shape[1] not in MASKS:
        MASKS[x.shape[1]] = torch.ones(x.shape[1], 3)
    return x.mT @ MASKS[x.shape[1]][:7]


@case("refuted", offset=torch.tensor([2]), table=nn.Embedding(8, 4))
def buffer_is_read_after_a_write(m, x):
    m.offset.fill_(3)
    return m.table(torch.arange(x.shape[1]) + m.offset)


@case("may be out of range", offset=torch.tensor([0]), table=nn.Embedding(8, 4))
def view_is_read_after_a_write(m, x):
    view = m.offset[0]
    m.offset.fill_(3)
    return m.table(torch.arange(x.shape[1]) + view)


@pytest.mark.parametrize("name", CASES)
def test_against_eager(name):
    expected, model, inputs, shapes = CASES[name]
    spec = traced(model, inputs, shapes)
    report = spec.check()
    if expected in ("proved", "refuted"):
        assert (report.verdict, report.valid is not None) == (expected, True), str(report)
    else:
        assert report.verdict == "unknown", str(report)
        remark = report.result.undecided[0]
        assert expected in remark.text
        assert remark.origin.file.endswith("test_models.py")
    assert not list(disagreements(spec, report, every_point(spec)))


def test_compiled_parts_and_control_flow():
    """Eager torch compiles these, which is too slow to do at each size."""

    def valid(body, **parts):
        return traced(Model(body, **parts)).check().valid

    def counted(m, x):
        start = torch.tensor(0), x[:, 0].clone()
        return torch.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y + x[:, i]), start)

    assert valid(lambda m, x: m.part(x), part=torch.compile(Third(), backend="eager")) == "n >= 3"
    assert valid(lambda m, x: torch.cond(x.sum() > 0, needs_six, torch.sin, (x,))) == "n == 6"
    assert valid(lambda m, x: torch.cond(x.sum() > 0, torch.sum, torch.sin, (x,))) is None
    assert valid(counted) == "n >= 3"
    assert valid(lambda m, x: torch.while_loop(lambda y: y.max() > 1, lambda y: (y / 2,), (x,))) == "True"
    assert valid(lambda m, x: torch.while_loop(lambda y: y.max() > 1, lambda y: (y[1:] / 2,), (x,))) is None


def test_a_plain_loop_is_followed_for_every_length():
    def scan(m, x):
        state, states = x[:, 0], []
        for t in range(x.shape[1]):
            state = state + x[:, t]
            states.append(state)
        return torch.stack(states, 1) + torch.stack([x[:, t] for t in range(x.shape[1])], 1)

    spec = traced(Model(scan), shapes=({1: Dim("n")},), timeout=10)
    assert spec.check().verdict == "proved"
    assert value(spec.shapes()["output_0"]["shape"][1], {"n": 5000}) == 5000


def test_a_meta_model_stands_for_the_real_one():
    with torch.device("meta"):
        model, example = Model(position_table, table=nn.Embedding(6, 4)), torch.randn(2, 5, 4)
    assert traced(model, (example,)).check().valid == "n <= 6"


def test_a_finding_names_the_line_and_the_module():
    model = Model(lambda m, x: m.inner(x), inner=nn.Sequential(nn.Identity(), Third()))
    (finding,) = traced(model).check().result.findings
    assert (finding.module, finding.origin.source.strip()) == ("inner.1", "return x[:, 2]")


def test_a_trusted_fake_kernel_is_named():
    assert "test_models::in_numpy" in str(traced(Model(lambda m, x: in_numpy(x))).check())


CALLS = 0


def test_everything_is_left_as_it_was():
    def meddle(m, x):
        global CALLS
        CALLS += 1
        Third.last = m.last = x
        m.history.append(x.shape[1])
        m.steps += 1
        m.steps[0] = 7
        m.array[0] = 1
        m.mean.data = x.mean((0, 1))
        m.norm.weight.requires_grad = False
        nn.init.zeros_(m.norm.weight)
        m.norm(torch.ones(2, 4))
        x.add_(torch.randn(4))
        return m.norm(x[:, : int(x.shape[1] / 2) + 1].flatten(0, 1)) if type(x.shape[0]) is int else x

    parts = {"steps": torch.zeros(1, dtype=torch.long), "mean": torch.zeros(4), "array": np.zeros(2)}
    model, example = Model(meddle, history=[], norm=nn.BatchNorm1d(4), **parts), torch.zeros(2, 5, 4)
    state, names = {k: v.clone() for k, v in model.state_dict().items()}, dict(globals())
    surroundings = (
        torch.cond,
        torch.compile,
        sys.gettrace(),
        torch.get_rng_state().tolist(),
        random.getstate(),
    )
    assert traced(model, (example,)).check().counterexample == {"b": 1, "n": 1}
    assert all(torch.equal(state[name], now) for name, now in model.state_dict().items())
    assert model.norm.weight.requires_grad and torch.is_grad_enabled()
    assert not (model.history or model.array.any() or example.any())
    assert not hasattr(model, "last") and not hasattr(Third, "last")
    assert globals() == names
    assert surroundings == (
        torch.cond,
        torch.compile,
        sys.gettrace(),
        torch.get_rng_state().tolist(),
        random.getstate(),
    )


def test_a_view_of_a_sliced_example_is_not_proved():
    class Flatten(torch.nn.Module):
        def forward(self, x):
            return x.view(-1)

    sliced, shapes = torch.randn(4, 8)[:, :3], ({0: torch.export.Dim("b", min=2, max=9)},)
    with pytest.raises(RuntimeError):
        Flatten()(sliced)
    verdicts = [
        shapesmt.from_torch(Flatten(), (x,), dynamic_shapes=shapes).check().verdict
        for x in (sliced, sliced.clone())
    ]
    assert verdicts == ["unknown", "proved"]
