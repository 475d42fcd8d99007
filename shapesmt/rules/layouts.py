"""Strides, as far as `view` depends on them. Where torch's choice is not modelled, they are unknown."""

from collections.abc import Sequence

from shapesmt.rules import exact
from shapesmt.rules.axis_order import axis_order
from shapesmt.rules.exact import Maker
from shapesmt.rules.exact_order import exact_layout
from shapesmt.spec.tensor import Case, Exact, Layout, Shape, TensorType
from shapesmt.terms import Bool, Int, all_of, any_of, both, either, floordiv, negate, product, same, select
from shapesmt.terms.polynomial import coefficients


def spans(shape: Sequence[Int]) -> list[Int]:
    """The number of elements from each axis on, and then 1."""
    result: list[Int] = [1]
    for size in reversed(shape):
        result.append(result[-1] * size)
    return result[::-1]


def packed(shape: Sequence[Int], known: Bool = True) -> Layout:
    return Layout(tuple(spans(shape)[1:]), known)


def unknown_layout(shape: Sequence[Int]) -> Layout:
    return Layout((0,) * len(shape), known=False)


def layout_of(x: TensorType) -> Layout:
    return x.layout or packed(x.shape)


def laid_out(shape: Shape, dtype: str, layout: Layout | None) -> TensorType:
    """Drops a layout that is plainly that of a new tensor."""
    if layout and layout.known is True and layout.exact and layout.exact.known is True:
        (_, strides), *others = layout.exact.cases
        if not others and exact.are_same(strides, packed(shape).strides):
            layout = None
    return TensorType(shape, dtype, layout)


def is_contiguous(x: TensorType) -> Bool:
    """Where the tensor is known to be contiguous."""
    if x.layout is None or x.layout.known is False:
        return x.layout is None
    triples = zip(x.shape, x.layout.strides, packed(x.shape).strides, strict=True)
    return both(x.layout.known, *(same(a, b) or either(size == 1, a == b) for size, a, b in triples))


def result_of(inputs: Sequence[TensorType | None], shape: Shape, dtype: str) -> TensorType:
    """The result of an op that may copy an unusual layout from its inputs."""
    is_plain = all(x is None or x.layout is None for x in inputs)
    return TensorType(shape, dtype, None if is_plain else unknown_layout(shape))


def opaque(shape: Sequence[Int], dtype: str) -> TensorType:
    """A result whose strides are not modelled."""
    return TensorType(tuple(shape), dtype, unknown_layout(shape) if shape else None)


def has_outer_channels(x: TensorType) -> Bool:
    """Where the channels are known not to be innermost.

    A contiguous tensor can pass for channels-last, if it has one channel or one pixel.
    """
    if x.layout is None:
        return True
    (_, channels, *sizes), (_, channel_stride, *strides) = x.shape, x.layout.strides
    if is_contiguous(x) is True:
        return both(channels != 1, product(sizes) != 1)
    inside = (both(n != 1, step < channel_stride * channels) for n, step in zip(sizes, strides, strict=True))
    return both(x.layout.known, channels != 1, any_of(inside))


def packed_in_order(shape: Sequence[Int], order: Sequence[int], known: Bool = True) -> Layout:
    """A layout without gaps. `order` lists the axes from the innermost, and may omit those of size 1."""
    strides = list(packed(shape).strides)
    span: Int = 1
    for axis in order:
        strides[axis], span = span, span * shape[axis]
    return Layout(tuple(strides), known)


def pointwise_result(
    operands: Sequence[TensorType], shape: Shape, dtype: str, maker: Maker = "any"
) -> TensorType:
    """A new tensor with its axes in the operands' order in memory. The first operand takes precedence."""
    if all(x.layout is None for x in operands) or not shape:
        return TensorType(shape, dtype)
    order, known = axis_order(operands, shape)
    rough = unknown_layout(shape) if known is False else packed_in_order(shape, order, known)
    return laid_out(shape, dtype, exact_layout(operands, shape, rough, maker))


def viewable(x: TensorType, shape: Shape) -> tuple[Bool, Bool]:
    """(possible, at any strides): whether a view with as many elements exists.

    Neighbouring axes can merge only if they are adjacent in memory; axes of size 1 do not count. Wherever
    they are not, the new shape must have a boundary too.
    """
    old, new, strides = spans(x.shape), spans(shape), layout_of(x).strides
    possible: list[Bool] = []
    regardless: list[Bool] = []
    for outer in range(x.ndim - 1):
        boundary = any(same(old[outer + 1], span) for span in new)
        harmless = boundary or either(x.shape[outer] == 1, any_of(old[outer + 1] == span for span in new))
        regardless.append(harmless)
        for inner in range(outer + 1, x.ndim):
            if harmless is True:
                break
            adjacent = strides[outer] == strides[inner] * x.shape[inner]
            possible.append(either(harmless, x.shape[inner] == 1, adjacent))
            harmless = either(harmless, x.shape[inner] != 1)
    empty = old[0] == 0
    return either(all_of(possible), empty), either(all_of(regardless), empty)


def _merged(x: TensorType) -> TensorType:
    """Joins the neighbouring axes that are plainly adjacent in memory."""
    sizes: list[Int] = []
    strides: list[Int] = []
    for size, stride in zip(x.shape, layout_of(x).strides, strict=True):
        if same(size, 1):
            continue
        if sizes and same(strides[-1], stride * size):
            sizes[-1], strides[-1] = sizes[-1] * size, stride
        else:
            sizes.append(size)
            strides.append(stride)
    return TensorType(tuple(sizes), x.dtype, Layout(tuple(strides)))


def viewed_strides(x: TensorType, shape: Shape) -> Shape:
    """A step along a new axis skips `span` elements, and so falls inside one axis of the old shape."""
    x = _merged(x)
    old, new, strides = spans(x.shape), spans(shape), layout_of(x).strides
    real_axes = [i for i, size in enumerate(x.shape) if not same(size, 1)]
    result: list[Int] = []
    for axis, span in enumerate(new[1:]):
        # Boundaries that both shapes plainly share confine the search.
        start = max((i for i, s in enumerate(old) if any(same(s, t) for t in new[: axis + 1])), default=0)
        end = min((i for i, s in enumerate(old) if any(same(s, t) for t in new[axis + 1 :])), default=x.ndim)
        candidates = [i for i in real_axes if start <= i < end]
        stride: Int = 1
        for i in candidates:
            inside = floordiv(strides[i] * span, old[i + 1], nonzero=True)
            stride = inside if i == candidates[0] else select(span < old[i], inside, stride)
        result.append(stride)
    return tuple(result)


def viewed_exactly(x: TensorType, shape: Shape, *, may_copy: bool) -> Exact | None:
    """In a view, an axis of size 1 just clears the next one. If it is last, it takes the old last stride."""
    if not (own := exact.exact_of(x)) or not x.ndim:
        return None
    cases: list[Case] = []
    for when, old in own.cases:
        source = _merged(TensorType(x.shape, x.dtype, Layout(old)))
        if may_copy:
            possible = exact.given(when, viewable(source, shape)[0])
            cases.append((both(when, negate(possible)), packed(shape).strides))
            if (when := both(when, possible)) is False:
                continue
        strides = viewed_strides(source, shape)
        options = [(size == 1, None, stride) for size, stride in zip(shape, strides, strict=True)]
        views = exact.from_the_right(when, shape, options, old[-1])
        may_be_zero = any(same(s, 0) for s in old) and any(map(_is_choice, strides))
        if not views or may_be_zero:
            return None
        cases += views
    return exact.gathered(cases, own.known)


def _is_choice(stride: Int) -> bool:
    return any(atom.op == "if" for atoms in coefficients(stride) for atom in atoms)
