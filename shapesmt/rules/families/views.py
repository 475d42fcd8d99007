"""Views, reshapes and transposes."""

from collections.abc import Sequence

from shapesmt.rules import exact
from shapesmt.rules.arguments import Axes, Ints, at_least, axes, axis, listed, needs_rank, real_axis, spread
from shapesmt.rules.formats import MemoryFormat, layout_in
from shapesmt.rules.layouts import (
    is_contiguous,
    laid_out,
    layout_of,
    packed,
    viewable,
    viewed_exactly,
    viewed_strides,
)
from shapesmt.rules.registry import rule
from shapesmt.rules.storage import reinterpreted
from shapesmt.spec.dtypes import dtype_named
from shapesmt.spec.tensor import Case, Exact, Layout, Shape, TensorType
from shapesmt.spec.tracing import branch, may_fail_if, require, simplified
from shapesmt.terms import Bool, Int, both, either, floordiv, implies, negate, product, same, select


def _is_placeholder(size: Int) -> bool:
    """A computed size that happens to be -1 is a placeholder too."""
    return branch(simplified(size == -1))


def resolved(sizes: Shape, count: Int, source: Shape) -> Shape:
    """The sizes with their -1 filled in, so that they hold `count` elements."""
    free = [i for i, size in enumerate(sizes) if _is_placeholder(size)]
    require(len(free) < 2, "{op} can infer only one size of {}", sizes)
    given = [size for i, size in enumerate(sizes) if i not in free]
    for size in given:
        require(simplified(size >= 0), "{op} is given the negative size {}", size)
    rest = product(given)
    if not free:
        require(rest == count, "{op} cannot turn {} ({} elements) into {} ({})", source, count, sizes, rest)
        return sizes
    require(rest != 0, "{op} cannot infer the -1 in {}, because the other sizes hold no elements", sizes)
    inferred = floordiv(count, rest, nonzero=True)
    indivisible = "{op} cannot turn {} into {}: {} elements are not a multiple of {}"
    require(inferred * rest == count, indivisible, source, sizes, count, rest)
    return (*sizes[: free[0]], inferred, *sizes[free[0] + 1 :])


def _reshaped(x: TensorType, shape: Shape, *, may_copy: bool) -> TensorType:
    if x.layout is None:
        return TensorType(shape, x.dtype)
    if is_contiguous(x) is True:
        return laid_out(
            shape, x.dtype, packed(shape)._replace(exact=viewed_exactly(x, shape, may_copy=False))
        )
    (possible, regardless), known = viewable(x, shape), x.layout.known
    if may_copy and possible is False and known is True:
        return TensorType(shape, x.dtype)
    strides = viewed_strides(x, shape)
    if may_copy:
        strides = tuple(select(possible, a, b) for a, b in zip(strides, packed(shape).strides, strict=True))
    else:
        may_fail_if(
            negate(either(known, regardless)), "{op} depends on strides that are not known; use reshape"
        )
        apart = "{op} cannot turn {} with strides {} into {} without a copy; use reshape"
        require(implies(known, possible), apart, x.shape, x.layout.strides, shape)
    return laid_out(shape, x.dtype, Layout(strides, known, viewed_exactly(x, shape, may_copy=may_copy)))


@rule(keeps="all", rare=True)
def reshape(input: TensorType, shape: Sequence[Int]) -> TensorType:
    return _reshaped(input, resolved(tuple(shape), input.numel(), input.shape), may_copy=True)


@rule("Tensor.reshape", keeps="all", rare=True)
def reshape_method(input: TensorType, *shape: Ints) -> TensorType:
    return reshape(input, spread(shape))


@rule("Tensor.view", keeps="all", rare=True)
def view(input: TensorType, *size: Ints) -> TensorType:
    return _reshaped(input, resolved(spread(size), input.numel(), input.shape), may_copy=False)


@rule("Tensor.view", aliases=True, detached=True, rare=True, reads_provenance=True)
def view_dtype(input: TensorType, dtype: str) -> TensorType:
    return reinterpreted(input, dtype_named(dtype))


@rule("Tensor.view_as", keeps="all", rare=True, unread=("other",))
def view_as(input: TensorType, other: TensorType) -> TensorType:
    return view(input, other.shape)


@rule("Tensor.reshape_as", keeps="all", rare=True, unread=("other",))
def reshape_as(input: TensorType, other: TensorType) -> TensorType:
    return reshape(input, other.shape)


@rule(keeps="all", rare=True)
def flatten(input: TensorType, start_dim: int = 0, end_dim: int = -1) -> TensorType:
    start, end = axis(start_dim, input.ndim), axis(end_dim, input.ndim) + 1
    require(start < end, "{op} needs start_dim to come before end_dim")
    shape = input.shape
    if shape and end == start + 1:
        return TensorType(shape, input.dtype, input.layout)
    return _reshaped(input, (*shape[:start], product(shape[start:end]), *shape[end:]), may_copy=True)


@rule(keeps="all", rare=True)
def ravel(input: TensorType) -> TensorType:
    return flatten(contiguous(input))


@rule(keeps="all", rare=True)
def unflatten(input: TensorType, dim: int, sizes: Sequence[Int]) -> TensorType:
    dim, shape = real_axis(input, dim), input.shape
    require(bool(sizes), "{op} needs at least one size")
    parts = resolved(tuple(sizes), shape[dim], shape[dim : dim + 1])
    strides = layout_of(input).strides
    inner = tuple(strides[dim] * step for step in packed(parts).strides)
    shape, strides = shape[:dim] + parts + shape[dim + 1 :], strides[:dim] + inner + strides[dim + 1 :]
    layout = input.layout and Layout(
        strides, input.layout.known, viewed_exactly(input, shape, may_copy=False)
    )
    return laid_out(shape, input.dtype, layout)


def rearranged(x: TensorType, order: Sequence[int | None]) -> TensorType:
    """The axes in this order, with a new axis for each None. Those left out must have size 1."""
    shape = tuple(1 if i is None else x.shape[i] for i in order)
    kept = [i for i in order if i is not None]
    if x.layout is None and kept == sorted(kept):
        return TensorType(shape, x.dtype)
    strides, known, _ = layout_of(x)
    cases = exact.mapped(
        x, lambda s: exact.with_new_axes(shape, [None if i is None else s[i] for i in order])
    )
    return laid_out(
        shape, x.dtype, Layout(tuple(1 if i is None else strides[i] for i in order), known, cases)
    )


@rule("squeeze Tensor.squeeze", keeps="all", rare=True)
def squeeze_all(input: TensorType) -> TensorType:
    return squeeze(input, range(input.ndim))


@rule("squeeze Tensor.squeeze", keeps="all", rare=True)
def squeeze(input: TensorType, dim: Axes) -> TensorType:
    chosen = axes(dim, input.ndim)
    return rearranged(
        input, [i for i, size in enumerate(input.shape) if not (i in chosen and branch(size == 1))]
    )


@rule("Tensor.squeeze", keeps="all", rare=True)
def squeeze_method(input: TensorType, *dim: int) -> TensorType:
    return squeeze(input, spread(dim))


@rule(keeps="all", rare=True)
def unsqueeze(input: TensorType, dim: int) -> TensorType:
    dim = axis(dim, input.ndim + 1)
    return rearranged(input, [*range(dim), None, *range(dim, input.ndim)])


@rule(keeps="all", rare=True)
def permute(input: TensorType, dims: Sequence[int]) -> TensorType:
    require(len(dims) == input.ndim, "{op} needs {} axes for {}, got {}", input.ndim, input.shape, dims)
    return rearranged(input, axes(dims, input.ndim))


@rule("Tensor.permute", keeps="all", rare=True)
def permute_method(input: TensorType, *dims: Axes) -> TensorType:
    return permute(input, spread(dims))


@rule("transpose swapdims", keeps="all", rare=True)
def transpose(input: TensorType, dim0: int, dim1: int) -> TensorType:
    a, b = axis(dim0, input.ndim), axis(dim1, input.ndim)
    return rearranged(input, [{a: b, b: a}.get(i, i) for i in range(input.ndim)])


@rule(keeps="all", rare=True)
def swapaxes(input: TensorType, axis0: int, axis1: int) -> TensorType:
    return transpose(input, axis0, axis1)


@rule(keeps="all", rare=True)
def t(input: TensorType) -> TensorType:
    needs_rank(input, 0, 1, 2)
    return transpose(input, 0, -1)


@rule("Tensor.T", keeps="all", rare=True)
def reverse_axes(input: TensorType) -> TensorType:
    return rearranged(input, range(input.ndim)[::-1])


@rule("Tensor.H", keeps="all", rare=True)
def transpose_matrix(input: TensorType) -> TensorType:
    needs_rank(input, 0, 2)
    return reverse_axes(input)


@rule("Tensor.mT Tensor.mH adjoint", keeps="all", rare=True)
def transpose_matrices(input: TensorType) -> TensorType:
    return transpose(input, -2, -1) if input.ndim else reverse_axes(input)


@rule("movedim", "moveaxis", keeps="all", rare=True)
def movedim(input: TensorType, source: Axes, destination: Axes) -> TensorType:
    require(isinstance(source, int) == isinstance(destination, int), "{op} needs two axes or two lists")
    require(len(listed(source)) == len(listed(destination)), "{op} needs a destination for each source")
    moved = dict(zip(axes(destination, input.ndim), axes(source, input.ndim), strict=True))
    others = iter(i for i in range(input.ndim) if i not in moved.values())
    return rearranged(input, [moved[i] if i in moved else next(others) for i in range(input.ndim)])


@rule("Tensor.contiguous", keeps="all", rare=True)
def contiguous(input: TensorType, *, memory_format: MemoryFormat = "contiguous_format") -> TensorType:
    if memory_format == "preserve_format":
        known = layout_of(input).known
        may_fail_if(negate(known), "{op} depends on strides that are not known")
        is_ready = either(is_contiguous(input), input.numel() == 0)
        require(implies(known, is_ready), "{op} takes preserve_format only for a contiguous tensor")
        return input
    layout = layout_in(input.shape, memory_format)
    if layout is None and input.layout is None:
        return input
    target = (layout or packed(input.shape)).strides
    if not (own := exact.exact_of(input)):
        is_copied: Bool = layout_of(input).known is True and layout is None and is_contiguous(input) is False
        return TensorType(input.shape, input.dtype, None if is_copied else Layout(target))
    # Without a copy, axes of size 1 keep their strides.
    known = layout_of(input).known
    cases = [
        case
        for when, strides in own.cases
        for case in exact.split(when, both(known, exact.agree(input.shape, strides, target)), strides, target)
    ]
    is_copied = exact.holds(own, lambda strides: negate(exact.agree(input.shape, strides, target)))
    is_exact = both(known, either(own.known, is_copied))
    return laid_out(input.shape, input.dtype, Layout(target, True, exact.gathered(cases, is_exact)))


@rule(keeps="all", rare=True)
def broadcast_to(input: TensorType, size: Sequence[Int]) -> TensorType:
    return expand(input, size)


@rule("Tensor.broadcast_to", keeps="all", rare=True)
def broadcast_to_method(input: TensorType, *size: Ints) -> TensorType:
    return expand(input, *size)


@rule("Tensor.expand", keeps="all", rare=True)
def expand(input: TensorType, *size: Ints, implicit: bool = False) -> TensorType:
    sizes = spread(size)
    mismatch = ("{op} cannot stretch {} to {}: only axes of size 1 can grow", input.shape, sizes)
    added = len(sizes) - input.ndim
    require(added >= 0, *mismatch)
    at_least(0, "a new axis", *sizes[:added])
    shape: list[Int] = list(sizes[:added])
    strides: list[Int] = [0] * added
    for old, stride, new in zip(input.shape, layout_of(input).strides, sizes[added:], strict=True):
        new = select(simplified(new == -1), old, new)
        require(either(new == old, both(old == 1, new >= 0)), *mismatch)
        shape.append(new)
        strides.append(stride if same(old, new) else select(old == 1, 0, stride))
    if not added and all(map(same, shape, input.shape, strict=False)):
        return input
    layout = Layout(tuple(strides), layout_of(input).known, _expanded_exactly(input, tuple(shape)))
    return laid_out(tuple(shape), input.dtype, layout)


def _expanded_exactly(x: TensorType, shape: Shape) -> Exact | None:
    if not (own := exact.exact_of(x)):
        return None
    added = len(shape) - x.ndim
    cases: list[Case] = []
    for when, strides in own.cases:
        options: list[tuple[Bool, Int | None, Int]] = [(size == 1, None, 0) for size in shape[:added]]
        options += [
            (either(old != 1, new == 1) if not same(old, new) else True, stride, 0)
            for old, new, stride in zip(x.shape, shape[added:], strides, strict=True)
        ]
        if not (views := exact.from_the_right(when, shape, options, 0)):
            return None
        cases += views
    return exact.gathered(cases, own.known)


@rule("Tensor.expand_as", keeps="all", rare=True, unread=("other",))
def expand_as(input: TensorType, other: TensorType) -> TensorType:
    return expand(input, other.shape)
