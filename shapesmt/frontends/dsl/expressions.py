"""Evaluation of expressions on sizes and tensor types. Nothing that a user wrote is ever executed."""

import ast
import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from lark import Token

from shapesmt.errors import LimitError, SpecError
from shapesmt.frontends.dsl.applications import Applier
from shapesmt.frontends.dsl.evaluation import limited
from shapesmt.frontends.dsl.functions import (
    MAX_ITEMS,
    Range,
    Text,
    complex_arithmetic,
    integer,
    scalar,
)
from shapesmt.frontends.dsl.names import check_names
from shapesmt.frontends.dsl.syntax import Source, Syntax, Tree, kind_of, parse_expression
from shapesmt.frontends.dsl.types import evaluate_type
from shapesmt.lattice.conformance import has_type
from shapesmt.lattice.types import PartialType
from shapesmt.rules.operators import BINARY, UNARY, operator_call
from shapesmt.rules.signatures import describe
from shapesmt.spec import arithmetic, tracing
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.builder import PathEnds, missing
from shapesmt.spec.choices import Choice
from shapesmt.spec.devices import device_named, is_device
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, Formula, Term, all_of, any_of, both, either, negate, select, total
from shapesmt.terms.polynomial import MAX_BITS, checked

_PRECEDENCE = {
    "|": 0,
    "^": 1,
    "&": 2,
    "<<": 3,
    ">>": 3,
    "+": 4,
    "-": 4,
    "*": 5,
    "/": 5,
    "//": 5,
    "%": 5,
    "@": 5,
}
_FIELD = re.compile(r"(\{\{|\}\})|\{([^{}]*)\}")
# A value, and the first and last piece of syntax that it came from.
Spanned = tuple[Any, Tree, Tree]


class Evaluator(Applier):
    def _number(self, token: Token) -> int | float | complex:
        digits = token.replace("_", "")
        if digits.endswith("j"):
            return complex(digits)
        if len(digits) > MAX_BITS:
            raise LimitError(f"a number of more than {MAX_BITS} bits is past the limit")
        return checked(int(digits)) if digits.isdigit() else float(digits)

    def _unknown(self, token: Token) -> Any:
        raise SpecError("`?` can only stand for a part of a tensor type")

    def is_type_claim(self, tree: Syntax) -> bool:
        """Whether it is `x is TYPE`, and neither `is not` nor `is None`."""
        return len(tree.children) == 3 and self.source.text_of(tree.children[-1]) != "None"

    def typed(self, tree: Tree) -> TensorType | PartialType:
        value = self(tree)
        if not isinstance(value, TensorType | PartialType):
            raise self.source.error(f"`is` needs a tensor or a type, not {describe(value)}", tree)
        return value

    def _typing(self, tree: Syntax) -> Bool:
        left, right = tree.children[0], tree.children[-1]
        is_none = self.source.text_of(right) == "None"
        holds = self(left) is None if is_none else has_type(self.typed(left), evaluate_type(right, self))
        return holds if len(tree.children) == 3 else negate(holds)

    def _ellipsis(self, token: Token) -> Any:
        return ...

    def _string(self, token: Token) -> str | Text:
        try:
            with warnings.catch_warnings(action="ignore"):
                text: str = ast.literal_eval(token.removeprefix("f"))
        except SyntaxError, ValueError:
            raise SpecError("this string has a bad escape or character") from None
        if not token.startswith("f"):
            return text
        parts: list[Any] = []
        for i, piece in enumerate(_FIELD.split(text)):
            if i % 3 == 2 and piece is not None:
                source = Source(piece, self.source.file, self.source.origin(token))
                field = Evaluator(self.builder, source, self.scope)
                field.on_need = lambda condition, text: None  # a message is shown, never required
                tree = parse_expression(source)
                check_names(tree, source, self.scope)
                parts += tracing.message("{}", _printable(field(tree)))
            elif piece:
                parts.append(piece[0] if i % 3 else piece)
        return Text(tuple(parts))

    def _parentheses(self, tree: Syntax) -> Any:
        inner = tree.children[1]
        return (
            self(inner)
            if len(tree.children) == 3 and kind_of(inner) != "starred"
            else self.values(tree.parts)
        )

    def _sequence(self, tree: Syntax) -> Any:
        return self.values(tree.parts)

    def _starred(self, tree: Syntax) -> Any:
        raise SpecError("`*` can only unpack into a tuple or a call")

    def _span(self, tree: Syntax) -> Any:
        raise SpecError("a range can only bound a dim, or an axis of an op's result")

    def _slice(self, tree: Syntax) -> slice:
        ends: list[Any] = [None]
        for child in tree.children:
            if child == ":":
                ends.append(None)
            else:
                ends[-1] = self(child)
        return slice(*ends)

    def _negation(self, tree: Syntax) -> Bool:
        return negate(self.condition(tree.children[1]))

    def _guarded(self, when: Bool, run: Callable[[], Bool]) -> Bool:
        """A condition that Python evaluates only `when`; elsewhere its value does not matter."""
        cases = self.builder.explore(run, when)
        if self.builder.branch(both(when, missing(cases))):
            raise PathEnds(failed=False)
        return any_of(both(path, value) for path, value in cases.arms)

    def _short_circuit(self, tree: Syntax, go_on_if: bool) -> Bool:
        join = both if go_on_if else either
        result = self.condition(tree.children[0], strict=True)
        for operand in tree.children[2::2]:
            when = result if go_on_if else negate(result)
            result = join(result, self._guarded(when, partial(self.condition, operand, strict=True)))
        return result

    def _and_test(self, tree: Syntax) -> Bool:
        return self._short_circuit(tree, go_on_if=True)

    def _or_test(self, tree: Syntax) -> Bool:
        return self._short_circuit(tree, go_on_if=False)

    def _conditional(self, tree: Syntax) -> Any:
        first, test, second = tree.children[::2]
        condition = self.condition(test)
        a = self.builder.explore(partial(self, first), condition)
        b = self.builder.explore(partial(self, second), negate(condition))
        match a.arms, b.arms:
            case [(True, int() | Term() as x)], [(True, int() | Term() as y)] if bool not in (
                type(x),
                type(y),
            ):
                return select(condition, x, y)
        return self.builder.pick(a if self.builder.branch(condition) else b)

    def _comparison(self, tree: Syntax) -> Any:
        children = tree.children
        sides = [self._side(children[0]), self._side(children[2])]
        if any(isinstance(side, TensorType) for side in sides):
            if len(children) > 3 or children[1] not in arithmetic.COMPARISONS:
                raise SpecError("tensors can only be compared one pair at a time; did you mean `.shape`?")
            pair = [(side, child, child) for side, child in zip(sides, children[::2], strict=True)]
            return self._combine(str(children[1]), pair[0], pair[1])

        def link(i: int) -> Bool:
            del sides[i + 1 :]
            sides.append(self._side(children[2 * i + 2]))
            return self._compare(children[2 * i + 1], sides[i], sides[i + 1])

        result = self._compare(children[1], *sides)
        for i in range(1, len(children) // 2):
            result = both(result, result is not False and self._guarded(result, partial(link, i)))
        return result

    def _compare(self, symbol: Tree, a: Any, b: Any) -> Bool:
        if isinstance(symbol, Syntax) or symbol == "in":
            b = b.listed() if isinstance(b, Range) else b
            if not isinstance(b, tuple):
                raise SpecError(f"`in` needs a tuple or a set of sizes, not {describe(b)}")
            found = any_of(equal(a, item) for item in b)
            return found if symbol == "in" else negate(found)
        if symbol in ("==", "!="):
            return equal(a, b) if symbol == "==" else negate(equal(a, b))
        return arithmetic.compare(str(symbol), scalar(a), scalar(b))

    def _side(self, tree: Tree) -> Any:
        if kind_of(tree) == "NAME" and isinstance(choice := self.scope[str(tree)], Choice):
            return choice  # it is compared without a path for each of its values
        value = self(tree)
        if kind_of(tree) not in ("NUMBER", "STRING") and len(self.compared) < 8:
            self.compared[self.source.text_of(tree)] = value
        return value

    def _operation(self, tree: Syntax) -> Any:
        children = tree.children
        if len(children) > 8 and all(symbol in ("+", "-") for symbol in children[1::2]):
            # Adding many sizes one at a time would take quadratic time.
            items = [self(child) for child in children[::2]]
            if all(type(item) in (int, Term) for item in items):
                return total(
                    -item if sign == "-" else item
                    for sign, item in zip(["+", *children[1::2]], items, strict=True)
                )
            operand = iter(items).__next__
        else:
            operand = map(self, children[::2]).__next__
        values: list[Spanned] = [(operand(), children[0], children[0])]
        symbols: list[str] = []
        for i in range(1, len(children) + 1, 2):
            level = _PRECEDENCE[str(children[i])] if i < len(children) else -1
            while symbols and _PRECEDENCE[symbols[-1]] >= level:
                right, left = values.pop(), values.pop()
                values.append((self._combine(symbols.pop(), left, right), left[1], right[2]))
            if level >= 0:
                symbols.append(str(children[i]))
                values.append((operand(), children[i + 1], children[i + 1]))
        return values[0][0]

    def _power(self, tree: Syntax) -> Any:
        base, exponent = ((self(child), child, child) for child in tree.children[::2])
        return self._combine("**", base, exponent)

    def _combine(self, symbol: str, left: Spanned, right: Spanned) -> Any:
        a, b = left[0], right[0]
        if isinstance(a, TensorType) or isinstance(b, TensorType):
            operands = [(self._text(first, last), value) for value, first, last in (left, right)]
            name, args = operator_call(symbol, a, b)
            return self._apply(
                name, args, {}, operands, left[1], right[2], method=True, op=BINARY[symbol].rule
            )
        if symbol == "|" and all(isinstance(side, str | tuple) for side in (a, b)):
            return limited(tuple(x for side in (a, b) for x in (side if isinstance(side, tuple) else [side])))
        if isinstance(a, complex) or isinstance(b, complex):
            return complex_arithmetic(symbol, a, b)
        if isinstance(a, tuple) and symbol == "+" and isinstance(b, tuple):
            return limited(a + b)
        if isinstance(a, tuple) and symbol == "*" and isinstance(b, int):
            return limited(a * min(max(b, 0), MAX_ITEMS // max(len(a), 1) + 1))
        return arithmetic.binary(symbol, scalar(a), scalar(b), partial(self._need, left[1], right[2]))

    def _unary(self, tree: Syntax) -> Any:
        symbol, operand = tree.children
        value = self(operand)
        if isinstance(value, TensorType):
            return self._apply(
                UNARY[str(symbol)], [value], {}, [(self.source.text_of(operand), value)], tree, tree
            )
        if symbol == "~":
            return negate(value) if isinstance(value, bool | Formula) else -1 - integer(value)
        if isinstance(value, complex):
            return -value if symbol == "-" else value
        return self._negative(value) if symbol == "-" else arithmetic.number(scalar(value))

    def _negative(self, value: Any) -> Any:
        return arithmetic.negative(scalar(value))

    def updated(self, symbol: str, target: Tree, operand: Tree) -> Any:
        """The value of `target` after `target += operand`, or the like."""
        a, b = self(target), self(operand)
        if not isinstance(a, TensorType):
            return self._combine(symbol, (a, target, target), (b, operand, operand))
        labelled = self._labelled([target, operand], [a, b])
        return self._apply(
            f"{BINARY[symbol].rule}_", [a, b], {}, labelled, target, operand, method=True, op=f"`{symbol}=`"
        )


def _printable(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(integer, value))
    return value if isinstance(value, str) else integer(value)


def _spelled(label: str | bool) -> str | bool:
    return device_named(label) if isinstance(label, str) and is_device(label) else label


def equal(a: Any, b: Any) -> Bool:
    if isinstance(b, Choice) and not isinstance(a, Choice):
        a, b = b, a
    if isinstance(a, Choice) and isinstance(b, Choice | str | bool):
        return a.agrees_with(b) if isinstance(b, Choice) else a.among([_spelled(b)])
    if isinstance(a, PartialType) and isinstance(b, PartialType):
        return both(has_type(a, b), has_type(b, a))
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all_of(map(equal, a, b, strict=False))
    if isinstance(a, str) and isinstance(b, str):
        return _spelled(a) == _spelled(b)
    if not isinstance(a, Scalar) or not isinstance(b, Scalar):
        raise SpecError(f"{describe(a)} cannot be compared with {describe(b)}")
    return arithmetic.compare("==", a, b)
