"""One op, beside a user's rule for it or its fake kernel."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from shapesmt.errors import Origin, SpecError, printable
from shapesmt.frontends.python import claims
from shapesmt.frontends.python.binding import declare_tensor
from shapesmt.frontends.python.sizes import Expression
from shapesmt.frontends.python.tensors import Tensor, run, unwrap
from shapesmt.frontends.python.types import UNSTATED, TensorType
from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.call import ExportCall, Input
from shapesmt.frontends.pytorch.eager import without_compiler
from shapesmt.frontends.pytorch.fallbacks import by_fake_kernel
from shapesmt.frontends.pytorch.trace import trace
from shapesmt.fuzzing.records import Case, Mismatch, Run
from shapesmt.fuzzing.targets.eager import Metered, TorchTarget
from shapesmt.fuzzing.targets.recipes import recipe
from shapesmt.fuzzing.targets.spelling import name_of, spelled
from shapesmt.smt import Deadline
from shapesmt.spec.builder import Builder
from shapesmt.spec.constraints import Constraints, DimDeclaration
from shapesmt.terms import Term, evaluate


class _Code(str):
    """It stands in a script as it is."""

    def __repr__(self) -> str:
        return str(self)


class OperatorTarget(TorchTarget):
    knows_lines = False

    def __init__(
        self,
        real: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        assume: Iterable[object],
        origin: Origin,
    ) -> None:
        if not callable(real):
            raise SpecError(f"the real op must be callable, and {real!r} is not", origin)
        if not isinstance(args, tuple | list):
            raise SpecError("args must be a tuple of arguments; for one write (x,)", origin)
        super().__init__(Constraints(origin.file, "python"))
        self._real, self._origin, self._builder = real, origin, Builder(self.constraints)
        self._operator = private.operator_of(real)
        self.name = name_of(real)
        names = [*_parameter_names(real, self._operator), *(f"arg{i}" for i in range(len(args)))]
        self._args = tuple(map(self._declared, names, args, strict=False))
        self._kwargs = {key: self._declared(key, value) for key, value in kwargs.items()}
        for condition in assume if isinstance(assume, Iterable) else [assume]:
            claims.assume(self._builder, condition)

    def _declared(self, name: str, value: Any) -> Any:
        """Each type becomes an input of its own, and each Dim a dim."""
        if isinstance(value, TensorType):
            while name in value.context.dims or name in self.constraints.dims:
                name += "_"
            return declare_tensor(self._builder, name, value, UNSTATED)
        if isinstance(value, torch.Tensor):
            raise SpecError(f"`{name}` is a tensor; give its type, as in TensorType([n, 4])", self._origin)
        if isinstance(value, Expression):
            run(self._builder, lambda: unwrap(self._builder, value))
        elif type(value) in (list, tuple):
            return type(value)(self._declared(f"{name}_{i}", item) for i, item in enumerate(value))
        return value

    def predict_by_rule(self, rule: Callable[..., Any]) -> None:
        result = rule(*self._args, **self._kwargs)
        results = list(result) if isinstance(result, tuple | list) else [result]
        if not results or not all(isinstance(x, Tensor) for x in results):
            raise SpecError("a rule gives tensors; decorate a shape function with @shapesmt.op", self._origin)
        for i, x in enumerate(results):
            self._builder.name(f"output_{i}", x.cases)

    def predict_by_trace(self, deadline: Deadline) -> None:
        """A custom op is predicted by its fake kernel, and any other function by the ops that it calls."""
        operator, real = self._operator, self._real
        has_fake = operator is not None and private.fake_kernel(operator) is not None
        leaves, structure = private.tree_flatten((self._args, self._kwargs))

        class Traced(torch.nn.Module):  # type: ignore[misc]
            def forward(self, *leaves: Any) -> Any:
                args, kwargs = private.tree_unflatten(list(leaves), structure)
                return by_fake_kernel(operator, args, kwargs) if has_fake else real(*args, **kwargs)

        given = [self._input(i, leaf) for i, leaf in enumerate(leaves)]
        examples = tuple(own.example if own else leaf for own, leaf in zip(given, leaves, strict=True))
        declared = self.constraints
        call = _DeclaredCall(Traced(), examples, {}, None, self._origin, given=given, declared=declared.dims)
        traced = trace(call, declared, deadline)
        traced.requirements[:0] = declared.requirements
        traced.inputs = declared.inputs
        self.constraints = traced

    def _input(self, place: int, leaf: Any) -> Input | None:
        if isinstance(leaf, Expression):
            if not isinstance(leaf.value, Term | int):
                raise SpecError("without a rule, only integer arguments can vary", self._origin)
            return Input(f"number {place}", 1, (leaf.value,), {})
        if not isinstance(leaf, Tensor):
            return None
        if len(leaf.cases.arms) != 1:
            raise SpecError(f"without a rule, `{leaf.name}` needs one dtype and one rank", self._origin)
        [(_, known)] = leaf.cases.arms
        return Input(leaf.name, torch.zeros([1] * known.ndim), known.shape, {}, known)

    def _arguments(self, case: Case, tensors: Mapping[str, Any]) -> Any:
        point = {dim.var: int(case.sizes[name]) for name, dim in self.constraints.dims.items()}

        def real(leaf: Any) -> Any:
            if isinstance(leaf, Tensor):
                return tensors[leaf.name]
            return evaluate(leaf.value, point) if isinstance(leaf, Expression) else leaf

        return private.tree_map(real, (self._args, self._kwargs))

    def prepare(self, seconds: float) -> None:
        if self._operator is not None:
            private.load_compiler()  # or each new process would, at its first call of a custom op

    def attempt(self, case: Case, mode: Metered) -> Run:
        args, kwargs = self._arguments(case, self.inputs(case))
        with without_compiler():
            return self.called(self._real, args, kwargs, mode)[0]

    def script(self, case: Case, mismatch: Mismatch) -> str:
        types = self.input_types(case)
        args, kwargs = self._arguments(case, {name: _Code(name) for name in types})
        given = ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())])
        imports, callee = spelled(self._real)
        lines = ["import torch", *imports, "", f"torch.manual_seed({case.seed})"]
        lines += [f"{name} = {recipe(x, case.data)}" for name, x in types.items()]
        lines += [f"# Predicted: {printable(mismatch.predicted)}", f"result = {callee}({given})"]
        if mismatch.kind == "runs":
            lines.append('raise AssertionError("it was predicted to fail")')
        elif mismatch.check:
            lines.append("outputs = result if isinstance(result, tuple | list) else [result]")
            lines.append(
                "assert " + mismatch.check.format(x=f"outputs[{mismatch.tensor.rpartition('_')[2]}]")
            )
        return "\n".join(lines) + "\n"


@dataclass
class _DeclaredCall(ExportCall):
    """Its inputs are stated, and not read from examples and `dynamic_shapes`."""

    given: list[Input | None] = field(default_factory=list)
    declared: dict[str, DimDeclaration] = field(default_factory=dict)

    @property
    def leaves(self) -> list[Input | None]:
        return self.given

    @property
    def dims(self) -> dict[str, DimDeclaration]:
        return self.declared


def _parameter_names(real: Any, operator: Any) -> list[str]:
    if operator is not None:
        return private.argument_names(operator)
    try:
        parameters = inspect.signature(real).parameters.values()
    except ValueError:
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
