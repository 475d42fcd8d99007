"""Forms of the reductions that OpInfo lacks."""

import torch

from ..entries import samples_of
from ..samples import call, t


@samples_of("Tensor.softmax Tensor.log_softmax")
def softmax_methods():
    yield call(t(2, 3, 4), -1)
    yield call(t(2, 3, dtype=torch.float16), 0, torch.float32)


@samples_of("softmax log_softmax")
def functional_softmax():
    yield call(t(2, 3, 4))
    yield call(t(2, 3), None, _stacklevel=5)
    yield call(t(2, 3), 1, _stacklevel=5, dtype=torch.float64)


@samples_of("gumbel_softmax")
def gumbel():
    yield call(t(2, 3))
    yield call(t(2, 3, 4), 0.5, True, dim=1)
    yield call(t(2, 3), tau=t(), hard=True)
    yield call(t(2, 3), tau=t(2, 1))


@samples_of("Tensor.count_nonzero")
def counts():
    yield call(t(2, 3, 4))
    yield call(t(2, 3, 4), dim=1)
    yield call(t(2, 3, 4), 0, 2)


@samples_of("Tensor.norm")
def norm_method():
    yield call(t(2, 3, 4))
    yield call(t(2, 3, 4), 2, -1, True, torch.float64)
    yield call(t(2, 3, 4), "nuc", (0, 2), keepdim=True)


@samples_of("var std var_mean std_mean")
def unbiased():
    yield call(t(2, 3), False)
    yield call(t(2, 3, 4), (0, 2), False, True)
    yield call(t(2, 3), keepdim=True)


@samples_of("sort argsort")
def stable():
    yield call(t(2, 3, 4), stable=True, dim=1, descending=True)


@samples_of("cdist")
def many_points():
    yield call(t(2, 26, 3, dtype=torch.float16), t(4, 3, dtype=torch.float16))
    yield call(t(26, 3), t(2, 1, 4, 3))


@samples_of("normalize")
def normalized():
    yield call(t(2, 3, 4, 5).contiguous(memory_format=torch.channels_last))
    yield call(t(2, 3, 4, 5).transpose(1, 2), dim=-1)
    yield call(t(2, 3, 4), 1, (1, 2))
