"""Sizes, strides and other attributes."""

import itertools

import torch

from ..entries import samples_of
from ..samples import call, is_expanded, t


@samples_of(
    "Tensor.device Tensor.dtype Tensor.dim Tensor.ndim Tensor.shape Tensor.size Tensor.requires_grad numel",
    "is_complex is_floating_point Tensor.stride Tensor.is_contiguous Tensor.dim_order Tensor.storage_offset",
)
def tensors():
    yield from (call(t()), call(t(3)), call(t(2, 3, 4)), call(t(4, 2, 3, 5).permute(0, 3, 1, 2)))


@samples_of("Tensor.size Tensor.stride")
def one_axis():
    yield from (call(t(2, 3, 4), 1), call(t(3, 4).T, dim=-1))


@samples_of("Tensor.is_contiguous")
def formats():
    yield call(t(2, 3, 4, 5), memory_format=torch.channels_last)
    yield call(t(2, 3, 4, 5, 2).movedim(-1, 1), memory_format=torch.channels_last_3d)


@samples_of("slogdet")
def matrices():
    yield from (call(t(3, 3)), call(t(2, 4, 4)))


def _places(x):
    return sorted(
        sum(map(int.__mul__, i, x.stride(), strict=False)) for i in itertools.product(*map(range, x.shape))
    )


def _is_contiguous_at(x, dim):
    dim = range(x.ndim)[dim]
    inner = [
        size * step for size, step in list(zip(x.shape, x.stride(), strict=True))[dim + 1 :] if size != 1
    ]
    return x.stride(dim) == [*inner, 1][0] or x.shape[dim] == 1 or not x.numel()


@samples_of("Tensor.has_overlap", oracle=lambda x: len(set(_places(x))) < x.numel())
@samples_of("Tensor.is_dense", oracle=lambda x: _places(x) == list(range(x.numel())))
@samples_of("Tensor.is_expanded", oracle=lambda x: is_expanded(x) and x.numel() > 0)
def views():
    yield from (call(t(2, 3)), call(t(2, 6).unfold(1, 3, 2)), call(t(3, 1).expand(3, 2)), call(t(4, 4)[::2]))


@samples_of("Tensor.is_contiguous_at", oracle=_is_contiguous_at)
def axes():
    yield from (call(t(2, 3, 4), 1), call(t(4, 3, 4)[::2], 0), call(t(3, 4).T, -1))
