"""Dropout."""

from shapesmt.rules.arguments import needs_dtype, needs_rank
from shapesmt.rules.families.activations import stored_if
from shapesmt.rules.families.pointwise import elementwise
from shapesmt.rules.layouts import opaque, pointwise_result
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import FLOATS
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import require, unknown_if


def _dropout(input: TensorType, p: float, training: bool, inplace: bool, *, rank: int = 0) -> TensorType:
    """Ops that drop whole channels need an input of at least that `rank`."""
    require(0 <= p <= 1, "{op} needs a probability between 0 and 1, got {}", p)
    if not training or p == 0:
        return input
    noise = TensorType((), input.dtype)
    if p < 1:
        if input.ndim < rank:
            require(input.numel() == 0, "{op} needs an input with a batch and channels, got {}", input.shape)
        needs_dtype(input.dtype, FLOATS)
        # Its strides matter only to an expanded input.
        noise = (
            opaque(input.shape, input.dtype)
            if rank and input.layout
            else pointwise_result([input], input.shape, input.dtype, "copy")
        )
    if inplace:
        unknown_if(input.requires_grad and input.numel() == 0, "{op} leaves an empty tensor alone")
    return stored_if(
        inplace,
        input,
        pointwise_result([input, noise], input.shape, input.dtype, "any" if rank else "kernel"),
    )


@rule(is_random=True)
def dropout(input: TensorType, p: float = 0.5, training: bool = True, inplace: bool = False) -> TensorType:
    return _dropout(input, p, training, inplace)


@rule(is_random=True)
def alpha_dropout(
    input: TensorType, p: float = 0.5, training: bool = False, inplace: bool = False
) -> TensorType:
    return _dropout(input, p, training, inplace)


@rule(is_random=True)
def feature_alpha_dropout(
    input: TensorType, p: float = 0.5, training: bool = False, inplace: bool = False
) -> TensorType:
    return _dropout(input, p, training, inplace, rank=2)


@rule(is_random=True)
def dropout1d(input: TensorType, p: float = 0.5, training: bool = True, inplace: bool = False) -> TensorType:
    needs_rank(input, 2, 3)
    return _dropout(input, p, training, inplace, rank=2)


@rule(is_random=True)
def dropout2d(input: TensorType, p: float = 0.5, training: bool = True, inplace: bool = False) -> TensorType:
    return _dropout(input, p, training, inplace, rank=2)


@rule(is_random=True)
def dropout3d(input: TensorType, p: float = 0.5, training: bool = True, inplace: bool = False) -> TensorType:
    # It adds a batch axis first.
    return _dropout(input, p, training, inplace, rank=1)


@rule("aten.native_dropout_backward")
def native_dropout_backward(grad_output: TensorType, mask: TensorType, scale: float) -> TensorType:
    return elementwise(elementwise(grad_output, mask), float(scale))
