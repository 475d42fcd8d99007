"""The verbs of an op rule. They act on the builder that is running it."""

from typing import NoReturn

from shapesmt.spec.builder import PathEnds, running
from shapesmt.spec.constraints import Message
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, Int, Term, same

MAX_COUNT = 256


def message(template: str, *args: object) -> Message:
    """Puts each argument at a `{}`, and the running op's name at `{op}`. A sequence is shown as a shape."""
    first, *pieces = template.split("{}")
    parts: list[str | Int] = [first.replace("{op}", running.get().op)]
    for arg, piece in zip(args, pieces, strict=True):
        if isinstance(arg, tuple | list):
            parts += ["[", *[part for size in arg for part in (", ", size)][1:], "]"]
        else:
            parts.append(arg if isinstance(arg, int | Term) else str(arg))
        parts.append(piece)
    return tuple(parts)


def require(condition: Bool, template: str, *args: object) -> None:
    if condition is not True:
        running.get().require(condition, message(template, *args))


def fail(template: str, *args: object) -> NoReturn:
    require(False, template, *args)
    raise PathEnds(failed=True)


def hazard(condition: Bool, template: str, *args: object) -> None:
    running.get().hazard(condition, message(template, *args))


def may_fail_if(condition: Bool, reason: str) -> None:
    """The op may or may not fail at these sizes; if it runs, its result is as the rule says."""
    builder = running.get()
    builder.gap(condition, reason.replace("{op}", builder.op))


def unknown_if(condition: Bool, reason: str) -> None:
    """At these sizes, nothing that the rule goes on to say can be trusted."""
    builder = running.get()
    builder.gap(condition, reason.replace("{op}", builder.op), "later")


def unknown(reason: str) -> NoReturn:
    """Gives up on this path. Steps that do not use the result are still checked."""
    may_fail_if(True, reason)
    raise PathEnds(failed=False)


def current(x: TensorType) -> TensorType:
    """What is still known of a tensor, which an op may have changed in place."""
    provenance = running.get().provenance
    if x in provenance.retyped:
        unknown("an earlier op may have changed this tensor's type in place; use that op's result instead")
    return provenance.current(x)


def branch(condition: Bool) -> bool:
    """For a choice that changes the rank or the control flow. Any other choice belongs in the formula."""
    return condition if isinstance(condition, bool) else running.get().branch(condition)


def concrete(count: Int, what: str, limit: int = MAX_COUNT) -> int:
    """The value of a count on this path, with a path for each value that it can take."""
    if isinstance(count, int):
        return count
    low, high = 0, 1
    while not branch(count <= high):
        low, high = high + 1, 2 * high
        if high > limit:
            unknown(f"{what} can exceed {limit}")
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if branch(count <= middle) else (middle + 1, high)
    return low


def simplified[Value: (Int, Bool)](value: Value) -> Value:
    """Uses only what holds at any sizes, such as `n <= n + (-n) % 8`."""
    return running.get().axioms.simplify(value)


def size(value: Int) -> Int:
    require(value >= 0, "{op} would have the negative size {}", value)
    return value


def between(lower: Int, upper: Int | None, subject: object = None, *, is_loose: bool = False) -> Int:
    """A size that the data decides; exact where the bounds agree."""
    if upper is not None:
        if same(lower, upper):
            return size(lower)
        crossing = "the bounds of {op} cross: the lower bound is {}, and the upper bound {}"
        require(simplified(lower <= upper), crossing, lower, upper)
        size(upper)
    return running.get().outcome(lower, upper, subject, is_loose)
