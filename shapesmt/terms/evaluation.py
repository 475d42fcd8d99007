"""What each operation means on plain numbers. Every other view of a term answers to this one."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from shapesmt.errors import LimitError
from shapesmt.terms.nodes import Formula, Node, Var, walk
from shapesmt.terms.polynomial import Int, Term

Point = Mapping[Var, int]
_MAX_POWER_BITS = 1 << 16


def _power(base: int, exponent: int) -> int:
    if abs(base) > 1 and exponent * base.bit_length() > _MAX_POWER_BITS:
        raise LimitError("a power is too large to compute")
    return int(base ** max(exponent, 0))


def _finite(function: Callable[..., float]) -> Callable[..., float]:
    def guarded(*args: float) -> float:
        try:
            result = function(*args)
        except ZeroDivisionError, ValueError:
            return 0.0  # a front end requires the operands to be in the domain
        except OverflowError:
            result = math.inf
        if math.isinf(result):
            raise LimitError("a float overflows")
        return result

    return guarded


FLOAT_OPERATIONS: dict[str, Callable[..., float]] = {
    "float": float,
    "/": operator.truediv,
    "f+": operator.add,
    "f-": operator.sub,
    "f*": operator.mul,
    "f/": operator.truediv,
    "f**": math.pow,
    "fround": lambda value, digits: round(value, int(digits)),
    "fmin": min,
    "fmax": max,
    "sqrt": math.sqrt,
    "log2": math.log2,
    "log": math.log,
}
OPERATIONS: dict[str, Callable[..., Any]] = {
    "//": lambda a, b: a // b if b else 0,
    "%": lambda a, b: a % b if b else a,
    "**": _power,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "min": min,
    "max": max,
    "if": lambda condition, a, b: a if condition else b,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "round": round,
    ">=": lambda value: value >= 0,
    "==": lambda value: value == 0,
    "!=": lambda value: value != 0,
    "and": lambda *parts: all(parts),
    "or": lambda *parts: any(parts),
    **{op: _finite(function) for op, function in FLOAT_OPERATIONS.items()},
}


class Evaluator:
    """Values at one point; work on shared operands is done once."""

    def __init__(self, point: Point) -> None:
        self._values: dict[Node, Any] = {**point}  # type: ignore[dict-item]

    def __call__(self, root: object) -> Any:
        if not isinstance(root, Node):
            return root
        values = self._values
        if root in values:
            return values[root]
        is_flat = root.depth == 2 and isinstance(root, Formula)  # the commonest root needs no walk
        for node in (root.args[0], root) if is_flat else walk((root,), values):
            if isinstance(node, Term):
                result = node.constant
                for monomial, part in node.items:
                    for factor in monomial:
                        part *= values[factor]
                    result += part
                values[node] = result
            else:
                operands = [values[a] if isinstance(a, Node) else a for a in node.args]
                values[node] = OPERATIONS[node.op](*operands)
        return values[root]


def evaluate(root: object, point: Point) -> Any:
    return Evaluator(point)(root)


class _Source:
    """A function of the variables' values. It holds only numbers and names made here, never a user's text."""

    _FUNCTIONS: ClassVar = {op: f"f{i}" for i, op in enumerate(OPERATIONS)}

    def __init__(self, variables: Sequence[Var]) -> None:
        self._names: dict[Node, str] = {v: f"v{i}" for i, v in enumerate(variables)}
        self.lines = [f"[{', '.join(self._names.values())}] = values"]

    def computed(self, root: Node | int) -> str:
        if not isinstance(root, Node):
            return repr(root)
        names = self._names
        for node in walk((root,), names):
            code = _code(node, names, self._FUNCTIONS)
            names[node] = f"t{len(names)}"
            self.lines.append(f"{names[node]} = {code}")
        return names[root]

    def returning(self, result: str) -> Callable[[Sequence[int]], Any]:
        scope: dict[str, Any] = {name: OPERATIONS[op] for op, name in self._FUNCTIONS.items()}
        exec("def function(values):\n " + "\n ".join([*self.lines, f"return {result}"]), scope)
        function: Callable[[Sequence[int]], Any] = scope["function"]
        return function


def compile_test(formulas: Sequence[Formula], variables: Sequence[Var]) -> Callable[[Sequence[int]], bool]:
    """A fast test of whether all formulas hold at a tuple of values."""
    source = _Source(variables)
    for formula in formulas:
        source.lines.append(f"if not {source.computed(formula)}: return False")
    return source.returning("True")


def compile_values(terms: Sequence[Int], variables: Sequence[Var]) -> Callable[[Sequence[int]], list[int]]:
    """A fast way to the terms' values at a tuple of values."""
    source = _Source(variables)
    return source.returning(f"[{', '.join(map(source.computed, terms))}]")


def _code(node: Node, names: dict[Node, str], functions: dict[str, str]) -> str:
    if isinstance(node, Term):
        parts = ["*".join([str(c)] * (c != 1) + [names[a] for a in m]) for m, c in node.items]
        parts += [str(node.constant)] * bool(node.constant)
        return "+".join(parts) if len(parts) < 100 else f"sum([{','.join(parts)}])"
    args = [names[a] if isinstance(a, Node) else repr(a) for a in node.args]
    if node.op in (">=", "==", "!="):
        return f"{args[0]} {node.op} 0"
    if node.op in ("and", "or") or (node.op == "//" and isinstance(node.args[1], int)):
        return f" {node.op} ".join(args)
    return f"{functions[node.op]}({', '.join(args)})"
