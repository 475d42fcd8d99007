"""Collects Constraints while a front end runs, and explores the paths that depend on sizes."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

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
from shapesmt.spec.provenance import Provenance, frozen
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import (
    Bool,
    Facts,
    Int,
    Term,
    all_of,
    any_of,
    both,
    either,
    maximum,
    negate,
    term_of,
    variable,
)

Doubts = Literal["later", "all"] | None
type CallKind = Literal["function", "method", "declared"]
MAX_PATHS = 4096
OUTSIDE = "this step was followed only within the ranges that were first declared"
# With more paths than this, those that give one type are joined, or later steps would multiply them.
_SEPARATE_PATHS = 16

running: ContextVar[Builder] = ContextVar("running")


class PathEnds(BaseException):
    """Nothing more can be computed on this path. Not an Exception, so that users' code does not catch it."""

    def __init__(self, *, failed: bool) -> None:
        self.failed = failed


@dataclass
class _Path:
    """One run. It replays `script`; each fork after that goes to `pending`, for a later run."""

    outer: Bool = True
    script: tuple[int, ...] = ()
    pending: list[tuple[tuple[int, ...], Bool]] = field(default_factory=list)
    choices: list[int] = field(default_factory=list)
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
        self._context: tuple[str, ...] = ()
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
        self.outcomes_drawn = 0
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

    @contextmanager
    def within(self, context: str) -> Iterator[None]:
        """Each message inside ends by saying which call of a block, or turn of a loop, it is about."""
        before, self._context = self._context, (context, *self._context)
        try:
            yield
        finally:
            self._context = before

    @property
    def path(self) -> Bool:
        """Where the step that is running now is reached."""
        return self._path.condition

    def here(self) -> Origin:
        """The place of the step that is running now. It is asked for often, so it must be cheap."""
        return self.origin

    def declare(self, dim: DimDeclaration) -> Term:
        self.constraints.dims[dim.name] = dim
        self._learn(dim.condition)
        return term_of(dim.var)

    def assume(self, condition: Bool, *, is_computed: bool = False) -> None:
        """One about a computed value cannot rule out the sizes at which that value may mean nothing."""
        if is_computed:
            condition = either(
                condition, *(gap.condition for gap in self.constraints.gaps if gap.trusted is not None)
            )
        self.constraints.assumptions.append(Assumption(condition, self.origin, self.text))
        self._learn(condition)

    def _learn(self, fact: Bool) -> None:
        self._declared_later.append(fact)

    def _is_new(self, *identity: object) -> bool:
        """The reruns of a step say the same things again."""
        is_new = identity not in self._recorded
        self._recorded.add(identity)
        return is_new

    def memoized[T](self, key: object, run: Callable[[], T]) -> T:
        """Calls `run` once for each key and path. Later calls record the same things, at their own place."""
        key, before = (key, self.path), (self.path, self.outcomes_drawn, self.provenance.generation)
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
        if before[0] is self.path and before[1:] == (self.outcomes_drawn, self.provenance.generation):
            self._memo[key] = result, effects
        return result

    def applied(
        self,
        name: str,
        kind: CallKind,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        rule: Callable[[], Any],
    ) -> Any:
        """The result of an op that a spec calls. The fuzzer's builder runs the real op instead."""
        return rule()

    def _remember(self, effect: Callable[..., None], *args: object) -> None:
        if self._effects is not None:
            self._effects.append(partial(effect, *args))

    def require(self, demand: Bool, message: Message) -> None:
        self._remember(self.require, demand, message)
        message = (*message, f" ({'; '.join(self._context)})") if self._context else message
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
        self.outcomes_drawn += 1
        drawn = (self.outcomes_drawn, self._path.condition, self.op, lower, upper)
        key = drawn if subject is None else self.provenance.dated(subject)
        if key not in self._outcomes:
            outcomes = self.constraints.outcomes
            # A saved spec takes only identifiers, and an op may be called `lib::nms` or `a turn of Loop`.
            name = re.sub(r"\W|^(?=\d)", "_", self.op or "size", flags=re.ASCII)
            var = variable(f"{name}_{len(outcomes) + 1}", "outcome")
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
        at_any_size, declared = self._facts_here()
        if isinstance(answer := at_any_size.simplify(condition), bool):
            return answer
        if isinstance(answer := declared.simplify(condition), bool):
            self.gap(negate(condition) if answer else condition, OUTSIDE, "later")
            return answer
        for answer, other_way in ((True, negate(condition)), (False, condition)):
            if self._is_ruled_out(other_way):
                self.gap(other_way, OUTSIDE, "later")
                return answer
        return self._fork([condition, negate(condition)]) == 0

    def _is_ruled_out(self, condition: Bool) -> bool:
        """A closer look, for a front end whose paths cost more than a question to the solver does."""
        return False

    def _fork(self, conditions: list[Bool]) -> int:
        """Which of these exclusive conditions holds on this path. The others are run later."""
        path = self._path
        index = path.script[len(path.choices)] if len(path.choices) < len(path.script) else 0
        if len(path.choices) >= len(path.script):
            others = reversed(range(1, len(conditions)))
            path.pending += [((*path.choices, i), both(path.taken, conditions[i])) for i in others]
        path.choices.append(index)
        path.taken = both(path.taken, conditions[index])
        return index

    def reaches(self, condition: Bool) -> bool:
        """Whether the condition may hold on this path."""
        at_any_size, declared = self._facts_here()
        if at_any_size.simplify(condition) is False:
            return False
        if declared.simplify(condition) is False:
            self.gap(condition, OUTSIDE, "later")
            return False
        return True

    def pick[T](self, value: Cases[T]) -> T:
        at_any_size, _ = self._facts_here()
        for condition, arm in value.arms:
            if condition is True or at_any_size.simplify(condition) is True:
                return arm
        arms = [arm for arm in value.arms if self.reaches(arm[0])]
        lost = [condition for condition in [missing(value)] if self.reaches(condition)]
        conditions = [condition for condition, _ in arms] + lost
        if conditions and (index := self._fork(conditions)) < len(arms):
            return arms[index][1]
        raise PathEnds(failed=not lost)

    def explore[T](self, run: Callable[[], T], when: Bool = True) -> Cases[T]:
        """Calls `run` once for each path within `when`, and gives its results with their conditions."""
        outer, first_outcome = self._path, self.outcomes_drawn
        condition, last_outcome = both(outer.condition, when), first_outcome
        pending: list[tuple[tuple[int, ...], Bool]] = [((), True)] if condition is not False else []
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
            self.outcomes_drawn = first_outcome
            self._nesting += 1
            try:
                result = run()
                arms.append((path.taken, result))
            except PathEnds as end:
                lost_value |= not end.failed
            finally:
                self._nesting -= 1
                self._path, last_outcome = outer, max(last_outcome, self.outcomes_drawn)
        self.outcomes_drawn = last_outcome
        for _, unexplored in pending:
            self.gap(both(when, unexplored), f"this step takes more than {MAX_PATHS} different paths")
        if len(arms) == 1 and not lost_value and not pending:
            # Every other path has failed a requirement, so what follows it no longer matters.
            return Cases(((True, arms[0][1]),))
        return Cases(tuple(arms), lost_value or bool(pending))

    def joined[T](self, value: Cases[T], *, always: bool = False) -> Cases[T]:
        """The same value with one arm for each type of tensor, if it has many arms or else `always`."""
        if len(value.arms) <= (1 if always else _SEPARATE_PATHS):
            return value
        groups: dict[object, list[tuple[Bool, Any]]] = {}
        for path, x in value.arms:
            is_tensor = isinstance(x, TensorType)
            groups.setdefault(
                (frozen(x, by_type=is_tensor), is_tensor and x in self.provenance.derived), []
            ).append((path, x))
        arms: list[tuple[Bool, Any]] = []
        for group in groups.values():
            paths, items = zip(*group, strict=True)
            item = self.provenance.one_of(items) if isinstance(items[0], TensorType) else items[0]
            # Where no arm holds, a requirement has failed, so a lone arm can stand for those sizes too.
            arms.append(((len(groups) == 1 and not value.is_partial) or any_of(paths), item))
        return Cases(tuple(arms), value.is_partial)

    def name(self, name: str, value: Cases[Any], *, is_input: bool = False) -> None:
        tensors = tuple(arm for arm in value.arms if isinstance(arm[1], TensorType))
        if tensors or not value.arms:
            self.constraints.tensors[name] = Cases(
                tensors, value.is_partial or len(tensors) < len(value.arms)
            )
        else:
            self.constraints.tensors.pop(name, None)
        if is_input:
            self.constraints.inputs[name] = self.constraints.tensors.get(name, Cases((), is_partial=True))


def missing(value: Cases[Any]) -> Bool:
    """Where the value is not known, although nothing may have failed."""
    return value.is_partial and negate(any_of(condition for condition, _ in value.arms))
