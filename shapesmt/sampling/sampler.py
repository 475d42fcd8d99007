"""Sizes of each kind from one spec, and what is predicted at any sizes."""

import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Literal, NamedTuple, get_args

from shapesmt.analysis.result import Labelled, Sizes, size_order, sizes_text
from shapesmt.errors import Origin, SpecError, did_you_mean
from shapesmt.sampling.boundary import Boundary, boundary_of, branches
from shapesmt.sampling.budget import within_budget
from shapesmt.sampling.choices import Choose, chooser
from shapesmt.sampling.points import point_of
from shapesmt.sampling.prediction import Outlook, Prediction
from shapesmt.sampling.shrinking import shrink
from shapesmt.sampling.space import Point, Space, Spaces
from shapesmt.smt import OutOfTime, Solver, Undecided
from shapesmt.spec.constraints import Constraints, Requirement
from shapesmt.terms import MAX_SIZE, Bool, any_of, negate

Kind = Literal["valid", "invalid", "boundary", "declared"]
KINDS: tuple[Kind, ...] = get_args(Kind)
# A requirement, a line's number, or words from its source or its message.
Chosen = Requirement | int | str | None
Source = Callable[[Choose], Sizes]
_MAX_LISTED = 10
_REPEATS = 40


class Batch(NamedTuple):
    sizes: list[Sizes]
    # Whether it is known that there are no others of their kind.
    is_all: bool


class NoSizes(SpecError):
    """No size of the kind that was asked for is known."""

    # Whether there is none; otherwise the analysis could not tell.
    is_certain = True


class Sampler:
    """Each set is compiled on first use, with the solver's whole time limit. Draws need no solver."""

    def __init__(self, constraints: Constraints, solver: Solver) -> None:
        # The spec may grow afterwards, and sets are compiled later.
        constraints = Constraints(**{name: copy(part) for name, part in vars(constraints).items()})
        self.constraints, self._solver = constraints, solver
        self._outlook = Outlook(constraints, solver)
        self._dims = [(name, dim.var, dim) for name, dim in constraints.dims.items()]
        self._spaces = Spaces([dim.var for dim in constraints.dims.values()], solver)
        self._has_choices = any(dim.labels or dim.is_implicit for dim in constraints.dims.values())
        self._limits: list[Bool] = []
        self._max_elements: int | None = None
        self._for_all_data = False
        self._forget()

    def _forget(self) -> None:
        self._subsets: dict[tuple[Bool, ...], Space | None] = {}
        self._kinds: dict[tuple[Kind, Chosen], list[Space]] = {}
        self._boundary: Boundary | None = None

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
        spaces = self._spaces_of(kind, requirement)
        if kind == "boundary":
            listed = self.boundary(along_edges=True)
            return lambda choose: dict(listed[choose(range(len(listed)))])
        if len(spaces) == 1:
            return lambda choose: self._named(spaces[0].draw(choose))
        return lambda choose: self._named(spaces[choose(range(len(spaces)))].draw(choose))

    def distinct(self, kind: Kind, count: int, rng: random.Random, requirement: Chosen = None) -> Batch:
        """`count` different sizes, or as many as are found within the time limit."""
        spaces = self._spaces_of(kind, requirement)
        if kind == "boundary":
            corners = self.boundary()
            others = [sizes for sizes in self.boundary(along_edges=True) if sizes not in corners]
            chosen = rng.sample(corners, len(corners)) + rng.sample(others, len(others))
            return Batch(sorted(chosen[:count], key=size_order), len(chosen) <= count)
        source, choose = self.source(kind, requirement), chooser(rng)
        found: dict[tuple[int, ...], Sizes] = {}
        repeats = 0
        with self._solver.deadline.extended(1), suppress(OutOfTime):
            while len(found) < count and repeats < _REPEATS + len(found) // 2:
                key = tuple((sizes := source(choose)).values())
                repeats += key in found
                found[key] = sizes
                self._solver.deadline.remaining()
        if len(found) == count or repeats < _REPEATS:
            return Batch([*found.values()], is_all=False)
        # Draws keep repeating, so the set is small enough to choose the rest from a list.
        listed, is_all = dict[tuple[int, ...], Sizes](), False
        with suppress(Undecided):
            for space in spaces:
                listed |= {tuple(s.values()): s for s in map(self._named, space.first(3 * count))}
            is_all = len(found | listed) <= count
        rest = [sizes for key, sizes in listed.items() if key not in found]
        return Batch([*found.values(), *rng.sample(rest, min(len(rest), count - len(found)))], is_all)

    def has(self, kind: Kind, requirement: Chosen = None) -> bool:
        try:
            self._spaces_of(kind, requirement)
        except NoSizes:
            return False
        return True

    def boundary(self, *, along_edges: bool = False) -> list[Sizes]:
        """Declared sizes at the ranges' ends and on both sides of each edge and branch, smallest first.

        These are at the edges' ends. `along_edges` adds some from between those.
        """
        if self._boundary is None:
            with self._solver.deadline.extended(1):
                self._boundary = boundary_of(self.constraints, self._outlook, self._subset_if_found)
        corners, others = self._boundary
        return sorted(map(self._named, corners + others * along_edges), key=size_order)

    def branches(self) -> Sequence[Bool]:
        """The comparisons that choose a path or a size."""
        return branches(self.constraints, self._outlook)

    def requirements(self) -> list[Requirement]:
        """Those that are the first to fail at some size that can be drawn."""
        with self._solver.deadline.extended(1):
            return [f.requirement for f in self._outlook.failing if self._subset_if_found(self._bad(f.sizes))]

    def predict(self, sizes: Mapping[str, int]) -> Prediction:
        point = point_of(self.constraints, sizes)
        if any(not 0 <= size <= MAX_SIZE for size in point.values()):
            return Prediction("undeclared")
        with self._solver.deadline.extended(1):
            return self._outlook.predict(point)

    def shrink(self, sizes: Mapping[str, int], still_fails: Callable[[Sizes], bool]) -> Sizes:
        """The smallest sizes found that have the same prediction, and at which `still_fails`."""
        start, outlook = point_of(self.constraints, sizes), self._outlook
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
        if self._has_choices:
            return {name: Labelled.of(dim, point[variable]) for name, variable, dim in self._dims}
        return {name: point[variable] for name, variable, _ in self._dims}

    def _subset(self, formulas: Sequence[Bool], *, quick: bool = False) -> Space | None:
        key = tuple(formulas)
        if key not in self._subsets:
            self._solver.deadline.remaining()
            self._subsets[key] = self._spaces.of(
                [*self._outlook.declared, *self._limits, *formulas], quick=quick
            )
        return self._subsets[key]

    def _subset_if_found(self, formulas: Sequence[Bool], *, quick: bool = False) -> Space | None:
        try:
            return self._subset(formulas, quick=quick)
        except OutOfTime:
            raise
        except Undecided:
            return None

    def _bad(self, sizes: Bool) -> list[Bool]:
        return [sizes, not self._for_all_data or self._outlook.fails_for_all_data]

    def _spaces_of(self, kind: Kind, chosen: Chosen) -> list[Space]:
        """The sets that sizes of this kind lie in. There is at least one."""
        if kind not in KINDS:
            hint = did_you_mean(str(kind), KINDS)
            raise SpecError(f"the kind must be one of {', '.join(KINDS)}, not {kind!r}{hint}")
        if chosen is not None and kind != "invalid":
            raise SpecError("a requirement can be chosen only for invalid sizes")
        if isinstance(chosen, bool) or not isinstance(chosen, Chosen):
            raise SpecError(f"choose a requirement by its line or by words from it, not by {chosen!r}")
        if (kind, chosen) not in self._kinds:
            with self._solver.deadline.extended(1):
                if kind == "invalid":
                    spaces = self._invalid(chosen)
                else:
                    spaces = [*filter(None, [self._subset(self._outlook.works if kind == "valid" else [])])]
                if not spaces:
                    error = NoSizes(self._why_none(kind, chosen), Origin(self.constraints.file))
                    error.is_certain = not self._outlook.result.undecided
                    raise error
                self._kinds[kind, chosen] = [space.prepare() for space in spaces]
        return self._kinds[kind, chosen]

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
            smallest = unlimited.source(kind, chosen)(lambda numbers: 0)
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
