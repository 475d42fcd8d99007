"""The short cuts that large problems take, against brute force; and checks from several threads."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import count, product
from math import gcd
from pathlib import Path

import pytest
from brute_force import SWEEP, value

from shapesmt import Spec, SpecError, load
from shapesmt.frontends.dsl import syntax
from shapesmt.frontends.logs import lines as log_lines
from shapesmt.smt import Deadline, climbing, solver
from shapesmt.smt.problem import flatten, tighten
from shapesmt.terms import term_of, total, variable

CORPUS = Path(__file__).parents[1] / "corpus"
FACTORS = ["{}", "{}", "({} + 2)", "({} // 2)", "(({} + 3) // 4)", "(({} - 1) // 3 + 1)", "(2 * {} - 1)"]


def budget(rng, names):
    """The text of a sum of products, like a model's memory."""
    products = [names, *(rng.choices(names, k=rng.randint(1, 3)) for _ in range(rng.randint(0, 2)))]
    return " + ".join(" * ".join(rng.choice(FACTORS).format(name) for name in part) for part in products)


def with_sum(names, wanted):
    """The points of that sum, in name order."""
    for head in product(range(1, wanted), repeat=len(names) - 1):
        if sum(head) < wanted:
            yield dict(zip(names, [*head, wanted - sum(head)], strict=True))


@pytest.mark.parametrize("seed", range(12 * SWEEP))
def test_the_smallest_size_over_a_budget(seed, monkeypatch):
    monkeypatch.setattr(solver, "_SMALL", 0)
    monkeypatch.setattr(solver, "_GLANCE", 0)
    rng = random.Random(seed)
    names = list("abcd"[: rng.randint(2, 4)])
    claim = f"{budget(rng, names)} < {rng.randint(200, 600)} or a % 3 == {rng.randint(0, 5)}"
    report = Spec.from_text(f"dim {', '.join(names)} in 1..5000\nassert {claim}").check()
    code = compile(claim, "<claim>", "eval")
    points = (point for wanted in count(len(names)) for point in with_sum(names, wanted))
    assert report.counterexample == next(point for point in points if not eval(code, {}, point))


@pytest.mark.parametrize("seed", range(60 * SWEEP))
def test_a_climb_finds_the_very_top_and_nothing_above_it(seed):
    rng = random.Random(seed)
    names, limit = list("abc"), rng.randint(12, 40)
    text, sizes = budget(rng, names), {name: term_of(variable(name)) for name in names}
    code = compile(text, "<budget>", "eval")
    top = max(eval(code, {}, point) for point in with_sum(names, limit))
    for goal in (top, top + 1):
        formulas = [*(size >= 1 for size in sizes.values()), total(sizes.values()) <= limit]
        problem = tighten(flatten([*formulas, eval(code, {}, sizes) >= goal]))
        if climb := problem and climbing.Climb.of(problem):
            assert (climb.search(Deadline(60)) is not None) == (goal == top), text
        else:
            assert problem is not None or goal > top


@pytest.mark.parametrize("number", [1_000_003, 2 * 1_000_003, 30_030, 101 * 103 * 107])
def test_a_product_that_equals_a_constant(number):
    report = Spec.from_text(f"dim a, b, c in 2..\nassert a * b * c != {number}").check()
    divisors = [d for d in range(2, 2000) if number % d == 0]
    triples = [(a, b, number // (a * b)) for a in divisors for b in divisors if number % (a * b) == 0]
    best = min(((sum(t), t) for t in triples if t[2] > 1), default=None)
    assert not report.result.undecided
    assert report.counterexample == (best and dict(zip("abc", best[1], strict=True)))


@pytest.mark.parametrize("seed", range(4 * SWEEP))
def test_the_ranges_of_a_long_chain_of_dims(seed):
    """In a chain, a size works if each neighbour has one that goes with it."""
    rng, length = random.Random(seed), 20
    allowed = [set(range(1, rng.randint(30, 60))) for _ in range(length)]
    forms = ["a <= b", "a <= b + 2", "a == b", "a + b <= 50", "b <= a + 3", "a != b", "a % 2 == b % 2"]
    links = [rng.choice(forms) for _ in range(length - 1)]
    lines = [f"dim d{i} in 1..{max(sizes)}" for i, sizes in enumerate(allowed)]
    lines += [
        f"assume {link.replace('a', f'd{i}').replace('b', f'd{i + 1}')}" for i, link in enumerate(links)
    ]
    report = Spec.from_text("\n".join([*lines, "assert d7 % 4 == 0"])).check()
    allowed[7] = {size for size in allowed[7] if size % 4 == 0}
    for i in [*range(length - 1), *reversed(range(length - 1))]:
        pairs = [(a, b) for a in allowed[i] for b in allowed[i + 1] if value(links[i], {"a": a, "b": b})]
        allowed[i], allowed[i + 1] = map(set, zip(*pairs, strict=True))
    assert report.tightened == {
        f"d{i}": {"min": min(s), "max": max(s), "step": gcd(*(size - min(s) for size in s)) or 1}
        for i, s in enumerate(allowed)
    }


def test_threads_give_the_answers_of_one_thread():
    files = sorted((CORPUS / "small").glob("*.shape"))[::3]

    def answer(file):
        return load(file).check().to_dict()

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(answer, files * 2))
    assert together == [*map(answer, files)] * 2


def outcome_of(read, text):
    try:
        spec = read(text)
    except SpecError as error:
        return str(error)
    return spec.check().to_dict()


@pytest.mark.parametrize(
    "ending", ["assert y.shape[0] != 9", "assert n >", "z = (n,\n", "assert m", "else:", "\\", "if n > 2:"]
)
def test_a_spec_reads_the_same_in_batches(ending, monkeypatch):
    text = (
        "dim n in 1..64  # rows\n\ntensor x: [n,\n    8]\nif n > 4:\n    y = pad(x, \\\n (0, 0, 0, 1))\n"
        f"elif n > 2:\n    y = x\nelse:\n    y = x[:1]\nassert n < 60\n{ending}"
    )
    whole = outcome_of(Spec.from_text, text)
    monkeypatch.setattr(syntax, "_BATCH_TOKENS", 0)
    assert outcome_of(Spec.from_text, text) == whole


@pytest.mark.parametrize("page", [0, 1, 100])
def test_a_log_reads_the_same_in_small_pages(page, monkeypatch):
    texts = [(CORPUS / "logs" / f"{name}.log").read_text() for name in ("resnet_classifier", "cond_smoother")]
    texts += [texts[0].rstrip()[:-3], "\n\n" + texts[1] + "\n\n"]
    whole = [outcome_of(Spec.from_log, text) for text in texts]
    monkeypatch.setattr(log_lines, "_PAGE", page)
    assert [outcome_of(Spec.from_log, text) for text in texts] == whole
