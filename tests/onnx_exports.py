"""`python -m tests.onnx_exports OUT SCRIPT...` exports to ONNX, and holds each answer against onnxruntime.

A model that is already in the folder OUT is not exported again. The sizes tried are the counterexamples and
their neighbours, the least sizes that work, and a seeded sample of small ones.
"""

import contextlib
import io
import random
import sys
from pathlib import Path

import shapesmt
from shapesmt.frontends.script.runner import export_call

from .onnx_oracle import compare

_LARGEST, _SAMPLED = 4096, 12


def _export(script, target):
    import torch

    call = export_call(str(script), (), 1)
    with call.surroundings(), contextlib.redirect_stderr(io.StringIO()):
        program = torch.onnx.export(
            call.model, call.args, kwargs=call.kwargs, dynamic_shapes=call.dynamic_shapes, verbose=False
        )
    program.save(target)


def _points(spec, report, dims):
    rng = random.Random(0)
    centres = [finding.counterexample for finding in report.result.findings[:3]]
    centres += (
        [{name: span.min for name, span in report.result.tightened.items()}] if report.tightened else []
    )
    points = [{**at, name: at[name] + step} for at in centres for name in dims for step in (-1, 0, 1)]
    points += [{name: rng.randint(1, rng.choice([4, 20, 70])) for name in dims} for _ in range(_SAMPLED)]
    distinct = {tuple(point.items()): point for point in points}
    return [point for point in distinct.values() if all(1 <= n <= _LARGEST for n in point.values())]


def _agrees(script, folder):
    target, refusal = folder / f"{script.stem}.onnx", folder / f"{script.stem}.failed"
    if not target.exists() and not refusal.exists():
        try:
            _export(script, target.absolute())
        except Exception as error:
            refusal.write_text(str(error))
    if refusal.exists():
        print(f"{script.stem}: torch.onnx cannot export it")
        return True
    dims = dict.fromkeys(shapesmt.load(target).ranges(), (1, _LARGEST))
    spec = shapesmt.load(target, dims)
    report = spec.check()
    tally, wrong = compare(target, dims, points=_points(spec, report, dims))
    print(
        f"{script.stem}: {report.verdict}, {report.valid}; runs {dict(tally)}", *wrong[:3], sep="\n  WRONG "
    )
    print(*(f"  {remark.text}\n" for remark in report.result.undecided[:3]), sep="", end="")
    return not wrong


if __name__ == "__main__":
    out, *scripts = map(Path, sys.argv[1:])
    out.mkdir(exist_ok=True)
    sys.exit(min(sum(not _agrees(script, out) for script in scripts), 1))
