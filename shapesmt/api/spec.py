"""The Spec that users hold."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from shapesmt import progress
from shapesmt.analysis.check import check
from shapesmt.errors import Origin, SpecError
from shapesmt.frontends import files
from shapesmt.frontends.python import claims
from shapesmt.frontends.python.binding import Binder, declare_tensor, named_arguments
from shapesmt.frontends.python.namespaces import Ops
from shapesmt.frontends.python.origins import caller
from shapesmt.frontends.python.tensors import Tensor
from shapesmt.frontends.python.types import UNSTATED, TensorType
from shapesmt.report.report import Report
from shapesmt.smt import Deadline, Solver, Undecided
from shapesmt.spec.builder import Builder
from shapesmt.spec.constraints import Constraints

if TYPE_CHECKING:
    from shapesmt.frontends.logs.records import ExportLog
    from shapesmt.frontends.onnx.assemble import Followed
    from shapesmt.frontends.pytorch.call import ExportCall
    from shapesmt.fuzzing.choosing import Real
    from shapesmt.fuzzing.records import Data
    from shapesmt.fuzzing.report import FuzzReport
    from shapesmt.fuzzing.target import Target
    from shapesmt.sampling import Sampler

DEFAULT_TIMEOUT = 60.0


def deadline_of(timeout: float | Deadline) -> Deadline:
    if isinstance(timeout, Deadline):
        return timeout
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise SpecError(f"the timeout must be a positive number of seconds, not {timeout!r}", caller())
    return Deadline(min(timeout, 1e9))


class Spec:
    """Dims with ranges, assumptions, and requirements."""

    def __init__(
        self,
        constraints: Constraints | None = None,
        log: ExportLog | None = None,
        call: ExportCall | None = None,
        onnx: Followed | None = None,
    ) -> None:
        if not isinstance(constraints, Constraints | None):
            raise SpecError(
                "Spec() takes no arguments; to read one, use load() or Spec.from_text()", caller()
            )
        self._constraints = constraints or Constraints(caller().file, "python")
        self._log, self._call, self._onnx = log, call, onnx
        self._loaded = files.Loaded("log" if log else "spec" if self._constraints.text else None)
        self._loaded_requirements = len(self._constraints.requirements)
        self._builder = Builder(self._constraints)
        self.ops = Ops(self._builder)

    def tensor(
        self, name: str, shape: Iterable[Any] | TensorType, dtype: object = UNSTATED, **properties: Any
    ) -> Tensor:
        """Declares an input, by a TensorType or by the arguments of one.

        It is float32, contiguous, on the CPU and without grad, unless stated. None stands for any value; for
        a size, that is a new dim called `<name>_<axis>`.
        """
        return declare_tensor(self._builder, name, shape, dtype, **properties)

    def bind(
        self,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        dynamic_shapes: Any = None,
        constraints: Iterable[Any] = (),
        model: Callable[..., Any] | None = None,
    ) -> dict[str, Any]:
        """Declares a tensor for each example input, and returns the inputs by name with those in their place.

        `model` lends its parameters' names to `args`. A `dynamic_dim` in `constraints` frees its axis.
        """
        constraints = list(constraints) if isinstance(constraints, Iterable) else [constraints]
        try:
            binder = Binder(self._builder, named_arguments(model, args, kwargs or {}), constraints)
            inputs = binder.bind(dynamic_shapes)
        except SpecError as error:
            raise error.at(caller()) from None
        self._constraints.supply.arrange = lambda tensors, _: binder.arranged(tensors, model, len(args))
        self.assume(*filter(claims.is_condition, constraints))
        return inputs

    def assume(self, *conditions: object) -> None:
        """Narrows the declared sizes."""
        for condition in conditions:
            claims.assume(self._builder, condition)

    def prove(self, condition: object, message: str | None = None) -> None:
        """Adds a requirement, which `check` proves or refutes."""
        claims.prove(self._builder, condition, message)

    def name(self, name: str, tensor: Tensor) -> Tensor:
        """Names a computed tensor, for `shapes` and for reports."""
        return claims.name_tensor(self._builder, name, tensor)

    def __getitem__(self, name: str) -> Any:
        """The dim or the tensor of that name."""
        return claims.look_up(self._builder, name)

    def check(self, *, timeout: float | Deadline = DEFAULT_TIMEOUT) -> Report:
        with self._working(deadline_of(timeout)) as solver:
            return self._report(solver)

    def explain(self, *, timeout: float | Deadline = DEFAULT_TIMEOUT) -> Report:
        """`check`, with torch Dims for the sizes that work; for a log, also each guard and its fix.

        For a model: why torch.export fails, what its program accepts, and fixes that were exported again.
        """
        with self._working(deadline_of(timeout)) as solver:
            report = self._report(solver)
            if self._call is None:
                from shapesmt.export.explain import explain as explain_guards

                report.explanation = explain_guards(self._constraints, self._log, report.result, solver)
            elif report.verdict != "conflict":
                from shapesmt.export.models.explain import explain_export

                report.model_export = explain_export(self._call, self._constraints, report.result, solver)
        return report

    @contextmanager
    def _working(self, deadline: Deadline) -> Iterator[Solver]:
        with (
            progress.step("checking the sizes"),
            self._call.entered(deadline) if self._call else nullcontext(),
        ):
            yield Solver(deadline)

    def _report(self, solver: Solver) -> Report:
        spec = self._constraints
        if self._onnx is not None:
            from shapesmt.export.onnx_replay import check_onnx

            return Report(spec.file, check_onnx(self._onnx, solver), spec.language, dict(spec.dims))
        if self._call is None:
            return Report(spec.file, check(spec, solver), spec.language, dict(spec.dims), self._log)
        from shapesmt.export.declaration import declare_instead
        from shapesmt.export.replay import check_model

        result = check_model(spec, self._loaded_requirements, self._call, solver)
        report = Report(spec.file, result, spec.language, dict(spec.dims))
        with suppress(Undecided):
            report.torch_dims = declare_instead(spec, self._call, result, solver)
        return report

    def _settled(self, timeout: float | Deadline) -> Constraints:
        from shapesmt.analysis.diff.version import settled

        return settled(self._constraints, self.check(timeout=timeout).result)

    def shapes(self, *, timeout: float | Deadline = DEFAULT_TIMEOUT) -> dict[str, dict[str, Any]]:
        from shapesmt.analysis.shapes import tensor_shapes

        return tensor_shapes(self._constraints, Solver(deadline_of(timeout)))

    def write_onnx(
        self, path: str | os.PathLike[str], *, timeout: float | Deadline = DEFAULT_TIMEOUT
    ) -> None:
        """Saves a copy of an ONNX model, with shapes that are right at every size that runs."""
        if self._onnx is None:
            raise SpecError(
                "only an ONNX model can be written with its shapes", Origin(self._constraints.file)
            )
        from shapesmt.export.onnx_shapes import write_with_shapes

        write_with_shapes(self._onnx, os.fspath(path), Solver(deadline_of(timeout)))

    def ranges(self, *, timeout: float = DEFAULT_TIMEOUT) -> dict[str, tuple[int, int | None]]:
        """Each dim's least and greatest declared size. Raises SpecError, with the sources, on a conflict."""
        from shapesmt.analysis import axes

        return axes.merged_ranges(self._constraints, Solver(deadline_of(timeout)))

    def equal_axes(self, *, timeout: float = DEFAULT_TIMEOUT) -> list[list[tuple[str, int]]]:
        """The classes of dynamic input axes, as (tensor, axis), that are equal at every declared size."""
        from shapesmt.analysis import axes

        return axes.equal_axes(self._constraints, Solver(deadline_of(timeout)))

    def sampler(self, *, timeout: float | Deadline = DEFAULT_TIMEOUT) -> Sampler:
        """Draws sizes of each kind, and predicts what happens at any. Later changes do not reach it."""
        from shapesmt.sampling import Sampler

        return Sampler(self._constraints, Solver(deadline_of(timeout)))

    def fuzz(
        self,
        real: Real = None,
        *,
        runs: int = 100,
        seed: int = 0,
        max_elements: int = 1 << 22,
        export: bool | None = None,
        timeout: float | Deadline = DEFAULT_TIMEOUT,
    ) -> FuzzReport:
        """Runs the real thing at boundary and random sizes, and compares each run with the prediction.

        `real` is a function to run instead, or a dict of the real functions for a spec's declared ops.
        """
        from shapesmt.fuzzing.campaign import Campaign, Settings

        with self._working(deadline_of(timeout)) as solver:
            return Campaign(self._target(real, export), Settings(runs, seed, max_elements), solver).run()

    def reproduce(
        self,
        sizes: Mapping[str, Any],
        real: Real = None,
        *,
        data: Data = "random",
        seed: int = 0,
        export: bool | None = None,
    ) -> None:
        """Makes one of `fuzz`'s runs in this process. Raises AssertionError unless it is as predicted."""
        __tracebackhide__ = True
        from shapesmt.fuzzing.campaign import reproduce
        from shapesmt.fuzzing.records import Case

        with self._working(Deadline(DEFAULT_TIMEOUT)) as solver:
            reproduce(self._target(real, export), Case(dict(sizes), data, seed), solver)

    def _target(self, real: Real, export: bool | None) -> Target:
        from shapesmt.fuzzing.choosing import target_for

        spec = self._constraints
        if self._call or not callable(real):  # a run knows nothing of the claims that were added since
            spec = replace(spec, requirements=spec.requirements[: self._loaded_requirements])
        return target_for(spec, self._loaded, self._call, self._onnx, real, export)

    def to_smtlib(self) -> str:
        from shapesmt.analysis.query import smtlib_query

        return smtlib_query(self._constraints)

    def to_text(self) -> str:
        from shapesmt.frontends.dsl.writer import to_text

        return to_text(self._constraints)

    def to_json(self) -> str:
        from shapesmt.frontends import saved

        return saved.to_json(self._constraints)

    @staticmethod
    def from_text(text: str, file: str = "<text>") -> Spec:
        return Spec(*files.read(text, file, "spec", {}, (), deadline_of(DEFAULT_TIMEOUT)))

    @staticmethod
    def from_json(text: str, file: str = "<json>") -> Spec:
        from shapesmt.frontends import saved

        return Spec(saved.from_json(text, file))

    @staticmethod
    def from_log(text: str, file: str = "<log>") -> Spec:
        return Spec(*files.read(text, file, "log", {}, (), deadline_of(DEFAULT_TIMEOUT)))
