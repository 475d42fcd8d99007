"""Samples of views, joins and factories that OpInfo lacks."""

import torch

from ..entries import samples_of
from ..samples import call, t

FORMATS = (torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d)


def images():
    """Tensors in the layouts that models make."""
    yield t(2, 4, 4, 6)
    yield t(2, 4, 6, 4).permute(0, 3, 1, 2)
    yield t(2, 4, 2, 4, 4).permute(0, 4, 1, 2, 3)
    yield t(2, 4, 4, 6).transpose(1, 2)
    yield t(2, 4, 6, 8).permute(0, 3, 1, 2)[:, :4]
    yield t(2, 4, 6).mT


@samples_of("Tensor.reshape Tensor.view Tensor.resize_")
def reshapes():
    for x in images():
        yield call(x, 2, x.numel() // 2)
        yield call(x, *x.shape[:-1], 2, x.shape[-1] // 2)
        yield call(x, tuple(x.shape))


@samples_of("Tensor.permute Tensor.flip Tensor.squeeze Tensor.squeeze_ Tensor.tile")
def separate_axes():
    yield call(t(2, 1, 3), 2, 0, 1)
    yield call(t(1, 3), (1, 0))
    yield call(t(1), 0)


@samples_of("Tensor.broadcast_to")
def separate_sizes():
    yield call(t(1, 3), 2, 4, 3)
    yield call(t(1, 3), (2, -1))


@samples_of("Tensor.split Tensor.hsplit Tensor.vsplit Tensor.dsplit")
def split_methods():
    yield call(t(4, 4, 4), 2)
    yield call(t(4, 4, 4), [1, 3])
    yield call(t(4, 4, 4), 1, 2)


@samples_of("split_copy")
def even_split():
    yield call(t(4, 5), 2, 1)


@samples_of("unsafe_split_with_sizes")
def uneven_split():
    yield call(t(4, 5), [2, 3], 1)


@samples_of("Tensor.view view_copy")
def dtypes():
    for dtype in (torch.int32, torch.uint8, torch.float64, torch.float16):
        yield call(t(3, 4), dtype)
        yield call(t(2, 3, 8)[..., :4], dtype=dtype)


@samples_of("view_as_complex view_as_complex_copy")
def pairs():
    yield call(t(3, 4, 2))
    yield call(t(3, 4, 2).transpose(0, 1))


@samples_of("view_as_real_copy detach_copy adjoint Tensor.H Tensor.mH")
def complex_matrix():
    yield call(t(3, 4, dtype=torch.complex64))


@samples_of("Tensor.contiguous empty_like zeros_like ones_like rand_like")
def formats():
    for x in images():
        for memory_format in FORMATS:
            yield call(x, memory_format=memory_format)


@samples_of("empty")
def empty_formats():
    for memory_format in FORMATS:
        yield call(2, 3, 4, 5, memory_format=memory_format)


@samples_of("resize_as_")
def resize_formats():
    for x in images():
        for memory_format in FORMATS:
            yield call(t(3), x, memory_format=memory_format)


@samples_of("cat stack")
def joined_images():
    for x in images():
        for dim in (0, 1, 2, -1):
            yield call([x, x], dim)


@samples_of("roll")
def rolled_images():
    for x in images():
        yield from (call(x, 1, 1), call(x, (1, -2), (2, 1)), call(x, 2, 0), call(x, 1))


@samples_of("flip")
def flipped_images():
    for x in images():
        yield from (call(x, (1,)), call(x, (0, -1)))


@samples_of("pixel_shuffle pixel_unshuffle channel_shuffle")
def shuffled_images():
    for x in images():
        yield call(x, 2)


@samples_of("pad")
def padded_images():
    for x in images():
        for mode in ("constant", "reflect", "replicate", "circular"):
            yield call(x, (1, 2) * (x.ndim - 2), mode)
            yield call(x, (-1, 0) * (x.ndim - 2), mode)
            yield call(x, (-1, 1) * min(x.ndim - 1, 3), mode)


@samples_of("arange")
def ranges():
    yield from (call(5), call(0, 7, 2.0), call(0.5, 6), call(1, 6, 0.7), call(9, 1, -2.5))
    yield call(0.5, 6, 1.5, dtype=torch.int32)


@samples_of("rand randperm hann_window hamming_window bartlett_window blackman_window kaiser_window")
def length():
    yield call(5)
    yield call(300, dtype=torch.float16)


@samples_of("hamming_window kaiser_window")
def window_parameters():
    yield call(5, False)
    yield call(5, True, 0.5)
    yield call(5, True, 0.5, 0.4)


@samples_of("Tensor.random_")
def random_integers():
    for x in (t(2, 3), t(2, 3, dtype=torch.int64)):
        yield from (call(x), call(x, 5), call(x, 2, 5), call(x, 2, None))


@samples_of("Tensor.bernoulli_ bernoulli")
def coins():
    yield from (call(t(2, 3)), call(t(2, 3), 0.3))


@samples_of("Tensor.bernoulli_")
def uneven_coins():
    yield call(t(2, 3), t(3))


@samples_of("full")
def tensor_as_value():
    yield from (call((2, 3), t()), call((2,), t(dtype=torch.int32)), call((2,), t(), dtype=torch.float64))


@samples_of("poisson")
def rates():
    yield call(t(2, 3))
