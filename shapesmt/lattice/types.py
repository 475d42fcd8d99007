"""A set of tensors, given by what is known of each property."""

from dataclasses import dataclass, field
from functools import cached_property
from types import EllipsisType
from typing import Any, NamedTuple

from shapesmt.errors import SpecError
from shapesmt.rules.layouts import layout_of
from shapesmt.rules.strides import CHANNELS_LAST
from shapesmt.spec.choices import Axes, Choice, label_text
from shapesmt.spec.dtypes import ALL_DTYPES, DTYPES, GROUPS
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, Int, Label, all_of, either, product, same, show

# One of some values, a named choice among them, or None if it is not known.
Options = frozenset[Label] | Choice | None
Size = Int | None
Run = Axes | EllipsisType
# The axes of a tensor without holes, outermost first.
Order = tuple[int, ...]
CONTIGUOUS: Order = ()
# The properties that have Options, each with its kind of choice.
KINDS = {"dtype": "dtype", "device": "device", "requires_grad": "flag"}
CHOSEN = tuple(KINDS)


class Pattern(NamedTuple):
    """The axes before and after the one run whose length may vary."""

    front: tuple[Size, ...] = ()
    run: Run | None = ...
    back: tuple[Size, ...] = ()

    @staticmethod
    def of(axes: list[Any]) -> Pattern:
        runs = [i for i, axis in enumerate(axes) if isinstance(axis, Run)]
        if len(runs) > 1:
            raise SpecError("only one part of a shape can have a variable number of axes")
        if not runs:
            return Pattern(tuple(axes), None)
        return Pattern(tuple(axes[: runs[0]]), axes[runs[0]], tuple(axes[runs[0] + 1 :]))

    @property
    def rank(self) -> int | None:
        return None if self.run is not None else len(self.front)

    def __str__(self) -> str:
        run = [] if self.run is None else ["..." if self.run is ... else str(self.run)]
        return f"[{', '.join([*map(size_text, self.front), *run, *map(size_text, self.back)])}]"


@dataclass(frozen=True, eq=False)
class PartialType:
    """The strides of an axis of size 1, or of an empty tensor, are of no account."""

    shape: Pattern = field(default_factory=Pattern)
    dtype: Options = None
    device: Options = None
    requires_grad: Options = None
    strides: tuple[Size, ...] | None = None
    orders: frozenset[Order] = frozenset()
    values: tuple[Size, Size] = (None, None)
    # Properties that were left out. An input has the default there, and not every value.
    unstated: frozenset[str] = frozenset()

    noun = "a type"

    def __post_init__(self) -> None:
        lengths = [len(order) for order in self.orders if order] + [
            len(s) for s in [self.strides] if s is not None
        ]
        for length in lengths:
            if length != self.shape.rank:
                raise SpecError(f"these strides are for {length} axes, but the shape is {self.shape}")

    @staticmethod
    def of(x: TensorType) -> PartialType:
        """The strides are taken as they are, even where they are not known."""
        return PartialType(
            Pattern(x.shape, None),
            frozenset([x.dtype]),
            frozenset([x.device]),
            frozenset([x.requires_grad]),
            strides=layout_of(x).strides,
            values=(x.values.low, x.values.high) if x.values else (None, None),
        )

    def _strides_in(self, order: Order) -> list[Size]:
        sizes, order = self.shape.front, order or tuple(range(len(self.shape.front)))
        inner = ([sizes[j] for j in order[order.index(i) + 1 :]] for i in range(len(sizes)))
        return [
            None if any(n is None for n in run) else product(n for n in run if n is not None) for run in inner
        ]

    @cached_property
    def known_strides(self) -> tuple[Size, ...]:
        """One for each axis of a type that has a rank: as stated, or as an order implies."""
        stated = self.strides or (None,) * len(self.shape.front)
        sources = zip(stated, *map(self._strides_in, sorted(self.orders)), strict=True)
        return tuple(next((stride for stride in options if stride is not None), None) for options in sources)

    def ignores_stride(self, axis: int) -> Bool:
        sizes = self.shape.front
        size = sizes[axis]
        return either(size is not None and size == 1, *(n == 0 for n in sizes if n is not None))

    def has_stride(self, axis: int, wanted: Size) -> Bool:
        own = self.known_strides[axis]
        if own is None or wanted is None:
            return self.ignores_stride(axis)
        return same(own, wanted) or either(own == wanted, self.ignores_stride(axis))

    def has_order(self, order: Order) -> Bool:
        rank = self.shape.rank
        if order in self.orders or rank is None or len(order) not in (0, rank):
            return order in self.orders
        long = [i for i, size in enumerate(self.shape.front) if size is None or not same(size, 1)]
        if any(
            [i for i in own or long if i in long] == [i for i in order or long if i in long]
            for own in self.orders
        ):
            return True
        return all_of(self.has_stride(i, wanted) for i, wanted in enumerate(self._strides_in(order)))

    def __str__(self) -> str:
        stated = [
            f"{name}={options_text(o)}" for name in CHOSEN[1:] if (o := getattr(self, name)) is not None
        ]
        if self.orders:
            stated.append(order_text(min(self.orders)))
        elif self.strides and any(stride is not None for stride in self.strides):
            stated.append(f"strides={Pattern(self.strides, None)}")
        if any(end is not None for end in self.values):
            stated.append("values=" + "..".join("" if end is None else show(end) for end in self.values))
        return options_text(self.dtype) + str(self.shape) + ("{" + ", ".join(stated) + "}") * bool(stated)


def size_text(size: Size) -> str:
    return "?" if size is None else show(size)


def order_text(order: Order) -> str:
    names = {CONTIGUOUS: "contiguous", **{axes: name for name, axes in CHANNELS_LAST.items()}}
    return f"strides={names[order]}" if order in names else f"order={list(order)}"


def options_text(options: Options) -> str:
    if not isinstance(options, frozenset):
        return "?" if options is None else str(options)
    if options == frozenset(DTYPES):
        return "?"
    names = {label: label_text(label) for label in options}
    for group, dtypes in GROUPS.items():
        names |= dict.fromkeys(dtypes if options >= set(dtypes) else (), group)
    ordered = sorted(
        names, key=lambda label: (ALL_DTYPES.index(label) if label in ALL_DTYPES else 0, str(label))
    )
    return " | ".join(dict.fromkeys(names[label] for label in ordered))
