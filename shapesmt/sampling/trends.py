"""Which way a term moves when one dim grows."""

from collections.abc import Iterable

from shapesmt.terms import Facts, Int, Node, Term, Var, term_of, variables_of, walk
from shapesmt.terms.nodes import ROUNDINGS
from shapesmt.terms.polynomial import split_linear

# 1 never falls, -1 never rises, 0 stays, and None is not known.
Trend = int | None
_RISING = frozenset((*ROUNDINGS, "min", "max", "fmin", "fmax", "float", "f+"))


def linear(term: Term, variable: Var) -> tuple[Int, Int] | None:
    """(slope, rest), both free of the variable."""
    split = split_linear(term, variable)
    return None if split is None or variable in variables_of(*split) else split


def trend(term: Term, variable: Var, facts: Facts) -> Trend:
    trends: dict[Node, Trend] = {variable: 1}
    for node in walk([term], trends):
        trends[node] = _of_node(node, trends, facts) if variable in node.variables else 0
    return trends[term]


def _agreed(trends: Iterable[Trend]) -> Trend:
    moving = set(trends) - {0}
    return None if len(moving) > 1 else next(iter(moving), 0)


def _times(trend: Trend, factor: float) -> Trend:
    return trend if not trend or factor > 0 else -trend


def _of_node(node: Node, trends: dict[Node, Trend], facts: Facts) -> Trend:
    if isinstance(node, Term):
        return _agreed(
            _times(_agreed(trends[a] for a in monomial), coefficient)
            if len(monomial) == 1 or all(facts.bounds(term_of(a))[0] >= 0 for a in monomial)
            else (None if any(trends[a] != 0 for a in monomial) else 0)
            for monomial, coefficient in node.items
        )
    moves = [trends[arg] if isinstance(arg, Node) else 0 for arg in node.args]
    match node.op, node.args:
        case op, _ if op in _RISING:
            return _agreed(moves)
        case "if", _ if moves[0] == 0:
            return _agreed(moves[1:])
        case "//" | "/" | "f/" | "f*", [_, int() | float() as constant]:
            return _times(moves[0], constant)
        case "f*", [float() as constant, _]:
            return _times(moves[1], constant)
        case "//" | "/", [x, y] if facts.bounds(x)[0] >= 0 and facts.bounds(y)[0] >= 1:
            return _agreed([moves[0], _times(moves[1], -1)])
        case "**", [x, _] if facts.bounds(x)[0] >= 1:
            return _agreed(moves)
    return None
