"""Following a Loop. A few turns are run one by one; any number of further ones is proved by induction."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import onnx_ir as ir

from shapesmt.frontends.onnx.arguments import axis_in
from shapesmt.frontends.onnx.contents import among, any_size, scalar
from shapesmt.frontends.onnx.element_types import INTEGER_LIMITS, name_of
from shapesmt.frontends.onnx.merging import Place, form_of, merged, numbers_in, padded, rebuilt
from shapesmt.frontends.onnx.recorder import recorder
from shapesmt.frontends.onnx.twins import twin
from shapesmt.frontends.onnx.values import UNKNOWN, Plain, Tensor, Value, forgotten, same_shape
from shapesmt.spec.tracing import branch, fail, may_fail_if, require, unknown, unknown_if
from shapesmt.terms import (
    Bool,
    Facts,
    Formula,
    Int,
    Term,
    Var,
    as_atom,
    both,
    conjuncts,
    either,
    floordiv,
    maximum,
    minimum,
    negate,
    select,
    variables_of,
)
from shapesmt.terms.polynomial import split_linear

if TYPE_CHECKING:
    from shapesmt.frontends.onnx.graph import Subgraph

_MAX_UNROLLED = 16
TURN_OP = "a turn of Loop"
_CHANGES = "a value that {op} carries changes its rank, or holds tensors of more and more shapes"
type Numbers = dict[Place, Int]


class _Turn(NamedTuple):
    goes_on: Bool
    carried: list[Plain]


class _Trend(NamedTuple):
    """What is claimed of every further turn. Anything else about the carried values may change freely."""

    carried: list[Plain]
    # What each turn adds to these numbers.
    growth: Numbers
    # The bounds that the integers in these carried tensors keep.
    ranges: dict[int, tuple[Int, Int]]


def stacked(x: Plain, count: Int, axis: int = 0) -> Tensor:
    if not isinstance(x, Tensor):
        fail("{op} can only stack tensors")
    axis = axis_in(axis, x.ndim + 1)
    return forgotten(x, (*x.shape[:axis], count, *x.shape[axis:]))


class Loop:
    def __init__(self, body: Subgraph, most: Int | None) -> None:
        self._body, self._most, self._builder = body, most, recorder()
        self._first_scanned: Sequence[Plain] | None = None
        graph = body.graph
        pairs = enumerate(zip(graph.inputs[2:], graph.outputs[1:], strict=False))
        self._untouched = {i for i, (given, result) in pairs if _is_passed_on(given, result)}

    def run(self, goes_on: Bool, carried: list[Plain]) -> list[Value]:
        done: Int = 0
        is_long = isinstance(self._most, int) and _MAX_UNROLLED < self._most < 2**31 - 1
        while branch(both(goes_on, self._allows(done))):
            goes_on, carried = self._turn(done, carried)
            done += 1
            is_known = both(goes_on, self._allows(done))
            if is_known is not False and (is_known is not True or is_long or done >= _MAX_UNROLLED):
                # The first turn often differs, as where a state is broadcast or a sequence is empty.
                more, carried = self._rest(done, goes_on, carried)
                done += more
                break
        if self._first_scanned is None:
            return [*carried, *map(_never_scanned, self._body.graph.outputs[1 + len(carried) :])]
        return [*carried, *(stacked(x, done) for x in self._first_scanned)]

    def _allows(self, turn: Int) -> Bool:
        return self._most is None or turn < self._most

    def _turn(self, turn: Int, carried: list[Plain]) -> _Turn:
        # onnxruntime gives these two the rank that the body declares.
        shapes = [(1,) if value.shape else () for value in self._body.graph.inputs[:2]] + [(), ()]
        results = self._body(
            Tensor(shapes[0], "int64", (turn,)), Tensor(shapes[1], "bool", (True,)), *carried
        )
        condition, *values = map(self._builder.plain, results)
        if not isinstance(condition, Tensor) or condition.dtype != "bool":
            fail("the body of {op} must give a bool as its condition")
        self._needs_one_shape(values[len(carried) :])
        return _Turn(scalar(condition, "condition"), values[: len(carried)])

    def _needs_one_shape(self, scanned: list[Plain]) -> None:
        self._first_scanned = scanned if self._first_scanned is None else self._first_scanned
        for a, b in zip(self._first_scanned, scanned, strict=True):
            if isinstance(a, Tensor) and isinstance(b, Tensor) and not same_shape(a.shape, b.shape):
                fits = self._builder.simplified_here(a.numel() == b.numel())
                require(fits, "{op} cannot stack {} from one turn with {} from another", a.shape, b.shape)

    def _within(self, when: Bool, turn: Int, carried: list[Plain]) -> _Turn | None:
        """One turn over all of its paths, unless none gets through."""
        cases = self._builder.explore(lambda: self._turn(turn, carried), when)
        if cases.is_partial:
            unknown("a turn of {op} could not be followed")
        if not cases.arms:
            return None
        flags = merged([(path, Tensor((), "bool", (each.goes_on,))) for path, each in cases.arms])
        values = [merged([(path, each.carried[i]) for path, each in cases.arms]) for i in range(len(carried))]
        if None in values:
            unknown(_CHANGES)
        assert isinstance(flags, Tensor) and flags.items
        return _Turn(flags.items[0], [x for x in values if x is not None])

    def _facts(self, when: Bool) -> Facts:
        return self._builder.axioms.assuming(both(self._builder.path, when))

    def _rest(self, done: Int, goes_on: Bool, carried: list[Plain]) -> tuple[Int, list[Plain]]:
        """The number of further turns, and what they leave."""
        builder = self._builder
        trend, more = self._induct(done, goes_on, self._guess(done, goes_on, carried))
        with builder.at(builder.origin, builder.text, TURN_OP):
            turn = builder.outcome(0, more - 1)
        self._within(turn < more, done + turn, self._state(trend, turn))
        return more, self._state(trend, more)

    def _guess(self, done: Int, goes_on: Bool, carried: list[Plain]) -> _Trend:
        """That each turn does as the next one does."""
        when = both(goes_on, self._allows(done))
        with self._builder.dry_run():
            _, following = self._within(when, done, carried) or (False, carried)
        carried = [padded(x, [y]) for x, y in zip(carried, following, strict=True)]
        facts, start, after = self._facts(when), _numbers(carried), _numbers(following)
        growth = {place: facts.simplify(after[place] - n) for place, n in start.items() if place in after}
        ranges = {i: _range_of(x) for i, x in enumerate(carried) if i not in self._untouched}
        return _Trend(carried, growth, {i: ends for i, ends in ranges.items() if ends})

    def _induct(self, done: Int, goes_on: Bool, trend: _Trend) -> tuple[_Trend, Int]:
        """The part of a trend that each turn keeps up, and the count of further turns."""
        builder, start = self._builder, _numbers(trend.carried)
        while True:
            with builder.dry_run():
                known = {outcome.var for outcome in builder.constraints.outcomes}
                turn = builder.outcome(0, None, is_loose=True)
                when = both(goes_on, self._allows(done + turn))
                after = self._within(when, done + turn, self._state(trend, turn))
            if after is None:  # the next turn fails
                return trend, self._count(done, goes_on, False, turn, known)
            if [*map(form_of, after.carried)] != [*map(form_of, trend.carried)]:
                unknown(_CHANGES)
            facts, numbers = self._facts(when), _numbers(after.carried)
            growth = {
                place: step
                for place, step in trend.growth.items()
                if place in numbers and facts.proves(numbers[place] == start[place] + (turn + 1) * step)
            }
            ranges = {
                i: (low, high)
                for i, (low, high) in trend.ranges.items()
                if (ends := _range_of(after.carried[i]))
                and facts.proves(both(ends[0] >= low, ends[1] <= high))
            }
            if len(growth) == len(trend.growth) and len(ranges) == len(trend.ranges):
                return trend, self._count(done, goes_on, facts.simplify(after.goes_on), turn, known)
            trend = _Trend(trend.carried, growth, ranges)

    def _count(self, done: Int, first: Bool, later: Bool, turn: Term, known: set[Var]) -> Int:
        """`later` says whether the loop goes on after further turn number `turn`."""
        var = as_atom(turn)
        assert isinstance(var, Var)
        stops = [
            _stop(part, var)
            if all(v is var or v.role == "dim" or v in known for v in variables_of(part))
            else None
            for part in conjuncts(later)
        ]
        ends: list[tuple[Bool, Int]] = [] if self._most is None else [(True, maximum(self._most - done, 0))]
        ends += [stop for stop in stops if stop]
        is_finite: Bool = False
        most: Int = 0
        for happens, count in ends:
            most = select(happens, select(is_finite, minimum(most, count), count), most)
            is_finite = either(is_finite, happens)
        if None not in stops:
            unknown_if(self._builder.simplified_here(both(first, negate(is_finite))), "{op} never ends")
            more = most
        else:  # the data decides, and is taken to end the loop
            more = any_size(minimum(most, 1), most) if is_finite is True else any_size(1)
        return self._builder.simplified_here(select(first, more, 0))

    def _state(self, trend: _Trend, turns: Int) -> list[Plain]:
        """What is carried after so many further turns."""
        numbers: Numbers = {}
        for place, n in _numbers(trend.carried).items():
            if place in trend.growth:
                numbers[place] = n + turns * trend.growth[place]
            elif place[-2] != "item":
                numbers[place] = any_size(0, 1 if place[-2] == "present" else None)
        state = [
            x if i in self._untouched else rebuilt(x, numbers, (i,)) for i, x in enumerate(trend.carried)
        ]
        for i, ends in trend.ranges.items():
            if isinstance(x := state[i], Tensor):
                state[i] = Tensor(x.shape, x.dtype, holds=among(*ends))
        return state


def _stop(condition: Bool, turn: Var) -> tuple[Bool, Int] | None:
    """Whether this condition ever ends a loop, and after how many turns. It is tested after each."""
    if turn not in variables_of(condition):
        return negate(condition), 1
    assert isinstance(condition, Formula)
    line = split_linear(condition.args[0], turn) if condition.op in (">=", "!=") else None
    if line is None or not isinstance(slope := line[0], int) or turn in variables_of(start := line[1]):
        return None
    if condition.op == "!=":
        last = floordiv(-start, slope)
        return both(last * slope + start == 0, last >= 0), last + 1
    return (True, maximum(floordiv(start, -slope) + 1, 0) + 1) if slope < 0 else (start < 0, 1)


def _numbers(carried: Iterable[Plain]) -> Numbers:
    return {place: n for i, x in enumerate(carried) for place, n in numbers_in(x, (i,)).items()}


def _range_of(x: Plain) -> tuple[Int, Int] | None:
    """Of integers that the data chooses, such as the tokens that a decoder feeds back."""
    if not isinstance(x, Tensor) or x.items is not None or x.dtype not in INTEGER_LIMITS:
        return None
    low, high, _ = twin(x).values or (None, None, False)
    return None if low is None or high is None else (low, high)


def _is_passed_on(given: ir.Value, result: ir.Value) -> bool:
    node = result.producer()
    is_copy = node is not None and node.op_identifier() == ("", "Identity", "") and given in node.inputs
    return is_copy or result is given


def _never_scanned(value: ir.Value) -> Value:
    """After no turn, onnxruntime makes up the shape from what it has inferred, with 0 for the other sizes."""
    if value.dtype is None or value.shape is None:
        may_fail_if(True, "after no turn of {op}, the rank of a stacked output depends on the runtime")
        return UNKNOWN
    return Tensor((0, *(n if isinstance(n, int) else any_size() for n in value.shape)), name_of(value.dtype))
