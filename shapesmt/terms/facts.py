"""Cheap reasoning from known facts: enclosures of terms, and simplification.

Everything here is sound and incomplete. What it cannot settle stays in the formula for the solver.
"""

from collections.abc import Iterable
from math import inf
from typing import Any

from shapesmt.terms import floats, intervals
from shapesmt.terms.division import floordiv
from shapesmt.terms.intervals import EVERYTHING, Interval, hull, meet
from shapesmt.terms.logic import CHOICES, conjuncts, negate
from shapesmt.terms.nodes import ROUNDINGS, Atom, Bool, Formula, Node, Var, atom, by_key, is_plain, walk
from shapesmt.terms.polynomial import (
    Int,
    Monomial,
    Term,
    as_atom,
    divide_exactly,
    enclose,
    expand,
    primitive,
    replace_atom,
    split_linear,
    term_of,
)
from shapesmt.terms.rewriting import operands, rebuild

# How many atoms of one term are opened up in search of a tighter enclosure; each can double the work.
_OPENINGS = 4
_OPENED_ITEMS = 24


class Facts:
    def __init__(self, *known: Bool) -> None:
        self.contradictory = False
        self._limits: dict[Atom, Interval] = {}
        self._forms: dict[Term, Interval] = {}
        self._true: set[Formula] = set()
        self._enclosures: dict[Node, Interval] = {}
        self._simplified: dict[Node, Any] = {}
        for fact in known:
            self.learn(fact)

    def assuming(self, fact: Bool) -> Facts:
        extended = Facts()
        extended.contradictory = self.contradictory
        extended._limits, extended._forms = dict(self._limits), dict(self._forms)
        extended._true = set(self._true)
        extended.learn(fact)
        return extended

    def learn(self, fact: Bool) -> None:
        for part in conjuncts(fact):
            if isinstance(part, bool):
                self.contradictory = True
                continue
            self._true.add(part)
            if part.op in (">=", "=="):
                self._confine(part.args[0], (0, inf if part.op == ">=" else 0))
            elif part.op == "!=":
                low, high = self._rough(part.args[0])
                if 0 in (low, high):
                    self._confine(part.args[0], (1, inf) if low == 0 else (-inf, -1))
            self._enclosures.clear()
            self._simplified.clear()

    def _confine(self, term: Term, allowed: Interval) -> None:
        """Records that a term lies in an interval, and what follows for each of its monomials."""
        factor, form = primitive(term)
        allowed = intervals.unscaled((allowed[0] - term.constant, allowed[1] - term.constant), factor)
        known = meet(allowed, self._rough(form))
        if known[0] > known[1]:
            self.contradictory = True
            return
        if isinstance(only := as_atom(form), Var):
            self.limit(only, known)
            return
        if only is None:
            self._forms[form] = known
        parts = [enclose((item,), 0, self._of_atom) for item in form.items]
        lows, highs = _sums_of_others([p[0] for p in parts]), _sums_of_others([p[1] for p in parts])
        for (monomial, coefficient), low, high in zip(form.items, lows, highs, strict=True):
            self._confine_product(
                monomial, intervals.unscaled((known[0] - high, known[1] - low), coefficient)
            )

    def _confine_product(self, monomial: Monomial, allowed: Interval) -> None:
        if len(monomial) == 1:
            self.limit(monomial[0], allowed)
        elif all(self._of_atom(factor)[0] >= 0 for factor in monomial):
            for i, factor in enumerate(monomial):
                least = enclose(((monomial[:i] + monomial[i + 1 :], 1),), 0, self._of_atom)[0]
                high = intervals.floor_divide(allowed[1], least) if least >= 1 else inf
                self.limit(factor, (1 if allowed[0] > 0 else 0, high))

    def limit(self, subject: Atom, allowed: Interval) -> None:
        before = self._of_atom(subject)
        low, high = meet(before, intervals.scaled(allowed, 1))
        if low > high:
            self.contradictory = True
        elif (low, high) != before:
            self._limits[subject] = (low, high)
            self._enclosures.clear()
            self._simplified.clear()
            if subject.op == "//" and isinstance(divisor := subject.args[1], int) and subject.depth < 50:
                self._confine(subject.args[0], (low * divisor, high * divisor + divisor - 1))

    def range_of(self, variable: Var) -> Interval:
        return self._limits.get(variable, variable.interval)

    def bounds(self, value: Int) -> Interval:
        if isinstance(value, int):
            return value, value
        if value not in self._enclosures:
            self._enclosures[value] = self._opened(value, _OPENINGS)
        return self._enclosures[value]

    def _of_atom(self, subject: Atom) -> Interval:
        if isinstance(subject, Var):
            return self._limits.get(subject, subject.interval)
        known = self._enclosures
        if subject not in known:
            for node in walk((subject,), known):
                if isinstance(node, Atom) and not isinstance(node, Var):
                    known[node] = meet(self._from_operands(node), self._limits.get(node, EVERYTHING))
        return known[subject]

    def _from_operands(self, subject: Atom) -> Interval:
        if subject.op in ROUNDINGS:
            return floats.enclose_rounding(subject, self.bounds)
        args = subject.args[1:] if subject.op == "if" else subject.args
        return intervals.of_operation(subject.op, [self.bounds(arg) for arg in args])

    def _rough(self, term: Term) -> Interval:
        result = enclose(term.items, term.constant, self._of_atom)
        if self._forms:
            factor, form = primitive(term)
            if form in self._forms:
                low, high = intervals.scaled(self._forms[form], factor)
                result = meet(result, (low + term.constant, high + term.constant))
        return result

    def _opened(self, value: Int, fuel: int) -> Interval:
        """Looks inside the outermost atom, to see what it has in common with the rest of the term."""
        if isinstance(value, int):
            return value, value
        result = self._rough(value)
        if not 1 < len(value.items) <= _OPENED_ITEMS:
            return result
        openable = [a for a in value.args if a.op == "//" or a.op in CHOICES]
        if openable and fuel:
            outer = max(openable, key=by_key)
            opener = self._open_quotient if outer.op == "//" else self._open_choice
            result = meet(result, opener(value, outer, fuel - 1))
        return meet(result, self._shifted(value)) if 1 < len(value.items[0][0]) <= 6 else result

    def _open_quotient(self, term: Term, quotient: Atom, fuel: int) -> Interval:
        x, y = quotient.args
        split = split_linear(term, quotient)
        if split is None:
            return EVERYTHING
        slope, rest = split
        if isinstance(y, int):
            scaled = slope * (x - term_of(atom("%", x, y))) + y * rest
            return intervals.unscaled(self._opened(scaled, fuel), y)
        factor = divide_exactly(slope, y)
        if factor is None or self.bounds(y)[0] < 1:
            return EVERYTHING
        # The term is linear in the remainder, which lies between 0 and y - 1.
        return hull(self._opened(factor * x + rest, fuel), self._opened(factor * (x - y + 1) + rest, fuel))

    def _open_choice(self, term: Term, choice: Atom, fuel: int) -> Interval:
        a, b = (self._opened(replace_atom(term, choice, arm), fuel) for arm in choice.args[-2:])
        slope = (split_linear(term, choice) or (0, 0))[0]
        if choice.op == "if" or not isinstance(slope, int) or not slope:
            return hull(a, b)
        return intervals.of_operation("min" if (choice.op == "min") == (slope > 0) else "max", [a, b])

    def _shifted(self, term: Term) -> Interval:
        """Measures each atom from its least value, which shows that `b*s - b` is never negative."""
        ranges = {a: self._of_atom(a) for a in term.args}
        if any(not -(1 << 64) < low < 1 << 64 for low, _ in ranges.values()):
            return EVERYTHING
        parts = expand(term, lambda a: {(a,): 1, (): int(ranges[a][0])})
        return enclose(parts.items(), 0, lambda a: (0, ranges[a][1] - ranges[a][0]))

    def proves(self, claim: Bool) -> bool:
        return claim is True or self.simplify(claim) is True

    def simplify[Value: (Int, Bool)](self, root: Value) -> Value:
        """A value that equals `root` wherever the facts hold."""
        if not isinstance(root, Node):
            return root
        done = self._simplified
        if root not in done:
            if isinstance(root, Formula) and is_plain(root) and not self._fixes_any(root.args[0].args):
                done[root] = self._decide(root)
            else:
                for node in walk((root,), done):
                    done[node] = self._simplify_node(node)
        result: Value = done[root]
        return result

    def _fixes_any(self, variables: Iterable[Var]) -> bool:
        return any(low == high for low, high in map(self.range_of, variables))

    def _simplify_node(self, node: Node) -> Any:
        if isinstance(node, Formula):
            return True if node in self._true else self._decide(rebuild(node, self._simplified))
        if not isinstance(node, Atom):
            return rebuild(node, self._simplified)
        low, high = self._of_atom(node)
        return low if low == high else self._simplify_atom(node)

    def _simplify_atom(self, subject: Atom) -> Any:
        args = operands(subject, self._simplified)
        if subject.op == "//":
            x, y = args
            low, high = self.bounds(y)
            if isinstance(y, Term) and self.bounds(x)[0] >= 0 and self.bounds(y - x)[0] > 0:
                return 0
            return floordiv(x, y, nonzero=not low <= 0 <= high or self._decide(y != 0) is True)
        if subject.op in ("min", "max"):
            low, high = self.bounds(args[0] - args[1])
            if high <= 0 or low >= 0:
                return args[(high <= 0) != (subject.op == "min")]
        result = rebuild(subject, self._simplified)
        if subject.op in ROUNDINGS and (rounding := as_atom(result)) is not None:
            exact = floats.exact_form(rounding)
            if exact is not None and self.proves(exact[0]):
                return self.simplify(exact[1])
        return result

    def _decide(self, claim: Bool) -> Bool:
        if isinstance(claim, bool):
            return claim
        if claim in self._true:
            return True
        if claim.op in ("and", "or"):
            if claim.negation in self._true:
                return False
            # A comparison can turn into several when it is rebuilt, and those have not been looked at yet.
            parts = {part: self._simplified.get(part, None) for part in claim.args}
            return rebuild(claim, {p: self._decide(p) if v is None else v for p, v in parts.items()})  # type: ignore[no-any-return]
        if claim.op != ">=" and negate(claim) in self._true:
            return False
        for enclosure in (self._rough,) if is_plain(claim) else (self._rough, self.bounds):
            low, high = enclosure(claim.args[0])
            if claim.op == ">=":
                if low >= 0 or high < 0:
                    return low >= 0
            elif low > 0 or high < 0 or low == high:
                return (low == high == 0) == (claim.op == "==")
        return claim


def _sums_of_others(ends: list[float]) -> list[float]:
    """For each end, the sum of all the others, without ever subtracting an infinity."""
    infinite = [end for end in ends if isinstance(end, float)]
    finite = sum(end for end in ends if not isinstance(end, float))
    return [
        infinite[0] if len(infinite) > isinstance(end, float) else finite - (0 if infinite else end)
        for end in ends
    ]
