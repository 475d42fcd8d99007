"""Seeded NumPy arrays for a spec's inputs."""

import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from shapesmt.errors import SpecError
from shapesmt.sampling.inputs import InputType, input_types
from shapesmt.spec.constraints import Constraints


def arrays_at(constraints: Constraints, sizes: Mapping[str, int], rng: random.Random) -> dict[str, Any]:
    generator = np.random.default_rng(rng.getrandbits(63))
    return {name: array_of(x, generator) for name, x in input_types(constraints, sizes).items()}


def array_of(x: InputType, generator: np.random.Generator) -> Any:
    try:
        dtype = np.dtype(x.dtype)
    except TypeError:
        raise SpecError(f"NumPy has no {x.dtype}; draw torch tensors instead") from None
    memory = _elements(x, dtype, generator).astype(dtype, copy=False)
    if x.strides is None:
        return memory.reshape(x.shape)
    return np.ndarray(x.shape, dtype, memory, strides=[stride * dtype.itemsize for stride in x.strides])


def _elements(x: InputType, dtype: np.dtype[Any], generator: np.random.Generator) -> Any:
    match dtype.kind:
        case "b":
            return generator.random(x.span) < generator.uniform(-0.2, 1.2)
        case "i" | "u":
            return generator.integers(*x.values, x.span, dtype, endpoint=True)
        case "c":
            return generator.standard_normal(2 * x.span).view(np.complex128)
    return generator.standard_normal(x.span, np.float64 if dtype == np.float64 else np.float32)
