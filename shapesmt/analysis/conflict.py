"""Minimal sets of statements that cannot hold together."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Entry
from shapesmt.errors import LimitError, Origin
from shapesmt.smt import OutOfTime, Solver, Undecided
from shapesmt.smt.problem import connected
from shapesmt.spec.constraints import Constraints
from shapesmt.terms import Bool, Evaluator, Formula, all_of

Statement = tuple[Entry, list[Bool]]


def statements(items: Iterable[tuple[Origin, str, Bool]]) -> list[Statement]:
    """Conditions grouped by the statement that made them, since a statement is kept or dropped whole."""
    groups: dict[object, Statement] = {}
    for origin, text, condition in items:
        groups.setdefault((origin.file, origin.line, text), (Entry(origin, text), []))[1].append(condition)
    return list(groups.values())


def declarations(constraints: Constraints) -> list[Statement]:
    return statements((item.origin, item.text, item.condition) for item in constraints.declarations())


class ConflictSearch:
    """Divide and conquer (Junker's QuickXplain): k statements out of n take about k*log(n) queries."""

    def __init__(self, solver: Solver, background: list[Bool]) -> None:
        self._solver = solver
        self._background = background
        self._has_time = True
        self._last = Evaluator({})
        self.is_minimal = True

    def minimal(self, candidates: Sequence[Statement]) -> list[Entry]:
        """`candidates` must conflict. Where there is a choice, earlier ones are preferred."""
        chosen = self._within([], self._linked(candidates), False)
        return [entry for entry, _ in chosen]

    def _conflicts(self, chosen: Sequence[Statement]) -> bool:
        formulas = [condition for _, conditions in chosen for condition in conditions]
        # Successive questions share most of their statements, and often their answer.
        with suppress(KeyError, LimitError):
            if all(map(self._last, [*formulas, *self._background])):
                return False
        try:
            point = Region(self._solver, self._background).find(*formulas)
        except Undecided as error:
            self.is_minimal = False
            self._has_time = not isinstance(error, OutOfTime)
            return False
        if point is not None:
            self._last = Evaluator(point)
        return point is None

    def _linked(self, candidates: Sequence[Statement]) -> list[Statement]:
        """The first group of statements that conflicts without help from the others."""
        formulas = [all_of(conditions) for _, conditions in candidates]
        if any(formula is False for formula in formulas):
            return [next(s for s, formula in zip(candidates, formulas, strict=True) if formula is False)]
        groups = connected([f for f in (*formulas, *self._background) if isinstance(f, Formula)])
        number = {formula: i for i, group in enumerate(groups) for formula in group}
        linked: dict[int, list[Statement]] = {}
        for statement, formula in zip(candidates, formulas, strict=True):
            if isinstance(formula, Formula):
                linked.setdefault(number[formula], []).append(statement)
        return next((group for group in linked.values() if self._conflicts(group)), list(candidates))

    def _within(self, kept: list[Statement], candidates: list[Statement], kept_grew: bool) -> list[Statement]:
        if kept_grew and self._conflicts(kept):
            return []
        if len(candidates) == 1 or not self._has_time:
            return candidates
        first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        from_second = self._within(kept + first, second, True)
        return self._within(kept + from_second, first, bool(from_second)) + from_second
