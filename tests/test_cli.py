"""The command, as a process."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import z3

CORPUS = Path(__file__).parents[1] / "corpus"
COMMAND = [sys.executable, "-m", "shapesmt"]
# With this much work allowed, Z3 does not give up by itself.
TIRELESS = [
    sys.executable,
    "-c",
    "import shapesmt.smt.solver as s; s._NONLINEAR_WORK = 2**31; print(flush=True); import shapesmt.__main__",
]
SPECS = {
    "proved.shape": "dim n in 1..9\nassert n < 10\n",
    "refuted.shape": "dim n in 1..9\nassert n < 7\n",
    "conflict.shape": "dim n in 1..9\nassume n > 9\n",
    "unknown.shape": "dim n in 1..9\ntensor x: [n]\ny = x.to_sparse()\n",
    "bad.shape": "dim n in 1..9\nassert m < 7\n",
    # No solver settles this: it is Fermat's last theorem for fifth powers.
    "hard.shape": "dim a, b, c\nassert a >= 1\nassert a**5 + b**5 != c**5\n",
}


@pytest.fixture
def run(tmp_path):
    for name, text in SPECS.items():
        (tmp_path / name).write_text(text)
    return lambda *args, **options: subprocess.run(
        [*COMMAND, *args], cwd=tmp_path, capture_output=True, text=True, **options
    )


@pytest.mark.parametrize(
    ("names", "code"),
    [
        ("proved", 0),
        ("conflict", 1),
        ("unknown proved", 3),
        ("unknown refuted", 1),
        ("refuted bad missing proved", 2),
    ],
)
def test_one_json_line_for_each_file_and_the_gravest_exit_code(run, names, code):
    done = run("check", *(f"{name}.shape" for name in names.split()), "--format", "json")
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert [r["verdict"] for r in reports] == [
        "bad-input" if n in ("bad", "missing") else n for n in names.split()
    ]
    assert done.returncode == code
    assert done.stderr.startswith(f"{len(reports)} files: ") if reports[1:] else done.stderr == ""


def test_bad_input_shows_its_place(run):
    done = run("check", "bad.shape")
    assert done.returncode == 2
    assert done.stderr.startswith("bad.shape:2:8: error: unknown name `m`")
    assert "   2 | assert m < 7\n     |        ^\n" in done.stderr
    error = json.loads(run("shapes", "bad.shape", "--format", "json").stdout)["error"]
    assert (error["file"], error["line"], error["column"]) == ("bad.shape", 2, 8)


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        ("dim n\n".encode("utf-16"), "a.shape", "UTF-16"),
        (b"dim \xe9\n", "a.shape", "not UTF-8"),
        (b"# nothing\n", "a.shape", "empty"),
        (b" " * (17 << 20), "a.shape", "limit of 16 MB"),
        (b"all tests passed\n", "ci.log", "no torch.export error"),
        (b"dim n in 1..9\n", "spec.txt", "suffix .shape"),
        (b"import torch\n", "model.py", "before it calls torch.export.export"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files(run, tmp_path, data, name, cause):
    (tmp_path / name).write_bytes(data)
    done = run("explain", name)
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--dim", "n=1..6"], 0, "proved"),
        (["--dim", "n={2, 8}"], 1, "n=8"),
        (["--assume", "n % 2 == 0", "--assume", "n != 8"], 0, "n in 2..6 step 2"),
        (["--dim", "n=4", "--assume", "n > 4"], 1, "--dim n=4..4"),
        (["--dim", "nn=1..6"], 2, "did you mean `n`"),
        (["--dim", "n=1.."], 1, "n=7"),
        (["--dim", "n"], 2, "NAME=MIN..MAX"),
        (["--assume", "n >"], 2, "--assume n >"),
        (["--timeout", "nan"], 2, "positive"),
    ],
)
def test_options(run, options, code, words):
    done = run("check", "refuted.shape", *options)
    assert done.returncode == code
    assert words in done.stdout + done.stderr


def test_a_log_on_a_pipe_needs_no_torch_and_takes_options(run):
    blocked = "import sys; sys.modules.update(torch=None, sympy=None, numpy=None); import shapesmt.__main__"
    log = (CORPUS / "logs" / "resnet_classifier.log").read_text()
    command = [
        sys.executable,
        "-c",
        blocked,
        "explain",
        "-",
        "--dim",
        "width=64..99",
        "--assume",
        "height > 32",
    ]
    done = subprocess.run(command, input=log, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("<stdin>: proved")


@pytest.mark.parametrize("path", sorted((CORPUS / "small").glob("*.shape")), ids=lambda path: path.stem)
def test_plain_z3_agrees_with_the_printed_query(path):
    from shapesmt import load

    spec, solver = load(path), z3.Solver()
    solver.set(rlimit=300_000)
    solver.from_string(spec.to_smtlib())
    assert solver.check() != (z3.unsat if spec.check().verdict == "refuted" else z3.sat)


def test_users_text_stays_text(run, tmp_path):
    name = "a\n(assert false)\x1b[2J.shape"
    (tmp_path / name).write_text('dim div, é in 1..9\nassert div + é < 9, "x\\n(assert false)\\x1b[2J"\n')
    solver = z3.Solver()
    solver.from_string(run("smt", name).stdout)
    assert solver.check() == z3.sat
    report = run("check", name, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert report.returncode == 1
    assert "\x1b" not in report.stdout
    assert "\n(assert" not in report.stdout


def test_the_report_is_the_same_on_every_run(run):
    files = [str(CORPUS / "llama_decode.shape"), str(CORPUS / "logs" / "swin_backbone.log")]
    outputs = {
        run("explain", *files, "--format", "json", env=os.environ | {"PYTHONHASHSEED": seed}).stdout
        for seed in "123"
    }
    assert len(outputs) == 1


def test_a_timeout_gives_unknown_with_what_was_decided(run, tmp_path):
    done = subprocess.run(
        [*TIRELESS, "check", "hard.shape", "--timeout", "2"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 3
    assert "1 of 2 requirements proved" in done.stdout
    assert "time limit" in done.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_z3(run, tmp_path):
    command = [*TIRELESS, "check", "hard.shape", "--timeout", "600"]
    # A shell's background job ignores SIGINT, and its children would inherit that.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=listen
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(1.5)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()
