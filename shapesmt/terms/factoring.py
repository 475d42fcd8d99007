"""Divisors and polynomial gcds through sympy. It is slow to import, so only hard queries come here."""

from math import prod

from shapesmt.terms.nodes import Atom, by_key
from shapesmt.terms.polynomial import Int, Term, coefficients, from_coefficients


def divisors_of(number: int) -> list[int]:
    from sympy import divisors

    return [*map(int, divisors(number))]


def polynomial_gcd(a: Term, b: Term) -> Int:
    from sympy import ZZ
    from sympy.polys.rings import ring

    atoms: list[Atom] = sorted({*a.args, *b.args}, key=by_key)
    polynomials, *generators = ring([f"x{i}" for i in range(len(atoms))], ZZ)
    symbols = dict(zip(atoms, generators, strict=True))
    left, right = (
        polynomials(sum(c * prod(symbols[x] for x in monomial) for monomial, c in coefficients(term).items()))
        for term in (a, b)
    )
    return from_coefficients(
        {
            tuple(x for x, power in zip(atoms, powers, strict=True) for _ in range(power)): int(coefficient)
            for powers, coefficient in left.gcd(right).terms()
        }
    )
