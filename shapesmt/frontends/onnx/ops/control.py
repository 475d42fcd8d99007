"""If, Loop and Scan."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from shapesmt.errors import SpecError
from shapesmt.frontends.onnx.arguments import axis_in
from shapesmt.frontends.onnx.contents import as_torch, scalar
from shapesmt.frontends.onnx.loops import Loop, stacked
from shapesmt.frontends.onnx.recorder import recorder
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Plain, Tensor, Value, derived, forgotten, moved
from shapesmt.rules.arguments import without_axis
from shapesmt.spec.tensor import equal_shapes
from shapesmt.spec.tracing import branch, require, unknown
from shapesmt.terms import either, same

if TYPE_CHECKING:
    from shapesmt.frontends.onnx.graph import Subgraph


@op("If")
def choose(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Value]:
    return then_branch() if branch(scalar(condition, "condition")) else else_branch()


@op("Loop")
def loop(
    limit: Tensor | None = None, condition: Tensor | None = None, *carried: Plain, body: Subgraph
) -> Sequence[Value]:
    if len(body.graph.outputs) <= len(carried):
        raise SpecError(f"the body of Loop must give a condition and {len(carried)} carried values")
    most = None if limit is None else scalar(limit, "trip count")
    # Exporters give a `while` loop the largest trip count.
    most = None if same(most, 2**63 - 1) else most
    return Loop(body, most).run(condition is None or scalar(condition, "condition"), list(carried))


@op("Scan")
def scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    version: int,
) -> list[Plain]:
    if version < 9:
        unknown("{op} before opset 9 is not followed")
    kept = len(inputs) - num_scan_inputs
    if not 0 <= kept < len(inputs) or len(body.graph.outputs) < kept:
        raise SpecError(f"Scan cannot have {num_scan_inputs} scanned inputs")
    states, scanned = inputs[:kept], inputs[kept:]
    axes = [
        axis_in(a, x.ndim) for a, x in zip(_per_value(scan_input_axes, len(scanned)), scanned, strict=True)
    ]
    length, *others = (x.shape[axis] for x, axis in zip(scanned, axes, strict=True))
    for other in others:
        require(other == length, "{op} needs inputs of one length, got {} and {}", length, other)
    require(length >= 1, "{op} cannot scan an axis of size 0")
    looks = recorder().looks
    # A state keeps its shape, so one turn on any data stands for all.
    rows = _scan_turn(body, states, scanned, axes)
    if rows and recorder().looks > looks:  # the data may decide the shape of a row
        for a, b in zip(rows, _scan_turn(body, states, scanned, axes), strict=True):
            message = "{op} cannot stack {} from one turn with {} from another"
            require(either(length == 1, equal_shapes(a.shape, b.shape)), message, a.shape, b.shape)
    places = _per_value(scan_output_axes, len(rows))
    return [
        *map(forgotten, states),
        *(stacked(x, length, a) for x, a in zip(rows, places, strict=True)),
    ]


def _scan_turn(
    body: Subgraph, states: Sequence[Tensor], scanned: Sequence[Tensor], axes: Sequence[int]
) -> list[Tensor]:
    """What a turn adds to the stacked outputs."""
    slices = [
        derived(moved(x, without_axis(x.shape, axis), None, as_torch("among")), x)
        for x, axis in zip(scanned, axes, strict=True)
    ]
    results = [*map(recorder().plain, body(*map(forgotten, states), *slices))]
    tensors = [x for x in results if isinstance(x, Tensor)]
    require(len(tensors) == len(results), "the body of {op} must give tensors")
    for a, b in zip(states, tensors, strict=False):
        require(
            equal_shapes(a.shape, b.shape),
            "{op} needs a state to keep its shape {}, got {}",
            a.shape,
            b.shape,
        )
    return tensors[len(states) :]


def _per_value(axes: Sequence[int], count: int) -> Sequence[int]:
    require(len(axes) in (0, count), "{op} needs {} axes, got {}", count, axes)
    return axes or [0] * count
