"""Satisfiability of formulas over sizes: the normal form first, then enumeration or Z3."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import filterfalse

from shapesmt.errors import LimitError
from shapesmt.smt import tactics
from shapesmt.smt.backend import Backend
from shapesmt.smt.budget import Deadline, OutOfTime, Undecided
from shapesmt.smt.climbing import Climb
from shapesmt.smt.enumeration import corner, count_solutions, nearest_zero, solutions
from shapesmt.smt.problem import Problem, connected, flatten, split_ranges, tighten
from shapesmt.smt.products import greatest_products
from shapesmt.smt.tactics import Case
from shapesmt.terms import MAX_SIZE, Bool, Evaluator, Formula, Var, term_of, variables_of

Solution = dict[Var, int]

# Enumeration is priced in points times formula weight, and Z3 in units of its `rlimit`.
_GLANCE, _SMALL, _MEDIUM, _LARGE = 4_000, 40_000, 2_000_000, 200_000_000
_LINEAR_WORK, _NONLINEAR_WORK, _LAST_WORK = 1_000_000, 30_000, 5_000_000
_CASES, _QUICK_CASES = 5_000, 12
_MAX_NESTING = 80
_FAILED_CLIMBS = 4
_MANY, _LAZY_ROUNDS = 16, 5


class Solver:
    def __init__(self, deadline: Deadline) -> None:
        self.deadline = deadline
        self._backend = Backend(deadline)
        self._answers: dict[frozenset[Formula], Solution | None] = {}
        # Kept here for the analyses, since it lives exactly as long as the answers do.
        self.minima: dict[frozenset[Formula], Solution] = {}
        # The few formulas, out of many, that were last found to have no solution.
        self._clash: frozenset[Formula] = frozenset()
        self._quick = False
        self._cases_left = 0
        self._climbs_left = _FAILED_CLIMBS
        # The analyses ask for the box of formulas that have just been solved.
        self._tighten = lru_cache(maxsize=8)(tighten)

    def find(self, formulas: Iterable[Bool], *, capped: bool = True, quick: bool = False) -> Solution | None:
        """Values for the formulas' variables that make all of them true, or None if there are none.

        Dims stay within MAX_SIZE if `capped`. A `quick` search gives up early. Raises Undecided.
        """
        self.deadline.remaining()
        parts = flatten(formulas)
        if parts is None or (self._clash and not self._clash.difference(parts)):
            return None
        self._quick, self._cases_left = quick, _QUICK_CASES if quick else _CASES
        point: Solution = {}
        open_question: Undecided | None = None
        for group in connected(parts):
            try:
                found = self._find_connected(group, capped)
            except Undecided as error:
                open_question = error  # another group may still have no solution
                continue
            if found is None:
                return None
            point |= found
        if open_question:
            raise open_question
        return point

    def narrowed(self, formulas: Iterable[Bool]) -> Problem | None:
        """An equivalent problem with narrow ranges, or None if that already shows it to have no solution."""
        parts = flatten(formulas)
        return None if parts is None else self._tighten(tuple(parts))

    def count(self, formulas: Iterable[Bool], variables: Iterable[Var]) -> int | None:
        """How many values of the variables satisfy the formulas; None if unbounded or too many to count."""
        problem = self.narrowed(formulas)
        if problem is None:
            return 0
        return count_solutions(
            Problem({v: v.interval for v in variables} | problem.box, problem.formulas), self.deadline
        )

    def _find_connected(self, formulas: list[Formula], capped: bool) -> Solution | None:
        if capped and any(formula.inexact for formula in formulas):
            return self._find_capped(formulas)  # a double has no known error past the cap
        key = frozenset(formulas)
        if key not in self._answers:
            try:
                found = self._solve_lazily(formulas)
                if found is not None and not all(map(Evaluator(found), formulas)):
                    raise Undecided("the solver's sizes did not survive a replay; please report this")
            except LimitError as error:
                raise Undecided(error.cause) from error
            except RecursionError as error:
                raise Undecided("the formulas are nested too deeply") from error
            self._answers[key] = found
        found = self._answers[key]
        # Such large bounds slow Z3 down, so they are added only when a solution oversteps them.
        if capped and found and any(v.role == "dim" and size > MAX_SIZE for v, size in found.items()):
            return self._find_capped(formulas)
        return found

    def _find_capped(self, formulas: list[Formula]) -> Solution | None:
        caps = flatten(term_of(v) <= MAX_SIZE for v in variables_of(*formulas) if v.role == "dim") or []
        return self._find_connected(formulas + caps, capped=False)

    def _solve_lazily(self, formulas: list[Formula]) -> Solution | None:
        """Of many formulas, few are usually in the way. Takes them in only as a solution breaks them."""
        ranges, others = split_ranges(formulas)
        if len(others) > _MANY and not any(f.nonlinear or f.inexact for f in others):
            point, chosen, question = dict.fromkeys(variables_of(*formulas), 0), list[Formula](), ranges
            with suppress(Undecided):
                for _ in range(_LAZY_ROUNDS):
                    if (found := self._solve(question, _MAX_NESTING)) is None:
                        self._clash = frozenset(question)
                        return None
                    point |= found
                    if not (broken := list(filterfalse(Evaluator(point), others))):
                        return point
                    if len(broken) > _MANY:
                        break
                    chosen += broken
                    involved = set(variables_of(*chosen))
                    question = [f for f in ranges if f.variables <= involved] + chosen
        return self._solve(formulas, 0)

    def _solve(self, formulas: Sequence[Formula], nesting: int) -> Solution | None:
        self.deadline.remaining()
        problem = self._tighten(tuple(formulas))
        if problem is None:
            return None
        point = {v: nearest_zero(interval) for v, interval in problem.box.items()}
        for part in problem.parts():
            found = self._search(part, nesting)
            if found is None:
                return None
            point |= found
        return point

    def _enumerate(self, problem: Problem) -> Solution | None:
        values = next(solutions(problem, self.deadline), None)
        return None if values is None else dict(zip(problem.box, values, strict=True))

    def _search(self, problem: Problem, nesting: int) -> Solution | None:
        lowest = {v: nearest_zero(interval) for v, interval in problem.box.items()}
        if all(map(Evaluator(lowest), problem.formulas)):
            return lowest
        cost = problem.volume * problem.weight
        if cost <= _SMALL:
            return self._enumerate(problem)
        if not problem.linear:
            if found := self._enumerate(corner(problem, _GLANCE // problem.weight + 1)):
                return found
            limits = []
            for monomial, greatest, point in greatest_products(problem):
                if all(map(Evaluator(lowest | point), problem.constraints())):
                    return lowest | point
                limits.append(monomial <= greatest)
            if limits and tighten(flatten([*problem.constraints(), *limits]) or []) is None:
                return None
            if self._climbs_left > 0 and (climb := Climb.of(problem)):
                try:
                    return climb.search(self.deadline)
                except Undecided:
                    self._climbs_left -= 1
            case = tactics.eliminate(problem) or tactics.by_period(problem) or tactics.reuse_multiple(problem)
            if case and nesting < _MAX_NESTING:
                return self._first(problem, [case], nesting)
        try:
            return self._backend.solve(
                problem.constraints(), _LINEAR_WORK if problem.linear else _NONLINEAR_WORK
            )
        except OutOfTime:
            raise
        except Undecided:
            if cost <= _MEDIUM:
                return self._enumerate(problem)
            if self._cases_left <= 0 or nesting >= _MAX_NESTING:
                raise
        return self._persist(problem, nesting)

    def _persist(self, problem: Problem, nesting: int) -> Solution | None:
        """What is left to try when Z3 has given up on the problem as it stands."""
        if found := self._enumerate(corner(problem, _SMALL * 5 // problem.weight + 1)):
            return found
        for split in (tactics.by_values, tactics.by_divisors, tactics.by_alternatives, tactics.by_residues):
            if cases := split(problem):
                return self._first(problem, cases, nesting)
        if case := tactics.cancel(problem) or tactics.name_quotient(problem):
            try:
                return self._first(problem, [case], nesting)
            except OutOfTime:
                raise
            except Undecided:
                pass
        if self._quick or self._cases_left <= 0:
            raise Undecided("the arithmetic is too hard for the solver")
        if problem.volume * problem.weight <= _LARGE and (cases := tactics.by_halves(problem)):
            return self._first(problem, cases, nesting)
        try:
            self._cases_left -= _CASES // 4
            return self._backend.solve(problem.constraints(), _LAST_WORK, preprocess=True)
        except OutOfTime:
            raise
        except Undecided:
            if found := self._enumerate(corner(problem, _MEDIUM * 10 // problem.weight + 1)):
                return found
            if cases := tactics.by_halves(problem):
                return self._first(problem, cases, nesting)
            raise

    def _first(self, problem: Problem, cases: list[Case], nesting: int) -> Solution | None:
        """A solution from one of the cases, which together cover the problem."""
        open_question: Undecided | None = None
        for formulas, bindings in cases:
            self._cases_left -= len(cases) > 1
            parts = flatten(formulas)
            try:
                found = None if parts is None else self._solve(parts, nesting + 1)
            except Undecided as error:
                if isinstance(error, OutOfTime) or self._cases_left <= 0:
                    raise
                open_question = error
                continue
            if found is not None:
                free = [*problem.box, *variables_of(*bindings.values())]
                value = Evaluator(dict.fromkeys(free, 0) | found)
                return {v: value(bindings.get(v, v)) for v in problem.box}
        if open_question:
            raise open_question
        return None
