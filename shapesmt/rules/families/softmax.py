"""Softmax."""

from typing import Any

from shapesmt.rules.arguments import axis, needs_dtype, same_dtype
from shapesmt.rules.broadcasting import broadcast, result_dtype
from shapesmt.rules.families.reductions import needs_elements
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import FLOATS, dtype_named
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.spec.tracing import require, unknown_if
from shapesmt.terms import Int, negate


@rule("softmax log_softmax Tensor.softmax Tensor.log_softmax special.softmax aten._safe_softmax")
def softmax(input: TensorType, dim: int, dtype: str | None = None) -> TensorType:
    axis(dim, input.ndim)
    needs_dtype(result := dtype_named(dtype or input.dtype), FLOATS)
    return TensorType(input.shape, result)


@rule("softmax log_softmax")
def functional_softmax(
    input: TensorType, dim: int | None = None, _stacklevel: Any = 3, dtype: str | None = None
) -> TensorType:
    require(dim is not None or isinstance(_stacklevel, Int), "{op} needs an integer for _stacklevel")
    # The axis that torch picks by itself always exists, and no other choice changes the result's type.
    return softmax(input, dim or 0, dtype)


@rule("special.log_softmax")
def special_log_softmax(input: TensorType, dim: int, *, dtype: str | None = None) -> TensorType:
    return softmax(input, dim, dtype)


@rule()
def softmin(
    input: TensorType, dim: int | None = None, _stacklevel: Any = 3, dtype: str | None = None
) -> TensorType:
    require(input.dtype != "bool", "{op} does not support bool")
    return functional_softmax(input, dim, _stacklevel, dtype)


@rule(is_random=True, cpu_scalars=True)
def gumbel_softmax(
    logits: TensorType, tau: Number | TensorType = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> TensorType:
    needs_dtype(logits.dtype, FLOATS)
    shape = broadcast(logits.shape, tau.shape) if isinstance(tau, TensorType) else logits.shape
    result = softmax(TensorType(shape, result_dtype([logits, tau])), dim)
    if hard:
        is_stretched = negate(equal_shapes(shape, logits.shape))
        unknown_if(is_stretched, "{op} with hard=True has no rule for a tau that stretches the logits")
        needs_elements(result, dim)
    return result


@rule("aten._softmax_backward_data")
def softmax_backward(grad_output: TensorType, output: TensorType, dim: int, input_dtype: str) -> TensorType:
    differ = negate(equal_shapes(grad_output.shape, output.shape))
    unknown_if(differ, "{op} does not check that its tensors have one shape")
    is_narrowing = (grad_output.dtype, dtype_named(input_dtype)) == ("float32", "float16")
    unknown_if(is_narrowing, "{op} from float32 to float16 works only on some devices")
    same_dtype(grad_output, output)
    return softmax(grad_output, dim)
