"""What the rules say about a call, with its sizes as they are or as dims."""

import itertools
from contextlib import suppress

import numpy
import torch

from shapesmt.errors import LimitError, Origin, SpecError
from shapesmt.rules import calls
from shapesmt.rules.exact import as_given
from shapesmt.rules.registry import METHOD, overloads
from shapesmt.rules.schemas import respelled
from shapesmt.spec.builder import Builder
from shapesmt.spec.constraints import Constraints, DimDeclaration, Extent
from shapesmt.spec.dtypes import ALL_DTYPES, INTEGERS
from shapesmt.spec.tensor import MAX_RANK, TensorType, Values
from shapesmt.terms import Evaluator

from .samples import is_ordinary, is_plain, name_of, resized

_ORIGIN = Origin("<sweep>")
_PLAIN = (bool, int, float, complex, str, type(None), type(...))


class Untranslatable(Exception):
    """An argument that no spec can write, such as a sparse tensor or a callable."""


def translated(leaf, *, computed=False):
    if isinstance(leaf, torch.Tensor):
        if not is_ordinary(leaf) or name_of(leaf.dtype) not in ALL_DTYPES:
            raise Untranslatable(f"a tensor of {leaf.layout} and {leaf.dtype}")
        if leaf.ndim > MAX_RANK:
            raise Untranslatable(f"a tensor of rank {leaf.ndim}")
        has_range = computed and name_of(leaf.dtype) in INTEGERS and leaf.numel() and not leaf.is_meta
        return TensorType(
            tuple(leaf.shape),
            name_of(leaf.dtype),
            None if is_plain(leaf) else as_given(leaf.stride()),
            Values(int(leaf.min()), int(leaf.max())) if has_range else None,
            str(leaf.device),
            leaf.requires_grad,
        )
    if isinstance(leaf, torch.dtype | torch.memory_format | torch.device | torch.layout):
        return name_of(leaf)
    if type(leaf) in _PLAIN:
        return leaf
    if isinstance(leaf, numpy.generic):
        return leaf.item()
    raise Untranslatable(f"a {type(leaf).__name__}")


def _lookup(rule):
    return rule.removeprefix(METHOD), rule.startswith(METHOD)


def signature_for(rule, call):
    """That of the overload which takes this call, if any does."""
    name, method = _lookup(rule)
    with suppress(SpecError):
        rules = overloads(name, method=method)
        return calls.resolve(rules, name, *respelled(name, rules, call.args, call.kwargs))[0].signature
    return None


class Prediction:
    def __init__(self):
        self.constraints = Constraints("<sweep>")
        self.builder = Builder(self.constraints)
        self.refusal = self.limit = None

    def dim(self):
        name = f"d{len(self.constraints.dims)}"
        return self.builder.declare(DimDeclaration(name, Extent(0), _ORIGIN, name))

    def run(self, rule, call):
        name, method = _lookup(rule)
        self.inputs = [leaf for leaf in call.leaves() if isinstance(leaf, TensorType)]
        try:
            with self.builder.at(_ORIGIN, "", name):
                self.cases = self.builder.explore(
                    lambda: calls.apply(name, call.args, call.kwargs, method=method)
                )
        except LimitError as error:
            self.limit = error.cause
        except SpecError as error:
            self.refusal = error.cause
        return self

    def evaluators(self, sizes, candidates=()):
        """One for each choice of the data-dependent sizes, among their bounds and the `candidates`."""
        outcomes = self.constraints.outcomes

        def extended(point, done):
            if done == len(outcomes):
                yield Evaluator(point)
                return
            outcome, value = outcomes[done], Evaluator(point)
            low, high = value(outcome.lower), None if outcome.upper is None else value(outcome.upper)
            near = [n for size in candidates for n in (size, size + low, size - 1)]
            for n in dict.fromkeys([low if high is None else high, low, *near]):
                if n >= low and (high is None or n <= high):
                    yield from extended({**point, outcome.var: n}, done + 1)

        dims = (dim.var for dim in self.constraints.dims.values())
        return itertools.islice(extended(dict(zip(dims, sizes, strict=True)), 0), 50_000)

    def passes_with_some_data(self, sizes):
        """Whether some data-dependent sizes meet every requirement, as a mask's count may suit the values."""
        spec = self.constraints
        return bool(spec.outcomes and not self.refusal) and any(
            all(value(r.condition) for r in spec.requirements) for value in self.evaluators(sizes, range(32))
        )

    def verdict(self, sizes):
        """(works, fails, unsure or unknown; why). An unsure call may fail, but its result is known."""
        if self.refusal or self.limit:
            return ("fails", self.refusal) if self.refusal else ("unknown", self.limit)
        value, spec = next(self.evaluators(sizes)), self.constraints
        gaps = [gap for gap in spec.gaps if value(gap.condition)]
        trusted = min((gap.trusted for gap in gaps if gap.trusted is not None), default=None)
        broken = next((r for r in spec.requirements[:trusted] if not value(r.condition)), None)
        if broken:
            return "fails", "".join(str(value(part)) for part in broken.message)
        if gaps:
            has_result = trusted is None and any(value(path) for path, _ in self.cases.arms)
            return "unsure" if has_result else "unknown", gaps[0].reason
        return "works", ""


class Symbolic:
    """A sample whose sizes, and whose integer arguments where the rule allows it, are dims."""

    def __init__(self, rule, call, rng):
        self.prediction, self._call, self._rng = Prediction(), call, rng
        self._sizes, self._dims, self._shared = [], [], {}
        # Sizes that are equal in the sample are one dim, or each axis is its own.
        self._is_tied = rng.random() < 0.5
        self._slots = []
        ours = call.map(translated)
        for i, leaf in enumerate(call.leaves()):
            slots = None
            if isinstance(leaf, torch.Tensor):
                slots = [self._slot(size) for size in leaf.shape]
                shape = tuple(self._dims[slot] for slot in slots)
                ours = ours.with_leaf(i, TensorType(shape, name_of(leaf.dtype), values=None))
            elif type(leaf) is int and 0 <= leaf < 100 and rng.random() < 0.7:
                slot = self._slot(leaf)
                if signature_for(rule, attempt := ours.with_leaf(i, self._dims[slot])):
                    ours, slots = attempt, slot
            self._slots.append(slots)
        self.prediction.run(rule, ours)

    def _slot(self, size):
        if not self._is_tied or size not in self._shared:
            self._shared[size] = len(self._sizes)
            self._sizes.append(size)
            self._dims.append(self.prediction.dim())
        return self._shared[size]

    def points(self):
        """(the dims' values, the real call), without end. The sample's own sizes come first."""
        rng = self._rng
        for number in itertools.count():
            sizes = list(self._sizes)
            for _ in range(rng.choice([1, 1, 2, 3]) if number and sizes else 0):
                slot, together = rng.randrange(len(sizes)), rng.random() < 0.7
                old = self._sizes[slot]
                new = rng.choice([0, 1, 1, 2, 3, old + 1, old + 2, max(old - 1, 0), min(2 * old, old + 8)])
                sizes = [
                    new if i == slot or (together and self._sizes[i] == old) else n
                    for i, n in enumerate(sizes)
                ]
            yield (
                sizes,
                self._call.with_leaves(
                    map(lambda *a, s=sizes: _at(s, *a), self._call.leaves(), self._slots, strict=False)
                ),
            )


def _at(sizes, leaf, slots):
    if slots is None:
        return leaf
    return sizes[slots] if isinstance(slots, int) else resized(leaf, [sizes[slot] for slot in slots])
