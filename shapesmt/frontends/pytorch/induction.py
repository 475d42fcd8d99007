"""A loop over a size, followed for every length at once.

Two turns run as they are. The next has an unknown index and unknown data, and stands for all turns up to the
last. That holds only if it leaves every type and every other value as it found them. If it does not, the
trace starts again, with a path for each length.
"""

import operator
from collections.abc import Iterator
from dataclasses import replace
from types import CodeType, FrameType
from typing import Any, NoReturn

from shapesmt.frontends.pytorch.explorer import Explorer, Turn
from shapesmt.frontends.pytorch.loop_syntax import Loop, may_keep_state, plain_loop
from shapesmt.frontends.pytorch.numbers import STAND_INS
from shapesmt.frontends.pytorch.session import Findings, Retrace
from shapesmt.frontends.pytorch.state import Snapshot
from shapesmt.frontends.pytorch.tensors import Symbolic
from shapesmt.frontends.pytorch.watch import Watch, unwatched
from shapesmt.rules.layouts import unknown_layout
from shapesmt.spec.constraints import TURN_OP
from shapesmt.spec.dtypes import FLOATS
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import unknown
from shapesmt.terms import Int

# Up to this many turns, a path for each length is cheap.
_FEW_TURNS = 24
# The turns that are run: the first two, any one, and the last.
_SHOWN = 4


class _Same:
    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def _outline(value: Any, tensors: list[Any]) -> object:
    """Equal for values that a turn cannot tell apart, except by the data of the `tensors`."""
    if type(value) is Symbolic:
        tensors.append(value)
        return {value.known.key}, [tensor is value for tensor in tensors].index(True)
    if type(value) in (tuple, list):
        return type(value), [_outline(item, tensors) for item in value]
    if type(value) in STAND_INS:
        return _Same(value.value)
    return (type(value), value) if type(value) in (int, float, bool, str) else _Same(value)


class Loops:
    """For one run."""

    def __init__(self, explorer: Explorer, findings: Findings, watch: Watch, snapshot: Snapshot) -> None:
        self._explorer, self._findings, self._watch, self._snapshot = explorer, findings, watch, snapshot
        # By id: a list, and each tensor that it lacks with the number of times that it does.
        self._lacking: dict[int, tuple[list[Any], list[tuple[TensorType, Int]]]] = {}
        # The turns that the list of a comprehension lacks. Its join is the next op.
        self._comprehension: tuple[Int, Turn] | None = None

    def turns(self, frame: FrameType | None, length: Int) -> Iterator[Int]:
        """The numbers of the turns to run. A `frame` is given if its line has made the range."""
        return self._turns(frame, frame.f_lineno if frame else 0, length)

    def _turns(self, frame: FrameType | None, line: int, length: Int) -> Iterator[Int]:
        loop, turn = frame and self._loop_to_shorten((frame.f_code, line), length), 0
        while self._has_turn(length, turn):
            if frame and loop and turn == 2 and self._has_turn(length, _SHOWN - 1):
                yield from self._rest((frame.f_code, line), loop, frame, length)
                return
            yield turn
            turn += 1

    @unwatched
    def _has_turn(self, length: Int, turn: int) -> bool:
        return not self._explorer.branch(length <= turn)

    @unwatched
    def _loop_to_shorten(self, site: tuple[CodeType, int], length: Int) -> Loop | None:
        explorer, (code, line) = self._explorer, site
        if site in self._findings.unrolled or explorer.turn or not explorer.may_hold(length > _FEW_TURNS):
            return None
        return None if explorer.catch() else plain_loop(code, code.co_filename, line)

    def _rest(self, site: tuple[CodeType, int], loop: Loop, frame: FrameType, length: Int) -> Iterator[Int]:
        @unwatched
        def refuse() -> NoReturn:
            self._findings.unrolled.add(site)
            raise Retrace

        explorer, variables = self._explorer, dict(frame.f_locals)
        lists: list[Any] = [variables.get(name) for name in sorted(loop.lists)]
        if not all(type(items) is list and type(items[-1]) is Symbolic for items in lists):
            refuse()
        heap = Snapshot(*(value for name, value in variables.items() if name not in loop.lists))
        if not (heap.is_complete and self._snapshot.is_complete):
            refuse()
        data = heap.data(), self._snapshot.data()
        before = self._generalized(loop, frame), heap.contents(), self._snapshot.contents()
        explorer.op = TURN_OP
        index = explorer.outcome(2, length - 2)
        explorer.turn = turn = Turn(index, refuse)
        with self._watch.listing_code() as called:
            yield index
        explorer.turn = None
        after = self._generalized(loop, frame), heap.contents(), self._snapshot.contents()
        if before[0] != after[0] or not all(map(_is_identical, before[1:], after[1:], strict=False)):
            refuse()
        if data != (heap.data(), self._snapshot.data()) or any(map(may_keep_state, called)):
            refuse()
        for items in lists:
            self._lacking.setdefault(id(items), (items, []))[1].append((items[-1].known, length - _SHOWN))
        yield length - 1
        # An index that is out of range in any turn mostly is in the last, which gives the plainer finding.
        unwatched(explorer.require_deferred)(turn)
        self._comprehension = (length - _SHOWN, turn) if loop.is_joined_at_once else None

    def _generalized(self, loop: Loop, frame: FrameType) -> object:
        """Forgets the data of what the loop carries, and gives what is left."""
        variables, tensors = frame.f_locals, list[Any]()
        carried = [variables.get(name, self) for name in sorted(loop.carried)]
        outline = _outline([*carried, *(variables[name][-1] for name in sorted(loop.lists))], tensors)
        provenance = self._explorer.provenance
        for tensor in tensors:
            known = provenance.current(tensor.known)
            tensor.known = replace(known)
            provenance.share([known, tensor.known])
        return outline

    @property
    def awaits_join(self) -> bool:
        return self._comprehension is not None

    def note_write(self, before: TensorType | None, after: TensorType | None) -> None:
        """None stands for a real tensor. Only the data of floats may change from turn to turn."""
        turn = self._explorer.turn
        if turn and not (before and after and before.dtype in FLOATS and before.key in {after.key}):
            turn.refuse()

    def lengthened(self, items: Any, result: TensorType, name: str, dim: int) -> TensorType:
        """The result of joining a list, with the tensors of the turns that were not run."""
        if self._comprehension:
            (count, turn), self._comprehension = self._comprehension, None
            if any(type(x) is not Symbolic for x in items) or items[1].known.key not in {items[2].known.key}:
                turn.refuse()
            self._lacking[id(items)] = items, [(items[2].known, count)]
        if id(items) not in self._lacking:
            return result
        shape, lacking = list(result.shape), self._lacking[id(items)][1]
        for item, count in lacking:
            if name != "stack" and item.ndim != result.ndim:
                unknown("{op} skips the empty tensors that a loop has made")
            shape[dim] += count * (1 if name == "stack" else item.shape[dim])
        return replace(result, shape=tuple(shape), layout=result.layout and unknown_layout(shape))


def _is_identical(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second, strict=False))
