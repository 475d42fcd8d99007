"""Samples for the ops of mixtures of experts."""

import torch

from ..entries import samples_of
from ..samples import call, t


@samples_of("aten._grouped_mm")
def grouped():
    offsets = torch.tensor([1, 3], dtype=torch.int32)
    yield call(t(3, 4), t(2, 4, 8), offsets)
    yield call(t(3, 8), t(2, 3, 8).mT, offsets)
    yield call(t(8, 4).mT, t(2, 4, 8).mT, offs=offsets)
    yield call(t(3, 8, dtype=torch.bfloat16), t(2, 8, 8, dtype=torch.bfloat16), offsets)
