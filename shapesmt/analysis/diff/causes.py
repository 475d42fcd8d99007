"""Why the new version does not take a size."""

from collections.abc import Iterator
from dataclasses import replace

from shapesmt.analysis.diff.matching import Matching
from shapesmt.analysis.failures import Failures
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Finding, Remark, Result, Sizes, size_order
from shapesmt.errors import Origin
from shapesmt.smt import Solver
from shapesmt.spec.choices import label_text
from shapesmt.spec.constraints import Constraints
from shapesmt.spec.display import placement_text
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Bool, Evaluator, Facts, Int, Var, show, substitute, term_of

_MAX_TYPES = 3


def cause_of_loss(
    old: Constraints, new: Constraints, matching: Matching, sizes: Sizes, solver: Solver
) -> Finding:
    point = {dim.var: int(sizes[name]) for name, dim in old.dims.items()}
    # From here on, the free dims have their own names again.
    known: dict[Var, Int] = {**point, **{unknown: term_of(v) for v, unknown in matching.unknowns.items()}}
    values = {v: substitute(value, known) for v, value in matching.values.items()}
    fits = {name: substitute(condition, known) for name, condition in matching.fits.items()}
    for message, origin in _rejections(old, new, matching, Evaluator(point), values, fits):
        return Finding(origin or Origin(new.file), message, sizes, [], [])
    same_size = [term_of(v) == value for v, value in values.items()]
    declared, result = Region(solver, [*new.declared(), *same_size, *fits.values()]), Result()
    if not declared.is_empty():
        Failures(new, declared, Facts()).search(result)
    if not result.findings:
        return Finding(Origin(new.file), "no size that works takes the same inputs", sizes, [], [])
    return replace(min(result.findings, key=lambda f: size_order(f.counterexample)), counterexample=sizes)


def _rejections(
    old: Constraints,
    new: Constraints,
    matching: Matching,
    at_old: Evaluator,
    values: dict[Var, Int],
    fits: dict[str, Bool],
) -> Iterator[Remark]:
    for name, counterpart in matching.inputs.items():
        if fits[name] is False:
            given = next(x for path, x in old.inputs[name].arms if at_old(path))
            types = list(dict.fromkeys(_type_text(x) for _, x in new.inputs[counterpart].arms))
            wanted = " or ".join(types[:_MAX_TYPES]) + " and others" * (len(types) > _MAX_TYPES)
            actual = _type_text(replace(given, shape=tuple(map(at_old, given.shape))))
            yield Remark(f"the input `{counterpart}` is declared as {wanted}, which {actual} does not fit")
    for name, dim in new.dims.items():
        if dim.extent.holds(value := values[dim.var]) is False:
            if dim.labels:
                yield Remark(f"`{name}` can only be {' or '.join(map(label_text, dim.labels))}", dim.origin)
            else:
                yield Remark(f"`{name}` is declared in {dim.extent}, and would be {show(value)}", dim.origin)
    for assumption in new.assumptions:
        if substitute(assumption.condition, values) is False:
            yield Remark("this assumption rules the size out", assumption.origin)


def _type_text(x: TensorType) -> str:
    return f"{x.dtype}[{', '.join(map(show, x.shape))}]{placement_text(x)}"
