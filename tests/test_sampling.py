"""Drawn sizes, predictions and shrinking on random specs, against brute force."""

import json
import random
from itertools import pairwise

import pytest
from brute_force import SWEEP, grid, order, value
from click.testing import CliRunner
from test_answers import random_spec

from shapesmt import Spec
from shapesmt.cli import cli
from shapesmt.sampling import NoSizes, group

SKIP = "corpus/small/unet_skip.shape"


def key(point):
    return tuple(sorted(point.items()))


def random_cases(seed, count):
    """A sampler, and for each declared size the first line that fails there, or None."""
    rng = random.Random(seed)
    for _ in range(count):
        box, lines = random_spec(rng)
        text = "\n".join(f"{keyword} {rest}" for keyword, rest, _ in lines)
        print(text, end="\n\n")
        claims = [(number, test) for number, (kind, _, test) in enumerate(lines, 1) if kind == "assert"]
        truth = {
            key(point): next((number for number, test in claims if not value(test, point)), None)
            for point in grid(box)
            if all(value(test, point) for kind, _, test in lines if kind == "assume")
        }
        yield Spec.from_text(text).sampler(), truth, rng


@pytest.mark.parametrize("sifts", [True, False], ids=["as shipped", "by solving alone"])
@pytest.mark.parametrize("seed", range(4 * SWEEP))
def test_each_kind_is_exactly_its_set(seed, sifts, monkeypatch):
    if not sifts:
        monkeypatch.setattr(group, "_SIFTED_ONCE", 0)
        monkeypatch.setattr(group, "_SIFTED", 0)
    for sampler, truth, rng in random_cases(seed, 15):
        sets = {
            ("declared", None): set(truth),
            ("valid", None): {point for point, line in truth.items() if line is None},
            ("invalid", None): {point for point, line in truth.items() if line},
            **{("invalid", line): {p for p in truth if truth[p] == line} for line in range(1, 9)},
        }
        for (kind, line), expected in sets.items():
            assert sampler.has(kind, line) == bool(expected)
            if expected:
                found, is_all = sampler.distinct(kind, 600, rng, line)
                assert is_all and sorted(map(key, found)) == sorted(expected)
        for point in rng.sample(sorted(truth), min(len(truth), 20)):
            status, requirement, _ = sampler.predict(dict(point))
            assert status == ("fails" if truth[point] else "works")
            assert (requirement and requirement.origin.line) == truth[point]


@pytest.mark.parametrize("seed", range(4 * SWEEP))
def test_the_boundary_has_both_sides_of_each_edge(seed):
    for sampler, truth, _ in random_cases(-seed - 1, 15):
        points = [key(point) for point in sampler.boundary()]
        assert set(points) <= set(map(key, sampler.boundary(along_edges=True))) <= set(truth)
        assert {truth[point] for point in points} == set(truth.values())
        for name in sampler.constraints.dims:
            for part in (set(truth), {point for point in truth if truth[point] is None}):
                sizes = {dict(point)[name] for point in part}
                ends = {min(sizes), max(sizes), *(sizes & {0, 1})} if sizes else set()
                assert ends <= {dict(point)[name] for point in points if point in part}


@pytest.mark.parametrize("seed", range(2 * SWEEP))
def test_shrinking_keeps_the_prediction_and_the_fault(seed):
    for sampler, truth, rng in random_cases(1000 + seed, 15):
        for start in rng.sample(sorted(truth), min(len(truth), 3)):
            name, size = rng.choice(start)
            least = rng.randint(0, size)
            shrunk = sampler.shrink(dict(start), lambda sizes, name=name, least=least: sizes[name] >= least)
            assert truth[key(shrunk)] == truth[start]
            assert shrunk[name] >= least and order(shrunk) <= order(dict(start))


def test_the_boundary_has_each_branch_and_the_inside_of_a_curved_edge():
    text = "dim h, w in 2..500\ntensor x: float32[h, w]\ny = x[:77]\nassert h * w <= 1000"
    sampler = Spec.from_text(text).sampler()
    heights = {sizes["h"] for sizes in sampler.boundary()}
    assert 77 in heights and heights & {76, 78}
    points = {(sizes["h"], sizes["w"]) for sizes in sampler.boundary(along_edges=True)}
    assert len([(h, w) for h, w in points if h > 3 < w and h * w <= 1000 and (h, w + 1) in points]) > 3


@pytest.mark.parametrize(
    ("dims", "condition", "at_least"),
    [
        ("a, b in 1..", "a * b % 1000 == 7", 200),
        ("a, b, c in 1..", "a * b == c and c % 4096 == 0", 200),
        ("a, b in 1..", "a == b * b + 1", 200),
        ("a, b in 1..", "a % b == 0 and a // b > 1000", 200),
        ("a, b in 1..", "a * b == 720720", 240),
        ("a, b, c in 1..1000", "a * a + b * b == c * c", 30),
        ("a in 1..", "a % 1009 == 5 and a % 997 == 3", 200),
        ("a in 1..100000000", "a < 300 or a > 99999700", 200),
        ("a, b in 1..100000", "int(a * 0.7) == b", 200),
        ("a, b, c, d in 1..", "a + b + c + d == 1000", 200),
    ],
)
def test_sparse_and_unbounded_sets(dims, condition, at_least):
    sampler = Spec.from_text(f"dim {dims}\nassert {condition}").sampler()
    found, _ = sampler.distinct("valid", at_least, random.Random(0))
    assert len(set(map(key, found))) == at_least
    assert all(value(condition, dict(sizes)) for sizes in found)


def test_no_dim_is_starved_under_a_shared_budget():
    spec = Spec.from_text("dim a, b, c, d, e, f\ntensor x: float32[a, b, c, d, e, f]")
    sampler, rng = spec.sampler().limited(100_000), random.Random(0)
    rows = [sampler.draw("valid", rng) for _ in range(400)]
    assert all(value("a * b * c * d * e * f <= 100_000", dict(sizes)) for sizes in rows)
    for name in "abcdef":
        assert sum(sizes[name] > 1 for sizes in rows) > 100
        assert max(sizes[name] for sizes in rows) > 100


def test_sizes_that_depend_on_the_data():
    text = "dim n in 1..9\ntensor x: float32[n]\nkept = x[x > 0].shape[0]\nassert kept <= 4\nassert n != 8"
    sampler, rng = Spec.from_text(text).sampler(), random.Random(0)

    def every(source, kind):
        return sorted(sizes["n"] for sizes in source.distinct(kind, 20, rng).sizes)

    assert every(sampler, "valid") == [1, 2, 3, 4]
    assert every(sampler, "invalid") == [5, 6, 7, 8, 9]
    assert every(sampler.for_all_data(), "invalid") == [8]
    assert [sampler.predict({"n": n}).status for n in (4, 5, 8, 10)] == [
        "works",
        "depends",
        "fails",
        "undeclared",
    ]


def test_sizes_that_are_not_known_to_work_are_never_valid():
    text = "dim n in 1..9\ntensor x: float32[n]\nif n > 5:\n    y = x.to_sparse()"
    sampler = Spec.from_text(text).sampler()
    assert {sizes["n"] for sizes in sampler.distinct("valid", 20, random.Random(0)).sizes} == {1, 2, 3, 4, 5}
    with pytest.raises(NoSizes, match=r"known to fail.*to_sparse"):
        sampler.draw("invalid", random.Random(0))


def sample(*args):
    return CliRunner().invoke(cli, ["sample", *map(str, args)])


def test_the_command_is_seeded_and_says_what_happens():
    first, again, other = (sample(SKIP, "--format", "json", "--seed", seed) for seed in (1, 1, 2))
    assert first.exit_code == 0 and first.stdout == again.stdout != other.stdout
    rows = [json.loads(line) for line in first.stdout.splitlines()]
    assert [row["kind"] for row in rows] == ["valid"] * 10 + ["invalid"] * 10 + ["boundary"] * 10
    for row in rows:
        works = row["sizes"]["h"] % 4 == row["sizes"]["w"] % 4 == 0
        assert row["status"] == ("works" if works else "fails") and ("message" in row) != works
    assert all(order(a["sizes"]) < order(b["sizes"]) for a, b in pairwise(rows[:10]))
    alone = sample(SKIP, "--format", "json", "--seed", 1, "--kind", "invalid")
    assert alone.stdout.splitlines() == first.stdout.splitlines()[10:20]


@pytest.mark.parametrize(
    ("text", "options", "code", "words"),
    [
        ("dim n in 1..3", [], 0, "valid: all 3"),
        ("dim n in 1..3", ["--kind", "invalid"], 1, "no declared size fails"),
        ("dim n in 1..3\nassume n > 5", [], 1, "no size is declared"),
        ("dim n in 1..3\nassert n > 1", ["--requirement", "9"], 1, "a.shape:2: assert n > 1"),
        ("dim n in 1..3\nassert n > 1", ["--requirement", "n > 1"], 0, "invalid: the only one"),
        ("dim n in 5..9\ntensor x: float32[n, n]", ["--max-elements", "9"], 1, "a small one is n=5"),
        ("dim n\ntensor x: float32[n]\ny = x.to_sparse()", ["--kind", "valid"], 3, "to_sparse"),
        ("dim n in", [], 2, "a.shape:1"),
        ("dim n", ["--requirement", "2", "--kind", "valid"], 2, "only with --kind invalid"),
    ],
)
def test_the_command_when_there_are_few_sizes_or_none(text, options, code, words, tmp_path):
    (tmp_path / "a.shape").write_text(text)
    result = sample(tmp_path / "a.shape", *options)
    assert result.exit_code == code and words in result.output
    assert bool(result.stdout) == (code == 0)
