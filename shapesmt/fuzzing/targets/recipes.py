"""Input tensors as lines of plain torch, so that a script which holds those lines has the same inputs."""

from typing import Any

import torch

from shapesmt.fuzzing.records import Data
from shapesmt.sampling.inputs import InputType
from shapesmt.spec.dtypes import category

# Drawing a spec's weights would take longer than the run, so past this prime the numbers repeat.
_PERIOD = 65521
# Far enough out to pass or fail a threshold, even after a layer or two.
_FLOATS = {
    "positive": "torch.rand({})",
    "high": "(torch.rand({}) + 1).mul(100)",
    "low": "(torch.rand({}) + 1).mul(-100)",
    "zeros": "torch.zeros({})",
}
_MASKS = {"high": "torch.ones({})", "low": "torch.zeros({})", "zeros": "torch.zeros({})"}


def recipe(x: InputType, data: Data) -> str:
    """It holds only numbers and the name of a known dtype, never a user's text."""
    template, made = _elements(x, data)
    drawn = [min(x.span, _PERIOD)] if x.span > _PERIOD or x.strides is not None else list(x.shape)
    code = template.format(drawn) + f".to({getattr(torch, x.dtype)})" * (x.dtype != made)
    if x.span > _PERIOD:
        code += f".repeat({x.span // _PERIOD + 1})[:{x.span}]"
    if x.strides is not None:
        code += f".as_strided({list(x.shape)}, {list(x.strides)})"
    elif x.span > _PERIOD:
        code += f".view({list(x.shape)})"
    return code + ".requires_grad_()" * x.requires_grad


def made_from(x: InputType, data: Data) -> Any:
    return eval(recipe(x, data), {"torch": torch})


def _elements(x: InputType, data: Data) -> tuple[str, str]:
    """Code with a place for the shape, and the dtype that it gives."""
    low, high = x.values or (0, 0)
    match category(x.dtype):
        case 0:
            return _MASKS.get(data, "torch.rand({}).round()"), ""
        case 1:
            same = {"high": high, "low": low, "zeros": min(max(0, low), high)}.get(data)
            if same is not None or low == high:
                return f"torch.full({{}}, {low if same is None else same})", "int64"
            return f"torch.randint({low}, {min(high + 1, 2**63 - 1)}, {{}})", "int64"
        case 3 if data not in _FLOATS:
            return "torch.randn({}, dtype=torch.complex64)", "complex64"
    return _FLOATS.get(data, "torch.randn({})"), str(torch.get_default_dtype()).removeprefix("torch.")
