"""Facts in words, each with its node and its place."""

from collections.abc import Sequence
from typing import NamedTuple

from shapesmt.errors import Origin
from shapesmt.frontends.onnx.deduction.sites import Cause, Problem, Site
from shapesmt.frontends.onnx.deduction.solver import Fact
from shapesmt.frontends.onnx.deduction.subjects import Subject
from shapesmt.frontends.onnx.deduction.typesets import ANY, Tie, text_of
from shapesmt.frontends.onnx.places import label_of

_MOST_NAMES = 6
_STATEMENTS = {
    "initializer": "the initializer {} is {}",
    "declared": "{} is declared as {}",
    "given": "{} is given as {}",
}
_TIES = {
    Tie.TYPE: "one type",
    Tie.CONTENT: "one type, apart from being optional",
    Tie.DTYPE: "one dtype",
    Tie.WIDTH: "dtypes of one width",
}


class Reason(NamedTuple):
    # After the calls and branches that lead to it. None for an initializer, or a declared or given type.
    node: str | None
    op: str | None
    origin: Origin
    message: str


def listed(words: Sequence[str]) -> str:
    if len(words) > _MOST_NAMES:
        words = [*words[: _MOST_NAMES - 1], f"{len(words) - _MOST_NAMES + 1} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]


class Wording:
    def __init__(self, subject: Subject, problem: Problem) -> None:
        self._subject, self._problem = subject, problem

    def reason(self, cause: Cause, message: str) -> Reason:
        if not isinstance(cause, Site):
            return Reason(None, None, Origin(self._subject.places.file), message)
        node, function = cause.node, cause.scope.function
        origin = self._subject.places.origin(node)
        if function in self._subject.definitions:
            origin = self._subject.definitions[function]._replace(source=origin.source)
        return Reason(cause.scope.path + label_of(node), node.op_type, origin, message)

    def of_limit(self, fact: Fact[Cause]) -> Reason:
        return self.reason(fact.cause, self._limit(fact))

    def of_facts(self, facts: Sequence[Fact[Cause]]) -> Reason:
        """They have one cause, and each is a limit or a tie."""
        parts = [self._tie(fact) if fact.types == ANY else self._limit(fact) for fact in facts]
        return self.reason(facts[0].cause, "; ".join(parts))

    def _limit(self, fact: Fact[Cause]) -> str:
        names, types = self._names(fact), text_of(fact.types)
        if not isinstance(fact.cause, Site):
            return _STATEMENTS[fact.cause.kind].format(names, types)
        verb = (
            "makes {} {}"
            if fact.variables[0] in fact.cause.outputs and fact.types.bit_count() == 1
            else "limits {} to {}"
        )
        return f"{fact.cause.node.op_type} {verb.format(names, types)}"

    def _tie(self, fact: Fact[Cause]) -> str:
        assert isinstance(fact.cause, Site)
        return f"{fact.cause.node.op_type} needs {self._names(fact)} to have {_TIES[fact.tie]}"

    def _names(self, fact: Fact[Cause]) -> str:
        """A node's values are named as it names them, which in a function is not as its caller does."""
        own: dict[int | None, str | None] = {}
        path = ""
        if isinstance(site := fact.cause, Site):
            values, path = [*site.node.inputs, *site.node.outputs], site.scope.path
            own = {
                x: v.name for x, v in zip(site.inputs + site.outputs, values, strict=True) if v is not None
            }
        names = [own.get(x) or "".join(self._problem.names[x]).removeprefix(path) for x in fact.variables]
        return listed([f"`{name}`" for name in dict.fromkeys(names)])
