"""Hard analyses.

Each spec is read and given all five answers, with a time limit of 10 s. It must end within the limit and a
tenth, either with every answer or with a clear word on what is undecided. The last ones are past what the
solver can do, and show that it stops.
"""

import tempfile
from pathlib import Path

import shapesmt
from benchmarks.measure import Figure, seconds, timed
from shapesmt.smt import Deadline

LIMIT = 10
TOP = 2**63 - 3


def each(count, line):
    return "".join(line(i) + "\n" for i in range(count))


def padded_if(condition, rows):
    return f"if {condition}:\n    x = pad(x, (0, 0, 0, {rows}))"


def flags(count, rows):
    return "tensor x: [4, 8]\n" + each(
        count, lambda i: f"dim d{i} in 1..64\n{padded_if(f'd{i} > 8', rows(i))}"
    )


SEQUENCE = "dim s in 1..4096\ntensor x: [s, 8]\n"
DECIDED = {
    "300 findings on one dim": "dim s in 1..100000\n" + each(300, lambda i: f"assert s != {7 * i + 3}"),
    "100 findings on dims that share a bound": "dim t in 1..4096\n"
    + each(100, lambda i: f"dim d{i} in 1..512\nassert d{i} <= t"),
    "A conflict that needs all of 50 assumptions": each(50, lambda i: f"dim d{i} in 1..")
    + each(50, lambda i: f"assume d{i} < d{(i + 1) % 50}"),
    "100 branches on one dim": SEQUENCE
    + each(100, lambda i: padded_if(f"s > {16 * (i + 1)}", 1))
    + "assert x.shape[0] <= 4096",
    "40 independent branches": flags(40, lambda i: 1) + "assert x.shape[0] < 44",
    "A skip connection, with sides up to 2**63": f"dim h, w in 32..{TOP}\ntensor x: [1, 3, h, w]\n"
    "y = cat([interpolate(max_pool2d(x, 32), scale_factor=32), x], dim=1)",
    "A residue above 2**62": f"dim n in 2**62..{TOP}\nassert n % 1000003 != 17",
    "`b*h*s*d < 2**63`": "dim b, h, s, d in 1..\nassert b * h * s * d < 2**63",
    "`b*c*(h + 2)*(w // 2) < 2**31`": "dim b, c, h, w in 1..\nassert b * c * (h + 2) * (w // 2) < 2**31",
    "`b*h*s*s + 3*b*h*s*d <= 2**33`": "dim b, h, s, d in 1..\nassert b*h*s*s + 3*b*h*s*d <= 2**33",
    "`a*b*c*d != 720720`": "dim a, b, c, d in 2..\nassert a * b * c * d != 720720",
    "A view of four dims as `[a, 512, 7, 7]`": "dim a, b, c, d in 1..4096\ntensor x: [a, b, c, d]\n"
    "y = x.view(a, 512, 7, 7)",
}
TOO_HARD = {
    "30 independent branches, with 2**30 shapes": flags(30, lambda i: 2**i) + "assert x.shape[0] != 77",
    "`int(n / 3) == n // 3`, up to 2**63": "dim n in 1..\nassert int(n / 3) == n // 3",
    "`a**3 + b**3 != c**3`": "dim a, b, c in 1..\nassert a**3 + b**3 != c**3",
}


def check(path):
    deadline = Deadline(LIMIT)
    return shapesmt.load(path, timeout=deadline).check(timeout=deadline)


def run():
    with tempfile.TemporaryDirectory() as folder:
        for job, text in (DECIDED | TOO_HARD).items():
            (path := Path(folder, "hard.shape")).write_text(text)
            took, report = timed(check, path)
            is_open = bool(report.result.undecided)
            outcome = report.verdict + ", in part" * (is_open and report.verdict != "unknown")
            target = "ends in time" if job in TOO_HARD else "all answers"
            is_met = took <= 1.1 * LIMIT and (job in TOO_HARD or not is_open)
            yield Figure(job, f"{outcome}, {seconds(took)}", target=target, is_met=is_met)
