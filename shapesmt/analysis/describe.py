"""The shortest formula that we can find for a set of sizes. Every step is proved, so it stays exact."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from shapesmt.analysis import patterns
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Progression
from shapesmt.smt import Undecided
from shapesmt.smt.problem import connected
from shapesmt.terms import (
    Atom,
    Bool,
    Formula,
    Term,
    Var,
    all_of,
    any_of,
    both,
    conjuncts,
    negate,
    show,
    substitute,
    term_of,
    variables_of,
    walk,
)
from shapesmt.terms.logic import CHOICES, arms

_COMPARISONS = (">=", "==", "!=")
# Shortening is a nicety, so it stops after this many questions that the solver cannot answer quickly.
_PATIENCE = 6
_OPENED_CHOICES = 4
_LITERALS = 24
_SEPARATED_DIMS = 6
_SHORT_WEIGHT = 400


def _length(formula: Bool) -> int:
    if isinstance(formula, Formula) and formula.weight > _SHORT_WEIGHT:
        return 10 * formula.weight
    return len(show(formula))


def _formulas(formula: Bool) -> list[Formula]:
    return [part for part in conjuncts(formula) if isinstance(part, Formula)]


class Describer:
    """Formulas need to agree only within the `context`, which must not be empty."""

    def __init__(self, context: Region) -> None:
        self._context = context
        self._patience = _PATIENCE

    def _never(self, *formulas: Bool) -> bool:
        """True only if the formulas are proved never to hold together."""
        if self._patience <= 0:
            return False
        try:
            return self._context.find(*formulas, quick=True) is None
        except Undecided:
            self._patience -= 1
            return False

    def shorten(self, formula: Bool, spans: Mapping[Var, Progression]) -> Bool:
        """`spans` holds the exact range and step of each variable where the formula holds."""
        parts = _formulas(formula)
        if not parts:
            return formula
        links = [f for f in self._context.around(formula) if isinstance(f, Formula)]
        own, result = set(parts), list[Bool]()
        for group in connected([*parts, *links]):
            result += conjuncts(self._shorten_linked([f for f in dict.fromkeys(group) if f in own], spans))
        return all_of(sorted(result, key=_reading_order))

    def _shorten_linked(self, parts: list[Formula], spans: Mapping[Var, Progression]) -> Bool:
        whole, variables = all_of(parts), variables_of(*parts)
        box = all_of(_span_formula(v, spans[v]) for v in variables if v in spans)
        if choices := [v for v in variables if v.labels]:
            common = all_of(f for f in parts if f.variables.isdisjoint(choices))
            rest = all_of(f for f in parts if not f.variables.isdisjoint(choices))
            return both(self.with_own_spans(common), self._within(common)._by_choice(rest, choices[0]))
        # For a dim that is declared as a set, a step would be true but beside the point.
        is_listed = len(variables) == 1 and any(
            getattr(f, "op", "") == "or" for f in self._context.around(whole)
        )
        if not is_listed and self._never(box, negate(whole)):
            plain = self._reduce(box, [])
            return min(plain, self._reduce(whole, []), key=lambda f: 2 * _length(f) + (f is not plain) * 16)
        whole = self._without_bystanders(whole, spans)
        parts = self._separated(whole, spans) or _formulas(whole)
        pieces: list[Bool] = [f for f in parts if len(f.variables) > 1]
        for v in variables:
            alone = all_of(f for f in parts if f.variables == {v})
            pieces.append(
                self._by_pattern(alone, v, spans[v]) if isinstance(alone, Formula) and v in spans else alone
            )
        plain = self._reduce(all_of(pieces), [])
        if len(variables) == 1:
            return plain
        opened = all_of(map(_open_choices, conjuncts(plain)))
        implied = [f for f in _literals(both(opened, whole)) if self._never(whole, negate(f))]
        options = [plain, self._reduce(both(box, plain), []), self._reduce(both(box, *implied, opened), [])]
        return min(options, key=_length)

    def _within(self, formula: Bool) -> Describer:
        narrower = Describer(self._context.where(formula))
        narrower._patience = self._patience
        return narrower

    def with_own_spans(self, formula: Bool) -> Bool:
        region, spans = self._context.where(formula), dict[Var, Progression]()
        sizes = [v for v in variables_of(formula) if not v.labels]
        with suppress(Undecided):
            if len(sizes) <= _SEPARATED_DIMS and not region.is_empty():
                spans = {v: region.progression(v, unbounded=True) for v in sizes}
        return self.shorten(formula, spans)

    def _by_choice(self, formula: Bool, choice: Var) -> Bool:
        """A case for each value of the choice. Those that leave the same condition go together."""
        cases: dict[Bool, list[Bool]] = {}
        for position in range(len(choice.labels)):
            is_chosen, rest = term_of(choice) == position, substitute(formula, {choice: position})
            if rest is not False and not self._never(is_chosen, rest):
                alike = (other for other in cases if other is rest or self._agree(other, rest))
                cases.setdefault(next(alike, rest), []).append(is_chosen)
        return any_of(
            both(self._never(negate(any_of(values))) or any_of(values), self.with_own_spans(rest))
            for rest, values in cases.items()
        )

    def _agree(self, a: Bool, b: Bool) -> bool:
        return self._never(a, negate(b)) and self._never(b, negate(a))

    def _without_bystanders(self, formula: Bool, spans: Mapping[Var, Progression]) -> Bool:
        """Removes the dims that make no difference, such as a batch size on both sides of an equation."""
        variables = variables_of(formula)
        for v in variables if 1 < len(variables) <= _SEPARATED_DIMS else ():
            if v in spans and spans[v].step == 1:
                fixed = substitute(formula, {v: spans[v].min})
                if isinstance(fixed, Formula) and self._agree(formula, fixed):
                    formula = fixed
        return formula

    def _separated(self, formula: Bool, spans: Mapping[Var, Progression]) -> list[Formula] | None:
        """Conditions on one dim each, if the dims turn out to be independent.

        Then their least values work together, and each dim can be varied alone from there.
        """
        variables = variables_of(formula)
        if not 1 < len(variables) <= _SEPARATED_DIMS or not all(v in spans for v in variables):
            return None
        slices = all_of(
            substitute(formula, {other: spans[other].min for other in variables if other is not v})
            for v in variables
        )
        return _formulas(slices) if slices is not False and self._agree(formula, slices) else None

    def _by_pattern(self, formula: Formula, variable: Var, span: Progression) -> Bool:
        """Guesses are compared within the span, which the whole formula implies."""
        inside = Progression(span.min, span.max, 1).holds(term_of(variable))
        seen = patterns.sample(formula, variable, self._context, span.min, span.max)
        best = self._reduce(formula, [])
        guesses = dict.fromkeys(patterns.guesses(seen, variable, span.min, span.max))
        for guess in sorted(guesses, key=_length)[:3]:
            if self._never(guess, negate(formula)) and self._never(inside, formula, negate(guess)):
                # A plain pattern is worth a few more characters than the arithmetic behind it.
                shortened = self._reduce(guess, [])
                return shortened if _length(shortened) <= _length(best) + 8 else best
        return best

    def _reduce(self, formula: Bool, given: Sequence[Bool]) -> Bool:
        """Drops each part that makes no difference beside its siblings, longest first."""
        if isinstance(formula, bool):
            return formula
        if formula.op in _COMPARISONS or given:
            if self._never(*given, negate(formula)):
                return True
            if self._never(*given, formula):
                return False
        if formula.op in _COMPARISONS:
            return formula
        parts: list[Bool] = list(formula.args)
        join, sign = (all_of, lambda f: f) if formula.op == "and" else (any_of, negate)
        signed = [*map(sign, parts)]
        for i in sorted(range(len(parts)), key=lambda i: (-_length(parts[i]), -i)):
            parts[i] = self._reduce(parts[i], [*given, *signed[:i], *signed[i + 1 :]])
            signed[i] = sign(parts[i])
        return join(sorted(parts, key=_reading_order))

    def text(self, formula: Bool) -> str:
        """Python that never raises at a size in the context: a divisor is tested before it is used."""
        divisors = _symbolic_divisors(formula)
        first = [part for part in conjuncts(formula) if not _symbolic_divisors(part)]
        for divisor in dict.fromkeys(divisors):
            if not self._never(*first, divisor == 0) and self._never(formula, divisor == 0):
                first.append(divisor != 0)
        risky = {
            divisor
            for divisor in divisors
            if not self._never(*(f for f in first if not _symbolic_divisors(f)), divisor == 0)
        }
        return show(both(*first, formula), may_be_zero=risky.__contains__)


def _symbolic_divisors(formula: Bool) -> list[Term]:
    divisions = (node for node in walk([formula]) if node.op in ("//", "/"))
    return [node.args[1] for node in divisions if isinstance(node.args[1], Term)]


def _reading_order(formula: Bool) -> tuple[bool, int, list[str], int]:
    if isinstance(formula, bool):
        return False, 0, [], 0
    names = [v.name for v in variables_of(formula)]
    return formula.inexact, len(names), names, formula.weight


def _span_formula(variable: Var, span: Progression) -> Bool:
    return term_of(variable) == span.min if span.min == span.max else span.holds(term_of(variable))


def _literals(formula: Bool) -> list[Bool]:
    """The comparisons that relate several dims, their opposites, and the narrower forms of both."""
    found = [n for n in walk([formula]) if isinstance(n, Formula) and n.op in _COMPARISONS]
    related = sorted((literal for literal in found if len(literal.variables) > 1), key=_length)[:_LITERALS]
    forms = [form for literal in related for form in (literal, negate(literal))]
    margins = [form.args[0] for form in forms if isinstance(form, Formula) and form.op == ">="]
    return forms + [narrower for margin in margins for narrower in (margin > 0, margin == 0)]


def _open_choices(formula: Bool) -> Bool:
    """Each min, max and conditional as cases of the formula, most of which can then be dropped."""
    choices = [node for node in walk([formula]) if isinstance(node, Atom) and node.op in CHOICES]
    if not 0 < len(choices) <= _OPENED_CHOICES:
        return formula
    cases = (
        both(condition, substitute(formula, {choices[0]: value})) for condition, value in arms(choices[0])
    )
    return any_of(case if len(choices) == 1 else _open_once_more(case, len(choices)) for case in cases)


def _open_once_more(formula: Bool, before: int) -> Bool:
    # Rebuilding can make new choices, so go on only while their number falls.
    return _open_choices(formula) if sum(node.op in CHOICES for node in walk([formula])) < before else formula
