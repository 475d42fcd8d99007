"""Runs one expression both through the rules and in eager torch, and compares the two."""

import warnings
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from differential.agreement import exact_difference

from shapesmt import Spec
from shapesmt.rules.layouts import layout_of
from shapesmt.spec.dtypes import DTYPES
from shapesmt.terms import Evaluator

TORCH = {**vars(torch), **vars(F), **{name: getattr(torch, name) for name in DTYPES}}
TORCH = {
    name: value for name, value in TORCH.items() if not name.startswith("_") and name not in ("float", "int")
}


@dataclass
class Tally:
    works: int = 0
    fails: int = 0
    unknown: int = 0


def example(dtype, shape):
    """Integer data is zero, which is a valid index wherever any is. Masks are random."""
    if dtype == "bool":
        return torch.rand(shape) < 0.5
    return (
        (torch.rand(shape) + 0.5).to(getattr(torch, dtype))
        if "float" in dtype
        else torch.zeros(shape, dtype=getattr(torch, dtype))
    )


class Program:
    """`tensors` maps a name to (dtype, sizes as text). `lines` assign names; the last one assigns `out`."""

    def __init__(self, dims, tensors, lines):
        self.dims, self.tensors, self.lines = dims, tensors, lines
        declarations = [f"dim {name} in 0..64" for name in dims]
        declarations += [f"tensor {name}: {dtype}[{sizes}]" for name, (dtype, sizes) in tensors.items()]
        self.text = "\n".join(declarations + lines)
        self.constraints = Spec.from_text(self.text)._constraints

    def run_in_torch(self, sizes):
        scope = TORCH | sizes
        try:
            with warnings.catch_warnings(action="ignore"):
                for name, (dtype, shape) in self.tensors.items():
                    scope[name] = example(dtype, eval(f"[{shape}]", {}, sizes))
                exec("\n".join(self.lines), scope)
        except Exception as error:
            return error
        return scope["out"]

    def compare(self, sizes, tally):
        spec = self.constraints
        point = {spec.dims[name].var: size for name, size in sizes.items()}
        for outcome in spec.outcomes:
            point[outcome.var] = Evaluator(point)(outcome.upper)
        value = Evaluator(point)
        gaps = [gap for gap in spec.gaps if value(gap.condition)]
        trusted = min([gap.trusted for gap in gaps if gap.trusted is not None], default=None)
        broken = next((r for r in spec.requirements[:trusted] if not value(r.condition)), None)
        if gaps and not broken:
            tally.unknown += 1
            return
        actual, where = self.run_in_torch(sizes), f"at {sizes} in\n{self.text}\n"
        if broken:
            tally.fails += 1
            assert isinstance(actual, Exception), f"torch accepts what fails {broken.message} {where}"
            return
        tally.works += 1
        assert not isinstance(actual, Exception), f"torch raises {actual!r} {where}"
        predicted = next(x for path, x in spec.tensors["out"].arms if value(path))
        shape = [value(size) for size in predicted.shape]
        assert f"torch.{predicted.dtype}" == str(actual.dtype), f"{predicted.dtype} != {actual.dtype} {where}"
        if spec.outcomes:
            assert len(shape) == actual.ndim and all(map(int.__ge__, shape, actual.shape, strict=False)), (
                where
            )
            return
        assert shape == list(actual.shape), f"{shape} != {actual.shape} {where}"
        strides, known, _ = layout_of(predicted)
        if value(known) and actual.numel():
            axes = [i for i, size in enumerate(shape) if size > 1 or predicted.layout is None]
            ours = [value(strides[i]) for i in axes]
            assert ours == [actual.stride(i) for i in axes], f"strides {ours} != {actual.stride()} {where}"
            assert not (problem := exact_difference(predicted, actual, value)), (
                f"{problem}, not {actual.stride()} {where}"
            )
        if predicted.values and actual.numel():
            low, high, _ = predicted.values
            assert low is None or value(low) <= actual.min().item(), where
            assert high is None or actual.max().item() <= value(high), where
