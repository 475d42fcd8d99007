"""Choosing what to run for a Spec."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.files import Loaded
from shapesmt.fuzzing.target import Target
from shapesmt.spec.constraints import Constraints

if TYPE_CHECKING:
    from shapesmt.frontends.onnx.assemble import Followed
    from shapesmt.frontends.pytorch.call import ExportCall

type Real = Callable[..., Any] | Mapping[str, Callable[..., Any]] | None


@contextmanager
def needing(extra: str, origin: Origin) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "numpy", "onnxruntime"):
            raise
        cause = f"fuzzing this needs {error.name}; install it with: pip install 'shapesmt[{extra}]'"
        raise SpecError(cause, origin) from None


def target_for(
    constraints: Constraints,
    source: Loaded,
    call: ExportCall | None,
    graph: Followed | None,
    real: Real,
    export: bool | None,
) -> Target:
    origin = Origin(constraints.file)
    if export and call is None:
        raise SpecError("only a model can be exported", origin)
    if graph is not None and real is None:
        with needing("onnx", origin):
            from shapesmt.fuzzing.targets.graphs import GraphTarget

            target: Target = GraphTarget(graph)
    else:
        with needing("torch", origin):
            target = _in_torch(constraints, source, call, real, export)
    if source.file and real is None:
        options = "".join(f", {name}={value!r}" for name, value in source.options.items())
        target.loader = f"shapesmt.load({source.file!r}{options})"
    target.arguments = ", real" * (real is not None)
    return target


def _in_torch(
    constraints: Constraints, source: Loaded, call: ExportCall | None, real: Real, export: bool | None
) -> Target:
    origin = Origin(constraints.file)
    are_ops = isinstance(real, Mapping) and source.kind == "spec" and all(map(callable, real.values()))
    if not (real is None or callable(real) or are_ops):
        raise SpecError("`real` must be a function; or, for a spec, a dict of its ops' functions", origin)
    if call is not None:
        from shapesmt.fuzzing.targets.models import ModelTarget

        by_default = real is None and call.exporter == "torch.export.export"
        return ModelTarget(constraints, call, real, exports=by_default if export is None else export)
    if callable(real):
        from shapesmt.fuzzing.targets.functions import FunctionTarget

        return FunctionTarget(constraints, real)
    if source.kind == "spec":
        from shapesmt.fuzzing.targets.specs import SpecTarget

        return SpecTarget(constraints, real or {})
    if source.kind == "archive":
        raise SpecError(
            "loading an archive can run code from it, which shapesmt never does; fuzz its export script, or "
            "load it yourself: shapesmt.load(FILE).fuzz(torch.export.load(FILE).module())",
            origin,
        )
    what = {"log": "a log holds only guards", "saved": "a saved spec holds only formulas"}
    if source.kind in what:
        raise SpecError(
            f"{what[source.kind]}, so there is nothing to run; fuzz the script or the spec", origin
        )
    raise SpecError("this Spec keeps no ops to run; pass the function that it describes", origin)
