"""What it takes for every tensor of one type to have another."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shapesmt.lattice.types import CHOSEN, Options, PartialType, Pattern, Size, options_text, order_text
from shapesmt.spec.choices import Axes, Choice
from shapesmt.terms import Bool, Term, show

_NOUNS = {"dtype": "the dtype", "device": "the device", "requires_grad": "requires_grad"}


class Demand(NamedTuple):
    """A condition, the property that it is about, and the reason to give if it fails."""

    holds: Bool
    subject: str
    template: str
    args: tuple[object, ...]

    @property
    def reason(self) -> str:
        return self.template.format(*(show(a) if isinstance(a, Term) else a for a in self.args))


def demands(narrow: PartialType, wide: PartialType) -> Iterator[Demand]:
    """Each means something only where those before it hold."""
    for demand in _all_demands(narrow, wide):
        if demand.holds is not True:
            yield demand
        if demand.holds is False:
            return


def _all_demands(narrow: PartialType, wide: PartialType) -> Iterator[Demand]:
    yield from _shape_demands(narrow.shape, wide.shape)
    for name in CHOSEN:
        own, wanted = getattr(narrow, name), getattr(wide, name)
        texts = (_NOUNS[name], options_text(own), options_text(wanted))
        yield Demand(options_within(own, wanted), name, "{} is {}, not {}", texts)
    for order in sorted(wide.orders):
        yield Demand(narrow.has_order(order), "strides", "it does not have {}", (order_text(order),))
    for i, stride in enumerate(wide.strides or ()):
        if stride is not None:
            shown = (str(i), _shown(narrow.known_strides[i]), stride)
            yield Demand(
                narrow.has_stride(i, stride), "strides", "the stride of axis {} is {}, not {}", shown
            )
    for own, limit, sign in zip(narrow.values, wide.values, (-1, 1), strict=True):
        if limit is not None:
            template = "its values go " + ("down to {}, below {}" if sign < 0 else "up to {}, above {}")
            yield Demand(
                own is not None and sign * own <= sign * limit, "values", template, (_shown(own), limit)
            )


def _shown(size: Size) -> object:
    return "?" if size is None else size


def options_within(own: Options, wanted: Options) -> Bool:
    if wanted is None or own is None:
        return wanted is None
    if isinstance(own, Choice):
        return own.agrees_with(wanted) if isinstance(wanted, Choice) else own.among(wanted)
    return len(own) == 1 and wanted.among(own) if isinstance(wanted, Choice) else own <= wanted


def _shape_demands(own: Pattern, wanted: Pattern) -> Iterator[Demand]:
    front, back = len(wanted.front), len(wanted.back)
    if own.run is None:
        rank = len(own.front)
        fits = rank == front if wanted.run is None else rank >= front + back
        count = f"{front + back}" + " or more" * (wanted.run is not None)
        yield Demand(fits, "shape", "the rank is {}, not {}", (rank, count))
        middle = own.front[front : rank - back]
        if isinstance(wanted.run, Axes):
            sizes = [size for size in middle if size is not None]
            fits_run = len(sizes) == len(middle) and wanted.run.equals(sizes)
            yield Demand(fits_run, "shape", "the axes {} are not {}", (Pattern(middle, None), wanted.run))
        yield from _size_demands(own.front, wanted.front, range(front))
        yield from _size_demands(own.front, wanted.back, range(-back, 0))
        return
    if wanted.run is ...:
        fits = len(own.front) >= front and len(own.back) >= back
    else:
        fits = has_same_frame(own, wanted)
    yield Demand(fits, "shape", "the rank of {} may not be that of {}", (own, wanted))
    yield from _size_demands(own.front, wanted.front, range(front))
    yield from _size_demands(own.back, wanted.back, range(-back, 0))


def has_same_frame(a: Pattern, b: Pattern) -> bool:
    """Whether they differ at most in single sizes."""
    return (len(a.front), str(a.run), len(a.back)) == (len(b.front), str(b.run), len(b.back))


def _size_demands(own: Sequence[Size], wanted: Sequence[Size], places: range) -> Iterator[Demand]:
    for i in places:
        size, other = own[i], wanted[i]
        if other is not None:
            yield Demand(
                size is not None and size == other,
                "shape",
                "axis {} is {}, not {}",
                (str(i), _shown(size), other),
            )
