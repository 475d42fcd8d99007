"""Elements through sums, extremes and sorting."""

from collections.abc import Callable, Sequence
from typing import Any

from shapesmt.rules import masks
from shapesmt.rules.arguments import listed
from shapesmt.rules.ranges.elements import (
    Untracked,
    at,
    can_be_uniform,
    mentions,
    position,
    read,
    reads_in,
    rewritten,
)
from shapesmt.rules.ranges.table import Step, tracks
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, Int, Term, Var, both, maximum, minimum, product, same, select, term_of, total
from shapesmt.terms.polynomial import split_linear

# An axis of at most this size is summed element by element.
_SHORT = 4
# The position along an axis that is being reduced. No axis of a tensor has this number.
_RUNNING = position(0)


def _line(term: Int | None, var: Var) -> tuple[Int, Int] | None:
    """(slope, start), if the term is linear in the position."""
    if term is None:
        return None
    split = split_linear(term, var) if isinstance(term, Term) else (0, term)
    return split if split and not any(mentions(part, var) for part in split) else None


def _series(term: Int | None, count: Int) -> Int | None:
    """The sum over the first `count` running positions, where it has a closed form."""
    line = _line(term, _RUNNING)
    return line and line[1] * count + line[0] * (count * (count - 1) // 2)


def _uniform(term: Int) -> Int | None:
    return rewritten(term, {}, uniformly=True) if can_be_uniform(term) else None


def _chosen(x: TensorType, dim: Any) -> list[int]:
    if dim is None or not x.ndim or not listed(dim):
        return list(range(x.ndim))
    return sorted(d % x.ndim for d in listed(dim))


def _folded(
    step: Step, x: TensorType, term: Int | None, dims: Sequence[int], fold: Callable[[Int, Int], Int | None]
) -> Int | None:
    """Folds the axes away one at a time, each as the running position, and renames the others."""
    for dim in dims:
        if term is not None:
            term = fold(rewritten(term, {position(x.ndim - dim): term_of(_RUNNING)}), x.shape[dim])
    if term is None or step.result.ndim == x.ndim:
        return term
    kept = iter(step.index)
    return at(term, [0 if dim in dims else next(kept) for dim in range(x.ndim)])


def _sum_along(term: Int, size: Int) -> Int | None:
    if isinstance(size, int) and size <= _SHORT:
        return total(rewritten(term, {_RUNNING: i}) for i in range(size))
    return _series(term, size)


def _as_summed(step: Step, x: TensorType) -> tuple[Int, Int, Int]:
    if step.result.dtype == "bool":
        raise Untracked
    return step.element(x)[:3]


@tracks("sum")
def sum_of(step: Step, input: TensorType, dim: Any = None, keepdim: bool = False, **options: Any) -> Int:
    dims, (term, low, high) = _chosen(input, dim), _as_summed(step, input)
    if len(dims) == input.ndim and both(low >= 0, high <= 1) is True and step.valid is True:
        return masks.count_of(step.element(input), input.shape)
    exact = _folded(step, input, term, dims, _sum_along)
    if exact is not None:
        return exact
    count, uniform = (
        product(input.shape[d] for d in dims),
        _folded(step, input, _uniform(term), dims, _series),
    )
    return _derived(step, count * low, count * high, uniform)


def _set_count(step: Step, x: TensorType, dim: Any) -> Int:
    element = step.element(x, is_data=False)
    if len(_chosen(x, dim)) < x.ndim or (dim is not None and not listed(dim)) or step.valid is not True:
        raise Untracked
    return masks.count_of(element, x.shape)


@tracks("any")
def any_set(step: Step, input: TensorType, dim: Any = None, keepdim: bool = False) -> Bool:
    return _set_count(step, input, dim) >= 1


@tracks("all")
def all_set(step: Step, input: TensorType, dim: Any = None, keepdim: bool = False) -> Bool:
    return _set_count(step, input, dim) >= input.numel()


def _derived(step: Step, low: Int, high: Int, uniform: Int | None) -> Int:
    """Unknown data that is computed from several elements."""
    return read("fixed", step.result.shape, low, high, uniform)


@tracks("cumsum")
def cumsum(step: Step, input: TensorType, dim: int, **options: Any) -> Int:
    term, low, high = _as_summed(step, input)
    if not input.ndim:
        return term
    i, running = (
        step.index[dim],
        rewritten(term, {position(input.ndim - dim % input.ndim): term_of(_RUNNING)}),
    )
    exact = _series(running, i + 1)
    if exact is not None:
        return exact
    # The element itself stays apart from those before it: where a mask is set, its sum is at least 1.
    return term + _derived(step, i * low, i * high, _series(_uniform(running), i))


def _extreme(names: str, pick: Callable[[Int, Int], Int]) -> None:
    def along(term: Int, size: Int) -> Int | None:
        line = _line(term, _RUNNING)
        return line and pick(line[1], line[1] + line[0] * (size - 1))

    @tracks(names, moves=True)
    def extreme(step: Step, input: TensorType, dim: Any = None, keepdim: bool = False) -> Int | None:
        if isinstance(dim, TensorType):
            return pick(*step.promoted(input, dim))
        if step.number:
            return None
        dims, (term, low, high, _, seen) = _chosen(input, dim), step.element(input)
        end = 0 if pick is minimum else 1
        if len(dims) == input.ndim and not reads_in(term) and seen and same(seen[end], (low, high)[end]):
            return seen[end]
        exact = _folded(step, input, term, dims, along)
        if exact is not None:
            return exact
        return _derived(step, low, high, _folded(step, input, _uniform(term), dims, along))


_extreme("max amax", maximum)
_extreme("min amin", minimum)


@tracks("sort", moves=True)
def sort(
    step: Step, input: TensorType, dim: int = -1, descending: bool = False, **options: Any
) -> Int | None:
    if step.number or not input.ndim:
        return None
    term, low, high = step.element(input)[:3]
    var, i = position(input.ndim - dim % input.ndim), step.index[dim]

    def in_order(term: Int | None) -> Int | None:
        line = _line(term, var)
        if line is None:
            return None
        is_in_order = line[0] <= 0 if descending else line[0] >= 0
        return line[1] + line[0] * select(is_in_order, i, input.shape[dim] - 1 - i)

    exact = in_order(term)
    return _derived(step, low, high, in_order(_uniform(term))) if exact is None else exact


@tracks("topk", moves=True)
def topk(
    step: Step, input: TensorType, k: Int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Int | None:
    if sorted or step.number:
        return sort(step, input, dim, largest)
    return _derived(step, *step.element(input)[1:3], None)
