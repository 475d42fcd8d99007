"""Export logs: real ones from the installed torch, and the same under wrappers and paste damage."""

import io
import logging
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from brute_force import value
from torch.export import Dim

from shapesmt import Spec, SpecError, load

LOGS = Path(__file__).parents[1] / "corpus" / "logs"
HEADER = 'UserError: Constraints violated (n)! For more information, run with TORCH_LOGS="+dynamic".\n'
AXIS = "L['x'].size()[0]"


def explain(text):
    return Spec.from_log(text).explain().to_dict()


def error_with(*guards, limits="4 <= n <= 90"):
    items = (
        f"  - Not all values of n = {AXIS} in the specified range {limits} satisfy the generated guard {g}.\n"
        for g in guards
    )
    return HEADER + "".join(items).replace("@", AXIS)


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, y):
        return self.function(x, y)


def export(function, sizes, shapes, **options):
    return torch.export.export(
        Model(function), tuple(map(torch.ones, sizes)), dynamic_shapes=shapes, **options
    )


def failure(*args, **options):
    with pytest.raises(Exception) as caught:
        export(*args, **options)
    return f"{caught.typename}: {caught.value}\n"


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("function", "example", "runs_at"),
    [
        (lambda x, y: x.view(-1, 4), 16, "n % 4 == 0"),
        (lambda x, y: x[:20] * 2 if x.shape[0] < 20 else x, 8, "n <= 19"),
        (
            lambda x, y: torch.nn.functional.pad(x, (0, 16))[: (x.shape[0] + 15) // 16 * 16][: x.shape[0]],
            20,
            "True",
        ),
        (lambda x, y: x.topk(6)[0], 16, "n >= 6"),
    ],
)
def test_the_advice_for_a_real_error_exports_and_serves_what_passes(function, example, runs_at, strict):
    report = explain(failure(function, (example, 3), ({0: Dim("n", min=2, max=40)}, None), strict=strict))
    assert report["verdict"] in ("proved", "refuted")
    scope = {"Dim": Dim}
    exec(report["dims"]["dynamic"], scope)
    program = export(function, (example, 3), ({0: scope["n"]}, None), strict=strict).module()
    passing = [n for n in range(2, 41) if value(report["valid"], {"n": n})]
    assert example in passing
    assert all(value(runs_at, {"n": n}) for n in passing)
    for n in passing[1:]:  # at the least size, torch may have a guard that the error does not show
        inputs = torch.arange(n * 1.0), torch.ones(3)
        assert torch.equal(program(*inputs), function(*inputs))


N, M = Dim("n", min=2, max=16), Dim("m", max=40)


@pytest.mark.parametrize(
    ("function", "sizes", "shapes", "words"),
    [
        (lambda x, y: x.repeat(2) + y, (5, 10), ({0: N}, {0: M}), "m = 2*n"),
        (lambda x, y: x + y, (5, 7), ({0: N}, None), None),
        (lambda x, y: x + y, (5, 5), ({0: N}, None), "torch fixed n at 5"),
        (lambda x, y: x + y, (5, 5), ({0: Dim.DYNAMIC}, None), "torch fixed x_0 at 5"),
        (
            lambda x, y: torch.nn.functional.pad(x, (0, -x.shape[0] % 8)).view(-1, 8),
            (12, 5),
            ({0: M}, None),
            "TORCH_LOGS",
        ),
        (lambda x, y: x, (50, 5), ({0: N}, None), "allows only 2 to 16"),
        (lambda x, y: x, (7, 5), ({0: 3 * N}, None), "derived Dim `3*n`"),
        (lambda x, y: x, (7, 5), ({0: N}, {0: N}), "share one Dim"),
        (lambda x, y: x, (1, 5), ({0: Dim.DYNAMIC}, None), "example size of 2 or more"),
        (lambda x, y: x, (5, 5), ({0: N},), "does not have the structure"),
        (lambda x, y: x, (5, 5), ({0: "n"}, None), "malformed"),
        (lambda x, y: x, (5, 5), {"x": None, "z": None}, "`y` is missing"),
        (lambda x, y: [x] * int(x.long().sum().item()), (5, 5), None, "plain Python int"),
        (lambda x, y: x if x.nonzero().shape[0] > 2 else y, (5, 5), None, "torch._check(u0 >= 3)"),
    ],
)
def test_other_real_errors_are_explained(function, sizes, shapes, words):
    log = failure(function, sizes, shapes)
    if words is None:
        with pytest.raises(SpecError, match=r"no torch\.export error"):
            Spec.from_log(log)
    else:
        report = Spec.from_log(log).explain()
        assert words in str(report)
        assert report.verdict != "proved"


SCRIPT = """
import torch
from torch.export import Dim

class Model(torch.nn.Module):
    def forward(self, x, past, mask):
        y = torch.cat([past, x], 1)
        return y + torch.ones(64)[: y.shape[1]] + mask.sum()

def test_export():
    batch, past = Dim("batch", min=1, max=8), Dim("past", max=63)
    shapes = ({0: batch, 1: Dim("new", min=2, max=32)}, {0: batch, 1: past}, {0: past + 1})
    torch.export.export(Model(), (torch.ones(2, 4), torch.ones(2, 9), torch.ones(10)), dynamic_shapes=shapes)
"""


def test_debug_output_under_real_pytest(tmp_path):
    (tmp_path / "test_it.py").write_text(SCRIPT)

    def run(**environment):
        command = [
            sys.executable,
            "-m",
            "pytest",
            "--color=yes",
            "-p",
            "no:cacheprovider",
            "-s",
            "test_it.py",
        ]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return explain(done.stdout)

    assert run(USER="test")["valid"] == "past <= 62"
    report = run(USER="test", TORCH_LOGS="+dynamic")
    assert report["valid"] == "past + x_1 <= 64"
    assert set(report["tightened"]) == {"x_0", "x_1", "past"}
    assert "x_0" not in run(USER="test", TORCH_LOGS="dynamic")["valid"]
    assert any(guard["code"] for guard in report["log"]["guards"])


def each_line(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True))


def hard_wrapped(text, width=97):
    return "\n".join(
        line[i : i + width] for line in text.split("\n") for i in range(0, len(line) or 1, width)
    )


DAMAGE = {
    "actions": each_line("2025-03-09T08:15:12.1070913Z "),
    "gh run view": each_line("test\tRun pytest\t2025-03-09T08:15:12.1070913Z E       "),
    "torchrun": each_line("[rank0]: "),
    "glog": each_line("E0502 14:21:07.118000 4121 torch/_guards.py:251] [0/0] "),
    "docker": each_line("#12 3.45 "),
    "commented": each_line("# "),
    "quoted": each_line("> "),
    "colour": each_line("\x1b[1m\x1b[31m"),
    "crlf and bom": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "trailing spaces": lambda text: text.replace("\n", "   \n"),
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "escaped": lambda text: text.replace("_", "\\_"),
    "twice": lambda text: text + "\n" + text,
    "cut second copy": lambda text: text[: text.rindex("generated guard") + 20],
    "repr": lambda text: repr(RuntimeError(text[text.rindex("Constraints violated") :])),
    "one line": lambda text: text[text.rindex("Constraints violated") :].replace("\n", " "),
    "word wrapped": lambda text: "\n".join(
        textwrap.fill(line, 100, break_long_words=False) for line in text.split("\n")
    ),
    "hard wrapped": hard_wrapped,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "name", ["chunked_attention", "cond_smoother", "rescale_residual", "resnet_classifier"]
)
def test_wrappers_and_paste_damage_change_nothing(name, damage):
    text = (LOGS / f"{name}.log").read_text()
    clean, damaged = explain(text), explain(DAMAGE[damage](text))
    for key in ("verdict", "counterexample", "valid", "tightened"):
        assert damaged[key] == clean[key]


def test_a_log_that_is_cut_inside_an_item_is_never_proved():
    text = error_with("@ >= 2", "@ + 1 >= 45")
    start = text.rindex("Not all values of ") + len("Not all values of n")
    for end in range(start, len(text) - 2):
        assert explain(text[:end])["verdict"] == "unknown", text[start:end]
    assert explain(HEADER)["verdict"] == "unknown"
    assert explain(error_with("@ >= 2").replace("(n)", "(m, n)"))["verdict"] == "unknown"
    assert explain(error_with("@ >= 2", "SomeNewFunction(@, 1) == 1"))["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("guard", "python"),
    [
        ("Ne(Mod(@, 8), 0) | Eq(@, 16) & ~(@ > 20)", "n % 8 != 0 or n == 16"),
        ("Eq(PythonMod(-@, 3), CleanDiv(6, 3))", "-n % 3 == 2"),
        ("CeilDiv(@, 4) > FloorDiv(@, 4)", "n % 4 != 0"),
        ("ModularIndexing(@, 2, 3) >= Max(1, Min(@ - 50, 2))", "n // 2 % 3 >= max(1, min(n - 50, 2))"),
        ("Eq(FloorToInt(OpaqueUnaryFn_sqrt(ToFloat(@)))**2, @)", "math.isqrt(n) ** 2 == n"),
        ("Eq(RoundToInt(FloatTrueDiv(ToFloat(@), 4.0)), floor(@/4))", "round(n / 4) == n // 4"),
        ("Eq(PowByNatural(2, CeilToInt(OpaqueUnaryFn_log2(ToFloat(@)))), @)", "n & (n - 1) == 0"),
        ("Eq(BitwiseFn_bitwise_and(@, 3), Abs(-1))", "n & 3 == 1"),
        ("Piecewise((1, @ < 9), (2, @ < 20), (Where(@ > 70, 2, 3), True)) < Identity(3)", "n < 20 or n > 70"),
        ("(@ & 1) == 0 and not math.ceil(torch.sym_float(@) / 3) > 9", "n % 2 == 0 and n <= 27"),
        ("0.4*torch.sym_float(@) <= 10.0 and @ < math.inf", "0.4 * n <= 10.0"),
        ("Eq(floor(@/3 - 1/3), (@ - 1)//3) & Eq(Mod(@/2, 2), 0)", "n % 4 == 0"),
        ("ceiling(-@/4) + 1/2 > -5", "n <= 23"),
        ("Eq(RoundDecimal(0.01*ToFloat(@), 1), 0.5)", "round(0.01 * n, 1) == 0.5"),
        ("Eq(IsNonOverlappingAndDenseIndicator(3, @, 8, 1), 1)", "n == 8"),
        ("(100 // (@ - 10)) != 7", "n != 10 and 100 // (n - 10) != 7"),
    ],
)
def test_guard_languages(guard, python):
    valid = explain(error_with(guard))["valid"]
    assert [value(valid, {"n": n}) for n in range(4, 91)] == [value(python, {"n": n}) for n in range(4, 91)]


@pytest.mark.parametrize(
    ("log", "valid", "tightened"),
    [
        (
            f"Not all values of 4*n + 1 = {AXIS} in the specified range 9 <= 4*n + 1 <= 65 satisfy the "
            f"generated guard {AXIS} < 40.",
            "n <= 9",
            (2, 9),
        ),
        (
            f"Not all values of RelaxedUnspecConstraint({AXIS}) are valid because {AXIS} was inferred to "
            "be a constant (7).",
            "x_0 == 7",
            (7, 7),
        ),
        (
            "Specializations unexpectedly required (n)!\n"
            f"  - n = {AXIS} must be specialized to 5 because the guards generated for it are too complex.",
            "n == 5",
            (5, 5),
        ),
        (
            f"Constraints violated!\n  1. Could not validate constraint 3 <= {AXIS} <= oo as we actually "
            "inferred the valid range to be [3, 23].",
            "x_0 <= 23",
            (3, 23),
        ),
        (
            f"Constraints violated!\n  1. Could not validate constraint 2 <= {AXIS} <= 9 as {AXIS} was "
            "inferred to be constant.  For more information, see the docs.\n```\n"
            "def specializations(x):\n    assert x.size()[0] == 4\n```",
            "x_0 == 4",
            (4, 4),
        ),
        (
            "RuntimeError: Expected input at *args[0].shape[1] to be <= 20, but got 22",
            "arg0_1 <= 20",
            (2, 20),
        ),
        (
            "RuntimeError: Expected input *args[1].shape[0] = 7 to be of the form 3*s0 + 2, where s0 is "
            "an integer",
            "arg1_0 % 3 == 2",
            (2, None),
        ),
        (
            "RuntimeError: Input arg0_1.shape[1] is outside of specified dynamic range [5, 30]",
            "5 <= arg0_1_1 <= 30",
            (5, 30),
        ),
        ("AssertionError: Guard failed: args['mask'].size()[1] % 2 == 0", "mask_1 % 2 == 0", (2, None)),
        (
            f"Specifically, this guard was added: Eq(Mod(s5, 4), 0), where {{'s5': \"{AXIS}\"}}.",
            "x_0 % 4 == 0",
            (4, None),
        ),
    ],
)
def test_older_and_run_time_wordings(log, valid, tightened):
    report = explain(log + "\n")
    assert report["valid"] == valid
    assert [(span["min"], span["max"]) for span in report["tightened"].values()] == [tightened]


@pytest.mark.parametrize(
    "log",
    [
        "AssertionError: Guard failed: (1 + x.size()[0]) % x.size()[0] != 0\n",
        "RuntimeError: Expected input at *args.<unknown location>.shape[0] to be >= 2, but got 1\n",
        error_with("@ != 1")
        + "Could not guard on data-dependent expression Eq(u0, 0) (unhinted: Eq(u0, 0)).\n",
        error_with("@ != 1") + "  - Not all val",
        f"create_symbol s0 = 4 for {AXIS} [2, 9]\nTraceback (most recent call last):\nKeyError: 'x'\n",
        error_with("@ != 1") + "  - Some wording from a later release.\n",
        error_with("4 <= @ and @ <= 23").rpartition("size()")[0],
    ],
)
def test_a_failure_that_the_guards_do_not_show_is_never_proved(log):
    assert explain(log)["verdict"] == "unknown"


def test_a_log_may_be_wrapped_at_any_column():
    text = error_with("0.5*torch.sym_float(@) > 3.0", "4 <= @ and @ <= 23").removesuffix(".\n") + "\n"
    for width in range(len(HEADER), 160):
        wrapped = "\n".join(
            line[i : i + width] for line in text.split("\n") for i in range(0, len(line), width)
        )
        assert explain(wrapped + "\n")["valid"] == "7 <= n <= 23", width


@pytest.mark.parametrize(
    ("function", "sizes", "shapes", "valid"),
    [
        (lambda x, y: x + y, (7, 7), ({0: N}, None), "n == 7"),
        (lambda x, y: x + y, (1, 1), ({0: M}, None), "m == 1"),
        (lambda x, y: x + y, (5, 5), ({0: N}, {0: M}), "m == n"),
        (lambda x, y: x[:40] * 2 if x.shape[0] < 40 else x, (16, 3), ({0: 4 * N}, None), "n <= 9"),
    ],
)
def test_debug_output_keeps_each_dim_whole(function, sizes, shapes, valid):
    stream, logger = io.StringIO(), logging.getLogger("torch.fx.experimental.symbolic_shapes")
    handler, level = logging.StreamHandler(stream), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        export(function, sizes, shapes)
    except Exception as error:
        stream.write(f"{error}\n")
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    report = explain(stream.getvalue())
    assert (report["valid"], set(report["tightened"])) == (valid, set(re.findall("[nm]", valid)))


def test_two_errors_are_both_judged():
    assert explain(error_with("@ != 9") + error_with("@ >= 2"))["valid"] == "n != 9"
    report = explain(error_with("@ != 9") + error_with("@ < 100", limits="n <= 200"))
    assert report["valid"] == "n != 9 and n_2 <= 99"


@pytest.mark.parametrize(
    ("fix", "enough", "dropped"),
    [
        ("n = Dim('n', min=4, max=80)", False, 2),
        ("_n = Dim('_n', min=1, max=11)\n  n = 8*_n", True, 11),
        ("_n = Dim('_n', min=2, max=22)\n  n = 4*_n - 4", True, 1),
        ("n = None  # 8", True, 21),
    ],
)
def test_the_suggested_fix_is_judged(fix, enough, dropped):
    verdict = explain(f"{error_with('@ % 4 == 0')}Suggested fixes:\n  {fix}\n")["log"]["suggested_fix"]
    assert (verdict["enough"], verdict["passing"], verdict["dropped"]) == (enough, 22, dropped)


def test_sizes_are_counted_over_a_huge_range():
    log = (
        error_with("@ % 4 == 0", limits=f"n <= {2**40}") + "Suggested fixes:\n  _n = Dim('_n')\n  n = 8*_n\n"
    )
    verdict = explain(log)["log"]["suggested_fix"]
    assert (verdict["passing"], verdict["dropped"], verdict["first_dropped"]) == (2**38, 2**37, {"n": 4})


def test_each_guard_of_swin_is_judged_and_the_text_stays_short():
    report = load(LOGS / "swin_backbone.log").explain()
    guards = report.to_dict()["log"]["guards"]
    assert len(guards) == 42
    for guard in guards:
        [name] = set(re.findall("height|width", guard["guard"]))
        first = next(
            ({name: size} for size in range(32, 129) if not value(guard["guard"], {name: size})), None
        )
        assert (guard["status"], guard["first_break"]) == ("breaks" if first else "holds", first)
    assert (
        len(
            str(report)
            .split("42 guards (conditions that torch puts on the sizes):\n")[1]
            .split("\n\n")[0]
            .splitlines()
        )
        <= 4
    )
    assert "height = 32 * Dim('height32', min=2, max=4)" in str(report)


def test_a_guard_is_never_executed(tmp_path):
    marker = tmp_path / "ran"
    report = explain(error_with(f"__import__('pathlib').Path('{marker}').touch() == @"))
    assert (report["verdict"], marker.exists()) == ("unknown", False)


@pytest.fixture(scope="module")
def error_with_a_shared_root():
    """Its items get shorter and longer, and torch derives both Dims from one new root."""
    shapes = [{0: Dim(f"{name}_batch"), 1: Dim(name, max=90)} for name in "nm"]
    return failure(lambda x, y: (x * y).reshape(x.shape[0], x.shape[1] // 3, 3), ((2, 12), (2, 12)), shapes)


@pytest.mark.parametrize("wrapper", ["actions", "gh run view", "torchrun", "glog", "docker", "quoted"])
def test_a_shorter_item_after_a_prefix_is_not_the_rest_of_a_wrapped_one(error_with_a_shared_root, wrapper):
    clean, wrapped = explain(error_with_a_shared_root), explain(DAMAGE[wrapper](error_with_a_shared_root))
    assert clean["valid"] and wrapped == clean


@pytest.mark.parametrize("width", [60, 80])
def test_an_equality_may_be_wrapped_anywhere(error_with_a_shared_root, width):
    wrapped = explain(hard_wrapped(error_with_a_shared_root, width))
    assert wrapped["valid"] == explain(error_with_a_shared_root)["valid"]


def test_a_fix_may_derive_two_dims_from_one_root():
    other = "  - The values of m = L['y'].size()[0] and n = L['x'].size()[0] must always be equal.\n"
    fix = "Suggested fixes:\n  _n = Dim('_n', min=2, max=30)\n  m = 3*_n\n  n = 3*_n\n"
    text = str(Spec.from_log(error_with("@ % 3 == 0") + other + fix).explain())
    assert "cannot be used" not in text and "not enough" not in text and "n = 3*_n" in text
