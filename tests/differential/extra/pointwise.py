"""Elementwise ops and conversions: the names and forms that OpInfo lacks."""

import torch

from ..entries import samples_of
from ..samples import call, t

FORMATS = (torch.preserve_format, torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
DTYPES = (
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int64,
    torch.half,
    torch.bfloat16,
    torch.float,
    torch.cfloat,
)
NUMBERS = (True, 0, -1, 2, 256, -200, 0.5, 1e6, 1e300, float("inf"), 1j)


def _layouts():
    image = t(2, 3, 4, 6)
    last = image.contiguous(memory_format=torch.channels_last)
    yield from (
        t(),
        t(3, 4).T,
        image,
        image.transpose(1, 2),
        image[..., ::2],
        last,
        last[:, :2],
        t(2, 3, 2, 2, 2),
    )
    yield t(2, 1, 1, 6).expand(2, 3, 4, 6)


@samples_of("Tensor.__rfloordiv__ Tensor.__rlshift__ Tensor.__rrshift__")
def integer_operands():
    for other in (3, t(2, 1, dtype=torch.int64) + 1, t(dtype=torch.int32) + 1):
        yield call(t(2, 3, dtype=torch.int64) + 1, other)


@samples_of(
    "add sub rsub mul div floor_divide remainder pow float_power lt eq bitwise_and xlogy clamp clamp_max",
    "fill fill_ Tensor.add_ Tensor.pow_ Tensor.copy_ Tensor.__rpow__ Tensor.__rdiv__ Tensor.__rsub__",
)
def numbers():
    for dtype in DTYPES:
        for number in NUMBERS:
            yield call(t(2, 3, dtype=dtype), number)


@samples_of("add sub")
def factors():
    for dtype in DTYPES:
        for number in NUMBERS:
            yield call(t(2, dtype=dtype), t(2, dtype=dtype), alpha=number)
    yield call(t(2), 3, t(2))


@samples_of("addcmul addcdiv")
def factor_first():
    yield call(t(2, 3), 0.5, t(3), t(2, 1))


@samples_of("mul maximum ge")
def mixed_layouts():
    others = (t(6), t(3, 1, 1), t(2, 1, 4, 1), t(6, 4).T, t(1, 4, 3, 6).transpose(1, 2), t(2, 3, 4, 6))
    for x in _layouts():
        for other in others:
            yield call(other, x)
            yield call(x, other)


@samples_of("clamp")
def mixed_limits():
    for limit in (t(), t(3), t(dtype=torch.int64)):
        yield call(t(3, dtype=torch.int64), 0, limit)
        yield call(t(2, 3), limit, t(2, 1))


@samples_of("Tensor.where")
def choices():
    for x in _layouts():
        for other in (0.5, t(1), x):
            yield call(x, x > 0.5, other)


@samples_of("Tensor.copy_")
def copies():
    for source in (t(), t(3), t(2, 3, dtype=torch.int64), t(1, 2, 3), t(2)):
        yield call(t(2, 3), source)
        yield call(t(3, 2, dtype=torch.int32).T, source, non_blocking=True)


@samples_of("Tensor.polygamma Tensor.polygamma_")
def orders():
    yield from (call(t(2, 3), n) for n in range(3))


@samples_of(
    "relu_ leaky_relu_ gelu detach Tensor.requires_grad_ Tensor.type dropout1d real resolve_conj abs angle",
    "dropout dropout2d dropout3d softsign tanhshrink relu6 special.ndtr",
)
def layouts():
    for x in _layouts():
        yield call(x)
    yield from (call(t(2, 3, dtype=dtype)) for dtype in DTYPES)


@samples_of("Tensor.requires_grad_")
def flags():
    for flag in (False, True):
        yield call(t(2), flag)
        yield call(t(2).requires_grad_(), flag)


@samples_of("Tensor.to Tensor.float Tensor.half Tensor.cpu clone")
def formats():
    for x in _layouts():
        yield from (call(x, memory_format=memory_format) for memory_format in FORMATS)


@samples_of("Tensor.type")
def types():
    for target in (torch.half, torch.float, "torch.LongTensor", "torch.FloatTensor"):
        yield call(t(2, 3), target)


@samples_of("Tensor.type_as Tensor.to")
def models():
    yield from (call(t(3, 2).T, t(4, dtype=dtype)) for dtype in DTYPES)


# Without a GPU, a copy stands in for the move.
@samples_of("Tensor.cuda", oracle=lambda x, *, memory_format=None: x.clone(memory_format=memory_format))
def moves():
    yield from map(call, _layouts())
