"""Integer terms in normal form: polynomials over atoms."""

import weakref
from collections.abc import Callable, Iterable
from math import gcd
from typing import NoReturn

from shapesmt.errors import LimitError
from shapesmt.terms import intervals
from shapesmt.terms.intervals import Interval
from shapesmt.terms.nodes import Atom, Bool, Node, by_key, intern

MAX_BITS = 512
MAX_DEGREE = 64
MAX_MONOMIALS = 20_000

Monomial = tuple[Atom, ...]
Items = tuple[tuple[Monomial, int], ...]
Coefficients = dict[Monomial, int]


class Term(Node):
    """A sum of coefficients times monomials, in graded lexicographic order, plus a constant."""

    __slots__ = ("constant", "form", "interval", "items")

    def __init__(self, items: Items, constant: int) -> None:
        atoms = tuple(dict.fromkeys(a for monomial, _ in items for a in monomial))
        shape = tuple([(2 * c, *[a.key[2] for a in monomial]) for monomial, c in items])
        super().__init__("sum", atoms, (2 * constant, shape))
        self.items = items
        self.constant = constant
        self.form: tuple[int, Term] | None = None  # see `primitive`
        self.nonlinear |= len(items[0][0]) > 1
        self.weight += sum(len(monomial) for monomial, _ in items) - len(atoms)
        checked(constant)
        for _, coefficient in items:
            checked(coefficient)
        if len(items[0][0]) > MAX_DEGREE:
            raise LimitError(f"a product of more than {MAX_DEGREE} sizes is past the limit")
        self.interval: Interval = enclose(items, constant, lambda a: a.interval)

    __hash__ = Node.__hash__

    def __bool__(self) -> NoReturn:
        raise TypeError(f"`{self}` depends on the sizes, so it is neither True nor False")

    def __add__(self, other: Int) -> Int:
        if isinstance(other, int):
            return _term(self.items, self.constant + other) if other else self
        return total((self, other))

    __radd__ = __add__

    def __neg__(self) -> Int:
        return self * -1

    def __sub__(self, other: Int) -> Int:
        if isinstance(other, int):
            return self + -other
        return 0 if other is self else combination(((1, self), (-1, other)))

    def __rsub__(self, other: int) -> Int:
        return combination(((1, other), (-1, self)))

    def __mul__(self, other: Int) -> Int:
        if isinstance(other, Term):
            return from_coefficients(multiply(coefficients(self), coefficients(other)))
        if other in (0, 1):
            return self if other else 0
        return _term(tuple([(m, c * other) for m, c in self.items]), self.constant * other)

    __rmul__ = __mul__

    # As in Python, `//` and `%` have no value at a zero divisor: the caller must require a nonzero one.
    def __floordiv__(self, other: Int) -> Int:
        return division.floordiv(self, other, nonzero=True)

    def __rfloordiv__(self, other: int) -> Int:
        return division.floordiv(other, self, nonzero=True)

    def __mod__(self, other: Int) -> Int:
        return self - other * (self // other)

    def __rmod__(self, other: int) -> Int:
        return other - self * (other // self)

    def __eq__(self, other: Int) -> Bool:  # type: ignore[override]
        return logic.is_zero(self - other) if isinstance(other, int | Term) else NotImplemented

    def __ne__(self, other: Int) -> Bool:  # type: ignore[override]
        return logic.negate(self == other) if isinstance(other, int | Term) else NotImplemented

    def __ge__(self, other: Int) -> Bool:
        return logic.nonnegative(self - other)

    def __gt__(self, other: Int) -> Bool:
        return logic.nonnegative(self - (other + 1))

    def __le__(self, other: Int) -> Bool:
        return logic.nonnegative(other - self)

    def __lt__(self, other: Int) -> Bool:
        return logic.nonnegative(other - 1 - self)


Int = int | Term


def checked(number: int) -> int:
    if number.bit_length() > MAX_BITS:
        raise LimitError(f"a number of more than {MAX_BITS} bits is past the limit")
    return number


def _term(items: Items, constant: int) -> Term:
    return intern((constant, items), lambda: Term(items, constant))


def _rank(item: tuple[Monomial, int]) -> tuple[int, list[tuple[int, str, int]]]:
    return -len(item[0]), [a.key for a in item[0]]


def term_of(atom: Atom) -> Term:
    term: Term | None = atom.term()
    if term is None:
        atom.term = weakref.ref(term := _term((((atom,), 1),), 0))
    return term


def as_atom(value: Int) -> Atom | None:
    if isinstance(value, Term) and not value.constant and len(value.items) == 1:
        monomial, coefficient = value.items[0]
        if coefficient == 1 and len(monomial) == 1:
            return monomial[0]
    return None


def same(a: object, b: object) -> bool:
    """Whether two values are equal by their structure. False does not mean that they always differ."""
    return a is b or (not isinstance(a, Node) and not isinstance(b, Node) and a == b)


def interval_of(value: Int) -> Interval:
    """An enclosure that holds whatever the dims' ranges are."""
    return (value, value) if isinstance(value, int) else value.interval


def enclose(
    items: Iterable[tuple[Monomial, int]], constant: int, of_atom: Callable[[Atom], Interval]
) -> Interval:
    low: float = constant
    high: float = constant
    for monomial, coefficient in items:
        part = of_atom(monomial[0]) if monomial else (1, 1)
        for factor in monomial[1:]:
            part = intervals.product(part, of_atom(factor))
        if coefficient != 1:
            part = intervals.scaled(part, coefficient)
        low += part[0]
        high += part[1]
    return low, high


def coefficients(value: Int) -> Coefficients:
    """The constant, unless it is zero, stands under the empty monomial."""
    result, constant = ({}, value) if isinstance(value, int) else (dict(value.items), value.constant)
    if constant:
        result[()] = constant
    return result


def from_coefficients(parts: Coefficients) -> Int:
    items = [item for item in parts.items() if item[0] and item[1]]
    if len(items) > 1:
        items.sort(key=_rank)
    return _term(tuple(items), parts.get((), 0)) if items else parts.get((), 0)


def multiply(a: Coefficients, b: Coefficients) -> Coefficients:
    if len(a) * len(b) > MAX_MONOMIALS:
        raise LimitError(f"a product that expands to more than {MAX_MONOMIALS:,} terms is past the limit")
    result: Coefficients = {}
    for left, c in a.items():
        for right, d in b.items():
            monomial = tuple(sorted(left + right, key=by_key)) if left and right else left or right
            result[monomial] = result.get(monomial, 0) + c * d
    return result


def combination(parts: Iterable[tuple[int, Int]]) -> Int:
    result: Coefficients = {(): 0}
    for factor, value in parts:
        if isinstance(value, int):
            result[()] += factor * value
            continue
        result[()] += factor * value.constant
        for monomial, coefficient in value.items:
            result[monomial] = result.get(monomial, 0) + factor * coefficient
    return from_coefficients(result)


def total(values: Iterable[Int]) -> Int:
    return combination((1, value) for value in values)


def product(values: Iterable[Int]) -> Int:
    constant = 1
    result: Int = 1
    for value in values:
        if isinstance(value, int):
            constant = checked(constant * value)
        else:
            result = result * value
    return result * constant


def expand(term: Term, value_of: Callable[[Atom], Coefficients]) -> Coefficients:
    """The term with each atom replaced."""
    result: Coefficients = {(): term.constant}
    for monomial, coefficient in term.items:
        part: Coefficients = {(): coefficient}
        for factor in monomial:
            part = multiply(part, value_of(factor))
        for key, value in part.items():
            result[key] = result.get(key, 0) + value
    return result


def replace_atom(term: Term, old: Atom, new: Int) -> Int:
    replacement = coefficients(new)
    return from_coefficients(expand(term, lambda a: replacement if a is old else {(a,): 1}))


def split_linear(term: Term, atom: Atom) -> tuple[Int, Int] | None:
    """(a, b) with `term = a*atom + b`, or None if the atom is squared."""
    slope: Coefficients = {}
    rest: Coefficients = {(): term.constant}
    for monomial, coefficient in term.items:
        match monomial.count(atom):
            case 0:
                rest[monomial] = coefficient
            case 1:
                slope[tuple(a for a in monomial if a is not atom)] = coefficient
            case _:
                return None
    return from_coefficients(slope), from_coefficients(rest)


def content(term: Term) -> int:
    """The gcd of the coefficients, without the constant."""
    return gcd(*[coefficient for _, coefficient in term.items])


def primitive(term: Term) -> tuple[int, Term]:
    """(factor, form) with `term = factor*form + term.constant`. Multiples and shifts share one form."""
    if term.form is None:
        factor = content(term) if term.items[0][1] > 0 else -content(term)
        if factor == 1 and not term.constant:
            return 1, term
        term.form = factor, _term(tuple([(m, c // factor) for m, c in term.items]), 0)
    return term.form


def without(monomial: Monomial, factor: Monomial) -> Monomial | None:
    rest = list(monomial)
    for a in factor:
        if a not in rest:
            return None
        rest.remove(a)
    return tuple(rest)


def common_factor(*values: Int) -> Monomial:
    monomials = [monomial for value in values for monomial in coefficients(value)]
    shared = monomials[0]
    for monomial in monomials[1:]:
        if not shared:
            break
        shared = tuple(
            a for a in dict.fromkeys(shared) for _ in range(min(shared.count(a), monomial.count(a)))
        )
    return shared


def divide(dividend: Int, divisor: Int) -> tuple[Int, Int]:
    """(q, r) with `dividend = q*divisor + r`, taking out each multiple of the divisor's leading item."""
    divisor_parts = coefficients(divisor)
    lead, lead_coefficient = divisor.items[0] if isinstance(divisor, Term) else ((), divisor)
    pending = coefficients(dividend)
    whole: Coefficients = {}
    rest: Coefficients = {}
    while pending:
        # A one-item divisor changes no other item, so the order does not matter.
        item = min(pending.items(), key=_rank) if len(divisor_parts) > 1 else next(reversed(pending.items()))
        monomial, coefficient = item
        factor = without(monomial, lead)
        if factor is None or coefficient % lead_coefficient or len(whole) > 1000:
            rest[monomial] = pending.pop(monomial)
            continue
        whole[factor] = coefficient // lead_coefficient
        for key, value in multiply({factor: whole[factor]}, divisor_parts).items():
            pending[key] = pending.get(key, 0) - value
            if not pending[key]:
                del pending[key]
    return from_coefficients(whole), from_coefficients(rest)


def divide_exactly(dividend: Int, divisor: Int) -> Int | None:
    whole, rest = divide(dividend, divisor)
    return whole if same(rest, 0) else None


# Term's operators build quotients and formulas, which are made of terms in turn.
from shapesmt.terms import division, logic  # noqa: E402
