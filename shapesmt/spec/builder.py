"""Collects Constraints while a front end runs, and explores the paths that depend on sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar

from shapesmt.errors import Origin
from shapesmt.spec.constraints import (
    Assumption,
    Cases,
    Constraints,
    DimDeclaration,
    Gap,
    Hazard,
    Message,
    Operands,
    Outcome,
    Requirement,
)
from shapesmt.spec.provenance import Provenance
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, Facts, Int, Term, all_of, any_of, both, maximum, negate, term_of, variable

T = TypeVar("T")
Doubts = Literal["later", "all"] | None
MAX_PATHS = 512

running: ContextVar[Builder] = ContextVar("running")


class PathEnds(BaseException):
    """Nothing more can be computed on this path. Not an Exception, so that users' code does not catch it."""

    def __init__(self, *, failed: bool) -> None:
        self.failed = failed


@dataclass
class _Path:
    """One run. It replays `script`; each fork after that goes to `pending`, for a later run."""

    outer: Bool = True
    script: tuple[bool, ...] = ()
    pending: list[tuple[tuple[bool, ...], Bool]] = field(default_factory=list)
    choices: list[bool] = field(default_factory=list)
    taken: Bool = True

    @property
    def condition(self) -> Bool:
        return self.outer if self.taken is True else both(self.outer, self.taken)


class Builder:
    def __init__(self, constraints: Constraints, on_step: Callable[[], object] = lambda: None) -> None:
        """`on_step` is called as work goes on, and may raise to stop it."""
        self.constraints = constraints
        self.on_step = on_step
        self.origin = Origin(constraints.file)
        self.text = ""
        self.op = ""
        self.operands: Operands = ()
        # The tensors that the running rule was given.
        self.arguments: list[TensorType] = []
        # What holds at any sizes. Only these facts may shape a formula; see `constraints`.
        self.axioms = Facts()
        self.provenance = Provenance()
        self._declared = Facts(*constraints.declared())
        self._path = _Path()
        self._path_facts: dict[Bool, tuple[Facts, Facts]] = {}
        self._recorded: set[object] = set()
        self._outcomes: dict[object, Term] = {}
        self._outcomes_drawn = 0
        # Facts found during a run wait until it is over, so that every rerun meets the same forks.
        self._declared_later: list[Bool] = []
        self._nesting = 0
        self._memo: dict[object, tuple[Any, list[Callable[[], None]]]] = {}
        self._effects: list[Callable[[], None]] | None = None

    @contextmanager
    def at(self, origin: Origin, text: str, op: str = "", operands: Operands = ()) -> Iterator[None]:
        """Whatever is recorded inside belongs to this place."""
        before = self.origin, self.text, self.op, self.operands
        self.origin, self.text, self.op, self.operands = origin, text, op, operands
        token = running.set(self)
        try:
            yield
        finally:
            running.reset(token)
            self.origin, self.text, self.op, self.operands = before

    @property
    def path(self) -> Bool:
        """Where the step that is running now is reached."""
        return self._path.condition

    def declare(self, dim: DimDeclaration) -> Term:
        self.constraints.dims[dim.name] = dim
        self._learn(dim.condition)
        return term_of(dim.var)

    def assume(self, condition: Bool) -> None:
        self.constraints.assumptions.append(Assumption(condition, self.origin, self.text))
        self._learn(condition)

    def _learn(self, fact: Bool) -> None:
        self._declared_later.append(fact)

    def _is_new(self, *identity: object) -> bool:
        """The reruns of a step say the same things again."""
        is_new = identity not in self._recorded
        self._recorded.add(identity)
        return is_new

    def memoized(self, key: object, run: Callable[[], T]) -> T:
        """Calls `run` once for each key and path. Later calls record the same things, at their own place."""
        key, before = (key, self.path), (self.path, self._outcomes_drawn, self.provenance.generation)
        result: T
        if key in self._memo:
            result, effects = self._memo[key]
            for effect in effects:
                effect()
            return result
        self._effects = effects = []
        try:
            result = run()
        finally:
            self._effects = None
        if before[0] is self.path and before[1:] == (self._outcomes_drawn, self.provenance.generation):
            self._memo[key] = result, effects
        return result

    def _remember(self, effect: Callable[..., None], *args: object) -> None:
        if self._effects is not None:
            self._effects.append(partial(effect, *args))

    def require(self, demand: Bool, message: Message) -> None:
        self._remember(self.require, demand, message)
        when = self._path.condition
        if demand is not True and self._is_new("requirement", demand, when, self.origin[:2]):
            self.constraints.requirements.append(
                Requirement(demand, when, message, self.origin, self.text, self.operands)
            )
        if demand is False:
            raise PathEnds(failed=True)

    def hazard(self, condition: Bool, message: Message) -> None:
        self._remember(self.hazard, condition, message)
        condition = both(self._path.condition, condition)
        if condition is not False and self._is_new("hazard", condition):
            self.constraints.hazards.append(Hazard(condition, message, self.origin))

    def gap(self, condition: Bool, reason: str, doubts: Doubts = None) -> None:
        """`doubts` names the requirements that mean nothing there: the later ones, or all of them."""
        self._remember(self.gap, condition, reason, doubts)
        condition = both(self._path.condition, condition)
        if condition is not False and self._is_new("gap", condition, reason, doubts):
            trusted = {None: None, "later": len(self.constraints.requirements), "all": 0}[doubts]
            self.constraints.gaps.append(Gap(condition, reason, self.origin, trusted))

    def outcome(self, lower: Int, upper: Int | None, subject: object = None, is_loose: bool = False) -> Term:
        """A size between the bounds. The same `subject`, such as one mask, always gets the same size."""
        self._outcomes_drawn += 1
        drawn = (self._outcomes_drawn, self._path.condition, self.op, lower, upper)
        key = drawn if subject is None else (subject, self.provenance.generation)
        if key not in self._outcomes:
            outcomes = self.constraints.outcomes
            var = variable(f"{self.op or 'size'}_{len(outcomes) + 1}", "outcome")
            lower = maximum(lower, 0)
            if upper is not None and not self.axioms.proves(lower <= upper):
                upper = maximum(lower, upper)
            outcomes.append(Outcome(var, lower, upper, self.op, self.origin, is_loose))
            self._outcomes[key] = term_of(var)
            self._learn(outcomes[-1].condition)
        return self._outcomes[key]

    def _facts_here(self) -> tuple[Facts, Facts]:
        condition = self._path.condition
        if condition is True:
            return self.axioms, self._declared
        if condition not in self._path_facts:
            self._path_facts[condition] = Facts(condition), self._declared.assuming(condition)
        return self._path_facts[condition]

    def branch(self, condition: Bool) -> bool:
        """The condition's value on this path. If it can go both ways, the other way is run later."""
        if isinstance(condition, bool):
            return condition
        path, (at_any_size, declared) = self._path, self._facts_here()
        if isinstance(answer := at_any_size.simplify(condition), bool):
            return answer
        if isinstance(answer := declared.simplify(condition), bool):
            other_way = negate(condition) if answer else condition
            self.gap(
                other_way, "this step was followed only within the ranges that were first declared", "later"
            )
            return answer
        if len(path.choices) < len(path.script):
            answer = path.script[len(path.choices)]
        else:
            answer = True
            path.pending.append(((*path.choices, False), both(path.taken, negate(condition))))
        path.choices.append(answer)
        path.taken = both(path.taken, condition if answer else negate(condition))
        return answer

    def pick(self, value: Cases[T]) -> T:
        for condition, arm in value.arms:
            if self.branch(condition):
                return arm
        raise PathEnds(failed=not value.is_partial)

    def explore(self, run: Callable[[], T], when: Bool = True) -> Cases[T]:
        """Calls `run` once for each path within `when`, and gives its results with their conditions."""
        outer, first_outcome = self._path, self._outcomes_drawn
        condition, last_outcome = both(outer.condition, when), first_outcome
        pending: list[tuple[tuple[bool, ...], Bool]] = [((), True)] if condition is not False else []
        arms: list[tuple[Bool, T]] = []
        lost_value = False
        if self._declared_later and not self._nesting:
            self._declared.learn(all_of(self._declared_later))
            self._declared_later.clear()
            self._path_facts.clear()
        for _ in range(MAX_PATHS):
            if not pending:
                break
            self.on_step()
            self._path = path = _Path(condition, pending.pop()[0], pending)
            self._outcomes_drawn = first_outcome
            self._nesting += 1
            try:
                result = run()
                arms.append((path.taken, result))
            except PathEnds as end:
                lost_value |= not end.failed
            finally:
                self._nesting -= 1
                self._path, last_outcome = outer, max(last_outcome, self._outcomes_drawn)
        self._outcomes_drawn = last_outcome
        for _, unexplored in pending:
            self.gap(both(when, unexplored), f"this step takes more than {MAX_PATHS} different paths")
        if len(arms) == 1 and not lost_value and not pending:
            # Every other path has failed a requirement, so what follows it no longer matters.
            return Cases(((True, arms[0][1]),))
        return Cases(tuple(arms), lost_value or bool(pending))

    def name(self, name: str, value: Cases[Any], *, is_input: bool = False) -> None:
        tensors = tuple(arm for arm in value.arms if isinstance(arm[1], TensorType))
        if tensors or not value.arms:
            self.constraints.tensors[name] = Cases(
                tensors, value.is_partial or len(tensors) < len(value.arms)
            )
        else:
            self.constraints.tensors.pop(name, None)
        if is_input:
            self.constraints.inputs.append(name)


def missing(value: Cases[Any]) -> Bool:
    """Where the value is not known, although nothing may have failed."""
    return value.is_partial and negate(any_of(condition for condition, _ in value.arms))
