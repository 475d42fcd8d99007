"""Tensors from lists of numbers."""

import torch

from ..entries import samples_of
from ..samples import call, t

DATA = [
    3,
    2.5,
    True,
    [],
    [[], []],
    [4, 0, 2],
    [[1, 2], [3, 5]],
    [[0, 1, 2]],
    [1, 2.0],
    [True, False],
    [1j, 2],
]
RAGGED = [[[1, 2], [3]], [[1], 2], [1, [2]]]


@samples_of("tensor as_tensor")
def literals():
    for data in [*DATA, *RAGGED, t(2, 3), t(3, 2).T, t(4, dtype=torch.int64)]:
        yield call(data)
    for dtype in (torch.int64, torch.uint8, torch.int8, torch.bool, torch.float16):
        yield from (call(data, dtype=dtype) for data in ([4, 0, 2], [-3, 1], [300], [1.5], t(2, 3)))


@samples_of("Tensor.new_tensor")
def literals_like():
    for data in [*DATA[:-1], *RAGGED, t(2, 3)]:
        yield call(t(2), data)
        yield call(t(2, dtype=torch.int64), data)
    yield call(t(2), [1, 2], dtype=torch.int32)
