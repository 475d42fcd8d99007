"""The nodes that compute with sizes, and those that assert something of them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from shapesmt.errors import LimitError, SpecError
from shapesmt.frontends.archive.recorder import Recorder
from shapesmt.frontends.dsl.functions import integer, scalar
from shapesmt.frontends.text import excerpt
from shapesmt.rules import calls
from shapesmt.rules.layouts import layout_of
from shapesmt.spec import arithmetic
from shapesmt.spec.arithmetic import Scalar
from shapesmt.spec.constraints import ASSERTION_FAILS, Message
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.spec.tracing import branch, may_fail_if, message, require, unknown_if
from shapesmt.terms import Bool, both, negate, show, total, variables_of
from shapesmt.terms.floats import to_float

_GENERATED = "Runtime assertion failed for expression "


def _need(condition: Bool, problem: str, /, *, raises: bool = True) -> None:
    if raises:
        require(condition, f"the arithmetic on sizes here {problem}")
    else:
        unknown_if(negate(condition), f"the arithmetic on sizes here {problem}")


def _binary(symbol: str, a: Scalar, b: Scalar) -> Scalar:
    if symbol in arithmetic.COMPARISONS:
        return arithmetic.compare(symbol, a, b)
    return arithmetic.binary(symbol, a, b, _need)


_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "and_": "&", "or_": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
# By the last part of a target, such as `_operator.add`, `math.trunc` or `torch.sym_max`.
_FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    **{name: partial(_binary, symbol) for name, symbol in _SYMBOLS.items()},
    **{mode: partial(arithmetic.to_integer, mode) for mode in ("trunc", "floor", "ceil", "round")},
    **{name: partial(arithmetic.real_function, "sqrt", need=_need) for name in ("sym_sqrt", "_sym_sqrt")},
    "neg": arithmetic.negative,
    "pos": arithmetic.number,
    "abs": arithmetic.absolute,
    "sym_int": partial(arithmetic.to_integer, "trunc"),
    "sym_float": lambda a: to_float(arithmetic.number(a)),
    "sym_not": lambda a: negate(arithmetic.truth(a)),
    "sym_max": partial(arithmetic.extreme, "max"),
    "sym_min": partial(arithmetic.extreme, "min"),
    "sym_ite": lambda test, a, b: a if branch(arithmetic.truth(test)) else b,
    "sym_sum": lambda *terms: total(map(integer, terms)),
}
_MODULES = ("_operator", "operator", "math", "builtins", "torch")
_OPERATOR_RULES = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder"}


def is_function(target: str) -> bool:
    module, _, name = target.rpartition(".")
    return module in _MODULES and name in _FUNCTIONS


def compute(target: str, args: list[Any]) -> Any:
    name = target.rpartition(".")[2]
    if any(isinstance(arg, TensorType) for arg in args):
        return calls.apply(_OPERATOR_RULES.get(name, name), args, {})
    values = args[0] if name == "sym_sum" and args and isinstance(args[0], list) else args
    return _FUNCTIONS[name](*map(scalar, values))


def _check(recorder: Recorder, condition: Bool, cause: Message) -> None:
    """A count that the data decides can be anything within its bounds, but the caller's values are valid."""
    drawn = {v for v in variables_of(condition) if v.role == "outcome"}
    (recorder.promise if drawn <= recorder.callers_data else recorder.require)(condition, cause)


def _assertion_text(text: object) -> Message:
    own = str(text).removeprefix(_GENERATED).partition(" on node '")[0]
    return (ASSERTION_FAILS + excerpt(own),)


def _assert_scalar(recorder: Recorder, self: Any, assert_msg: str = "") -> None:
    condition = arithmetic.truth(scalar(self))
    if str(assert_msg).startswith(_GENERATED) and {v.role for v in variables_of(condition)} == {"dim"}:
        with suppress(LimitError):
            assert_msg = show(condition)  # torch's own text calls the dims s6 and the like
    _check(recorder, condition, _assertion_text(assert_msg))


def _assert_tensor(recorder: Recorder, self: Any, assert_msg: str = "a tensor is false") -> None:
    recorder.promise(calls.apply("is_nonzero", [self], {}), _assertion_text(assert_msg))


def _constrain(least: int | None, recorder: Recorder, size: Any, min: Any = None, max: Any = None) -> None:
    low, high = (None if bound is None else integer(bound) for bound in (least if min is None else min, max))
    holds = both(low is None or integer(size) >= low, high is None or integer(size) <= high)
    span = "..".join("" if bound is None else str(bound) for bound in (low, high))
    _check(recorder, holds, message(ASSERTION_FAILS + "{} is outside {}", size, span))


def _assert_metadata(
    recorder: Recorder, a: Any, size: Any = None, stride: Any = None, dtype: Any = None, **placement: Any
) -> None:
    if not isinstance(a, TensorType):
        raise SpecError("the metadata of a number cannot be checked")
    if size is not None:
        require(equal_shapes(a.shape, size), "the program expects the shape {}, and gets {}", size, a.shape)
    if stride is not None:
        strides, known, _ = layout_of(a)
        may_fail_if(
            negate(both(known, equal_shapes(strides, stride))), "the program may expect other strides"
        )
    for wanted, found in ((dtype, a.dtype), (placement.get("device"), a.device)):
        unknown_if(
            wanted not in (None, found), f"the program expects {wanted} here, but the rules give {found}"
        )


# Each takes the recorder, and then the arguments of the ATen op of this name.
WITHOUT_RESULT: dict[str, Callable[..., None]] = {
    "_print": lambda recorder, s: None,
    "_assert_scalar": _assert_scalar,
    "_assert_async": _assert_tensor,
    "_assert_tensor_metadata": _assert_metadata,
    "sym_constrain_range": partial(_constrain, None),
    "sym_constrain_range_for_size": partial(_constrain, 0),
}
