"""Bounds on an element, as terms over the sizes. They need to hold only where the tensor is not empty."""

from collections.abc import Mapping
from functools import lru_cache

from shapesmt.rules.ranges.elements import (
    Untracked,
    axes_of,
    is_bit,
    modulo,
    outside_reads,
    rewritten,
    varies,
)
from shapesmt.spec.tensor import Shape
from shapesmt.terms import Atom, Facts, Formula, Int, Node, Term, Var, maximum, minimum, negate, same, select
from shapesmt.terms.nodes import by_key
from shapesmt.terms.polynomial import coefficients, divide_exactly, from_coefficients, split_linear, without

# The first and the last position on each axis.
Box = Mapping[Var, tuple[Int, Int]]
_STEPS = 1500
# A bound that grows past this is of no use to the solver, and costs more with each op.
_MAX_WEIGHT = 200


@lru_cache(maxsize=256)
def nonempty(shape: Shape) -> Facts:
    return Facts(*(size >= 1 for size in shape))


def box_of(shape: Shape) -> Box:
    return {var: (0, size - 1) for var, size in axes_of(shape).items()}


def enclosure(term: Int, shape: Shape) -> tuple[Int, Int]:
    search, box = _Search(nonempty(shape)), box_of(shape)
    return search.facts.simplify(search.lower(term, box)), search.facts.simplify(search.upper(term, box))


def threshold(term: Int, box: Box) -> tuple[Var, int, Int] | None:
    """(position, slope, rest), if the term is a multiple of one position plus what does not vary."""
    if isinstance(term, Term):
        for var in box:
            split = split_linear(term, var) if var in term.args else None
            if split and isinstance(split[0], int) and not varies(split[1]):
                return var, split[0], split[1]
    return None


def halves(comparison: Node, box: Box) -> tuple[Var, tuple[Int, Int], tuple[Int, Int]] | None:
    """A position, its span where the comparison holds, and its span where it does not."""
    found = threshold(comparison.args[0], box) if comparison.op == ">=" else None
    if not found:
        return None
    var, slope, rest = found
    first, last = box[var]
    cut = -(rest // slope) if slope > 0 else rest // -slope + 1
    below, above = (first, minimum(last, cut - 1)), (maximum(first, cut), last)
    return (var, above, below) if slope > 0 else (var, below, above)


def decided(term: Int, comparison: Formula, holds: bool) -> Int:
    """With the comparison's answer put in, and those of the others that differ from it by a constant."""
    fact = comparison if holds else negate(comparison)
    answers: dict[object, bool] = {fact: True, negate(fact): False}
    if isinstance(fact, Formula) and fact.op == ">=":
        for other in (node for node in outside_reads(term) if node.op == ">="):
            if isinstance(gain := other.args[0] - fact.args[0], int) and gain >= 0:
                answers[other] = True
            elif isinstance(total := other.args[0] + fact.args[0], int) and total < 0:
                answers[other] = False
    return rewritten(term, answers)


def _factored(term: Term, factor: Atom) -> tuple[Int, Int]:
    """(a, b) with `term = a*factor + b`, where `a` may hold the factor again."""
    slope = {rest: c for monomial, c in term.items if (rest := without(monomial, (factor,))) is not None}
    others = {monomial: c for monomial, c in term.items if factor not in monomial}
    return from_coefficients(slope), from_coefficients(others) + term.constant


class _Search:
    """Removes what varies, outermost first, so that the uses of one position or one read move together."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._steps = 0
        # What the case at hand shows not to be negative.
        self._slacks: tuple[Int, ...] = ()

    def lower(self, term: Int, box: Box) -> Int:
        return -self.upper(-term, box)

    def upper(self, term: Int, box: Box) -> Int:
        if not isinstance(term, Term) or not varies(term):
            return term
        self._steps += 1
        if self._steps > _STEPS:
            raise Untracked
        bound = self._opened(term, box)
        if isinstance(bound, Term) and bound.weight > _MAX_WEIGHT:
            raise Untracked
        for slack in self._slacks:  # it may bound the term itself, as in `where(x < n, x, 0)`
            lead = next(monomial for monomial in coefficients(slack) if any(map(varies, monomial)))
            factor = -coefficients(term).get(lead, 0) // coefficients(slack)[lead]
            if factor > 0 and not varies(term + factor * slack):
                bound = self._least(bound, term + factor * slack)
        return bound

    def _opened(self, term: Term, box: Box) -> Int:
        choice = next((node for node in outside_reads(term) if node.op == "if"), None)
        if choice is not None:
            return self._by_cases(term, choice.args[0], box)
        outer = max(filter(varies, term.args), key=by_key)
        slope, rest = _factored(term, outer)
        if outer.op == "//" and (factor := divide_exactly(slope, outer.args[1])) is not None:
            x, y = outer.args
            if varies(rest) and not varies(factor) and not varies(rest + factor * x):
                return self.upper(factor * (x - modulo(x, y)) + rest, box)
        sign = self._sign(slope, box)
        if outer.op in ("min", "max"):
            a, b = (self.upper(slope * arm + rest, box) for arm in outer.args)
            return self._least(a, b) if sign == (1 if outer.op == "min" else -1) else self._most(a, b)
        low, high = self._ends(outer, box)
        if sign:
            return self.upper(slope * (high if sign > 0 else low) + rest, box)
        return self._most(self.upper(slope * low + rest, box), self.upper(slope * high + rest, box))

    def _most(self, a: Int, b: Int) -> Int:
        return self.facts.simplify(maximum(a, b))

    def _least(self, a: Int, b: Int) -> Int:
        return self.facts.simplify(minimum(a, b))

    def _sign(self, term: Int, box: Box) -> int:
        if self.facts.proves(self.lower(term, box) >= 0):
            return 1
        return -1 if self.facts.proves(self.upper(term, box) <= 0) else 0

    def _ends(self, outer: Atom, box: Box) -> tuple[Int, Int]:
        if isinstance(outer, Var):
            return box[outer]
        if outer.op == "read":
            return outer.args[1], outer.args[2]
        x, y = outer.args  # a quotient or a remainder, by a positive number that does not vary
        low, high = self.lower(x, box), self.upper(x, box)
        if outer.op == "//":
            return low // y, high // y
        if same(low, 0):
            return 0, minimum(y - 1, high)
        wraps = self.facts.simplify(low // y != high // y)
        return select(wraps, 0, low % y), select(wraps, y - 1, high % y)

    def _by_cases(self, term: Term, condition: Formula, box: Box) -> Int:
        if not varies(condition):
            return self._by_sizes(term, condition, box)
        inside = list(outside_reads(condition))
        for node in inside:
            if node.op == "read" and is_bit(node):
                return self._most(*(self.upper(rewritten(term, {node: value}), box) for value in (0, 1)))
            if node.op == "if":
                return self._by_cases(term, node.args[0], box)
        comparison = next(node for node in inside if node.op in (">=", "==", "!="))
        assert isinstance(comparison, Formula)
        if_so, if_not = (decided(term, comparison, holds) for holds in (True, False))
        if split := halves(comparison, box):
            var, span, other_span = split
            is_never, is_always = (self.facts.simplify(a > b) for a, b in (span, other_span))
            a = 0 if is_never is True else self._within(if_so, var, span, box)
            b = 0 if is_always is True else self._within(if_not, var, other_span, box)
            return select(is_never, b, select(is_always, a, self._most(a, b)))
        slack = comparison.args[0]
        if comparison.op == ">=":
            return self._most(self._given(if_so, box, slack), self._given(if_not, box, -1 - slack))
        equal, unequal = (if_so, if_not) if comparison.op == "==" else (if_not, if_so)
        return self._most(self._given(equal, box, slack, -slack), self.upper(unequal, box))

    def _by_sizes(self, term: Term, condition: Formula, box: Box) -> Int:
        choices = [node for node in outside_reads(term) if node.op == "if" and node.args[0] is condition]
        a, b = (self.upper(rewritten(term, {c: c.args[arm] for c in choices}), box) for arm in (1, 2))
        return select(condition, a, b)

    def _within(self, term: Int, var: Var, span: tuple[Int, Int], box: Box) -> Int:
        first, last = map(self.facts.simplify, span)
        return self.upper(
            rewritten(term, {var: first}) if same(first, last) else term, {**box, var: (first, last)}
        )

    def _given(self, term: Int, box: Box, *nonnegative: Int) -> Int:
        before, self._slacks = self._slacks, (*self._slacks, *filter(varies, nonnegative))
        bound = self.upper(term, box)
        self._slacks = before
        return bound
