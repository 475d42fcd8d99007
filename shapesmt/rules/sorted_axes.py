"""The strides of an elementwise result, where no one operand decides the order of the axes.

This follows torch's sort step by step, once for each way in which the sizes can be 1.
"""

from collections.abc import Sequence
from itertools import product as combinations
from math import prod

from shapesmt.rules import exact
from shapesmt.rules.axis_order import magnitude
from shapesmt.rules.exact import Maker
from shapesmt.rules.strides import CHANNELS_LAST, dense_strides
from shapesmt.spec.tensor import Case, Layout, Shape, TensorType
from shapesmt.terms import Bool, Int, all_of, both, implies, negate, same
from shapesmt.terms.polynomial import divide_exactly

_MAX_RUNS = 64


class _Run:
    """Compares strides, given which sizes are 1. What it has to guess, it lists in `assumed`."""

    def __init__(self, ones: Sequence[Int], longs: Sequence[Int]) -> None:
        self.ones, self.longs = ones, longs
        self.assumed: list[Bool] = []

    def is_one(self, size: Int) -> bool:
        return same(size, 1) or any(same(size, one) for one in self.ones)

    def reduced(self, stride: Int) -> Int:
        for one in self.ones:
            while not isinstance(stride, int) and (rest := divide_exactly(stride, one)) is not None:
                stride = rest
        return stride

    def compare(self, a: Int, b: Int) -> int:
        a, b = self.reduced(a), self.reduced(b)
        if same(a, b):
            return 0
        if magnitude(a) < magnitude(b):
            return -self.compare(b, a)
        ratio = None if same(b, 0) else divide_exactly(a, b)
        if ratio is not None:
            self.assumed.append(any(divide_exactly(ratio, n) is not None for n in self.longs) or ratio != 1)
        elif not same(b, 0):
            self.assumed.append(a > b)
        return 1

    def agree(self, shape: Shape, a: Shape, b: Shape) -> bool:
        return all(self.is_one(n) or not self.compare(s, t) for n, s, t in zip(shape, a, b, strict=True))

    def is_identical(self, a: Shape, b: Shape) -> bool:
        """Plainly so, without guesses."""
        return all(same(self.reduced(s), self.reduced(t)) for s, t in zip(a, b, strict=True))

    def stretched(self, x: TensorType, strides: Shape, shape: Shape) -> Shape:
        added = len(shape) - x.ndim
        triples = zip(x.shape, shape[added:], strides, strict=True)
        return (0,) * added + tuple(s if self.is_one(n) == self.is_one(m) else 0 for n, m, s in triples)

    def _belongs_outside(self, i: int, j: int, shape: Shape, operands: Sequence[Shape]) -> bool | None:
        for strides in operands:
            if same(strides[i], 0) or same(strides[j], 0):
                continue
            if order := self.compare(strides[i], strides[j]):
                return order > 0
            if not self.is_one(shape[i]):
                self.assumed.append(self.is_one(shape[j]))  # or else the elements overlap
                return True
        return None

    def sort(self, shape: Shape, operands: Sequence[Shape]) -> Shape:
        order = list(reversed(range(len(shape))))
        for start in range(1, len(order)):
            place = start
            for inner in reversed(range(start)):
                swaps = self._belongs_outside(order[inner], order[place], shape, operands)
                if swaps:
                    order[inner], order[place], place = order[place], order[inner], inner
                elif swaps is not None:
                    break
        return dense_strides(shape, order[::-1])

    def results(
        self, operands: Sequence[TensorType], strides: Sequence[Shape], shape: Shape, maker: Maker
    ) -> list[Shape]:
        """The strides that the maker may give."""
        rows = [self.stretched(x, s, shape) for x, s in zip(operands, strides, strict=True)]
        result = self.sort(shape, rows)
        is_alike = all(
            x.ndim == len(shape) and list(map(self.is_one, x.shape)) == list(map(self.is_one, shape))
            for x in operands
        )
        if maker == "sort" or (maker == "kernel" and not is_alike):
            return [result]
        orders = [tuple(range(len(shape))), *([CHANNELS_LAST["channels_last"]] if len(shape) == 4 else [])]
        formats = [] if maker == "copy" else [dense_strides(shape, order) for order in orders]
        kept = [row for row in rows if self.agree(shape, row, result)]
        if maker == "any":
            return [result, *kept, *(s for s in formats if self.agree(shape, result, s))]
        short_cuts = [s for s in formats if all(self.agree(shape, row, s) for row in rows)]
        if len(kept) == len(rows) and not any(
            any(map(self.compare, row, rows[0], strict=False)) for row in rows
        ):
            short_cuts.append(rows[0])
        return [*short_cuts, result][:1]


def sorted_layout(operands: Sequence[TensorType], shape: Shape, maker: Maker) -> Layout | None:
    exacts = [own for x in operands if (own := exact.exact_of(x)) and own.known is True]
    sizes = [n for sizes in (shape, *(x.shape for x in operands)) for n in sizes]
    open_sizes = list({id(n): n for n in sizes if not isinstance(n, int)}.values())
    runs = 2 ** len(open_sizes) * prod(len(own.cases) for own in exacts)
    if len(exacts) < len(operands) or runs > _MAX_RUNS or any(same(n, 0) for n in sizes):
        return None
    plain: list[Case] = []
    cases: list[Case] = []
    known = [x.layout.known for x in operands if x.layout]
    sure: list[Bool] = []
    for flags in combinations((False, True), repeat=len(open_sizes)):
        ones = [n for n, flag in zip(open_sizes, flags, strict=True) if flag]
        longs = [n for n, flag in zip(open_sizes, flags, strict=True) if not flag]
        pattern = both(*(n == 1 for n in ones), *(n != 1 for n in longs))
        for choice in combinations(*(own.cases for own in exacts)):
            when = both(pattern, *(exact.given(pattern, when) for when, _ in choice))
            if when is False:
                continue
            run = _Run(ones, longs)
            result, *others = run.results(operands, [strides for _, strides in choice], shape, maker)
            known.append(implies(when, all_of(run.assumed)))
            sure.append(all(run.is_identical(result, other) for other in others) or negate(when))
            # Strides that were met before are used again where they fit, to keep the cases few.
            cases.append((when, next((s for _, s in cases if run.is_identical(s, result)), result)))
            longer = [i for i, n in enumerate(shape) if not run.is_one(n)]
            fitting = (
                s for _, s in plain if run.is_identical(*(tuple(t[i] for i in longer) for t in (s, result)))
            )
            plain.append((when, next(fitting, result)))
    joined = exact.gathered(plain)
    return joined and Layout(exact.chosen(joined.cases), all_of(known), exact.gathered(cases, all_of(sure)))
