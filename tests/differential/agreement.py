"""Comparing a predicted result with the real one."""

import torch

from shapesmt.rules.layouts import layout_of
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.spec.tensor import TensorType, tensors_in
from shapesmt.terms import Formula, Node, Real, Term

from .samples import Call, is_expanded, is_ordinary, name_of, text_of


def disagreement(prediction, sizes, actual, inputs):
    """What is wrong with the prediction, or None. `inputs` are the tensors that torch was given."""
    leaves = Call((actual,), {}).leaves()
    counts = [
        n for x in leaves for n in (x.shape if isinstance(x, torch.Tensor) else [x]) if isinstance(n, int)
    ]
    # The sum of a mask is its count.
    counts += [int(x) for x in leaves if isinstance(x, torch.Tensor) and _is_count(x)]
    divisors = sorted({d for n in counts for d in range(1, min(n, 5000) + 1) if n % d == 0}, reverse=True)
    # The sum of a mask is itself a data-dependent size.
    sums = [
        int(x) for x in leaves if getattr(x, "dtype", None) == torch.int64 and x.is_cpu and x.numel() == 1
    ]
    problem = None
    for value in prediction.evaluators(
        sizes, [*map(abs, counts), *divisors, *sums] if prediction.constraints.outcomes else ()
    ):
        arms = [result for path, result in prediction.cases.arms if value(path)]
        found = _difference(arms[0], actual, value) if arms else "there is no result"
        if not found:
            return _unnoticed_view(prediction, arms[0], leaves, inputs)
        problem = problem or found
    return problem


def _is_count(x):
    return is_ordinary(x) and x.numel() == 1 and name_of(x.dtype) in INTEGERS and int(x) >= 0


def _difference(ours, actual, value):
    if isinstance(actual, tuple | list):
        if not isinstance(ours, tuple | list) or len(ours) != len(actual):
            return f"torch gives {len(actual)} results"
        fields = getattr(type(actual), "__match_args__", ())
        if tuple(fields) != getattr(ours, "_fields", ()):
            return f"torch names its results {fields}"
        found = (_difference(a, b, value) for a, b in zip(ours, actual, strict=True))
        return next((f"result {i}: {problem}" for i, problem in enumerate(found) if problem), None)
    if isinstance(actual, torch.Tensor):
        return (
            _tensor_difference(ours, actual, value)
            if isinstance(ours, TensorType)
            else "torch gives a tensor"
        )
    if isinstance(actual, float | complex):
        return None if isinstance(ours, float | complex | Real) else "torch gives a float"
    expected = name_of(actual) if isinstance(actual, torch.dtype | torch.device) else actual
    kind = {Term: int, Formula: bool}.get(type(ours), type(ours))
    is_equal = kind is type(expected) and (value(ours) if isinstance(ours, Node) else ours) == expected
    return None if is_equal else f"torch gives {actual!r}"


def _tensor_difference(ours, actual, value):
    shape, real = [value(size) for size in ours.shape], f"torch gives {text_of(actual)}"
    if (ours.dtype, shape) != (name_of(actual.dtype), list(actual.shape)) or not is_ordinary(actual):
        return f"{real}, not {ours.dtype}{shape}"
    if ours.requires_grad != actual.requires_grad:
        return f"{real}, but we say requires_grad={ours.requires_grad}"
    if not actual.numel():
        return None
    strides, known, _ = layout_of(ours)
    if value(known):
        axes = [i for i, size in enumerate(shape) if size > 1 or ours.layout is None]
        if any(value(strides[i]) != actual.stride(i) for i in axes):
            claim = "exactly contiguous" if ours.layout is None else tuple(map(value, strides))
            return f"{real}, but we say the strides are {claim}"
    if problem := exact_difference(ours, actual, value):
        return f"{real}, but {problem}"
    if ours.values and not actual.is_complex():
        low, high = (None if end is None else value(end) for end in (ours.values.low, ours.values.high))
        if (low is not None and actual.min().item() < low) or (
            high is not None and actual.max().item() > high
        ):
            return f"torch gives values {actual.min()} to {actual.max()}, outside {low} to {high}"
    return None


def exact_difference(ours, actual, value):
    if ours.layout is None or ours.layout.exact is None or not value(ours.layout.known):
        return None
    cases, is_exact = ours.layout.exact
    claims = [tuple(map(value, strides)) for when, strides in cases if value(when)]
    if len(claims) != 1:
        return f"{len(claims)} cases of the strides hold"
    axes = [i for i, size in enumerate(actual.shape) if size > 1 or value(is_exact)]
    if any(claims[0][i] != actual.stride(i) for i in axes):
        return f"we say the strides are {'exactly ' * bool(value(is_exact))}{claims[0]}"
    return None


def _is_same_data(a, b):
    return a.is_quantized or bool(((a == b) | (a != a)).all())


def _unnoticed_view(prediction, result, leaves, inputs):
    """A write through a view must not leave a stale range of values behind."""
    provenance = prediction.builder.provenance
    for ours, actual in zip(
        tensors_in(result), (x for x in leaves if isinstance(x, torch.Tensor)), strict=True
    ):
        if (actual.is_conj() or actual.is_neg()) and ours not in provenance.conjugated:
            return "torch gives a lazy conjugate, which rules/conjugates.py does not know"
        if ours in provenance.fresh and actual.numel() and is_expanded(actual):
            return "torch gives an expanded tensor, but the rule has neither `keeps` nor `aliases`"
        for source, real in zip(prediction.inputs, inputs, strict=True):
            if ours is source and not _is_same_data(actual, real):
                return "the rule returns an input itself, but torch gives other data"
            is_view = (
                actual.numel() and actual.untyped_storage().data_ptr() == real.untyped_storage().data_ptr()
            )
            if is_view and source not in provenance.sharers(ours):
                return "torch gives a view of an input, but the rule has neither `keeps` nor `aliases`"
    return None
