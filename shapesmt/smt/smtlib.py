"""Lowering of formulas to SMT-LIB 2 text, which Z3 reads far faster than it builds Python objects."""

import re
from collections.abc import Iterable

from shapesmt.terms import Atom, Bool, Node, Real, Term, Var, floats, term_of, walk
from shapesmt.terms.nodes import ROUNDINGS

_UNIT_ROUNDOFF = f"(/ 1.0 {2**53}.0)"
_NORMAL = f"{2**200}.0"
_REAL_VALUES = {
    "float": "(to_real {0})",
    "/": "(ite (= {1} 0) 0.0 (/ (to_real {0}) (to_real {1})))",
    "f+": "(+ {0} {1})",
    "f-": "(- {0} {1})",
    "f*": "(* {0} {1})",
    "f/": "(ite (= {1} 0.0) 0.0 (/ {0} {1}))",
    "fmin": "(ite (<= {0} {1}) {0} {1})",
    "fmax": "(ite (>= {0} {1}) {0} {1})",
}
_EXACT_VALUES = {
    # SMT-LIB's `div` floors only for a positive divisor; the normal form has no other constant ones.
    "//": "(div {0} {1})",
    "min": "(ite (<= {0} {1}) {0} {1})",
    "max": "(ite (>= {0} {1}) {0} {1})",
    "if": "(ite {0} {1} {2})",
    ">=": "(>= {0} 0)",
    "==": "(= {0} 0)",
    "!=": "(not (= {0} 0))",
}
_FLOOR = "(and (<= {n} {x}) (< {x} (+ {n} 1.0)))"
_CEIL = "(and (< (- {n} 1.0) {x}) (<= {x} {n}))"
_ROUNDED = {
    "floor": _FLOOR,
    "ceil": _CEIL,
    "trunc": f"(ite (>= {{x}} 0.0) {_FLOOR} {_CEIL})",
    "round": "(and (<= (- {n} 0.5) {x}) (<= {x} (+ {n} 0.5)))",
}


def _literal(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    assert isinstance(value, int | float)
    text = (
        str(abs(value)) if isinstance(value, int) else "(/ {}.0 {}.0)".format(*abs(value).as_integer_ratio())
    )
    return f"(- {text})" if value < 0 else text


class Script:
    """Integer arithmetic is exact. Doubles, powers and bit operations are over-approximated, so that
    `unsat` can be trusted, and a model must be evaluated before it is believed."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._text: dict[Node, str] = {}
        self.symbols: dict[Var, str] = {}

    def __str__(self) -> str:
        return "\n".join(self._lines) + "\n"

    def comment(self, text: str) -> None:
        self._lines.append("; " + "".join(c if c.isprintable() else " " for c in text))

    def command(self, text: str) -> None:
        self._lines.append(text)

    def add(self, formulas: Iterable[Bool]) -> None:
        for formula in formulas:
            self._assert(self.lower(formula))

    def lower(self, root: object) -> str:
        if not isinstance(root, Node):
            return _literal(root)
        for node in walk((root,), self._text):
            if node not in self._text:  # a definition may have needed it already
                self._text[node] = self._node(node)
        return self._text[root]

    def _assert(self, text: str) -> None:
        self._lines.append(f"(assert {text})")

    def _declare(self, stem: str, sort: str) -> str:
        symbol = f"{stem}!{len(self._lines)}"
        self._lines.append(f"(declare-const {symbol} {sort})")
        return symbol

    def _node(self, node: Node) -> str:
        if isinstance(node, Var):
            return self._variable(node)
        if isinstance(node, Term):
            return self._sum(node)
        args = [self.lower(arg) for arg in node.args]
        if isinstance(node, Real):
            return self._double(node, args)
        if node.op in ("and", "or"):
            return self._shared(f"({node.op} {' '.join(args)})", "Bool")
        if not isinstance(node, Atom):
            return self._shared(_EXACT_VALUES[node.op].format(*args), "Bool")
        if node.op == "//" and isinstance(node.args[1], Term):
            return self._quotient(node)
        if node.op in _EXACT_VALUES:
            return self._shared(_EXACT_VALUES[node.op].format(*args), "Int")
        return self._approximate(node, args)

    def _shared(self, text: str, sort: str) -> str:
        """Names a long expression, so that the text grows with the nodes and not with their uses."""
        if len(text) < 120:
            return text
        symbol = f"t!{len(self._lines)}"
        self._lines.append(f"(define-fun {symbol} () {sort} {text})")
        return symbol

    def _variable(self, variable: Var) -> str:
        # The prefix keeps a dim that is called `div` or `let` apart from SMT-LIB's own words.
        plain = re.fullmatch(r"\w+", variable.name, re.ASCII)
        symbol = f"{variable.role}.{variable.name if plain else f'{len(self.symbols)}!'}"
        self.symbols[variable] = symbol
        self._lines.append(f"(declare-const {symbol} Int)")
        if variable.interval[0] == 0:
            self._assert(f"(>= {symbol} 0)")
        return symbol

    def _sum(self, term: Term) -> str:
        parts = []
        for monomial, coefficient in term.items:
            factors = [_literal(coefficient)] * (coefficient != 1) + [self._text[a] for a in monomial]
            parts.append(factors[0] if len(factors) == 1 else f"(* {' '.join(factors)})")
        parts += [_literal(term.constant)] * bool(term.constant)
        return self._shared(parts[0] if len(parts) == 1 else f"(+ {' '.join(parts)})", "Int")

    def _quotient(self, quotient: Atom) -> str:
        """By its remainder, multiplied out, so that Z3 meets the same monomials as in the formula."""
        x, y = quotient.args
        symbol = self._text[quotient] = self._declare("quotient", "Int")
        divisor, remainder = self.lower(y), self.lower(x - y * term_of(quotient))
        self._assert(f"(=> (> {divisor} 0) (and (<= 0 {remainder}) (< {remainder} {divisor})))")
        self._assert(f"(=> (< {divisor} 0) (and (< {divisor} {remainder}) (<= {remainder} 0)))")
        self._assert(f"(=> (= {divisor} 0) (= {symbol} 0))")
        self._sign(quotient, symbol)
        return symbol

    def _sign(self, subject: Atom, symbol: str) -> None:
        if subject.interval[0] >= 0:
            self._assert(f"(>= {symbol} {subject.interval[0]})")

    def _double(self, value: Real, args: list[str]) -> str:
        symbol = self._declare("double", "Real")
        if value.op == "sqrt":
            exact = self._declare("root", "Real")
            square = f"(ite (< {args[0]} 0.0) 0.0 {args[0]})"
            self._assert(f"(and (>= {exact} 0.0) (= (* {exact} {exact}) {square}))")
        elif value.op in _REAL_VALUES:
            exact = _REAL_VALUES[value.op].format(*args)
        else:
            return symbol
        # Far from underflow and overflow, rounding changes a value by at most 2**-53 of itself.
        self._assert(
            f"(let ((e {exact})) (let ((m (ite (< e 0.0) (- e) e))) "
            f"(=> (or (= m 0.0) (and (>= (* m {_NORMAL}) 1.0) (<= m {_NORMAL}))) "
            f"(<= (- e (* {_UNIT_ROUNDOFF} m)) {symbol} (+ e (* {_UNIT_ROUNDOFF} m))))))"
        )
        if value.op == "float":
            self._assert(f"(=> (<= (- {2**53}) {args[0]} {2**53}) (= {symbol} {exact}))")
        return symbol

    def _approximate(self, subject: Atom, args: list[str]) -> str:
        symbol = self._declare("approximate", "Int")
        self._sign(subject, symbol)
        if subject.op in ROUNDINGS:
            self._assert(_ROUNDED[subject.op].format(n=f"(to_real {symbol})", x=args[0]))
            if exact := floats.exact_form(subject):
                self._assert(f"(=> {self.lower(exact[0])} (= {symbol} {self.lower(exact[1])}))")
        return symbol
