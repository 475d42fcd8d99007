"""Integer and boolean terms: normal form, enclosures, evaluation and printing."""

# The polynomial module must load first: it brings in the two modules that its operators call.
from shapesmt.terms.polynomial import Int, Term, as_atom, product, same, term_of, total

# isort: split
from shapesmt.terms.division import ceildiv, floordiv
from shapesmt.terms.evaluation import Evaluator, Point, evaluate
from shapesmt.terms.facts import Facts
from shapesmt.terms.logic import (
    all_of,
    any_of,
    both,
    conjuncts,
    either,
    implies,
    maximum,
    minimum,
    negate,
    select,
    within,
)
from shapesmt.terms.nodes import (
    Atom,
    Bool,
    Float,
    Formula,
    Label,
    Node,
    Real,
    Var,
    variable,
    variables_of,
    walk,
)
from shapesmt.terms.printing import show
from shapesmt.terms.rewriting import substitute

# torch reserves 2**63 - 1 to mean "to the end" in slices.
MAX_SIZE = 2**63 - 2

__all__ = [
    "MAX_SIZE", "Atom", "Bool", "Evaluator", "Facts", "Float", "Formula", "Int", "Label", "Node", "Point",
    "Real", "Term", "Var", "all_of", "any_of", "as_atom", "both", "ceildiv", "conjuncts", "either",
    "evaluate", "floordiv", "implies", "maximum", "minimum", "negate", "product", "same", "select", "show",
    "substitute", "term_of", "total", "variable", "variables_of", "walk", "within",
]  # fmt: skip
