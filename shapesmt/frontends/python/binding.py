"""Binding example inputs, with a `dynamic_shapes` structure or `dynamic_dim` constraints, to tensors."""

import copy
import dataclasses
import inspect
import keyword
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from shapesmt.errors import Origin, SpecError, did_you_mean
from shapesmt.frontends.python.adoption import adopt_type, bound_examples
from shapesmt.frontends.python.origins import caller
from shapesmt.frontends.python.sizes import Context, Dim, ExampleAxis, Expression, Size, dim_call
from shapesmt.frontends.python.tensors import Tensor, run
from shapesmt.frontends.python.types import UNSTATED
from shapesmt.frontends.python.types import TensorType as PublicType
from shapesmt.lattice.inputs import input_of
from shapesmt.rules.signatures import describe
from shapesmt.spec.builder import Builder
from shapesmt.spec.constraints import DimDeclaration, Extent
from shapesmt.spec.dtypes import DEFAULT
from shapesmt.spec.supply import Arguments
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import MAX_SIZE, term_of, variable


def dynamic_dim(tensor: Any, axis: int) -> Any:
    """The size of an axis: of a Spec's tensor, or of an example that `Spec.bind` is to make dynamic there."""
    if not hasattr(tensor, "shape") or isinstance(axis, bool) or not isinstance(axis, int):
        raise SpecError("dynamic_dim needs something with a .shape, and an integer axis", caller())
    rank = len(tensor.shape)
    if not -rank <= axis < rank:
        raise SpecError(f"dynamic_dim: a tensor of rank {rank} has no axis {axis}", caller())
    if isinstance(tensor, Tensor):
        if isinstance(size := tensor.shape[axis], int):
            raise SpecError(
                f"axis {axis} is fixed at {size}; give it a Dim, or None, in spec.tensor()", caller()
            )
        return size
    # Two live objects never share an id, and the context keeps this one alive.
    placeholder = variable(f"dynamic_dim(<{id(tensor):x}>, {axis % rank})", "helper")
    return Size(term_of(placeholder), Context(axes={placeholder: ExampleAxis(tensor, axis % rank)}))


def check_tensor_name(name: object) -> None:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise SpecError(f"the name of a tensor must be an identifier, not {name!r}", caller())


def declare_tensor(builder: Builder, name: str, shape: Any, dtype: object, **properties: Any) -> Tensor:
    """None stands for a new dim, named after the tensor and the axis."""
    check_tensor_name(name)
    if name in builder.constraints.tensors or name in builder.constraints.dims:
        raise SpecError(f"`{name}` is already defined in this Spec", caller())
    if isinstance(shape, PublicType):
        if any(value is not UNSTATED for value in (dtype, *properties.values())):
            raise SpecError("give either a TensorType, or a shape with its properties", caller())
        wanted = shape
    elif shape is None:
        wanted = PublicType(None, dtype, **properties)
    elif isinstance(shape, Iterable) and not isinstance(shape, str):
        wanted = PublicType([_axis(size, f"{name}_{i}") for i, size in enumerate(shape)], dtype, **properties)
    else:
        raise SpecError(f"the shape of `{name}` must be a list of sizes, not {describe(shape)}", caller())

    def step() -> TensorType:
        partial = adopt_type(builder, wanted)
        if name in builder.constraints.dims:
            raise SpecError(f"`{name}` names both a dim and a tensor")
        return input_of(name, partial, {})

    tensor: Tensor = run(builder, step, f"`{name}`")
    tensor.name = name
    builder.name(name, tensor.cases, is_input=True)
    return tensor


def _axis(size: Any, unnamed: str) -> Any:
    return Dim(unnamed) if size is None else _ours(size, unnamed)


def memory_order(example: Any) -> list[int]:
    """The axes of a torch tensor, outermost first. One with gaps counts as being in order."""
    axes = list(range(example.ndim))
    order = sorted(axes, key=lambda axis: -example.stride(axis))
    return order if not example.is_contiguous() and example.permute(order).is_contiguous() else axes


def _properties(example: Any) -> dict[str, Any]:
    """Those of a real tensor that differ from the defaults. Its strides give only the order of its axes."""
    if (
        not hasattr(example, "is_contiguous")
        or isinstance(example, Tensor)
        or str(example.layout) != "torch.strided"
    ):
        return {}
    found = {
        "requires_grad": example.requires_grad and example.is_leaf,
        "device": "cpu" if example.is_meta else example.device,
    }
    if example.is_contiguous():
        return found
    order = memory_order(example)
    return found | ({"order": order} if example.permute(order).is_contiguous() else {"strides": None})


def _is_torch(value: object) -> bool:
    """torch's Dims are recognised by their module, so that torch is never imported."""
    return any(kind.__module__ == "torch.export.dynamic_shapes" for kind in type(value).__mro__)


def _hint(value: Any) -> str | None:
    """AUTO, DYNAMIC or STATIC, for one of torch's hints."""
    return getattr(getattr(value, "type", value), "name", None) if _is_torch(value) else None


def _ours(size: Any, unnamed: str) -> Any:
    if not _is_torch(size):
        return size
    if hasattr(size, "root"):
        return size.fn(_ours(size.root, unnamed))
    if _hint(size) == "STATIC":
        raise SpecError("Dim.STATIC needs an example to take its size from; write the size itself", caller())
    name = unnamed if _hint(size) else size.__name__
    low, high = getattr(size, "min", None), getattr(size, "max", None)
    extent = Extent(max(low or 0, 1), high if isinstance(high, int) and high < MAX_SIZE else None)
    Dim(name)  # checks the name
    dim = DimDeclaration(name, extent, caller(), dim_call(name, extent), admits_zero=not low)
    return Size(term_of(dim.var), Context({name: dim}))


def torch_dim(mark: Any, unnamed: str, origin: Origin) -> Size:
    """One of torch's Dims or hints, as a size over its root."""
    size = _ours(mark, unnamed)
    if not isinstance(size, Size):
        raise SpecError(
            f"an axis must be marked with a Dim, an integer or None, not {describe(mark)}", origin
        )
    return size


def _children(value: Any) -> dict[Any, Any] | None:
    if hasattr(value, "shape") and not _is_record(value):
        return None
    if isinstance(value, Mapping):
        return dict(value)
    if _is_record(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(enumerate(value)) if isinstance(value, tuple | list) else None


def _is_record(value: Any) -> bool:
    """A dataclass that holds inputs, as opposed to one that stands for a tensor."""
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return False
    return not isinstance(getattr(value, "shape", None), Sequence)


def _outline(value: Any) -> str:
    """The `dynamic_shapes` that would fit this input."""
    children = _children(value)
    if children is None:
        return f"<axes of {list(value.shape)}>" if hasattr(value, "shape") else "None"
    if isinstance(value, tuple | list):
        inner = ", ".join(map(_outline, children.values()))
        return f"[{inner}]" if isinstance(value, list) else f"({inner}{',' * (len(children) == 1)})"
    return "{" + ", ".join(f"{key!r}: {_outline(child)}" for key, child in children.items()) + "}"


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(getattr(function, "forward", function))


def named_arguments(
    function: Callable[..., Any] | None, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    if not isinstance(args, tuple | list):
        raise SpecError(
            f"args must be a tuple of example inputs, not {describe(args)}; for one input write (x,)"
        )
    if function is None:
        return {**{f"arg{i}": value for i, value in enumerate(args)}, **kwargs}
    try:
        return dict(_signature(function).bind(*args, **kwargs).arguments)
    except TypeError as error:
        raise SpecError(f"the example inputs do not fit the function: {error}") from None


class Binder:
    def __init__(self, builder: Builder, inputs: dict[str, Any], constraints: Sequence[Any]) -> None:
        self._builder = builder
        self._inputs = inputs
        axes = [
            axis
            for item in constraints
            if isinstance(item, Expression)
            for axis in item.context.axes.values()
        ]
        # An example that is passed twice has one dim for a marked axis.
        self._marked: dict[tuple[int, int], Dim | None] = {
            (id(example), axis): None for example, axis in axes
        }
        self._leaves: list[tuple[Any, str, list[Any]]] = []
        self._names = {*builder.constraints.tensors, *builder.constraints.dims}

    def bind(self, dynamic_shapes: Any) -> dict[str, Any]:
        """Checks the whole structure first, so that a mismatch leaves the Spec as it was."""
        self._collect(self._inputs, dynamic_shapes, "dynamic_shapes", "")
        bound: dict[str, Any] = self._replaced(
            self._inputs, iter([self._declare(*leaf) for leaf in self._leaves])
        )
        return bound

    def arranged(
        self, tensors: Mapping[str, Any], function: Callable[..., Any] | None, positional: int
    ) -> Arguments:
        """`(args, kwargs)` like the examples, around these tensors."""
        named = self._replaced(self._inputs, (tensors[name] for _, name, _ in self._leaves))
        if function is None:
            return tuple(named.pop(f"arg{i}") for i in range(positional)), named
        bound = inspect.BoundArguments(_signature(function), named)
        return bound.args, bound.kwargs

    def _mismatch(self, path: str, problem: str) -> SpecError:
        return SpecError(f"{path} {problem}\nexpected this structure: {_outline(self._inputs)}")

    def _collect(self, value: Any, shapes: Any, path: str, name: str) -> None:
        children = _children(value)
        if children is None and hasattr(value, "shape"):
            name = re.sub(r"\W", "_", name)
            while name in self._names or keyword.iskeyword(name):
                name += "_"
            self._names.add(name)
            self._leaves.append((value, name, self._sizes(value, shapes, path, name)))
        elif children is None:
            if shapes is not None:
                raise self._mismatch(
                    path, f"must be None, because the input there is {describe(value)}, not a tensor"
                )
        else:
            for key, (step, inner) in self._paired(value, children, shapes, path).items():
                self._collect(children[key], inner, path + step, f"{name}_{key}" if name else str(key))

    def _paired(
        self, value: Any, children: dict[Any, Any], shapes: Any, path: str
    ) -> dict[Any, tuple[str, Any]]:
        if shapes is None:
            return dict.fromkeys(children, ("", None))
        given = None if isinstance(shapes, Expression) else _children(shapes)
        by_position = isinstance(value, tuple | list) or _is_record(value) or value is self._inputs
        if isinstance(shapes, tuple | list) and by_position:
            if len(shapes) != len(children):
                raise self._mismatch(
                    path, f"has {len(shapes)} entries, but the inputs there have {len(children)}"
                )
            return {key: (f"[{i}]", shapes[i]) for i, key in enumerate(children)}
        if given is None or isinstance(value, tuple | list) or isinstance(shapes, tuple | list):
            raise self._mismatch(
                path, f"is a {type(shapes).__name__}, but the input there is a {type(value).__name__}"
            )
        for key in given.keys() - children.keys():
            hint = did_you_mean(str(key), map(str, children))
            if value is self._inputs and "arg0" in children:
                hint += "; pass model=... so that positional inputs have their names"
            raise self._mismatch(path, f"has the key {key!r}, which the inputs lack{hint}")
        if missing := [key for key in children if key not in given]:
            raise self._mismatch(path, f"lacks the key {missing[0]!r}; use None for a static input")
        return {key: (f"[{key!r}]", given[key]) for key in children}

    def _sizes(self, example: Any, shapes: Any, path: str, name: str) -> list[Any]:
        try:
            sizes: list[Any] = [operator.index(size) for size in example.shape]
        except TypeError:
            raise SpecError(
                f"the shape of the example `{name}` must hold integers, not {example.shape!r}"
            ) from None
        rank = len(sizes)
        if isinstance(shapes, tuple | list) and len(shapes) != rank:
            raise self._mismatch(path, f"has {len(shapes)} entries, but the tensor there has {rank} axes")
        if not isinstance(shapes, Mapping | tuple | list | None):
            raise self._mismatch(
                path, "must be a dict from axis to Dim, a list with one entry for each axis, or None"
            )
        result = list(sizes)
        for axis in range(rank):
            if (key := (id(example), axis)) in self._marked:
                known = self._marked[key]
                result[axis] = self._marked[key] = Dim(f"{name}_{axis}") if known is None else known
        for axis, wanted in (_children(shapes) or {}).items():
            here = f"{path}[{axis!r}]"
            if type(axis) is not int or not -rank <= axis < rank:
                raise self._mismatch(here, f"names no axis: the tensor there has shape {sizes}")
            if type(wanted) is int and wanted != sizes[axis]:
                raise self._mismatch(here, f"is {wanted}, but the example has size {sizes[axis]} there")
            if isinstance(wanted, Size) or (_is_torch(wanted) and _hint(wanted) != "STATIC"):
                result[axis] = _ours(wanted, f"{name}_{axis % rank}")
            elif wanted is not None and type(wanted) is not int and not _is_torch(wanted):
                raise self._mismatch(here, f"must be a Dim, an integer or None, not {describe(wanted)}")
        return result

    def _declare(self, example: Any, name: str, sizes: list[Any]) -> Tensor:
        tensor = declare_tensor(
            self._builder, name, sizes, getattr(example, "dtype", DEFAULT), **_properties(example)
        )
        for _, bound in tensor.cases.arms:
            bound_examples.setdefault(self._builder, {})[id(example)] = (example, bound)
        return tensor

    def _replaced(self, value: Any, tensors: Any) -> Any:
        children = _children(value)
        if children is None:
            return next(tensors) if hasattr(value, "shape") else value
        items = {key: self._replaced(child, tensors) for key, child in children.items()}
        if isinstance(value, Mapping):
            return items
        if isinstance(value, tuple | list):
            return getattr(value, "_make", list if isinstance(value, list) else tuple)(items.values())
        record = copy.copy(value)
        for key, item in items.items():
            object.__setattr__(record, key, item)  # it may be frozen, and its __post_init__ may need data
        return record
