"""Padded and packed sequences."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from shapesmt.rules.arguments import needs_rank, needs_shape, storable
from shapesmt.rules.broadcasting import broadcast_into
from shapesmt.rules.families.views import transpose
from shapesmt.rules.indices import BatchSizes, check_range, expect_range
from shapesmt.rules.layouts import result_of
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.builder import running
from shapesmt.spec.devices import CPU
from shapesmt.spec.tensor import TensorType, Values
from shapesmt.spec.tracing import between, may_fail_if, require, unknown, unknown_if
from shapesmt.terms import Int, ceildiv, either, maximum, negate, same, select


def _needs_counts(x: TensorType, name: str) -> None:
    needs_rank(x, 1, name=name)
    require((x.dtype, x.device) == ("int64", CPU), "{op} needs {} to be int64 on the CPU", name)


def packed_batch(data: TensorType, batch_sizes: TensorType, expected: Int | None = None) -> Int:
    """The number of sequences in packed data. The caller's own batch_sizes start with what is `expected`."""
    _needs_counts(batch_sizes, "batch_sizes")
    require(data.ndim > 0, "{op} cannot take a 0-dim tensor")
    rows, steps, values = data.shape[0], batch_sizes.shape[0], batch_sizes.values
    require(steps != 0, "{op} cannot take empty batch_sizes")
    unfit = "the batch_sizes of {op} may not add up to the rows of the data"
    if isinstance(values, BatchSizes) and values.rows is not None and values.high is not None:
        unknown_if(rows != values.rows, unfit)
        return values.high
    if values is not None or same(steps, 0):
        unknown("the batch_sizes of {op} are computed, and may not fit the data")
    if expected is None:
        unknown_if(rows < steps, unfit)
        return between(
            ceildiv(rows, steps), maximum(rows - steps + 1, ceildiv(rows, steps)), (batch_sizes, rows)
        )
    unknown_if(either(rows < steps, rows < expected + steps - 1, rows > expected * steps), unfit)
    return expected


def _on(device: str, x: TensorType, has_grad: bool = False) -> TensorType:
    return replace(x, device=device, requires_grad=has_grad)


@rule("aten._pack_padded_sequence", places=True, reads_provenance=True)
def pack_padded_sequence(
    input: TensorType, lengths: TensorType, batch_first: bool
) -> tuple[TensorType, TensorType]:
    require(input.ndim >= 2, "{op} needs at least 2 axes, got {}", input.shape)
    require(input.numel() != 0, "{op} cannot take an empty tensor, got {}", input.shape)
    steps, batch = input.shape[int(batch_first)], input.shape[1 - batch_first]
    _needs_counts(lengths, "lengths")
    needs_shape(lengths, (batch,), "lengths")
    shortest, most = _range_of_lengths(lengths, steps, batch)
    longest = between(shortest, most, (lengths, "longest", most), is_loose=lengths.values is not None)
    least = longest + (batch - 1) * shortest
    rows = between(least, longest * batch, (lengths, "sum", most), is_loose=lengths.values is not None)
    counts = BatchSizes(1, batch, attained=False)
    counts.rows = rows
    data = result_of([input], (rows, *input.shape[2:]), input.dtype)
    return _on(input.device, data, input.requires_grad), TensorType((longest,), "int64", values=counts)


def _range_of_lengths(lengths: TensorType, steps: Int, batch: Int) -> tuple[Int, Int]:
    if lengths.values is None:
        expect_range(lengths, steps, steps)  # equal lengths are sorted too
        return 1, steps
    low, high, _ = lengths.values
    too_long = "the lengths of {op} are computed, and may exceed the input's, which torch does not check"
    if high is None:
        unknown(too_long)
    unknown_if(high > steps, too_long)
    check_range(lengths, 1, steps, "lengths")
    is_sorted = either(
        batch == 1, low is not None and low == high, lengths in running.get().provenance.descending
    )
    may_fail_if(negate(is_sorted), "the lengths of {op} are computed, and may not be in decreasing order")
    return 1 if low is None else maximum(low, 1), maximum(high, 1)


@rule("aten._pad_packed_sequence", places=True)
def pad_packed_sequence(
    data: TensorType,
    batch_sizes: TensorType,
    batch_first: bool,
    padding_value: Number | bool,
    total_length: Int,
) -> tuple[TensorType, TensorType]:
    batch, longest = packed_batch(data, batch_sizes), batch_sizes.shape[0]
    short = "{op} needs a total_length of at least {}, got {}"
    require(either(total_length <= 0, total_length >= longest), short, longest, total_length)
    storable(padding_value, data.dtype)
    padded = TensorType((select(total_length > 0, total_length, longest), batch, *data.shape[1:]), data.dtype)
    if batch_first:
        padded = transpose(padded, 0, 1)
    lengths = TensorType((batch,), "int64", values=Values(1, longest, attained=False))
    return _on(data.device, padded, data.requires_grad), lengths


@rule("pad_sequence nn.utils.rnn.pad_sequence aten.pad_sequence")
def pad_sequence(
    sequences: Sequence[TensorType] | TensorType,
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> TensorType:
    if isinstance(sequences, TensorType):
        unknown("{op} has a rule only for a list of sequences")
    require(bool(sequences), "{op} needs at least one sequence")
    require(
        padding_side in ("left", "right"), "{op} pads on the 'left' or the 'right', not '{}'", padding_side
    )
    require(all(x.ndim for x in sequences), "{op} cannot take a 0-dim tensor")
    first, longest = sequences[0], reduce(maximum, (x.shape[0] for x in sequences))
    for x in sequences:
        broadcast_into(x.shape, (x.shape[0], *first.shape[1:]), "a sequence")
    shape = (*((len(sequences), longest) if batch_first else (longest, len(sequences))), *first.shape[1:])
    storable(float(padding_value), first.dtype)
    return TensorType(shape, first.dtype)
