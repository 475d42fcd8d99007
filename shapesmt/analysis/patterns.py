"""Guessing a short formula for a set of sizes of one dim, from its first few thousand members."""

from collections.abc import Iterator, Sequence
from math import lcm
from typing import NamedTuple

from shapesmt.analysis.region import Region
from shapesmt.smt.enumeration import divisors
from shapesmt.terms import Bool, Formula, Term, Var, all_of, any_of, both, either, term_of, within
from shapesmt.terms.evaluation import compile_test

WINDOW = 4096
_FEW = 12


class Sample(NamedTuple):
    """The sizes, from the least one that passes, at which a formula holds and at which it does not."""

    passing: list[int]
    failing: list[int]
    moduli: list[int]


def sample(formula: Formula, variable: Var, context: Region, low: int, high: int | None) -> Sample:
    own = [
        f
        for f in context.around(variable)
        if isinstance(f, Formula) and len(f.variables) == 1 and variable in f.variables
    ]
    is_declared, holds = compile_test(own, [variable]), compile_test([formula], [variable])
    last = low + WINDOW if high is None else min(high, low + WINDOW)
    result = Sample([], [], [])
    for size in range(low, last + 1):
        if is_declared([size]):
            (result.passing if holds([size]) else result.failing).append(size)
    found = divisors([formula])
    likely = {*range(1, 17), *found, *(2 * d for d in found), lcm(*found)}
    result.moduli.extend(sorted(m for m in likely if m == 1 or 2 * m <= last - low))
    return result


def guesses(seen: Sample, variable: Var, low: int, high: int | None) -> Iterator[Bool]:
    """Formulas that agree with the sample. Beyond it, they have to be proved."""
    size, passing, failing = term_of(variable), seen.passing, seen.failing
    if len(passing) <= _FEW:
        yield any_of(size == value for value in passing)
    runs = _runs(passing, set(failing))
    if len(runs) <= _FEW // 2:
        ends = [(first, high if last == passing[-1] else last) for first, last in runs]
        spans = (
            size == a if a == b else both(a == low or size >= a, b == high or within(size, None, b))
            for a, b in ends
        )
        yield both(within(size, low, high), any_of(spans))
    # The early sizes are often exceptions, so the pattern is read from the later ones.
    later = passing[min(_FEW, len(passing) // 2) :]
    for modulus in seen.moduli:
        residues = {value % modulus for value in later}
        extra = [value for value in passing[:_FEW] if value % modulus not in residues]
        holes = [value for value in failing if value % modulus in residues]
        if len(extra) + len(holes) <= _FEW and min(len(residues), modulus - len(residues)) <= _FEW:
            regular = either(_among(size % modulus, residues, modulus), *(size == value for value in extra))
            yield both(within(size, low, high), regular, *(size != value for value in holes))


def _runs(passing: Sequence[int], failing: set[int]) -> list[tuple[int, int]]:
    runs: list[tuple[int, int]] = []
    for value in passing:
        if runs and failing.isdisjoint(range(runs[-1][1], value)):
            runs[-1] = (runs[-1][0], value)
        else:
            runs.append((value, value))
    return runs


def _among(remainder: Term | int, residues: set[int], modulus: int) -> Bool:
    others = [r for r in range(modulus) if r not in residues]
    low, high = min(residues), max(residues)
    if len(others) > 1 and high - low + 1 == len(residues) > 1:
        return within(remainder, low or None, high if high < modulus - 1 else None)
    if len(others) < len(residues):
        return all_of(remainder != r for r in others)
    return any_of(remainder == r for r in sorted(residues))
