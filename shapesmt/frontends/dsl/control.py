"""`for` and `if`. Where the sizes decide whether lines run, what they assign gets a case for each way."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from operator import itemgetter
from typing import Any

from shapesmt.errors import LimitError
from shapesmt.frontends.dsl.expressions import Evaluator
from shapesmt.frontends.dsl.frame import Frame, parts_of
from shapesmt.frontends.dsl.functions import MAX_ITEMS, Range
from shapesmt.frontends.dsl.names import names_in
from shapesmt.frontends.dsl.nesting import Statement, lines_of
from shapesmt.frontends.dsl.statements import unpacked, value_of
from shapesmt.frontends.dsl.syntax import Syntax, Tree
from shapesmt.rules.signatures import describe
from shapesmt.spec.builder import Builder, missing
from shapesmt.spec.constraints import Cases
from shapesmt.spec.dtypes import INEXACT
from shapesmt.spec.provenance import frozen
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import MAX_COUNT
from shapesmt.terms import Bool, Facts, Int, any_of, both, negate

Way = tuple[Bool, Callable[[Frame], None]]


def _cases(value: Any) -> Cases[Any]:
    return value if isinstance(value, Cases) else Cases(((True, value),))


def _either_way(frame: Frame, ways: Sequence[Way], is_partial: bool, *, is_turn: bool = False) -> None:
    """Runs each way under its condition. A name that some way leaves without a value is not bound."""
    builder, assigned = frame.builder, list[tuple[Bool, Any]]()
    for when, run in ways:
        if when is True:
            run(replace(frame, is_nested=True))
            return
        if builder.reaches(when):
            child = frame.child()
            builder.explore(partial(run, child), when)
            assigned.append((when, child.scope.maps[0]))
    names = dict.fromkeys(name for _, own in assigned for name in own)
    kept = [
        name
        for name in names
        if any(name in own for own in frame.scope.maps[:-1]) or all(name in own for _, own in assigned)
    ]
    frame.partly_defined.update(name for name in names if name not in kept)
    for name in kept:
        values = [(when, _cases(own[name] if name in own else frame.scope[name])) for when, own in assigned]
        arms = tuple(
            (path, x)
            for when, value in values
            for c, x in value.arms
            if (path := _within(c, when, builder)) is not False
        )
        cases = Cases(arms, is_partial or any(value.is_partial for _, value in values))
        frame.assign(name, builder.origin, builder.joined(cases, always=True) if is_turn else cases)


def _within(path: Bool, when: Bool, builder: Builder) -> Bool:
    """Leaves out what the path implies, or each turn of a loop would lengthen every path."""
    builder.on_step()
    return both(path, when if isinstance(path, bool) else Facts(path).simplify(when))


def branch(frame: Frame, statement: Statement) -> None:
    if statement.line.first == "else":
        frame.execute(frame, statement.body)
        return
    test, rest = statement.line.children[1], [statement.otherwise] if statement.otherwise else []
    cases = frame.explore([test], lambda evaluate: evaluate.condition(test))
    taken, passed = (any_of(both(path, sign(holds)) for path, holds in cases.arms) for sign in (both, negate))
    ways = [(taken, partial(_run, statement.body)), (passed, partial(_run, rest))]
    _either_way(frame, ways, cases.is_partial)
    if not cases.arms:
        _abandon(frame, statement, cases.is_partial)


def _run(statements: Sequence[Statement], frame: Frame) -> None:
    frame.execute(frame, statements)


def _abandon(frame: Frame, statement: Statement, is_partial: bool) -> None:
    """No path gets as far as the body, so what it would assign has no value."""
    for line in lines_of([statement]):
        target = {"assignment": 0, "update": 0, "tensor": 1, "loop": 1}.get(line.kind)
        for name in () if target is None else names_in([line.children[target]]):
            if name not in frame.declared:
                frame.assign(name, frame.builder.origin, Cases((), is_partial))


def loop(frame: Frame, statement: Statement) -> None:
    builder, (targets, values) = frame.builder, statement.line.children[1:4:2]

    def items(evaluate: Evaluator) -> Any:
        value = value_of(values, evaluate)
        if not isinstance(value, tuple | Range):
            raise frame.source.error(
                f"a loop needs a range, a tuple or a list, not {describe(value)}", values
            )
        return value

    def turn(number: int, item: Cases[Any], inner: Frame) -> None:
        _bind_targets(inner, targets, item)
        with builder.within(f"in turn {number + 1} of the loop on line {builder.origin.line}"):
            inner.execute(inner, statement.body)

    cases = frame.explore([values], items)
    lost = missing(cases)
    used = set(names_in(list(lines_of(statement.body))))
    own = set(names_in([targets]))
    ignores_item = not any(name in used or name in frame.scope for name in own)
    for number, (when, item) in enumerate(_turns(frame, cases)):
        skipped = both(negate(when), negate(lost))
        before = _state(frame, used) if ignores_item and when is not True else None
        ways: list[Way] = [(when, partial(turn, number, item)), (skipped, lambda _: None)]
        _either_way(frame, ways, cases.is_partial, is_turn=True)
        if before is not None and before == _state(frame, used):
            # Every later turn would do just what this one did, but for the item that it leaves behind.
            for name in own:
                frame.scope.pop(name, None)
                frame.partly_defined.add(name)
            break
    if not cases.arms:
        _abandon(frame, statement, cases.is_partial)


def _state(frame: Frame, names: set[str]) -> set[object]:
    """All that a turn's result depends on. It is a set, so that sizes are compared by identity."""
    provenance = frame.builder.provenance

    def key(value: object) -> object:
        # Of a float tensor only the type matters, as long as nothing is written and nothing is counted.
        if isinstance(value, TensorType) and value.dtype in INEXACT and value not in provenance.elements:
            return value.key, value in provenance.derived, value in provenance.conjugated
        return frozen(value)

    return {
        (provenance.generation, frame.builder.outcomes_drawn),
        *((n, key(frame.scope.get(n))) for n in names),
    }


def _turns(frame: Frame, cases: Cases[Any]) -> Iterator[tuple[Bool, Cases[Any]]]:
    """Where each turn is reached, and its item."""
    builder = frame.builder
    for number in count():
        reached = [(both(path, _length(items) > number), items) for path, items in cases.arms]
        reached = [(path, items) for path, items in reached if path is not False]
        when = any_of(path for path, _ in reached)
        if not builder.reaches(when):
            return
        if number >= MAX_ITEMS:
            raise LimitError(f"a loop of more than {MAX_ITEMS:,} turns is past the limit")
        if number >= MAX_COUNT and when is not True:
            builder.gap(when, f"this loop can take more than {MAX_COUNT} turns", "later")
            return
        arms = [(path, items[number]) for path, items in reached]
        yield when, Cases(((True, arms[0][1]),) if len(arms) == 1 else tuple(arms))


def _length(items: tuple[Any, ...] | Range) -> Int:
    return items.length if isinstance(items, Range) else len(items)


def _bind_targets(frame: Frame, targets: Tree, item: Cases[Any]) -> None:
    names = parts_of(targets)
    if len(names) > 1:
        item = frame.builder.explore(lambda: unpacked(frame.builder.pick(item), len(names), []))
    for i, name in enumerate(names):
        value = item.map(itemgetter(i)) if len(names) > 1 else item
        if isinstance(name, Syntax):
            _bind_targets(frame, name, value)
        else:
            frame.assign(str(name), frame.source.origin(name), value)
