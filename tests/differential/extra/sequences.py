"""Attention, recurrent layers, losses and quantization."""

from itertools import product

import torch

from ..entries import samples_of, torch_function
from ..samples import call, t

aten = torch.ops.aten
GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def ints(*shape):
    return t(*shape, dtype=torch.int64)


@samples_of("scaled_dot_product_attention")
def heads():
    queries = [
        t(2, 5, 4, 3).transpose(1, 2),
        t(2, 5, 3, 4, 3).permute(2, 0, 3, 1, 4)[0],
        t(5, 2, 4, 3).permute(1, 2, 0, 3),
        t(1, 5, 4, 3).transpose(1, 2).expand(2, -1, -1, -1),
    ]
    for q, k in product(queries, [t(2, 4, 6, 3), t(2, 6, 4, 3).transpose(1, 2)]):
        yield call(q, k, k)
        yield call(q, k, k, None, 0.1, True)
        yield call(q, k[:, :2], k[:, :2], enable_gqa=True)
        for mask in (t(5, 6), t(4, 5, 6), t(2, 1, 1, 6, dtype=torch.bool)):
            yield call(q, k, k, mask)


@samples_of("multi_head_attention_forward")
def modules():
    for batch, weights, bias in product([(), (2,)], [True, False], [None, t(1, 1, 6)]):
        inputs = t(5, *batch, 6), t(4, *batch, 6), t(4, *batch, 6)
        args = (*inputs, 6, 3, t(18, 6), t(18), bias, bias, bias is not None, 0.1, t(6, 6), t(6))
        yield call(*args, need_weights=weights)
        statics = {name: t(6 if batch else 3, 7, 2) for name in ("static_k", "static_v")}
        yield call(*args, need_weights=weights, **statics)
        yield call(*args, need_weights=weights, attn_mask=t(5, 4), is_causal=True)
        padding = t(*batch, 4, dtype=torch.bool)
        yield call(*args, False, padding, weights, t(6 if batch else 3, 5, 4), average_attn_weights=False)


def _weights(kind, biases=True, layers=1, directions=1, projected=0):
    rows, outputs = GATES[kind] * 4, projected or 4
    for layer, _ in product(range(layers), range(directions)):
        yield from (t(rows, directions * outputs if layer else 6), t(rows, outputs))
        yield from [t(rows), t(rows)] * biases + [t(outputs, 4)] * bool(projected)


def _stacks(kind):
    """The arguments from `hx` to `bidirectional`, for a batch of 3."""
    for biases, layers, directions in product([True, False], [1, 2], [1, 2]):
        for projected in (0, 2) if kind == "lstm" else (0,):
            h, c = t(layers * directions, 3, projected or 4), t(layers * directions, 3, 4)
            params = list(_weights(kind, biases, layers, directions, projected))
            yield [h, c] if kind == "lstm" else h, params, biases, layers, 0.5, biases, directions == 2


def _fitted(batch_sizes, rows, batch):
    """Valid batch_sizes of the same type, if there are any: the rules take the caller's data to be valid."""
    if not isinstance(batch_sizes, torch.Tensor) or batch_sizes.ndim != 1 or not len(batch_sizes):
        return batch_sizes
    sizes, spare = [batch], rows - batch - len(batch_sizes) + 1
    for _ in batch_sizes[1:]:
        sizes.append(1 + min(spare, batch - 1))
        spare -= sizes[-1] - 1
    return torch.tensor(sizes).to(batch_sizes.dtype)


def _register_recurrent(kind):
    @samples_of(kind, f"aten.{kind}")
    def padded():
        for args in _stacks(kind):
            yield call(t(5, 3, 6), *args, False)
            yield call(t(3, 5, 6), *args, True).map_tensors(torch.Tensor.double)

    def run_packed(data, batch_sizes, hx, *args):
        state = hx[0] if kind == "lstm" else hx
        return torch_function(kind)(data, _fitted(batch_sizes, len(data), state.shape[1]), hx, *args)

    @samples_of(kind, oracle=run_packed)
    def packed():
        for args in _stacks(kind):
            yield call(t(11, 6), torch.tensor([3, 3, 2, 2, 1]), *args)

    @samples_of(f"{kind}_cell aten.{kind}_cell")
    def cell():
        for count in (2, 3, 4):
            yield call(
                t(3, 6), [t(3, 4), t(3, 4)] if kind == "lstm" else t(3, 4), *list(_weights(kind))[:count]
            )


for _kind in GATES:
    _register_recurrent(_kind)


def _pack(input, lengths, batch_first):
    """The caller's own lengths are taken to be at most the input's."""
    is_long = lengths.dtype == torch.int64 and input.ndim >= 2
    lengths = lengths.clamp(max=input.shape[batch_first]) if is_long else lengths
    return aten._pack_padded_sequence(input, lengths, batch_first)


@samples_of("aten._pack_padded_sequence", oracle=_pack)
def padded():
    for lengths in ([5, 3, 1], [4, 4, 4], [2, 1, 1]):
        yield call(t(5, 3, 2), torch.tensor(lengths), False)
        yield call(t(3, 5), torch.tensor(lengths), True)


def _unpack(data, batch_sizes, *args):
    batch = -(-len(data) // max(batch_sizes.numel(), 1))
    return aten._pad_packed_sequence(data, _fitted(batch_sizes, len(data), batch), *args)


@samples_of("aten._pad_packed_sequence", oracle=_unpack)
def packed():
    for batch_first, total_length in product([False, True], [0, 4, 7]):
        yield call(t(9, 2), torch.tensor([3, 3, 2, 1]), batch_first, 0.0, total_length)
        yield call(t(9), torch.tensor([3, 3, 2, 1]), batch_first, -1, total_length)


@samples_of("nn.utils.rnn.pad_sequence aten.pad_sequence")
@samples_of("pad_sequence", oracle=torch.nn.utils.rnn.pad_sequence)
def ragged():
    yield call([t(2, 4), t(5, 4), t(3, 4)])
    yield call([ints(2), ints(5)], True, -1.0, "left")
    yield call([t(2, 3, 4)], batch_first=True)


@samples_of("aten.nll_loss_forward aten.cross_entropy_loss")
def classes():
    for reduction, weight in product(range(3), [None, t(4)]):
        yield call(t(3, 4), ints(3), weight, reduction, -100)
        yield call(t(4), ints(), weight, reduction, 7)
        yield call(t(3, 4, 2), ints(3, 2), weight, reduction, 4)
        yield call(t(3, 4), t(3, 4), weight, reduction, -1)


@samples_of("ctc_loss")
def listed_lengths():
    yield call(t(6, 2, 4), ints(5), (6, 5), (3, 2), reduction="none")
    yield call(t(6, 2, 4), ints(2, 3), [6, 5], [3, 2], 3)
    yield call(t(6, 4), ints(3), (6,), (3,), reduction="none")


@samples_of("triplet_margin_with_distance_loss")
def default_distance():
    for swap, reduction in product([False, True], ["none", "mean", "sum"]):
        yield call(t(3, 4), t(3, 4), t(3, 4), swap=swap, reduction=reduction)


@samples_of("mse_loss l1_loss huber_loss")
def weighted():
    for reduction in ("none", "mean", "sum"):
        yield call(t(3, 4), t(3, 4), reduction=reduction, weight=t(3, 4))


@samples_of("quantize_per_tensor aten.quantize_per_tensor")
def floats():
    for dtype, x in product([torch.quint8, torch.qint8, torch.qint32], [t(3), t(2, 3, 4), t(2, 3, 4, 5)]):
        yield call(x, 0.1, 127, dtype)
        yield call(x, t(), ints(), dtype)


def _quantized():
    tensors = [t(), t(0, 3), t(3), t(2, 3), t(4, 2, 3).transpose(0, 1), t(2, 3, 2, 3), t(2, 1)]
    for x, dtype in product(tensors, [torch.quint8, torch.qint8, torch.qint32]):
        yield torch.quantize_per_tensor(x, 0.1, 3, dtype)


@samples_of("dequantize aten.dequantize")
def quantized():
    for x in [*_quantized(), t(2, 3), ints(2)]:
        yield call(x)
        yield call(x.transpose(0, -1))


@samples_of("quantized.add quantized.add_relu")
def sums():
    for a in _quantized():
        yield call(a, 2.0)
        yield from (call(a, b, 0.2, 1) for b in _quantized())
