"""The statements that assume, assert and assign."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

from lark import Token

from shapesmt.errors import SpecError
from shapesmt.frontends.dsl.expressions import Evaluator
from shapesmt.frontends.dsl.frame import Frame, parts_of
from shapesmt.frontends.dsl.functions import message_of
from shapesmt.frontends.dsl.names import names_in
from shapesmt.frontends.dsl.syntax import Syntax, Tree, kind_of
from shapesmt.frontends.dsl.types import evaluate_type
from shapesmt.lattice.conformance import require_type
from shapesmt.rules.registry import is_in_place
from shapesmt.rules.signatures import describe
from shapesmt.spec import tracing
from shapesmt.spec.builder import missing
from shapesmt.spec.constraints import Message
from shapesmt.spec.tensor import map_tensors
from shapesmt.terms import Bool, Term, implies


def assume(frame: Frame, statement: Syntax) -> None:
    builder, test = frame.builder, statement.children[1]
    variables = [name for name in names_in([test]) if any(name in own for own in frame.scope.maps[:-1])]
    is_computed = frame.is_nested or any(name not in builder.constraints.dims for name in variables)

    def holds(condition: Bool, problem: str = "") -> None:
        builder.assume(implies(builder.path, condition), is_computed=is_computed)

    def run(evaluate: Evaluator) -> None:
        evaluate.on_need = holds  # where it divides by zero, an assumption does not hold
        holds(evaluate.condition(test))

    builder.gap(
        missing(frame.explore([test], run)), "this assumption is about a value that is not known", "all"
    )


def assertion(frame: Frame, statement: Syntax) -> None:
    builder, (test, *own) = frame.builder, statement.children[1::2]

    def run(evaluate: Evaluator) -> None:
        evaluate.compared.clear()
        place = partial(builder.at, frame.source.origin(test), builder.text)
        if isinstance(test, Syntax) and test.kind == "typing" and evaluate.is_type_claim(test) and not own:
            left, right = test.children[0], test.children[2]
            subject, wanted = evaluate.typed(left), evaluate_type(right, evaluate)
            with place(operands=tuple(evaluate.tensors.items())):
                require_type(subject, wanted, "`{}` is not {}", *map(frame.source.text_of, (left, right)))
        elif (condition := evaluate.condition(test)) is not True:
            text = message_of(evaluate(own[0])) if own else _false_because(evaluate.compared)
            with place(operands=tuple(evaluate.tensors.items())):
                builder.require(condition, text)

    frame.explore([test], run)


def evaluation(frame: Frame, statement: Syntax) -> None:
    [tree] = statement.children
    if tree in ("break", "continue", "pass"):
        raise SpecError(f"a spec has no `{tree}`; put the lines that are to be skipped under an `if`")
    if kind_of(tree) not in ("call", "index", "operation"):
        raise SpecError("this line does nothing; did you mean to start it with `assert` or `assume`?")
    cases = frame.explore([tree], lambda evaluate: evaluate(tree))
    if (name := _written_name(tree)) and name in frame.scope:
        frame.assign(str(name), frame.source.origin(name), cases)


def _written_name(tree: Tree) -> Tree | None:
    """The `x` of `x.add_(1).clamp_(0)`, which is that call's result from then on."""
    is_written = False
    while isinstance(tree, Syntax) and tree.kind == "call":
        callee = tree.children[0]
        if (
            not isinstance(callee, Syntax)
            or callee.kind != "attribute"
            or not is_in_place(str(callee.children[2]))
        ):
            return None
        tree, is_written = callee.children[0], True
    return tree if is_written and kind_of(tree) == "NAME" else None


def value_of(values: Tree, evaluate: Evaluator) -> Any:
    return evaluate.values(parts_of(values)) if _is_tuple(values) else evaluate(parts_of(values)[0])


def assignment(frame: Frame, statement: Syntax) -> None:
    left, _, right = statement.children
    targets = parts_of(left) if isinstance(left, Syntax) else [left.update(type="NAME")]
    if not _is_tuple(left) and isinstance(target := targets[0], Syntax) and target.kind == "index":
        _store(frame, target, right, lambda evaluate: value_of(right, evaluate))
        return
    stars = [i for i, target in enumerate(targets) if kind_of(target) == "starred"]
    names = [parts_of(target)[1] if i in stars else target for i, target in enumerate(targets)]
    for name in names:
        if kind_of(name) != "NAME" or len(stars) > 1:
            raise frame.source.error("only names, and one starred name, can be assigned to", name)

    def run(evaluate: Evaluator) -> Sequence[Any]:
        value = value_of(right, evaluate)
        return unpacked(value, len(names), stars) if _is_tuple(left) else [value]

    cases = frame.explore([right], run)
    for i, name in enumerate(names):
        frame.assign(str(name), frame.source.origin(name), cases.map(itemgetter(i)))


def update(frame: Frame, statement: Syntax) -> None:
    """`x += y`, which for a tensor writes in place."""
    target, symbol, right = statement.children

    def updated(evaluate: Evaluator) -> Any:
        return evaluate.updated(str(symbol)[:-1], target, right)

    if isinstance(target, Syntax) and target.kind == "index":
        # Python then copies the part onto itself, which is no overlap.
        _store(frame, target, right, lambda evaluate: map_tensors(replace, updated(evaluate)))
    elif kind_of(target) == "NAME":
        frame.assign(str(target), frame.source.origin(target), frame.explore([target, right], updated))
    else:
        raise frame.source.error("only a name, or a part of a tensor, can be updated", target)


def _store(frame: Frame, target: Syntax, right: Tree, value: Callable[[Evaluator], Any]) -> None:
    name = target.children[0]
    if kind_of(name) != "NAME":
        raise frame.source.error("only a part of a named tensor can be assigned to", target)
    cases = frame.explore([target, right], lambda evaluate: evaluate.stored(target, value(evaluate), right))
    frame.assign(str(name), frame.source.origin(name), cases)


def _is_tuple(values: Tree) -> bool:
    return not isinstance(values, Token) and (
        len(values.children) > 1 or kind_of(values.children[0]) == "starred"
    )


def unpacked(value: Any, count: int, stars: list[int]) -> Sequence[Any]:
    if not isinstance(value, tuple):
        raise SpecError(f"{describe(value)} cannot be unpacked into several names")
    spare = len(value) - count + len(stars)
    tracing.require(
        spare >= 0 if stars else spare == 0,
        "the result has {} part(s), and cannot be unpacked into {}",
        len(value),
        count,
    )
    return (
        (*value[: stars[0]], value[stars[0] : stars[0] + spare], *value[stars[0] + spare :])
        if stars
        else value
    )


def _false_because(compared: Mapping[str, Any]) -> Message:
    def is_size(value: Any) -> bool:
        return type(value) in (int, Term)

    shown = [
        (text, value)
        for text, value in compared.items()
        if (
            is_size(value)
            or isinstance(value, str)
            or (isinstance(value, tuple) and all(map(is_size, value)))
        )
        and text.strip("()[]{} ,-0123456789") not in ("", value if isinstance(value, str) else "")
    ]
    template = "the assertion is false" + (": " if shown else "") + ", ".join(["{} is {}"] * len(shown))
    return tracing.message(template, *(part for pair in shown for part in pair))
