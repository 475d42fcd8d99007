"""torch Dims that cover as many of the passing sizes as `a*dim + b` can."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shapesmt.analysis import patterns
from shapesmt.analysis.describe import Describer
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Progression
from shapesmt.terms import (
    Bool,
    Formula,
    Int,
    Var,
    all_of,
    both,
    conjuncts,
    negate,
    show,
    term_of,
    variables_of,
)


@dataclass
class BetterDims:
    code: list[str] = field(default_factory=list)
    # The sizes that the code allows, and that pass `check`.
    allows: Bool = True
    # A relation that Dims cannot express, which is left to the caller.
    check: str | None = None


def dynamic_hints(spans: Mapping[Var, Progression]) -> list[str]:
    """Ranges that torch checks at run time, instead of having to prove the guards."""
    return [
        f"{v.name} = {low if low == high else f'Dim.DYNAMIC({limits_code(low, high)})'}"
        for v, (low, high, _) in spans.items()
    ]


def limits_code(low: int, high: int | None) -> str:
    return f"min={low}" if high is None else f"min={low}, max={high}"


def better_dims(declared: Region, works: Bool, spans: Mapping[Var, Progression]) -> BetterDims:
    passing = declared.where(works)
    derived: dict[Var, Int] = {}
    for v in spans:
        roots = [
            root
            for root in spans
            if root is not v and root not in derived and root in variables_of(*passing.around(v))
        ]
        if not any(v in variables_of(form) for form in derived.values()):
            # The later dim is derived from the earlier one, if either way will do.
            forms = (
                affine_form(passing, v, root, spans)
                for root in roots
                if list(spans).index(root) < list(spans).index(v) or spans[root].step < spans[v].step
            )
            if (form := next((form for form in forms if form is not None), None)) is not None:
                derived[v] = form
    result, taken = BetterDims(), {v.name for v in spans}
    for v, span in spans.items():
        if v not in derived:
            span = _widest_run(declared, works, v, span)
            result.code.append(f"{v.name} = {dim_code(v.name, span, taken)}")
            result.allows = both(result.allows, span.holds(term_of(v)))
    for v, form in derived.items():
        result.code.append(f"{v.name} = {show(form)}")
        result.allows = both(result.allows, term_of(v) == form)
    inside = declared.where(result.allows)
    if inside.where(works).is_empty():
        return BetterDims()
    if not inside.implies(works):
        describer = Describer(inside)
        result.check = describer.text(describer.shorten(works, {}))
        result.allows = both(result.allows, works)
    return result


def affine_form(passing: Region, v: Var, root: Var, spans: Mapping[Var, Progression]) -> Int | None:
    """`a*root + b`, if the dim equals that at every passing size."""
    own, other = spans[v], spans[root]
    if own.min == own.max or other.min == other.max or own.step % other.step:
        return None
    form = own.step // other.step * (term_of(root) - other.min) + own.min
    return form if passing.implies(term_of(v) == form) else None


def _widest_run(declared: Region, works: Bool, v: Var, span: Progression) -> Progression:
    """The longest progression within the span that the conditions on this dim alone allow."""
    size = term_of(v)
    own = [*conjuncts(works), *declared.around(v)]
    alone = all_of(f for f in own if isinstance(f, Formula) and f.variables == {v})
    anywhere = Region(declared.solver, [])
    if not isinstance(alone, Formula) or anywhere.find(span.holds(size), negate(alone)) is None:
        return span
    seen = patterns.sample(alone, v, anywhere, span.min, span.max)
    members, best = set(seen.passing), (1, 0, span.min)
    for step in sorted({span.step * m for m in seen.moduli} | {m for m in seen.moduli if m % span.step == 0}):
        lengths: dict[int, int] = {}
        for value in reversed(seen.passing):
            lengths[value] = lengths.get(value + step, 0) + 1 if value + step in members else 1
            best = max(best, (lengths[value], -step, value), key=lambda run: (run[0], run[1], -run[2]))
    step, start = max(-best[1], 1), best[2]
    run = Progression(start, span.max, step)
    end = anywhere.least(size, run.holds(size), negate(alone))
    last = (
        end - step if end is not None else None if span.max is None else span.max - (span.max - start) % step
    )
    return Progression(start, last, step)


def dim_code(name: str, span: Progression, taken: set[str]) -> str:
    if span.min == span.max:
        return str(span.min)
    if span.step == 1:
        return f"Dim({name!r}, {limits_code(span.min, span.max)})"
    root = f"{name}{'_' * name[-1].isdigit()}{span.step}"
    while root in taken:
        root += "_"
    taken.add(root)
    # torch takes a root to be at least 1, so a small first size becomes a negative offset.
    low = max(span.min // span.step, 1)
    offset = span.min - low * span.step
    limits = limits_code(low, None if span.max is None else (span.max - offset) // span.step)
    return f"{span.step} * Dim({root!r}, {limits})" + (
        f" {'+' if offset > 0 else '-'} {abs(offset)}" if offset else ""
    )
