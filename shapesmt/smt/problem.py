"""A conjunction, taken apart into the variables' ranges and the formulas that remain."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf, prod

from shapesmt.terms import Bool, Facts, Formula, Node, Var, conjuncts, term_of, variables_of, within
from shapesmt.terms.intervals import Interval

_ROUNDS = 4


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

    for node in nodes:
        first, *others = map(find, node.variables)
        for other in others:
            leader[other] = first
    groups: dict[Var, list[T]] = {}
    for node in nodes:
        groups.setdefault(find(next(iter(node.variables))), []).append(node)
    return list(groups.values())


def flatten(formulas: Iterable[Bool]) -> list[Formula] | None:
    """The distinct conjuncts, or None if one is false."""
    parts = dict.fromkeys(part for formula in formulas for part in conjuncts(formula))
    return None if False in parts else [part for part in parts if isinstance(part, Formula)]


def tighten(formulas: Sequence[Formula]) -> Problem | None:
    """An equivalent problem with narrow ranges and simplified formulas, or None if it has no solution."""
    variables = variables_of(*formulas)
    problem = Problem({v: v.interval for v in variables}, tuple(formulas))
    for _ in range(_ROUNDS):
        # Each formula is simplified by earlier ones only; otherwise two could explain each other away.
        facts, kept = problem.facts(), list[Formula]()
        for formula in sorted(problem.formulas, key=lambda f: f.weight):
            parts = flatten([facts.simplify(formula)])
            for part in parts or ():
                facts.learn(part)
                kept += [] if _is_range(part) else [part]
            if parts is None or facts.contradictory:
                return None
        before, problem = problem, Problem({v: facts.range_of(v) for v in variables}, tuple(kept))
        if not kept or problem == before:
            break
    return problem


def _is_range(formula: Formula) -> bool:
    if formula.op not in (">=", "==") or formula.weight > 3 or formula.nonlinear:
        return False
    # Facts drop the precision of very large limits.
    return isinstance(formula.args[0].args[0], Var) and abs(formula.args[0].constant) < 1 << 400
