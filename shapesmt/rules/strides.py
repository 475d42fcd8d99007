"""What a tensor's strides say about its place in memory. Axes of size 1 never count."""

from collections.abc import Sequence
from itertools import permutations

from shapesmt.terms import Bool, Int, all_of, any_of, both, either, negate, product, same, select, total

CHANNELS_LAST = {"channels_last": (0, 2, 3, 1), "channels_last_3d": (0, 2, 3, 4, 1)}


def dense_strides(shape: Sequence[Int], order: Sequence[int]) -> tuple[Int, ...]:
    """Those of a tensor without holes, whose axes lie in this order, outermost first."""
    return tuple(product(shape[j] for j in order[order.index(i) + 1 :]) for i in range(len(shape)))


def has_strides(shape: Sequence[Int], strides: Sequence[Int], wanted: Sequence[Int]) -> Bool:
    triples = zip(shape, strides, wanted, strict=True)
    return either(all_of(same(a, b) or either(n == 1, a == b) for n, a, b in triples), product(shape) == 0)


def is_expanded(size: Int, stride: Int) -> Bool:
    return both(size > 1, stride == 0)


def _inner_axes(shape: Sequence[Int], strides: Sequence[Int], i: int) -> list[tuple[Bool, Int, Int]]:
    """Each other axis, and where it lies inside axis i. Of two with equal strides, the later does."""
    others = [j for j in range(len(shape)) if j != i and not same(shape[j], 1)]
    return [
        (strides[j] <= strides[i] if j > i else strides[j] < strides[i], shape[j], strides[j]) for j in others
    ]


def _plain_order(shape: Sequence[Int], strides: Sequence[Int]) -> bool:
    """Whether some order of the axes plainly has no holes, which spares the solver a hard question."""
    left = [pair for pair in zip(shape, strides, strict=True) if not same(pair[0], 1)]
    span: Int = 1
    while (index := next((i for i, (_, stride) in enumerate(left) if same(stride, span)), None)) is not None:
        span *= left.pop(index)[0]
    return not left


def is_dense(shape: Sequence[Int], strides: Sequence[Int]) -> Bool:
    """Whether the elements fill a block of memory, each in a place of its own."""
    if _plain_order(shape, strides):
        return True
    spans = (
        product(select(c, n, 1) for c, n, _ in _inner_axes(shape, strides, i)) for i in range(len(shape))
    )
    return has_strides(shape, strides, list(spans))


def surely_apart(shape: Sequence[Int], strides: Sequence[Int]) -> Bool:
    """Each step along an axis clears all that the axes inside it can reach."""
    if _plain_order(shape, strides):
        return True
    reaches = (
        total(select(c, (n - 1) * s, 0) for c, n, s in _inner_axes(shape, strides, i))
        for i in range(len(shape))
    )
    clear = (either(n == 1, stride > reach) for n, stride, reach in zip(shape, strides, reaches, strict=True))
    return either(all_of(clear), product(shape) == 0)


def surely_overlaps(shape: Sequence[Int], strides: Sequence[Int]) -> Bool:
    """An axis is expanded, a step along one equals some steps along another, or the room is too small."""
    axes = list(zip(shape, strides, strict=True))
    meets = (
        both(n > 1, inner > 0, outer < m * inner, same(inner, 0) or outer % inner == 0)
        for (n, outer), (m, inner) in permutations(axes, 2)
    )
    crowded = product(shape) > 1 + total((n - 1) * stride for n, stride in axes)
    return both(
        either(any_of(is_expanded(*axis) for axis in axes), any_of(meets), crowded),
        negate(product(shape) == 0),
    )
