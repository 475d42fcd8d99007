"""Einstein summation."""

import re
from collections.abc import Sequence
from itertools import combinations
from string import ascii_lowercase, ascii_uppercase
from types import EllipsisType

from shapesmt.errors import SpecError
from shapesmt.rules.arguments import kernel_needs, needs_dtype, spread
from shapesmt.rules.broadcasting import broadcast
from shapesmt.rules.families.views import permute, unsqueeze
from shapesmt.rules.layouts import layout_of, opaque, packed, pointwise_result
from shapesmt.rules.matrices import is_nested
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import NUMBERS, category, promote_all
from shapesmt.spec.tensor import Layout, Shape, TensorType, tensors_in
from shapesmt.spec.tracing import branch, require, unknown
from shapesmt.terms import Bool, Int, all_of, any_of, both, either, negate, product, same, select

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_LETTERS = ascii_uppercase + ascii_lowercase


class _Operand:
    """A tensor with a label for each axis, and its diagonal taken where a label is repeated.

    The axes of an ellipsis are labelled "-2", "-1" and so on, since they line up at the right.
    """

    def __init__(self, term: str, x: TensorType) -> None:
        spare = x.ndim - len(term.replace("...", ""))
        require(spare >= 0 if "." in term else spare == 0, "{op} cannot label {} with {}", x.shape, term)
        self.sizes: dict[str, Int] = {}
        self.strides: dict[str, Int] = {}
        for label, size, stride in zip(_labels(term, spare), x.shape, layout_of(x).strides, strict=True):
            earlier = self.sizes.setdefault(label, size)
            require(earlier == size, "{op} needs equal sizes for {} in {}", label, x.shape)
            self.strides[label] = self.strides.get(label, 0) + stride
        self.labels = list(self.sizes)
        self.tensor = x
        if len(self.labels) < x.ndim:
            self.tensor = self.arranged(self.labels)

    def arranged(self, labels: Sequence[str]) -> TensorType:
        layout = Layout(tuple(self.strides[label] for label in labels), layout_of(self.tensor).known)
        is_same = list(labels) == self.labels and len(labels) == self.tensor.ndim
        shape = tuple(self.sizes[label] for label in labels)
        return TensorType(shape, self.tensor.dtype, self.tensor.layout if is_same else layout)

    def aligned(self, labels: Sequence[str]) -> TensorType:
        """As torch lines it up with the other operands: with new last axes, which are then moved."""
        x, own = self.tensor, [*self.labels, *(label for label in labels if label not in self.labels)]
        while x.ndim < len(own):
            x = unsqueeze(x, -1)
        return permute(x, [*map(own.index, labels)])

    @property
    def is_new(self) -> bool:
        return self.tensor.layout is None

    def outside(self, label: str) -> list[str]:
        return self.labels[: self.labels.index(label)]

    def spans(self, label: str) -> Bool:
        """torch treats an axis of size 1 as it does a missing one."""
        return self.sizes.get(label, 1) != 1


def _labels(term: str, spare: int) -> list[str]:
    before, ellipsis, after = term.partition("...")
    return [*before, *map(str, range(-spare if ellipsis else 0, 0)), *after]


def _labelled(
    equation: str, tensors: Sequence[TensorType]
) -> tuple[list[_Operand], dict[str, Int], list[str]]:
    """The operands, the size of each label, and the labels of the output."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    is_split = re.search(r"- +>|\. +\.", equation)
    if is_split or not all(re.fullmatch(_TERM, term) for term in (*terms, right)):
        raise SpecError(f"{equation!r} is not an einsum equation")
    require(len(terms) == len(tensors), "{op} names {} operands, but is given {}", len(terms), len(tensors))
    operands = [_Operand(term, x) for term, x in zip(terms, tensors, strict=True)]
    sizes: dict[str, Int] = {}
    for operand in operands:
        for label, size in operand.sizes.items():
            (sizes[label],) = broadcast((sizes.get(label, 1),), (size,))
    if not arrow:
        right = "..." + "".join(
            sorted(label for label in sizes if label.isalpha() and left.count(label) == 1)
        )
    output = _labels(right, sum(not label.isalpha() for label in sizes))
    require(len(set(output)) == len(output) and set(output) <= set(sizes), "{op} cannot output {}", right)
    return operands, sizes, output


def einsum_shape(equation: str, shapes: Sequence[Shape]) -> Shape:
    _, sizes, output = _labelled(equation, [TensorType(shape, "float32") for shape in shapes])
    return tuple(sizes[label] for label in output)


def _has_one_operand(*args: object) -> bool:
    return len(list(tensors_in(args))) == 1


@rule(is_view=_has_one_operand)
def einsum(equation: str, /, *inputs: TensorType | Sequence[TensorType]) -> TensorType:
    tensors = spread(inputs)
    operands, sizes, output = _labelled(equation, tensors)
    summed = [label for label in sizes if label not in output]
    shape = tuple(sizes[label] for label in output)
    if len(operands) == 1:
        return TensorType(shape, _sum_dtype(tensors[0].dtype)) if summed else operands[0].arranged(output)
    dtype = _dtype(operands, summed)
    if len(operands) > 2 or not shape:
        # The order of the products, and so the strides, depend on whether opt_einsum is installed.
        return opaque(shape, dtype)
    return TensorType(shape, dtype, _layout(operands[0], operands[1], output, summed, shape))


@rule("einsum", is_view=_has_one_operand)
def einsum_of_sublists(first: TensorType, /, *rest: TensorType | Sequence[int | EllipsisType]) -> TensorType:
    """Each operand is followed by a list of its labels, and the last list may be the output's."""
    require(bool(rest), "{op} needs a list of labels after each operand")
    tensors, terms = [first], []
    for position, item in enumerate(rest):
        is_in_place = isinstance(item, TensorType) == (position % 2 == 1 and position < len(rest) - 1)
        require(is_in_place, "{op} needs a list of labels after each operand")
        if isinstance(item, TensorType):
            tensors.append(item)
        else:
            require(all(i is ... or 0 <= i < len(_LETTERS) for i in item), "{op} needs labels from 0 to 51")
            terms.append("".join("..." if i is ... else _LETTERS[i] for i in item))
    output = [terms.pop()] if len(terms) > len(tensors) else []
    return einsum("->".join([",".join(terms), *output]), *tensors)


def _sum_dtype(dtype: str) -> str:
    return dtype if category(dtype) >= 2 else "int64"


def _is_contracted(operands: Sequence[_Operand], summed: Sequence[str]) -> Bool:
    """Whether torch calls bmm. If no two operands share a summed axis, it multiplies them pointwise."""
    return any_of(both(a.spans(k), b.spans(k)) for a, b in combinations(operands, 2) for k in summed)


def _dtype(operands: Sequence[_Operand], summed: Sequence[str]) -> str:
    dtypes = []
    for x in operands:
        dtype, widened = x.tensor.dtype, _sum_dtype(x.tensor.dtype)
        own = (both(x.spans(k), *(negate(y.spans(k)) for y in operands if y is not x)) for k in summed)
        dtypes.append(widened if widened != dtype and branch(any_of(own)) else dtype)
    is_mixed = len(set(dtypes)) > 1
    if (is_mixed or dtypes[0] == "bool") and branch(_is_contracted(operands, summed)):
        if is_mixed and len(operands) > 2:
            unknown("{op} of more than two operands has a rule only for one dtype")
        kernel_needs(not is_mixed, "{op} needs one dtype, got {} and {}", *dtypes[:2])
        needs_dtype(dtypes[0], NUMBERS)
    return promote_all(dtypes)


def _layout(a: _Operand, b: _Operand, output: list[str], summed: list[str], shape: Shape) -> Layout:
    contracted = _is_contracted([a, b], summed)
    strides = _bmm_strides(a, b, output, shape)
    if contracted is True:
        return Layout(strides)
    others, known, _ = _mul_layout(a, b, output, summed, shape)
    if known is False and all(same(x.sizes.get(k, 1), 1) for x in (a, b) for k in summed):
        aligned = [x.aligned([*output, *summed]) for x in (a, b)]
        steps, known, _ = layout_of(pointwise_result(aligned, (*shape, *[1] * len(summed)), a.tensor.dtype))
        others = steps[: len(shape)]
    chosen = tuple(select(contracted, x, y) for x, y in zip(strides, others, strict=True))
    return Layout(chosen, either(contracted, known))


def _bmm_strides(a: _Operand, b: _Operand, output: list[str], shape: Shape) -> Shape:
    """In memory come the axes of both operands, then those of the left one, then those of the right one.

    torch exchanges the last two groups if the output lists them that way round, and it counts every other
    axis that the left operand does not span among the right one's.
    """

    def is_in(x: _Operand, i: int) -> Bool:
        """Given that the output's axis does not have size 1."""
        return same(x.sizes.get(output[i], 1), shape[i]) or x.spans(output[i])

    lefts = [both(a.spans(k), negate(b.spans(k))) for k in output]
    summed = [k for k in {**a.sizes, **b.sizes} if k not in output]
    is_exchanged = both(
        *(either(negate(lefts[i]), a.spans(output[j])) for i, j in combinations(range(len(output)), 2)),
        *(both(a.spans(k), b.spans(k)) for k in summed),
    )

    def is_outside(i: int, j: int) -> Bool:
        """Whether axis i lies outside the later axis j."""
        shared_i, shared_j = (both(is_in(a, k), is_in(b, k)) for k in (i, j))
        left_first = both(is_in(a, j), negate(is_in(a, i)), negate(is_exchanged))
        return either(shared_i, both(negate(shared_j), negate(left_first)))

    def factor(i: int, j: int) -> Int:
        return select(is_outside(i, j), shape[j], 1) if i < j else select(is_outside(j, i), 1, shape[j])

    axes = range(len(output))
    return tuple(product(factor(i, j) for j in axes if j != i) for i in axes)


def _mul_layout(a: _Operand, b: _Operand, output: list[str], summed: list[str], shape: Shape) -> Layout:
    """Known if the left operand spans the result, or if both have their axes in the output's order."""
    is_usual = both(
        *(negate(x.spans(k)) for x in (a, b) for k in summed),
        *(stride != 0 for x in (a, b) if not x.is_new for stride in x.strides.values()),
    )
    if set(output) <= set(a.labels):
        left = a.arranged(output)
        strides, known, _ = layout_of(pointwise_result([left, opaque(shape, left.dtype)], shape, left.dtype))
        return Layout(strides, both(known, is_usual))
    in_order = (_keeps_order(x, y, output, summed) for x, y in ((a, b), (b, a)))
    return packed(shape, both(is_usual, *in_order))


def _keeps_order(x: _Operand, other: _Operand, output: list[str], summed: list[str]) -> Bool:
    """mul sorts the axes by insertion, comparing their strides in an operand that has both.

    So an axis that only `x` spans can jump over later ones that only `other` does, if an axis of size 1 lies
    inside those and has a larger stride in `x`. Such strides are known only in a new tensor.
    """
    conditions = [is_nested(x.tensor, [x.labels.index(k) for k in output if k in x.labels])]
    for i, label in enumerate(output):
        if label not in x.labels:
            continue
        later = output[i + 1 :]
        can_jump = both(x.spans(label), negate(other.spans(label)), any_of(map(other.spans, later)))
        larger = [k for k in x.outside(label) if k not in output[:i]] if x.is_new else x.labels
        are_passed = other.is_new and all_of(
            both(other.spans(k), k in other.labels and set(summed) <= set(other.outside(k))) for k in later
        )
        conditions.append(either(negate(can_jump), all_of(map(x.spans, larger)), are_passed))
    return all_of(conditions)
