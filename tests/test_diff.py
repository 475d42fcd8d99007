"""`diff`, against brute force over the inputs that each version takes."""

import json
import random
from pathlib import Path

import pytest
import torch
from brute_force import SWEEP, condition, grid, order, value
from click.testing import CliRunner

import shapesmt
from shapesmt import Spec, SpecError
from shapesmt.cli import cli

ROOT = Path(__file__).parents[1]
AXES = ["{0}", "{0}", "{0}", "2 * {0}", "{0} + 3", "{0} + {1}", "3 * {0} + 1", "{1}", "4"]


def diff(old, new, **options):
    return shapesmt.diff(Spec.from_text(old, "old"), Spec.from_text(new, "new"), **options)


class Version:
    """A random spec. With `doubt`, whether a size works is hidden from shapesmt at some sizes."""

    def __init__(self, rng, names, axes, like=None):
        self.box = {name: range(rng.choice([0, 1, 1, 2]), rng.randint(6, 13)) for name in names}
        self.axes = [axis.format(*names[i:], *names[:i]) for i, axis in enumerate(axes)]
        self.assumed = [condition(rng, names, 1) for _ in range(rng.random() < 0.2)]
        self.claims = [condition(rng, names, 1) for _ in range(rng.randint(0, 2))]
        self.counted = rng.choice(names)
        self.on_data = [condition(rng, ["count", *names], 0) for _ in range(rng.random() < 0.3)]
        self.doubt = rng.random() < 0.25 and f"{rng.choice(names)} {rng.choice('<>')} {rng.randint(2, 9)}"
        if like:  # most changes are small
            renaming = str.maketrans(dict(zip(like.box, names, strict=True)))
            self.box = {n: range(r.start, r.stop + 2) for n, r in zip(names, like.box.values(), strict=True)}
            self.claims = [claim.translate(renaming) for claim in like.claims] + self.claims[1:]

    def __str__(self):
        lines = [f"dim {name} in {sizes.start}..{sizes.stop - 1}" for name, sizes in self.box.items()]
        lines += [f"assume {test}" for test in self.assumed]
        lines += [f"tensor x: float32[{', '.join(self.axes)}]", f"count = between(0, {self.counted})"]
        lines += [f"unknown_if({self.doubt}, 'hidden', True)"] * bool(self.doubt)
        return "\n".join([*lines, *(f"assert {test}" for test in self.claims + self.on_data)])

    def state(self, point):
        """None if it is hidden."""
        if not all(value(test, point) for test in self.assumed):
            return False
        if self.doubt and value(self.doubt, point):
            return None
        counts = [point | {"count": count} for count in range(point[self.counted] + 1)]
        return all(value(test, each) for test in self.claims + self.on_data for each in counts)

    def shape(self, point):
        return tuple(value(axis, point) for axis in self.axes)


@pytest.mark.parametrize("seed", range(2 * SWEEP))
def test_random_versions(seed):
    rng, verdicts = random.Random(seed), set()
    for _ in range(40):
        axes = ["{0}", rng.choice(AXES[:-2])]
        old = Version(rng, ["H", "W"], axes)
        is_alike = rng.random() < 0.6
        new_axes = axes if is_alike else [rng.choice(AXES[:5]), rng.choice(AXES)]
        new = Version(rng, rng.choice([["H", "W"], ["W", "H"], ["P", "Q"]]), new_axes, is_alike and old)
        if new_axes[1] in AXES[-2:]:  # its second dim is on no axis, and must not be taken for an old one
            new = Version(rng, ["P", "Q"], new_axes)
        context = f"\n{old}\n\n{new}"
        if not any(all(value(test, p) for test in old.assumed) for p in grid(old.box)):
            with pytest.raises(SpecError, match="nothing to compare"):
                diff(str(old), str(new))
            continue
        taken = {}
        for point in grid(new.box):
            if all(value(test, point) for test in new.assumed):
                taken.setdefault(new.shape(point), set()).add(new.state(point))
        fates = [(p, old.state(p), taken.get(old.shape(p), {False})) for p in grid(old.box)]
        lost = [p for p, before, after in fates if before and after == {False}]
        at_risk = [p for p, before, after in fates if before is not False and after != {True}]
        report = diff(str(old), str(new))
        verdicts.add(report.verdict)
        if any("could not" in remark.text for remark in report.result.undecided):
            assert report.verdict != "proved" and report.counterexample in [None, *lost], context
            continue
        assert report.verdict == ("refuted" if lost else "unknown" if at_risk else "proved"), context
        assert report.counterexample == min(lost, key=order, default=None), context
        assert bool(report.result.undecided) == (lost != at_risk), context
        if lost:
            assert [p for p, before, _ in fates if before and value(report.comparison.lost, p)] == lost, (
                context
            )
            assert report.comparison.lost_count == len(lost), context
    assert verdicts >= {"proved", "refuted"}


@pytest.mark.parametrize("name", ["bert_base.shape", "small/detections_topk.shape", "logs/cond_smoother.log"])
def test_a_file_loses_nothing_to_itself(name):
    assert shapesmt.diff(ROOT / "corpus" / name, ROOT / "corpus" / name).verdict == "proved"


N = "dim n in 1..9\n"
X = N + "tensor x: float32[n]\n"
GAP = "unknown_if(True, 'a mystery', True)"
TABLE = X + "tensor table: float32[9]\ny = x + table[:n]"
BOXES = X + "op nms(x: [k]) -> int64[?]\nkept = nms(x)\n"


@pytest.mark.parametrize(
    ("old", "new", "smallest", "words"),
    [
        (X, X.replace("9", "8"), {"n": 9}, "`n` is declared in 1..8, and would be 9"),
        (X, X + "assume n != 4", {"n": 4}, "assumption rules"),
        (TABLE, TABLE.replace("[9]", "[5]"), {"n": 6}, "taken for a weight"),
        (X, X + "y = x[2]", {"n": 1}, "out of range"),
        (X, "tensor x: float32[1]", {"n": 2}, "float32[1], which float32[2] does not fit"),
        (X, N + "tensor x: float32[n, 1]", {"n": 1}, "does not fit"),
        (X, "dim k in 0..\ntensor x: float32[k + 3]", {"n": 1}, "would be -2"),
        (X + "x = x[:1]", X.replace("9", "5") + "x = x[:1]", {"n": 6}, "would be 6"),
        (X + "dim m in 1..9\ntensor y: float32[m]", X + "tensor y: float32[n]", {"n": 2, "m": 1}, "`y`"),
        (X, X + "y = x[x > 0].topk(1)", {"n": 1}, "topk"),
        (X, X + "y = x[x > 0]\nassume y.shape[0] >= 3", {"n": 1}, "no size that works"),
        ("tensor x: float16 | float32[4]", "tensor y: float32[4]", {"x_dtype": "float16"}, "does not fit"),
        ("dtype T in {float16, float32}", "dtype T in {float32, float64}", {"T": "float16"}, "can only be"),
        (X, X + "dim k in 1..3\nassert n * k != 6 * k", {"n": 6}, "assertion"),
        (X, "dim n in 5..4\ntensor x: float32[n]", {"n": 1}, "5..4"),
        ("tensor x: float32[3]", "tensor x: float32[4]", {}, "the one size"),
    ],
)
def test_losses_and_their_causes(old, new, smallest, words):
    report = diff(old, new)
    assert (report.verdict, report.counterexample) == ("refuted", smallest)
    assert words in str(report)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (X, X + GAP, "mystery"),
        (X + GAP, X.replace("9", "8"), "whether n=9 is lost"),
        (BOXES, BOXES + "assert kept.shape[0] < 99", "only bounds"),
        (X, X + "dim k in 1..3\nassert n % k == 0", "what `k` is"),
        (N, "dim m in 1..4", "stands for `n`"),
        (X, "dim m in 1..4", "stands for `n`"),
        (X + "dim heads in 1..8", X + "heads = 4", "stands for `heads`"),
        ("tensor x: float32[...]", "tensor x: float32[...]", "followed only"),
    ],
)
def test_what_is_not_known_is_never_proved(old, new, words):
    report = diff(old, new)
    assert report.verdict == "unknown"
    assert words in str(report)


RUN = "dim b[0..2] in 1..4\ntensor x: float16 | float32[*b, 3]"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (X + GAP, X.replace("9", "12")),
        (X, X.replace("9", "12") + "if n > 9:\n    " + GAP),
        (X + "assume n % 4 == 0", "dim k in 1..2\ntensor input: float16[4 * k]"),
        (X + "dim m in 1..5\ntensor y: float32[m]", X),
        (X, X + "dim m in 1..\nassume m == n\ntensor mask: float32[m]\ny = x * mask"),
        (X + "tensor w: float32[3]", "tensor input: float32[?]"),
        (X + "assert False", "tensor x: float32[0]"),
        (RUN, RUN.replace("b[0..2]", "c[1..3]").replace("*b, 3", "*c")),
        ("dim h, w in 1..9\ntensor x: float32[h * w]", "dim h, w in 1..12\ntensor x: float32[h * w]"),
    ],
)
def test_changes_that_lose_nothing(old, new):
    assert diff(old, new).verdict == "proved"


def test_names_can_be_matched_by_hand():
    old = "dim a in 1..4\ndim b in 1..9\ntensor x: float32[a]\ntensor y: float32[b]\ntensor w: float32[a]"
    new = "dim a in 1..4\ndim b in 1..9\ntensor q: float32[b]\ntensor p: float32[a]\ntensor w: float32[5]"
    assert diff(old, new, match={"w": ""}).counterexample == {"a": 1, "b": 5}
    assert diff(old, new, match={"w": "", "x": "p"}).verdict == "proved"
    assert diff(N, "dim m in 1..4", match={"n": "m"}).counterexample == {"n": 5}
    for match in ({"z": "p"}, {"x": "a"}, {"x": "p", "y": "p"}, {"a": ""}):
        with pytest.raises(SpecError, match=r"has no|twice"):
            diff(old, new, match=match)


class Call(torch.nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


def traced(forward, example):
    shapes = ({0: torch.export.Dim("rows", min=2, max=40)},)
    return shapesmt.from_torch(Call(forward), (example,), dynamic_shapes=shapes)


def test_a_model_against_a_graph_with_other_names(tmp_path):
    (tmp_path / "m.onnxtxt").write_text("""<ir_version: 9, opset_import: ["" : 18]>
        m (float[n, 3] input) => (float[?, 12] y) <int64[2] to = {-1, 12}> { y = Reshape(input, to) }""")
    pairs = traced(lambda x: x.reshape(-1, 6), torch.ones(4, 3))
    report = shapesmt.diff(pairs, tmp_path / "m.onnxtxt")
    assert (report.counterexample, report.comparison.lost) == ({"rows": 2}, "rows % 4 == 2")
    assert shapesmt.diff(tmp_path / "m.onnxtxt", pairs).counterexample == {"n": 44}


def positives(least):
    def forward(x):
        kept = x[x > 0]
        if least:
            torch._check(kept.shape[0] >= least)
        return kept + 1

    return forward


def test_assertions_on_data_neither_lose_sizes_nor_hide_a_loss(tmp_path):
    def archive(least, most=40):
        shapes, path = ({0: torch.export.Dim("rows", min=2, max=most)},), tmp_path / f"{least}_{most}.pt2"
        program = torch.export.export(Call(positives(least)), (torch.ones(8),), dynamic_shapes=shapes)
        torch.export.save(program, path)
        return shapesmt.load(path)

    script, checked = traced(positives(1), torch.ones(8)), archive(1)
    for old, new in [(script, checked), (checked, script), (checked, checked)]:
        assert shapesmt.diff(old, new).verdict == "proved"
    assert shapesmt.diff(checked, archive(1, 32)).counterexample == {"x_0": 33}
    assert shapesmt.diff(checked, archive(2)).verdict == "unknown"
    assert shapesmt.diff(archive(0), checked).counterexample == {"x_0": 2}


def test_a_proof_that_a_real_run_contradicts_is_not_used():
    example = torch.zeros(4, 3, 3)
    report = shapesmt.diff(
        traced(lambda x: x + 1, example), traced(lambda x: torch.linalg.cholesky(x), example)
    )
    assert report.verdict == "unknown"
    assert "a real run" in str(report)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("old.shape").write_text(X)
    Path("new.shape").write_text(X + "y = x[:6] + x")
    return lambda *args: CliRunner().invoke(cli, ["diff", *map(str, args)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        ("old.shape new.shape", 1, "n >= 7\nHow many: 3 of the 9 that worked"),
        ("new.shape old.shape -j 2", 0, "still works"),
        ("old.shape new.shape --dim n=1..6", 0, "replaced on both sides"),
        ("old.shape new.shape --assume n<7", 0, "still works"),
        ("old.shape new.shape --format markdown", 1, "lost: `n >= 7`"),
        ("old.shape new.shape --format github", 1, "::error file=new.shape,line=3,"),
        ("old.shape new.shape --format sarif", 1, '"ruleId": "lost-size"'),
        ("old.shape new.shape --dim m=1..6", 2, "--dim m names a dim that neither file has"),
        ("old.shape new.shape --assume n>9", 2, "nothing to compare"),
        ("old.shape missing.shape", 2, "missing.shape: error: the file cannot be read"),
        (". new.shape", 2, "Is a directory"),
        ("old.shape new.shape --match x", 2, "OLD=NEW"),
    ],
)
def test_the_command(run, args, code, words):
    done = run(*args.split())
    assert done.exit_code == code
    assert words in done.output


def test_a_graph_with_a_loop_comes_back_from_its_process(run):
    Path("m.onnxtxt").write_text("""<ir_version: 9, opset_import: ["" : 18]>
        m (float[n] x) => (float[?] y) <bool go = {1}> {
            turns = Size(x)
            y = Loop(turns, go, x) <body = step (int64 i, bool more, float[?] a) => (bool again, float[?] b) {
                again = Identity(more)
                b = Concat <axis = 0> (a, x)
            }>
        }""")
    assert run("old.shape", "m.onnxtxt").exit_code == 0


def test_the_command_and_python_agree(run):
    report = json.loads(run("old.shape", "new.shape", "--format", "json").stdout)
    assert report == shapesmt.diff("old.shape", "new.shape").to_dict()
    assert (report["findings"][0]["line"], report["diff"]["lost"]) == (3, "n >= 7")
