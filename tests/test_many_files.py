"""Folders, --jobs, and files that crash or hang."""

import json
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import sys
import termios
import time
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner

from shapesmt import Spec
from shapesmt.cli import cli, running, summary

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "shapesmt"]
PROVED, REFUTED = "dim n in 1..9\nassert n < 10\n", "dim n in 1..9\nassert n < 7\n"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, /proc and POSIX signals")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def shapesmt(*args):
    return CliRunner().invoke(cli, args, catch_exceptions=False)


def verdicts(output):
    return [(report["file"], report["verdict"]) for report in map(json.loads, output.splitlines())]


def test_a_folder_stands_for_our_files_and_runs_no_script():
    ignored = ["m/.hidden.shape", "m/.git/a.shape", "m/node_modules/a.onnx", "m/env/a.shape", "m/README.md"]
    write(dict.fromkeys([*ignored, "m/env/pyvenv.cfg", "m/build.log"], "not ours"))
    write({"m/z.shape": PROVED, "m/deep/a.shape": REFUTED, "m/b.py/c.SHAPE": PROVED, "m/db.log": ""})
    write({"m/export.py": "open('ran', 'w')"})
    shutil.copy(ROOT / "corpus/logs/cond_smoother.log", "m/export.log")
    os.mkfifo("m/pipe.shape")
    Path("m/loop").symlink_to(".")
    Path("m/link.shape").symlink_to("export.py")
    done = shapesmt("check", "m/z.shape", "m", "m/deep", "--format", "json")
    assert verdicts(done.stdout) == [
        ("m/z.shape", "proved"),
        ("m/export.log", "refuted"),
        ("m/link.shape", "bad-input"),
        ("m/b.py/c.SHAPE", "proved"),
        ("m/deep/a.shape", "refuted"),
    ]
    assert done.stderr.splitlines() == [
        "5 files: 2 proved, 2 refuted, 1 bad-input",
        "note: skipped 2 logs with nothing from torch.export",
    ]
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("names", "words"),
    [(["a.py"], "run only if you name it"), (["a.log"], "no torch.export"), (["a.log", "b.log"], "nothing")],
)
def test_checking_nothing_is_no_success(names, words):
    write({f"m/{name}": "pass" for name in names})
    done = shapesmt("check", "m")
    assert done.exit_code == 2
    assert words in done.stderr


def test_a_log_that_cannot_be_read_is_not_taken_for_another_programs():
    write({"a.shape": PROVED})
    Path("export.log").write_text((ROOT / "corpus/logs/cond_smoother.log").read_text(), encoding="utf-16")
    done = shapesmt("check", ".")
    assert done.exit_code == 2
    assert "save it as UTF-8" in done.stderr


@pytest.mark.parametrize("command", ["check", "explain", "shapes"])
def test_jobs_change_nothing_in_the_output(command):
    files = [str(ROOT / "corpus/bert_base.shape"), "m", "missing.shape"]
    write({f"m/{i}.shape": f"dim n in 1..9\ntensor x: [n]\ny = x[{i}]\n" for i in range(6)})
    one, three = (shapesmt(command, *files, "--jobs", jobs) for jobs in "13")
    assert (one.output, one.exit_code) == (three.output, 2)
    assert "\n8 files: " in one.stdout
    assert "\n    bad-input: missing.shape\n" in one.stdout


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--dim", "n=1..6"], 0, "--dim n applies to 1 file;"),
        (["--assume", "n < 7", "--dim", "k=2"], 0, "--assume n < 7 applies to 1 file;"),
        (["--dim", "n=1..6", "--dim", "typo=1"], 2, "--dim typo fits no file"),
        (["--assume", "n < k"], 2, "--assume n < k fits no file"),
        (["--assume", "n <"], 2, "2 bad-input"),
        (["--jobs", "0"], 2, "a number from 1"),
    ],
)
def test_options_apply_to_the_files_that_have_their_dims(options, code, words):
    write({"a.shape": REFUTED, "b.shape": "dim k in 1..3\n"})
    done = shapesmt("check", ".", *options)
    assert done.exit_code == code
    assert words in done.output


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_file_that_crashes_or_hangs_costs_only_its_own_result(jobs, monkeypatch):
    check = Spec.check
    faults = {
        "b.shape": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "c.shape": lambda: time.sleep(600),
        "d.shape": lambda: 1 / 0,
    }

    def faulty(spec, **options):
        faults.get(spec._constraints.file, int)()
        return check(spec, **options)

    monkeypatch.setattr(Spec, "check", faulty)
    monkeypatch.setattr(running, "_hard_limit", lambda file, _: 0.3 if file == "c.shape" else 60)
    monkeypatch.setattr(summary, "_SECONDS_BETWEEN_LINES", 0.1)
    write({f"{name}.shape": PROVED for name in "abcde"})
    done = shapesmt("check", ".", "--jobs", jobs, "--format", "json")
    assert [verdict for _, verdict in verdicts(done.stdout)] == ["proved", *["unknown"] * 3, "proved"]
    for line, words in zip(done.stdout.splitlines()[1:], ["killed", "overran", "ZeroDivision"], strict=False):
        assert words in line
    assert " of 5 files done\n" in done.stderr
    assert done.exit_code == 3


def test_a_script_that_never_exports_is_stopped_at_its_line():
    script = "import time\ntry:\n    time.sleep(600)\nfinally:\n    open('ran on', 'w')\n"
    write({"slow.py": script, "a.shape": PROVED})
    done = shapesmt("check", "slow.py", "a.shape", "--script-timeout", "0.5")
    assert "slow.py:3: unknown: the script had not reached its export call after 0.5 s" in done.stdout
    assert "a.shape: proved" in done.stdout
    assert not Path("ran on").exists()


def test_standard_input_can_be_one_of_the_files():
    write({"a.shape": PROVED})
    log = (ROOT / "corpus/logs/cond_smoother.log").read_text()
    command = [*COMMAND, "check", "a.shape", "-", "--format", "json"]
    done = subprocess.run(command, input=log, capture_output=True, text=True)
    assert verdicts(done.stdout) == [("a.shape", "proved"), ("<stdin>", "refuted")]


def processes_here():
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        if os.path.realpath(folder / "cwd") == str(Path.cwd()) and int(folder.name) != os.getpid():
            found.append(int(folder.name))
    return found


def eventually(condition):
    end = time.monotonic() + 60
    while not condition() and time.monotonic() < end:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize(
    ("number", "code", "with_script"),
    [(signal.SIGINT, 130, True), (signal.SIGTERM, 143, False), (signal.SIGKILL, -9, False)],
)
def test_a_signal_leaves_no_process_behind(number, code, with_script):
    write({"parent.py": "import subprocess\nsubprocess.run(['sh', '-c', 'touch started; sleep 600'])"})
    os.mkfifo("never.log")
    files = ["never.log", "parent.py" if with_script else "never.log"]
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [*COMMAND, "check", *files, "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        try:
            assert eventually(lambda: Path("started").exists() if with_script else processes_here()[2:])
            process.send_signal(number)
            assert process.wait(60) == code
            assert eventually(lambda: not processes_here())
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()


def test_a_closed_pipe_ends_the_run_quietly():
    write({"a.shape": PROVED, "b.shape": PROVED})
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "check", "."], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr, processes_here()) == (141, b"", [])


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_narrow_terminal_gets_progress_that_fits_and_colour_if_wanted(no_color):
    write({"a.shape": PROVED})
    os.mkfifo(late := "a_long_name_that_does_not_fit.log")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 30))
    start = "import shapesmt.progress as p; p.DELAY = 0; import shapesmt.__main__"
    environment, seen = os.environ | {"TERM": "xterm", "NO_COLOR": no_color}, ""
    command = [sys.executable, "-c", start, "check", "a.shape", late]

    def read_up_to(text):
        nonlocal seen
        while text not in seen:
            assert select.select([screen], [], [], 60)[0]
            seen += os.read(screen, 1000).decode()

    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as process:
        try:
            read_up_to("1 of 2 files done")
            Path(late).write_text("nothing")
            read_up_to("1 bad-input")
        finally:
            process.terminate()
            os.close(screen)
            os.close(terminal)
    assert max(map(len, re.findall(r"\x1b\[K(\[\d+ s\][^\r]*)", seen))) == 29
    assert "\r\x1b[Ka.shape: " in seen
    assert bool(re.search(r"\x1b\[\d+m", seen)) != bool(no_color)
