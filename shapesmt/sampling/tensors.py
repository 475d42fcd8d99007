"""Seeded torch tensors for a spec's inputs. torch's own random state is left alone."""

import random
from functools import cache
from typing import Any

import torch

from shapesmt.errors import SpecError
from shapesmt.sampling.inputs import InputType, share_of_true
from shapesmt.spec.dtypes import QUANTIZED, category
from shapesmt.spec.tensor import TensorType


def objection(x: TensorType | InputType) -> str:
    """Why there is no such tensor; empty if there is."""
    if x.dtype in QUANTIZED or not isinstance(getattr(torch, x.dtype, None), torch.dtype):
        return f"torch has no plain tensors of {x.dtype}"
    return "" if _is_present(x.device) else f"torch finds no {x.device} device here"


@cache
def _is_present(device: str) -> bool:
    try:
        torch.empty(1, device=device)
    except RuntimeError, AssertionError, ImportError:
        return False
    return True


def tensor_of(x: InputType, rng: random.Random) -> Any:
    if cause := objection(x):
        raise SpecError(cause)
    memory = _elements(x, rng)
    for offset, end in x.ends(rng).items():
        memory[offset] = end
    memory = memory.to(x.device, getattr(torch, x.dtype))
    tensor = memory.view(x.shape) if x.strides is None else memory.as_strided(x.shape, x.strides)
    return tensor.detach().requires_grad_(x.requires_grad)


def _elements(x: InputType, rng: random.Random) -> Any:
    kind, generator = category(x.dtype), torch.Generator().manual_seed(rng.getrandbits(63))
    floats = torch.float64 if x.dtype == "float64" else torch.float32
    memory = torch.empty(
        x.span, dtype=[torch.int64, torch.int64, floats, torch.complex128][kind], device="cpu"
    )
    if x.values and kind < 2:
        low, end = x.values[0], x.values[1] + 1
        return memory.random_(low, end if end < 2**63 else None, generator=generator)
    if x.values:
        return memory.uniform_(*x.values, generator=generator)
    if kind == 0:
        return memory.bernoulli_(share_of_true(rng), generator=generator)
    return memory.normal_(generator=generator)
