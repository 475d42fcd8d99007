"""Views by strides, and changes of shape in place."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

from shapesmt.rules.arguments import Ints, at_least, needs_dtype, needs_shape, spread
from shapesmt.rules.exact import exactly
from shapesmt.rules.families import views  # noqa: F401 (the in-place forms derive from its rules)
from shapesmt.rules.families.diagonals import scattered
from shapesmt.rules.formats import MemoryFormat, layout_in, shared_format
from shapesmt.rules.layouts import is_contiguous, layout_of, packed
from shapesmt.rules.mutation import always, needs_unexpanded
from shapesmt.rules.ranges.bounds import nonempty
from shapesmt.rules.registry import METHOD, overloads, rule
from shapesmt.rules.storage import extent, grouped_strides, may_be_offset, needs_adjacent_elements
from shapesmt.spec.builder import running
from shapesmt.spec.dtypes import FULL_FLOATS, QUANTIZED, category, complex_of, real_of
from shapesmt.spec.tensor import Layout, Shape, TensorType, equal_shapes
from shapesmt.spec.tracing import may_fail_if, require, unknown_if
from shapesmt.terms import Int, both, either, negate, product, same


@rule(keeps="all", rare=True)
def view_as_real(input: TensorType) -> TensorType:
    require(category(input.dtype) == 3, "{op} needs a complex tensor, got {}", input.dtype)
    layout = input.layout and Layout((*(2 * step for step in input.layout.strides), 1), input.layout.known)
    return TensorType((*input.shape, 2), real_of(input.dtype), layout)


@rule(keeps="all", rare=True, reads_provenance=True)
def view_as_complex(input: TensorType) -> TensorType:
    needs_dtype(input.dtype, ("float16", *FULL_FLOATS))
    require(input.ndim > 0 and input.shape[-1] == 2, "{op} needs a last size of 2, got {}", input.shape)
    needs_adjacent_elements(input)
    may_fail_if(may_be_offset(input), "{op} depends on where a slice starts in its storage")
    # Where the last size is 2, so is the factor of it in each stride of a new tensor.
    layout = input.layout and Layout(grouped_strides(input, 2, checks_all=False), input.layout.known)
    return TensorType(input.shape[:-1], complex_of(input.dtype), layout)


@rule(aliases=True, rare=True)
def as_strided(
    input: TensorType, size: Sequence[Int], stride: Sequence[Int], storage_offset: Int | None = None
) -> TensorType:
    shape, strides, offset = tuple(size), tuple(stride), 0 if storage_offset is None else storage_offset
    require(len(shape) == len(strides), "{op} needs a stride for each size, got {} and {}", strides, shape)
    at_least(0, "each size", *shape)
    at_least(0, "each stride", *strides)
    at_least(0, "the offset", offset)
    own, known, _ = layout_of(input)
    available = input.numel() if input.layout is None else extent(input.shape, own)
    fits = either(product(shape) == 0, both(known, offset + extent(shape, strides) <= available))
    may_fail_if(negate(fits), "{op} reaches past the tensor, and its storage may or may not be larger")
    is_exact = all(same(step, 0) or nonempty(shape).proves(step >= 1) for step in strides)
    return TensorType(shape, input.dtype, exactly(strides) if is_exact else Layout(strides))


@rule()
def as_strided_scatter(
    input: TensorType,
    src: TensorType,
    size: Sequence[Int],
    stride: Sequence[Int],
    storage_offset: Int | None = None,
) -> TensorType:
    result = scattered(input, src)
    window = as_strided(result, size, stride, storage_offset)
    needs_shape(src, window.shape, "a source")
    needs_unexpanded(window)
    return result


def _retyped(x: TensorType, result: TensorType) -> TensorType:
    provenance = running.get().provenance
    if x.requires_grad:
        require(x in provenance.derived, "{op} cannot change a leaf that requires grad in place")
        may_fail_if(len(provenance.sharers(x)) > 1, "{op} changes what may be a view, while autograd records")
    provenance.overwrite(x, retypes=True)
    return replace(result)


def _retyping(function: Callable[..., TensorType]) -> Callable[..., TensorType]:
    @wraps(function)
    def change(input: TensorType, *args: Any, **kwargs: Any) -> TensorType:
        return _retyped(input, function(input, *args, **kwargs))

    return change


def _derive_in_place(names: str) -> None:
    for name in names.split():
        for source in overloads(name, method=True):
            rule(f"{METHOD}{name}_", keeps=source.keeps, is_view=always, rare=True)(
                _retyping(source.function)
            )


_derive_in_place("squeeze unsqueeze transpose swapaxes swapdims t as_strided")


def _resized(x: TensorType, shape: Shape, layout: Layout | None) -> TensorType:
    unknown_if(x.dtype in QUANTIZED, "{op} has no rule for quantized tensors")
    require(not x.requires_grad, "{op} cannot resize a tensor that requires grad")
    at_least(0, "each size", *shape)
    return _retyped(x, TensorType(shape, x.dtype, layout))


@rule("Tensor.resize_", is_view=always, rare=True)
def resize(input: TensorType, *size: Ints, memory_format: MemoryFormat = None) -> TensorType:
    shape = spread(size)
    if memory_format is not None or input.layout is None:
        return _resized(input, shape, layout_in(shape, memory_format))
    # The strides stay if the shape does.
    stays = equal_shapes(input.shape, shape)
    layout = input.layout if stays is True else packed(shape, either(negate(stays), is_contiguous(input)))
    return _resized(input, shape, layout)


@rule("resize_as_", is_view=always, rare=True, unread=("the_template",))
def resize_as(
    input: TensorType, the_template: TensorType, *, memory_format: MemoryFormat = None
) -> TensorType:
    shape = the_template.shape
    if memory_format == "preserve_format":
        return _resized(input, shape, shared_format([the_template], shape))
    return resize(input, shape, memory_format=memory_format)
