"""The export functions that a script may call, and their arguments as an ExportCall."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
import torch.onnx
import torch.onnx.utils

from shapesmt.errors import Origin, SpecError, did_you_mean
from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.call import ExportCall, MalformedShapes
from shapesmt.frontends.pytorch.state import restored
from shapesmt.spec.constraints import is_reserved

# What would save the result of an earlier call, from compiled code.
SAVERS = ((torch, "save"), (torch.export, "save"), (torch.jit, "save"))


class Settings:
    """The global settings of torch that a script may change."""

    def __init__(self) -> None:
        self._dtype = torch.get_default_dtype()
        self._autocast: Any = None

    def keep_autocast(self) -> None:
        """It belongs to the script's thread, so it is noted there."""
        self._autocast = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None

    @contextmanager
    def entered(self) -> Iterator[None]:
        outer = torch.get_default_dtype()
        torch.set_default_dtype(self._dtype)
        try:
            with torch.autocast("cpu", self._autocast) if self._autocast else nullcontext():
                yield
        finally:
            self._dtype = torch.get_default_dtype()
            torch.set_default_dtype(outer)


@contextmanager
def seeded() -> Iterator[None]:
    """Random examples must be the same each time, because the report rests on their range."""
    with restored():
        torch.default_generator.manual_seed(0)
        yield


class _UnwrittenProgram:
    """Stands for the result of an earlier torch.onnx.export."""

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Writes nothing."""

    optimize = save


def _of_export(given: dict[str, Any], origin: Origin) -> ExportCall:
    model, args, kwargs = given.pop("mod"), given.pop("args"), given.pop("kwargs", None)
    return ExportCall(model, args, dict(kwargs or {}), given.pop("dynamic_shapes", None), origin, given)


def _of_onnx(given: dict[str, Any], origin: Origin) -> ExportCall:
    """The other keywords are left out, since torch.export.export takes none of them."""
    args, kwargs = given.get("args", ()), given.get("kwargs")
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    if not kwargs and args and isinstance(args[-1], dict):
        args, kwargs = args[:-1], args[-1]
    call = ExportCall(given["model"], args, dict(kwargs or {}), None, origin, exporter="torch.onnx.export")
    if not given.get("dynamo", True) and given.get("training") in (None, torch.onnx.TrainingMode.EVAL):
        call.model.eval()  # as the TorchScript exporter does
    shapes = given.get("dynamic_shapes") or _shapes_of_axes(call, given)
    call.dynamic_shapes = _with_dims(shapes, {})
    return call


def _of_old_onnx(given: dict[str, Any], origin: Origin) -> ExportCall:
    return _of_onnx(given | {"dynamo": False}, origin)


def _shapes_of_axes(call: ExportCall, given: dict[str, Any]) -> Any:
    """`input_names` name the input tensors in order."""
    wanted = given.get("dynamic_axes")
    if not wanted:
        return None
    if not isinstance(wanted, Mapping):
        raise MalformedShapes("dynamic_axes must be a dict from names to axes", call.origin)
    tensors = [x for x in private.tree_leaves(call.named_inputs) if isinstance(x, torch.Tensor)]
    by_name = {name: x for name, x in call.named_inputs.items() if isinstance(x, torch.Tensor)}
    by_name |= dict(zip(given.get("input_names") or (), tensors, strict=False))
    shapes = torch.export.ShapesCollection()
    for name, axes in wanted.items():
        if name in (given.get("output_names") or ()):
            continue
        if name not in by_name:
            cause = f"dynamic_axes has `{name}`, which is neither in input_names nor in output_names"
            raise MalformedShapes(cause + did_you_mean(str(name), by_name), call.origin)
        rank, named = by_name[name].ndim, axes if isinstance(axes, Mapping) else dict.fromkeys(axes or ())
        if wrong := [axis for axis in named if not isinstance(axis, int) or not -rank <= axis < rank]:
            raise MalformedShapes(f"`{name}` has rank {rank}, and so no axis {wrong[0]!r}", call.origin)
        shapes[by_name[name]] = {i % rank: dim or f"{name}_{i % rank}" for i, dim in named.items()}
    return shapes.dynamic_shapes(call.model, call.args, call.kwargs)


def _with_dims(shapes: Any, dims: dict[str, Any]) -> Any:
    """ONNX names an axis by any string, and axes of one name have one size."""
    if isinstance(shapes, str):
        if shapes not in dims:
            name = re.sub(r"\W+", "_", shapes, flags=re.ASCII).strip("_")
            name = name if name.isidentifier() and not is_reserved(name) else f"dim_{name}"
            while any(dim.__name__ == name for dim in dims.values()):
                name += "_"
            dims[shapes] = torch.export.Dim(name)
        return dims[shapes]
    if type(shapes) is dict:
        return {key: _with_dims(value, dims) for key, value in shapes.items()}
    if type(shapes) in (tuple, list):
        return type(shapes)(_with_dims(item, dims) for item in shapes)
    return shapes


class Exporter(NamedTuple):
    """An export function of a module."""

    owner: Any
    name: str
    convert: Callable[[dict[str, Any], Origin], ExportCall]
    writes: bool

    def caught(self, real: Any, args: Any, kwargs: Any, origin: Origin) -> ExportCall:
        try:
            given = inspect.signature(real).bind(*args, **kwargs).arguments
        except TypeError as error:
            raise SpecError(f"this does not fit {self.owner.__name__}.{self.name}: {error}", origin) from None
        return self.convert(dict(given), origin)

    def pass_over(self, real: Any, args: Any, kwargs: Any) -> Any:
        """An earlier call. It is made if that is harmless, as the script may depend on how it ends."""
        return _UnwrittenProgram() if self.writes else real(*args, **kwargs)


_KNOWN = (
    Exporter(torch.export, "export", _of_export, writes=False),
    Exporter(torch.export, "draft_export", _of_export, writes=False),
    Exporter(torch.export, "export_for_training", _of_export, writes=False),
    Exporter(torch.onnx, "export", _of_onnx, writes=True),
    Exporter(torch.onnx.utils, "export", _of_old_onnx, writes=True),
)
# Each version of torch has only some of them.
EXPORTERS = [exporter for exporter in _KNOWN if hasattr(exporter.owner, exporter.name)]
