"""Elements through the ops that move them: views, slices, lookups and joins."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from shapesmt.rules.arguments import listed, spread
from shapesmt.rules.indices import BatchSizes
from shapesmt.rules.ranges.elements import Untracked, at, modulo
from shapesmt.rules.ranges.table import Step, tracks
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.spec.tracing import simplified
from shapesmt.terms import Int, Term, floordiv, maximum, minimum, product, same, select, total

# Past this many pieces, only their range is kept.
_MAX_PIECES = 64


def piecewise(i: Int, starts: Sequence[Int], pieces: Sequence[Int]) -> Int:
    """The last piece that starts at `i` or before it."""
    if len(pieces) == 1:
        return pieces[0]
    half = len(pieces) // 2
    before, after = piecewise(i, starts[:half], pieces[:half]), piecewise(i, starts[half:], pieces[half:])
    return select(i >= starts[half], after, before)


def _with(index: Sequence[Int], dim: int, i: Int) -> list[Int]:
    return [i if axis == dim % len(index) else old for axis, old in enumerate(index)]


def _unravelled(index: Sequence[Int], shape: Shape, source: Shape) -> list[Int]:
    """The place in `source` of the element at `index` in `shape`, which has the same order of elements."""
    pending = [(i, size) for i, size in zip(index, shape, strict=True) if not same(size, 1)]
    result: list[Int] = []
    while len(result) < len(source):
        rest = source[len(result) :]
        if same(rest[0], 1):
            result.append(0)
            continue
        # The shortest runs of axes that hold as many elements are independent of the others.
        runs = ((a, b) for a in range(1, len(rest) + 1) for b in range(1, len(pending) + 1))
        a, b = next(
            ((a, b) for a, b in runs if same(product(rest[:a]), product(n for _, n in pending[:b]))),
            (len(rest), len(pending)),
        )
        flat = total(i * product(n for _, n in pending[k + 1 : b]) for k, (i, _) in enumerate(pending[:b]))
        for k in range(a):
            i = floordiv(flat, product(rest[k + 1 : a]), nonzero=True)
            result.append(modulo(i, rest[k]) if k else i)
        pending = pending[b:]
    return result


@tracks("view reshape view_as reshape_as _unsafe_view flatten unflatten ravel squeeze unsqueeze", evenly=True)
def reshape(step: Step, input: TensorType, *rest: Any, **options: Any) -> Int:
    if input.dtype != step.result.dtype or same(input.numel(), 0):
        raise Untracked
    return step.at(input, _unravelled(step.index, step.result.shape, input.shape))


@tracks("expand expand_as broadcast_to", evenly=True)
def expand(step: Step, input: TensorType, *rest: Any, **options: Any) -> Int:
    return step.of(input)


@tracks("broadcast_tensors", moves=True)
def broadcast_tensors(step: Step, *tensors: Any) -> Int:
    return step.of(spread(tensors)[step.number])


@tracks("meshgrid", moves=True)
def meshgrid(step: Step, *tensors: Any, indexing: str | None = None) -> Int:
    x, index = spread(tensors)[step.number], step.index
    if indexing == "xy":
        index[:2] = index[:2][::-1]
    return step.at(x, [index[step.number]][: x.ndim])


@tracks("permute", evenly=True)
def permute(step: Step, input: TensorType, *dims: Any) -> Int:
    order = [dim % input.ndim for dim in spread(dims)]
    return step.at(input, [step.index[order.index(dim)] for dim in range(input.ndim)])


@tracks("transpose swapaxes swapdims t mT", evenly=True)
def transpose(step: Step, input: TensorType, dim0: int = -2, dim1: int = -1) -> Int:
    index = step.index
    if input.ndim > 1:
        index[dim0], index[dim1] = index[dim1], index[dim0]
    return step.at(input, index)


@tracks("T", evenly=True)
def reverse_axes(step: Step, input: TensorType) -> Int:
    return step.at(input, step.index[::-1])


@tracks("movedim moveaxis", evenly=True)
def movedim(step: Step, input: TensorType, source: Any, destination: Any) -> Int:
    rank = max(input.ndim, 1)
    moved = {b % rank: a % rank for a, b in zip(listed(source), listed(destination), strict=True)}
    others = iter(dim for dim in range(rank) if dim not in moved.values())
    return permute(step, input, [moved[dim] if dim in moved else next(others) for dim in range(input.ndim)])


@tracks("flip", evenly=True)
def flip(step: Step, input: TensorType, *dims: Any) -> Int:
    flipped = {dim % max(input.ndim, 1) for dim in spread(dims)}
    axes = enumerate(zip(step.index, input.shape, strict=True))
    return step.at(input, [size - 1 - i if dim in flipped else i for dim, (i, size) in axes])


@tracks("roll", evenly=True)
def roll(step: Step, input: TensorType, shifts: Any, dims: Any = ()) -> Int:
    index = step.index
    if not input.ndim or dims is None or not listed(dims) or same(input.numel(), 0):
        raise Untracked
    for shift, dim in zip(listed(shifts), listed(dims), strict=True):
        index[dim % input.ndim] = modulo(index[dim % input.ndim] - shift, input.shape[dim % input.ndim])
    return step.at(input, index)


@tracks("repeat tile", evenly=True)
def repeat(step: Step, input: TensorType, *counts: Any) -> Int:
    if same(input.numel(), 0):
        raise Untracked
    added = step.result.ndim - input.ndim
    axes = zip(step.index[added:], input.shape, step.result.shape[added:], strict=True)
    return step.at(input, [i if same(old, new) else modulo(i, old) for i, old, new in axes])


@tracks("repeat_interleave", moves=True)
def repeat_interleave(step: Step, input: TensorType, repeats: Any, dim: Any = None, **options: Any) -> Int:
    if isinstance(repeats, TensorType) or same(step.result.numel(), 0):
        raise Untracked
    index = _with(step.index, dim or 0, step.index[dim or 0] // repeats)
    return step.at(input, _unravelled(index, (input.numel(),), input.shape) if dim is None else index)


def _wrapped(i: Int, size: Int) -> Int:
    return select(i < 0, i + size, i)


def _start(piece: slice, size: Int) -> Int:
    """One that lies past the end leaves no elements, and so needs no clamp."""
    start: Int = 0 if piece.start is None else piece.start
    return simplified(select(start < 0, maximum(start + size, 0), start))


def _inside(i: Int, size: Int) -> Int:
    """An index that the op has accepted."""
    return maximum(minimum(i, size - 1), 0)


def _is_whole(item: object) -> bool:
    return isinstance(item, slice) and item.start is None and item.stop is None and item.step is None


def _is_basic(item: object) -> bool:
    return item is None or item is Ellipsis or type(item) in (int, Term, slice)


def _is_positions(item: object) -> bool:
    if isinstance(item, TensorType):
        return item.dtype in ("int32", "int64")
    return isinstance(item, list | tuple) and bool(item) and all(type(i) in (int, Term) for i in item)


@tracks("indexing getitem", moves=True)
def getitem(step: Step, input: TensorType, index: Any) -> Int:
    counts = input.values
    if isinstance(counts, BatchSizes) and counts.rows is not None and type(index) is int and index == 0:
        return step.of(counts.high)
    items = index if isinstance(index, tuple) else (index,)
    spare = input.ndim - sum(item is not None and item is not Ellipsis for item in items)
    lookups = [item for item in items if not _is_basic(item)]
    if len(lookups) > 1 or not all(map(_is_positions, lookups)) or sum(i is Ellipsis for i in items) > 1:
        raise Untracked
    step.is_even = all(item is None or item is Ellipsis or _is_whole(item) for item in items)
    free, place = iter(step.index), list[Int]()
    for item in items:
        if item is None:
            next(free)
        elif item is Ellipsis:
            place += [next(free) for _ in range(spare)]
        elif isinstance(item, slice):
            if any(isinstance(end, TensorType) for end in (item.start, item.step)):
                raise Untracked
            stride = 1 if item.step is None else item.step
            place.append(_start(item, input.shape[len(place)]) + stride * next(free))
        elif type(item) in (int, Term):
            place.append(_wrapped(item, input.shape[len(place)]))
        elif isinstance(item, TensorType):
            i = at(step.element(item, is_data=False).term, [next(free) for _ in item.shape])
            place.append(_inside(_wrapped(i, input.shape[len(place)]), input.shape[len(place)]))
        else:
            chosen = [_wrapped(i, input.shape[len(place)]) for i in item]
            place.append(piecewise(next(free), range(len(item)), chosen))
    return step.at(input, [*place, *free])


@tracks("index", moves=True)
def look_up(step: Step, input: TensorType, indices: Sequence[TensorType | None]) -> Int:
    return getitem(step, input, tuple(index or slice(None) for index in indices))


def _along(step: Step, input: TensorType, dim: int, item: object) -> Int:
    if not input.ndim:
        raise Untracked
    return getitem(step, input, (*[slice(None)] * (dim % input.ndim), item))


@tracks("select", moves=True)
def select_index(step: Step, input: TensorType, dim: int, index: Int) -> Int:
    return _along(step, input, dim, index)


@tracks("unbind", moves=True)
def unbind(step: Step, input: TensorType, dim: int = 0) -> Int:
    return _along(step, input, dim, step.number)


@tracks("narrow", moves=True)
def narrow(step: Step, input: TensorType, dim: int, start: Int, length: Int) -> Int:
    return _along(step, input, dim, slice(start, None))


@tracks("slice", moves=True)
def aten_slice(
    step_: Step, input: TensorType, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Int:
    return _along(step_, input, dim, slice(start, end, step))


@tracks("split split_with_sizes chunk", moves=True)
def split(step: Step, input: TensorType, sizes: Any, dim: int = 0) -> Int:
    return _along(step, input, dim, slice(total(x.shape[dim] for x in step.earlier), None))


@tracks("index_select", moves=True)
def index_select(step: Step, input: TensorType, dim: int, index: TensorType) -> Int:
    if index.ndim != 1:
        raise Untracked
    return _along(step, input, dim, index)


@tracks("gather", moves=True)
def gather(step: Step, input: TensorType, dim: int, index: TensorType, **options: Any) -> Int:
    if not input.ndim or input.ndim != index.ndim:
        raise Untracked
    return step.at(input, _with(step.index, dim, _inside(step.of(index, is_data=False), input.shape[dim])))


@tracks("cat concat concatenate", moves=True)
def cat(step: Step, tensors: Sequence[TensorType], dim: int = 0) -> Int:
    parts = [x for x in tensors if x.ndim == step.result.ndim and not same(x.numel(), 0)]
    if not 0 < len(parts) <= _MAX_PIECES or not -step.result.ndim <= dim < step.result.ndim:
        raise Untracked
    starts, i = list(accumulate((x.shape[dim] for x in parts[:-1]), initial=0)), step.index[dim]
    pieces = [step.at(x, _with(step.index, dim, i - start)) for x, start in zip(parts, starts, strict=True)]
    return piecewise(i, starts, pieces)


@tracks("stack", moves=True)
def stack(step: Step, tensors: Sequence[TensorType], dim: int = 0) -> Int:
    index = step.index
    i = index.pop(dim)
    return piecewise(i, range(len(tensors)), [step.at(x, index) for x in tensors])


@tracks("pad", moves=True)
def pad(step: Step, input: TensorType, pad: Sequence[Int], mode: str = "constant", value: Any = None) -> Int:
    if mode != "constant":
        raise Untracked
    index, padded = step.index, range(-1, -1 - len(pad) // 2, -1)
    for dim, before in zip(padded, pad[::2], strict=True):
        index[dim] -= before
    fill = step.of(0 if value is None else value)
    term = step.at(input, index)
    for dim in padded:
        term = piecewise(index[dim], [0, 0, input.shape[dim]], [fill, term, fill])
    return term


@tracks("constant_pad_nd", moves=True)
def constant_pad(step: Step, input: TensorType, amounts: Sequence[Int], value: Any = 0) -> Int:
    return pad(step, input, amounts, value=value)


@tracks("tensor as_tensor", moves=True)
def tensor(step: Step, data: Any, *rest: Any, **options: Any) -> Int:
    count = step.result.numel()
    if not isinstance(data, TensorType) and isinstance(count, int) and not count:
        raise Untracked
    return _literal(step, data, step.index)


@tracks("new_tensor", moves=True)
def new_tensor(step: Step, input: TensorType, data: Any, **options: Any) -> Int:
    return tensor(step, data)


def _literal(step: Step, data: Any, index: Sequence[Int]) -> Int:
    if not isinstance(data, list | tuple):
        return (
            step.at(data, index)
            if isinstance(data, TensorType) and data.ndim == len(index)
            else step.of(data)
        )
    items = [_literal(step, item, index[1:]) for item in data]
    if len(items) > 2 and all(same(b - a, items[1] - items[0]) for a, b in pairwise(items)):
        return items[0] + index[0] * (items[1] - items[0])
    return piecewise(index[0], range(len(items)), items)
