"""The chain of shapes that leads from an input to each operand of a failing op."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from shapesmt.errors import LimitError, Origin
from shapesmt.spec.constraints import Constraints, Requirement
from shapesmt.spec.display import size_text
from shapesmt.spec.lineage import Lineage, NamedStep
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Evaluator, Facts, Int, Term, variables_of

_MAX_CHAINS, _MAX_LINKS, _MAX_WEIGHT = 3, 8, 40


class Link(NamedTuple):
    # The op that gave this shape; or the name of an input, which has no origin.
    source: str
    origin: Origin | None
    # At the counterexample, and in terms of the dims.
    shape: str
    formula: str


class Chain(NamedTuple):
    operand: str
    links: list[Link]
    # How many steps after the first link are left out.
    skipped: int


def chains(constraints: Constraints, requirement: Requirement, value: Evaluator) -> list[Chain]:
    """Only for operands whose shapes depend on a dim, and only the steps that change the shape there."""
    lineage, facts = constraints.lineage, Facts(*constraints.declared(), requirement.when)
    exact = {x: name for name, value in constraints.inputs.items() for _, x in value.arms}
    # A model that was run along several paths had new inputs each time.
    inputs = {x.shape: name for x, name in reversed(exact.items())}
    given = list(requirement.operands)
    if lineage.graph:
        lineage, named = _of_graph(constraints, lineage.graph(), value)
        exact = {named[name]: name for name in constraints.inputs if name in named}
        given = [(name, named.get(name, x)) for name, x in given]

    def formula(size: Int) -> str:
        size = facts.simplify(size)
        return "..." if isinstance(size, Term) and size.weight > _MAX_WEIGHT else size_text(size, constraints)

    def link(x: TensorType) -> Link:
        step = lineage.step_of(x)
        name = exact.get(lineage.first_of(x)) or inputs.get(x.shape, "...")
        shapes = str([*map(value, x.shape)]), f"[{', '.join(map(formula, x.shape))}]"
        return Link(step.op, step.origin, *shapes) if step else Link(name, None, *shapes)

    def back_from(x: TensorType | None) -> Iterator[TensorType]:
        seen = set()
        while x is not None and x not in seen:
            seen.add(x)
            yield x
            step, dims = lineage.step_of(x), set(variables_of(*x.shape))
            sources = [s for s in (step.sources if step else ()) if variables_of(*s.shape)]
            x = max(sources, key=lambda s: len(dims.intersection(variables_of(*s.shape))), default=None)

    def chain(name: str, x: TensorType) -> Chain:
        history = groupby(reversed(list(back_from(x))), lambda x: [*map(value, x.shape)])
        first, *rest = (next(alike) for _, alike in history)
        links = [*map(link, [first, *rest[1 - _MAX_LINKS :]])]
        return Chain(name, links, len(rest) + 1 - len(links))

    # Operands of one shape, such as keys and values, tell the same story.
    operands: dict[object, tuple[str, TensorType]] = {}
    for name, x in given:
        if variables_of(*x.shape):
            operands.setdefault(x.shape, (name, x))
    found = []
    with suppress(LimitError):
        found = [chain(*operand) for operand in list(operands.values())[:_MAX_CHAINS]]
    return found if any(link.origin for chain in found for link in chain.links) else []


def _of_graph(
    constraints: Constraints, steps: Iterable[NamedStep], value: Evaluator
) -> tuple[Lineage, dict[str, TensorType]]:
    """On the counterexample's path. Values of one type may share an object, so each gets its own."""
    tensors, lineage = constraints.tensors.items(), Lineage()
    named = {name: replace(x) for name, cases in tensors for path, x in cases.arms if value(path)}
    for step in steps:
        sources, results = ([named[n] for n in names if n in named] for names in (step.sources, step.results))
        lineage.record(step.op, sources, results, lambda origin=step.origin: origin)  # type: ignore[misc]
    return lineage, named
