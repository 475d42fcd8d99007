"""Export scripts: what of them runs, and what does not."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
import torch

from shapesmt import SpecError, load, progress
from shapesmt.analysis.result import sizes_text

ROOT = Path(__file__).parents[1]
HEAD = """\
import os, sys, torch
from torch.export import Dim, export
class Pairs(torch.nn.Module):
    def forward(self, x):
        print("from the model")
        return x.reshape(-1, 2)
model, args, shapes = Pairs(), (torch.ones(4),), ({0: Dim("n", min=2, max=9)},)
"""
CALL = "export(model, args, dynamic_shapes=shapes)"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def script(body, name="export.py", head=HEAD):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(head + dedent(body).lstrip("\n").replace("CALL", CALL))
    return name


def python(*args):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, *args], capture_output=True, text=True, env=environment)


@pytest.mark.parametrize("path", sorted((ROOT / "corpus" / "scripts").glob("*.py")), ids=lambda p: p.stem)
def test_corpus_script_has_its_expected_result(path):
    report = load(path).check()
    found = {"verdict": report.verdict}
    if report.counterexample is not None:
        found |= {"counterexample": sizes_text(report.counterexample), "valid": report.valid}
    assert dict(re.findall(r"# expect (\w+): (.*)", path.read_text())) == found
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "call",
    [
        "torch.export.draft_export(model, args, dynamic_shapes=shapes)",
        "from torch.onnx.utils import export; export(model, args, 'm.onnx', dynamic_axes={'x': [0]})",
    ],
)
def test_other_export_functions_are_caught(call):
    assert load(script(f"{call}\nopen('later', 'w')")).check().verdict == "refuted"
    assert [path.name for path in Path().iterdir()] == ["export.py"]


def test_a_traced_model_is_refused_by_name():
    call = "torch.onnx.export(torch.jit.trace(model, args), args, 'm.onnx', dynamic_axes={'x': [0]})"
    with pytest.raises(SpecError, match="a TorchScript module cannot be followed"):
        load(script(call))


def test_the_call_is_caught_with_its_options():
    spec = load(script("export(model, args=args, dynamic_shapes=shapes, strict=True)"))
    report = spec.check()
    assert (report.file, report.valid, spec._call.options) == ("export.py", "n % 2 == 0", {"strict": True})
    assert [(f["file"], f["line"]) for f in report.findings] == [("export.py", 6)]
    assert list(spec.shapes()) == ["x", "output_0"]


def test_the_caller_is_left_as_it_was(capfd):
    def state():
        names = sys.argv, sys.path, sys.stdout, sys.modules["__main__"], torch.export.export, Path.cwd()
        return *names, dict(os.environ), torch.get_default_dtype(), torch.get_rng_state().tolist()

    before = state()
    name = script("""
        os.mkdir("inner"), os.chdir("inner"), os.write(1, b"raw"), print("said", file=sys.stderr)
        os.environ["SET_BY_SCRIPT"], sys.stdout = "1", None
        torch.manual_seed(7), torch.set_default_dtype(torch.float64)
        CALL
    """)
    load(name).check()
    assert state() == before
    assert capfd.readouterr() == ("", "")


def test_nothing_runs_after_the_call():
    body = """
        import atexit, contextlib, signal
        def save(*_): open("saved", "w").close()
        @contextlib.contextmanager
        def saving():
            try: yield
            finally: save()
        class Saver:
            def __del__(self): save()
        def main(saver):
            atexit.register(save), signal.signal(signal.SIGTERM, save)
            try:
                with saving(): CALL
            except BaseException: save()
            finally: save()
        main(Saver())
        save()
    """
    done = python("-c", f"import shapesmt; print(shapesmt.load({script(body)!r}).check().verdict)")
    assert (done.stdout, done.stderr) == ("refuted\n", "")
    assert not Path("saved").exists()


def test_scripts_in_one_command_are_apart():
    body = """
        import atexit, ctypes, sizes
        atexit.register(lambda: open("saved", "w"))
        ctypes.CDLL(None).printf(b"from C")
        assert __name__ == "__main__" and sys.argv[1:] == ["--format", "x"]
        torch.library.define("mine::op", "(Tensor x) -> Tensor")
        os.chdir(os.path.dirname(__file__))
        export(model, args, dynamic_shapes=({0: sizes.n},))
    """
    for folder, factor in ("a", 1), ("b", 2):
        script(body, f"{folder}/export.py")
        script(f"n = {factor} * Dim('n', max=9)", f"{folder}/sizes.py")
    files = ["a/export.py", script("import os; os._exit(0)", "quits.py", ""), "b/export.py"]
    done = python("-m", "shapesmt", "check", *files, "--format", "json", "--", "--format", "x")
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert [report["file"] for report in reports] == files
    assert [report["verdict"] for report in reports] == ["refuted", "bad-input", "proved"]
    # A slow machine also gets lines of progress.
    said = [line for line in done.stderr.splitlines() if not line.endswith(" files done")]
    assert (done.returncode, said) == (2, ["3 files: 1 proved, 1 refuted, 1 bad-input"])
    assert not list(Path().rglob("saved"))


def test_modules_of_one_name_are_apart_in_one_process():
    body = """
        class Late(torch.nn.Module):
            def forward(self, x):
                import width
                return x.reshape(-1, width.n)
        model = Late()
        CALL
    """
    specs = []
    for n in (2, 4):
        script(f"n = {n}", f"in{n}/width.py", "")
        script(body, f"in{n}/inner.py")
        specs.append(load(script("import inner", f"in{n}/export.py")))
    reports = [spec.check() for spec in specs]
    assert [report.valid for report in reports] == ["n % 2 == 0", "n % 4 == 0"]
    assert reports[1].findings[0]["file"] == str(Path("in4/inner.py"))
    assert "width" not in sys.modules


@pytest.mark.parametrize(
    ("body", "line", "cause"),
    [
        ("def f(:", 8, "not valid Python"),
        ("\n\nx = 1\n{}['weights']", 9, "KeyError: 'weights'"),
        ("import no_such_package", 8, "needs `no_such_package`"),
        ("sys.exit('no checkpoint')", 8, "status 1 .*\nno checkpoint"),
        ("import argparse; p = argparse.ArgumentParser(); p.add_argument('w'); p.parse_args()", 8, "`--`"),
        ("pass", 0, "ends before it calls torch.export.export"),
        ("export(model, args[0])", 8, r"write \(x,\)"),
        ("export(model, args, dynamic=True)", 8, "unexpected keyword"),
        ("export(model, args, dynamic_shapes={'y': None})", 8, "does not fit the inputs"),
        ("torch.onnx.export(model, args, input_names=['in'], dynamic_axes={'im': [0]})", 8, "`im`"),
        ("torch.onnx.export(model, args, input_names=['in'], dynamic_axes={'in': [1]})", 8, "no axis 1"),
    ],
)
def test_bad_script(body, line, cause):
    with pytest.raises(SpecError, match=cause) as caught:
        load(script(body))
    assert caught.value.origin[:2] == ("export.py", line)


def test_without_torch():
    hidden = "import sys; sys.modules['torch'] = None; import shapesmt\n"
    code = f"try: shapesmt.load({script('CALL')!r})\nexcept shapesmt.SpecError as error: print(error)"
    assert "pip install 'shapesmt[torch]'" in python("-c", hidden + code).stdout


@pytest.mark.parametrize(
    ("keywords", "valid"),
    [
        ("input_names=['in'], output_names=['o'], dynamic_axes={'in': {0: 'a b'}, 'o': [0]}", "a_b % 2 == 0"),
        ("input_names=['audio'], dynamic_axes={'audio': [0]}, dynamo=False", "audio_0 % 2 == 0"),
        ("dynamic_shapes={'x': {0: 'time'}}", "time % 2 == 0"),
        ("dynamic_shapes=shapes", "n % 2 == 0"),
    ],
)
def test_onnx_export(keywords, valid):
    assert load(script(f"torch.onnx.export(model, args[0], 'm.onnx', {keywords})")).check().valid == valid
    assert not Path("m.onnx").exists()


def test_explain_takes_an_onnx_export_and_says_which_exporter_it_ran():
    report = load(script("torch.onnx.export(model, args, 'm.onnx', dynamic_shapes=shapes)")).explain()
    (fix, *_) = report.to_dict()["export"]["fixes"]
    assert "n % 2 == 0" in fix["serves"] and "torch.onnx.export was not run" in str(report)
    assert not Path("m.onnx").exists()


def test_a_later_call_saves_nothing():
    name = script("""
        torch.onnx.export(model, args, "m.onnx").save("m.onnx")
        program = export(model, args)
        assert program.module()(*args).shape == (2, 2)
        torch.export.save(program, "m.pt2")
        CALL
        open("notes", "w")
        CALL
    """)
    Path("notes").write_text("kept")
    assert load(name, call=3).check().valid == "n % 2 == 0"
    with pytest.raises(SpecError, match=r"export\.py:3: the script would write notes"):
        load(script("\nimport torch\ntorch.onnx.export(0)\nopen('notes', 'w')", head=""), call=2)
    with pytest.raises(SpecError, match="after 1 export call, before call 2"):
        load(script("torch.onnx.export(model, args)"), call=2)
    assert sorted(path.name for path in Path().iterdir()) == ["export.py", "notes"]
    assert Path("notes").read_text() == "kept"


def test_options_are_known_before_the_trace():
    name = script("""
        def forward(x):
            return x.numpy() if len(x) % 2 else x.reshape(-1, 2)
        model.forward = forward
        CALL
    """)
    assert load(name).check().verdict == "unknown"
    spec = load(name, {"n": (2, 100)}, assume=["n % 2 == 0"])
    assert spec.check().tightened == {"n": {"min": 2, "max": 100, "step": 2}}
    assert not any("memory" in gap.reason for gap in spec._constraints.gaps)


def test_the_time_of_the_script_does_not_count(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("shapesmt.smt.budget.time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    monkeypatch.setattr(sys, "test_clock", clock, raising=False)
    assert load(script("sys.test_clock[0] += 1000\nCALL"), timeout=5).check().verdict == "refuted"


def test_autocast_around_the_call_is_seen():
    report = load(script("with torch.autocast('cpu'): CALL")).check()
    assert (report.verdict, "autocast" in str(report)) == ("unknown", True)
    assert not torch.is_autocast_enabled("cpu")


def test_progress_is_drawn_on_a_terminal_and_cleared(monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setattr(progress, "DELAY", 0.01)
    monkeypatch.setattr(sys, "stderr", sys.__stderr__)
    monkeypatch.setenv("TERM", "xterm")
    original, seen = os.dup(2), b""
    os.dup2(terminal, 2)
    try:
        with progress.step("export.py"), progress.step("tracing"):
            while b"export.py: tracing" not in seen:
                seen += os.read(screen, 1000)
        os.write(2, b"end")
        while not seen.endswith(b"end"):
            seen += os.read(screen, 1000)
    finally:
        os.dup2(original, 2)
        for descriptor in (original, screen, terminal):
            os.close(descriptor)
    assert seen.endswith(b"\r\x1b[Kend")
