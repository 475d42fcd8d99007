"""torch's suggested fix, as the set of sizes that it allows."""

import re
from collections.abc import Mapping

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.logs import guards
from shapesmt.frontends.logs.records import Block, SuggestedFix
from shapesmt.terms import Bool, Int, Term, all_of, both, term_of, variable, within

_DIM = re.compile(r"Dim\(['\"]\w+['\"](?:, min=(\d{1,30}))?(?:, max=(?:(\d{1,30})|oo|int_oo))?\)(?: +#.*)?")
_OLD_AXIS = re.compile(r"dynamic_dim\((\w+), (\d+)\)")


def read_fix(block: Block, names: Mapping[str, Int]) -> SuggestedFix:
    """`names` holds the dims that the log gives a range or a guard for."""
    if block.fix_is_cut_off:
        return SuggestedFix(block.fix, None, "the log ends in the middle of it")
    try:
        if any("dynamic_dim(" in line for line in block.fix):
            return SuggestedFix(block.fix, _old_style(block.fix, block.origin, names), None)
        # Before torch 2.4, None stood for the constant that an item gave.
        constants = {
            f"{m.subject} = None": f"{m.subject} = {m.constant}" for m in block.mentions if m.constant
        }
        lines = [constants.get(line, line) for line in block.fix]
        return _assignments(lines, block.origin, names)._replace(lines=block.fix)
    except SpecError as error:
        return SuggestedFix(block.fix, None, f"it cannot be read: {error.cause.partition(';')[0]}")


def _old_style(lines: list[str], origin: Origin, names: Mapping[str, Int]) -> Bool:
    texts = [_OLD_AXIS.sub(r"\1_\2", line) for line in lines]
    known = [
        text
        for text in texts
        if not text.isidentifier() and set(re.findall(r"[^\W\d]\w*", text)) <= set(names)
    ]
    return all_of(guards.condition_of(text, origin, names) for text in known)


def _assignments(lines: list[str], origin: Origin, names: Mapping[str, Int]) -> SuggestedFix:
    scope, parts, flaw = dict(names), list[Bool](), None
    # A new root, such as `_h`, by its range, until a line defines a dim in terms of it.
    roots: dict[Term, tuple[int, int | None]] = {}
    # From then on, the root is known by that dim.
    solved: dict[Term, Int] = {}
    for name, _, value in (line.partition(" = ") for line in lines):
        if dim := _DIM.fullmatch(value):
            limits = int(dim[1] or 0), int(dim[2]) if dim[2] else None
            if name in names:
                parts.append(within(names[name], *limits))
            else:
                scope[name] = root = term_of(variable(name, "helper"))
                roots[root] = limits
            continue
        if name not in names:
            continue  # the log has no guard on it
        size = guards.size_of(re.sub(r"^None +# *", "", value), origin, scope)
        if isinstance(size, int):
            parts.append(names[name] == size)
            continue
        (first, *others), step = size.items[0]
        if others or len(size.items) > 1 or step < 0 or first.op != "var":
            flaw = f"`{name} = {value}` is not a legal Dim: torch allows only a*dim + b, with a > 0"
        if term_of(first) in roots and flaw is None:
            quotient = solved.setdefault(term_of(first), (names[name] - size.constant) // step)
            parts.append(
                both(names[name] == step * quotient + size.constant, within(quotient, *roots[term_of(first)]))
            )
        elif any(v.role == "helper" for v in size.variables):
            raise SpecError(f"`{name} = {value}` is not linear")
        else:
            parts.append(names[name] == size)
    return SuggestedFix(lines, all_of(parts), flaw)
