"""Whether the values of an index tensor lie within an axis."""

from __future__ import annotations

from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import may_fail_if, require
from shapesmt.terms import Bool, Int, both, either, negate


def check_indices(
    index: TensorType, size: Int, *, wraps: bool = False, unused: Bool = False, unread: Bool = False
) -> None:
    """The caller's own indices are taken to be valid if any index is. Computed ones must be shown to be.

    torch looks at no index if it is `unused`, and only at the axis if it is `unread`.
    """
    unused = either(unused, index.numel() == 0)
    require(either(size >= 1, unused), "{op} cannot index an axis of size 0")
    unused = either(unused, unread)
    if index.values is None:
        return
    low, high, attained = index.values
    fits = low is not None and high is not None and both(low >= (-size if wraps else 0), high < size)
    if attained:
        require(either(fits, unused), "{op} looks up indices {} to {} in an axis of size {}", low, high, size)
    else:
        may_fail_if(negate(either(fits, unused)), "the indices of {op} are computed, and may be out of range")


def check_range(x: TensorType, least: Int, most: Int, name: str) -> None:
    """Like `check_indices`, for integers that are not positions on an axis, such as lengths."""
    if x.values is None:
        return
    low, high, attained = x.values
    fits = either(x.numel() == 0, low is not None and high is not None and both(low >= least, high <= most))
    if attained:
        require(fits, "{op} needs {} from {} to {}, got {} to {}", name, least, most, low, high)
    else:
        may_fail_if(negate(fits), f"the {name} of {{op}} are computed, and may be out of range")
