"""torch's two guard languages, sympy style and Python style, as formulas."""

import math
import re
from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.dsl.expressions import Evaluator
from shapesmt.frontends.dsl.functions import (
    MATH,
    NUMERIC,
    Function,
    extreme,
    integer,
    real_function,
    rounding,
    scalar,
)
from shapesmt.frontends.dsl.names import Scope, check_names
from shapesmt.frontends.dsl.syntax import Source, Tree, parse_expression
from shapesmt.frontends.logs import ratios
from shapesmt.spec import arithmetic
from shapesmt.spec.arithmetic import Need, Scalar
from shapesmt.spec.builder import Builder
from shapesmt.spec.constraints import Constraints
from shapesmt.terms import Bool, Int, Term, all_of, both, either, implies, maximum, negate, product, select
from shapesmt.terms.floats import to_float


def _operator(symbol: str) -> Function:
    return Function(lambda need, a, b: ratios.binary(symbol, a, b, need))


def _comparison(symbol: str) -> Function:
    return Function(lambda need, a, b: ratios.compare(symbol, a, b, need))


def _connective(join: Any) -> Function:
    return Function(lambda need, *parts: join(*(arithmetic.truth(scalar(part)) for part in parts)))


def _ceil_div(need: Need, a: object, b: object) -> Scalar:
    return arithmetic.negative(arithmetic.binary("//", arithmetic.negative(scalar(a)), scalar(b), need))


def _modular_indexing(need: Need, x: object, divisor: object, modulus: object) -> Scalar:
    return arithmetic.binary(
        "%", arithmetic.binary("//", scalar(x), scalar(divisor), need), scalar(modulus), need
    )


def _where(need: Need, condition: object, a: object, b: object) -> Int:
    if not isinstance(a, int | Term) or not isinstance(b, int | Term):
        raise SpecError("only a choice between integers is understood")
    return select(arithmetic.truth(scalar(condition)), a, b)


def _piecewise(need: Need, *pairs: Any) -> Any:
    if (
        not pairs
        or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs)
        or pairs[-1][1] is not True
    ):
        raise SpecError("a Piecewise needs (value, condition) pairs that end in True")
    return reduce(lambda rest, pair: _where(need, pair[1], pair[0], rest), pairs[-2::-1], pairs[-1][0])


def _natural_power(need: Need, base: object, exponent: object) -> Scalar:
    need(integer(exponent) >= 0, "has a negative exponent")
    return arithmetic.binary("**", integer(base), maximum(integer(exponent), 0), need)


def _is_dense(need: Need, *args: object) -> Int:
    """Takes the sizes and then the strides. Each stride must be the product of the sizes inside it."""
    if len(args) % 2 or len(args) > 12:
        raise SpecError("the layout has too many axes, or a stride is missing")
    sizes, strides = [*map(integer, args[: len(args) // 2])], [*map(integer, args[len(args) // 2 :])]

    def span(axis: int) -> Int:
        own = strides[axis]
        return product(select(s < own + (i < axis), sizes[i], 1) for i, s in enumerate(strides) if i != axis)

    trivial = [size <= 1 if len(sizes) == 1 else size == 1 for size in sizes]
    return select(all_of(either(trivial[i], strides[i] == span(i)) for i in range(len(sizes))), 1, 0)


def _rounded_float(mode: str) -> Function:
    return Function(lambda need, x: to_float(arithmetic.to_integer(mode, scalar(x))))


_BY_FUNCTION: list[tuple[str, Any]] = [
    *(
        (name, _comparison(s))
        for name, s in zip(["Eq", "Ne", "Lt", "Le", "Gt", "Ge"], arithmetic.COMPARISONS, strict=True)
    ),
    ("And", _connective(both)),
    ("Or", _connective(either)),
    ("Not", Function(lambda need, x: negate(arithmetic.truth(scalar(x))))),
    ("Mod PythonMod", _operator("%")),
    ("FloorDiv CleanDiv", _operator("//")),
    ("IntTrueDiv FloatTrueDiv", _operator("/")),
    ("Pow FloatPow pow", _operator("**")),
    ("PowByNatural", Function(_natural_power)),
    ("LShift", _operator("<<")),
    ("RShift", _operator(">>")),
    ("BitwiseFn_bitwise_and", _operator("&")),
    ("BitwiseFn_bitwise_or", _operator("|")),
    ("BitwiseFn_bitwise_xor", _operator("^")),
    ("CeilDiv", Function(_ceil_div)),
    ("ModularIndexing", Function(_modular_indexing)),
    ("Max sym_max", Function(partial(extreme, "max"))),
    ("Min sym_min", Function(partial(extreme, "min"))),
    ("Abs", NUMERIC["abs"]),
    ("CeilToInt ceiling", Function(partial(ratios.rounded, "ceil"))),
    ("FloorToInt floor", Function(partial(ratios.rounded, "floor"))),
    ("RoundDecimal", NUMERIC["round"]),
    ("IsNonOverlappingAndDenseIndicator", Function(_is_dense)),
    ("TruncToInt sym_int", rounding("trunc")),
    ("RoundToInt", rounding("round")),
    ("TruncToFloat", _rounded_float("trunc")),
    ("ToFloat sym_float", NUMERIC["float"]),
    ("OpaqueUnaryFn_sqrt _sym_sqrt sym_sqrt", real_function("sqrt")),
    ("OpaqueUnaryFn_log2 _sym_log2", real_function("log2")),
    ("Where sym_ite", Function(_where)),
    ("Piecewise", Function(_piecewise)),
    ("Identity size_oblivious", Function(lambda need, x: x)),
    ("IntInfinity", Function(lambda need: math.inf)),
    ("oo int_oo inf", math.inf),
]
_TORCH = {name: function for names, function in _BY_FUNCTION for name in names.split()}
_FUNCTIONS = {**NUMERIC, **_TORCH, "torch": _TORCH, "math": MATH}
_SYMPY_STYLE = re.compile(r"(?<![\w.])(?:Eq|Ne|Mod|Max|Min|floor|ceiling)\(")


def parse(text: str, origin: Origin) -> tuple[Source, Tree]:
    source = Source(text, origin.file, origin)
    return source, parse_expression(source)


def value_of(text: str, origin: Origin, names: Mapping[str, Int]) -> tuple[Any, Bool]:
    """The value of an expression, and where it is defined. Raises SpecError."""
    source, tree = parse(text, origin)
    scope = Scope(dict(names), _FUNCTIONS)
    check_names(tree, source, scope)
    builder, needs = Builder(Constraints(origin.file)), list[Bool]()
    evaluate = (ratios.ExactEvaluator if _SYMPY_STYLE.search(text) else Evaluator)(builder, source, scope)
    evaluate.on_need = lambda condition, problem: needs.append(implies(builder.path, condition))
    with builder.at(origin, text):
        arms = builder.explore(lambda: evaluate(tree)).arms
    if (
        len(arms) != 1
        or arms[0][0] is not True
        or builder.constraints.gaps
        or builder.constraints.requirements
    ):
        raise SpecError("it is not plain arithmetic", origin)
    return arms[0][1], both(*needs)


def condition_of(text: str, origin: Origin, names: Mapping[str, Int]) -> Bool:
    """A guard does not hold where it divides by zero."""
    value, defined = value_of(text, origin, names)
    if not isinstance(value, Bool):
        raise SpecError("it is not a condition", origin)
    return both(defined, value)


def size_of(text: str, origin: Origin, names: Mapping[str, Int]) -> Int:
    value = value_of(text, origin, names)[0]
    if not isinstance(value, int | Term):
        raise SpecError("it is not an integer", origin)
    return value
