"""Evaluating formulas at many sizes of one dim."""

from collections.abc import Callable, Iterator, Sequence

from shapesmt.analysis.result import Sizes
from shapesmt.errors import LimitError
from shapesmt.terms import Bool, Formula, conjuncts, variables_of
from shapesmt.terms.evaluation import compile_test

type _Test = Callable[[Sizes], bool]


def _compiled(parts: Sequence[Bool]) -> _Test:
    if not (variables := variables_of(*parts)):
        return lambda _: all(parts)
    holds = compile_test([part for part in parts if isinstance(part, Formula)], variables)
    return lambda sizes: holds([sizes[v.name] for v in variables])


class FirstFalse[Label]:
    """Finds the first group of formulas that does not hold, at each size of a strip.

    Most formulas of a large spec are about other dims, so those are evaluated once for the strip.
    """

    def __init__(
        self, groups: Sequence[tuple[Label, Sequence[Bool]]], if_none: Label, if_too_large: Label
    ) -> None:
        self._groups = [(label, [p for f in formulas for p in conjuncts(f)]) for label, formulas in groups]
        self._if_none, self._if_too_large = if_none, if_too_large
        self._tests: dict[str, list[tuple[Label, _Test, _Test | None]]] = {}

    def _split(self, name: str) -> Iterator[tuple[Label, _Test, _Test | None]]:
        for label, parts in self._groups:
            moving = [part for part in parts if any(v.name == name for v in getattr(part, "variables", ()))]
            moves = set(moving)
            fixed = (
                [False]
                if any(part is False for part in parts)
                else [part for part in parts if part not in moves]
            )
            yield label, _compiled(fixed), _compiled(moving) if moving else None

    def along(self, name: str, base: Sizes, sizes: Sequence[int]) -> list[Label]:
        if name not in self._tests:
            self._tests[name] = list(self._split(name))
        tests, last, point = list[tuple[Label, _Test]](), self._if_none, dict(base)
        try:
            for label, fixed, moving in self._tests[name]:
                if not fixed(base):
                    last = label
                    break
                tests += [(label, moving)] if moving else []
        except LimitError:
            last = self._if_too_large

        def at(size: int) -> Label:
            point[name] = size
            try:
                return next((label for label, holds in tests if not holds(point)), last)
            except LimitError:
                return self._if_too_large

        return [*map(at, sizes)]
