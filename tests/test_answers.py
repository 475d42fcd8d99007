"""The five answers on random specs, against brute force, through each of the solver's engines."""

import random

import pytest
from brute_force import SWEEP, condition, grid, order, size, tightened, value

from shapesmt import Spec
from shapesmt.smt import problem, solver

# Past these, no line of a small random conflict changes its answer.
WIDE = range(40)


@pytest.fixture(params=["as shipped", "without enumeration", "with tactics first", "lazily"])
def engine(request, monkeypatch):
    """Small ranges are enumerated, which would leave Z3 and the tactics untested."""
    if request.param == "lazily":
        monkeypatch.setattr(solver, "_MANY", 1)
        monkeypatch.setattr(problem, "_CHAIN", 0)
    elif request.param != "as shipped":
        for name in ("_GLANCE", "_SMALL", "_MEDIUM"):
            monkeypatch.setattr(solver, name, 0)
    if request.param == "with tactics first":
        monkeypatch.setattr(solver, "_NONLINEAR_WORK", 1)
        monkeypatch.setattr(solver.tactics, "_FEW_VALUES", 3)


def random_spec(rng):
    names = rng.sample(["b", "a", "c"], rng.randint(1, 3))
    box, lines = {}, []
    for name in names:
        low = rng.choice([0, 1, 1, 2, 5])
        box[name] = range(low, low + rng.randint(1, [90, 18, 8][len(names) - 1]))
        if rng.random() < 0.15:
            box[name] = sorted(rng.sample(range(24), 3))
            lines.append(("dim", f"{name} in {set(box[name])}", f"{name} in {box[name]}"))
        else:
            lines.append(("dim", f"{name} in {low}..{box[name][-1]}", f"{low} <= {name} <= {box[name][-1]}"))
    floats = rng.random() < 0.15
    for keyword, count in (("assume", rng.randint(0, 2)), ("assert", rng.randint(1, 3))):
        lines += [(keyword, *[condition(rng, names, floats=floats)] * 2) for _ in range(count)]
    return box, lines


def check_conflict(report, box, lines):
    chosen = [lines[entry["line"] - 1] for entry in report.conflict]
    assert chosen
    if report.result.undecided:
        return

    def can_hold(subset):
        return any(
            all(value(test, point) for _, _, test in subset)
            for point in grid(dict.fromkeys(box, WIDE[: [40, 40, 16][len(box) - 1]]))
        )

    assert not can_hold(chosen)
    for dropped in chosen:
        rest = [line for line in chosen if line is not dropped]
        if not can_hold(rest):
            # The sizes that the rest allows are large: take a witness from a check, and replay it in Python.
            text = "\n".join(
                [f"dim {', '.join(box)} in 0..", *(f"assume {test}" for _, _, test in rest), "assert False"]
            )
            witness = Spec.from_text(text).check()
            assert witness.verdict != "conflict"
            assert witness.verdict == "unknown" or all(
                value(test, witness.counterexample) for _, _, test in rest
            )


def check_answers(report, box, lines):
    declared = [p for p in grid(box) if all(value(test, p) for kind, _, test in lines if kind == "assume")]
    claims = [(number, test) for number, (kind, _, test) in enumerate(lines, 1) if kind == "assert"]
    first_failures, working = {}, []
    for point in declared:
        line = next((number for number, test in claims if not value(test, point)), None)
        (working if line is None else first_failures.setdefault(line, [])).append(point)
    assert report.verdict == ("conflict" if not declared else "refuted" if first_failures else "proved")
    for point in declared:
        assert value(report.valid, point) == (point in working), (report.valid, point)
    assert report.valid == "True" or report.verdict != "proved"
    assert {finding["line"] for finding in report.findings} == set(first_failures)
    for line, points in first_failures.items():
        found = [f["counterexample"] for f in report.findings if f["line"] == line]
        assert min(found, key=order) == min(points, key=order)
    assert report.counterexample == min(
        (p for ps in first_failures.values() for p in ps), key=order, default=None
    )
    assert report.tightened == (tightened(working) if working else None)
    if working:
        assert not report.conflict
    else:
        check_conflict(report, box, lines)


@pytest.mark.parametrize("seed", range(12 * SWEEP))
def test_answers_match_brute_force(seed, engine):
    rng = random.Random(seed)
    for _ in range(12):
        box, lines = random_spec(rng)
        text = "\n".join(f"{keyword} {rest}" for keyword, rest, _ in lines)
        print(text, end="\n\n")
        check_answers(Spec.from_text(text).check(timeout=20), box, lines)


@pytest.mark.parametrize("seed", range(8 * SWEEP))
def test_declaring_what_the_report_says_is_proved_and_loses_nothing(seed):
    rng = random.Random(-seed - 1)
    for _ in range(15):
        _, lines = random_spec(rng)
        text = "\n".join(f"{keyword} {rest}" for keyword, rest, _ in lines)
        report = Spec.from_text(text).check(timeout=5)
        if advice := report.to_dict()["declare_instead"]:
            replaced = {
                name
                for line in advice
                if line.startswith("dim ")
                for name in line[4:].split(" in ")[0].split(", ")
            }
            dims = [f"dim {rest}" for kind, rest, _ in lines if kind == "dim" and rest[0] not in replaced]
            others = [f"{kind} {rest}" for kind, rest, _ in lines if kind != "dim"]
            after = Spec.from_text("\n".join(dims + advice + others)).check()
            assert (after.verdict, after.tightened) == ("proved", report.tightened), text


@pytest.mark.parametrize("seed", range(8 * SWEEP))
def test_round_trips_keep_the_answers(seed):
    rng = random.Random(1000 + seed)
    for _ in range(8):
        box, lines = random_spec(rng)
        spec = Spec.from_text("\n".join(f"{keyword} {rest}" for keyword, rest, _ in lines))
        report = spec.check(timeout=5)
        saved, written = (
            Spec.from_json(spec.to_json()).check(timeout=5),
            Spec.from_text(spec.to_text()).check(timeout=5),
        )
        assert saved.findings == report.findings
        for other in (saved, written):
            assert (other.verdict, other.counterexample, other.tightened) == (
                report.verdict,
                report.counterexample,
                report.tightened,
            )
            assert report.verdict == "conflict" or all(
                value(other.valid, p) == value(report.valid, p)
                for p in grid(box)
                if all(value(test, p) for kind, _, test in lines if kind == "assume")
            )


@pytest.mark.parametrize("seed", range(10 * SWEEP))
def test_a_size_works_only_if_every_outcome_does(seed):
    rng = random.Random(seed)
    for _ in range(10):
        low, high = rng.choice(["0", "min(a, 1)", "a // 2", "b"]), rng.choice(["a", "a * b", "a + b", "7"])
        claim = condition(rng, "abuu", 1)
        assumed = rng.choice(["True", "True", "u >= 1", "u % 2 == 0"])
        text = f"dim a in 0..7\ndim b in 1..4\nu = between({low}, {high})\nassume {assumed}\nassert {claim}"
        print(text, end="\n\n")
        report = Spec.from_text(text).check(timeout=10)
        working, failing = [], []
        for point in grid({"a": range(8), "b": range(1, 5)}):
            least, most = value(low, point), value(high, point)
            outcomes = [point | {"u": u} for u in range(least, max(least, most) + 1)]
            if outcomes := [p for p in outcomes if value(assumed, p)]:
                (working if least <= most and all(value(claim, p) for p in outcomes) else failing).append(
                    point
                )
        assert report.verdict == ("refuted" if failing else "proved")
        assert report.counterexample == min(failing, key=order, default=None)
        assert all(value(report.valid, p) for p in working) and not any(
            value(report.valid, p) for p in failing
        )
        assert report.tightened == (tightened(working) if working else None)


@pytest.mark.parametrize("seed", range(6 * SWEEP))
def test_unbounded_dims_are_never_proved_wrongly(seed):
    rng = random.Random(seed)
    for _ in range(10):
        a, b = size(rng, "ab"), size(rng, "ab", 2)
        claim = rng.choice([f"{a} >= {b}", f"{a} != {b}", condition(rng, "ab")])
        report = Spec.from_text(f"dim a, b in 1..\nassert {claim}").check(timeout=2)
        points = grid({"a": [*range(1, 25), 2**40], "b": [*range(1, 25), 10**9 + 7]})
        failing = [point for point in points if not value(claim, point)]
        assert report.verdict != "proved" or not failing, claim
        if report.verdict == "refuted":
            assert not value(claim, report.counterexample), claim
            assert report.result.undecided or all(
                order(report.counterexample) <= order(p) for p in failing
            ), claim
            assert report.valid is None or all(
                bool(value(report.valid, p)) == (p not in failing) for p in points
            ), claim


@pytest.mark.parametrize(
    ("lines", "verdict"),
    [
        # If `loose` is never 0, no data that passes the assumption has `count == n`.
        ("assume loose + count <= n\nassert count < n", "unknown"),
        ("assume loose <= n - 1\nassert count < n", "refuted"),
        ("assume loose + count <= n\nassert n % 2 == 0", "refuted"),
    ],
)
def test_a_failure_does_not_rest_on_a_count_that_may_never_occur(lines, verdict):
    spec = Spec.from_text(f"dim n in 4..9\nloose = between(0, n, True)\ncount = between(0, n)\n{lines}")
    assert spec.check().verdict == verdict
