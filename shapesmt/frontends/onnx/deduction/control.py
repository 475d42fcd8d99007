"""How the ops with subgraphs tie those to their own inputs and outputs."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from shapesmt.errors import SpecError
from shapesmt.frontends.onnx.deduction.rules import follow_attribute
from shapesmt.frontends.onnx.deduction.sites import Site
from shapesmt.frontends.onnx.deduction.typesets import BY_NAME, TENSORS, Tie, named


class Ends(NamedTuple):
    """The variables of a graph's inputs and outputs."""

    inputs: list[int | None]
    outputs: list[int | None]


type Graphs = Mapping[str, Ends]


def _graph(site: Site, graphs: Graphs, name: str, inputs: int, outputs: int) -> Ends:
    site.count(f"inputs in its `{name}`", len(graphs[name].inputs), inputs)
    site.count(f"outputs in its `{name}`", len(graphs[name].outputs), outputs)
    return graphs[name]


def _if(site: Site, graphs: Graphs) -> None:
    arms = [_graph(site, graphs, name, 0, len(site.outputs)) for name in ("then_branch", "else_branch")]
    for values in zip(arms[0].outputs, arms[1].outputs, site.outputs, strict=True):
        site.tie(values)


def _iterate(site: Site, inputs: list[int | None], body: Ends, carried: int) -> None:
    if not 0 <= carried <= min(len(inputs), len(site.outputs)):
        counts = f"{len(inputs)} inputs and {len(site.outputs)} outputs"
        raise SpecError(f"{site.node.op_type} cannot carry {carried} values with {counts}")
    may_be_optional = site.node.op_type == "Loop" and site.scope.opsets[""] >= 16
    for i in range(carried):
        before, after = [inputs[i], body.inputs[i]], [body.outputs[i], site.outputs[i]]
        if may_be_optional:  # it may start as an optional, and come out of the body filled
            site.tie(before)
            site.tie([before[1], after[0]], Tie.CONTENT)
            site.tie(after)
        else:
            site.tie(before + after)
    for pair in zip(inputs[carried:], body.inputs[carried:], strict=True):
        site.tie(pair, types=TENSORS)
    for pair in zip(body.outputs[carried:], site.outputs[carried:], strict=True):
        site.tie(pair, types=TENSORS)


def _loop(site: Site, graphs: Graphs) -> None:
    carried = site.inputs[2:]
    inputs, outputs = _graph(site, graphs, "body", len(carried) + 2, len(site.outputs) + 1)
    site.allow(inputs[0], BY_NAME["int64"])
    site.allow(inputs[1], BY_NAME["bool"])
    site.allow(outputs[0], BY_NAME["bool"])
    _iterate(site, carried, Ends(inputs[2:], outputs[1:]), len(carried))


def _scan(site: Site, graphs: Graphs) -> None:
    # In opset 8, the first input holds the lengths.
    inputs = site.inputs[site.scope.opsets[""] < 9 :]
    body = _graph(site, graphs, "body", len(inputs), len(site.outputs))
    _iterate(site, inputs, body, len(inputs) - site.setting("num_scan_inputs", len(inputs)))


def _sequence_map(site: Site, graphs: Graphs) -> None:
    body = _graph(site, graphs, "body", len(site.inputs), len(site.outputs))
    for outer, inner in zip(site.inputs + site.outputs, body.inputs + body.outputs, strict=True):
        site.allow(inner, TENSORS)
        site.tie([outer, inner], Tie.DTYPE)


def _flex_attention(site: Site, graphs: Graphs) -> None:
    for name in graphs:
        (scores,), (changed,) = _graph(site, graphs, name, 1, 1)
        site.tie([scores, changed], types=named(["float16", "bfloat16", "float32", "float64"]))
        if not follow_attribute(site, "softmax_precision", scores):
            site.allow(scores, named(["float32", "float64"]))
            site.unknown("the dtype of FlexAttention's scores is not modelled without `softmax_precision`")


CONTROL_RULES: dict[tuple[str, str], Callable[[Site, Graphs], None]] = {
    ("", "If"): _if,
    ("", "Loop"): _loop,
    ("", "Scan"): _scan,
    ("", "SequenceMap"): _sequence_map,
    ("ai.onnx.preview", "FlexAttention"): _flex_attention,
}
