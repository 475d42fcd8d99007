"""Which size of the new version an old size stands for: the one that takes the same inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from shapesmt.errors import Origin, SpecError, did_you_mean
from shapesmt.spec.builder import missing
from shapesmt.spec.constraints import Cases, Constraints, DimDeclaration, Outcome
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.terms import (
    Bool,
    Facts,
    Int,
    Term,
    Var,
    any_of,
    both,
    either,
    floordiv,
    same,
    select,
    substitute,
    term_of,
    variable,
    variables_of,
)
from shapesmt.terms.polynomial import split_linear

PROPERTIES = ("dtype", "device", "requires_grad")
Arm = tuple[Bool, TensorType]


def variables_in(value: Cases[TensorType]) -> list[Var]:
    return variables_of(*(part for path, x in value.arms for part in (path, *x.shape)))


class Pair:
    """An old input, and the new one in its place. The new one's dims have been renamed to `unknowns`."""

    def __init__(self, old: Cases[TensorType], new: Cases[TensorType]) -> None:
        self.old, self.new = old, new
        # A property that has one value on each side is no part of a size.
        self.varying = [
            part
            for part in PROPERTIES
            if any(len({getattr(x, part) for _, x in v.arms}) > 1 for v in (old, new))
        ]
        kinds: dict[object, list[Arm]] = {}
        for arm in new.arms:
            kinds.setdefault(self._kind(arm[1]), []).append(arm)
        self._cases = [(path, x, kinds.get(self._kind(x), [])) for path, x in old.arms]

    def _kind(self, x: TensorType) -> object:
        return x.ndim, *(getattr(x, part) for part in self.varying)

    @property
    def fits(self) -> Bool:
        """Where the new input's type is not known, a gap says so."""
        ways = (
            both(path, new_path, equal_shapes(x.shape, y.shape))
            for path, x, arms in self._cases
            for new_path, y in arms
        )
        return either(any_of(ways), missing(self.new))

    def solution(self, unknown: Var, solved: Mapping[Var, Int], unused: int | None) -> Int | None:
        """The one value that can fit, if this input shows it. It is `unused` where the input lacks it."""
        paths: dict[Int, list[Bool]] = {}
        for path, x, arms in self._cases:
            values = [_solution(unknown, x, arm, solved, unused) for arm in arms]
            if not values and missing(self.new) is False:
                continue  # nothing fits there
            if not values or any(value is None or not same(value, values[0]) for value in values):
                return None
            assert values[0] is not None
            paths.setdefault(values[0], []).append(path)
        result: Int | None = None
        for value, where in paths.items():
            result = value if result is None else select(any_of(where), value, result)
        return result


def _solution(
    unknown: Var, given: TensorType, arm: Arm, solved: Mapping[Var, Int], unused: int | None
) -> Int | None:
    path, wanted = arm
    if unknown not in variables_of(path, *wanted.shape):
        return unused
    low, high = Facts(path).range_of(unknown)
    if low == high:
        return int(low)
    for size, axis in zip(given.shape, wanted.shape, strict=True):
        axis = substitute(axis, solved) if unknown in variables_of(axis) else 0
        if isinstance(axis, Term) and (line := split_linear(axis, unknown)):
            slope, rest = line
            if isinstance(slope, int) and slope and all(v.role == "dim" for v in variables_of(rest)):
                return floordiv(size - rest, slope)
    return None


class Matching:
    """`names` pairs old inputs or dims with new ones, where their names and order do not; "" is none."""

    def __init__(self, old: Constraints, new: Constraints, names: Mapping[str, str]) -> None:
        self._old, self._new = old, new
        _check_names(old, new, names)
        self.inputs = _paired_inputs(old, new, names)
        # The two versions may use one name for different dims. As outcomes, these can be quantified over.
        self.unknowns = {dim.var: variable(f"new.{name}", "outcome") for name, dim in new.dims.items()}
        self.pairs = {a: Pair(old.inputs[a], self._renamed(new.inputs[b])) for a, b in self.inputs.items()}
        self._solved: dict[Var, Int] = {}
        self._named: set[str] = set()
        for old_name, new_name in names.items():
            if old_name in old.dims:
                self._name(old.dims[old_name], new.dims[new_name])
        self._solve()
        for dim in self._unsolved():
            namesake = old.dims.get(dim.name)
            if namesake and dim.name not in names and bool(namesake.labels) == bool(dim.labels):
                self._name(namesake, dim)
        self._solve()
        # Each new dim, in terms of the old dims and the free ones.
        self.values = {v: self._solved.get(u, term_of(u)) for v, u in self.unknowns.items()}
        self.fits = {name: substitute(pair.fits, self._solved) for name, pair in self.pairs.items()}
        self.resized_weights = [
            name for name, fits in self.fits.items() if fits is False and self._is_weight(name)
        ]
        self.fits |= dict.fromkeys(self.resized_weights, True)

    def _is_weight(self, name: str) -> bool:
        """A spec declares its weights as it does its inputs. One with no dim is no part of a size."""
        are_specs = {self._old.language, self._new.language} <= {"spec", "python"}
        pair = self.pairs[name]
        return are_specs and bool(self._old.dims) and not variables_in(pair.old) + variables_in(pair.new)

    def _renamed(self, value: Cases[TensorType]) -> Cases[TensorType]:
        terms = {v: term_of(unknown) for v, unknown in self.unknowns.items()}
        arms = (
            (substitute(path, terms), replace(x, shape=tuple(substitute(size, terms) for size in x.shape)))
            for path, x in value.arms
        )
        return Cases(tuple(arms), value.is_partial)

    def _unsolved(self) -> list[DimDeclaration]:
        return [dim for dim in self._new.dims.values() if self.unknowns[dim.var] not in self._solved]

    def _name(self, old: DimDeclaration, new: DimDeclaration) -> None:
        size = term_of(old.var)
        # A choice is a position among its own labels. A label that is gone gets one past the end.
        value: Int = size if old.labels == new.labels else len(new.labels)
        for i, label in enumerate(old.labels if old.labels != new.labels else ()):
            value = select(size == i, new.labels.index(label), value) if label in new.labels else value
        self._solved[self.unknowns[new.var]] = value
        self._named.add(old.name)

    def _solve(self) -> None:
        users: dict[Var, list[Pair]] = {}
        for pair in self.pairs.values():
            for unknown in variables_in(pair.new):
                users.setdefault(unknown, []).append(pair)
        before = -1
        while before < (before := len(self._solved)):
            for dim in self._unsolved():
                unknown = self.unknowns[dim.var]
                for value in self._solutions(dim, users.get(unknown, [])):
                    self._solved[unknown] = value
                    break

    def _solutions(self, dim: DimDeclaration, pairs: list[Pair]) -> Iterator[Int]:
        # The sizes of a run of axes that lie beyond its rank mean nothing.
        for unused in (None, dim.extent.min) if dim.is_implicit and not dim.labels else (None,):
            for pair in pairs:
                if (value := pair.solution(self.unknowns[dim.var], self._solved, unused)) is not None:
                    yield value

    @property
    def free(self) -> list[Outcome]:
        """The new dims that an old size leaves open, each with its name as its `op`."""
        return [
            Outcome(self.unknowns[d.var], d.extent.min, _upper(d), d.name, d.origin) for d in self._unsolved()
        ]

    @property
    def dropped_inputs(self) -> list[str]:
        return [name for name in self._old.inputs if name not in self.inputs]

    @property
    def added_inputs(self) -> list[str]:
        return [name for name in self._new.inputs if name not in self.inputs.values()]

    @property
    def unseen(self) -> list[DimDeclaration]:
        """The old dims that the new version is not told of. It may have renamed them, or fixed them."""
        is_plain_removal = self.inputs and not self.added_inputs
        inputs = self._old.inputs if is_plain_removal else self.inputs
        seen = {v for name in inputs for v in variables_in(self._old.inputs[name])}
        return [d for d in self._old.dims.values() if d.var not in seen and d.name not in self._named]


def _upper(dim: DimDeclaration) -> int | None:
    return None if dim.extent.max is None else max(dim.extent.max, dim.extent.min)


def _check_names(old: Constraints, new: Constraints, names: Mapping[str, str]) -> None:
    for a, b in names.items():
        origin = Origin("--match", source=f"--match {a}={b}")
        if a not in old.dims and a not in old.inputs:
            hint = did_you_mean(a, [*old.dims, *old.inputs])
            raise SpecError(f"{old.file} has no input or dim `{a}`{hint}", origin)
        kind, known = ("dim", list(new.dims)) if a in old.dims else ("input", list(new.inputs))
        if not b and kind == "input":
            continue
        if b not in known:
            raise SpecError(f"{new.file} has no {kind} `{b}`{did_you_mean(b, known)}", origin)
        if list(names.values()).count(b) > 1:
            raise SpecError(f"`{b}` is matched twice", origin)
        if kind == "dim" and bool(old.dims[a].labels) != bool(new.dims[b].labels):
            raise SpecError(f"only one of `{a}` and `{b}` is a size", origin)


def _paired_inputs(old: Constraints, new: Constraints, names: Mapping[str, str]) -> dict[str, str]:
    """As stated, then by name, and then in order if as many are left on each side."""
    ignored = {name for name, counterpart in names.items() if not counterpart}
    olds, news = ([name for name in _given(side) if name not in ignored] for side in (old, new))
    pairs = {a: b for a, b in names.items() if a in olds and b in news}
    pairs |= {a: a for a in olds if a in news and a not in pairs and a not in pairs.values()}
    left, right = [a for a in olds if a not in pairs], [b for b in news if b not in pairs.values()]
    if len(left) != len(right):  # a spec declares its weights too, where a model keeps them to itself
        left = [name for name in left if variables_in(old.inputs[name])]
        right = [name for name in right if variables_in(new.inputs[name])]
    if len(left) == len(right):
        pairs |= zip(left, right, strict=True)
    return {a: pairs[a] for a in olds if a in pairs}


def _given(version: Constraints) -> list[str]:
    """A tensor that is declared with a size from the data, such as a count of boxes, is not the caller's."""
    return [
        name for name, value in version.inputs.items() if all(v.role == "dim" for v in variables_in(value))
    ]
