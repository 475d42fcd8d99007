"""Users' shape functions and bound functions, as op rules."""

import inspect
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

from shapesmt.errors import SpecError
from shapesmt.frontends.python.namespaces import op_function
from shapesmt.frontends.python.origins import caller
from shapesmt.frontends.python.tensors import rewrap, unwrap
from shapesmt.rules.registry import RULES, Rule
from shapesmt.rules.signatures import describe
from shapesmt.spec import arithmetic, tracing
from shapesmt.spec.builder import running
from shapesmt.spec.constraints import Cases
from shapesmt.spec.dtypes import DEFAULT, dtype_named
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Term

ShapeFunction = Callable[..., Any]


def op(
    function: ShapeFunction | None = None,
    /,
    *,
    lower: ShapeFunction | None = None,
    dtype: object = None,
    name: str | None = None,
) -> Any:
    """Registers a function from an op's arguments to its result's shape, or to a tuple of such shapes.

    With `lower`, the decorated function gives the upper bounds, where None means no bound. The result has
    `dtype`, or that of the first tensor. The op replaces any other of its name, in specs too.
    """
    if function is None:
        return partial(op, lower=lower, dtype=dtype, name=name)
    if not callable(function):
        raise SpecError("op decorates a function; to name the op, write @op(name=...)", caller())
    name = name or function.__name__
    if not name.isidentifier() or name.startswith("_"):
        raise SpecError(f"an op needs a public name, not {name!r}; pass name=...", caller())
    rule = Rule(partial(_run, function, lower, None if dtype is None else dtype_named(dtype)), is_users=True)
    rule.signature = inspect.signature(function)
    RULES[name] = (rule,)
    return update_wrapper(op_function(name), function)


def require(condition: object, message: str = "") -> None:
    """States a precondition, inside a shape function."""
    builder = running.get(None)
    if builder is None:
        raise SpecError("require() belongs inside a shape function; elsewhere use spec.prove()", caller())
    holds = unwrap(builder, condition)
    if not isinstance(holds, arithmetic.Scalar):
        raise SpecError(f"require() needs a condition, not {describe(holds)}", caller())
    origin = caller()
    tracing.require(
        arithmetic.truth(holds),
        "{op}: {}",
        message or f"`{origin.source.strip() or condition}` fails ({origin})",
    )


def _run(
    upper: ShapeFunction, lower: ShapeFunction | None, dtype: str | None, /, *args: Any, **kwargs: Any
) -> Any:
    highs, is_single = _shapes(upper, args, kwargs)
    lows = _shapes(lower, args, kwargs)[0] if lower else highs
    if [len(shape) for shape in lows] != [len(shape) for shape in highs]:
        raise SpecError(f"the lower and upper bounds of {running.get().op} have different ranks")
    if any(size is None for shape in lows for size in shape):
        raise SpecError(f"only an upper bound of {running.get().op} can be None")
    dtype = dtype or next((x.dtype for x in (*args, *kwargs.values()) if isinstance(x, TensorType)), DEFAULT)
    results = tuple(
        TensorType(tuple(map(tracing.between, low, high, strict=False)), dtype, values=None)
        for low, high in zip(lows, highs, strict=True)
    )
    return results[0] if is_single else results


def _shapes(function: ShapeFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Any], bool]:
    builder = running.get()

    def given(value: Any) -> Any:
        return rewrap(builder, Cases(((True, value),)))

    try:
        result = unwrap(builder, function(*map(given, args), **{key: given(v) for key, v in kwargs.items()}))
    except SpecError:
        raise
    except (AssertionError, ValueError, RuntimeError, IndexError, ZeroDivisionError) as error:
        # How shape functions reject their arguments, and how `b, c = x.shape` meets the wrong rank.
        tracing.fail("{op} raises {}: {}", type(error).__name__, error)
    is_single = not (isinstance(result, tuple | list) and result and isinstance(result[0], tuple | list))
    shapes = [result] if is_single else list(result)
    for shape in shapes:
        if not isinstance(shape, tuple | list) or not all(
            type(size) in (int, Term, type(None)) for size in shape
        ):
            raise SpecError(
                f"the shape function of {builder.op} must return a list of integer sizes, not {shape!r}"
            )
    return shapes, is_single
