"""Which sizes work, crash or are rejected, along one dim or two. Each cell is one size, and is exact."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, product
from math import gcd
from typing import Literal, NamedTuple

from shapesmt.analysis.result import Labelled, Sizes
from shapesmt.errors import LimitError, Origin
from shapesmt.report.first_false import FirstFalse
from shapesmt.spec.constraints import DimDeclaration
from shapesmt.terms import MAX_SIZE, Bool, Formula, conjuncts, variables_of
from shapesmt.terms.evaluation import compile_test

State = Literal["works", "crashes", "rejected", "unserved", "unknown", "undeclared"]
WORDS: dict[State, str] = {
    "works": "works",
    "crashes": "crashes",
    "rejected": "export rejects",
    "unserved": "export accepts, but may be wrong",
    "unknown": "not known",
    "undeclared": "not declared",
}
_MAX_DIMS, _MAX_MAPS_TRIED = 5, 12
_TELLING = 2
# How far to look for the step of a dim that an assumption thins out.
_STEP_SEARCH = 1024


class Layer(NamedTuple):
    """A size has this state unless all of the formulas hold, or an earlier layer has claimed it."""

    state: State
    unless: Sequence[Bool]


class Strip(NamedTuple):
    dim: str
    # The other dims' values.
    base: Sizes
    sizes: Sequence[int]
    states: list[State]


class Map(NamedTuple):
    """One strip along the first dim for each size of the second."""

    dim: str
    sizes: Sequence[int]
    rows: list[Strip]


def interest(*strips: Strip) -> int:
    """0 if all sizes are alike, and the most if it shows where sizes start to work."""
    states = {state for strip in strips for state in strip.states} - {"undeclared"}
    return 0 if len(states) < 2 else _TELLING if "works" in states else 1


def _best[View](views: Iterable[View], measure: Callable[[View], int]) -> View | None:
    """Views cost time, so this stops at the first that is as good as any can be."""
    best, most = None, -1
    for view in views:
        if (score := measure(view)) > most:
            best, most = view, score
        if score == _TELLING:
            break
    return best


@dataclass
class Picture:
    dims: Mapping[str, DimDeclaration]
    layers: list[Layer]
    # The counterexample, if there is one.
    focus: Sizes | None = None
    # Values of some dims near which the state is likely to change.
    landmarks: list[Sizes] = field(default_factory=list)
    # What a failing size is put down to: the first of these conditions that is false there.
    culprits: Sequence[tuple[Origin, Bool]] = ()
    words: Mapping[State, str] = field(default_factory=WORDS.copy)
    caption: str = ""

    @cached_property
    def _states(self) -> FirstFalse[State]:
        return FirstFalse(self.layers, "works", "unknown")

    @cached_property
    def _places(self) -> FirstFalse[Origin | None]:
        return FirstFalse([(origin, [condition]) for origin, condition in self.culprits], None, None)

    def places(self, strip: Strip) -> list[Origin | None]:
        """The line that fails at each of its sizes."""
        return self._places.along(strip.dim, strip.base, strip.sizes)

    def labelled(self, sizes: Sizes) -> Sizes:
        return {name: Labelled.of(self.dims[name], size) for name, size in sizes.items()}

    @cached_property
    def _deciding(self) -> list[str]:
        """The dims that a state depends on."""
        formulas = [f for layer in self.layers if layer.state != "undeclared" for f in layer.unless]
        used = set(variables_of(*formulas))
        return [name for name, dim in self.dims.items() if dim.var in used]

    @cached_property
    def axes(self) -> dict[str, Sequence[int]]:
        """The dims that are worth drawing, with their sizes."""
        names = dict.fromkeys([*self._deciding, *self.dims])
        free = [name for name in names if self.dims[name].extent.min != self.dims[name].extent.max]
        return {name: self._sizes_of(self.dims[name]) for name in free[:_MAX_DIMS]}

    def _sizes_of(self, dim: DimDeclaration) -> Sequence[int]:
        extent = dim.extent
        if extent.values:
            return extent.values
        sizes = range(extent.min, (MAX_SIZE if extent.max is None else extent.max) + 1)
        declared = [f for layer in self.layers if layer.state == "undeclared" for f in layer.unless]
        own = [
            p for f in declared for p in conjuncts(f) if isinstance(p, Formula) and p.variables == {dim.var}
        ]
        if len(own) <= len(conjuncts(dim.condition)):
            return sizes
        holds = compile_test(own, [dim.var])
        try:
            found = [size for size in sizes[:_STEP_SEARCH] if holds([size])]
        except LimitError:
            return sizes
        found += [self.focus[dim.name]] if self.focus else []
        step = gcd(*(size - found[0] for size in found))
        return range(min(found), sizes.stop, step) if step else sizes

    @cached_property
    def _bases(self) -> list[Sizes]:
        first = {name: self.axes.get(name, [dim.extent.min])[0] for name, dim in self.dims.items()}
        start = self.focus or first
        # A dim that decides nothing stays where it is, so that the counterexample stays in view.
        moved = [{n: size for n, size in mark.items() if n in self._deciding} for mark in self.landmarks]
        return list({str(base): base for base in [start, *(start | mark for mark in moved)]}.values())

    def _windows(self, name: str, length: int) -> list[Sequence[int]]:
        sizes = self.axes[name]
        middles = (bisect_left(sizes, base[name]) for base in self._bases)
        starts = dict.fromkeys(max(min(middle - length // 2, len(sizes) - length), 0) for middle in middles)
        return [sizes[start : start + length] for start in starts]

    def along(self, name: str, base: Sizes, sizes: Sequence[int]) -> Strip:
        others = {other: size for other, size in base.items() if other != name}
        return Strip(name, others, sizes, self._states.along(name, others, sizes))

    def _strips(self, names: list[str], length: int) -> Iterator[Strip]:
        for base in self._bases:
            for name in names:
                yield from (self.along(name, base, window) for window in self._windows(name, length))

    def strip(self, name: str, length: int) -> Strip:
        """Where the state changes, if such a place is found."""
        found = _best(self._strips([name], length), interest)
        assert found
        return found

    def first_strip(self, name: str, length: int) -> Strip:
        """Through the counterexample, if there is one."""
        return next(self._strips([name], length))

    def telling_strip(self, length: int) -> Strip | None:
        names = [name for name in self.axes if name in self._deciding and not self.dims[name].labels]
        found = _best(self._strips(names, length), interest)
        return found if found and interest(found) else None

    def _maps(self, across: str, up: str, length: int) -> Iterator[Map]:
        others = ({n: size for n, size in base.items() if n not in (across, up)} for base in self._bases)
        for base in {str(base): base for base in others}.values():
            for columns, rows in product(self._windows(across, length), self._windows(up, length)):
                yield Map(up, rows, [self.along(across, base | {up: size}, columns) for size in rows])

    def map(self, across: str, up: str, length: int) -> Map:
        tries = 1 if {across, up}.isdisjoint(self._deciding) else _MAX_MAPS_TRIED
        found = _best(islice(self._maps(across, up, length), tries), lambda found: interest(*found.rows))
        assert found
        return found
