"""The arguments of `torch.export.export`: a model, example inputs, and the dims of their axes."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import torch

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.python.binding import memory_order, torch_dim
from shapesmt.frontends.python.sizes import Context, Size
from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.outline import misfit
from shapesmt.frontends.text import short_path
from shapesmt.smt import Deadline
from shapesmt.spec.constraints import DimDeclaration
from shapesmt.spec.supply import Arguments
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Evaluator, Int, evaluate

# Runs patch torch and put back global state, so those of two threads must not overlap.
_one_at_a_time = threading.RLock()


@dataclass(frozen=True)
class Input:
    """A tensor among the inputs, or an integer that is marked dynamic; its one size is then its value."""

    name: str
    example: Any
    sizes: tuple[Int, ...]
    # The user's own Dim or hint, by axis.
    marks: Mapping[int, Any]
    # Its type, if that is stated and not read from the example.
    stated: TensorType | None = None


class MalformedShapes(SpecError):
    """`dynamic_shapes` does not fit the inputs."""


@dataclass
class ExportCall:
    model: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    dynamic_shapes: Any
    # Where the call is, and its other keyword arguments.
    origin: Origin
    options: dict[str, Any] = field(default_factory=dict)
    # For torch.onnx.export, the fields above hold what torch.export.export would be given.
    exporter: str = "torch.export.export"
    # The script as the user named it, if there is one, and the folder that paths are shown from.
    script: str = ""
    folder: Path = field(default_factory=Path.cwd)
    # The model's code must run inside this: it has the script's folder and modules, and keeps its output.
    surroundings: Callable[[], AbstractContextManager[None]] = nullcontext

    def __post_init__(self) -> None:
        if not isinstance(self.model, torch.nn.Module):
            raise SpecError(
                f"the model must be a torch.nn.Module, not a {type(self.model).__name__}", self.origin
            )
        if not isinstance(self.args, tuple):
            raise SpecError("args must be a tuple of example inputs; for one input write (x,)", self.origin)

    @contextmanager
    def entered(self, deadline: Deadline) -> Iterator[None]:
        """For all that runs the model. Waiting for another thread does not use up the time limit."""
        with ExitStack() as stack:
            with deadline.paused():
                stack.enter_context(_one_at_a_time)
            stack.enter_context(self.surroundings())
            yield

    def shown_path(self, file: str) -> str:
        return short_path(file, self.folder, self.script)

    @cached_property
    def named_inputs(self) -> dict[str, Any]:
        try:
            return private.named_inputs(self.model, self.args, self.kwargs)
        except (TypeError, ValueError) as error:
            if isinstance(self.model, torch.jit.ScriptModule):
                cause = "a TorchScript module cannot be followed; pass the module that it was made from"
                raise SpecError(cause, self.origin) from None
            raise SpecError(
                f"the example inputs do not fit the model's forward: {error}", self.origin
            ) from None

    @cached_property
    def _bound(self) -> tuple[list[Input | None], dict[str, DimDeclaration]]:
        paths = private.flatten_with_paths(self.named_inputs)[0]
        marks, context, names = self._marks(), Context(), set[str]()
        inputs: dict[object, Input] = {}
        leaves: list[Input | None] = [None] * len(paths)
        for i, (place, (path, leaf)) in enumerate(zip(self._places(), paths, strict=True)):
            is_tensor, own = isinstance(leaf, torch.Tensor), marks[i] if marks else {}
            # A tensor that is passed twice is one input, unless it is marked in two ways.
            key = (id(leaf), repr(sorted(own.items()))) if is_tensor else place
            if (is_tensor or own) and key not in inputs:
                name = _name(path, names)
                sizes: list[Any] = list(leaf.shape) if is_tensor else [leaf]
                for axis, mark in own.items():
                    size: Size = torch_dim(mark, f"{name}_{axis}" if is_tensor else name, self.origin)
                    sizes[axis], context = size.value, self._joined(context, size.context)
                inputs[key] = Input(name, leaf, tuple(sizes), own)
            leaves[place] = inputs.get(key)
        return leaves, {name: replace(dim, origin=self.origin) for name, dim in context.dims.items()}

    def _places(self) -> list[int]:
        """Where each leaf of the named inputs is among those of `(args, kwargs)`."""
        counter = count()

        def numbered(value: Any) -> list[int]:
            return [next(counter) for _ in private.tree_leaves(value)]

        args, kwargs = tuple(map(numbered, self.args)), {k: numbered(v) for k, v in self.kwargs.items()}
        return list(private.tree_leaves(private.named_inputs(self.model, args, kwargs)))

    def _joined(self, first: Context, second: Context) -> Context:
        try:
            return Context({**first.dims, **(first | second).dims})
        except SpecError as error:
            raise MalformedShapes(error.cause, self.origin) from None

    def plain_shapes(self) -> Any:
        """A ShapesCollection or AdditionalInputs as containers, which also fit copies of the examples."""
        shapes = self.dynamic_shapes
        is_builder = hasattr(shapes, "dynamic_shapes")
        return shapes.dynamic_shapes(self.model, self.args, self.kwargs) if is_builder else shapes

    def _marks(self) -> list[dict[int, Any]]:
        """The dynamic axes of each leaf of the named inputs; empty if there are none at all."""
        shapes, marks = self.dynamic_shapes, list[dict[int, Any]]()

        def visit(path: Any, leaf: Any, shape: Any) -> None:
            if isinstance(leaf, torch.Tensor):
                pairs = shape.items() if isinstance(shape, dict) else enumerate(shape or ())
                own = {axis % leaf.ndim: mark for axis, mark in pairs if -leaf.ndim <= axis < leaf.ndim}
            else:
                own = {0: shape} if type(leaf) is int else {}
            marks.append({axis: mark for axis, mark in own.items() if _is_dynamic(mark)})

        try:
            if shapes := self.plain_shapes():
                private.pair_with_shapes(visit, self.named_inputs, shapes)
        except SpecError:
            raise
        except (RuntimeError, ValueError, TypeError, LookupError, AssertionError) as error:
            cause = re.sub(r"\s*For more information about this error.*", "", str(error), flags=re.DOTALL)
            raise MalformedShapes(misfit(self.model, self.named_inputs, shapes, cause), self.origin) from None
        return marks

    @property
    def leaves(self) -> list[Input | None]:
        """One for each leaf of `(args, kwargs)` in pytree order; None for a plain value."""
        return self._bound[0]

    @property
    def named_leaves(self) -> list[Input | None]:
        """The same, in the order of `named_inputs`."""
        return [self.leaves[place] for place in self._places()]

    @property
    def inputs(self) -> list[Input]:
        return list({id(leaf): leaf for leaf in self.leaves if leaf}.values())

    @property
    def dims(self) -> dict[str, DimDeclaration]:
        return self._bound[1]

    def with_inputs(self, make: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """New `(args, kwargs)` of the same structure, with `make(input)` for each Input."""
        flat, structure = private.tree_flatten((self.args, self.kwargs))
        made = {id(given): make(given) for given in self.inputs}
        leaves = [made[id(given)] if given else leaf for given, leaf in zip(self.leaves, flat, strict=True)]
        rebuilt: tuple[tuple[Any, ...], dict[str, Any]] = private.tree_unflatten(leaves, structure)
        return rebuilt

    def arranged(self, tensors: Mapping[str, Any], value: Evaluator) -> Arguments:
        """`(args, kwargs)` around these tensors, which go by the inputs' names."""
        return self.with_inputs(
            lambda given: (
                tensors[given.name]
                if given.name in tensors
                else _resized(given.example, [*map(value, given.sizes)])
            )
        )

    def inputs_at(self, sizes: Mapping[str, int]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Copies of the examples, repeated or cut to these values of the dims."""
        point = {dim.var: sizes[name] for name, dim in self.dims.items()}
        return self.with_inputs(
            lambda given: _resized(given.example, [evaluate(n, point) for n in given.sizes])
        )


def _is_dynamic(mark: Any) -> bool:
    return (
        mark is not None
        and not isinstance(mark, int)
        and getattr(getattr(mark, "type", None), "name", "") != "STATIC"
    )


def _name(path: Any, taken: set[str]) -> str:
    name = "_".join(re.sub(r"\W+", "_", str(key)).strip("_") for key in path)
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _resized(example: Any, sizes: list[int]) -> Any:
    if not isinstance(example, torch.Tensor):
        return sizes[0]
    result = torch.empty_permuted(sizes, memory_order(example), dtype=example.dtype, device=example.device)
    if not example.numel():
        return result.zero_()
    source = example.detach()
    for axis, size in enumerate(sizes):
        if size != source.shape[axis]:
            source = source.index_select(axis, torch.arange(size, device=source.device) % source.shape[axis])
    return result.copy_(source)
