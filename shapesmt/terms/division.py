"""Floor division in normal form.

There is no remainder atom: `x % y` is `x - y*(x // y)`. Terms are total, with `x // 0` equal to 0, and
every rewrite keeps that value unless the caller vouches that the divisor is not zero.
"""

from math import gcd

from shapesmt.terms.nodes import Atom, atom, by_key
from shapesmt.terms.polynomial import (
    Int,
    Term,
    as_atom,
    coefficients,
    common_factor,
    divide,
    divide_exactly,
    from_coefficients,
    same,
    split_linear,
    term_of,
)


def floordiv(x: Int, y: Int, *, nonzero: bool = False) -> Int:
    if same(x, 0) or same(y, 0):
        return 0
    if isinstance(y, Term):
        return _by_term(x, y, nonzero or not y.interval[0] <= 0 <= y.interval[1])
    if isinstance(x, int):
        return x // y
    return _by_constant(x, y) if y > 0 else floordiv(-x, -y)


def ceildiv(x: Int, positive: Int) -> Int:
    return (x + positive - 1) // positive


def _by_constant(x: Term, divisor: int) -> Int:
    if divisor == 1:
        return x
    whole = from_coefficients({m: c // divisor for m, c in x.items if c % divisor == 0})
    parts = {m: c for m, c in x.items if c % divisor}
    whole += x.constant // divisor
    if not parts:
        return whole
    # (g*a + c) // (g*d) is (a + c//g) // d
    shared = gcd(divisor, *parts.values())
    parts[()] = x.constant % divisor
    rest = from_coefficients({m: c // shared for m, c in parts.items()})
    divisor //= shared
    assert isinstance(rest, Term)
    if rest.items[0][1] < 0:
        return whole - floordiv(divisor - 1 - rest, divisor)
    return whole + _quotient(rest, divisor)


def _by_term(x: Int, y: Term, nonzero: bool) -> Int:
    shared = gcd(*coefficients(x).values(), *coefficients(y).values())
    factor = common_factor(x, y) if nonzero else ()
    sign = 1 if y.items[0][1] > 0 else -1
    if factor or sign * shared != 1:
        cancelled = from_coefficients({factor: sign * shared})
        return floordiv(divide(x, cancelled)[0], divide(y, cancelled)[0], nonzero=nonzero)
    if nonzero and isinstance(x, Term):
        whole, rest = divide(x, y)
        if not same(whole, 0) and len(coefficients(rest)) <= len(coefficients(x)):
            return whole + floordiv(rest, y, nonzero=True)
        if x.items[0][1] < 0 and y.interval[0] >= 0:
            return -1 - _quotient(-x - 1, y)
    return _quotient(x, y)


def _quotient(x: Int, y: Int) -> Int:
    """Merges nested quotients: (a//b + c) // y is (a + b*c) // (b*y) for positive y."""
    if isinstance(x, Term) and (isinstance(y, int) or y.interval[0] >= 0):
        inner = [a for a in x.args if a.op == "//"]
        if len(inner) == 1 and (split := split_linear(x, inner[0])) and same(split[0], 1):
            a, b = inner[0].args
            if isinstance(b, int) or as_atom(x) is not None:
                return floordiv(a + b * split[1], b * y)
    return term_of(atom("//", x, y))


def with_remainders(value: Int) -> Int:
    """The same value with `%` atoms wherever that is shorter. For reading; not a normal form."""
    if isinstance(value, int):
        return value
    for quotient in sorted((a for a in value.args if a.op == "//"), key=by_key, reverse=True):
        folded = _fold(value, quotient)
        if folded is not None and _length(folded) < _length(value):
            return with_remainders(folded)
    return value


def _fold(term: Term, quotient: Atom) -> Int | None:
    x, y = quotient.args
    split = split_linear(term, quotient)
    factor = divide_exactly(split[0], y) if split else None
    if split is None or factor is None:
        return None
    folded: Int = factor * (x - term_of(atom("%", x, y))) + split[1]
    return folded


def _length(value: Int) -> int:
    return sum(1 + len(monomial) for monomial, _ in value.items) if isinstance(value, Term) else 0
