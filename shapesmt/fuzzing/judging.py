"""Whether a run is as it was predicted."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from shapesmt.analysis.outcomes import mentions_outcome
from shapesmt.analysis.result import Sizes
from shapesmt.errors import LimitError
from shapesmt.fuzzing.records import Kind, Mismatch, Run, Seen
from shapesmt.fuzzing.target import Target
from shapesmt.rules.layouts import layout_of
from shapesmt.sampling import Prediction
from shapesmt.smt import Solver, Undecided
from shapesmt.spec.builder import missing
from shapesmt.spec.constraints import Cases, Constraints
from shapesmt.spec.display import data_bounds
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.terms import Bool, Int, all_of, any_of, both, evaluate, implies, negate, substitute, within

# Kernels' complaints about the numbers in a tensor, which every prediction takes to be valid.
_BAD_DATA = re.compile(
    "positive.definite|singular|failed to converge|non-finite|between 0 and 1|probability tensor"
    "|sum of probabilities|RuntimeError: ZeroDivisionError"
    "|sorted in decreasing order|Length of all samples|non-negative integral|repeats can ?not be negative"
    r"|p_in >= 0|std >= 0|negative entry|is not finite|invalid Poisson rate|to satisfy the constraint"
)


def _has_shape(x: TensorType, seen: Seen) -> Bool:
    return equal_shapes(x.shape, seen.shape)


def _has_dtype(x: TensorType, seen: Seen) -> Bool:
    return x.dtype == seen.dtype


def _has_strides(x: TensorType, seen: Seen) -> Bool:
    if seen.strides is None or 0 in seen.shape:
        return True
    strides, known, _ = layout_of(x)
    triples = zip(seen.shape, strides, seen.strides, strict=False)
    return implies(known, all_of(ours == real for size, ours, real in triples if size > 1))


def _has_values(x: TensorType, seen: Seen) -> Bool:
    return not (x.values and seen.values) or all_of(within(n, *x.values[:2]) for n in seen.values)


_ASPECTS: dict[Kind, Callable[[TensorType, Seen], Bool]] = {
    "shape": _has_shape,
    "dtype": _has_dtype,
    "strides": _has_strides,
    "values": _has_values,
}


class Judge:
    def __init__(self, target: Target, solver: Solver) -> None:
        self._constraints, self._target, self._solver = target.constraints, target, solver
        self._promises = {
            a.origin[:2] for a in target.constraints.assumptions if mentions_outcome(a.condition)
        }

    def blames_data(self, run: Run) -> bool:
        """Whether the run failed a check on the numbers in a tensor: a kernel's, or the model's own."""
        is_promise = any(origin[:2] in self._promises for origin in run.stack[:1])
        return run.ending == "raised" and (is_promise or bool(_BAD_DATA.search(run.text)))

    def mismatch(self, sizes: Sizes, prediction: Prediction, run: Run) -> Mismatch | None:
        status, requirement, reason = prediction
        said = f"it fails: {reason}" if status == "fails" else _SAID[status]
        place = run.stack[0] if run.stack else None
        if run.ending == "crashed":
            return Mismatch("crash", said, run.text, place)
        if run.ending == "skipped" or self.blames_data(run):
            return None
        point = _Point(self._constraints, sizes, self._solver)
        if run.ending == "raised":
            if status == "works":
                return Mismatch("raises", said, f"it raises {run.text}", place)
            if requirement and status == "fails" and self._fails_elsewhere(point, run):
                said = f"it fails at {requirement.origin}: {reason}"
                return Mismatch("place", said, f"it raises {run.text}", place)
            return None
        if requirement and status == "fails":
            return Mismatch("runs", said, "it runs", requirement.origin)
        if status == "works" or (status == "depends" and not point.is_in_gap()):
            return next(self._of_tensors(point, run.tensors), None) or self._of_program(sizes, run)
        return self._of_program(sizes, run)

    def _fails_elsewhere(self, point: _Point, run: Run) -> bool:
        """Then a requirement is missing, and a later one hides that."""
        lines = {origin[:2] for origin in run.stack}
        there = [r.condition for r in self._constraints.requirements if r.origin[:2] in lines]
        return self._target.knows_lines and not point.is_in_gap() and point.is_certain(all_of(there))

    def _of_program(self, sizes: Sizes, run: Run) -> Mismatch | None:
        if run.program is None or run.program.ending == "same":
            return None
        if run.program.ending == "raises" and not self._target.program_accepts(sizes):
            return None
        said = "the program rejects these sizes, or equals the model"
        return Mismatch("program", said, run.program.text, tensor=run.program.ending)

    def _of_tensors(self, point: _Point, real: Mapping[str, Seen]) -> Iterator[Mismatch]:
        tensors = self._constraints.tensors
        pairs = [(name, tensors[name], seen) for name, seen in real.items() if name in tensors]
        if self._target.has_all_outputs:
            yield from self._of_count(point, real)
        for name, value, seen in pairs:
            if point.is_possible(_fits(value, seen, *_ASPECTS.values())):
                continue
            # Each aspect is tried together with those before it, since they are of one path.
            tests = list(_ASPECTS.values())
            for i, kind in enumerate(_ASPECTS):
                if not point.is_possible(_fits(value, seen, *tests[: i + 1])):
                    claims = [point.claim(x, kind) for path, x in value.arms if point.is_possible(path)]
                    said = " or ".join(dict.fromkeys(text for text, _ in claims)) or "is not made"
                    check = " or ".join(code for _, code in claims) or "False"
                    yield Mismatch(
                        kind, f"`{name}` {said}", f"it {_described(seen, kind)}", seen.origin, name, check
                    )
        if not point.is_possible(all_of(_fits(value, seen, _has_shape) for _, value, seen in pairs)):
            shapes = ", ".join(f"`{name}` is {list(seen.shape)}" for name, _, seen in pairs)
            yield Mismatch("shape", "sizes that the data decides are tied to each other", shapes)

    def _of_count(self, point: _Point, real: Mapping[str, Seen]) -> Iterator[Mismatch]:
        spec = self._constraints
        outputs = {name: value for name, value in spec.tensors.items() if re.fullmatch(r"output_\d+", name)}
        certain = [name for name, x in outputs.items() if point.is_certain(any_of(p for p, _ in x.arms))]
        if outputs and not (set(certain) <= real.keys() <= outputs.keys()):
            said, check = f"it returns {len(certain)} tensor(s)", f"len(outputs) == {len(certain)}"
            yield Mismatch("shape", said, f"it returns {len(real)}", check=check)


_SAID = {
    "works": "it works",
    "depends": "it fails for some data",
    "unknown": "it is not known whether it works",
    "undeclared": "nothing, since these sizes are not declared",
}


def _fits(value: Cases[TensorType], seen: Seen, *tests: Callable[[TensorType, Seen], Bool]) -> Bool:
    ways = (both(path, *(test(x, seen) for test in tests)) for path, x in value.arms)
    return any_of([missing(value), *ways])


def _described(seen: Seen, aspect: str) -> str:
    if aspect == "strides":
        return f"has the strides {list(seen.strides or ())}"
    if aspect == "values" and seen.values:
        return f"holds values in {seen.values[0]}..{seen.values[1]}"
    return f"is {seen.dtype}{list(seen.shape)}"


class _Point:
    """Fixed sizes, at which the data may still decide others."""

    def __init__(self, constraints: Constraints, sizes: Sizes, solver: Solver) -> None:
        self._constraints, self._solver = constraints, solver
        self._values = {dim.var: int(sizes[name]) for name, dim in constraints.dims.items()}
        self._bounds = [substitute(outcome.condition, self._values) for outcome in constraints.outcomes]

    def is_possible(self, condition: Bool) -> bool:
        """True also if that cannot be decided, for only what is certain is reported."""
        with suppress(Undecided, LimitError), self._solver.deadline.extended(0.1):
            here = substitute(condition, self._values)
            return here if isinstance(here, bool) else self._solver.find([here, *self._bounds]) is not None
        return True

    def is_certain(self, condition: Bool) -> bool:
        return not self.is_possible(negate(condition))

    def is_in_gap(self) -> bool:
        return self.is_possible(any_of(gap.condition for gap in self._constraints.gaps))

    def claim(self, x: TensorType, aspect: Kind) -> tuple[str, str]:
        """One aspect of a type, in words and as Python."""
        if aspect == "values" and x.values:
            low, high = (None if end is None else self._ends(end)[i] for i, end in enumerate(x.values[:2]))
            tests = [_test("{x}.min()", low, None), _test("{x}.max()", None, high)]
            return f"holds values in {_span(low, high)}", " and ".join(filter(None, tests))
        shape = [*map(self._ends, x.shape)]
        if aspect == "strides":
            strides = [*map(self._ends, layout_of(x).strides)]
            tests = [
                _test(f"{{x}}.stride({i})", *ends) for i, ends in enumerate(strides) if shape[i] != (1, 1)
            ]
            text = ", ".join(_span(*ends) for ends in strides)
            return f"has the strides [{text}]", " and ".join(filter(None, tests))
        text = f"is {x.dtype}[{', '.join(_span(*ends) for ends in shape)}]"
        if aspect == "dtype":
            return text, f"{{x}}.dtype == torch.{x.dtype}"
        if all(low == high for low, high in shape):
            return text, f"{{x}}.shape == {tuple(low for low, _ in shape)}"
        tests = [_test(f"{{x}}.shape[{i}]", *ends) for i, ends in enumerate(shape)]
        return text, " and ".join([f"{{x}}.ndim == {x.ndim}", *tests])

    def _ends(self, size: Int) -> tuple[int, int | None]:
        low, high = data_bounds(size, self._constraints)
        return evaluate(low, self._values), evaluate(high, self._values)


def _span(low: int | None, high: int | None) -> str:
    return str(low) if low == high else f"{'' if low is None else low}..{'' if high is None else high}"


def _test(subject: str, low: int | None, high: int | None) -> str:
    if low == high:
        return "" if low is None else f"{subject} == {low}"
    return f"{low} <= " * (low is not None) + subject + f" <= {high}" * (high is not None)
