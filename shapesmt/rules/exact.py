"""The strides of all axes, with those of size 1, as torch computes them. See `Exact`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from shapesmt.rules.strides import dense_strides
from shapesmt.spec.tensor import Case, Exact, Layout, Shape, TensorType
from shapesmt.terms import Bool, Int, all_of, any_of, both, either, negate, product, same, select
from shapesmt.terms.logic import conjuncts
from shapesmt.terms.polynomial import content, divide_exactly

# How an elementwise result is made: by a kernel that takes torch's short cuts, by one that has a number among
# its operands and so only sorts, or as a copy, which keeps dense strides.
# With "any", strides are exact where all agree.
Maker = Literal["kernel", "sort", "copy", "any"]
_MAX_CASES = 8


def are_same(a: Sequence[Int], b: Sequence[Int]) -> bool:
    return all(map(same, a, b, strict=False))


def exactly(strides: Shape, known: Bool = True) -> Layout:
    """Each stride must be the constant 0, or positive unless the tensor is empty."""
    return Layout(strides, known, Exact(((True, strides),)))


def as_given(strides: Shape, shape: Shape = ()) -> Layout:
    """Any strides that are not negative, such as those that a user states."""
    count = product(shape)
    is_plain = all(isinstance(s, int) or divide_exactly(count * content(s), s) is not None for s in strides)
    return exactly(strides) if is_plain and not same(count, 0) else Layout(strides)


def exact_of(x: TensorType) -> Exact | None:
    if x.layout is None:
        return Exact(((True, dense_strides(x.shape, range(x.ndim))),))
    return x.layout.exact


def is_exact(x: TensorType) -> Bool:
    if x.layout is None or x.layout.exact is None:
        return x.layout is None
    return both(x.layout.known, x.layout.exact.known)


def given(when: Bool, condition: Bool) -> Bool:
    """The condition, or a constant if `when` plainly settles it."""
    facts = conjuncts(when)
    if all(any(part is fact for fact in facts) for part in conjuncts(condition)):
        return True
    denials = map(negate, (condition, *conjuncts(condition)))
    return False if any(denial is fact for denial in denials for fact in facts) else condition


def split(when: Bool, condition: Bool, yes: Shape, no: Shape) -> list[Case]:
    condition = are_same(yes, no) or given(when, condition)
    cases = [(both(when, condition), yes), (both(when, negate(condition)), no)]
    return [case for case in cases if case[0] is not False]


def gathered(cases: Iterable[Case], known: Bool = True) -> Exact | None:
    """Joins the cases that have the same strides. There must be one for any sizes."""
    groups: list[tuple[list[Bool], Shape]] = []
    for when, strides in cases:
        if group := next((group for group in groups if are_same(group[1], strides)), None):
            group[0].append(when)
        elif when is not False:
            groups.append(([when], strides))
    if not 0 < len(groups) <= _MAX_CASES:
        return None
    if len(groups) == 1:
        return Exact(((True, groups[0][1]),), known)
    return Exact(tuple((any_of(whens), strides) for whens, strides in groups), known)


def mapped(x: TensorType, function: Callable[[Shape], Iterable[Int]]) -> Exact | None:
    """For a view whose strides are a function of those of `x`."""
    exact = exact_of(x)
    return exact and gathered(((when, tuple(function(s))) for when, s in exact.cases), exact.known)


def by_case(answers: Sequence[tuple[Bool, Bool]]) -> Bool:
    """One condition, from one for each case."""
    if all(answer is answers[0][1] for _, answer in answers):
        return answers[0][1]
    answers = [(when, given(when, answer)) for when, answer in answers]
    if all(answer is True for _, answer in answers):
        return True
    return any_of(both(when, answer) for when, answer in answers)


def holds(exact: Exact, test: Callable[[Shape], Bool]) -> Bool:
    return by_case([(when, test(strides)) for when, strides in exact.cases])


def chosen(cases: Sequence[Case]) -> Shape:
    *others, (_, result) = cases
    for when, strides in others:
        result = tuple(select(when, a, b) for a, b in zip(strides, result, strict=True))
    return result


def is_at_least(a: Int, b: Int) -> Bool:
    """`a >= b`, for the exact strides of a tensor that is not empty."""
    if same(b, 0) or same(a, 0):
        return same(b, 0)
    if same(a, b) or divide_exactly(a, b) is not None:
        return True
    ratio = divide_exactly(b, a)
    return a >= b if ratio is None else ratio == 1


def agree(shape: Shape, a: Shape, b: Shape) -> Bool:
    """Whether exact strides are equal, except on axes of size 1."""
    return all_of(either(n == 1, is_equal(s, t)) for n, s, t in zip(shape, a, b, strict=True))


def is_equal(a: Int, b: Int) -> Bool:
    return same(a, b) or both(is_at_least(a, b), is_at_least(b, a))


def with_new_axes(shape: Shape, strides: Sequence[Int | None]) -> Shape:
    """Fills in the stride that unsqueeze gives to each new axis."""
    result: list[Int] = []
    for i in reversed(range(len(shape))):
        stride = strides[i]
        result.append(stride if stride is not None else result[-1] * shape[i + 1] if result else 1)
    return tuple(result[::-1])


def from_the_right(
    when: Bool, shape: Shape, options: Sequence[tuple[Bool, Int | None, Int]], innermost: Int
) -> list[Case]:
    """Each axis has a condition, its stride if that holds, and its stride otherwise.

    None stands for a stride that just clears the next axis, or for `innermost` on the last axis.
    """
    cases: list[Case] = [(when, ())]
    for i, (condition, yes, no) in reversed(list(enumerate(options))):
        previous, cases = cases, []
        for where, inner in previous:
            stride = yes if yes is not None else inner[0] * shape[i + 1] if inner else innermost
            cases += split(where, condition, (stride, *inner), (no, *inner))
        if len(cases) > 4 * _MAX_CASES:
            return []
    return cases
