"""Sizes of each kind from one spec, and what is predicted at any sizes."""

import random
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Literal, get_args

from shapesmt.analysis.result import Labelled, Sizes, size_order, sizes_text
from shapesmt.errors import Origin, SpecError, did_you_mean
from shapesmt.sampling.boundary import boundary_points
from shapesmt.sampling.budget import within_budget
from shapesmt.sampling.prediction import Outlook, Prediction
from shapesmt.sampling.shrinking import shrink
from shapesmt.sampling.space import Choose, Point, Space, Spaces, chooser
from shapesmt.smt import OutOfTime, Solver, Undecided
from shapesmt.spec.constraints import Constraints, Requirement
from shapesmt.terms import MAX_SIZE, Bool, any_of, negate

Kind = Literal["valid", "invalid", "boundary", "declared"]
KINDS: tuple[Kind, ...] = get_args(Kind)
# A requirement, a line's number, or words from its source or its message.
Chosen = Requirement | int | str | None
Source = Callable[[Choose], Sizes]
_MAX_LISTED = 10


class NoSizes(SpecError):
    """No size of the kind that was asked for is known."""


class Sampler:
    """Each set is compiled on first use, with the solver's whole time limit. Draws need no solver."""

    def __init__(self, constraints: Constraints, solver: Solver) -> None:
        # The spec may grow afterwards, and sets are compiled later.
        constraints = Constraints(**{name: copy(part) for name, part in vars(constraints).items()})
        self.constraints, self._solver = constraints, solver
        self._outlook = Outlook(constraints, solver)
        self._dims = [(name, dim.var, dim) for name, dim in constraints.dims.items()]
        self._spaces = Spaces([dim.var for dim in constraints.dims.values()], solver)
        self._limits: list[Bool] = []
        self._max_elements: int | None = None
        self._for_all_data = False
        self._forget()

    def _forget(self) -> None:
        self._subsets: dict[tuple[Bool, ...], Space | None] = {}
        self._sources: dict[tuple[Kind, Chosen], Source] = {}
        self._boundary: list[Sizes] | None = None

    def where(self, *conditions: Bool) -> Sampler:
        """Draws only where these formulas over the dims hold. Predictions stay the same."""
        other = copy(self)
        other._limits = [*self._limits, *conditions]
        other._forget()
        return other

    def limited(self, max_elements: int) -> Sampler:
        """Draws only sizes at which the inputs have at most this many elements together."""
        if type(max_elements) is not int or max_elements < 1:
            raise SpecError(f"the budget of elements must be a positive integer, not {max_elements!r}")
        other = self.where(*within_budget(self.constraints, min(max_elements, MAX_SIZE)))
        other._max_elements = min(max_elements, self._max_elements or max_elements)
        return other

    def for_all_data(self) -> Sampler:
        """Its `invalid` sizes fail whatever the data is, and not just for some."""
        other = self.where()
        other._for_all_data = True
        return other

    def draw(self, kind: Kind, rng: random.Random, requirement: Chosen = None) -> Sizes:
        """Raises NoSizes if there are none. With a requirement, that is the first to fail."""
        return self.source(kind, requirement)(chooser(rng))

    def source(self, kind: Kind, requirement: Chosen = None) -> Source:
        """A function from choices to sizes. Lower choices give smaller sizes."""
        if kind not in KINDS:
            hint = did_you_mean(str(kind), KINDS)
            raise SpecError(f"the kind must be one of {', '.join(KINDS)}, not {kind!r}{hint}")
        if requirement is not None and kind != "invalid":
            raise SpecError("a requirement can be chosen only for invalid sizes")
        if isinstance(requirement, bool) or not isinstance(requirement, Chosen):
            raise SpecError(f"choose a requirement by its line or by words from it, not by {requirement!r}")
        if (kind, requirement) not in self._sources:
            with self._solver.deadline.extended(1):
                self._sources[kind, requirement] = self._source(kind, requirement)
        return self._sources[kind, requirement]

    def has(self, kind: Kind, requirement: Chosen = None) -> bool:
        try:
            self.source(kind, requirement)
        except NoSizes:
            return False
        return True

    def boundary(self) -> list[Sizes]:
        """Declared sizes at the ranges' ends and on both sides of each edge and branch, smallest first."""
        if self._boundary is None:
            with self._solver.deadline.extended(1):
                points = boundary_points(self.constraints, self._outlook, self._subset_if_found)
                distinct = {tuple(sizes.values()): sizes for sizes in map(self._named, points)}
            self._boundary = sorted(distinct.values(), key=size_order)
        return [dict(sizes) for sizes in self._boundary]

    def requirements(self) -> list[Requirement]:
        """Those that are the first to fail at some size that can be drawn."""
        with self._solver.deadline.extended(1):
            return [f.requirement for f in self._outlook.failing if self._subset_if_found(self._bad(f.sizes))]

    def predict(self, sizes: Mapping[str, int]) -> Prediction:
        point = self._point(sizes)
        if any(not 0 <= size <= MAX_SIZE for size in point.values()):
            return Prediction("undeclared")
        with self._solver.deadline.extended(1):
            return self._outlook.predict(point)

    def shrink(self, sizes: Mapping[str, int], still_fails: Callable[[Sizes], bool]) -> Sizes:
        """The smallest sizes found that have the same prediction, and at which `still_fails`."""
        start, outlook = self._point(sizes), self._outlook
        status, requirement, _ = self.predict(sizes)
        with self._solver.deadline.extended(1):
            if requirement is not None:
                surely = outlook.fails_for_all_data
                first = next(f.sizes for f in outlook.failing if f.requirement is requirement)
                same = [first, surely if status == "fails" else negate(surely)]
            elif status == "works":
                same = outlook.works
            else:
                same = [any_of(map(negate, outlook.works)), negate(outlook.fails_for_some_data)]
            space = None if status == "undeclared" else self._subset_if_found(same)
        return self._named(shrink(space, start, lambda p: still_fails(self._named(p))) if space else start)

    def _named(self, point: Point) -> Sizes:
        return {name: Labelled.of(dim, point[variable]) for name, variable, dim in self._dims}

    def _point(self, sizes: Mapping[str, int]) -> Point:
        dims = self.constraints.dims
        for name in sizes.keys() - dims.keys():
            raise SpecError(f"there is no dim called `{name}`{did_you_mean(str(name), dims)}")
        point = {}
        for name, dim in dims.items():
            size = sizes.get(name)
            if isinstance(size, str | bool) and size in dim.labels:
                size = dim.labels.index(size)
            if not hasattr(size, "__index__") or size is None:
                raise SpecError(f"`{name}` needs a size" + f", and {size!r} is none" * (name in sizes))
            point[dim.var] = int(size)
        return point

    def _subset(self, formulas: Sequence[Bool]) -> Space | None:
        key = tuple(formulas)
        if key not in self._subsets:
            self._solver.deadline.remaining()
            self._subsets[key] = self._spaces.of([*self._outlook.declared, *self._limits, *formulas])
        return self._subsets[key]

    def _subset_if_found(self, formulas: Sequence[Bool]) -> Space | None:
        try:
            return self._subset(formulas)
        except OutOfTime:
            raise
        except Undecided:
            return None

    def _bad(self, sizes: Bool) -> list[Bool]:
        return [sizes, not self._for_all_data or self._outlook.fails_for_all_data]

    def _source(self, kind: Kind, chosen: Chosen) -> Source:
        if kind == "boundary":
            if listed := self.boundary():
                return lambda choose: dict(listed[choose(0, len(listed) - 1)])
            spaces = []
        elif kind == "invalid":
            spaces = self._invalid(chosen)
        else:
            spaces = [*filter(None, [self._subset(self._outlook.works if kind == "valid" else [])])]
        if not spaces:
            raise NoSizes(self._why_none(kind, chosen), Origin(self.constraints.file))
        first, *others = (space.prepare() for space in spaces)
        if not others:
            return lambda choose: self._named(first.draw(choose))
        return lambda choose: self._named(spaces[choose(0, len(others))].draw(choose))

    def _invalid(self, chosen: Chosen) -> list[Space]:
        """The whole set, to shrink in; and each requirement's own, so that rare ones are drawn too."""
        failing = [f.sizes for f in self._outlook.failing if _is_chosen(f.requirement, chosen)]
        parts = [space for sizes in failing if (space := self._subset_if_found(self._bad(sizes)))]
        if len(parts) == 1:
            return parts
        whole = self._outlook.fails_for_some_data if chosen is None else any_of(failing)
        find = self._subset_if_found if parts else self._subset
        return [*filter(None, [find(self._bad(whole))]), *parts]

    def _why_none(self, kind: Kind, chosen: Chosen) -> str:
        outlook = self._outlook
        if self._limits:
            unlimited = self.where()
            unlimited._limits = []
            smallest = unlimited.source(kind, chosen)(lambda low, high: low)
            limit = f"the budget of {self._max_elements} elements" if self._max_elements else "the limits"
            return f"no {kind} size fits {limit}; a small one is {sizes_text(smallest)}"
        if self._subset([]) is None:
            return "no size is declared, since the ranges and assumptions conflict; `check` shows which"
        if chosen is not None and (others := self.requirements()):
            lines = list(dict.fromkeys(f"\n  {r.origin}: {r.text}" for r in others))[:_MAX_LISTED]
            which = (
                "that requirement" if isinstance(chosen, Requirement) else f"a requirement with {chosen!r}"
            )
            which = f"line {chosen}" if isinstance(chosen, int) else which
            return f"no declared size fails first at {which}; these can fail:{''.join(lines)}"
        if kind == "invalid" and self._for_all_data and self._subset_if_found([outlook.fails_for_some_data]):
            return "no declared size fails whatever the data is, though some fail for some data"
        verb = "work" if kind == "valid" else "fail"
        if outlook.result.undecided:
            text, origin = outlook.result.undecided[0]
            return f"no declared size is known to {verb}: {f'{origin}: ' if origin else ''}{text}"
        return f"no declared size {verb}s, so there is no {kind} one to draw"


def _is_chosen(requirement: Requirement, chosen: Chosen) -> bool:
    if isinstance(chosen, str):
        message = "".join(map(str, requirement.message))
        return any(chosen in text for text in (requirement.text, requirement.origin.source, message))
    return chosen is None or chosen is requirement or chosen == requirement.origin.line
