"""Growth.

Ten times the input, beside the input itself, so linear growth is 10x. Each is read from a file and checked in
a fresh process, after a warm-up on a tiny input, and the median of three runs counts. Memory is how far the
process's peak rises, and at least 1 MB.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.measure import ROOT, cost, megabytes, peak_megabytes, python, timed


def statements(count):
    layer = "y = relu(x @ w).view(b, s, 4, 16).transpose(1, 2)\nx = x + y.transpose(1, 2).reshape(b, s, -1)\n"
    yield "dim b, s in 1..512\ntensor x: [b, s, 64]\ntensor w: [64, 64]\n"
    yield from [layer] * (count // 2)


def dims(count):
    return (f"dim d{i} in 1..{500 + i}\nassert d{i} % 4 == 0\n" for i in range(count))


def chained_dims(count):
    yield from (f"dim d{i} in 1..{500 + i}\n" for i in range(count))
    yield from (f"assume d{i - 1} <= d{i}\n" for i in range(1, count))
    yield f"assert d0 <= d{count - 1}\nassert d0 % 4 == 0\n"


def assumptions(count):
    yield "dim d0 in 1..9\n"
    yield from (f"dim d{i} in 1..9999\nassume d{i} <= d{i - 1} + {i}\n" for i in range(1, count + 2))
    yield "assume d2 > 100\n"


def log(megabytes):
    noise = "2025-03-09T08:15:12.1070913Z tests/test_model.py::test_forward[case-1234] PASSED  [ 42%]\n"
    yield from (noise for _ in range(megabytes * 2**20 // len(noise)))
    yield (ROOT / "corpus/logs/resnet_classifier.log").read_text()


def from_file(lines, suffix):
    def prepare(count, folder):
        import shapesmt

        path = Path(folder) / f"{count}{suffix}"
        with path.open("w") as stream:
            stream.writelines(lines(count))
        return lambda: shapesmt.load(path, timeout=600).check(timeout=600)

    return prepare


def layers(count, folder):
    import torch

    import shapesmt

    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, count, enable_nested_tensor=False).eval()
    shapes = ({0: torch.export.Dim("batch", max=64), 1: torch.export.Dim("seq", max=512)},)
    return lambda: shapesmt.from_torch(model, (torch.ones(2, 12, 64),), dynamic_shapes=shapes).check()


# The job, its smaller size, what makes it, and its verdict.
JOBS = {
    "{:,} to {:,} statements": (2000, from_file(statements, ".shape"), "proved"),
    "{} to {} transformer layers": (8, layers, "proved"),
    "{} to {} dims, each with a finding": (20, from_file(dims, ".shape"), "refuted"),
    "{} to {} dims in a chain": (20, from_file(chained_dims, ".shape"), "refuted"),
    "A conflict among {:,} to {:,} linked assumptions": (500, from_file(assumptions, ".shape"), "conflict"),
    "A log of {} to {} MB": (10, from_file(log, ".log"), "refuted"),
}


def measure(job, count):
    """The tiny input may not need Z3, and its import is no part of the growth."""
    import z3  # noqa: F401

    _, prepare, verdict = JOBS[job]
    with tempfile.TemporaryDirectory() as folder:
        prepare(2, folder)()
        check = prepare(count, folder)
        before = peak_megabytes()
        took, report = timed(check)
    assert (report.verdict, report.result.undecided) == (verdict, [])
    # Below a megabyte, the rise is the allocator's and not the job's.
    return took, max(peak_megabytes() - before, 1)


def in_new_process(job, count):
    done = python("-m", __name__, job, count)
    assert not done.returncode, done.stderr
    return json.loads(done.stdout)


def run():
    for job, (count, _, _) in JOBS.items():
        runs = [in_new_process(job, count) + in_new_process(job, 10 * count) for _ in range(3)]
        time, memory, more_time, more_memory = map(median, zip(*runs, strict=True))
        yield cost(job.format(count, 10 * count), more_time, time, at_most=12)
        yield cost("... its memory", more_memory, memory, at_most=12, show=megabytes)


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
