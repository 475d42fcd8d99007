"""Symbolic dtypes, devices, flags and runs of axes, for the Python front end."""

from collections.abc import Iterable, Iterator
from typing import Any

from shapesmt.errors import SpecError
from shapesmt.frontends.python.origins import caller
from shapesmt.frontends.python.sizes import Context, Size, wrap
from shapesmt.spec import choices
from shapesmt.spec.constraints import Cases, Extent, check_dim_name
from shapesmt.terms import Label, any_of, both


class Name(str):
    """A dtype or a device. It equals any other spelling of itself, such as torch's object."""

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Varying):
            return NotImplemented
        try:
            return choices.labels_of([other]) == (str(self),)
        except SpecError:
            return False

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else not equal

    __hash__ = str.__hash__


class Varying:
    """A dtype, a device or a flag that differs from one path to another."""

    def __init__(self, cases: Cases[Label], context: Context) -> None:
        self.cases, self.context = cases, context

    def is_in(self, values: Iterable[object] | str) -> Any:
        try:
            wanted = choices.labels_of(
                values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
            )
        except SpecError as error:
            raise error.at(caller()) from None
        return wrap(any_of(path for path, label in self.cases.arms if label in wanted), self.context)

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, Varying):
            return self.is_in([other])
        pairs = (both(p, q) for p, a in self.cases.arms for q, b in other.cases.arms if a == b)
        return wrap(any_of(pairs), self.context | other.context)

    def __ne__(self, other: object) -> Any:
        equal = self == other
        return not equal if isinstance(equal, bool) else ~equal

    def __bool__(self) -> bool:
        raise TypeError(f"`{self}` has several values, so it is neither True nor False; compare it with ==")

    def __repr__(self) -> str:
        return " | ".join(dict.fromkeys(str(label) for _, label in self.cases.arms))

    __hash__ = None  # type: ignore[assignment]


class Choice(Varying):
    """A named dtype, device or flag, which is any one of `values`. It stands wherever one of them can."""

    def __init__(self, name: str, values: Iterable[object] | str) -> None:
        origin = caller()
        check_dim_name(name, origin)
        try:
            if not isinstance(values, Iterable):
                raise SpecError(f"values must be a set of dtypes, devices or truth values, not {values!r}")
            labels = choices.labels_of([values] if isinstance(values, str) else values)
        except SpecError as error:
            raise error.at(origin) from None
        self.name, self.values = name, labels
        dim = choices.choice_dim(name, labels, origin, f"Choice({name!r}, {list(labels)})")
        super().__init__(choices.Choice.of(dim), Context({name: dim}))

    def __repr__(self) -> str:
        return self.name


class Axes:
    """From `min_rank` to `max_rank` sizes, each in `min..max`. In a shape it is written `[*batch, n]`."""

    def __init__(
        self,
        name: str,
        *,
        min_rank: int = 0,
        max_rank: int | None = None,
        min: int = 1,
        max: int | None = None,
    ) -> None:
        origin = caller()
        check_dim_name(name, origin)
        text = f"Axes({name!r}, min_rank={min_rank}, max_rank={max_rank}, min={min}, max={max})"
        try:
            self.run = choices.Axes.of(name, Extent(min_rank, max_rank), Extent(min, max), origin, text)
        except SpecError as error:
            raise error.at(origin) from None
        self.context = Context({dim.name: dim for dim in self.run.dims})
        self.rank = Size(self.run.rank, self.context)

    def __iter__(self) -> Iterator[Axes]:
        yield self

    def __repr__(self) -> str:
        return str(self.run)
