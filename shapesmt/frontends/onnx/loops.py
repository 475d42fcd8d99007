"""Following a Loop. A few turns are run one by one; any number of further ones is proved by induction."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from shapesmt.frontends.onnx.arguments import axis_in
from shapesmt.frontends.onnx.contents import any_size, scalar
from shapesmt.frontends.onnx.element_types import name_of
from shapesmt.frontends.onnx.merging import Place, form_of, merged, numbers_in, rebuilt
from shapesmt.frontends.onnx.recorder import recorder
from shapesmt.frontends.onnx.values import Plain, Tensor, forgotten
from shapesmt.spec.tensor import equal_shapes
from shapesmt.spec.tracing import branch, fail, require, unknown, unknown_if
from shapesmt.terms import (
    Bool,
    Formula,
    Int,
    Term,
    as_atom,
    both,
    conjuncts,
    floordiv,
    maximum,
    minimum,
    select,
    variables_of,
)
from shapesmt.terms.polynomial import split_linear

if TYPE_CHECKING:
    from shapesmt.frontends.onnx.graph import Subgraph

_MAX_UNROLLED = 16
TURN_OP = "a turn of Loop"
type Numbers = dict[Place, Int]


class _Turn(NamedTuple):
    goes_on: Bool
    carried: list[Plain]
    scanned: list[Plain]


def stacked(x: Plain, count: Int, axis: int = 0) -> Tensor:
    if not isinstance(x, Tensor):
        fail("{op} can only stack tensors")
    axis = axis_in(axis, x.ndim + 1)
    return forgotten(x, (*x.shape[:axis], count, *x.shape[axis:]))


def _numbers(carried: Iterable[Plain]) -> Numbers:
    return {place: n for i, x in enumerate(carried) for place, n in numbers_in(x, (i,)).items()}


class Loop:
    def __init__(self, body: Subgraph, most: Int | None) -> None:
        self._body, self._most, self._builder = body, most, recorder()
        self._first: list[Plain] | None = None

    def run(self, goes_on: Bool, carried: list[Plain]) -> list[Plain]:
        done = 0
        while branch(both(goes_on, self._allows(done))):
            goes_on, carried, scanned = self._turn(done, carried)
            self._needs_one_shape(scanned)
            done += 1
            is_known = both(goes_on, self._allows(done))
            is_long = isinstance(self._most, int) and _MAX_UNROLLED < self._most < 2**31 - 1
            if is_known is not False and (is_known is not True or is_long or done >= _MAX_UNROLLED):
                # The first turn often differs, as where a state is broadcast or a sequence is empty.
                more, carried = self._rest(done, goes_on, carried)
                return [*carried, *(stacked(x, done + more) for x in self._first or ())]
        if self._first is None:
            return [*carried, *map(_never_scanned, self._body.graph.outputs[1 + len(carried) :])]
        return [*carried, *(stacked(x, done) for x in self._first)]

    def _allows(self, turn: Int) -> Bool:
        return self._most is None or turn < self._most

    def _turn(self, turn: Int, carried: list[Plain]) -> _Turn:
        results = self._body(Tensor((), "int64", (turn,)), Tensor((), "bool", (True,)), *carried)
        condition, *values = map(self._builder.plain, results)
        if not isinstance(condition, Tensor) or condition.dtype != "bool":
            fail("the body of {op} must give a bool as its condition")
        return _Turn(scalar(condition, "condition"), values[: len(carried)], values[len(carried) :])

    def _needs_one_shape(self, scanned: list[Plain]) -> None:
        self._first = scanned if self._first is None else self._first
        for a, b in zip(self._first, scanned, strict=True):
            if isinstance(a, Tensor) and isinstance(b, Tensor) and equal_shapes(a.shape, b.shape) is not True:
                fits = self._builder.simplified_here(a.numel() == b.numel())
                require(fits, "{op} cannot stack {} from one turn with {} from another", a.shape, b.shape)

    def _within(
        self, when: Bool, turn: Int, carried: list[Plain]
    ) -> tuple[Bool, Numbers, list[Plain]] | None:
        """One turn over all of its paths: (its condition, the carried numbers, the carried values)."""

        def run() -> _Turn:
            result = self._turn(turn, carried)
            self._needs_one_shape(result.scanned)
            return result

        builder = self._builder
        cases = builder.explore(run, when)
        if cases.is_partial:
            unknown("a turn of {op} could not be followed")
        if not cases.arms:
            return None
        flags = merged([(path, Tensor((), "bool", (each.goes_on,))) for path, each in cases.arms])
        values = [merged([(path, each.carried[i]) for path, each in cases.arms]) for i in range(len(carried))]
        kept = [x for x in values if x is not None]
        if len(kept) < len(values) or any(
            form_of(a) != form_of(b) for a, b in zip(carried, kept, strict=True)
        ):
            unknown("a value that {op} carries changes its rank or its kind from turn to turn")
        assert isinstance(flags, Tensor) and flags.items
        facts = builder.axioms.assuming(both(builder.path, when))
        return facts.simplify(flags.items[0]), {k: facts.simplify(n) for k, n in _numbers(kept).items()}, kept

    def _rest(self, done: int, goes_on: Bool, carried: list[Plain]) -> tuple[Int, list[Plain]]:
        """The number of further turns, and what they leave."""
        builder, start = self._builder, _numbers(carried)
        with builder.dry_run():
            second = self._within(
                both(goes_on, self._allows(done)), done, self._state(carried, start, {}, 0, fixed=True)
            )
        growth: Numbers = (
            {k: second[1][k] - n for k, n in start.items() if k in second[1]}
            if second
            else dict.fromkeys(start, 0)
        )
        growth, more = self._induct(done, goes_on, carried, start, growth)
        with builder.at(builder.origin, builder.text, TURN_OP):
            turn = builder.outcome(0, more - 1)
        self._within(turn < more, done + turn, self._state(carried, start, growth, turn))
        return more, self._state(carried, start, growth, more)

    def _induct(
        self, done: int, goes_on: Bool, carried: list[Plain], start: Numbers, growth: Numbers
    ) -> tuple[Numbers, Int]:
        """The numbers that do grow steadily, and the count of further turns."""
        builder = self._builder
        while True:
            with builder.dry_run():
                known = {outcome.var for outcome in builder.constraints.outcomes}
                turn = builder.outcome(0, None, is_loose=True)
                when = both(goes_on, self._allows(done + turn))
                after = self._within(when, done + turn, self._state(carried, start, growth, turn))
            if after is None:
                return growth, self._count(done, goes_on, True, turn, known)
            facts = builder.axioms.assuming(both(builder.path, when))
            steady = {
                place: step
                for place, step in growth.items()
                if place in after[1] and facts.proves(after[1][place] == start[place] + (turn + 1) * step)
            }
            if len(steady) == len(growth):
                return growth, self._count(done, goes_on, after[0], turn, known)
            growth = steady

    def _count(self, done: int, first: Bool, later: Bool, turn: Term, known: set[Any]) -> Int:
        """`later` says whether the loop goes on after further turn number `turn`."""
        var, limits, is_exact = as_atom(turn), list[Int](), True
        assert var is not None
        limits += [] if self._most is None else [maximum(self._most - done, 0)]
        for part in conjuncts(later):
            is_ours = all(v is var or v.role == "dim" or v in known for v in variables_of(part))
            line = split_linear(part.args[0], var) if isinstance(part, Formula) and part.op == ">=" else None
            if not is_ours:
                is_exact = False
            elif var not in variables_of(part):
                limits += [1] if part is False else []
                is_exact &= part is False
            elif line and isinstance(line[0], int) and line[0] < 0 and var not in variables_of(line[1]):
                limits.append(maximum(floordiv(line[1], -line[0]) + 1, 0) + 1)
            else:
                is_exact = False
        most: Int | None = None
        for limit in limits:
            most = limit if most is None else minimum(most, limit)
        if most is None or not is_exact:
            unknown_if(both(is_exact, first), "{op} never ends")
            most = any_size(1 if most is None else minimum(most, 1), most)
        return self._builder.simplified_here(select(first, most, 0))

    def _state(
        self, carried: list[Plain], start: Numbers, growth: Numbers, turns: Int, *, fixed: bool = False
    ) -> list[Plain]:
        """What is carried after so many further turns. What does not grow steadily may be anything."""
        numbers: Numbers = {}
        for place, n in start.items():
            if fixed or place in growth:
                numbers[place] = n + turns * growth.get(place, 0)
            elif place[-2] != "item":
                numbers[place] = any_size(0, 1 if place[-2] == "present" else None)
        return [rebuilt(x, numbers, (i,)) for i, x in enumerate(carried)]


def _never_scanned(value: Any) -> Tensor:
    """After no turn, onnxruntime makes up the shape from what the body declares."""
    if value.dtype is None or value.shape is None or not all(isinstance(size, int) for size in value.shape):
        unknown("after no turn of {op}, the shape of a stacked output depends on the runtime")
    return Tensor((0, *value.shape), name_of(value.dtype))
