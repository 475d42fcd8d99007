"""`torch.cond` and `torch.while_loop`. Eager torch compiles both, and so wants types that do not vary."""

from typing import Any

import torch

from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.numbers import SymbolicBool
from shapesmt.frontends.pytorch.session import current_run
from shapesmt.frontends.pytorch.tensors import with_any_data
from shapesmt.spec import tracing
from shapesmt.spec.tensor import equal_shapes
from shapesmt.terms import negate


def _outline(result: Any) -> object:
    leaves = private.tree_leaves(result)
    return [(x.ndim, x.dtype) if isinstance(x, torch.Tensor) else None for x in leaves]


def _truth(test: Any) -> Any:
    return test.is_nonzero() if isinstance(test, torch.Tensor) else test


def cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    truth, run = _truth(pred), current_run()
    taken, other = (true_fn, false_fn) if truth else (false_fn, true_fn)
    if not isinstance(pred, torch.Tensor):
        return taken(*operands)
    # If the data decides, the other branch has a path of its own.
    results = [f(*operands) for f in ([taken] if type(truth) is SymbolicBool else [other, taken])]
    outlines = run.findings.branch_outlines.setdefault(
        (run.explorer.place(), str(_outline(operands))), _outline(results[0])
    )
    if any(_outline(result) != outlines for result in results):
        reason = "the branches of torch.cond give tensors of different ranks or dtypes"
        run.explorer.give_up(True, reason, run.explorer.place()[0])
    return results[-1]


def _turn(body_fn: Any, carried: list[Any], extra: Any) -> list[Any]:
    results = private.tree_leaves(body_fn(*carried, *extra))
    differs = "the body of while_loop does not keep the types of the values that it carries"
    tracing.unknown_if(_outline(results) != _outline(carried), differs)
    for before, after in zip(carried, results, strict=False):
        if isinstance(before, torch.Tensor):
            shapes = (current_run().type_of(x).shape for x in (before, after))
            tracing.unknown_if(negate(equal_shapes(*shapes)), differs)
    return list(results)


def while_loop(cond_fn: Any, body_fn: Any, carried: Any, extra: Any = ()) -> Any:
    carried = list(carried)
    while type(truth := _truth(cond_fn(*carried, *extra))) is not SymbolicBool:
        if not truth:
            return tuple(carried)
        carried = _turn(body_fn, carried, extra)
    if not all(isinstance(x, torch.Tensor) for x in carried):
        tracing.unknown("while_loop carries a plain number, for a count of turns that the data decides")
    # The data decides from here on. One turn on any data stands for them all.
    anything = [*map(with_any_data, carried)]
    _truth(cond_fn(*anything, *extra))
    results = _turn(body_fn, anything, extra)
    layouts = [[current_run().type_of(x).layout for x in values] for values in (anything, results)]
    tracing.unknown_if(
        layouts[0] != layouts[1], "the body of while_loop changes the strides of what it carries"
    )
    return tuple(map(with_any_data, carried))


CONTROL = {"cond": cond, "while_loop": while_loop}
