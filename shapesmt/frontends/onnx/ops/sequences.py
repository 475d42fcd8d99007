"""Sequences of tensors, and optional values."""

from typing import Any

from shapesmt.errors import SpecError
from shapesmt.frontends.onnx.arguments import axis_in, needs_rank
from shapesmt.frontends.onnx.contents import elements, scalar
from shapesmt.frontends.onnx.element_types import name_of
from shapesmt.frontends.onnx.leniency import unchecked
from shapesmt.frontends.onnx.merging import joined_runs
from shapesmt.frontends.onnx.ops.slicing import joined_shape, needs_total, split_into
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import (
    Maybe,
    Plain,
    Run,
    Tensor,
    TensorSequence,
    derived,
    forgotten,
    is_listable,
    like,
)
from shapesmt.rules.arguments import with_size, without_axis
from shapesmt.spec.tracing import branch, fail, may_fail_if, require, simplified, unknown_if
from shapesmt.terms import Int, negate, same, select, total, variables_of, within


def _sequence(dtype: str, runs: list[Run]) -> TensorSequence:
    return TensorSequence(dtype, tuple(run for run in runs if not same(run.count, 0)))


@op("SequenceEmpty")
def empty(*, dtype: int = 1) -> TensorSequence:
    return _sequence(name_of(dtype), [])


@op("SequenceConstruct")
def construct(*xs: Tensor) -> TensorSequence:
    return _sequence(xs[0].dtype, [Run(1, x) for x in xs])


@op("SequenceLength")
def length_of(sequence: TensorSequence) -> Tensor:
    return Tensor((), "int64", (sequence.length,))


def _position(sequence: TensorSequence, given: Tensor | None, *, spare: int = 0) -> Int:
    """From the front. The default is the last one."""
    length = sequence.length
    position = length - 1 + spare if given is None else scalar(given, "position")
    fits = simplified(within(position, -length, length - 1 + spare))
    require(fits, "{op} has no position {} in a sequence of {} tensors", position, length)
    return simplified(select(position < 0, position + length, position))


def _another(x: Tensor) -> Tensor:
    """The tensors of a run have one type, but each has data of its own."""
    return Tensor(x.shape, x.dtype, source="input") if x.source == "input" else forgotten(x)


def _parted(sequence: TensorSequence, position: Int) -> tuple[list[Run], list[Run]]:
    """The runs before a position, and those from it on. The first of the latter is not empty."""
    runs = list(sequence.runs)
    for i, run in enumerate(runs):
        if branch(position < run.count):
            if same(run.count, 1):
                return runs[:i], runs[i:]
            rest = Run(run.count - position, _another(run.element))
            return [*runs[:i], Run(position, run.element)], [rest, *runs[i + 1 :]]
        position -= run.count
    return runs, []


@op("SequenceAt")
def element_at(sequence: TensorSequence, given: Tensor) -> Tensor:
    position = _position(sequence, given)
    if len(runs := joined_runs(sequence)) == 1 and (not isinstance(position, int) or len(sequence.runs) == 1):
        run = runs[0]
    elif rest := _parted(sequence, position)[1]:
        run = rest[0]
    else:
        fail("{op} has no position {} in this sequence", position)
    return run.element if same(run.count, 1) else _another(run.element)


@op("SequenceInsert")
def insert(sequence: TensorSequence, x: Tensor, given: Tensor | None = None) -> TensorSequence:
    require(x.dtype == sequence.dtype, "{op} needs one dtype, got {} and {}", sequence.dtype, x.dtype)
    before, after = (
        (list(sequence.runs), []) if given is None else _parted(sequence, _position(sequence, given, spare=1))
    )
    return _sequence(x.dtype, [*before, Run(1, x), *after])


@op("SequenceErase")
def erase(sequence: TensorSequence, given: Tensor | None = None) -> TensorSequence:
    require(sequence.length >= 1, "{op} cannot erase from an empty sequence")
    before, after = _parted(sequence, _position(sequence, given))
    if not after:
        fail("{op} has no such position in this sequence")
    return _sequence(
        sequence.dtype, [*before, Run(after[0].count - 1, _another(after[0].element)), *after[1:]]
    )


@op("SplitToSequence")
def split_to_sequence(x: Tensor, given: Tensor | None = None, *, axis: int = 0, keepdims: int = 1) -> Any:
    axis = axis_in(axis, x.ndim)
    length = x.shape[axis]
    each: Int = 1
    if given is not None:
        unchecked(given.numel() >= 1, "at least one size")
        needs_rank(given, 0, 1, name="sizes")
        if given.ndim:
            needs_total(sizes := elements(given, "sizes"), length)
            return _sequence(x.dtype, [Run(1, derived(piece, x)) for piece in split_into(x, axis, sizes)])
        each = scalar(given, "size")
        require(each >= 1, "{op} cannot cut pieces of size {}", each)
    if not keepdims:
        # Unlike ONNX's text, onnxruntime drops the axis even if it is given one size for all pieces.
        unknown_if(simplified(each != 1), "onnxruntime's {op} is erratic with a size and keepdims=0")
        return _sequence(x.dtype, [Run(length, forgotten(x, without_axis(x.shape, axis)))])
    counts = (length // each, each), (select(length % each == 0, 0, 1), length % each)
    return _sequence(x.dtype, [Run(n, forgotten(x, with_size(x.shape, axis, size))) for n, size in counts])


@op("ConcatFromSequence")
def concat_from_sequence(sequence: TensorSequence, *, axis: int, new_axis: int = 0) -> Tensor:
    require(simplified(sequence.length >= 1), "{op} cannot join an empty sequence")
    if (listed := _joined_items(sequence, axis, new_axis)) is not None:
        return listed
    runs = joined_runs(sequence)
    if len(runs) > 1:
        runs = [run for run in runs if branch(run.count >= 1)]
    if not runs:
        fail("{op} cannot join an empty sequence")
    xs = [run.element for run in runs]
    axis = axis_in(axis, xs[0].ndim + bool(new_axis))
    shape = tuple(joined_shape(xs, None if new_axis else axis))
    if new_axis:
        return like(xs[0], (*shape[:axis], sequence.length, *shape[axis:]))
    return like(xs[0], with_size(shape, axis, total(run.count * run.element.shape[axis] for run in runs)))


def _joined_items(sequence: TensorSequence, axis: int, new_axis: int) -> Tensor | None:
    """A list of sizes, as TorchScript builds one."""
    items: list[Any] = []
    for run in sequence.runs:
        if run.element.items is None or run.element.ndim + bool(new_axis) != 1 or not same(run.count, 1):
            return None
        items += run.element.items
    is_vector = axis in (0, -1) and is_listable([len(items)])
    return Tensor((len(items),), sequence.dtype, tuple(items)) if is_vector else None


@op("Optional")
def optional(x: Tensor | TensorSequence | None = None, *, type: Any = None) -> Maybe:
    if x is not None:
        return Maybe(True, x, x.type_name)
    if type is None:
        raise SpecError("Optional needs an input or a type")
    kind = type.value.type
    dtype = name_of(kind.dtype)
    return Maybe(False, None, dtype if kind.elem_type is kind.dtype else f"seq({dtype})")


@op("OptionalHasElement")
def has_element(x: Plain | None = None) -> Tensor:
    return Tensor((), "bool", (x.is_present if isinstance(x, Maybe) else x is not None,))


@op("OptionalGetElement")
def get_element(x: Plain) -> Plain:
    if not isinstance(x, Maybe):
        return x
    # Whether the caller leaves an input out is no matter of sizes, and so refutes none.
    if any(var.role == "outcome" for var in variables_of(x.is_present)):
        may_fail_if(negate(x.is_present), "{op} fails if its optional has no value")
    else:
        require(x.is_present, "{op} is given an optional without a value")
    if x.content is None:
        fail("{op} is given an optional without a value")
    return x.content
