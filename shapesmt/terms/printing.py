"""Terms and formulas as Python expressions, written as a person would write them."""

from collections.abc import Callable, Mapping, Sequence

from shapesmt.errors import LimitError
from shapesmt.terms.division import with_remainders
from shapesmt.terms.evaluation import evaluate
from shapesmt.terms.logic import all_of, any_of
from shapesmt.terms.nodes import Atom, Formula, Node, Var, atom
from shapesmt.terms.polynomial import (
    Int,
    Monomial,
    Term,
    as_atom,
    coefficients,
    from_coefficients,
    primitive,
    term_of,
)

_IF, _OR, _AND, _COMPARE, _SUM, _PRODUCT, _QUOTIENT, _POWER, _TIGHT = range(9)
_CALLS = {"trunc": "int", "floor": "math.floor", "ceil": "math.ceil", "sqrt": "math.sqrt"}
_CALLS |= {"log2": "math.log2", "log": "math.log", "fmin": "min", "fmax": "max"}
MAX_WEIGHT = 20_000
MAX_DEPTH = 150

Text = tuple[str, int]


def show(
    value: object,
    *,
    names: Mapping[Node, str] | None = None,
    may_be_zero: Callable[[Term], bool] = lambda divisor: False,
    overloaded: bool = False,
) -> str:
    """`names` stand in for nodes. A divisor that `may_be_zero` is guarded, so that the text never raises.

    `overloaded` text uses only what a class can overload, such as `&` for `and`.
    """
    if isinstance(value, Node) and names is None and (value.weight > MAX_WEIGHT or value.depth > MAX_DEPTH):
        raise LimitError("an expression is too large to print")
    return (_OverloadedPrinter if overloaded else _Printer)(names or {}, may_be_zero).text(value)[0]


def _residue_on_the_right(term: Int) -> Int:
    """`(n + 1) % 3 == 0` reads better as `n % 3 == 2`."""
    remainder = as_atom(term - term.constant) if isinstance(term, Term) else None
    if isinstance(term, Term) and remainder and remainder.op == "%" and isinstance(remainder.args[1], int):
        x, modulus = remainder.args
        if 0 <= -term.constant < modulus:
            residue: int = (-term.constant - x.constant) % modulus
            return term_of(atom("%", x - x.constant, modulus)) - residue
    return term


def _only_choice(formula: Formula) -> Var | None:
    return next((v for v in formula.variables if v.labels), None) if len(formula.variables) == 1 else None


class _Printer:
    def __init__(self, names: Mapping[Node, str], may_be_zero: Callable[[Term], bool]) -> None:
        self._names = names
        self._may_be_zero = may_be_zero

    def _operand(self, value: object, level: int) -> str:
        text, own = self.text(value)
        return text if own >= level else f"({text})"

    def text(self, value: object) -> Text:
        if not isinstance(value, Node):
            return repr(value), _SUM if repr(value).startswith("-") else _TIGHT
        if value in self._names:
            return self._names[value], _TIGHT
        if isinstance(value, Var):
            return value.name, _TIGHT
        if isinstance(value, Term):
            return self._sum(self._readable(value))
        if isinstance(value, Formula) and (choice := _only_choice(value)):
            return self._among(choice, value)
        if isinstance(value, Formula) and value.op in ("and", "or") and (grouped := self._by_choice(value)):
            return grouped
        if isinstance(value, Formula):
            return self._join(value) if value.op in ("and", "or") else (self._compare(value), _COMPARE)
        return self._operation(value.op, value.args)

    def _among(self, choice: Var, formula: Formula) -> Text:
        kept = tuple(label for i, label in enumerate(choice.labels) if evaluate(formula, {choice: i}))
        left_out = [label for label in choice.labels if label not in kept]
        if not kept or not left_out:
            return str(bool(kept)), _TIGHT
        if len(kept) == 1 or len(left_out) == 1:
            test = f"== {kept[0]!r}" if len(kept) == 1 else f"!= {left_out[0]!r}"
            return f"{choice.name} {test}", _COMPARE
        return self._membership(choice.name, kept)

    def _membership(self, name: str, labels: tuple[object, ...]) -> Text:
        return f"{name} in {labels}", _COMPARE

    def _by_choice(self, formula: Formula) -> Text | None:
        """All tests of one choice become one."""
        groups: dict[Var | None, list[Formula]] = {}
        for part in formula.args:
            groups.setdefault(_only_choice(part), []).append(part)
        if list(groups) == [None]:
            return None
        join = all_of if formula.op == "and" else any_of
        return self._listed(formula.op, [*map(join, groups.values())])

    def _listed(self, op: str, parts: Sequence[object]) -> Text:
        texts = (self._operand(p, _OR if getattr(p, "op", "") == op else _COMPARE) for p in parts)
        return f" {op} ".join(texts), _AND if op == "and" else _OR

    def _readable(self, term: Int) -> Int:
        named = isinstance(term, Term) and any(a in self._names and a.op == "//" for a in term.args)
        return term if named else with_remainders(term)

    def _operation(self, op: str, args: Sequence[object]) -> Text:
        match op:
            case "float":
                # Python converts the integer itself when it meets a float, and `valid` may not call float().
                return f"{self._operand(args[0], _PRODUCT)} * 1.0", _QUOTIENT
            case "f*" | "f/" | "f+" | "f-" if any(isinstance(arg, float) for arg in args) and (
                bare := [a.args[0] for a in args if isinstance(a, Node) and a.op == "float"]
            ):
                return self._operation(op, [arg if isinstance(arg, float) else bare[0] for arg in args])
            case "fround":
                return f"round({self.text(args[0])[0]}, {args[1]:.0f})", _TIGHT
            case "if":
                condition, a, b = (self._operand(arg, _OR) for arg in args)
                return f"{a} if {condition} else {b}", _IF
            case "//" | "%" | "/" | "f/" | "f*":
                text = f"{self._operand(args[0], _PRODUCT)} {op.lstrip('f')} {self._operand(args[1], _POWER)}"
                if op in ("//", "%") and isinstance(args[1], Term) and self._may_be_zero(args[1]):
                    otherwise = self._operand(args[0], _OR) if op == "%" else "0"
                    return f"{text} if {self._operand(args[1], _SUM)} != 0 else {otherwise}", _IF
                return text, _QUOTIENT
            case "f+" | "f-":
                return f"{self._operand(args[0], _SUM)} {op[1]} {self._operand(args[1], _PRODUCT)}", _SUM
            case "**" | "f**":
                return f"{self._operand(args[0], _TIGHT)}**{self._operand(args[1], _TIGHT)}", _POWER
            case "&" | "|" | "^":
                return f"({self._operand(args[0], _SUM)} {op} {self._operand(args[1], _SUM)})", _TIGHT
        return f"{_CALLS.get(op, op)}({', '.join(self.text(arg)[0] for arg in args)})", _TIGHT

    def _monomial(self, monomial: Monomial, factor: int) -> Text:
        if factor == 1 and len(monomial) == 1:
            return self.text(monomial[0])
        parts = [self._operand(a, _POWER) for a in monomial]
        return "*".join([str(factor)] * (factor != 1 or not parts) + parts), _PRODUCT

    def _sum(self, value: Int) -> Text:
        if isinstance(value, int):
            return self.text(value)
        (first, factor), *others = value.items
        if not others and factor == 1 and value.constant < 0 and self._absorbs(first):
            x, divisor = first[0].args
            return self._operation("//", (x + divisor * value.constant, divisor))
        items = sorted(coefficients(value).items(), key=lambda item: item[1] < 0)
        if len(items) == 1 and factor > 0:
            return self._monomial(first, factor)
        text = ""
        for monomial, coefficient in items:
            part, level = self._monomial(monomial, abs(coefficient))
            # A leading minus binds tighter than `//`.
            if level < _PRODUCT or (level == _QUOTIENT and coefficient < 0 and not text):
                part = f"({part})"
            sign = "-" if coefficient < 0 else "+"
            text += f" {sign} {part}" if text else sign.strip("+") + part
        return text, _SUM

    def _absorbs(self, monomial: Monomial) -> bool:
        """Whether `(n + 1) // 2 - 1` can be written `(n - 1) // 2`."""
        only: Atom = monomial[0]
        if len(monomial) > 1 or only.op != "//" or only in self._names:
            return False
        return isinstance(only.args[1], int) and bool(only.args[0].constant)

    def _sides(self, formula: Formula) -> tuple[str, str, Int]:
        """(left, operator, right), with no minus signs where they can be avoided."""
        term, op = self._readable(formula.args[0]), formula.op
        assert isinstance(term, Term)
        if op != ">=" and term.constant % (factor := primitive(term)[0]) == 0:
            term = primitive(term)[1] + term.constant // factor
        elif primitive(term)[0] < 0:
            term, op = -term, "<=" if op == ">=" else op
        term = _residue_on_the_right(term) if op in ("==", "!=") else term
        left = from_coefficients({m: c for m, c in coefficients(term).items() if m and c > 0})
        right = left - term
        if isinstance(right, Term) and (op, right.constant) in ((">=", 1), ("<=", -1)):
            op, right = op[0], right - right.constant
        return self._operand(left, _SUM), op, right

    def _compare(self, formula: Formula) -> str:
        left, op, right = self._sides(formula)
        return f"{left} {op} {self._operand(right, _SUM)}"

    def _join(self, formula: Formula) -> Text:
        """Comparisons of one thing with constants become `x in (1, 2)` or `1 <= x <= 9`."""
        listed, level = ("==", _OR) if formula.op == "or" else ("!=", _AND)
        groups: dict[object, list[tuple[str, int]]] = {}
        for part in formula.args:
            if part.op not in ("and", "or") and part not in self._names:
                left, op, right = self._sides(part)
                if isinstance(right, int) and (op == listed or (level == _AND and op != "==")):
                    groups.setdefault((left, op == listed), []).append((op, right))
                    continue
            groups[part] = []
        parts: list[str] = []
        for key, tests in groups.items():
            if not isinstance(key, tuple):
                parts.append(self._operand(key, _COMPARE))
            elif key[1] and len(tests) > 1:
                constants = tuple(sorted(constant for _, constant in tests))
                parts.append(f"{key[0]} {'in' if level == _OR else 'not in'} {constants}")
            elif sorted(op for op, _ in tests) == ["<=", ">="]:
                parts.append(f"{dict(tests)['>=']} <= {key[0]} <= {dict(tests)['<=']}")
            else:
                parts += [f"{key[0]} {op} {constant}" for op, constant in tests]
        return f" {formula.op} ".join(parts), level if len(parts) > 1 else _COMPARE


class _OverloadedPrinter(_Printer):
    def _operation(self, op: str, args: Sequence[object]) -> Text:
        name = {"min": "minimum", "max": "maximum", "trunc": "math.trunc", "if": "where"}.get(
            op.replace("fm", "m")
        )
        return super()._operation(f"shapesmt.{name}" if name and "." not in name else name or op, args)

    def _membership(self, name: str, labels: tuple[object, ...]) -> Text:
        return f"{name}.is_in({list(labels)})", _TIGHT

    def _listed(self, op: str, parts: Sequence[object]) -> Text:
        return (" & " if op == "and" else " | ").join(self._operand(part, _TIGHT) for part in parts), _AND

    def _join(self, formula: Formula) -> Text:
        return self._listed(formula.op, formula.args)
