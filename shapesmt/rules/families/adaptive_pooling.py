"""Pooling to a given size, and unpooling."""

from collections.abc import Sequence

from shapesmt.rules.arguments import Ints, at_least, needs_dtype, needs_rank, needs_shape, same_dtype
from shapesmt.rules.indices import check_indices
from shapesmt.rules.layouts import packed, result_of
from shapesmt.rules.registry import rule
from shapesmt.rules.windows import (
    each_axis,
    images,
    loosely_require,
    not_empty,
    pooled_result,
    scaled,
    with_positions,
)
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import COMPLEX, FLOATS
from shapesmt.spec.tensor import Shape, TensorType, equal_shapes
from shapesmt.spec.tracing import fail, require, unknown, unknown_if
from shapesmt.terms import Bool, Int, any_of, both, negate, product

Sizes = Int | Sequence[Int | None]
Pair = tuple[TensorType, TensorType]


def _wanted(x: TensorType, rank: int, output_size: Sizes) -> Shape:
    """None keeps the size of an axis."""
    if isinstance(output_size, Sequence):
        require(x.ndim > rank, "{op} needs at least {} axes, got {}", rank + 1, x.shape)
        require(rank > 1 or all(n is not None for n in output_size), "{op} cannot take None for a size")
        require(len(output_size) == rank, "{op} needs {} output sizes, got {}", rank, len(output_size))
        output_size = [old if n is None else n for old, n in zip(x.shape[-rank:], output_size, strict=True)]
    return each_axis(output_size, rank, "output_size")


def _check_kernel_dtype(x: TensorType, sizes: Shape) -> None:
    if x.dtype not in FLOATS:
        unknown_if(any_of(n == 0 for n in sizes), "{op} may not check the dtype of an empty result")
    needs_dtype(x.dtype, FLOATS)


def adaptive_averages(x: TensorType, sizes: Shape, *, may_use_mean: bool = True) -> TensorType:
    """Pooling to one pixel is a mean, which takes more ranks, dtypes and empty tensors."""
    rank = len(sizes)
    is_mean: Bool = both(may_use_mean, *(n == 1 for n in sizes))
    if rank > 1 and x.ndim not in (rank + 1, rank + 2):
        unknown_if(is_mean, "{op} has no rule for an input of this rank")
    batch, channels, spatial = images(x, rank)
    is_empty = any_of(n == 0 for n in (*batch, channels, *sizes))
    for size in sizes:
        loosely_require(is_empty, size >= 0, "{op} needs the output size to be at least 0, got {}", size)
    not_empty(x, x.shape[1:] if rank == 3 else spatial, unless=is_mean)
    if x.dtype in COMPLEX:
        unknown_if(is_mean, f"{{op}} on {x.dtype} has no rule")
    _check_kernel_dtype(x, sizes)
    shape = (*batch, channels, *sizes)
    if x.layout is None:
        return TensorType(shape, x.dtype)
    if rank == 3 or not batch:
        return TensorType(shape, x.dtype, packed(shape))
    layout = pooled_result(x, rank, shape).layout
    if layout and layout.exact and is_mean is not False:  # the mean of an empty image is not empty
        is_exact = both(layout.exact.known, *(size != 0 for size in spatial))
        layout = layout._replace(exact=layout.exact._replace(known=is_exact))
    return TensorType(shape, x.dtype, layout)


def _adaptive_maxima(x: TensorType, sizes: Shape) -> Pair:
    batch, channels, spatial = images(x, len(sizes))
    at_least(0, "the output size", *sizes)
    not_empty(x, x.shape[1:])
    _check_kernel_dtype(x, sizes)
    shape = (*batch, channels, *sizes)
    maxima = TensorType(shape, x.dtype) if len(sizes) == 3 else pooled_result(x, len(sizes), shape)
    return with_positions(maxima, spatial)


def _fractional_maxima(
    x: TensorType,
    rank: int,
    kernel_size: Ints,
    output_size: Ints | None,
    ratio: Number | Sequence[Number] | None,
    samples: TensorType | None,
) -> Pair:
    batch, channels, spatial = images(x, rank)
    if output_size is None:
        if ratio is None:
            fail("{op} needs an output_size or an output_ratio")
        require(rank == 3 or isinstance(ratio, Sequence), "{op} needs a list for output_ratio")
        ratios = ratio if isinstance(ratio, Sequence) else (ratio,) * rank
        require(len(ratios) == 2 if rank == 2 else len(ratios) >= 3, "{op} needs {} ratios", rank)
        output_size = tuple(map(scaled, spatial, ratios, strict=False))
    sizes, kernel = each_axis(output_size, rank, "output_size"), each_axis(kernel_size, rank, "kernel_size")
    unknown_if(any_of(n < 1 for n in kernel), "{op} does not check that its kernel size is positive")
    at_least(0, "the output size", *sizes)
    not_empty(x, x.shape[1:])
    for size, count, window in zip(spatial, sizes, kernel, strict=True):
        fits = count + window <= size + (rank == 2)
        require(fits, "{op} cannot fit {} windows of {} in an axis of size {}", count, window, size)
    shape = (*batch, channels, *sizes)
    unknown_if(any_of(n == 0 for n in sizes), "{op} to an empty image has no rule")
    needs_dtype(x.dtype, FLOATS)
    if samples is not None:
        same_dtype(x, samples)
        fits = samples.ndim == 3 and both(
            samples.shape[0] >= product(batch), equal_shapes(samples.shape[1:], (channels, rank))
        )
        unknown_if(both(x.numel() == 0, negate(fits)), "{op} of an empty tensor may not check its samples")
        require(
            fits, "{op} needs samples of shape {}, got {}", (product(batch), channels, rank), samples.shape
        )
    return with_positions(TensorType(shape, x.dtype), spatial)


def _unpooled_sizes(
    spatial: Shape, kernel: Shape, strides: Shape, pads: Shape, wanted: Sequence[Int] | None
) -> Shape:
    rank, windows = len(spatial), zip(spatial, kernel, strides, pads, strict=True)
    sizes = tuple((size - 1) * stride + window - 2 * pad for size, window, stride, pad in windows)
    if wanted is None:
        return sizes
    chosen = each_axis(wanted[2:] if len(wanted) == rank + 2 else wanted, rank, "output_size")
    for size, usual, stride in zip(chosen, sizes, strides, strict=True):
        low, high = usual - stride + 1, usual + stride - 1
        require(
            both(low <= size, size <= high), "{op} needs an output size of {} to {}, got {}", low, high, size
        )
    return chosen


def _register(rank: int) -> None:
    @rule(f"adaptive_avg_pool{rank}d")
    def adaptive_avg_pool(input: TensorType, output_size: Sizes) -> TensorType:
        return adaptive_averages(input, _wanted(input, rank, output_size))

    @rule(f"aten.adaptive_avg_pool{rank}d")
    def aten_adaptive_avg_pool(input: TensorType, output_size: Ints) -> TensorType:
        require(rank == 1 or isinstance(output_size, Sequence), "{op} needs a list for output_size")
        return adaptive_averages(input, each_axis(output_size, rank, "output_size"))

    @rule(f"adaptive_max_pool{rank}d")
    def adaptive_max_pool(
        input: TensorType, output_size: Sizes, return_indices: bool = False
    ) -> TensorType | Pair:
        results = _adaptive_maxima(input, _wanted(input, rank, output_size))
        return results if return_indices else results[0]

    @rule(f"adaptive_max_pool{rank}d_with_indices")
    def adaptive_max_pool_with_indices(
        input: TensorType, output_size: Sizes, return_indices: bool = False
    ) -> Pair:
        return _adaptive_maxima(input, _wanted(input, rank, output_size))

    @rule(f"max_unpool{rank}d")
    def max_unpool(
        input: TensorType,
        indices: TensorType,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        output_size: Sequence[Int] | None = None,
    ) -> TensorType:
        batch, channels, spatial = images(input, rank)
        options = (kernel_size, kernel_size if stride is None else stride, padding)
        if any(isinstance(value, Sequence) and len(value) != rank for value in options):
            unknown("{op} has a rule only for lists with one value for each spatial axis")
        kernel, strides, pads = (each_axis(value, rank, "a window") for value in options)
        sizes = _unpooled_sizes(spatial, kernel, strides, pads, output_size)
        at_least(0, "the output size", *sizes)
        at_least(1, "the stride", *(strides if rank == 3 else ()))
        require(indices.dtype == "int64", "{op} needs indices of int64, got {}", indices.dtype)
        needs_shape(indices, input.shape, "indices")
        not_empty(input, input.shape[1:])
        unknown_if(any_of(n == 0 for n in sizes), "{op} to an empty image has no rule")
        needs_dtype(input.dtype, FLOATS)
        check_indices(indices, product(sizes))
        shape = (*batch, channels, *sizes)
        if rank == 1:
            return result_of([input], shape, input.dtype)
        return pooled_result(input, rank, shape) if rank == 2 else TensorType(shape, input.dtype)


def _register_images(rank: int) -> None:
    @rule(f"aten._adaptive_avg_pool{rank}d")
    def adaptive_avg_kernel(input: TensorType, output_size: Sequence[Int]) -> TensorType:
        return adaptive_averages(input, each_axis(output_size, rank, "output_size"), may_use_mean=False)

    @rule(f"fractional_max_pool{rank}d", is_random=True, rejects_grad=("_random_samples",))
    def fractional_max_pool(
        input: TensorType,
        kernel_size: Ints,
        output_size: Ints | None = None,
        output_ratio: Number | Sequence[Number] | None = None,
        return_indices: bool = False,
        _random_samples: TensorType | None = None,
    ) -> TensorType | Pair:
        results = _fractional_maxima(input, rank, kernel_size, output_size, output_ratio, _random_samples)
        return results if return_indices else results[0]

    @rule(f"fractional_max_pool{rank}d_with_indices", is_random=True, rejects_grad=("_random_samples",))
    def fractional_max_pool_with_indices(
        input: TensorType,
        kernel_size: Ints,
        output_size: Ints | None = None,
        output_ratio: Number | Sequence[Number] | None = None,
        return_indices: bool = False,
        _random_samples: TensorType | None = None,
    ) -> Pair:
        return _fractional_maxima(input, rank, kernel_size, output_size, output_ratio, _random_samples)


for _rank in (1, 2, 3):
    _register(_rank)
for _rank in (2, 3):
    _register_images(_rank)


@rule("aten._adaptive_avg_pool2d_backward")
def adaptive_avg_pool2d_backward(grad_output: TensorType, self: TensorType) -> TensorType:
    needs_rank(self, 3, 4)
    needs_rank(grad_output, self.ndim, name="a gradient")
    unknown_if(self.numel() == 0, "{op} of an empty tensor has no rule")
    not_empty(grad_output, grad_output.shape[1:])
    fits = equal_shapes(grad_output.shape[:-2], self.shape[:-2])
    unknown_if(negate(fits), "{op} may not notice a gradient of the wrong shape")
    same_dtype(self, grad_output)
    needs_dtype(self.dtype, FLOATS)
    return pooled_result(self, 2, self.shape)
