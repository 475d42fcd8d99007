"""Values that an element really takes, at some position and with some data."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice, product

from shapesmt.rules.ranges.bounds import box_of, nonempty, threshold
from shapesmt.rules.ranges.elements import (
    LIMITS,
    axes_of,
    can_be_uniform,
    mentions,
    outside_reads,
    parts,
    reads_in,
    rewritten,
    source_of,
    sources_in,
    varies,
)
from shapesmt.spec.provenance import Source
from shapesmt.spec.tensor import Shape
from shapesmt.terms import Facts, Formula, Int, Var, as_atom, maximum, minimum, same

_POINTS = 150
# The most values of which none is known to beat another, in one end of a range.
_RIVALS = 6


def seen_values(term: Int, shape: Shape, low: Int, high: Int) -> tuple[Int, Int] | None:
    """The least and the greatest value found. The search ends once it has met the bounds."""
    facts, values = nonempty(shape), dict[object, Int]()
    has_low = has_high = False
    for value in map(facts.simplify, islice(_samples(term, shape), _POINTS)):
        if value not in values:
            values[value] = value
            has_low, has_high = has_low or facts.proves(value <= low), has_high or facts.proves(value >= high)
            if has_low and has_high:
                break
    if not values:
        return None
    least = low if has_low else -_greatest([-value for value in values.values()], facts)
    return least, high if has_high else _greatest(list(values.values()), facts)


def _greatest(values: Sequence[Int], facts: Facts) -> Int:
    rivals: list[Int] = []
    for value in values:
        if not any(facts.proves(value <= rival) for rival in rivals):
            rivals = [*(rival for rival in rivals if not facts.proves(rival <= value)), value][:_RIVALS]
    return reduce(maximum, rivals)


def _samples(term: Int, shape: Shape) -> Iterator[Int]:
    if not can_be_uniform(term) and not _reads_one_end(term, shape):
        return
    uniform = rewritten(term, {}, uniformly=True)
    sources = {name: source for name, source in sources_in(term).items() if mentions(uniform, name)}
    options = {name: _data_to_try(uniform, name, source, shape) for name, source in sources.items()}
    for var, (first, last) in box_of(shape).items():
        if mentions(uniform, var):
            options[var] = _distinct(first, last, *_clamped(_turns(uniform, var), first, last))
    for point in product(*options.values()):
        yield rewritten(uniform, dict(zip(options, point, strict=True)))


def _reads_one_end(term: Int, shape: Shape) -> bool:
    """Whether the term has a single read, which can meet either end of its source's range."""
    read, *others = reads_in(term)
    source = source_of(read)
    if others or source.freedom != "whole":
        return not others and source.freedom == "anywhere"
    index = [
        (as_atom(i), size) for i, size in zip(read.args[4:], source.shape, strict=True) if not same(size, 1)
    ]
    return (
        all(isinstance(var, Var) and same(size, axes_of(shape).get(var)) for var, size in index)
        and len({var for var, _ in index}) == len(index)
        and not any(node.op == "var" for node in outside_reads(term))
    )


def _data_to_try(uniform: Int, name: Var, source: Source, shape: Shape) -> list[Int]:
    if not is_unbounded(source):
        has_any = source.freedom in ("free", "alone")
        turns = _clamped(_turns(uniform, name), source.low, source.high) if has_any else ()
        return _distinct(source.low, source.high, *turns)
    # The caller's own integers are taken to suit the arithmetic done on them, but may compare either way.
    if name in parts(uniform, lambda node: not isinstance(node, Formula)):
        return []
    return _distinct(0, *_clamped([*_turns(uniform, name), *shape], 0, source.high))


def is_unbounded(source: Source) -> bool:
    return any(same(source.low, a) and same(source.high, b) for a, b in LIMITS.values() if b > 1)


def _turns(term: Int, var: Var) -> Iterator[Int]:
    """Values of the variable at which the term may jump or change its direction."""
    for node in parts(term):
        is_kink = node.op in ("min", "max")
        if is_kink or node.op in (">=", "==", "!=", "%"):
            found = threshold(node.args[0] - node.args[1] if is_kink else node.args[0], {var: (0, 0)})
            if found and not (node.op == "%" and varies(node.args[1])):
                _, slope, rest = found
                if node.op == "%":
                    yield from ((end - rest) * slope % node.args[1] for end in (0, -1))
                else:
                    yield from (-rest // slope + step for step in (0, -1, 1))


def _clamped(values: Iterator[Int] | Sequence[Int], low: Int, high: Int) -> list[Int]:
    return [minimum(maximum(value, low), high) for value in values]


def _distinct(*values: Int) -> list[Int]:
    return list(dict.fromkeys(values))
