"""A limit on the elements of a spec's inputs, as formulas over its dims."""

from shapesmt.spec.constraints import Constraints
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.terms import Bool, Facts, Int, implies, maximum, product, select, term_of, total


def within_budget(constraints: Constraints, max_elements: int) -> list[Bool]:
    """An empty axis counts as 1, or the others could be of any size. Gaps between strides count too."""
    facts = Facts(*(dim.condition for dim in constraints.dims.values()))
    counts: list[Int] = []
    limits: list[Bool] = []
    for name in dict.fromkeys(constraints.inputs):
        by_count: dict[Int, Int] = {}
        arms = constraints.inputs[name].arms
        sized = [(path, x, tuple(facts.simplify(maximum(n, 1)) for n in x.shape)) for path, x in arms]
        for path, x, shape in sized:
            count = product(shape)
            by_count[count] = by_count.get(count, 0) + select(path, count, 0)
            limits.append(implies(path, _span(x, shape) <= max_elements))
        counts += by_count if len(by_count) == 1 else by_count.values()
    # A dim that is in no input, as in a log, is the size of something all the same.
    free = [dim for dim in constraints.dims.values() if not dim.labels and dim.extent.min <= max_elements]
    return [total(counts) <= max_elements, *limits, *(term_of(dim.var) <= max_elements for dim in free)]


def _span(x: TensorType, shape: Shape) -> Int:
    if x.layout is None or x.layout.known is not True:
        return 0
    return 1 + total((size - 1) * stride for size, stride in zip(shape, x.layout.strides, strict=True))
