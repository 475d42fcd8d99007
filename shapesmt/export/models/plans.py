"""One way to export a model, and its code."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from shapesmt.analysis.result import Progression
from shapesmt.export.dims import dim_code, limits_code
from shapesmt.export.models.space import Point, Spans, inside
from shapesmt.terms import Bool, Int, Var, all_of, evaluate, show, substitute, term_of, variable, variables_of

if TYPE_CHECKING:
    from shapesmt.frontends.pytorch.call import ExportCall

DEFERRED = "prefer_deferred_runtime_asserts_over_guards"
_BOUND_NAMES = ("Dim", "options", "dynamic_shapes")
_LOOP_SETUP = [
    "# Until rnn_loops.close(), torch traces RNNs as loops of any length. Such a program cannot be trained.",
    "import contextlib",
    "from torch.export import _patches",
    "rnn_loops = contextlib.ExitStack()",
]


@dataclass
class Plan:
    spans: Spans
    # None is the user's own example.
    example: Point | None
    # "DYNAMIC" or "AUTO", for each dim that is not a named Dim.
    hints: dict[Var, str] = field(default_factory=dict)
    derived: dict[Var, Int] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    # The kinds of RNN, "lstm" or "gru", to trace as a while_loop, which keeps their length open.
    loops: tuple[str, ...] = ()

    @property
    def ranges(self) -> Bool:
        """What the code states. A hint has no step."""
        spans = {v: span._replace(step=1) if v in self.hints else span for v, span in self.spans.items()}
        return all_of([inside(spans), *(term_of(v) == form for v, form in self.derived.items())])

    def code(self, call: ExportCall) -> str:
        from shapesmt.frontends.pytorch.outline import outline

        taken = {v.name for v in self.spans}
        renamed = {v: term_of(variable(f"{v.name}_dim")) for v in self.spans if v.name in _BOUND_NAMES}
        used: set[Var] = set()

        def name(size: Int) -> str:
            used.update(variables_of(size))
            return show(substitute(size, renamed))

        def axis(size: Int) -> str:
            (v,) = variables_of(size)
            span = self.spans[v]
            if v not in self.hints or span.min == span.max or size is term_of(v):
                return name(size)
            ends = (None if end is None else evaluate(size, {v: end}) for end in (span.min, span.max))
            return self._hint(v, *ends)

        leaves = iter(call.named_leaves)

        def leaf(value: Any) -> str:
            given = next(leaves)
            axes = {i: axis(given.sizes[i]) for i in sorted(given.marks)} if given else {}
            if not axes or isinstance(value, int):
                return axes.get(0, "None")
            return "{" + ", ".join(f"{i}: {code}" for i, code in axes.items()) + "}"

        shapes = outline(call.named_inputs, leaf)
        lines = [
            f"{name(term_of(v))} = {self._declaration(v, span, call, taken)}"
            for v, span in self.spans.items()
            if v in used and v not in self.derived
        ]
        lines += [f"{name(term_of(v))} = {name(form)}" for v, form in self.derived.items()]
        lines += ["from collections import OrderedDict"] * ("OrderedDict({" in shapes)
        lines.append(f"dynamic_shapes = {shapes}")
        lines += [f"options = {self.options!r}"] * bool(self.options)
        lines += _LOOP_SETUP * bool(self.loops)
        lines += [
            f"rnn_loops.enter_context(_patches.register_{kind}_while_loop_decomposition())"
            for kind in self.loops
        ]
        return "\n".join(lines)

    def _hint(self, v: Var, low: int | None, high: int | None) -> str:
        is_free = low in (0, 1) and high is None
        return f"Dim.{self.hints[v]}" + ("" if is_free else f"({limits_code(low or 0, high)})")

    def _declaration(self, v: Var, span: Progression, call: ExportCall, taken: set[str]) -> str:
        if span.min == span.max:
            is_integer = any(
                type(given.example) is int and given.sizes[0] is term_of(v) for given in call.inputs
            )
            return "None" if is_integer else str(span.min)
        if v in self.hints:
            return self._hint(v, span.min, span.max)
        is_root = any(v in variables_of(form) for form in self.derived.values())
        if call.dims[v.name].admits_zero and (span.min, span.step) == (1, 1) and not is_root:
            # torch's default, which the user did not write either.
            return dim_code(v.name, span._replace(min=0), taken).replace(", min=0", "")
        return dim_code(v.name, span, taken)


def declared_plan(call: ExportCall) -> Plan:
    """The user's own Dims."""
    spans = {dim.var: Progression(dim.extent.min, dim.extent.max, 1) for dim in call.dims.values()}
    hints = {
        v: kind.name
        for given in call.inputs
        for i, mark in given.marks.items()
        if (kind := getattr(mark, "type", None))
        for v in variables_of(given.sizes[i])
    }
    return Plan(spans, None, hints)
