"""Where a spec's inputs can be made, and a limit on their elements, as formulas over its dims."""

from collections.abc import Callable

from shapesmt.errors import Origin, SpecError
from shapesmt.spec.constraints import Constraints
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.terms import (
    Bool,
    Facts,
    Int,
    all_of,
    any_of,
    implies,
    maximum,
    product,
    select,
    term_of,
    total,
)


def can_exist(x: TensorType) -> Bool:
    strides = x.layout.strides if x.layout and x.layout.known is True else ()
    low, high = x.values[:2] if x.values else (None, None)
    has_values = low is None or high is None or implies(x.numel() > 0, low <= high)
    return all_of([*(number >= 0 for number in (*x.shape, *strides)), has_values])


def supported(constraints: Constraints, objection: Callable[[TensorType], str]) -> list[Bool]:
    """Where the inputs have types that meet no objection. Raises SpecError if one never has."""
    conditions = []
    for name in constraints.inputs:
        arms = [(path, objection(x)) for path, x in constraints.inputs[name].arms]
        if arms and all(cause for _, cause in arms):
            raise SpecError(f"the input `{name}` cannot be made: {arms[0][1]}", Origin(constraints.file))
        conditions += [implies(path, False) for path, cause in arms if cause]
    return conditions


def within_budget(constraints: Constraints, max_elements: int) -> list[Bool]:
    """An empty axis counts as 1, or the others could be of any size. Gaps between strides count too."""
    facts = Facts(*(dim.condition for dim in constraints.dims.values()))
    counts: list[Int] = []
    limits: list[Bool] = []
    for name in constraints.inputs:
        by_count: dict[Int, Int] = {}
        arms = constraints.inputs[name].arms
        limits.append(any_of(path for path, _ in arms))
        for path, x in arms:
            shape = tuple(facts.simplify(maximum(size, 1)) for size in x.shape)
            count = product(shape)
            by_count[count] = by_count.get(count, 0) + select(path, count, 0)
            limits += [
                implies(path, can_exist(x)),
                implies(path, _span(constraints, x, shape) <= max_elements),
            ]
        counts += by_count if len(by_count) == 1 else by_count.values()
    # A dim that is in no input, as in a log, is the size of something all the same.
    free = [dim for dim in constraints.dims.values() if not dim.labels and dim.extent.min <= max_elements]
    return [total(counts) <= max_elements, *limits, *(term_of(dim.var) <= max_elements for dim in free)]


def _span(constraints: Constraints, x: TensorType, shape: Shape) -> Int:
    is_known = x.layout is not None and x.layout.known is True
    strides = x.layout.strides if x.layout and is_known else constraints.supply.open_strides.get(x, ())
    return 1 + total(
        (n - 1) * stride for n, stride in zip(shape, strides, strict=False) if stride is not None
    )
