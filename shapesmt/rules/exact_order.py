"""The exact strides of an elementwise result, where one operand decides the order of all axes.

torch sorts the axes by that operand's strides; an axis of size 1 goes inside a longer one of equal stride.
It takes short cuts for operands of one shape that are all contiguous, all channels-last, or dense and alike.
"""

from collections.abc import Sequence
from itertools import combinations, groupby, pairwise

from shapesmt.rules import exact
from shapesmt.rules.axis_order import magnitude
from shapesmt.rules.exact import Maker
from shapesmt.rules.sorted_axes import sorted_layout
from shapesmt.rules.strides import CHANNELS_LAST, dense_strides
from shapesmt.spec.tensor import Case, Layout, Shape, TensorType, equal_shapes
from shapesmt.terms import Bool, Int, all_of, any_of, both, either, implies, negate, same


def exact_layout(operands: Sequence[TensorType], shape: Shape, rough: Layout, maker: Maker) -> Layout:
    """`rough` is what follows from the operands' strides without their cases."""
    layout, is_complete = _led(operands, shape, rough, maker)
    if is_complete or not (general := sorted_layout(operands, shape, maker)):
        return layout
    return general if general.known is True or layout.known is not True else layout


def _led(operands: Sequence[TensorType], shape: Shape, rough: Layout, maker: Maker) -> tuple[Layout, bool]:
    """The layout, and whether one operand decides it at any sizes."""
    position = next((i for i, x in enumerate(operands) if _may_span(x, shape)), None)
    if position is None or not (own := exact.exact_of(leader := operands[position])):
        return rough, False
    others = [x for x in operands[position + 1 :] if x.ndim >= 2]
    is_first = both(equal_shapes(leader.shape, shape), *(_is_silent(x, shape) for x in operands[:position]))
    leads = both(leader.layout is None or leader.layout.known, is_first)
    # Strides that are a choice between formats have no one order.
    is_choice = leader.layout is not None and not any(
        all(same(n, 1) or same(a, b) for n, a, b in zip(shape, leader.layout.strides, strides, strict=True))
        for _, strides in own.cases
    )
    is_choice = is_choice and len(own.cases) > 1
    # Only with one long axis at most is the result's layout known where the leader's is not.
    is_followed = sum(not same(size, 1) for size in shape) > 1 or leads
    plain: list[Case] = []
    cases: list[Case] = []
    ordered: list[tuple[Bool, Bool]] = []
    sure: list[tuple[Bool, Bool]] = []
    for when, strides in own.cases:
        result, is_ordered, ties = _sorted(when, shape, strides)
        outcomes, is_sure = _with_short_cuts(when, operands, shape, strides, result, maker)
        plain.append((when, result))
        ordered.append((when, is_ordered))
        sure.append((when, both(is_sure, *(_leaves_ties(x, shape, ties) for x in others))))
        for where, outcome in outcomes:
            cases += exact.split(
                where, is_choice or both(is_first, is_ordered, is_followed), outcome, rough.strides
            )
    applies = both(leads, exact.by_case(ordered))
    if applies is False:
        return rough, False
    if is_choice and (joined := exact.gathered(plain)):
        rough = Layout(exact.chosen(joined.cases), applies)
    elif is_choice:
        return rough, False
    is_decided = both(is_first, exact.by_case(ordered))
    is_sure = exact.by_case(sure)
    joined = exact.gathered(cases, both(own.known, is_decided, is_followed, is_sure))
    return rough._replace(exact=joined), is_decided is True and (
        is_sure is True or maker == "any" or not _all_known(others)
    )


def _all_known(operands: Sequence[TensorType]) -> bool:
    return all(x.layout is None or x.layout.known is True for x in operands)


def _may_span(x: TensorType, shape: Shape) -> bool:
    return x.ndim == len(shape) and all(same(n, 1) <= same(m, 1) for n, m in zip(x.shape, shape, strict=True))


def _is_silent(x: TensorType, shape: Shape) -> Bool:
    """Whether an operand is stretched along all of its axes but one, and so compares none."""
    kept = [n == m for n, m in zip(x.shape[::-1], shape[::-1], strict=False)]
    return all_of(negate(both(a, b)) for a, b in combinations(kept, 2))


def _sorted(when: Bool, shape: Shape, strides: Shape) -> tuple[Shape, Bool, list[tuple[int, int, Bool]]]:
    """The result's strides, where they are right, and the ties that a later operand may break.

    A tie has an axis, a later one, and where that has size 1 and may have the same stride.
    """
    if any(same(stride, 0) for stride in strides):
        return strides, False, []
    axes = sorted(range(len(shape)), key=lambda i: magnitude(strides[i]))
    groups = [list(group) for _, group in groupby(axes, lambda i: _identity(strides[i]))]
    is_one = [exact.given(when, size == 1) for size in shape]

    def claim(i: int) -> tuple[bool, bool, bool]:
        return is_one[i] is not True, is_one[i] is False, any(same(strides[i] * shape[i], s) for s in strides)

    # Of the axes that share a stride, only one can be longer than 1.
    mains = [max(group, key=claim) for group in groups]
    conditions = [is_one[i] for i in axes if i not in mains]
    for inner, outer in pairwise(mains):
        a, b = strides[inner], strides[outer]
        if exact.is_at_least(b, a * shape[inner]) is not True:
            conditions.append(
                either(negate(exact.is_at_least(a, b)), both(is_one[inner], exact.is_equal(a, b)))
            )
    result = list(strides)
    span: Int = 1
    for group, main in zip(groups, mains, strict=True):
        for i in group:
            result[i] = span
        span *= shape[main]
    level = {i: n for n, group in enumerate(groups) for i in group}
    ties = [
        (i, j, both(negate(is_one[i]), is_one[j], *(is_one[k] for k in mains[level[j] : level[i]])))
        for i, j in combinations(range(len(shape)), 2)
        if level[j] <= level[i] and is_one[j] is not False
    ]
    return tuple(result), all_of(conditions), ties


def _identity(stride: Int) -> tuple[bool, int]:
    return (True, stride) if isinstance(stride, int) else (False, id(stride))


def _leaves_ties(x: TensorType, shape: Shape, ties: Sequence[tuple[int, int, Bool]]) -> Bool:
    if x.layout is None:
        return True
    added, own = len(shape) - x.ndim, x.layout.exact
    conditions = []
    for i, j, is_tied in ties:
        if i >= added and is_tied is not False and not same(x.shape[i - added], 1):
            answers = [
                (when, same(s[i - added], 0) or exact.is_at_least(s[i - added], s[j - added]))
                for when, s in (own.cases if own else ())
            ]
            conditions.append(implies(is_tied, bool(own) and both(exact.is_exact(x), exact.by_case(answers))))
    return all_of(conditions)


def _with_short_cuts(
    when: Bool, operands: Sequence[TensorType], shape: Shape, own: Shape, result: Shape, maker: Maker
) -> tuple[list[Case], Bool]:
    """The cases that become of one, and where they are exact."""
    if maker == "sort":
        return [(when, result)], True
    is_dense = exact.agree(shape, own, result)
    if maker == "copy":
        return exact.split(when, is_dense, own, result), True
    orders = [tuple(range(len(shape))), *([CHANNELS_LAST["channels_last"]] if len(shape) == 4 else [])]
    formats = [dense_strides(shape, order) for order in orders]
    if maker == "any":
        options = [(is_dense, own), *((exact.agree(shape, result, s), s) for s in formats)]
        return [(when, result)], all_of(
            exact.are_same(s, result)
            or implies(applies, all_of(map(exact.is_equal, s, result, strict=False)))
            for applies, s in options
        )
    is_alike = all_of(equal_shapes(x.shape, shape) for x in operands)
    if is_alike is False:
        return [(when, result)], True
    others = operands[1:]
    cases: list[Case] = []
    taken: list[Bool] = []
    for strides in formats:
        applies = both(is_alike, exact.agree(shape, own, strides), *(_has(x, strides) for x in others))
        if all(exact.are_same(s, own) for s in (strides, result)):
            break
        taken.append(applies := exact.given(when, applies))
        cases.append((both(when, applies), strides))
        when = both(when, negate(applies))
    is_sure = (
        all_of(x.layout is None or x.layout.known for x in others) if any_of(taken) is not False else True
    )
    if not others:
        return [*cases, *exact.split(when, is_dense, own, result)], is_sure
    is_kept = either(negate(is_dense), any_of(taken), all_of(map(exact.is_equal, own, result, strict=False)))
    return [*cases, (when, result)], both(is_sure, is_kept)


def _has(x: TensorType, strides: Shape) -> Bool:
    if own := exact.exact_of(x):
        return exact.holds(own, lambda s: exact.agree(x.shape, s, strides))
    assert x.layout is not None
    return all_of(either(n == 1, a == b) for n, a, b in zip(x.shape, x.layout.strides, strides, strict=True))
