"""A function that a Spec describes. It takes the inputs by name, and returns the outputs."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from shapesmt.analysis.result import shown
from shapesmt.errors import SpecError
from shapesmt.frontends.python.origins import caller
from shapesmt.fuzzing.records import Case, Run
from shapesmt.fuzzing.targets.eager import Metered, TorchTarget
from shapesmt.sampling.inputs import arranged
from shapesmt.spec.constraints import Constraints


class FunctionTarget(TorchTarget):
    name = "the function"
    knows_lines = False

    def __init__(self, constraints: Constraints, function: Callable[..., Any]) -> None:
        super().__init__(constraints)
        self._function, signature = function, inspect.signature(getattr(function, "forward", function))
        self._dims = [name for name in constraints.dims if name in signature.parameters]
        try:
            if constraints.supply.arrange is None:
                signature.bind(**dict.fromkeys([*constraints.inputs, *self._dims]))
        except TypeError as error:
            inputs = ", ".join(constraints.inputs)
            raise SpecError(
                f"the function must take the inputs by name ({inputs}): {error}", caller()
            ) from None

    def attempt(self, case: Case, mode: Metered) -> Run:
        dims = {name: size for name, size in shown(case.sizes).items() if name in self._dims}
        names: list[str] = []

        def call(*args: Any, **kwargs: Any) -> Any:
            result = self._function(*args, **kwargs)
            if isinstance(result, Mapping):
                names.extend(key for key, x in result.items() if hasattr(x, "stride"))
                return [result[name] for name in names]
            return result

        args, kwargs = arranged(self.constraints, case.sizes, self.inputs(case))
        run, _ = self.called(call, args, kwargs if self.constraints.supply.arrange else kwargs | dims, mode)
        return run._replace(tensors=dict(zip(names, run.tensors.values(), strict=True))) if names else run
