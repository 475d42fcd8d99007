"""Whether the values of an index tensor lie within an axis."""

from shapesmt.spec.builder import running
from shapesmt.spec.tensor import ANY_VALUES, TensorType, Values
from shapesmt.spec.tracing import may_fail_if, require
from shapesmt.terms import Bool, Int, both, either, negate


class BatchSizes(Values):
    """The values of the batch_sizes that packing made: the first is `high`, and they add up to `rows`."""

    rows: Int | None = None
    # Other tensors with this range of values need not have this order or sum.
    __hash__ = object.__hash__


def expect_range(x: TensorType, least: Int, most: Int | None) -> None:
    """Notes what the caller's own integers are taken to be, for whoever makes such inputs."""
    if x.values is None:
        builder = running.get()
        builder.constraints.supply.expect(x, builder.path, least, most)


def check_indices(
    index: TensorType, size: Int, *, wraps: bool = False, unused: Bool = False, unread: Bool = False
) -> None:
    """The caller's own indices are taken to be valid if any index is. Computed ones must be shown to be.

    torch looks at no index if it is `unused`, and only at the axis if it is `unread`.
    """
    unused = either(unused, index.numel() == 0)
    require(either(size >= 1, unused), "{op} cannot index an axis of size 0")
    expect_range(index, 0, size - 1)
    if index.values is not None:
        seen, fits, is_decided = _judged(index, -size if wraps else 0, size - 1, either(unused, unread))
        require(fits, "{op} looks up indices {} to {} in an axis of size {}", *seen, size)
        may_fail_if(negate(is_decided), "the indices of {op} are computed, and may be out of range")


def check_range(x: TensorType, least: Int, most: Int, name: str) -> None:
    """Like `check_indices`, for integers that are not positions on an axis, such as lengths."""
    expect_range(x, least, most)
    if x.values is not None:
        seen, fits, is_decided = _judged(x, least, most, x.numel() == 0)
        require(fits, "{op} needs {} from {} to {}, got {} to {}", name, least, most, *seen)
        may_fail_if(negate(is_decided), f"the {name} of {{op}} are computed, and may be out of range")


def _judged(x: TensorType, least: Int, most: Int, unused: Bool) -> tuple[tuple[Int, Int], Bool, Bool]:
    """The extremes that are known to occur, whether they fit, and whether that settles it for all values."""
    low, high, attained = x.values or ANY_VALUES
    if attained and low is not None and high is not None:
        return (low, high), either(both(low >= least, high <= most), unused), True
    all_fit = either(low is not None and high is not None and both(low >= least, high <= most), unused)
    element = running.get().provenance.elements.get(x)
    if element is None or element.seen is None:
        return (least, most), True, all_fit
    fits = either(both(element.seen[0] >= least, element.seen[1] <= most), unused, negate(element.valid))
    return element.seen, fits, either(all_fit, negate(fits))
