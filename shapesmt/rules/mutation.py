"""Ops that write in place."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

from shapesmt.rules.layouts import layout_of
from shapesmt.rules.registry import METHOD, overloads, rule
from shapesmt.spec.builder import running
from shapesmt.spec.devices import CPU
from shapesmt.spec.dtypes import can_cast, category
from shapesmt.spec.tensor import ANY_VALUES, TensorType, equal_shapes
from shapesmt.spec.tracing import may_fail_if, require, unknown_if
from shapesmt.terms import Bool, any_of, both, either, negate


def needs_unexpanded(target: TensorType) -> None:
    if target.layout is not None and target not in running.get().provenance.fresh:
        (strides, known, _), empty = layout_of(target), target.numel() == 0
        expanded = any_of(both(n > 1, step == 0) for n, step in zip(target.shape, strides, strict=True))
        may_fail_if(negate(known), "{op} writes in place to a tensor whose strides are not known")
        require(
            either(negate(known), negate(expanded), empty), "{op} cannot write in place to an expanded tensor"
        )


def written(
    target: TensorType, result: TensorType, *, allows_overlap: bool = False, checks_sources: Bool = True
) -> TensorType:
    """`target`, once an op has stored `result` in it.

    Where it `checks_sources`, torch rejects another argument that overlaps the target.
    """
    fits = equal_shapes(result.shape, target.shape)
    require(fits, "{op} cannot write a result of shape {} in place to {}", result.shape, target.shape)
    require(
        can_cast(result.dtype, target.dtype),
        "{op} cannot write {} in place to {}",
        result.dtype,
        target.dtype,
    )
    if not allows_overlap:
        needs_unexpanded(target)
    builder = running.get()
    provenance, sharers = builder.provenance, builder.provenance.sharers(target)
    is_leaf = target.requires_grad and target not in provenance.derived
    require(not is_leaf, "{op} cannot write in place to a leaf that requires grad")
    grad = any(x.requires_grad for x in builder.arguments)
    unknown_if(grad and category(target.dtype) < 2, "{op} writes to integers, while autograd records")
    may_fail_if(
        grad and len(sharers) > 1 and target not in provenance.fresh,
        "{op} writes in place to what may be a view, while autograd records",
    )
    may_fail_if(
        any(x is not target and x in sharers for x in builder.arguments) and checks_sources,
        "{op} writes in place to memory that it may also read",
    )
    provenance.overwrite(target, retypes=grad != target.requires_grad)
    after = replace(
        target, values=result.values if result.dtype == target.dtype else ANY_VALUES, requires_grad=grad
    )
    provenance.share([target, after])
    return after


def always(*args: object, **kwargs: object) -> bool:
    """The `is_view` of an op that returns the tensor it writes to."""
    return True


def in_place(names: str) -> None:
    """Derives the method `name_` from the rules of each `name`."""
    for name in names.split():
        for source in overloads(name, method=True):
            options = {**vars(source), "keeps": None, "aliases": False, "is_view": always}
            for derived in ("function", "signature", "hints"):
                options.pop(derived, None)
            rule(f"{METHOD}{name}_", **options)(_writing(source.function))


def _writing(function: Callable[..., TensorType]) -> Callable[..., TensorType]:
    @wraps(function)
    def write(input: TensorType, *args: Any, **kwargs: Any) -> TensorType:
        require(isinstance(input, TensorType), "{op} needs a tensor to write to")
        if input.device == CPU:  # not even a 0-dim one can take a result from another device
            for x in running.get().arguments:
                require(x.device == CPU, "{op} cannot write a result on {} to a tensor on the CPU", x.device)
        return written(input, function(input, *args, **kwargs))

    return write
