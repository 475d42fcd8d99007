"""What the declarations alone say: merged ranges, and which axes are equal."""

from shapesmt.analysis.conflict import ConflictSearch, declarations
from shapesmt.analysis.region import Region
from shapesmt.errors import SpecError
from shapesmt.smt import Solver
from shapesmt.spec.constraints import Constraints
from shapesmt.terms import Evaluator, Term, variables_of


def _declared(constraints: Constraints, solver: Solver) -> Region:
    region = Region(solver, constraints.declared())
    if region.is_empty():
        search = ConflictSearch(solver, [outcome.condition for outcome in constraints.outcomes])
        sources = "".join(
            f"\n  {entry.origin}: {entry.text}" for entry in search.minimal(declarations(constraints))
        )
        raise SpecError(f"no size is declared, because these conflict:{sources}")
    return region


def merged_ranges(constraints: Constraints, solver: Solver) -> dict[str, tuple[int, int | None]]:
    region = _declared(constraints, solver)
    return {
        name: region.progression(dim.var, unbounded=dim.extent.max is None)[:2]
        for name, dim in constraints.dims.items()
        if not dim.labels
    }


def equal_axes(constraints: Constraints, solver: Solver) -> list[list[tuple[str, int]]]:
    region = _declared(constraints, solver)
    inputs = [(name, x) for name, value in constraints.inputs.items() for _, x in value.arms[:1]]
    axes = {(name, i): size for name, x in inputs for i, size in enumerate(x.shape) if isinstance(size, Term)}
    value = Evaluator(dict.fromkeys(variables_of(*axes.values()), 0) | (solver.find(region.formulas) or {}))
    classes: list[list[tuple[str, int]]] = []
    for axis, size in axes.items():
        alike = (group for group in classes if value(axes[group[0]]) == value(size))
        group = next((group for group in alike if region.implies(axes[group[0]] == size)), None)
        if group is None:
            classes.append([axis])
        else:
            group.append(axis)
    return [group for group in classes if len(group) > 1]
