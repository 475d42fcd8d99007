"""Symbolic dtypes, devices and ranks.

Each is a dim in disguise, with a path for each of its values, so a rule only ever sees plain ones.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from shapesmt.errors import LimitError, Origin, SpecError
from shapesmt.spec.constraints import Cases, DimDeclaration, Extent
from shapesmt.spec.devices import CPU, device_named, is_device
from shapesmt.spec.dtypes import ALL_DTYPES, DTYPES, GROUPS, dtype_named
from shapesmt.spec.tensor import Shape, equal_shapes
from shapesmt.terms import Bool, Int, Label, Term, any_of, both, term_of

MAX_AXES = 16
# Where a number of axes has no maximum, this many are followed, and more are `unknown`.
FOLLOWED_AXES = 6
# What a choice ranges over if nothing is said. Two GPUs stand for any devices, since ops only compare them.
EVERY: dict[str, tuple[Label, ...]] = {
    "dtype": DTYPES,
    "device": (CPU, "cuda", "cuda:1"),
    "flag": (False, True),
}


def labels_of(values: Iterable[object]) -> tuple[Label, ...]:
    """Dtypes, devices or truth values, all of one kind, in a fixed order."""
    items = [
        item for value in values for item in (GROUPS.get(value, [value]) if type(value) is str else [value])
    ]
    if items and all(isinstance(item, bool) for item in items):
        return tuple(value for value in (False, True) if value in items)
    if not items or any(isinstance(item, bool | int) for item in items):
        raise SpecError("a choice needs a set of dtypes, of devices, or of True and False")
    if is_device(str(items[0])):
        return tuple(sorted(set(map(device_named, items))))
    return tuple(sorted(set(map(dtype_named, items)), key=ALL_DTYPES.index))


def kind_of(labels: Sequence[Label]) -> str:
    return "flag" if isinstance(labels[0], bool) else "device" if is_device(labels[0]) else "dtype"


def label_text(label: Label) -> str:
    """As a spec writes it."""
    return f'"{label}"' if isinstance(label, str) and is_device(label) else str(label)


@dataclass(frozen=True, eq=False)
class Choice(Cases[Label]):
    dim: DimDeclaration = field(kw_only=True)

    noun = "a symbolic dtype, device or flag"

    @staticmethod
    def of(dim: DimDeclaration) -> Choice:
        return Choice(tuple((term_of(dim.var) == i, label) for i, label in enumerate(dim.labels)), dim=dim)

    def among(self, labels: Iterable[object]) -> Bool:
        wanted = [label for label in labels if isinstance(label, str | bool)]
        chosen = [condition for condition, label in self.arms if label in wanted]
        return len(chosen) == len(self.arms) or any_of(chosen)

    def agrees_with(self, other: Choice) -> Bool:
        return self.dim.var is other.dim.var or any_of(
            both(condition, other.among([label])) for condition, label in self.arms
        )

    def __str__(self) -> str:
        return self.dim.name


def choice_dim(
    name: str, labels: Sequence[Label], origin: Origin, text: str, *, is_implicit: bool = False
) -> DimDeclaration:
    return DimDeclaration(name, Extent(0, len(labels) - 1), origin, text, False, tuple(labels), is_implicit)


@dataclass(frozen=True, eq=False)
class Axes(Cases[Shape]):
    """A run of axes whose number is a dim, `<name>_rank`. Their sizes are the dims `<name>_0` and so on."""

    name: str = field(kw_only=True)
    dims: tuple[DimDeclaration, ...] = field(kw_only=True)

    @staticmethod
    def of(name: str, ranks: Extent, sizes: Extent, origin: Origin, text: str) -> Axes:
        most = max(FOLLOWED_AXES, ranks.min) if ranks.max is None else ranks.max
        if ranks.min > most:
            raise SpecError(f"a number of axes cannot lie in {ranks}")
        if most > MAX_AXES:
            raise LimitError(f"a run of more than {MAX_AXES} axes is past the limit")
        extents = {"rank": ranks, **{str(i): sizes for i in range(most)}}
        dims = tuple(
            DimDeclaration(f"{name}_{k}", e, origin, text, is_implicit=True) for k, e in extents.items()
        )
        rank, *terms = (term_of(dim.var) for dim in dims)
        arms = tuple((rank == n, tuple(terms[:n])) for n in range(ranks.min, most + 1))
        return Axes(arms, ranks.max is None, name=name, dims=dims)

    @property
    def rank(self) -> Term:
        return term_of(self.dims[0].var)

    def equals(self, sizes: Sequence[Int]) -> Bool:
        return any_of(both(condition, equal_shapes(shape, sizes)) for condition, shape in self.arms)

    def __str__(self) -> str:
        return f"*{self.name}"
