"""Values as their form and the numbers in it, to join the arms of a choice and to extend a loop's turns."""

from collections.abc import Iterable, Mapping, Sequence

from shapesmt.frontends.onnx.element_types import INTEGER_LIMITS
from shapesmt.frontends.onnx.values import Maybe, Plain, Run, Tensor, TensorSequence, forgotten, same_shape
from shapesmt.rules.ranges.elements import truth
from shapesmt.terms import Bool, Int, Term, product, select, term_of, total

# The place of a number in a value. Its last two parts are "size", "item", "count" or "present", and an index.
type Place = tuple[object, ...]


def joined_runs(sequence: TensorSequence) -> list[Run]:
    runs: list[Run] = []
    for run in sequence.runs:
        if runs and same_shape(runs[-1].element.shape, run.element.shape):
            is_callers = runs[-1].element.source == run.element.source == "input"
            runs[-1] = Run(runs[-1].count + run.count, run.element if is_callers else forgotten(run.element))
        else:
            runs.append(run)
    return runs


def form_of(x: Plain | None) -> object:
    if isinstance(x, Tensor):
        return x.dtype, x.ndim
    if isinstance(x, TensorSequence):
        return x.dtype, tuple(run.element.ndim for run in joined_runs(x))
    return x and (x.content_type, form_of(x.content))


def numbers_in(x: Plain | None, at: Place = ()) -> dict[Place, Int]:
    numbers: dict[Place, Int] = {}
    if isinstance(x, Tensor):
        numbers |= {(*at, "size", i): size for i, size in enumerate(x.shape)}
        if x.dtype in INTEGER_LIMITS or x.dtype == "bool":
            for i, item in enumerate(x.items or ()):
                numbers[(*at, "item", i)] = select(item, 1, 0) if x.dtype == "bool" else item
    elif isinstance(x, TensorSequence):
        for i, run in enumerate(joined_runs(x)):
            numbers |= {(*at, "count", i): run.count, **numbers_in(forgotten(run.element), (*at, i))}
    elif x is not None:
        numbers |= {(*at, "present", 0): select(x.is_present, 1, 0), **numbers_in(x.content, (*at, 0))}
    return numbers


def rebuilt(x: Plain, numbers: Mapping[Place, Int], at: Place = ()) -> Plain:
    """A value of the same form. Only a tensor's items may be missing from the numbers."""
    if isinstance(x, Tensor):
        return _tensor(x, numbers, at)
    if isinstance(x, TensorSequence):
        runs = enumerate(joined_runs(x))
        return TensorSequence(
            x.dtype,
            tuple(Run(numbers[*at, "count", i], _tensor(run.element, numbers, (*at, i))) for i, run in runs),
        )
    content = x.content and rebuilt(x.content, numbers, (*at, 0))
    assert not isinstance(content, Maybe)
    return Maybe(truth(numbers[*at, "present", 0]), content, x.content_type)


def _tensor(x: Tensor, numbers: Mapping[Place, Int], at: Place) -> Tensor:
    shape = [numbers[*at, "size", i] for i in range(x.ndim)]
    places = [(*at, "item", i) for i in range(len(x.items or ()))]
    if not places or not same_shape(shape, x.shape) or not all(place in numbers for place in places):
        return forgotten(x, shape)
    items = [numbers[place] for place in places]
    return Tensor(shape, x.dtype, tuple(map(truth, items) if x.dtype == "bool" else items))


def _either(condition: Bool, a: Int, b: Int) -> Int:
    """What both share stays outside, so that a row of choices gives a sum, and not a tree."""
    if not (isinstance(a, Term) and isinstance(b, Term)):
        return select(condition, a, b)
    own = set(b.items)
    shared = total(c * product(map(term_of, atoms)) for atoms, c in a.items if (atoms, c) in own)
    return shared + select(condition, a - shared, b - shared)


def padded(x: Plain, others: Iterable[Plain]) -> Plain:
    """An empty sequence takes the form of one that has tensors."""
    if isinstance(x, TensorSequence) and not x.runs:
        for other in others:
            if isinstance(other, TensorSequence) and other.runs:
                return TensorSequence(x.dtype, tuple(Run(0, forgotten(run.element)) for run in other.runs))
    return x


def merged(arms: Sequence[tuple[Bool, Plain]]) -> Plain | None:
    """One value with the choice inside its numbers, or None if the arms differ in form."""
    last = arms[-1][1]
    if all(x is last for _, x in arms):
        return last
    arms = [(path, padded(x, (y for _, y in arms))) for path, x in arms]
    last = arms[-1][1]
    if any(form_of(x) != form_of(last) for _, x in arms):
        return None
    numbers = numbers_in(last)
    for path, x in arms[-2::-1]:
        own = numbers_in(x)
        numbers = {place: _either(path, own[place], n) for place, n in numbers.items() if place in own}
    return rebuilt(last, numbers)
