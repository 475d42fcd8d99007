"""The normal form, the simplifier, the printer and the Z3 lowering, against Python's own arithmetic."""

import random

import pytest
import z3
from brute_force import SWEEP, condition, grid, size, value

from shapesmt.errors import Origin
from shapesmt.frontends.logs.guards import value_of
from shapesmt.smt import Script
from shapesmt.terms import (
    Facts,
    Formula,
    Node,
    evaluate,
    floordiv,
    show,
    substitute,
    term_of,
    variable,
    within,
)
from shapesmt.terms.evaluation import compile_test

SEEDS = range(20 * SWEEP)


def variables(signed):
    return {name: variable(name, signed=signed) for name in "abc"}


def built(text, names):
    return value_of(text, Origin("test"), {name: term_of(v) for name, v in names.items()})


def at(point, names):
    return {names[name]: number for name, number in point.items()}


def cases(seed, count=40):
    """(text, variables, value, where it is defined, box)"""
    rng = random.Random(seed)
    for _ in range(count):
        signed, floats = rng.random() < 0.25, rng.random() < 0.25
        text = rng.choice([size, condition])(rng, "abc", floats=floats)
        starts = [rng.choice([-4, -1, 0] if signed else [0, 0, 1, 2, 7]) for _ in "abc"]
        box = {
            name: range(start, start + rng.randint(1, 6)) for name, start in zip("abc", starts, strict=True)
        }
        names = variables(signed)
        yield text, names, *built(text, names), box


def ranges(box, names):
    return [within(term_of(names[name]), sizes[0], sizes[-1]) for name, sizes in box.items()]


@pytest.mark.parametrize("seed", SEEDS)
def test_normal_form_has_pythons_value(seed):
    for text, names, node, defined, box in cases(seed):
        for point in grid(box):
            expected = value(text, point)
            assert evaluate(defined, at(point, names)) == (expected is not None), (text, point)
            assert expected is None or evaluate(node, at(point, names)) == expected, (text, point)


@pytest.mark.parametrize("seed", SEEDS)
def test_simplifying_and_enclosing_are_sound(seed):
    rng = random.Random(seed)
    for text, names, node, _, box in cases(seed):
        fact = built(condition(rng, "abc", 1), names)[0] if rng.random() < 0.6 else True
        facts = Facts(*ranges(box, names), fact)
        simplified = facts.simplify(node)
        inside = [p for p in (at(point, names) for point in grid(box)) if evaluate(fact, p)]
        assert not (inside and facts.contradictory), (fact, box)
        for point in inside:
            actual = evaluate(node, point)
            assert evaluate(simplified, point) == actual, (text, fact, point)
            if not isinstance(node, bool | Formula):
                assert facts.bounds(node)[0] <= actual <= facts.bounds(node)[1], (text, fact, point)


@pytest.mark.parametrize("seed", SEEDS)
def test_substituting_compiling_and_printing_keep_the_value(seed):
    for text, names, node, defined, box in cases(seed):
        printed = show(node, may_be_zero=lambda divisor: True)
        test = compile_test([node], list(names.values())) if isinstance(node, Formula) else None
        for point in grid(box)[::3]:
            actual = evaluate(node, at(point, names))
            partly = substitute(node, {names["a"]: point["a"]})
            assert evaluate(partly, at(point, names)) == actual, (text, point)
            assert test is None or test(list(point.values())) == actual, (text, point)
            if evaluate(defined, at(point, names)) and not getattr(node, "inexact", False):
                assert value(printed, point) == actual, (text, printed, point)


@pytest.mark.parametrize("seed", SEEDS)
def test_z3_gives_each_term_pythons_value(seed):
    for text, names, node, _, box in cases(seed, 15):
        if not isinstance(node, Node):
            continue
        for point in random.Random(seed).choices(grid(box), k=3):
            actual = evaluate(node, at(point, names))
            here = [term_of(names[name]) == number for name, number in point.items()]
            script = Script()
            script.add(here)
            literal = str(actual).lower() if actual >= 0 else f"(- {-actual})"
            equal = f"(= {script.lower(node)} {literal})"
            for claim, expected in ((equal, z3.sat), (f"(not {equal})", z3.unsat)):
                solver = z3.SimpleSolver()
                solver.set(rlimit=2_000_000)
                solver.from_string(f"{script}(assert {claim})")
                # An approximation may allow other values too, but never excludes the true one.
                assert solver.check() == expected or (node.inexact and solver.check() != z3.unsat), (
                    text,
                    point,
                )


@pytest.mark.parametrize("seed", SEEDS)
def test_z3_proves_each_simplification(seed):
    for text, names, node, _, box in cases(seed, 15):
        if isinstance(node, Node) and not node.inexact:
            script, simplified = Script(), Facts(*ranges(box, names)).simplify(node)
            script.add(ranges(box, names))
            script.command(f"(assert (not (= {script.lower(node)} {script.lower(simplified)})))")
            solver = z3.Solver()
            solver.from_string(str(script))
            assert solver.check() == z3.unsat, (text, box)


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("(a + b) * (a - b) + b * b", "a*a"),
        ("(a // 2) // 3", "a // 6"),
        ("((a - 1) // 2 + 1 - 1) // 2 + 1", "(a + 3) // 4"),
        ("(a + (7 - a % 7) % 7) % 7", "0"),
        ("(a * b * 96) // (b * 32)", "3*a"),
        ("(a * (b + 1)) % (b + 1)", "0"),
        ("a - 4 * (a // 4)", "a % 4"),
        ("min(a, 512) == a", "a <= 512"),
        ("a // 4 >= 2", "a >= 8"),
        ("2 * a == 7", "False"),
        ("a == 1 or a == 4", "a in (1, 4)"),
    ],
)
def test_normal_forms(text, normal):
    assert show(built(text, variables(False))[0]) == normal


def test_equal_structure_is_one_object():
    a, b = (term_of(variable(name)) for name in "ab")
    assert (a + b) * 2 is b + a + a + b
    assert floordiv(a * b, b) is not a, "b may be zero, and nobody has vouched that it is not"
    with pytest.raises(TypeError, match="neither True nor False"):
        bool(a == b)
