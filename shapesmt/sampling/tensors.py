"""Seeded torch tensors for a spec's inputs. torch's own random state is left alone."""

import random
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch

from shapesmt.sampling.inputs import InputType, input_types
from shapesmt.spec.constraints import Constraints
from shapesmt.spec.dtypes import category
from shapesmt.terms import evaluate

if TYPE_CHECKING:
    from shapesmt.frontends.pytorch.call import ExportCall


def tensors_at(constraints: Constraints, sizes: Mapping[str, int], rng: random.Random) -> dict[str, Any]:
    generator = torch.Generator().manual_seed(rng.getrandbits(63))
    return {name: tensor_of(x, generator) for name, x in input_types(constraints, sizes).items()}


def arguments_at(
    call: ExportCall, constraints: Constraints, sizes: Mapping[str, int], rng: random.Random
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """`(args, kwargs)` for the model."""
    tensors = tensors_at(constraints, sizes, rng)
    point = {dim.var: sizes[name] for name, dim in call.dims.items()}
    return call.with_inputs(
        lambda given: tensors[given.name] if given.name in tensors else evaluate(given.sizes[0], point)
    )


def tensor_of(x: InputType, generator: Any) -> Any:
    memory = _elements(x, generator).to(x.device, getattr(torch, x.dtype))
    tensor = memory.view(x.shape) if x.strides is None else memory.as_strided(x.shape, x.strides)
    return tensor.detach().requires_grad_(x.requires_grad)


def _elements(x: InputType, generator: Any) -> Any:
    match category(x.dtype):
        case 0:
            return torch.rand(x.span, generator=generator) < torch.rand((), generator=generator) * 1.4 - 0.2
        case 1:
            low, high = x.values
            return torch.randint(low, min(high + 1, 2**63 - 1), (x.span,), generator=generator)
        case 2:
            return torch.randn(x.span, generator=generator, dtype=torch.float32)
    return torch.randn(x.span, generator=generator, dtype=torch.complex64)
