"""Seeded NumPy arrays for a spec's inputs."""

import random
from typing import Any

import numpy as np

from shapesmt.errors import SpecError
from shapesmt.sampling.inputs import InputType, share_of_true
from shapesmt.spec.tensor import TensorType


def objection(x: TensorType | InputType) -> str:
    """Why there is no such array; empty if there is."""
    is_known = x.dtype == "string" or hasattr(np, x.dtype)
    return "" if is_known else f"NumPy has no {x.dtype}; draw torch tensors instead"


def array_of(x: InputType, rng: random.Random) -> Any:
    if cause := objection(x):
        raise SpecError(cause)
    if x.dtype == "string":
        return array_of(x._replace(dtype="int64", values=(0, 99)), rng).astype(str).astype(object)
    dtype = np.dtype(x.dtype)
    memory = _elements(x, dtype, rng).astype(dtype, copy=False)
    for offset, end in x.ends(rng).items():
        memory[offset] = end
    if x.strides is None or not x.span:
        return memory.reshape(x.shape)
    return np.ndarray(x.shape, dtype, memory, strides=[stride * dtype.itemsize for stride in x.strides])


def _elements(x: InputType, dtype: np.dtype[Any], rng: random.Random) -> Any:
    generator = np.random.default_rng(rng.getrandbits(63))
    if x.values and dtype.kind in "biu":
        return generator.integers(*x.values, x.span, dtype, endpoint=True)
    if x.values:
        return generator.uniform(*x.values, x.span)
    if dtype.kind == "b":
        return generator.random(x.span) < share_of_true(rng)
    if dtype.kind == "c":
        return generator.standard_normal(2 * x.span).view(np.complex128)
    return generator.standard_normal(x.span, np.float64 if dtype == np.float64 else np.float32)
