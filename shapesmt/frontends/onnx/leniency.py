"""Where onnxruntime checks less than ONNX asks for, does less, or is erratic."""

from collections.abc import Sequence

from shapesmt.frontends.onnx.values import Tensor
from shapesmt.spec.tensor import equal_shapes
from shapesmt.spec.tracing import may_fail_if, simplified, unknown, unknown_if
from shapesmt.terms import Bool, Int, any_of, negate


def unchecked(condition: Bool, what: str) -> None:
    """ONNX demands this. Without it, onnxruntime may fail, compute nonsense or read out of bounds."""
    if condition is not True:
        reason = f"{{op}} needs {what}, which onnxruntime does not always check"
        if (condition := simplified(condition)) is False:
            unknown(reason)
        unknown_if(negate(condition), reason)


def unchecked_shape(x: Tensor | None, shape: Sequence[Int], name: str) -> None:
    if x is not None:
        unchecked(equal_shapes(x.shape, shape), f"{name} that fits its other inputs")


def unsupported(condition: Bool, what: str) -> None:
    """ONNX allows this and defines the result, so another runtime may run it."""
    may_fail_if(condition, f"onnxruntime's {{op}} on the CPU may refuse {what}")


def expect_flag(value: int, name: str) -> None:
    """Some kernels test for 1, and others for anything but 0."""
    unchecked(value in (0, 1), f"{name} to be 0 or 1")


def expect_fixed(name: str, *sizes: Int) -> None:
    """As it loads a model, onnxruntime takes a named size for a mismatch."""
    unsupported(not all(isinstance(size, int) for size in sizes), f"{name} whose size is not fixed")


def is_empty(*sizes: Int) -> Bool:
    return simplified(any_of(size == 0 for size in sizes))


def erratic_if_empty(*sizes: Int) -> None:
    unknown_if(is_empty(*sizes), "onnxruntime's {op} is erratic on empty tensors")
