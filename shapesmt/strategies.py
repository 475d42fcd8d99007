"""Hypothesis strategies for a spec's sizes, and for whole inputs."""

import random
from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from math import isfinite
from typing import Any, Literal

from hypothesis import strategies as st

from shapesmt.analysis.result import Sizes, shown
from shapesmt.api.spec import DEFAULT_TIMEOUT, Spec
from shapesmt.errors import SpecError, did_you_mean
from shapesmt.sampling import Kind, NoSizes, Sampler
from shapesmt.sampling.budget import supported
from shapesmt.sampling.inputs import Ranges, arranged, input_types, limits_of
from shapesmt.sampling.sampler import Source
from shapesmt.spec.constraints import Constraints

__all__ = ["Inputs", "NoSizes", "arrays", "sizes", "tensors"]

DEFAULT_MAX_ELEMENTS = 2**20
# Making a strategy costs more than a draw from it.
_integers = lru_cache(maxsize=4096)(st.integers)


class Inputs:
    """One call's worth of inputs: `model(*inputs.args, **inputs.kwargs)`."""

    def __init__(self, constraints: Constraints, sizes: Sizes, named: dict[str, Any], seed: int) -> None:
        self.sizes: dict[str, Any] = shown(sizes)
        self.named, self.seed = named, seed
        self.args, self.kwargs = arranged(constraints, sizes, named)

    def __repr__(self) -> str:
        types = (
            f"{name}={str(x.dtype).removeprefix('torch.')}{list(x.shape)}" for name, x in self.named.items()
        )
        return f"Inputs({', '.join([f'sizes={self.sizes}', f'seed={self.seed}', *types])})"


def sizes(
    spec: Spec,
    kind: Kind = "valid",
    *,
    requirement: int | str | None = None,
    max_elements: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> st.SearchStrategy[dict[str, Any]]:
    """`{dim: size}` of one kind: valid, invalid, boundary or declared. Raises NoSizes if there are none.

    With a `requirement`, given by its line or by words from it, that is the first to fail. With
    `max_elements`, the inputs have at most so many together.
    """
    sampler = _sampler(spec, timeout)
    source = (sampler if max_elements is None else sampler.limited(max_elements)).source(kind, requirement)
    has_labels = any(dim.labels or dim.is_implicit for dim in sampler.constraints.dims.values())

    @st.composite
    def sizes(draw: st.DrawFn) -> dict[str, Any]:
        found = _drawn(source, draw)
        return shown(found) if has_labels else found

    return sizes()


def arrays(
    spec: Spec,
    kind: Kind = "valid",
    *,
    requirement: int | str | None = None,
    max_elements: int = DEFAULT_MAX_ELEMENTS,
    values: Ranges | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> st.SearchStrategy[Inputs]:
    """Inputs as NumPy arrays, at sizes as from `sizes`. `values` gives some inputs' least and greatest."""
    return _inputs("arrays", _sampler(spec, timeout), kind, requirement, max_elements, values or {})


def tensors(
    spec: Spec,
    kind: Kind = "valid",
    *,
    requirement: int | str | None = None,
    max_elements: int = DEFAULT_MAX_ELEMENTS,
    values: Ranges | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> st.SearchStrategy[Inputs]:
    """Like `arrays`, as torch tensors."""
    return _inputs("tensors", _sampler(spec, timeout), kind, requirement, max_elements, values or {})


def _sampler(spec: Spec, timeout: float) -> Sampler:
    if not isinstance(spec, Spec):
        raise SpecError(f"a strategy needs a Spec, as from shapesmt.load(), not a {type(spec).__name__}")
    return spec.sampler(timeout=timeout)


def _drawn(source: Source, draw: st.DrawFn) -> Sizes:
    def choose(numbers: range) -> int:
        first, step = numbers.start, numbers.step
        return (draw(_integers(first, numbers[-1] + step - 1)) - first) // step

    return source(choose)


def _inputs(
    module: Literal["arrays", "tensors"],
    sampler: Sampler,
    kind: Kind,
    requirement: int | str | None,
    max_elements: int,
    values: Ranges,
) -> st.SearchStrategy[Inputs]:
    constraints = sampler.constraints
    for name in constraints.supply.others:
        raise SpecError(f"the input `{name}` is not a tensor of a known rank; draw its sizes with sizes()")
    if not constraints.inputs and constraints.supply.arrange is None:
        raise SpecError(f"{constraints.file} declares no input tensors; draw its sizes with sizes()")
    _check_ranges(constraints, values)
    try:
        library = import_module(f"shapesmt.sampling.{module}")
    except ModuleNotFoundError as error:
        raise SpecError(f"{module}() needs {error.name}: pip install {error.name}") from None
    make = library.array_of if module == "arrays" else library.tensor_of
    # The data is random, so an invalid size has to fail whatever it is.
    sampler = sampler.where(*supported(constraints, library.objection)).limited(max_elements).for_all_data()
    source = sampler.source(kind, requirement)

    @st.composite
    def inputs(draw: st.DrawFn) -> Inputs:
        found, seed = _drawn(source, draw), draw(_integers(0, 2**32 - 1))
        rng = random.Random(seed)
        named = {name: make(x, rng) for name, x in input_types(constraints, found, rng, values).items()}
        return Inputs(constraints, found, named, seed)

    return inputs()


def _check_ranges(constraints: Constraints, values: Ranges) -> None:
    if not isinstance(values, Mapping):
        raise SpecError(f"values must be a dict from an input's name to (least, greatest), not {values!r}")
    for name, ends in values.items():
        if name not in constraints.inputs:
            hint = (
                did_you_mean(str(name), constraints.inputs) or f"; they are {', '.join(constraints.inputs)}"
            )
            raise SpecError(f"values names `{name}`, which is not one of the inputs{hint}")
        is_pair = isinstance(ends, tuple | list) and len(ends) == 2
        if (
            not (is_pair and all(isinstance(end, int | float) and isfinite(end) for end in ends))
            or ends[0] > ends[1]
        ):
            raise SpecError(f"the values of `{name}` must be (least, greatest), not {ends!r}")
        for dtype in (
            x.dtype for _, x in constraints.inputs[name].arms if "int" in x.dtype or x.dtype == "bool"
        ):
            least, most = limits_of(dtype)
            if not all(isinstance(end, int) and least <= end <= most for end in ends):
                raise SpecError(f"`{name}` is {dtype}, so its values must be integers from {least} to {most}")
