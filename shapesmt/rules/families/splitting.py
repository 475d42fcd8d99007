"""Splitting."""

from collections.abc import Sequence
from itertools import pairwise

from shapesmt.rules.arguments import Ints, at_least, needs_rank, real_axis
from shapesmt.rules.families.indexing import part_of, select_index, sliced
from shapesmt.rules.registry import rule
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import between, branch, concrete, require, unknown
from shapesmt.terms import Int, both, ceildiv, either, same, total

Pieces = tuple[TensorType, ...]
_COUNT = "the number of pieces from {op}"
_FEW = 16


def _pieces(x: TensorType, dim: int, length: Int, count: Int) -> Pieces:
    whole = concrete(count, _COUNT) - 1
    return (*[part_of(x, dim, length)] * whole, part_of(x, dim, x.shape[dim] - whole * length))


@rule("unsafe_split", keeps="some", rare=True)
def split_evenly(input: TensorType, split_size: Int, dim: int = 0) -> Pieces:
    dim = real_axis(input, dim)
    size = input.shape[dim]
    is_valid = either(split_size >= 1, both(split_size == 0, size == 0))
    require(is_valid, "{op} needs a positive size, got {}", split_size)
    return _pieces(input, dim, split_size, 1 if branch(size == 0) else ceildiv(size, split_size))


@rule("split_with_sizes unsafe_split_with_sizes", keeps="some", rare=True)
def split_with_sizes(input: TensorType, split_sizes: Sequence[Int], dim: int = 0) -> Pieces:
    dim = real_axis(input, dim)
    size = input.shape[dim]
    at_least(0, "each section", *split_sizes)
    require(total(split_sizes) == size, "{op} needs sections {} to add up to {}", split_sizes, size)
    return tuple(part_of(input, dim, length) for length in split_sizes)


@rule(keeps="some", rare=True)
def split(tensor: TensorType, split_size_or_sections: Ints, dim: int = 0) -> Pieces:
    return split_method(tensor, split_size_or_sections, dim)


@rule("Tensor.split", keeps="some", rare=True)
def split_method(input: TensorType, split_size: Ints, dim: int = 0) -> Pieces:
    if isinstance(split_size, Sequence):
        return split_with_sizes(input, split_size, dim)
    return split_evenly(input, split_size, dim)


@rule("chunk unsafe_chunk", keeps="some", rare=True)
def chunk(input: TensorType, chunks: Int, dim: int = 0) -> Pieces:
    dim = real_axis(input, dim)
    at_least(1, "the number of chunks", chunks)
    size = input.shape[dim]
    if branch(size == 0):
        return _pieces(input, dim, 0, chunks)
    length = ceildiv(size, chunks)
    if not isinstance(chunks, int) or chunks > 64:
        return _pieces(input, dim, length, ceildiv(size, length))
    # Rounding the length up can leave fewer chunks than were asked for. This way the test stays linear.
    count = next(n for n in range(chunks, 0, -1) if n == 1 or branch(size > (n - 1) * length))
    return _pieces(input, dim, length, count)


@rule(keeps="some", rare=True)
def unbind(input: TensorType, dim: int = 0) -> Pieces:
    count = concrete(input.shape[real_axis(input, dim)], _COUNT)
    return (select_index(input, dim, 0),) * count if count else ()


def _few(count: Int) -> int:
    """A number of pieces that each have a size of their own, which makes a path for each number costly."""
    if not isinstance(count, int) and not branch(count <= _FEW):
        unknown(f"{_COUNT} depends on sizes, and can exceed {_FEW}")
    return concrete(count, _COUNT)


@rule("tensor_split", keeps="some", rare=True)
def split_into(input: TensorType, sections: Int, dim: int = 0) -> Pieces:
    dim = real_axis(input, dim)
    at_least(1, "the number of sections", sections)
    count = _few(sections)
    return tuple(part_of(input, dim, ceildiv(input.shape[dim] - i, count)) for i in range(count))


@rule("tensor_split", keeps="some", rare=True)
def split_at(input: TensorType, indices: Sequence[Int], dim: int = 0) -> Pieces:
    dim = real_axis(input, dim)
    return tuple(sliced(input, dim, start, stop) for start, stop in pairwise([None, *indices, None]))


@rule("tensor_split", keeps="some", rare=True, on_host=("tensor_indices_or_sections",))
def split_by_tensor(input: TensorType, tensor_indices_or_sections: TensorType, dim: int = 0) -> Pieces:
    cuts = tensor_indices_or_sections
    dim = real_axis(input, dim)
    require(cuts.dtype == "int64", "{op} needs indices of int64, got {}", cuts.dtype)
    require(cuts.device == "cpu", "{op} needs its indices on the CPU, got {}", cuts.device)
    needs_rank(cuts, 0, 1, name="indices")
    if cuts.ndim:
        if not isinstance(cuts.shape[0], int):
            unknown("{op} has a rule only for a constant number of indices")
        # The indices need not be in order, so the pieces may overlap.
        size, count = input.shape[dim], _few(cuts.shape[0] + 1)
        lengths = (between(0, size, (cuts, i, size), is_loose=True) for i in range(count))
        return tuple(part_of(input, dim, length) for length in lengths) if count > 1 else split_at(input, ())
    low, high, _ = cuts.values or (None, None, False)
    if low is None or high is None or not same(low, high):
        unknown("the data decides how many pieces {op} gives")
    return split_into(input, low, dim)


def _split_along(name: str, rank: int, dim: int) -> None:
    def chosen_axis(x: TensorType) -> int:
        require(x.ndim >= rank, "{op} needs at least {} axes, got {}", rank, x.shape)
        return min(dim, x.ndim - 1)

    @rule(name, keeps="some", rare=True)
    def equally(input: TensorType, sections: Int) -> Pieces:
        size = input.shape[chosen_axis(input)]
        at_least(1, "the number of sections", sections)
        require(size % sections == 0, "{op} cannot split {} into {} equal parts", size, sections)
        return split_into(input, sections, chosen_axis(input))

    @rule(name, keeps="some", rare=True)
    def at(input: TensorType, indices: Sequence[Int]) -> Pieces:
        return split_at(input, indices, chosen_axis(input))

    # Only the method takes separate indices.
    rule(f"Tensor.{name}", keeps="some", rare=True)(equally)
    rule(f"Tensor.{name}", keeps="some", rare=True)(at)

    @rule(f"Tensor.{name}", keeps="some", rare=True)
    def at_each(input: TensorType, first: Int, /, *others: Int) -> Pieces:
        return at(input, (first, *others))


_split_along("hsplit", rank=1, dim=1)
_split_along("vsplit", rank=2, dim=0)
_split_along("dsplit", rank=3, dim=2)
