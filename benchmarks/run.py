"""Speed and growth, as ratios within one run: `python benchmarks/run.py [proofs|start|growth]...`"""

import compileall
import subprocess
import sys
import time
from pathlib import Path

import z3

import shapesmt

ROOT = Path(__file__).parents[1]
Z3_SECONDS = 10


def timed(function, *args, repeat=1):
    """The best time, and the last result."""
    best = float("inf")
    for _ in range(repeat):
        start = time.perf_counter()
        result = function(*args)
        best = min(best, time.perf_counter() - start)
    return best, result


def check(text):
    return shapesmt.Spec.from_text(text).check(timeout=600)


def plain_z3(dims, assumptions, claim):
    """The claim as written. Every divisor in these claims is positive, where Z3 and Python agree."""
    names, _, extent = dims.partition(" in ")
    low, _, high = (extent or "1..").partition("..")
    scope = {name: z3.Int(name) for name in names.split(", ")}
    solver = z3.Solver()
    solver.set(timeout=Z3_SECONDS * 1000)
    for size in scope.values():
        solver.add(size >= int(low), *([size <= int(high)] if high else []))
    scope |= {"min": lambda a, b: z3.If(a <= b, a, b), "max": lambda a, b: z3.If(a >= b, a, b)}

    def formula(text):
        for word, join in ((" or ", z3.Or), (" and ", z3.And)):
            if word in text:
                return join(*map(formula, text.split(word)))
        sides = text.split(" <= ")
        if len(sides) == 3:
            return z3.And(formula(" <= ".join(sides[:2])), formula(" <= ".join(sides[1:])))
        return eval(text.replace("//", "/"), scope)

    solver.add(*map(formula, assumptions), z3.Not(formula(claim)))
    return solver.check() != z3.unknown


def proofs():
    ours, theirs = [], []
    for line in (ROOT / "benchmarks" / "proofs.txt").read_text().splitlines()[1:]:
        verdict, dims, assumed, claim = (part.strip() for part in line.split("|"))
        assumptions = [text for text in assumed.split("; ") if text]
        text = "\n".join([f"dim {dims}", *(f"assume {a}" for a in assumptions), f"assert {claim}"])
        seconds, report = timed(check, text)
        ours.append((seconds, report.verdict == verdict))
        theirs.append(timed(plain_z3, dims, assumptions, claim))
    for name, runs in (("shapesmt, all five answers", ours), ("plain Z3, verdict only", theirs)):
        times, decided = zip(*runs, strict=True)
        print(
            f"{name}: {sum(decided)} of {len(runs)} decided in {sum(times):.1f} s; slowest {max(times):.2f} s"
        )


def start():
    def process(*args):
        return timed(
            lambda: subprocess.run([sys.executable, *args], cwd=ROOT, capture_output=True), repeat=7
        )[0]

    compileall.compile_dir(ROOT / "shapesmt", quiet=1)  # as an install does
    floor = process("-c", "import z3, lark")
    print(f'python -c "import z3, lark": {floor:.3f} s')
    for command, file in (
        ("check", "small/unet_skip.shape"),
        ("explain", "logs/resnet_classifier.log"),
        ("explain", "logs/swin_backbone.log"),
        ("check", "bert_base.shape"),
        ("check", "swin_t.shape"),
    ):
        seconds = process("-m", "shapesmt", command, f"corpus/{file}")
        print(f"{command} {file}: {seconds:.3f} s, {seconds / floor:.1f}x")


def statements(count):
    layer = "y = relu(x @ w).view(b, s, 4, 16).transpose(1, 2)\nx = x + y.transpose(1, 2).reshape(b, s, -1)\n"
    return "dim b, s in 1..512\ntensor x: [b, s, 64]\ntensor w: [64, 64]\n" + layer * (count // 2)


def dims(count):
    return "".join(f"dim d{i} in 1..{500 + i}\nassert d{i} % 4 == 0\n" for i in range(count))


def assumptions(count):
    chain = "".join(f"dim d{i} in 1..9999\nassume d{i} <= d{i - 1} + {i}\n" for i in range(1, count))
    return f"dim d0 in 1..9\n{chain}assume d2 > 100\n"


def log(megabytes):
    noise = "2025-03-09T08:15:12.1070913Z tests/test_model.py::test_forward[case-1234] PASSED  [ 42%]\n"
    return (
        noise * (megabytes * 2**20 // len(noise)) + (ROOT / "corpus/logs/resnet_classifier.log").read_text()
    )


def growth():
    def explain(text):
        return shapesmt.Spec.from_log(text).explain(timeout=600)

    check(dims(1))
    for make, small, run in (
        (statements, 2000, check),
        (dims, 20, check),
        (assumptions, 500, check),
        (log, 10, explain),
    ):
        before, after = (timed(run, make(count))[0] for count in (small, 10 * small))
        print(
            f"{make.__name__} {small} to {10 * small}: {before:.2f} s to {after:.2f} s, {after / before:.1f}x"
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("proofs", "start", "growth"):
        {"proofs": proofs, "start": start, "growth": growth}[name]()
