"""Calls with real tensors, and how to take them apart and rebuild them."""

from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Call:
    args: tuple
    kwargs: dict

    def leaves(self):
        found = []
        self.map(lambda leaf: found.append(leaf) or leaf)
        return found

    def tensors(self):
        return [leaf for leaf in self.leaves() if isinstance(leaf, torch.Tensor)]

    def map(self, function):
        return Call(_map(function, self.args), {k: _map(function, v) for k, v in self.kwargs.items()})

    def map_tensors(self, function):
        return self.map(lambda leaf: function(leaf) if isinstance(leaf, torch.Tensor) else leaf)

    def with_leaves(self, leaves):
        remaining = iter(leaves)
        return self.map(lambda _: next(remaining))

    def with_leaf(self, index, value):
        return self.with_leaves(value if i == index else leaf for i, leaf in enumerate(self.leaves()))

    def __str__(self):
        shown = self.map(lambda leaf: _Text(text_of(leaf)))
        return ", ".join([*map(repr, shown.args), *(f"{k}={v!r}" for k, v in shown.kwargs.items())])


def call(*args: Any, **kwargs: Any) -> Call:
    return Call(args, kwargs)


class _Text(str):
    __repr__ = str.__str__


def _map(function, value):
    if isinstance(value, slice):
        return slice(*_map(function, (value.start, value.stop, value.step)))
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(_map(function, item) for item in value)
    return function(value)


def name_of(constant):
    return str(constant).removeprefix("torch.")


def text_of(leaf):
    if not isinstance(leaf, torch.Tensor):
        return repr(leaf)[:60]
    strides = "" if not is_ordinary(leaf) or is_plain(leaf) else f"@{leaf.stride()}"
    return f"{name_of(leaf.dtype)}{list(leaf.shape)}{strides}{'+grad' * leaf.requires_grad}"


def is_ordinary(x):
    return x.layout == torch.strided and not x.is_nested


def is_expanded(x):
    return any(size > 1 and not step for size, step in zip(x.shape, x.stride(), strict=True))


def is_plain(x):
    return x.stride() == torch.empty(x.shape, device="meta").stride()


def t(*shape, dtype=torch.float32):
    """A tensor of data that most ops accept."""
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    is_inexact = dtype.is_floating_point or dtype.is_complex
    return (torch.rand(shape) * 0.8 + 0.1).to(dtype) if is_inexact else torch.zeros(shape, dtype=dtype)


def resized(x, shape):
    """A contiguous tensor of that shape, with the same sort of data."""
    count = torch.Size(shape).numel()
    if not x.numel():
        return t(*shape, dtype=x.dtype)
    return x.detach().reshape(-1)[torch.arange(count) % x.numel()].reshape(tuple(shape)).clone()


def copied(x):
    """The same strides and data in a storage of its own, since an op may write in place."""
    if not is_ordinary(x) or x.is_quantized or x.is_meta:
        return x
    copy = torch.empty(0, dtype=x.dtype).set_(
        x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride()
    )
    return copy.requires_grad_(x.requires_grad)


def refilled(x, attempt, *, keep_integers):
    """A copy with other data. The rules take data to be valid, so a call works if it does with any."""
    copy = copied(x)
    is_inexact = x.dtype.is_floating_point or x.dtype.is_complex
    if not attempt or copy is x or not x.numel() or (keep_integers and not is_inexact):
        return copy
    if is_inexact:
        data = t(*x.shape)
        if attempt >= 2 and x.ndim >= 2:  # positive definite, or of full rank
            data = (data + data.mT) / 2 if x.shape[-1] == x.shape[-2] else data
            data = (data + max(x.shape[-2:]) * torch.eye(*x.shape[-2:])) / (max(x.shape[-2:]) + 1)
    elif attempt <= 2:
        data = torch.full(x.shape, attempt - 1)
    else:
        data = torch.arange(x.numel()).reshape(x.shape)
    unexpanded = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in x.stride())
    copy.detach()[unexpanded].copy_(data[unexpanded])
    return copy
