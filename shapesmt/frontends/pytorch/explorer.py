"""The builder of a trace. It finds places on Python's stack, and lets the solver prune branches."""

import linecache
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from types import FrameType
from typing import Any, NoReturn

from shapesmt.errors import Origin
from shapesmt.frontends.promises import DATA_PROMISE, NO_DATA_FOUND, Promises, depends_on_data
from shapesmt.frontends.pytorch.call import ExportCall
from shapesmt.frontends.pytorch.merging import Ways
from shapesmt.frontends.pytorch.source import Catch, catch_in, is_deliberate, is_plumbing, owner_of
from shapesmt.frontends.pytorch.watch import Interruption, blames_stand_in, cannot_follow
from shapesmt.smt import OutOfTime, Solver, Undecided
from shapesmt.smt.problem import connected, flatten
from shapesmt.spec.builder import Builder, Doubts, PathEnds
from shapesmt.spec.constraints import Constraints, Gap, Message, Requirement
from shapesmt.spec.provenance import Provenance
from shapesmt.terms import (
    Bool,
    Int,
    Term,
    both,
    implies,
    negate,
    show,
    variables_of,
)

# The most forks on data at one line: in one run, and in all runs. Each layer of experts multiplies them.
_DATA_TURNS, _DATA_FORKS = 32, 600
# Where their sizes do not fit, these raise a RuntimeError. Others may raise an IndexError or a ValueError.
_RUNTIME_ERRORS = re.compile(r"view|reshape|expand|add|sub|mul|div|matmul|b?mm|linear|conv\dd|cat|stack")


Stack = list[tuple[FrameType, int]]


class Stopped(Interruption):
    """The trace ends here. `origin` is the line that has cost the most paths."""

    def __init__(self, reason: str, origin: Origin | None, *, keeps_finished: bool = True) -> None:
        self.reason, self.origin, self.keeps_finished = reason, origin, keeps_finished


class OpFailure(RuntimeError):
    """What a model gets that catches the failure of an op."""


@dataclass
class Turn:
    """A turn of a loop that stands for many. `refuse` gives that up."""

    index: Term
    refuse: Callable[[], NoReturn]
    deferred: list[tuple[Bool, Message, Stack, Any]] = field(default_factory=list)


class Explorer(Builder):
    def __init__(self, constraints: Constraints, solver: Solver, call: ExportCall) -> None:
        super().__init__(constraints)
        self._solver, self._model, self._shown_path = solver, call.model, cache(call.shown_path)
        self._promises = Promises(constraints, solver)
        self._module_paths: dict[int, str] = {}
        self._answers: dict[object, bool] = {}
        self._forks: dict[tuple[int, ...], list[Bool]] = {}
        self.ways: dict[Requirement, Ways] = {}
        self._forks_at: Counter[Origin] = Counter()
        self._data_forks_at: Counter[Origin] = Counter()
        self.on_step = self._check_time
        # Frames from this one outwards are the caller's, not the model's.
        self.outermost: FrameType | None = None
        self.start_run()

    def start_run(self) -> None:
        """Each run starts afresh, so that it meets the same forks."""
        self.provenance = Provenance()
        self._passed: dict[Bool, None] = {}
        self.turn: Turn | None = None
        self._ways: Ways = ()
        self._path_of_ways: Bool = True
        self._counts: dict[object, Term] = {}
        self._data_turns_at: Counter[Origin] = Counter()
        # The path before the latest fork and the way that it took, unless an op has run since.
        self.latest_fork: tuple[Bool, Bool] = (True, True)

    def _check_time(self) -> None:
        try:
            self._solver.deadline.remaining()
        except OutOfTime as error:
            origin = next((origin for origin, _ in self._forks_at.most_common(1)), None)
            raise Stopped(f"{error} before every branch was followed", origin) from None

    def _stack(self) -> Iterator[tuple[FrameType, int]]:
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame is not self.outermost:
            yield frame, frame.f_lineno
            frame = frame.f_back

    def place(self, stack: Stack | None = None) -> tuple[Origin, str]:
        """The innermost line of the model's own code, and the path of the innermost module."""
        self._module_paths = self._module_paths or {id(m): name for name, m in self._model.named_modules()}
        frames = [(f, line) for f, line in stack or self._stack() if not is_plumbing(f.f_code)]
        own = [(f, line) for f, line in frames if owner_of(f.f_code.co_filename) != "library"] or frames
        selves = (id(f.f_locals.get("self")) for f, _ in frames if f.f_code.co_varnames[:1] == ("self",))
        module = next((self._module_paths[key] for key in selves if key in self._module_paths), "")
        if not own:
            return Origin(self.constraints.file), module
        file, line = own[0][0].f_code.co_filename, own[0][1]
        return Origin(self._shown_path(file), line, source=linecache.getline(file, line).rstrip("\n")), module

    def here(self) -> Origin:
        """As `place`, but it stops at the first frame that fits, and reads no source."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame is not self.outermost:
            if owner_of(file := frame.f_code.co_filename) != "library":
                return Origin(self._shown_path(file), frame.f_lineno)
            frame = frame.f_back
        return Origin(self.constraints.file)

    def _locate(self, stack: Stack | None = None) -> str:
        self.origin, module = self.place(stack)
        self.text = self.origin.source.strip() or self.op
        return module

    def require(self, demand: Bool, message: Message, stack: Stack | None = None) -> None:
        if demand in self._passed:  # a repeated layer cannot be the first to fail
            self._remember(self.require, demand, message)
            return
        if stack is None and demand is not True and (catch := self.catch()):
            self._remember(self.require, demand, message)
            self._caught(demand, message, catch)
            return
        if self.turn and not self.turn.index.variables.isdisjoint(variables_of(demand)):
            self._remember(self.require, demand, message)
            self.turn.deferred.append((demand, message, list(self._stack()), self.operands))
            return
        self._passed[demand] = None
        count, module = len(self.constraints.requirements), self._locate(stack)
        try:
            super().require(demand, message)
        finally:
            if len(self.constraints.requirements) > count:
                added = self.constraints.requirements[-1] = replace(
                    self.constraints.requirements[-1], module=module
                )
                if added.when is self._path_of_ways:
                    self.ways[added] = self._ways

    def require_deferred(self, turn: Turn) -> None:
        for demand, message, stack, operands in turn.deferred:
            self.operands = operands
            self.require(demand, message, stack)
        self.operands = ()

    def catch(self) -> Catch | None:
        """Which failures the model survives at this point."""
        return next(filter(None, (catch_in(frame) for frame, _ in self._stack())), None)

    def _caught(self, demand: Bool, message: Message, catch: Catch) -> None:
        is_runtime_error = (
            self.operands != () and demand is not False and bool(_RUNTIME_ERRORS.fullmatch(self.op))
        )
        if catch == "all" or (catch == "RuntimeError" and is_runtime_error):
            if not self.branch(demand):
                raise OpFailure("".join(part if isinstance(part, str) else show(part) for part in message))
        else:
            self.gap(
                negate(demand), "this fails inside a `try`, which may or may not catch the error", "later"
            )
            if demand is False:
                raise PathEnds(failed=False)

    def hazard(self, condition: Bool, message: Message) -> None:
        if self._is_new("place of hazard", condition, self.path):
            self._locate()
        super().hazard(condition, message)

    def gap(self, condition: Bool, reason: str, doubts: Doubts = None) -> None:
        if self.turn and condition is True:
            self.turn.refuse()  # with a plain index, the rule may have an answer
        if condition is not False and self._is_new("place of gap", condition, reason, self.path):
            self._locate()
        super().gap(condition, reason, doubts)

    def outcome(self, lower: Int, upper: Int | None, subject: object = None, is_loose: bool = False) -> Term:
        """A subject is known only within a run, so across runs the order of drawing identifies an outcome."""
        if self.turn:
            self.turn.refuse()
        key = self.provenance.dated(subject)
        if subject is None or key not in self._counts:
            self._locate()
            self._counts[key] = super().outcome(lower, upper, None, is_loose)
        else:
            self._effects = None  # what gave this outcome must not be replayed for other data
        return self._counts[key]

    def _is_ruled_out(self, condition: Bool) -> bool:
        key = (condition, self.path, len(self._passed))
        if key not in self._answers:
            known = flatten([condition, *self.constraints.declared(), self.path, *self._passed]) or []
            own = set(variables_of(condition))
            linked = [f for group in connected(known) if any(f.variables & own for f in group) for f in group]
            self._answers[key] = False
            with suppress(Undecided):
                self._answers[key] = bool(known) and self._solver.find(linked, quick=True) is None
        return self._answers[key]

    def may_hold(self, condition: Bool) -> bool:
        return condition if isinstance(condition, bool) else not self._is_ruled_out(condition)

    def _fork(self, conditions: list[Bool]) -> int:
        if self.turn and depends_on_data(conditions[0]):
            self.turn.refuse()
        earlier = self._forks.setdefault(tuple(self._path.choices), conditions)
        if earlier[0] is not conditions[0]:
            self.give_up(True, "the model takes other branches each time that it is run", self.place()[0])
            raise PathEnds(failed=False)
        if len(self._path.choices) >= len(self._path.script):
            self._count_fork(conditions[0])
        before, index = self.path, super()._fork(conditions)
        self.latest_fork = before, conditions[index]
        self._ways, self._path_of_ways = (*self._ways, conditions[index]), self._path.taken
        return index

    def _count_fork(self, condition: Bool) -> None:
        self._check_time()
        origin = self.place()[0]
        self._forks_at[origin] += 1
        if depends_on_data(condition):
            self._data_forks_at[origin] += 1
            self._data_turns_at[origin] += 1
            if self._data_turns_at[origin] > _DATA_TURNS or self._data_forks_at[origin] > _DATA_FORKS:
                reason = "the data decides this branch or loop, in too many ways to follow"
                raise Stopped(reason, origin, keeps_finished=False)

    def give_up(self, condition: Bool, reason: str, origin: Origin) -> None:
        """Whatever the path, these sizes are not known to work."""
        self.constraints.gaps.append(Gap(condition, reason, origin))

    def promise(self, condition: Bool, path: Bool, stack: Stack | None = None) -> None:
        """The model checks its data, which is taken to pass; unless, at some size, no data can."""
        if self.turn:
            self.turn.refuse()
        possible, is_exact = self._promises.add(condition, path)
        here, self._path.taken = self._path.taken, path
        try:
            if is_exact:
                self.require(possible, ("no data can pass this check",), stack)
            else:
                self._locate(stack)
                super().gap(negate(possible), NO_DATA_FOUND, "later")
        finally:
            self._path.taken = here
        assumed = implies(both(path, possible), condition)
        if self._is_new("promise", assumed):
            self._locate(stack)
            self.assume(assumed)
            if self._is_new("note on promises"):
                self.constraints.notes.append(DATA_PROMISE.format(self.origin))

    def raised(self, error: BaseException, stack: Stack) -> None:
        """The model's own Python raises on this path."""
        before, way = self.latest_fork
        if self.turn:
            self.turn.refuse()
        if blames_stand_in(error):
            origin = self.place(stack)[0]
            self.constraints.gaps.append(Gap(self.path, cannot_follow(error), origin))
            raise PathEnds(failed=False)
        if depends_on_data(way) and is_deliberate(error):
            self.promise(negate(way), before, stack)
        cause = " ".join(str(error).split())[:300]
        self.operands = ()
        self.require(False, (f"the model raises {type(error).__name__}" + f": {cause}" * bool(cause),), stack)
