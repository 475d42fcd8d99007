"""Formulas in negation normal form, and the integer atoms that choose between two values."""

from collections.abc import Iterable
from typing import Any

from shapesmt.terms.nodes import Atom, Bool, Formula, atom, intern
from shapesmt.terms.polynomial import (
    Int,
    Term,
    as_atom,
    coefficients,
    common_factor,
    content,
    divide,
    from_coefficients,
    interval_of,
    primitive,
    replace_atom,
    same,
    split_linear,
    term_of,
)

CHOICES = ("min", "max", "if")
# Opening up a deeper choice could double the formula at each level.
_OPENED_DEPTH = 8


def _formula(op: str, *args: Any) -> Formula:
    return intern((args, op), lambda: Formula(op, args))


def nonnegative(value: Int) -> Bool:
    low, high = interval_of(value)
    if isinstance(value, int) or low >= 0 or high < 0:
        return low >= 0
    if (shared := content(value)) > 1:
        return nonnegative(from_coefficients({m: c // shared for m, c in coefficients(value).items()}))
    quotients = [a for a in value.args if a.op == "//"]
    if len(quotients) == 1 and isinstance(quotients[0].args[1], int):
        x, divisor = quotients[0].args
        slope, rest = split_linear(value, quotients[0]) or (0, 0)
        if same(slope, 1):
            return nonnegative(x + divisor * rest)
        if same(slope, -1):
            return nonnegative(divisor * (rest + 1) - 1 - x)
    only = _only_atom(value)
    if only is not None and only.op in ("min", "max") and only.depth <= _OPENED_DEPTH:
        join = any_of if (only.op == "max") == (value.items[0][1] > 0) else all_of
        return join(nonnegative(replace_atom(value, only, arm)) for arm in only.args)
    return _formula(">=", value)


def is_zero(value: Int) -> Bool:
    low, high = interval_of(value)
    if isinstance(value, int) or low > 0 or high < 0:
        return low == high == 0
    factor, form = primitive(value)
    if value.constant % factor:
        return False
    term = form + value.constant // factor
    assert isinstance(term, Term)
    if len(term.items[0][0]) > 1 and (shared := common_factor(term)):
        rest = divide(term, from_coefficients({shared: 1}))[0]
        return any_of([*(is_zero(term_of(a)) for a in shared), is_zero(rest)])
    only = _only_atom(term)
    if only is not None and only.op == "//" and isinstance(only.args[1], int):
        return all_of((nonnegative(term), nonnegative(-term)))
    opened = _open_choice(term, only)
    return _formula("==", term) if opened is None else opened


def _only_atom(term: Term) -> Atom | None:
    return term.items[0][0][0] if len(term.items) == 1 and len(term.items[0][0]) == 1 else None


def _open_choice(term: Term, only: Atom | None) -> Bool | None:
    """`term == 0` by cases, where that removes a choice at no cost: min(a, b) == a is a <= b."""
    choices = [a for a in term.args if a.op in CHOICES and a.depth <= _OPENED_DEPTH]
    if len(choices) != 1 or len(term.items[0][0]) > 1:
        return None
    (first, a), (second, b) = arms(choices[0])
    at_a, at_b = replace_atom(term, choices[0], a), replace_atom(term, choices[0], b)
    if choices[0].op != "if" and (same(at_a, 0) or same(at_b, 0)):
        return first if same(at_a, 0) else second
    if only is not None or same(at_a, 0) or same(at_b, 0):
        return any_of((all_of((first, is_zero(at_a))), all_of((second, is_zero(at_b)))))
    return None


def arms(choice: Atom) -> tuple[tuple[Bool, Int], tuple[Bool, Int]]:
    """The two (condition, value) cases of a choice. Where both conditions hold, the values agree."""
    if choice.op == "if":
        condition, a, b = choice.args
        return (condition, a), (negate(condition), b)
    a, b = choice.args if choice.op == "min" else choice.args[::-1]
    return (a <= b, choice.args[0]), (b <= a, choice.args[1])


def negate(value: Bool) -> Bool:
    if isinstance(value, bool):
        return not value
    if value.negation is None:
        match value.op:
            case ">=":
                value.negation = nonnegative(-1 - value.args[0])
            case "==" | "!=":
                value.negation = _formula("!=" if value.op == "==" else "==", *value.args)
            case _:
                value.negation = _join("or" if value.op == "and" else "and", map(negate, value.args))
    return value.negation


def _join(op: str, values: Iterable[Bool]) -> Bool:
    decisive = op == "or"
    parts: dict[Formula, None] = {}
    for value in values:
        if isinstance(value, bool):
            if value == decisive:
                return decisive
        elif value.op == op:
            parts.update(dict.fromkeys(value.args))
        else:
            parts[value] = None
    if len(parts) < 2:
        return next(iter(parts), not decisive)
    if any(part.op == "!=" and negate(part) in parts for part in parts):
        return decisive
    return _formula(op, *parts)


def all_of(values: Iterable[Bool]) -> Bool:
    return _join("and", values)


def any_of(values: Iterable[Bool]) -> Bool:
    return _join("or", values)


def both(*values: Bool) -> Bool:
    return _join("and", values)


def either(*values: Bool) -> Bool:
    return _join("or", values)


def implies(premise: Bool, conclusion: Bool) -> Bool:
    if premise is True or conclusion is True:
        return conclusion
    return either(negate(premise), conclusion)


def conjuncts(value: Bool) -> tuple[Bool, ...]:
    if isinstance(value, Formula) and value.op == "and":
        return value.args
    return () if value is True else (value,)


def select(condition: Bool, a: Int, b: Int) -> Int:
    """`a if condition else b`."""
    if isinstance(condition, bool) or same(a, b):
        return b if condition is False else a
    if condition.op == "!=":
        return select(negate(condition), b, a)
    if condition.op == "==" and isinstance(a - b, Term) and _multiple_of(a - b, condition.args[0]):
        return b
    return term_of(atom("if", condition, a, b))


def _multiple_of(value: Int, factor: Term) -> bool:
    return same(divide(value, factor)[1], 0)


def _extreme(op: str, a: Int, b: Int) -> Int:
    (a_low, a_high), (b_low, b_high) = interval_of(a), interval_of(b)
    low, high = interval_of(a - b)
    if high <= 0 or a_high <= b_low:
        return a if op == "min" else b
    if low >= 0 or b_high <= a_low:
        return b if op == "min" else a
    if isinstance(a, int) or (isinstance(b, Term) and b.key < a.key):
        a, b = b, a
    for outer, other in ((a, b), (b, a)):
        inner = as_atom(outer)
        if inner is not None and inner.op == op:
            if any(same(arm, other) for arm in inner.args):
                return outer
            if isinstance(other, int) and isinstance(inner.args[1], int):
                return _extreme(op, inner.args[0], _extreme(op, inner.args[1], other))
    return term_of(atom(op, a, b))


def minimum(a: Int, b: Int) -> Int:
    return _extreme("min", a, b)


def maximum(a: Int, b: Int) -> Int:
    return _extreme("max", a, b)


def within(value: Int, low: Int | None, high: Int | None) -> Bool:
    return both(low is None or value >= low, high is None or value <= high)
