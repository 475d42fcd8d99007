"""Variances and covariances."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from shapesmt.rules.arguments import Axes, needs_rank
from shapesmt.rules.broadcasting import result_dtype
from shapesmt.rules.families.reductions import inexact, mean
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import FLOATS, INTEGERS, real_of
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import branch, may_fail_if, require, unknown_if
from shapesmt.terms import Int


def _spread(means: TensorType) -> TensorType:
    return replace(means, dtype=real_of(means.dtype))


def _variances(names: str, results: Callable[[TensorType], Any]) -> None:
    """`results` makes the op's results from the type of the means."""

    @rule(names)
    def corrected(
        input: TensorType, dim: Axes | None = None, *, correction: Number | None = None, keepdim: bool = False
    ) -> Any:
        return results(mean(input, dim, keepdim))

    @rule(names)
    def along(input: TensorType, dim: Axes | None, unbiased: bool = True, keepdim: bool = False) -> Any:
        return corrected(input, dim, keepdim=keepdim)

    @rule(names)
    def of_all(input: TensorType, unbiased: bool = True) -> Any:
        return corrected(input)


_variances("var std", _spread)
_variances("var_mean std_mean", lambda means: (_spread(means), means))


def _check_weights(weights: TensorType, name: str, allowed: Collection[str], observations: Int) -> None:
    needs_rank(weights, 0, 1, name=name)
    require(weights.dtype in allowed, "{op} does not support {} of {}", name, weights.dtype)
    count = weights.numel()
    require(count == observations, "{op} needs {} for {} observations, got {}", name, observations, count)
    require(count != 0, "{op} cannot weigh zero observations")
    if weights.dtype in INTEGERS and weights.values:
        low = weights.values.low
        may_fail_if(low is None or low < 1, f"the {name} of {{op}} are computed, and may not be positive")


@rule()
def cov(
    input: TensorType,
    *,
    correction: Int = 1,
    fweights: TensorType | None = None,
    aweights: TensorType | None = None,
) -> TensorType:
    needs_rank(input, 0, 1, 2)
    require(input.dtype != "bool", "{op} does not support bool")
    variables, observations = input.shape if input.ndim == 2 else (1, input.numel())
    if fweights:
        _check_weights(fweights, "fweights", INTEGERS, observations)
    if aweights:
        _check_weights(aweights, "aweights", FLOATS, observations)
        if aweights.dtype != input.dtype:
            unknown_if(observations == 1, "{op} of one observation has no rule for aweights of another dtype")
    operands = [TensorType((variables, observations), input.dtype)]
    if weights := [w for w in (fweights, aweights) if w]:
        operands.append(TensorType(max((w.shape for w in weights), key=len), result_dtype(weights)))
    shape = () if branch(variables == 1) else (variables, variables)
    return TensorType(shape, inexact(result_dtype(operands)))


@rule()
def corrcoef(input: TensorType) -> TensorType:
    return cov(input)
