"""Recurrent layers and cells."""

from collections.abc import Sequence
from typing import NamedTuple

from shapesmt.rules.arguments import needs_dtype, needs_rank, same_dtype
from shapesmt.rules.families.packing import packed_batch
from shapesmt.rules.families.views import transpose
from shapesmt.rules.layouts import result_of
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import DTYPES, FLOATS, HALVES, INEXACT
from shapesmt.spec.tensor import Shape, TensorType, equal_shapes
from shapesmt.spec.tracing import require, unknown, unknown_if
from shapesmt.terms import Bool, Int, all_of, any_of, both, ceildiv, either, negate

_GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}
State = TensorType | Sequence[TensorType]
Results = tuple[TensorType, ...]


class _Stack(NamedTuple):
    """The sizes that a stack's weights imply. `outputs` differs from `hidden` if there are projections."""

    features: Int
    hidden: Int
    outputs: Int
    directions: int = 1
    cells: int = 1
    has_projections: bool = False


def _states(kind: str, hx: State) -> Sequence[TensorType]:
    if kind != "lstm":
        require(isinstance(hx, TensorType), "{op} needs one tensor for hx")
    else:
        require(not isinstance(hx, TensorType) and len(hx) == 2, "{op} needs hx to be the pair (h, c)")
    return [hx] if isinstance(hx, TensorType) else hx


def _check_dtypes(kind: str, tensors: Sequence[TensorType], *, may_fuse: bool) -> None:
    """The input comes first, and then its weight."""
    if not may_fuse:
        same_dtype(*tensors[:2])
    if len({x.dtype for x in tensors}) > 1:
        unknown("{op} has tensors of several dtypes, which torch checks only in part")
    needs_dtype(tensors[0].dtype, FLOATS if kind == "rnn_relu" else INEXACT, unsure=DTYPES)


def _check_cell(
    kind: str, weights: Sequence[TensorType], features: Int | None, states: Sequence[TensorType], unless: Bool
) -> None:
    """What one cell's arithmetic rejects, whatever else is wrong."""
    w_ih, w_hh, *biases = weights
    if w_ih.ndim != 2 or w_hh.ndim != 2 or not all(x.ndim for x in states):
        return
    (rows, inputs), (own_rows, width) = w_ih.shape, w_hh.shape
    if features is not None:
        require(either(features == inputs, unless), "{op} needs {} input features, got {}", inputs, features)
    wrong = "{op} needs a hidden state of {} features, got {}"
    require(either(states[0].shape[-1] == width, unless), wrong, width, states[0].shape[-1])
    if (gates := _GATES[kind]) > 1:
        hidden, gate = states[-1].shape[-1], ceildiv(own_rows, gates)
        wrong = "{op} needs {} rows of weights for {} hidden features, got {}"
        require(
            either(gate == hidden, gate <= 1, hidden <= 1, unless), wrong, gates * hidden, hidden, own_rows
        )
    wrong = "{op} needs as many rows in w_ih as in w_hh, got {} and {}"
    # A GRU adds the two products gate by gate, and the others as a whole.
    a, b = (ceildiv(n, gates) if kind == "gru" else n for n in (rows, own_rows))
    require(either(a == b, a <= 1, b <= 1, unless), wrong, rows, own_rows)
    for bias, size in zip(biases, (rows, own_rows), strict=False):
        if bias.ndim == 1:
            fits = either(bias.shape[0] == size, bias.shape[0] == 1, unless)
            require(fits, "{op} needs a bias of shape [{}], got {}", size, bias.shape)


def _stack(kind: str, params: Sequence[TensorType], has_biases: bool, layers: int, directions: int) -> _Stack:
    """torch makes no check of the weights as such, so only those that fit together have a rule."""
    cells, plain = layers * directions, 4 if has_biases else 2
    has_projections = kind == "lstm" and len(params) == cells * (plain + 1)
    if cells < 1 or len(params) != cells * (plain + has_projections):
        unknown(f"{{op}} has a rule only for {plain} weights in each layer and direction")
    unfit = "the weights of {op} do not fit together, which torch checks only in part"
    if params[0].ndim != 2 or params[1].ndim != 2:
        unknown(unfit)
    (rows, features), outputs = params[0].shape, params[1].shape[1]
    hidden = rows // _GATES[kind] if has_projections else outputs
    rows = _GATES[kind] * hidden
    wanted: list[Shape] = []
    for cell in range(cells):
        wanted += [(rows, features if cell < directions else directions * outputs), (rows, outputs)]
        wanted += [(rows,)] * (2 * has_biases) + [(outputs, hidden)] * has_projections
    unknown_if(
        negate(all_of(equal_shapes(x.shape, shape) for x, shape in zip(params, wanted, strict=True))), unfit
    )
    unknown_if(hidden * outputs == 0, "{op} without hidden features has no rule")
    # torch tells that there are projections from these sizes alone.
    unknown_if(has_projections and hidden == outputs, "{op} has no rule for projections to the hidden size")
    return _Stack(features, hidden, outputs, directions, cells, has_projections)


def _check_sizes(
    stack: _Stack, features: Int, states: Sequence[TensorType], lead: Shape, *, unchecked: Bool
) -> None:
    """`lead` is the shape that each state has before its features."""
    shapes = [(*lead, stack.outputs), (*lead, stack.hidden)]
    fits = [equal_shapes(x.shape, shape) for x, shape in zip(states, shapes, strict=False)]
    unread = "which oneDNN's kernel does not check"
    unknown_if(
        both(unchecked, features != stack.features), f"the input of {{op}} may not fit its weights, {unread}"
    )
    unknown_if(both(unchecked, negate(all_of(fits))), f"the states of {{op}} may not fit its input, {unread}")
    require(features == stack.features, "{op} needs {} input features, got {}", stack.features, features)
    for x, shape, fit in zip(states, shapes, fits, strict=False):
        # Arithmetic inside the cell may broadcast what nn.LSTM and nn.GRU reject.
        may_stretch = x.ndim != len(shape) or any_of(
            both(a != b, either(a <= 1, b <= 1)) for a, b in zip(x.shape[-2:], shape[-2:], strict=True)
        )
        # Spare layers of the cell state are never read.
        has_spare = x.ndim == 3 and x is states[-1] and len(states) == 2 and x.shape[0] > shape[0]
        unsure = "a state of {op} may not have the shape that it needs, which torch checks only in part"
        unknown_if(either(may_stretch, has_spare), unsure)
        require(fit, "{op} needs a state of shape {}, got {}", shape, x.shape)


def _layers(
    kind: str,
    input: TensorType,
    batch: Int,
    states: Sequence[TensorType],
    params: Sequence[TensorType],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    bidirectional: bool,
) -> Results:
    """The output is shaped as the input is, but for its features."""
    may_fuse = kind == "lstm" and input.ndim == 3 and input.dtype in (*HALVES, "float32")
    _check_dtypes(kind, [input, *params, *states], may_fuse=may_fuse)
    # oneDNN takes no projections, which torch tells from the sizes of the states.
    is_fused = may_fuse and (any(x.ndim != 3 for x in states) or states[0].shape[2] == states[1].shape[2])
    cells, plain = num_layers * (1 + bidirectional), 4 if has_biases else 2
    if cells > 0 and len(params) in (cells * plain, cells * (plain + (kind == "lstm"))):
        is_projected = len(states) == 2 and negate(equal_shapes(states[0].shape[2:], states[1].shape[2:]))
        is_misread = is_projected if len(params) == cells * plain else negate(is_projected)
        for cell, start in enumerate(range(0, len(params), len(params) // cells)):
            features = input.shape[-1] if cell <= bidirectional else None
            _check_cell(kind, params[start : start + plain], features, states, either(is_fused, is_misread))
    stack = _stack(kind, params, has_biases, num_layers, 1 + bidirectional)
    _check_sizes(stack, input.shape[-1], states, (stack.cells, batch), unchecked=is_fused)
    if num_layers > 1:
        require(0 <= dropout <= 1, "{op} needs a dropout between 0 and 1, got {}", dropout)
        if 0 < dropout < 1:
            needs_dtype(input.dtype, FLOATS)
    output = TensorType((*input.shape[:-1], stack.directions * stack.outputs), input.dtype)
    return output, *(result_of([x], x.shape, x.dtype) for x in states)


def _register_layer(kind: str) -> None:
    @rule(kind, f"aten.{kind}", is_random=True)
    def padded(
        input: TensorType,
        hx: State,
        params: Sequence[TensorType],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> Results:
        if input.ndim != 3:
            unknown("{op} has a rule only for an input of rank 3")
        input = transpose(input, 0, 1) if batch_first else input
        steps, batch, _ = input.shape
        require(steps != 0, "{op} needs at least one step")
        settings = has_biases, num_layers, dropout if train else 0, bidirectional
        output, *states = _layers(kind, input, batch, _states(kind, hx), params, *settings)
        return transpose(output, 0, 1) if batch_first else output, *states

    @rule(kind, f"aten.{kind}", is_random=True, on_host=("batch_sizes",))
    def packed(
        data: TensorType,
        batch_sizes: TensorType,
        hx: State,
        params: Sequence[TensorType],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
    ) -> Results:
        states = _states(kind, hx)
        if (data.ndim, batch_sizes.ndim, states[0].ndim) != (2, 1, 3):
            unknown("{op} has a rule only for data of rank 2, batch_sizes of rank 1 and states of rank 3")
        batch = packed_batch(data, batch_sizes, expected=states[0].shape[1])
        for x in states:
            unchecked = "the states of {op} may not fit its batch, which torch checks only in part"
            unknown_if(x.ndim == 3 and x.shape[1] != batch, unchecked)
        return _layers(
            kind, data, batch, states, params, has_biases, num_layers, dropout if train else 0, bidirectional
        )


def _register_cell(kind: str) -> None:
    @rule(f"{kind}_cell aten.{kind}_cell")
    def cell(
        input: TensorType,
        hx: State,
        w_ih: TensorType,
        w_hh: TensorType,
        b_ih: TensorType | None = None,
        b_hh: TensorType | None = None,
    ) -> TensorType | Results:
        states, biases = _states(kind, hx), [x for x in (b_ih, b_hh) if x is not None]
        if input.ndim > 2:
            unknown("{op} has a rule only for an input of rank 2")
        needs_rank(input, 2)
        _check_dtypes(kind, [input, w_ih, w_hh, *biases, *states], may_fuse=False)
        if b_ih is not None or b_hh is None:
            _check_cell(kind, [w_ih, w_hh, *biases], input.shape[1], states, False)
        stack = _stack(kind, [w_ih, w_hh, *(biases * 2)[:2]], bool(biases), 1, 1)
        _check_sizes(stack, input.shape[1], states, input.shape[:1], unchecked=False)
        results = tuple(result_of(states, x.shape, x.dtype) for x in states)
        return results if kind == "lstm" else results[0]


for _kind in _GATES:
    _register_layer(_kind)
    _register_cell(_kind)
