"""Rebuilding nodes from new operands, through the constructors that keep the normal form."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from shapesmt.terms import floats, logic
from shapesmt.terms.division import floordiv
from shapesmt.terms.evaluation import FLOAT_OPERATIONS
from shapesmt.terms.nodes import ROUNDINGS, Bool, Formula, Node, Var, walk
from shapesmt.terms.polynomial import Int, Term, as_atom, coefficients, expand, from_coefficients, term_of

CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "//": floordiv,
    "min": logic.minimum,
    "max": logic.maximum,
    "if": logic.select,
    ">=": logic.nonnegative,
    "==": logic.is_zero,
    "!=": lambda value: logic.negate(logic.is_zero(value)),
    "and": logic.both,
    "or": logic.either,
    **{op: partial(floats.opaque, op) for op in ("**", "&", "|", "^")},
    **{op: partial(floats.rounded, op) for op in ROUNDINGS},
    **{op: partial(floats.real, op) for op in FLOAT_OPERATIONS},
}


def operands(node: Node, done: Mapping[Node, Any]) -> list[Any]:
    return [done[arg] if isinstance(arg, Node) else arg for arg in node.args]


def rebuild(node: Node, done: Mapping[Node, Any]) -> Any:
    """The node over the replacements of its operands. An atom comes back as an integer term."""
    if isinstance(node, Var):
        return term_of(node)
    if isinstance(node, Formula) and all(done[arg] is arg for arg in node.args):
        return node
    if not isinstance(node, Term):
        return CONSTRUCTORS[node.op](*operands(node, done))
    if all(as_atom(done[a]) is a for a in node.args):
        return node
    return from_coefficients(expand(node, lambda a: coefficients(done[a])))


def substitute[Value: (Int, Bool)](root: Value, replacements: Mapping[Any, Any]) -> Value:
    """Replaces atoms by integers, and formulas by formulas, all at once."""
    if not isinstance(root, Node):
        return root
    done: dict[Node, Any] = dict(replacements)
    for node in walk((root,), done):
        done[node] = rebuild(node, done)
    result: Value = done[root]
    return result
