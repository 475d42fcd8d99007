"""The higher-order ops, which call subgraphs: branches and loops."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from shapesmt.frontends.archive.schema import Graph, Node
from shapesmt.frontends.dsl.functions import scalar
from shapesmt.rules import calls
from shapesmt.rules.elements import some_values
from shapesmt.rules.layouts import opaque
from shapesmt.spec import arithmetic
from shapesmt.spec.builder import running
from shapesmt.spec.tensor import ANY_VALUES, Shape, TensorType, equal_shapes
from shapesmt.spec.tracing import between, branch, unknown, unknown_if
from shapesmt.terms import Bool, Int, Term, all_of, both, negate, variables_of

Call = Callable[[Graph, list[Any]], list[Any]]
# For the ops that just call a subgraph: where it is among the arguments, and where its own begin.
_WRAPPERS = {
    "wrap_with_set_grad_enabled": (1, 2),
    "wrap_with_autocast": (4, 5),
    "invoke_subgraph": (0, 2),
    "wrap": (0, 1),
}


def wrapped(name: str, node: Node) -> tuple[Graph, list[Any]] | None:
    """The subgraph and its arguments, if running it is all that the node does."""
    if name not in _WRAPPERS:
        return None
    place, first = _WRAPPERS[name]
    graph, args = node.args[place] if place < len(node.args) else None, node.args[first:]
    if (
        not isinstance(graph, Graph)
        or len(graph.inputs) != len(args)
        or len(graph.outputs) != len(node.outputs)
    ):
        return None
    return None if name == "wrap_with_autocast" and node.args[2] else (graph, args)


def _truth(test: Any) -> Bool:
    if isinstance(test, TensorType):
        test = calls.apply("is_nonzero", [test], {})
    return arithmetic.truth(scalar(test))


def _cond(call: Call, test: Any, if_true: Graph, if_false: Graph, operands: list[Any]) -> list[Any]:
    return call(if_true if branch(_truth(test)) else if_false, operands)


def _at_any_turn(value: Any) -> Any:
    """What a loop carries, with nothing known of its data."""
    if isinstance(value, TensorType):
        result = replace(value, values=ANY_VALUES)
        running.get().provenance.mark_constant(result)
        return result
    return between(0, None, is_loose=True) - between(0, None, is_loose=True)


def _strides_unknown(x: TensorType, shape: Shape) -> TensorType:
    return replace(opaque(shape, x.dtype), device=x.device)


def _needs_same_types(before: list[Any], after: list[Any]) -> None:
    def agree(a: Any, b: Any) -> Bool:
        if isinstance(a, TensorType) and isinstance(b, TensorType):
            return both(a.dtype == b.dtype, equal_shapes(a.shape, b.shape))
        return isinstance(a, int | Term) and isinstance(b, int | Term)

    is_stable = len(before) == len(after) and all_of(map(agree, before, after, strict=False))
    unknown_if(negate(is_stable), "{op} carries a value whose shape or dtype changes from turn to turn")


def _carried(call: Callable[[list[Any]], list[Any]], first: list[Any]) -> tuple[list[Any], list[Any]]:
    """Follows one turn that stands for all. Gives what is carried at the end, and any other results."""
    results = call([*map(_at_any_turn, first)])
    last, others = results[: len(first)], results[len(first) :]
    _needs_same_types(first, last)
    if any(
        isinstance(a, TensorType) and a.layout != getattr(b, "layout", None)
        for a, b in zip(first, last, strict=False)
    ):
        first = [_strides_unknown(x, x.shape) if isinstance(x, TensorType) else x for x in first]
        others = call([*map(_at_any_turn, first)])[len(first) :]
    return [*map(_at_any_turn, first)], others


def _rows(xs: list[TensorType]) -> tuple[Int, list[TensorType]]:
    """The number of turns, and what stands for any one row of each tensor."""
    rows = [replace(calls.apply("select", [x, 0, 0], {}), values=some_values(x)) for x in xs]
    count = xs[0].shape[0]
    unknown_if(negate(all_of(x.shape[0] == count for x in xs)), "{op} has no rule for unequal lengths")
    for row in rows:
        running.get().provenance.mark_constant(row)  # so that a count within it refutes nothing
    return count, rows


def _stacked(count: Int, results: list[TensorType]) -> list[TensorType]:
    if any(v.role == "outcome" for x in results for v in variables_of(*x.shape)):
        unknown("{op} stacks results whose shapes the data decides")
    return [_at_any_turn(_strides_unknown(x, (count, *x.shape))) for x in results]


def _map(call: Call, body: Graph, xs: list[TensorType], extras: list[Any]) -> list[Any]:
    count, rows = _rows(xs)
    return _stacked(count, call(body, [*rows, *extras]))


def _scan(call: Call, body: Graph, first: list[Any], xs: list[TensorType], extras: list[Any]) -> list[Any]:
    count, rows = _rows(xs)
    last, results = _carried(lambda carried: call(body, [*carried, *rows, *extras]), first)
    return [*last, *_stacked(count, results)]


def _while_loop(call: Call, test: Graph, body: Graph, first: list[Any], extras: list[Any]) -> list[Any]:
    def turn(carried: list[Any]) -> list[Any]:
        _truth(call(test, [*carried, *extras])[0])
        # The body may never run, so a failure in it is only possible.
        return call(body, [*carried, *extras]) if branch(between(0, 1, is_loose=True) == 1) else carried

    return _carried(turn, first)[0]


CONTROL: dict[str, Callable[..., list[Any]]] = {
    "cond": _cond,
    "map_impl": _map,
    "scan": _scan,
    "while_loop": _while_loop,
}
