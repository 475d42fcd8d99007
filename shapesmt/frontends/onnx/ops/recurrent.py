"""RNN, GRU and LSTM, and the reversal of padded sequences."""

from shapesmt.frontends.onnx.arguments import needs_one_of, needs_rank, needs_rank_from, needs_shape
from shapesmt.frontends.onnx.contents import as_torch, check_lengths
from shapesmt.frontends.onnx.leniency import (
    erratic_if_empty,
    unchecked,
    unsupported,
)
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like


def _recurrent(name: str, gates: int) -> None:
    @op(name)
    def recurrent(
        x: Tensor,
        weight: Tensor,
        recurrence: Tensor,
        *others: Tensor | None,
        direction: str = "forward",
        hidden_size: int | None = None,
        layout: int = 0,
    ) -> tuple[Tensor, ...]:
        needs_rank(x, 3)
        needs_rank(recurrence, 3, name="R")
        needs_one_of(direction, "direction", "forward", "reverse", "bidirectional")
        unchecked(hidden_size is None or hidden_size >= 1, "a positive hidden_size")
        unsupported(hidden_size is None, "a node without hidden_size")
        unsupported(layout != 0, "layout 1")
        erratic_if_empty(*x.shape)
        bias, lengths, first, first_cell, peepholes = others + (None,) * (5 - len(others))
        steps, batch = x.shape[1::-1] if layout else x.shape[:2]
        ways, hidden = 2 if direction == "bidirectional" else 1, hidden_size or recurrence.shape[2]
        state = (batch, ways, hidden) if layout else (ways, batch, hidden)
        needs_shape(weight, (ways, gates * hidden, x.shape[2]), "W")
        needs_shape(recurrence, (ways, gates * hidden, hidden), "R")
        needs_shape(bias, (ways, 2 * gates * hidden), "B")
        needs_shape(lengths, (batch,), "sequence_lens")
        needs_shape(first, state, "initial_h")
        needs_shape(first_cell, state, "initial_c")
        needs_shape(peepholes, (ways, 3 * hidden), "P")
        if lengths is not None:
            check_lengths(lengths, 0, steps, "sequence_lens")
        every = (batch, steps, ways, hidden) if layout else (steps, ways, batch, hidden)
        return like(x, every), like(x, state), like(x, state)


_recurrent("RNN", 1)
_recurrent("GRU", 3)
_recurrent("LSTM", 4)


@op("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    needs_rank_from(x, 2)
    unchecked({batch_axis, time_axis} == {0, 1}, "batch_axis and time_axis to be 0 and 1")
    needs_shape(lengths, (x.shape[batch_axis],), "sequence_lens")
    check_lengths(lengths, 0, x.shape[time_axis], "sequence_lens")
    return Tensor(x.shape, x.dtype, holds=as_torch("among"), span=x.span)
