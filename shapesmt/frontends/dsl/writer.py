"""Constraints as spec text. Each op appears as the assertions that its rule made."""

from collections.abc import Iterator

from shapesmt.errors import Origin
from shapesmt.spec.choices import kind_of, label_text
from shapesmt.spec.constraints import Cases, Constraints, Gap, Message, Requirement
from shapesmt.spec.devices import CPU
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Atom, Facts, Formula, Node, Term, Var, show, walk

# A larger part gets a name of its own, which keeps the text linear in the number of nodes.
_INLINE_WEIGHT = 60


def to_text(constraints: Constraints) -> str:
    return "".join(f"{line}\n" for line in _Writer(constraints).lines()) or "assert True\n"


def _placement(x: TensorType) -> list[str]:
    return [repr(x.device), str(x.requires_grad)] * (x.device != CPU or x.requires_grad)


class _Writer:
    def __init__(self, constraints: Constraints) -> None:
        self._constraints = constraints
        self._taken = {*constraints.dims, *constraints.tensors}
        self._names: dict[Node, str] = {}
        self._weights: dict[Node, int] = {}
        self._definitions: list[str] = []
        self._ranges = Facts(*(dim.condition for dim in constraints.dims.values()))

    def _fresh(self, stem: str) -> str:
        while stem in self._taken:
            stem += "_"
        self._taken.add(stem)
        return stem

    def _may_be_zero(self, divisor: Term) -> bool:
        return not self._ranges.proves(divisor != 0)

    def _show(self, value: object) -> str:
        for node in walk([value], self._weights):
            weight = 1 + sum(self._weights[arg] for arg in node.args if isinstance(arg, Node))
            if weight > _INLINE_WEIGHT and isinstance(node, Atom | Formula) and node is not value:
                text = show(node, names=self._names, may_be_zero=self._may_be_zero)
                self._names[node], weight = self._fresh(f"part_{len(self._names) + 1}"), 1
                self._definitions.append(f"{self._names[node]} = {text}")
            self._weights[node] = weight
        return show(value, names=self._names, may_be_zero=self._may_be_zero)

    def _statement(self, text: str, origin: Origin | None = None) -> Iterator[str]:
        yield from self._definitions
        self._definitions = []
        place = "".join(c if c.isprintable() else " " for c in str(origin))
        yield f"{text}  # {place}" if origin else text

    def _message(self, message: Message) -> str:
        parts = [
            "{" + self._show(part) + "}"
            if isinstance(part, Term)
            else str(part).replace("{", "{{").replace("}", "}}")
            for part in message
        ]
        return "f" + repr("".join(parts))

    def _declared(self, name: str, x: TensorType) -> str:
        stated = [f"device={x.device!r}"] * (x.device != CPU) + ["requires_grad=True"] * x.requires_grad
        if x.layout:
            stated.append(
                f"strides=[{', '.join(map(self._show, x.layout.strides))}]"
                if x.layout.known is True
                else "strides=?"
            )
        properties = ("{" + ", ".join(stated) + "}") * bool(stated)
        return f"tensor {name}: {x.dtype}[{', '.join(map(self._show, x.shape))}]{properties}"

    def _computed(self, name: str, value: Cases[TensorType]) -> Iterator[str]:
        for i, (path, x) in enumerate(value.arms):
            line = f"{name} = computed({', '.join([x.dtype, *map(self._show, x.shape), *_placement(x)])})"
            yield from self._statement(f"if {self._show(path)}:\n    {line}" if i else line)

    def _is_plain(self, value: Cases[TensorType]) -> bool:
        """Whether a `tensor` statement says all of it, and adds no requirement."""
        (path, x), *others = value.arms
        plain = all(isinstance(size, int) or (not size.nonlinear and (size >= 0) is True) for size in x.shape)
        return path is True and not others and plain and x.values is None

    def lines(self) -> Iterator[str]:
        spec = self._constraints
        for dim in spec.dims.values():
            labels = "{" + ", ".join(map(label_text, dim.labels)) + "}"
            text = (
                f"{kind_of(dim.labels)} {dim.name} in {labels}"
                if dim.labels
                else f"dim {dim.name} in {dim.extent}"
            )
            yield from self._statement(text, dim.origin)
        for outcome in spec.outcomes:
            bounds = f"{self._show(outcome.lower)}, {self._show(outcome.upper)}" + ", True" * outcome.is_loose
            name = self._name_outcome(outcome.var)
            yield from self._statement(f"{name} = between({bounds})", outcome.origin)
        for assumption in spec.assumptions:
            yield from self._statement(f"assume {self._show(assumption.condition)}", assumption.origin)
        tensors = {name: value for name, value in spec.tensors.items() if value.arms}
        for name, value in spec.inputs.items():
            if value.arms and self._is_plain(value):
                yield from self._statement(self._declared(name, value.arms[0][1]))
                if tensors.get(name) is value:
                    del tensors[name]
        # A gap stands just before the first requirement that it casts doubt on.
        last = len(spec.requirements)
        steps: list[tuple[int, Requirement | Gap]] = [
            *((last if gap.trusted is None else gap.trusted, gap) for gap in spec.gaps),
            *enumerate(spec.requirements),
        ]
        for _, step in sorted(steps, key=lambda entry: entry[0]):
            yield from self._statement(self._step(step), step.origin)
        for hazard in spec.hazards:
            note = f"note_if({self._show(hazard.condition)}, {self._message(hazard.message)})"
            yield from self._statement(note, hazard.origin)
        for name, value in tensors.items():
            yield from self._computed(name, value)

    def _step(self, step: Requirement | Gap) -> str:
        if isinstance(step, Gap):
            return f"unknown_if({self._show(step.condition)}, {step.reason!r}, {step.trusted is not None})"
        return f"assert {self._show(step.condition)}, {self._message(step.message)}"

    def _name_outcome(self, var: Var) -> str:
        self._names[var] = self._fresh(var.name)
        return self._names[var]
