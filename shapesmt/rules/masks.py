"""How many elements of a mask are set. A count belongs to a condition on the element, over a shape."""

from shapesmt.rules.ranges.bounds import Box, box_of, halves, threshold
from shapesmt.rules.ranges.elements import (
    axes_of,
    element_of,
    is_bit,
    is_restricted,
    mentions,
    name_of,
    outside_reads,
    reads_in,
    rewritten,
    source_of,
    truth,
    varies,
)
from shapesmt.rules.ranges.witnesses import is_unbounded, seen_values
from shapesmt.spec.builder import running
from shapesmt.spec.provenance import Element, Mask
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.terms import (
    Bool,
    Formula,
    Int,
    Node,
    Term,
    Var,
    all_of,
    both,
    floordiv,
    maximum,
    minimum,
    negate,
    product,
    same,
    select,
)

__all__ = ["count_of", "count_true", "is_restricted", "note_even_copy"]
# The most comparisons, or parts of a conjunction, that a count takes apart.
_MAX_PARTS = 6


def count_true(mask: TensorType) -> Int:
    return count_of(element_of(mask), mask.shape)


def count_of(element: Element, shape: Shape) -> Int:
    count = _count(truth(element.term), shape)
    if element.valid is True:
        return count
    return select(element.valid, count, running.get().outcome(0, product(shape), (element, shape), True))


def note_even_copy(copy: Element, shape: Shape, original: Element, original_shape: Shape) -> None:
    """The copy holds each element of the original equally often."""
    if copy.valid is not True or original.valid is not True:
        return
    provenance = running.get().provenance
    new, old = _narrowed(truth(copy.term), shape)[0], _narrowed(truth(original.term), original_shape)[0]
    if isinstance(new.condition, Formula) and not {new, _opposite(new)} & provenance.masks.keys():
        provenance.masks.setdefault(old, None)
        provenance.masks.setdefault(new, None if _opposite(new) in provenance.masks else old)


def _opposite(mask: Mask) -> Mask:
    return mask._replace(condition=negate(mask.condition))


def _narrowed(condition: Bool, shape: Shape) -> tuple[Mask, Int]:
    """Without the axes along which the mask is only repeated, and the number of repeats."""
    axes = axes_of(shape)
    kept = [size if mentions(condition, var) else 1 for var, size in axes.items()]
    while kept and same(kept[0], 1):
        kept.pop(0)
    return Mask(condition, tuple(kept)), product(n for var, n in axes.items() if not mentions(condition, var))


def _count(condition: Bool, shape: Shape) -> Int:
    mask, repeats = _narrowed(condition, shape)
    return repeats * _count_once(mask)


def _count_once(mask: Mask) -> Int:
    (condition, shape), provenance = mask, running.get().provenance
    size = product(shape)
    if not isinstance(condition, Formula) or not varies(condition) or same(size, 0):
        return select(condition, size, 0)
    if not reads_in(condition) and (exact := _exact(condition, box_of(shape), _MAX_PARTS)) is not None:
        return exact
    if original := provenance.masks.get(mask):
        return _count_once(original) * floordiv(size, product(original.shape), nonzero=True)
    opposite = _opposite(mask)
    if provenance.masks.get(opposite) or condition.op == "or" or opposite in provenance.counted:
        return size - _count_once(opposite)
    lower: Int = 0
    upper, is_related = size, _overlaps_another(mask)
    if condition.op == "and" and len(condition.args) <= _MAX_PARTS:
        *others, last = sorted(condition.args, key=lambda part: part.key)
        # Two conditions on the same data, with no count so far, are better taken as one.
        if (is_related and mask not in provenance.counted) or not _names(all_of(others)) & _names(last):
            a, b = _count(all_of(others), shape), _count(last, shape)
            lower, upper, is_related = maximum(a + b - size, 0), minimum(a, b), False
    provenance.masks.setdefault(mask, None)
    if mask not in provenance.counted:
        provenance.counted[mask] = is_related or not _is_free(mask)
    return running.get().outcome(lower, upper, mask, provenance.counted[mask])


def _exact(condition: Bool, box: Box, fuel: int) -> Int | None:
    """Cuts the box in two at each comparison of a position with the sizes."""
    if not varies(condition):
        return select(condition, product(maximum(last - first + 1, 0) for first, last in box.values()), 0)
    comparison = next(node for node in outside_reads(condition) if node.op in (">=", "==", "!="))
    assert isinstance(comparison, Formula)
    if not fuel or not threshold(term := comparison.args[0], box):
        return None
    if comparison.op != ">=":
        is_zero = both(term >= 0, term <= 0)
        spelled = is_zero if comparison.op == "==" else negate(is_zero)
        return _exact(rewritten(condition, {comparison: spelled}), box, fuel - 1)
    split = halves(comparison, box)
    assert split
    a, b = (
        _exact(rewritten(condition, {comparison: holds}), {**box, split[0]: span}, fuel - 1)
        for holds, span in ((True, split[1]), (False, split[2]))
    )
    return None if a is None or b is None else a + b


def _is_free(mask: Mask) -> bool:
    """Whether the data can give any count that its bounds allow."""
    condition, shape = mask
    assert isinstance(condition, Formula)
    if condition.op in ("and", "or"):
        parts = [_narrowed(part, shape) for part in condition.args]
        is_whole = [same(repeats, 1) and _is_free(part) for part, repeats in parts]
        return any(is_whole) and all(
            whole or not reads_in(part.condition) or _is_free(part)
            for whole, (part, _) in zip(is_whole, parts, strict=True)
        )
    reads = reads_in(condition)
    if not reads or any(source_of(read).freedom in ("fixed", "whole") for read in reads):
        return False
    if not any(map(_never_repeats, reads)):
        return False
    if any(node.op == "var" for node in outside_reads(condition)):  # such as a mask made from lengths
        return condition.op == ">=" and all(is_unbounded(source_of(read)) for read in reads)
    if all(is_unbounded(source_of(read)) for read in reads) or (len(reads) == 1 and is_bit(reads[0])):
        return True
    seen = seen_values(select(condition, 1, 0), shape, 0, 1)
    return seen is not None and same(seen[0], 0) and same(seen[1], 1)


def _never_repeats(read: Node) -> bool:
    """Whether each place in the mask reads another element, as it does through slices and transposes."""
    return all(isinstance(node, Term | Var) for i in read.args[4:] for node in outside_reads(i)) and all(
        sum(node.op == "var" for node in outside_reads(i)) <= 1 for i in read.args[4:]
    )


def _overlaps_another(mask: Mask) -> bool:
    """Whether a mask that is already counted reads the same data, so that the two counts are related."""
    names = _names(mask.condition)
    return any(names & _names(other.condition) for other in running.get().provenance.counted)


def _names(condition: Bool) -> set[Var]:
    return set(map(name_of, reads_in(condition)))
