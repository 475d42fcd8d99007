"""Normalisation within each sample."""

from collections.abc import Sequence

from shapesmt.rules.arguments import Ints, at_least, kernel_needs, needs_dtype, needs_shape
from shapesmt.rules.formats import formatted, is_channels_last, is_dense_channels_last
from shapesmt.rules.layouts import is_contiguous, layout_of, packed, pointwise_result, result_of, viewable
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import DEFAULT, FLOATS, FULL_FLOATS, HALVES, INEXACT
from shapesmt.spec.tensor import Layout, Shape, TensorType, equal_shapes
from shapesmt.spec.tracing import branch, may_fail_if, require, unknown, unknown_if
from shapesmt.terms import Int, all_of, any_of, both, either, maximum, negate, product

Triple = tuple[TensorType, TensorType, TensorType]


def statistics_dtype(x: TensorType, *parameters: TensorType | None) -> str:
    """Parameters have the input's dtype, or are all float32 beside a 16-bit input."""
    needs_dtype(x.dtype, FLOATS)
    used = sorted({p.dtype for p in parameters if p is not None}) or [x.dtype]
    fits = used == [x.dtype] or (used == ["float32"] and x.dtype in HALVES)
    kernel_needs(fits, "{op} cannot use {} parameters on {}", " and ".join(used), x.dtype)
    return used[0]


def _check_trailing(x: TensorType, shape: Sequence[Int], weight: TensorType | None) -> None:
    fits = bool(shape) and equal_shapes(x.shape[-len(shape) :], shape)
    require(fits, "{op} needs an input that ends in {}, got {}", shape, x.shape)
    needs_shape(weight, shape, "a weight")


@rule("native_layer_norm aten.native_layer_norm", detached=(1, 2))
def native_layer_norm(
    input: TensorType,
    normalized_shape: Sequence[Int],
    weight: TensorType | None,
    bias: TensorType | None,
    eps: Number,
) -> Triple:
    _check_trailing(input, normalized_shape, weight)
    needs_shape(bias, normalized_shape, "a bias")
    dtype, count = statistics_dtype(input, weight, bias), len(normalized_shape)
    reduced = (*input.shape[:-count], *(1,) * count)
    return TensorType(input.shape, input.dtype), TensorType(reduced, dtype), TensorType(reduced, dtype)


@rule()
def layer_norm(
    input: TensorType,
    normalized_shape: Sequence[Int],
    weight: TensorType | None = None,
    bias: TensorType | None = None,
    eps: Number = 1e-5,
) -> TensorType:
    return native_layer_norm(input, normalized_shape, weight, bias, eps)[0]


@rule("aten.layer_norm")
def aten_layer_norm(
    input: TensorType,
    normalized_shape: Sequence[Int],
    weight: TensorType | None = None,
    bias: TensorType | None = None,
    eps: Number = 1e-5,
    cudnn_enable: bool = True,
) -> TensorType:
    return layer_norm(input, normalized_shape, weight, bias, eps)


@rule()
def rms_norm(
    input: TensorType,
    normalized_shape: Sequence[Int],
    weight: TensorType | None = None,
    eps: Number | None = None,
) -> TensorType:
    _check_trailing(input, normalized_shape, weight)
    needs_dtype(input.dtype, INEXACT)
    if input.ndim in (4, 5) and (weight is None or weight.layout is None):
        # This is made contiguous in the input's format, which leaves the strides of axes of size 1 alone.
        strides, known, _ = layout_of(formatted([input], input.shape))
        return TensorType(input.shape, input.dtype, input.layout and Layout(strides, known))
    is_plain = all(x is None or x.layout is None for x in (input, weight))
    return TensorType(
        input.shape, input.dtype, None if is_plain else packed(input.shape, input.ndim not in (4, 5))
    )


def _grouped(
    x: TensorType, channels: Int, groups: Int, weight: TensorType | None, bias: TensorType | None
) -> TensorType:
    at_least(1, "the number of groups", groups)
    require(channels % groups == 0, "{op} needs the {} channels to be a multiple of {}", channels, groups)
    needs_shape(weight, [channels], "a weight")
    needs_shape(bias, [channels], "a bias")
    statistics_dtype(x, weight, bias)
    return formatted([x], x.shape) if x.ndim in (4, 5) else TensorType(x.shape, x.dtype)


@rule("aten.group_norm")
def aten_group_norm(
    input: TensorType,
    num_groups: Int,
    weight: TensorType | None = None,
    bias: TensorType | None = None,
    eps: Number = 1e-5,
    cudnn_enabled: bool = True,
) -> TensorType:
    require(input.ndim >= 2, "{op} needs at least 2 axes, got {}", input.shape)
    return _grouped(input, input.shape[1], num_groups, weight, bias)


@rule()
def group_norm(
    input: TensorType,
    num_groups: Int,
    weight: TensorType | None = None,
    bias: TensorType | None = None,
    eps: Number = 1e-5,
) -> TensorType:
    result = aten_group_norm(input, num_groups, weight, bias)
    require(input.numel() != num_groups, "{op} needs more than one value in each group, got {}", input.shape)
    return result


def _check_counts(x: TensorType, batch: Int, channels: Int, pixels: Int) -> None:
    unknown_if(any_of(n < 0 for n in (batch, channels, pixels)), "{op} has no rule for a negative count")
    count = batch * channels * pixels
    require(x.numel() == count, "{op} needs N * C * HxW = {} elements, got {}", count, x.shape)
    is_dense = is_dense_channels_last(x) and both(is_channels_last(x), x.shape[1] == channels)
    may_fail_if(negate(either(is_contiguous(x), is_dense)), "{op} may reject an input that is not contiguous")


@rule("native_group_norm aten.native_group_norm")
def native_group_norm(
    input: TensorType,
    weight: TensorType | None,
    bias: TensorType | None,
    N: Int,
    C: Int,
    HxW: Int,
    group: Int,
    eps: Number,
) -> Triple:
    _check_counts(input, N, C, HxW)
    result, dtype = _grouped(input, C, group, weight, bias), statistics_dtype(input, weight, bias)
    return result, TensorType((N, group), dtype), TensorType((N, group), dtype)


@rule()
def local_response_norm(
    input: TensorType, size: Ints, alpha: Number = 1e-4, beta: Number = 0.75, k: Number = 1.0
) -> TensorType:
    require(input.ndim >= 3, "{op} needs at least 3 axes, got {}", input.shape)
    empty = input.numel() == 0
    if input.dtype not in FULL_FLOATS and branch(empty):
        return input
    is_valid = not isinstance(size, Sequence) and size >= 1
    require(either(is_valid, empty), "{op} needs one size of at least 1, got {}", size)
    needs_dtype(input.dtype, (*(FLOATS if input.ndim == 3 else FULL_FLOATS), "int64"))
    result = pointwise_result([input], input.shape, DEFAULT if input.dtype == "int64" else input.dtype)
    if result.layout is not None and input.ndim > 4:
        possible, regardless = viewable(result, (*input.shape[:3], product(input.shape[3:])))
        is_safe = either(regardless, both(result.layout.known, possible))
        may_fail_if(negate(is_safe), "{op} may not be able to view its input")
    return result


def _gradients(
    x: TensorType,
    expected: Sequence[tuple[TensorType | None, Shape]],
    shape: Shape,
    mask: Sequence[bool],
) -> tuple[TensorType | None, ...]:
    """The kernels check little, so only calls with the `expected` shapes are decided."""
    given = [(tensor, wanted) for tensor, wanted in expected if tensor is not None]
    if len(mask) != 3 or x.dtype not in FLOATS or any(tensor.dtype != x.dtype for tensor, _ in given):
        unknown("{op} has a rule only for floats of one dtype, and a mask of three flags")
    fits = all_of(equal_shapes(tensor.shape, wanted) for tensor, wanted in given)
    unknown_if(negate(fits), "{op} may not notice a tensor of the wrong shape")
    sources = [x, *(tensor for tensor, _ in given)]
    results = (result_of(sources, wanted, x.dtype) for wanted in (x.shape, shape, shape))
    return tuple(result if is_wanted else None for result, is_wanted in zip(results, mask, strict=True))


@rule("aten.native_layer_norm_backward")
def native_layer_norm_backward(
    grad_out: TensorType,
    input: TensorType,
    normalized_shape: Sequence[Int],
    mean: TensorType,
    rstd: TensorType,
    weight: TensorType | None,
    bias: TensorType | None,
    output_mask: Sequence[bool],
) -> tuple[TensorType | None, ...]:
    reduced, shape = (
        native_layer_norm(input, normalized_shape, None, None, 0)[1].shape,
        tuple(normalized_shape),
    )
    for parameter, is_wanted in zip((weight, bias), output_mask[1:], strict=False):
        needs_shape(parameter, shape, "parameters")
        require(
            parameter is not None or not is_wanted, "{op} cannot give the gradient of a missing parameter"
        )
    expected = [(grad_out, input.shape), (mean, reduced), (rstd, reduced), (weight, shape), (bias, shape)]
    return _gradients(input, expected, shape, output_mask)


@rule("aten.native_group_norm_backward")
def native_group_norm_backward(
    grad_out: TensorType,
    input: TensorType,
    mean: TensorType,
    rstd: TensorType,
    weight: TensorType | None,
    N: Int,
    C: Int,
    HxW: Int,
    group: Int,
    output_mask: Sequence[bool],
) -> tuple[TensorType | None, ...]:
    _check_counts(input, N, C, HxW)
    unknown_if(
        either(input.numel() == 0, group < 1), "{op} of an empty tensor, or without groups, has no rule"
    )
    unknown_if(C % maximum(group, 1) != 0, "{op} may not notice groups of unequal size")
    if weight is None and any(output_mask[1:]):
        unknown("{op} has no rule for the gradients of missing parameters")
    expected = [(grad_out, input.shape), (mean, (N, group)), (rstd, (N, group)), (weight, (C,))]
    for tensor, shape in expected:
        if tensor is not None:
            require(
                tensor.numel() == product(shape), "{op} needs a tensor like {}, got {}", shape, tensor.shape
            )
    if input.layout is not None:
        may_fail_if(not any(output_mask[:1]), "{op} of a channels-last input needs its gradient")
    return _gradients(input, expected, (C,), output_mask)
