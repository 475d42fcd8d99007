"""Ways to restate a nonlinear problem so that the normal form can do what Z3 cannot."""

from collections.abc import Iterator
from math import gcd, inf
from typing import NamedTuple

from shapesmt.smt.enumeration import period_of
from shapesmt.smt.problem import Problem, in_interval
from shapesmt.terms import (
    Atom,
    Bool,
    Formula,
    Int,
    Term,
    Var,
    as_atom,
    floordiv,
    same,
    substitute,
    term_of,
    variable,
    variables_of,
    walk,
)
from shapesmt.terms.division import with_remainders
from shapesmt.terms.evaluation import compile_test
from shapesmt.terms.factoring import divisors_of, polynomial_gcd
from shapesmt.terms.logic import CHOICES, arms
from shapesmt.terms.nodes import atom
from shapesmt.terms.polynomial import common_factor, divide

_FEW_VALUES = 64
_FEW_RESIDUES = 64
_FEW_DIVISORS = 512
_LONGEST_PERIOD = 8192


class Case(NamedTuple):
    """Formulas to solve instead, and how to recover the variables that they no longer have."""

    formulas: list[Bool]
    bindings: dict[Var, Int]


def _bound(problem: Problem, subject: Var, value: Int, *extra: Bool) -> Case:
    replaced = [substitute(f, {subject: value}) if _has(f, subject) else f for f in problem.constraints()]
    # That a size is never negative is built into its variable, so it has to be said of the value.
    return Case([*replaced, *extra, subject.interval[0] < 0 or value >= 0], {subject: value})


def _has(value: object, subject: Var) -> bool:
    return isinstance(value, Formula | Term) and subject in value.variables


def _helper(problem: Problem, stem: str, standing_for: Int) -> tuple[Term, Bool]:
    """A new variable with the range of the term that it stands for."""
    interval = problem.facts().bounds(standing_for)
    helper = variable(stem, "helper", signed=interval[0] < 0)
    return term_of(helper), in_interval(helper, interval)


def _isolated(term: Int) -> Iterator[tuple[Var, int, Int]]:
    """Each way to read a term as `slope*variable + rest`, with the variable nowhere else."""
    if isinstance(term, Term):
        for (subject, *others), slope in term.items:
            if isinstance(subject, Var) and not others:
                rest = term - slope * term_of(subject)
                if not _has(rest, subject):
                    yield subject, slope, rest


def _stem(subject: Var, mark: str) -> str:
    """The subject is gone once it is replaced, so a name made from it is new."""
    return f"{subject.name}_{subject.role[0]}{mark}"


def eliminate(problem: Problem) -> Case | None:
    """Solves an equation for a variable. `a % c == 0` becomes `a = c*k`."""
    equations = [f.args[0] for f in problem.formulas if f.op == "=="]
    for term in equations:
        for subject, slope, rest in _isolated(term):
            if abs(slope) == 1:
                return _bound(problem, subject, -slope * rest)
    for term in map(with_remainders, equations):
        assert isinstance(term, Term)
        (remainder, *others), factor = term.items[0]
        if len(term.items) > 1 or others or remainder.op != "%" or term.constant % factor:
            continue
        x, y = remainder.args
        for subject, slope, rest in _isolated(x + term.constant // factor):
            if abs(slope) == 1 and not _has(y, subject):
                k, k_range = _helper(problem, _stem(subject, "k"), floordiv(x, y))
                return _bound(problem, subject, slope * (y * k - rest), k_range)
            if isinstance(y, int) and isinstance(rest, int) and gcd(slope, y) == 1:
                return _residue(problem, subject, y, -rest * pow(slope, -1, y) % y)
    return None


def by_period(problem: Problem) -> Case | None:
    """Where the conditions on one variable leave a single block of residues, writes it as `period*q + r`.

    `(h // 4) % 7 == 0` becomes `h = 28*q + r` with r in 0..3, and then `h // 4` is just `7*q`.
    """
    for subject in _troublemakers(problem):
        own = [f for f in problem.formulas if f.variables == {subject} and period_of([f], subject)]
        period = period_of(own, subject)
        low, high = problem.box[subject]
        if not period or not 1 < period <= min(_LONGEST_PERIOD, high - low):
            continue
        holds = compile_test(own, [subject])
        allowed = [holds([residue]) for residue in range(period)]
        starts = [residue for residue in range(period) if allowed[residue] and not allowed[residue - 1]]
        if not starts:
            return Case([all(allowed), *_without(problem, own).constraints()], {})
        period, spare = divmod(period, len(starts))
        if not spare and allowed == allowed[:period] * len(starts):
            q, q_range = _helper(problem, _stem(subject, "q"), (term_of(subject) - starts[0]) // period)
            r = term_of(variable(_stem(subject, "r"), "helper"))
            value = period * q + r + starts[0]
            return _bound(_without(problem, own), subject, value, q_range, r < sum(allowed[:period]))
    return None


def _without(problem: Problem, dropped: list[Formula]) -> Problem:
    return Problem(problem.box, tuple(f for f in problem.formulas if f not in dropped))


def _residue(problem: Problem, subject: Var, modulus: int, residue: int) -> Case:
    k, k_range = _helper(problem, _stem(subject, "k"), term_of(subject) // modulus)
    return _bound(problem, subject, modulus * k + residue, k_range)


def _quotients(problem: Problem) -> list[Atom]:
    return [node for node in walk(problem.formulas) if isinstance(node, Atom) and node.op == "//"]


def reuse_multiple(problem: Problem) -> Case | None:
    """Where `x % y == 0` cannot be solved for a variable, puts `y*(x // y)` for x in other quotients."""
    for equation in (formula for formula in problem.formulas if formula.op == "=="):
        remainder = as_atom(with_remainders(equation.args[0])) or as_atom(with_remainders(-equation.args[0]))
        if remainder is None or remainder.op != "%" or isinstance(remainder.args[0], int):
            continue
        x, y = remainder.args
        known = atom("//", x, y)
        for quotient in _quotients(problem):
            if quotient not in walk([equation]) and known not in walk([quotient]):
                whole, rest = divide(quotient.args[0], x)
                if not same(whole, 0) and isinstance(rest, int):
                    shorter = floordiv(whole * y * term_of(known) + rest, quotient.args[1])
                    return Case([substitute(f, {quotient: shorter}) for f in problem.constraints()], {})
    return None


def name_quotient(problem: Problem) -> Case | None:
    """Writes a variable as `y*q + r`, which turns its quotient by y into the plain variable q."""
    for quotient in _quotients(problem):
        x, y = quotient.args
        for subject, slope, rest in _isolated(x):
            if slope == 1 and not _has(y, subject) and problem.facts().bounds(y)[0] > 0:
                if subject.name.endswith("r") and subject.role == "helper":
                    continue  # splitting a remainder again would never end
                q, q_range = _helper(problem, _stem(subject, "q"), term_of(quotient))
                r = term_of(variable(_stem(subject, "r"), "helper"))
                return _bound(problem, subject, y * q + r - rest, q_range, r < y)
    return None


def cancel(problem: Problem) -> Case | None:
    """Cancels a common polynomial factor, such as `h + 1`, from a quotient."""
    for quotient in _quotients(problem):
        x, y = quotient.args
        if isinstance(x, Term) and isinstance(y, Term) and len(y.items) + bool(y.constant) > 1:
            factor = polynomial_gcd(x, y)
            if isinstance(factor, Term) and problem.facts().proves(factor != 0):
                reduced = floordiv(divide(x, factor)[0], divide(y, factor)[0])
                if not same(reduced, term_of(quotient)):
                    return Case([substitute(f, {quotient: reduced}) for f in problem.constraints()], {})
    return None


def by_residues(problem: Problem) -> list[Case] | None:
    """A case for each residue, which takes a product such as `t*(t + 1)` out of its quotient."""
    best: tuple[int, list[Var]] | None = None
    for quotient in _quotients(problem):
        x, y = quotient.args
        if isinstance(y, int) and x.nonlinear and all(isinstance(a, Var) for a in x.args):
            subjects = variables_of(x)
            if best is None or y ** len(subjects) < best[0] ** len(best[1]):
                best = y, subjects
    if best is None or best[0] > _FEW_RESIDUES or best[0] ** len(best[1]) > _FEW_RESIDUES**2:
        return None
    modulus, subjects = best
    return [_residue(problem, subjects[0], modulus, residue) for residue in range(modulus)]


def _troublemakers(problem: Problem) -> list[Var]:
    """The variables that make the problem nonlinear or inexact, narrowest first."""
    causes: list[object] = []
    for node in walk(problem.formulas):
        if isinstance(node, Term):
            causes += [a for monomial, _ in node.items if len(monomial) > 1 for a in monomial]
        elif isinstance(node, Atom) and (node.inexact or node.op == "//"):
            causes.append(node if node.inexact else node.args[1])
    return sorted(variables_of(*causes), key=lambda v: problem.box[v][1] - problem.box[v][0])


def by_values(problem: Problem) -> list[Case] | None:
    for subject in _troublemakers(problem)[:1]:
        low, high = problem.box[subject]
        if high - low < _FEW_VALUES:
            return [_bound(problem, subject, value) for value in range(int(low), int(high) + 1)]
    return None


def by_divisors(problem: Problem) -> list[Case] | None:
    """A factor of a product that equals a constant is one of the constant's divisors."""
    for term in (f.args[0] for f in problem.formulas if f.op == "==" and f.nonlinear):
        for subject in common_factor(term - term.constant) if 0 < abs(term.constant) < 1 << 64 else ():
            if isinstance(subject, Var) and problem.box[subject][0] >= 0:
                low, high = problem.box[subject]
                values = [d for d in divisors_of(abs(term.constant)) if low <= d <= high]
                if len(values) <= _FEW_DIVISORS:
                    return [_bound(problem, subject, value) for value in values] or [Case([False], {})]
    return None


def by_alternatives(problem: Problem) -> list[Case] | None:
    """A case for each arm of a disjunction or of a choice, so that an equation in it can be solved."""
    everything = problem.constraints()
    for formula in problem.formulas:
        if formula.op == "or":
            others = [f for f in everything if f is not formula]
            return [Case([*others, arm], {}) for arm in formula.args]
    for node in walk(problem.formulas):
        if isinstance(node, Atom) and node.op in CHOICES:
            return [
                Case([condition, *(substitute(f, {node: value}) for f in everything)], {})
                for condition, value in arms(node)
            ]
    return None


def by_halves(problem: Problem) -> list[Case] | None:
    for subject in (_troublemakers(problem) or list(problem.box))[:1]:
        low, high = problem.box[subject]
        if high - low < inf:
            middle = int(low + high) // 2
            halves = (term_of(subject) <= middle, term_of(subject) > middle)
            return [Case([*problem.constraints(), half], {}) for half in halves]
    return None
