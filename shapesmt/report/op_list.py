"""The op rules, listed for a person."""

import inspect
import sys
import textwrap

from shapesmt.errors import SpecError, did_you_mean
from shapesmt.rules.registry import METHOD, RULES, Rule, is_op, op_names
from shapesmt.rules.signatures import wanted

_ATEN = "ATen's names"


def _title(rule: Rule) -> str:
    return (
        "Declared in Python"
        if rule.is_users
        else str(sys.modules[rule.function.__module__].__doc__).split("\n")[0].rstrip(".")
    )


def families() -> dict[str, list[str]]:
    """Each family's title and its ops. A method is written `.name`; operators are left out."""
    found: dict[str, list[str]] = {}
    for name, rules in RULES.items():
        if "__" not in name and name != METHOD + "indexing":
            title = _ATEN if name.startswith(("aten.", "prim.")) else _title(rules[0])
            found.setdefault(title, []).append(name.replace(METHOD, "."))
    titles = sorted(found, key=lambda title: (title == _ATEN, title))
    return {title: sorted(found[title], key=lambda name: name.lstrip(".")) for title in titles}


def as_text(width: int) -> str:
    wrapper = textwrap.TextWrapper(width, "  ", "  ", break_long_words=False)
    return "\n".join(f"{title}\n{wrapper.fill(' '.join(names))}" for title, names in families().items())


def as_markdown() -> str:
    rows = (f"| {title} | {' '.join(f'`{name}`' for name in names)} |" for title, names in families().items())
    return "\n".join(["| Family | Ops |", "|---|---|", *rows])


def forms_of(name: str) -> dict[str, list[Rule]]:
    """The rules of one op, as a function and as a method. Empty if torch has the op, but it has no rule."""
    for prefix in ("torch.", "ops.", "nn.", "functional.", "F.", METHOD, "."):
        name = name.removeprefix(prefix)
    if not is_op(name, method=True):
        raise SpecError(f"there is no op `{name}`{did_you_mean(name, op_names())}")
    keys = {name: name, f"x.{name}": METHOD + name}
    return {shown: list(RULES[key]) for shown, key in keys.items() if key in RULES}


def signature_text(shown: str, rule: Rule) -> str:
    parameters = [p.replace(annotation=p.empty) for p in rule.signature.parameters.values()]
    extra = [("device", None), ("requires_grad", False)] if rule.is_factory else []
    parameters += [
        inspect.Parameter(k, inspect.Parameter.KEYWORD_ONLY, default=v)
        for k, v in extra
        if k not in rule.signature.parameters
    ]
    return shown + str(inspect.Signature(parameters[shown.startswith("x.") :], __validate_parameters__=False))


def details(forms: dict[str, list[Rule]]) -> str:
    lines: list[str] = []
    for shown, rules in forms.items():
        for rule in rules:
            lines.append(signature_text(shown, rule))
            lines += [
                f"  {name}: {wanted(rule.hints[name])}"
                for name in list(rule.signature.parameters)[shown.startswith("x.") :]
                if name in rule.hints
            ]
    return "\n".join(lines)
