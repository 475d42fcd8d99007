"""Python's operators on tensors, as calls of rules."""

from typing import Any, NamedTuple

from shapesmt.spec.tensor import TensorType


class Operator(NamedTuple):
    rule: str
    # The method that Python calls on the right operand, if the left one is not a tensor.
    reflected: str


BINARY = {
    "+": Operator("add", "__radd__"), "-": Operator("sub", "__rsub__"), "*": Operator("mul", "__rmul__"),
    "/": Operator("div", "__rdiv__"), "//": Operator("floor_divide", "__rfloordiv__"),
    "%": Operator("remainder", "__rmod__"), "**": Operator("pow", "__rpow__"),
    "@": Operator("matmul", "__rmatmul__"), "&": Operator("bitwise_and", "__rand__"),
    "|": Operator("bitwise_or", "__ror__"), "^": Operator("bitwise_xor", "__rxor__"),
    "<<": Operator("bitwise_left_shift", "__rlshift__"), ">>": Operator("bitwise_right_shift", "__rrshift__"),
    "==": Operator("eq", "eq"), "!=": Operator("ne", "ne"), "<": Operator("lt", "gt"),
    "<=": Operator("le", "ge"), ">": Operator("gt", "lt"), ">=": Operator("ge", "le"),
}  # fmt: skip
# The names of Python's special methods, without their underscores.
DUNDERS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
    "==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge",
}  # fmt: skip
UNARY = {"-": "neg", "~": "bitwise_not", "+": "positive"}
# Written without parentheses.
PROPERTIES = ("shape", "ndim", "dtype", "device", "requires_grad", "T", "mT", "H", "mH", "real", "imag")


def operator_call(symbol: str, left: Any, right: Any) -> tuple[str, list[Any]]:
    """The method to call, and its arguments."""
    operator = BINARY[symbol]
    return (
        (operator.rule, [left, right])
        if isinstance(left, TensorType)
        else (operator.reflected, [right, left])
    )
