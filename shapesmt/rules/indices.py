"""Whether the values of an index tensor lie within an axis."""

from __future__ import annotations

from shapesmt.spec.builder import running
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
    first = -size if wraps else 0
    element = running.get().provenance.elements.get(index)
    seen = (low, high) if attained else element and element.seen
    if seen and seen[0] is not None and seen[1] is not None:
        overflows = not attained and element is not None and negate(element.valid)
        fits = either(both(seen[0] >= first, seen[1] < size), unused, overflows)
        require(fits, "{op} looks up indices {} to {} in an axis of size {}", *seen, size)
        unused = either(unused, negate(fits))
    if not attained or low is None or high is None:
        fits = low is not None and high is not None and both(low >= first, high < size)
        may_fail_if(negate(either(fits, unused)), "the indices of {op} are computed, and may be out of range")
