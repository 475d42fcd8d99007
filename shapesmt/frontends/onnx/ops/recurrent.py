"""RNN, GRU and LSTM."""

from shapesmt.frontends.onnx.arguments import needs_rank, needs_shape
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
        every = (batch, steps, ways, hidden) if layout else (steps, ways, batch, hidden)
        return like(x, every), like(x, state), like(x, state)


_recurrent("RNN", 1)
_recurrent("GRU", 3)
_recurrent("LSTM", 4)
