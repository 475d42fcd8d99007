"""Samples for convolution, pooling, resampling, folding and normalisation."""

from itertools import product

import torch
import torch.nn.functional as F

from ..entries import samples_of
from ..samples import call, t

_MASKS = ([True, True, True], [True, False, False], [False, True, True])


def last(*shape, dtype=torch.float32):
    """With the channels innermost."""
    return t(shape[0], *shape[2:], shape[1], dtype=dtype).movedim(-1, 1)


def batches(rank):
    spatial = (6, 7, 5)[:rank]
    return [t(2, 4, *spatial), last(2, 4, *spatial), last(1, 4, *spatial)]


def pictures(rank):
    return [*batches(rank), *(x[0] for x in batches(rank)[:2])]


def _register(rank):
    two, three = [2] * rank, [3] * rank

    @samples_of(f"conv{rank}d aten.conv{rank}d")
    def filters():
        for x, make in product(pictures(rank), (t, last)):
            yield call(x, make(6, 4, *three), t(6), two, [1] * rank)
            yield call(x, make(6, 4, *[1] * rank))
            yield call(x, make(4, 1, *three), None, [1], [1], two, 4)
            yield call(x, make(6, 2, *two), None, [1], "same", [1], 2)
            yield call(x.double(), make(6, 2, *three).double(), groups=2)

    @samples_of(f"conv_transpose{rank}d aten.conv_transpose{rank}d")
    def transposed_filters():
        for x, make in product(pictures(rank), (t, last)):
            yield call(x, make(4, 3, *three), t(3), two, [1] * rank, [1] * rank)
            yield call(x, make(4, 1, *two), None, two, groups=4)
            yield call(x, make(4, 2, *two), None, [1], [0], [1], 2, two)

    @samples_of(
        f"max_pool{rank}d max_pool{rank}d_with_indices aten.max_pool{rank}d aten.max_pool{rank}d_with_indices"
    )
    def maxima():
        for x in pictures(rank):
            yield call(x, two)
            yield call(x, three, two, [1] * rank, two, True)

    @samples_of(f"avg_pool{rank}d aten.avg_pool{rank}d")
    def averages():
        for x in pictures(rank):
            yield call(x, two)
            yield call(x, three, two, [1] * rank, True, False, *[3] * (rank > 1))

    @samples_of(f"lp_pool{rank}d")
    def power_averages():
        for x in pictures(rank):
            yield call(x, 2, 2)
            yield call(x, 1.5, 3, two, True)
            yield call(x, float("inf"), two)

    @samples_of(
        f"adaptive_avg_pool{rank}d aten.adaptive_avg_pool{rank}d",
        f"adaptive_max_pool{rank}d adaptive_max_pool{rank}d_with_indices",
        f"aten._adaptive_avg_pool{rank}d" * (rank > 1),
    )
    def output_sizes():
        for x, size in product(pictures(rank), (1, 3)):
            yield call(x, [size] * rank)

    @samples_of(f"max_unpool{rank}d")
    def unpooled():
        for x in pictures(rank):
            yield call(x, t(*x.shape, dtype=torch.int64), 2)

    if rank > 1:

        @samples_of(f"fractional_max_pool{rank}d_with_indices")
        def fractions():
            for x in pictures(rank):
                yield call(x, 2, three)
                yield call(x, two, output_ratio=[0.5] * rank, _random_samples=t(2, 4, rank))

        @samples_of(f"aten.grid_sampler_{rank}d grid_sampler aten.grid_sampler")
        def grids():
            for x in batches(rank):
                yield call(x, t(len(x), *three, rank), 0, 1, False)


for _rank in (1, 2, 3):
    _register(_rank)


def _convolutions():
    for rank in (1, 2, 3):
        for x in batches(rank):
            ones = [1] * rank
            yield x, t(6, 2, *[3] * rank), t(6), [2] * rank, ones, ones, False, [0] * rank, 2
            yield x, t(4, 6, *[2] * rank), None, [2], [0], [1], True, [1], 1


@samples_of("convolution aten.convolution")
def convolutions():
    return [call(*args) for args in _convolutions()]


@samples_of("aten._convolution")
def convolutions_with_flags():
    return [call(*args, False, False, True, True) for args in _convolutions()]


@samples_of("aten.convolution_backward")
def convolution_gradients():
    for (x, weight, bias, *options), mask in product(_convolutions(), _MASKS):
        yield call(torch.convolution(x, weight, bias, *options), x, weight, [6], *options, mask)


@samples_of("aten.avg_pool2d_backward")
def average_gradients():
    for x, options in product(
        pictures(2), [([2, 2], [], [0, 0], False, True, None), ([3], [2], [1], True, False, 2)]
    ):
        yield call(F.avg_pool2d(x, *options), x, *options)


@samples_of("aten._adaptive_avg_pool2d_backward")
def adaptive_gradients():
    return [call(F.adaptive_avg_pool2d(x, 3), x) for x in pictures(2)]


@samples_of("fold aten.col2im")
def blocks():
    yield call(t(2, 12, 12), (4, 5), (2, 2), (1, 1), (0, 0), (1, 1))
    yield call(t(9, 6), (5, 8), (3, 3), (2, 2), (1, 1), (2, 2))
    yield call(last(2, 8, 4), (4, 4), (2, 2), (1, 1), (0, 0), (2, 2))


@samples_of("aten.im2col")
def columns():
    return [call(x, (2, 3), (1, 2), (1, 0), (2, 1)) for x in pictures(2)]


@samples_of("interpolate upsample")
def resizings():
    for rank, smooth in enumerate(["linear", "bicubic", "trilinear"], 1):
        for x, mode in product(batches(rank), ["nearest", "area", smooth]):
            yield call(x, None, 1.5, mode)
            yield call(x, x.shape[2:], mode=mode)


@samples_of("aten.upsample_nearest2d")
def nearest():
    for x in batches(2):
        yield from (call(x, [3, 9], None), call(x, None, [2.0, 0.7]), call(x, [12, 14], 2.0, 2.0))


@samples_of("aten.upsample_bilinear2d aten.upsample_bicubic2d aten._upsample_bilinear2d_aa")
def smooth():
    for x in batches(2):
        yield from (call(x, [3, 9], True, None), call(x, None, False, [2.0, 0.7]), call(x, [12, 14], False))


@samples_of("affine_grid")
def affine_maps():
    yield call(t(2, 2, 3), (2, 3, 4, 5))
    yield call(t(2, 2, 3), (2, 1, 1, 5), True)
    yield call(t(1, 3, 4), (1, 3, 4, 5, 2), align_corners=False)


def _features():
    return [t(3, 4), *batches(1), *batches(2), *batches(3)]


@samples_of("batch_norm instance_norm")
def running_statistics():
    for x, training in product(_features(), (False, True)):
        yield call(x, t(4), t(4), t(4), t(4), training)


@samples_of("aten.batch_norm")
def batch_statistics():
    for x, training in product(_features(), (False, True)):
        yield call(x, t(4), t(4), t(4), t(4), training, 0.1, 1e-5, True)


@samples_of("aten.native_batch_norm aten._native_batch_norm_legit")
def saved_statistics():
    for x, training in product(_features(), (False, True)):
        yield call(x, t(4), t(4), t(4), t(4), training, 0.1, 1e-5)
        yield call(x.bfloat16(), None, t(4), t(4), t(4), training, 0.1, 1e-5)


@samples_of("aten._native_batch_norm_legit_no_training")
def fixed_statistics():
    return [call(x, t(4), t(4), t(4), t(4), 0.1, 1e-5) for x in _features()]


@samples_of("group_norm local_response_norm")
def channel_groups():
    return [call(x, 2) for x in _features()]


def _group_norms():
    for x in [t(3, 4), t(2, 4, 5), *batches(2)[:2]]:
        yield x, t(4), t(4), len(x), 4, x[0, 0].numel(), 2, 1e-5


@samples_of("aten.native_group_norm")
def group_statistics():
    return [call(*args) for args in _group_norms()]


@samples_of("aten.native_group_norm_backward")
def group_gradients():
    for (x, weight, bias, *counts, eps), mask in product(_group_norms(), _MASKS):
        result, mean, rstd = torch.native_group_norm(x, weight, bias, *counts, eps)
        yield call(result, x, mean, rstd, weight, *counts, mask)


def _layer_norms():
    for x, count in product(_features()[:5], (1, 2)):
        shape = list(x.shape[-count:])
        yield x, shape, t(*shape), t(*shape), 1e-5


@samples_of("aten.layer_norm aten.native_layer_norm")
def layer_statistics():
    return [call(*args) for args in _layer_norms()]


@samples_of("aten.native_layer_norm_backward")
def layer_gradients():
    for (x, shape, weight, bias, eps), mask in product(_layer_norms(), _MASKS):
        result, mean, rstd = torch.native_layer_norm(x, shape, weight, bias, eps)
        yield call(result, x, shape, mean, rstd, weight, bias, mask)
