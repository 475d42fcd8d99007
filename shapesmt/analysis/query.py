"""The whole question as one SMT-LIB 2 script, for any solver."""

from shapesmt.smt import Script
from shapesmt.spec.constraints import Constraints
from shapesmt.terms import MAX_SIZE, Formula, negate, term_of


def smtlib_query(constraints: Constraints) -> str:
    script = Script()
    script.comment(f"{constraints.file}: is there a declared size that fails?")
    script.comment("unsat: no size fails, or none is declared. sat: the model holds such a size.")
    conditions = [*constraints.declared(), *(r.condition for r in constraints.requirements)]
    if any(isinstance(condition, Formula) and condition.inexact for condition in conditions):
        script.comment("Floats and powers are over-approximated, so a model may not be a real failure.")
    script.command("(set-logic ALL)")
    for dim in constraints.dims.values():
        script.comment(f"{dim.origin}: {dim.text}")
        if dim.labels:
            script.comment(f"{dim.name} is a position in {list(dim.labels)}")
        script.add([dim.condition, *[term_of(dim.var) <= MAX_SIZE] * (dim.extent.max is None)])
    for outcome in constraints.outcomes:
        script.comment(f"{outcome.origin}: a size that {outcome.op} decides")
        script.add([outcome.condition])
    for assumption in constraints.assumptions:
        script.comment(f"{assumption.origin}: {assumption.text}")
        script.add([assumption.condition])
    claims = [(r.origin, r.text, r.condition) for r in constraints.requirements]
    claims += [
        (g.origin, f"not known, so counted as failing: {g.reason}", negate(g.condition))
        for g in constraints.gaps
    ]
    for number, (origin, text, condition) in enumerate(claims, 1):
        script.comment(f"{origin}: {text}")
        script.command(f"(define-fun requirement.{number} () Bool {script.lower(condition)})")
    names = "".join(f" requirement.{number}" for number in range(1, len(claims) + 1))
    script.command(f"(assert (not (and true{names or ' true'})))")
    script.command("(check-sat)")
    return str(script)
