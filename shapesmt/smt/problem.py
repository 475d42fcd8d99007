"""A conjunction, taken apart into the variables' ranges and the formulas that remain."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf, prod
from operator import attrgetter

from shapesmt.terms import Bool, Facts, Formula, Node, Var, term_of, variables_of, within
from shapesmt.terms.intervals import Interval, unscaled

_ROUNDS = 4
_CHAIN = 16
_weight = attrgetter("weight")


@dataclass(frozen=True)
class Problem:
    box: dict[Var, Interval]
    formulas: tuple[Formula, ...]

    @property
    def volume(self) -> float:
        widths = [high - low + 1 for low, high in self.box.values()]
        return inf if len(widths) > 64 or max(widths, default=0) > 1 << 64 else min(prod(widths), 1 << 200)

    @property
    def weight(self) -> int:
        return sum(formula.weight for formula in self.formulas)

    @property
    def linear(self) -> bool:
        return not any(formula.nonlinear or formula.inexact for formula in self.formulas)

    def ranges(self) -> list[Bool]:
        return [in_interval(v, interval) for v, interval in self.box.items()]

    def constraints(self) -> list[Bool]:
        return [*self.ranges(), *self.formulas]

    def facts(self) -> Facts:
        facts = Facts()
        for variable, interval in self.box.items():
            facts.limit(variable, interval)
        return facts

    def parts(self) -> Iterator[Problem]:
        """Problems that share no variable. One that only has a range belongs to none."""
        for group in connected(self.formulas):
            yield Problem({v: self.box[v] for v in variables_of(*group)}, tuple(group))


def in_interval(variable: Var, interval: Interval) -> Bool:
    low, high = (None if isinstance(end, float) else end for end in interval)
    return within(term_of(variable), low, high)


def connected[T: Node](nodes: Sequence[T]) -> list[list[T]]:
    """Groups of nodes that are linked by shared variables, in order of first appearance."""
    leader: dict[Var, Var] = {}

    def find(variable: Var) -> Var:
        while (parent := leader.setdefault(variable, variable)) is not variable:
            leader[variable] = variable = leader[parent]
        return variable

    sets = dict.fromkeys([node.variables for node in nodes])
    if len(sets) == 1:
        return [list(nodes)]
    for variables in sets:
        first, *others = map(find, variables)
        for other in others:
            leader[other] = first
    groups: dict[Var, list[T]] = {}
    group_of = {variables: groups.setdefault(find(next(iter(variables))), []) for variables in sets}
    for node in nodes:
        group_of[node.variables].append(node)
    return list(groups.values())


def flatten(formulas: Iterable[Bool]) -> list[Formula] | None:
    """The distinct conjuncts, or None if one is false."""
    parts: list[Formula] = []
    for formula in formulas:
        if isinstance(formula, Formula):
            parts += formula.args if formula.op == "and" else (formula,)
        elif not formula:
            return None
    return list(dict.fromkeys(parts))


def tighten(formulas: Sequence[Formula]) -> Problem | None:
    """An equivalent problem with narrow ranges and simplified formulas, or None if it has no solution."""
    variables = variables_of(*formulas)
    facts, (ranges, others) = Facts(), split_ranges(formulas)
    for formula in ranges:
        facts.limit(*_range_in(formula))
    if facts.contradictory:
        return None
    problem = Problem({v: facts.range_of(v) for v in variables}, tuple(sorted(others, key=_weight)))
    for _ in range(_ROUNDS if others else 0):
        # Each formula is simplified by earlier ones only; otherwise two could explain each other away.
        facts, kept = problem.facts(), list[Formula]()
        for formula in sorted(problem.formulas, key=_weight):
            parts = flatten([facts.simplify(formula)])
            for part in parts or ():
                facts.learn(part)
                kept += [] if _is_range(part) else [part]
            if parts is None or facts.contradictory:
                return None
        if len(kept) > _CHAIN:
            for formula in reversed(kept):  # or a bound would travel back by only one link a round
                facts.learn(formula)
            if facts.contradictory:
                return None
        before, problem = problem, Problem({v: facts.range_of(v) for v in variables}, tuple(kept))
        if not kept or problem == before:
            break
    return problem


def split_ranges(formulas: Iterable[Formula]) -> tuple[list[Formula], list[Formula]]:
    """The formulas that only bound a variable, and the others."""
    ranges, others = list[Formula](), list[Formula]()
    for formula in formulas:
        (ranges if _is_range(formula) else others).append(formula)
    return ranges, others


def _range_in(formula: Formula) -> tuple[Var, Interval]:
    term = formula.args[0]
    [((variable,), slope)] = term.items
    return variable, unscaled((-term.constant, inf if formula.op == ">=" else -term.constant), slope)


def _is_range(formula: Formula) -> bool:
    if formula.op not in (">=", "==") or formula.weight > 3 or formula.nonlinear:
        return False
    # Facts drop the precision of very large limits.
    return isinstance(formula.args[0].args[0], Var) and abs(formula.args[0].constant) < 1 << 400
