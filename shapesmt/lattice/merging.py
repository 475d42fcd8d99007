"""The most precise type that covers two others."""

from itertools import permutations

from shapesmt.lattice.subtyping import has_same_frame, options_within
from shapesmt.lattice.types import CHOSEN, CONTIGUOUS, Options, Order, PartialType, Pattern, Size
from shapesmt.spec.choices import Choice
from shapesmt.terms import Label, maximum, minimum, same

# Up to this rank every order of the axes is tried, and beyond it only those that the types name.
_SEARCHED_RANK = 5


def merge(a: PartialType, b: PartialType) -> PartialType:
    shape = Pattern()
    if has_same_frame(a.shape, b.shape):
        front, back = (
            tuple(map(_common, a.shape.front, b.shape.front, strict=False)),
            map(_common, a.shape.back, b.shape.back, strict=False),
        )
        shape = Pattern(front, a.shape.run, tuple(back))
    (a_low, a_high), (b_low, b_high) = a.values, b.values
    dtype, device, grad = (_either(getattr(a, name), getattr(b, name)) for name in CHOSEN)
    return PartialType(
        shape,
        dtype,
        device,
        grad,
        None if shape.rank is None else tuple(_stride(a, b, i) for i in range(shape.rank)),
        frozenset(o for o in _orders(a, b, shape.rank) if a.has_order(o) is True and b.has_order(o) is True),
        (
            None if a_low is None or b_low is None else minimum(a_low, b_low),
            None if a_high is None or b_high is None else maximum(a_high, b_high),
        ),
        a.unstated & b.unstated,
    )


def _common(a: Size, b: Size) -> Size:
    return a if a is not None and b is not None and same(a, b) else None


def _labels(options: frozenset[Label] | Choice) -> frozenset[Label]:
    return frozenset(options.dim.labels) if isinstance(options, Choice) else options


def _either(a: Options, b: Options) -> Options:
    if a is None or b is None:
        return None
    if options_within(a, b) is True:
        return b
    union = _labels(a) | _labels(b)
    return None if union == {False, True} else union


def _stride(a: PartialType, b: PartialType, axis: int) -> Size:
    options = [x.known_strides[axis] for x in (a, b) if x.ignores_stride(axis) is not True]
    return _common(options[0], options[-1]) if options else None


def _orders(a: PartialType, b: PartialType, rank: int | None) -> set[Order]:
    if rank is None:
        return {CONTIGUOUS}
    searched = list(permutations(range(rank)))[1:] if rank <= _SEARCHED_RANK else []
    return {CONTIGUOUS, *searched, *a.orders, *b.orders}
