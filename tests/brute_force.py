"""Random expressions and specs, and their answers by plain Python at every point."""

import itertools
import math
import os

SWEEP = int(os.environ.get("SHAPESMT_SWEEP", "1"))
PYTHON = {"__builtins__": {}, "math": math, **{f.__name__: f for f in (min, max, abs, int, round)}}


def size(rng, names, depth=3, floats=False):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(names) if rng.random() < 0.75 else str(rng.randint(0, 9))
    a, b = (size(rng, names, depth - 1, floats) for _ in "ab")
    k = rng.choice([2, 2, 3, 4, 5, 6, 8, -2, -3])
    forms = [
        f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"({k} * {a})", f"({a} + {k})", f"({a} // {k})",
        f"({a} % {k})", f"({a} // {b})", f"({a} % {b})", f"min({a}, {b})", f"max({a}, {b})", f"abs({a})",
        f"(-{a})", f"({a} if {a} > {b} else {k})",
    ]  # fmt: skip
    if floats:
        forms += [
            f"int({a} * {rng.choice([0.7, 0.5, 1.1, 2.5])})",
            f"math.ceil({a} / {k})",
            f"round({a} / {b})",
        ]
        forms += [f"int({a} / {k} / {b})", f"math.ceil({a} / ({b} / {k}) - 1)"]
        forms += [f"math.floor(math.sqrt({a}))", f"round({a} * 0.25 + {b})"]
    return rng.choice(forms)


def condition(rng, names, depth=2, floats=False):
    draw = rng.random()
    if draw < 0.25 and depth:
        a, b = (condition(rng, names, depth - 1, floats) for _ in "ab")
        return rng.choice([f"({a} or {b})", f"({a} or {b})", f"({a} and {b})", f"(not {a})"])
    a = size(rng, names, rng.randint(0, 3), floats)
    if draw < 0.45:
        return f"{a} % {rng.choice([2, 3, 4, *names])} {rng.choice(['==', '!='])} {rng.choice([0, 0, 1])}"
    b = size(rng, names, rng.randint(0, 2), floats)
    return f"{a} {rng.choice(['==', '!=', '<', '<=', '>', '>=', '>=', '<='])} {b}"


def value(text, point):
    """None where Python raises."""
    try:
        return eval(text, PYTHON, point)
    except ZeroDivisionError, ValueError:
        return None


def grid(box):
    return [dict(zip(box, point, strict=True)) for point in itertools.product(*box.values())]


def order(point):
    return sum(point.values()), [point[name] for name in sorted(point)]


def tightened(points):
    result = {}
    for name in points[0]:
        values = {point[name] for point in points}
        step = math.gcd(*(v - min(values) for v in values))
        result[name] = {"min": min(values), "max": max(values), "step": step or 1}
    return result
