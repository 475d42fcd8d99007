"""Sizes that go through floats, against NumPy's own arithmetic."""

import math
import operator
import random

import numpy as np
import pytest
from brute_force import SWEEP

from shapesmt.frontends.onnx import floats
from shapesmt.spec.builder import Builder
from shapesmt.spec.constraints import Constraints
from shapesmt.terms import Evaluator, term_of, variable

N = variable("n")
SCALES = [0.7, 1 / 3, 1 / 300, 0.1, 0.3, 0.35, 1.1, 2.3, 2 / 3, 1 / 7, 4 / 3, 0.5, 1.5, 3, 300, 0.001]
ROUNDINGS = {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": np.rint}
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def followed(dtype, steps):
    """Each step is a rounding, a root, a dtype, or an operation with a constant or with `n + 1`."""
    builder = Builder(Constraints("floats"))
    with builder.at(builder.origin, ""):
        x = floats.of_integer(term_of(N), dtype)
        for step in steps:
            if step in ROUNDINGS:
                x = floats.rounded(x, step)
            elif step == "sqrt":
                x = floats.square_root(x, dtype)
            elif step in floats.PRECISION:
                x = floats.converted(x, dtype := step)
            elif step[1] is None:
                x = floats.combined(step[0], x, floats.of_integer(term_of(N) + 1, dtype), dtype)
            else:
                x = floats.combined(step[0], x, float(np.array(step[1], dtype)), dtype)
    return x


def computed(sizes, dtype, steps):
    x = sizes.astype(dtype)
    for step in steps:
        if step in ROUNDINGS:
            x = ROUNDINGS[step](x)
        elif step == "sqrt":
            x = np.sqrt(x)
        elif step in floats.PRECISION:
            x = x.astype(step)
        else:
            x = OPERATIONS[step[0]](x, np.array(sizes + 1 if step[1] is None else step[1]).astype(x.dtype))
    return x


def last_valid(x):
    low, high = 0, 2 ** (x.bits + 2)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if Evaluator({N: middle})(x.valid) else (low, middle - 1)
    return low


def count_agreeing(x, dtype, steps, sizes):
    sizes, count = np.array(sorted({size for size in sizes if size >= 0})), 0
    for size, actual in zip(sizes.tolist(), computed(sizes, dtype, steps).tolist(), strict=True):
        value = Evaluator({N: size})
        if value(x.valid):
            assert value(x.top) == actual, (size, dtype, steps)
            count += 1
    return count


def telling_sizes(rng, limit, count):
    """Small ones, those at the limit, and any of each length. Many are multiples, where errors show."""
    drawn = [rng.randrange(2 ** rng.randint(1, max(limit.bit_length(), 1))) for _ in range(count)]
    near = [limit + i for i in range(-count // 4, 3)]
    return [*range(count // 2), *near, *(n - n % step for n in drawn for step in (1, 5, 30, 210, 1500))]


@pytest.mark.parametrize("dtype", floats.PRECISION)
@pytest.mark.parametrize("symbol", "*/")
def test_a_scaled_size_is_exact_up_to_its_limit(dtype, symbol):
    rng = random.Random(0)
    for scale in SCALES:
        for rounding in ROUNDINGS:
            x = followed(dtype, steps := [(symbol, scale), rounding])
            limit = last_valid(x)
            assert limit >= 2000, steps
            assert count_agreeing(x, dtype, steps, telling_sizes(rng, limit, 4 * SWEEP))


@pytest.mark.parametrize("dtype", floats.PRECISION)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_the_root_of_a_size_rounds_exactly(dtype, rounding):
    x = followed(dtype, steps := ["sqrt", rounding])
    last = math.isqrt(last_valid(x))
    roots = [*range(8), *range(last - 10 * SWEEP, last + 1)]
    assert count_agreeing(x, dtype, steps, [r * r + i for r in roots for i in (-1, 0, 1, r, r + 1)]) > 50


@pytest.mark.parametrize("seed", range(2 * SWEEP))
def test_chains_of_floats_are_exact_where_they_claim_to_be(seed):
    rng, count = random.Random(seed), 0
    for _ in range(60):
        dtype, steps = rng.choice([*floats.PRECISION]), []
        for _ in range(rng.randint(1, 3)):
            steps.append(
                (rng.choice("+-**//"), rng.choice([*SCALES, -2, -0.5, -0.7, 0.25, 7, 1, None, None]))
            )
            steps += rng.choices([*ROUNDINGS, *floats.PRECISION], k=rng.randint(0, 2))
        if (x := followed(dtype, steps := [*steps, "trunc"])) is not None:
            count += count_agreeing(x, dtype, steps, telling_sizes(rng, last_valid(x), 16))
    assert count > 500
