"""Tensor types as text, with data-dependent sizes shown by their bounds."""

from math import inf

from shapesmt.spec.constraints import Constraints
from shapesmt.spec.devices import CPU
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Facts, Int, Term, Var, show, substitute
from shapesmt.terms.polynomial import interval_of, split_linear


def depends_on_data(size: Int) -> bool:
    return isinstance(size, Term) and any(v.role == "outcome" for v in size.variables)


def data_bounds(size: Int, constraints: Constraints, declared: Facts | None = None) -> tuple[Int, Int | None]:
    """Bounds over the dims alone; constants if the size does not plainly grow or shrink with each outcome."""
    low: Int | None = size
    high: Int | None = size
    for outcome in reversed(constraints.outcomes):
        low = _at_end(low, outcome.var, outcome.lower, outcome.upper)
        high = _at_end(high, outcome.var, outcome.upper, outcome.lower)
    if low is None or high is None:
        least, most = (declared or Facts(*constraints.declared())).bounds(size)
        return int(max(least, 0)) if low is None else low, (
            None if most == inf else int(most)
        ) if high is None else high
    return low, high


def _at_end(size: Int | None, var: Var, if_growing: Int | None, if_shrinking: Int | None) -> Int | None:
    if not isinstance(size, Term) or var not in size.variables:
        return size
    split = split_linear(size, var)
    if split is None or any(isinstance(part, Term) and var in part.variables for part in split):
        return None
    least, most = interval_of(split[0])
    end = if_growing if least >= 0 else if_shrinking if most <= 0 else None
    return None if end is None else substitute(size, {var: end})


def size_text(size: Int, constraints: Constraints) -> str:
    if not depends_on_data(size):
        return show(size)
    low, high = data_bounds(size, constraints)
    return f"{show(low)}..{'' if high is None else show(high)}"


def type_text(x: TensorType, constraints: Constraints) -> str:
    return f"{x.dtype}[{', '.join(size_text(size, constraints) for size in x.shape)}]{placement_text(x)}"


def placement_text(x: TensorType) -> str:
    """The device and requires_grad, as a spec writes them, unless they are the defaults."""
    stated = [f'device="{x.device}"'] * (x.device != CPU) + ["requires_grad=True"] * x.requires_grad
    return "{" + ", ".join(stated) + "}" if stated else ""
