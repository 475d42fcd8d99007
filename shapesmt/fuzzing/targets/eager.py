"""What every run in torch shares: its seed, its budget, and what is noted of its end."""

import linecache
import random
import traceback
import warnings
from abc import abstractmethod
from typing import Any

import torch

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.real_modes import MAX_ELEMENTS, Guarded, TooCostly
from shapesmt.frontends.pytorch.source import owner_of
from shapesmt.fuzzing.records import TOO_COSTLY, Case, Data, Run, Seen
from shapesmt.fuzzing.target import Target
from shapesmt.fuzzing.targets.recipes import made_from
from shapesmt.sampling.inputs import InputType, input_types
from shapesmt.smt import Deadline
from shapesmt.spec.devices import CPU
from shapesmt.spec.dtypes import INTEGERS, QUANTIZED

_MAX_MESSAGE = 400
_MAX_INPUT_ELEMENTS = 8 * MAX_ELEMENTS


class Skipped(BaseException):
    """The run cannot be made, or says nothing. Not an Exception, so that it is not taken for a failure."""


class Metered(Guarded):
    def __init__(self, budget: float) -> None:
        super().__init__(budget, Deadline(1e9))
        self._allowed, self.spent = budget, 0.0

    def again(self) -> Metered:
        return Metered(self._allowed)

    def check_budget(self, cost: float = 0) -> None:
        self.spent += min(cost, 1e18)
        super().check_budget(min(cost, 1e18))


class TorchTarget(Target):
    def enter_worker(self) -> None:
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork, and it would wait for them

    def run(self, case: Case, budget: float) -> Run:
        mode = Metered(budget)
        try:
            with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
                torch.default_generator.manual_seed(case.seed)
                return self.attempt(case, mode)._replace(work=mode.spent)
        except TooCostly:
            return Run("skipped", TOO_COSTLY)
        except Skipped as reason:
            return Run("skipped", str(reason))

    @abstractmethod
    def attempt(self, case: Case, mode: Metered) -> Run:
        """The real code runs inside `mode`."""

    def input_types(self, case: Case) -> dict[str, InputType]:
        try:
            return input_types(self.constraints, case.sizes, random.Random(case.seed))
        except SpecError:
            raise Skipped("an input cannot exist at those sizes") from None

    def inputs(self, case: Case) -> dict[str, Any]:
        return {name: tensor_of(x, case.data) for name, x in self.input_types(case).items()}

    def called(self, function: Any, args: Any, kwargs: Any, mode: Metered) -> tuple[Run, list[Any]]:
        """The run, and copies of its outputs. What it writes to older tensors is undone."""
        try:
            with mode:
                leaves = private.tree_leaves(function(*args, **kwargs))
            tensors = [x for x in leaves if isinstance(x, torch.Tensor)]
            outputs = [
                torch.as_tensor(x).clone() for x in leaves if isinstance(x, torch.Tensor | int | float)
            ]
            return Run("ran", tensors={f"output_{i}": seen(x) for i, x in enumerate(tensors)}), outputs
        except (Exception, SystemExit) as error:
            mode.check_budget()  # compiled code may have turned TooCostly into an error of its own
            return raised(error, self._stack(error)), []
        finally:
            mode.undo()

    def _stack(self, error: BaseException) -> tuple[Origin, ...]:
        frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)][::-1]
        # A requirement of a model that is only torch's own layers has its line in torch.
        frames.sort(key=lambda frame: owner_of(frame[0]) == "library")
        return tuple(
            Origin(self.shown_path(file), line, source=linecache.getline(file, line).rstrip())
            for file, line in frames
            if self.knows_lines or owner_of(file) != "library"
        )


def tensor_of(x: InputType, data: Data) -> Any:
    if x.device != CPU:
        raise Skipped(f"they need the device {x.device}, and runs are made on the CPU")
    if x.dtype in QUANTIZED:
        raise Skipped(f"no input of {x.dtype} can be made")
    if x.span > _MAX_INPUT_ELEMENTS:
        raise TooCostly
    return made_from(x, data)


def raised(error: BaseException, stack: tuple[Origin, ...]) -> Run:
    message = " ".join(str(error).partition("\nException raised from")[0].split())[:_MAX_MESSAGE]
    if isinstance(error, MemoryError) or "can't allocate memory" in message:
        raise TooCostly
    return Run("raised", type(error).__name__ + f": {message}" * bool(message), stack, error=error)


def seen(x: Any) -> Seen:
    if x.is_nested:
        raise Skipped("a result is a nested tensor")
    dtype, is_strided = str(x.dtype).removeprefix("torch."), x.layout is torch.strided
    has_range = dtype in INTEGERS and is_strided and x.numel() and not x.is_meta
    values = (int(x.min()), int(x.max())) if has_range else None
    return Seen(tuple(x.shape), dtype, x.stride() if is_strided else None, values)
