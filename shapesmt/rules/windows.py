"""What the ops on images share: batches, sliding windows, and checks that torch makes only at times."""

from collections.abc import Sequence
from dataclasses import replace

from shapesmt.rules.arguments import Ints, at_least, needs_rank
from shapesmt.rules.formats import formatted
from shapesmt.rules.layouts import result_of
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.tensor import Shape, TensorType, Values
from shapesmt.spec.tracing import require, unknown, unknown_if
from shapesmt.terms import Bool, Int, Term, all_of, both, ceildiv, either, minimum, negate, product, same
from shapesmt.terms.floats import real, rounded, to_float


def images(x: TensorType, rank: int) -> tuple[Shape, Int, Shape]:
    """(batch, channels, spatial sizes); the batch axis is optional."""
    needs_rank(x, rank + 1, rank + 2)
    return x.shape[: -rank - 1], x.shape[-rank - 1], x.shape[-rank:]


def not_empty(x: TensorType, sizes: Shape, *, unless: Bool = False) -> None:
    is_filled = all_of(size != 0 for size in sizes)
    require(either(is_filled, unless), "{op} allows only the batch of {} to be empty", x.shape)


def each_axis(value: Ints, rank: int, name: str) -> Shape:
    """Unlike `per_axis`, this does not stretch a list of one."""
    values = tuple(value) if isinstance(value, Sequence) else (value,) * rank
    require(len(values) == rank, "{op} needs {} values for {}, got {}", rank, name, len(values))
    return values


def loosely_require(unchecked: Bool, condition: Bool, template: str, *args: object) -> None:
    """A requirement that torch may overlook where it is `unchecked`."""
    unknown_if(both(unchecked, negate(condition)), "{op} may not notice that its arguments do not fit")
    require(condition, template, *args)


def window_count(
    size: Int,
    kernel: Int,
    stride: Int,
    padding: Int,
    dilation: Int,
    ceil_mode: bool = False,
    after: Int | None = None,
) -> Int:
    """`after` is the padding at the far end, if that differs."""
    after = padding if after is None else after
    at_least(1, "the kernel size", kernel)
    at_least(1, "the stride", stride)
    at_least(1, "the dilation", dilation)
    at_least(0, "the padding", padding)
    reach, padded = dilation * (kernel - 1) + 1, size + padding + after
    padding_note, shown = ("", ()) if same(padding, 0) else (" with padding {}", (padding,))
    if not same(after, padding):
        padding_note, shown = " with padding {} and {}", (padding, after)  # type: ignore[assignment]
    slack = padded - reach + (stride - 1 if ceil_mode else 0)
    require(
        slack >= 0, "{op} cannot fit a window of {} in an axis of size {}" + padding_note, reach, size, *shown
    )
    count = slack // stride + 1
    if not ceil_mode or (reach - after >= stride) is True:
        return count
    # A last window that would start in the right padding is dropped.
    return minimum(count, ceildiv(size + padding, stride))


def pooled_result(x: TensorType, rank: int, shape: Shape) -> TensorType:
    if x.ndim == rank + 2:
        return formatted([x], shape)
    return TensorType(shape, x.dtype) if rank < 3 else result_of([x], shape, x.dtype)


def with_positions(maxima: TensorType, spatial: Shape) -> tuple[TensorType, TensorType]:
    """The maxima, and where in its flattened image each one lies."""
    return maxima, replace(maxima, dtype="int64", values=Values(0, product(spatial) - 1, attained=False))


def scaled(size: Int, factor: Number) -> Int:
    """`int(size * factor)`"""
    if isinstance(factor, int | Term):
        return size * factor
    if isinstance(factor, float):
        if not abs(factor) < 2**32:
            unknown(f"{{op}} has no rule for a factor of {factor}")
        numerator, denominator = factor.as_integer_ratio()
        # Such a factor, 0.5 or 1.25 say, multiplies exactly up to 2**45, which is past any real size.
        if 0 <= numerator < 256 and denominator <= 256:
            return size * numerator // denominator
    return rounded("trunc", real("f*", to_float(size), factor))
