"""Where a spec's inputs can be made, and a limit on their elements, as formulas over its dims."""

from collections.abc import Callable, Sequence

from shapesmt.errors import Origin, SpecError
from shapesmt.spec.constraints import Constraints
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.terms import (
    Bool,
    Facts,
    Int,
    all_of,
    any_of,
    both,
    conjuncts,
    implies,
    maximum,
    negate,
    product,
    select,
    term_of,
    total,
    variables_of,
)


def can_exist(x: TensorType) -> Bool:
    strides = x.layout.strides if x.layout and x.layout.known is True else ()
    low, high = x.values[:2] if x.values else (None, None)
    has_values = low is None or high is None or implies(x.numel() > 0, low <= high)
    return all_of([*(number >= 0 for number in (*x.shape, *strides)), has_values])


def _split(path: Bool) -> tuple[Bool, Bool]:
    """What the path says of the choices of dtype, device or flag alone; and the rest."""
    parts = {part: all(v.labels for v in variables_of(part)) for part in conjuncts(path)}
    return all_of(p for p in parts if parts[p]), all_of(p for p in parts if not parts[p])


def _factored(arms: Sequence[tuple[Bool, TensorType]]) -> Sequence[tuple[Bool, Bool, TensorType]]:
    """Each arm with conditions for its choices and for its sizes, which are apart if they are independent.

    Twelve dtypes and seven ranks then make formulas of nineteen parts, and not of eighty-four.
    """
    split = [(*_split(path), x) for path, x in arms]
    kinds = {(choices, x.dtype, x.device) for choices, _, x in split}
    shapes = {(sizes, x.shape, x.layout) for _, sizes, x in split}
    counts = len({kind[0] for kind in kinds}), len({shape[0] for shape in shapes})
    is_grid = counts == (len(kinds), len(shapes)) and len(kinds) * len(shapes) == len(arms)
    return split if is_grid else [(path, path, x) for path, x in arms]


def supported(constraints: Constraints, objection: Callable[[TensorType], str]) -> list[Bool]:
    """Where the inputs have types that meet no objection. Raises SpecError if one never has."""
    conditions = []
    for name, value in constraints.inputs.items():
        causes = {choices: objection(x) for choices, _, x in _factored(value.arms)}
        if causes and all(causes.values()):
            cause = next(iter(causes.values()))
            raise SpecError(f"the input `{name}` cannot be made: {cause}", Origin(constraints.file))
        conditions += [negate(choices) for choices, cause in causes.items() if cause]
    return conditions


def within_budget(constraints: Constraints, max_elements: int) -> list[Bool]:
    """An empty axis counts as 1, or the others could be of any size. Gaps between strides count too."""
    facts = Facts(*(dim.condition for dim in constraints.dims.values()))
    counts: list[Int] = []
    limits: list[Bool] = []
    for value in constraints.inputs.values():
        arms, paths = _factored(value.arms), dict[Int, list[Bool]]()
        limits += [any_of(choices for choices, _, _ in arms), any_of(path for _, path, _ in arms)]
        for _, path, x in arms:
            shape = tuple(facts.simplify(maximum(size, 1)) for size in x.shape)
            paths.setdefault(product(shape), []).append(path)
            limits.append(implies(path, both(can_exist(x), _span(constraints, x, shape) <= max_elements)))
        counts += paths if len(paths) == 1 else (select(any_of(on), count, 0) for count, on in paths.items())
    # A dim that is in no input, as in a log, is the size of something all the same.
    free = [dim for dim in constraints.dims.values() if not dim.labels and dim.extent.min <= max_elements]
    return [total(counts) <= max_elements, *limits, *(term_of(dim.var) <= max_elements for dim in free)]


def _span(constraints: Constraints, x: TensorType, shape: Shape) -> Int:
    is_known = x.layout is not None and x.layout.known is True
    strides = x.layout.strides if x.layout and is_known else constraints.supply.open_strides.get(x, ())
    return 1 + total(
        (n - 1) * stride for n, stride in zip(shape, strides, strict=False) if stride is not None
    )
