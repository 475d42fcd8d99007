"""The order in memory that an elementwise op gives to the axes of its result.

torch starts from the contiguous order and sorts by insertion. Two axes are compared by the strides of the
first operand that steps along both; if none does, they are passed over. Axes of size 1 take part with their
meaningless strides, so where one of them could sway the others, the order is not known.
"""

from collections.abc import Sequence
from itertools import combinations, pairwise

from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.terms import Bool, Int, all_of, both, either, negate, same
from shapesmt.terms.polynomial import coefficients, divide_exactly

# Pairs of axes: the first has the smaller stride.
Nesting = set[tuple[int, int]]


def axis_order(operands: Sequence[TensorType], shape: Shape) -> tuple[list[int], Bool]:
    """The axes that may be longer than 1, innermost first, and the sizes at which that is their order."""
    axes = [axis for axis in reversed(range(len(shape))) if not same(shape[axis], 1)]
    if len(axes) < 2 or any(same(size, 0) for x in operands for size in x.shape):
        return axes, True
    operands = [x for x in operands if x.ndim >= 2]  # the others cannot compare two axes
    nesting: Nesting = set()
    chains: list[list[int]] = []
    conditions: list[Bool] = []
    for x in operands:
        chain, holds = _own_order(x, shape)
        holds = both(holds, len(operands) == 1 or _steps_along_ones(x))
        if holds is False:
            return axes, False
        if not chains and len(chain) == len(axes) and x.ndim == len(shape):
            return chain, holds
        nesting |= {(a, b) for a, b in combinations(chain, 2) if (b, a) not in nesting}
        chains.append(chain)
        conditions.append(holds)
        if len(chain) == len(axes):
            break
    for axis, size in enumerate(shape):
        holders = [x for x in operands if x.ndim >= len(shape) - axis]
        met = {other for x, chain in zip(operands, chains, strict=False) if x in holders for other in chain}
        others = [other for other in axes if other != axis]
        # An axis that passes over another can swap it with a third, whether its own size is 1 or not.
        skips_if_one = not met.issuperset(others) and any(x.layout is not None for x in holders)
        partners = [pair for pair in nesting if axis in pair]
        skips_if_longer = len(partners) < len(others) and any(a < b for a, b in partners)
        # It can also stop an earlier axis on its way in.
        blocks = any(pair not in nesting for pair in combinations(others, 2) if pair[1] < axis)
        conditions.append(not (skips_if_one or skips_if_longer or blocks) or size != 1)
    return _sorted(axes, nesting), all_of(conditions)


def _steps_along_ones(x: TensorType) -> Bool:
    """If an axis of size 1 has stride 0, a later operand places it, and it can swap or part two others."""
    if x.layout is None:
        return True
    if x.layout.exact is None:
        # An axis that is added beside an expanded one takes its stride.
        return not any(same(s, 0) for s in x.layout.strides) or all_of(size != 1 for size in x.shape)
    return all_of(
        negate(both(when, size == 1))
        for when, strides in x.layout.exact.cases
        for size, stride in zip(x.shape, strides, strict=True)
        if same(stride, 0)
    )


def _sorted(axes: Sequence[int], nesting: Nesting) -> list[int]:
    order = list(axes)
    for start in range(1, len(order)):
        place = start
        for inner in reversed(range(start)):
            if (order[inner], order[place]) in nesting:
                break
            if (order[place], order[inner]) in nesting:
                order[inner], order[place], place = order[place], order[inner], inner
    return order


def _own_order(x: TensorType, shape: Shape) -> tuple[list[int], Bool]:
    """The axes of the result that `x` steps along, innermost first, and where that holds."""
    sizes = {axis: size for axis, size in enumerate(x.shape, len(shape) - x.ndim) if not same(size, 1)}
    is_unstretched = all_of(size == shape[axis] for axis, size in sizes.items())
    if x.layout is None:
        return list(reversed(sizes)), is_unstretched
    strides = dict(enumerate(x.layout.strides, len(shape) - x.ndim))
    chain = [axis for axis in reversed(sizes) if not same(strides[axis], 0)]
    chain.sort(key=lambda axis: magnitude(strides[axis]))
    rising = (_is_outside(strides[outer], strides[inner], sizes[inner]) for inner, outer in pairwise(chain))
    return chain, both(x.layout.known, is_unstretched, not chain or strides[chain[0]] >= 1, *rising)


def magnitude(stride: Int) -> int:
    """A guess, for sorting: the stride if all that it is made of were large."""
    return sum(factor * 4096 ** len(atoms) for atoms, factor in coefficients(stride).items())


def _is_outside(stride: Int, inner_stride: Int, inner_size: Int) -> Bool:
    """Whether a stride exceeds a positive one, or at least equals it where that axis has size 1."""
    if (spans := divide_exactly(stride, inner_stride * inner_size)) is not None:
        return spans >= 1
    if (ratio := divide_exactly(stride, inner_stride)) is not None:
        stride, inner_stride = ratio, 1
    return either(stride > inner_stride, both(stride == inner_stride, inner_size == 1))
