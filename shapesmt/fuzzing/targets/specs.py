"""A spec, line by line, with torch's own ops in the place of the rules.

The spec is still only parsed: nothing is called but the torch functions that have a rule, and those that
the caller gives for declared ops.
"""

import random
import re
from collections import Counter, namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import torch

from shapesmt.analysis.result import filled
from shapesmt.errors import Origin, SpecError, did_you_mean
from shapesmt.frontends.dsl.interpreter import Interpreter
from shapesmt.frontends.dsl.syntax import Source
from shapesmt.fuzzing.records import Case, Run, Seen
from shapesmt.fuzzing.targets.eager import Metered, Skipped, TorchTarget, raised, seen, tensor_of
from shapesmt.rules import registry
from shapesmt.rules.exact import as_given
from shapesmt.rules.operators import PROPERTIES
from shapesmt.rules.strides import CHANNELS_LAST
from shapesmt.sampling.inputs import InputType, input_types
from shapesmt.smt import Deadline
from shapesmt.spec.builder import Builder, CallKind, Doubts, PathEnds
from shapesmt.spec.constraints import Cases, Constraints, Message
from shapesmt.spec.dtypes import ALIASES, ALL_DTYPES
from shapesmt.spec.tensor import ANY_VALUES, TensorType, Values
from shapesmt.terms import Bool, Evaluator, Int, Node

_TORCH_NAMES = {*ALL_DTYPES, *ALIASES, *CHANNELS_LAST, "contiguous_format", "preserve_format"}
# How far above its lower bound a size without an upper one is tried.
_OPEN_RANGE = 8
_LARGE = 1 << 20

type RealOps = Mapping[str, Callable[..., Any]]


class SpecTarget(TorchTarget):
    name = "torch's ops"
    has_all_outputs = False

    def __init__(self, constraints: Constraints, real_ops: RealOps) -> None:
        super().__init__(constraints)
        self._weights: dict[object, Any] = {}
        self._real_ops, words = real_ops, set(re.findall(r"\w+", constraints.text))
        for name in real_ops.keys() - words if "import" not in words else ():
            raise SpecError(
                f"the spec has no op `{name}`{did_you_mean(name, words)}", Origin(constraints.file)
            )
        if not constraints.tensors:
            self.name = "the spec's arithmetic"

    def attempt(self, case: Case, mode: Metered) -> Run:
        builder = _RealBuilder(self.constraints, case, self._real_ops, self._weights, mode)
        try:
            interpreter = Interpreter(builder.constraints, {}, Deadline(1e9), builder)
            interpreter.run(Source(self.constraints.text, self.constraints.file))
        except _Stop as stop:
            return stop.run
        except SpecError as error:  # a real op gave another kind of value than its rule does
            return Run("raised", f"SpecError: {error.cause}", (error.origin or builder.origin,))
        else:
            return Run("ran", tensors=builder.named_tensors(), stood_in=frozenset(builder.stood_in))
        finally:
            mode.undo()


class _Stop(BaseException):
    def __init__(self, run: Run) -> None:
        self.run = run


class _RealBuilder(Builder):
    """Follows the one path that these sizes take. Each TensorType that an op makes has a real tensor."""

    def __init__(
        self, predicted: Constraints, case: Case, real_ops: RealOps, weights: dict[object, Any], mode: Metered
    ) -> None:
        super().__init__(Constraints(predicted.file))
        self._value = Evaluator({dim.var: int(case.sizes[name]) for name, dim in predicted.dims.items()})
        self._case, self._real_ops, self._mode = case, real_ops, mode
        self._predicted, self._rng = predicted, random.Random(case.seed)
        self._weights, self._uses = weights, Counter[InputType]()
        self._tensors: dict[TensorType, Any] = {}
        self._named_at: dict[str, Origin] = {}
        self.stood_in: set[str] = set()

    def name(self, name: str, value: Cases[Any], *, is_input: bool = False) -> None:
        super().name(name, value, is_input=is_input)
        self._named_at[name] = self.origin

    def named_tensors(self) -> dict[str, Seen]:
        """In the order of their lines, so that the first to be wrong is the one reported."""
        named = sorted(self.constraints.tensors.items(), key=lambda item: self._named_at[item[0]].line)
        return {
            name: seen(self._tensors[x])._replace(origin=self._named_at[name])
            for name, value in named
            for _, x in value.arms
            if x in self._tensors
        }

    def branch(self, condition: Bool) -> bool:
        return bool(self._value(condition))

    reaches = branch

    def pick[T](self, value: Cases[T]) -> T:
        for condition, arm in value.arms:
            if self._value(condition):
                return arm
        raise Skipped(f"a value on line {self.origin.line} is not known")

    def explore[T](self, run: Callable[[], T], when: Bool = True) -> Cases[T]:
        if not self._value(when):
            return Cases(())
        try:
            return Cases(((True, run()),))
        except PathEnds:
            raise Skipped(f"line {self.origin.line} has an op without a rule") from None

    def memoized[T](self, key: object, run: Callable[[], T]) -> T:
        return run()

    def require(self, demand: Bool, message: Message) -> None:
        if not self._value(demand):
            raise _Stop(Run("raised", f"AssertionError: {filled(message, self._value)}", (self.origin,)))

    def assume(self, condition: Bool, *, is_computed: bool = False) -> None:
        # One about the dims alone may be a range that --dim has replaced.
        if is_computed and not self._value(condition):
            raise _Stop(Run("raised", "an assumption about the data is false", (self.origin,)))

    def gap(self, condition: Bool, reason: str, doubts: Doubts = None) -> None:
        """What the rules do not know, a run finds out."""

    def outcome(self, lower: Int, upper: Int | None, subject: object = None, is_loose: bool = False) -> Any:
        low = max(self._value(lower), 0)
        high = max(low + _OPEN_RANGE if upper is None else self._value(upper), low)
        return {"high": high, "low": low, "zeros": low}.get(self._case.data, self._rng.randint(low, high))

    def applied(
        self,
        name: str,
        kind: CallKind,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        rule: Callable[[], Any],
    ) -> Any:
        functions = [self._real_ops[name]] if name in self._real_ops else [*_torch_functions(name, kind)]
        if not functions:
            self.stood_in.add(name)
            return rule()
        given = [self._real(arg) for arg in args]
        if name in ("indexing", "__setitem__") and isinstance(given[1], list):
            given[1] = tuple(given[1])  # only the outermost one is a tuple of indices
        keywords = {key: self._real(value) for key, value in kwargs.items()}
        errors: list[Exception] = []
        for function in functions:
            try:
                with self._mode:
                    result = function(*given, **keywords)
                return self._typed(given[0] if name == "__setitem__" else result)
            except Exception as error:
                self._mode.check_budget()
                errors = [error, *errors] if not isinstance(error, TypeError) else [*errors, error]
                if not isinstance(error, TypeError):
                    break
        raise _Stop(raised(errors[0], (self.origin,)))

    def _real(self, value: Any) -> Any:
        match value:
            case TensorType():
                if value not in self._tensors:
                    self._tensors[value] = self._made(value)
                return self._tensors[value]
            case Node():
                return self._value(value)
            case tuple() | list():
                return [*map(self._real, value)]
            case slice():
                return slice(*self._real((value.start, value.stop, value.step)))
            case str() if value in _TORCH_NAMES:
                return getattr(torch, value)
        return value

    def _made(self, x: TensorType) -> Any:
        """Making a large weight takes longer than a run, so it is kept. Each use gets a view of its own."""
        wanted = self._type_of(x)
        is_weight = wanted.span > _LARGE and wanted.values is None and all(type(n) is int for n in x.shape)
        if not is_weight or x.layout or x.requires_grad or self._predicted.outcomes:
            return tensor_of(wanted, self._case.data)
        key = wanted, self._uses[wanted]  # two weights of one type must not share memory
        self._uses[wanted] += 1
        if key not in self._weights:
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(0)
                self._weights[key] = tensor_of(wanted, "random")
        return self._weights[key].detach()

    def _type_of(self, x: TensorType) -> InputType:
        """An input has the range of indices that the ops expect. Others are weights, and rules' results."""
        spec, sizes = self._predicted, self._case.sizes
        for name, value in self.constraints.inputs.items():
            if any(x is own for _, own in value.arms):
                with suppress(SpecError):
                    return input_types(spec, sizes, self._rng)[name]
        alone = Constraints(spec.file, dims=spec.dims, inputs={"x": Cases(((True, x),))})
        return input_types(alone, sizes, self._rng)["x"]

    def _typed(self, value: Any) -> Any:
        match value:
            case torch.Tensor():
                shape, dtype, strides, ends, _ = seen(value)
                layout = as_given(strides, shape) if strides else None
                values = Values(*ends) if ends else ANY_VALUES
                known = TensorType(shape, dtype, layout, values, str(value.device), value.requires_grad)
                self._tensors[known] = value
                return known
            case tuple() | list():
                items, fields = [*map(self._typed, value)], getattr(value, "__match_args__", None)
                return namedtuple("Result", fields, rename=True)(*items) if fields else tuple(items)
            case torch.dtype() | torch.device():
                return str(value).removeprefix("torch.")
        return value


def _torch_functions(name: str, kind: CallKind) -> Iterator[Callable[..., Any]]:
    """A spec's name for an op stands for all of these, and the arguments choose among them."""
    rules = registry.overloads(name, method=kind == "method")
    if kind == "declared" or not rules or rules[0].is_users:
        return
    if name == "indexing":
        yield torch.Tensor.__getitem__
    elif name in PROPERTIES and kind == "method":
        yield lambda x: getattr(x, name)
    else:
        homes = [torch.nn.functional, torch, torch.ops if "." in name else torch.nn.utils.rnn]
        for home in [torch.Tensor, *homes] if kind == "method" else homes:
            found = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), home)
            if callable(found):
                yield found
